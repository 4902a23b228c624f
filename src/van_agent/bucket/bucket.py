"""The repositories of one bucket."""

from van_agent.bucket.envelopes import EnvelopeRepository
from van_agent.bucket.operator_records import DecisionRepository, IncidentRepository, PauseRepository, RecordStore
from van_agent.bucket.remessas import RemessaObjects
from van_agent.bucket.retornos import RetornoObjects
from van_agent.bucket.shared_records import ClaimRepository, ContentIndex, FormatMarker
from van_agent.bucket.store import Store
from van_agent.domain.keys import KeyLayout
from van_agent.ledger.waiting import WaitingRecords


class Bucket:
    def __init__(self, store: Store, keys: KeyLayout, waiting: WaitingRecords | None) -> None:
        self.store, self.keys = store, keys
        self.remessas = RemessaObjects(store, keys)
        self.retornos = RetornoObjects(store, keys)
        self.envelopes = EnvelopeRepository(store, keys)
        self.claims = ClaimRepository(store, keys)
        self.content_index = ContentIndex(store, keys)
        self.format_marker = FormatMarker(store, keys)
        self.records = RecordStore(store, keys, waiting)
        self.incidents = IncidentRepository(self.records)
        self.decisions = DecisionRepository(self.records)
        self.pauses = PauseRepository(self.records)
