"""`situacao`: what needs a person, most urgent first, and then the checks that passed. It changes nothing."""

import functools
from collections.abc import Callable, Collection
from datetime import timedelta
from pathlib import Path

from van_agent.commands.alerts import MAX_CYCLE_AGE, MIN_FREE_BYTES, list_last_run_causes
from van_agent.commands.file_state import StateReader
from van_agent.commands.health_queue import QueueReview
from van_agent.commands.name_check import check_name_rules
from van_agent.cycle.connection import CircuitBreaker
from van_agent.domain.breaker_rules import MAX_UNCONFIRMED_RUNS
from van_agent.domain.events import Event, Message, Severity, StorageError
from van_agent.ledger.journal import JournalEventType
from van_agent.ledger.remessas import RemessaRecord
from van_agent.messages import common, connection
from van_agent.messages import health as text
from van_agent.messages.common import Subject, format_list
from van_agent.messages.health import HealthSubject
from van_agent.messages.incidents import format_command
from van_agent.services import Services
from van_agent.system import clock, files, identity

_WRITE_TEST_KEY = "teste-de-gravacao"


def check_health(services: Services) -> None:
    _HealthCheck(services).run_checks()


class _HealthCheck:
    def __init__(self, services: Services) -> None:
        self._services, self._reporter, self._reader = services, services.reporter, StateReader(services)
        self._bucket_name = services.configuration.storage.bucket if services.configuration.storage else ""
        # The notes and the checks that passed, which are shown last.
        self._deferred_events: list[Event] = []

    def run_checks(self) -> None:
        has_machine = not self._services.is_bucket_only
        checks: list[tuple[str, Callable[[], None], bool]] = [
            (Subject.CONNECTION, self._check_connection, has_machine),
            (Subject.BUCKET, self._check_bucket, True),
            (Subject.PAUSE, self._check_pause, True),
            (Subject.QUEUE, self._check_incidents_and_queue, True),
            (HealthSubject.PERMISSIONS, self._check_permissions, has_machine),
            (HealthSubject.CYCLES, self._check_cycles, has_machine),
            (Subject.OUTBOX, self._check_unfinished_work, has_machine),
            (Subject.OUTBOUND, self._check_outbound, has_machine),
            (Subject.INBOUND, self._check_reception, has_machine),
            (Subject.LOG, self._check_log, has_machine),
            (HealthSubject.DISK, self._check_disk, has_machine),
            (HealthSubject.NAME_RULES, lambda: check_name_rules(self._services), has_machine),
        ]
        for subject, check, applies in checks:
            if applies:
                with self._reporter.isolate_errors(subject):
                    check()
        if overridden_names := self._services.configuration.overridden_names:
            self._add_note(Subject.CONFIGURATION, text.OVERRIDDEN.format(names=", ".join(overridden_names)))
        passes = []
        for event in self._deferred_events:
            # With something wrong, on call needs to see what waits in the queue.
            if event.severity is Severity.INFO or (event.names and self._reporter.exit_code):
                self._reporter.emit_event(event._replace(severity=Severity.INFO))
            else:
                passes.append(event)
        if passes:
            self._reporter.emit_event(Event(Severity.OK, *text.describe_passes(passes), parts=passes))

    def _add_note(self, subject: str, note: str) -> None:
        self._deferred_events.append(Event(Severity.INFO, subject, note))

    def _report_check(self, subject: str, message: Message, *, is_healthy: bool, limit: str = "") -> None:
        if is_healthy:
            self._deferred_events.append(Event(Severity.OK, subject, message.text, limit=limit))
        else:
            self._reporter.emit_event(Event(Severity.WARNING, subject, *message, limit))

    def _report_names(self, subject: str, names: Collection[str], hint: str, *, is_cycle_work: bool = True) -> None:
        """There should be no `names`, unless a cycle is working on them."""
        listed_names = format_list(sorted(names))
        if names and is_cycle_work and self._is_running:
            self._add_note(subject, text.DURING_CYCLE.format(names=listed_names))
        else:
            self._report_check(subject, Message(listed_names or "0", hint), is_healthy=not names)

    @functools.cached_property
    def _is_running(self) -> bool:
        return self._services.ledger.lock.is_locked()

    @functools.cached_property
    def _newest_records(self) -> list[RemessaRecord]:
        return list(self._services.ledger.remessas.read_newest_records())

    # The bucket

    def _check_bucket(self) -> None:
        """A bucket that exists and is the wrong one would otherwise pass for an empty queue."""
        bucket, name = self._services.bucket, self._bucket_name
        if not self._reader.listing and self._reader.bucket_error:
            message = text.describe_unavailable_bucket(name, is_bucket_only=self._services.is_bucket_only)
            self._reporter.emit_message(Severity.WARNING, Subject.BUCKET, message)
        elif (newest_name := self._find_newest_published()) and not bucket.envelopes.get_publication_time(newest_name):
            message = text.WRONG_BUCKET.fill_template(bucket=name, key=bucket.keys.build_outcome_key(newest_name))
            self._reporter.emit_message(Severity.ERROR, Subject.BUCKET, message)
        else:
            self._report_check(Subject.BUCKET, Message(name), is_healthy=True)
            if self._services.is_bucket_only and not bucket.format_marker.is_present():
                self._add_note(Subject.BUCKET, text.NO_FORMAT_MARKER.format(key=bucket.format_marker.key))

    def _find_newest_published(self) -> str | None:
        """A record with a marker or an outbox entry may be `done` and not yet published."""
        if self._services.is_bucket_only:
            return None
        ledger, keys = self._services.ledger, self._services.bucket.keys
        records = sorted(self._newest_records, key=lambda item: item.concluded_at or item.registered_at, reverse=True)
        marked_paths = ledger.remessas.list_marked_paths()
        for record in records:
            is_unfinished = record.is_intent or ledger.remessas.get_path(record.name) in marked_paths
            if not (is_unfinished or ledger.outbox.has_record(keys.build_outcome_key(record.name))):
                return record.name
        return None

    def _check_pause(self) -> None:
        """Every pause, since `retomar` ends them all."""
        services = self._services
        if not self._reader.bucket_error:
            pauses = list(map(services.bucket.pauses.read_pause, services.bucket.pauses.list_open_ids()))
        else:
            waiting_pauses = {} if services.is_bucket_only else services.ledger.waiting.read_pauses()
            pauses = [pause for _, pause in waiting_pauses.values()]
        facts = [
            connection.describe_pause(pause.timestamp, pause.user, pause.reason)
            if pause
            else connection.PAUSE_UNREADABLE
            for pause in pauses
        ]
        if facts:
            message = Message("; ".join(fact.text for fact in facts), text.PAUSE_HINT)
            commands = [format_command("retomar", config_path=services.request.config_path)]
            self._reporter.emit_message(Severity.BLOCK, Subject.PAUSE, message, items=commands)

    def _check_incidents_and_queue(self) -> None:
        self._deferred_events += QueueReview(self._reader, self._services.request.config_path).report_findings()

    def _check_permissions(self) -> None:
        """Each request is authorized as a cycle's would be, and then finds nothing or is refused."""
        if self._reader.bucket_error:
            return
        store, keys = self._services.bucket.store, self._services.bucket.keys
        absent_name = f"situacao-{identity.generate_token()}"
        denials: dict[str, list[str]] = {}

        def run_request(action: str, prefix: str, request: Callable[[str], object], leaf: str = absent_name) -> object:
            try:
                return request(prefix + leaf)
            except StorageError as error:
                if error.status != 403:
                    raise
                denials.setdefault(action, []).append(prefix)
                return None

        requests: list[tuple[str, str, Callable[[str], object]]] = [
            (text.READ_ACTIONS, prefix, read)
            for prefix in (*keys, keys.shared)
            for read in (store.head_object, store.download_object)
        ]
        requests.append(("s3:ListBucket", keys.status, store.find_listed_object))
        requests.append(("s3:DeleteObject", keys.outbound, store.check_delete_permission))
        # A server that ignores Content-MD5 stores the test, and the backend must never see such an object.
        checks_digests = run_request("s3:PutObject", keys.shared, store.check_put_permission, _WRITE_TEST_KEY)
        if checks_digests:
            prefixes = keys.processed, keys.failed, keys.returns, keys.status
            requests += [("s3:PutObject", prefix, store.check_put_permission) for prefix in prefixes]
        elif not denials:
            self._add_note(HealthSubject.PERMISSIONS, text.WRITES_UNTESTED.format(prefix=keys.shared))
        list(self._reader.executor.map(lambda arguments: run_request(*arguments), requests))
        for action, denied_prefixes in sorted(denials.items()):
            message = text.describe_denial(action, sorted(set(denied_prefixes)))
            self._reporter.emit_message(Severity.ERROR, HealthSubject.PERMISSIONS, message)
        if not denials:
            message = text.ALL_PERMISSIONS if checks_digests else text.READ_PERMISSIONS
            self._report_check(HealthSubject.PERMISSIONS, message, is_healthy=True)

    # The machine

    def _check_connection(self) -> None:
        state = CircuitBreaker(self._services.ledger.breaker, self._reporter).state
        if block := state.block:
            message = connection.describe_block(block.kind, block.reason, block.since)
            self._reporter.emit_message(Severity.BLOCK, Subject.CONNECTION, message)
            return
        is_sending_now = state.is_sending and self._is_running
        failure = connection.RUN_INTERRUPTED if state.is_sending and not is_sending_now else state.last_failure
        run_count = state.unconfirmed_run_count - 1 if is_sending_now else state.unconfirmed_run_count
        message = text.describe_connection(failure, max(0, run_count), MAX_UNCONFIRMED_RUNS)
        self._report_check(Subject.CONNECTION, message, is_healthy=not failure)

    def _check_cycles(self) -> None:
        self._check_cycle(HealthSubject.TRANSMISSION_CYCLE, "transmissao")
        if self._services.spool.inbound:
            self._check_cycle(HealthSubject.RECEPTION_CYCLE, "recepcao")

    def _check_cycle(self, subject: str, mode: str) -> None:
        read_entries = functools.partial(self._services.ledger.journal.read_recent_entries, mode)
        good_ends = (item for item in read_entries() if item.event_type == JournalEventType.END and not item.exit_code)
        age = next((clock.get_now() - end.timestamp for end in good_ends), None)
        # A long cycle keeps both kinds waiting, up to its own time limit.
        limit = MAX_CYCLE_AGE + timedelta(
            seconds=self._services.settings.task_timeout_seconds if self._is_running else 0
        )
        if causes := list_last_run_causes(read_entries()):
            self._report_check(subject, text.describe_failed_cycle(age, causes), is_healthy=False)
        else:
            message, is_recent = text.describe_last_cycle(age), age is not None and age <= limit
            self._report_check(subject, message, is_healthy=is_recent, limit=common.format_duration(limit))

    def _check_unfinished_work(self) -> None:
        outbox, remessas = self._services.ledger.outbox, self._services.ledger.remessas
        entry_names, records = set(), list(self._newest_records)
        for path in outbox.list_paths():
            with self._reader.isolate_errors(Subject.OUTBOX):
                if entry := outbox.read_path(path):
                    entry_names.add(entry.name)
        self._report_names(Subject.OUTBOX, entry_names, text.OUTBOX_HINT)
        for path in remessas.list_marked_paths():
            with self._reader.isolate_errors(Subject.LEDGER):
                if record := remessas.read_path(path):
                    records.append(record)
        intent_names = {record.name for record in records if record.is_intent}
        self._report_names(HealthSubject.UNDECIDED_SENDS, intent_names - entry_names, text.UNDECIDED_HINT)

    def _check_outbound(self) -> None:
        names = set(self._services.spool.outbound.list_outbound_names())
        if own_names := set(filter(self._services.ledger.remessas.has_record, names)):
            self._report_names(HealthSubject.OWN_OUTBOUND_FILES, own_names, text.OWN_OUTBOUND_HINT)
        subject = HealthSubject.FOREIGN_OUTBOUND_FILES
        self._report_names(subject, names - own_names, text.FOREIGN_OUTBOUND_HINT, is_cycle_work=False)

    def _check_reception(self) -> None:
        if not (inbound := self._services.spool.inbound):
            self._add_note(Subject.RECEPTION, text.RECEPTION_NOT_CONFIGURED)
            return
        names = [name for name, _ in inbound.list_waiting_files()]
        self._report_names(HealthSubject.WAITING_RETORNOS, names, text.WAITING_HINT)
        if latest := self._services.ledger.retornos.find_latest_record():
            message = text.describe_last_retorno(latest.name, latest.registered_at)
            self._report_check(HealthSubject.LAST_RETORNO, message, is_healthy=True)

    def _check_log(self) -> None:
        log = self._services.spool.log
        file_names = log.list_file_names()
        message = Message(common.describe_log_files(file_names, log.glob, log.directory), common.CHECK_LOG_SETTINGS)
        self._report_check(Subject.LOG, message, is_healthy=bool(file_names))

    def _check_disk(self) -> None:
        """Every volume that the heartbeat watches, under the name of its first directory."""
        volumes: dict[int, tuple[str, Path]] = {}
        for field, directory in self._services.configuration.directories.items():
            volumes.setdefault(files.get_device_id(directory), (text.DIRECTORY_LABELS[field], directory))
        for label, directory in volumes.values():
            free_bytes = files.get_free_bytes(directory)
            subject, message = f"{HealthSubject.DISK} ({label})", text.describe_free_space(free_bytes)
            self._report_check(subject, message, is_healthy=free_bytes >= MIN_FREE_BYTES, limit=text.DISK_LIMIT)
