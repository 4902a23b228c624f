"""What admission would do with each queued object. It changes nothing."""

from collections.abc import Iterator, Mapping

from van_agent.cycle.outbound.loader import Admitted, CandidateLoader
from van_agent.domain.errors import AgentError
from van_agent.domain.storage import ObjectMetadata
from van_agent.services import Services


class QueuePreview:
    def __init__(self, services: Services) -> None:
        self._loader, self._executor = CandidateLoader(services.bucket, services.machine), services.executors.foreground
        self.policy = self._loader.policy

    def preview_queue(
        self, listing: Mapping[str, ObjectMetadata]
    ) -> Iterator[tuple[str, Admitted | AgentError | OSError]]:
        return self._loader.preview_queue(listing, self._executor)
