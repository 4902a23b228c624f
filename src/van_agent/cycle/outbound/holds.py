"""Records holds, and uploads the records that wait in the ledger, which may include holds."""

import contextlib
import dataclasses

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.outbound.admission import AdmissionPolicy, Candidate, HoldHistory, compute_hold
from van_agent.cycle.outbound.loader import CandidateLoader, Machine
from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import AgentError, StorageError
from van_agent.domain.incidents import Hold, Incident, IncidentEvent, IncidentKind, build_incident
from van_agent.ledger.waiting import WaitingGroup, WaitingRecords
from van_agent.messages import transmission as text
from van_agent.messages.common import Subject
from van_agent.system import clock


def record_hold(bucket: Bucket, candidate: Candidate, hold: Hold, policy: AdmissionPolicy) -> Incident:
    """Add the name to the content index, and open its next hold. If the bucket fails, the hold waits in the ledger."""
    name = candidate.name
    incident = _fill_hold(build_incident(IncidentKind.HOLD, name, candidate.holds.next_id), hold, policy)
    try:
        if name not in candidate.indexed_names:
            bucket.content_index.join_index(candidate.get_queued().get_sha256(), name)
        bucket.incidents.upload_incident(incident)
    except StorageError:
        with contextlib.suppress(OSError):
            if bucket.records.waiting:
                bucket.records.waiting.open_incident(incident)
        raise
    # Whoever claimed the name since admission may not have seen this hold, and nothing else would close it.
    claim = bucket.claims.read_claim(name)
    if claim and not (candidate.stored_claim and candidate.stored_claim.record == claim.record):
        bucket.incidents.close_hold(name, incident.id)
    return incident


def upload_waiting_records(
    bucket: Bucket, waiting: WaitingRecords, machine: Machine | None, reporter: Reporter, *, archives: bool
) -> bool:
    """Return False if a cancelled content may be missing from the index, so that nothing may be sent.

    Without `machine`, the names that need admission wait. Only a cycle `archives`, since an operator's settings may
    name another bucket.
    """
    with reporter.isolate_errors(Subject.PAUSE, text.STAYS_IN_LEDGER):
        for pause_id, (path, pause) in waiting.read_pauses().items():
            bucket.pauses.record_event(pause_id, IncidentEvent.OPENED, pause)
            if archives:
                waiting.archive_paths([path])
    try:
        unsorted_groups = waiting.groups.values()
    except OSError as error:
        reporter.emit_error(Subject.LEDGER, error)
        return False
    # A cancelled name precedes its copies in the index, and holds join it in the order in which they were opened.
    groups = sorted(
        unsorted_groups,
        key=lambda group: (not group.cancelled_name, [(hold.timestamp, hold.name) for hold in group.open_holds]),
    )
    uploaded_groups, unindexed_count = [], sum(1 for group in groups if group.cancelled_name)
    for group in groups:
        try:
            if group.error:
                raise group.error
            if machine or not (group.open_holds or group.cancelled_name):
                _upload_group(bucket, machine, group)
                uploaded_groups.append(group)
                unindexed_count -= 1 if group.cancelled_name else 0
        except (AgentError, OSError) as error:
            reporter.emit_error(Subject.INCIDENTS, error, text.STAYS_IN_LEDGER)
            if isinstance(error, StorageError) and error.status is None:  # Each further request would wait as long.
                break
    if archives and uploaded_groups:
        with reporter.isolate_errors(Subject.LEDGER):
            waiting.archive_paths(path for group in uploaded_groups for path in group.paths)
    return not unindexed_count


def _upload_group(bucket: Bucket, machine: Machine | None, group: WaitingGroup) -> None:
    records = dict(group.records)
    if group.cancelled_name and (sha256 := _hash_cancelled(bucket, group.cancelled_name)):
        bucket.content_index.join_index(sha256, group.cancelled_name)
    for hold in group.open_holds:
        if machine and (admitted := _admit_waiting_hold(bucket, machine, hold)):
            records[hold.build_key()] = admitted
        else:
            del records[hold.build_key()]
    for key, record in records.items():
        bucket.records.create_record(key, record)


def _hash_cancelled(bucket: Bucket, name: str) -> str | None:
    """Format 2 recorded no hash. The object is still queued if the cancellation was not finished."""
    if sha256 := bucket.remessas.hash_failed(name):
        return sha256
    queued = bucket.remessas.download_queued(name, None)
    return queued.sha256 if queued else bucket.remessas.hash_failed(name)


def _admit_waiting_hold(bucket: Bucket, machine: Machine, hold: Incident) -> Incident | None:
    """Add what admission finds to its reasons, and its name to the index. None if the name has been claimed since."""
    loader, name = CandidateLoader(bucket, machine), hold.name
    candidate = loader.load_candidate(name, bucket.remessas.find_queued(name))
    if candidate.has_history:
        return None
    if not (candidate.queued and candidate.queued.sha256):
        return _fill_hold(hold, hold.hold, loader.policy)
    snapshot = machine.spool.take_queue_snapshot({name: candidate.queued})
    snapshot.refresh_snapshot()
    other_names = snapshot.find_same_content_names(candidate.queued)
    candidate = dataclasses.replace(candidate, holds=HoldHistory(last=hold))
    reasons = compute_hold(candidate, other_names, loader.policy, clock.get_now())
    bucket.content_index.join_index(candidate.get_queued().get_sha256(), name)
    return _fill_hold(hold, reasons or hold.hold, loader.policy)


def _fill_hold(incident: Incident, hold: Hold, policy: AdmissionPolicy) -> Incident:
    release_seconds = int(policy.get_release_lifetime(incident).total_seconds())
    return incident.replace_hold(hold).replace_fields(
        detail=text.describe_hold_reasons(hold), release_seconds=release_seconds
    )
