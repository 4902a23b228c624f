"""The rows that envelopes give, whether published or still in the outbox."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from datetime import UTC, datetime

from van_agent.bucket.envelopes import EnvelopeRepository
from van_agent.commands.statement.envelope_listing import EnvelopeListing
from van_agent.commands.statement.gaps import ReadErrorCollector, map_with_progress
from van_agent.cycle.reporter import Reporter
from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.keys import EnvelopeKind, KeyLayout, classify_status_key
from van_agent.domain.statement import Direction, FileState, Period, StatementRow
from van_agent.ledger.outbox import OutboxEntry, OutboxRepository
from van_agent.messages import statement as text
from van_agent.messages import storage as storage_text
from van_agent.messages.common import Subject
from van_agent.system import clock


def build_outcome_row(name: str, timestamp: datetime, status: TransferStatus, keys: KeyLayout) -> StatementRow:
    object_key = next(keys.generate_destination_keys(name, status, timestamp))
    row = StatementRow(name, timestamp, Direction.REMESSA, FileState(status), object_key=object_key)
    row.status_key = keys.build_outcome_key(name)
    return row


def build_envelope_row(key: str, envelope: Envelope, keys: KeyLayout) -> StatementRow:
    """Raise CorruptRecordError if `envelope` lacks a field that the row needs."""
    kind, info, timestamp = classify_status_key(key), envelope.reception_info, _parse_time(envelope.executed_at)
    if not (timestamp and envelope.name) or (kind is EnvelopeKind.RECEPTION) != bool(info):
        raise CorruptRecordError(storage_text.CORRUPT_OBJECT.fill_template(key=key))
    if info:
        state = FileState.DUPLICATE if info.is_duplicate else FileState.RECEIVED
        row = StatementRow(envelope.name, timestamp, Direction.RETORNO, state, sha256=info.sha256, object_key=info.key)
    elif kind is EnvelopeKind.DUPLICATE:
        row = StatementRow(envelope.name, timestamp, Direction.REMESSA, FileState.DUPLICATE)
    else:
        row = build_outcome_row(envelope.name, timestamp, envelope.status, keys)
    row.status_key = key
    row.notes = tuple(map(sys.intern, text.describe_envelope(envelope, is_duplicate=row.state is FileState.DUPLICATE)))
    return row


def _parse_time(value: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError, OSError):
        timestamp = datetime.fromisoformat(value)
        # The conversion fails here, and not in a later step, for a year that the platform cannot represent.
        return clock.convert_to_local(timestamp.replace(tzinfo=timestamp.tzinfo or UTC)).astimezone(UTC)
    return None


@dataclasses.dataclass(frozen=True)
class EnvelopeRows:
    keys: KeyLayout
    listing: EnvelopeListing
    envelopes: EnvelopeRepository
    outbox: OutboxRepository
    tracker: ReadErrorCollector
    executor: Executor
    reporter: Reporter

    def read_published_rows(self, period: Period) -> Iterator[StatementRow]:
        keys: list[str] = []
        for list_keys in (self.listing.list_remessa_keys, self.listing.list_reception_keys):
            with self.tracker.isolate_errors(Subject.BUCKET):
                keys.extend(list_keys(period) if self.tracker.is_bucket_available else ())
        read_row = functools.partial(self._read_published_row, period)
        return filter(None, map_with_progress(read_row, keys, self.executor, self.reporter))

    def read_outbox_rows(self) -> Iterator[StatementRow]:
        """Every entry, whatever its date."""
        for path in self.outbox.list_paths():
            with self.tracker.isolate_errors(Subject.OUTBOX):
                if entry := self.outbox.read_path(path):
                    yield self._build_outbox_row(entry)

    def _read_published_row(self, period: Period, key: str) -> StatementRow | None:
        with self.tracker.isolate_errors(Subject.BUCKET):
            if self.tracker.is_bucket_available and (envelope := self.envelopes.read_envelope(key)):
                row = build_envelope_row(key, envelope, self.keys)
                return row if period.contains_time(row.timestamp) else None
        return None

    def _build_outbox_row(self, entry: OutboxEntry) -> StatementRow:
        key, envelope = next(self.keys.generate_status_keys(entry.key)), entry.envelope
        note = text.PUBLICATION_UNKNOWN
        with self.tracker.isolate_errors(Subject.BUCKET):
            if self.tracker.is_bucket_available:
                published = self.envelopes.read_envelope(key)
                note = text.UNPUBLISHED
                if published and (entry.kind is EnvelopeKind.OUTCOME or published.reports_same_event(envelope)):
                    envelope, note = published, text.UNFINISHED
        row = build_envelope_row(key, envelope, self.keys)
        row.sha256 = row.sha256 or entry.sha256
        row.add_note(note, requires_operator=note != text.UNFINISHED)
        return row
