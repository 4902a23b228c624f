"""The one answer about a file, for `conferir`, `extrato` and `situacao`. Nothing here changes a record."""

import contextlib
import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from van_agent.bucket.bucket import Bucket
from van_agent.bucket.shared_records import Claim
from van_agent.bucket.store import MAX_PAGE_SIZE
from van_agent.cycle.outbound.admission import AdmissionAction, AdmissionDecision, Candidate, HoldHistory
from van_agent.cycle.outbound.loader import Admitted, CandidateLoader
from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.events import AgentError, StorageError
from van_agent.domain.incidents import (
    Hold,
    Incident,
    IncidentEvent,
    IncidentKind,
    IncidentState,
    OperatorDecision,
    Resolution,
    find_last_answer,
)
from van_agent.domain.log_line import LogLine, parse_line
from van_agent.domain.names import find_name_defect, hash_text
from van_agent.domain.outcome import LoggedSend, SpoolTraces, classify_send_lines
from van_agent.domain.statement import Conclusion, Diagnosis
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.repository import RemessaRecord
from van_agent.messages.common import Subject, describe_error
from van_agent.messages.inspection import describe_admission
from van_agent.services import Services
from van_agent.spool.spool import SpoolSnapshot
from van_agent.system import clock, files

# Each request to a dead bucket takes three attempts, so thousands of them would take hours.
MAX_BUCKET_FAILURES = 10
# Downloads are limited by the processor, and each thread's buffers add to the peak memory.
_THREAD_COUNT = 12
_BUFFER_SIZE = 64
# For more names, one listing of all decisions shows which have any.
_MAX_DECISION_LISTINGS = 50
# How long before its claim or its record the log is searched for a send of a name.
_LOG_MARGIN = timedelta(days=365)
_NO_TRACES = SpoolTraces()


class OpenIncident(NamedTuple):
    incident: Incident
    is_acknowledged: bool


@dataclasses.dataclass
class RemessaState:
    """What is known about one name."""

    name: str
    queued: ObjectMetadata | None = None
    # What the next cycle will do. None if the name is not queued, or if its look-up failed.
    admission: AdmissionDecision | None = None
    record: RemessaRecord | None = None
    claim: Claim | None = None
    published: Envelope | None = None
    # The envelope of its outbox entry.
    pending: Envelope | None = None
    traces: SpoolTraces = _NO_TRACES
    decisions: Sequence[OperatorDecision] = ()
    # None if the log was not searched, since no line could change the conclusion.
    log_lines: list[LogLine] | None = None
    # A machine found that its `falha` may be false.
    is_disputed: bool = False
    is_bucket_only: bool = False
    # Every source was readable. Nothing is concluded from an absence otherwise.
    is_complete: bool = True

    @property
    def is_untried(self) -> bool:
        """It is queued with no history, so admission's decision is the whole answer."""
        return self.admission is not None and (
            self.admission.action is AdmissionAction.SEND or bool(self.admission.reason)
        )

    @property
    def is_queued_again(self) -> bool:
        """The queued object may be another than the one that its outcome is about."""
        if not (self.queued and self.admission):
            return self.queued is not None
        if self.admission.action is AdmissionAction.PUBLISH_RECORDED_OUTCOME and self.record:
            return self.queued.modified > self.record.registered_at
        return self.admission.action is AdmissionAction.PUBLISH_DUPLICATE

    @property
    def outcome(self) -> Envelope | None:
        """A published outcome always wins."""
        return self.published or self.pending or (self.claim.envelope if self.claim else None)

    @property
    def status(self) -> TransferStatus | None:
        return self.outcome.status if self.outcome else self.record.status if self.record else None

    @property
    def start_time(self) -> datetime | None:
        return min((source.registered_at for source in (self.claim, self.record) if source), default=None)

    @property
    def recorded_sha256(self) -> str | None:
        return next((source.sha256 for source in (self.claim, self.record) if source and source.sha256), None)

    @property
    def expected_sha256(self) -> str | None:
        """What a copy in BACKUP must have to be this file's. A name with a history may have been queued again."""
        is_first_object = self.queued and not (self.outcome or self.record or self.claim)
        return self.queued.sha256 if self.queued and is_first_object else self.recorded_sha256

    @property
    def diagnosis(self) -> Diagnosis:
        if not (self.admission and self.is_untried):
            return self._diagnose_attempt()
        if isinstance(self.admission.reason, Hold):
            return Diagnosis.HELD
        return Diagnosis.UNSENDABLE if self.admission.reason else Diagnosis.QUEUED

    def _diagnose_attempt(self) -> Diagnosis:
        """The first rule that matches wins."""
        outcome, status, answer = self.outcome, self.status, find_last_answer(self.decisions)
        has_copy = self.traces.shows_send(self.expected_sha256)
        statuses = [source.status for source in (self.published, self.pending, self.record) if source]
        has_left = TransferStatus.SENT in (status, *statuses) or has_copy or (self.claim and self.claim.is_in_backup)
        envelope_lines = map(parse_line, outcome.log_lines if outcome and not has_left else ())
        logged_sends = classify_send_lines(self.log_lines or ()), classify_send_lines(envelope_lines)
        is_failure = status is TransferStatus.FAILED
        rules = (
            (has_left and self.traces.outbound, Diagnosis.SENT_AND_IN_OUTBOUND),
            (status is TransferStatus.SENT, Diagnosis.SENT),
            (has_left and status, Diagnosis.SENT_DESPITE_OUTCOME),
            (has_left, Diagnosis.SENT_WITHOUT_OUTCOME),
            (answer is Resolution.SENT, Diagnosis.RESOLVED_AS_SENT),
            (LoggedSend.SUCCEEDED in logged_sends, Diagnosis.PROBABLY_SENT),
            (self.traces.outbound, Diagnosis.UNDECIDED),
            (not self.is_complete, Diagnosis.SOURCES_UNAVAILABLE),
            (answer is Resolution.NOT_SENT, Diagnosis.RESOLVED_AS_NOT_SENT),
            (is_failure and (self.is_disputed or LoggedSend.INCONCLUSIVE in logged_sends), Diagnosis.IN_DOUBT),
            # The Go agent, which made no claims, published `falha` for some files that were paid.
            (is_failure and self.is_bucket_only and not self.claim, Diagnosis.UNVERIFIED_FAILURE),
            (outcome and outcome.is_cancellation, Diagnosis.CANCELLED),
            (is_failure, Diagnosis.NOT_SENT),
            (status, Diagnosis.IN_DOUBT),
            (self.claim or self.record, Diagnosis.UNDECIDED),
            (self.queued or any(self.traces), Diagnosis.TRACES_ONLY),
        )
        return next((diagnosis for applies, diagnosis in rules if applies), Diagnosis.NO_TRACE)


class StateReader:
    """Reads each shared source once. A failed read is reported once, is listed in `gaps`, and hides no other file."""

    def __init__(self, services: Services) -> None:
        self.machine, self.keys, self.reporter = services.machine, services.bucket.keys, services.reporter
        self._bucket, self._loader = services.bucket, CandidateLoader(services.bucket, self.machine)
        self.policy, self.executor = self._loader.policy, services.executors.start_executor(_THREAD_COUNT)
        self.inbound = self.machine.spool.inbound if self.machine else None
        self.gaps: dict[str, None] = {}
        # Once set, no further request is made.
        self.bucket_error: StorageError | None = None
        self._bucket_failure_count, self._lock = 0, threading.Lock()
        self._incident_states: dict[str | None, list[IncidentState]] = {}
        self._has_all_incidents = False

    @property
    def bucket(self) -> Bucket:
        if self.bucket_error:
            raise StorageError(describe_error(self.bucket_error))
        return self._bucket

    @contextlib.contextmanager
    def isolate_errors(self, subject: str, *affected_states: RemessaState) -> Iterator[None]:
        """May be used from any thread."""
        try:
            yield
        except Exception as error:
            for state in affected_states:
                state.is_complete = False
            self.record_error(subject, error)

    def record_error(self, subject: str, error: Exception) -> None:
        description = describe_error(error).text
        gap = description if isinstance(error, AgentError) else f"{subject}: {description}"
        with self._lock:
            if isinstance(error, StorageError):
                if self.bucket_error:
                    return
                if error.status is None or error.status >= 500:  # Any other status is about one object.
                    self._bucket_failure_count += 1
                    self.bucket_error = error if self._bucket_failure_count >= MAX_BUCKET_FAILURES else None
            if gap not in self.gaps:
                self.gaps[gap] = None
                self.reporter.emit_error(subject, error)

    def map_items[T, R](self, function: Callable[[T], R], items: Collection[T]) -> Iterator[R]:
        """Concurrently, in order, with progress."""
        for done_count, result in enumerate(self.executor.map(function, items, buffersize=_BUFFER_SIZE), start=1):
            self.reporter.report_progress(done_count, len(items))
            yield result

    # The listings

    @functools.cached_property
    def listing(self) -> dict[str, ObjectMetadata]:
        """The queue, oldest first. Empty if it cannot be listed, and then `bucket_error` is set."""
        try:
            return self.bucket.remessas.list_queue()
        except StorageError as error:
            self.record_error(Subject.BUCKET, error)
            self.bucket_error = error
            return {}

    def list_range(self, prefix: str, after: str, last: str) -> Iterator[ObjectMetadata]:
        """The keys after `after`, up to `last` if set. A continuation token would triple MinIO's work for each page."""
        # Every key between two others has their common prefix, which spares the server from reading past `last`.
        prefix = max([prefix, *filter(last.startswith, itertools.accumulate(after))], key=len)
        while True:
            page = list(itertools.islice(self.bucket.store.list_objects(prefix, start_after=after), MAX_PAGE_SIZE))
            yield from (item for item in page if not last or item.key <= last)
            if len(page) < MAX_PAGE_SIZE or (last and page[-1].key >= last):
                return
            after = page[-1].key

    def list_reception_keys(self, start: datetime | None, end: datetime | None) -> Iterator[str]:
        """These keys start with their time."""
        first, last = (self.keys.build_reception_prefix(clock.format_stamp(at)) if at else "" for at in (start, end))
        return (item.key for item in self.list_range(self.keys.build_reception_prefix(), first, last))

    def list_waiting_retornos(self) -> Iterator[tuple[str, Path]]:
        if self.inbound and files.stat_or_none(self.inbound.inbound_directory):
            yield from self.inbound.list_waiting_files()

    def list_incident_states(self, name: str | None = None) -> list[IncidentState]:
        """Open and closed. With `name`, only those about it, at the cost of one small listing."""
        if name not in self._incident_states:
            self._incident_states[name], self._has_all_incidents = [], False
            with self.isolate_errors(Subject.INCIDENTS):
                for group in self.machine.ledger.waiting.groups.values() if self.machine and not name else ():
                    if group.error:
                        self.record_error(Subject.INCIDENTS, group.error)
                self._incident_states[name] = self._bucket.incidents.list_incidents(name, is_local=True)
                self._incident_states[name] = self.bucket.incidents.list_incidents(name)
                self._has_all_incidents = True
        return self._incident_states[name]

    def list_open_incidents(self, name: str | None = None) -> list[OpenIncident]:
        """In the bucket or waiting in the ledger, oldest first."""
        states = [state for state in self.list_incident_states(name) if state.is_open]
        incidents = filter(None, self.map_items(self._read_incident, states))
        return sorted(incidents, key=lambda item: (item.incident.timestamp, item.incident.name))

    def _read_incident(self, state: IncidentState) -> OpenIncident | None:
        with self.isolate_errors(Subject.INCIDENTS):
            group = self.machine.ledger.waiting.groups.get(state.name_hash) if self.machine else None
            incident = group.records.get(state.build_key(IncidentEvent.OPENED)) if group else None
            if not isinstance(incident, Incident):
                incident = self.bucket.incidents.read_incident(state)
            return OpenIncident(incident, state.is_acknowledged)
        return None

    # The queue

    def read_queue(
        self, incidents: Sequence[OpenIncident], listing: Mapping[str, ObjectMetadata] | None = None
    ) -> dict[str, Admitted | None]:
        """What the next cycle will decide for each name of `listing`, by default the whole queue, in its order.

        None stands for a look-up that failed. As in a cycle, a name that `incidents` hold costs no request, unless
        this machine has a trace of it.
        """
        listing = self.listing if listing is None else listing
        results: dict[str, Admitted | None] = dict.fromkeys(listing)
        holds = {item.name: item for item, _ in incidents if item.kind is IncidentKind.HOLD and item.name in listing}
        with self.isolate_errors(Subject.QUEUE):
            snapshot = self.machine.spool.take_snapshot(holds) if self.machine else None
            for name, hold in holds.items():
                if not (snapshot and snapshot.may_have_traces(name)):
                    candidate = Candidate(name, listing[name], holds=HoldHistory((hold.id,), last=hold))
                    results[name] = Admitted(candidate, AdmissionDecision(AdmissionAction.AWAIT_RELEASE, hold.hold))
            unheld = {name: listed for name, listed in listing.items() if not results[name]}
            previews = self._loader.preview_queue(unheld, self.executor)
            for done_count, (name, result) in enumerate(previews, start=1):
                self.reporter.report_progress(done_count, len(unheld))
                if isinstance(result, Admitted):
                    results[name] = result
                else:
                    self.record_error(name, result)
                if self.bucket_error:
                    break
        return results

    def describe_admission(self, state: RemessaState) -> str:
        """Why the next cycle will hold or refuse it, if it will."""
        if not (state.admission and state.queued):
            return ""
        return describe_admission(state.admission.reason, state.name, state.queued.size, self.policy.max_name_length)

    # Any remessa

    def read_remessas(
        self, outcomes: Mapping[str, Envelope | None], queue: Mapping[str, Admitted | None]
    ) -> Iterator[RemessaState]:
        """The state of each name in `outcomes`, which has its published outcome if the caller has read it."""
        snapshot, decided_hashes = None, None
        with self.isolate_errors(Subject.BACKUP):
            if self.machine and outcomes:
                (unread_snapshot := self.machine.spool.take_snapshot(outcomes)).refresh_snapshot()
                snapshot = unread_snapshot
        with self.isolate_errors(Subject.INCIDENTS):
            if len(outcomes) > _MAX_DECISION_LISTINGS:
                waiting_groups = self.machine.ledger.waiting.groups if self.machine else {}
                decided_hashes = self.bucket.decisions.list_decided_hashes().union(waiting_groups)
        incidents = self.list_incident_states(next(iter(outcomes)) if len(outcomes) == 1 else None)
        disputed_hashes = {item.name_hash for item in incidents if item.kind is IncidentKind.CONTRADICTED_FAILURE}

        def read_remessa(name: str) -> RemessaState:
            state = RemessaState(name, self.listing.get(name), published=outcomes[name])
            state.is_bucket_only, state.is_disputed = not self.machine, hash_text(name) in disputed_hashes
            state.is_complete = self._has_all_incidents and queue.get(name, True) is not None
            if admitted := queue.get(name):
                state.queued, state.admission = admitted.candidate.queued, admitted.decision
            if state.published and state.is_untried:  # A cancellation that stopped before it closed the hold.
                state.admission = AdmissionDecision(AdmissionAction.FINISH_MOVE)
            if decided_hashes is None or hash_text(name) in decided_hashes:
                with self.isolate_errors(name, state):
                    state.decisions = self.bucket.decisions.list_decisions(name)
            if not (state.is_untried or find_name_defect(name)):
                self._read_attempt(state, snapshot)
            return state

        # Only a log line can still overturn these, and one search of the log serves them all.
        unsent_states = []
        for state in self.map_items(read_remessa, outcomes):
            if state.diagnosis.conclusion is Conclusion.NOT_SENT:
                unsent_states.append(state)
            else:
                yield state
        with self.isolate_errors(Subject.LOG, *unsent_states):
            start_times = [state.start_time for state in unsent_states]
            since = min(filter(None, start_times)) - _LOG_MARGIN if start_times and all(start_times) else None
            lines = self.search_log([state.name for state in unsent_states], since)
            for state in unsent_states:
                state.log_lines = [line for line in lines if line.matches_name(state.name)]
        yield from unsent_states

    def search_log(self, names: Sequence[str], since: datetime | None, *, matches_case: bool = False) -> list[LogLine]:
        if not (self.machine and names):
            return []
        lines = self.machine.spool.log.search_lines(*names, modified_since=since, matches_case=matches_case)
        return [line for line in lines if line.is_send or line.is_receive]

    def _read_attempt(self, state: RemessaState, snapshot: SpoolSnapshot | None) -> None:
        """One source that fails must not hide the proof of a send in another."""
        name, ledger = state.name, self.machine.ledger if self.machine else None
        if ledger:
            with self.isolate_errors(name, state):
                state.record = ledger.remessas.read_record(name)
            with self.isolate_errors(name, state):
                entry = ledger.outbox.read_record(self.keys.build_outcome_key(name))
                state.pending = entry.envelope if entry else None
        with self.isolate_errors(name, state):
            state.published = state.published or self.bucket.envelopes.read_outcome(name)
        with self.isolate_errors(name, state):
            stored = self.bucket.claims.read_claim(name)
            is_unused = bool(stored and ledger and ledger.remessas.is_token_unused(stored.record.token))
            candidate = Candidate(name, None, state.record, stored_claim=stored, is_claim_token_unused=is_unused)
            state.claim, state.record = candidate.claim, None if candidate.has_abandoned_intent else state.record
        with self.isolate_errors(name, state):
            if snapshot and ledger:
                traces = snapshot.get_traces(name, state.expected_sha256)
                is_known = state.queued or state.outcome or state.record or state.claim

                def is_own_entry(entry: str) -> bool:
                    """The client may change the letter case, but the entry may also be another remessa's."""
                    is_alias = is_known and not ledger.remessas.has_record(entry[: len(name)])
                    return bool(entry.startswith(name) or entry == traces.verified_copy or is_alias)

                outbound, backup, withdrawn = (list(filter(is_own_entry, entries)) for entries in traces[:3])
                state.traces = SpoolTraces(outbound, backup, withdrawn, traces.verified_copy)
            elif ledger:
                state.is_complete = False


def parse_execution_time(envelope: Envelope) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError, OSError):
        timestamp = datetime.fromisoformat(envelope.executed_at)
        # The conversion fails here, and not in a later step, for a year that the platform cannot represent.
        return clock.convert_to_local(timestamp.replace(tzinfo=timestamp.tzinfo or UTC)).astimezone(UTC)
    return None
