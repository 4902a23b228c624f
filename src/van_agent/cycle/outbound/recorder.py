"""From a finished run to one committed outcome for each file that it carried."""

from collections.abc import Mapping, Sequence

from van_agent.cycle.outbound.candidate import Candidate
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.client_run import ClientRun
from van_agent.domain.envelope import build_envelope
from van_agent.domain.evidence import SendEvidence, SpoolState, count_send_starts
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.keys import KeyLayout
from van_agent.domain.log_line import Operation
from van_agent.domain.outcome import classify_outcome
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import details
from van_agent.messages import transmission as text
from van_agent.spool.spool import SpoolSnapshot
from van_agent.system import clock


class OutcomeRecorder:
    def __init__(self, keys: KeyLayout, outbox: Outbox, tasks: BackgroundTasks, reporter: Reporter) -> None:
        self._keys, self._outbox, self._tasks, self._reporter = keys, outbox, tasks, reporter

    def record_outcomes(
        self, batch: Sequence[Candidate], run: ClientRun, states: Mapping[str, SpoolState], snapshot: SpoolSnapshot
    ) -> list[SendEvidence]:
        """Read BACKUP, commit the outcome of each name in `states`, and return the evidence.

        If BACKUP is unreadable, nothing is committed: the intents stay open, for the next cycle to decide.
        """
        names = list(states)
        try:
            snapshot.refresh_snapshot(_get_send_stamps(run, names))
        except OSError as error:
            for name in names:
                self._reporter.emit_error(name, error, text.BACKUP_UNREADABLE)
            return [SendEvidence(name, run, state, False, names) for name, state in states.items()]
        sends = [SendEvidence(name, run, states[name], bool(snapshot.get_traces(name).backup), names) for name in names]
        candidates = {candidate.name: candidate for candidate in batch}
        for evidence in sends:
            with self._reporter.isolate_errors(evidence.name):
                entry = self._build_entry(candidates[evidence.name], evidence)
                self._tasks.add_task(evidence.name, self._outbox.commit_entry(entry, self._reporter))
        return sends

    def _build_entry(self, candidate: Candidate, evidence: SendEvidence) -> OutboxEntry:
        name, queued, now = candidate.name, candidate.get_queued(), clock.get_now()
        envelope = build_envelope(name, now, details.describe_send(classify_outcome(evidence), evidence))
        return OutboxEntry(
            key=self._keys.build_outcome_key(name),
            body=envelope.text,
            name=name,
            registered_at=now,
            etag=queued.etag,
            sha256=queued.sha256,
            # Stated here as well, in case another machine's outcome is published first.
            incidents=(IncidentKind.REPEATED_SEND,) if count_send_starts(evidence.send_lines) > 1 else (),
        )


def _get_send_stamps(run: ClientRun, names: Sequence[str]) -> dict[str, str] | None:
    """When the send of each name ended. None unless the log shows these sends succeeding, and no other."""
    ends = [line for line in run.lines if line.operation == Operation.SEND_END]
    stamps = {name: line.stamp for line in ends for name in names if line.result == 0 and line.matches_name(name)}
    return stamps if len(stamps) == len(names) == len(ends) else None
