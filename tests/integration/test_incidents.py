"""An incident stays reported until an operator closes it."""

from datetime import timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from tests.support.harness import build_decision_arguments
from tests.support.samples import INVALID_NAME, A, X, format_go_envelope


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
    send_remessa(agent, behaviour="ignora-filtro")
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
def test_incident_fails_the_heartbeat_until_it_is_acknowledged(agent, monitor, cause):
    name = INCIDENT_CAUSES[cause](agent)
    assert agent.run_modes("transmissao", "recepcao") == [0, 0] and monitor.list_pings()[-3:] == ["/fail"] * 3
    assert name not in monitor.get_last_body() and agent.has_open_incident(name)
    assert agent.run_decision("resolver", name, result="ciente").exit_code == 0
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


def test_replay_neither_loses_nor_reopens_an_incident(agent, proxy):
    proxy.add_fault("DELETE", "", 403)
    send_remessa(agent, behaviour="recusa")
    agent.run_mode("transmissao")
    was_closed_early = agent.run_decision("resolver", A, result="ciente").exit_code == 0
    proxy.clear_faults()
    assert agent.run_mode("transmissao").exit_code == 0
    assert agent.has_open_incident(A) is not was_closed_early


def test_outcomes_from_before_the_upgrade_open_no_incident(agent, monitor):
    agent.write_go_record(A, estado="done", situacao="revisao", concluidoEm="2026-08-18T11:00:01Z")
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "revisao"))
    agent.bucket.put_object(f"falhas/{A}", b"x")
    assert agent.run_modes("transmissao", "recepcao", "situacao") == [0, 0, 0] and not monitor.is_failing()


def test_unreadable_incident_record_still_fails_the_heartbeat(agent, monitor):
    send_remessa(agent, INVALID_NAME)
    known_paths = (agent.get_record_path(INVALID_NAME), agent.ledger_directory / "conexao.json")
    for path in set(agent.ledger_directory.rglob("*.json")).difference(known_paths):
        path.write_text("{")
    send_remessa(agent)
    assert monitor.is_failing() and agent.list_delivered_names() == [A]
