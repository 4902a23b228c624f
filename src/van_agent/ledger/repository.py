"""What the repositories have in common."""

import contextlib
import heapq
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from van_agent.domain.events import CorruptRecordError
from van_agent.domain.names import hash_text
from van_agent.domain.record import Record
from van_agent.messages import common as text
from van_agent.system import files

_RECORD_FILE_NAME = re.compile(r"[0-9a-f]{64}\.json")
_NEWEST_RECORD_COUNT = 20


def read_record[R: Record](path: Path, model_class: type[R]) -> R | None:
    """Return None only if `path` does not exist. An oversized file is refused before it is loaded."""
    try:
        with files.open_for_read(path) as source:
            if (size := source.seek(0, os.SEEK_END)) <= model_class.max_bytes:
                source.seek(0)
                return model_class.decode_json(source.read(size))
    except files.NOT_FOUND_ERRORS:
        return None
    except ValueError:
        pass
    raise CorruptRecordError(text.CORRUPT_RECORD.fill_template(path=path))


def write_record(path: Path, record: Record, *, sync: bool = True) -> None:
    files.write_atomic(path, record.encode_json(), sync=sync)


class HashedRepository[R: Record]:
    """A directory of records, each named by a SHA-256. Callers treat paths as opaque handles."""

    model_class: type[R]

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_path(self, identifier: str) -> Path:
        return self._directory / f"{hash_text(identifier)}.json"

    def read_path(self, path: Path) -> R | None:
        return read_record(path, self.model_class)

    def has_record(self, identifier: str) -> bool:
        """True for a corrupt record too."""
        return files.stat_or_none(self.get_path(identifier)) is not None

    def list_paths(self, *, modified_since: datetime | None = None) -> list[Path]:
        entries = self._scan_records()
        if modified_since:
            threshold = modified_since.timestamp()
            entries = (entry for entry in entries if entry.stat().st_mtime >= threshold)
        return [self._directory / name for name in sorted(entry.name for entry in entries)]

    def read_newest_records(self) -> Iterator[R]:
        entries = heapq.nlargest(_NEWEST_RECORD_COUNT, self._scan_records(), key=lambda entry: entry.stat().st_mtime_ns)
        return self.read_valid_records(self._directory / entry.name for entry in entries)

    def read_valid_records(self, paths: Iterable[Path]) -> Iterator[R]:
        """Only for a summary of many records. Whatever acts on a corrupt one reports it."""
        for path in paths:
            with contextlib.suppress(CorruptRecordError):
                yield from filter(None, [self.read_path(path)])

    def count_records(self) -> int:
        return sum(1 for _ in self._scan_records())

    def _scan_records(self) -> Iterator[os.DirEntry[str]]:
        entries = files.scan_directory(self._directory, missing_ok=True)
        return (entry for entry in entries if _RECORD_FILE_NAME.fullmatch(entry.name))
