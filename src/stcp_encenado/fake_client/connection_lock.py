"""One connection at a time for each installation.

filelock would do, but importing it takes half of a run's time on Linux and two thirds under Wine.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock_descriptor(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock_descriptor(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def try_acquire_connection(log_path_template: str) -> Iterator[bool]:
    """Yields false if another process holds the connection. `log_path_template` identifies the installation."""
    installation_id = hashlib.sha256(os.fsencode(os.path.abspath(log_path_template))).hexdigest()[:16]
    # Outside the client's directories, where the real client has no such file.
    with Path(tempfile.gettempdir(), f"stcp-encenado-{installation_id}").open("a+b") as lock_file:
        try:
            _lock_descriptor(lock_file.fileno())
        except OSError:  # Wine reports a lock conflict with errno 0.
            is_acquired = False
        else:
            is_acquired = True
        yield is_acquired
