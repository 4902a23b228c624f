"""The part of `situacao` that is about files: the open incidents and the queue, grouped by what a person must do."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from van_agent.commands.file_state import OpenIncident, StateReader
from van_agent.cycle.outbound.admission import AdmissionAction
from van_agent.cycle.outbound.loader import Admitted
from van_agent.domain.envelope import RefusalReason
from van_agent.domain.events import Event, Severity
from van_agent.domain.incidents import Hold, IncidentKind
from van_agent.domain.names import NameDefect
from van_agent.messages import connection, details, incidents, transmission
from van_agent.messages import health as text
from van_agent.messages.common import Subject, format_duration
from van_agent.messages.incidents import Advice
from van_agent.system import clock

MAX_QUEUE_WAIT = timedelta(minutes=30)


class _Finding(NamedTuple):
    advice: Advice
    name: str
    # What sets this file apart from the others with the same advice.
    note: str
    # Only an incident has any.
    data: Mapping[str, object] = {}


class QueueReview:
    def __init__(self, reader: StateReader, config_path: Path | None) -> None:
        self._reader, self._config_path = reader, config_path

    def report_findings(self) -> list[Event]:
        """Return the results that need nobody, unreported."""
        reader, gap_count = self._reader, len(self._reader.gaps)
        open_incidents = reader.list_open_incidents()
        passes = []
        if not (open_incidents or reader.bucket_error or len(reader.gaps) > gap_count):
            passes.append(Event(Severity.OK, Subject.INCIDENTS, text.NO_INCIDENTS))
        urgency_order = list(incidents.DESCRIPTIONS)
        open_incidents.sort(key=lambda item: urgency_order.index(item.incident.kind))
        self._emit_groups(Severity.ATTENTION, list(map(self._describe_incident, open_incidents)))

        findings, waiting = [], []
        for admitted in filter(None, reader.read_queue(open_incidents).values()):
            if finding := self._describe_admission(admitted):
                findings.append(finding)
            elif admitted.candidate.queued and admitted.decision.action is not AdmissionAction.AWAIT_RELEASE:
                waiting.append(admitted)
        self._emit_groups(Severity.WARNING, findings)
        return passes if reader.bucket_error else passes + self._report_queue(waiting)

    def _emit_groups(self, severity: Severity, findings: Sequence[_Finding]) -> None:
        groups: dict[Advice, list[_Finding]] = {}
        for finding in findings:
            groups.setdefault(finding.advice, []).append(finding)
        for advice, group in groups.items():
            parts = [
                self._build_event(severity, advice, [name])._replace(
                    subject=name, text=f"{advice.title}: {advice.text} ({note})", data=data
                )
                for _, name, note, data in group
            ]
            summary = self._build_event(severity, advice, [finding.name for finding in group])
            names = [f"{finding.name} ({finding.note})" for finding in group]
            self._reader.reporter.emit_event(summary._replace(parts=parts, names=names))

    def _build_event(self, severity: Severity, advice: Advice, names: Sequence[str]) -> Event:
        hint, commands = advice.describe_next_step(list(dict.fromkeys(names)), self._config_path)
        return Event(severity, f"{advice.title} ({len(names)})", advice.text, hint, items=commands)

    def _describe_incident(self, item: OpenIncident) -> _Finding:
        (incident, is_acknowledged), now = item, clock.get_now()
        advice, cause = incidents.get_advice(incident.kind), incidents.extract_cause(incident.kind, incident.detail)
        queued = None
        if incident.kind is IncidentKind.HOLD:
            advice, cause = _get_hold_advice(incident.hold), transmission.describe_hold_reasons(incident.hold)
            if not ((queued := self._reader.listing.get(incident.name)) or self._reader.bucket_error):
                advice = incidents.HOLD_LEFT_QUEUE
        note = text.describe_incident(now - incident.timestamp, cause, is_acknowledged=is_acknowledged)
        if queued and advice is incidents.AGE_HOLD:  # There may be hundreds, and each must fit one line.
            note = text.describe_queue_age(now - queued.modified)
        opened_at = clock.format_iso(incident.timestamp)
        data = {"ocorrencia": incident.kind, "abertaEm": opened_at, "ciente": is_acknowledged}
        return _Finding(advice, incident.name, note, data)

    def _describe_admission(self, admitted: Admitted) -> _Finding | None:
        """For a queued name that the next cycle will not send, and that no open hold accounts for."""
        name, queued, claim = admitted.candidate.name, admitted.candidate.queued, admitted.candidate.claim
        match admitted.decision:
            case (AdmissionAction.HOLD, Hold() as hold, _):
                advice = _get_hold_advice(hold)._replace(title=text.WILL_BE_HELD)
                return _Finding(advice, name, transmission.describe_hold_reasons(hold))
            case (_, RefusalReason() as refusal, _) if queued:
                reason = details.describe_refusal_reason(
                    refusal, name, queued.size, self._reader.policy.max_name_length
                )
                return _Finding(text.WILL_BE_REFUSED, name, reason.removesuffix("."))
            case (_, NameDefect() as defect, _):
                return _Finding(text.WILL_NOT_BE_SENT, name, transmission.NAME_DEFECTS[defect])
            case (AdmissionAction.PUBLISH_DUPLICATE, _, _):
                return _Finding(text.WILL_NOT_BE_SENT, name, text.ALREADY_HAS_OUTCOME)
            case (AdmissionAction.REVIEW_UNRECORDED_TRACES, _, _):
                return _Finding(text.WILL_NOT_BE_SENT, name, text.HAS_UNRECORDED_TRACES)
            # Seen from the bucket alone, every send in progress has another machine's claim.
            case (AdmissionAction.AWAIT_FOREIGN_CLAIM | AdmissionAction.REVIEW_EXPIRED_CLAIM, _, _) if claim and (
                self._reader.machine or clock.get_now() - claim.registered_at > MAX_QUEUE_WAIT
            ):
                return _Finding(text.CLAIMED_ELSEWHERE, name, text.describe_claim(claim.machine, claim.registered_at))
        return None

    def _report_queue(self, waiting: Sequence[Admitted]) -> list[Event]:
        """Treasury may pay this list by other means, so a file that may have left must not pass for a waiting one."""
        names, longest_wait = [], timedelta()
        for candidate in (admitted.candidate for admitted in waiting):
            # A released remessa has been waiting only since its release.
            since, release = candidate.get_queued().modified, candidate.holds.release
            wait = clock.get_now() - (max(since, release.timestamp) if release else since)
            names.append(connection.describe_queued(candidate.name, wait, was_attempted=candidate.has_history))
            longest_wait = max(longest_wait, wait)
        fact, limit = text.describe_queue(len(self._reader.listing), len(waiting)), format_duration(MAX_QUEUE_WAIT)
        if longest_wait > MAX_QUEUE_WAIT:
            self._reader.reporter.emit_event(
                Event(Severity.WARNING, Subject.QUEUE, fact, text.QUEUE_HINT, limit, names=names)
            )
            return []
        return [Event(Severity.OK, Subject.QUEUE, fact, names=names)]


def _get_hold_advice(hold: Hold) -> Advice:
    return incidents.CONTENT_HOLD if hold.same_content_names else incidents.AGE_HOLD
