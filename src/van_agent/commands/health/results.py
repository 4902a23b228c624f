"""How a check reports its result."""

from collections.abc import Callable, Collection

from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import Message, Severity
from van_agent.messages import health as text
from van_agent.messages.common import format_list

type Check = tuple[str, Callable[[], None]]


def report_check(reporter: Reporter, subject: str, message: Message, *, is_healthy: bool, limit: str = "") -> None:
    if is_healthy:
        reporter.emit_message(Severity.OK, subject, Message(message.text), limit=limit)
    else:
        reporter.emit_message(Severity.WARNING, subject, message, limit=limit)


def report_unexpected_names(
    reporter: Reporter, subject: str, names: Collection[str], hint: str, *, is_running: bool
) -> None:
    """There should be no `names`, unless a cycle is working on them."""
    listed_names = format_list(sorted(names))
    if names and is_running:
        reporter.emit_message(Severity.INFO, subject, Message(text.DURING_CYCLE.format(names=listed_names)))
    else:
        report_check(
            reporter, subject, Message(listed_names or "0", hint), is_healthy=not names, limit="0" if names else ""
        )
