"""The outcome of a send that started, or may have, and was never recorded. It is never sent again."""

from datetime import timedelta

from van_agent.cycle.outbound.candidate import Candidate
from van_agent.domain.envelope import Outcome
from van_agent.domain.evidence import InterruptedSendEvidence
from van_agent.domain.outcome import classify_interrupted_send
from van_agent.messages import details
from van_agent.spool.spool import SnapshotFactory
from van_agent.stcp.log import TransferLog

# How much older than the intent a log file's modification time may be, if the clock was set back.
_CLOCK_TOLERANCE = timedelta(days=1)


class InterruptedSendInspector:
    def __init__(self, log: TransferLog, take_snapshot: SnapshotFactory) -> None:
        self._log, self._take_snapshot = log, take_snapshot

    def decide_outcome(self, candidate: Candidate) -> Outcome:
        """Call after the withdrawal. Raises if BACKUP is unreadable, since the first outcome published is final."""
        name, attempt = candidate.name, candidate.claim or candidate.record
        if not attempt:
            raise ValueError(f"candidate {name!r} has neither a claim nor an intent")
        snapshot = self._take_snapshot([name])
        traces = snapshot.get_traces(name)
        has_verified_backup = bool(attempt.sha256 and snapshot.backup.find_verified_copy(name, attempt.sha256))
        try:
            lines = self._log.search_lines(name, modified_since=attempt.registered_at - _CLOCK_TOLERANCE)
            send_lines = [line for line in lines if line.is_send]
        except OSError:
            send_lines = None
        evidence = InterruptedSendEvidence(traces, has_verified_backup, send_lines)
        return details.describe_interrupted_send(classify_interrupted_send(evidence), evidence)
