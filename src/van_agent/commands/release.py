"""`liberar`: lets a held remessa be sent."""

import dataclasses
from collections.abc import Sequence

from van_agent.bucket.remessas import RemessaObjects
from van_agent.commands.open_incidents import get_hold_keys, list_open_incidents
from van_agent.commands.queue_preview import Admitted, QueuePreview
from van_agent.cycle.circuit_breaker import CircuitBreaker
from van_agent.cycle.outbound.candidate import AdmissionPolicy, Candidate
from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import Severity
from van_agent.domain.refusals import Hold
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.decisions import DecisionKind, PauseRepository, build_decision
from van_agent.ledger.incidents import IncidentRepository
from van_agent.messages import decisions as text
from van_agent.messages.common import Subject


@dataclasses.dataclass(frozen=True)
class Release:
    policy: AdmissionPolicy
    objects: RemessaObjects
    preview: QueuePreview
    incidents: IncidentRepository
    pause: PauseRepository
    breaker: CircuitBreaker
    reporter: Reporter

    def release_remessas(self, names: Sequence[str], reason: str) -> None:
        """With no `names`, release the age hold of every queued remessa, and no content hold."""
        listing = self._find_queued(names) if names else self.objects.list_queue()
        open_incidents, release_count = list_open_incidents(self.incidents, self.reporter), 0
        for name, result in self.preview.preview_queue(listing):
            with self.reporter.isolate_errors(name, text.NOT_APPLIED):
                if not isinstance(result, Admitted):
                    raise result
                hold = result.decision.reason if isinstance(result.decision.reason, Hold) else Hold()
                remaining = Hold() if names else Hold(same_content_names=hold.same_content_names)
                if hold != remaining:
                    closed_keys = () if remaining.is_active else get_hold_keys(open_incidents, name)
                    self._record_release(result.candidate, hold, remaining, reason, closed_keys)
                    release_count += 1
                elif names:
                    self.reporter.emit_message(Severity.ERROR, name, text.NOT_HELD)
        if not (names or release_count):
            self.reporter.emit_message(Severity.ERROR, Subject.QUEUE, text.NONE_HELD_BY_AGE)

    def _find_queued(self, names: Sequence[str]) -> dict[str, ObjectMetadata]:
        listing = {}
        for name in names:
            with self.reporter.isolate_errors(name, text.NOT_APPLIED):
                if queued := self.objects.find_queued(name):
                    listing[name] = queued
                else:
                    self.reporter.emit_message(Severity.ERROR, name, text.NOT_QUEUED)
        return listing

    def _record_release(
        self, candidate: Candidate, hold: Hold, remaining: Hold, reason: str, closed_keys: tuple[str, ...]
    ) -> None:
        is_stopped = self.pause.is_paused() or self.breaker.blocks_transmission
        decision = build_decision(DecisionKind.RELEASE, candidate.name, reason).replace_fields(
            sha256=candidate.get_queued().sha256,
            covers_age=hold.is_too_old,
            covered_names=() if remaining.is_active else hold.same_content_names,
            closed_keys=closed_keys,
        )
        self.incidents.record_decision(decision)
        lapses_at = decision.timestamp + self.policy.release_lifetime
        message = text.describe_release(hold, remaining, lapses_at, is_stopped=is_stopped)
        severity = Severity.WARNING if remaining.is_active else Severity.OK
        self.reporter.emit_message(severity, candidate.name, message, data=decision.to_event_data())
