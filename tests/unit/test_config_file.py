"""The strict dotenv parser, and the settings' own rules."""

import re
from pathlib import Path

import pytest
from hypothesis import given, strategies

from van_agent.config.config_file import format_line, parse_config_file
from van_agent.config.settings import AgentSettings, StorageSettings
from van_agent.domain.events import ConfigurationError

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


@pytest.fixture
def parse_text(tmp_path):
    def parse_text(text, encoding="utf-8"):
        (tmp_path / "env").write_bytes(text.encode(encoding))
        return parse_config_file(tmp_path / "env")

    return parse_text


@pytest.mark.parametrize(
    "line",
    [
        r"VAN_A_DIR=C:\van\registro ç",
        r"  VAN_A_DIR = C:\van\registro ç  ",
        r"van_a_dir=C:\van\registro ç",
        r"VAN_A_DIR='C:\van\registro ç'",
        r"export VAN_A_DIR=C:\van\registro ç # comentário",
    ],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_equivalent_spellings_of_a_line(parse_text, line, encoding, newline):
    config = parse_text(f"{line}{newline}# set X=1{newline}VAN_B=", encoding)
    assert (config.values, config.errors) == ({"VAN_A_DIR": r"C:\van\registro ç"}, [])


def test_comment_may_hold_anything(parse_text):
    config = parse_text("# Configuração \0 VAN_S3_X=1 'a\nVAN_A=1 # três, VAN_S3_Y=2\n", "cp1252")
    assert (config.values, config.errors) == ({"VAN_A": "1"}, [])


def test_value_saved_as_ansi_is_an_error_that_names_its_variable(parse_text):
    config = parse_text("VAN_A=1\nVAN_AGENT_STCP_OUTBOUND_DIR=C:\\SAÍDA\n", "cp1252")
    (error,) = config.errors
    assert all(part in str(error) for part in ("linha 2", "VAN_AGENT_STCP_OUTBOUND_DIR", "UTF-8"))
    assert config.values == {"VAN_A": "1"}


@given(
    strategies.sampled_from(["VAN_AGENT_NAME_PATTERN", "VAN_AGENT_LEDGER_DIR"]),
    strategies.sampled_from(["^", "C:\\", "\\\\s", "/", "'", '"', "#"]),
    strategies.text("\\'\"# =$%{}ntçÍ日\u00a0\u2028\x85"),
)
def test_formatted_line_reads_back_as_its_value(tmp_path_factory, name, start, rest):
    path, value = tmp_path_factory.getbasetemp() / "round-trip.env", (start + rest).strip()
    path.write_bytes(f"{format_line(name, value)}\r\nVAN_B='1'\r\n".encode())
    assert parse_config_file(path).values == {name: value, "VAN_B": "1"}


@pytest.mark.parametrize("value", ["^${HOME}$", r"C:\Conta#2", "a=b=c", "https://monitor.invalid/x?a=1#b", "%TEMP%"])
def test_value_is_never_expanded_or_shortened(parse_text, value):
    assert parse_text(f"VAN_A_DIR={value}").values == {"VAN_A_DIR": value}


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        (r'VAN_A="C:\van\segredo"', "aspas"),
        (r'VAN_A="\\servidor\segredo"', "aspas"),
        ("VAN_A: segredo", "NOME=valor"),
        ("segredo", "NOME=valor"),
        ("VAN_A='segredo", "NOME=valor"),
        ("VAN_B=segredo", "já foi definida"),
        (r"VAN_A_DIR=D:\Conta #2\segredo", "#"),
        (r"VAN_A_DIR=D:\segredo #2", "#"),
        (r"VAN_A_EXE=D:\Conta # dois\segredo.exe", "#"),
        ("VAN_A=1 VAN_S3_SECRET_ACCESS_KEY=segredo", "linha"),
        ("VAN_A='1' VAN_S3_SECRET_ACCESS_KEY=segredo", "linha"),
    ],
)
def test_ambiguous_line_is_located_and_not_repeated(parse_text, line, expected_text):
    config = parse_text(f"VAN_B=1\n\n{line}\n")
    (error,) = config.errors
    message = f"{error} {error.hint}"
    assert "linha 3" in message and expected_text in message and "segredo" not in message
    assert config.values == {"VAN_B": "1"}


@pytest.mark.parametrize(
    ("data", "expected_text"),
    [
        (None, "não foi possível ler"),
        ("VAN_A=ç".encode("utf-16"), "UTF-8"),
        ("# ç\nVAN_A=1".encode("utf-16"), "UTF-8"),
        (b"#" * 300_000, "256 KiB"),
        (b"@echo off\r\nrem configura\x87\xc6o\r\nset VAN_A=1", "set"),
    ],
    ids=["missing", "utf-16", "utf-16-comment", "oversized", "cp850-script"],
)
def test_unusable_file_is_refused_with_its_cause(tmp_path, data, expected_text):
    if data:
        (tmp_path / "env").write_bytes(data)
    with pytest.raises(ConfigurationError, match=expected_text):
        parse_config_file(tmp_path / "env")


@pytest.mark.parametrize(
    ("endpoint", "force_path_style", "expected"),
    [
        (None, None, False),
        ("http://localhost:9", None, True),
        ("http://localhost:9", "false", False),
        (None, "1", True),
    ],
)
def test_path_style_follows_the_endpoint_unless_forced(endpoint, force_path_style, expected):
    settings = StorageSettings(bucket="b", region="r", endpoint=endpoint, force_path_style=force_path_style)
    assert settings.uses_path_style is expected


@pytest.mark.parametrize("file_name", ["settings.md", "van-agent.env.example"])
def test_docs_list_exactly_the_variables_that_exist(file_name):
    classes = AgentSettings, StorageSettings
    expected = {model_class.get_variable_name(field) for model_class in classes for field in model_class.model_fields}
    assert (
        set(re.findall(r"VAN_(?:AGENT|S3)_[A-Z_]*[A-Z]", (DOCS_DIRECTORY / file_name).read_text("utf-8"))) == expected
    )


def test_example_file_has_no_line_that_would_be_refused():
    config = parse_config_file(DOCS_DIRECTORY / "van-agent.env.example")
    assert not config.errors and "VAN_AGENT_NAME_PATTERN" in config.values
