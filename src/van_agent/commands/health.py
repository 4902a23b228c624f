"""`situacao`: what needs a person, most urgent first, and then the checks that passed. It changes nothing."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from van_agent.commands.alerts import MAX_CYCLE_AGE, MIN_FREE_BYTES, list_last_run_causes
from van_agent.commands.file_state import OpenIncident, StateReader
from van_agent.commands.history import check_name_rules
from van_agent.cycle.connection import CircuitBreaker
from van_agent.cycle.outbound.admission import AdmissionAction, Candidate
from van_agent.cycle.outbound.loader import Admitted
from van_agent.domain.breaker_rules import MAX_UNCONFIRMED_RUNS
from van_agent.domain.envelope import RefusalReason
from van_agent.domain.events import Event, Message, Severity, StorageError
from van_agent.domain.incidents import Hold, IncidentKind
from van_agent.ledger.journal import JournalEventType
from van_agent.ledger.repository import RemessaRecord
from van_agent.messages import common, connection, incidents, inspection, transmission
from van_agent.messages import health as text
from van_agent.messages.common import Subject, format_duration, format_list
from van_agent.services import Services
from van_agent.system import clock, files, identity

_WRITE_TEST_KEY = "teste-de-gravacao"
_MAX_QUEUE_WAIT = timedelta(minutes=30)
_UNSENDABLE_REASONS = {
    AdmissionAction.PUBLISH_DUPLICATE: text.ALREADY_HAS_OUTCOME,
    AdmissionAction.REVIEW_UNRECORDED_TRACES: text.HAS_UNRECORDED_TRACES,
}


class _Finding(NamedTuple):
    advice: incidents.Advice
    name: str
    # What sets this file apart from the others with the same advice.
    note: str
    # Only an incident has any.
    data: Mapping[str, object] = {}


def check_health(services: Services) -> None:
    _HealthCheck(services).run_checks()


class _HealthCheck:
    def __init__(self, services: Services) -> None:
        self._services, self._reporter, self._reader = services, services.reporter, StateReader(services)
        self._bucket_name = services.configuration.storage.bucket if services.configuration.storage else ""
        # The notes and the checks that passed, which are shown last.
        self._deferred_events: list[Event] = []

    def run_checks(self) -> None:
        checks: dict[str, Callable[[], None]] = {
            Subject.CONNECTION: self._check_connection,
            Subject.BUCKET: self._check_bucket,
            Subject.PAUSE: self._check_pause,
            Subject.QUEUE: self._check_incidents_and_queue,
            text.PERMISSIONS: self._check_permissions,
            Subject.JOURNAL: self._check_cycles,
            Subject.OUTBOX: self._check_unfinished_work,
            Subject.OUTBOUND: self._check_outbound,
            Subject.INBOUND: self._check_inbound,
            Subject.LOG: self._check_log,
            text.DISK: self._check_disk,
            Subject.LEDGER: lambda: check_name_rules(self._services),
        }
        for subject in (Subject.BUCKET, Subject.PAUSE, Subject.QUEUE) if self._services.is_bucket_only else checks:
            with self._reporter.isolate_errors(subject):
                checks[subject]()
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

    def _report_check(
        self, subject: str, message: Message, *, is_healthy: bool = True, limit: str = "", names: Sequence[str] = ()
    ) -> None:
        if is_healthy:
            self._deferred_events.append(Event(Severity.OK, subject, message.text, limit=limit, names=names))
        else:
            self._reporter.emit_event(Event(Severity.WARNING, subject, *message, limit=limit, names=names))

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
            self._reporter.emit_message(Severity.WARNING, Subject.BUCKET, text.BUCKET_DOWN.fill_template(bucket=name))
        elif (newest_name := self._find_newest_published()) and not bucket.envelopes.get_publication_time(newest_name):
            message = text.WRONG_BUCKET.fill_template(bucket=name, key=bucket.keys.build_outcome_key(newest_name))
            self._reporter.emit_message(Severity.ERROR, Subject.BUCKET, message)
        else:
            self._report_check(Subject.BUCKET, Message(name))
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
        commands = [incidents.format_command("retomar", config_path=services.request.config_path)]
        for pause in pauses:
            fact, _ = connection.PAUSE_UNREADABLE
            if pause:
                fact, _ = connection.describe_pause(pause.timestamp, pause.user, pause.reason)
            self._reporter.emit_message(Severity.BLOCK, Subject.PAUSE, Message(fact, text.PAUSE_HINT), items=commands)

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
            self._add_note(text.PERMISSIONS, text.WRITES_UNTESTED.format(prefix=keys.shared))
        list(self._reader.executor.map(lambda arguments: run_request(*arguments), requests))
        for action, denied_prefixes in sorted(denials.items()):
            message = text.DENIED.fill_template(action=action, prefixes=", ".join(sorted(set(denied_prefixes))))
            self._reporter.emit_message(Severity.ERROR, text.PERMISSIONS, message)
        if not denials:
            self._report_check(text.PERMISSIONS, text.NO_DENIAL)

    # The incidents and the queue

    def _check_incidents_and_queue(self) -> None:
        reader, gap_count = self._reader, len(self._reader.gaps)
        open_incidents = reader.list_open_incidents()
        if not (open_incidents or reader.bucket_error or len(reader.gaps) > gap_count):
            self._report_check(Subject.INCIDENTS, text.NO_INCIDENTS)
        urgency_order = list(incidents.DESCRIPTIONS)
        open_incidents.sort(key=lambda item: urgency_order.index(item.incident.kind))
        self._report_findings(Severity.ATTENTION, map(self._describe_incident, open_incidents))

        findings, waiting = [], []
        for admitted in filter(None, reader.read_queue(open_incidents).values()):
            if admitted.candidate.queued and admitted.decision.action is not AdmissionAction.AWAIT_RELEASE:
                if finding := self._describe_admission(admitted):
                    findings.append(finding)
                else:
                    waiting.append(admitted.candidate)
        self._report_findings(Severity.WARNING, findings)
        if not reader.bucket_error:
            self._check_waiting(waiting)

    def _report_findings(self, severity: Severity, findings: Iterable[_Finding]) -> None:
        """One event for each advice, with one part for each file."""
        groups: dict[incidents.Advice, list[_Finding]] = {}
        for finding in findings:
            groups.setdefault(finding.advice, []).append(finding)
        for advice, group in groups.items():
            parts, config_path = [], self._services.request.config_path
            for _, name, note, data in group:
                hint, commands = advice.describe_next_step({name}, config_path)
                fact = f"{advice.title}: {advice.text} ({note})"
                parts.append(Event(severity, name, fact, hint, data=data, items=commands))
            hint, commands = advice.describe_next_step({finding.name for finding in group}, config_path)
            summary = Event(severity, f"{advice.title} ({len(group)})", advice.text, hint, items=commands, parts=parts)
            self._reporter.emit_event(summary._replace(names=[f"{name} ({note})" for _, name, note, _ in group]))

    def _describe_incident(self, item: OpenIncident) -> _Finding:
        (incident, is_acknowledged), now = item, clock.get_now()
        advice, cause = incidents.get_advice(incident.kind), incidents.extract_cause(incident.kind, incident.detail)
        queued = self._reader.listing.get(incident.name)
        if incident.kind is IncidentKind.HOLD:
            has_left_queue = not (queued or self._reader.bucket_error)
            advice = incidents.HOLD_LEFT_QUEUE if has_left_queue else incidents.get_hold_advice(incident.hold)
            cause = transmission.describe_hold_reasons(incident.hold)
        facts = [text.INCIDENT_AGE.format(age=format_duration(now - incident.timestamp)), cause]
        if queued and advice is incidents.AGE_HOLD:  # There may be hundreds, and each must fit one line.
            facts = [text.QUEUE_AGE.format(age=format_duration(now - queued.modified))]
        if is_acknowledged:
            facts.insert(1, text.ACKNOWLEDGED)
        opened_at = clock.format_iso(incident.timestamp)
        data = {"ocorrencia": incident.kind, "abertaEm": opened_at, "ciente": is_acknowledged}
        return _Finding(advice, incident.name, "; ".join(filter(None, facts)), data)

    def _describe_admission(self, admitted: Admitted) -> _Finding | None:
        """Return None if the name only waits for its turn."""
        candidate, (action, reason, _) = admitted.candidate, admitted.decision
        name, claim, max_length = candidate.name, candidate.claim, self._reader.policy.max_name_length
        note = inspection.describe_admission(reason, name, candidate.get_queued().size, max_length).removesuffix(".")
        if isinstance(reason, Hold):
            return _Finding(incidents.get_hold_advice(reason)._replace(title=text.WILL_BE_HELD), name, note)
        if isinstance(reason, RefusalReason):
            return _Finding(text.WILL_BE_REFUSED, name, note)
        if note := note or _UNSENDABLE_REASONS.get(action, ""):
            return _Finding(text.WILL_NOT_BE_SENT, name, note)
        is_foreign = action in (AdmissionAction.AWAIT_FOREIGN_CLAIM, AdmissionAction.REVIEW_EXPIRED_CLAIM)
        # Seen from the bucket alone, every send in progress has another machine's claim.
        if claim and is_foreign and (self._reader.machine or clock.get_now() - claim.registered_at > _MAX_QUEUE_WAIT):
            note = text.CLAIM.format(machine=claim.machine, time=common.format_local_time(claim.registered_at))
            return _Finding(text.CLAIMED_ELSEWHERE, name, note)
        return None

    def _check_waiting(self, waiting: Sequence[Candidate]) -> None:
        """Treasury may pay this list by other means, so a file that may have left must not pass for a waiting one."""
        names, longest_wait = [], timedelta()
        for candidate in waiting:
            # A released remessa has been waiting only since its release.
            since, release = candidate.get_queued().modified, candidate.holds.release
            wait = clock.get_now() - (max(since, release.timestamp) if release else since)
            names.append(connection.describe_queued(candidate.name, wait, was_attempted=candidate.has_history))
            longest_wait = max(longest_wait, wait)
        message = text.describe_queue(len(self._reader.listing), len(waiting))
        limit = format_duration(_MAX_QUEUE_WAIT) if waiting else ""
        self._report_check(Subject.QUEUE, message, is_healthy=longest_wait <= _MAX_QUEUE_WAIT, limit=limit, names=names)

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
        self._check_cycle(text.TRANSMISSION_CYCLE, "transmissao")
        if self._services.spool.inbound:
            self._check_cycle(text.RECEPTION_CYCLE, "recepcao")

    def _check_cycle(self, subject: str, mode: str) -> None:
        read_entries = functools.partial(self._services.ledger.journal.read_recent_entries, mode)
        good_ends = (item for item in read_entries() if item.event_type == JournalEventType.END and not item.exit_code)
        age = next((clock.get_now() - end.timestamp for end in good_ends), None)
        # A long cycle keeps both kinds waiting, up to its own time limit.
        extra_seconds = self._services.settings.task_timeout_seconds if self._is_running else 0
        limit = MAX_CYCLE_AGE + timedelta(seconds=extra_seconds)
        causes = list_last_run_causes(read_entries())
        message, is_healthy = text.describe_cycle(age, causes), not causes and age is not None and age <= limit
        self._report_check(subject, message, is_healthy=is_healthy, limit="" if causes else format_duration(limit))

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
        self._report_names(text.UNDECIDED_SENDS, intent_names - entry_names, text.UNDECIDED_HINT)

    def _check_outbound(self) -> None:
        names = set(self._services.spool.outbound.list_outbound_names())
        if own_names := set(filter(self._services.ledger.remessas.has_record, names)):
            self._report_names(text.OWN_OUTBOUND_FILES, own_names, text.OWN_OUTBOUND_HINT)
        subject = text.FOREIGN_OUTBOUND_FILES
        self._report_names(subject, names - own_names, text.FOREIGN_OUTBOUND_HINT, is_cycle_work=False)

    def _check_inbound(self) -> None:
        if inbound := self._services.spool.inbound:
            names = [name for name, _ in inbound.list_waiting_files()]
            self._report_names(text.WAITING_RETORNOS, names, text.WAITING_HINT)
        else:
            self._add_note(Subject.RECEPTION, text.RECEPTION_NOT_CONFIGURED)

    def _check_log(self) -> None:
        log = self._services.spool.log
        file_names = log.list_file_names()
        message = Message(common.describe_log_files(file_names, log.glob, log.directory), common.CHECK_LOG_SETTINGS)
        self._report_check(Subject.LOG, message, is_healthy=bool(file_names))

    def _check_disk(self) -> None:
        directories = self._services.configuration.directories.values()
        free_bytes, directory = min((files.get_free_bytes(directory), directory) for directory in directories)
        message = text.describe_free_space(free_bytes, directory)
        self._report_check(text.DISK, message, is_healthy=free_bytes >= MIN_FREE_BYTES, limit=text.DISK_LIMIT)
