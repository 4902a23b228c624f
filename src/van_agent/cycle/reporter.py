"""Collects a run's events, passes them to the output in order, and derives its exit code."""

import collections
import contextlib
import dataclasses
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Protocol

from van_agent.domain.events import AgentError, Event, Message, Severity
from van_agent.messages import alerts, common

EXIT_SUCCESS, EXIT_RUNTIME_ERROR, EXIT_REQUIRES_OPERATOR = 0, 70, 78
_EXIT_CODES = {
    **dict.fromkeys((Severity.ERROR, Severity.ORPHAN), EXIT_RUNTIME_ERROR),
    **dict.fromkeys((Severity.BLOCK, Severity.CONFIGURATION), EXIT_REQUIRES_OPERATOR),
}
# Redacting a shorter secret would garble ordinary words, and show where its letters are.
_MIN_SECRET_LENGTH = 8


class Output(Protocol):
    """Never raises: a closed or full output must not stop a payment halfway."""

    def show_event(self, event: Event) -> None: ...

    def show_progress(self, done_count: int, total_count: int) -> None:
        """Only a terminal has a progress line."""
        return

    def close_output(self, summary: str, exit_code: int) -> None: ...


@dataclasses.dataclass(slots=True)
class _Section:
    """A position in the output. What follows it is displayed only once it is closed."""

    is_open: bool
    events: collections.deque[Event] = dataclasses.field(default_factory=collections.deque)


_current_section: ContextVar[_Section | None] = ContextVar("current_section", default=None)


class Reporter:
    def __init__(self, output: Output, *, retry_hint: str = "") -> None:
        """`retry_hint` is appended to the hint of a run-time error, by the modes that have a next cycle."""
        self._output, self._retry_hint = output, retry_hint
        self.report_progress = output.show_progress
        # Listeners get each event at once. Only the display waits for earlier sections.
        self.listeners: list[Callable[[Event], None]] = []
        # Why this run failed, in a form that the heartbeat may publish.
        self.causes: list[str] = []
        self.exit_code, self.unexpected_error_count = EXIT_SUCCESS, 0
        self._lock, self._exit_codes = threading.RLock(), dict(_EXIT_CODES)
        self._severity_counts: collections.Counter[Severity] = collections.Counter()
        self._result_counts: collections.Counter[str] = collections.Counter()
        self._error_hashes: set[int] = set()
        self._secrets: list[str] = []
        self._sections: collections.deque[_Section] = collections.deque()

    def redact_secrets(self, secrets: Iterable[str]) -> None:
        """No message is built from a secret. This is for the text of unexpected errors and of the client."""
        self._secrets += [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]

    def fail_on_warnings(self) -> None:
        """From now on, a warning fails the run, as in the health check."""
        self._exit_codes |= dict.fromkeys((Severity.WARNING, Severity.ATTENTION), EXIT_RUNTIME_ERROR)

    def emit_event(self, event: Event) -> None:
        """Never raises, and may be called from any thread."""
        for secret in self._secrets:
            text, trace = (value.replace(secret, common.REDACTED) for value in (event.text, event.traceback))
            event = event._replace(text=text, traceback=trace)
        with self._lock:
            if event.severity is Severity.ERROR:  # Several steps of one run may meet the same fault.
                if (error_hash := hash((event.subject, event.text))) in self._error_hashes:
                    return
                self._error_hashes.add(error_hash)
            if not (section := _current_section.get()):
                self._sections.append(section := _Section(is_open=False))
            section.events.append(event)
            self._flush_sections()
            for part in event.parts or [event]:
                self._count_event(part)
                for listener in self.listeners:
                    listener(part)

    def _count_event(self, event: Event) -> None:
        self._severity_counts[event.severity] += 1
        if result := event.data.get("resultado"):
            self._result_counts[str(result)] += 1
        if exit_code := self._exit_codes.get(event.severity):
            self.exit_code = max(self.exit_code, exit_code)
            if (cause := alerts.describe_cause(event)) not in self.causes:
                self.causes.append(cause)

    def emit_message(
        self,
        severity: Severity,
        subject: str,
        message: Message,
        *,
        data: Mapping[str, object] | None = None,
        items: Sequence[str] = (),
        cause: str = "",
    ) -> None:
        self.emit_event(Event(severity, subject, *message, data=data or {}, items=items, cause=cause))

    def emit_error(self, subject: str, error: Exception, consequence: str = "") -> None:
        """`consequence` says what the error means for `subject`, and precedes the cause."""
        description, hint = common.describe_error(error)
        severity = error.severity if isinstance(error, AgentError) else Severity.ERROR
        if severity is Severity.ERROR:
            hint = f"{hint} {self._retry_hint}".strip()
        trace, cause = "", alerts.describe_error_class(error)
        if not isinstance(error, AgentError | OSError):
            self.unexpected_error_count += 1
            trace = _format_traceback(error)
        description = f"{consequence}: {description}" if consequence else description
        self.emit_event(Event(severity, subject, description, hint, traceback=trace, cause=cause))

    @contextlib.contextmanager
    def isolate_errors(self, subject: str, consequence: str = "") -> Iterator[None]:
        """The boundary around one file or one check: report any error, and continue after the block."""
        try:
            yield
        except Exception as error:
            self.emit_error(subject, error, consequence)

    @contextlib.contextmanager
    def isolate_process_errors(self, mode: str) -> Iterator[None]:
        """The outermost boundary: no traceback reaches the console."""
        try:
            with self.isolate_errors(mode):
                yield
        except KeyboardInterrupt:
            message = Message(common.INTERRUPTED, self._retry_hint)
            self.emit_message(Severity.ERROR, mode, message, cause=alerts.INTERRUPTED)

    def reserve_section(self) -> contextlib.AbstractContextManager[None]:
        """Reserve the current position in the output, for the events that a thread will emit inside the block."""
        with self._lock:
            self._sections.append(section := _Section(is_open=True))
        return self._enter_section(section)

    @contextlib.contextmanager
    def _enter_section(self, section: _Section) -> Iterator[None]:
        try:
            with _current_section.set(section):
                yield
        finally:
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
    def summary(self) -> str:
        return common.describe_summary(self._result_counts, self._severity_counts, self.exit_code)

    def close_report(self) -> int:
        """Return the exit code."""
        self._flush_sections(force=True)
        self._output.close_output(self.summary, self.exit_code)
        return self.exit_code


def _format_traceback(error: BaseException, depth: int = 5) -> str:
    """With up to `depth` causes, and no source lines: an upgrade may have replaced the files that hold them."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    lines = [_format_traceback(cause, depth - 1)] if cause and depth else []
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        lines.append(f'  File "{frame.f_code.co_filename}", line {line_number}, in {frame.f_code.co_name}')
    return "\n".join([*lines, f"{type(error).__name__}: {error}"])
