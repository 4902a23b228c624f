"""Incidents, decisions and pauses. Each is one object, created conditionally and never changed or deleted.

On the agent's machine, a record that waits in the ledger counts as if it were in the bucket.
"""

import contextlib
import itertools
import re
from datetime import datetime

from van_agent.bucket.shared_records import read_versioned
from van_agent.bucket.store import Store
from van_agent.domain.events import CorruptRecordError, PreconditionFailedError, StorageError
from van_agent.domain.incidents import (
    DECISIONS_PREFIX,
    INCIDENTS_PREFIX,
    PAUSES_PREFIX,
    DecisionKind,
    Incident,
    IncidentEvent,
    IncidentKind,
    IncidentState,
    OperatorDecision,
    build_decision,
    build_incident_key,
)
from van_agent.domain.names import hash_text
from van_agent.domain.storage import KeyLayout
from van_agent.ledger.waiting import WaitingRecords
from van_agent.messages import storage as text

_OPENED_INCIDENT_KEY = re.compile(
    rf"{INCIDENTS_PREFIX}(\w+)/({'|'.join(IncidentKind)})\.([\w-]+)\.{IncidentEvent.OPENED}"
)


class RecordStore:
    """Keys are relative to the shared prefix."""

    def __init__(self, store: Store, keys: KeyLayout, waiting: WaitingRecords | None) -> None:
        self._store, self._prefix, self.waiting = store, keys.shared, waiting

    def list_times(self, prefix: str, name: str | None = None, *, is_local: bool = False) -> dict[str, datetime]:
        """When each record was made, by key, in key order. With `name`, only those about it."""
        prefix += "" if name is None else f"{hash_text(name)}/"
        # The ledger first, since a record leaves it only after its upload.
        times = {key: record.timestamp for key, record in self._get_waiting(name).items() if key.startswith(prefix)}
        return dict(sorted((times if is_local else times | self.list_uploaded_times(prefix)).items()))

    def list_uploaded_times(self, prefix: str) -> dict[str, datetime]:
        objects = self._store.list_objects(self._prefix + prefix)
        return {item.key.removeprefix(self._prefix): item.modified for item in objects}

    def read_record[R: (Incident, OperatorDecision)](self, key: str, model_class: type[R]) -> R:
        """For a key that was listed. The bucket's record wins over one that waits."""
        group = self.waiting.groups.get(key.split("/")[1]) if self.waiting else None
        local_record = group.records.get(key) if group else None
        with contextlib.suppress(*([StorageError] if local_record else [])):
            if stored := read_versioned(self._store, self._prefix + key, model_class):
                return stored.record
        if not isinstance(local_record, model_class):
            raise StorageError(text.CHANGED_DURING_REQUEST.fill_template(key=self._prefix + key))
        return local_record

    def create_record(self, key: str, record: Incident | OperatorDecision) -> bool:
        """Return False if `key` has another record."""
        data = record.encode_json()
        try:
            self._store.put_object(self._prefix + key, data)
        except PreconditionFailedError:
            # Equal bytes mean that the response to an earlier attempt was lost.
            with contextlib.suppress(CorruptRecordError):
                return (stored := self._store.read_object(self._prefix + key)) is not None and stored[1] == data
            return False
        return True

    def _get_waiting(self, name: str | None) -> dict[str, Incident | OperatorDecision]:
        groups = self.waiting.groups if self.waiting else {}
        if name is None:
            return {key: record for group in groups.values() for key, record in group.records.items()}
        if (group := groups.get(hash_text(name))) and group.error:
            raise group.error
        return group.records if group else {}


class IncidentRepository:
    def __init__(self, records: RecordStore) -> None:
        self._records = records

    def list_incidents(self, name: str | None = None, *, is_local: bool = False) -> list[IncidentState]:
        """Open and closed, from listings alone. With `is_local`, only those that wait in the ledger."""
        times, states = self._records.list_times(INCIDENTS_PREFIX, name, is_local=is_local), []
        for match in filter(None, map(_OPENED_INCIDENT_KEY.fullmatch, times)):
            stem = match[0].removesuffix(IncidentEvent.OPENED)
            events = stem + IncidentEvent.ACKNOWLEDGED in times, times.get(stem + IncidentEvent.CLOSED)
            states.append(IncidentState(match[1], IncidentKind(match[2]), match[3], times[match[0]], *events))
        return sorted(states)

    def list_held_hashes(self) -> set[str]:
        """The hash of each name that has an open hold."""
        return {state.name_hash for state in self.list_incidents() if state.is_open_hold}

    def read_incident(self, state: IncidentState) -> Incident:
        return self._records.read_record(state.build_key(IncidentEvent.OPENED), Incident)

    def read_closure(self, state: IncidentState) -> OperatorDecision:
        return self._records.read_record(state.build_key(IncidentEvent.CLOSED), OperatorDecision)

    def open_incident(self, incident: Incident, *, must_upload: bool = False) -> bool:
        """Return whether it is new. Idempotent: neither duplicates nor reopens an incident.

        If the upload fails, it waits in the ledger. Raise if that fails too, or if `must_upload`.
        """
        waiting, is_new = self._records.waiting, None
        # The ledger first: a kill while the bucket is slow to answer must not lose what only this run has seen.
        with contextlib.suppress(OSError):
            is_new = waiting.open_incident(incident) if waiting else None
        try:
            is_created = self.upload_incident(incident)
        except StorageError:
            if is_new is None or must_upload:
                raise
            return is_new
        with contextlib.suppress(OSError):  # The next cycle archives it.
            if waiting and is_new is not None:
                waiting.archive_paths([waiting.get_incident_path(incident)])
        return is_created and is_new is not False

    def upload_incident(self, incident: Incident) -> bool:
        return self._records.create_record(incident.build_key(), incident)

    def record_event(self, state: IncidentState, event: IncidentEvent, decision: OperatorDecision) -> bool:
        """Close or acknowledge. Return False if another decision did so first."""
        return self._records.create_record(state.build_key(event), decision)

    def close_hold(self, name: str, hold_id: str, decision: OperatorDecision | None = None) -> bool:
        """Without `decision`, for an outcome. Return False if another decision closed it first."""
        key = build_incident_key(hash_text(name), IncidentKind.HOLD, hold_id, IncidentEvent.CLOSED)
        return self._records.create_record(key, decision or build_decision(DecisionKind.OUTCOME, name))


class DecisionRepository:
    def __init__(self, records: RecordStore) -> None:
        self._records = records

    def list_decisions(self, name: str) -> list[OperatorDecision]:
        """Oldest first."""
        keys = self._records.list_times(DECISIONS_PREFIX, name)
        return [self._records.read_record(key, OperatorDecision) for key in keys]

    def list_decided_hashes(self) -> set[str]:
        """The hash of each name that has a decision."""
        return {key.split("/")[1] for key in self._records.list_times(DECISIONS_PREFIX)}

    def append_decision(self, name: str, decision: OperatorDecision) -> None:
        """Numbered by conditional create, so that no clock orders them."""
        prefix = f"{DECISIONS_PREFIX}{hash_text(name)}/"
        leaves = (key.removeprefix(prefix) for key in self._records.list_uploaded_times(prefix))
        for number in itertools.count(1 + sum(leaf.isdigit() for leaf in leaves)):
            if self._records.create_record(f"{prefix}{number:06}", decision):
                return


class PauseRepository:
    def __init__(self, records: RecordStore) -> None:
        self._records = records

    def list_open_ids(self) -> list[str]:
        """Sending is paused unless this is empty. With the bucket down, raise unless a pause waits in the ledger."""
        local_ids = list(self._read_waiting())
        try:
            leaves = [key.removeprefix(PAUSES_PREFIX) for key in self._records.list_uploaded_times(PAUSES_PREFIX)]
        except StorageError:
            if not local_ids:
                raise
            return local_ids
        events = [leaf.rpartition(".")[::2] for leaf in leaves]
        opened_ids = {pause_id for pause_id, event in events if event == IncidentEvent.OPENED}
        closed_ids = {pause_id for pause_id, event in events if event == IncidentEvent.CLOSED}
        return sorted(opened_ids.union(local_ids) - closed_ids)

    def read_pause(self, pause_id: str) -> OperatorDecision | None:
        """For display only: None means unreadable."""
        with contextlib.suppress(CorruptRecordError, StorageError, OSError):
            key = f"{PAUSES_PREFIX}{pause_id}.{IncidentEvent.OPENED}"
            return self._read_waiting().get(pause_id) or self._records.read_record(key, OperatorDecision)
        return None

    def record_event(self, pause_id: str, event: IncidentEvent, decision: OperatorDecision) -> None:
        self._records.create_record(f"{PAUSES_PREFIX}{pause_id}.{event}", decision)

    def _read_waiting(self) -> dict[str, OperatorDecision]:
        pauses = self._records.waiting.read_pauses() if self._records.waiting else {}
        return {pause_id: pause for pause_id, (_, pause) in pauses.items()}
