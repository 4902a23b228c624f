"""Admission: the facts about a name, and a pure function from them to what must be done with it."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from van_agent.bucket.shared_records import Claim, ContentEntry, Versioned
from van_agent.config.settings import SECONDS_PER_DAY, AgentSettings
from van_agent.domain import names
from van_agent.domain.envelope import Envelope
from van_agent.domain.evidence import SpoolTraces
from van_agent.domain.names import NameDefect, find_name_defect
from van_agent.domain.refusals import MAX_REMESSA_BYTES, Hold, RefusalReason
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.decisions import OperatorDecision
from van_agent.ledger.remessas import RemessaRecord


class AdmissionPolicy(NamedTuple):
    name_pattern: re.Pattern[str]
    max_name_length: int | None
    max_queue_age: timedelta | None
    release_lifetime: timedelta
    # How long a claim's machine may still be working on it: the scheduled task's time limit.
    claim_timeout: timedelta

    @classmethod
    def from_settings(cls, settings: AgentSettings) -> AdmissionPolicy:
        return cls(
            name_pattern=settings.name_pattern,
            max_name_length=settings.name_max_length or None,
            max_queue_age=timedelta(seconds=settings.max_queue_age_seconds) or None,
            release_lifetime=timedelta(seconds=settings.max_queue_age_seconds or SECONDS_PER_DAY),
            claim_timeout=timedelta(seconds=settings.task_timeout_seconds),
        )

    def find_refusal(self, name: str, size: int) -> RefusalReason | None:
        if not self.name_pattern.fullmatch(name):
            return RefusalReason.NAME_PATTERN
        if self.max_name_length and len(name) > self.max_name_length:
            return RefusalReason.NAME_LENGTH
        if size == 0:
            return RefusalReason.EMPTY
        return RefusalReason.TOO_LARGE if size > MAX_REMESSA_BYTES else None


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
    # For each other name in `content_entry`, when its `falha` was published, if it has one.
    failure_times: Mapping[str, datetime | None] = field(default_factory=dict)
    releases: Sequence[OperatorDecision] = ()
    # True once this name has been added to the version of `content_entry` that was read.
    is_indexed: bool = False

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
) -> Hold:
    """The holds that apply to `candidate` and that no release covers."""
    queued = candidate.get_queued()
    releases = [
        release
        for release in candidate.releases
        if release.sha256 == queued.sha256 and now - release.timestamp <= policy.release_lifetime
    ]
    is_too_old = policy.max_queue_age is not None and now - queued.modified > policy.max_queue_age
    # Queuing the same bytes after their `falha` was published is how a failed payment is made again.
    indexed_names = [
        name for name, failed_at in candidate.failure_times.items() if not failed_at or failed_at > queued.modified
    ]
    covered_names = {names.fold_case(name) for release in releases for name in release.covered_names or ()}
    other_names = {names.fold_case(name): name for name in (*same_content_names, *indexed_names)}
    return Hold(
        is_too_old=is_too_old and not any(release.covers_age for release in releases),
        same_content_names=tuple(sorted(name for key, name in other_names.items() if key not in covered_names)),
    )
