"""What admission would do with each queued object. It changes nothing."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from van_agent.cycle.outbound.admission import AdmissionAction, AdmissionDecision, Candidate
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.domain.errors import AgentError
from van_agent.domain.storage import ObjectMetadata
from van_agent.services import Services

_BUFFER_SIZE = 64


class Admitted(NamedTuple):
    candidate: Candidate
    decision: AdmissionDecision


class QueuePreview:
    def __init__(self, services: Services) -> None:
        self._loader = CandidateLoader(services.settings, services.ledger, services.bucket)
        self.policy, self._spool, self._executor = self._loader.policy, services.spool, services.executors.foreground

    def preview_queue(
        self, listing: Mapping[str, ObjectMetadata]
    ) -> Iterator[tuple[str, Admitted | AgentError | OSError]]:
        """In the order of `listing`. A name whose look-up fails has the error in place of a decision."""
        snapshot = self._spool.take_queue_snapshot(listing)
        # A cycle would add each sendable name to the content index before it admits the next.
        sendable_names: dict[str | None, list[str]] = {}
        results = self._executor.map(self._load_candidate, listing, listing.values(), buffersize=_BUFFER_SIZE)
        for name, result in zip(listing, results, strict=True):
            if not isinstance(result, Candidate):
                yield name, result
                continue
            sha256 = result.queued.sha256 if result.queued else None
            try:
                decision = self._loader.admit_candidate(result, snapshot, sendable_names.get(sha256, ()))
            except OSError as error:
                yield name, error
                continue
            if decision.action is AdmissionAction.SEND:
                sendable_names.setdefault(sha256, []).append(name)
            yield name, Admitted(result, decision)

    def _load_candidate(self, name: str, listed: ObjectMetadata) -> Candidate | AgentError | OSError:
        try:
            return self._loader.load_candidate(name, listed)
        except (AgentError, OSError) as error:
            return error
