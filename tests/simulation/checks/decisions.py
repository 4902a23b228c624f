"""Guarantee 8 for the operator's decisions: each takes effect, and binds every machine."""

import hashlib
import json
import math

from tests.simulation.checks import backend
from tests.simulation.faults import Resource
from tests.simulation.oracle import HOLD, Exemption
from tests.simulation.s3 import CLAIM_PREFIX, FORMAT_MARKER_KEY, INDEX_PREFIX


def check_pause(environment):
    """After `pausar`, every machine finishes the run in progress and writes no other intent, until `retomar`."""
    oracle = environment.oracle
    if not any(process.mode == "pausar" for process in oracle.processes):
        return
    for deposit in oracle.deposits:
        intent_sequence = deposit.process.intent_sequences[deposit.name]
        is_paused = _is_paused_throughout(oracle, deposit.process, deposit.check_sequence, intent_sequence)
        assert not is_paused, f"{deposit.name} was sent during a pause"
    for process in oracle.processes:
        if process.mode == "transmissao" and _is_paused_throughout(
            oracle, process, process.start_sequence, process.end_sequence
        ):
            assert not process.client_runs, "a paused cycle ran the client"
            assert process.exit_code != 0 or not process.is_clean_run, "a paused cycle exited 0"
    for pause in oracle.pauses.values():
        closure = pause.writes.get("encerrada")
        assert not closure or closure.process.mode == "retomar", f"{closure.process.mode} ended a pause"

    process = environment.last_process
    if process and process.is_clean_run and _can_decide(oracle, process):
        is_open = any(pause.is_open for pause in oracle.pauses.values())
        assert process.mode != "retomar" or not is_open, "a pause is still open after retomar"
        assert process.mode != "pausar" or is_open, "no pause is open after pausar"
        assert process.mode != "transmissao" or not process.has_waiting_pause, (
            "a clean cycle left a pause in the ledger"
        )


def _is_paused_throughout(oracle, process, start_sequence, end_sequence):
    """A `pausar` that a fault kept from the bucket binds only its own ledger, until it is uploaded."""
    if any(pause.is_open_at(start_sequence) and pause.is_open_at(end_sequence) for pause in oracle.pauses.values()):
        return True
    resumes = [item for item in oracle.processes if item.mode == "retomar" and item.start_sequence < end_sequence]
    return any(
        (pause.mode, pause.exit_code) == ("pausar", 0)
        and (pause in process.ledger_history or pause.machine.is_bucket_only or not pause.faults.injected_types)
        and pause.end_sequence < start_sequence
        and all(resume.end_sequence < pause.start_sequence for resume in resumes)
        for pause in oracle.processes
    )


def may_be_paused(oracle, machine):
    return any(pause.is_open for pause in oracle.pauses.values()) or machine.has_waiting_pause()


def _can_decide(oracle, process):
    """A computer that has only the bucket needs the format marker."""
    marker_sequence = oracle.creation_sequences.get(FORMAT_MARKER_KEY, math.inf)
    return not process.machine.is_bucket_only or marker_sequence < process.start_sequence


def may_be_cancelled(oracle, name):
    return any(
        (item.mode, item.command.name) == ("cancelar", name) and item.may_have_applied for item in oracle.processes
    )


def check_cancellations(environment):
    """`cancelar` exits 0 only for an unsent remessa, accepts an unclaimed one, and writes no record or outbox entry."""
    oracle = environment.oracle
    for process in oracle.processes:
        if process.mode != "cancelar":
            continue
        name, envelope = process.command.name, backend.get_outcome_envelope(environment, process.command.name)
        written_resources = set(map(process.machine.classify_path, process.written_paths))
        assert not written_resources & {Resource.RECORD, Resource.OUTBOX}, "cancelar wrote to the cycles' records"
        if process.exit_code == 0:
            assert not oracle.list_deposits(name), f"{name} was cancelled, and entered SAÍDA"
            assert not envelope or backend.is_cancellation(envelope) or "/" in name, (
                f"{name} was cancelled, with {envelope}"
            )
            assert envelope or "/" in name or not process.is_clean_run, f"{name} was cancelled, with no envelope"
        elif process.is_clean_run:
            assert not _list_own_writes(process), f"cancelar refused {name}, and wrote to the bucket"
            assert not _was_cancellable(environment, process), (
                f"cancelar refused {name}, which had no intent and no claim"
            )

    for name in oracle.queued_versions:
        if (envelope := backend.get_outcome_envelope(environment, name)) and backend.is_cancellation(envelope):
            assert may_be_cancelled(oracle, name), f"{name} has a cancellation that nobody requested"
            assert not oracle.list_deposits(name), f"{name} has a cancellation, and entered SAÍDA"


def _list_own_writes(process):
    """Without the upload of what waited in the ledger, which every decision makes first."""
    has_waiting_hold = any(incident.kind == HOLD for incident in process.waiting_incidents)
    return [
        write
        for write in process.bucket_writes
        if not write.key.endswith(".aberta") and not (has_waiting_hold and write.key.startswith(INDEX_PREFIX))
    ]


def _was_cancellable(environment, process):
    oracle, name = environment.oracle, process.command.name
    versions = oracle.queued_versions.get(name)
    earlier_processes = (item for item in oracle.processes if item.start_sequence < process.start_sequence)
    return (
        versions
        and versions[0].sequence < process.start_sequence
        and backend.is_valid_remessa(environment, name)
        and _can_decide(oracle, process)
        and name not in oracle.faulted_names | oracle.legacy_names
        and name not in process.corrupt_names
        and not oracle.is_exempt(name, Exemption.OBJECT_CHANGED)
        and not any(name in item.list_started_names() for item in earlier_processes)
    )


def check_resolutions(environment):
    """`resolver` takes an answer for any `revisao` or `falha`, and closes what the result closes.

    It refuses `nao-enviado` while BACKUP or SAÍDA has the file.
    """
    process, oracle = environment.last_process, environment.oracle
    if not process or process.mode != "resolver" or process.was_interleaved:
        return
    name, result, machine = process.command.name, process.command.result, process.machine
    if result == "nao-enviado" and process.exit_code == 0:
        assert not has_backup_copy(environment, machine, name), f"{name} was resolved as nao-enviado, and is in BACKUP"
        assert name not in machine.list_outbound_names(), f"{name} was resolved as nao-enviado, and is in SAÍDA"
        assert not _has_known_backup_copy(oracle, name, process), f"{name} was resolved as nao-enviado, and has left"
    if not (process.is_clean_run and _can_decide(oracle, process)):
        return
    if result == "enviado" and backend.get_outcome(environment, name) in ("revisao", "falha"):
        assert process.exit_code == 0, f"resolver refused the answer enviado for {name}"
    if result == "nao-enviado" and process.exit_code:
        assert not _list_own_writes(process), f"resolver refused {name}, and wrote to the bucket"
        return
    for incident in oracle.incidents.values():
        if incident.is_open and name in (None, incident.name) and incident.name not in process.corrupt_names:
            if result == "ciente" and incident.kind in ("revisao", HOLD):
                assert "ciente" in incident.writes, f"{incident.kind} of {incident.name} was not acknowledged"
            else:
                assert incident.kind == HOLD, f"{incident.kind} of {incident.name} is still open after {result}"


def _has_known_backup_copy(oracle, name, process):
    """Whether a clean cycle finished the record of `name` with the file in BACKUP. Every computer must then know."""
    is_intact = name not in oracle.late_damaged_names and not oracle.is_exempt(name, Exemption.OBJECT_CHANGED)
    return is_intact and any(
        cycle.is_clean_run
        and name in cycle.intent_sequences
        and cycle.end_sequence < process.start_sequence
        and any(
            name in run.backed_up_names and run.machine is cycle.machine and run.sequence < cycle.end_sequence
            for run in oracle.client_runs
        )
        for cycle in oracle.processes
    )


def has_backup_copy(environment, machine, name):
    """A copy whose bytes the claim's hash contradicts does not show that the remessa left."""
    claim = environment.s3.objects.get(f"{CLAIM_PREFIX}{name}.json")
    sha256 = claim and json.loads(claim.data)["sha256"]
    copies = (data for item, data in machine.read_backup_copies() if item == name)
    return any(sha256 in (None, hashlib.sha256(data).hexdigest()) for data in copies)
