"""The six rules that keep a name from being sent twice by any number of machines."""

import json
import shutil
from datetime import timedelta

import pytest

from stcp_encenado.sandbox.samples import format_remessa_name, make_sample_content
from tests.support.fault_proxy import Fault, build_error_response
from tests.support.harness import build_decision_arguments
from tests.support.samples import CLAIM_PREFIX, CREATED_AT, INVALID_NAME, A, B, get_claim_key
from tests.support.system import compute_sha256, list_file_names

QUARTER_HOUR = timedelta(minutes=15)
TASK_TIME_LIMIT = timedelta(minutes=74)


def put_foreign_claim(agent, name, **fields):
    claim = {
        "arquivo": name,
        "token": "token-de-outra-maquina",
        "maquina": "SERVIDOR-ANTIGO",
        "sha256": compute_sha256(make_sample_content(name)),
        "registradoEm": "2020-01-01T00:00:00Z",
    }
    agent.bucket.put_object(get_claim_key(name), json.dumps(claim | fields).encode())


def fail_claim_attempt(agent, proxy, *, is_applied):
    """Run a cycle that cannot learn the result of its claim request. Return a function that delivers that request."""
    forwarders = []

    def drop_response(request, forward):
        forwarders.append(forward)
        if is_applied:
            forward()
        proxy.add_fault("*", CLAIM_PREFIX, 403)
        return build_error_response(500)

    proxy.add_handler("PUT", CLAIM_PREFIX, drop_response, count=1)
    assert agent.run_mode("transmissao").exit_code == 70
    proxy.clear_faults()
    assert not agent.list_transfer_runs() and not agent.list_envelopes() and agent.get_record(A) is None
    return forwarders[0]


# Rule 1: intent, claim, rename.


def test_intent_precedes_the_claim_and_the_claim_precedes_the_rename(agent, proxy):
    observations = []
    proxy.add_hook(
        "PUT",
        get_claim_key(A),
        lambda: observations.append((agent.get_record(A), list_file_names(agent.outbound_directory))),
    )
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0

    ((record, outbound_names),), claim = observations, agent.get_claim(A)
    assert (record["estado"], outbound_names) == ("intent", []) and claim["token"] in record.values()
    assert (claim["arquivo"], claim["sha256"]) == (A, compute_sha256(make_sample_content(A)))
    assert claim["maquina"] and claim["registradoEm"].endswith("Z")
    assert [request.headers.get("if-none-match") for request in proxy.list_requests("PUT", CLAIM_PREFIX)] == ["*"]


def test_claims_follow_the_processed_prefix_and_have_distinct_tokens(agent):
    agent.enqueue_remessas(A, B)
    agent.run_mode("transmissao", VAN_S3_PREFIX_PROCESSED="feitos")
    keys = agent.bucket.list_keys("feitos/_van-agent/reservas/")
    assert len({json.loads(agent.bucket.get_object(key))["token"] for key in keys}) == 2
    assert not agent.bucket.list_keys("processados/")


@pytest.mark.parametrize("fault", [Fault.LOST_RESPONSE, Fault.LOST_REQUEST, 409, 503], ids=str)
def test_transient_fault_on_the_claim_is_retried_in_the_same_cycle(agent, proxy, fault):
    proxy.add_fault("PUT", CLAIM_PREFIX, fault, count=1)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_machine_that_loses_the_claim_after_admission_sends_nothing(agent, second_agent, proxy):
    proxy.add_hook("PUT", get_claim_key(A), lambda: second_agent.run_process("transmissao"))
    agent.enqueue_remessas(A)
    assert agent.run_modes("transmissao", "transmissao") == [0, 0]
    second_agent.assert_final_state(A, "transmitido", delivery_count=1)
    assert not agent.list_transfer_runs() and not agent.list_open_incidents()


def test_rename_never_replaces_a_file_that_appeared_in_saida(agent, proxy):
    proxy.add_hook("PUT", get_claim_key(A), lambda: (agent.outbound_directory / A).write_bytes(b"foreign file"))
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 70 and not agent.list_transfer_runs()
    assert [path.read_bytes() for path in agent.root_directory.rglob(A)] == [b"foreign file"]


# Rule 2: a decision without a send needs the claim too.


@pytest.mark.parametrize(
    ("name", "command", "expected_tag"),
    [
        (INVALID_NAME, ["transmissao"], "[recusa-nomenclatura:padrao]"),
        (A, ["cancelar", *build_decision_arguments(A)], "[cancelada]"),
    ],
    ids=["refusal", "cancellation"],
)
def test_any_machine_finishes_a_claim_that_carries_an_envelope(agent, second_agent, proxy, name, command, expected_tag):
    agent.enqueue_remessas(name)
    agent.kill_at_request(proxy, "PUT", CLAIM_PREFIX, is_applied=True, command=command)
    assert not agent.list_envelopes()
    assert second_agent.run_mode("transmissao", VAN_AGENT_NAME_PATTERN="^.+$").exit_code == 0
    second_agent.assert_final_state(name, "falha", delivery_count=0)
    assert second_agent.get_outcome(name)["detalhe"].startswith(expected_tag)


@pytest.mark.parametrize("name", [INVALID_NAME, A], ids=["refusal", "review"])
def test_no_first_outcome_is_published_without_the_claim(agent, proxy, name):
    proxy.add_fault("PUT", CLAIM_PREFIX, 403)
    agent.write_backup_copy(A, b"a trace with no record")
    agent.enqueue_remessas(name)
    assert agent.run_modes("transmissao", "recepcao")[0] == 70
    assert not agent.list_envelopes() and agent.list_queued_names() == [name]


def test_refusal_that_loses_the_claim_to_a_sender_is_dropped(agent, second_agent, proxy):
    def send_without_publishing():
        proxy.add_fault("PUT", "status/", 403, count=1)
        second_agent.run_process("transmissao", VAN_AGENT_NAME_PATTERN="^.+$")

    proxy.add_hook("PUT", CLAIM_PREFIX, send_without_publishing)
    agent.enqueue_remessas(INVALID_NAME)
    agent.run_mode("transmissao")
    assert not agent.list_envelopes()
    second_agent.run_mode("recepcao")
    second_agent.assert_final_state(INVALID_NAME, "transmitido", delivery_count=1)


# Rule 3: an attempt that provably never entered SAÍDA.


def test_claim_with_an_unused_token_is_replaced_conditionally(agent, proxy):
    agent.enqueue_remessas(A)
    fail_claim_attempt(agent, proxy, is_applied=True)
    unused_token = agent.get_claim(A)["token"]
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)
    assert agent.get_claim(A)["token"] != unused_token
    assert "if-match" in proxy.list_requests("PUT", CLAIM_PREFIX)[-1].headers


def test_every_unused_token_is_kept_for_a_request_that_arrives_late(agent, proxy):
    agent.enqueue_remessas(A)
    deliver_first_request = fail_claim_attempt(agent, proxy, is_applied=False)
    fail_claim_attempt(agent, proxy, is_applied=False)
    assert deliver_first_request().status == 200
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_unused_token_counts_only_on_its_own_machine(agent, second_agent, proxy):
    agent.enqueue_remessas(A)
    fail_claim_attempt(agent, proxy, is_applied=True)
    second_agent.run_mode("transmissao")
    assert not second_agent.list_client_runs() and agent.list_queued_names() == [A]


def test_unused_token_does_not_override_an_envelope_added_to_its_claim(agent, second_agent, proxy):
    agent.enqueue_remessas(A)
    fail_claim_attempt(agent, proxy, is_applied=True)
    proxy.backdate_object(get_claim_key(A), TASK_TIME_LIMIT + QUARTER_HOUR)
    proxy.add_fault("PUT", "status/", 403, count=1)
    second_agent.run_mode("transmissao")
    agent.run_mode("transmissao")
    agent.assert_final_state(A, "revisao", delivery_count=0)


def test_full_admission_runs_again_after_an_unused_token(agent, proxy):
    agent.enqueue_remessas(A)
    fail_claim_attempt(agent, proxy, is_applied=True)
    assert agent.run_mode("transmissao", VAN_AGENT_NAME_MAX_LENGTH=10).exit_code == 0
    agent.assert_final_state(A, "falha", delivery_count=0)


def test_failed_rename_costs_no_remessa(agent, proxy):
    proxy.add_hook("PUT", get_claim_key(A), (agent.outbound_directory / A).mkdir)
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao").exit_code == 70 and agent.list_delivered_names() == [B]
    shutil.rmtree(agent.outbound_directory / A, ignore_errors=True)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


# Rule 4: an intent whose token has no claim.


@pytest.mark.parametrize(
    ("is_applied", "expected_status", "delivery_count"), [(False, "transmitido", 1), (True, "revisao", 0)]
)
def test_kill_at_the_claim_is_an_interrupted_send_only_if_the_claim_exists(
    agent, proxy, is_applied, expected_status, delivery_count
):
    agent.enqueue_remessas(A)
    agent.kill_at_request(proxy, "PUT", CLAIM_PREFIX, is_applied=is_applied)
    assert agent.get_record(A)["estado"] == "intent"
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, expected_status, delivery_count=delivery_count)


def test_clone_that_deletes_an_intent_does_not_treat_its_token_as_unused(agent, second_agent, proxy):
    def recover_on_an_offline_clone():
        ignore_locks = shutil.ignore_patterns("*.lock")
        shutil.copytree(agent.ledger_directory, second_agent.ledger_directory, ignore=ignore_locks)
        second_agent.run_process("transmissao", behaviour="sem-conexao")

    proxy.add_hook("PUT", CLAIM_PREFIX, recover_on_an_offline_clone)
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", "backup")
    assert second_agent.get_record(A) is None
    assert second_agent.run_mode("transmissao").exit_code == 0
    assert not second_agent.list_transfer_runs() and agent.list_delivered_names() == [A]


def test_intent_whose_claim_has_another_token_is_no_interrupted_send(agent, proxy):
    agent.enqueue_remessas(A)
    agent.kill_at_request(proxy, "PUT", CLAIM_PREFIX, is_applied=False)
    put_foreign_claim(agent, A)
    assert agent.run_mode("transmissao").exit_code == 0
    assert (agent.get_record(A), agent.list_envelopes(), agent.list_transfer_runs()) == (None, [], [])


# Rule 5: another machine's claim.


def test_foreign_claim_expires_by_its_modification_time_and_keeps_its_token(agent, proxy):
    agent.enqueue_remessas(A, B)
    put_foreign_claim(agent, A)
    proxy.backdate_object(get_claim_key(A), TASK_TIME_LIMIT - QUARTER_HOUR)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 0 and "SERVIDOR-ANTIGO" in result.output
    assert (agent.list_queued_names(), agent.list_delivered_names()) == ([A], [B])

    proxy.backdate_object(get_claim_key(A), TASK_TIME_LIMIT + QUARTER_HOUR)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "revisao", delivery_count=0)
    assert agent.get_claim(A)["token"] == "token-de-outra-maquina" and agent.has_open_incident(A)
    (update,) = proxy.list_requests("PUT", get_claim_key(A))
    assert "if-match" in update.headers
    assert proxy.requests.index(update) < proxy.requests.index(proxy.list_requests("PUT", f"status/{A}")[0])


@pytest.mark.parametrize(
    ("directory_attribute", "data", "expected_status"),
    [
        ("backup_directory", make_sample_content(A), "transmitido"),
        ("backup_directory", b"other bytes", "revisao"),
        ("outbound_directory", make_sample_content(A), "revisao"),
        ("withdrawn_directory", make_sample_content(A), "revisao"),
    ],
    ids=["backup", "backup-with-other-bytes", "outbound", "withdrawn"],
)
def test_foreign_claim_with_a_local_trace_is_an_interrupted_send(agent, directory_attribute, data, expected_status):
    agent.enqueue_remessas(A)
    put_foreign_claim(agent, A)
    getattr(agent, directory_attribute).mkdir(parents=True, exist_ok=True)
    (getattr(agent, directory_attribute) / A).write_bytes(data)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, expected_status, delivery_count=0)
    assert agent.has_open_incident(A)


@pytest.mark.parametrize("has_outbox_entry", [False, True])
def test_review_of_an_expired_claim_wins_over_the_machine_that_comes_back(
    agent, second_agent, laptop, proxy, has_outbox_entry
):
    agent.enqueue_remessas(A)
    if has_outbox_entry:
        proxy.add_fault("PUT", "status/", 403, count=1)
        agent.run_mode("transmissao")
    else:
        agent.kill_in_phase("transmissao", "backup")
    proxy.backdate_object(get_claim_key(A), TASK_TIME_LIMIT + QUARTER_HOUR)
    second_agent.run_mode("transmissao")
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "revisao", delivery_count=1)
    assert not second_agent.list_client_runs() and agent.get_conclusion(A) == "enviado"
    assert laptop.run_decision("resolver", A, result="nao-enviado").exit_code == 70


# Rule 6: an unfinished move is not a duplicate.


@pytest.mark.parametrize("operation", ["COPY", "DELETE"])
@pytest.mark.parametrize(("behaviour", "expected_status"), [("sucesso", "transmitido"), ("recusa", "falha")])
def test_second_machine_finishes_an_unfinished_move(agent, second_agent, proxy, operation, behaviour, expected_status):
    proxy.add_fault(operation, "", 403, count=1)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao", behaviour=behaviour).exit_code == 70
    assert second_agent.run_mode("transmissao").exit_code == 0
    second_agent.assert_final_state(A, expected_status, delivery_count=0)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, expected_status, delivery_count=int(behaviour == "sucesso"))


def test_same_bytes_queued_later_are_a_duplicate(agent, second_agent, proxy):
    agent.enqueue_remessas(A)
    proxy.backdate_object(f"saida/{A}", QUARTER_HOUR)
    agent.run_mode("transmissao")
    agent.enqueue_remessas(A)
    proxy.backdate_object(f"saida/{A}", timedelta())
    assert second_agent.run_mode("transmissao").exit_code == 0
    assert [envelope["situacao"] for envelope in agent.list_envelopes(f"{A}.duplicado-")] == ["transmitido"]
    assert not second_agent.list_client_runs() and agent.bucket.list_keys("falhas/") == [f"falhas/{A}"]


# Unusable claims, and races.


@pytest.mark.parametrize(
    "data", [b"", b"{", b"[]", b'{"arquivo": 1}', b"{}" + b" " * 2**20], ids=lambda data: repr(data[:15])
)
def test_unreadable_claim_stops_only_its_own_remessa(agent, data):
    agent.enqueue_remessas(A, B)
    agent.bucket.put_object(get_claim_key(A), data)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and get_claim_key(A) in result.output
    assert (agent.list_queued_names(), agent.list_delivered_names()) == ([A], [B])
    assert agent.bucket.get_object(get_claim_key(A)) == data


def test_inspection_does_not_call_a_claimed_remessa_merely_queued(agent):
    agent.enqueue_remessas(A)
    put_foreign_claim(agent, A)
    assert "SERVIDOR-ANTIGO" in agent.run_mode("conferir", "--arquivo", A).output
    assert agent.get_conclusion(A) == "desconhecido"


@pytest.mark.usefixtures("minio_server")
@pytest.mark.parametrize("batch_size", [1, 4])
def test_concurrent_machines_send_each_remessa_once(agent, second_agent, batch_size):
    names, machines = [format_remessa_name(CREATED_AT, sequence) for sequence in range(12)], (agent, second_agent)
    agent.enqueue_remessas(*names)
    processes = [machine.start_process("transmissao", VAN_AGENT_BATCH_SIZE=batch_size) for machine in machines]
    for machine, process in zip(machines, processes, strict=True):
        machine.wait_for_exit(process)
    assert [machine.run_mode("transmissao").exit_code for machine in machines] == [0, 0]
    assert sorted(agent.list_delivered_names() + second_agent.list_delivered_names()) == names
    assert [envelope["situacao"] for envelope in agent.list_envelopes()] == ["transmitido"] * len(names)
    assert not agent.list_queued_names() and not agent.bucket.list_keys("falhas/")


def test_interrupted_send_published_from_its_claim_still_opens_an_incident(agent, second_agent, proxy):
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", "backup")
    agent.kill_at_request(proxy, "PUT", CLAIM_PREFIX, is_applied=True)
    assert second_agent.run_mode("transmissao").exit_code == 0
    second_agent.assert_final_state(A, "transmitido", delivery_count=0)
    assert second_agent.has_open_incident(A)


def test_paid_bytes_that_are_uploaded_again_reach_processados_from_a_machine_with_no_copy(agent, second_agent, proxy):
    proxy.add_fault("COPY", "", 403, count=1)
    agent.enqueue_remessas(A)
    proxy.backdate_object(f"saida/{A}", timedelta(hours=1))
    agent.run_mode("transmissao")
    proxy.backdate_object(f"saida/{A}", timedelta())
    second_agent.run_mode("transmissao")
    assert agent.bucket.get_object(f"processados/{A}") == make_sample_content(A)
    assert not second_agent.list_delivered_names() and len(agent.list_envelopes(f"{A}.duplicado-")) == 1
