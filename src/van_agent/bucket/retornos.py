"""The objects under the returns prefix."""

import itertools
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from van_agent.bucket.store import Store
from van_agent.domain.errors import PreconditionFailedError, StorageError
from van_agent.domain.keys import KeyLayout
from van_agent.domain.storage import ObjectMetadata
from van_agent.system import files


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
