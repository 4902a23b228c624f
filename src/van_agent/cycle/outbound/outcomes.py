"""Applies the admission decisions that end without a run of the client, interrupted sends included."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Mapping
from datetime import timedelta

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.connection import CircuitBreaker
from van_agent.cycle.outbound.admission import AdmissionAction, AdmissionDecision, Candidate
from van_agent.cycle.outbound.claims import ClaimLostError, claim_for_outcome
from van_agent.cycle.outbound.holds import record_hold
from van_agent.cycle.outbound.loader import CandidateLoader, Machine
from van_agent.cycle.outbound.sender import withdraw_stale_file
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.envelope import Envelope, Outcome, RefusalReason, TransferStatus, build_envelope
from van_agent.domain.events import CorruptRecordError, Severity
from van_agent.domain.incidents import Hold, IncidentKind, build_incident, get_outcome_incidents
from van_agent.domain.names import NameDefect
from van_agent.domain.outcome import InterruptedSendEvidence, SpoolTraces, classify_interrupted_send
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import alerts, details
from van_agent.messages import transmission as text
from van_agent.messages.common import Subject
from van_agent.system import clock

# How much older than the intent a log file's modification time may be, if the clock was set back.
_CLOCK_TOLERANCE = timedelta(days=1)


class OutcomePublisher:
    def __init__(self, bucket: Bucket, machine: Machine, tasks: BackgroundTasks, reporter: Reporter) -> None:
        self._bucket, self._ledger, self._spool, self._reporter = bucket, machine.ledger, machine.spool, reporter
        self._tasks, self._loader = tasks, CandidateLoader(bucket, machine)
        self._outbox = Outbox(machine.ledger, bucket, machine.spool, reporter)

    # Unfinished sends

    def decide_interrupted_sends(
        self, listing: Mapping[str, ObjectMetadata], outbox_names: Collection[str], breaker: CircuitBreaker
    ) -> set[str]:
        """Decide each unfinished send, even if its object left the queue. Return the names that the queue must skip."""
        names = [name for name in self._find_unfinished_names(listing) if name not in outbox_names]
        snapshot, skipped_names = self._spool.take_snapshot(names), set(names)
        for name in names:
            with self._reporter.isolate_errors(name, text.UNDECIDED):
                candidate = self._loader.load_history(name, listing.get(name))
                if candidate.has_abandoned_intent:
                    # Claim rule 4. The token is not recorded as unused, since this ledger may be a clone.
                    self._ledger.remessas.delete_intent(name)
                    skipped_names.remove(name)
                    continue
                decision = self._loader.admit_candidate(candidate, snapshot)
                # With an outcome and no entry, the incidents or the move may still be missing.
                if candidate.outcome and not candidate.has_outbox_entry:
                    decision = decision._replace(action=AdmissionAction.FINISH_MOVE)
                outcome = self.apply_decision(candidate, decision)
                if outcome and outcome.status is TransferStatus.SENT:
                    breaker.reset_unconfirmed_runs()
        return skipped_names

    def _find_unfinished_names(self, queued_names: Iterable[str]) -> list[str]:
        names, remessas = [], self._ledger.remessas
        for path in remessas.list_marked_paths():
            with self._reporter.isolate_errors(Subject.LEDGER):
                if record := remessas.read_path(path):
                    names.append(record.name)
                else:
                    remessas.clear_marker(path)
        # The Go agent's intents have no marker.
        for name in queued_names:
            with contextlib.suppress(CorruptRecordError, OSError):  # Admission reports it.
                if (record := remessas.read_record(name)) and record.is_intent:
                    names.append(name)
        return list(dict.fromkeys(names))

    # The spool work, in the main thread

    def apply_decision(self, candidate: Candidate, decision: AdmissionDecision) -> Outcome | None:
        """Do the spool work now, while the client is not running, and the bucket work in the background.

        Return the new outcome, if the decision gives one.
        """
        withdrawals = [withdraw_stale_file(self._spool, entry, self._reporter) for entry in decision.traces.outbound]
        if decision.action is AdmissionAction.DECIDE_INTERRUPTED_SEND:
            decision = decision._replace(traces=self._read_interrupted_traces(candidate))
        outcome = self._build_outcome(candidate, decision, is_withdrawn=all(withdrawals))
        task = functools.partial(self._publish_decision, candidate, decision, outcome)
        self._tasks.add_task(candidate.name, task, text.UNDECIDED)
        self._tasks.start_tasks()
        return outcome

    def _build_outcome(
        self, candidate: Candidate, decision: AdmissionDecision, *, is_withdrawn: bool
    ) -> Outcome | None:
        match decision:
            case (AdmissionAction.DECIDE_INTERRUPTED_SEND, _, traces):
                return self._build_interrupted_outcome(candidate, traces)
            case (AdmissionAction.REVIEW_EXPIRED_CLAIM, _, _) if candidate.claim:
                return details.describe_expired_claim(candidate.claim.machine, candidate.claim.registered_at)
            case (AdmissionAction.REVIEW_UNRECORDED_TRACES, _, traces):
                return details.describe_unrecorded_traces(candidate.final_prefixes, traces, is_withdrawn=is_withdrawn)
            case (AdmissionAction.REFUSE, RefusalReason() as reason, _):
                limits = self._loader.policy.name_pattern.pattern, self._loader.policy.max_name_length
                return details.describe_refusal(reason, candidate.name, candidate.get_queued().size, *limits)
        return None

    def _read_interrupted_traces(self, candidate: Candidate) -> SpoolTraces:
        """Call after the withdrawal. Raises if BACKUP is unreadable, since the first outcome published is final."""
        return self._spool.take_snapshot([candidate.name]).get_traces(candidate.name, candidate.sha256)

    def _build_interrupted_outcome(self, candidate: Candidate, traces: SpoolTraces) -> Outcome:
        name, attempt = candidate.name, candidate.claim or candidate.record
        if not attempt:
            raise ValueError(f"candidate {name!r} has neither a claim nor an intent")
        try:
            lines = self._spool.log.search_lines(name, modified_since=attempt.registered_at - _CLOCK_TOLERANCE)
            send_lines = [line for line in lines if line.is_send]
        except OSError:
            send_lines = None
        evidence = InterruptedSendEvidence(traces, send_lines)
        return details.describe_interrupted_send(classify_interrupted_send(evidence), evidence)

    # The bucket work, in a background task

    def _publish_decision(self, candidate: Candidate, decision: AdmissionDecision, outcome: Outcome | None) -> None:
        name, claim = candidate.name, candidate.claim
        try:
            match decision:
                case _ if outcome:
                    self._publish_new_outcome(candidate, decision, outcome)
                case (AdmissionAction.MOVE_UNUSABLE_KEY, NameDefect() as defect, _):
                    self._move_unusable_key(candidate, defect)
                case (AdmissionAction.FINISH_MOVE, _, _) if candidate.outcome:
                    self._dispatch_outcome(candidate, decision, candidate.outcome)
                case (AdmissionAction.PUBLISH_CLAIMED_OUTCOME, _, _) if claim and claim.envelope:
                    self._dispatch_outcome(candidate, decision, claim.envelope)
                case (AdmissionAction.PUBLISH_RECORDED_OUTCOME, _, _):
                    self._publish_recorded_outcome(candidate, decision)
                case (AdmissionAction.PUBLISH_DUPLICATE, _, _) if candidate.outcome:
                    self._publish_duplicate(candidate, candidate.outcome)
                case (AdmissionAction.AWAIT_FOREIGN_CLAIM, _, _) if claim:
                    timeout = self._loader.policy.claim_timeout
                    message = text.describe_foreign_claim(claim.machine, claim.registered_at, timeout)
                    self._reporter.emit_message(Severity.WARNING, name, message)
                case (AdmissionAction.HOLD | AdmissionAction.AWAIT_RELEASE as action, Hold() as hold, _):
                    if action is AdmissionAction.HOLD:
                        record_hold(self._bucket, candidate, hold, self._loader.policy)
                    data = {"resultado": text.HELD_RESULT}
                    self._reporter.emit_message(Severity.ATTENTION, name, text.describe_hold(hold), data=data)
                case (AdmissionAction.NOT_QUEUED, _, _):
                    self._reporter.emit_message(Severity.WARNING, name, text.LEFT_QUEUE)
        except ClaimLostError:
            self._reporter.emit_message(Severity.WARNING, name, text.CLAIM_LOST)

    def _publish_new_outcome(self, candidate: Candidate, decision: AdmissionDecision, outcome: Outcome) -> None:
        name, described = candidate.name, candidate.queued
        # A refusal is final, and its look-up may be several client runs old.
        if decision.action is AdmissionAction.REFUSE:
            current = self._bucket.remessas.head_queued(name)
            if not (current and candidate.get_queued().is_same_version(current)):
                self._reporter.emit_message(Severity.WARNING, name, text.CHANGED_DURING_CYCLE)
                return
        # The queued object may be a replacement of the one that an interrupted send was about.
        if (record := candidate.record) and candidate.has_open_intent and described:
            described = candidate.get_object_of_record(decision.traces) or described._replace(
                etag=record.etag or described.etag, sha256=record.sha256
            )
        envelope = build_envelope(name, clock.get_now(), outcome)
        if decision.action is not AdmissionAction.REFUSE:
            self._join_content_index(candidate)
        claim_for_outcome(self._bucket.claims, candidate, envelope, described, traces=decision.traces)
        self._dispatch_outcome(candidate, decision, envelope)

    def _join_content_index(self, candidate: Candidate) -> None:
        """For a file that may have left. If no record has its hash, the queued object is the best guess."""
        sha256 = candidate.sha256
        if not sha256 and candidate.queued and (queued := self._loader.hash_queued(candidate.name, candidate.queued)):
            sha256 = queued.sha256
        if sha256:
            self._bucket.content_index.join_index(sha256, candidate.name)

    def _publish_recorded_outcome(self, candidate: Candidate, decision: AdmissionDecision) -> None:
        """The backend takes no outcome from a duplicate, so the one that the ledger records goes first."""
        record, queued = candidate.record, candidate.queued
        if not (record and record.status):
            raise ValueError(f"candidate {candidate.name!r} has no recorded outcome")
        outcome = details.describe_recorded_outcome(record.status)
        envelope = build_envelope(record.name, record.concluded_at or record.registered_at, outcome)
        if self._outbox.is_contradicted_failure(record.name, envelope, record.sha256):
            self._bucket.incidents.open_incident(build_incident(IncidentKind.CONTRADICTED_FAILURE, record.name))
        described = candidate.get_object_of_record(decision.traces)
        if described:
            self._join_content_index(candidate)
        claim = claim_for_outcome(self._bucket.claims, candidate, envelope, described, traces=decision.traces)
        if queued and not claim.describes_object(queued):
            key = self._bucket.keys.build_outcome_key(record.name)
            self._publish_duplicate(candidate, self._bucket.envelopes.publish_envelope(key, envelope)[1])
        else:
            self._dispatch_outcome(candidate, decision, envelope)

    def _dispatch_outcome(self, candidate: Candidate, decision: AdmissionDecision, envelope: Envelope) -> None:
        record = None if candidate.has_abandoned_intent else candidate.record
        queued = candidate.get_object_of_record(decision.traces) if record or candidate.claim else candidate.queued
        source = next((source for source in (candidate.claim, record, queued) if source and source.etag), None)
        is_older_than_claims = candidate.outcome and not candidate.claim
        incidents = (IncidentKind.INTERRUPTED_SEND,) if _is_interrupted_send(candidate, decision, envelope) else ()
        entry = OutboxEntry(
            key=self._bucket.keys.build_outcome_key(candidate.name),
            body=envelope.text,
            name=candidate.name,
            registered_at=clock.get_now(),
            etag=source.etag if source else None,
            sha256=source.sha256 if source else None,
            incidents=None if is_older_than_claims else incidents,
            is_in_backup=decision.traces.shows_send(candidate.sha256) or None,
            hold_ids=candidate.holds.open_ids or None,
        )
        self._outbox.commit_entry(entry)
        self._outbox.dispatch_entry(entry)

    def _publish_duplicate(self, candidate: Candidate, first: Envelope) -> None:
        name, queued, claim = candidate.name, candidate.get_queued(), candidate.claim
        # If the first object was replaced before its move, and that ledger is lost, its incidents are still missing.
        if claim and claim.etag:
            kinds = get_outcome_incidents(first)
            if claim.envelope and first.status is TransferStatus.SENT:
                kinds.append(IncidentKind.INTERRUPTED_SEND)
            for kind in kinds:
                self._bucket.incidents.open_incident(build_incident(kind, name, "", first.detail), must_upload=True)
        if claim and first.status is TransferStatus.SENT:
            self._outbox.restore_sent_bytes(name, claim.etag, claim.sha256)
        # The key and the text follow from the object, so that a retry, on any machine, adds no second envelope.
        envelope = build_envelope(name, clock.get_now(), details.describe_duplicate(first.status, queued))
        entry = OutboxEntry(
            key=self._bucket.keys.build_duplicate_key(name, queued.modified),
            body=envelope.text,
            name=name,
            registered_at=clock.get_now(),
            etag=queued.etag,
            incidents=(IncidentKind.DUPLICATE,),
            hold_ids=candidate.holds.open_ids or None,
        )
        self._outbox.commit_entry(entry)
        self._outbox.dispatch_entry(entry)

    def _move_unusable_key(self, candidate: Candidate, defect: NameDefect) -> None:
        name, queued = candidate.name, candidate.get_queued()
        occurrence = f"{queued.modified.isoformat()} {queued.etag}"
        incident = build_incident(IncidentKind.UNUSABLE_KEY, name, occurrence, text.NAME_DEFECTS[defect])
        self._bucket.incidents.open_incident(incident, must_upload=True)
        key = self._bucket.remessas.move_queued(queued, TransferStatus.FAILED)
        self._reporter.emit_message(
            Severity.ERROR, name, text.describe_unusable_key(defect, key), cause=alerts.UNUSABLE_KEY
        )


def _is_interrupted_send(candidate: Candidate, decision: AdmissionDecision, envelope: Envelope) -> bool:
    """For a `transmitido` that was not recorded by its own run. Any other outcome opens an incident by itself."""
    if envelope.status is not TransferStatus.SENT:
        return False
    if decision.action is AdmissionAction.PUBLISH_RECORDED_OUTCOME:
        # With a token, the record is of a send whose outbox entry was never written.
        return bool(candidate.record and candidate.record.token)
    # A claim carries `transmitido` only if its send was decided afterwards.
    has_claimed_outcome = bool(candidate.claim and candidate.claim.envelope)
    return (
        has_claimed_outcome or candidate.has_open_intent or decision.action is AdmissionAction.DECIDE_INTERRUPTED_SEND
    )
