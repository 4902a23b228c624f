"""The statement as a terminal's table, as CSV for Brazilian Excel, and as one self-contained page."""

# Each form loads only its own library.
__lazy_modules__ = ["jinja2", "rich.text"]

import codecs
import collections
import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import BinaryIO

import jinja2
from rich.text import Text

from van_agent import __version__
from van_agent.domain.events import Event, Severity
from van_agent.domain.statement import FileState, Proof, Statement
from van_agent.messages import statement as text
from van_agent.messages.common import format_local_time
from van_agent.output.console import escape_unprintable
from van_agent.system import clock

_STYLES = {
    "enviado": "green",
    "recebido": "green",
    "nao-enviado": "red",
    "desconhecido": "bold yellow",
    "suspensa": "yellow",
}
# The format of each column before the name, which comes last so that it is never cut. A narrow window has two.
_COLUMN_FORMATS = "<14", "<16", "<11", "<14", ">11"
_MIN_WIDE_WIDTH = 118
HINT_INDENT = 18

_FIRST_COLUMNS = ("arquivo", "horario", "direcao", "estado", "bytes", "sha256", "prova", "resolucao")
_COLUMNS = (*_FIRST_COLUMNS, "atencao", "observacao", "decisoes", "conclusao")
# Excel accepts the full-width forms too.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# What Excel would convert to a number, a date or a Boolean, keeping 15 digits and no leading zero.
_CONVERTIBLE = re.compile(
    r"(R\$|[\d\s.,:/%()+\-e]|jan|fev|mar|abr|mai|jun|jul|ago|set|out|nov|dez)+|verdadeiro|falso", re.IGNORECASE
)

# The chart of a longer period is cut to the range that has files.
_MAX_UNTRIMMED_DAYS = 366


def format_row(event: Event, width: int, *, has_heading: bool) -> Iterator[Text]:
    """Fixed widths let a table of any length be printed row by row."""
    formats = _COLUMN_FORMATS if width >= _MIN_WIDE_WIDTH else _COLUMN_FORMATS[:2]

    def join_cells(cells: Sequence[object]) -> str:
        return "".join(f"{cell:{spec}}  " for cell, spec in zip(cells, formats, strict=False)) + str(cells[-1])

    if has_heading:
        yield Text(f"  {join_cells(text.TABLE_HEADINGS)}", style="bold")
    category, proof, size = str(event.data["categoria"]), str(event.data["prova"]), event.data["bytes"]
    label, time = text.CATEGORIES[category][0], format_local_time(datetime.fromisoformat(str(event.data["horario"])))
    size = text.format_number(size) if isinstance(size, int) else ""
    name = escape_unprintable(event.subject)
    row = Text(join_cells([label, time, event.data["estado"], text.PROOFS[proof], size, name]))
    row.stylize(_STYLES.get(category, ""), 0, len(label))
    row.highlight_words([text.PROOFS[Proof.DIFFERS]], "bold red")
    yield Text.assemble(("! " if event.severity is Severity.ATTENTION else "  ", "bold yellow"), row)


def write_csv(statement: Statement, target: BinaryIO) -> None:
    writer = csv.DictWriter(codecs.getwriter("utf-8-sig")(target), _COLUMNS, delimiter=";")
    writer.writeheader()
    if statement.gaps:
        note = _protect_text(text.describe_gaps(statement.gaps))
        writer.writerow({"arquivo": text.PARTIAL_LABEL, "observacao": note})
    for row in statement.rows:
        fields = {"atencao": "sim" if row.requires_operator else "", "decisoes": " | ".join(row.decisions)}
        writer.writerow(_format_cells(row.to_columns() | fields, row.timestamp))
    for incident in statement.other_incidents:
        fields = {"arquivo": incident.name, "atencao": "sim", "observacao": text.describe_incident(incident)}
        writer.writerow(_format_cells(fields, incident.timestamp))


def _format_cells(fields: Mapping[str, object], timestamp: datetime) -> dict[str, object]:
    cells = {column: _protect_text(value) if isinstance(value, str) else value for column, value in fields.items()}
    # The one text that Excel should convert, so that it sorts and filters as a date.
    return cells | {"horario": f"{clock.convert_to_local(timestamp):%d/%m/%Y %H:%M:%S}"}


def _protect_text(value: str) -> str:
    """An apostrophe keeps the cell as text. Quotes would not: Excel removes them before it interprets a cell."""
    value = escape_unprintable(value)
    return f"'{value}" if _FORMULA.match(value) or _CONVERTIBLE.fullmatch(value) else value


def write_html(statement: Statement, target: BinaryIO) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("van_agent.output"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Autoescaping leaves control and text-direction characters, which could disguise a name.
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
    )
    environment.filters |= {"local": clock.convert_to_local, "number": text.format_number}
    template, days = environment.get_template("statement.html.jinja"), _count_by_day(statement)
    max_count = max((counts.total() for counts in days.values()), default=0)
    stream = template.stream(statement=statement, text=text, days=days, max_count=max_count, version=__version__)
    stream.dump(target, "utf-8")


def _count_by_day(statement: Statement) -> dict[date, collections.Counter[str]]:
    """For the chart: each day in order, with its files by category. Empty if the period has no file."""
    counts: dict[date, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for row in statement.rows:
        if row.state not in (FileState.QUEUED, FileState.HELD) and statement.period.contains_time(row.timestamp):
            counts[clock.convert_to_local(row.timestamp).date()][row.category] += 1
    if not counts:
        return {}
    first_day, last_day = statement.period
    if (last_day - first_day).days >= _MAX_UNTRIMMED_DAYS:
        first_day, last_day = min(counts), max(counts)
    days = (first_day + timedelta(days=index) for index in range((last_day - first_day).days + 1))
    return {day: counts[day] for day in days}
