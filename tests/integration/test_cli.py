import json
import os
import signal
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest

from stcp_encenado.sandbox.environment import find_executable
from tests.support.harness import build_decision_arguments
from tests.support.samples import A, B
from tests.support.system import is_process_running, list_file_names, posix_only, wait_until
from van_agent import __version__, cli
from van_agent.modes import MODES
from van_agent.system import clock

MODE_ARGUMENTS = {
    **{mode: [] for mode in ("transmissao", "recepcao", "ensaio", "situacao", "retomar", "extrato")},
    "conferir": ["--arquivo", A],
    "agendamento": ["--destino", "tarefas"],
    "pausar": build_decision_arguments(),
    "cancelar": build_decision_arguments(A),
    "liberar": build_decision_arguments(A),
    "resolver": build_decision_arguments(A, result="ciente"),
}


@pytest.mark.parametrize(
    "spelling",
    [
        ["ensaio"],
        ["ENSAIO"],
        ["--MODO=Ensaio"],
        ["ensaio", "-modo=ensaio"],
        ["--modo=ensaio"],
        ["--modo", "ensaio"],
        ["-modo=ensaio"],
        ["-modo", "ensaio"],
    ],
)
def test_every_spelling_of_the_mode_works(capsys, spelling):
    cli.run_command([*spelling, "--json"])
    assert json.loads(capsys.readouterr().out)["modo"] == "ensaio"


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("", "falta o modo"),
        ("--modo=nenhum", "transmissao, recepcao"),
        ("--modo", "sem valor"),
        ("--modo=ensaio --modo=transmissao", "mais de um modo"),
        ("ensaio --modo=transmissao", "mais de um modo"),
        ("conferir A.REM", '"A.REM"'),
        ("liberar --todos --motivo --help", "outra opção"),
        ("liberar --todos --motivo -h", "outra opção"),
        ("liberar --todos --motivo=--help", "outra opção"),
        ("liberar --todos --motivo \u2013help", "outra opção"),
        ("liberar --todos --motivo /?", "outra opção"),
        ("cancelar --arquivo=A --motivo --arquivo=B", "outra opção"),
        ("cancelar --arquivo=A --motivo -ARQUIVO=B", "outra opção"),
        ("cancelar --arquivo=A --motivo --arqiuvo=B", "outra opção"),
        ("cancelar --motivo m --arquivo --todos", "outra opção"),
        ("pausar --motivo --json", '"codigoDeSaida": 78'),
        ("pausar --motivo TEXTO", "exemplo"),
        ("retomar --motivo 'texto'", "exemplo"),
        ("extrato --de 30/02/2027", "30/02/2027"),
        ("extrato --de 01/31/2027", "01/31/2027"),
        ("extrato --de 1/1/202", "1/1/202"),
        ("extrato --de 2-3-27 --até 2027-02-01", "--de (02/03/2027) é posterior a --ate (01/02/2027)"),
        ("--modo=ensaio --config=", "precisa de um valor"),
        ("--modo=ensaio --rapido", "--rapido não existe"),
        ("--modo=ensaio --json=sim", "não aceita"),
        ("--modo=ensaio Files", "aspas"),
        ("--modo=transmissao --arquivo A.REM", "só vale com"),
        ("--modo=conferir", "falta --arquivo"),
        ("--modo=agendamento", "falta --destino"),
        ("--modo=conferir --arquivo A --arquivo B", "--arquivo"),
        ("--modo=pausar", "--motivo"),
        ("--modo=pausar --motivo=", "--motivo"),
        ("--modo=pausar --motivo=\u00a0", "--motivo"),
        ("--modo=retomar --arquivo A", "--arquivo"),
        ("--modo=cancelar --motivo m", "--arquivo"),
        ("--modo=cancelar --todos --motivo m", "--todos"),
        ("--modo=liberar --motivo m", "--arquivo"),
        ("--modo=liberar --arquivo A", "--motivo"),
        ("--modo=liberar --todos --arquivo A --motivo m", "--todos"),
        ("--modo=resolver --arquivo A --motivo m", "--resultado"),
        ("--modo=resolver --arquivo A --resultado pago --motivo m", "--resultado"),
        ("--modo=resolver --todos --resultado enviado --motivo m", "--todos"),
        ("--modo=transmissao --motivo m", "--motivo"),
    ],
)
def test_usage_error_exits_78_in_portuguese(capsys, arguments, expected_text):
    assert cli.run_command(arguments.split(" ") if arguments else []) == 78
    assert expected_text in capsys.readouterr().out


@pytest.fixture
def parse_arguments(monkeypatch):
    """A function that returns the Request of a valid command line, without running it."""

    def parse_arguments(*arguments):
        requests = []
        monkeypatch.setattr(cli, "run_mode", lambda mode, request, report: requests.append(request))
        assert cli.run_command(arguments) == 0
        return requests[0]

    return parse_arguments


@pytest.mark.parametrize("value", ["03/02/2027", "3-2-2027", "03.02.27", "3/2/27", "2027-02-03", "2027/2/3"])
def test_date_is_day_first_unless_it_starts_with_the_year(parse_arguments, value):
    request = parse_arguments("extrato", "--de", value, "--Até", value)
    assert request.start_date == request.end_date == date(2027, 2, 3)


def test_relative_dates_are_local(parse_arguments, monkeypatch):
    now = datetime(2027, 3, 1, 23, 30).astimezone()
    monkeypatch.setattr(clock, "get_now", lambda: now.astimezone(UTC))
    request = parse_arguments("extrato", "--de", "Ontem", "--ate", "HOJE")
    assert (request.start_date, request.end_date) == (date(2027, 2, 28), date(2027, 3, 1))
    assert parse_arguments("extrato").start_date == date(2027, 3, 1)


@pytest.mark.parametrize("mode", ["Transmissão", "TRANSMISSÃO", "transmissa\u0303o"])
def test_mode_ignores_case_and_accents(parse_arguments, mode):
    assert parse_arguments(mode).mode == "transmissao"


def test_result_is_normalized_and_names_and_reason_are_not(parse_arguments):
    names, reason = [' "Ação.rem"\u200b', "-x.REM"], "- Texto do banco: NÃO recebido"
    arguments = ["--ARQUIVO", names[0], "--arquivo", names[1], "--Resultado", "Não-Enviado", "--motivo", reason]
    request = parse_arguments("resolver", *arguments)
    assert (request.names, request.resolution, request.reason) == (names, "nao-enviado", reason)


@pytest.mark.parametrize("mode", MODES)
def test_help_of_a_mode_names_its_options(capsys, mode):
    assert cli.run_command([mode, "--help"]) == 0
    text = capsys.readouterr().out
    assert text.startswith(f"Uso: van-agent {mode} ") and all(f"--{option}" in text for option in MODES[mode].options)


def test_usage_error_is_json_too_when_asked(capsys):
    assert cli.run_command(["--json", "--modo=nenhum"]) == 78
    assert json.loads(capsys.readouterr().out)["codigoDeSaida"] == 78


def test_help_names_every_mode(capsys):
    assert cli.run_command(["--help"]) == 0
    text = capsys.readouterr().out
    assert all(f"  {mode} " in text for mode in MODES)


def test_module_runs_as_the_command_does():
    for command in ([find_executable("van-agent")], [sys.executable, "-m", "van_agent"]):
        completed = subprocess.run([*command, "--version"], capture_output=True, text=True, check=True)
        assert completed.stdout == f"van-agent {__version__}\n"


@pytest.mark.parametrize("mode", MODE_ARGUMENTS)
def test_every_mode_writes_one_json_document(agent, monkeypatch, mode):
    monkeypatch.chdir(agent.root_directory)
    agent.enqueue_remessas(A)
    result = agent.run_mode(mode, "--json", *MODE_ARGUMENTS[mode])
    document = json.loads(result.output)
    assert (document["modo"], document["codigoDeSaida"]) == (mode, result.exit_code) and result.output.isascii()
    assert result.exit_code != 78 and "inesperado" not in result.output


def test_unexpected_error_shows_one_line_and_leaves_its_traceback_in_the_journal(agent, monkeypatch):
    secret = agent.bucket.server.secret_access_key

    def raise_unexpected_error(*arguments, **options):
        raise RuntimeError(f"with the secret {secret}")

    monkeypatch.setattr(subprocess, "Popen", raise_unexpected_error)
    result = agent.run_mode("recepcao")
    assert result.exit_code == 70 and "erro inesperado (RuntimeError" in result.output
    (traceback,) = (entry["traceback"] for entry in agent.read_journal() if "traceback" in entry)
    assert "in raise_unexpected_error" in traceback and secret not in json.dumps(agent.read_journal())


def test_lock_timeout_warns_and_is_neither_a_failure_nor_a_successful_cycle(agent, monitor):
    agent.enqueue_remessas(A)
    process, _ = agent.start_hung_cycle("transmissao", "envio")
    for mode, expected_exit_code in (("transmissao", 0), ("recepcao", 0), ("ensaio", 70)):
        result = agent.run_mode(mode, VAN_AGENT_LOCK_WAIT_SECONDS=0)
        assert result.exit_code == expected_exit_code and "outra execução" in result.output
    assert (agent.count_probes(), len(agent.list_transfer_runs())) == (1, 1) and not agent.list_envelopes()
    assert set(monitor.list_pings()) <= {"/log"}
    process.kill()
    agent.wait_for_exit(process)
    (check,) = (event for event in agent.run_mode("situacao", "--json").events if "bom de recepção" in event["assunto"])
    assert check["nivel"] not in ("ok", "info")


def test_overlapping_runs_are_serialized(agent):
    agent.enqueue_remessas(A)
    first_process = agent.start_process("transmissao", SEGUNDOS_PARA_CONECTAR=2)
    wait_until(agent.list_client_runs)
    assert (agent.run_mode("transmissao").exit_code, agent.wait_for_exit(first_process).exit_code) == (0, 0)
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_redirected_cp1252_output_escapes_any_name(agent):
    agent.enqueue_remessas("日本.TXT")
    environment = agent.build_environment(PYTHONIOENCODING=None if os.name == "nt" else "cp1252", PYTHONUTF8=0)
    completed = subprocess.run(
        [find_executable("van-agent"), "--modo=transmissao"], env=environment, capture_output=True
    )
    assert completed.returncode == 0 and "ATENÇÃO  \\u65e5\\u672c.TXT".encode("cp1252") in completed.stdout
    assert b"\x1b" not in completed.stdout


def test_closed_output_does_not_stop_a_payment(agent):
    agent.enqueue_remessas(A)
    process = agent.start_process("transmissao", PYTHONUNBUFFERED=None)
    process.stdout.close()
    assert process.wait(120) == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


@posix_only
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_signal_stops_the_client_and_withdraws_the_file(agent, signal_number):
    agent.enqueue_remessas(A, B)
    # A child inherits an ignored SIGINT, as in a shell's background job, but never a handler.
    inherited_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process, client_process_id = agent.start_hung_cycle("transmissao", "conexao")
    finally:
        signal.signal(signal.SIGINT, inherited_handler)
    process.send_signal(signal_number)
    result = agent.wait_for_exit(process)
    assert result.exit_code == 70 and "interrompido" in result.output and not is_process_running(client_process_id)
    assert (list_file_names(agent.outbound_directory), list_file_names(agent.withdrawn_directory)) == ([], [A])
    assert agent.read_journal()[-1]["codigoDeSaida"] == 70
    agent.run_mode("transmissao")
    agent.assert_final_state(A, "revisao", delivery_count=0)
    agent.assert_final_state(B, "transmitido", delivery_count=1)


def test_name_cannot_inject_terminal_control_codes(agent):
    text = agent.run_mode("agendamento", "--destino", "%\x1b[2J\nOK \u202e").output
    assert "\\x1b[2J\\nOK \\u202e" in text and len(text.splitlines()) == 2
