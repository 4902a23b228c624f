"""The evidence about one send: the spool directories and the log."""

import enum
import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from van_agent.domain import codes
from van_agent.domain.client_run import ClientRun
from van_agent.domain.log_line import LogLine, Operation


class LoggedSend(enum.Enum):
    ABSENT = enum.auto()
    # Every send ended in a refusal or identity code.
    REJECTED = enum.auto()
    SUCCEEDED = enum.auto()
    INCONCLUSIVE = enum.auto()


def classify_send_lines(lines: Iterable[LogLine]) -> LoggedSend:
    """Classify the lines about one file. The cycle and `conferir` both decide by this function."""
    send_lines = [line for line in lines if line.is_send]
    if not send_lines:
        return LoggedSend.ABSENT
    if any(line.is_successful(Operation.SEND_END) for line in send_lines):
        return LoggedSend.SUCCEEDED
    for line, next_line in itertools.zip_longest(send_lines, send_lines[1:]):
        has_end = line.is_successful(Operation.SEND_START) and next_line and next_line.operation == Operation.SEND_END
        if not (has_end or codes.is_rejection(line.result)):
            return LoggedSend.INCONCLUSIVE
    return LoggedSend.REJECTED


def count_send_starts(lines: Iterable[LogLine]) -> int:
    return sum(line.operation == Operation.SEND_START for line in lines)


class SpoolTraces(NamedTuple):
    """The entries that carry one name in SAÍDA, in BACKUP and in `retidos`."""

    outbound: Sequence[str] = ()
    backup: Sequence[str] = ()
    withdrawn: Sequence[str] = ()
    # The entry of `backup` that has the file's SHA-256. Other bytes bar a send, and do not show that this file left.
    verified_copy: str | None = None

    def shows_send(self, sha256: str | None) -> bool:
        """Whether BACKUP has a copy that the file's hash, if it is known, does not contradict."""
        return bool(self.verified_copy if sha256 else self.backup)


class SpoolState(enum.Enum):
    """Where a file was after the client's run."""

    GONE = enum.auto()
    WITHDRAWN = enum.auto()
    # The withdrawal failed, so the file may still be in SAÍDA.
    UNKNOWN = enum.auto()


@dataclass(frozen=True)
class SendEvidence:
    name: str
    run: ClientRun
    spool_state: SpoolState
    is_in_backup: bool
    batch_names: Sequence[str] = ()
    # The copy in BACKUP has other bytes than the ones deposited.
    is_altered: bool = False

    @functools.cached_property
    def send_lines(self) -> list[LogLine]:
        return [line for line in self.run.lines if line.is_send and line.matches_name(self.name)]

    @property
    def has_unparseable_send_line(self) -> bool:
        """Whether a send line that names no file of the batch may be about this one."""
        return any(
            (line.is_short or line.may_match_name(self.name))
            and not line.matches_name(self.name)
            and not (line.is_parseable and any(map(line.matches_name, self.batch_names)))
            for line in self.run.lines
            if line.is_send
        )

    @property
    def is_sent(self) -> bool:
        return self.spool_state is SpoolState.GONE and self.is_in_backup

    @property
    def was_attempted(self) -> bool:
        has_moved = self.is_in_backup or self.spool_state is SpoolState.GONE
        return has_moved or bool(self.send_lines) or self.has_unparseable_send_line

    @property
    def failure_code(self) -> int | None:
        return next(filter(None, (line.result for line in reversed(self.send_lines))), self.run.failure_code)


class InterruptedSendEvidence(NamedTuple):
    """`traces` are those after the withdrawal. `send_lines` is None if the log is unreadable."""

    traces: SpoolTraces
    send_lines: Sequence[LogLine] | None
