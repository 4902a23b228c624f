import errno
import os
import re

import pytest

from tests.support.http_server import Response
from tests.support.samples import A, B
from tests.support.system import list_file_names
from van_agent.system import platform


@pytest.fixture(autouse=True)
def run_unelevated(monkeypatch):
    """Wine and hosted Windows runners use an administrator's account."""
    monkeypatch.setattr(platform, "is_elevated", lambda: False)


def test_preflight_needs_no_bucket_and_can_send_nothing(agent):
    agent.enqueue_remessas(A)
    unset_variables = {name: None for name in agent.variables if name.startswith("VAN_S3_")}
    before = agent.outbound_directory.stat().st_mtime_ns
    result = agent.run_mode("ensaio", "--json", **unset_variables)
    assert result.exit_code == 0 and {event["nivel"] for event in result.events} == {"ok", "info"}
    (run,) = agent.list_client_runs()
    assert (run[4], run[8]) == ("1", "S") and not re.search(run[10], A)
    assert agent.bucket.list_keys() == [f"saida/{A}"] and agent.outbound_directory.stat().st_mtime_ns == before


def test_files_in_saida_stop_preflight_before_the_client_runs(agent):
    (agent.outbound_directory / A).write_bytes(b"x")
    result = agent.run_mode("ensaio")
    assert result.exit_code == 78 and A in result.output and "à mão" in result.output
    assert not agent.list_client_runs() and list_file_names(agent.outbound_directory) == [A]


def test_every_problem_shows_in_one_pass(agent):
    (agent.outbound_directory / A).write_bytes(b"x")
    (agent.root_directory / "cliente" / "van-agent").write_bytes(b"a file where our directory should be")
    result = agent.run_mode(
        "ensaio", VAN_AGENT_BATCH_SIZE="muitos", VAN_AGENT_STCP_INBOUND_DIR=agent.root_directory / "nenhuma"
    )
    assert result.exit_code == 78 and not agent.list_client_runs()
    problems = [line for line in result.output.splitlines() if line.startswith("CORRIJA")]
    assert len(problems) == 4
    for expected_text in ("VAN_AGENT_BATCH_SIZE", "ENTRADA", "preparo", A):
        assert any(expected_text in problem for problem in problems)


def test_probe_that_leaves_no_log_line_only_warns(agent):
    result = agent.run_mode("ensaio", GRAVAR_LOG="nao")
    assert result.exit_code == 0 and "AVISO    linhas novas no log" in result.output
    assert "VAN_AGENT_STCP_LOG_DIR" in result.output


def test_each_file_in_saida_gets_its_conferir_command(agent):
    for name in (A, B):
        (agent.outbound_directory / name).write_bytes(b"x")
    output = agent.run_mode("ensaio").output
    assert all(f"van-agent conferir --arquivo {name}" in output for name in (A, B))


@pytest.mark.parametrize("attribute", ["outbound_directory", "inbound_directory"])
def test_directory_without_delete_rights_stops_the_probe(agent, monkeypatch, attribute):
    directory = getattr(agent, attribute)

    def deny_deletion(path, access):
        if os.path.samefile(path, directory) and access != platform._FILE_ADD_FILE:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(directory))

    # The system call is replaced, since neither mode bits nor Wine's ACLs bind the account that CI uses.
    if os.name == "nt":
        monkeypatch.setattr(platform, "_check_access", deny_deletion)
    else:
        monkeypatch.setattr(os, "access", lambda path, mode: not (path == str(directory) and mode & os.W_OK))
    result = agent.run_mode("ensaio")
    (problem,) = (line for line in result.output.splitlines() if line.startswith("CORRIJA"))
    assert result.exit_code == 78 and str(directory) in problem and "excluir" in problem
    assert not agent.list_client_runs()


def test_missing_restart_only_warns(agent):
    (agent.inbound_directory / "RESTART").rename(agent.inbound_directory / "restart")
    assert "RESTART" not in agent.run_mode("ensaio").output
    (agent.inbound_directory / "restart").rmdir()
    result = agent.run_mode("ensaio")
    assert result.exit_code == 0 and str(agent.inbound_directory / "RESTART") in result.output


def test_variable_that_overrides_the_config_file_is_named_without_its_value(agent):
    config_path = agent.write_config_file(VAN_AGENT_BATCH_SIZE=1, VAN_AGENT_STCP_RETRIES=5)
    overrides = {"VAN_AGENT_BATCH_SIZE": 2, "VAN_AGENT_STCP_RETRIES": 5, "VAN_S3_SECRET_ACCESS_KEY": "outro-segredo"}
    result = agent.run_mode("ensaio", "--config", config_path, **overrides)
    assert result.exit_code == 0 and "outro-segredo" not in result.output
    assert [name for name in overrides if name in result.output] == ["VAN_AGENT_BATCH_SIZE", "VAN_S3_SECRET_ACCESS_KEY"]


@pytest.mark.parametrize(("body", "expected_level"), [(b"OK", "ok"), (b"OK (not found)", "aviso")])
def test_monitor_is_tested_without_changing_its_state(agent, monitor, skip_backoff, body, expected_level):
    monitor.respond = lambda request: Response(200, body=body)
    result = agent.run_mode("ensaio", "--json")
    assert result.exit_code == 0 and set(monitor.list_pings()) == {"/log"}
    assert [event["nivel"] for event in result.events if event["assunto"] == "monitor"] == [expected_level]


def test_lifted_block_does_not_promise_payment_under_a_pause_in_the_bucket(agent):
    agent.run_mode("recepcao", behaviour="identidade")
    agent.run_decision("pausar")
    (line,) = (line for line in agent.run_mode("ensaio").output.splitlines() if "desfeito" in line)
    assert "Se não houver pausa" in line and "van-agent situacao" in line
    assert agent.run_modes("recepcao", "transmissao") == [0, 78]


def test_unreadable_record_and_a_misspelt_variable_only_warn(agent):
    agent.get_record_path(A).write_text("{")
    result = agent.run_mode("ensaio", VAN_AGENT_BACH_SIZE=5)
    assert (
        result.exit_code == 0
        and agent.get_record_path(A).name in result.output
        and "VAN_AGENT_BACH_SIZE" in result.output
    )


def test_failed_probe_does_not_reset_the_breaker(agent):
    agent.run_mode("recepcao", behaviour="identidade")
    assert agent.run_mode("ensaio", behaviour="sem-conexao").exit_code == 78
    assert agent.run_mode("recepcao").exit_code == 78


def test_record_count_is_shown(agent):
    for index in range(37):
        agent.write_go_record(f"PAG_{index}.REM", estado="done", situacao="transmitido")
    assert any(re.search(r"\b37 ", event["texto"]) for event in agent.run_mode("ensaio", "--json").events)


def test_elevated_account_gets_a_warning(agent, monkeypatch):
    monkeypatch.setattr(platform, "is_elevated", lambda: True)
    result = agent.run_mode("ensaio", "--json")
    assert result.exit_code == 0 and [event["assunto"] for event in result.events if event["nivel"] == "aviso"] == [
        "conta"
    ]


@pytest.mark.parametrize("mode", ["ensaio", "situacao"])
@pytest.mark.parametrize(
    "mistake", [{"VAN_AGENT_NAME_PATTERN": "^PAGX_.+$"}, {"VAN_AGENT_NAME_MAX_LENGTH": 26}], ids=str
)
def test_setting_that_would_refuse_the_last_sent_name_gets_a_warning(agent, mode, mistake):
    def list_warnings(**overrides):
        events = agent.run_mode(mode, "--json", **overrides).events
        return [event for event in events if event["nivel"] == "aviso" and A in str(event)]

    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert list_warnings(**mistake) and not list_warnings()
