"""Admission: the facts about a name, and a pure function from them to what must be done with it."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from van_agent.bucket.shared_records import Claim, ContentEntry, Versioned
from van_agent.config.settings import SECONDS_PER_DAY, AgentSettings
from van_agent.domain.envelope import MAX_REMESSA_BYTES, Envelope, RefusalReason
from van_agent.domain.incidents import Hold, Incident, OperatorDecision
from van_agent.domain.names import NameDefect, find_name_defect
from van_agent.domain.outcome import SpoolTraces
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.repository import RemessaRecord
from van_agent.system.files import EXPLORER_FILES


class AdmissionPolicy(NamedTuple):
    """The defaults are for a computer that has only the bucket: no name rule and no age rule."""

    name_pattern: re.Pattern[str] = re.compile(".*", re.DOTALL)
    max_name_length: int | None = None
    max_queue_age: timedelta | None = None
    # None for the lifetime that each hold records.
    release_lifetime: timedelta | None = None
    # How long a claim's machine may still be working on it: the scheduled task's time limit.
    claim_timeout: timedelta = timedelta.max

    @classmethod
    def from_settings(cls, settings: AgentSettings) -> AdmissionPolicy:
        return cls(
            name_pattern=settings.name_pattern,
            max_name_length=settings.name_max_length or None,
            max_queue_age=timedelta(seconds=settings.max_queue_age_seconds) or None,
            release_lifetime=timedelta(seconds=settings.max_queue_age_seconds or SECONDS_PER_DAY),
            claim_timeout=timedelta(seconds=settings.task_timeout_seconds),
        )

    def get_release_lifetime(self, hold: Incident) -> timedelta:
        return self.release_lifetime or timedelta(seconds=hold.release_seconds or SECONDS_PER_DAY)

    def find_refusal(self, name: str, size: int) -> RefusalReason | None:
        if not self.name_pattern.fullmatch(name):
            return RefusalReason.NAME_PATTERN
        if name.lower() in EXPLORER_FILES:  # No listing of SAÍDA would show it.
            return RefusalReason.NAME_PATTERN
        if self.max_name_length and len(name) > self.max_name_length:
            return RefusalReason.NAME_LENGTH
        if size == 0:
            return RefusalReason.EMPTY
        return RefusalReason.TOO_LARGE if size > MAX_REMESSA_BYTES else None


class HoldHistory(NamedTuple):
    """The holds of one name."""

    open_ids: tuple[str, ...] = ()
    next_id: str = "000001"
    # The open hold, or else the last one.
    last: Incident | None = None
    # The release that closed the last hold, dated by the earlier of its own time and the bucket's.
    release: OperatorDecision | None = None


_NO_HOLDS = HoldHistory()


@dataclass(frozen=True)
class Candidate:
    """What the ledger and the bucket know about one name."""

    name: str
    # None if the name has left the queue.
    queued: ObjectMetadata | None
    record: RemessaRecord | None = None
    has_outbox_entry: bool = False
    outcome: Envelope | None = None
    stored_claim: Versioned[Claim] | None = None
    is_claim_token_unused: bool = False
    # Which of the processed and failed prefixes hold the name.
    final_prefixes: Sequence[str] = ()
    content_entry: Versioned[ContentEntry] | None = None
    # The other names in `content_entry` that count against this one.
    same_content_names: Sequence[str] = ()
    holds: HoldHistory = _NO_HOLDS

    @property
    def claim(self) -> Claim | None:
        """Claim rule 3: a claim with no envelope, whose token this machine never used, counts as absent."""
        claim = self.stored_claim.record if self.stored_claim else None
        return None if claim and self.is_claim_token_unused and not claim.envelope else claim

    @property
    def owns_claim(self) -> bool:
        return bool(self.record and self.claim and self.record.token == self.claim.token)

    @property
    def has_abandoned_intent(self) -> bool:
        """Claim rule 4: an intent that has a token, with no claim of that token, never entered SAÍDA."""
        return bool(self.record and self.record.is_intent and self.record.token and not self.owns_claim)

    @property
    def has_open_intent(self) -> bool:
        return bool(self.record and self.record.is_intent and not self.has_abandoned_intent)

    @property
    def has_history(self) -> bool:
        has_record = self.record and not self.has_abandoned_intent
        return bool(has_record or self.has_outbox_entry or self.outcome or self.claim)

    @property
    def may_be_described_by_record(self) -> bool:
        """Claim rule 4: a record with no token, from an earlier agent, is about an object that is older than it."""
        record, queued = self.record, self.queued
        return bool(record and queued and not (record.token or self.claim) and queued.modified < record.registered_at)

    @property
    def indexed_names(self) -> Sequence[str]:
        return self.content_entry.record.names if self.content_entry else ()

    @property
    def sha256(self) -> str | None:
        """Of the file that was tried, or else of the queued object, where known."""
        sources = self.claim, None if self.has_abandoned_intent else self.record, self.queued
        return next((source.sha256 for source in sources if source and source.sha256), None)

    def get_object_of_record(self, traces: SpoolTraces) -> ObjectMetadata | None:
        """The queued object, if a record with no token describes it, and BACKUP does not show other bytes."""
        has_other_bytes = (self.queued and self.queued.sha256 != self.sha256) or (
            traces.backup and not traces.verified_copy
        )
        return self.queued if self.may_be_described_by_record and not has_other_bytes else None

    def get_queued(self) -> ObjectMetadata:
        if not self.queued:
            raise ValueError(f"candidate {self.name!r} has no queued object")
        return self.queued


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
    AWAIT_RELEASE = enum.auto()
    REFUSE = enum.auto()
    HOLD = enum.auto()
    SEND = enum.auto()


class AdmissionDecision(NamedTuple):
    action: AdmissionAction
    reason: NameDefect | RefusalReason | Hold | None = None
    traces: SpoolTraces = SpoolTraces()

    @property
    def joins_index(self) -> bool:
        """Whether applying it adds the name to the content index."""
        return self.action in (AdmissionAction.SEND, AdmissionAction.HOLD, AdmissionAction.REVIEW_UNRECORDED_TRACES)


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
    if candidate.holds.open_ids and candidate.holds.last:
        return AdmissionDecision(AdmissionAction.AWAIT_RELEASE, candidate.holds.last.hold)
    if refusal := policy.find_refusal(candidate.name, queued.size):
        return AdmissionDecision(AdmissionAction.REFUSE, refusal)
    if hold := compute_hold(candidate, same_content_names, policy, now):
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
        # Claim rule 6: the object that the claim or the record describes is not a duplicate.
        is_described = (queued and claim and claim.describes_object(queued)) or candidate.get_object_of_record(traces)
        if candidate.has_open_intent or is_described:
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


def compute_hold(
    candidate: Candidate, same_content_names: Sequence[str], policy: AdmissionPolicy, now: datetime
) -> Hold | None:
    """The reasons of the next hold, or None if the remessa needs none."""
    queued, last, release = candidate.get_queued(), candidate.holds.last, candidate.holds.release
    is_too_old = policy.max_queue_age is not None and now - queued.modified > policy.max_queue_age
    found = Hold(is_too_old, (*candidate.same_content_names, *same_content_names))
    if not last:
        return Hold().merge_reasons(found) if found.is_active else None
    # A hold is a record on the name: it keeps its reasons, whatever becomes of the object or the settings.
    reasons = last.hold.merge_reasons(found)
    if not release or release.sha256 != queued.sha256 or now - release.timestamp > policy.get_release_lifetime(last):
        return reasons
    return None if reasons == last.hold else reasons
