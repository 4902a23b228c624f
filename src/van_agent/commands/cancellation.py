"""`cancelar`: competes with every cycle for a remessa's claim, which is its commit point. It takes no lock."""

import dataclasses
from collections.abc import Iterable
from datetime import timedelta

from van_agent.bucket.envelopes import EnvelopeRepository
from van_agent.bucket.remessas import RemessaObjects
from van_agent.bucket.shared_records import Claim
from van_agent.commands.open_incidents import get_hold_keys, list_open_incidents
from van_agent.cycle.outbound.candidate import Candidate
from van_agent.cycle.outbound.claims import ClaimLostError, ClaimManager
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.cycle.reporter import Reporter
from van_agent.domain.envelope import Envelope, TransferStatus, build_envelope
from van_agent.domain.errors import AgentError
from van_agent.domain.events import Message, Severity
from van_agent.domain.keys import KeyLayout
from van_agent.domain.names import find_name_defect
from van_agent.ledger.decisions import DecisionKind, DecisionRepository, build_decision
from van_agent.ledger.incidents import IncidentRepository
from van_agent.messages import decisions as text
from van_agent.messages import details
from van_agent.messages.transmission import NAME_DEFECTS
from van_agent.spool.spool import SnapshotFactory
from van_agent.stcp.log import TransferLog
from van_agent.system import clock

_LOG_SEARCH_MARGIN = timedelta(days=1)


class NotCancellableError(AgentError):
    """The remessa may have left, or is not queued. Nothing was changed."""


@dataclasses.dataclass(frozen=True)
class Cancellation:
    keys: KeyLayout
    objects: RemessaObjects
    envelopes: EnvelopeRepository
    loader: CandidateLoader
    claims: ClaimManager
    decisions: DecisionRepository
    incidents: IncidentRepository
    log: TransferLog
    take_snapshot: SnapshotFactory
    reporter: Reporter

    def cancel_remessas(self, names: Iterable[str], reason: str) -> None:
        # Every claim first, since a running cycle is competing for them.
        claimed: list[tuple[Claim, Envelope]] = []
        for name in names:
            with self.reporter.isolate_errors(name, text.CANCELLATION_UNCONFIRMED):
                try:
                    claimed.append(self._win_claim(name, reason))
                except NotCancellableError as error:
                    self.reporter.emit_error(name, error)
        open_incidents = list_open_incidents(self.incidents, self.reporter) if claimed else {}
        for claim, envelope in claimed:
            decision = build_decision(DecisionKind.CANCEL, claim.name, reason)
            with self.reporter.isolate_errors(claim.name, text.DECISION_NOT_SAVED):
                if not any(item.kind is DecisionKind.CANCEL for item in self.decisions.list_decisions(claim.name)):
                    self.incidents.record_decision(
                        decision.replace_fields(closed_keys=get_hold_keys(open_incidents, claim.name))
                    )
            with self.reporter.isolate_errors(claim.name, text.CANCELLATION_UNPUBLISHED):
                self._publish_cancellation(claim, envelope)
                self.reporter.emit_message(Severity.OK, claim.name, text.CANCELLED, data=decision.to_event_data())

    def _win_claim(self, name: str, reason: str) -> tuple[Claim, Envelope]:
        """An earlier cancellation counts as won, so that repeating the command finishes it."""
        while True:
            candidate = self.loader.load_history(name, self.objects.find_queued(name))
            claim = candidate.claim
            if claim and claim.envelope and (candidate.outcome or claim.envelope).is_cancellation:
                return claim, claim.envelope
            if rejection := self._get_rejection_reason(candidate):
                raise NotCancellableError(rejection)
            envelope = build_envelope(name, clock.get_now(), details.describe_cancellation(reason))
            try:
                return self.claims.claim_for_outcome(candidate, envelope, candidate.queued), envelope
            except ClaimLostError:
                if not self.loader.load_history(name, candidate.queued).claim:
                    raise

    def _get_rejection_reason(self, candidate: Candidate) -> Message | None:
        name, claim = candidate.name, candidate.claim
        if envelope := candidate.outcome or (claim.envelope if claim else None):
            return text.describe_existing_outcome(envelope.status)
        if claim:
            return text.TOO_LATE_CLAIMED.fill_template(machine=claim.machine)
        if candidate.has_history:
            return text.TOO_LATE_RECORDED
        if defect := find_name_defect(name):
            return text.UNUSABLE_KEY.fill_template(defect=NAME_DEFECTS[defect]) if candidate.queued else text.NOT_QUEUED
        if candidate.final_prefixes or any(self.take_snapshot([name]).get_traces(name)):
            return text.TOO_LATE_TRACED
        if not candidate.queued:
            return text.NOT_QUEUED
        lines = self.log.search_lines(name, modified_since=candidate.queued.modified - _LOG_SEARCH_MARGIN)
        return text.TOO_LATE_TRACED if any(line.is_send for line in lines) else None

    def _publish_cancellation(self, claim: Claim, envelope: Envelope) -> None:
        self.envelopes.publish_envelope(self.keys.build_outcome_key(claim.name), envelope)
        if queued := self.objects.find_matching_queued(claim.name, etag=claim.etag, sha256=claim.sha256):
            self.objects.move_queued(queued, TransferStatus.FAILED)
