"""What follows the publication of a remessa's envelope: its incidents, and its move out of the queue."""

import contextlib

from van_agent.bucket.remessas import RemessaObjects
from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.errors import PreconditionFailedError
from van_agent.domain.events import Event, Severity
from van_agent.domain.incidents import IncidentKind, get_outcome_incidents, is_contradicted_by_log
from van_agent.domain.keys import EnvelopeKind
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.incidents import IncidentRepository
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import outbox as text
from van_agent.spool.backup import BackupIndex
from van_agent.spool.spool import SnapshotFactory
from van_agent.system import files


class RemessaMover:
    def __init__(self, objects: RemessaObjects, incidents: IncidentRepository, take_snapshot: SnapshotFactory) -> None:
        self._objects, self._incidents, self._take_snapshot = objects, incidents, take_snapshot

    def finish_remessa(self, entry: OutboxEntry, key: str, published: Envelope, *, is_replay: bool = False) -> Event:
        """Idempotent. `published` is the envelope that stands at `key`, which may not be the entry's."""
        is_duplicate = entry.kind is EnvelopeKind.DUPLICATE
        is_overridden = published.status is not entry.envelope.status
        # Incidents come before the move: until then, a lost entry is found again through its queued object.
        kinds = self._list_incident_kinds(entry, published, checks_failure=is_replay or is_overridden)
        for kind in kinds:
            self._incidents.open_incident(kind, entry.name, key if is_duplicate else "", published.detail)

        status, new_key = TransferStatus.FAILED if is_duplicate else published.status, None
        if queued := self._find_queued_object(entry, status):
            new_key = self._objects.move_queued(queued, status)
        elif status is TransferStatus.SENT and self.restore_sent_bytes(entry.name, entry.etag, entry.sha256):
            kinds.append(IncidentKind.SENT_OBJECT_CHANGED)

        result = text.DUPLICATE_RESULT if is_duplicate else published.status
        requires_operator = kinds or (status is not TransferStatus.SENT and not published.is_cancellation)
        message = text.describe_finished_remessa(result, published, kinds, entry.envelope.status)
        data = {"resultado": result, "situacao": published.status, "envelope": key, "chave": new_key}
        return Event(Severity.ATTENTION if requires_operator else Severity.OK, entry.name, *message, data=data)

    def restore_sent_bytes(self, name: str, etag: str | None, sha256: str | None) -> bool:
        """For a sent remessa whose queued object is gone or different. Return whether it opened an incident."""
        if not sha256 or self._objects.is_processed(name, etag=etag, sha256=sha256):
            return False
        self._incidents.open_incident(IncidentKind.SENT_OBJECT_CHANGED, name)
        if path := self._scan_backup(name).find_verified_copy(name, sha256):
            with contextlib.suppress(PreconditionFailedError):
                self._objects.upload_processed(name, path)
        return True

    def is_contradicted_failure(self, name: str, outcome: Envelope) -> bool:
        """Whether `outcome` is a `falha` that its own log lines or BACKUP contradict."""
        is_failure = outcome.status is TransferStatus.FAILED
        return is_failure and (is_contradicted_by_log(outcome) or bool(self._scan_backup(name).get_copies(name)))

    def _list_incident_kinds(
        self, entry: OutboxEntry, published: Envelope, *, checks_failure: bool
    ) -> list[IncidentKind]:
        kinds = list(entry.incidents or ())
        if entry.kind is EnvelopeKind.DUPLICATE:
            return kinds
        if entry.incidents is not None:
            kinds += get_outcome_incidents(published)
        if checks_failure and self.is_contradicted_failure(entry.name, published):
            kinds.append(IncidentKind.CONTRADICTED_FAILURE)
        return list(dict.fromkeys(kinds))

    def _find_queued_object(self, entry: OutboxEntry, status: TransferStatus) -> ObjectMetadata | None:
        """Return None if the object that `entry` is about is gone. A replacement stays, and becomes a duplicate."""
        if entry.etag:
            return self._objects.find_matching_queued(entry.name, etag=entry.etag, sha256=entry.sha256)
        # The Go agent's records do not identify the object. If it was sent, BACKUP has its bytes.
        if status is TransferStatus.SENT and (
            copies := (backup := self._scan_backup(entry.name)).get_copies(entry.name)
        ):
            hashes = (files.compute_sha256(backup.directory / copy) for copy in copies)
            matches = (self._objects.find_matching_queued(entry.name, etag=None, sha256=sha256) for sha256 in hashes)
            return next(filter(None, matches), None)
        return self._objects.head_queued(entry.name)

    def _scan_backup(self, name: str) -> BackupIndex:
        backup = self._take_snapshot([name]).backup
        backup.refresh_index()
        return backup
