"""What this machine knows about a file."""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from van_agent.bucket.bucket import Bucket
from van_agent.commands.inspection.timeline import (
    STATUS_EVIDENCE,
    TimelineEntry,
    is_copy_of,
    read_envelope_entries,
    summarize_send_lines,
)
from van_agent.domain import names
from van_agent.domain.diagnosis import EvidenceType
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.keys import KeyLayout
from van_agent.domain.log_line import Operation
from van_agent.ledger.ledger import Ledger
from van_agent.messages import inspection as text
from van_agent.messages.inspection import Source
from van_agent.spool.inbound import InboundSpool
from van_agent.spool.outbound import OutboundSpool
from van_agent.spool.spool import SnapshotFactory
from van_agent.stcp.log import TransferLog
from van_agent.system import clock, files


@dataclasses.dataclass(frozen=True)
class LocalSources:
    keys: KeyLayout
    ledger: Ledger
    bucket: Bucket
    outbound: OutboundSpool
    inbound: InboundSpool | None
    log: TransferLog
    take_snapshot: SnapshotFactory

    def read_record(self, name: str) -> Iterator[TimelineEntry]:
        if record := self.ledger.remessas.read_record(name):
            entry = TimelineEntry(record.registered_at, Source.LEDGER, text.RECORD_INTENT, EvidenceType.OPEN_INTENT)
            if record.status:
                description, timestamp = text.RECORD_DONE.format(status=record.status), record.concluded_at
                entry = TimelineEntry(
                    timestamp or entry.timestamp, Source.LEDGER, description, STATUS_EVIDENCE[record.status]
                )
            yield entry._replace(sha256=record.sha256)

    def read_outbox(self, name: str) -> Iterator[TimelineEntry]:
        outbox = self.ledger.outbox
        for path in outbox.list_paths():
            try:
                entry = outbox.read_path(path)
            except CorruptRecordError:
                if path == outbox.get_path(self.keys.build_outcome_key(name)):
                    raise
                continue
            if entry and entry.name == name:
                envelope = entry.envelope
                description = text.OUTBOX_ENTRY.format(key=entry.key, status=envelope.status, detail=envelope.detail)
                yield from read_envelope_entries(
                    TimelineEntry(entry.registered_at, Source.OUTBOX, description), entry.key, envelope
                )

    def read_decisions(self, name: str) -> Iterator[TimelineEntry]:
        for item in self.bucket.decisions.list_decisions(name):
            kind = f"{item.kind} {item.resolution or ''}".strip()
            description = text.DECISION.format(kind=kind, user=item.user, machine=item.machine, reason=item.reason)
            yield TimelineEntry(item.timestamp, Source.DECISION, description, resolution=item.resolution)

    def read_incidents(self, name: str) -> Iterator[TimelineEntry]:
        for incident in self.bucket.incidents.list_incidents(name):
            if incident.is_open:
                evidence = EvidenceType.HELD if incident.kind is IncidentKind.HOLD else None
                yield TimelineEntry(
                    incident.opened_at, Source.INCIDENT, text.OPEN_INCIDENT.format(kind=incident.kind), evidence
                )

    def read_outbound_spool(self, name: str) -> Iterator[TimelineEntry]:
        snapshot = self.take_snapshot([name])
        traces = snapshot.get_traces(name)
        for entry_name in traces.outbound:
            yield _describe_file(
                Source.OUTBOUND, self.outbound.outbound_directory / entry_name, EvidenceType.IN_OUTBOUND
            )
        for entry_name in traces.withdrawn:
            yield _describe_file(
                Source.WITHDRAWN, self.outbound.withdrawn_directory / entry_name, EvidenceType.ATTEMPTED
            )
        for entry_name in traces.backup:
            path, sent_at = (
                snapshot.backup.directory / entry_name,
                clock.parse_local_stamp(entry_name[len(name) + 1 :][:14]),
            )
            entry = _describe_file(Source.BACKUP, path, EvidenceType.SENT)
            yield entry._replace(timestamp=sent_at or entry.timestamp, copy=path)

    def read_inbound_spool(self, name: str) -> Iterator[TimelineEntry]:
        if not (self.inbound and files.stat_or_none(self.inbound.inbound_directory)):
            return
        for entry_name, path in self.inbound.list_waiting_files():
            if is_copy_of(name, entry_name):
                yield _describe_file(Source.INBOUND, path, EvidenceType.IN_INBOUND)
        for path in self.inbound.list_archived_copies([name])[names.fold_case(name)]:
            yield _describe_file(Source.ARCHIVE, path, EvidenceType.ARRIVED)._replace(copy=path)
            if record := self.ledger.retornos.read_record(files.compute_sha256(path)):
                description = text.CONTENT_RECORD.format(name=record.name, key=record.key)
                yield TimelineEntry(
                    record.concluded_at or record.registered_at, Source.LEDGER, description, sha256=record.sha256
                )

    def read_log(self, name: str, since: datetime | None) -> Iterator[TimelineEntry]:
        lines = [line for line in self.log.search_lines(name, modified_since=since) if line.is_send or line.is_receive]
        timestamp = clock.get_now()
        for line in lines:
            evidence = EvidenceType.ARRIVED if line.is_successful(Operation.RECEIVE_END) else None
            timestamp = clock.parse_local_stamp(line.stamp) or timestamp
            yield TimelineEntry(
                timestamp,
                Source.LOG,
                text.describe_log_line(line),
                EvidenceType.ATTEMPTED if line.is_send else evidence,
            )
        yield from summarize_send_lines(lines, timestamp, Source.LOG)

    def read_journal(self, name: str, since: datetime | None) -> Iterator[TimelineEntry]:
        """A hold is journalled by every cycle, so only the first of consecutive equal results is kept."""
        previous = None
        for entry in self.ledger.journal.search_entries(name, since=since):
            key, result = entry.data.get("envelope"), entry.data.get("resultado")
            if previous != (previous := (key, result or entry.text)):
                description = str(result) if key else entry.text
                yield TimelineEntry(entry.timestamp, Source.JOURNAL, description, status_key=str(key) if key else None)

    def list_known_names(self) -> Iterator[str]:
        directories = [self.take_snapshot([]).backup.directory, self.outbound.withdrawn_directory]
        for directory in directories + ([self.inbound.archive_directory] if self.inbound else []):
            for entry in files.scan_directory(directory, missing_ok=True):
                yield names.strip_client_stamp(names.strip_agent_suffix(entry.name))


def _describe_file(source: Source, path: Path, evidence: EvidenceType) -> TimelineEntry:
    """A file that has just moved was still evidence."""
    status = files.stat_or_none(path)
    timestamp = datetime.fromtimestamp(max(0, status.st_mtime), UTC) if status else clock.get_now()
    return TimelineEntry(
        timestamp, source, text.FILE.format(location=path, size=status.st_size if status else "?"), evidence
    )
