"""The queue as transmission consumes it: prefetched, admitted and cut into batches, oldest first."""

import collections
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future

from van_agent.cycle.outbound.admission import AdmissionAction
from van_agent.cycle.outbound.candidate import Candidate
from van_agent.cycle.outbound.holds import HoldTracker
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.cycle.outbound.prefetcher import Prefetcher
from van_agent.cycle.outbound.settler import Settler
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain import names
from van_agent.domain.events import Severity
from van_agent.domain.refusals import Hold
from van_agent.domain.storage import ObjectMetadata
from van_agent.messages import transmission as text
from van_agent.spool.spool import SpoolSnapshot
from van_agent.stcp.client import MAX_FILTER_LENGTH

_MAX_RELOADS = 3
# Beyond the next batch, so that a remessa that is not sendable does not leave the batch waiting.
_EXTRA_PREFETCH_COUNT = 2


class OutboundQueue:
    def __init__(
        self,
        listing: Mapping[str, ObjectMetadata],
        snapshot: SpoolSnapshot,
        *,
        loader: CandidateLoader,
        settler: Settler,
        holds: HoldTracker,
        prefetcher: Prefetcher,
        tasks: BackgroundTasks,
        reporter: Reporter,
    ) -> None:
        self.snapshot, self._listing = snapshot, listing
        self._loader, self._settler, self._holds = loader, settler, holds
        self._prefetcher, self._tasks, self._reporter = prefetcher, tasks, reporter
        self._unloaded_names = collections.deque(listing)
        self._prefetched: collections.deque[tuple[str, Future[Candidate]]] = collections.deque()
        self._reload_counts: collections.Counter[str] = collections.Counter()

    def take_batch(self, size: int, should_stop: Callable[[], bool]) -> list[Candidate]:
        """Return up to `size` sendable remessas. Those that are not sendable are settled or held on the way."""
        batch: list[Candidate] = []
        self._tasks.release_sections()
        while len(batch) < size and (self._prefetched or self._unloaded_names) and not should_stop():
            if len(self._prefetched) < size - len(batch):
                self._start_loads(size - len(batch))
            name, future = self._prefetched.popleft()
            with self._reporter.isolate_errors(name, text.STAYS_QUEUED):
                candidate = future.result()
                if not _fits_in_batch(candidate, batch):
                    self._prefetched.appendleft((name, future))
                    break
                if self._admit_candidate(candidate) is AdmissionAction.SEND:
                    batch.append(candidate)
                    self._tasks.reserve_section(name)
        remaining_count = len(self._prefetched) + len(self._unloaded_names) + len(batch)
        self._reporter.report_progress(len(self._listing) - remaining_count, len(self._listing))
        return batch

    def prefetch_batch(self, size: int) -> None:
        """Start what the next batch needs, while the client runs."""
        self.snapshot.backup.start_background_scan(self._prefetcher.executor)
        self._start_loads(size)
        prefetched_names, loads = [name for name, _ in self._prefetched], [load for _, load in self._prefetched]
        self._prefetched = collections.deque(zip(prefetched_names, self._prefetcher.start_indexing(loads), strict=True))

    def requeue_batch(self, batch: Sequence[Candidate]) -> None:
        """Load these remessas again, ahead of the others, because what admission knew about them is out of date."""
        for candidate in reversed(batch):
            self._reload_counts[candidate.name] += 1
            if self._reload_counts[candidate.name] <= _MAX_RELOADS:
                self._prefetched.appendleft(self._start_load(candidate.name))
            else:
                self._reporter.emit_message(Severity.WARNING, candidate.name, text.CHANGED_DURING_CYCLE)

    def close_queue(self) -> None:
        """Wait for the downloads in progress, and delete the staged copies."""
        self._prefetcher.executor.shutdown(cancel_futures=True)
        self._prefetcher.spool.clear_staging()

    def _start_loads(self, batch_size: int) -> None:
        missing_count = batch_size + _EXTRA_PREFETCH_COUNT - len(self._prefetched)
        for _ in range(min(missing_count, len(self._unloaded_names))):
            self._prefetched.append(self._start_load(self._unloaded_names.popleft()))

    def _start_load(self, name: str) -> tuple[str, Future[Candidate]]:
        return name, self._prefetcher.start_load(name, self._listing[name])

    def _admit_candidate(self, candidate: Candidate) -> AdmissionAction:
        decision = self._loader.admit_candidate(candidate, self.snapshot)
        if isinstance(decision.reason, Hold):
            self._holds.report_hold(candidate, decision.reason)
        else:
            self._holds.record_no_hold(candidate.name)
            if decision.action is not AdmissionAction.SEND:
                self._settler.apply_decision(candidate, decision)
        return decision.action


def _fits_in_batch(candidate: Candidate, batch: Sequence[Candidate]) -> bool:
    """Equal contents, and names that BACKUP could not tell apart, never share a run. The filter must stay short."""
    original_names = names.get_original_names(candidate.name)
    sha256 = candidate.queued.sha256 if candidate.queued else None
    for other in batch:
        if other.get_queued().sha256 == sha256 or original_names & names.get_original_names(other.name):
            return False
    return 2 * sum(len(other.name) + 1 for other in batch) < MAX_FILTER_LENGTH
