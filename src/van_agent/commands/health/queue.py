"""The checks of the bucket and of the open incidents."""

from datetime import timedelta

from van_agent.commands.health.results import Check, report_check
from van_agent.commands.open_incidents import OpenIncident, list_open_incidents
from van_agent.commands.queue_preview import QueuePreview
from van_agent.cycle.outbound.admission import AdmissionAction
from van_agent.cycle.outbound.loader import Admitted
from van_agent.domain.events import Message, Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.names import NameDefect
from van_agent.domain.refusals import Hold, RefusalReason
from van_agent.domain.storage import ObjectMetadata
from van_agent.messages import connection, details, incidents, transmission
from van_agent.messages import health as text
from van_agent.messages.common import Subject, format_duration
from van_agent.messages.health import HealthSubject
from van_agent.services import Services
from van_agent.system import clock, identity

MAX_QUEUE_WAIT = timedelta(minutes=30)


class QueueHealth:
    def __init__(self, services: Services) -> None:
        self.config_path, self.reporter = services.request.config_path, services.reporter
        self.keys, self.store, self.objects = services.bucket.keys, services.bucket.store, services.bucket.remessas
        self.incidents, self.executor = services.bucket.incidents, services.executors.foreground
        self.preview = QueuePreview(services)
        self.policy = self.preview.policy
        # None until the queue has been listed.
        self._listing: dict[str, ObjectMetadata] | None = None
        self._open_incidents: dict[str, list[OpenIncident]] = {}

    def list_checks(self) -> list[Check]:
        return [
            (Subject.INCIDENTS, self._load_incidents),
            (Subject.QUEUE, self._check_queue),
            (HealthSubject.LOOKUPS, self._check_lookups),
            (Subject.INCIDENTS, self._check_incidents),
        ]

    def _load_incidents(self) -> None:
        self._open_incidents = list_open_incidents(self.incidents, self.reporter)

    def _check_queue(self) -> None:
        self._listing, now = self.objects.list_queue(), clock.get_now()
        held_count, oldest, oldest_age = 0, None, timedelta()
        for name, result in self.preview.preview_queue(self._listing):
            if not isinstance(result, Admitted):
                self.reporter.emit_error(name, result, text.ADMISSION_FAILED)
                continue
            self._report_admission(result)
            if isinstance(result.decision.reason, Hold):
                held_count += 1
            elif not oldest:
                oldest_age = now - self._listing[name].modified
                oldest = connection.describe_queued(name, oldest_age, was_attempted=result.candidate.has_history)
        message, limit = text.describe_queue(len(self._listing), held_count, oldest), format_duration(MAX_QUEUE_WAIT)
        report_check(self.reporter, Subject.QUEUE, message, is_healthy=oldest_age <= MAX_QUEUE_WAIT, limit=limit)

    def _report_admission(self, admitted: Admitted) -> None:
        """Flag a queued name that the next cycle will not send."""
        name, queued, claim = admitted.candidate.name, admitted.candidate.queued, admitted.candidate.claim
        message: Message
        commands = []
        match admitted.decision:
            case (AdmissionAction.HOLD, Hold() as hold, _):
                message = transmission.describe_hold(hold)
                commands = incidents.list_closing_commands(IncidentKind.HOLD, name, self.config_path)
            case (_, RefusalReason() as refusal, _) if queued:
                reason = details.describe_refusal_reason(refusal, name, queued.size, self.policy.max_name_length)
                message = text.WILL_BE_REFUSED.fill_template(reason=reason)
            case (_, NameDefect() as defect, _):
                message = text.WILL_NOT_BE_SENT.fill_template(reason=transmission.NAME_DEFECTS[defect])
            case (AdmissionAction.PUBLISH_DUPLICATE, _, _):
                message = text.WILL_NOT_BE_SENT.fill_template(reason=text.ALREADY_HAS_OUTCOME)
            case (AdmissionAction.REVIEW_UNRECORDED_TRACES, _, _):
                message = text.WILL_NOT_BE_SENT.fill_template(reason=text.HAS_UNRECORDED_TRACES)
            case (AdmissionAction.AWAIT_FOREIGN_CLAIM | AdmissionAction.REVIEW_EXPIRED_CLAIM, _, _) if claim:
                message = transmission.describe_foreign_claim(
                    claim.machine, claim.registered_at, self.policy.claim_timeout
                )
            case _:
                return
        self.reporter.emit_message(Severity.WARNING, name, message, items=commands)

    def _check_lookups(self) -> None:
        """A key that does not exist must answer 404, or the cycles cannot tell a new name from an old one."""
        if self._listing is None:  # A bucket that does not exist answers 404 too.
            self.reporter.emit_message(Severity.INFO, HealthSubject.LOOKUPS, text.LOOKUPS_SKIPPED)
            return
        absent_name = f"situacao-{identity.generate_token()}"
        list(self.executor.map(self.store.head_object, [prefix + absent_name for prefix in self.keys]))
        message = text.LOOKUPS_WORK.fill_template(prefixes=", ".join(self.keys))
        self.reporter.emit_message(Severity.OK, HealthSubject.LOOKUPS, message)

    def _check_incidents(self) -> None:
        now, count = clock.get_now(), 0
        for name, items in self._open_incidents.items():
            for incident, is_acknowledged in items:
                count += 1
                kind, age = incident.kind, now - incident.timestamp
                message = incidents.describe_open_incident(kind, age, incident.detail, is_acknowledged=is_acknowledged)
                data = {"ocorrencia": kind, "abertaEm": clock.format_iso(incident.timestamp), "ciente": is_acknowledged}
                commands = incidents.list_closing_commands(kind, name, self.config_path)
                self.reporter.emit_message(Severity.ATTENTION, name, message, data=data, items=commands)
        if not count:
            self.reporter.emit_message(Severity.OK, Subject.INCIDENTS, text.NO_INCIDENTS)
