"""The transmission cycle, as its numbered steps. It errs toward sending less."""

import enum
from collections.abc import Mapping, Sequence

from van_agent.bucket.bucket import Bucket
from van_agent.config.settings import AgentSettings
from van_agent.cycle.connection import Connection
from van_agent.cycle.notices import StopNotices
from van_agent.cycle.outbound.admission import AdmissionAction, AdmissionDecision, Candidate
from van_agent.cycle.outbound.holds import HoldTracker
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.cycle.outbound.outcomes import OutcomePublisher
from van_agent.cycle.outbound.queue import OutboundQueue
from van_agent.cycle.outbound.sender import Sender, withdraw_known_files
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks, Executors
from van_agent.domain.client_run import RunKind
from van_agent.domain.keys import EnvelopeKind
from van_agent.domain.refusals import Hold
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.ledger import Ledger
from van_agent.messages import transmission as text
from van_agent.messages.common import Subject
from van_agent.spool.spool import Spool
from van_agent.system.clock import Deadline


class BatchResult(enum.Enum):
    NOT_RUN = enum.auto()
    RUN_FAILED = enum.auto()
    NONE_SENT = enum.auto()
    SOME_SENT = enum.auto()


class TransmissionCycle:
    def __init__(
        self,
        settings: AgentSettings,
        ledger: Ledger,
        bucket: Bucket,
        spool: Spool,
        executors: Executors,
        reporter: Reporter,
    ) -> None:
        self._ledger, self._bucket, self._spool, self._reporter = ledger, bucket, spool, reporter
        self._max_batch_size, self._deadline = settings.batch_size, Deadline(settings.cycle_timeout_seconds)
        self._executors, self._tasks = executors, BackgroundTasks(executors.background, reporter)
        self._connection = Connection(settings, ledger, spool, reporter)
        self._breaker = self._connection.breaker
        self._loader = CandidateLoader(settings, ledger, bucket)
        self._holds = HoldTracker(ledger.incidents, reporter)
        self._outcomes = OutcomePublisher(ledger, bucket, spool, self._loader, self._tasks, reporter)
        self._sender = Sender(ledger, bucket, spool, executors.foreground, self._tasks, reporter)
        # The count of unexpected errors at the cycle's first deposit.
        self._errors_before_deposit: int | None = None
        self._notices = StopNotices(settings, ledger, bucket, executors.foreground, reporter)

    def run_cycle(self) -> None:
        try:
            # 0. Withdraw known files from SAÍDA, replay the outbox, and decide interrupted sends.
            withdraw_known_files(self._ledger, self._spool, self._reporter)
            entries = Outbox(self._ledger, self._bucket, self._spool, self._reporter).replay_entries(self._tasks)
            skipped_names = {entry.name for entry in entries if entry.kind is not EnvelopeKind.RECEPTION}
            listing = self._bucket.remessas.list_queue()
            skipped_names |= self._outcomes.decide_interrupted_sends(listing, skipped_names, self._breaker)
            self._breaker.count_interrupted_run()

            queue = self._open_queue({name: item for name, item in listing.items() if name not in skipped_names})
            try:
                self._send_queue(queue)
            finally:
                self._tasks.finish_tasks()
                queue.close_queue()
            self._holds.close_ended_holds(listing)
        finally:
            self._tasks.finish_tasks()
            self._report_stop()

    def _send_queue(self, queue: OutboundQueue) -> None:
        # `batch_size` is 1 in the first run, and after any run with no `transmitido`.
        batch_size, is_ready = 1, False
        # 1. Admit and download the next remessas, oldest first.
        while (batch := queue.take_batch(batch_size, self._should_stop)) and not self._should_stop():
            if not is_ready:
                queue.return_batch(batch)
                if not (is_ready := self._check_readiness(queue)):
                    self._report_waiting()
                    return
            elif (result := self._send_batch(queue, batch)) is BatchResult.RUN_FAILED:
                self._report_waiting()
                return
            elif result is not BatchResult.NOT_RUN:
                batch_size = self._max_batch_size if result is BatchResult.SOME_SENT else 1

    def _check_readiness(self, queue: OutboundQueue) -> bool:
        """Probe the bank, and beside it the bucket's conditional puts. A fault found here costs no remessa."""
        conditions = self._executors.foreground.submit(self._bucket.format_marker.check_conditions)
        if not self._breaker.accept_reception_as_probe():
            if not self._connection.run_probe(lambda: queue.prefetch_batch(self._max_batch_size))[0]:
                return False
            queue.snapshot.refresh_snapshot()
        with self._reporter.isolate_errors(Subject.BUCKET):
            conditions.result()
            return True
        return False

    def _send_batch(self, queue: OutboundQueue, batch: Sequence[Candidate]) -> BatchResult:
        # 2. Check each object and staged file. Write its intent, create its claim, and rename it into SAÍDA.
        batch, stale = self._sender.revalidate_batch(batch)
        log_offsets = self._connection.begin_run(carries_files=True)
        tokens, lost = self._sender.claim_batch(batch)
        queue.requeue_batch([*lost, *stale])
        try:
            if not (names := self._sender.deposit_files(tokens)):
                self._breaker.cancel_run()
                return BatchResult.NOT_RUN

            if self._errors_before_deposit is None:
                self._errors_before_deposit = self._reporter.unexpected_error_count

            # 3. Run the client, with a filter for exactly these names. Other work overlaps the connection.
            with self._connection.client.start_send(names) as wait_for_result:
                self._tasks.start_tasks()
                queue.prefetch_batch(self._max_batch_size)
                result = wait_for_result()
        finally:
            # 4. Withdraw whatever is still in SAÍDA. Only then read the log and BACKUP.
            states = self._sender.withdraw_files(tokens)
        run = self._connection.observe_run(RunKind.SEND, result, log_offsets, names)

        # 5. Write each outbox entry. Its background task will 6. publish the envelope and 7. move the object.
        sends = self._sender.record_outcomes(batch, run, {name: states[name] for name in names}, queue.snapshot)
        if not self._breaker.record_result(run, sends):
            return BatchResult.RUN_FAILED
        return BatchResult.SOME_SENT if any(send.is_sent for send in sends) else BatchResult.NONE_SENT

    def _open_queue(self, listing: Mapping[str, ObjectMetadata]) -> OutboundQueue:
        bucket, spool, executor = self._bucket, self._spool, self._executors.prefetch
        return OutboundQueue(
            listing, bucket, spool, self._loader, self._apply_decision, executor, self._tasks, self._reporter
        )

    def _apply_decision(self, candidate: Candidate, decision: AdmissionDecision) -> None:
        if isinstance(decision.reason, Hold):
            self._holds.report_hold(candidate, decision.reason)
            return
        self._holds.record_no_hold(candidate.name)
        if decision.action is not AdmissionAction.SEND:
            self._outcomes.apply_decision(candidate, decision)

    def _should_stop(self) -> bool:
        # After a deposit, a bug may be keeping outcomes from being recorded, and each further send would add one.
        if self._errors_before_deposit not in (None, self._reporter.unexpected_error_count):
            return True
        return self._breaker.blocks_transmission or self._ledger.pause.is_paused() or self._deadline.has_expired()

    def _report_waiting(self) -> None:
        if not self._breaker.blocks_transmission:  # A block lists the queue itself.
            self._tasks.finish_tasks()
            self._notices.report_waiting(text.STOPPED_BY_FAILED_RUN)

    def _report_stop(self) -> None:
        if block := self._breaker.state.block:
            self._notices.report_block(block)
        if self._ledger.pause.is_paused():
            self._notices.report_pause()
        elif self._deadline.has_expired() and not block:
            self._notices.report_waiting(text.DEADLINE_EXPIRED)
