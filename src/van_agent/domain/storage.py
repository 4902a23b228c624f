"""The bucket's objects and keys. The backend relies on every key format here."""

import enum
import itertools
import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from van_agent.domain import names
from van_agent.domain.envelope import TransferStatus
from van_agent.system import clock

_STATUS_STAMP = re.compile(r"(?<=^recepcao-)\d{8}T\d{6}Z|(?<=\.duplicado-)\d{8}T\d{6}Z(?=\.json$)")


class Action(enum.Enum):
    CONNECT = enum.auto()
    LIST = enum.auto()
    HEAD = enum.auto()
    GET = enum.auto()
    PUT = enum.auto()
    COPY = enum.auto()
    DELETE = enum.auto()


class ObjectMetadata(NamedTuple):
    """An object as it was when seen. Only a listing may give `modified` to a fraction of a second."""

    key: str
    etag: str
    size: int
    modified: datetime
    # Known only after a download.
    sha256: str | None = None
    # Identifies the received file from which a retorno was uploaded. A listing lacks it.
    arrival_id: str | None = None

    def is_same_version(self, later: ObjectMetadata) -> bool:
        """Whether `later`, whose time may be truncated to the second, shows that the object was not written again."""
        return later.etag == self.etag and later.modified <= self.modified

    def get_sha256(self) -> str:
        if not self.sha256:
            raise ValueError(f"object {self.key!r} was not downloaded")
        return self.sha256


class EnvelopeKind(enum.Enum):
    OUTCOME = enum.auto()
    DUPLICATE = enum.auto()
    RECEPTION = enum.auto()


def classify_status_key(key: str) -> EnvelopeKind:
    """As the backend does."""
    leaf = key.rpartition("/")[2]
    if leaf.startswith("recepcao-"):
        return EnvelopeKind.RECEPTION
    return EnvelopeKind.DUPLICATE if ".duplicado-" in leaf else EnvelopeKind.OUTCOME


class KeyLayout(NamedTuple):
    """The five prefixes."""

    outbound: str
    processed: str
    failed: str
    returns: str
    status: str

    def build_outcome_key(self, name: str) -> str:
        return f"{self.status}{name}.json"

    def build_duplicate_key(self, name: str, timestamp: datetime) -> str:
        return f"{self.status}{name}.duplicado-{clock.format_stamp(timestamp)}.json"

    def build_reception_key(self, name: str, timestamp: datetime) -> str:
        prefix = self.build_reception_prefix(clock.format_stamp(timestamp))
        return f"{prefix}-{names.truncate_name(name, names.MAX_NAME_BYTES)}.json"

    def build_reception_prefix(self, stamp_prefix: str = "") -> str:
        return f"{self.status}recepcao-{stamp_prefix}"

    @property
    def shared(self) -> str:
        """The prefix of everything that machines share."""
        return f"{self.processed}_van-agent/"

    def build_claim_key(self, name: str) -> str:
        return f"{self.shared}reservas/{name}.json"

    def build_content_key(self, sha256: str) -> str:
        return f"{self.shared}conteudos/{sha256}.json"

    def generate_status_keys(self, key: str) -> Iterator[str]:
        """`key` under the current status prefix and then, if it is stamped, the same key at each later second."""
        leaf = key.rpartition("/")[2]
        yield self.status + leaf
        if stamp := _STATUS_STAMP.search(leaf):
            for second in itertools.islice(clock.iterate_seconds(clock.parse_stamp(stamp[0])), 1, None):
                yield self.status + leaf[: stamp.start()] + clock.format_stamp(second) + leaf[stamp.end() :]

    def generate_destination_keys(self, name: str, status: TransferStatus, timestamp: datetime) -> Iterator[str]:
        """Where a remessa may be moved, best first. Only the failed prefix takes a second object of one name."""
        if status is TransferStatus.SENT:
            yield self.processed + name
        yield self.failed + name
        directory, separator, leaf = name.rpartition("/")
        for stamped_name in names.generate_stamped_names(leaf, "duplicado", timestamp):
            yield self.failed + directory + separator + stamped_name

    def generate_retorno_keys(self, name: str, timestamp: datetime) -> Iterator[str]:
        yield self.returns + names.truncate_name(name, names.MAX_SEGMENT_BYTES)
        for stamped_name in names.generate_stamped_names(name, "recebido", timestamp):
            yield self.returns + stamped_name
