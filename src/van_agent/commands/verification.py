"""Hashes the stored copies of a file, for `conferir` and `extrato`."""

from pathlib import Path
from typing import NamedTuple

from van_agent.bucket.store import Store
from van_agent.domain.errors import StorageError
from van_agent.system import files


class CopyDigest(NamedTuple):
    sha256: str
    size: int


class CopyHasher:
    def __init__(self, store: Store) -> None:
        self._store = store

    def hash_copy(self, copy: str | Path) -> str | None:
        return digest.sha256 if (digest := self.digest_copy(copy)) else None

    def digest_copy(self, copy: str | Path) -> CopyDigest | None:
        """`copy` is a key or a local path. Return None if it is absent, or in an archive storage class."""
        try:
            if isinstance(copy, Path):
                digest = files.compute_digest(copy)
                return CopyDigest(digest.sha256, digest.size)
            downloaded = self._store.download_object(copy)
        except files.NOT_FOUND_ERRORS:
            return None
        except StorageError as error:
            if not error.is_archived:
                raise
            return None
        return CopyDigest(downloaded.get_sha256(), downloaded.size) if downloaded else None
