"""Whether a run of the client worked, and whether it blocks the next one."""

import enum
from collections.abc import Sequence

from van_agent.domain.client_run import ClientRun, RunKind
from van_agent.domain.log_line import is_file_level
from van_agent.domain.outcome import SendEvidence, SpoolState
from van_agent.system.process import Termination

MAX_UNCONFIRMED_RUNS = 3


class RunFailure(enum.Enum):
    NOT_STARTED = enum.auto()
    TIMED_OUT = enum.auto()
    RESULT_CODE = enum.auto()
    EXIT_CODE = enum.auto()
    NO_EVIDENCE = enum.auto()


class BlockReason(enum.Enum):
    IDENTITY_REJECTED = enum.auto()
    FILE_SKIPPED = enum.auto()
    UNCONFIRMED_RUNS = enum.auto()
    STATE_UNREADABLE = enum.auto()


class BlockKind(enum.StrEnum):
    """As stored. INSTALLATION stops transmission only; the others stop both cycles."""

    IDENTITY = "identidade"
    INSTALLATION = "instalacao"
    RECORD = "registro"


BLOCK_KINDS = {
    BlockReason.IDENTITY_REJECTED: BlockKind.IDENTITY,
    BlockReason.FILE_SKIPPED: BlockKind.INSTALLATION,
    BlockReason.UNCONFIRMED_RUNS: BlockKind.INSTALLATION,
    BlockReason.STATE_UNREADABLE: BlockKind.RECORD,
}


def find_run_failure(
    run: ClientRun, sends: Sequence[SendEvidence], *, has_received: bool, expects_evidence: bool = False
) -> RunFailure | None:
    """Return None if the run worked. `expects_evidence` is True for a client known to leave some on every run."""
    if run.process.termination is Termination.NOT_STARTED:
        return RunFailure.NOT_STARTED
    if run.process.termination is Termination.TIMED_OUT:
        return RunFailure.TIMED_OUT
    if run.identity_code:
        return RunFailure.RESULT_CODE
    responses = (code for send in sends for code in (run.result_code, *(line.result for line in send.send_lines)))
    has_sent = any(send.spool_state is SpoolState.GONE for send in sends)
    if has_received or has_sent or any(map(is_file_level, responses)):
        return None
    if any(line.is_receive and is_file_level(line.result) for line in run.lines):
        return None
    # The client may well report "no such file" for a probe.
    if run.kind is RunKind.PROBE and run.has_connected:
        return None
    if run.connection_code is not None and run.has_exited:
        return RunFailure.RESULT_CODE if run.connection_code else None
    if run.process.exit_code:
        return RunFailure.EXIT_CODE
    return RunFailure.NO_EVIDENCE if expects_evidence and not run.has_evidence else None


def find_block_reason(run: ClientRun, sends: Sequence[SendEvidence], unconfirmed_run_count: int) -> BlockReason | None:
    """`unconfirmed_run_count` includes this run."""
    if run.identity_code:
        return BlockReason.IDENTITY_REJECTED
    if run.has_ended_cleanly and not all(send.was_attempted for send in sends):
        return BlockReason.FILE_SKIPPED
    return BlockReason.UNCONFIRMED_RUNS if sends and unconfirmed_run_count >= MAX_UNCONFIRMED_RUNS else None
