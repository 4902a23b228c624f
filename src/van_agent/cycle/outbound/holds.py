"""Holds: a valid remessa stays queued until a person releases or cancels it."""

from collections.abc import Collection

from van_agent.cycle.outbound.admission import Candidate
from van_agent.cycle.reporter import Reporter
from van_agent.domain import names
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.refusals import Hold
from van_agent.ledger.incidents import IncidentRepository
from van_agent.messages import transmission as text
from van_agent.system import clock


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
