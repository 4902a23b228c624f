"""Guarantee 9, and the rules for holds and releases."""

import itertools
from datetime import timedelta

from tests.simulation.checks import backend
from tests.simulation.oracle import HOLD
from tests.simulation.s3 import CLAIM_PREFIX

MAX_QUEUE_AGE = timedelta(days=1)
# The agent's timestamps are truncated to seconds.
_TOLERANCE = timedelta(seconds=2)


def check_bytes_not_resent(environment):
    """Guarantee 9: bytes that left, may have left or were cancelled reach the bank again only under a release."""
    oracle = environment.oracle
    for delivery in oracle.deliveries:
        for deposit in (item for item in oracle.list_deposits(delivery.name) if item.sequence < delivery.sequence):
            for other_name, fact in _list_earlier_uses(environment, deposit, delivery.data):
                assert other_name == deposit.name or _is_released_against(oracle, deposit, other_name), (
                    f"the bank received {deposit.name} with the bytes of {other_name}, which {fact}, with no release"
                )


def _list_earlier_uses(environment, deposit, data):
    """Each name that had `data` before the agent's last check for `deposit`, and what became of it."""
    oracle, check_sequence = environment.oracle, deposit.check_sequence
    for delivery in oracle.deliveries:
        if (
            delivery.data == data
            and delivery.sequence < check_sequence
            and _is_knowable(environment, delivery, deposit)
        ):
            yield delivery.name, "the bank had received"
    for name, versions in oracle.queued_versions.items():
        if name == deposit.name or all(version.data != data for version in versions):
            continue
        outcome_sequence = oracle.creation_sequences.get(f"status/{name}.json", check_sequence)
        if outcome_sequence < check_sequence and oracle.list_queued_contents(name, 0, outcome_sequence) == {data}:
            if backend.get_outcome(environment, name) == "revisao":
                yield name, "may have left"
            if _is_answered_as_sent(oracle, name, outcome_sequence, check_sequence) and oracle.list_deposits(name):
                yield name, "the bank said it had received"
        for write in oracle.bucket_writes:
            if write.key == f"{CLAIM_PREFIX}{name}.json" and write.sequence < check_sequence:
                contents = oracle.list_queued_contents(name, write.process.start_sequence, write.sequence)
                if contents == {data} and backend.is_cancellation_claim(write.data):
                    yield name, "was cancelled"


def _is_knowable(environment, delivery, deposit):
    if not environment.oracle.is_sent_by_hand(delivery.name, delivery.run):
        # `check_outcome_evidence` allows a delivered `falha` only within the limit of two independent faults.
        return backend.get_outcome(environment, delivery.name) != "falha"
    # A manual send, like one of the Go agent, shows only in its own machine's BACKUP, and under a known stamp.
    run = delivery.run
    is_in_backup = delivery.name in run.backed_up_names and run.scenario.backup_separator == "."
    return is_in_backup and run.machine is deposit.process.machine


def _list_answers(oracle, name):
    return [
        process
        for process in oracle.processes
        if (process.mode, process.command.name) == ("resolver", name) and process.command.result != "ciente"
    ]


def _is_answered_as_sent(oracle, name, start_sequence, end_sequence):
    answers = _list_answers(oracle, name)
    return all(answer.command.result == "enviado" for answer in answers) and any(
        answer.exit_code == 0 and start_sequence < answer.start_sequence and answer.end_sequence < end_sequence
        for answer in answers
    )


def check_holds_obeyed(environment):
    """A remessa that was held, is too old, or repeats another's bytes is sent only under a release that covers it."""
    oracle = environment.oracle
    for deposit in oracle.deposits:
        name, process, releases = deposit.name, deposit.process, _list_released_holds(oracle, deposit)
        if process.earliest_time - _get_version(oracle, deposit).queued_at > MAX_QUEUE_AGE + _TOLERANCE:
            is_released = any(hold.read_fields()["porIdade"] for hold in releases)
            assert is_released, f"{name} was sent after more than {MAX_QUEUE_AGE}, with no release"

        # A hold does not stop a name that a running cycle is about to claim.
        holds = [hold for hold in oracle.list_holds(name) if hold.get_sequence("aberta") < process.start_sequence]
        assert not any(hold.is_open_at(deposit.sequence) for hold in holds), f"{name} was sent with an open hold"
        has_waited = any(
            (incident.kind, incident.name) == (HOLD, name)
            for other in process.ledger_history
            if other.end_sequence < process.start_sequence
            for incident in other.waiting_incidents
        )
        assert releases or not (holds or has_waited), f"{name} was held, and was sent with no valid release"

    for first, second in itertools.combinations(oracle.deposits, 2):
        if first.data == second.data and not _has_failed_by(environment, first.name, _get_version(oracle, second)):
            # If both were about to be claimed, a release of either shows that the operator knew of both.
            is_released = _is_released_against(oracle, second, first.name) or (
                first.sequence > second.check_sequence and _is_released_against(oracle, first, second.name)
            )
            assert is_released, f"{first.name} and {second.name} were sent with the same bytes, with no release"


def check_holds_justified(environment):
    """A name is first held only for its age, or for bytes that another name has had."""
    oracle = environment.oracle
    for hold in oracle.incidents.values():
        if hold.kind == HOLD and hold is oracle.list_holds(hold.name)[0]:
            versions = oracle.queued_versions[hold.name]
            held_at = min(write.written_at for write in hold.writes.values())
            is_old = held_at - versions[0].queued_at > MAX_QUEUE_AGE - _TOLERANCE
            is_copy = any(_may_be_copy(environment, hold.name, version) for version in versions)
            assert is_old or is_copy, f"{hold.name} was held for no reason"


def _may_be_copy(environment, name, version):
    oracle = environment.oracle
    return version.data in oracle.foreign_contents or any(
        other_name != name
        and any(other.data == version.data for other in other_versions)
        and (
            not _has_failed_by(environment, other_name, version, margin=_TOLERANCE)
            or oracle.list_delivering_runs(other_name)
            or any(answer.command.result == "enviado" for answer in _list_answers(oracle, other_name))
        )
        for other_name, other_versions in oracle.queued_versions.items()
    )


def _get_version(oracle, deposit):
    versions = oracle.queued_versions[deposit.name]
    return [item for item in versions if item.data == deposit.data and item.sequence < deposit.sequence][-1]


def _has_failed_by(environment, name, version, margin=timedelta()):
    """Whether a `falha` of `name`, other than a cancellation, preceded the queuing of `version` by `margin`."""
    envelope = backend.get_outcome_envelope(environment, name)
    if not envelope or envelope["situacao"] != "falha" or backend.is_cancellation(envelope):
        return False
    return environment.s3.objects[f"status/{name}.json"].modified_at + margin <= version.queued_at


def _is_released_against(oracle, deposit, other_name):
    """Whether the operator released `deposit` from a hold that named `other_name`, in any letter case."""
    holds = _list_released_holds(oracle, deposit)
    return other_name.lower() in {name.lower() for hold in holds for name in hold.read_fields()["mesmoConteudo"]}


def _list_released_holds(oracle, deposit):
    """The holds that `liberar` closed before `deposit`, with its bytes in the queue, and not too long before."""
    holds = []
    for hold in oracle.list_holds(deposit.name):
        write = hold.writes.get("encerrada")
        if write and write.process.mode == "liberar" and write.sequence < deposit.sequence:
            release = write.process
            contents = oracle.list_queued_contents(deposit.name, release.start_sequence, release.end_sequence)
            release_age = deposit.process.earliest_time - release.latest_time
            if deposit.data in contents and release_age <= MAX_QUEUE_AGE + _TOLERANCE:
                holds.append(hold)
    return holds
