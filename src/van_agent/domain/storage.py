"""Value types for the bucket."""

import enum
from datetime import datetime
from typing import NamedTuple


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
