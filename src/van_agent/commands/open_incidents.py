"""Lists the open incidents, for the modes that show or close them."""

from van_agent.cycle.reporter import Reporter
from van_agent.domain.incidents import IncidentKind
from van_agent.ledger.incidents import IncidentRepository, OpenIncident
from van_agent.messages.common import Subject


def list_open_incidents(incidents: IncidentRepository, reporter: Reporter) -> dict[str, list[OpenIncident]]:
    """By file name, oldest first. An unreadable record is reported, and hides no other."""
    items = []
    for path in incidents.list_paths():
        with reporter.isolate_errors(Subject.INCIDENTS):
            if item := incidents.read_open_incident(path):
                items.append(item)
    by_name: dict[str, list[OpenIncident]] = {}
    for item in sorted(items, key=lambda item: (item.incident.opened_at, item.incident.key)):
        by_name.setdefault(item.incident.name, []).append(item)
    return by_name


def get_hold_keys(open_incidents: dict[str, list[OpenIncident]], name: str) -> tuple[str, ...]:
    return tuple(item.incident.key for item in open_incidents.get(name, ()) if item.incident.kind is IncidentKind.HOLD)
