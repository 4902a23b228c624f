"""Holds, and the operator's decisions: release, pause, cancel and resolve."""

import itertools
from datetime import timedelta

from tests.simulation.checks import backend
from tests.simulation.faults import Resource
from tests.simulation.oracle import Exemption
from tests.simulation.s3 import CLAIM_PREFIX

MAX_QUEUE_AGE = timedelta(days=1)
# The agent's timestamps are truncated to seconds.
_TOLERANCE = timedelta(seconds=2)


def check_holds(environment):
    """A remessa that is too old, or repeats another's bytes, is sent only under a release that covers that hold."""
    oracle = environment.oracle
    for deposit in oracle.deposits:
        if deposit.process.earliest_time - _get_version(oracle, deposit).queued_at > MAX_QUEUE_AGE + _TOLERANCE:
            first_queued_at = oracle.queued_versions[deposit.name][0].queued_at
            releases = _list_releases(oracle, deposit)
            is_released = any(release.latest_time - first_queued_at >= MAX_QUEUE_AGE for release in releases)
            assert is_released, f"{deposit.name} was sent after more than {MAX_QUEUE_AGE}, with no release"

    for first, second in itertools.combinations(oracle.deposits, 2):
        if first.data == second.data and not _has_failed_by(environment, first.name, _get_version(oracle, second)):
            is_released = any(
                release.end_sequence > oracle.queued_versions[other.name][0].sequence
                for deposit, other in ((first, second), (second, first))
                for release in _list_releases(oracle, deposit)
            )
            assert is_released, f"{first.name} and {second.name} were sent with the same bytes, with no release"


def check_hold_incidents(environment):
    """A hold's incident stays open until an operator decides the remessa, or the remessa leaves the queue."""
    process = environment.last_process
    if not process or process.was_interleaved or len(process.ledger_history) < 2:
        return
    previous = max(process.ledger_history[:-1], key=lambda item: item.end_sequence)
    for name in previous.list_held_names():
        if name not in process.list_held_names() and name in environment.list_queued_names():
            assert _may_hold_have_ended(environment, process, name), (
                f"{name} lost its hold's incident, with no decision"
            )


def _may_hold_have_ended(environment, process, name):
    history = process.ledger_history
    held_since = min(item.start_sequence for item in history if name in item.list_held_names())
    is_decided = any(
        item.mode in ("liberar", "cancelar") and item.command.name == name and item.may_have_applied for item in history
    )
    has_claim = f"{CLAIM_PREFIX}{name}.json" in environment.s3.objects
    # Known defect: each cycle computes the holds again, so a new upload or an earlier clock can end one.
    is_recomputed = environment.oracle.queued_versions[name][-1].sequence > held_since or (
        process.machine.is_time_repeated(process.earliest_time)
    )
    return is_decided or has_claim or is_recomputed


def may_be_held(environment, machine, name):
    """Whether a hold can apply to the queued object `name`. Holding any other remessa is an error."""
    versions_by_name = environment.oracle.queued_versions
    version = versions_by_name[name][-1]
    return machine.get_time() - version.queued_at > MAX_QUEUE_AGE - _TOLERANCE or any(
        other_name != name
        and other.data == version.data
        and not _has_failed_by(environment, other_name, version, margin=_TOLERANCE)
        for other_name, other_versions in versions_by_name.items()
        for other in other_versions
    )


def _get_version(oracle, deposit):
    versions = oracle.queued_versions[deposit.name]
    return [item for item in versions if item.data == deposit.data and item.sequence < deposit.sequence][-1]


def _has_failed_by(environment, name, version, margin=timedelta()):
    """Whether the `falha` of `name` was published `margin` or more before `version` was queued."""
    if backend.get_outcome(environment, name) != "falha":
        return False
    return environment.s3.objects[f"status/{name}.json"].modified_at + margin <= version.queued_at


def _list_releases(oracle, deposit):
    """The releases in the sender's ledger that were given for these bytes and had not expired."""
    first_version = next(item for item in oracle.queued_versions[deposit.name] if item.data == deposit.data)
    return [
        process
        for process in deposit.process.ledger_history
        if (process.mode, process.command.name) == ("liberar", deposit.name)
        and process.may_have_applied
        and process.start_sequence < deposit.sequence
        and process.end_sequence > first_version.sequence
        and deposit.process.earliest_time - process.latest_time <= MAX_QUEUE_AGE + _TOLERANCE
    ]


def check_pause(environment):
    """After `pausar`, a cycle finishes the run in progress and writes no other intent, until `retomar`."""
    oracle = environment.oracle
    for deposit in oracle.deposits:
        process, intent_sequence = deposit.process, deposit.process.intent_sequences[deposit.name]
        run_ends = [run.end_sequence for run in process.client_runs if run.end_sequence < intent_sequence]
        is_paused = _is_paused_throughout(process, max([process.start_sequence, *run_ends]), intent_sequence)
        assert not is_paused, f"{deposit.name} was sent during a pause"
    for process in oracle.processes:
        if process.mode == "transmissao" and _is_paused_throughout(
            process, process.start_sequence, process.end_sequence
        ):
            assert not process.client_runs, "a paused cycle ran the client"
            assert process.exit_code != 0 or not process.is_clean_run, "a paused cycle exited 0"


def _is_paused_throughout(process, start_sequence, end_sequence):
    history = process.ledger_history
    resumes = [item for item in history if item.mode == "retomar" and item.start_sequence < end_sequence]
    return any(
        (pause.mode, pause.exit_code) == ("pausar", 0)
        and pause.end_sequence < start_sequence
        and all(resume.end_sequence < pause.start_sequence for resume in resumes)
        for pause in history
    )


def may_be_paused(ledger_history):
    resumes = [process for process in ledger_history if (process.mode, process.exit_code) == ("retomar", 0)]
    return any(
        pause.mode == "pausar" and all(resume.start_sequence < pause.end_sequence for resume in resumes)
        for pause in ledger_history
    )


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
            assert not process.bucket_writes, f"cancelar refused {name}, and wrote to the bucket"
            assert not _was_cancellable(environment, process), (
                f"cancelar refused {name}, which had no intent and no claim"
            )

    for name in oracle.queued_versions:
        if (envelope := backend.get_outcome_envelope(environment, name)) and backend.is_cancellation(envelope):
            assert may_be_cancelled(oracle, name), f"{name} has a cancellation that nobody requested"
            assert not oracle.list_deposits(name), f"{name} has a cancellation, and entered SAÍDA"


def _was_cancellable(environment, process):
    oracle, name = environment.oracle, process.command.name
    versions = oracle.queued_versions.get(name)
    earlier_processes = (item for item in oracle.processes if item.start_sequence < process.start_sequence)
    return (
        versions
        and versions[0].sequence < process.start_sequence
        and backend.is_valid_remessa(environment, name)
        and name not in oracle.faulted_names
        and name not in process.corrupt_names
        and not oracle.is_exempt(name, Exemption.OBJECT_CHANGED)
        and not any(name in item.list_started_names() for item in earlier_processes)
    )


def check_resolutions(environment):
    """`resolver` refuses `nao-enviado` while BACKUP or SAÍDA has the file."""
    process = environment.last_process
    if process and process.command.result == "nao-enviado" and process.exit_code == 0 and not process.was_interleaved:
        name, machine = process.command.name, process.machine
        is_in_backup = any(
            name in run.backed_up_names for run in environment.oracle.client_runs if run.machine is machine
        )
        assert not is_in_backup, f"{name} was resolved as nao-enviado, and is in BACKUP"
        assert name not in machine.list_outbound_names(), f"{name} was resolved as nao-enviado, and is in SAÍDA"
