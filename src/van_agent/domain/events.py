"""What a mode reports."""

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Severity(enum.StrEnum):
    OK = "ok"
    INFO = "info"
    WARNING = "aviso"
    # The mode did its job, and the result needs a person.
    ATTENTION = "atencao"
    ERROR = "erro"
    # An outcome that could be neither saved nor published.
    ORPHAN = "orfao"
    BLOCK = "bloqueio"
    CONFIGURATION = "configuracao"


class Message(NamedTuple):
    """`text` states the fact or the cause, and `hint` the remedy. Both may be templates."""

    text: str
    hint: str = ""

    def fill_template(self, **values: object) -> Message:
        return Message(self.text.format(**values), self.hint.format(**values))


class Event(NamedTuple):
    severity: Severity
    subject: str
    text: str
    hint: str = ""
    limit: str = ""
    data: Mapping[str, object] = {}
    # A list that belongs to the event, such as the queued names. The console prints it after the hint.
    items: Sequence[str] = ()
    traceback: str = ""
    # Why it fails the run, in a form that the heartbeat may publish.
    cause: str = ""
    # The results that this event sums up for a person. A program gets them in its place.
    parts: Sequence[Event] = ()
    # The files that a summary is about. The console prints them before the hint.
    names: Sequence[str] = ()
