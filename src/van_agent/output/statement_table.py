"""The statement's rows on a terminal. Fixed widths let one of any length be printed row by row."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.text import Text

from van_agent.domain.events import Event, Severity
from van_agent.domain.statement import Proof
from van_agent.messages import statement as text
from van_agent.messages.common import format_local_time
from van_agent.output.console import escape_unprintable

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


def format_row(event: Event, width: int, *, has_heading: bool) -> Iterator[Text]:
    formats = _COLUMN_FORMATS if width >= _MIN_WIDE_WIDTH else _COLUMN_FORMATS[:2]

    def join_cells(cells: Sequence[object]) -> str:
        return "".join(f"{cell:{spec}}  " for cell, spec in zip(cells, formats, strict=False)) + str(cells[-1])

    if has_heading:
        yield Text(f"  {join_cells(text.TABLE_HEADINGS)}", style="bold")
    category, proof, size = str(event.data["categoria"]), str(event.data["prova"]), event.data["bytes"]
    label, time = text.CATEGORIES[category][0], format_local_time(datetime.fromisoformat(str(event.data["horario"])))
    size = text.format_number(size) if isinstance(size, int) else ""
    row = Text(
        join_cells([label, time, event.data["estado"], text.PROOFS[proof], size, escape_unprintable(event.subject)])
    )
    row.stylize(_STYLES.get(category, ""), 0, len(label))
    row.highlight_words([text.PROOFS[Proof.DIFFERS]], "bold red")
    yield Text.assemble(("! " if event.severity is Severity.ATTENTION else "  ", "bold yellow"), row)
