"""The incidents for a retorno that did not arrive."""

import json
import os
from datetime import timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from tests.support.samples import CORRELATED, A, B, C, X, Y
from tests.support.system import compute_sha256
from van_agent.ledger.repository import HashedRepository
from van_agent.system import clock


def list_incidents(agent, kind):
    keys = agent.bucket.list_keys("processados/_van-agent/ocorrencias/")
    return [json.loads(agent.bucket.get_object(key)) for key in keys if f"/{kind}." in key and key.endswith(".aberta")]


def list_overdue_names(agent):
    return sorted(incident["arquivo"] for incident in list_incidents(agent, "sem-retorno"))


def write_send(agent, name, *, hours_ago, status="transmitido"):
    timestamp = clock.format_iso(clock.get_now() - timedelta(hours=hours_ago))
    agent.write_go_record(name, estado="done", situacao=status, registradoEm=timestamp, concluidoEm=timestamp)
    os.utime(agent.get_record_path(name), (clock.get_now().timestamp(),) * 2)


def write_reception(agent, name, *, hours_ago):
    timestamp = clock.format_iso(clock.get_now() - timedelta(hours=hours_ago))
    record = {"sha256": compute_sha256(name.encode()), "arquivo": name, "estado": "done", "chave": f"retorno/{name}"}
    path = agent.get_record_path(name, "recepcao")
    path.write_text(json.dumps(record | {"registradoEm": timestamp}))
    return path


@pytest.mark.parametrize(("code", "remedy"), [(412, "RESTART"), (413, "RESTART"), (1104, "limite de tamanho")])
def test_refused_reception_fails_only_the_cycle_that_opens_its_incident(agent, advance_clock, code, remedy):
    agent.offer_retornos(X, Y)
    refusal = {"RECUSAR_RETORNOS": X, "CODIGO_DA_RECUSA_DE_RETORNO": code}
    result = agent.run_mode("recepcao", **refusal)
    assert result.exit_code == 70 and all(text in result.output for text in (X, f"{code:06}", remedy))
    advance_clock(timedelta(seconds=2))
    result = agent.run_mode("recepcao", **refusal)
    assert result.exit_code == 0 and X in result.output and agent.get_provenance() == {Y: CORRELATED}
    (incident,) = list_incidents(agent, "retorno-recusado")
    assert incident["arquivo"] == X and f"{code:06}" in incident["detalhe"] and remedy in incident["detalhe"]


def test_each_code_and_day_has_its_own_incident(agent):
    agent.run_mode("recepcao")
    for code, days in ((412, 0), (412, 0), (413, 0), (412, 1)):
        timestamp = clock.convert_to_local(clock.get_now()).replace(hour=23, minute=59, second=59) + timedelta(days)
        agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}", result_code=code, timestamp=timestamp)
    assert agent.run_modes("recepcao", "recepcao") == [70, 0]
    assert len(list_incidents(agent, "retorno-recusado")) == 3


def test_refusal_followed_by_a_success_opens_nothing(agent):
    agent.run_mode("recepcao")
    agent.offer_retornos(X)
    agent.run_client_manually(RECUSAR_RETORNOS=X)
    assert agent.run_mode("recepcao").exit_code == 0 and not list_incidents(agent, "retorno-recusado")
    assert [line[14:18] for line in agent.list_envelopes()[0]["logTransferencia"]] == ["0006", "0007"]


def test_refusal_that_was_read_before_a_kill_is_still_reported(agent):
    agent.run_mode("recepcao")
    agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}", result_code=412)
    agent.kill_in_phase("recepcao", "conexao")
    assert agent.run_mode("recepcao").exit_code == 70 and len(list_incidents(agent, "retorno-recusado")) == 1


def test_oldest_send_with_no_later_retorno_opens_one_incident(agent, proxy):
    write_send(agent, "PAG_ANSWERED.REM", hours_ago=300)
    write_reception(agent, X, hours_ago=200)
    write_send(agent, C, hours_ago=150, status="falha")
    write_send(agent, B, hours_ago=120)
    write_send(agent, A, hours_ago=100)
    result = agent.run_mode("recepcao")
    assert result.exit_code == 0 and B in result.output and list_overdue_names(agent) == [B]
    proxy.requests.clear()
    assert B not in agent.run_mode("recepcao").output and not proxy.list_requests("PUT")


def test_retorno_of_this_cycle_answers_an_overdue_send(agent):
    write_send(agent, A, hours_ago=100)
    agent.offer_retornos(X)
    assert agent.run_modes("recepcao", "recepcao") == [0, 0] and not list_overdue_names(agent)


def test_each_silence_after_our_own_send_has_its_incident(agent, advance_clock):
    agent.enqueue_remessas(A)
    agent.run_modes("transmissao", "recepcao")
    advance_clock(timedelta(hours=97))
    agent.run_mode("recepcao")
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    assert list_overdue_names(agent) == [A]
    advance_clock(timedelta(hours=98))
    write_send(agent, B, hours_ago=97)
    agent.run_mode("recepcao")
    assert list_overdue_names(agent) == [A, B]


def test_copied_ledger_opens_no_false_incident(agent):
    write_send(agent, A, hours_ago=200)
    newest_path = write_reception(agent, X, hours_ago=100)
    os.utime(newest_path, (clock.get_now().timestamp() - 60,) * 2)
    for index in range(30):
        write_reception(agent, f"{index}.RET", hours_ago=300)
    assert agent.run_mode("recepcao").exit_code == 0 and not list_overdue_names(agent)


def test_large_ledger_is_searched_only_when_a_send_can_be_overdue(agent, advance_clock, monkeypatch):
    for index in range(60):
        write_reception(agent, f"{index}.RET", hours_ago=300)
    write_send(agent, A, hours_ago=94)
    agent.run_mode("recepcao")
    advance_clock(timedelta(hours=1))
    with monkeypatch.context() as patch:
        patch.delattr(HashedRepository, "_scan_records")
        assert agent.run_mode("recepcao").exit_code == 0 and not list_overdue_names(agent)
    advance_clock(timedelta(hours=1))
    assert agent.run_mode("recepcao").exit_code == 0 and list_overdue_names(agent) == [A]
