"""Keeps track of what the statement could not read."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor

from van_agent.cycle.reporter import Reporter
from van_agent.domain.errors import AgentError, StorageError
from van_agent.messages.common import describe_error

# Each request to a dead bucket takes three attempts, so thousands of them would take hours.
MAX_BUCKET_FAILURES = 10
_BUFFER_SIZE = 64


class ReadErrorCollector:
    """Thread-safe. An error is reported, makes the statement partial, and hides no other file."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._lock = reporter, threading.Lock()
        self.gaps: dict[str, None] = {}
        self.is_bucket_available = True
        self._bucket_failure_count = 0

    @contextlib.contextmanager
    def isolate_errors(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.record_error(subject, error)

    def record_error(self, subject: str, error: Exception) -> None:
        with self._lock:
            if isinstance(error, StorageError):
                if not self.is_bucket_available:  # A request that was already in flight.
                    return
                # Any other status is about one object.
                self._bucket_failure_count += error.status is None or error.status >= 500
                self.is_bucket_available = self._bucket_failure_count < MAX_BUCKET_FAILURES
            description = describe_error(error).text
            self.gaps[description if isinstance(error, AgentError) else f"{subject}: {description}"] = None
        self._reporter.emit_error(subject, error)


def map_with_progress[T, R](
    function: Callable[[T], R], items: Sequence[T], executor: Executor, reporter: Reporter
) -> Iterator[R]:
    for done_count, result in enumerate(executor.map(function, items, buffersize=_BUFFER_SIZE), start=1):
        reporter.report_progress(done_count, len(items))
        yield result
