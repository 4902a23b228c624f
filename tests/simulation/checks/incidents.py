"""Guarantee 8: what needs a person stays reported, in that machine's ledger, until a person closes it."""

import collections
import json

from tests.simulation.checks import backend
from tests.simulation.faults import Resource
from tests.simulation.oracle import CYCLE_MODES, Exemption

# A remessa has at most one incident of each of these kinds.
_UNIQUE_KINDS = ("revisao", "falha", "envio-interrompido", "envio-repetido")


def check_no_unexpected_errors(environment):
    """No fault may reach the handler for programming errors."""
    for process in environment.oracle.processes:
        for event in process.events:
            assert not event.traceback, event.traceback
        assert process.exit_code in (None, 0, 70, 78), f"{process.mode} exited {process.exit_code}"


def check_incidents_reported(environment):
    """The final `situacao` of each machine lists every incident that is due and not closed, and no closed one."""
    for machine in environment.machines.values():
        history = machine.ledger_history
        events = history[-1].events if history and history[-1].mode == "situacao" else ()
        reported = {(event.data["ocorrencia"], event.subject) for event in events if "ocorrencia" in event.data}
        recorded = {(kind, name, process) for process in history for kind, name in process.recorded_incidents}
        orphan_names = {name for kind, name, _ in recorded if kind == "orfao"}
        for kind, name in _list_due_incidents(environment, machine):
            if kind == "envio-interrompido" and name in orphan_names:
                continue  # Its send ended, and its outcome was recovered from the ledger record.
            is_closed = any(process.may_have_applied for process in _list_closing_decisions(history, kind, name))
            is_stuck = environment.oracle.is_exempt(name, Exemption.CORRUPT_INPUT)
            assert (kind, name) in reported or is_closed or is_stuck, (
                f"{machine.host_name} does not report {kind} for {name}"
            )
        for kind, name, process in recorded:
            decisions = _list_closing_decisions(history, kind, name)
            if any(item.exit_code == 0 and item.start_sequence > process.end_sequence for item in decisions):
                assert (kind, name) not in reported or kind not in _UNIQUE_KINDS, f"{kind} was reopened for {name}"
            elif kind != "suspensao" and not any(item.may_have_applied for item in decisions):
                assert (kind, name) in reported, f"{kind} for {name} disappeared with no decision"
        for kind, name in reported:
            assert kind != "suspensao" or name in environment.list_queued_names(), f"{name} left the queue, and is held"


def check_heartbeat(environment):
    """A cycle pings `/fail` if it failed or an incident is unacknowledged, and not if nothing needs a person."""
    process = environment.last_process
    if not (process and process.mode in CYCLE_MODES and process.is_undisturbed):
        return
    decided_names = {item.command.name for item in process.ledger_history}
    if process.exit_code or any(name not in decided_names for _, name in process.recorded_incidents):
        assert process.heartbeats == ["fail"], f"a person is needed, and the heartbeats were {process.heartbeats}"
    elif not process.recorded_incidents and all(item.mode != "pausar" for item in process.ledger_history):
        is_blocked = process.mode == "recepcao" and any(item.exit_code != 0 for item in process.ledger_history)
        assert process.heartbeats == [""] or is_blocked, f"all is well, and the heartbeats were {process.heartbeats}"


def _list_closing_decisions(history, kind, name):
    return [
        process
        for process in history
        if (process.mode, process.command.name) == ("resolver", name)
        and (kind, process.command.result) != ("revisao", "ciente")
    ]


def _list_due_incidents(environment, machine):
    for process in machine.ledger_history:
        if process.mode in CYCLE_MODES:
            has_outbox_fault = Resource.OUTBOX in map(process.machine.classify_path, process.failed_write_paths)
            for write in process.bucket_writes:
                for incident in _list_incidents_of_write(environment.oracle, write):
                    # With no outbox entry, the incident belongs to whichever ledger finishes the move.
                    if not (has_outbox_fault and _is_recorded_elsewhere(environment.oracle, machine, incident)):
                        yield incident
        for run in process.client_runs if not process.has_state_fault else ():
            for name, count in collections.Counter(run.delivered_names if run.scenario.has_whole_log() else ()).items():
                if name not in run.requested_names:
                    yield "envio-nao-pedido", name
                elif count > 1:
                    yield "envio-repetido", name
    if not any(process.has_state_fault for process in machine.ledger_history):
        for arrival in environment.oracle.arrivals:
            is_lost = arrival.data not in environment.s3.get_contents("retorno/").values()
            is_known = arrival.log_line and arrival.ledger_history is machine.ledger_history
            if is_lost and is_known and arrival.exemptions - {Exemption.CLOCK_BEHIND} == {Exemption.FILE_DESTROYED}:
                yield "retorno-ausente", arrival.name


def _is_recorded_elsewhere(oracle, machine, incident):
    return any(incident in item.recorded_incidents for item in oracle.processes if item not in machine.ledger_history)


def _list_incidents_of_write(oracle, write):
    if write.key.startswith("falhas/") and write.key.count("/") > 1:
        yield "nome-inutilizavel", write.key.removeprefix("falhas/").partition(".duplicado-")[0]
    if not write.key.startswith("status/"):
        return
    envelope = json.loads(write.data)
    name, status = envelope["arquivo"], envelope["situacao"]
    if status == "recepcao":
        arrivals = (arrival for arrival in oracle.arrivals if arrival.name == name)
        if backend.is_quarantined(envelope) and not any(Exemption.STATE_LOST in item.exemptions for item in arrivals):
            yield "quarentena", name
    elif ".duplicado-" in write.key:
        yield "duplicata", name
    elif status == "transmitido":
        if envelope["exitCode"] is None:
            yield "envio-interrompido", name
    elif not backend.is_cancellation(envelope):
        yield status, name
