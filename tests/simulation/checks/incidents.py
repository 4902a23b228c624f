"""Guarantee 8: what requires an operator stays reported, to every machine, until an operator closes it."""

import collections
import json

from tests.simulation.checks import backend
from tests.simulation.oracle import CYCLE_MODES, HOLD, Exemption
from tests.simulation.s3 import CLAIM_PREFIX

# A remessa has at most one incident of each of these kinds.
_UNIQUE_KINDS = ("revisao", "falha", "envio-interrompido", "envio-repetido", "envio-alterado")
# With these, the agent still reads the log line of an overwritten retorno.
_LOG_PRESERVING_EXEMPTIONS = {Exemption.CLOCK_BEHIND, Exemption.REPLACED_LOGGED_FILE}


def check_no_unexpected_errors(environment):
    """No fault may reach the handler for programming errors."""
    for process in environment.oracle.processes:
        for event in process.events:
            assert not event.traceback, event.traceback
        assert process.exit_code in (None, 0, 70, 78), f"{process.mode} exited {process.exit_code}"


def check_closures(environment):
    """Only an operator closes or acknowledges an incident, except that a claim or an outcome closes a hold."""
    for incident in environment.oracle.incidents.values():
        label = f"{incident.kind} of {incident.name}"
        if write := incident.writes.get("ciente"):
            assert _is_decision(write, "resolver", incident.name), f"{write.process.mode} acknowledged {label}"
        if write := incident.writes.get("encerrada"):
            assert _may_close(environment.oracle, incident, write), f"{write.process.mode} closed {label}"


def _is_decision(write, mode, name):
    return write.process.mode == mode and write.process.command.name in (None, name)


def _may_close(oracle, incident, write):
    name, is_resolved = incident.name, _is_decision(write, "resolver", incident.name)
    if incident.kind != HOLD:
        return is_resolved and (incident.kind, write.process.command.result) != ("revisao", "ciente")
    if f"{CLAIM_PREFIX}{name}.json" in write.objects or f"status/{name}.json" in write.objects:
        return True
    if is_resolved:
        return oracle.is_exempt(name, Exemption.OBJECT_CHANGED) and write.process.command.result == "ciente"
    # `--todos` skips any hold with a content reason.
    is_covered = write.process.command.name or not incident.read_fields().get("mesmoConteudo")
    return _is_decision(write, "liberar", name) and is_covered


def check_incidents_opened(environment):
    """The bucket has one incident for each event that requires an operator, and none for an undisturbed send."""
    oracle = environment.oracle
    opened = collections.Counter(
        (item.kind, item.name) for item in oracle.incidents.values() if "aberta" in item.writes
    )
    waited = {
        incident
        for machine in environment.machines.values()
        for process in machine.ledger_history
        for incident in process.waiting_incidents
        if incident.kind != HOLD
    }
    for key, count in collections.Counter((incident.kind, incident.name) for incident in waited).items():
        assert opened[key] >= count, f"the bucket has {opened[key]} of {key}, and {count} waited in a ledger"
    for (kind, name), count in collections.Counter(_list_due_incidents(environment)).items():
        # An orphan's send ended, and its outcome was recovered from the ledger record.
        is_waived = kind == "envio-interrompido" and opened["orfao", name]
        assert is_waived or opened[kind, name] >= count, f"{name} has {opened[kind, name]} {kind}, of {count} due"

    for (kind, name), count in opened.items():
        assert count == 1 or kind not in _UNIQUE_KINDS, f"{name} has {count} incidents of kind {kind}"
        outcome = backend.get_outcome(environment, name)
        assert kind not in ("revisao", "falha") or kind == outcome, f"{name} is {outcome}, with an incident for {kind}"
        if kind == "envio-interrompido":
            assert oracle.was_faulted(name) or name in oracle.bucket_faulted_names | oracle.legacy_names, (
                f"no fault touched {name}, and it has an incident for {kind}"
            )
    for hold in oracle.incidents.values():
        if hold.kind == HOLD and hold.is_open and (outcome := backend.get_outcome(environment, hold.name)):
            # The limit of a hold that is recorded while another process is about to claim the name.
            claimers = (process for process in oracle.processes if hold.name in process.list_started_names())
            is_late = any(
                process.start_sequence < hold.get_sequence("aberta") and process is not hold.writes["aberta"].process
                for process in claimers
            )
            assert is_late, f"{hold.name} is {outcome}, and is still held"


def check_incidents_reported(environment):
    """The final `situacao` of every computer lists each open incident, and no other."""
    oracle = environment.oracle
    expected = collections.Counter((item.kind, item.name) for item in oracle.incidents.values() if item.is_open)
    for process in oracle.processes:
        if process.mode == "situacao":
            host_name = process.machine.host_name
            reported = collections.Counter(
                (event.data["ocorrencia"], event.subject) for event in process.events if "ocorrencia" in event.data
            )
            assert reported == expected, f"{host_name} reports {dict(reported)}, expected {dict(expected)}"
            assert process.exit_code or not expected, f"situacao on {host_name} exited 0, with open incidents"
            assert not process.bucket_writes, f"situacao on {host_name} wrote to the bucket"


def check_heartbeat(environment):
    """A cycle pings `/fail` if it failed or anything, from any machine, requires an operator, and not otherwise."""
    process, oracle = environment.last_process, environment.oracle
    if not (process and process.mode in CYCLE_MODES and process.is_clean_run):
        return
    records = (*oracle.incidents.values(), *oracle.pauses.values())
    if process.exit_code or any(record.is_open and "ciente" not in record.writes for record in records):
        assert process.heartbeats == ["fail"], f"the heartbeats were {process.heartbeats}, expected /fail"
    else:
        may_be_blocked = process.mode == "recepcao" and any(item.exit_code != 0 for item in process.ledger_history)
        assert process.heartbeats == [""] or may_be_blocked, (
            f"the heartbeats were {process.heartbeats}, expected success"
        )


def _list_due_incidents(environment):
    """The kind and the name of each event that must open an incident."""
    oracle = environment.oracle
    # A repeated request is not a second event.
    writes = {write.key: write for write in oracle.bucket_writes if write.data is not None}
    yield from filter(None, (_get_incident_of_write(oracle, write) for write in writes.values()))

    live_histories = [machine.ledger_history for machine in environment.machines.values()]
    for process in oracle.processes:
        # An incident that could not be uploaded at once is lost with its ledger.
        is_uploaded = process.mode in CYCLE_MODES and not process.faults.injected_types
        is_kept = any(process.ledger_history is history for history in live_histories)
        if not process.has_state_fault and (is_uploaded or is_kept):
            for run in process.client_runs:
                yield from _list_incidents_of_run(environment, run)
    yield from {
        ("retorno-recusado", name)
        for run in oracle.client_runs
        if run.process and run.process.is_clean_run
        for name in run.refused_names
    }

    stored_contents = environment.s3.get_contents("retorno/").values()
    for arrival in oracle.arrivals:
        is_known = arrival.log_line and any(arrival.ledger_history is history for history in live_histories)
        is_overwritten = arrival.exemptions - _LOG_PRESERVING_EXEMPTIONS == {Exemption.FILE_DESTROYED}
        if is_known and is_overwritten and arrival.data not in stored_contents:
            yield "retorno-ausente", arrival.name


def _list_incidents_of_run(environment, run):
    oracle = environment.oracle
    if run.scenario.has_complete_log():
        for name, count in collections.Counter(run.delivered_names).items():
            if name not in run.requested_names:
                yield "envio-nao-pedido", name
            elif count > 1:
                yield "envio-repetido", name
    for name in run.requested_names:
        is_altered = any(deposit.data != deposit.renamed_data for deposit in oracle.list_deposits(name))
        if is_altered and backend.get_outcome(environment, name) == "transmitido":
            yield "envio-alterado", name


def _get_incident_of_write(oracle, write):
    if write.key.startswith("falhas/") and write.key.count("/") > 1:
        return "nome-inutilizavel", write.key.removeprefix("falhas/").partition(".duplicado-")[0]
    if write.key.startswith("status/"):
        envelope = json.loads(write.data)
        if kind := _get_kind_of_envelope(oracle, write.key, envelope):
            return kind, envelope["arquivo"]
    return None


def _get_kind_of_envelope(oracle, key, envelope):
    status = envelope["situacao"]
    if status == "recepcao":
        arrivals = (arrival for arrival in oracle.arrivals if arrival.name == envelope["arquivo"])
        is_state_lost = any({Exemption.STATE_LOST, Exemption.MACHINE_LOST} & item.exemptions for item in arrivals)
        return "quarentena" if backend.is_quarantined(envelope) and not is_state_lost else None
    # With its ledger lost and its object deleted, nothing leads another cycle to this name.
    name = envelope["arquivo"]
    if oracle.is_exempt(name, Exemption.STATE_LOST) and oracle.is_exempt(name, Exemption.OBJECT_CHANGED):
        return None
    if ".duplicado-" in key:
        return "duplicata"
    if status == "transmitido":
        return "envio-interrompido" if envelope["exitCode"] is None else None
    return None if backend.is_cancellation(envelope) else status
