"""Guarantees 1, 2 and 3, and guarantees 6 and 7 as they apply to remessas."""

from stcp_encenado.fake_client.scenario import Behaviour
from tests.simulation.checks import backend, decisions
from tests.simulation.oracle import CYCLE_MODES, Exemption
from tests.simulation.s3 import CLAIM_PREFIX


def check_at_most_once(environment):
    """Guarantee 1: a name enters SAÍDA at most once, after its intent is on disk and its claim is in the bucket."""
    oracle, deposited_names = environment.oracle, set(environment.oracle.legacy_names)
    for deposit in oracle.deposits:
        name, intent, claim = deposit.name, deposit.intent, deposit.claim
        assert deposit.has_conditional_puts, f"{name} entered SAÍDA while the server ignored conditional puts"
        assert name not in deposited_names, f"{name} entered SAÍDA twice"
        assert intent, f"{name} entered SAÍDA with no intent on disk"
        assert claim, f"{name} entered SAÍDA with no claim"
        assert claim["token"] == intent["token"], f"{name} entered SAÍDA under another process's claim"
        deposited_names.add(name)
        for run in oracle.list_delivering_runs(name):
            is_known = run.machine is deposit.process.machine and run.sequence < deposit.sequence
            assert not is_known, f"{name} entered SAÍDA after a manual send from the same machine"

    requested_names = set()
    for run in oracle.client_runs:
        for name in run.requested_names:
            assert name in run.process.intent_sequences, (
                f"the agent ran the client for {name}, which it did not deposit"
            )
            assert name not in requested_names, f"the agent ran the client twice for {name}"
            requested_names.add(name)


def check_delivered_bytes(environment):
    """The bank receives the queued bytes, unless the staged file was damaged just before its rename."""
    oracle = environment.oracle
    for delivery in oracle.deliveries:
        if versions := oracle.queued_versions.get(delivery.name):
            is_intact = any(version.data == delivery.data for version in versions)
            assert is_intact or delivery.name in oracle.late_damaged_names, (
                f"the bank received {delivery.name} as {delivery.data}, which was never queued"
            )


def check_outcome_evidence(environment):
    """Guarantee 2: `transmitido` rests on a copy in BACKUP; `falha` means that the file did not and cannot leave."""
    oracle = environment.oracle
    for name in oracle.queued_versions:
        outcome, delivering_runs = backend.get_outcome(environment, name), oracle.list_delivering_runs(name)
        if outcome == "transmitido":
            assert any(name in run.backed_up_names for run in delivering_runs), (
                f"{name} is transmitido, with no BACKUP copy"
            )
        elif outcome == "falha":
            _check_failure(environment, name, delivering_runs)
        for envelope in backend.list_duplicate_envelopes(environment, name):
            assert envelope["situacao"] == outcome, f"{name} is {outcome}, and its duplicate is {envelope['situacao']}"


def _check_failure(environment, name, delivering_runs):
    oracle, key = environment.oracle, f"{CLAIM_PREFIX}{name}.json"
    deciding_machines = {write.process.machine for write in oracle.bucket_writes if write.key == key}
    for run in delivering_runs:
        # The limit of a manual send, which shows only on its own machine.
        if oracle.is_sent_by_hand(name, run) and deciding_machines - {run.machine}:
            continue
        # The limit of a manual run, or of a client that ignores its filter, together with a clone.
        is_cloned_copy = name in run.machine.cloned_outbound_names and name not in run.requested_names
        assert is_cloned_copy or _hides_lost_reply(run), f"{name} is falha, and the bank received it"
    for machine in environment.machines.values():
        is_sendable = name in machine.list_outbound_names() and name not in machine.cloned_outbound_names
        assert not is_sendable, f"{name} is falha, and is still in SAÍDA"


def _hides_lost_reply(run):
    """The limit of a log that stops after a failed attempt, together with a reply lost under the same code."""
    scenario = run.scenario
    return (scenario.behaviour, scenario.first_attempt_code, scenario.max_log_lines) == (Behaviour.REPLY_LOST, 10054, 1)


def check_remessas_finished(environment):
    """Guarantees 3 and 6: every remessa has one outcome and is in the matching prefix, whatever happens to others."""
    oracle, contents = environment.oracle, environment.s3.get_contents()
    corrupt_names = environment.list_corrupt_names()
    for name, versions in oracle.queued_versions.items():
        if name in corrupt_names:
            continue
        outcome, processed_data = backend.get_outcome(environment, name), contents.get(f"processados/{name}")
        sent_data = [deposit.data for deposit in oracle.list_deposits(name)]
        assert f"saida/{name}" not in contents, f"{name} is still queued"
        if processed_data is not None:
            assert outcome == "transmitido", f"{name} is {outcome}, and is in processados/"
            delivered_data = [delivery.data for delivery in oracle.deliveries if delivery.name == name]
            was_sent = processed_data in (*sent_data, *delivered_data) or name in oracle.legacy_names
            assert was_sent, f"processados/{name} was not sent"

        if "/" in name:
            assert not outcome, f"{name} has an envelope, which the backend would misread"
        elif not oracle.is_exempt(name, Exemption.OBJECT_CHANGED):
            assert outcome, f"{name} has no outcome"
            prefix = "processados/" if outcome == "transmitido" else "falhas/"
            assert prefix + name in contents, f"{name} is {outcome}, and is not in {prefix}"
        elif not oracle.is_exempt(name, Exemption.STATE_LOST):
            assert outcome or not sent_data, f"{name} entered SAÍDA, and has no outcome"
            assert outcome != "transmitido" or processed_data, f"{name} is transmitido, and is not in processados/"

        if len(versions) == 1:
            assert not backend.list_duplicate_envelopes(environment, name), f"a retry of {name} became a duplicate"


def check_valid_remessas_sent(environment):
    """Guarantee 7: a valid remessa that no fault touches is `transmitido`."""
    corrupt_names = environment.list_corrupt_names()
    for name in environment.oracle.queued_versions:
        if name not in corrupt_names and is_fault_free(environment, name):
            outcome = backend.get_outcome(environment, name)
            assert outcome == "transmitido", f"no fault touched {name}, and its outcome is {outcome}"


def is_fault_free(environment, name):
    oracle = environment.oracle
    return (
        backend.is_valid_remessa(environment, name)
        and not oracle.was_faulted(name)
        and not oracle.is_exempt(name, Exemption.OBJECT_CHANGED)
        and not decisions.may_be_cancelled(oracle, name)
    )


def check_cycle_progress(environment):
    """Guarantee 7, within one cycle: with no fault, it empties SAÍDA, and sends all that it may."""
    process = environment.last_process
    if not (process and process.mode in CYCLE_MODES and process.is_clean_run):
        return
    history, oracle = process.ledger_history, environment.oracle
    for name in process.machine.list_outbound_names():
        is_known = any(deposit.process in history for deposit in oracle.list_deposits(name))
        assert not is_known, f"{name} is still in SAÍDA after a cycle with no fault"

    is_breaker_closed = not any(item.has_state_fault or item.has_client_fault for item in history)
    if process.mode == "transmissao" and is_breaker_closed and not decisions.may_be_paused(oracle, process.machine):
        for name in environment.list_queued_names():
            if name in process.corrupt_names:
                continue
            is_due = is_fault_free(environment, name) and len(oracle.queued_versions[name]) == 1
            assert oracle.is_held(name) or not is_due, f"{name} is still queued, with no hold, after a clean cycle"
