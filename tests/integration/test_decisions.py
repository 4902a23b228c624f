"""`pausar`, `retomar`, `cancelar` and `resolver`. `liberar` is in test_holds.py."""

import getpass
import json
from datetime import timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.fault_proxy import get_key, get_operation
from tests.support.harness import build_decision_arguments
from tests.support.samples import (
    CLAIM_PREFIX,
    CORRELATED,
    DECISION_PREFIX,
    INDEX_PREFIX,
    INVALID_NAME,
    OPERATOR_REASON,
    PAUSE_PREFIX,
    SHARED_PREFIX,
    A,
    B,
    C,
    D,
    E,
    X,
    format_go_envelope,
    get_claim_key,
)
from tests.support.system import list_file_names


def test_paused_cycle_recovers_and_replays_but_starts_no_client(agent, monitor):
    agent.enqueue_remessas(A, B)
    agent.kill_in_phase("transmissao", "conexao")
    assert agent.run_decision("pausar").exit_code == 0
    result = agent.run_mode("transmissao")
    assert result.exit_code == 78 and "retomar" in result.output and len(agent.list_client_runs()) == 2
    agent.assert_final_state(A, "revisao", delivery_count=0)
    assert agent.list_queued_names() == [B] and not agent.bucket.list_keys(get_claim_key(B))


def test_only_resume_ends_a_pause_and_reception_goes_on(agent, monitor):
    agent.enqueue_remessas(A)
    agent.offer_retornos(X)
    assert agent.run_decision("pausar").exit_code == 0
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}
    agent.run_mode("ensaio")
    result = agent.run_mode("situacao")
    assert result.exit_code == 78 and OPERATOR_REASON in result.output
    assert agent.run_modes("transmissao", "retomar", "transmissao", "retomar") == [78, 0, 0, 70]
    assert monitor.list_pings() == ["/fail", "/log", "/fail", ""] and agent.list_delivered_names() == [A]


def test_pause_and_resume_in_quick_succession_keep_their_order(agent):
    for _ in range(3):
        assert (agent.run_decision("pausar").exit_code, agent.run_mode("transmissao").exit_code) == (0, 78)
        assert agent.run_modes("retomar", "transmissao") == [0, 0]


@pytest.mark.parametrize(("batch_size", "paused_at", "first_unsent_name"), [(1, A, B), (3, C, E)])
def test_pause_during_a_cycle_sends_exactly_what_is_claimed(
    agent, laptop, proxy, batch_size, paused_at, first_unsent_name
):
    proxy.add_hook("PUT", get_claim_key(paused_at), lambda: laptop.run_process("pausar", *build_decision_arguments()))
    agent.enqueue_remessas(A, B, C, D, E)
    assert agent.run_mode("transmissao", VAN_AGENT_BATCH_SIZE=batch_size).exit_code == 78
    sent_names = agent.list_delivered_names()
    assert paused_at in sent_names and max(sent_names) < first_unsent_name
    assert agent.bucket.list_keys(CLAIM_PREFIX) == [get_claim_key(name) for name in sent_names]
    assert [envelope["arquivo"] for envelope in agent.list_envelopes()] == sent_names


def test_pause_binds_every_machine_and_ends_from_anywhere(agent, second_agent, laptop):
    agent.enqueue_remessas(A)
    assert agent.run_decision("pausar").exit_code == 0
    assert second_agent.run_mode("transmissao").exit_code == 78 and not second_agent.list_client_runs()
    assert second_agent.run_decision("pausar").exit_code == laptop.run_mode("retomar").exit_code == 0
    assert agent.run_mode("transmissao").exit_code == 0 and agent.list_delivered_names() == [A]


@pytest.mark.parametrize("fault", ["outage", "no-bucket-setting"])
def test_pause_made_without_the_bucket_counts_from_the_ledger_and_is_uploaded_later(agent, second_agent, proxy, fault):
    agent.enqueue_remessas(A)
    proxy.add_fault("PUT", PAUSE_PREFIX, 403)
    result = agent.run_decision("pausar", **({} if fault == "outage" else {"VAN_S3_BUCKET": None}))
    assert result.exit_code == 0 and "só esta máquina" in result.output
    assert agent.run_mode("transmissao").exit_code == 78
    proxy.clear_faults()
    assert agent.run_mode("recepcao").exit_code == 0
    assert second_agent.run_modes("transmissao", "retomar") == [78, 0] and not agent.list_delivered_names()
    assert agent.run_mode("transmissao").exit_code == 0 and agent.list_delivered_names() == [A]


def test_pause_from_a_laptop_that_the_bucket_refuses_is_an_error(agent, laptop, proxy):
    agent.run_mode("transmissao")
    proxy.add_fault("PUT", PAUSE_PREFIX, 403)
    assert laptop.run_decision("pausar").exit_code == 70


def test_resume_does_not_close_a_pause_made_after_its_listing(agent, laptop, proxy):
    agent.run_mode("transmissao")
    agent.run_decision("pausar")
    proxy.add_hook("PUT", PAUSE_PREFIX, lambda: laptop.run_process("pausar", *build_decision_arguments()))
    assert laptop.run_mode("retomar").exit_code == 0 and agent.run_mode("transmissao").exit_code == 78


def test_failed_pause_check_before_a_later_intent_sends_nothing_more(agent, proxy):
    proxy.add_hook("PUT", get_claim_key(A), lambda: proxy.add_fault("LIST", PAUSE_PREFIX, 403))
    agent.enqueue_remessas(A, B)
    assert agent.run_modes("transmissao", "transmissao") == [70, 70] and agent.list_queued_names() == [B]
    agent.assert_final_state(A, "transmitido", delivery_count=1)


@pytest.mark.parametrize("location", ["ledger", "bucket"])
def test_unreadable_pause_record_is_a_pause_until_resumed(agent, location):
    if location == "bucket":
        agent.bucket.put_object(f"{PAUSE_PREFIX}1.aberta", b"{")
    else:
        (agent.ledger_directory / "pausas").mkdir(parents=True)
        (agent.ledger_directory / "pausas" / "1.json").write_text("{")
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 78 and not agent.list_client_runs()
    assert agent.run_modes("retomar", "transmissao") == [0, 0] and agent.list_delivered_names() == [A]


@pytest.mark.parametrize("mode", ["pausar", "retomar", "cancelar", "liberar", "resolver"])
def test_laptop_decides_nothing_under_a_prefix_that_no_agent_uses(agent, laptop, mode):
    agent.run_mode("transmissao")
    agent.enqueue_remessas(A)
    keys = agent.bucket.list_keys()
    names, answer = [] if mode in ("pausar", "retomar") else [A], "ciente" if mode == "resolver" else None
    result = laptop.run_decision(mode, *names, result=answer, VAN_S3_PREFIX_PROCESSED="feitos")
    assert result.exit_code == 78 and "VAN_S3_PREFIX_PROCESSED" in result.output and agent.bucket.list_keys() == keys


def test_decisions_need_no_lock(agent):
    agent.enqueue_remessas(INVALID_NAME)
    agent.run_mode("transmissao")
    agent.start_hung_cycle("recepcao", "conexao")
    assert agent.run_decision("pausar").exit_code == agent.run_mode("retomar").exit_code == 0
    assert agent.run_decision("resolver", INVALID_NAME, result="ciente").exit_code == 0


def test_cancellation_publishes_falha_with_no_record_and_no_incident(agent, monitor):
    agent.enqueue_remessas(A, B, C)
    assert agent.run_decision("cancelar", A, C).exit_code == 0
    for name in (A, C):
        agent.assert_final_state(name, "falha", delivery_count=0)
        outcome = agent.get_outcome(name)
        assert outcome["detalhe"].startswith("[cancelada]") and agent.get_record(name) is None
        assert (outcome["exitCode"], outcome["logTransferencia"]) == (None, [])
    assert not list_file_names(agent.ledger_directory / "pendentes")
    assert agent.run_modes("transmissao", "recepcao", "situacao") == [0, 0, 0] and monitor.list_pings() == ["", ""]
    assert agent.list_delivered_names() == [B] and agent.get_conclusion(A) == "nao-enviado"
    assert OPERATOR_REASON in agent.run_mode("conferir", "--arquivo", A).output


def test_cancellation_writes_the_index_the_claim_the_decision_and_the_envelope_in_order(agent, laptop, proxy):
    agent.run_mode("transmissao")
    agent.enqueue_remessas(A)
    proxy.requests.clear()
    assert laptop.run_decision("cancelar", A).exit_code == 0
    keys = [get_key(request) for request in proxy.requests if request.method in ("PUT", "DELETE")]
    expected_prefixes = [INDEX_PREFIX, CLAIM_PREFIX, DECISION_PREFIX, "status/", "falhas/", "saida/"]
    assert all(key.startswith(prefix) for key, prefix in zip(keys, expected_prefixes, strict=True))


def test_long_reason_fits_the_envelope(agent):
    agent.enqueue_remessas(A)
    assert agent.run_mode("cancelar", "--arquivo", A, "--motivo", "motivo longo " * 30).exit_code == 0
    assert agent.get_outcome(A)["detalhe"].startswith("[cancelada]")


TRACE_WRITERS = {
    "intent": lambda agent: agent.write_go_record(A, estado="intent"),
    "done": lambda agent: agent.write_go_record(A, estado="done", situacao="transmitido"),
    "unreadable-record": lambda agent: agent.get_record_path(A).write_text("{"),
    "outcome": lambda agent: agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "transmitido")),
    "processados": lambda agent: agent.bucket.put_object(f"processados/{A}", b"x"),
    "falhas": lambda agent: agent.bucket.put_object(f"falhas/{A}", b"x"),
    "backup": lambda agent: agent.write_backup_copy(A.lower(), b"x"),
    "backup-with-another-stamp": lambda agent: (agent.backup_directory / f"{A}_1").write_bytes(make_sample_content(A)),
    "log": lambda agent: agent.append_log_line(Operation.SEND_START, f"saida\\{A}"),
    "outbound": lambda agent: (agent.outbound_directory / A).write_bytes(b"x"),
}


@pytest.mark.parametrize("trace", TRACE_WRITERS)
def test_cancellation_changes_nothing_if_the_name_may_have_left(agent, proxy, trace):
    agent.enqueue_remessas(A)
    TRACE_WRITERS[trace](agent)
    assert agent.run_decision("cancelar", A).exit_code == 70
    assert {get_operation(request) for request in proxy.requests} <= {"GET", "HEAD", "LIST"}


@pytest.mark.parametrize("name", [B, A[:-1], "PAG_*", A.lower()])
def test_cancellation_needs_the_exact_name_of_a_queued_object(agent, name):
    agent.enqueue_remessas(A)
    assert agent.run_decision("cancelar", name).exit_code == 70 and agent.bucket.list_keys() == [f"saida/{A}"]


def test_cancellation_that_loses_the_claim_is_too_late(agent, second_agent, proxy):
    proxy.add_hook("PUT", CLAIM_PREFIX, lambda: second_agent.start_hung_cycle("transmissao", "backup"))
    agent.enqueue_remessas(A)
    assert agent.run_decision("cancelar", A).exit_code == 70
    assert not agent.list_envelopes() and agent.list_queued_names() == second_agent.list_delivered_names() == [A]


def test_cancellation_that_wins_the_claim_stops_a_cycle_that_has_written_its_intent(agent, second_agent, proxy):
    results = []
    arguments = build_decision_arguments(A)
    proxy.add_hook("PUT", CLAIM_PREFIX, lambda: results.append(second_agent.run_process("cancelar", *arguments)))
    agent.enqueue_remessas(A, B)
    assert agent.run_modes("transmissao", "transmissao") == [0, 0] and results[0].exit_code == 0
    agent.assert_final_state(A, "falha", delivery_count=0)
    assert agent.list_delivered_names() == [B] and not agent.has_open_incident(A)


@pytest.mark.parametrize(("operation", "key_prefix"), [("PUT", "status/"), ("COPY", ""), ("DELETE", "")])
def test_next_cycle_finishes_a_cancellation_that_failed_after_its_claim(agent, proxy, operation, key_prefix):
    proxy.add_fault(operation, key_prefix, 403, count=1)
    agent.enqueue_remessas(A)
    assert "cancelada" in agent.run_decision("cancelar", A).output
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "falha", delivery_count=0)
    assert not agent.has_open_incident(A)


def test_cancelled_name_queued_again_is_a_duplicate(agent):
    agent.enqueue_remessas(A)
    agent.run_decision("cancelar", A)
    agent.enqueue_remessas(A, data=b"other bytes")
    agent.run_mode("transmissao")
    assert not agent.list_client_runs() and len(agent.list_envelopes(f"{A}.duplicado-")) == 1


def test_later_answer_supersedes_an_earlier_one_and_changes_no_envelope(agent, laptop):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="queda")
    envelope = agent.bucket.get_object(f"status/{A}.json")
    for computer, answer in ((laptop, "nao-enviado"), (agent, "enviado"), (laptop, "nao-enviado")):
        assert computer.run_decision("resolver", A, result=answer).exit_code == 0
        assert agent.get_conclusion(A) == answer
    assert not agent.list_open_incidents() and len(agent.bucket.list_keys(DECISION_PREFIX)) == 3
    assert agent.bucket.get_object(f"status/{A}.json") == envelope


def test_concurrent_answers_are_both_kept_in_the_order_of_their_creation(agent, laptop, proxy):
    agent.run_mode("transmissao")
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "revisao"))
    arguments = build_decision_arguments(A, result="nao-enviado")
    proxy.add_hook("PUT", DECISION_PREFIX, lambda: laptop.run_process("resolver", *arguments))
    assert agent.run_decision("resolver", A, result="enviado").exit_code == 0
    decisions = (json.loads(agent.bucket.get_object(key)) for key in agent.bucket.list_keys(DECISION_PREFIX))
    assert [decision["resultado"] for decision in decisions] == ["nao-enviado", "enviado"]


@pytest.mark.parametrize(("status", "expected_exit_code"), [("revisao", 0), ("falha", 0), ("transmitido", 70)])
def test_outcome_with_no_incident_takes_an_answer_unless_it_is_transmitido(agent, laptop, status, expected_exit_code):
    agent.run_mode("transmissao")
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, status))
    assert laptop.run_decision("resolver", A, result="enviado").exit_code == expected_exit_code
    assert agent.get_conclusion(A) == "enviado"


@pytest.mark.parametrize(
    ("backup_data", "expected_exit_code"), [(make_sample_content(A), 70), (b"x", 0)], ids=["same", "other"]
)
def test_laptop_knows_from_the_claim_whether_backup_had_the_reviewed_bytes(
    agent, laptop, backup_data, expected_exit_code
):
    agent.write_backup_copy(A, backup_data)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert laptop.run_decision("resolver", A, result="nao-enviado").exit_code == expected_exit_code


@pytest.mark.parametrize("directory_attribute", ["backup_directory", "outbound_directory"])
def test_resolution_as_not_sent_is_refused_against_the_evidence(agent, directory_attribute):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="queda")
    (getattr(agent, directory_attribute) / A).write_bytes(make_sample_content(A))
    assert agent.run_decision("resolver", A, result="nao-enviado").exit_code == 70 and agent.has_open_incident(A)


def test_resolution_of_a_name_with_no_incident_is_refused(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert [agent.run_decision("resolver", name, result="ciente").exit_code for name in (A, B)] == [70, 70]


def test_each_decision_is_journalled_and_created_once_with_its_author(agent, proxy):
    agent.enqueue_remessas(A, B, INVALID_NAME)
    for name in (A, B):
        proxy.backdate_object(f"saida/{name}", timedelta(days=2))
    agent.run_mode("transmissao")
    agent.run_decision("liberar", A)
    agent.run_decision("cancelar", B)
    agent.run_decision("resolver", INVALID_NAME, result="ciente")
    agent.run_decision("pausar")
    agent.run_decision("retomar")

    keys = agent.bucket.list_keys(DECISION_PREFIX) + agent.bucket.list_keys(PAUSE_PREFIX)
    decisions = [json.loads(agent.bucket.get_object(key)) for key in keys]
    expected_modes = ["cancelar", "liberar", "pausar", "resolver", "retomar"]
    assert sorted(decision["decisao"] for decision in decisions) == expected_modes
    for decision in decisions:
        assert (decision["usuario"], decision["motivo"]) == (getpass.getuser(), OPERATOR_REASON)
        assert decision["maquina"] and decision["horario"].endswith("Z")
    assert all(request.headers.get("if-none-match") == "*" for request in proxy.list_requests("PUT", SHARED_PREFIX))
    assert not proxy.list_requests("DELETE", SHARED_PREFIX)
    assert {entry["modo"] for entry in agent.read_journal()} >= set(expected_modes)


def test_no_other_bad_setting_prevents_a_pause(agent):
    variables = dict(agent.variables)
    config_path = agent.write_config_file("linha sem sentido", VAN_AGENT_NAME_PATTERN="sem âncoras")
    agent.run_mode("pausar", "--config", config_path, *build_decision_arguments())
    assert agent.run_mode("transmissao", **variables).exit_code == 78 and agent.bucket.list_keys(PAUSE_PREFIX)


def test_paused_machine_does_not_list_a_claimed_remessa_as_merely_waiting(agent, second_agent):
    agent.enqueue_remessas(A, B)
    agent.kill_in_phase("transmissao", "backup")
    second_agent.run_decision("pausar")
    (items,) = (event["itens"] for event in second_agent.run_mode("transmissao", "--json").events if "itens" in event)
    assert [(item.split()[0], "JÁ FOI TENTADA" in item) for item in items] == [(A, True), (B, False)]
