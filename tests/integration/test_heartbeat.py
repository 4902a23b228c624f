"""The heartbeat, which follows the healthchecks.io convention."""

import platform
import re
import threading
from datetime import timedelta

import pytest

from tests.support.fault_proxy import Fault
from tests.support.harness import build_decision_arguments
from tests.support.http_server import Response
from tests.support.samples import INVALID_NAME, OPERATOR_REASON, A, B, C, X
from tests.support.system import WAIT_TIMEOUT_SECONDS, wait_until
from van_agent.output import heartbeat


def test_only_cycles_set_the_state_and_preflight_logs(agent, monitor):
    agent.enqueue_remessas(A)
    agent.run_modes("transmissao", "recepcao", "ensaio", "situacao")
    assert monitor.list_pings() == ["", "", "/log"] and {request.method for request in monitor.requests} == {"POST"}


def test_errors_bad_settings_and_a_block_ping_fail(agent, monitor):
    assert agent.run_mode("recepcao", behaviour="sem-conexao").exit_code == 70
    assert agent.run_mode("recepcao", VAN_S3_BUCKET=None).exit_code == 78
    assert agent.run_mode("recepcao", behaviour="identidade").exit_code == 78
    assert monitor.list_pings() == ["/fail"] * 3


def test_reception_pings_fail_while_transmission_alone_is_blocked(agent, monitor):
    agent.enqueue_remessas(A, B, C)
    agent.run_mode("transmissao", behaviour="recusa")
    assert agent.run_mode("resolver", "--todos", *build_decision_arguments(result="ciente")).exit_code == 0
    assert agent.run_mode("recepcao").exit_code == 0 and monitor.is_failing()


def test_body_says_what_to_do_and_holds_nothing_private(agent, proxy, monitor):
    agent.enqueue_remessas(A, B, INVALID_NAME)
    agent.get_record_path(B).write_text("{")
    agent.run_mode("transmissao", behaviour="sumico")
    agent.run_decision("pausar")
    agent.run_mode("transmissao")
    agent.run_mode("recepcao", behaviour="falha-ao-iniciar", MENSAGEM_AO_INICIAR=X)
    agent.run_mode("recepcao", VAN_AGENT_STCP_LOG_DIR=agent.root_directory / "nenhuma")

    agent.run_mode("recepcao", VAN_AGENT_STCP_EXE=agent.ini_path)
    (agent.ledger_directory / "conexao.json").write_text("{")
    agent.run_mode("recepcao")
    proxy.add_fault("*", "", 403)
    agent.run_modes("transmissao", "recepcao")

    bodies = [request.body.decode() for request in monitor.requests]
    assert all(text in bodies[0] for text in (platform.node(), "transmissao", "revis", "falha", "van-agent situacao"))
    for text in ("PAG_", INVALID_NAME, OPERATOR_REASON, agent.root_directory.name, "EXEMPLO", monitor.TOKEN):
        assert text not in "".join(bodies)
    assert agent.bucket.name not in "".join(bodies) and "o bucket negou o acesso" in bodies[-1]


def test_bank_outage_fails_both_cycles_with_its_code_and_neither_latches(agent, monitor):
    assert agent.run_modes(*("recepcao", "transmissao") * 2, behaviour="sem-conexao") == [70, 0] * 2
    assert all("010060" in request.body.decode() for request in monitor.requests)
    assert "bucket" not in monitor.get_last_body()
    assert [entry.get("causas") for entry in agent.read_journal() if entry["evento"] == "fim"][-1] is None
    agent.run_modes("transmissao", "recepcao", "transmissao")
    assert monitor.list_pings() == ["/fail"] * 5 + [""] * 2


def test_block_keeps_the_code_of_its_cause(agent, monitor):
    agent.run_mode("recepcao", behaviour="identidade")
    agent.run_modes("recepcao", "transmissao")
    assert "000504 (senha incorreta)" in monitor.get_last_body()


@pytest.mark.usefixtures("skip_backoff")
def test_bucket_that_failed_the_cycle_is_not_asked_again(agent, proxy, monitor):
    proxy.add_fault("*", "", Fault.LOST_REQUEST)
    agent.run_mode("transmissao")
    assert not [request for request in proxy.requests if "ocorrencias" in request.path]
    assert agent.run_mode("recepcao").exit_code == 0 and monitor.list_pings() == ["/fail"] * 2
    assert all("Causa: o bucket está inacessível" in request.body.decode() for request in monitor.requests)


@pytest.mark.parametrize(
    ("silence", "is_failing"),
    [
        (timedelta(minutes=14), False),
        (timedelta(minutes=16), True),
        (timedelta(days=6), True),
        (timedelta(days=8), False),
    ],
)
def test_other_cycle_that_stopped_running_fails_the_heartbeat(agent, monitor, advance_clock, silence, is_failing):
    agent.run_mode("recepcao")
    advance_clock(silence)
    assert agent.run_mode("transmissao").exit_code == 0 and monitor.is_failing() is is_failing
    assert ("recepção não roda" in monitor.get_last_body()) is is_failing


@pytest.mark.parametrize("offset", [timedelta(minutes=5), timedelta(days=1), timedelta(days=400)])
def test_entry_dated_in_the_future_hides_no_failure(agent, monitor, advance_clock, offset):
    agent.run_mode("recepcao", behaviour="sem-conexao")
    advance_clock(offset)
    agent.run_mode("recepcao")
    advance_clock(-offset)
    agent.run_mode("transmissao")
    assert monitor.is_failing() and "AVISO    último ciclo bom de recepção" in agent.run_mode("situacao").output


def test_cycle_that_is_always_killed_fails_the_heartbeat(agent, monitor):
    for _ in range(2):
        agent.kill_in_phase("recepcao", "conexao")
    agent.run_mode("transmissao")
    assert monitor.is_failing() and "interrompido" in monitor.get_last_body()


@pytest.mark.usefixtures("skip_backoff")
@pytest.mark.parametrize("status", [200, 301, 302, 307])
def test_ping_that_was_not_recorded_is_a_warning(agent, monitor, http_server, status):
    monitor.respond = lambda request: Response(status, b"OK (not found)", {"location": http_server.url})
    assert re.search("AVISO +monitor: .*não registrou", agent.run_mode("transmissao").output)
    assert len(monitor.requests) == 3 and not http_server.requests


def test_fail_goes_before_the_query(agent, monitor):
    agent.run_mode("transmissao", VAN_AGENT_MONITOR_URL=f"{monitor.ping_url}/?a=1", VAN_S3_BUCKET=None)
    assert monitor.list_pings() == ["/fail?a=1"]


@pytest.mark.usefixtures("skip_backoff")
@pytest.mark.parametrize("mode", ["transmissao", "ensaio"])
@pytest.mark.parametrize("failure", ["error", "disconnection", "timeout"])
def test_failing_monitor_is_tried_three_times_and_its_url_is_never_shown(agent, monitor, monkeypatch, failure, mode):
    is_finished = threading.Event()
    monitor.respond = {
        "error": lambda request: Response(500),
        "disconnection": lambda request: None,
        "timeout": lambda request: is_finished.wait(WAIT_TIMEOUT_SECONDS) and None,
    }[failure]
    if failure == "timeout":
        monkeypatch.setattr(heartbeat, "TIMEOUT_SECONDS", 0.2)
    result = agent.run_mode(mode)
    is_finished.set()
    assert result.exit_code == 0 and re.search("AVISO +monitor", result.output)
    assert wait_until(lambda: len(monitor.requests) >= 3) and len(monitor.requests) == 3
    assert all(secret not in result.output + str(agent.read_journal()) for secret in (monitor.TOKEN, monitor.url))


def test_unusable_config_file_pings_fail(agent, monitor):
    assert agent.run_mode("transmissao", "--config", agent.root_directory / "nenhum.env").exit_code == 78
    assert monitor.list_pings() == ["/fail"]
