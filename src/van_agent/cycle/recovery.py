"""Step 0 of both cycles: finish what earlier runs left, before any new work."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Mapping

from van_agent.cycle.circuit_breaker import CircuitBreaker
from van_agent.cycle.outbound.admission import AdmissionAction
from van_agent.cycle.outbound.candidate import Candidate
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.cycle.outbound.settler import Settler, withdraw_stale_file
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.events import Severity
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.outbox import OutboxEntry
from van_agent.ledger.remessas import RemessaRepository
from van_agent.messages import transmission as text
from van_agent.messages.common import Subject
from van_agent.spool.outbound import OutboundSpool
from van_agent.spool.spool import SnapshotFactory, SpoolSnapshot


@dataclasses.dataclass(eq=False, repr=False)
class Recovery:
    spool: OutboundSpool
    remessas: RemessaRepository
    outbox: Outbox
    tasks: BackgroundTasks
    reporter: Reporter

    def withdraw_known_files(self) -> None:
        """A file that the ledger does not know gets a warning, and is never touched."""
        with self.reporter.isolate_errors(Subject.OUTBOUND):
            for name in self.spool.list_outbound_names():
                with self.reporter.isolate_errors(name):
                    if self.remessas.has_record(name):
                        withdraw_stale_file(self.spool, name, self.reporter)
                    else:
                        self.reporter.emit_message(Severity.WARNING, name, text.FOREIGN_FILE_IN_OUTBOUND)

    def replay_outbox(self) -> list[OutboxEntry]:
        """Return the entries that are still open."""
        return self.outbox.replay_entries(self.tasks)


@dataclasses.dataclass(eq=False, repr=False)
class InterruptedSendRecovery:
    remessas: RemessaRepository
    loader: CandidateLoader
    settler: Settler
    breaker: CircuitBreaker
    take_snapshot: SnapshotFactory
    reporter: Reporter

    def decide_interrupted_sends(
        self, listing: Mapping[str, ObjectMetadata], outbox_names: Collection[str]
    ) -> set[str]:
        """Settle each unfinished send, even if its object left the queue. Return the names that the queue must skip."""
        names = [name for name in self._find_unfinished_names(listing) if name not in outbox_names]
        snapshot, skipped_names = self.take_snapshot(names), set(names)
        for name in names:
            with self.reporter.isolate_errors(name, text.UNDECIDED):
                candidate = self.loader.load_history(name, listing.get(name))
                if candidate.has_abandoned_intent:
                    # Claim rule 4. The token is not recorded as unused, since this ledger may be a clone.
                    self.remessas.delete_intent(name)
                    skipped_names.remove(name)
                else:
                    self._settle_send(candidate, snapshot)
        return skipped_names

    def _settle_send(self, candidate: Candidate, snapshot: SpoolSnapshot) -> None:
        decision = self.loader.admit_candidate(candidate, snapshot)
        # With an outcome and no entry, the incidents or the move may still be missing.
        if candidate.outcome and not candidate.has_outbox_entry:
            decision = decision._replace(action=AdmissionAction.FINISH_MOVE)
        outcome = self.settler.apply_decision(candidate, decision)
        if outcome and outcome.status is TransferStatus.SENT:
            self.breaker.reset_unconfirmed_runs()

    def _find_unfinished_names(self, queued_names: Iterable[str]) -> list[str]:
        names = []
        for path in self.remessas.list_marked_paths():
            with self.reporter.isolate_errors(Subject.LEDGER):
                if record := self.remessas.read_path(path):
                    names.append(record.name)
                else:
                    self.remessas.clear_marker(path)
        # The Go agent's intents have no marker.
        for name in queued_names:
            with contextlib.suppress(CorruptRecordError, OSError):  # Admission reports it.
                if (record := self.remessas.read_record(name)) and record.is_intent:
                    names.append(name)
        return list(dict.fromkeys(names))
