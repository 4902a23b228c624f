"""Applies the admission decisions that end without a run of the client."""

import dataclasses
import functools

from van_agent.cycle.outbound.admission import AdmissionAction, AdmissionDecision
from van_agent.cycle.outbound.candidate import AdmissionPolicy, Candidate
from van_agent.cycle.outbound.claims import ClaimLostError
from van_agent.cycle.outbound.interrupted import InterruptedSendInspector
from van_agent.cycle.outbound.publisher import DecisionPublisher
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.envelope import Outcome
from van_agent.domain.events import Severity
from van_agent.domain.keys import KeyLayout
from van_agent.domain.names import NameDefect
from van_agent.domain.refusals import RefusalReason
from van_agent.messages import details
from van_agent.messages import transmission as text
from van_agent.spool.outbound import OutboundSpool


@dataclasses.dataclass(eq=False, repr=False)
class Settler:
    policy: AdmissionPolicy
    keys: KeyLayout
    spool: OutboundSpool
    inspector: InterruptedSendInspector
    publisher: DecisionPublisher
    tasks: BackgroundTasks
    reporter: Reporter

    def apply_decision(self, candidate: Candidate, decision: AdmissionDecision) -> Outcome | None:
        """Do the spool work now, while the client is not running, and the bucket work in the background.

        Return the new outcome, if the decision gives one.
        """
        withdrawals = [withdraw_stale_file(self.spool, entry, self.reporter) for entry in decision.traces.outbound]
        outcome = self._build_outcome(candidate, decision, is_withdrawn=all(withdrawals))
        self.tasks.add_task(
            candidate.name, functools.partial(self._settle, candidate, decision, outcome), text.UNDECIDED
        )
        self.tasks.start_tasks()
        return outcome

    def _build_outcome(
        self, candidate: Candidate, decision: AdmissionDecision, *, is_withdrawn: bool
    ) -> Outcome | None:
        match decision:
            case (AdmissionAction.DECIDE_INTERRUPTED_SEND, _, _):
                return self.inspector.decide_outcome(candidate)
            case (AdmissionAction.REVIEW_EXPIRED_CLAIM, _, _) if candidate.claim:
                return details.describe_expired_claim(candidate.claim.machine, candidate.claim.registered_at)
            case (AdmissionAction.REVIEW_UNRECORDED_TRACES, _, traces):
                prefixes = candidate.final_prefixes
                has_left = bool(traces.backup) or self.keys.processed in prefixes
                return details.describe_unrecorded_traces(
                    prefixes, traces, has_left=has_left, is_withdrawn=is_withdrawn
                )
            case (AdmissionAction.REFUSE, RefusalReason() as reason, _):
                limits = self.policy.name_pattern.pattern, self.policy.max_name_length
                return details.describe_refusal(reason, candidate.name, candidate.get_queued().size, *limits)
        return None

    def _settle(
        self, candidate: Candidate, decision: AdmissionDecision, outcome: Outcome | None, reporter: Reporter
    ) -> None:
        name, claim = candidate.name, candidate.claim
        try:
            match decision:
                case _ if outcome:
                    self.publisher.publish_new_outcome(candidate, decision.action, outcome, reporter)
                case (AdmissionAction.MOVE_UNUSABLE_KEY, NameDefect() as defect, _):
                    self.publisher.move_unusable_key(candidate, defect, reporter)
                case (AdmissionAction.FINISH_MOVE, _, _) if candidate.outcome:
                    self.publisher.dispatch_outcome(candidate, candidate.outcome, reporter)
                case (AdmissionAction.PUBLISH_CLAIMED_OUTCOME, _, _) if claim and claim.envelope:
                    self.publisher.dispatch_outcome(candidate, claim.envelope, reporter)
                case (AdmissionAction.PUBLISH_RECORDED_OUTCOME, _, _):
                    self.publisher.publish_recorded_outcome(candidate, reporter)
                case (AdmissionAction.PUBLISH_DUPLICATE, _, _) if candidate.outcome:
                    self.publisher.publish_duplicate(candidate, candidate.outcome, reporter)
                case (AdmissionAction.AWAIT_FOREIGN_CLAIM, _, _) if claim:
                    message = text.describe_foreign_claim(claim.machine, claim.registered_at, self.policy.claim_timeout)
                    reporter.emit_message(Severity.WARNING, name, message)
                case (AdmissionAction.NOT_QUEUED, _, _):
                    reporter.emit_message(Severity.WARNING, name, text.LEFT_QUEUE)
        except ClaimLostError:
            reporter.emit_message(Severity.WARNING, name, text.CLAIM_LOST)


def withdraw_stale_file(spool: OutboundSpool, name: str, reporter: Reporter) -> bool:
    """Return False if the file may still be in SAÍDA."""
    try:
        if spool.withdraw_file(name):
            message = text.STALE_FILE_WITHDRAWN.fill_template(directory=spool.withdrawn_directory)
            reporter.emit_message(Severity.WARNING, name, message)
    except OSError as error:
        reporter.emit_error(name, error, text.WITHDRAWAL_FAILED)
        return False
    return True
