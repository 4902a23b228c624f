"""Plain output: one line for each event, or with `--json` one document for a program."""

import contextlib
import json
import re
import textwrap
from collections.abc import Sequence

import click

from van_agent import __version__
from van_agent.cycle.reporter import Output
from van_agent.domain.events import Event, Severity
from van_agent.messages import common as text

LABEL_WIDTH = 8
MAX_ITEMS = 20
_MAX_NAMES = 100
# Control and text-direction characters in a file name could forge a line or command the terminal.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(value: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), value)


def format_fact(event: Event) -> str:
    return f"{event.text} {text.LIMIT.format(limit=event.limit)}" if event.limit else event.text


def list_visible_items(items: Sequence[str], limit: int = MAX_ITEMS, overflow: str = text.MORE_ITEMS) -> list[str]:
    visible_items, hidden_count = list(map(escape_unprintable, items[:limit])), len(items) - limit
    return [*visible_items, overflow.format(count=hidden_count)] if hidden_count > 0 else visible_items


class PlainConsole(Output):
    """Decides what is printed when. A subclass overrides the two `print_` methods to change the layout."""

    def __init__(self) -> None:
        self._orphans: list[Event] = []

    def show_event(self, event: Event) -> None:
        if event.severity is Severity.ORPHAN:
            self._orphans.append(event)
        else:
            self.print_event(event)

    def close_output(self, summary: str, exit_code: int) -> None:
        if self._orphans:
            _write_text("\n")
            self.print_notice(text.ORPHANS_HEADING, is_failure=True)
            for event in self._orphans:
                self.print_event(event)
            _write_text("\n")
        self.print_notice(text.CLOSING_LINE.format(summary=summary, exit_code=exit_code), is_failure=exit_code != 0)

    def print_event(self, event: Event) -> None:
        if event.severity is Severity.OK and event.parts:  # Only a terminal is short of lines.
            for part in event.parts:
                self.print_event(part)
            return
        line = f"{event.subject}: {format_fact(event)}"
        if event.names:
            line += f": {text.format_list(event.names, limit=_MAX_NAMES)}"
        if event.hint:
            line = f"{line.removesuffix('.')}. {event.hint}"
        # Brackets show where a command ends. A separator such as "|" or ";" would run two of them if pasted.
        items = "".join(f" [{item}]" for item in list_visible_items(event.items))
        _write_text(f"{text.SEVERITY_LABELS[event.severity]:{LABEL_WIDTH}} {escape_unprintable(line)}{items}\n")

    def print_notice(self, notice: str, *, is_failure: bool) -> None:
        _write_text(f"{notice}\n")


def _write_text(value: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        click.echo(value, nl=False)


def serialize_event(event: Event) -> dict[str, object]:
    items = [*event.names, *event.items]
    optional = {"limite": event.limit, "dica": event.hint, "itens": items, "dados": dict(event.data)}
    required = {"nivel": event.severity, "assunto": event.subject, "texto": event.text}
    return {**required, **{name: value for name, value in optional.items() if value}}


class JsonDocument(Output):
    """Written as events arrive, so that memory does not grow with them. ASCII reads the same in every code page."""

    def __init__(self, mode: str | None) -> None:
        self._separator = ""
        _write_text(f'{{\n  "modo": {json.dumps(mode)},\n  "versao": "{__version__}",\n  "resultados": [')

    def show_event(self, event: Event) -> None:
        for part in event.parts or [event]:
            result = textwrap.indent(json.dumps(serialize_event(part), indent=2), "    ")
            _write_text(f"{self._separator}\n{result}")
            self._separator = ","

    def close_output(self, summary: str, exit_code: int) -> None:
        _write_text(f'\n  ],\n  "codigoDeSaida": {exit_code},\n  "resumo": {json.dumps(summary)}\n}}\n')
