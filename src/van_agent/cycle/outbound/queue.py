"""The queue as transmission consumes it: prefetched, admitted and cut into batches, oldest first."""

import collections
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor, Future

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.outbound.admission import AdmissionAction, AdmissionDecision, Candidate
from van_agent.cycle.outbound.loader import CandidateLoader, Machine
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain import names
from van_agent.domain.events import Severity
from van_agent.domain.storage import ObjectMetadata
from van_agent.messages import transmission as text
from van_agent.stcp.client import MAX_FILTER_LENGTH

_MAX_RELOADS = 3
# Beyond the next batch, so that a remessa that is not sendable does not leave the batch waiting.
_EXTRA_PREFETCH_COUNT = 2


class OutboundQueue:
    def __init__(
        self,
        listing: Mapping[str, ObjectMetadata],
        bucket: Bucket,
        machine: Machine,
        apply_decision: Callable[[Candidate, AdmissionDecision], object],
        executor: Executor,
        tasks: BackgroundTasks,
        reporter: Reporter,
    ) -> None:
        self.snapshot, self._listing = machine.spool.take_queue_snapshot(listing), listing
        self._spool, self._loader, self._apply_decision = (
            machine.spool,
            CandidateLoader(bucket, machine),
            apply_decision,
        )
        self._executor, self._tasks, self._reporter = executor, tasks, reporter
        self._unloaded_names = collections.deque(listing)
        self._prefetched: collections.deque[tuple[str, Future[Candidate]]] = collections.deque()
        self._reload_counts: collections.Counter[str] = collections.Counter()
        # For each SHA-256, the last name that this cycle admitted with it, and so sent to the content index.
        self._joined_names: dict[str, str] = {}

    def skip_held_names(self, held_hashes: Collection[str]) -> list[str]:
        """Leave out and return the names that have an open hold, so that they cost no request. A trace overrides it."""
        held_names = [name for name in self._unloaded_names if names.hash_text(name) in held_hashes]
        skipped_names = dict.fromkeys(name for name in held_names if not self.snapshot.may_have_traces(name))
        self._listing = {name: listed for name, listed in self._listing.items() if name not in skipped_names}
        self._unloaded_names = collections.deque(self._listing)
        return list(skipped_names)

    def take_batch(self, size: int, should_stop: Callable[[], bool]) -> list[Candidate]:
        """Return up to `size` sendable remessas. Those that are not sendable get their decision on the way."""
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
                if self._lacks_earlier_name(candidate):
                    self._tasks.wait_for_tasks()
                    self.requeue_batch([candidate])
                    continue
                decision = self._loader.admit_candidate(candidate, self.snapshot)
                if decision.joins_index and candidate.sha256:
                    self._joined_names[candidate.sha256] = name
                if decision.action is AdmissionAction.SEND:
                    batch.append(candidate)
                    self._tasks.reserve_section(name)
                else:
                    self._apply_decision(candidate, decision)
        remaining_count = len(self._prefetched) + len(self._unloaded_names) + len(batch)
        self._reporter.report_progress(len(self._listing) - remaining_count, len(self._listing))
        return batch

    def prefetch_batch(self, size: int) -> None:
        """Start what the next batch needs, while the client runs."""
        self.snapshot.backup.start_background_scan(self._executor)
        self._start_loads(size)

    def return_batch(self, batch: Sequence[Candidate]) -> None:
        """Admit these remessas again, ahead of the others. Their look-ups and downloads stand."""
        for candidate in reversed(batch):
            load: Future[Candidate] = Future()
            load.set_result(candidate)
            self._prefetched.appendleft((candidate.name, load))

    def requeue_batch(self, batch: Sequence[Candidate]) -> None:
        """Load these remessas again, ahead of the others, because what admission knew about them is out of date."""
        for candidate in reversed(batch):
            self._reload_counts[candidate.name] += 1
            if self._reload_counts[candidate.name] <= _MAX_RELOADS:
                self._prefetched.appendleft(self._start_load(candidate.name))
            else:
                self._reporter.emit_message(Severity.ERROR, candidate.name, text.TOO_MANY_RELOADS)

    def close_queue(self) -> None:
        """Wait for the downloads in progress, and delete the staged copies."""
        self._executor.shutdown(cancel_futures=True)
        self._spool.outbound.clear_staging()

    def _start_loads(self, batch_size: int) -> None:
        missing_count = batch_size + _EXTRA_PREFETCH_COUNT - len(self._prefetched)
        for _ in range(min(missing_count, len(self._unloaded_names))):
            self._prefetched.append(self._start_load(self._unloaded_names.popleft()))

    def _start_load(self, name: str) -> tuple[str, Future[Candidate]]:
        staged_path = self._spool.outbound.get_staged_path(name)
        return name, self._executor.submit(self._loader.load_candidate, name, self._listing[name], staged_path)

    def _lacks_earlier_name(self, candidate: Candidate) -> bool:
        """Whether its look-up of the content index preceded the joining of an equal file that is ahead of it."""
        earlier_name = self._joined_names.get(candidate.sha256 or "", candidate.name)
        return not candidate.has_history and earlier_name not in (candidate.name, *candidate.indexed_names)


def _fits_in_batch(candidate: Candidate, batch: Sequence[Candidate]) -> bool:
    """Equal contents, and names that BACKUP could not tell apart, never share a run. The filter must stay short."""
    original_names = names.get_original_names(candidate.name)
    sha256 = candidate.queued.sha256 if candidate.queued else None
    for other in batch:
        if other.get_queued().sha256 == sha256 or original_names & names.get_original_names(other.name):
            return False
    return 2 * sum(len(other.name) + 1 for other in batch) < MAX_FILTER_LENGTH
