import re

import pytest

from tests.support.samples import A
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


def test_no_matching_log_fails_and_no_new_line_only_warns(agent):
    assert agent.run_mode("ensaio", GRAVAR_LOG="nao").exit_code == 78
    agent.append_log_line(2)
    result = agent.run_mode("ensaio", GRAVAR_LOG="nao")
    assert result.exit_code == 0 and "AVISO    linhas novas no log" in result.output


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
