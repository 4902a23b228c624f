"""The transmission cycle, as its numbered steps. It errs toward sending less."""

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence

from van_agent.bucket.remessas import RemessaObjects
from van_agent.cycle.circuit_breaker import CircuitBreaker
from van_agent.cycle.notices import StopNotices
from van_agent.cycle.observer import RunObserver
from van_agent.cycle.outbound.candidate import Candidate
from van_agent.cycle.outbound.holds import HoldTracker
from van_agent.cycle.outbound.queue import OutboundQueue
from van_agent.cycle.outbound.recorder import OutcomeRecorder
from van_agent.cycle.outbound.sender import Sender
from van_agent.cycle.recovery import InterruptedSendRecovery, Recovery
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.keys import EnvelopeKind
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.decisions import PauseRepository
from van_agent.messages import transmission as text
from van_agent.stcp.client import StcpClient
from van_agent.system.clock import Deadline


class BatchResult(enum.Enum):
    NOT_RUN = enum.auto()
    RUN_FAILED = enum.auto()
    NONE_SENT = enum.auto()
    SOME_SENT = enum.auto()


@dataclasses.dataclass(eq=False, repr=False)
class TransmissionCycle:
    max_batch_size: int
    deadline: Deadline
    recovery: Recovery
    interrupted_sends: InterruptedSendRecovery
    objects: RemessaObjects
    open_queue: Callable[[Mapping[str, ObjectMetadata]], OutboundQueue]
    holds: HoldTracker
    pause: PauseRepository
    breaker: CircuitBreaker
    sender: Sender
    client: StcpClient
    observer: RunObserver
    recorder: OutcomeRecorder
    tasks: BackgroundTasks
    notices: StopNotices

    def run_cycle(self) -> None:
        try:
            # 0. Withdraw known files from SAÍDA, replay the outbox, and decide interrupted sends.
            self.recovery.withdraw_known_files()
            entries = self.recovery.replay_outbox()
            skipped_names = {entry.name for entry in entries if entry.kind is not EnvelopeKind.RECEPTION}
            listing = self.objects.list_queue()
            skipped_names |= self.interrupted_sends.decide_interrupted_sends(listing, skipped_names)
            self.breaker.count_interrupted_run()

            queue = self.open_queue({name: item for name, item in listing.items() if name not in skipped_names})
            try:
                self._send_queue(queue)
            finally:
                self.tasks.finish_tasks()
                queue.close_queue()
            self.holds.close_ended_holds(listing)
        finally:
            self.tasks.finish_tasks()
            self._report_stop()

    def _send_queue(self, queue: OutboundQueue) -> None:
        # Only a run that got a file through earns the next one a full batch.
        batch_size = 1
        # 1. Admit and download the next remessas, oldest first.
        while (batch := queue.take_batch(batch_size, self._should_stop)) and not self._should_stop():
            if self.breaker.needs_probe:
                if not self.breaker.run_probe(self.client, self.observer)[0]:
                    self._report_waiting()
                    return
                queue.snapshot.refresh_snapshot()
                queue.requeue_batch(batch)
            elif (result := self._send_batch(queue, batch)) is BatchResult.RUN_FAILED:
                self._report_waiting()
                return
            elif result is not BatchResult.NOT_RUN:
                batch_size = self.max_batch_size if result is BatchResult.SOME_SENT else 1

    def _send_batch(self, queue: OutboundQueue, batch: Sequence[Candidate]) -> BatchResult:
        # 2. Check that each object is unchanged. Write its intent, create its claim, and rename it into SAÍDA.
        batch, stale = self.sender.revalidate_batch(batch)
        log_offsets = self.observer.get_log_offsets()
        self.breaker.begin_run(carries_files=True)
        tokens, lost = self.sender.claim_batch(batch)
        queue.requeue_batch([*lost, *stale])
        try:
            if not (names := self.sender.deposit_files(tokens)):
                self.breaker.cancel_run()
                return BatchResult.NOT_RUN

            # 3. Run the client, with a filter for exactly these names. Other work overlaps the connection.
            with self.client.start_send(names) as wait_for_result:
                self.tasks.start_tasks()
                queue.prefetch_batch(self.max_batch_size)
                result = wait_for_result()
        finally:
            # 4. Withdraw whatever is still in SAÍDA. Only then read the log and BACKUP.
            states = self.sender.withdraw_files(tokens)
        run = self.observer.observe_run(result, log_offsets, names)

        # 5. Write each outbox entry. Its background task will 6. publish the envelope and 7. move the object.
        sends = self.recorder.record_outcomes(batch, run, {name: states[name] for name in names}, queue.snapshot)
        if not self.breaker.record_result(run, sends):
            return BatchResult.RUN_FAILED
        return BatchResult.SOME_SENT if any(send.is_sent for send in sends) else BatchResult.NONE_SENT

    def _should_stop(self) -> bool:
        return self.breaker.blocks_transmission or self.pause.is_paused() or self.deadline.has_expired()

    def _report_waiting(self) -> None:
        if not self.breaker.blocks_transmission:  # A block lists the queue itself.
            self.tasks.finish_tasks()
            self.notices.report_waiting(text.STOPPED_BY_FAILED_RUN)

    def _report_stop(self) -> None:
        if block := self.breaker.state.block:
            self.notices.report_block(block)
        if self.pause.is_paused():
            self.notices.report_pause()
        elif self.deadline.has_expired() and not block:
            self.notices.report_waiting(text.DEADLINE_EXPIRED)
