"""A child process with a timeout."""

import contextlib
import enum
import locale
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

from van_agent.system import platform

_OUTPUT_TAIL_BYTES = 1000


class Termination(enum.Enum):
    NOT_STARTED = enum.auto()
    EXITED = enum.auto()
    TIMED_OUT = enum.auto()
    CRASHED = enum.auto()


class ProcessResult(NamedTuple):
    termination: Termination
    exit_code: int | None = None
    start_error: OSError | None = None
    output_tail: str = ""


@contextlib.contextmanager
def start_process(command: Sequence[str], *, timeout_seconds: float) -> Iterator[Callable[[], ProcessResult]]:
    """Start `command`, and yield a function that waits for its result.

    A timeout, or an exception in the block, kills the whole process tree. After a normal exit the children keep
    running, since one may be the client's updater.
    """
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith(("VAN_", "AWS_"))}
    with _open_output_file() as output:
        try:
            tree = platform.ProcessTree(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        except OSError as error:
            result = ProcessResult(Termination.NOT_STARTED, start_error=error)
            yield lambda: result
            return

        timed_out = threading.Event()

        def kill_on_timeout() -> None:
            timed_out.set()
            tree.kill_processes()

        def wait_for_result() -> ProcessResult:
            exit_code = tree.process.wait()
            timer.cancel()
            timer.join()
            with contextlib.suppress(OSError):  # Losing the updater is no reason to lose the result.
                tree.detach_children()
            termination = Termination.CRASHED if platform.is_crash_code(exit_code) else Termination.EXITED
            # Windows exit codes are unsigned; signed, they fit any 32-bit column of the backend.
            signed_code = exit_code - 2**32 if exit_code >= 2**31 else exit_code
            termination = Termination.TIMED_OUT if timed_out.is_set() else termination
            return ProcessResult(termination, signed_code, output_tail=_read_tail(output))

        # A timer, because Popen.wait(timeout) polls on POSIX and would add up to 50 ms to every run.
        timer = threading.Timer(timeout_seconds, kill_on_timeout)
        try:
            timer.start()
            yield wait_for_result
        finally:
            timer.cancel()
            if tree.process.returncode is None:
                tree.kill_processes()
                tree.process.wait()


def _open_output_file() -> IO[bytes]:
    """Not a pipe, which would block the agent for as long as any grandchild kept it open."""
    try:
        return tempfile.TemporaryFile(buffering=0)
    except OSError:  # A run that does not start fails its remessa, which is worse than losing the output.
        return open(os.devnull, "r+b", buffering=0)


def _read_tail(output: IO[bytes]) -> str:
    with contextlib.suppress(OSError):
        output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_TAIL_BYTES))
        return " ".join(output.read(_OUTPUT_TAIL_BYTES).decode(locale.getencoding(), "replace").split())
    return ""
