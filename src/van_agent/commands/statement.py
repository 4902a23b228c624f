"""`extrato`: the files of a period, and the whole queue. It changes nothing and takes no lock."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from van_agent.commands.file_state import RemessaState, StateReader, parse_execution_time
from van_agent.commands.statement_sources import PeriodSources
from van_agent.commands.verification import Integrity, verify_remessa, verify_retorno
from van_agent.cycle.reporter import Reporter
from van_agent.domain.envelope import Envelope, ReceptionInfo
from van_agent.domain.events import AgentError, ConfigurationError, Message, Severity
from van_agent.domain.incidents import Incident, IncidentKind, OperatorDecision, find_last_answer
from van_agent.domain.names import fold_case, hash_text
from van_agent.domain.statement import (
    Diagnosis,
    Direction,
    FileState,
    Period,
    Proof,
    Statement,
    StatementRow,
    diagnose_retorno,
)
from van_agent.domain.storage import EnvelopeKind, classify_status_key
from van_agent.ledger.ledger import Ledger
from van_agent.messages import statement as text
from van_agent.messages.common import Subject
from van_agent.messages.inspection import SELF_EXPLANATORY_KINDS, describe_diagnosis
from van_agent.output.statement import write_csv, write_html
from van_agent.services import Services
from van_agent.system import clock, files, identity


def deliver_statement(services: Services) -> None:
    request, reporter = services.request, services.reporter
    today, path = clock.convert_to_local(clock.get_now()).date(), request.destination
    builder = _StatementBuilder(StateReader(services), Period(request.start_date or today, request.end_date or today))
    if not path:
        _emit_statement(builder.build_statement(), reporter, includes_rows=True)
        return
    # Opened first, so that an unwritable directory is reported before the copies are hashed.
    with _open_destination(path) as target:
        statement = builder.build_statement()
        _emit_statement(statement, reporter, includes_rows=request.as_json)
        (write_csv if path.suffix.lower() == ".csv" else write_html)(statement, target)
    message = text.WRITTEN.fill_template(path=path.absolute())
    reporter.emit_message(Severity.OK, text.STATEMENT, message, data={"destino": str(path.absolute())})


class _StatementBuilder:
    def __init__(self, reader: StateReader, period: Period) -> None:
        self._reader, self._period, self._sources = reader, period, PeriodSources(reader, period)
        # By key. The outbox's are of any date.
        self._published: dict[str, Envelope] = {}
        self._pending: dict[str, Envelope] = {}

    def build_statement(self) -> Statement:
        # In the order in which a file passes through them, so that a running cycle cannot take one past us.
        reader, generated_at, listing = self._reader, clock.get_now(), self._reader.listing
        waiting_rows = self._read_waiting_retornos()
        self._read_outbox()
        incidents_read = reader.executor.submit(reader.list_incident_states)
        self._published = self._sources.read_envelopes()
        incidents_read.result()
        outcomes: dict[str, Envelope | None] = dict.fromkeys([*listing, *self._sources.recorded_names])
        for key, envelope in [*self._pending.items(), *self._published.items()]:
            if classify_status_key(key) is EnvelopeKind.OUTCOME:
                outcomes[envelope.name] = self._published.get(key)
            elif not envelope.reception_info:
                outcomes.setdefault(envelope.name)
        incidents = reader.list_open_incidents()
        rows = self._build_remessa_rows(reader.read_remessas(outcomes, reader.read_queue(incidents)))
        rows += self._build_retorno_rows(waiting_rows)
        rows.sort(key=lambda row: (row.timestamp, row.name))
        other_incidents = _attach_incidents(rows, [incident for incident, _ in incidents])
        machine_name, gaps = identity.get_machine_name(), list(reader.gaps)
        return Statement(self._period, generated_at, machine_name, not reader.machine, rows, other_incidents, gaps)

    def _read_outbox(self) -> None:
        if machine := self._reader.machine:
            with self._reader.isolate_errors(Subject.OUTBOX):
                for path in machine.ledger.outbox.list_paths():
                    with self._reader.isolate_errors(Subject.OUTBOX):
                        if entry := machine.ledger.outbox.read_path(path):
                            self._pending[next(self._reader.keys.generate_status_keys(entry.key))] = entry.envelope

    def _list_envelopes(self, kind: EnvelopeKind) -> Iterator[tuple[str | None, Envelope]]:
        """Each with its key, or with None if only the outbox has it."""
        yield from (item for item in self._published.items() if classify_status_key(item[0]) is kind)
        for key, envelope in self._pending.items():
            # Two retornos of one name and second share a key until the second is published under the next.
            is_published = key in self._published and self._published[key].reception_info == envelope.reception_info
            if classify_status_key(key) is kind and not is_published:
                yield None, envelope

    # Remessas

    def _build_remessa_rows(self, states: Iterator[RemessaState]) -> list[StatementRow]:
        duplicates = collections.defaultdict(list)
        for key, envelope in self._list_envelopes(EnvelopeKind.DUPLICATE):
            duplicates[envelope.name].append((key, envelope))
        is_stopped = bool(self._reader.listing) and self._is_sending_stopped()

        def build_rows(state: RemessaState) -> list[StatementRow]:
            queued_row = self._build_queued_row(state, is_stopped=is_stopped)
            rows = list(filter(None, [self._build_outcome_row(state), queued_row]))
            for key, envelope in duplicates.get(state.name, ()):
                rows.append(_build_envelope_row(key, envelope, FileState.DUPLICATE, state.diagnosis))
                rows[-1].add_note(text.describe_repeated_name(state.diagnosis.conclusion))
            for row in rows:
                _add_decisions(row, state.decisions)
            return rows

        return [row for rows in self._reader.executor.map(build_rows, states, buffersize=64) for row in rows]

    def _is_sending_stopped(self) -> bool:
        reader = self._reader
        with reader.isolate_errors(Subject.PAUSE):
            is_blocked = reader.machine and reader.machine.ledger.breaker.read_state().block
            return bool(is_blocked or reader.bucket.pauses.list_open_ids())
        return True

    def _build_outcome_row(self, state: RemessaState) -> StatementRow | None:
        """One whose publication or move is unfinished is listed in any period, lest it be taken for merely queued."""
        record, diagnosis = state.record, state.diagnosis
        timestamp = parse_execution_time(state.outcome) if state.outcome else None
        timestamp = timestamp or (record.concluded_at or record.registered_at if record else None)
        is_unfinished = state.pending or (state.queued and not state.is_queued_again)
        if not (state.status and (is_unfinished or (timestamp and self._period.contains_time(timestamp)))):
            return None
        row = StatementRow(state.name, timestamp or clock.get_now(), FileState(state.status), diagnosis)
        is_acted_on = diagnosis is Diagnosis.SENT_DESPITE_OUTCOME and find_last_answer(state.decisions)
        if diagnosis is not Diagnosis.SENT:
            note = text.describe_outcome(diagnosis, state.outcome)
            row.add_note(note, requires_operator=diagnosis.requires_operator and not is_acted_on)
        if state.published:
            row.notes += (text.UNFINISHED,) if is_unfinished else ()
        elif state.outcome:
            row.add_note(text.UNPUBLISHED, requires_operator=True)
        else:
            row.add_note(text.FROM_LEDGER, requires_operator=True)
            if state.is_complete:
                message = text.ENVELOPE_GONE.fill_template(key=self._reader.keys.build_outcome_key(state.name))
                self._reader.record_error(state.name, AgentError(message))
        return _add_integrity(row, verify_remessa(self._reader, state))

    def _build_queued_row(self, state: RemessaState, *, is_stopped: bool) -> StatementRow | None:
        """Also for an open intent whose object has left the queue."""
        queued, diagnosis = state.queued, state.diagnosis
        if state.status and not state.is_queued_again:
            return None
        if not (timestamp := queued.modified if queued else state.record and state.record.registered_at):
            return None
        file_state = FileState.HELD if diagnosis is Diagnosis.HELD else FileState.QUEUED
        row = StatementRow(state.name, timestamp, file_state, diagnosis)
        row.size, row.sha256 = (queued.size, queued.sha256) if queued else (None, state.recorded_sha256)
        if state.status:
            row.is_repetition = True
            row.add_note(text.describe_repeated_name(diagnosis.conclusion), requires_operator=True)
        elif diagnosis is not Diagnosis.QUEUED:
            reason = self._reader.describe_admission(state)
            row.add_note(" ".join(describe_diagnosis(diagnosis, reason)), requires_operator=True)
        elif is_stopped:
            row.add_note(text.WAITS_FOR_STOP, requires_operator=True)
        return row

    # Retornos

    def _read_waiting_retornos(self) -> list[StatementRow]:
        rows = []
        with self._reader.isolate_errors(Subject.INBOUND):
            for name, path in self._reader.list_waiting_retornos():
                # A running cycle may have just moved it.
                with self._reader.isolate_errors(name), contextlib.suppress(FileNotFoundError):
                    timestamp = datetime.fromtimestamp(max(0, int((status := path.stat()).st_mtime)), UTC)
                    row = StatementRow(name, timestamp, FileState.QUEUED, Diagnosis.IN_INBOUND, status.st_size)
                    row.add_note(text.WAITING_RETORNO, requires_operator=True)
                    rows.append(row)
                    row.sha256 = files.compute_sha256(path)
        return rows

    def _build_retorno_rows(self, waiting_rows: Sequence[StatementRow]) -> list[StatementRow]:
        reader, waiting, stored = self._reader, {(row.name, row.sha256): row for row in waiting_rows}, []
        for key, envelope in self._list_envelopes(EnvelopeKind.RECEPTION):
            if info := envelope.reception_info:
                state = FileState.DUPLICATE if info.is_duplicate else FileState.RECEIVED
                row = _build_envelope_row(key, envelope, state, diagnose_retorno(info))
                if info.is_duplicate:
                    row.add_note(text.SAME_CONTENT.format(key=info.key))
                if row.diagnosis is not Diagnosis.RECEIVED:
                    row.add_note(" ".join(describe_diagnosis(row.diagnosis)))
                if (not key or key in self._pending) and (row.name, info.sha256) in waiting:
                    del waiting[row.name, info.sha256]
                    row.diagnosis = Diagnosis.IN_INBOUND
                stored.append((row, info))
        if reader.gaps and reader.machine:
            with reader.isolate_errors(Subject.LEDGER):
                stored += self._read_recorded_retornos(reader.machine.ledger, {info.sha256 for _, info in stored})
        copies: dict[str, list[Path]] | None = None
        with reader.isolate_errors(Subject.ARCHIVE):
            copies = reader.inbound.list_archived_copies(row.name for row, _ in stored) if reader.inbound else {}
        # A decision about a retorno needs an incident.
        incident_hashes = {incident.name_hash for incident in reader.list_incident_states()}

        def complete_row(item: tuple[StatementRow, ReceptionInfo]) -> StatementRow:
            row, info = item
            if hash_text(row.name) in incident_hashes:
                with reader.isolate_errors(row.name):
                    _add_decisions(row, reader.bucket.decisions.list_decisions(row.name))
            # Copied, since a Path that has been used caches several times its own size.
            paths = None if copies is None else list(map(Path, copies.get(fold_case(row.name), ())))
            return _add_integrity(row, verify_retorno(reader, row.name, info, row.timestamp, paths))

        return [*reader.map_items(complete_row, stored), *waiting.values()]

    def _read_recorded_retornos(
        self, ledger: Ledger, listed_hashes: set[str]
    ) -> Iterator[tuple[StatementRow, ReceptionInfo]]:
        for path in ledger.retornos.list_paths(modified_since=self._sources.start):
            with self._reader.isolate_errors(Subject.LEDGER):
                record = None if path.stem in listed_hashes else ledger.retornos.read_path(path)
                if record and record.state == "done" and self._period.contains_time(record.registered_at):
                    info = ReceptionInfo(record.sha256, record.key, is_correlated=False, was_log_read=False)
                    row = StatementRow(record.name, record.registered_at, FileState.RECEIVED, diagnose_retorno(info))
                    row.add_note(text.FROM_LEDGER)
                    yield row, info


def _build_envelope_row(key: str | None, envelope: Envelope, state: FileState, diagnosis: Diagnosis) -> StatementRow:
    row = StatementRow(envelope.name, parse_execution_time(envelope) or clock.get_now(), state, diagnosis)
    row.status_key, row.is_repetition = key, state is FileState.DUPLICATE
    if not key:
        row.add_note(text.UNPUBLISHED, requires_operator=True)
    return row


def _add_decisions(row: StatementRow, decisions: Sequence[OperatorDecision]) -> None:
    row.decisions = tuple(text.describe_decision(item, has_time=True) for item in decisions)
    row.resolution = next((item.resolution for item in reversed(decisions) if item.resolution), None)


def _add_integrity(row: StatementRow, integrity: Integrity) -> StatementRow:
    row.proof, row.sha256, row.size, note, requires_operator = integrity
    if note:
        row.add_note(note, requires_operator=requires_operator)
    return row


def _attach_incidents(rows: Sequence[StatementRow], incidents: Sequence[Incident]) -> list[Incident]:
    """Add each incident to the row of its envelope or of its remessa, and return those that have no row."""
    rows_by_key = {row.status_key: row for row in rows if row.status_key}
    remessas = {row.name: row for row in rows if row.direction is Direction.REMESSA and not row.is_repetition}
    other_incidents = []
    for incident in incidents:
        is_about_outcome = incident.kind is IncidentKind.HOLD or not incident.occurrence
        if not (row := remessas.get(incident.name) if is_about_outcome else rows_by_key.get(incident.occurrence)):
            other_incidents.append(incident)
        elif row.state is not FileState.HELD or incident.kind is not IncidentKind.HOLD:
            note = text.INCIDENT_OPEN if incident.kind in SELF_EXPLANATORY_KINDS else text.describe_incident(incident)
            row.add_note(note, requires_operator=True)
    return other_incidents


@contextlib.contextmanager
def _open_destination(path: Path) -> Iterator[BinaryIO]:
    """`path` is replaced only by a whole file."""
    directory = path.absolute().parent
    temporary_path = directory / f"extrato-{identity.generate_token()[:8]}{files.TEMPORARY_SUFFIX}"
    try:
        if not directory.is_dir():
            raise ConfigurationError(text.MISSING_DIRECTORY.fill_template(directory=directory))
        with files.create_file(temporary_path) as target:
            yield target
        files.rename_file(temporary_path, directory / path.name, replace=True)
    except OSError as error:
        raise AgentError(text.describe_write_failure(path, error)) from error
    finally:
        with contextlib.suppress(OSError):
            files.delete_file(temporary_path)


def _emit_statement(statement: Statement, reporter: Reporter, *, includes_rows: bool) -> None:
    for row in statement.rows:
        if includes_rows or row.requires_operator:
            severity = Severity.ATTENTION if row.requires_operator else Severity.INFO
            data = row.to_columns() | {"categoria": row.category}
            reporter.emit_message(severity, row.name, text.describe_row(row), data=data)
    for incident in statement.other_incidents:
        data = {"arquivo": incident.name, "ocorrencia": incident.kind}
        reporter.emit_message(Severity.ATTENTION, incident.name, Message(text.describe_incident(incident)), data=data)

    totals: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for row in statement.rows:
        totals[row.direction][row.state] += 1
    start_date, end_date = (day.isoformat() for day in statement.period)
    data = {"de": start_date, "ate": end_date, "parcial": bool(statement.gaps), "totais": totals}
    conclusions = (row.diagnosis.conclusion for row in statement.rows if not row.is_repetition)
    data["conclusoes"] = collections.Counter(conclusions)
    items = [f"{count} {label}" for _, count, label in text.list_totals(statement)]
    reporter.emit_message(Severity.INFO, text.TOTALS, text.describe_totals(statement), data=data, items=items)
    if proofs := statement.count_rows("proof"):
        severity = Severity.ATTENTION if proofs[Proof.DIFFERS] else Severity.INFO
        reporter.emit_message(severity, text.INTEGRITY, Message(text.describe_proofs(proofs)))
    if statement.gaps:
        reporter.emit_message(Severity.WARNING, text.STATEMENT, text.PARTIAL)
