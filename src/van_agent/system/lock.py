"""An operating-system file lock, which is released when its process dies."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from van_agent.system import platform

_POLL_INTERVAL_SECONDS = 0.01


class LockTimeoutError(TimeoutError):
    """Another process held the lock for the whole of `timeout_seconds`."""


@contextlib.contextmanager
def acquire_lock(path: Path, *, timeout_seconds: float) -> Iterator[None]:
    # Not filelock's FileLock, which makes many more system calls: the journal takes a lock for each line.
    descriptor = os.open(platform.to_native_path(path), os.O_RDWR | os.O_CREAT, 0o666)
    deadline = time.monotonic() + timeout_seconds
    try:
        while not lock_descriptor(descriptor, blocking=False):
            if time.monotonic() >= deadline:
                raise LockTimeoutError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT), str(path))
            time.sleep(_POLL_INTERVAL_SECONDS)
        try:
            yield
        finally:
            unlock_descriptor(descriptor)
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Does not wait, and creates no file."""
    if not path.exists():
        return False
    try:
        with acquire_lock(path, timeout_seconds=0):
            return False
    except LockTimeoutError:
        return True
