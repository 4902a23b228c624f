"""`conferir`: everything known about one file, each fact once, and then the conclusion. It changes nothing."""

import functools
import itertools
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from van_agent.commands.file_state import RemessaState, StateReader, parse_execution_time
from van_agent.commands.name_lookup import find_name, list_possible_names, suggest_names, suppress_invalid_key
from van_agent.commands.verification import verify_remessa, verify_retorno
from van_agent.domain import names
from van_agent.domain.envelope import Envelope, ReceptionInfo
from van_agent.domain.events import Message, Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.statement import Conclusion, Diagnosis, diagnose_retorno
from van_agent.domain.storage import EnvelopeKind, classify_status_key
from van_agent.messages import inspection as text
from van_agent.messages.inspection import Source
from van_agent.messages.statement import INTEGRITY, PROOFS, describe_decision
from van_agent.services import Services
from van_agent.system import clock, files

# How long before a file's oldest other trace its log and journal lines are searched for.
_SEARCH_MARGIN = timedelta(days=30)


def inspect_file(services: Services) -> None:
    reader, argument, reporter = StateReader(services), services.request.names[0], services.reporter
    inspect_name = functools.cache(functools.partial(_Inspection, reader))
    name = find_name(argument, reader.keys, lambda name: inspect_name(name).facts)
    inspection = inspect_name(name or list_possible_names(argument, reader.keys)[-1])
    inspection.search_history()
    for timestamp, source, description in sorted(inspection.facts, key=lambda fact: fact[0]):
        data = {"horario": clock.format_iso(timestamp), "fonte": source}
        subject = f"{clock.convert_to_local(timestamp):%d/%m/%Y %H:%M:%S} {source}"
        reporter.emit_message(Severity.INFO, subject, Message(description), data=data)
    inspection.report_integrity()
    if not (inspection.facts or reader.bucket_error):
        suggest_names(services, argument)
    diagnosis = inspection.diagnose_file()
    message = text.describe_conclusion(inspection.name, diagnosis, reader.describe_admission(inspection.state))
    data = {"arquivo": inspection.name, "conclusao": diagnosis.conclusion}
    is_normal = not diagnosis.requires_operator and diagnosis is not Diagnosis.NOT_SENT
    reporter.emit_message(Severity.OK if is_normal else Severity.ATTENTION, text.CONCLUSION, message, data=data)


class _Inspection:
    """The facts about one exact name. It has none if the name is unknown."""

    def __init__(self, reader: StateReader, name: str) -> None:
        self.name, self._reader, self._machine = name, reader, reader.machine
        self.facts: list[tuple[datetime, Source, str]] = []
        # By envelope key, and so oldest first.
        self._receptions: dict[str, tuple[datetime, ReceptionInfo]] = {}
        self._arrival_times: list[datetime] = []
        self._archived_paths: list[Path] | None = None
        self._is_in_inbound = self._is_in_failed_prefix = False
        self.state = self._read_remessa()
        for source, add_facts in (
            (Source.BUCKET, self._add_objects),
            (Source.LEDGER, self._add_attempt),
            (Source.INBOUND, self._add_inbound_files),
            (Source.OUTBOX, self._add_outbox_entries),
            (Source.ENVELOPE, self._add_receptions),
        ):
            with reader.isolate_errors(source), suppress_invalid_key(name):
                add_facts()

    def diagnose_file(self) -> Diagnosis:
        diagnosis = self.state.diagnosis
        if diagnosis not in (Diagnosis.NO_TRACE, Diagnosis.SOURCES_UNAVAILABLE):
            return diagnosis
        if self._is_in_inbound:
            return Diagnosis.IN_INBOUND
        if self._receptions:  # The backend obeys the last envelope.
            return diagnose_retorno(self._receptions[max(self._receptions)][1])
        if self._reader.gaps:
            return Diagnosis.SOURCES_UNAVAILABLE
        if self._is_in_failed_prefix and names.find_name_defect(self.name):
            return Diagnosis.UNUSABLE_KEY
        return Diagnosis.TRACES_ONLY if self.facts else Diagnosis.NO_TRACE

    def report_integrity(self) -> None:
        if self.state.status:
            integrity = verify_remessa(self._reader, self.state)
        elif self._receptions:
            timestamp, info = self._receptions[max(self._receptions)]
            integrity = verify_retorno(self._reader, self.name, info, timestamp, self._archived_paths)
        else:
            return
        severity = Severity.ATTENTION if integrity.requires_operator else Severity.INFO
        digest = f"; SHA-256 {integrity.sha256}" if integrity.sha256 else ""
        message = Message(PROOFS[integrity.proof] + digest, integrity.note)
        self._reader.reporter.emit_message(severity, INTEGRITY, message, data={"prova": integrity.proof})

    def search_history(self) -> None:
        """The receptions, the log and the journal span years, so they are searched last, and for one name only."""
        if not self._receptions and (self._arrival_times or not self.facts):
            # A duplicate under a new name has only its envelope, and a copy in the archive of the machine that got it.
            start = clock.get_now() - _SEARCH_MARGIN if self._machine and not self._arrival_times else None
            with self._reader.isolate_errors(Source.ENVELOPE):
                self._add_receptions_between(start, None)
        if not (machine := self._machine):
            return
        state, is_known, diagnosis = self.state, bool(self.facts), self.diagnose_file()
        since = min(fact[0] for fact in self.facts) - _SEARCH_MARGIN if is_known else None
        with self._reader.isolate_errors(Source.LOG):
            if state.log_lines is None:
                log_start = None if diagnosis.conclusion is Conclusion.UNKNOWN else since
                lines = self._reader.search_log([self.name], log_start, matches_case=not is_known)
                state.log_lines = [line for line in lines if is_known or line.file_name.startswith(self.name)]
        for line in state.log_lines or ():
            timestamp = clock.parse_local_stamp(line.stamp) or clock.get_now()
            self.facts.append((timestamp, Source.LOG, text.describe_log_line(line)))
        if not is_known or diagnosis in (Diagnosis.SENT, Diagnosis.RECEIVED):
            return
        with self._reader.isolate_errors(Source.JOURNAL):
            # Results and decisions have `data`, and records of their own. What only the journal has is the errors.
            entries = machine.ledger.journal.search_entries(self.name, since=since)
            last_times = {f"{entry.mode}: {entry.text}": entry.timestamp for entry in entries if not entry.data}
            self.facts += ((timestamp, Source.JOURNAL, entry_text) for entry_text, timestamp in last_times.items())

    # The remessa

    def _read_remessa(self) -> RemessaState:
        reader, name, outcome = self._reader, self.name, None
        listing, incidents = reader.listing, reader.list_open_incidents(name)
        with reader.isolate_errors(Source.ENVELOPE), suppress_invalid_key(name):
            for item in reader.bucket.store.list_objects(f"{reader.keys.status}{name}."):
                if names.strip_agent_suffix(item.key.removesuffix(".json")) == reader.keys.status + name:
                    envelope = self._add_envelope(item.key)
                    outcome = envelope if classify_status_key(item.key) is EnvelopeKind.OUTCOME else outcome
        for incident, is_acknowledged in incidents:
            description = text.describe_open_incident(incident.kind, is_acknowledged=is_acknowledged)
            self.facts.append((incident.timestamp, Source.INCIDENT, description))
        relevant = {name: listing[name]} if name in listing else {}
        if relevant and not any(incident.kind is IncidentKind.HOLD for incident, _ in incidents):
            # Only an earlier object of the same size can be an equal file, which the next cycle would admit first.
            earlier = itertools.takewhile(lambda item: item[0] != name, listing.items())
            relevant = {other: listed for other, listed in earlier if listed.size == listing[name].size} | relevant
            incidents = reader.list_open_incidents() if len(relevant) > 1 else incidents
        return next(reader.read_remessas({name: outcome}, reader.read_queue(incidents, relevant)))

    def _add_attempt(self) -> None:
        state, record, claim = self.state, self.state.record, self.state.claim
        self.facts += ((item.timestamp, Source.DECISION, describe_decision(item)) for item in state.decisions)
        if claim:
            description = text.describe_claim(claim.machine, is_in_backup=claim.is_in_backup)
            self.facts.append((claim.registered_at, Source.CLAIM, description))
        if claim and claim.envelope and claim.envelope is state.outcome:
            self.facts.append((claim.registered_at, Source.CLAIM, text.describe_envelope(claim.envelope, None)))
        if record and not (state.outcome and record.status in (None, state.status)):
            timestamp = record.concluded_at or record.registered_at
            self.facts.append((timestamp, Source.LEDGER, text.describe_record(record.status)))
        if self._machine:
            spool = self._machine.spool
            self._add_files(Source.OUTBOUND, map(spool.outbound.outbound_directory.joinpath, state.traces.outbound))
            self._add_files(Source.WITHDRAWN, map(spool.outbound.withdrawn_directory.joinpath, state.traces.withdrawn))
            self._add_files(Source.BACKUP, map(spool.backup_directory.joinpath, state.traces.backup))

    def _add_objects(self) -> None:
        keys, store = self._reader.keys, self._reader.bucket.store
        prefixes = keys.outbound, keys.processed, keys.failed, keys.returns
        listings = self._reader.executor.map(lambda prefix: list(store.list_objects(prefix + self.name)), prefixes)
        for prefix, listing in zip(prefixes, listings, strict=True):
            for item in listing:
                if prefix + self.name in (item.key, names.strip_agent_suffix(item.key)):
                    self.facts.append((item.modified, Source.BUCKET, text.FILE.format(item.key, item.size)))
                    self._is_in_failed_prefix |= prefix == keys.failed
                    self._arrival_times += [item.modified] if prefix == keys.returns else []

    def _add_files(self, source: Source, paths: Iterable[Path]) -> None:
        """A file that has just moved was still evidence."""
        for path in paths:
            status = files.stat_or_none(path)
            timestamp = datetime.fromtimestamp(max(0, status.st_mtime), UTC) if status else clock.get_now()
            if source is Source.BACKUP:
                timestamp = clock.parse_local_stamp(path.name[len(self.name) + 1 :][:14]) or timestamp
            if source in (Source.INBOUND, Source.ARCHIVE):
                self._arrival_times.append(timestamp)
            self.facts.append((timestamp, source, text.FILE.format(path, status.st_size if status else "?")))

    def _add_envelope(self, key: str) -> Envelope | None:
        with self._reader.isolate_errors(Source.ENVELOPE):
            if envelope := self._reader.bucket.envelopes.read_envelope(key):
                timestamp = parse_execution_time(envelope) or clock.get_now()
                self.facts.append((timestamp, Source.ENVELOPE, text.describe_envelope(envelope, key)))
                if envelope.reception_info:
                    self._receptions[key] = timestamp, envelope.reception_info
            return envelope
        return None

    def _add_outbox_entries(self) -> None:
        """The state has reported a corrupt entry of this name."""
        outbox = self._machine.ledger.outbox if self._machine else None
        for entry in outbox.read_valid_records(outbox.list_paths()) if outbox else ():
            if entry.name == self.name:
                is_published = entry.kind is EnvelopeKind.OUTCOME and self.state.published
                description = text.UNFINISHED if is_published else text.describe_envelope(entry.envelope, None)
                self.facts.append((entry.registered_at, Source.OUTBOX, description))

    # The retorno

    def _add_inbound_files(self) -> None:
        waiting_paths = [path for name, path in self._reader.list_waiting_retornos() if name == self.name]
        self._is_in_inbound = bool(waiting_paths)
        self._add_files(Source.INBOUND, waiting_paths)
        inbound = self._reader.inbound
        self._archived_paths = inbound.list_archived_copies([self.name])[names.fold_case(self.name)] if inbound else []
        self._add_files(Source.ARCHIVE, (path for path in self._archived_paths if path.name.startswith(self.name)))

    def _add_receptions(self) -> None:
        """A reception's key starts with its time, so the days of the file's other traces are listed first."""
        one_day = timedelta(days=1)
        for day in sorted({time.replace(hour=0, minute=0, second=0, microsecond=0) for time in self._arrival_times}):
            self._add_receptions_between(day - one_day, day + 2 * one_day)
        if self._receptions:
            # A resend leaves no new object, and its envelope ends a quarantine.
            timestamp, info = self._receptions[max(self._receptions)]
            if not info.is_correlated:
                self._add_receptions_between(timestamp, None)

    def _add_receptions_between(self, start: datetime | None, end: datetime | None) -> None:
        leaf = f"{names.truncate_name(self.name, names.MAX_NAME_BYTES)}.json"
        for key in self._reader.list_reception_keys(start, end):
            if key.removeprefix(self._reader.keys.status).split("-", 2)[-1] == leaf and key not in self._receptions:
                self._add_envelope(key)
