"""The operator's decisions. They take no lock, so they work in the middle of a cycle."""

from collections.abc import Sequence
from datetime import timedelta

from van_agent.bucket.shared_records import Claim
from van_agent.commands.open_incidents import get_hold_keys, list_open_incidents
from van_agent.commands.queue_preview import Admitted, QueuePreview
from van_agent.cycle.connection import CircuitBreaker
from van_agent.cycle.outbound.admission import AdmissionPolicy, Candidate
from van_agent.cycle.outbound.claims import ClaimLostError, ClaimManager
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.domain.envelope import Envelope, TransferStatus, build_envelope
from van_agent.domain.errors import AgentError
from van_agent.domain.events import Message, Severity
from van_agent.domain.incidents import Resolution, is_closed_by
from van_agent.domain.names import find_name_defect
from van_agent.domain.refusals import Hold
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.decisions import DecisionKind, build_decision
from van_agent.ledger.incidents import OpenIncident
from van_agent.messages import decisions as text
from van_agent.messages import details
from van_agent.messages.common import Subject
from van_agent.messages.transmission import NAME_DEFECTS
from van_agent.services import Services
from van_agent.system import clock

_LOG_SEARCH_MARGIN = timedelta(days=1)


class NotCancellableError(AgentError):
    """The remessa may have left, or is not queued. Nothing was changed."""


# pausar and retomar


def pause_transmission(services: Services) -> None:
    ledger, reporter = services.ledger, services.reporter
    decision, was_paused = build_decision(DecisionKind.PAUSE, None, services.request.reason), ledger.pause.is_paused()
    # The pause first: it must hold even if its decision cannot be appended.
    if not was_paused:
        ledger.pause.write_pause(decision)
    message = text.ALREADY_PAUSED if was_paused else text.PAUSED
    reporter.emit_message(Severity.OK, Subject.PAUSE, message, data=decision.to_event_data())
    if not ledger.lock.was_ever_acquired():
        message = text.NEVER_RAN_HERE.fill_template(directory=ledger.directory)
        reporter.emit_message(Severity.WARNING, Subject.LEDGER, message)
    with reporter.isolate_errors(Subject.PAUSE, text.DECISION_NOT_SAVED):
        ledger.decisions.append_decision(decision)


def resume_transmission(services: Services) -> None:
    ledger, reporter = services.ledger, services.reporter
    if not ledger.pause.is_paused():
        reporter.emit_message(Severity.ERROR, Subject.PAUSE, text.NOT_PAUSED)
        return
    message = text.RESUMED_UNDER_BLOCK if _is_blocked(services) else text.RESUMED
    decision = build_decision(DecisionKind.RESUME, None, services.request.reason)
    ledger.decisions.append_decision(decision)
    ledger.pause.delete_pause()
    reporter.emit_message(Severity.OK, Subject.PAUSE, message, data=decision.to_event_data())


def _is_blocked(services: Services) -> bool:
    return CircuitBreaker(services.ledger.breaker, services.reporter).blocks_transmission


# cancelar


def cancel_remessas(services: Services) -> None:
    """Competes with every cycle for each remessa's claim, which is its commit point."""
    ledger, reporter = services.ledger, services.reporter
    # Every claim first, since a running cycle is competing for them.
    claimed: list[tuple[Claim, Envelope]] = []
    for name in services.request.names:
        with reporter.isolate_errors(name, text.CANCELLATION_UNCONFIRMED):
            try:
                claimed.append(_win_claim(services, name))
            except NotCancellableError as error:
                reporter.emit_error(name, error)
    open_incidents = list_open_incidents(ledger.incidents, reporter) if claimed else {}
    for claim, envelope in claimed:
        decision = build_decision(DecisionKind.CANCEL, claim.name, services.request.reason)
        with reporter.isolate_errors(claim.name, text.DECISION_NOT_SAVED):
            if not any(item.kind is DecisionKind.CANCEL for item in ledger.decisions.list_decisions(claim.name)):
                closed_keys = get_hold_keys(open_incidents, claim.name)
                ledger.incidents.record_decision(decision.replace_fields(closed_keys=closed_keys))
        with reporter.isolate_errors(claim.name, text.CANCELLATION_UNPUBLISHED):
            _publish_cancellation(services, claim, envelope)
            reporter.emit_message(Severity.OK, claim.name, text.CANCELLED, data=decision.to_event_data())


def _win_claim(services: Services, name: str) -> tuple[Claim, Envelope]:
    """An earlier cancellation counts as won, so that repeating the command finishes it."""
    ledger, bucket = services.ledger, services.bucket
    loader, claims = CandidateLoader(services.settings, ledger, bucket), ClaimManager(bucket.claims, ledger.remessas)
    while True:
        candidate = loader.load_history(name, bucket.remessas.find_queued(name))
        claim = candidate.claim
        if claim and claim.envelope and (candidate.outcome or claim.envelope).is_cancellation:
            return claim, claim.envelope
        if rejection := _get_rejection_reason(services, candidate):
            raise NotCancellableError(rejection)
        envelope = build_envelope(name, clock.get_now(), details.describe_cancellation(services.request.reason))
        try:
            return claims.claim_for_outcome(candidate, envelope, candidate.queued), envelope
        except ClaimLostError:
            if not loader.load_history(name, candidate.queued).claim:
                raise


def _get_rejection_reason(services: Services, candidate: Candidate) -> Message | None:
    name, claim, spool = candidate.name, candidate.claim, services.spool
    if envelope := candidate.outcome or (claim.envelope if claim else None):
        return text.describe_existing_outcome(envelope.status)
    if claim:
        return text.TOO_LATE_CLAIMED.fill_template(machine=claim.machine)
    if candidate.has_history:
        return text.TOO_LATE_RECORDED
    if defect := find_name_defect(name):
        return text.UNUSABLE_KEY.fill_template(defect=NAME_DEFECTS[defect]) if candidate.queued else text.NOT_QUEUED
    if candidate.final_prefixes or any(spool.take_snapshot([name]).get_traces(name)):
        return text.TOO_LATE_TRACED
    if not candidate.queued:
        return text.NOT_QUEUED
    lines = spool.log.search_lines(name, modified_since=candidate.queued.modified - _LOG_SEARCH_MARGIN)
    return text.TOO_LATE_TRACED if any(line.is_send for line in lines) else None


def _publish_cancellation(services: Services, claim: Claim, envelope: Envelope) -> None:
    bucket = services.bucket
    bucket.envelopes.publish_envelope(bucket.keys.build_outcome_key(claim.name), envelope)
    if queued := bucket.remessas.find_matching_queued(claim.name, etag=claim.etag, sha256=claim.sha256):
        bucket.remessas.move_queued(queued, TransferStatus.FAILED)


# liberar


def release_remessas(services: Services) -> None:
    """With no names, release the age hold of every queued remessa, and no content hold."""
    names, reporter = services.request.names, services.reporter
    listing = _find_queued(services) if names else services.bucket.remessas.list_queue()
    open_incidents, release_count = list_open_incidents(services.ledger.incidents, reporter), 0
    for name, result in QueuePreview(services).preview_queue(listing):
        with reporter.isolate_errors(name, text.NOT_APPLIED):
            if not isinstance(result, Admitted):
                raise result
            hold = result.decision.reason if isinstance(result.decision.reason, Hold) else Hold()
            remaining = Hold() if names else Hold(same_content_names=hold.same_content_names)
            if hold != remaining:
                closed_keys = () if remaining.is_active else get_hold_keys(open_incidents, name)
                _record_release(services, result.candidate, hold, remaining, closed_keys)
                release_count += 1
            elif names:
                reporter.emit_message(Severity.ERROR, name, text.NOT_HELD)
    if not (names or release_count):
        reporter.emit_message(Severity.ERROR, Subject.QUEUE, text.NONE_HELD_BY_AGE)


def _find_queued(services: Services) -> dict[str, ObjectMetadata]:
    listing = {}
    for name in services.request.names:
        with services.reporter.isolate_errors(name, text.NOT_APPLIED):
            if queued := services.bucket.remessas.find_queued(name):
                listing[name] = queued
            else:
                services.reporter.emit_message(Severity.ERROR, name, text.NOT_QUEUED)
    return listing


def _record_release(
    services: Services, candidate: Candidate, hold: Hold, remaining: Hold, closed_keys: tuple[str, ...]
) -> None:
    is_stopped = services.ledger.pause.is_paused() or _is_blocked(services)
    decision = build_decision(DecisionKind.RELEASE, candidate.name, services.request.reason).replace_fields(
        sha256=candidate.get_queued().sha256,
        covers_age=hold.is_too_old,
        covered_names=() if remaining.is_active else hold.same_content_names,
        closed_keys=closed_keys,
    )
    services.ledger.incidents.record_decision(decision)
    lapses_at = decision.timestamp + AdmissionPolicy.from_settings(services.settings).release_lifetime
    message = text.describe_release(hold, remaining, lapses_at, is_stopped=is_stopped)
    severity = Severity.WARNING if remaining.is_active else Severity.OK
    services.reporter.emit_message(severity, candidate.name, message, data=decision.to_event_data())


# resolver


def resolve_incidents(services: Services) -> None:
    """Never changes an envelope. With no names, resolve every file for which the result changes something."""
    reporter = services.reporter
    open_incidents = list_open_incidents(services.ledger.incidents, reporter)
    # The command line drops the spaces around a name, and an unusable key may have some.
    exact_names = {name.strip(): name for name in open_incidents} | {name: name for name in open_incidents}
    names = [exact_names.get(name, name) for name in services.request.names] or [
        name for name, items in open_incidents.items() if not all(item.is_acknowledged for item in items)
    ]
    if not names:
        reporter.emit_message(Severity.ERROR, Subject.INCIDENTS, text.NO_INCIDENT)
    for name in names:
        with reporter.isolate_errors(name):
            _resolve_file(services, name, open_incidents.get(name, []))


def _resolve_file(services: Services, name: str, items: Sequence[OpenIncident]) -> None:
    resolution = services.request.resolution
    closed = [item.incident for item in items if is_closed_by(item.incident.kind, resolution)]
    unacknowledged = [item.incident for item in items if not item.is_acknowledged and item.incident not in closed]
    acknowledged = unacknowledged if resolution is Resolution.ACKNOWLEDGED else []
    if not (closed or acknowledged):
        raise AgentError(text.ONLY_HOLD if items and resolution is not Resolution.ACKNOWLEDGED else text.NO_INCIDENT)
    if resolution is Resolution.NOT_SENT:
        traces = services.spool.take_snapshot([name]).get_traces(name)
        if entries := [*traces.backup, *traces.outbound]:
            raise AgentError(text.CONTRARY_EVIDENCE.fill_template(entry=entries[0]))
    decision = build_decision(DecisionKind.RESOLVE, name, services.request.reason).replace_fields(
        resolution=resolution,
        closed_keys=tuple(incident.key for incident in closed),
        acknowledged_keys=tuple(incident.key for incident in acknowledged),
    )
    services.ledger.incidents.record_decision(decision)
    message = text.describe_resolution(resolution, [item.kind for item in closed], [item.kind for item in acknowledged])
    services.reporter.emit_message(Severity.OK, name, message, data=decision.to_event_data())
