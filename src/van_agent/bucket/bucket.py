"""The repositories of one bucket."""

from van_agent.bucket.envelopes import EnvelopeRepository
from van_agent.bucket.remessas import RemessaObjects
from van_agent.bucket.retornos import RetornoObjects
from van_agent.bucket.shared_records import ClaimRepository, ContentIndex, FormatMarker
from van_agent.bucket.store import Store
from van_agent.domain.keys import KeyLayout


class Bucket:
    def __init__(self, store: Store, keys: KeyLayout) -> None:
        self.store, self.keys = store, keys
        self.remessas = RemessaObjects(store, keys)
        self.retornos = RetornoObjects(store, keys)
        self.envelopes = EnvelopeRepository(store, keys)
        self.claims = ClaimRepository(store, keys)
        self.content_index = ContentIndex(store, keys)
        self.format_marker = FormatMarker(store, keys)
