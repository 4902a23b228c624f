"""The envelopes under the status prefix."""

from datetime import datetime

from van_agent.bucket.store import Store
from van_agent.domain.envelope import Envelope, TransferStatus, parse_envelope
from van_agent.domain.errors import CorruptRecordError, PreconditionFailedError, StorageError
from van_agent.domain.keys import EnvelopeKind, KeyLayout, classify_status_key
from van_agent.messages import storage as text


class EnvelopeRepository:
    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self._store, self._keys = store, keys

    def read_envelope(self, key: str) -> Envelope | None:
        """Raise CorruptRecordError if the object is not an envelope of the kind that `key` implies."""
        if not (found := self._store.read_object(key)):
            return None
        try:
            envelope = parse_envelope(found[1].decode("utf-8-sig"))
        except ValueError:
            raise CorruptRecordError(text.CORRUPT_OBJECT.fill_template(key=key)) from None
        is_reception = envelope.status is TransferStatus.RECEIVED or envelope.reception_info
        if is_reception and classify_status_key(key) is EnvelopeKind.OUTCOME:
            raise CorruptRecordError(text.CORRUPT_OBJECT.fill_template(key=key))
        return envelope

    def read_outcome(self, name: str) -> Envelope | None:
        return self.read_envelope(self._keys.build_outcome_key(name))

    def get_publication_time(self, name: str) -> datetime | None:
        """When the outcome of `name` was published, by the bucket's clock."""
        listed = self._store.find_listed_object(self._keys.build_outcome_key(name))
        return listed.modified if listed else None

    def publish_envelope(self, key: str, envelope: Envelope) -> tuple[str, Envelope]:
        """Return the key and the envelope that stand. Idempotent.

        A remessa's published outcome wins over `envelope`. A stamped key that reports another event is passed
        over for the next second.
        """
        is_outcome = classify_status_key(key) is EnvelopeKind.OUTCOME
        for candidate_key in self._keys.generate_status_keys(key):
            try:
                self._store.put_object(candidate_key, envelope.text.encode())
                return candidate_key, envelope
            except PreconditionFailedError:
                try:
                    existing = self.read_envelope(candidate_key)
                except CorruptRecordError:
                    if is_outcome:
                        raise
                    continue
            if not existing:
                break
            if is_outcome or existing.reports_same_event(envelope):
                return candidate_key, existing
        raise StorageError(text.CHANGED_DURING_REQUEST.fill_template(key=key))
