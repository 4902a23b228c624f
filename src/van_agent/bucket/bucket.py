"""The repositories of one bucket, and those of the objects that the backend sees: remessas, retornos and envelopes."""

import itertools
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from van_agent.bucket.operator_records import DecisionRepository, IncidentRepository, PauseRepository, RecordStore
from van_agent.bucket.shared_records import ClaimRepository, ContentIndex, FormatMarker
from van_agent.bucket.store import Store
from van_agent.domain.envelope import MAX_REMESSA_BYTES, Envelope, TransferStatus, parse_envelope
from van_agent.domain.events import CorruptRecordError, PreconditionFailedError, StorageError
from van_agent.domain.storage import EnvelopeKind, KeyLayout, ObjectMetadata, classify_status_key
from van_agent.ledger.waiting import WaitingRecords
from van_agent.messages import storage as text
from van_agent.system import files


class RemessaObjects:
    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self._store, self._keys = store, keys

    def list_queue(self) -> dict[str, ObjectMetadata]:
        """By name, oldest first, without directory markers.

        The backend's names hold a day-first date, so key order would break the file sequence at each month's end.
        """
        objects = (item for item in self._store.list_objects(self._keys.outbound) if not item.key.endswith("/"))
        ordered = sorted(objects, key=lambda item: (item.modified, item.key))
        return {item.key.removeprefix(self._keys.outbound): item for item in ordered}

    def find_queued(self, name: str) -> ObjectMetadata | None:
        """With the modification time at the precision of `list_queue`."""
        return self._store.find_listed_object(self._keys.outbound + name)

    def head_queued(self, name: str) -> ObjectMetadata | None:
        return self._store.head_object(self._keys.outbound + name)

    def download_queued(self, name: str, path: Path | None) -> ObjectMetadata | None:
        """With `path` None, only hash the object. An oversized one is not read."""
        if not path:
            return self._store.download_object(self._keys.outbound + name, max_bytes=MAX_REMESSA_BYTES)
        with files.create_file(path) as target:
            return self._store.download_object(self._keys.outbound + name, target, max_bytes=MAX_REMESSA_BYTES)

    def find_final_prefixes(self, name: str) -> list[str]:
        """Which of the processed and failed prefixes hold `name`."""
        prefixes = self._keys.processed, self._keys.failed
        return [prefix for prefix in prefixes if self._store.head_object(prefix + name)]

    def find_matching_queued(self, name: str, *, etag: str | None, sha256: str | None) -> ObjectMetadata | None:
        """The queued object, unless it is gone or has other content than `etag` and `sha256` describe."""
        queued = self.head_queued(name)
        if queued and self._store.has_content(queued, etag=etag, sha256=sha256):
            return queued._replace(sha256=sha256)
        return None

    def move_queued(self, queued: ObjectMetadata, status: TransferStatus) -> str:
        """Return the new key."""
        name = queued.key.removeprefix(self._keys.outbound)
        return self._store.move_object(queued, self._keys.generate_destination_keys(name, status, queued.modified))

    def is_processed(self, name: str, *, etag: str | None, sha256: str) -> bool:
        """Whether the processed prefix holds this content under `name`."""
        processed = self._store.head_object(self._keys.processed + name)
        return processed is not None and self._store.has_content(processed, etag=etag, sha256=sha256)

    def hash_failed(self, name: str) -> str | None:
        """The SHA-256 of the object under the failed prefix. None if it is absent, oversized or archived."""
        try:
            failed = self._store.download_object(self._keys.failed + name, max_bytes=MAX_REMESSA_BYTES)
        except StorageError as error:
            if not error.is_archived:
                raise
            return None
        return failed.sha256 if failed else None

    def upload_processed(self, name: str, path: Path) -> None:
        """Raise PreconditionFailedError if the key exists."""
        self._store.upload_file(self._keys.processed + name, path, files.compute_digest(path))


class RetornoUpload(NamedTuple):
    """One received file. A retry has the same values, and so ends at the same key."""

    name: str
    path: Path
    digest: files.Digest
    # The stamp of its key, if its bare name holds other bytes.
    timestamp: datetime
    arrival_id: str


class RetornoObjects:
    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self._store, self._keys = store, keys

    def upload_retorno(self, upload: RetornoUpload) -> tuple[str, str | None]:
        """Store at the first key that is free or has these bytes. Return it, and the arrival ID of its object."""
        keys = self._keys.generate_retorno_keys(upload.name, upload.timestamp)
        while True:
            key = next(keys)
            try:
                self._store.upload_file(key, upload.path, upload.digest, arrival_id=upload.arrival_id)
                return key, upload.arrival_id
            except PreconditionFailedError:
                if existing := self.find_equal_object(key, upload.digest):
                    return key, existing.arrival_id
                if not self._store.head_object(key):  # A server that refuses every key would keep this loop going.
                    raise

    def find_earlier_attempt(self, upload: RetornoUpload) -> str | None:
        """The key at which this very file was stored, if it was."""
        keys = self._keys.generate_retorno_keys(upload.name, upload.timestamp)
        for existing in itertools.takewhile(bool, map(self._store.head_object, keys)):
            is_own = existing and existing.arrival_id == upload.arrival_id
            if existing and is_own and self.find_equal_object(existing.key, upload.digest):
                return existing.key
        return None

    def find_equal_object(self, key: str, digest: files.Digest) -> ObjectMetadata | None:
        """Return None if `key` is absent, holds other bytes, or is in an archive storage class."""
        try:
            existing = self._store.download_object(key, max_bytes=digest.size)
        except StorageError as error:
            if not error.is_archived:
                raise
            return None
        return existing if existing and existing.sha256 == digest.sha256 else None


class EnvelopeRepository:
    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self._store, self._keys = store, keys

    def read_envelope(self, key: str) -> Envelope | None:
        """Raise CorruptRecordError if the object is not an envelope of the kind that `key` implies."""
        if not (found := self._store.read_object(key)):
            return None
        try:
            envelope = parse_envelope(found[1].decode("utf-8-sig"))
        except ValueError:
            raise CorruptRecordError(text.CORRUPT_OBJECT.fill_template(key=key)) from None
        is_reception = envelope.status is TransferStatus.RECEIVED or envelope.reception_info
        if is_reception and classify_status_key(key) is EnvelopeKind.OUTCOME:
            raise CorruptRecordError(text.CORRUPT_OBJECT.fill_template(key=key))
        return envelope

    def read_outcome(self, name: str) -> Envelope | None:
        return self.read_envelope(self._keys.build_outcome_key(name))

    def get_publication_time(self, name: str) -> datetime | None:
        """When the outcome of `name` was published, by the bucket's clock."""
        listed = self._store.find_listed_object(self._keys.build_outcome_key(name))
        return listed.modified if listed else None

    def publish_envelope(self, key: str, envelope: Envelope) -> tuple[str, Envelope]:
        """Return the key and the envelope that stand. Idempotent.

        A remessa's published outcome wins over `envelope`. A stamped key that reports another event is passed
        over for the next second.
        """
        is_outcome = classify_status_key(key) is EnvelopeKind.OUTCOME
        for candidate_key in self._keys.generate_status_keys(key):
            try:
                self._store.put_object(candidate_key, envelope.text.encode())
                return candidate_key, envelope
            except PreconditionFailedError:
                try:
                    existing = self.read_envelope(candidate_key)
                except CorruptRecordError:
                    if is_outcome:
                        raise
                    continue
            if not existing:
                break
            if is_outcome or existing.reports_same_event(envelope):
                return candidate_key, existing
        raise StorageError(text.CHANGED_DURING_REQUEST.fill_template(key=key))


class Bucket:
    def __init__(self, store: Store, keys: KeyLayout, waiting: WaitingRecords | None) -> None:
        self.store, self.keys = store, keys
        self.remessas = RemessaObjects(store, keys)
        self.retornos = RetornoObjects(store, keys)
        self.envelopes = EnvelopeRepository(store, keys)
        self.claims = ClaimRepository(store, keys)
        self.content_index = ContentIndex(store, keys)
        self.format_marker = FormatMarker(store, keys)
        self.records = RecordStore(store, keys, waiting)
        self.incidents = IncidentRepository(self.records)
        self.decisions = DecisionRepository(self.records)
        self.pauses = PauseRepository(self.records)
