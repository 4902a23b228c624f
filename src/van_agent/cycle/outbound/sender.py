"""Takes admitted remessas into SAÍDA, out of it, and to their outcomes. One that fails a step skips the rest."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.outbound.admission import Candidate
from van_agent.cycle.outbound.claims import ClaimLostError, abandon_attempt, claim_for_send
from van_agent.cycle.outbound.loader import CandidateLoader, Machine
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.client_run import ClientRun
from van_agent.domain.envelope import build_envelope
from van_agent.domain.events import PreconditionFailedError, Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.log_line import Operation
from van_agent.domain.outcome import SendEvidence, SpoolState, classify_outcome, count_send_starts
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import details
from van_agent.messages import transmission as text
from van_agent.messages.common import Subject
from van_agent.spool.spool import Spool, SpoolSnapshot
from van_agent.system import clock


class RevalidatedBatch(NamedTuple):
    current: list[Candidate]
    stale: list[Candidate]


class ClaimedBatch(NamedTuple):
    # The token of each claim that was won, by name.
    tokens: dict[str, str]
    lost: list[Candidate]


class Sender:
    def __init__(
        self, bucket: Bucket, machine: Machine, executor: Executor, tasks: BackgroundTasks, reporter: Reporter
    ) -> None:
        self._bucket, self._ledger, self._spool, self._reporter = bucket, machine.ledger, machine.spool, reporter
        self._executor, self._tasks, self._loader = executor, tasks, CandidateLoader(bucket, machine)
        self._outbox = Outbox(machine.ledger, bucket, machine.spool, reporter)

    def revalidate_batch(self, batch: Sequence[Candidate]) -> RevalidatedBatch:
        """Check each object and staged file, and add its name to the content index as admission read it."""
        result = RevalidatedBatch([], [])
        submit = self._executor.submit
        checks = [(submit(self._is_object_current, item), submit(self._join_content_index, item)) for item in batch]
        for candidate, (object_check, index_check) in zip(batch, checks, strict=True):
            with self._reporter.isolate_errors(candidate.name, text.STAYS_QUEUED):
                is_current = all((object_check.result(), index_check.result()))
                (result.current if is_current else result.stale).append(candidate)
        return result

    def claim_batch(self, batch: Sequence[Candidate]) -> ClaimedBatch:
        """Write each intent and create its claim."""
        result = ClaimedBatch({}, [])
        claim_candidate = functools.partial(claim_for_send, self._bucket.claims, self._ledger.remessas)
        for candidate, future in [(item, self._executor.submit(claim_candidate, item)) for item in batch]:
            with self._reporter.isolate_errors(candidate.name, text.STAYS_QUEUED):
                try:
                    result.tokens[candidate.name] = future.result()
                except ClaimLostError:
                    result.lost.append(candidate)
        return result

    def deposit_files(self, tokens: Mapping[str, str]) -> list[str]:
        """Rename each staged file into SAÍDA, never over another. Return the names that are there."""
        deposited_names = []
        for name, token in tokens.items():
            with self._reporter.isolate_errors(name, text.NOT_DEPOSITED):
                try:
                    self._spool.outbound.deposit_file(name)
                except OSError:
                    # Only a file that is still staged provably never entered SAÍDA. Any other keeps its intent.
                    if self._spool.outbound.is_staged(name):
                        abandon_attempt(self._ledger.remessas, name, token)
                    raise
                deposited_names.append(name)
        return deposited_names

    def withdraw_files(self, names: Iterable[str]) -> dict[str, SpoolState]:
        states = dict.fromkeys(names, SpoolState.UNKNOWN)
        for name in states:
            with self._reporter.isolate_errors(name, text.WITHDRAWAL_FAILED):
                states[name] = SpoolState.WITHDRAWN if self._spool.outbound.withdraw_file(name) else SpoolState.GONE
        return states

    def record_outcomes(
        self, batch: Sequence[Candidate], run: ClientRun, states: Mapping[str, SpoolState], snapshot: SpoolSnapshot
    ) -> list[SendEvidence]:
        """Read BACKUP, commit the outcome of each name in `states`, and return the evidence.

        If BACKUP is unreadable, nothing is committed: the intents stay open, for the next cycle to decide.
        """
        names, candidates = list(states), {candidate.name: candidate for candidate in batch}
        try:
            snapshot.refresh_snapshot(_get_send_stamps(run, names))
            sends = [_read_evidence(candidates[name], run, states, snapshot) for name in names]
        except OSError as error:
            for name in names:
                self._reporter.emit_error(name, error, text.BACKUP_UNREADABLE)
            return [SendEvidence(name, run, state, False, names) for name, state in states.items()]
        for evidence in sends:
            with self._reporter.isolate_errors(evidence.name):
                entry = self._build_entry(candidates[evidence.name], evidence)
                self._outbox.commit_entry(entry)
                self._tasks.add_task(evidence.name, functools.partial(self._outbox.dispatch_entry, entry))
        return sends

    def _is_object_current(self, candidate: Candidate) -> bool:
        name, queued = candidate.name, candidate.get_queued()
        is_staged = self._spool.outbound.has_staged_content(name, queued.get_sha256())
        current = self._bucket.remessas.head_queued(name)
        return is_staged and current is not None and queued.is_same_version(current)

    def _join_content_index(self, candidate: Candidate) -> bool:
        """Return False if admission's facts about equal files are out of date, as after a cancellation of one."""
        try:
            sha256 = candidate.get_queued().get_sha256()
            self._bucket.content_index.add_name(sha256, candidate.name, candidate.content_entry)
        except PreconditionFailedError:
            return False
        # A name that was already listed changes nothing when it gets a claim or an answer.
        return not candidate.content_entry or set(self._loader.load_content(candidate).same_content_names) <= set(
            candidate.same_content_names
        )

    def _build_entry(self, candidate: Candidate, evidence: SendEvidence) -> OutboxEntry:
        name, queued, now = candidate.name, candidate.get_queued(), clock.get_now()
        envelope = build_envelope(name, now, details.describe_send(classify_outcome(evidence), evidence))
        # A repetition is stated here as well, in case another machine's outcome is published first.
        incidents = [IncidentKind.REPEATED_SEND] if count_send_starts(evidence.send_lines) > 1 else []
        if evidence.is_sent and evidence.is_altered:
            incidents.append(IncidentKind.ALTERED_SEND)
        return OutboxEntry(
            key=self._bucket.keys.build_outcome_key(name),
            body=envelope.text,
            name=name,
            registered_at=now,
            etag=queued.etag,
            sha256=queued.sha256,
            incidents=tuple(incidents),
            is_in_backup=(evidence.is_in_backup and not (evidence.is_sent or evidence.is_altered)) or None,
        )


def _read_evidence(
    candidate: Candidate, run: ClientRun, states: Mapping[str, SpoolState], snapshot: SpoolSnapshot
) -> SendEvidence:
    """Admission found no copy in BACKUP, so a matching name is this run's, even if it cannot be hashed."""
    name = candidate.name
    try:
        traces = snapshot.get_traces(name, candidate.get_queued().sha256)
    except OSError:
        if not snapshot.get_traces(name).backup:
            raise
        return SendEvidence(name, run, states[name], True, list(states))
    is_altered = bool(traces.backup) and not traces.verified_copy
    return SendEvidence(name, run, states[name], bool(traces.backup), list(states), is_altered)


def _get_send_stamps(run: ClientRun, names: Sequence[str]) -> dict[str, str] | None:
    """When the send of each name ended. None unless the log shows these sends succeeding, and no other."""
    ends = [line for line in run.lines if line.operation == Operation.SEND_END]
    stamps = {name: line.stamp for line in ends for name in names if line.result == 0 and line.matches_name(name)}
    return stamps if len(stamps) == len(names) == len(ends) else None


def withdraw_known_files(ledger: Ledger, spool: Spool, reporter: Reporter) -> None:
    """A file that the ledger does not know gets a warning, and is never touched."""
    with reporter.isolate_errors(Subject.OUTBOUND):
        for name in spool.outbound.list_outbound_names():
            with reporter.isolate_errors(name):
                if ledger.remessas.has_record(name):
                    withdraw_stale_file(spool, name, reporter)
                else:
                    reporter.emit_message(Severity.WARNING, name, text.FOREIGN_FILE_IN_OUTBOUND)


def withdraw_stale_file(spool: Spool, name: str, reporter: Reporter) -> bool:
    """Return False if the file may still be in SAÍDA."""
    try:
        if spool.outbound.withdraw_file(name):
            message = text.STALE_FILE_WITHDRAWN.fill_template(directory=spool.outbound.withdrawn_directory)
            reporter.emit_message(Severity.WARNING, name, message)
    except OSError as error:
        reporter.emit_error(name, error, text.WITHDRAWAL_FAILED)
        return False
    return True
