"""Lists the open incidents, for the modes that show them."""

from typing import NamedTuple

from van_agent.bucket.operator_records import IncidentRepository
from van_agent.cycle.reporter import Reporter
from van_agent.domain.incidents import Incident
from van_agent.messages.common import Subject


class OpenIncident(NamedTuple):
    incident: Incident
    is_acknowledged: bool


def list_open_incidents(incidents: IncidentRepository, reporter: Reporter) -> dict[str, list[OpenIncident]]:
    """By file name, oldest first. An unreadable record is reported, and hides no other."""
    by_name: dict[str, list[OpenIncident]] = {}
    for state in sorted(incidents.list_incidents(), key=lambda state: state.opened_at):
        with reporter.isolate_errors(Subject.INCIDENTS):
            if state.is_open:
                incident = incidents.read_incident(state)
                by_name.setdefault(incident.name, []).append(OpenIncident(incident, state.is_acknowledged))
    return by_name
