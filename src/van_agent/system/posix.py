"""The platform calls on Linux and macOS, where the agent is developed and simulated."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

assert sys.platform != "win32"

SHARING_RETRY_DELAYS: tuple[float, ...] = ()
_RENAME_LOCK = threading.Lock()


def to_native_path(path: Path | str) -> str:
    return str(path)


def rename_file(source: str, target: str, *, replace: bool) -> None:
    # POSIX has no portable no-replace rename. The agent's lock keeps its other runs out of this race.
    with _RENAME_LOCK:
        if not replace and os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        os.rename(source, target)


def sync_directory(directory: str) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_modify_access(directory: str) -> None:
    if not os.access(directory, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), directory)


def is_elevated() -> bool:
    """Elevation is a Windows concept: here a user has the same rights in every session."""
    return False


def is_crash_code(exit_code: int) -> bool:
    return exit_code < 0


class ProcessTree:
    """A child in a process group of its own."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self.process = subprocess.Popen(command, start_new_session=True, **options)

    def kill_processes(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def detach_children(self) -> None:
        """A process group already outlives the agent."""
