"""The statement as Brazilian Excel reads it."""

import codecs
import csv
import re
from collections.abc import Mapping
from datetime import datetime
from typing import BinaryIO

from van_agent.domain.statement import Statement
from van_agent.messages import statement as text
from van_agent.messages.common import format_list
from van_agent.output.console import escape_unprintable
from van_agent.system import clock

_FIRST_COLUMNS = ("arquivo", "horario", "direcao", "estado", "bytes", "sha256", "prova", "resolucao")
_COLUMNS = (*_FIRST_COLUMNS, "atencao", "observacao", "decisoes", "conclusao")
# Excel accepts the full-width forms too.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# What Excel would convert to a number, a date or a Boolean, keeping 15 digits and no leading zero.
_CONVERTIBLE = re.compile(
    r"(R\$|[\d\s.,:/%()+\-e]|jan|fev|mar|abr|mai|jun|jul|ago|set|out|nov|dez)+|verdadeiro|falso", re.IGNORECASE
)


def write_csv(statement: Statement, target: BinaryIO) -> None:
    writer = csv.DictWriter(codecs.getwriter("utf-8-sig")(target), _COLUMNS, delimiter=";")
    writer.writeheader()
    if statement.gaps:
        note = text.UNREADABLE.format(gaps=format_list(statement.gaps, limit=5))
        writer.writerow({"arquivo": text.PARTIAL_LABEL, "observacao": _protect_text(note)})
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
