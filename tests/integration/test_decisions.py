"""`pausar`, `retomar`, `cancelar` and `resolver`. `liberar` is in test_holds.py."""

import getpass
from datetime import timedelta

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.fault_proxy import get_operation
from tests.support.harness import build_decision_arguments
from tests.support.samples import (
    CLAIM_PREFIX,
    CORRELATED,
    INVALID_NAME,
    OPERATOR_REASON,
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
    assert result.exit_code == 78 and "--modo=retomar" in result.output and len(agent.list_client_runs()) == 1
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
def test_pause_during_a_cycle_sends_exactly_what_is_claimed(agent, proxy, batch_size, paused_at, first_unsent_name):
    proxy.add_hook("PUT", get_claim_key(paused_at), lambda: agent.run_process("pausar", *build_decision_arguments()))
    agent.enqueue_remessas(A, B, C, D, E)
    assert agent.run_mode("transmissao", VAN_AGENT_BATCH_SIZE=batch_size).exit_code == 78
    sent_names = agent.list_delivered_names()
    assert paused_at in sent_names and max(sent_names) < first_unsent_name
    assert agent.bucket.list_keys(CLAIM_PREFIX) == [get_claim_key(name) for name in sent_names]
    assert [envelope["arquivo"] for envelope in agent.list_envelopes()] == sent_names


def test_unreadable_pause_record_is_a_pause_until_resumed(agent):
    agent.run_decision("pausar")
    for path in agent.ledger_directory.rglob("*.json"):
        path.write_text("{")
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 78 and not agent.list_client_runs()
    assert agent.run_mode("retomar").exit_code == 0
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A]


def test_local_decisions_need_neither_the_bucket_nor_the_lock(agent):
    agent.enqueue_remessas(INVALID_NAME)
    agent.run_mode("transmissao")
    agent.start_hung_cycle("recepcao", "conexao")
    agent.variables = {name: value for name, value in agent.variables.items() if not name.startswith("VAN_S3_")}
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


@pytest.mark.parametrize("result", ["enviado", "nao-enviado"])
def test_resolution_closes_a_review_and_changes_no_envelope(agent, proxy, result):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="queda")
    proxy.requests.clear()
    assert [agent.run_decision("resolver", A, result=result).exit_code for _ in range(2)] == [0, 70]
    assert not proxy.requests and not agent.has_open_incident(A) and agent.get_conclusion(A) == result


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


def test_each_decision_is_journalled_and_appended_with_its_author(agent, proxy):
    def read_decision_files():
        paths = (path for path in agent.ledger_directory.rglob("*") if path.is_file() and path.parent.name != "diario")
        return {path: data for path in paths if OPERATOR_REASON.encode() in (data := path.read_bytes())}

    agent.enqueue_remessas(A, B, INVALID_NAME)
    for name in (A, B):
        proxy.backdate_object(f"saida/{name}", timedelta(days=2))
    agent.run_mode("transmissao")
    agent.run_decision("liberar", A)
    first_files = read_decision_files()
    agent.run_decision("cancelar", B)
    agent.run_decision("resolver", INVALID_NAME, result="ciente")
    agent.run_decision("pausar")
    agent.run_mode("retomar")

    assert first_files and all(path.read_bytes().startswith(data) for path, data in first_files.items())
    assert all(getpass.getuser().encode() in data for data in read_decision_files().values())
    assert {entry["modo"] for entry in agent.read_journal()} >= {"liberar", "cancelar", "resolver", "pausar", "retomar"}


def test_no_other_bad_setting_prevents_a_pause(agent):
    config_path = agent.write_config_file("linha sem sentido", VAN_AGENT_NAME_PATTERN="sem âncoras")
    agent.run_mode("pausar", "--config", config_path, *build_decision_arguments())
    assert agent.run_mode("retomar", VAN_AGENT_LEDGER_DIR=agent.ledger_directory).exit_code == 0


def test_paused_machine_does_not_list_a_claimed_remessa_as_merely_waiting(agent, second_agent):
    agent.enqueue_remessas(A, B)
    agent.kill_in_phase("transmissao", "backup")
    second_agent.run_decision("pausar")
    (items,) = (event["itens"] for event in second_agent.run_mode("transmissao", "--json").events if "itens" in event)
    assert [(item.split()[0], "JÁ FOI TENTADA" in item) for item in items] == [(A, True), (B, False)]
