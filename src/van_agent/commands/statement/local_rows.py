"""The rows that only this machine knows of, and those that stand in for an unreadable bucket."""

import dataclasses
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from van_agent.commands.statement.envelope_listing import get_search_bounds
from van_agent.commands.statement.envelope_rows import build_outcome_row
from van_agent.commands.statement.gaps import ReadErrorCollector
from van_agent.domain.incidents import Incident
from van_agent.domain.keys import KeyLayout
from van_agent.domain.record import Record
from van_agent.domain.statement import Direction, FileState, Period, StatementRow
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.remessas import RemessaRecord
from van_agent.ledger.repository import HashedRepository
from van_agent.messages import statement as text
from van_agent.messages.common import Subject
from van_agent.spool.inbound import InboundSpool
from van_agent.system import files


@dataclasses.dataclass(frozen=True)
class LocalRows:
    keys: KeyLayout
    ledger: Ledger
    inbound: InboundSpool | None
    tracker: ReadErrorCollector

    def read_waiting_retornos(self) -> Iterator[StatementRow]:
        if not (self.inbound and files.stat_or_none(self.inbound.inbound_directory)):
            return
        for name, path in self.inbound.list_waiting_files():
            if not (status := files.stat_or_none(path)):  # A running cycle has just moved it.
                continue
            timestamp = datetime.fromtimestamp(max(0, int(status.st_mtime)), UTC)
            row = StatementRow(name, timestamp, Direction.RETORNO, FileState.QUEUED, status.st_size)
            row.add_note(text.WAITING_RETORNO, requires_operator=True)
            with self.tracker.isolate_errors(name):
                row.sha256 = files.compute_sha256(path)
            yield row

    def read_unfinished_sends(self) -> Iterator[StatementRow]:
        """These matter whatever their date, and their object may no longer be in the queue."""
        records = self._read_records(self.ledger.remessas, self.ledger.remessas.list_marked_paths())
        return (self._build_remessa_row(record) for record in records if record.is_intent)

    def read_recorded_remessas(self, period: Period) -> Iterator[StatementRow]:
        paths = self.ledger.remessas.list_paths(modified_since=get_search_bounds(period)[0])
        rows = map(self._build_remessa_row, self._read_records(self.ledger.remessas, paths))
        return (row for row in rows if period.contains_time(row.timestamp))

    def read_recorded_retornos(self, period: Period) -> Iterator[StatementRow]:
        paths = self.ledger.retornos.list_paths(modified_since=get_search_bounds(period)[0])
        for record in self._read_records(self.ledger.retornos, paths):
            if record.state == "done" and period.contains_time(record.registered_at):
                row = StatementRow(record.name, record.registered_at, Direction.RETORNO, FileState.RECEIVED)
                row.sha256, row.object_key, row.notes = record.sha256, record.key, (text.FROM_LEDGER,)
                yield row

    def build_hold_row(self, hold: Incident) -> StatementRow:
        row = StatementRow(hold.name, hold.timestamp, Direction.REMESSA, FileState.HELD)
        row.status_key = self.keys.build_outcome_key(hold.name)
        row.add_note(text.LAST_KNOWN_HOLD.format(detail=hold.detail), requires_operator=True)
        return row

    def _build_remessa_row(self, record: RemessaRecord) -> StatementRow:
        if record.status and not record.is_intent:
            row = build_outcome_row(record.name, record.concluded_at or record.registered_at, record.status, self.keys)
            row.add_note(text.FROM_LEDGER)
            return row
        row = StatementRow(record.name, record.registered_at, Direction.REMESSA, FileState.QUEUED, sha256=record.sha256)
        row.status_key = self.keys.build_outcome_key(record.name)
        row.add_note(text.MAY_HAVE_LEFT, requires_operator=True)
        return row

    def _read_records[R: Record](self, repository: HashedRepository[R], paths: Iterable[Path]) -> Iterator[R]:
        for path in paths:
            with self.tracker.isolate_errors(Subject.LEDGER):
                if record := repository.read_path(path):
                    yield record
