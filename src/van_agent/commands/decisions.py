"""The operator's decisions. They live in the bucket and take no lock, so they work anywhere, and during a cycle."""

import dataclasses
import functools
from collections.abc import Callable
from datetime import timedelta

from van_agent.bucket.shared_records import Claim
from van_agent.commands.name_lookup import find_name, suggest_names
from van_agent.cycle.connection import CircuitBreaker
from van_agent.cycle.outbound.admission import AdmissionAction, Candidate
from van_agent.cycle.outbound.claims import ClaimLostError, claim_for_outcome
from van_agent.cycle.outbound.holds import record_hold, upload_waiting_records
from van_agent.cycle.outbound.loader import Admitted, CandidateLoader
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.envelope import Envelope, TransferStatus, build_envelope
from van_agent.domain.events import AgentError, ConfigurationError, Message, Severity, StorageError
from van_agent.domain.incidents import (
    DecisionKind,
    Hold,
    IncidentEvent,
    Resolution,
    build_decision,
    is_closed_by,
)
from van_agent.domain.names import find_name_defect, hash_text
from van_agent.messages import decisions as text
from van_agent.messages import details
from van_agent.messages.common import Subject, describe_error
from van_agent.messages.transmission import NAME_DEFECTS
from van_agent.services import Services
from van_agent.system import clock, identity

_LOG_SEARCH_MARGIN = timedelta(days=1)


class RejectedDecisionError(AgentError):
    """The decision cannot be applied, and nothing was changed."""


def _prepare_bucket(services: Services) -> None:
    """Make sure that an agent will see the decision, and that the bucket has whatever this ledger knows."""
    bucket = services.bucket
    if not services.is_bucket_only:
        upload_waiting_records(bucket, services.ledger.waiting, services.machine, services.reporter, archives=False)
    elif not bucket.format_marker.is_present():
        raise ConfigurationError(text.NO_FORMAT_MARKER.fill_template(key=bucket.format_marker.key))


def _find_names(services: Services, is_known: Callable[[str], object], message: Message, consequence: str) -> list[str]:
    """The name that each `--arquivo` stands for. One that `is_known` rejects gets `message`, and suggestions."""
    found_names = []
    for argument in services.request.names:
        with services.reporter.isolate_errors(argument, consequence):
            if name := find_name(argument, services.bucket.keys, is_known):
                found_names.append(name)
            else:
                services.reporter.emit_message(Severity.ERROR, argument, message)
                suggest_names(services, argument)
    return list(dict.fromkeys(found_names))


# pausar and retomar


def pause_transmission(services: Services) -> None:
    reporter, pause_id = services.reporter, identity.generate_token()
    pause = build_decision(DecisionKind.PAUSE, None, services.request.reason)
    is_saved = False
    if services.is_bucket_only:
        _prepare_bucket(services)
    else:
        # The ledger first: it stops this machine at once, and with the bucket down.
        with reporter.isolate_errors(Subject.LEDGER):
            services.ledger.waiting.write_pause(pause_id, pause)
            is_saved = True
        if not services.ledger.lock.was_ever_acquired():
            message = text.NEVER_RAN_HERE.fill_template(directory=services.ledger.directory)
            reporter.emit_message(Severity.WARNING, Subject.LEDGER, message)
    try:
        if not services.configuration.storage:
            raise StorageError(text.NO_BUCKET_SETTINGS)
        services.bucket.pauses.record_event(pause_id, IncidentEvent.OPENED, pause)
    except StorageError as error:
        if not is_saved:
            reporter.emit_error(Subject.PAUSE, error, text.PAUSE_UNCONFIRMED)
            return
        message = text.describe_local_pause(describe_error(error))
        reporter.emit_message(Severity.WARNING, Subject.PAUSE, message, data=pause.to_event_data())
        return
    reporter.emit_message(Severity.OK, Subject.PAUSE, text.PAUSED, data=pause.to_event_data())
    if not services.is_bucket_only:
        _prepare_bucket(services)


def resume_transmission(services: Services) -> None:
    """Closes the pauses that it lists, and so not one made at the same time."""
    _prepare_bucket(services)
    pauses, reporter = services.bucket.pauses, services.reporter
    if not (pause_ids := pauses.list_open_ids()):
        reporter.emit_message(Severity.ERROR, Subject.PAUSE, text.NOT_PAUSED)
        return
    decision = build_decision(DecisionKind.RESUME, None, services.request.reason)
    message = text.RESUMED_UNDER_BLOCK if _is_blocked(services) else text.RESUMED
    for pause_id in pause_ids:
        pauses.record_event(pause_id, IncidentEvent.CLOSED, decision)
    reporter.emit_message(Severity.OK, Subject.PAUSE, message, data=decision.to_event_data())


def _is_blocked(services: Services) -> bool:
    return (
        not services.is_bucket_only and CircuitBreaker(services.ledger.breaker, services.reporter).blocks_transmission
    )


# cancelar


def cancel_remessas(services: Services) -> None:
    """Competes with every cycle for each remessa's claim, which is its commit point."""
    _prepare_bucket(services)
    bucket, reporter = services.bucket, services.reporter
    loader = CandidateLoader(bucket, services.machine)

    def is_known(name: str) -> bool:
        return bool(bucket.remessas.find_queued(name)) or loader.load_history(name, None).has_history

    # Every claim first, since a running cycle is competing for them.
    claimed: list[tuple[Claim, Envelope]] = []
    for name in _find_names(services, is_known, text.NOT_QUEUED, text.CANCELLATION_UNCONFIRMED):
        with reporter.isolate_errors(name, text.CANCELLATION_UNCONFIRMED):
            try:
                claimed.append(_win_claim(services, loader, name))
            except RejectedDecisionError as error:
                reporter.emit_error(name, error)
    for claim, envelope in claimed:
        with reporter.isolate_errors(claim.name, text.CANCELLATION_UNFINISHED):
            _finish_cancellation(services, claim, envelope)


def _win_claim(services: Services, loader: CandidateLoader, name: str) -> tuple[Claim, Envelope]:
    """An earlier cancellation counts as won, so that repeating the command finishes it."""
    bucket = services.bucket
    while True:
        candidate = loader.load_history(name, bucket.remessas.find_queued(name))
        claim = candidate.claim
        if claim and claim.envelope and (candidate.outcome or claim.envelope).is_cancellation:
            return claim, claim.envelope
        if candidate.queued and not (candidate.has_history or find_name_defect(name)):
            candidate = dataclasses.replace(candidate, queued=loader.hash_queued(name, candidate.queued))
        if rejection := _get_rejection_reason(services, candidate):
            raise RejectedDecisionError(rejection)
        if candidate.sha256:
            bucket.content_index.join_index(candidate.sha256, name)
        envelope = build_envelope(name, clock.get_now(), details.describe_cancellation(services.request.reason))
        try:
            return claim_for_outcome(bucket.claims, candidate, envelope, candidate.queued), envelope
        except ClaimLostError:
            if not loader.load_history(name, candidate.queued).claim:
                raise


def _get_rejection_reason(services: Services, candidate: Candidate) -> Message | None:
    name, claim, spool = candidate.name, candidate.claim, services.machine.spool if services.machine else None
    if envelope := candidate.outcome or (claim.envelope if claim else None):
        return text.describe_existing_outcome(envelope.status)
    if claim:
        return text.TOO_LATE_CLAIMED.fill_template(machine=claim.machine)
    if candidate.has_history:
        return text.TOO_LATE_RECORDED
    if not candidate.queued:
        return text.NOT_QUEUED
    if defect := find_name_defect(name):
        return text.UNUSABLE_KEY.fill_template(defect=NAME_DEFECTS[defect])
    if candidate.final_prefixes or (spool and any(spool.take_snapshot([name]).get_traces(name, candidate.sha256))):
        return text.TOO_LATE_TRACED
    lines = spool.log.search_lines(name, modified_since=candidate.queued.modified - _LOG_SEARCH_MARGIN) if spool else ()
    return text.TOO_LATE_TRACED if any(line.is_send for line in lines) else None


def _finish_cancellation(services: Services, claim: Claim, envelope: Envelope) -> None:
    bucket, name = services.bucket, claim.name
    decision = build_decision(DecisionKind.CANCEL, name, services.request.reason)
    if not any(item.kind is DecisionKind.CANCEL for item in bucket.decisions.list_decisions(name)):
        bucket.decisions.append_decision(name, decision)
    bucket.envelopes.publish_envelope(bucket.keys.build_outcome_key(name), envelope)
    for state in bucket.incidents.list_incidents(name):
        if state.is_open_hold:
            bucket.incidents.close_hold(name, state.id, decision)
    if queued := bucket.remessas.find_matching_queued(name, etag=claim.etag, sha256=claim.sha256):
        bucket.remessas.move_queued(queued, TransferStatus.FAILED)
    message = text.CANCELLED_FROM_AFAR if services.is_bucket_only else text.CANCELLED
    services.reporter.emit_message(Severity.OK, name, message, data=decision.to_event_data())


# liberar


def release_remessas(services: Services) -> None:
    """With no names, release each hold whose only reason is age."""
    _prepare_bucket(services)
    bucket, reporter, is_all = services.bucket, services.reporter, not services.request.names
    loader, listing = CandidateLoader(bucket, services.machine), bucket.remessas.list_queue()
    names = set(listing if is_all else _find_names(services, listing.get, text.NOT_QUEUED, text.NOT_APPLIED))
    # Only an object of the same size can be an equal file that the next cycle would admit first.
    sizes = {listing[name].size for name in names}
    held_hashes = set() if is_all else bucket.incidents.list_held_hashes()
    listing = {
        name: item
        for name, item in listing.items()
        if name in names or (item.size in sizes and hash_text(name) not in held_hashes)
    }
    is_stopped = bool(bucket.pauses.list_open_ids()) or _is_blocked(services)
    tasks, release_count = BackgroundTasks(services.executors.background, reporter), 0
    for name, admitted in loader.preview_queue(listing, services.executors.foreground):
        if name not in names:
            continue
        if not isinstance(admitted, Admitted):
            reporter.emit_error(name, admitted, text.NOT_APPLIED)
        elif not is_all and _has_hold_and_history(admitted):
            tasks.add_task(name, functools.partial(_release_tried_name, services, loader, admitted.candidate))
        elif rejection := _get_release_rejection(services, admitted):
            if not is_all or rejection is text.HELD_BY_CONTENT:
                reporter.emit_message(Severity.WARNING if is_all else Severity.ERROR, name, rejection)
        else:
            release_count += 1
            release_hold = functools.partial(_release_hold, services, loader, admitted, is_stopped)
            tasks.add_task(name, release_hold, text.RELEASE_UNCONFIRMED)
    tasks.finish_tasks()
    if is_all and not release_count:
        reporter.emit_message(Severity.ERROR, Subject.QUEUE, text.NONE_HELD_BY_AGE)


def _has_hold_and_history(admitted: Admitted) -> bool:
    """The name has been tried, and its open hold keeps the cycles from dealing with that."""
    candidate, (_, reason, traces) = admitted.candidate, admitted.decision
    is_cancelled = candidate.claim and candidate.claim.envelope and candidate.claim.envelope.is_cancellation
    return bool(candidate.holds.open_ids) and not (isinstance(reason, Hold) or is_cancelled or any(traces))


def _release_tried_name(services: Services, loader: CandidateLoader, candidate: Candidate) -> None:
    """Its history still bars a send, unless it is a claim whose own machine knows that it never used it."""
    name, queued = candidate.name, loader.hash_queued(candidate.name, candidate.queued) if candidate.queued else None
    release = build_decision(DecisionKind.RELEASE, name, services.request.reason)
    release = release.replace_fields(sha256=queued.sha256 if queued else None)
    for hold_id in candidate.holds.open_ids:
        services.bucket.incidents.close_hold(name, hold_id, release)
    services.reporter.emit_message(Severity.WARNING, name, text.RELEASED_WITH_HISTORY, data=release.to_event_data())
    with services.reporter.isolate_errors(name, text.DECISION_NOT_SAVED):
        services.bucket.decisions.append_decision(name, release)


def _get_release_rejection(services: Services, admitted: Admitted) -> Message | None:
    candidate, (action, hold, _) = admitted.candidate, admitted.decision
    if not isinstance(hold, Hold):
        return text.HELD_WITH_HISTORY if candidate.holds.open_ids else text.NOT_HELD
    if action is AdmissionAction.HOLD and services.is_bucket_only:
        return text.HOLD_NOT_RECORDED
    if not services.request.names and admitted.current_reasons.same_content_names:
        return text.HELD_BY_CONTENT
    return None if candidate.sha256 else text.NOT_HELD


def _release_hold(services: Services, loader: CandidateLoader, admitted: Admitted, is_stopped: bool) -> None:
    candidate, (action, reasons, _) = admitted.candidate, admitted.decision
    bucket, name, hold, hold_ids = services.bucket, candidate.name, candidate.holds.last, candidate.holds.open_ids
    if action is AdmissionAction.HOLD and isinstance(reasons, Hold):  # No cycle has seen it yet.
        for earlier_name in admitted.earlier_names:  # They keep the positions that a cycle would give them.
            bucket.content_index.join_index(candidate.get_queued().get_sha256(), earlier_name)
        record_hold(bucket, candidate, reasons, loader.policy)
        hold_ids, _, hold, _ = loader.load_holds(name)
    if not hold or hold.hold != reasons:
        raise RejectedDecisionError(text.HOLD_CHANGED)
    release = build_decision(DecisionKind.RELEASE, name, services.request.reason).replace_fields(
        sha256=candidate.sha256
    )
    closures = [bucket.incidents.close_hold(name, hold_id, release) for hold_id in hold_ids]
    if not (closures and closures[-1]):
        raise RejectedDecisionError(text.HOLD_CHANGED)
    lapses_at = release.timestamp + loader.policy.get_release_lifetime(hold)
    severity, message = Severity.OK, text.describe_release(hold.hold, lapses_at, is_stopped=is_stopped)
    # The release covers that hold's reasons only, and the operator must not count on a payment that will be held.
    if admitted.current_reasons != hold.hold:
        severity, message = Severity.WARNING, text.describe_insufficient_release(admitted.current_reasons)
    services.reporter.emit_message(severity, name, message, data=release.to_event_data())
    with services.reporter.isolate_errors(name, text.DECISION_NOT_SAVED):
        bucket.decisions.append_decision(name, release)


# resolver


def resolve_incidents(services: Services) -> None:
    """Never changes an envelope. With no names, resolve every file for which the result changes something."""
    _prepare_bucket(services)
    bucket, reporter = services.bucket, services.reporter

    def is_known(name: str) -> object:
        return bucket.incidents.list_incidents(name) or (
            not find_name_defect(name) and bucket.envelopes.read_outcome(name)
        )

    if services.request.names:
        names = _find_names(services, is_known, text.NO_INCIDENT, text.NOT_APPLIED)
    elif not (names := _list_unacknowledged_names(services)):
        reporter.emit_message(Severity.ERROR, Subject.INCIDENTS, text.NO_INCIDENT)
    tasks = BackgroundTasks(services.executors.background, reporter)
    for name in names:
        tasks.add_task(name, functools.partial(_resolve_file, services, name))
    tasks.finish_tasks()


def _list_unacknowledged_names(services: Services) -> list[str]:
    """With those whose hold can be closed, since their object has left the queue."""
    bucket = services.bucket
    states, queued_hashes = bucket.incidents.list_incidents(), set(map(hash_text, bucket.remessas.list_queue()))
    open_states = [state for state in states if state.is_open]
    unqueued_holds = {state for state in open_states if state.is_open_hold and state.name_hash not in queued_hashes}
    pending = {state.name_hash: state for state in open_states if not state.is_acknowledged or state in unqueued_holds}
    names, submit = [], services.executors.foreground.submit
    for read in [submit(bucket.incidents.read_incident, state) for state in pending.values()]:
        with services.reporter.isolate_errors(Subject.INCIDENTS):
            names.append(read.result().name)
    return sorted(names)


def _resolve_file(services: Services, name: str) -> None:
    bucket, resolution = services.bucket, services.request.resolution
    states = [state for state in bucket.incidents.list_incidents(name) if state.is_open]
    is_queued = any(state.is_open_hold for state in states) and bucket.remessas.find_queued(name) is not None
    closed = [state for state in states if is_closed_by(state.kind, resolution, is_queued=is_queued)]
    acknowledged, is_answerable = [], False
    if resolution is Resolution.ACKNOWLEDGED:
        acknowledged = [state for state in states if not state.is_acknowledged and state not in closed]
    elif not find_name_defect(name):
        is_answerable = _check_answer(services, name)
    if not (closed or acknowledged or is_answerable):
        is_held = states and resolution is not Resolution.ACKNOWLEDGED
        raise RejectedDecisionError(text.ONLY_HOLD if is_held else text.NO_INCIDENT)
    decision = build_decision(DecisionKind.RESOLVE, name, services.request.reason).replace_fields(
        resolution=resolution, lacks_outcome=None if is_answerable or resolution is Resolution.ACKNOWLEDGED else True
    )
    bucket.decisions.append_decision(name, decision)
    for event, decided_states in ((IncidentEvent.CLOSED, closed), (IncidentEvent.ACKNOWLEDGED, acknowledged)):
        for state in decided_states:
            bucket.incidents.record_event(state, event, decision)
    message = text.describe_resolution(resolution, [item.kind for item in closed], [item.kind for item in acknowledged])
    services.reporter.emit_message(Severity.OK, name, message, data=decision.to_event_data())


def _check_answer(services: Services, name: str) -> bool:
    """Return whether the outcome takes an answer. Raise for a `nao-enviado` that the evidence contradicts."""
    outcome, stored = services.bucket.envelopes.read_outcome(name), services.bucket.claims.read_claim(name)
    if services.request.resolution is Resolution.NOT_SENT:
        is_transmitted = outcome is not None and outcome.status is TransferStatus.SENT
        has_left = is_transmitted or (stored is not None and stored.record.is_in_backup)
        if machine := services.machine:
            sha256 = stored.record.sha256 if stored else None
            traces = machine.spool.take_snapshot([name]).get_traces(name, sha256)
            has_left |= bool(traces.outbound) or traces.shows_send(sha256)
        if has_left:
            raise RejectedDecisionError(text.CONTRARY_EVIDENCE)
    return outcome is not None and outcome.status is not TransferStatus.SENT
