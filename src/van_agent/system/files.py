"""File operations. A change is durable on return, unless `sync=False` leaves `sync_directory` to the caller."""

import contextlib
import errno
import hashlib
import io
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from van_agent.system import platform

CHUNK_SIZE = 256 * 1024
_MAX_LINE_BYTES = 1024 * 1024
TEMPORARY_SUFFIX = ".tmp"
# Windows reports a file in the position of a directory as "not found"; POSIX has a separate error.
NOT_FOUND_ERRORS = (FileNotFoundError, NotADirectoryError)
EXPLORER_FILES = ("desktop.ini", "thumbs.db")


class Digest(NamedTuple):
    sha256: str
    md5: bytes
    size: int


def _retry_on_sharing_violation[T](operation: Callable[[], T]) -> T:
    for delay_seconds in platform.SHARING_RETRY_DELAYS:
        with contextlib.suppress(PermissionError):
            return operation()
        time.sleep(delay_seconds)
    return operation()


def open_for_read(path: Path) -> io.BufferedReader:
    return _retry_on_sharing_violation(lambda: open(platform.to_native_path(path), "rb"))


def stat_or_none(path: Path | str) -> os.stat_result | None:
    """Return None if `path` does not exist. Unlike `Path.exists`, raise on any other failure."""
    try:
        return _retry_on_sharing_violation(lambda: os.stat(platform.to_native_path(path)))
    except NOT_FOUND_ERRORS:
        return None


def scan_directory(directory: Path, *, missing_ok: bool = False) -> Iterator[os.DirEntry[str]]:
    if missing_ok and not ((status := stat_or_none(directory)) and stat.S_ISDIR(status.st_mode)):
        return
    with os.scandir(platform.to_native_path(directory)) as entries:
        yield from entries


def list_file_names(directory: Path, *, missing_ok: bool = False) -> list[str]:
    """Sorted, without subdirectories or the files that Explorer writes in any directory that a person opens."""
    entries = scan_directory(directory, missing_ok=missing_ok)
    return sorted(entry.name for entry in entries if entry.is_file() and entry.name.lower() not in EXPLORER_FILES)


def compute_digest(path: Path) -> Digest:
    sha256, md5 = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
    with open_for_read(path) as source:
        while chunk := source.read(CHUNK_SIZE):
            sha256.update(chunk)
            md5.update(chunk)
        return Digest(sha256.hexdigest(), md5.digest(), source.tell())


def compute_sha256(path: Path) -> str:
    with open_for_read(path) as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def get_free_bytes(directory: Path) -> int:
    return shutil.disk_usage(_find_existing_ancestor(directory)).free


def get_device_id(directory: Path) -> int:
    return os.stat(_find_existing_ancestor(directory)).st_dev


def _find_existing_ancestor(directory: Path) -> Path:
    """A directory that is yet to be created will be on the volume of this one."""
    return next(filter(stat_or_none, (directory, *directory.parents)), directory)


def create_directory(directory: Path) -> None:
    if not os.path.isdir(platform.to_native_path(directory)):
        if directory.parent != directory:
            create_directory(directory.parent)
        os.makedirs(platform.to_native_path(directory), exist_ok=True)
        sync_directory(directory.parent)


def sync_directory(directory: Path) -> None:
    platform.sync_directory(platform.to_native_path(directory))


@contextlib.contextmanager
def create_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file to fill and then rename. Its content is durable when the block ends."""
    create_directory(path.parent)
    with _retry_on_sharing_violation(lambda: open(platform.to_native_path(path), "wb")) as target:
        yield target
        target.flush()
        os.fsync(target.fileno())


def write_atomic(path: Path, data: bytes, *, sync: bool = True) -> None:
    temporary_path = path.with_suffix(TEMPORARY_SUFFIX)
    with create_file(temporary_path) as target:
        target.write(data)
    rename_file(temporary_path, path, replace=True, sync=sync)


def create_marker(path: Path) -> None:
    """Create an empty file, whose existence is its only meaning."""
    create_directory(path.parent)
    with _retry_on_sharing_violation(lambda: open(platform.to_native_path(path), "wb")):
        sync_directory(path.parent)


def append_line(path: Path, line: bytes) -> None:
    """Not synced: no guarantee rests on the journal."""
    with _retry_on_sharing_violation(lambda: open(platform.to_native_path(path), "a+b", buffering=0)) as target:
        # A power loss or a full disk may have left a partial line, which would corrupt this one.
        target.seek(max(0, target.tell() - 1))
        separator = b"" if target.read(1) in (b"", b"\n") else b"\n"
        remainder = separator + line + b"\n"
        while remainder:
            remainder = remainder[target.write(remainder) :]


def rename_file(source: Path, target: Path, *, replace: bool = False, sync: bool = True) -> None:
    """Rename within one volume. Raise FileExistsError if `target` exists, unless `replace`."""
    native_paths = platform.to_native_path(source), platform.to_native_path(target)
    _retry_on_sharing_violation(lambda: platform.rename_file(*native_paths, replace=replace))
    if sync:
        sync_directory(target.parent)


def move_file(source: Path, target: Path, *, sync: bool = True) -> None:
    """Like `rename_file`. Across volumes, copy, verify and delete `source`."""
    try:
        rename_file(source, target, sync=sync)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        sha256 = compute_sha256(source)
        temporary_path = target.with_name(sha256 + TEMPORARY_SUFFIX)
        with open_for_read(source) as original, create_file(temporary_path) as copy:
            shutil.copyfileobj(original, copy, CHUNK_SIZE)
        if compute_sha256(temporary_path) != sha256:
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(temporary_path)) from None
        rename_file(temporary_path, target)
        delete_file(source)


def delete_file(path: Path) -> None:
    with contextlib.suppress(*NOT_FOUND_ERRORS):
        _retry_on_sharing_violation(lambda: os.unlink(platform.to_native_path(path)))
        sync_directory(path.parent)


def delete_empty_directory(directory: Path) -> None:
    """Do nothing if `directory` is absent or has any entry."""
    if not any(scan_directory(directory, missing_ok=True)):
        with contextlib.suppress(*NOT_FOUND_ERRORS):
            _retry_on_sharing_violation(lambda: os.rmdir(platform.to_native_path(directory)))


def read_lines_backward(path: Path) -> Iterator[bytes]:
    """Last line first, each with its line ending. A line longer than _MAX_LINE_BYTES may come in pieces."""
    with open_for_read(path) as source:
        end, partial_line = source.seek(0, os.SEEK_END), b""
        while end:
            start = source.seek(max(0, end - CHUNK_SIZE))
            lines = (source.read(end - start) + partial_line).splitlines(keepends=True)
            partial_line = lines.pop(0) if start and lines and len(lines[0]) <= _MAX_LINE_BYTES else b""
            yield from reversed(lines)
            end = start


def search_lines(path: Path, substring: bytes, *, matches_case: bool = False) -> Iterator[bytes]:
    """Yield the lines of a large file that contain `substring`, by default ignoring the case of ASCII letters."""
    # Years of logs pass through here, and lowering a block costs more than searching it for a part with no letters.
    exact_part = substring if matches_case else max(re.split(rb"[A-Za-z]", substring), key=len)
    substring = substring.lower()
    with open_for_read(path) as source:
        while block := source.read(CHUNK_SIZE) + source.readline(CHUNK_SIZE):
            if exact_part in block and substring in block.lower():
                yield from (line for line in block.splitlines() if substring in line.lower())
