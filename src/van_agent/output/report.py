"""Collects a run's events, displays them in order, and derives its exit code."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Protocol

from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import Event, Message, Severity
from van_agent.messages import alerts, common, console

EXIT_SUCCESS, EXIT_RUNTIME_ERROR, EXIT_REQUIRES_OPERATOR = 0, 70, 78

# Redacting a shorter secret would garble ordinary words, and show where its letters are.
_MIN_SECRET_LENGTH = 8
_FAILURE_SEVERITIES = (Severity.ERROR, Severity.ORPHAN, Severity.BLOCK, Severity.CONFIGURATION)


class Output(Protocol):
    """Never raises: a closed or full output must not stop a payment halfway."""

    def show_event(self, event: Event) -> None: ...

    def show_progress(self, done_count: int, total_count: int) -> None: ...

    def close_output(self, summary: str, exit_code: int) -> None: ...


@dataclasses.dataclass(slots=True)
class _Section:
    """A position in the output. What follows it is displayed only once it is closed."""

    is_open: bool
    events: collections.deque[Event] = dataclasses.field(default_factory=collections.deque)


_current_section: ContextVar[_Section | None] = ContextVar("current_section", default=None)


class Report(Reporter):
    def __init__(self, output: Output, *, retry_hint: str = "") -> None:
        self._output, self.retry_hint = output, retry_hint
        # Listeners get each event at once. Only the display waits for earlier sections.
        self.listeners: list[Callable[[Event], None]] = []
        # Why this run failed, in a form that the heartbeat may publish.
        self.causes: list[str] = []
        self._lock = threading.RLock()
        self._severity_counts: collections.Counter[Severity] = collections.Counter()
        self._result_counts: collections.Counter[str] = collections.Counter()
        self._error_hashes: set[int] = set()
        self._secrets: list[str] = []
        self._sections: collections.deque[_Section] = collections.deque()
        self._fails_on_warning = self._has_failed_check = False

    @contextlib.contextmanager
    def isolate_process_errors(self, mode: str) -> Iterator[None]:
        """The outermost boundary: no traceback reaches the console."""
        try:
            with self.isolate_errors(mode):
                yield
        except KeyboardInterrupt:
            self.emit_message(
                Severity.ERROR, mode, Message(common.INTERRUPTED, self.retry_hint), cause=alerts.INTERRUPTED
            )

    def redact_secrets(self, secrets: Iterable[str]) -> None:
        """No message is built from a secret. This is for the text of unexpected errors and of the client."""
        self._secrets += [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]

    def fail_on_warnings(self) -> None:
        """From now on, a warning fails the run, as in the health check."""
        self._fails_on_warning = True

    def emit_event(self, event: Event) -> None:
        event = self._redact_event(event)
        with self._lock:
            if self._is_repeated_error(event):
                return
            if not (section := _current_section.get()):
                self._sections.append(section := _Section(is_open=False))
            section.events.append(event)
            self._flush_sections()
            for part in event.parts or [event]:
                self._count_event(part)
                for listener in self.listeners:
                    listener(part)

    def _redact_event(self, event: Event) -> Event:
        for secret in self._secrets:
            text, trace = (value.replace(secret, common.REDACTED) for value in (event.text, event.traceback))
            event = event._replace(text=text, traceback=trace)
        return event._replace(parts=list(map(self._redact_event, event.parts))) if event.parts else event

    def _count_event(self, event: Event) -> None:
        self._severity_counts[event.severity] += 1
        if self._fails_on_warning and event.severity in (Severity.WARNING, Severity.ATTENTION):
            self._has_failed_check = True
        if result := event.data.get("resultado"):
            self._result_counts[str(result)] += 1
        if event.severity in _FAILURE_SEVERITIES and (cause := alerts.describe_cause(event)) not in self.causes:
            self.causes.append(cause)

    def report_progress(self, done_count: int, total_count: int) -> None:
        with self._lock:
            self._output.show_progress(done_count, total_count)

    def reserve_section(self) -> contextlib.AbstractContextManager[None]:
        with self._lock:
            self._sections.append(section := _Section(is_open=True))
        return self._enter_section(section)

    @contextlib.contextmanager
    def _enter_section(self, section: _Section) -> Iterator[None]:
        token = _current_section.set(section)
        try:
            yield
        finally:
            _current_section.reset(token)
            section.is_open = False
            self._flush_sections()

    def _flush_sections(self, *, force: bool = False) -> None:
        with self._lock:
            while self._sections:
                section = self._sections[0]
                while section.events:
                    self._output.show_event(section.events.popleft())
                if section.is_open and not force:
                    return
                self._sections.popleft()

    @property
    def exit_code(self) -> int:
        counts = self._severity_counts
        if counts[Severity.BLOCK] or counts[Severity.CONFIGURATION]:
            return EXIT_REQUIRES_OPERATOR
        has_failed = counts[Severity.ERROR] or counts[Severity.ORPHAN] or self._has_failed_check
        return EXIT_RUNTIME_ERROR if has_failed else EXIT_SUCCESS

    @property
    def summary(self) -> str:
        return console.describe_summary(self._result_counts, self._severity_counts, self.exit_code)

    def close_report(self) -> int:
        """Return the exit code."""
        self._flush_sections(force=True)
        self._output.close_output(self.summary, self.exit_code)
        return self.exit_code

    def _is_repeated_error(self, event: Event) -> bool:
        """Several steps of one run may meet the same fault."""
        if event.severity is not Severity.ERROR:
            return False
        previous_count = len(self._error_hashes)
        self._error_hashes.add(hash((event.subject, event.text)))
        return len(self._error_hashes) == previous_count
