"""Persists the embedded server's bucket in a directory, one file per object, between runs of `van-simulacao`."""

import os
from datetime import UTC, datetime
from pathlib import Path

from stcp_encenado.sandbox.bucket import SandboxBucket, set_embedded_modification_time


class BucketMirror:
    """Keeps modification times too: the queue order, the age hold and the statement depend on them."""

    def __init__(self, bucket: SandboxBucket, directory: Path) -> None:
        self._bucket, self._directory = bucket, directory
        self._loaded_keys: list[str] = []

    def load_objects(self) -> None:
        (self._directory / "saida").mkdir(parents=True, exist_ok=True)
        paths = self._directory.rglob("*")
        self._loaded_keys = [path.relative_to(self._directory).as_posix() for path in paths if path.is_file()]
        for key in self._loaded_keys:
            path = self._directory / key
            self._bucket.put_object(key, path.read_bytes())
            set_embedded_modification_time(self._bucket.name, key, datetime.fromtimestamp(path.stat().st_mtime, UTC))

    def save_objects(self) -> None:
        modification_times = self._bucket.list_modification_times()
        for key, modified_at in modification_times.items():
            path = self._directory / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self._bucket.get_object(key))
            os.utime(path, (modified_at.timestamp(), modified_at.timestamp()))
        for key in self._loaded_keys - modification_times.keys():
            (self._directory / key).unlink(missing_ok=True)
