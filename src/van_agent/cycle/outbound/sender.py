"""Takes admitted remessas into SAÍDA, and out of it again. A remessa that fails a step is left out of the next."""

import contextlib
import dataclasses
import enum
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

from van_agent.bucket.remessas import RemessaObjects
from van_agent.bucket.shared_records import ContentIndex
from van_agent.cycle.outbound.candidate import Candidate
from van_agent.cycle.outbound.claims import ClaimLostError, ClaimManager
from van_agent.cycle.reporter import Reporter
from van_agent.domain.errors import PreconditionFailedError, StorageError
from van_agent.domain.evidence import SpoolState
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.decisions import PauseRepository
from van_agent.messages import transmission as text
from van_agent.spool.outbound import OutboundSpool


class Revalidation(enum.Enum):
    CURRENT = enum.auto()
    STALE = enum.auto()


class RevalidatedBatch(NamedTuple):
    current: list[Candidate]
    stale: list[Candidate]


class ClaimedBatch(NamedTuple):
    # The token of each claim that was won, by name.
    tokens: dict[str, str]
    lost: list[Candidate]


@dataclasses.dataclass(eq=False, repr=False)
class Sender:
    objects: RemessaObjects
    content_index: ContentIndex
    claims: ClaimManager
    pause: PauseRepository
    spool: OutboundSpool
    executor: Executor
    reporter: Reporter

    def revalidate_batch(self, batch: Sequence[Candidate]) -> RevalidatedBatch:
        """Check that each object is unchanged, and add its name to the content index as admission read it."""
        result = RevalidatedBatch([], [])
        listing = self._list_batch(batch) if len(batch) > 1 else {}
        checks: list[list[Future[Revalidation]]] = []
        for candidate in batch:
            checks.append([self.executor.submit(self._revalidate_object, candidate, listing.get(candidate.name))])
            if not candidate.is_indexed:
                checks[-1].append(self.executor.submit(self._index_content, candidate))
        for candidate, futures in zip(batch, checks, strict=True):
            with self.reporter.isolate_errors(candidate.name, text.STAYS_QUEUED):
                is_stale = Revalidation.STALE in [future.result() for future in futures]
                (result.stale if is_stale else result.current).append(candidate)
        return result

    def claim_batch(self, batch: Sequence[Candidate]) -> ClaimedBatch:
        """Write each intent and create its claim, unless sending has been paused."""
        result = ClaimedBatch({}, [])
        for candidate, future in [(item, self.executor.submit(self._claim_unless_paused, item)) for item in batch]:
            with self.reporter.isolate_errors(candidate.name, text.STAYS_QUEUED):
                try:
                    if token := future.result():
                        result.tokens[candidate.name] = token
                except ClaimLostError:
                    result.lost.append(candidate)
        return result

    def deposit_files(self, tokens: Mapping[str, str]) -> list[str]:
        """Rename each staged file into SAÍDA, never over another. Return the names that are there."""
        deposited_names = []
        for name, token in tokens.items():
            with self.reporter.isolate_errors(name, text.NOT_DEPOSITED):
                try:
                    self.spool.deposit_file(name)
                except OSError:
                    # Only a file that is still staged provably never entered SAÍDA. Any other keeps its intent.
                    if self.spool.is_staged(name):
                        self.claims.abandon_attempt(name, token)
                    raise
                deposited_names.append(name)
        return deposited_names

    def withdraw_files(self, names: Iterable[str]) -> dict[str, SpoolState]:
        states = dict.fromkeys(names, SpoolState.UNKNOWN)
        for name in states:
            with self.reporter.isolate_errors(name, text.WITHDRAWAL_FAILED):
                states[name] = SpoolState.WITHDRAWN if self.spool.withdraw_file(name) else SpoolState.GONE
        return states

    def _list_batch(self, batch: Sequence[Candidate]) -> dict[str, ObjectMetadata]:
        """One request usually covers a batch. Each name that it misses gets a request of its own."""
        with contextlib.suppress(StorageError):
            return self.objects.list_queue_from(min(candidate.name for candidate in batch), limit=2 * len(batch))
        return {}

    def _revalidate_object(self, candidate: Candidate, listed: ObjectMetadata | None) -> Revalidation:
        current = listed or self.objects.head_queued(candidate.name)
        is_unchanged = current and candidate.get_queued().is_same_version(current)
        return Revalidation.CURRENT if is_unchanged and self.spool.is_staged(candidate.name) else Revalidation.STALE

    def _index_content(self, candidate: Candidate) -> Revalidation:
        try:
            self.content_index.add_name(candidate.get_queued().get_sha256(), candidate.name, candidate.content_entry)
        except PreconditionFailedError:
            return Revalidation.STALE
        return Revalidation.CURRENT

    def _claim_unless_paused(self, candidate: Candidate) -> str | None:
        return None if self.pause.is_paused() else self.claims.claim_for_send(candidate)
