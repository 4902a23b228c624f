"""The transmission cycle, as its numbered steps. It errs toward sending less."""

import contextlib
import enum
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future

from van_agent.bucket.bucket import Bucket
from van_agent.config.settings import AgentSettings
from van_agent.cycle.connection import Connection
from van_agent.cycle.notices import StopNotices
from van_agent.cycle.outbound.admission import Candidate
from van_agent.cycle.outbound.holds import upload_waiting_records
from van_agent.cycle.outbound.loader import Machine
from van_agent.cycle.outbound.outcomes import OutcomePublisher
from van_agent.cycle.outbound.queue import OutboundQueue
from van_agent.cycle.outbound.sender import Sender, withdraw_known_files
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks, Executors
from van_agent.domain.client_run import RunKind
from van_agent.domain.events import Severity
from van_agent.domain.storage import EnvelopeKind, ObjectMetadata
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
        self._machine = Machine(settings, ledger, spool)
        self._connection = Connection(settings, ledger, spool, bucket.incidents, reporter)
        self._breaker = self._connection.breaker
        self._outcomes = OutcomePublisher(bucket, self._machine, self._tasks, reporter)
        self._sender = Sender(bucket, self._machine, executors.foreground, self._tasks, reporter)
        self._notices = StopNotices(bucket, self._machine, executors.foreground, reporter)
        # The IDs of the open pauses, as of the last check.
        self._pause_check: Future[list[str]] = Future()
        # The count of unexpected errors at the cycle's first deposit.
        self._errors_before_deposit: int | None = None

    def run_cycle(self) -> None:
        ledger, bucket, reporter = self._ledger, self._bucket, self._reporter
        marker_creation = self._executors.foreground.submit(bucket.format_marker.ensure_marker)
        self._start_pause_check()
        try:
            # 0. Withdraw known files from SAÍDA, upload waiting records, replay the outbox, decide interrupted sends.
            withdraw_known_files(ledger, self._spool, reporter)
            is_index_complete = upload_waiting_records(bucket, ledger.waiting, self._machine, reporter, archives=True)
            if not is_index_complete:
                reporter.emit_message(Severity.WARNING, Subject.QUEUE, text.INDEX_INCOMPLETE)
            entries = Outbox(ledger, bucket, self._spool, reporter).replay_entries(self._tasks)
            skipped_names = {entry.name for entry in entries if entry.kind is not EnvelopeKind.RECEPTION}
            listing = bucket.remessas.list_queue()
            skipped_names |= self._outcomes.decide_interrupted_sends(listing, skipped_names, self._breaker)
            self._breaker.count_interrupted_run()
            with reporter.isolate_errors(Subject.BUCKET):
                marker_creation.result()

            # 1 to 7.
            listing = {name: item for name, item in listing.items() if name not in skipped_names}
            if not self._should_stop() and listing and is_index_complete:
                with self._open_queue(listing) as queue:
                    self._send_queue(queue)
            else:
                self._spool.outbound.clear_staging()
        finally:
            if self._errors_before_deposit is not None:
                self._start_pause_check()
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
        # 2. Check for a pause, and each object and staged file. Write its intent, claim it, and rename it into SAÍDA.
        self._start_pause_check()
        batch, stale = self._sender.revalidate_batch(batch)
        if self._should_stop():
            return BatchResult.NOT_RUN
        log_offsets = self._connection.begin_run(carries_files=True)
        tokens, lost = self._sender.claim_batch(batch)
        queue.requeue_batch([*lost, *stale])
        if tokens and self._errors_before_deposit is None:
            self._errors_before_deposit = self._reporter.unexpected_error_count
        try:
            if not (names := self._sender.deposit_files(tokens)):
                self._breaker.cancel_run()
                return BatchResult.NOT_RUN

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

    @contextlib.contextmanager
    def _open_queue(self, listing: Mapping[str, ObjectMetadata]) -> Iterator[OutboundQueue]:
        bucket, executor, apply_decision = self._bucket, self._executors.prefetch, self._outcomes.apply_decision
        queue = OutboundQueue(listing, bucket, self._machine, apply_decision, executor, self._tasks, self._reporter)
        try:
            if held_names := queue.skip_held_names(bucket.incidents.list_held_hashes()):
                self._reporter.emit_message(Severity.ATTENTION, Subject.QUEUE, text.describe_standing_holds(held_names))
            yield queue
        finally:
            self._tasks.finish_tasks()
            queue.close_queue()

    def _start_pause_check(self) -> None:
        self._pause_check = self._executors.foreground.submit(self._bucket.pauses.list_open_ids)

    def _should_stop(self) -> bool:
        """Raises if the pause check failed."""
        # After a deposit, a bug may be keeping outcomes from being recorded, and each further send would add one.
        if self._errors_before_deposit not in (None, self._reporter.unexpected_error_count):
            return True
        return bool(self._pause_check.result()) or self._breaker.blocks_transmission or self._deadline.has_expired()

    def _report_waiting(self) -> None:
        if not self._breaker.blocks_transmission:  # A block lists the queue itself.
            self._tasks.finish_tasks()
            self._notices.report_waiting(text.STOPPED_BY_FAILED_RUN)

    def _report_stop(self) -> None:
        if block := self._breaker.state.block:
            self._notices.report_block(block)
        if not self._pause_check.exception() and (pause_ids := self._pause_check.result()):
            self._notices.report_pause(pause_ids[0])
        elif self._deadline.has_expired() and not block:
            self._notices.report_waiting(text.DEADLINE_EXPIRED)
