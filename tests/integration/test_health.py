import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import INVALID_NAME, A, B, C, D, E, X


@pytest.fixture(autouse=True)
def disk_usage(monkeypatch):
    usage = SimpleNamespace(free=5 * 1024**3)
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage)
    return usage


def run_both_cycles(agent):
    assert agent.run_modes("transmissao", "recepcao") == [0, 0]


def get_failed_checks(agent, failure_exit_code=70):
    result = agent.run_mode("situacao", "--json")
    checks = [event for event in result.events if event["nivel"] not in ("ok", "info")]
    assert result.exit_code == (failure_exit_code if checks else 0) and all(event["dica"] for event in checks)
    return {event["assunto"]: f"{event['texto']} {event['dica']}" for event in checks}


def test_healthy_installation_exits_0_and_nothing_changes(agent):
    agent.enqueue_remessas(A)
    run_both_cycles(agent)
    before = agent.take_snapshot()
    assert get_failed_checks(agent) == {} and agent.take_snapshot() == before


def test_installation_that_never_ran_is_unhealthy_and_stays_untouched(agent):
    before = agent.take_snapshot()
    expected = {"último ciclo bom de transmissão", "último ciclo bom de recepção", "log de transferências"}
    assert set(get_failed_checks(agent)) == expected and agent.take_snapshot() == before


def test_stopped_agent_and_its_waiting_queue_show_and_then_clear(agent, advance_clock):
    run_both_cycles(agent)
    agent.enqueue_remessas(A)
    assert get_failed_checks(agent) == {}
    advance_clock(timedelta(hours=1))
    checks = get_failed_checks(agent)
    assert len(checks) == 3 and A in checks["fila"]
    agent.run_mode("transmissao")
    assert list(get_failed_checks(agent)) == ["último ciclo bom de recepção"]


def test_block_exits_78_without_running_the_client(agent):
    agent.run_mode("recepcao", behaviour="identidade")
    assert "000504" in get_failed_checks(agent, 78)["conexão"] and len(agent.list_client_runs()) == 1


def test_failed_connection_shows_until_one_succeeds(agent):
    run_both_cycles(agent)
    agent.run_mode("recepcao", behaviour="sem-conexao")
    assert "010060" in get_failed_checks(agent)["conexão"]
    agent.run_mode("recepcao")
    assert get_failed_checks(agent) == {}


def test_outbox_entries_intents_and_foreign_files_are_named(agent, proxy):
    proxy.add_fault("PUT", "status/", 403)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.write_go_record(C, estado="intent")
    for path in (agent.outbound_directory / B, agent.outbound_directory / C, agent.inbound_directory / X):
        path.touch()
    checks = {subject: text.split()[0] for subject, text in get_failed_checks(agent).items()}
    assert (checks["pendências"], checks["envios sem desfecho"], checks["arquivos do agente na SAÍDA"]) == (A, C, C)
    assert (checks["arquivos soltos na SAÍDA"], checks["arquivos parados na ENTRADA"]) == (B, X)
    assert re.search(f"{A} .*JÁ FOI TENTADA", agent.run_mode("situacao").output)


def test_bucket_that_does_not_exist_passes_no_check(agent):
    text = agent.run_mode("situacao", VAN_S3_BUCKET="van-test-does-not-exist").output
    assert "NoSuchBucket" in text and "OK       consultas" not in text


def test_running_cycle_is_neither_waited_for_nor_taken_for_a_fault(agent):
    run_both_cycles(agent)
    agent.enqueue_remessas(A)
    agent.start_hung_cycle("transmissao", "envio")
    assert get_failed_checks(agent) == {}


def test_403_names_the_permission(agent, proxy):
    run_both_cycles(agent)
    proxy.add_fault("HEAD", "falhas/", 403)
    assert "s3:ListBucket" in get_failed_checks(agent)["consultas ao bucket"]


def test_low_disk_shows_with_its_value(agent, disk_usage):
    run_both_cycles(agent)
    disk_usage.free = 1024**3 // 2
    assert "0,5 GiB" in get_failed_checks(agent)["disco livre (registro)"]


def test_queued_names_that_admission_would_refuse_or_hold_are_flagged_and_left_unchanged(agent, proxy):
    agent.enqueue_remessas(A)
    run_both_cycles(agent)
    agent.enqueue_remessas(INVALID_NAME, B, D)
    agent.enqueue_remessas(C, data=make_sample_content(A))
    agent.enqueue_remessas(E, data=b"")
    proxy.backdate_object(f"saida/{B}", timedelta(days=2))
    before = agent.take_snapshot()
    checks = get_failed_checks(agent)
    assert [name for name in (INVALID_NAME, B, C, D, E) if name in checks] == [INVALID_NAME, B, C, E]
    assert agent.take_snapshot() == before


@pytest.mark.parametrize(
    ("day_count", "has_retorno", "is_healthy"), [(3, False, True), (5, False, False), (5, True, True)]
)
def test_send_with_no_retorno_for_four_days_is_a_warning(agent, advance_clock, day_count, has_retorno, is_healthy):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    advance_clock(timedelta(hours=1))
    if has_retorno:
        agent.offer_retornos(X)
        agent.run_mode("recepcao")
    advance_clock(timedelta(days=day_count))
    run_both_cycles(agent)
    assert any("retorno" in subject for subject in get_failed_checks(agent)) is not is_healthy
    assert (X in agent.run_mode("situacao").output) is has_retorno


def test_low_disk_space_fails_the_heartbeat(agent, monitor, disk_usage):
    disk_usage.free = 1024**2
    agent.run_modes("transmissao", "recepcao")
    assert monitor.list_pings() == ["/fail"] * 2
