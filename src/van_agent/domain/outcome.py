"""From evidence to outcome. The log can never produce `transmitido`, and a missing line alone never `falha`."""

import enum
from typing import NamedTuple

from van_agent.domain import codes
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.evidence import InterruptedSendEvidence, LoggedSend, SendEvidence, SpoolState, classify_send_lines
from van_agent.system.process import Termination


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
        if run.failure_code == codes.ALREADY_RECEIVED:
            return ReviewReason.UNATTRIBUTED_DUPLICATE_CODE
        if run.process.termination is Termination.NOT_STARTED or run.is_log_complete:
            return None
    is_rejected = logged_send is LoggedSend.REJECTED
    if not run.has_exited and (is_rejected or not run.identity_code):
        return ReviewReason.CLIENT_INTERRUPTED
    # The client may retry after a rejection. Lost lines, or a final code that no line explains, could hide that.
    has_unlogged_ending = run.result_code and not (run.is_result_code_logged or codes.is_rejection(run.result_code))
    is_rejection_final = not has_unlogged_ending and (run.is_log_continuous or codes.is_rejection(run.result_code))
    return None if (is_rejected or run.identity_code) and is_rejection_final else ReviewReason.LOG_INCOMPLETE


def _get_failure_reason(evidence: SendEvidence) -> FailureReason:
    if evidence.send_lines or codes.is_file_level(evidence.failure_code):
        return FailureReason.REJECTED
    if evidence.run.process.termination is Termination.NOT_STARTED:
        return FailureReason.CLIENT_NOT_STARTED
    return FailureReason.CONNECTION_FAILED if evidence.failure_code else FailureReason.NOT_ATTEMPTED
