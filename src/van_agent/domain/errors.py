"""The errors that the agent expects. Any other exception, OSError aside, is a bug."""

from van_agent.domain.events import Message, Severity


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
