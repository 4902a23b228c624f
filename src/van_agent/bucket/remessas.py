"""The remessa objects: the queue, and moves out of it."""

from pathlib import Path

from van_agent.bucket.store import Store
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.errors import StorageError
from van_agent.domain.keys import KeyLayout
from van_agent.domain.refusals import MAX_REMESSA_BYTES
from van_agent.domain.storage import ObjectMetadata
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
