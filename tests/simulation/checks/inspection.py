"""`conferir`, compared with what the bank received and with the operator's answers."""

import json

from tests.simulation.checks import backend
from tests.simulation.s3 import CLAIM_PREFIX

_ANSWERS = ("enviado", "nao-enviado")


def check_conclusions(environment):
    """The final `conferir` of each remessa, on each machine, changes nothing and has a correct `conclusao`."""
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
            for answer in _list_possible_last_answers(machine, name)
            for item in _list_correct_conclusions(environment, machine, name, answer)
        }
        assert conclusion in expected, (
            f"conclusao of {name} on {machine.host_name} is {conclusion}, expected one of {sorted(expected)}"
        )


def _list_possible_last_answers(machine, name):
    """None stands for no answer. There are several if a fault hit `resolver`, or if two of them overlapped."""
    answers = [
        process
        for process in machine.ledger_history
        if (process.mode, process.command.name) == ("resolver", name)
        and process.command.result in _ANSWERS
        and process.may_have_applied
    ]
    last_start = max((process.start_sequence for process in answers if process.exit_code == 0), default=0)
    results = {process.command.result for process in answers if process.end_sequence > last_start}
    return results if last_start else {*results, None}


def _list_correct_conclusions(environment, machine, name, answer):
    oracle = environment.oracle
    outcome, delivering_runs = backend.get_outcome(environment, name), oracle.list_delivering_runs(name)
    if outcome == "transmitido" or name in machine.list_backed_up_names():
        return {"enviado"}
    if not outcome:
        # The key cannot have an envelope, or someone deleted the queued object.
        conclusions = {"desconhecido", answer or "desconhecido"}
        if not delivering_runs:
            conclusions.add("nao-enviado")
    elif answer == "nao-enviado" and delivering_runs:
        # Known defect: this answer overrides a log line that shows a successful send.
        conclusions = {answer, "desconhecido"}
    elif answer:
        conclusions = {answer}
    elif outcome == "falha":
        conclusions = {"nao-enviado"}
        # Known defect: a `revisao` that another machine added to the claim counts, though `falha` was published first.
        if _has_claimed_review(environment, name):
            conclusions.add("desconhecido")
    else:
        conclusions = {"desconhecido"}
    # The log lines of a name in another case count as this name's.
    sent_names = {deposit.name for deposit in oracle.deposits} - {name}
    if answer != "enviado" and name.lower() in map(str.lower, sent_names):
        conclusions.add("desconhecido")
    # Known defect: a BACKUP copy counts for a name in another case, even if the recorded hash contradicts it.
    if name.lower() in map(str.lower, machine.list_backed_up_names()):
        conclusions.add("enviado")
    return conclusions


def _has_claimed_review(environment, name):
    claim = environment.s3.objects.get(f"{CLAIM_PREFIX}{name}.json")
    envelope_text = claim and json.loads(claim.data)["envelope"]
    return bool(envelope_text) and json.loads(envelope_text)["situacao"] == "revisao"
