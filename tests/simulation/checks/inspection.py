"""`conferir`, compared with what the bank received and with the operator's answers."""

import math

from tests.simulation.checks import backend, decisions
from tests.simulation.machine import parse_log_line

_ANSWERS = ("enviado", "nao-enviado")


def check_conclusions(environment):
    """The final `conferir` of each remessa, on every computer, changes nothing and has a correct `conclusao`."""
    for process in environment.oracle.processes:
        if process.mode != "conferir":
            continue
        argument, machine = process.command.name, process.machine
        assert not process.bucket_writes and not process.written_paths, f"conferir of {argument} made a write"
        ((name, conclusion),) = (
            (event.data["arquivo"], event.data["conclusao"]) for event in process.events if "conclusao" in event.data
        )
        # `--arquivo` may be a path or a BACKUP entry, and then the report names the file that it describes.
        possible_names = argument, argument.rpartition("/")[2], backend.strip_timestamp(argument)
        assert name in possible_names, f"conferir of {argument} describes {name}"
        expected = {
            item
            for answer in _list_possible_last_answers(environment, name)
            for item in _list_correct_conclusions(environment, machine, name, answer)
        }
        assert conclusion in expected, (
            f"conclusao of {name} on {machine.host_name} is {conclusion}, expected one of {sorted(expected)}"
        )


def _list_possible_last_answers(environment, name):
    """None stands for no answer. There are several if a fault hit `resolver`, or if it overlapped another process."""
    oracle = environment.oracle
    if not backend.get_outcome(environment, name):
        return {None}
    outcome_sequence = oracle.creation_sequences.get(f"status/{name}.json", 0)
    answers = [
        process
        for process in oracle.processes
        if (process.mode, process.command.name) == ("resolver", name)
        and process.command.result in _ANSWERS
        and process.may_have_applied
        and process.end_sequence > outcome_sequence
    ]
    starts = [item.start_sequence for item in answers if item.exit_code == 0 and item.start_sequence > outcome_sequence]
    results = {process.command.result for process in answers if process.end_sequence > max(starts, default=0)}
    return results if starts else {*results, None}


def _list_correct_conclusions(environment, machine, name, answer):
    """By the table in docs/architecture.md."""
    oracle, envelope = environment.oracle, backend.get_outcome_envelope(environment, name)
    outcome, delivering_runs = envelope and envelope["situacao"], oracle.list_delivering_runs(name)
    if outcome == "transmitido" or answer == "enviado" or decisions.has_backup_copy(environment, machine, name):
        return {"enviado"}
    # A review's claim records a copy in the BACKUP of another machine, even if its outcome was never published.
    is_backed_up = any(name in run.backed_up_names for run in delivering_runs)
    if not outcome and is_backed_up:
        return {"desconhecido", "enviado"}
    if not outcome:  # The key cannot have an envelope, or someone deleted the queued object.
        return {"desconhecido"} if delivering_runs else {"desconhecido", "nao-enviado"}
    lines = map(parse_log_line, (*machine.read_log().decode("cp1252").splitlines(), *envelope["logTransferencia"]))
    logged_names = {line.name for line in lines if (line.operation, line.result) == ("0005", 0)}
    is_unsent = name not in logged_names and (answer == "nao-enviado" or outcome == "falha")
    conclusions = {"nao-enviado" if is_unsent else "desconhecido"}
    if outcome == "revisao" and is_backed_up:
        conclusions.add("enviado")
    # A trace of a name in another case, or with a timestamp suffix, counts as this name's.
    if similar_sends := backend.list_other_similar_sends(oracle, name):
        conclusions.add("desconhecido")
        if oracle.list_queued_contents(name, 0, math.inf) & {send.data for send in similar_sends}:
            conclusions.add("enviado")
    return conclusions
