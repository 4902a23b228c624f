"""Admission: a pure function from the facts about a name to what must be done with it."""

import enum
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from van_agent.cycle.outbound.candidate import AdmissionPolicy, Candidate
from van_agent.cycle.outbound.holds import compute_hold
from van_agent.domain.evidence import SpoolTraces
from van_agent.domain.names import NameDefect, find_name_defect
from van_agent.domain.refusals import Hold, RefusalReason


class AdmissionAction(enum.Enum):
    NOT_QUEUED = enum.auto()
    MOVE_UNUSABLE_KEY = enum.auto()
    AWAIT_OUTBOX = enum.auto()
    FINISH_MOVE = enum.auto()
    PUBLISH_DUPLICATE = enum.auto()
    PUBLISH_CLAIMED_OUTCOME = enum.auto()
    PUBLISH_RECORDED_OUTCOME = enum.auto()
    DECIDE_INTERRUPTED_SEND = enum.auto()
    AWAIT_FOREIGN_CLAIM = enum.auto()
    REVIEW_EXPIRED_CLAIM = enum.auto()
    REVIEW_UNRECORDED_TRACES = enum.auto()
    REFUSE = enum.auto()
    HOLD = enum.auto()
    SEND = enum.auto()


class AdmissionDecision(NamedTuple):
    action: AdmissionAction
    reason: NameDefect | RefusalReason | Hold | None = None
    traces: SpoolTraces = SpoolTraces()


def decide_admission(
    candidate: Candidate,
    traces: SpoolTraces,
    same_content_names: Sequence[str],
    policy: AdmissionPolicy,
    now: datetime,
) -> AdmissionDecision:
    """The first rule that matches wins. `same_content_names` are those known besides the content index."""
    queued = candidate.queued
    if queued and (defect := find_name_defect(candidate.name)):
        return AdmissionDecision(AdmissionAction.MOVE_UNUSABLE_KEY, defect)
    if candidate.has_history:
        return AdmissionDecision(_decide_by_history(candidate, traces, policy, now), traces=traces)
    if not queued:
        return AdmissionDecision(AdmissionAction.NOT_QUEUED, traces=traces)
    if candidate.final_prefixes or any(traces):
        return AdmissionDecision(AdmissionAction.REVIEW_UNRECORDED_TRACES, traces=traces)
    if refusal := policy.find_refusal(candidate.name, queued.size):
        return AdmissionDecision(AdmissionAction.REFUSE, refusal)
    if (hold := compute_hold(candidate, same_content_names, policy, now)).is_active:
        return AdmissionDecision(AdmissionAction.HOLD, hold)
    return AdmissionDecision(AdmissionAction.SEND)


def _decide_by_history(
    candidate: Candidate, traces: SpoolTraces, policy: AdmissionPolicy, now: datetime
) -> AdmissionAction:
    """A name with a record, a claim or an outcome is never sent."""
    queued, claim = candidate.queued, candidate.claim
    if candidate.has_outbox_entry:
        return AdmissionAction.AWAIT_OUTBOX
    if candidate.outcome:
        # Claim rule 6: the object that the claim describes is not a duplicate.
        if candidate.has_open_intent or (queued and claim and claim.describes_object(queued)):
            return AdmissionAction.FINISH_MOVE
        return AdmissionAction.PUBLISH_DUPLICATE if queued else AdmissionAction.NOT_QUEUED
    # Claim rule 2: whoever finds a claim that carries an envelope publishes it.
    if claim and claim.envelope:
        return AdmissionAction.PUBLISH_CLAIMED_OUTCOME
    # Claim rule 5: the other machine may be sending it right now.
    if claim and candidate.stored_claim and not candidate.owns_claim:
        if any(traces):
            return AdmissionAction.DECIDE_INTERRUPTED_SEND
        has_expired = now - candidate.stored_claim.metadata.modified > policy.claim_timeout
        return AdmissionAction.REVIEW_EXPIRED_CLAIM if has_expired else AdmissionAction.AWAIT_FOREIGN_CLAIM
    if candidate.has_open_intent:
        return AdmissionAction.DECIDE_INTERRUPTED_SEND
    return AdmissionAction.PUBLISH_RECORDED_OUTCOME
