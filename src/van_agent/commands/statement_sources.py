"""Finds the envelopes and the ledger records of a period, without reading years of envelopes."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta

from van_agent.commands.file_state import StateReader, parse_execution_time
from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.events import CorruptRecordError
from van_agent.domain.statement import Period
from van_agent.domain.storage import EnvelopeKind, classify_status_key
from van_agent.messages import storage as storage_text
from van_agent.messages.common import Subject

# Covers the skew between the machine's clock and the bucket's, and a key that took a later second.
_MARGIN = timedelta(hours=1)
# Reading this many envelopes costs about as much as listing years of claims to rule them out.
MAX_UNFILTERED_LATE_ENVELOPES = 500
# Years of keys are listed as the ranges between these days of the month, all at once.
_SPLIT_DAYS = "00", "09", "16", "24", "32"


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
        self._has_older_envelope = False

    def read_envelopes(self) -> dict[str, Envelope]:
        """By key: those of the period, and the outcomes of queued names. They lack the parts that no row needs."""
        reader, keys = self._reader, []
        late_names: set[str] = set()

        def add_envelope(name: str, modified: datetime) -> None:
            """An envelope is never published before its `executadoEm`, but may be published any time after it."""
            if modified <= self._end:
                self._has_older_envelope = True
            if name in reader.listing or self.start <= modified <= self._end:
                keys.append(reader.keys.build_outcome_key(name))
            elif modified > self._end:
                late_names.add(sys.intern(name))

        ledger_read = reader.executor.submit(self._read_ledger)
        receptions = reader.executor.submit(list, reader.list_reception_keys(self.start, self._end))
        with reader.isolate_errors(Subject.BUCKET):
            self._scan_names(reader.keys.status, add_envelope)
        ledger_read.result()
        with reader.isolate_errors(Subject.BUCKET):
            keys += map(reader.keys.build_outcome_key, self._filter_late_names(late_names))
        with reader.isolate_errors(Subject.BUCKET):
            keys += receptions.result()
        return dict(filter(None, reader.map_items(self._read_envelope, sorted(keys))))

    def _read_ledger(self) -> None:
        if not self._reader.machine:
            return
        remessas = self._reader.machine.ledger.remessas
        with self._reader.isolate_errors(Subject.LEDGER):
            paths = remessas.list_marked_paths() + remessas.list_paths(modified_since=self.start)
            while paths:  # A Path that has been used caches several times its own size, so none is kept.
                path = paths.pop()
                with self._reader.isolate_errors(Subject.LEDGER):
                    if not (record := remessas.read_path(path)):
                        continue
                    if record.registered_at > self._end:
                        self._later_records[sys.intern(record.name)] = bool(record.token)
                    else:
                        self._earlier_names.add(record.name)
                    if record.is_intent or self._period.contains_time(record.concluded_at or record.registered_at):
                        self.recorded_names.add(record.name)

    def _filter_late_names(self, names: set[str]) -> set[str]:
        """Drop an outcome if its claim and its ledger record, whichever exist, were both made after the period."""
        names.difference_update(name for name, has_token in self._later_records.items() if has_token)
        if len(names) <= MAX_UNFILTERED_LATE_ENVELOPES:
            return names
        later_names = names & self._later_records.keys()

        def add_claim(name: str, modified: datetime) -> None:
            if name in names:
                (later_names if modified > self._end else self._earlier_names).add(name)

        # In a bucket that was copied after the period, modification times say nothing about it.
        if self._has_older_envelope:
            self._scan_names(self._reader.keys.build_claim_key("").removesuffix(".json"), add_claim)
        return names - (later_names - self._earlier_names)

    def _scan_names(self, prefix: str, on_name: Callable[[str, datetime], None]) -> None:
        """Call `on_name`, from several threads, for each `<name>.json` under `prefix`, receptions aside."""

        def scan_range(after: str, last: str) -> None:
            for item in self._reader.list_range(prefix, after, last):
                if item.key.endswith(".json"):
                    on_name(item.key[len(prefix) : -len(".json")], item.modified)

        # The backend's names have the day of the month after their first dot. Any bounds would cover every key.
        first = next(self._reader.bucket.store.list_objects(prefix, page_size=1), None)
        receptions = f"{prefix}recepcao-"
        stem = prefix + first.key.removeprefix(prefix).partition(".")[0] if first else receptions
        bounds = [bound for day in _SPLIT_DAYS if (bound := f"{stem}.{day}") < receptions]
        # "." follows "-".
        starts, ends = ["", *bounds, f"{prefix}recepcao."], [*bounds, receptions, ""]
        list(self._reader.executor.map(scan_range, starts, ends))

    def _read_envelope(self, key: str) -> tuple[str, Envelope] | None:
        with self._reader.isolate_errors(Subject.BUCKET):
            if not (envelope := self._reader.bucket.envelopes.read_envelope(key)):
                return None
            kind, timestamp = classify_status_key(key), parse_execution_time(envelope)
            if not (timestamp and envelope.name) or (kind is EnvelopeKind.RECEPTION) != bool(envelope.reception_info):
                raise CorruptRecordError(storage_text.CORRUPT_OBJECT.fill_template(key=key))
            is_queued = kind is EnvelopeKind.OUTCOME and envelope.name in self._reader.listing
            if is_queued or self._period.contains_time(timestamp):
                is_success = envelope.status in (TransferStatus.SENT, TransferStatus.RECEIVED)
                return key, envelope._replace(text="", detail="", log_lines=()) if is_success else envelope
        return None
