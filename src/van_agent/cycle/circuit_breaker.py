"""The circuit breaker: a bad bank connection stops the queue, instead of failing it file by file."""

import functools
from collections.abc import Sequence

from van_agent.cycle.observer import RunObserver
from van_agent.cycle.reporter import Reporter
from van_agent.domain import breaker_rules as rules
from van_agent.domain.breaker_rules import BlockKind, BlockReason
from van_agent.domain.client_run import ClientRun
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.events import Severity
from van_agent.domain.evidence import SendEvidence
from van_agent.ledger.ledger import Block, BreakerRepository, BreakerState
from van_agent.messages import connection as text
from van_agent.messages.common import Subject
from van_agent.stcp.client import StcpClient
from van_agent.system import clock


class CircuitBreaker:
    def __init__(self, repository: BreakerRepository, reporter: Reporter) -> None:
        self._repository, self._reporter = repository, reporter

    @functools.cached_property
    def state(self) -> BreakerState:
        try:
            return self._repository.read_state()
        except CorruptRecordError as error:  # It may have held a block.
            return BreakerState(block=_build_block(BlockReason.STATE_UNREADABLE, str(error)))

    @property
    def needs_probe(self) -> bool:
        return self.state.last_failure is not None

    @property
    def blocks_transmission(self) -> bool:
        return self.state.block is not None

    @property
    def blocks_reception(self) -> bool:
        return self.state.block is not None and self.state.block.kind is not BlockKind.INSTALLATION

    def recover_interrupted_run(self) -> None:
        """Record as failed a send run during which the agent died. Call with the lock held."""
        if self.state.is_sending:
            self._update_state(is_sending=False, has_undecided_run=True, last_failure=text.RUN_INTERRUPTED)

    def count_interrupted_run(self) -> None:
        """Block if an interrupted run was the last that the count allows. Call after deciding its files."""
        self.recover_interrupted_run()
        block, run_count = self.state.block, self.state.unconfirmed_run_count
        if self.state.has_undecided_run and not block and run_count >= rules.MAX_UNCONFIRMED_RUNS:
            block = _build_block(BlockReason.UNCONFIRMED_RUNS, text.describe_unconfirmed_runs(run_count))
        self._update_state(has_undecided_run=False, block=block)

    def begin_run(self, *, carries_files: bool = False) -> None:
        """Raise if the state cannot be written: without it, a bad password would be repeated in every cycle."""
        run_count = self.state.unconfirmed_run_count + carries_files
        state = self.state.replace_fields(is_sending=carries_files, unconfirmed_run_count=run_count)
        self._repository.write_state(state)
        self.state = state

    def cancel_run(self) -> None:
        """Undo `begin_run` for a send run that did not take place."""
        self._update_state(is_sending=False, unconfirmed_run_count=self.state.unconfirmed_run_count - 1)

    def record_result(self, run: ClientRun, sends: Sequence[SendEvidence] = (), *, has_received: bool = False) -> bool:
        """Return whether the run worked."""
        failure = rules.find_run_failure(run, sends, has_received=has_received)
        run_count = 0 if any(send.is_sent for send in sends) else self.state.unconfirmed_run_count
        block = self.state.block
        if reason := rules.find_block_reason(run, sends, run_count):
            new_block = _build_block(reason, text.describe_block_reason(reason, run.identity_code, run_count))
            block = new_block.replace_fields(since=block.since) if block else new_block
        cause = text.describe_run_failure(failure, run) if failure else None
        self._update_state(last_failure=cause, is_sending=False, unconfirmed_run_count=run_count, block=block)
        if cause:
            message = text.describe_failed_run(cause, run, is_blocked=block is not None)
            self._reporter.emit_message(Severity.ERROR, Subject.CONNECTION, message)
        return failure is None

    def run_probe(self, client: StcpClient, observer: RunObserver) -> tuple[bool, ClientRun]:
        """Return whether the probe worked, and its run."""
        offsets = observer.get_log_offsets()
        self.begin_run()
        run = observer.observe_run(client.run_probe(), offsets)
        return self.record_result(run), run

    def reset_unconfirmed_runs(self) -> None:
        self._update_state(unconfirmed_run_count=0)

    def reset_breaker(self) -> None:
        self.state = self.state.replace_fields(block=None)
        self._repository.write_state(self.state)

    def _update_state(self, **changes: object) -> None:
        """If the write fails, this cycle still obeys the new state, and `begin_run` stops the next run."""
        previous, self.state = self.state, self.state.replace_fields(**changes)
        try:
            if self.state != previous:
                self._repository.write_state(self.state)
        except OSError as error:
            self._reporter.emit_error(Subject.CONNECTION, error)


def _build_block(reason: BlockReason, description: str) -> Block:
    return Block(kind=rules.BLOCK_KINDS[reason], reason=description, since=clock.get_now())
