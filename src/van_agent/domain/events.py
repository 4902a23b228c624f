"""What a mode reports: events, and the errors that the agent expects. Any other exception, OSError aside, is a bug."""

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


class AgentError(Exception):
    """A run-time failure: exit code 70."""

    severity = Severity.ERROR

    def __init__(self, message: Message) -> None:
        super().__init__(message.text)
        self.hint = message.hint


class ConfigurationError(AgentError):
    """The command line or a setting is wrong, so a retry cannot help: exit code 78."""

    severity = Severity.CONFIGURATION


class CorruptRecordError(AgentError):
    """A record, claim or envelope exists but cannot be decoded. It is never treated as absent."""


class StorageError(AgentError):
    """A bucket request failed. `status` and `code` are those of the server's response, if there was one."""

    def __init__(self, message: Message, *, status: int | None = None, code: str = "") -> None:
        super().__init__(message)
        self.status, self.code = status, code

    @property
    def is_unreachable(self) -> bool:
        """The library failed with no response. An error that the agent raises by itself has no `__cause__`."""
        return self.status is None and self.__cause__ is not None

    @property
    def is_archived(self) -> bool:
        """The object exists, in a storage class that cannot be read without a restore."""
        return self.code == "InvalidObjectState"


class PreconditionFailedError(StorageError):
    """A conditional request lost, possibly to an earlier attempt of its own whose response was lost."""
