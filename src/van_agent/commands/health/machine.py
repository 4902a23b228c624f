"""The checks of the ledger and of the client's directories."""

import functools
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from van_agent.commands.alerts import MIN_FREE_BYTES
from van_agent.commands.health.results import Check, report_check, report_unexpected_names
from van_agent.cycle.connection import CircuitBreaker
from van_agent.cycle.notices import StopNotices
from van_agent.domain.breaker_rules import MAX_UNCONFIRMED_RUNS
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import Message, Severity
from van_agent.ledger.journal import JournalEntry, JournalEventType
from van_agent.messages import common, connection
from van_agent.messages import health as text
from van_agent.messages.common import Subject
from van_agent.messages.health import HealthSubject
from van_agent.services import Services
from van_agent.system import clock, files

# Three turns of the five-minute schedule.
MAX_CYCLE_AGE = timedelta(minutes=15)
MAX_RETORNO_DELAY = timedelta(days=4)
_RECENT_PERIOD = timedelta(hours=24)


class MachineHealth:
    def __init__(self, services: Services) -> None:
        settings, ledger, spool, reporter = services.settings, services.ledger, services.spool, services.reporter
        self.task_timeout = timedelta(seconds=settings.task_timeout_seconds)
        self.directories, self.ledger, self.reporter = services.configuration.directories, ledger, reporter
        self.outbound, self.inbound, self.log = spool.outbound, spool.inbound, spool.log
        self.pauses = services.bucket.pauses
        self.breaker = CircuitBreaker(ledger.breaker, reporter)
        self.notices = StopNotices(services.bucket, services.machine, services.executors.foreground, reporter)

    def list_checks(self) -> list[Check]:
        return [
            (HealthSubject.CYCLES, self._check_cycles),
            (Subject.CONNECTION, self._check_connection),
            (Subject.PAUSE, self._check_pause),
            (Subject.OUTBOX, self._check_unfinished_work),
            (Subject.OUTBOUND, self._check_outbound),
            (Subject.INBOUND, self._check_reception),
            (Subject.LOG, self._check_log),
            (HealthSubject.DISK, self._check_disk),
        ]

    @functools.cached_property
    def _is_running(self) -> bool:
        return self.ledger.lock.is_locked()

    def _check_cycles(self) -> None:
        ends, error_count, last_error = [], 0, None
        for entry in self.ledger.journal.read_entries(clock.get_now() - _RECENT_PERIOD):
            if entry.event_type == JournalEventType.END:
                ends.append(entry)
            elif entry.severity in (Severity.ERROR, Severity.ORPHAN) and entry.mode in ("transmissao", "recepcao"):
                error_count, last_error = error_count + 1, entry
        self._check_last_cycle(HealthSubject.TRANSMISSION_CYCLE, [end for end in ends if end.mode == "transmissao"])
        if self.inbound:
            self._check_last_cycle(HealthSubject.RECEPTION_CYCLE, [end for end in ends if end.mode == "recepcao"])
        if last_error:
            message = text.describe_journal_errors(
                error_count, last_error.timestamp, last_error.subject, last_error.text
            )
            self.reporter.emit_message(Severity.INFO, HealthSubject.JOURNAL_ERRORS, message)

    def _check_last_cycle(self, subject: str, ends: Sequence[JournalEntry]) -> None:
        age = next((clock.get_now() - end.timestamp for end in reversed(ends) if end.exit_code == 0), None)
        last_exit_code = ends[-1].exit_code if ends else None
        # A long cycle keeps both kinds waiting, up to its own time limit.
        limit = MAX_CYCLE_AGE + self.task_timeout if self._is_running else MAX_CYCLE_AGE
        report_check(
            self.reporter,
            subject,
            text.describe_last_cycle(age, last_exit_code),
            is_healthy=age is not None and age <= limit and not last_exit_code,
            limit=text.describe_cycle_limit(limit, is_running=self._is_running),
        )

    def _check_connection(self) -> None:
        state = self.breaker.state
        if state.block:
            self.notices.report_block(state.block)
            return
        is_sending_now = state.is_sending and self._is_running
        failure = connection.RUN_INTERRUPTED if state.is_sending and not is_sending_now else state.last_failure
        message = text.describe_connection(
            failure, max(0, state.unconfirmed_run_count - is_sending_now), MAX_UNCONFIRMED_RUNS
        )
        report_check(self.reporter, Subject.CONNECTION, message, is_healthy=not failure)

    def _check_pause(self) -> None:
        if pause_ids := self.pauses.list_open_ids():
            self.notices.report_pause(pause_ids[0])

    def _check_unfinished_work(self) -> None:
        outbox, remessas, entry_names, intent_names = self.ledger.outbox, self.ledger.remessas, set(), set()
        for path in outbox.list_paths():
            with self.reporter.isolate_errors(Subject.OUTBOX):
                if entry := outbox.read_path(path):
                    entry_names.add(entry.name)
        report_unexpected_names(
            self.reporter, Subject.OUTBOX, entry_names, text.OUTBOX_HINT, is_running=self._is_running
        )
        recent_paths = remessas.list_paths(modified_since=clock.get_now() - _RECENT_PERIOD)
        for path in {*recent_paths, *remessas.list_marked_paths()}:
            with self.reporter.isolate_errors(Subject.LEDGER):
                if (record := remessas.read_path(path)) and record.is_intent and record.name not in entry_names:
                    intent_names.add(record.name)
        subject = HealthSubject.UNDECIDED_SENDS
        report_unexpected_names(self.reporter, subject, intent_names, text.UNDECIDED_HINT, is_running=self._is_running)

    def _check_outbound(self) -> None:
        names = set(self.outbound.list_outbound_names())
        if own_names := set(filter(self.ledger.remessas.has_record, names)):
            subject = HealthSubject.OWN_OUTBOUND_FILES
            report_unexpected_names(
                self.reporter, subject, own_names, text.OWN_OUTBOUND_HINT, is_running=self._is_running
            )
        subject = HealthSubject.FOREIGN_OUTBOUND_FILES
        report_unexpected_names(self.reporter, subject, names - own_names, common.MOVE_MANUALLY, is_running=False)

    def _check_reception(self) -> None:
        if not self.inbound:
            self.reporter.emit_message(Severity.INFO, Subject.RECEPTION, text.RECEPTION_NOT_CONFIGURED)
            return
        names = [name for name, _ in self.inbound.list_waiting_files()]
        report_unexpected_names(
            self.reporter, HealthSubject.WAITING_RETORNOS, names, text.WAITING_HINT, is_running=self._is_running
        )
        latest = self.ledger.retornos.find_latest_record()
        received_at = latest.registered_at if latest else None
        unanswered_at = self._find_unanswered_send(received_at)
        message = text.describe_last_retorno(latest.name if latest else None, received_at, unanswered_at)
        report_check(self.reporter, HealthSubject.LAST_RETORNO, message, is_healthy=not unanswered_at)

    def _find_unanswered_send(self, received_at: datetime | None) -> datetime | None:
        """The time of a send, older than MAX_RETORNO_DELAY, that no retorno has followed."""
        threshold = clock.get_now() - MAX_RETORNO_DELAY
        if received_at and received_at > threshold:
            return None
        records = map(self.ledger.remessas.read_path, self.ledger.remessas.list_paths(modified_since=received_at))
        times = (item.concluded_at for item in records if item and item.status is TransferStatus.SENT)
        return next(
            (time for time in times if time and time < threshold and (not received_at or time > received_at)), None
        )

    def _check_log(self) -> None:
        file_names = self.log.list_file_names()
        message = Message(
            common.describe_log_files(file_names, self.log.glob, self.log.directory), common.CHECK_LOG_SETTINGS
        )
        report_check(self.reporter, Subject.LOG, message, is_healthy=bool(file_names))

    def _check_disk(self) -> None:
        """Every volume that the heartbeat watches, under the name of its first directory."""
        volumes: dict[int, tuple[str, Path]] = {}
        for field, directory in self.directories.items():
            volumes.setdefault(files.get_device_id(directory), (text.DIRECTORY_LABELS[field], directory))
        for label, directory in volumes.values():
            free_bytes = files.get_free_bytes(directory)
            subject, message = f"{HealthSubject.DISK} ({label})", text.describe_free_space(free_bytes)
            report_check(
                self.reporter, subject, message, is_healthy=free_bytes >= MIN_FREE_BYTES, limit=text.DISK_LIMIT
            )
