"""The reception cycle, as its numbered steps, and the retornos that did not arrive. It errs toward keeping more."""

from collections.abc import Collection
from datetime import datetime, timedelta

from van_agent.bucket.bucket import Bucket
from van_agent.config.settings import AgentSettings
from van_agent.cycle.connection import Connection
from van_agent.cycle.inbound.collection import CollectionResult, InboundCollector
from van_agent.cycle.inbound.upload import RetornoUploader
from van_agent.cycle.notices import StopNotices
from van_agent.cycle.outbound.holds import upload_waiting_records
from van_agent.cycle.outbound.loader import Machine
from van_agent.cycle.outbound.sender import withdraw_known_files
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks, Executors
from van_agent.domain.client_run import ClientRun, RunKind
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind, build_incident
from van_agent.domain.log_line import parse_line
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.outbox import OutboxEntry
from van_agent.ledger.repository import DelayCheck
from van_agent.messages import alerts
from van_agent.messages import reception as text
from van_agent.messages.common import Subject
from van_agent.spool.spool import Spool
from van_agent.system import clock

_MAX_RETORNO_DELAY = timedelta(hours=96)
# A ledger with no more records than this is searched in every cycle, and needs no stored time.
_SMALL_LEDGER_SIZE = 50


class ReceptionCycle:
    def __init__(
        self,
        settings: AgentSettings,
        ledger: Ledger,
        bucket: Bucket,
        spool: Spool,
        executors: Executors,
        reporter: Reporter,
    ) -> None:
        if not spool.inbound:
            raise ValueError("reception needs a spool with an inbound directory")
        self._ledger, self._bucket, self._spool, self._inbound = ledger, bucket, spool, spool.inbound
        self._machine = Machine(settings, ledger, spool)
        self._deadline, self._reporter = clock.Deadline(settings.cycle_timeout_seconds), reporter
        self._outbox = Outbox(ledger, bucket, spool, reporter)
        self._tasks = BackgroundTasks(executors.background, reporter)
        self._connection = Connection(settings, ledger, spool, bucket.incidents, reporter)
        self._breaker = self._connection.breaker
        self._collector = InboundCollector(ledger, bucket, spool.inbound, spool.log, reporter)
        self._uploader = RetornoUploader(ledger, bucket, spool.inbound, self._outbox, executors.foreground, reporter)
        self._notices = StopNotices(bucket, self._machine, executors.foreground, reporter)

    def run_cycle(self) -> None:
        # 0. Withdraw known files from SAÍDA, upload the records that wait in the ledger, and replay the outbox.
        withdraw_known_files(self._ledger, self._spool, self._reporter)
        with self._reporter.isolate_errors(Subject.LEDGER):
            upload_waiting_records(self._bucket, self._ledger.waiting, self._machine, self._reporter, archives=True)
        open_entries = self._outbox.replay_entries(self._tasks)

        # Whatever fails in steps 1 to 3, what has been collected is still uploaded.
        run = None
        with self._reporter.isolate_errors(Subject.INBOUND):
            # 1. Make what waits in ENTRADA safe from the client, and run the client.
            self._collector.load_checkpoint()
            collection = self._collector.collect_files(open_entries)
            self._breaker.recover_interrupted_run()
            if self._can_run_client(collection):
                run = self._run_client(collection)

                # 2 and 3. Read the log since the checkpoint, and collect the files that arrived.
                self._collector.collect_files(open_entries, run)
                self._collector.tracker.warn_if_log_is_missing()

        # 4 to 6. Upload, record, publish and archive each file.
        self._upload_arrivals(open_entries, has_run_lines=bool(run and run.has_paired_lines))

        self._report_failed_receptions()
        with self._reporter.isolate_errors(Subject.RECEPTION):
            if not any(self._inbound.list_waiting_files()):
                self._check_retorno_delay()

        if self._breaker.blocks_reception and self._breaker.state.block:
            self._notices.report_block(self._breaker.state.block)

    def _can_run_client(self, collection: CollectionResult) -> bool:
        # One file that cannot be moved stops nothing. Several, and none moved, is a fault of the directories.
        if collection.failure_count > 1 and not collection.moved_count:
            self._reporter.emit_message(Severity.ERROR, Subject.INBOUND, text.NO_FILE_MOVED)
            return False
        return self._collector.tracker.is_ledger_current and not self._breaker.blocks_reception

    def _run_client(self, collection: CollectionResult) -> ClientRun:
        log_offsets = self._connection.begin_run()
        with self._connection.client.start_reception() as wait_for_result:
            result = wait_for_result()
        run = self._connection.observe_run(RunKind.RECEPTION, result, log_offsets)
        has_received = False
        try:
            has_received = not collection.remaining_names.issuperset(self._inbound.list_inbound_files().names)
        finally:
            self._breaker.record_result(run, has_received=has_received)
        return run

    def _upload_arrivals(self, open_entries: Collection[OutboxEntry], *, has_run_lines: bool) -> None:
        in_outbox = {(entry.arrival, entry.name) for entry in open_entries}
        arrivals = self._inbound.list_arrivals()
        for index, arrival in enumerate(arrivals):
            if self._deadline.has_expired():
                self._reporter.emit_message(Severity.WARNING, Subject.ARRIVALS, text.DEADLINE_EXPIRED)
                return
            self._reporter.report_progress(index, len(arrivals))
            with self._reporter.isolate_errors(Subject.ARRIVALS):
                manifest = self._collector.load_provenance(arrival, has_run_lines=has_run_lines)
                names = [name for name in arrival.list_file_names() if (arrival.name, name) not in in_outbox]
                self._collector.remove_entries(arrival, self._uploader.upload_files(arrival, names, manifest))

    def _report_failed_receptions(self) -> None:
        """A line stays in the checkpoint until its incident is open. Only a new incident fails the cycle."""
        checkpoint = self._collector.tracker.checkpoint
        if not (checkpoint and checkpoint.failed_lines):
            return
        lines = map(parse_line, checkpoint.failed_lines)
        # The start of a stamp is the local date.
        unreported = {(line.file_name or "?", f"{line.result:06}-{line.stamp[:8]}"): line for line in lines}
        for (name, occurrence), line in list(unreported.items()):
            if self._deadline.has_expired():
                break
            message = text.describe_failed_reception(line.result)
            with self._reporter.isolate_errors(name, message.text):
                incident = build_incident(IncidentKind.REFUSED_RETORNO, name, occurrence, ". ".join(message))
                severity = Severity.ERROR if self._bucket.incidents.open_incident(incident) else Severity.WARNING
                self._reporter.emit_message(severity, name, message, cause=alerts.describe_refused_retorno(line.result))
                del unreported[name, occurrence]
        failed_lines = [line.raw for line in unreported.values()]
        self._collector.tracker.save_checkpoint(checkpoint.replace_fields(failed_lines=failed_lines))

    def _check_retorno_delay(self) -> None:
        """The search lists the whole ledger, so it is not repeated until a send can be overdue."""
        now, retornos = clock.get_now(), self._ledger.retornos
        previous = retornos.read_delay_check()
        next_check_at, reported_name = now + _MAX_RETORNO_DELAY, previous.reported_name
        # A time beyond the upper bound was stored before the clock stepped back.
        if previous.next_check_at and now < previous.next_check_at <= next_check_at:
            return
        if send := _find_unanswered_send(self._ledger, overdue_before=now - _MAX_RETORNO_DELAY):
            sent_at, name = send
            if now < sent_at + _MAX_RETORNO_DELAY:
                next_check_at = min(next_check_at, sent_at + _MAX_RETORNO_DELAY)
            elif name != reported_name:
                reported_name = name
                incident = build_incident(IncidentKind.NO_RETORNO, name, detail=text.NO_RETORNO.text)
                if self._bucket.incidents.open_incident(incident):
                    self._reporter.emit_message(Severity.ATTENTION, name, text.NO_RETORNO)
        is_small = self._ledger.remessas.count_records() + retornos.count_records() <= _SMALL_LEDGER_SIZE
        check = DelayCheck(next_check_at=None if is_small else next_check_at, reported_name=reported_name)
        if check != previous:
            retornos.write_delay_check(check)


def _find_unanswered_send(ledger: Ledger, *, overdue_before: datetime) -> tuple[datetime, str] | None:
    """The time and name of the oldest `transmitido` after the last retorno."""
    latest = ledger.retornos.find_latest_record()
    received_at = latest.registered_at if latest else None
    records = ledger.remessas.read_valid_records(ledger.remessas.list_paths(modified_since=received_at))
    sends = [
        (item.concluded_at or item.registered_at, item.name) for item in records if item.status is TransferStatus.SENT
    ]
    sends = [send for send in sends if not received_at or send[0] > received_at]
    if sends and received_at and min(sends)[0] <= overdue_before:
        # A copied ledger has new modification times, so `latest` may be wrong. An incident needs every record read.
        retornos = ledger.retornos.read_valid_records(ledger.retornos.list_paths(modified_since=received_at))
        last_time = max((retorno.registered_at for retorno in retornos), default=received_at)
        sends = [send for send in sends if send[0] > last_time]
    return min(sends, default=None)
