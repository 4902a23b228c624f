"""An incident stays reported until an operator closes it."""

from datetime import timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from tests.support.harness import build_decision_arguments
from tests.support.samples import INCIDENT_PREFIX, INVALID_NAME, A, X, format_go_envelope


def send_remessa(agent, name=A, **overrides):
    agent.enqueue_remessas(name)
    agent.run_mode("transmissao", **overrides)
    return name


def queue_duplicate(agent):
    send_remessa(agent)
    agent.enqueue_remessas(A, data=b"other bytes")
    agent.run_mode("transmissao")
    return A


def interrupt_send(agent):
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", "backup")
    agent.run_mode("transmissao")
    return A


def send_unrequested_file(agent):
    (agent.outbound_directory / "INTRUSO.REM").write_bytes(b"foreign file")
    send_remessa(agent, behaviour="ignora-filtro", SONDA="sem-falha")
    return "INTRUSO.REM"


def receive_unlogged_retorno(agent):
    agent.offer_retornos(X)
    agent.run_mode("recepcao", ENTREGAR_SEM_LOG=X)
    return X


def lose_retorno(agent):
    agent.run_mode("recepcao")
    agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}")
    agent.run_mode("recepcao")
    return X


INCIDENT_CAUSES = {
    "bank-refusal": lambda agent: send_remessa(agent, behaviour="recusa"),
    "agent-refusal": lambda agent: send_remessa(agent, INVALID_NAME),
    "unusable-key": lambda agent: send_remessa(agent, "sub/PAG_1.REM"),
    "repeated-send": lambda agent: send_remessa(agent, behaviour="retransmissao"),
    "duplicate": queue_duplicate,
    "interrupted-send": interrupt_send,
    "unrequested-send": send_unrequested_file,
    "quarantined-retorno": receive_unlogged_retorno,
    "missing-retorno": lose_retorno,
}


@pytest.mark.parametrize("cause", INCIDENT_CAUSES)
def test_incident_fails_the_heartbeat_until_it_is_acknowledged(agent, laptop, monitor, cause):
    name = INCIDENT_CAUSES[cause](agent)
    assert agent.run_modes("transmissao", "recepcao") == [0, 0] and monitor.list_pings()[-3:] == ["/fail"] * 3
    assert name not in monitor.get_last_body() and [item[0] for item in agent.list_open_incidents()] == [name]
    assert laptop.run_decision("resolver", name, result="ciente").exit_code == 0
    assert agent.run_modes("transmissao", "situacao") == [0, 0] and not monitor.is_failing()


def test_review_is_still_listed_after_a_month_and_after_acknowledgement(agent, monitor, advance_clock):
    send_remessa(agent, behaviour="sumico")
    advance_clock(timedelta(days=30))
    assert agent.run_modes("transmissao", "recepcao", "situacao") == [0, 0, 70] and monitor.is_failing()
    assert agent.run_mode("resolver", "--todos", *build_decision_arguments(result="ciente")).exit_code == 0
    assert agent.run_modes("transmissao", "situacao") == [0, 70] and not monitor.is_failing()
    assert agent.has_open_incident(A)


def test_acknowledged_incident_does_not_mask_the_next_one_for_the_same_name(agent, monitor):
    send_remessa(agent)
    for data in (b"second", b"third"):
        agent.enqueue_remessas(A, data=data)
        agent.run_modes("transmissao", "transmissao")
        assert monitor.is_failing()
        assert agent.run_decision("resolver", A, result="ciente").exit_code == 0


def test_replay_does_not_reopen_an_incident(agent, proxy):
    proxy.add_fault("DELETE", "", 403)
    send_remessa(agent, behaviour="recusa")
    assert agent.run_decision("resolver", A, result="ciente").exit_code == 0
    proxy.clear_faults()
    assert agent.run_mode("transmissao").exit_code == 0 and not agent.list_open_incidents()


def test_object_moves_only_once_its_incident_is_in_the_bucket(agent, second_agent, proxy):
    proxy.add_fault("PUT", INCIDENT_PREFIX, 403)
    send_remessa(agent, behaviour="queda")
    assert agent.list_queued_names() == [A] and agent.list_open_incidents() == [(A, "revisao")]
    proxy.clear_faults()
    assert second_agent.run_mode("transmissao").exit_code == agent.run_mode("transmissao").exit_code == 0
    assert second_agent.list_open_incidents() == agent.list_open_incidents() == [(A, "revisao")]
    agent.assert_final_state(A, "revisao", delivery_count=0)


def test_duplicate_does_not_hide_a_review_whose_incident_was_lost_with_its_machine(agent, second_agent, proxy):
    proxy.add_fault("PUT", INCIDENT_PREFIX, 403)
    send_remessa(agent, behaviour="queda")
    proxy.clear_faults()
    second_agent.enqueue_remessas(A, data=b"other bytes")
    second_agent.run_mode("transmissao")
    assert second_agent.list_open_incidents() == [(A, "duplicata"), (A, "revisao")]


def test_incident_that_the_bucket_refused_counts_from_the_ledger_and_goes_up_with_a_decision(
    agent, second_agent, proxy
):
    proxy.add_fault("PUT", INCIDENT_PREFIX, 403)
    name = send_unrequested_file(agent)
    assert agent.has_open_incident(name) and not second_agent.has_open_incident(name)
    proxy.clear_faults()
    assert agent.run_decision("pausar").exit_code == 0 and second_agent.has_open_incident(name)


def test_replacement_machine_and_laptop_inherit_an_open_review(agent, second_agent, laptop, monitor):
    send_remessa(agent, behaviour="sumico")
    second_agent.variables["VAN_AGENT_MONITOR_URL"] = monitor.ping_url
    assert second_agent.run_mode("transmissao").exit_code == 0 and monitor.is_failing()
    assert laptop.list_open_incidents() == [(A, "revisao")]
    assert laptop.run_decision("resolver", A, result="enviado").exit_code == 0
    assert second_agent.run_mode("transmissao").exit_code == 0 and not monitor.is_failing()


def test_outcomes_from_before_the_upgrade_open_no_incident(agent, monitor):
    agent.write_go_record(A, estado="done", situacao="revisao", concluidoEm="2026-08-18T11:00:01Z")
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "revisao"))
    agent.bucket.put_object(f"falhas/{A}", b"x")
    assert agent.run_modes("transmissao", "recepcao", "situacao") == [0, 0, 0] and not monitor.is_failing()


def test_unreadable_incident_record_still_fails_the_heartbeat(agent, monitor):
    send_remessa(agent, INVALID_NAME)
    (key,) = agent.bucket.list_keys(INCIDENT_PREFIX)
    agent.bucket.put_object(key, b"{")
    send_remessa(agent)
    assert monitor.is_failing() and agent.list_delivered_names() == [A]
    assert agent.run_decision("resolver", INVALID_NAME, result="ciente").exit_code == 0
