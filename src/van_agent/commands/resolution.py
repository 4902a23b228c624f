"""`resolver`: records what a person found out. It never changes an envelope."""

from collections.abc import Sequence

from van_agent.commands.open_incidents import list_open_incidents
from van_agent.cycle.reporter import Reporter
from van_agent.domain.errors import AgentError
from van_agent.domain.events import Severity
from van_agent.domain.incidents import Resolution, is_closed_by
from van_agent.ledger.decisions import DecisionKind, build_decision
from van_agent.ledger.incidents import IncidentRepository, OpenIncident
from van_agent.messages import decisions as text
from van_agent.messages.common import Subject
from van_agent.spool.spool import SnapshotFactory


class Resolver:
    def __init__(self, incidents: IncidentRepository, take_snapshot: SnapshotFactory, reporter: Reporter) -> None:
        self._incidents, self._take_snapshot, self._reporter = incidents, take_snapshot, reporter

    def resolve_incidents(self, names: Sequence[str], resolution: Resolution, reason: str) -> None:
        """With no `names`, resolve every file for which `resolution` changes something."""
        open_incidents = list_open_incidents(self._incidents, self._reporter)
        # The command line drops the spaces around a name, and an unusable key may have some.
        exact_names = {name.strip(): name for name in open_incidents} | {name: name for name in open_incidents}
        names = [exact_names.get(name, name) for name in names] or [
            name for name, items in open_incidents.items() if not all(item.is_acknowledged for item in items)
        ]
        if not names:
            self._reporter.emit_message(Severity.ERROR, Subject.INCIDENTS, text.NO_INCIDENT)
        for name in names:
            with self._reporter.isolate_errors(name):
                self._resolve_file(name, open_incidents.get(name, []), resolution, reason)

    def _resolve_file(self, name: str, items: Sequence[OpenIncident], resolution: Resolution, reason: str) -> None:
        closed = [item.incident for item in items if is_closed_by(item.incident.kind, resolution)]
        unacknowledged = [item.incident for item in items if not item.is_acknowledged and item.incident not in closed]
        acknowledged = unacknowledged if resolution is Resolution.ACKNOWLEDGED else []
        if not (closed or acknowledged):
            raise AgentError(
                text.ONLY_HOLD if items and resolution is not Resolution.ACKNOWLEDGED else text.NO_INCIDENT
            )
        if resolution is Resolution.NOT_SENT:
            traces = self._take_snapshot([name]).get_traces(name)
            if entries := [*traces.backup, *traces.outbound]:
                raise AgentError(text.CONTRARY_EVIDENCE.fill_template(entry=entries[0]))
        decision = build_decision(DecisionKind.RESOLVE, name, reason).replace_fields(
            resolution=resolution,
            closed_keys=tuple(incident.key for incident in closed),
            acknowledged_keys=tuple(incident.key for incident in acknowledged),
        )
        self._incidents.record_decision(decision)
        message = text.describe_resolution(
            resolution, [item.kind for item in closed], [item.kind for item in acknowledged]
        )
        self._reporter.emit_message(Severity.OK, name, message, data=decision.to_event_data())
