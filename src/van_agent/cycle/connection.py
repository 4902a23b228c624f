"""The bank connection: the circuit breaker, which stops the queue when it is bad, and each run's evidence."""

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta

from van_agent.bucket.operator_records import IncidentRepository
from van_agent.config.settings import AgentSettings
from van_agent.cycle.reporter import Reporter
from van_agent.domain import breaker_rules as rules
from van_agent.domain.breaker_rules import BlockKind, BlockReason
from van_agent.domain.client_run import ClientRun, RunKind
from van_agent.domain.events import CorruptRecordError, Severity
from van_agent.domain.incidents import IncidentKind, build_incident
from van_agent.domain.log_line import LogLine
from van_agent.domain.outcome import SendEvidence, SpoolState
from van_agent.ledger.ledger import Block, BreakerRepository, BreakerState, Ledger
from van_agent.ledger.waiting import WaitingRecords
from van_agent.messages import alerts
from van_agent.messages import connection as text
from van_agent.messages.common import Subject
from van_agent.spool.spool import Spool
from van_agent.stcp.client import ClientResult, StcpClient
from van_agent.stcp.log import LogOffsets
from van_agent.system import clock

# An older reception says too little about the connection now.
_MAX_RECEPTION_AGE = timedelta(hours=1)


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
        state = self.state.replace_fields(is_sending=carries_files, reception_succeeded_at=None)
        if carries_files:
            state = state.replace_fields(unconfirmed_run_count=state.unconfirmed_run_count + 1)
        self._repository.write_state(state)
        self.state = state

    def cancel_run(self) -> None:
        """Undo `begin_run` for a send run that did not take place."""
        self._update_state(is_sending=False, unconfirmed_run_count=self.state.unconfirmed_run_count - 1)

    def record_result(self, run: ClientRun, sends: Sequence[SendEvidence] = (), *, has_received: bool = False) -> bool:
        """Return whether the run worked."""
        failure = rules.find_run_failure(
            run, sends, has_received=has_received, expects_evidence=self.state.expects_evidence
        )
        run_count = 0 if any(send.is_sent for send in sends) else self.state.unconfirmed_run_count
        block = self.state.block
        if reason := rules.find_block_reason(run, sends, run_count):
            new_block = _build_block(reason, text.describe_block_reason(reason, run.identity_code, run_count))
            block = new_block.replace_fields(since=block.since) if block else new_block
        cause = text.describe_run_failure(failure, run) if failure else None
        has_moved_file = has_received or any(send.spool_state is SpoolState.GONE for send in sends)
        has_idle_evidence = not (failure or has_moved_file) and run.has_evidence
        has_failed_probe = failure is not None if run.kind is RunKind.PROBE else self.state.has_failed_probe
        replaces_probe = has_failed_probe and run.kind is RunKind.RECEPTION and not failure
        self._update_state(
            last_failure=cause,
            is_sending=False,
            unconfirmed_run_count=run_count,
            expects_evidence=self.state.expects_evidence or has_idle_evidence,
            has_failed_probe=has_failed_probe,
            reception_succeeded_at=clock.get_now() if replaces_probe else None,
            block=block,
        )
        if failure and cause:
            message = text.describe_failed_run(cause, run, is_blocked=block is not None)
            self._reporter.emit_message(
                Severity.ERROR, Subject.CONNECTION, message, cause=alerts.describe_failed_run(failure, run.failure_code)
            )
        return failure is None

    def accept_reception_as_probe(self) -> bool:
        """After a failed probe, a reception that worked counts as the next one, so no odd client stalls the queue."""
        succeeded_at = self.state.reception_succeeded_at
        if not succeeded_at or clock.get_now() - succeeded_at > _MAX_RECEPTION_AGE:
            return False
        self._update_state(has_failed_probe=False, reception_succeeded_at=None)
        return True

    def forget_evidence(self) -> None:
        """For a client that was reconfigured or updated, and now leaves none."""
        self._update_state(expects_evidence=False)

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


class Connection:
    def __init__(
        self,
        settings: AgentSettings,
        ledger: Ledger,
        spool: Spool,
        incidents: IncidentRepository | WaitingRecords,
        reporter: Reporter,
    ) -> None:
        """`ensaio` has no bucket, so its incidents wait in the ledger."""
        self.client, self.breaker = StcpClient(settings), CircuitBreaker(ledger.breaker, reporter)
        self._log, self._incidents, self._reporter = spool.log, incidents, reporter
        self._has_reported_profile = False

    def begin_run(self, *, carries_files: bool = False) -> LogOffsets:
        """Return where the run's log lines will start. Raise if the client must not run."""
        offsets = self._log.get_end_offsets()
        self.breaker.begin_run(carries_files=carries_files)
        return offsets

    def run_probe(self, on_start: Callable[[], object] = lambda: None) -> tuple[bool, ClientRun]:
        """Return whether the probe worked, and its run. `on_start` starts work that overlaps the connection."""
        offsets = self.begin_run()
        with self.client.start_probe() as wait_for_result:
            on_start()
            result = wait_for_result()
        run = self.observe_run(RunKind.PROBE, result, offsets)
        return self.breaker.record_result(run), run

    def observe_run(
        self, kind: RunKind, result: ClientResult, start: LogOffsets, requested_names: Sequence[str] = ()
    ) -> ClientRun:
        """Join `result` to its log lines, and report any send that the agent did not request."""
        lines: list[LogLine] = []

        def collect_line(line: LogLine) -> None:
            # Thousands of successful receive lines say no more about a run than the first does.
            if not (lines and line.is_receive and line.result == 0):
                lines.append(line)

        try:
            _, is_continuous, other_profiles = self._log.read_lines(start, collect_line)
        except OSError as error:
            self._reporter.emit_error(Subject.LOG, error)
            return ClientRun(*result, is_log_readable=False, is_log_continuous=False, kind=kind)
        if other_profiles and not (lines or self._has_reported_profile):
            self._has_reported_profile = True
            message = text.describe_other_profiles(self._log.profile, sorted(other_profiles))
            self._reporter.emit_message(Severity.WARNING, Subject.LOG, message)
        self._report_unrequested_sends(lines, requested_names)
        return ClientRun(*result, lines=lines, is_log_continuous=is_continuous, started_at=start.timestamp, kind=kind)

    def _report_unrequested_sends(self, lines: Sequence[LogLine], requested_names: Sequence[str]) -> None:
        send_lines = (line for line in lines if line.is_send and line.is_parseable)
        unrequested = {
            line.file_name: line for line in send_lines if not any(map(line.may_match_name, requested_names))
        }
        for name, line in unrequested.items():
            self._reporter.emit_message(Severity.ERROR, name, text.UNREQUESTED_SEND, cause=alerts.UNREQUESTED_SEND)
            with self._reporter.isolate_errors(name):
                self._incidents.open_incident(build_incident(IncidentKind.UNREQUESTED_SEND, name, line.stamp))
