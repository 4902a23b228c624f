"""The bucket work for a name that admission does not let through. Its methods run as background tasks."""

import dataclasses

from van_agent.bucket.envelopes import EnvelopeRepository
from van_agent.bucket.remessas import RemessaObjects
from van_agent.cycle.outbound.admission import AdmissionAction
from van_agent.cycle.outbound.candidate import Candidate
from van_agent.cycle.outbound.claims import ClaimManager
from van_agent.cycle.outbound.mover import RemessaMover
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.domain.envelope import Envelope, Outcome, TransferStatus, build_envelope
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.keys import KeyLayout
from van_agent.domain.names import NameDefect
from van_agent.ledger.incidents import IncidentRepository
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import details
from van_agent.messages import transmission as text
from van_agent.system import clock


@dataclasses.dataclass(eq=False, repr=False)
class DecisionPublisher:
    keys: KeyLayout
    objects: RemessaObjects
    envelopes: EnvelopeRepository
    claims: ClaimManager
    incidents: IncidentRepository
    mover: RemessaMover
    outbox: Outbox

    def publish_new_outcome(
        self, candidate: Candidate, action: AdmissionAction, outcome: Outcome, reporter: Reporter
    ) -> None:
        name, described = candidate.name, candidate.queued
        # A refusal is final, and its look-up may be several client runs old.
        if action is AdmissionAction.REFUSE:
            current = self.objects.head_queued(name)
            if not (current and candidate.get_queued().is_same_version(current)):
                reporter.emit_message(Severity.WARNING, name, text.CHANGED_DURING_CYCLE)
                return
        # The queued object may be a replacement of the one that an interrupted send was about.
        if (record := candidate.record) and candidate.has_open_intent and described:
            described = described._replace(etag=record.etag or described.etag, sha256=record.sha256)
        envelope = build_envelope(name, clock.get_now(), outcome)
        self.claims.claim_for_outcome(candidate, envelope, described)
        is_interrupted = action is AdmissionAction.DECIDE_INTERRUPTED_SEND
        self.dispatch_outcome(candidate, envelope, reporter, is_interrupted=is_interrupted)

    def publish_recorded_outcome(self, candidate: Candidate, reporter: Reporter) -> None:
        """A duplicate settles nothing in the backend, so the outcome that the ledger records goes first."""
        record, queued = candidate.record, candidate.queued
        if not (record and record.status):
            raise ValueError(f"candidate {candidate.name!r} has no recorded outcome")
        outcome = details.describe_recorded_outcome(record.status)
        envelope = build_envelope(record.name, record.concluded_at or record.registered_at, outcome)
        if self.mover.is_contradicted_failure(record.name, envelope):
            self.incidents.open_incident(IncidentKind.CONTRADICTED_FAILURE, record.name)
        claim = self.claims.claim_for_outcome(candidate, envelope, None)
        if queued and not claim.describes_object(queued):
            _, published = self.envelopes.publish_envelope(self.keys.build_outcome_key(record.name), envelope)
            self.publish_duplicate(candidate, published, reporter)
        else:
            # With a token, the record is of a send whose outbox entry was never written.
            is_interrupted = record.token is not None and record.status is TransferStatus.SENT
            self.dispatch_outcome(candidate, envelope, reporter, is_interrupted=is_interrupted)

    def dispatch_outcome(
        self, candidate: Candidate, envelope: Envelope, reporter: Reporter, *, is_interrupted: bool = False
    ) -> None:
        record = None if candidate.has_abandoned_intent else candidate.record
        sources = (candidate.claim, record, None if record or candidate.claim else candidate.queued)
        source = next((source for source in sources if source and source.etag), None)
        is_older_than_claims = candidate.outcome and not candidate.claim
        # A claim carries `transmitido` only if its send was decided afterwards.
        claimed_outcome = candidate.claim.envelope if candidate.claim else None
        is_interrupted |= claimed_outcome is not None and claimed_outcome.status is TransferStatus.SENT
        incidents = (IncidentKind.INTERRUPTED_SEND,) if is_interrupted or candidate.has_open_intent else ()
        entry = OutboxEntry(
            key=self.keys.build_outcome_key(candidate.name),
            body=envelope.text,
            name=candidate.name,
            registered_at=clock.get_now(),
            etag=source.etag if source else None,
            sha256=source.sha256 if source else None,
            incidents=None if is_older_than_claims else incidents,
        )
        self.outbox.commit_entry(entry, reporter)(reporter)

    def publish_duplicate(self, candidate: Candidate, first: Envelope, reporter: Reporter) -> None:
        name, queued, claim = candidate.name, candidate.get_queued(), candidate.claim
        if claim and first.status is TransferStatus.SENT:
            self.mover.restore_sent_bytes(name, claim.etag, claim.sha256)
        # The key and the text follow from the object, so that a retry, on any machine, adds no second envelope.
        envelope = build_envelope(name, clock.get_now(), details.describe_duplicate(first.status, queued))
        entry = OutboxEntry(
            key=self.keys.build_duplicate_key(name, queued.modified),
            body=envelope.text,
            name=name,
            registered_at=clock.get_now(),
            etag=queued.etag,
            incidents=(IncidentKind.DUPLICATE,),
        )
        self.outbox.commit_entry(entry, reporter)(reporter)

    def move_unusable_key(self, candidate: Candidate, defect: NameDefect, reporter: Reporter) -> None:
        name, queued = candidate.name, candidate.get_queued()
        occurrence = f"{queued.modified.isoformat()} {queued.etag}"
        self.incidents.open_incident(IncidentKind.UNUSABLE_KEY, name, occurrence, text.NAME_DEFECTS[defect])
        key = self.objects.move_queued(queued, TransferStatus.FAILED)
        reporter.emit_message(Severity.ERROR, name, text.describe_unusable_key(defect, key))
