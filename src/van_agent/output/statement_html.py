"""The statement as one self-contained page."""

import collections
from datetime import date, timedelta
from typing import BinaryIO, NamedTuple

import jinja2

from van_agent import __version__
from van_agent.domain.statement import FileState, Statement
from van_agent.messages import statement as text
from van_agent.output.console import escape_unprintable
from van_agent.system import clock

_MAX_DAY_LABELS = 7
# A longer period is cut to the days that have files.
_MAX_UNTRIMMED_DAYS = 366


class Chart(NamedTuple):
    first_day: date
    day_count: int
    # The top of the vertical axis. It is even, so that the middle line has a whole number.
    max_count: int
    # By the day's index. Days with no file are absent.
    counts: dict[int, collections.Counter[str]]

    def get_day(self, index: int) -> date:
        return self.first_day + timedelta(days=index)

    def list_labelled_indexes(self) -> range:
        step = -(-self.day_count // _MAX_DAY_LABELS)
        return range(step // 2, self.day_count, step)


def write_html(statement: Statement, target: BinaryIO) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("van_agent.output"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_escape_value,
    )
    environment.filters |= {"local": clock.convert_to_local, "number": text.format_number}
    stream = environment.get_template("statement.html.jinja").stream(
        statement=statement,
        text=text,
        chart=_build_chart(statement),
        version=__version__,
    )
    stream.dump(target, "utf-8")


def _escape_value(value: object) -> object:
    """Autoescaping leaves control and text-direction characters, which could disguise a name."""
    return escape_unprintable(value) if type(value) is str else value


def _build_chart(statement: Statement) -> Chart | None:
    counts_by_day: dict[date, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for row in statement.rows:
        if row.state not in (FileState.QUEUED, FileState.HELD) and statement.period.contains_time(row.timestamp):
            counts_by_day[clock.convert_to_local(row.timestamp).date()][row.category] += 1
    if not counts_by_day:
        return None
    first_day, last_day = statement.period
    if (last_day - first_day).days >= _MAX_UNTRIMMED_DAYS:
        first_day, last_day = min(counts_by_day), max(counts_by_day)
    max_count = max(counts.total() for counts in counts_by_day.values())
    counts_by_index = {(day - first_day).days: counts for day, counts in counts_by_day.items()}
    return Chart(first_day, (last_day - first_day).days + 1, max_count + max_count % 2, counts_by_index)
