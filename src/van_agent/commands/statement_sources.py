"""Finds the envelopes and the ledger records of a period, without reading years of envelopes."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta

from van_agent.commands.file_state import StateReader, parse_execution_time
from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.keys import EnvelopeKind, classify_status_key
from van_agent.domain.statement import Period
from van_agent.messages import storage as storage_text
from van_agent.messages.common import Subject

# Covers the skew between the machine's clock and the bucket's, and a key that took a later second.
_MARGIN = timedelta(hours=1)
# Reading this many envelopes costs about as much as listing years of claims to rule them out.
MAX_UNFILTERED_LATE_ENVELOPES = 500


class PeriodSources:
    def __init__(self, reader: StateReader, period: Period) -> None:
        self._reader, self._period = reader, period
        self.start = datetime.combine(period.start_date, time.min).astimezone(UTC) - _MARGIN
        self._end = datetime.combine(period.end_date, time.max).astimezone(UTC) + _MARGIN
        # The remessas that the ledger dates in the period, and its unfinished sends of any date.
        self.recorded_names: set[str] = set()
        # For a record made after the period: whether it has a token, and so preceded the name's claim.
        self._later_records: dict[str, bool] = {}
        self._earlier_names: set[str] = set()

    def read_envelopes(self) -> Iterator[tuple[str, Envelope]]:
        """By key: those of the period, and the outcomes of queued names. They lack the parts that no row needs."""
        reader, keys = self._reader, []
        ledger_read = reader.executor.submit(self._read_ledger)
        receptions = reader.executor.submit(list, reader.list_reception_keys(self.start, self._end))
        with reader.isolate_errors(Subject.BUCKET):
            # An envelope is never published before its `executadoEm`, but may be published any time after it.
            late_names, has_older_object = set(), False
            for name, modified in self._list_names(reader.keys.status, skips_receptions=True):
                has_older_object |= modified <= self._end
                if name in reader.listing or self.start <= modified <= self._end:
                    keys.append(reader.keys.build_outcome_key(name))
                elif modified > self._end:
                    late_names.add(name)
            ledger_read.result()
            # In a bucket that was copied after the period, modification times say nothing about it.
            keys += map(reader.keys.build_outcome_key, self._filter_late_names(late_names, has_older_object))
        ledger_read.result()
        with reader.isolate_errors(Subject.BUCKET):
            keys += receptions.result()
        return filter(None, reader.map_items(self._read_envelope, keys))

    def _read_ledger(self) -> None:
        if not self._reader.machine:
            return
        remessas = self._reader.machine.ledger.remessas
        with self._reader.isolate_errors(Subject.LEDGER):
            for path in dict.fromkeys([*remessas.list_marked_paths(), *remessas.list_paths(modified_since=self.start)]):
                with self._reader.isolate_errors(Subject.LEDGER):
                    if not (record := remessas.read_path(path)):
                        continue
                    if record.registered_at > self._end:
                        self._later_records[record.name] = bool(record.token)
                    else:
                        self._earlier_names.add(record.name)
                    if record.is_intent or self._period.contains_time(record.concluded_at or record.registered_at):
                        self.recorded_names.add(record.name)

    def _filter_late_names(self, names: set[str], trusts_claim_times: bool) -> list[str]:
        """Drop an outcome if its claim and its ledger record, whichever exist, were both made after the period."""
        names = {name for name in names if not self._later_records.get(name)}
        if len(names) > MAX_UNFILTERED_LATE_ENVELOPES:
            claim_prefix = self._reader.keys.build_claim_key("").removesuffix(".json")
            later_names = set(self._later_records)
            for name, modified in self._list_names(claim_prefix) if trusts_claim_times else ():
                (later_names if modified > self._end else self._earlier_names).add(name)
            names -= later_names - self._earlier_names
        return sorted(names)

    def _list_names(self, prefix: str, *, skips_receptions: bool = False) -> Iterator[tuple[str, datetime]]:
        receptions, store = self._reader.keys.build_reception_prefix(), self._reader.bucket.store
        objects = store.list_objects(prefix)
        if skips_receptions:
            later_objects = store.list_objects(
                prefix, start_after=receptions.removesuffix("-") + "."
            )  # "." follows "-".
            objects = itertools.chain(itertools.takewhile(lambda item: item.key < receptions, objects), later_objects)
        return (
            (item.key[len(prefix) : -len(".json")], item.modified) for item in objects if item.key.endswith(".json")
        )

    def _read_envelope(self, key: str) -> tuple[str, Envelope] | None:
        with self._reader.isolate_errors(Subject.BUCKET):
            if not (envelope := self._reader.bucket.envelopes.read_envelope(key)):
                return None
            kind, timestamp = classify_status_key(key), parse_execution_time(envelope)
            if not (timestamp and envelope.name) or (kind is EnvelopeKind.RECEPTION) != bool(envelope.reception_info):
                raise CorruptRecordError(storage_text.CORRUPT_OBJECT.fill_template(key=key))
            if self._period.contains_time(timestamp) or (
                kind is EnvelopeKind.OUTCOME and envelope.name in self._reader.listing
            ):
                is_success = envelope.status in (TransferStatus.SENT, TransferStatus.RECEIVED)
                return key, envelope._replace(text="", detail="", log_lines=()) if is_success else envelope
        return None
