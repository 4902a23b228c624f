"""One machine's disk: real files, with injected faults and a record of what a power failure could undo."""

import contextlib
import errno
import io
import os
from pathlib import Path
from typing import NamedTuple

from tests.simulation.faults import FaultType
from tests.simulation.scheduler import get_current_process


class DirectoryChange(NamedTuple):
    """Undoing it moves `path` back to `source_path`, if any, and restores `previous_data` at `path`."""

    path: str
    source_path: str | None = None
    previous_data: bytes | None = None

    def involves_directory(self, directory):
        return directory in (os.path.dirname(self.path), os.path.dirname(self.source_path or ""))


class Disk:
    def __init__(self, *, classify_path, on_rename, on_overwrite, second_volume):
        self._on_overwrite = on_overwrite
        self._classify_path, self._on_rename, self._second_volume = classify_path, on_rename, second_volume
        self._unsynced_changes, self._unsynced_paths, self._paths_by_descriptor = [], set(), {}

    def is_durable(self, path):
        is_entry_synced = all(change.path != path for change in self._unsynced_changes)
        return os.path.exists(path) and path not in self._unsynced_paths and is_entry_synced

    def flush_cache(self):
        self._unsynced_changes, self._unsynced_paths = [], set()

    def drop_unsynced_writes(self, random):
        """Keep or lose each unsynced write independently, as a power failure may."""
        for path in sorted(self._unsynced_paths):
            if os.path.exists(path) and random.random() < 0.7:
                os.truncate(path, random.randrange(os.path.getsize(path) + 1) // 2)
        for path, source_path, previous_data in reversed(self._unsynced_changes):
            if random.random() < 0.3 or (source_path and (os.path.exists(source_path) or not os.path.exists(path))):
                continue
            if source_path:
                os.rename(path, source_path)
            if previous_data is None:
                Path(path).unlink(missing_ok=True)
            else:
                Path(path).write_bytes(previous_data)
        self.flush_cache()

    # The calls that the agent makes.

    def stat(self, path):
        self._begin_read(path)
        return os.stat(path)

    def scandir(self, path):
        self._begin_read(path)
        with os.scandir(path) as entries:
            return contextlib.nullcontext(sorted(entries, key=lambda entry: entry.name))

    def open(self, path, mode, buffering=-1):
        if mode == "rb":
            self._begin_read(path)
            return open(path, mode)
        with self.guard_write(path):
            if not os.path.exists(path):
                self._unsynced_changes.append(DirectoryChange(path))
            io.FileIO(path, mode.replace("b", "")).close()
            self._unsynced_paths.add(path)
        file = _WritableFile(self, path, "a+" if "a" in mode else "r+")
        self._paths_by_descriptor[file.fileno()] = path
        return file

    def makedirs(self, path, exist_ok):
        with self.guard_write(path):
            os.makedirs(path, exist_ok=exist_ok)

    def rmdir(self, path):
        with self.guard_write(path, needs_space=False):
            os.rmdir(path)
            # A journaling file system never persists a directory's removal before the changes that emptied it.
            self._unsynced_changes = [
                change for change in self._unsynced_changes if not change.involves_directory(path)
            ]

    def fsync(self, descriptor):
        path = self._paths_by_descriptor[descriptor]
        with self.guard_write(path):
            self._unsynced_paths.discard(path)

    def sync_directory(self, directory):
        with self.guard_write(directory):
            changes = self._unsynced_changes
            self._unsynced_changes = [change for change in changes if os.path.dirname(change.path) != directory]

    def unlink(self, path):
        with self.guard_write(path, needs_space=False):
            previous_data = Path(path).read_bytes()
            os.unlink(path)
            self._unsynced_changes.append(DirectoryChange(path, None, previous_data))
            self._on_rename(get_current_process(), path, os.devnull)
            self._on_overwrite(get_current_process(), path, previous_data)

    def rename(self, source_path, target_path, *, replace):
        with self.guard_write(target_path, source_path=source_path):
            if len({os.path.dirname(path) == self._second_volume for path in (source_path, target_path)}) > 1:
                raise OSError(errno.EXDEV, "cross-device rename", source_path)
            previous_data = Path(target_path).read_bytes() if os.path.isfile(target_path) else None
            if not replace and os.path.lexists(target_path):
                raise FileExistsError(errno.EEXIST, "the target exists", target_path)
            os.replace(source_path, target_path)
            # A rename is atomic, so the source's own directory entry no longer needs a sync.
            with contextlib.suppress(ValueError):
                self._unsynced_changes.remove(DirectoryChange(source_path))
            self._unsynced_changes.append(DirectoryChange(target_path, source_path, previous_data))
            self._unsynced_paths.discard(target_path)
            if source_path in self._unsynced_paths:
                self._unsynced_paths.remove(source_path)
                self._unsynced_paths.add(target_path)
            self._on_rename(get_current_process(), source_path, target_path)
            if previous_data is not None:
                self._on_overwrite(get_current_process(), target_path, previous_data)

    @contextlib.contextmanager
    def guard_write(self, path, *, source_path=None, needs_space=True):
        process, resource = get_current_process(), self._classify_path(path)
        faults = process.faults
        faults.preempt(resource)
        is_locked = faults.should_inject(FaultType.FILE_LOCKED, resource)
        if is_locked or (needs_space and faults.should_inject(FaultType.DISK_FULL, resource)):
            process.failed_write_paths += filter(None, (path, source_path))
            raise OSError(errno.EACCES if is_locked else errno.ENOSPC, "injected fault", source_path or path)
        yield
        process.written_paths.append(path)
        faults.preempt(resource)

    def _begin_read(self, path):
        process, resource = get_current_process(), self._classify_path(path)
        process.faults.preempt(resource, is_write=False)
        if process.faults.should_inject(FaultType.FILE_LOCKED, resource):
            process.failed_read_paths.append(path)
            raise PermissionError(errno.EACCES, "injected fault", path)


class _WritableFile(io.FileIO):
    def __init__(self, disk, path, mode):
        super().__init__(path, mode)
        self._disk = disk

    def write(self, data):
        with self._disk.guard_write(self.name):
            return super().write(data)
