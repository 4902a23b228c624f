import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from stcp_encenado.sandbox.environment import find_executable

SECONDS_PER_DAY = 86400


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path_factory, monkeypatch):
    """The simulation's TMPDIR, which receives the statement of a temporary installation."""
    directory = tmp_path_factory.mktemp("tmpdir")
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


def run_simulation(*arguments, **variables):
    process = subprocess.run(
        [find_executable("van-simulacao"), *arguments],
        env=os.environ | {"PYTHONUTF8": "1"} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    print(process.stdout, process.stderr)
    assert "Traceback" not in process.stdout + process.stderr
    return process


def read_statement(process):
    return Path(re.search(r"no navegador: (.+)", process.stdout)[1]).read_text("utf-8")


def write_input_file(path):
    path.write_bytes(path.name.encode())
    return path


def test_story_ends_with_every_remessa_sent_and_ignores_the_environment(http_server, tmp_path, temporary_directory):
    url_names = ("VAN_S3_ENDPOINT", "VAN_AGENT_MONITOR_URL", "AWS_ENDPOINT_URL", "HTTP_PROXY")
    variables = dict.fromkeys(url_names, http_server.url)
    variables |= {"VAN_AGENT_LEDGER_DIR": str(tmp_path / "real"), "STCP_ENCENADO_APLICAR_A": "nada", "NO_PROXY": ""}
    process = run_simulation(**variables)
    assert process.returncode == 0 and not http_server.requests and not (tmp_path / "real").exists()

    commands = re.findall(r"^(\w+)\$ van-agent (\w+)", process.stderr, re.MULTILINE)
    assert [mode for prompt, mode in commands if prompt == "notebook"] == [
        "situacao",
        "conferir",
        "resolver",
        "extrato",
    ]
    assert "3 remessas saíram" in process.stdout and "1 retorno recebido" in process.stdout
    assert len((process.stdout + process.stderr).splitlines()) < 70

    names = set(re.findall(r"PAG_000000\.\d{14}_\d{6}\.REM", process.stdout))
    statement = read_statement(process)
    assert len(names) == 3 and all(name in statement for name in names) and "protocolo 123" in statement
    assert not list(temporary_directory.glob("van-simulacao-*/simulacao.env"))


def test_input_files_are_processed_and_the_sandbox_resumes(tmp_path):
    remessa, retorno = write_input_file(tmp_path / "minha remessa.txt"), write_input_file(tmp_path / "meu.ret")
    directory = tmp_path / "guardada"
    process = run_simulation(remessa, retorno, "--manter", directory)
    assert process.returncode == 0 and retorno.name in read_statement(process)
    assert (directory / "bucket/processados" / remessa.name).read_bytes() == remessa.read_bytes()
    assert (directory / "bucket/retorno" / retorno.name).read_bytes() == retorno.read_bytes()
    process = run_simulation("--manter", directory, "--modo", "conferir", "--notebook", "--arquivo", remessa.name)
    assert "conclusão: ENVIADO" in process.stdout and "não se vê a máquina" in process.stdout


def test_mode_options_are_forwarded_and_the_queue_keeps_its_age(tmp_path):
    first, second, old = (write_input_file(tmp_path / name) for name in ("A.REM", "B.REM", "C.REM"))
    directory = tmp_path / "guardada"
    cancellation = ("--modo", "cancelar", "--arquivo", first.name, "--arquivo", second.name, "--motivo", "já pagas")
    assert run_simulation(first, second, old, "--manter", directory, *cancellation).returncode == 0

    queued_at = time.time() - 2 * SECONDS_PER_DAY
    os.utime(directory / "bucket/saida" / old.name, (queued_at, queued_at))
    process = run_simulation("--manter", directory, "--modo", "extrato", "--json")
    files = [result["dados"] for result in json.loads(process.stdout)["resultados"] if result.get("dados")]
    states = {file["arquivo"]: file["estado"] for file in files if "arquivo" in file}
    assert states == {first.name: "falha", second.name: "falha", old.name: "suspensa"}


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["ausente.rem"], "ausente.rem não existe"),
        (["--manter", "."], "não é de uma simulação"),
        (["--motivo", "x"], "informe --modo"),
        (["--notebook"], "informe --modo"),
        (["--modo", "--config=outro.env"], "--modo está sem valor"),
        (["--modo", "situacao", "--config", "outro.env"], "não entendi os argumentos"),
    ],
)
def test_invalid_arguments_change_nothing(tmp_path, monkeypatch, arguments, expected_text):
    monkeypatch.chdir(tmp_path)
    existing_file = write_input_file(tmp_path / "existente")
    process = run_simulation(*arguments)
    assert process.returncode == 78 and expected_text in process.stderr
    assert list(tmp_path.iterdir()) == [existing_file]
