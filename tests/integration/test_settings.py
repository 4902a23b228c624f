import contextlib
import os

import pytest

from tests.support.samples import A

BAD_VALUES = {
    "VAN_AGENT_LEDGER_DIR": [None, "registro", '"aspas"'],
    "VAN_AGENT_NAME_PATTERN": ["PAG_.*", "^($", "^[[:digit:]]+$"],
    "VAN_AGENT_NAME_MAX_LENGTH": ["-1", "1.000"],
    "VAN_AGENT_STCP_EXE": ["nenhum.exe"],
    "VAN_AGENT_STCP_PROFILE": ["-f"],
    "VAN_AGENT_STCP_LOG_DIR": ["nenhuma"],
    "VAN_AGENT_STCP_TIMEOUT_SECONDS": ["0", "15m"],
    "VAN_AGENT_BATCH_SIZE": ["0"],
    "VAN_AGENT_MONITOR_URL": ["ftp://segredo-do-monitor", "http://127.0.0.1:porta/segredo-do-monitor"],
    "VAN_AGENT_MAX_QUEUE_AGE_SECONDS": ["-1", "24h"],
    "VAN_S3_CA_BUNDLE": ["nenhum.pem"],
    "VAN_S3_BUCKET": ["", "s3://balde"],
    "VAN_S3_REGION": [None],
    "VAN_S3_ACCESS_KEY_ID": [None],
    "VAN_S3_FORCE_PATH_STYLE": ["talvez"],
    "VAN_S3_PREFIX_FAILED": ["/falhas", "saida/falhas", "processados"],
}


@pytest.mark.parametrize("value_index", range(3))
def test_all_problems_are_named_together_before_anything_is_touched(agent, value_index):
    agent.enqueue_remessas(A)
    before, bad_values = (
        agent.take_snapshot(),
        {name: values[value_index % len(values)] for name, values in BAD_VALUES.items()},
    )
    result = agent.run_mode("transmissao", **bad_values)
    assert result.exit_code == 78 and [name for name in bad_values if name not in result.output] == []
    assert agent.take_snapshot() == before and "segredo-do-monitor" not in result.output


@pytest.mark.parametrize(
    ("variable", "expected_text"),
    [
        ("VAN_AGENT_STCP_EXE", "o arquivo {path} não existe"),
        ("VAN_AGENT_STCP_LOG_DIR", "a pasta {path} não existe"),
        ("VAN_AGENT_STCP_PROFILE", '"-a/b" não serve; use o nome do perfil'),
        ("VAN_AGENT_STCP_TRANSFER_LOG_GLOB", '"-a/b" não serve; use só o nome'),
        ("VAN_S3_BUCKET", '"-a/b" não serve; use só o nome do bucket'),
        ("VAN_S3_REGION", '"-a/b" não serve; use um nome de região'),
    ],
)
def test_invalid_value_is_quoted_with_its_remedy(agent, variable, expected_text):
    output = agent.run_mode("transmissao", **{variable: "-a/b"}).output
    assert f"{variable}: {expected_text.format(path=os.path.abspath('-a/b'))}" in output


def test_key_id_without_its_secret_names_the_secret(agent):
    assert "falta VAN_S3_SECRET_ACCESS_KEY" in agent.run_mode("transmissao", VAN_S3_SECRET_ACCESS_KEY=None).output


def test_directories_that_must_differ_are_compared_as_directories(agent):
    result = agent.run_mode(
        "recepcao",
        VAN_AGENT_STCP_BACKUP_DIR=agent.backup_directory / "..",
        VAN_AGENT_STCP_RECEIVED_DIR=agent.inbound_directory,
    )
    assert result.exit_code == 78 and result.output.count("é a mesma pasta") == 2


def test_only_reception_needs_its_directories(agent):
    unset_variables = {"VAN_AGENT_STCP_INBOUND_DIR": None, "VAN_AGENT_STCP_RECEIVED_DIR": None}
    assert (
        agent.run_mode("transmissao", **unset_variables).exit_code,
        agent.run_mode("recepcao", **unset_variables).exit_code,
    ) == (0, 78)


def test_script_is_refused_as_the_client(agent):
    (agent.root_directory / "cliente.BAT").touch()
    assert "cmd.exe" in agent.run_mode("ensaio", VAN_AGENT_STCP_EXE=agent.root_directory / "cliente.BAT").output


def test_file_from_notepad_works_and_the_environment_wins_unless_blank(agent):
    path = agent.write_config_file()
    agent.enqueue_remessas(A)
    assert (
        agent.run_mode("transmissao", "--config", path, VAN_AGENT_STCP_RETRIES=" 2 ", VAN_S3_BUCKET=" ").exit_code == 0
    )
    assert agent.list_run_options("-r") == ["2"]


@pytest.mark.parametrize("mode", ["ensaio", "transmissao"])
def test_nothing_is_written_into_saida_when_the_ledger_is_pointed_at_it(agent, mode):
    before = agent.outbound_directory.stat().st_mtime_ns
    assert (
        agent.run_mode(mode, VAN_AGENT_LEDGER_DIR=agent.outbound_directory).exit_code == 78
        and agent.outbound_directory.stat().st_mtime_ns == before
    )


def assert_refused_untouched(agent, config_path, expected_text, **overrides):
    """Run a reception from the installation's directory, where a misread relative path would show."""
    before = agent.take_snapshot()
    with contextlib.chdir(agent.root_directory):
        result = agent.run_mode("recepcao", "--config", config_path, "--json", **overrides)
    assert result.exit_code == 78 and expected_text in str(result.events) and agent.take_snapshot() == before
    return [event for event in result.events if event["nivel"] != "info"]


@pytest.mark.parametrize("variable", ["VAN_AGENT_LEDGER_DIR", "VAN_AGENT_STCP_RECEIVED_DIR"])
@pytest.mark.parametrize(
    "value",
    [
        "relativa",
        r"%ProgramData%\van-agent",
        "\u201c{root}/nova\u201d",
        "~/nova",
        "{root}/Conta #2/nova",
        "{root}/Conta # nova",
    ],
)
def test_created_directory_is_never_misread(agent, variable, value):
    config_path = agent.write_config_file(**{variable: value.format(root=agent.root_directory)})
    assert len(assert_refused_untouched(agent, config_path, variable)) == 1


@pytest.mark.parametrize(
    ("line_format", "expected_text"),
    [("set {}={}", "set"), ('SET "{}={}"', "SET"), ('$env:{} = "{}"', "$env:"), ("$Env:{}='{}'", "$Env:")],
)
def test_script_given_as_the_config_file_gets_one_error(agent, line_format, expected_text):
    config_path = agent.write_config_file("@echo off", "van-agent.exe -modo transmissao", line_format=line_format)
    assert len(assert_refused_untouched(agent, config_path, expected_text)) == 1


@pytest.mark.parametrize("separator", [" ", "\t", ";", " & ", ""], ids=repr)
@pytest.mark.parametrize("variable", ["VAN_S3_REGION", "VAN_AGENT_STCP_LOG_DIR", "VAN_AGENT_STCP_PROFILE"])
def test_two_variables_on_one_line_are_refused_without_showing_the_secret(agent, variable, separator):
    secret = agent.bucket.server.secret_access_key
    agent.ledger_directory.mkdir()
    joined_value = f"{agent.variables[variable]}{separator}VAN_S3_SECRET_ACCESS_KEY={secret}"
    config_path = agent.write_config_file(**{variable: joined_value, "VAN_S3_SECRET_ACCESS_KEY": None})
    result = agent.run_mode("transmissao", "--config", config_path)
    assert result.exit_code == 78 and "linha" in result.output
    assert not any(secret.encode() in path.read_bytes() for path in agent.ledger_directory.glob("diario/*"))


def test_quoted_path_may_hold_a_hash_sign(agent):
    ledger_directory = agent.root_directory / "Conta #2" / "registro"
    config_path = agent.write_config_file(VAN_AGENT_LEDGER_DIR=f"'{ledger_directory}'")
    assert agent.run_mode("recepcao", "--config", config_path).exit_code == 0 and ledger_directory.is_dir()


@pytest.mark.parametrize("name", ["AWS_CA_BUNDLE", "HTTPS_PROXY", "VAN_AGENT_BACH_SIZE", "LEDGER_DIR"])
def test_unknown_name_in_the_config_file_gets_a_warning_without_its_value(agent, name):
    result = agent.run_mode("transmissao", "--config", agent.write_config_file(f"{name}=valor-secreto"), "--json")
    assert result.exit_code == 0 and "valor-secreto" not in result.output
    assert [event["nivel"] for event in result.events if name in str(event)] == ["aviso"]


def test_missing_settings_suggest_the_config_option(agent):
    agent.write_config_file()
    assert "--config" in agent.run_mode("transmissao").output


def test_no_settings_at_all_ask_only_for_the_bucket_and_say_why(laptop):
    result = laptop.run_mode("situacao", **dict.fromkeys(laptop.variables))
    assert result.exit_code == 78 and result.output.count("é obrigatória") == 2
    assert all(part in result.output for part in ("VAN_S3_BUCKET", "VAN_S3_REGION", "só o bucket", "--config"))


@pytest.mark.parametrize("arguments", [["situacao"], ["pausar", "--motivo=m"]], ids=" ".join)
def test_one_machine_variable_ends_bucket_only_and_is_named_as_the_cause(laptop, arguments):
    result = laptop.run_mode(*arguments, VAN_AGENT_STCP_RETRIES=3)
    assert result.exit_code == 78 and "VAN_AGENT_LEDGER_DIR: é obrigatória" in result.output
    assert "porque define VAN_AGENT_STCP_RETRIES" in result.output and not laptop.bucket.list_keys()
