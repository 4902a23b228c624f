"""The reception cycle, as its numbered steps. It errs toward keeping more."""

import dataclasses
from collections.abc import Collection

from van_agent.bucket.store import Store
from van_agent.cycle.circuit_breaker import CircuitBreaker
from van_agent.cycle.inbound.collector import CollectionResult, InboundCollector
from van_agent.cycle.inbound.manifests import ManifestRepository
from van_agent.cycle.inbound.provenance import ProvenanceTracker
from van_agent.cycle.inbound.uploader import RetornoUploader
from van_agent.cycle.notices import StopNotices
from van_agent.cycle.observer import RunObserver
from van_agent.cycle.recovery import Recovery
from van_agent.cycle.reporter import Reporter
from van_agent.domain.client_run import ClientRun
from van_agent.domain.events import Severity
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import reception as text
from van_agent.messages.common import Subject
from van_agent.spool.inbound import InboundSpool
from van_agent.stcp.client import StcpClient
from van_agent.system.clock import Deadline


@dataclasses.dataclass(eq=False, repr=False)
class ReceptionCycle:
    deadline: Deadline
    recovery: Recovery
    spool: InboundSpool
    tracker: ProvenanceTracker
    collector: InboundCollector
    manifests: ManifestRepository
    breaker: CircuitBreaker
    client: StcpClient
    observer: RunObserver
    store: Store
    uploader: RetornoUploader
    notices: StopNotices
    reporter: Reporter

    def run_cycle(self) -> None:
        # 0. Withdraw known files from SAÍDA, and replay the outbox.
        self.recovery.withdraw_known_files()
        open_entries = self.recovery.replay_outbox()

        # Whatever fails in steps 1 to 3, what has been collected is still uploaded.
        run = None
        with self.reporter.isolate_errors(Subject.INBOUND):
            # 1. Make what waits in ENTRADA safe from the client, and run the client.
            self.collector.load_checkpoint()
            collection = self.collector.collect_files(open_entries)
            self.breaker.recover_interrupted_run()
            if self._can_run_client(collection):
                run = self._run_client(collection)

                # 2 and 3. Read the log since the checkpoint, and collect the files that arrived.
                self.collector.collect_files(open_entries, run)
                self.tracker.warn_if_log_is_missing()

        # 4 to 6. Upload, record, publish and archive each file.
        self._upload_arrivals(open_entries, has_run_lines=bool(run and run.has_paired_lines))

        if self.breaker.blocks_reception and self.breaker.state.block:
            self.notices.report_block(self.breaker.state.block)

    def _can_run_client(self, collection: CollectionResult) -> bool:
        # One file that cannot be moved stops nothing. Several, and none moved, is a fault of the directories.
        if collection.failure_count > 1 and not collection.moved_count:
            self.reporter.emit_message(Severity.ERROR, Subject.INBOUND, text.NO_FILE_MOVED)
            return False
        return self.tracker.is_ledger_current and not self.breaker.blocks_reception

    def _run_client(self, collection: CollectionResult) -> ClientRun:
        log_offsets = self.observer.get_log_offsets()
        self.breaker.begin_run()
        with self.client.start_reception() as wait_for_result:
            self.store.prepare_client()
            result = wait_for_result()
        run = self.observer.observe_run(result, log_offsets)
        has_received = False
        try:
            has_received = not collection.remaining_names.issuperset(self.spool.list_inbound_files().names)
        finally:
            self.breaker.record_result(run, has_received=has_received)
        return run

    def _upload_arrivals(self, open_entries: Collection[OutboxEntry], *, has_run_lines: bool) -> None:
        in_outbox = {(entry.arrival, entry.name) for entry in open_entries}
        arrivals = self.spool.list_arrivals()
        for index, arrival in enumerate(arrivals):
            if self.deadline.has_expired():
                self.reporter.emit_message(Severity.WARNING, Subject.ARRIVALS, text.DEADLINE_EXPIRED)
                return
            self.reporter.report_progress(index, len(arrivals))
            with self.reporter.isolate_errors(Subject.ARRIVALS):
                manifest = self.manifests.load_provenance(arrival, has_run_lines=has_run_lines)
                names = [name for name in arrival.list_file_names() if (arrival.name, name) not in in_outbox]
                self.manifests.remove_entries(arrival, self.uploader.upload_files(arrival, names, manifest))
