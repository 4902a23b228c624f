"""Gathers the facts for admission. Nothing here changes the ledger or the bucket."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from van_agent.bucket.bucket import Bucket
from van_agent.config.settings import AgentSettings
from van_agent.cycle.outbound.admission import AdmissionDecision, AdmissionPolicy, Candidate, decide_admission
from van_agent.domain.evidence import SpoolTraces
from van_agent.domain.names import find_name_defect
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.decisions import DecisionKind
from van_agent.ledger.ledger import Ledger
from van_agent.spool.spool import SpoolSnapshot
from van_agent.system import clock


class CandidateLoader:
    """A look-up that fails raises, so that the remessa stays queued."""

    def __init__(self, settings: AgentSettings, ledger: Ledger, bucket: Bucket) -> None:
        self.policy, self._ledger, self._bucket = AdmissionPolicy.from_settings(settings), ledger, bucket

    def load_candidate(self, name: str, listed: ObjectMetadata | None, staged_path: Path | None = None) -> Candidate:
        """Load the history of `name` and, if it may be sendable, hash its object and save it at `staged_path`."""
        candidate = self.load_history(name, listed)
        queued = candidate.queued
        if find_name_defect(name) or candidate.has_history or candidate.final_prefixes:
            return candidate
        if queued and self.policy.find_refusal(name, queued.size):
            queued = self._bucket.remessas.find_queued(name)
        if not queued or self.policy.find_refusal(name, queued.size):
            return dataclasses.replace(candidate, queued=queued)
        return self._load_content(candidate, queued, staged_path)

    def load_history(self, name: str, listed: ObjectMetadata | None) -> Candidate:
        """Without the facts that only holds need."""
        if find_name_defect(name):
            return Candidate(name, listed)
        record = self._ledger.remessas.read_record(name)
        has_outbox_entry = self._ledger.outbox.read_entry(self._bucket.keys.build_outcome_key(name)) is not None
        # Claim rule 6: the outcome first. A claim always precedes its outcome, so in this order it cannot be missed.
        outcome = self._bucket.envelopes.read_outcome(name)
        claim = self._bucket.claims.read_claim(name)
        is_token_unused = claim is not None and self._ledger.remessas.is_token_unused(claim.record.token)
        candidate = Candidate(name, listed, record, has_outbox_entry, outcome, claim, is_token_unused)
        final_prefixes = [] if candidate.has_history else self._bucket.remessas.find_final_prefixes(name)
        if candidate.has_history or final_prefixes:
            queued = self._bucket.remessas.find_queued(name)
            candidate = dataclasses.replace(candidate, queued=queued, final_prefixes=final_prefixes)
        if candidate.may_be_described_by_record and not has_outbox_entry:
            return dataclasses.replace(candidate, queued=self._download_object(name, candidate.get_queued(), None))
        return candidate

    def admit_candidate(
        self, candidate: Candidate, snapshot: SpoolSnapshot, same_content_names: Sequence[str] = ()
    ) -> AdmissionDecision:
        """Add the facts from `snapshot`, and decide."""
        queued = candidate.queued
        traces = (
            SpoolTraces() if find_name_defect(candidate.name) else snapshot.get_traces(candidate.name, candidate.sha256)
        )
        if queued and queued.sha256:
            in_backup = snapshot.backup.find_names_with_content(queued.size, queued.sha256, queued.modified)
            same_content_names = [*same_content_names, *in_backup]
        return decide_admission(candidate, traces, same_content_names, self.policy, clock.get_now())

    def _download_object(self, name: str, listed: ObjectMetadata, staged_path: Path | None) -> ObjectMetadata | None:
        if not (queued := self._bucket.remessas.download_queued(name, staged_path)):
            return None
        # Claims and holds compare the time in a listing, which may be more precise than that of a download.
        relisted = listed if listed.is_same_version(queued) else self._bucket.remessas.find_queued(name)
        return queued._replace(modified=relisted.modified) if relisted and relisted.etag == queued.etag else queued

    def _load_content(self, candidate: Candidate, listed: ObjectMetadata, staged_path: Path | None) -> Candidate:
        name = candidate.name
        queued = self._download_object(name, listed, staged_path)
        if not (queued and queued.sha256):
            return dataclasses.replace(candidate, queued=queued)
        entry = self._bucket.content_index.read_entry(queued.get_sha256())
        other_names = [other for other in entry.record.names if other != name] if entry else []
        return dataclasses.replace(
            candidate,
            queued=queued,
            content_entry=entry,
            failure_times={other: self._bucket.envelopes.get_failure_time(other) for other in other_names},
            releases=[
                item for item in self._ledger.decisions.list_decisions(name) if item.kind is DecisionKind.RELEASE
            ],
        )
