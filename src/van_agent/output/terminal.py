"""Output for a person at a terminal: colours, wrapping at words, lists, a table and a progress line."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from typing import override

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from van_agent.domain.events import Event, Severity
from van_agent.messages import common as text
from van_agent.output.console import LABEL_WIDTH, PlainConsole, escape_unprintable, format_fact, list_visible_items
from van_agent.output.statement import HINT_INDENT, format_row

# Only the 16 colours that a legacy Windows console has. No colour carries a meaning that the words lack.
_SEVERITY_STYLES = {
    Severity.OK: "green",
    Severity.INFO: "cyan",
    Severity.WARNING: "yellow",
    Severity.ATTENTION: "bold yellow",
}
_FAILURE_STYLE = "bold red"
_INDENT = LABEL_WIDTH + 1
_MAX_NAMES = 8
PROGRESS_DELAY_SECONDS = 1.0
_REFRESH_INTERVAL_SECONDS = 0.2
# Never split across lines: a command with its options, a short quotation, or a word.
_WORD = r'(?:"[^"]{0,40}"|\S)+'
_VALUE = r'(?:"[^"]*"|\S)+'
_UNBREAKABLE = re.compile(rf"\s*(?:schtasks .*|van-agent [a-z]+(?: --[a-z]+(?:[= ](?!--){_VALUE})?)*\S*|{_WORD})")


class _Console(Console):
    @override
    def on_broken_pipe(self) -> None:
        """The default exits the process, possibly in the middle of a payment."""
        self.quiet = True


class TerminalConsole(PlainConsole):
    """Every string is printed as `Text`, so that a file name is never read as markup."""

    def __init__(self) -> None:
        super().__init__()
        # With `soft_wrap`, rich adds no line break of its own, so a command wider than the window can still be copied.
        self._console = _Console(soft_wrap=True)
        self._is_in_table = False
        # The lock keeps the progress thread from writing in the middle of a result.
        self._lock, self._is_closed = threading.Lock(), threading.Event()
        self._progress_counts, self._progress_width = "", 0
        if self._console.is_interactive:
            threading.Thread(target=self._refresh_progress, daemon=True).start()

    @override
    def show_progress(self, done_count: int, total_count: int) -> None:
        counts = text.PROGRESS_COUNTS.format(done_count=done_count, total_count=total_count)
        self._progress_counts = counts if total_count > max(1, done_count) else ""

    @override
    def close_output(self, summary: str, exit_code: int) -> None:
        self._is_closed.set()
        with contextlib.suppress(Exception), self._lock:
            self._replace_progress("")
        super().close_output(summary, exit_code)

    @override
    def print_event(self, event: Event) -> None:
        try:
            is_row = "direcao" in event.data
            lines = [Text()] if self._is_in_table and not is_row else []
            lines += self._format_row(event) if is_row else self._format_event(event)
            self._is_in_table = is_row
            with self._lock:
                self._replace_progress("")
                self._console.print(Text("\n").join(lines))
        except Exception:  # A fault in the layout must neither stop a payment nor hide its result.
            super().print_event(event)

    @override
    def print_notice(self, notice: str, *, is_failure: bool) -> None:
        try:
            lines = self._wrap_text(Text(), notice, indent=0)
            self._console.print(Text("\n").join(lines), style=_FAILURE_STYLE if is_failure else "bold")
        except Exception:
            super().print_notice(notice, is_failure=is_failure)

    def _format_event(self, event: Event) -> Iterator[Text]:
        label = (
            text.SEVERITY_LABELS[event.severity].ljust(_INDENT),
            _SEVERITY_STYLES.get(event.severity, _FAILURE_STYLE),
        )
        subject = (escape_unprintable(event.subject), "bold")
        yield from self._wrap_text(Text.assemble(label, subject, ":"), f" {format_fact(event)}")
        for name in list_visible_items(event.names, _MAX_NAMES, text.MORE_NAMES):
            yield from self._wrap_text(Text(" " * (_INDENT + 2)), name, indent=_INDENT + 4)
        if event.hint:
            yield from self._wrap_text(Text(" " * _INDENT), event.hint)
        yield from (Text(" " * (_INDENT + 2) + item) for item in list_visible_items(event.items))

    def _format_row(self, event: Event) -> Iterator[Text]:
        yield from format_row(event, self._console.width, has_heading=not self._is_in_table)
        if event.hint:
            yield from self._wrap_text(Text(" " * HINT_INDENT), event.hint, indent=HINT_INDENT)

    def _wrap_text(self, line: Text, content: str, *, indent: int = _INDENT) -> Iterator[Text]:
        """Append `content` to `line`, continuing on indented lines."""
        # A legacy console adds a blank line after one that fills its last column.
        max_width = self._console.width - 1
        for word in _UNBREAKABLE.findall(escape_unprintable(content)):
            if line.cell_len + cell_len(word) > max_width and line.plain.strip():
                yield line
                line, word = Text(" " * indent), word.lstrip()
            line.append(word)
        yield line

    def _refresh_progress(self) -> None:
        """Runs in its own thread, so that a mode which waits for the bucket, the bank or the lock shows it too."""
        started_at, delay_seconds = time.monotonic(), PROGRESS_DELAY_SECONDS
        with contextlib.suppress(Exception):
            while not self._is_closed.wait(delay_seconds):
                delay_seconds = _REFRESH_INTERVAL_SECONDS
                line = text.PROGRESS.format(seconds=time.monotonic() - started_at) + self._progress_counts
                with self._lock:
                    self._replace_progress("" if self._is_closed.is_set() else line[: self._console.width - 1])

    def _replace_progress(self, line: str) -> None:
        """The cursor stays at the start of the line, so that no escape sequence is needed to erase it."""
        if line or self._progress_width:
            self._console.out(line.ljust(self._progress_width), end="\r", highlight=False)
        self._progress_width = len(line)
