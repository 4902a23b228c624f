"""The outbox: saving an entry commits an outcome, and dispatching it is idempotent and retried until it succeeds."""

import contextlib
import functools
from pathlib import Path

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.envelope import Envelope, ReceptionInfo, TransferStatus
from van_agent.domain.events import AgentError, Event, PreconditionFailedError, Severity
from van_agent.domain.incidents import IncidentKind, build_incident, get_outcome_incidents, is_contradicted_by_log
from van_agent.domain.storage import EnvelopeKind, ObjectMetadata
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import reception as reception_text
from van_agent.messages import transmission as text
from van_agent.messages.common import Subject
from van_agent.spool.inbound import InboundSpool
from van_agent.spool.spool import Spool
from van_agent.system import files


class Outbox:
    def __init__(self, ledger: Ledger, bucket: Bucket, spool: Spool, reporter: Reporter) -> None:
        self._ledger, self._bucket, self._spool, self._reporter = ledger, bucket, spool, reporter
        self._unsaved_keys: set[str] = set()

    # Commit

    def commit_entry(self, entry: OutboxEntry) -> None:
        """An entry that cannot be saved is still published by `dispatch_entry`."""
        if not self._save_entry(entry):
            self._unsaved_keys.add(entry.key)
        self._mark_done(entry)

    def defer_entry(self, entry: OutboxEntry, error: AgentError) -> None:
        """Save an entry whose publication has just failed with `error`, for the next cycle to replay."""
        self._report_unpublished(entry, error, is_saved=self._save_entry(entry))

    def _save_entry(self, entry: OutboxEntry) -> bool:
        with contextlib.suppress(OSError):
            self._ledger.outbox.write_entry(entry)
            return True
        try:
            self._ledger.outbox.write_entry(entry)
        except OSError as error:
            self._reporter.emit_error(entry.name, error, text.ENTRY_NOT_SAVED)
            return False
        return True

    def _mark_done(self, entry: OutboxEntry) -> None:
        """Before any bucket request: after a rollback, the Go agent overwrites the outcome of an open intent."""
        if entry.kind is EnvelopeKind.OUTCOME:
            with contextlib.suppress(OSError, AgentError):  # The dispatch tries again, and reports the error.
                self._ledger.remessas.mark_done(entry.name, entry.envelope.status)

    # Dispatch

    def dispatch_entry(self, entry: OutboxEntry) -> None:
        path = None if entry.key in self._unsaved_keys else self._ledger.outbox.get_path(entry.key)
        self._dispatch_entry(entry, path, is_replay=False)

    def replay_entries(self, tasks: BackgroundTasks) -> list[OutboxEntry]:
        """Dispatch what earlier cycles left, and return the entries that are still open."""
        open_entries: dict[Path, OutboxEntry] = {}

        def replay_entry(path: Path) -> None:
            if entry := self._ledger.outbox.read_path(path):
                open_entries[path] = entry
                self._mark_done(entry)
                if self._dispatch_entry(entry, path, is_replay=True):
                    del open_entries[path]

        for path in self._ledger.outbox.list_paths_to_replay():
            tasks.add_task(Subject.OUTBOX, functools.partial(replay_entry, path))
        tasks.finish_tasks()
        return list(open_entries.values())

    def _dispatch_entry(self, entry: OutboxEntry, path: Path | None, *, is_replay: bool) -> bool:
        """Publish, open incidents, move or archive, and delete the entry at `path`. Return whether all was done."""
        try:
            key, published = self._bucket.envelopes.publish_envelope(entry.key, entry.envelope)
        except AgentError as error:
            self._report_unpublished(entry, error, is_saved=path is not None)
            return False
        with self._reporter.isolate_errors(entry.name, text.describe_unfinished(published.status)):
            if entry.kind is not EnvelopeKind.RECEPTION:
                event = self._finish_remessa(entry, key, published, is_replay=is_replay)
            elif self._spool.inbound:
                event = self._finish_retorno(entry, key, self._spool.inbound)
            else:
                return False  # This task was not told where ENTRADA is, so reception will finish the entry.
            if path:
                self._ledger.outbox.delete_path(path)
            self._reporter.emit_event(event)
            return True
        return False

    def _report_unpublished(self, entry: OutboxEntry, error: AgentError, *, is_saved: bool) -> None:
        if is_saved:
            self._reporter.emit_error(entry.name, error, text.describe_unpublished(entry.kind, entry.envelope.status))
            return
        message = text.describe_orphan(entry.envelope, error)
        data = {"chave": entry.key, "corpo": entry.body}
        self._reporter.emit_message(Severity.ORPHAN, entry.name, message, data=data)
        # If this fails too, so did `_mark_done`, and the open intent becomes an incident in the next cycle.
        with contextlib.suppress(AgentError):
            self._bucket.incidents.open_incident(
                build_incident(IncidentKind.ORPHAN, entry.name, entry.key, message.text)
            )

    def _open_incident(self, kind: IncidentKind, name: str, occurrence: str = "", detail: str = "") -> None:
        """An outcome's incident is in the bucket before its file moves or its entry is deleted."""
        self._bucket.incidents.open_incident(build_incident(kind, name, occurrence, detail), must_upload=True)

    # After the publication of a remessa's envelope

    def _finish_remessa(self, entry: OutboxEntry, key: str, published: Envelope, *, is_replay: bool) -> Event:
        """`published` is the envelope that stands at `key`, which may not be the entry's."""
        is_duplicate = entry.kind is EnvelopeKind.DUPLICATE
        is_overridden = published.status is not entry.envelope.status
        # Incidents come before the move: until then, a lost entry is found again through its queued object.
        kinds = self._list_incident_kinds(entry, published, checks_failure=is_replay or is_overridden)
        # A computer that has only the bucket must not accept `nao-enviado` for a file that is in BACKUP.
        has_copy = entry.is_in_backup or entry.envelope.status is TransferStatus.SENT
        has_copy |= IncidentKind.CONTRADICTED_FAILURE in kinds and not is_contradicted_by_log(published)
        if has_copy and published.status is not TransferStatus.SENT:
            self._bucket.claims.record_backup_copy(entry.name)
        for kind in kinds:
            self._open_incident(kind, entry.name, key if is_duplicate else "", published.detail)
        for hold_id in entry.hold_ids or ():
            self._bucket.incidents.close_hold(entry.name, hold_id)

        status, new_key = TransferStatus.FAILED if is_duplicate else published.status, None
        if queued := self._find_queued_object(entry, status):
            new_key = self._bucket.remessas.move_queued(queued, status)
        elif status is TransferStatus.SENT and self.restore_sent_bytes(entry.name, entry.etag, entry.sha256):
            kinds.append(IncidentKind.SENT_OBJECT_CHANGED)
        self._ledger.remessas.mark_done(entry.name, published.status)
        self._ledger.remessas.clear_marker(self._ledger.remessas.get_path(entry.name))

        result = text.DUPLICATE_RESULT if is_duplicate else published.status
        requires_operator = kinds or (status is not TransferStatus.SENT and not published.is_cancellation)
        message = text.describe_finished_remessa(result, published, kinds, entry.envelope.status)
        data = {"resultado": result, "situacao": published.status, "envelope": key, "chave": new_key}
        return Event(Severity.ATTENTION if requires_operator else Severity.OK, entry.name, *message, data=data)

    def _list_incident_kinds(
        self, entry: OutboxEntry, published: Envelope, *, checks_failure: bool
    ) -> list[IncidentKind]:
        kinds = list(entry.incidents or ())
        if entry.kind is EnvelopeKind.DUPLICATE:
            return kinds
        if entry.incidents is not None:
            kinds += get_outcome_incidents(published)
        if checks_failure and self.is_contradicted_failure(entry.name, published, entry.sha256):
            kinds = [kind for kind in kinds if kind is not IncidentKind.FAILURE]
            kinds.append(IncidentKind.CONTRADICTED_FAILURE)
        return list(dict.fromkeys(kinds))

    def is_contradicted_failure(self, name: str, outcome: Envelope, sha256: str | None) -> bool:
        """Whether `outcome` is a `falha` that its own log lines or BACKUP contradict."""
        if outcome.status is not TransferStatus.FAILED:
            return False
        if is_contradicted_by_log(outcome):
            return True
        backup = self._spool.scan_backup(name)
        return bool(backup.find_verified_copy(name, sha256) if sha256 else backup.get_copies(name))

    def _find_queued_object(self, entry: OutboxEntry, status: TransferStatus) -> ObjectMetadata | None:
        """Return None if the object that `entry` is about is gone. A replacement stays, and becomes a duplicate."""
        name, remessas = entry.name, self._bucket.remessas
        if entry.etag:
            return remessas.find_matching_queued(name, etag=entry.etag, sha256=entry.sha256)
        # The Go agent's records do not identify the object. If it was sent, BACKUP has its bytes.
        if status is TransferStatus.SENT and (copies := self._spool.scan_backup(name).get_copies(name)):
            hashes = (files.compute_sha256(self._spool.backup_directory / copy) for copy in copies)
            matches = (remessas.find_matching_queued(name, etag=None, sha256=sha256) for sha256 in hashes)
            return next(filter(None, matches), None)
        return remessas.head_queued(name)

    def restore_sent_bytes(self, name: str, etag: str | None, sha256: str | None) -> bool:
        """For a sent remessa whose queued object is gone or different. Return whether it opened an incident."""
        if not sha256 or self._bucket.remessas.is_processed(name, etag=etag, sha256=sha256):
            return False
        self._open_incident(IncidentKind.SENT_OBJECT_CHANGED, name)
        if path := self._spool.scan_backup(name).find_verified_copy(name, sha256):
            with contextlib.suppress(PreconditionFailedError):
                self._bucket.remessas.upload_processed(name, path)
        elif queued := self._bucket.remessas.find_matching_queued(name, etag=etag, sha256=sha256):
            # The same bytes were uploaded again, and are the only copy that this machine has.
            self._bucket.remessas.move_queued(queued, TransferStatus.SENT)
        return True

    # After the publication of a retorno's envelope

    def _finish_retorno(self, entry: OutboxEntry, status_key: str, inbound: InboundSpool) -> Event:
        """The file is archived only if it still has the hash in the envelope."""
        info = entry.get_reception_info()
        self.open_quarantine_incident(entry, status_key)
        self._ledger.retornos.record_upload(entry.name, info, entry.registered_at)
        self._ledger.retornos.sync_records()
        if entry.arrival:
            path = inbound.get_arrival(entry.arrival).path / entry.name
        else:
            path = inbound.list_inbound_files().get_path(entry.name)
        if files.stat_or_none(path) and files.compute_sha256(path) == info.sha256:
            inbound.archive_file(path, entry.name, entry.registered_at)
            inbound.sync_archive()
        return build_reception_event(entry.name, info, status_key)

    def open_quarantine_incident(self, entry: OutboxEntry, status_key: str) -> None:
        """Only for a retorno that the backend will quarantine."""
        if entry.get_reception_info().causes_quarantine and entry.incidents is not None:
            self._open_incident(IncidentKind.QUARANTINED_RETORNO, entry.name, status_key)


def build_reception_event(name: str, info: ReceptionInfo, status_key: str | None) -> Event:
    """`status_key` is None for an uncorrelated duplicate, which has no envelope."""
    severity = Severity.OK if info.is_correlated else Severity.WARNING
    if info.causes_quarantine and status_key:
        severity = Severity.ATTENTION
    result = reception_text.get_result_label(info)
    data = {"resultado": result, "situacao": TransferStatus.RECEIVED, "envelope": status_key, "chave": info.key}
    message = reception_text.describe_reception(info, has_envelope=status_key is not None)
    return Event(severity, name, *message, data=data)
