"""Takes the files of one arrival directory to the bucket: upload, record, publish, archive.

The manifest is the commit point, since every key and envelope follows from it. An outbox entry is saved only for a
publication that fails. Requests run in a pool, and one thread does the local work under shared directory syncs.
"""

import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future
from typing import NamedTuple

from van_agent.bucket.bucket import Bucket, RetornoUpload
from van_agent.cycle.outbox import Outbox, build_reception_event
from van_agent.cycle.reporter import Reporter
from van_agent.domain.envelope import ReceptionInfo, build_envelope
from van_agent.domain.events import AgentError, Severity, StorageError
from van_agent.domain.names import hash_text
from van_agent.domain.provenance import Provenance
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import details
from van_agent.messages import reception as text
from van_agent.spool.inbound import ArrivalDirectory, InboundSpool
from van_agent.system import files

_UNKNOWN_PROVENANCE = Provenance(was_log_read=False)


class _StoredFile(NamedTuple):
    entry: OutboxEntry
    # None if the file needs no envelope, or if `publication_error` says why it has none.
    status_key: str | None = None
    publication_error: AgentError | None = None


class RetornoUploader:
    def __init__(
        self,
        ledger: Ledger,
        bucket: Bucket,
        inbound: InboundSpool,
        outbox: Outbox,
        executor: Executor,
        reporter: Reporter,
    ) -> None:
        self._retornos, self._bucket, self._spool = ledger.retornos, bucket, inbound
        self._outbox, self._executor, self._reporter = outbox, executor, reporter
        # The key of each content that this cycle stored and has not recorded.
        self._unrecorded_keys: dict[str, str] = {}
        # Contents whose upload may have succeeded without a response. Equal files wait, so that it is stored once.
        self._uncertain_hashes: set[str | None] = set()

    def upload_files(
        self, arrival: ArrivalDirectory, names: Iterable[str], manifest: Mapping[str, Provenance]
    ) -> list[str]:
        """Return the names that were archived."""
        provenances = []
        for name in names:
            # Equal files are grouped by hash before any upload, and collection may have failed to read one.
            with self._reporter.isolate_errors(name, text.STAYS_WAITING):
                provenance = manifest.get(name, _UNKNOWN_PROVENANCE)
                sha256 = provenance.sha256 or files.compute_sha256(arrival.path / name)
                provenances.append((name, provenance.replace_fields(sha256=sha256)))
        # A logged file goes before an unlogged one, which could otherwise have their common content quarantined.
        waiting = dict(sorted(provenances, key=lambda item: not item[1].correlates_file(sys.maxsize)))
        published: dict[str, _StoredFile] = {}
        stored_hashes: set[str | None] = set()
        while waiting:
            # 4 and 5. Upload and publish. Of equal files, the first goes alone, and the others find it stored.
            futures: dict[str, Future[_StoredFile]] = {}
            first_names: dict[str | None, str] = {}
            for name, item in list(waiting.items()):
                if item.sha256 in self._uncertain_hashes:
                    del waiting[name]
                    self._reporter.emit_message(Severity.WARNING, name, text.WAITS_FOR_EQUAL_FILE)
                elif item.sha256 in stored_hashes or first_names.setdefault(item.sha256, name) == name:
                    futures[name] = self._executor.submit(self._store_file, arrival, name, item)
            for name, future in futures.items():
                item = waiting.pop(name)
                with self._reporter.isolate_errors(name, text.STAYS_WAITING):
                    stored = self._wait_for_upload(future, item.sha256)
                    stored_hashes.add(item.sha256)
                    self._record_file(stored)
                    if not stored.publication_error:
                        published[name] = stored
        # 6. Archive.
        return self._archive_files(arrival, published)

    def _wait_for_upload(self, future: Future[_StoredFile], sha256: str | None) -> _StoredFile:
        try:
            return future.result()
        except StorageError as error:
            # A name that the bucket refuses outright must not delay its equals.
            if error.status not in (400, 403):
                self._uncertain_hashes.add(sha256)
            raise

    def _store_file(self, arrival: ArrivalDirectory, name: str, provenance: Provenance) -> _StoredFile:
        digest = files.compute_digest(arrival.path / name)
        if provenance.sha256 != digest.sha256:
            # The lines are about other bytes, and a manual run may have brought these. Only a short file is suspect.
            is_short = bool(provenance.lines) and not provenance.correlates_file(digest.size)
            provenance = Provenance(was_log_read=is_short)
        arrival_id = f"{arrival.name}-{hash_text(name)[:16]}"
        upload = RetornoUpload(name, arrival.path / name, digest, provenance.modified or arrival.timestamp, arrival_id)
        info = ReceptionInfo(digest.sha256, "", provenance.correlates_file(digest.size), provenance.was_log_read)
        key, is_duplicate = self._store_content(upload, info)
        info = info._replace(key=key, is_duplicate=is_duplicate)

        envelope = build_envelope(name, arrival.timestamp, details.describe_reception(info, provenance), info)
        entry = OutboxEntry(
            key=self._bucket.keys.build_reception_key(name, arrival.timestamp),
            body=envelope.text,
            name=name,
            registered_at=arrival.timestamp,
            arrival=arrival.name,
            incidents=(),
        )
        # The backend obeys the last envelope of an object, and an uncorrelated copy must not change its decision.
        if is_duplicate and not info.is_correlated:
            return _StoredFile(entry)
        try:
            return _StoredFile(entry, status_key=self._bucket.envelopes.publish_envelope(entry.key, envelope)[0])
        except AgentError as error:
            return _StoredFile(entry, publication_error=error)

    def _store_content(self, upload: RetornoUpload, info: ReceptionInfo) -> tuple[str, bool]:
        """Return the key that holds the bytes, and whether another file put them there."""
        sha256 = upload.digest.sha256
        try:
            earlier_key = self._unrecorded_keys.get(sha256) or self._retornos.find_stored_key(sha256)
        except OSError:  # An earlier cycle may have uploaded this file unconfirmed, so its equals must not overtake it.
            self._uncertain_hashes.add(sha256)
            raise
        if earlier_key:
            if own_key := self._bucket.retornos.find_earlier_attempt(upload):
                return own_key, False
            if earlier := self._bucket.retornos.find_equal_object(earlier_key, upload.digest):
                return earlier_key, earlier.arrival_id != upload.arrival_id
        key, arrival_id = self._bucket.retornos.upload_retorno(upload)
        # An object with no arrival ID and no record is from an earlier agent, and may still lack its envelope.
        return key, arrival_id != upload.arrival_id if arrival_id else info.causes_quarantine

    def _record_file(self, stored: _StoredFile) -> None:
        entry, info = stored.entry, stored.entry.get_reception_info()
        self._unrecorded_keys[info.sha256] = info.key
        if stored.publication_error:
            self._outbox.defer_entry(entry, stored.publication_error)
        self._retornos.record_upload(entry.name, info, entry.registered_at)
        del self._unrecorded_keys[info.sha256]
        if stored.status_key:
            self._outbox.open_quarantine_incident(entry, stored.status_key)

    def _archive_files(self, arrival: ArrivalDirectory, published: Mapping[str, _StoredFile]) -> list[str]:
        self._retornos.sync_records()
        archived_names = []
        for name, stored in sorted(published.items()):
            with self._reporter.isolate_errors(name, text.NOT_ARCHIVED):
                self._spool.archive_file(arrival.path / name, name, arrival.timestamp)
                archived_names.append(name)
                info = stored.entry.get_reception_info()
                self._reporter.emit_event(build_reception_event(name, info, stored.status_key))
        if archived_names:
            self._spool.sync_archive()
        return archived_names
