"""The evidence about one send, and its outcome. The log never produces `transmitido`, nor a missing line `falha`."""

import enum
import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from van_agent.domain.client_run import ClientRun
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.log_line import ALREADY_RECEIVED, LogLine, Operation, is_file_level, is_rejection
from van_agent.system.process import Termination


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
        if not (has_end or is_rejection(line.result)):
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


class ReviewReason(enum.Enum):
    WITHDRAWAL_FAILED = enum.auto()
    GONE_WITHOUT_BACKUP = enum.auto()
    IN_BACKUP_AND_OUTBOUND = enum.auto()
    LOG_UNREADABLE = enum.auto()
    LOGGED_AS_SENT = enum.auto()
    SEND_NOT_REJECTED = enum.auto()
    UNPARSEABLE_SEND_LINE = enum.auto()
    UNATTRIBUTED_DUPLICATE_CODE = enum.auto()
    CLIENT_INTERRUPTED = enum.auto()
    LOG_INCOMPLETE = enum.auto()


class FailureReason(enum.Enum):
    REJECTED = enum.auto()
    CLIENT_NOT_STARTED = enum.auto()
    CONNECTION_FAILED = enum.auto()
    NOT_ATTEMPTED = enum.auto()


class Classification(NamedTuple):
    status: TransferStatus
    reason: ReviewReason | FailureReason | None = None


def classify_outcome(evidence: SendEvidence) -> Classification:
    if evidence.is_sent:
        return Classification(TransferStatus.SENT)
    if reason := _get_spool_review_reason(evidence) or _get_log_review_reason(evidence):
        return Classification(TransferStatus.REVIEW, reason)
    return Classification(TransferStatus.FAILED, _get_failure_reason(evidence))


def classify_interrupted_send(evidence: InterruptedSendEvidence) -> TransferStatus:
    """The backend shows `revisao` as failed for ever, so a send that the bytes prove is `transmitido`."""
    is_gone = not (evidence.traces.outbound or evidence.traces.withdrawn)
    return TransferStatus.SENT if is_gone and evidence.traces.verified_copy else TransferStatus.REVIEW


def _get_spool_review_reason(evidence: SendEvidence) -> ReviewReason | None:
    if evidence.spool_state is SpoolState.UNKNOWN:
        return ReviewReason.WITHDRAWAL_FAILED
    if evidence.spool_state is SpoolState.GONE:
        return ReviewReason.GONE_WITHOUT_BACKUP
    return ReviewReason.IN_BACKUP_AND_OUTBOUND if evidence.is_in_backup else None


def _get_log_review_reason(evidence: SendEvidence) -> ReviewReason | None:
    """Return None only if the log proves that the withdrawn file did not reach the bank."""
    run, logged_send = evidence.run, classify_send_lines(evidence.send_lines)
    if not run.is_log_readable:
        return ReviewReason.LOG_UNREADABLE
    if logged_send is LoggedSend.SUCCEEDED:
        return ReviewReason.LOGGED_AS_SENT
    if logged_send is LoggedSend.INCONCLUSIVE:
        return ReviewReason.SEND_NOT_REJECTED
    if evidence.has_unparseable_send_line:
        return ReviewReason.UNPARSEABLE_SEND_LINE
    if logged_send is LoggedSend.ABSENT:
        if run.failure_code == ALREADY_RECEIVED:
            return ReviewReason.UNATTRIBUTED_DUPLICATE_CODE
        if run.process.termination is Termination.NOT_STARTED or run.is_log_complete:
            return None
    is_rejected = logged_send is LoggedSend.REJECTED
    if not run.has_exited and (is_rejected or not run.identity_code):
        return ReviewReason.CLIENT_INTERRUPTED
    # The client may retry after a rejection. Lost lines, or a final code that no line explains, could hide that.
    has_unlogged_ending = run.result_code and not (run.is_result_code_logged or is_rejection(run.result_code))
    is_rejection_final = not has_unlogged_ending and (run.is_log_continuous or is_rejection(run.result_code))
    return None if (is_rejected or run.identity_code) and is_rejection_final else ReviewReason.LOG_INCOMPLETE


def _get_failure_reason(evidence: SendEvidence) -> FailureReason:
    if evidence.send_lines or is_file_level(evidence.failure_code):
        return FailureReason.REJECTED
    if evidence.run.process.termination is Termination.NOT_STARTED:
        return FailureReason.CLIENT_NOT_STARTED
    return FailureReason.CONNECTION_FAILED if evidence.failure_code else FailureReason.NOT_ATTEMPTED
