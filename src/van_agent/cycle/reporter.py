"""The interface through which modes report events. `output` displays and stores them."""

import abc
import contextlib
import traceback
from collections.abc import Iterator, Mapping, Sequence

from van_agent.domain.events import AgentError, Event, Message, Severity
from van_agent.messages import common as text
from van_agent.messages.alerts import describe_error_class


class Reporter(abc.ABC):
    # Appended to the hint of a run-time error, by the modes that have a next cycle.
    retry_hint = ""
    unexpected_error_count = 0

    @property
    @abc.abstractmethod
    def exit_code(self) -> int:
        """For the events so far."""

    @abc.abstractmethod
    def emit_event(self, event: Event) -> None:
        """Never raises, and may be called from any thread."""

    @abc.abstractmethod
    def report_progress(self, done_count: int, total_count: int) -> None: ...

    @abc.abstractmethod
    def reserve_section(self) -> contextlib.AbstractContextManager[None]:
        """Reserve the current position in the output, for the events that a thread will emit inside the block."""

    def emit_message(
        self,
        severity: Severity,
        subject: str,
        message: Message,
        *,
        limit: str = "",
        data: Mapping[str, object] | None = None,
        items: Sequence[str] = (),
        cause: str = "",
    ) -> None:
        self.emit_event(Event(severity, subject, message.text, message.hint, limit, data or {}, items, cause=cause))

    def emit_error(self, subject: str, error: Exception, consequence: str = "") -> None:
        """`consequence` says what the error means for `subject`, and precedes the cause."""
        description, hint = text.describe_error(error)
        severity = error.severity if isinstance(error, AgentError) else Severity.ERROR
        if severity is Severity.ERROR:
            hint = f"{hint} {self.retry_hint}".strip()
        trace = ""
        if not isinstance(error, AgentError | OSError):
            self.unexpected_error_count += 1
            trace = _format_traceback(error)
        description = f"{consequence}: {description}" if consequence else description
        self.emit_event(Event(severity, subject, description, hint, traceback=trace, cause=describe_error_class(error)))

    @contextlib.contextmanager
    def isolate_errors(self, subject: str, consequence: str = "") -> Iterator[None]:
        """The boundary around one file, one check or the process: report any error, and continue after the block."""
        try:
            yield
        except Exception as error:
            self.emit_error(subject, error, consequence)


def _format_traceback(error: BaseException, depth: int = 5) -> str:
    """With up to `depth` causes, and no source lines: an upgrade may have replaced the files that hold them."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    lines = [_format_traceback(cause, depth - 1)] if cause and depth else []
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        lines.append(f'  File "{frame.f_code.co_filename}", line {line_number}, in {frame.f_code.co_name}')
    return "\n".join([*lines, f"{type(error).__name__}: {error}"])
