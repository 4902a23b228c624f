"""Merges the sources into one statement, with one row for each event."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from van_agent.bucket.bucket import Bucket
from van_agent.commands.statement.envelope_rows import EnvelopeRows
from van_agent.commands.statement.gaps import ReadErrorCollector
from van_agent.commands.statement.local_rows import LocalRows
from van_agent.commands.statement.proof import ProofChecker
from van_agent.commands.statement.queue_rows import QueueRows
from van_agent.domain.incidents import Incident, IncidentKind, Resolution
from van_agent.domain.statement import Direction, FileState, Period, Statement, StatementRow
from van_agent.ledger.ledger import Ledger
from van_agent.messages import statement as text
from van_agent.messages.common import Subject
from van_agent.system import clock, identity

_WAITING_STATES = (FileState.QUEUED, FileState.HELD)


@dataclasses.dataclass(frozen=True)
class StatementBuilder:
    ledger: Ledger
    bucket: Bucket
    queue: QueueRows
    envelopes: EnvelopeRows
    local: LocalRows
    proofs: ProofChecker
    tracker: ReadErrorCollector

    def build_statement(self, period: Period) -> Statement:
        generated_at, incidents = clock.get_now(), self._read_open_incidents()
        holds = [incident for incident in incidents if incident.kind is IncidentKind.HOLD]
        rows = self._collect_rows(period, holds)
        self.proofs.verify_rows(rows)
        for row in rows:
            with self.tracker.isolate_errors(row.name):
                self._add_decisions(row)
        other_incidents = _attach_incidents(rows, (item for item in incidents if item.kind is not IncidentKind.HOLD))
        rows.sort(key=lambda row: (row.timestamp, row.name))
        machine = identity.get_machine_name()
        return Statement(period, generated_at, machine, rows, other_incidents, list(self.tracker.gaps))

    def _collect_rows(self, period: Period, holds: Sequence[Incident]) -> list[StatementRow]:
        # In the order in which a file passes through them, so that a running cycle cannot take one past us.
        is_stopped = self._is_sending_stopped()
        queued = self._read_source(Subject.QUEUE, lambda: self.queue.read_rows(is_stopped=is_stopped))
        waiting = self._read_source(Subject.INBOUND, self.local.read_waiting_retornos)
        unfinished = self._read_source(Subject.LEDGER, self.local.read_unfinished_sends)
        pending = self._read_source(Subject.OUTBOX, self.envelopes.read_outbox_rows)
        published = self._read_source(Subject.BUCKET, lambda: self.envelopes.read_published_rows(period))
        recorded_remessas, recorded_retornos = [], []
        if self.tracker.gaps:
            recorded_remessas = self._read_source(Subject.LEDGER, lambda: self.local.read_recorded_remessas(period))
            recorded_retornos = self._read_source(Subject.LEDGER, lambda: self.local.read_recorded_retornos(period))
        held = [] if self.tracker.is_bucket_available else list(map(self.local.build_hold_row, holds))

        # Of the rows about one envelope, the first wins: one that has an outcome, and then the best-informed source.
        candidates = [*pending, *queued, *published, *unfinished, *recorded_remessas, *held]
        rows_by_key: dict[object, StatementRow] = {}
        for row in sorted(candidates, key=lambda row: row.state in _WAITING_STATES):
            # Two retornos of one name and second share a key until the second is published under the next.
            content = row.sha256 if row.direction is Direction.RETORNO else None
            rows_by_key.setdefault((row.status_key or id(row), content), row)
        rows = list(rows_by_key.values())
        stored_hashes = {row.sha256 for row in rows if row.direction is Direction.RETORNO}
        pending_files = {(row.name, row.sha256) for row in pending}
        rows += (row for row in recorded_retornos if row.sha256 not in stored_hashes)
        return rows + [row for row in waiting if (row.name, row.sha256) not in pending_files]

    def _read_source(self, subject: str, read_rows: Callable[[], Iterable[StatementRow]]) -> list[StatementRow]:
        """The rows that were read before an error are kept."""
        rows: list[StatementRow] = []
        with self.tracker.isolate_errors(subject):
            rows.extend(read_rows())
        return rows

    def _is_sending_stopped(self) -> bool:
        with self.tracker.isolate_errors(Subject.LEDGER):
            return bool(self.bucket.pauses.list_open_ids()) or self.ledger.breaker.read_state().block is not None
        return True

    def _read_open_incidents(self) -> list[Incident]:
        incidents = []
        with self.tracker.isolate_errors(Subject.INCIDENTS):
            for state in self.bucket.incidents.list_incidents():
                with self.tracker.isolate_errors(Subject.INCIDENTS):
                    if state.is_open:
                        incidents.append(self.bucket.incidents.read_incident(state))
        return sorted(incidents, key=lambda incident: incident.timestamp)

    def _add_decisions(self, row: StatementRow) -> None:
        decisions = self.bucket.decisions.list_decisions(row.name)
        for item in decisions:
            label = f"{item.kind} {item.resolution or ''}".strip()
            row.decisions += (text.describe_decision(label, item.timestamp, item.user, item.machine, item.reason),)
            row.resolution = item.resolution or row.resolution
        # A replacement machine has no incident for a review, which is still an open question.
        is_answered = any(item.resolution in (Resolution.SENT, Resolution.NOT_SENT) for item in decisions)
        row.requires_operator |= row.state is FileState.REVIEW and not is_answered


def _attach_incidents(rows: Sequence[StatementRow], incidents: Iterable[Incident]) -> list[tuple[str, str]]:
    """Add each incident to the row of its envelope, and return those that have no row."""
    rows_by_key = {row.status_key: row for row in rows if row.status_key}
    first_outcomes = {row.name: row for row in rows if row.direction is Direction.REMESSA and row.object_key}
    other_incidents = []
    for incident in incidents:
        row = rows_by_key.get(incident.occurrence) if incident.occurrence else first_outcomes.get(incident.name)
        description = text.describe_incident(incident.kind, incident.timestamp, has_row=row is not None)
        if row:
            row.add_note(description, requires_operator=True)
        else:
            other_incidents.append((incident.name, description))
    return other_incidents
