import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from stcp_encenado.sandbox.environment import find_executable
from tests.support.samples import A, B, X
from tests.support.system import list_file_names

# Each log line is compared as (operation, result code).
SUCCESSFUL_SEND = [(2, 0), (4, 0), (5, 0), (3, 0)]
RESET_SEND = [(2, 0), (4, 0), (5, 10054), (3, 10054)]


def run_client(agent, *options, **overrides):
    command = [find_executable("stcp-encenado"), agent.ini_path, "-p", "P", *options]
    environment = agent.build_environment(PYTHONUTF8=1, **overrides)
    process = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    assert "NADA é transmitido" in process.stderr and "Traceback" not in process.stderr
    return process


def send_remessa(agent, **overrides):
    (agent.outbound_directory / A).touch()
    return run_client(agent, "-m", "S", **overrides)


def read_log(agent, pattern="*.log.txt"):
    paths = sorted(agent.log_directory.glob(pattern))
    lines = [line for path in paths for line in path.read_bytes().splitlines(keepends=True)]
    assert all(len(line) == 484 and line.endswith(b"\r\n") for line in lines)
    return [(int(line[14:18]), int(line[80:86])) for line in lines]


def read_result_code(agent):
    path = agent.ini_path.parent / "CLCP.ERR.TXT"
    return int(path.read_text()) if path.exists() else None


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("CONFIRMO", None),
        ("CONFIRMO", "sim"),
        ("LOG_PATH", None),
        ("BACKUP_DIR", None),
        ("APLICAR_A", "("),
        ("COMPORTAMENTO", "outro"),
        ("PARAR_LOG_APOS", "-1"),
        ("TROCAR_LOG_APOS", "0"),
        ("SOBREPOR", "true"),
    ],
)
def test_invalid_variable_is_named_and_nothing_is_sent(agent, variable, value):
    process = send_remessa(agent, **{variable: value})
    assert process.returncode == 78 and f"STCP_ENCENADO_{variable}" in process.stderr
    assert list_file_names(agent.outbound_directory) == [A] and not read_log(agent)


@pytest.mark.parametrize(
    ("behaviour", "exit_code", "result_code", "expected_log", "delivery_count", "location"),
    [
        ("sucesso", 0, 0, SUCCESSFUL_SEND, 1, "backup"),
        ("recusa", 1, 401, [(2, 0), (4, 0), (5, 401), (3, 0)], 0, "outbound"),
        ("sumico", 0, 0, SUCCESSFUL_SEND, 1, None),
        ("backup-falha", 1, 13, SUCCESSFUL_SEND, 1, "outbound"),
        ("queda", 1, 10054, RESET_SEND, 0, "outbound"),
        ("resposta-perdida", 1, 10054, RESET_SEND, 1, "outbound"),
        ("retransmissao", 0, 0, RESET_SEND + SUCCESSFUL_SEND, 2, "backup"),
        ("identidade", 1, 504, [(2, 504)], 0, "outbound"),
        ("sem-conexao", 1, 10060, [(2, 10060)], 0, "outbound"),
        ("falha-de-execucao", 70, None, [], 0, "outbound"),
        ("falha-ao-iniciar", 3, None, [], 0, "outbound"),
        ("saida-silenciosa", 0, None, [], 0, "outbound"),
    ],
)
def test_behaviour_effects(agent, behaviour, exit_code, result_code, expected_log, delivery_count, location):
    assert send_remessa(agent, behaviour=behaviour).returncode == exit_code
    assert (read_log(agent), read_result_code(agent)) == (expected_log, result_code)
    assert agent.list_delivered_names() == [A] * delivery_count
    assert list_file_names(agent.outbound_directory) == ([A] if location == "outbound" else [])
    backup_names = [re.sub(r"\.\d{17}$", ".TIMESTAMP", name) for name in list_file_names(agent.backup_directory)]
    assert backup_names == ([f"{A}.TIMESTAMP"] if location == "backup" else [])


def test_startup_failure_prints_its_text(agent):
    process = send_remessa(agent, behaviour="falha-ao-iniciar", MENSAGEM_AO_INICIAR="DLL não encontrada")
    assert "DLL não encontrada" in process.stderr


def test_behaviour_applies_only_to_matching_names(agent):
    (agent.outbound_directory / B).touch()
    assert send_remessa(agent, behaviour="recusa", APLICAR_A=re.escape(A)).returncode == 1
    assert agent.list_delivered_names() == [B]


def test_filter_selects_files_and_its_absence_selects_all(agent):
    for name in (A, B):
        (agent.outbound_directory / name).touch()
    run_client(agent, "-m", "S", "-f", f"^{B}$")
    run_client(agent, "-m", "B")
    assert agent.list_delivered_names() == [B, A]


def test_failed_first_attempt_precedes_a_successful_one(agent):
    assert send_remessa(agent, CODIGO_DA_PRIMEIRA_TENTATIVA=10061).returncode == 0
    assert (read_log(agent), read_result_code(agent)) == ([(2, 10061), *SUCCESSFUL_SEND], 0)


def test_send_connection_code_does_not_affect_probes_or_receptions(agent):
    variables = {"CODIGO_AO_CONECTAR_PARA_ENVIAR": 508}
    assert send_remessa(agent, **variables).returncode == 1
    assert run_client(agent, "-m", "S", "-f", "^$", **variables).returncode == 0
    assert run_client(agent, "-m", "R", **variables).returncode == 0
    assert read_log(agent) == [(2, 508), (2, 0), (3, 0), (2, 0), (3, 0)] and not agent.list_delivered_names()


def test_log_stops_and_the_transfer_continues(agent):
    assert send_remessa(agent, PARAR_LOG_APOS=1).returncode == 0
    assert read_log(agent) == [(2, 0)] and agent.list_delivered_names() == [A]


@pytest.mark.parametrize(
    ("replacement", "expected_log", "expected_rotated_log"),
    [
        ("rotacao", [(5, 0), (3, 0)], [(3, 509), (2, 0), (4, 0)]),
        ("truncamento", [(5, 0), (3, 0)], []),
        ("mesmo-tamanho", [(3, 0)] * 3 + [(5, 0), (3, 0)], []),
    ],
)
def test_log_is_replaced_during_the_run(agent, replacement, expected_log, expected_rotated_log):
    # No {data} in the name, so that the test can cross midnight.
    agent.log_path_template = str(agent.log_directory / "20260818.log.txt")
    agent.append_log_line(Operation.CONNECTION_END, result_code=509)
    send_remessa(agent, LOG_PATH=agent.log_path_template, TROCAR_LOG_APOS=2, TROCA_DO_LOG=replacement)
    assert (read_log(agent), read_log(agent, "*.1")) == (expected_log, expected_rotated_log)


def test_retorno_is_delivered_once(agent):
    agent.offer_retornos(X)
    run_client(agent, "-m", "R")
    (agent.inbound_directory / X).unlink()
    run_client(agent, "-m", "R")
    assert not list_file_names(agent.inbound_directory)
    assert list_file_names(agent.mailbox_directory / "entregues") == [X]
    assert read_log(agent) == [(2, 0), (6, 0), (7, 0), (3, 0), (2, 0), (3, 0)]


@pytest.mark.parametrize(("overwrite", "expected_data"), [("nao", b"earlier"), ("sim", b"later")])
def test_inbound_file_is_overwritten_only_with_the_option(agent, overwrite, expected_data):
    (agent.inbound_directory / X).write_bytes(b"earlier")
    agent.offer_retornos(X, data=b"later")
    run_client(agent, "-m", "R", SOBREPOR=overwrite)
    assert (agent.inbound_directory / X).read_bytes() == expected_data


def test_second_connection_is_refused(agent):
    agent.start_hung_cycle("recepcao", "conexao")
    assert run_client(agent, "-m", "R").returncode == 1 and read_log(agent) == [(2, 508)]


def test_restart_stamp_has_the_senders_date_and_a_counter(agent):
    agent.offer_retornos(X)
    run_client(agent, "-m", "R", behaviour="queda")
    [name] = list_file_names(agent.inbound_directory / "RESTART")
    stamp = name.removeprefix(f"{X}.")
    assert stamp[14:] == "0001"
    assert datetime.strptime(stamp[:14], "%Y%m%d%H%M%S").astimezone() < datetime.now(UTC) - timedelta(weeks=2)


@pytest.mark.parametrize(
    ("variables", "suffix_pattern"),
    [
        ({"DIGITOS_DO_CARIMBO": 18}, r"\.\d{14}0001"),
        ({"DIGITOS_DO_CARIMBO": 14, "SEPARADOR_DO_CARIMBO": "_"}, r"_\d{14}"),
    ],
)
def test_backup_stamp_variants(agent, variables, suffix_pattern):
    send_remessa(agent, **variables)
    [name] = list_file_names(agent.backup_directory)
    assert re.fullmatch(re.escape(A) + suffix_pattern, name)


def test_refused_retorno_shows_only_on_its_end_line(agent):
    agent.offer_retornos(X)
    assert run_client(agent, "-m", "R", RECUSAR_RETORNOS=".", CODIGO_DA_RECUSA_DE_RETORNO=1104).returncode == 0
    assert (read_log(agent), read_result_code(agent)) == ([(2, 0), (6, 0), (7, 1104), (3, 0)], 0)
    assert not list_file_names(agent.inbound_directory) and list_file_names(agent.mailbox_directory) == [X]


@pytest.mark.parametrize(
    ("variables", "exit_code", "result_code", "expected_log"),
    [
        ({"SONDA": "silenciosa"}, 0, None, []),
        ({"CODIGO_DA_SONDA": 2}, 1, 2, [(2, 0), (3, 0)]),
        ({"CODIGO_AO_CONECTAR_NA_SONDA": 502}, 1, 502, [(2, 502)]),
    ],
)
def test_probe_fault_affects_no_send(agent, variables, exit_code, result_code, expected_log):
    assert run_client(agent, "-m", "S", "-f", "^$", **variables).returncode == exit_code
    assert (read_log(agent), read_result_code(agent)) == (expected_log, result_code)
    assert send_remessa(agent, **variables).returncode == 0
    assert read_log(agent) == expected_log + SUCCESSFUL_SEND


@pytest.mark.parametrize(
    "variables", [{"behaviour": "travado"}, {"behaviour": "identidade", "GRAVAR_LOG": "nao", "SONDA": "sem-falha"}]
)
def test_send_fault_affects_no_probe(agent, variables):
    assert run_client(agent, "-m", "S", "-f", "^$", **variables).returncode == 0
    assert read_log(agent) == [(2, 0), (3, 0)]
