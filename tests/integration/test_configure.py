"""`configurar`, and the default config file that it writes."""

import os
import stat
import sys

import pytest

from tests.support.samples import A
from van_agent.config.loader import load_configuration
from van_agent.config.settings import AgentSettings

KEY_PAIR = ("VAN_S3_ACCESS_KEY_ID", "VAN_S3_SECRET_ACCESS_KEY")


@pytest.fixture
def default_path(agent, monkeypatch):
    """The default config file of a launcher that in-process runs take for theirs."""
    launcher = agent.root_directory / "programa" / "van-agent"
    launcher.parent.mkdir()
    launcher.touch()
    monkeypatch.setattr(sys, "argv", [str(launcher)])
    return launcher.with_name("van-agent.env")


@pytest.fixture
def load_settings(agent, monkeypatch):
    """A function that returns the Configuration of a run with these overrides."""

    def load_settings(**overrides):
        with monkeypatch.context() as context:
            context.setattr(os, "environ", agent.build_environment(**overrides))
            return load_configuration(None, AgentSettings, uses_bucket=True)

    return load_settings


def remove_saved_variables(agent):
    for name in [name for name in agent.variables if name.startswith("VAN_") and name not in KEY_PAIR]:
        del agent.variables[name]


def test_saved_file_reads_back_to_the_same_settings_from_another_directory(
    agent, default_path, load_settings, monkeypatch
):
    monkeypatch.chdir(agent.root_directory)
    agent.variables |= {
        "VAN_AGENT_STCP_LOG_DIR": os.path.join("cliente", "Log", ""),
        "VAN_AGENT_LEDGER_DIR": str(agent.root_directory / "Conta #2" / "d'água"),
        "VAN_AGENT_NAME_PATTERN": r"""^PAG_\d+ #'"\\${HOME}%X%$""",
        "VAN_AGENT_MONITOR_URL": "http://127.0.0.1:9/a?b='c'#d",
    }
    expected = load_settings()
    assert agent.run_mode("configurar").exit_code == 0
    assert load_settings().overridden_names == []
    remove_saved_variables(agent)
    monkeypatch.chdir(default_path.parent)
    actual = load_settings()
    assert expected.settings and (actual.settings, actual.storage) == (expected.settings, expected.storage)
    assert (actual.errors, actual.warnings) == ([], [])


def test_what_was_left_out_is_named_and_no_secret_is_shown(agent, default_path, monitor):
    result = agent.run_mode("configurar", HTTPS_PROXY="http://127.0.0.1:9")
    content = default_path.read_text("utf-8")
    assert result.exit_code == 0 and monitor.ping_url in content and monitor.TOKEN not in result.output
    assert all(name in result.output and name not in content for name in (*KEY_PAIR, "HTTPS_PROXY"))
    assert "VAN_AGENT_MONITOR_URL" in result.output
    assert os.name == "nt" or stat.S_IMODE(default_path.stat().st_mode) == 0o600
    assert not (monitor.requests or agent.list_client_runs() or agent.ledger_directory.exists())


def test_existing_file_is_never_overwritten(agent, default_path):
    default_path.write_bytes(b"VAN_AGENT_BATCH_SIZE=2\n")
    result = agent.run_mode("configurar")
    assert result.exit_code == 78 and str(default_path) in result.output
    assert default_path.read_bytes() == b"VAN_AGENT_BATCH_SIZE=2\n"


@pytest.mark.parametrize(
    ("name", "value"),
    [("VAN_AGENT_STCP_INI", None), ("VAN_S3_REGION", None), ("VAN_AGENT_NAME_PATTERN", "^A\nB$")],
)
def test_bad_setting_is_named_and_nothing_is_written(agent, default_path, name, value):
    result = agent.run_mode("configurar", **{name: value})
    assert result.exit_code == 78 and name in result.output
    assert os.listdir(default_path.parent) == ["van-agent"]


def test_bucket_settings_may_be_absent_with_a_warning(agent, default_path):
    result = agent.run_mode("configurar", **dict.fromkeys(agent.bucket.get_variables()))
    assert result.exit_code == 0 and "VAN_S3_BUCKET" in result.output and default_path.exists()


def test_default_file_serves_a_cycle_and_the_tasks_need_no_option(agent, default_path):
    agent.run_mode("configurar")
    remove_saved_variables(agent)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0 and agent.list_delivered_names() == [A]
    assert agent.run_mode("agendamento", "--destino", agent.root_directory).exit_code == 0
    task = (agent.root_directory / "van-agent-transmissao.xml").read_text("utf-16")
    assert sys.argv[0] in task and "--config" not in task


def test_config_option_replaces_the_default_file(agent, default_path):
    default_path.write_bytes(b"VAN_AGENT_BATCH_SIZE=0\n")
    assert agent.run_mode("transmissao").exit_code == 78
    assert agent.run_mode("transmissao", "--config", agent.write_config_file()).exit_code == 0


def test_file_in_the_working_directory_is_never_read(agent, default_path, monkeypatch):
    agent.write_config_file().rename(agent.root_directory / "van-agent.env")
    monkeypatch.chdir(agent.root_directory)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 78 and str(default_path) in result.output


def test_only_a_variable_with_another_value_overrides_the_file(agent, default_path, load_settings):
    agent.run_mode("configurar", VAN_AGENT_BATCH_SIZE=2)
    configuration = load_settings(VAN_AGENT_BATCH_SIZE=3, VAN_AGENT_STCP_RETRIES=1)
    assert configuration.overridden_names == ["VAN_AGENT_BATCH_SIZE"] and configuration.settings.batch_size == 3
