"""The records that machines share through the bucket: claims, the content index and the format marker."""

import contextlib
import functools
from typing import Self

from pydantic import AwareDatetime, Field, model_validator

from van_agent.bucket.store import Store
from van_agent.domain.envelope import Envelope, parse_envelope
from van_agent.domain.events import CorruptRecordError, PreconditionFailedError, StorageError
from van_agent.domain.record import Record
from van_agent.domain.storage import KeyLayout, ObjectMetadata
from van_agent.messages import storage as text

_MAX_JOIN_CONFLICTS = 30


class Claim(Record):
    """The exclusive right to send a name, or to decide its outcome."""

    omits_null_fields = False

    name: str = Field(alias="arquivo")
    token: str
    machine: str = Field(alias="maquina")
    registered_at: AwareDatetime = Field(alias="registradoEm")
    # These three describe the queued object that the claim is about, where known.
    sha256: str | None = None
    etag: str | None = None
    queued_at: AwareDatetime | None = Field(default=None, alias="enfileiradoEm")
    # The exact text of an outcome that was decided without a run of the client.
    envelope_text: str | None = Field(default=None, alias="envelope")
    # For a `revisao`: BACKUP had a copy with `sha256`, which a computer that has only the bucket cannot see.
    is_in_backup: bool = Field(default=False, alias="noBackup")

    @functools.cached_property
    def envelope(self) -> Envelope | None:
        return parse_envelope(self.envelope_text) if self.envelope_text else None

    def describes_object(self, queued: ObjectMetadata) -> bool:
        return (self.etag, self.queued_at) == (queued.etag, queued.modified)

    @model_validator(mode="after")
    def _check_envelope(self) -> Self:
        if self.envelope_text and parse_envelope(self.envelope_text).reception_info:
            raise ValueError("envelope is not a remessa's outcome")
        return self


class ContentEntry(Record):
    """The names under which one content was about to be sent, held, cancelled or reviewed, in order."""

    sha256: str
    names: tuple[str, ...] = Field(alias="arquivos")


class Versioned[R: Record]:
    """A record, with the metadata of the object version from which it was read."""

    def __init__(self, record: R, metadata: ObjectMetadata) -> None:
        self.record, self.metadata = record, metadata


def read_versioned[R: Record](store: Store, key: str, model_class: type[R]) -> Versioned[R] | None:
    if not (found := store.read_object(key)):
        return None
    try:
        return Versioned(model_class.decode_json(found[1]), found[0])
    except ValueError:
        raise CorruptRecordError(text.CORRUPT_OBJECT.fill_template(key=key)) from None


class ClaimRepository:
    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self._store, self._keys = store, keys

    def read_claim(self, name: str) -> Versioned[Claim] | None:
        return read_versioned(self._store, self._keys.build_claim_key(name), Claim)

    def write_claim(self, claim: Claim, previous: Versioned[Claim] | None) -> None:
        """Raise PreconditionFailedError unless the bucket still holds `previous`."""
        etag = previous.metadata.etag if previous else None
        self._store.put_object(self._keys.build_claim_key(claim.name), claim.encode_json(), replaced_etag=etag)

    def record_backup_copy(self, name: str) -> None:
        if (stored := self.read_claim(name)) and not stored.record.is_in_backup:
            self.write_claim(stored.record.replace_fields(is_in_backup=True), stored)


class ContentIndex:
    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self._store, self._keys = store, keys

    def read_entry(self, sha256: str) -> Versioned[ContentEntry] | None:
        return read_versioned(self._store, self._keys.build_content_key(sha256), ContentEntry)

    def join_index(self, sha256: str, name: str) -> None:
        """For a name that will not be sent now, so that its position among the others does not matter."""
        # Each conflict means that another name has joined, and no more than a pool of threads race for one content.
        for _ in range(_MAX_JOIN_CONFLICTS):
            with contextlib.suppress(PreconditionFailedError):
                return self.add_name(sha256, name, self.read_entry(sha256))
        return self.add_name(sha256, name, self.read_entry(sha256))

    def add_name(self, sha256: str, name: str, previous: Versioned[ContentEntry] | None) -> None:
        """Raise PreconditionFailedError unless the bucket still holds `previous`."""
        listed_names = previous.record.names if previous else ()
        if name not in listed_names:
            data = ContentEntry(sha256=sha256, names=(*listed_names, name)).encode_json()
            etag = previous.metadata.etag if previous else None
            self._store.put_object(self._keys.build_content_key(sha256), data, replaced_etag=etag)


class FormatMarker:
    """A constant object. It shows that an agent which obeys the bucket's records runs on this prefix."""

    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self._store, self.key = store, f"{keys.shared}formato-3"

    def is_present(self) -> bool:
        return self._store.head_object(self.key) is not None

    def ensure_marker(self) -> None:
        if not self.is_present():
            self._is_put_refused()

    def check_conditions(self) -> None:
        """Raise unless the server refuses a second create, and a stale replacement. Claims rest on both."""
        refuses_create = self._is_put_refused() or self._is_put_refused()
        if not (refuses_create and self._is_put_refused(replaced_etag=f'"{"0" * 32}"')):
            raise StorageError(text.CONDITIONS_IGNORED.fill_template(key=self.key))

    def _is_put_refused(self, replaced_etag: str | None = None) -> bool:
        try:
            self._store.put_object(self.key, b"3\n", replaced_etag=replaced_etag)
        except PreconditionFailedError:
            return True
        return False
