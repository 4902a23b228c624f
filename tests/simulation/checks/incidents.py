"""Guarantee 8: what requires an operator stays reported, in that machine's ledger, until an operator closes it."""

import collections
import json
from typing import NamedTuple

from tests.simulation.checks import backend
from tests.simulation.faults import Resource
from tests.simulation.oracle import CYCLE_MODES, Exemption

# A remessa has at most one incident of each of these kinds.
_UNIQUE_KINDS = ("revisao", "falha", "envio-interrompido", "envio-repetido")
# With these, the agent still reads the log line of an overwritten retorno.
_LOG_PRESERVING_EXEMPTIONS = {Exemption.CLOCK_BEHIND, Exemption.REPLACED_LOGGED_FILE}


class _ExpectedIncident(NamedTuple):
    """The agent cannot have opened it before `earliest_sequence`, so no earlier decision can have closed it."""

    kind: str
    name: str
    earliest_sequence: int


def check_no_unexpected_errors(environment):
    """No fault may reach the handler for programming errors."""
    for process in environment.oracle.processes:
        for event in process.events:
            assert not event.traceback, event.traceback
        assert process.exit_code in (None, 0, 70, 78), f"{process.mode} exited {process.exit_code}"


def check_incidents_reported(environment):
    """The final `situacao` of each machine lists each incident that is due and not closed, and no closed one."""
    for machine in environment.machines.values():
        history = machine.ledger_history
        events = history[-1].events if history and history[-1].mode == "situacao" else ()
        reported = collections.Counter(
            (event.data["ocorrencia"], event.subject) for event in events if "ocorrencia" in event.data
        )
        recorders = _group_recorders(history)
        recorded = [
            _ExpectedIncident(kind, name, processes[0].start_sequence)
            for (kind, name, _), processes in recorders.items()
            if kind != "suspensao"
        ]
        # An orphan's send ended, and its outcome was recovered from the ledger record.
        waived = {("envio-interrompido", item.name) for item in recorded if item.kind == "orfao"}
        due = [item for item in _list_due_incidents(environment, machine) if (item.kind, item.name) not in waived]
        for label, incidents in (("due", due), ("recorded", recorded)):
            counts = collections.Counter(
                (item.kind, item.name) for item in incidents if not _may_be_closed(history, item)
            )
            for (kind, name), count in counts.items():
                assert reported[kind, name] >= count, (
                    f"{machine.host_name} reports {reported[kind, name]} {kind} for {name}, of {count} {label} and open"
                )

        limits = collections.Counter(
            (item.kind, item.name) for item, processes in recorders.items() if not _is_closed(history, item, processes)
        )
        for (kind, name), count in reported.items():
            if kind == "suspensao":
                assert name in environment.list_queued_names(), f"{name} left the queue, and is held"
            else:
                limit = limits[kind, name]
                assert count <= limit, f"{machine.host_name} reports {count} {kind} for {name}, of {limit} not closed"


def check_heartbeat(environment):
    """A cycle pings `/fail` if it failed or an incident is unacknowledged, and not if nothing requires an operator."""
    process = environment.last_process
    if not (process and process.mode in CYCLE_MODES and process.is_clean_run):
        return
    history = process.ledger_history
    if process.exit_code or any(_is_unacknowledged(history, incident) for incident in process.recorded_incidents):
        assert process.heartbeats == ["fail"], f"the heartbeats were {process.heartbeats}, expected /fail"
    elif not process.recorded_incidents and all(item.mode != "pausar" for item in history):
        is_blocked = process.mode == "recepcao" and any(item.exit_code != 0 for item in history)
        assert process.heartbeats == [""] or is_blocked, f"the heartbeats were {process.heartbeats}, expected success"


def _is_unacknowledged(history, incident):
    earliest_sequence = next(item.start_sequence for item in history if incident in item.recorded_incidents)
    return not any(item.command.name == incident.name and item.end_sequence > earliest_sequence for item in history)


def _group_recorders(history):
    """For each incident, the processes at whose end its record was on disk, in starting order."""
    recorders = collections.defaultdict(list)
    for process in history:
        for incident in process.recorded_incidents:
            recorders[incident._replace(occurrence="") if incident.kind in _UNIQUE_KINDS else incident].append(process)
    return recorders


def _may_be_closed(history, incident):
    return any(
        decision.may_have_applied and decision.end_sequence > incident.earliest_sequence
        for decision in _list_closing_decisions(history, incident)
    )


def _is_closed(history, incident, recorders):
    recorded_sequence = min(process.end_sequence for process in recorders)
    return any(
        decision.exit_code == 0 and decision.start_sequence > recorded_sequence
        for decision in _list_closing_decisions(history, incident)
    )


def _list_closing_decisions(history, incident):
    return [
        process
        for process in history
        if (process.mode, process.command.name) == ("resolver", incident.name)
        and (incident.kind, process.command.result) != ("revisao", "ciente")
    ]


def _list_due_incidents(environment, machine):
    """One item for each event that must open an incident in the ledger of `machine`."""
    oracle, incidents_by_key = environment.oracle, {}
    for process in machine.ledger_history:
        if process.mode in CYCLE_MODES:
            has_outbox_fault = Resource.OUTBOX in map(process.machine.classify_path, process.failed_write_paths)
            for write in process.bucket_writes:
                incident = _get_incident_of_write(oracle, write)
                # With no outbox entry, the incident belongs to whichever ledger finishes the move.
                if incident and not (has_outbox_fault and _is_recorded_elsewhere(oracle, machine, incident)):
                    incidents_by_key.setdefault(write.key, incident)  # A repeated request is not a second event.
        if not process.has_state_fault:
            for run in process.client_runs:
                yield from _list_incidents_of_run(run)
    yield from incidents_by_key.values()

    stored_contents = environment.s3.get_contents("retorno/").values()
    for arrival in oracle.arrivals:
        is_known = arrival.log_line and arrival.ledger_history is machine.ledger_history
        is_overwritten = arrival.exemptions - _LOG_PRESERVING_EXEMPTIONS == {Exemption.FILE_DESTROYED}
        if is_known and is_overwritten and arrival.data not in stored_contents:
            yield _ExpectedIncident("retorno-ausente", arrival.name, arrival.sequence)


def _is_recorded_elsewhere(oracle, machine, incident):
    return any(
        (recorded.kind, recorded.name) == (incident.kind, incident.name)
        for process in oracle.processes
        if process not in machine.ledger_history
        for recorded in process.recorded_incidents
    )


def _list_incidents_of_run(run):
    if run.scenario.has_complete_log():
        for name, count in collections.Counter(run.delivered_names).items():
            if name not in run.requested_names:
                yield _ExpectedIncident("envio-nao-pedido", name, run.sequence)
            elif count > 1:
                yield _ExpectedIncident("envio-repetido", name, run.sequence)


def _get_incident_of_write(oracle, write):
    if write.key.startswith("falhas/") and write.key.count("/") > 1:
        # This incident is opened before the move, possibly by an earlier cycle.
        name = write.key.removeprefix("falhas/").partition(".duplicado-")[0]
        version = next(item for item in oracle.queued_versions[name] if item.data == write.data)
        return _ExpectedIncident("nome-inutilizavel", name, version.sequence)
    if write.key.startswith("status/"):
        envelope = json.loads(write.data)
        if kind := _get_kind_of_envelope(oracle, write.key, envelope):
            return _ExpectedIncident(kind, envelope["arquivo"], write.sequence)
    return None


def _get_kind_of_envelope(oracle, key, envelope):
    status = envelope["situacao"]
    if status == "recepcao":
        arrivals = (arrival for arrival in oracle.arrivals if arrival.name == envelope["arquivo"])
        is_state_lost = any(Exemption.STATE_LOST in arrival.exemptions for arrival in arrivals)
        return "quarentena" if backend.is_quarantined(envelope) and not is_state_lost else None
    if ".duplicado-" in key:
        return "duplicata"
    if status == "transmitido":
        return "envio-interrompido" if envelope["exitCode"] is None else None
    return None if backend.is_cancellation(envelope) else status
