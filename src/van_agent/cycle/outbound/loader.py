"""Gathers the facts for admission, for the cycle and for the modes that predict it. Nothing here changes a record."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

from van_agent.bucket.bucket import Bucket
from van_agent.config.settings import AgentSettings
from van_agent.cycle.outbound.admission import (
    AdmissionAction,
    AdmissionDecision,
    AdmissionPolicy,
    Candidate,
    HoldHistory,
    decide_admission,
)
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import AgentError
from van_agent.domain.incidents import (
    DecisionKind,
    Hold,
    IncidentKind,
    Resolution,
    find_last_answer,
    is_contradicted_by_log,
)
from van_agent.domain.names import find_name_defect
from van_agent.domain.outcome import SpoolTraces
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.ledger import Ledger
from van_agent.spool.spool import Spool, SpoolSnapshot
from van_agent.system import clock

_BUFFER_SIZE = 64


class Machine(NamedTuple):
    """What a computer that has only the bucket lacks."""

    settings: AgentSettings
    ledger: Ledger
    spool: Spool


class Admitted(NamedTuple):
    candidate: Candidate
    decision: AdmissionDecision
    # The equal files ahead of it in the queue, which a cycle would first add to the content index.
    earlier_names: Sequence[str] = ()
    # The reasons of its hold, with any that have arisen since the hold was opened.
    current_reasons: Hold = Hold()


class CandidateLoader:
    """A look-up that fails raises, so that the remessa stays queued."""

    def __init__(self, bucket: Bucket, machine: Machine | None) -> None:
        self._bucket, self._machine = bucket, machine
        self.policy = AdmissionPolicy.from_settings(machine.settings) if machine else AdmissionPolicy()

    # Admission

    def admit_candidate(
        self, candidate: Candidate, snapshot: SpoolSnapshot | None, same_content_names: Sequence[str] = ()
    ) -> AdmissionDecision:
        """Add the facts from `snapshot`, and decide."""
        traces = SpoolTraces()
        if snapshot and not find_name_defect(candidate.name):
            traces = snapshot.get_traces(candidate.name, candidate.sha256)
        if snapshot and candidate.queued and not candidate.has_history:
            same_content_names = [*same_content_names, *snapshot.find_same_content_names(candidate.queued)]
        return decide_admission(candidate, traces, same_content_names, self.policy, clock.get_now())

    def preview_queue(
        self, listing: Mapping[str, ObjectMetadata], executor: Executor
    ) -> Iterator[tuple[str, Admitted | AgentError | OSError]]:
        """What a cycle would decide for `listing`, in its order. A name whose look-up fails has the error instead."""
        snapshot = self._machine.spool.take_queue_snapshot(listing) if self._machine else None
        # The names that the cycle would have added to the content index before it admits the next.
        joined_names: dict[str | None, list[str]] = {}
        loads = executor.map(self._load_or_fail, listing, listing.values(), buffersize=_BUFFER_SIZE)
        for name, candidate in zip(listing, loads, strict=True):
            if not isinstance(candidate, Candidate):
                yield name, candidate
                continue
            is_listed, earlier_names = name in candidate.indexed_names, joined_names.setdefault(candidate.sha256, [])
            try:
                decision = current = self.admit_candidate(candidate, snapshot, () if is_listed else earlier_names)
                if decision.action is AdmissionAction.AWAIT_RELEASE:
                    unheld = dataclasses.replace(candidate, holds=HoldHistory(last=candidate.holds.last))
                    current = self.admit_candidate(unheld, snapshot)
            except OSError as error:
                yield name, error
                continue
            reasons = next((reason for reason in (current.reason, decision.reason) if isinstance(reason, Hold)), Hold())
            yield name, Admitted(candidate, decision, tuple(earlier_names), reasons)
            if decision.joins_index and candidate.sha256 and not is_listed:
                earlier_names.append(name)

    def _load_or_fail(self, name: str, listed: ObjectMetadata) -> Candidate | AgentError | OSError:
        try:
            return self.load_candidate(name, listed)
        except (AgentError, OSError) as error:
            return error

    # The name

    def load_candidate(self, name: str, listed: ObjectMetadata | None, staged_path: Path | None = None) -> Candidate:
        """Load the history of `name` and, if it has none, hash its object and save it at `staged_path`."""
        candidate = self.load_history(name, listed)
        if find_name_defect(name) or candidate.has_history or not candidate.queued:
            return candidate
        queued = self.hash_queued(name, candidate.queued, staged_path)
        return self.load_content(dataclasses.replace(candidate, queued=queued))

    def load_history(self, name: str, listed: ObjectMetadata | None) -> Candidate:
        """Without the facts about the content."""
        if find_name_defect(name):
            return Candidate(name, listed)
        bucket, ledger = self._bucket, self._machine.ledger if self._machine else None
        record = ledger.remessas.read_record(name) if ledger else None
        has_outbox_entry = bool(ledger and ledger.outbox.read_record(bucket.keys.build_outcome_key(name)))
        # Claim rule 6: the outcome first. A claim always precedes its outcome, so in this order it cannot be missed.
        outcome = bucket.envelopes.read_outcome(name)
        claim = bucket.claims.read_claim(name)
        is_token_unused = bool(claim and ledger and ledger.remessas.is_token_unused(claim.record.token))
        candidate = Candidate(
            name, listed, record, has_outbox_entry, outcome, claim, is_token_unused, holds=self.load_holds(name)
        )
        final_prefixes = [] if candidate.has_history else bucket.remessas.find_final_prefixes(name)
        if candidate.has_history or final_prefixes:
            queued = bucket.remessas.find_queued(name)
            candidate = dataclasses.replace(candidate, queued=queued, final_prefixes=final_prefixes)
        if candidate.may_be_described_by_record and not has_outbox_entry:
            return dataclasses.replace(candidate, queued=self.hash_queued(name, candidate.get_queued()))
        return candidate

    def load_holds(self, name: str) -> HoldHistory:
        incidents = self._bucket.incidents
        if not (states := [state for state in incidents.list_incidents(name) if state.kind is IncidentKind.HOLD]):
            return HoldHistory()
        open_states = [state for state in states if state.is_open]
        last, next_id = (open_states or states)[-1], f"{int(states[-1].id.partition('-')[0]) + 1:06}"
        release = None
        if last.closed_at and (closure := incidents.read_closure(last)).kind is DecisionKind.RELEASE:
            release = closure.replace_fields(timestamp=min(closure.timestamp, last.closed_at))
        return HoldHistory(tuple(state.id for state in open_states), next_id, incidents.read_incident(last), release)

    # The content

    def hash_queued(self, name: str, listed: ObjectMetadata, staged_path: Path | None = None) -> ObjectMetadata | None:
        """The queued object as it is now, with its SHA-256 unless it is oversized."""
        if not (queued := self._bucket.remessas.download_queued(name, staged_path)):
            return None
        # Claims and holds compare the time in a listing, which may be more precise than that of a download.
        relisted = listed if listed.is_same_version(queued) else self._bucket.remessas.find_queued(name)
        return queued._replace(modified=relisted.modified) if relisted and relisted.etag == queued.etag else queued

    def load_content(self, candidate: Candidate) -> Candidate:
        """Another name counts if it is listed earlier or has a claim, unless it has failed."""
        name, queued = candidate.name, candidate.queued
        if not (queued and queued.sha256 and (entry := self._bucket.content_index.read_entry(queued.sha256))):
            return candidate
        listed_names = entry.record.names
        position = listed_names.index(name) if name in listed_names else len(listed_names)
        claimed_names = filter(self._bucket.claims.read_claim, listed_names[position + 1 :])
        other_names = [
            other for other in (*listed_names[:position], *claimed_names) if not self._has_failed(other, queued)
        ]
        return dataclasses.replace(candidate, content_entry=entry, same_content_names=other_names)

    def _has_failed(self, name: str, queued: ObjectMetadata) -> bool:
        """Queuing the same bytes after an undisputed `falha` is how a failed payment is made again."""
        outcome = self._bucket.envelopes.read_outcome(name)
        if not outcome or outcome.status is not TransferStatus.FAILED:
            return False
        if outcome.is_cancellation or is_contradicted_by_log(outcome):
            return False
        published_at = self._bucket.envelopes.get_publication_time(name)
        if not published_at or published_at > queued.modified:
            return False
        return find_last_answer(self._bucket.decisions.list_decisions(name)) is not Resolution.SENT
