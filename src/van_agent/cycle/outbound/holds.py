"""Holds: a valid remessa stays queued until a person releases or cancels it."""

from collections.abc import Collection, Sequence
from datetime import datetime

from van_agent.cycle.outbound.candidate import AdmissionPolicy, Candidate
from van_agent.cycle.reporter import Reporter
from van_agent.domain import names
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.refusals import Hold
from van_agent.ledger.incidents import IncidentRepository
from van_agent.messages import transmission as text
from van_agent.system import clock


def compute_hold(
    candidate: Candidate, same_content_names: Sequence[str], policy: AdmissionPolicy, now: datetime
) -> Hold:
    """The holds that apply to `candidate` and that no release covers. Pure."""
    queued = candidate.get_queued()
    releases = [
        release
        for release in candidate.releases
        if release.sha256 == queued.sha256 and now - release.timestamp <= policy.release_lifetime
    ]
    is_too_old = policy.max_queue_age is not None and now - queued.modified > policy.max_queue_age
    # Queuing the same bytes after their `falha` was published is how a failed payment is made again.
    indexed_names = [
        name for name, failed_at in candidate.failure_times.items() if not failed_at or failed_at > queued.modified
    ]
    covered_names = {names.fold_case(name) for release in releases for name in release.covered_names or ()}
    other_names = {names.fold_case(name): name for name in (*same_content_names, *indexed_names)}
    return Hold(
        is_too_old=is_too_old and not any(release.covers_age for release in releases),
        same_content_names=tuple(sorted(name for key, name in other_names.items() if key not in covered_names)),
    )


class HoldTracker:
    """Keeps one incident open for each held remessa."""

    def __init__(self, incidents: IncidentRepository, reporter: Reporter) -> None:
        self._incidents, self._reporter = incidents, reporter
        # For each name admitted in this cycle, the key of its hold's incident, or None if it is not held.
        self._incident_keys: dict[str, str | None] = {}

    def report_hold(self, candidate: Candidate, hold: Hold) -> None:
        name, queued = candidate.name, candidate.get_queued()
        # Another object, another reason or a lapsed release is a new incident, which no earlier decision covers.
        identity = (queued.etag, queued.modified.timestamp(), *hold, len(candidate.releases))
        message = text.describe_hold(hold, clock.get_now() - queued.modified)
        self._reporter.emit_message(Severity.ATTENTION, name, message, data={"resultado": text.HELD_RESULT})
        incident = self._incidents.open_incident(
            IncidentKind.HOLD, name, names.hash_text(repr(identity))[:16], text.describe_hold_reasons(hold)
        )
        self._incident_keys[name] = incident.key

    def record_no_hold(self, name: str) -> None:
        self._incident_keys[name] = None

    def close_ended_holds(self, queued_names: Collection[str]) -> None:
        for path in self._incidents.list_paths():
            try:
                incident = self._incidents.read_path(path)
            except CorruptRecordError:
                continue  # The summary of open incidents reports it.
            if incident and incident.kind is IncidentKind.HOLD:
                is_superseded = self._incident_keys.get(incident.name, incident.key) != incident.key
                if is_superseded or incident.name not in queued_names:
                    self._incidents.delete_hold(incident)
