"""What `ensaio` concludes from the log, BACKUP and the ledger."""

import os
import time
from datetime import datetime, timedelta

import pytest

from stcp_encenado.fake_client import transfer_log
from stcp_encenado.fake_client.scenario import DEFAULT_PROFILE
from tests.support.samples import A, B, C, D, E, X
from tests.support.system import compute_sha256
from van_agent.commands import history
from van_agent.messages.preflight import Assumption
from van_agent.stcp import log
from van_agent.system import files

PROVEN, UNPROVEN, CONTRADICTED = "provada", "nao-provada", "contradita"
CONTENT = b"conteudo da remessa"
OUTBOUND, INBOUND = "X:\\DADOS\\cliente\\saida\\", "X:\\DADOS\\cliente\\entrada\\"


def format_line(operation, path="", *, profile=DEFAULT_PROFILE, result_code=0, size=None):
    """Unlike the fake client's lines, the file field is exactly `path`."""
    size = len(CONTENT) if size is None else size
    line = transfer_log.format_line(datetime.now().astimezone(), operation, profile, result_code=result_code, size=size)
    encoded_path = path if isinstance(path, bytes) else path.encode("cp1252")
    return line[:98] + encoded_path.ljust(256) + line[354:]


def append_lines(agent, *lines, age_days=1):
    transfer_log.append_lines(
        agent.log_path_template, datetime.now().astimezone() - timedelta(days=age_days), b"".join(lines)
    )


def create_history(agent, *, age_days=1):
    append_lines(agent, format_line(5, OUTBOUND + A), format_line(7, INBOUND + X), age_days=age_days)
    agent.write_backup_copy(A, CONTENT, age=timedelta(days=age_days))


def run_preflight(agent, **overrides):
    """Return the exit code, and the result of each assumption that is not proven."""
    result = agent.run_mode("ensaio", "--json", **overrides)
    events = {event["dados"]["premissa"]: event for event in result.events if "premissa" in event.get("dados", {})}
    assert events.keys() == set(Assumption)
    return result.exit_code, {key: event for key, event in events.items() if event["dados"]["veredito"] != PROVEN}


def get_verdicts(agent, **overrides):
    exit_code, events = run_preflight(agent, **overrides)
    return exit_code, {assumption: event["dados"]["veredito"] for assumption, event in events.items()}


def list_misreported_names(agent):
    lines = [line for line in agent.run_mode("ensaio").output.splitlines() if "resolver" in line]
    return [name for name in (A, B, C, D, E) if any(f"--arquivo {name} --resultado enviado" in x for x in lines)]


@pytest.fixture
def opened_paths(monkeypatch):
    paths, open_for_read = [], files.open_for_read
    monkeypatch.setattr(files, "open_for_read", lambda path: paths.append(path) or open_for_read(path))
    return paths


def test_history_of_the_client_proves_every_assumption(agent):
    (agent.outbound_directory / A).write_bytes(CONTENT)
    agent.offer_retornos(X)
    agent.run_client_manually()
    assert get_verdicts(agent) == (0, {})


def test_new_installation_says_what_to_check(agent):
    exit_code, events = run_preflight(agent)
    assert exit_code == 0 and events.keys() == set(Assumption) - {Assumption.LAYOUT, Assumption.PROFILE}
    assert all(event["dados"]["veredito"] == UNPROVEN and event["dica"] for event in events.values())


# Contradictions


@pytest.mark.parametrize(
    ("assumption", "variable", "expected_value"),
    [(Assumption.OUTBOUND, "OUTBOUND", OUTBOUND), (Assumption.INBOUND, "INBOUND", INBOUND)],
)
@pytest.mark.parametrize("wrong_path", ["outro/{}", "cliente/{}2"])
def test_other_directory_is_contradicted_and_creates_no_block(agent, assumption, variable, expected_value, wrong_path):
    create_history(agent)
    directory = agent.root_directory / wrong_path.format(expected_value.split("\\")[-2])
    directory.mkdir(parents=True)
    exit_code, events = run_preflight(agent, **{f"VAN_AGENT_STCP_{variable}_DIR": directory})
    assert (exit_code, list(events), events[assumption]["dados"]["veredito"]) == (78, [assumption], CONTRADICTED)
    assert f"VAN_AGENT_STCP_{variable}_DIR para {expected_value[:-1]} " in events[assumption]["dica"]
    assert agent.run_modes("transmissao", "recepcao") == [0, 0]


@pytest.mark.parametrize("real_path", ["SAIDA/ENVIADOS", "SAIDA/ENVIADOS/2026", "COPIAS"])
def test_backup_is_contradicted_by_a_copy_under_or_beside_saida(agent, real_path):
    append_lines(agent, format_line(5, OUTBOUND + A))
    (directory := agent.outbound_directory.parent / real_path).mkdir(parents=True)
    (directory / f"{A}.20260827144136918").write_bytes(CONTENT)
    exit_code, events = run_preflight(agent)
    assert exit_code == 78 and f"VAN_AGENT_STCP_BACKUP_DIR para {directory} " in events[Assumption.BACKUP]["dica"]
    assert agent.run_mode("transmissao").exit_code == 0


@pytest.mark.parametrize("shift", [1, 4, 20])
def test_shifted_columns_are_contradicted_and_prove_nothing_else(agent, shift):
    create_history(agent, age_days=2)
    lines = format_line(2), format_line(5, OUTBOUND + B), format_line(3)
    append_lines(agent, *(line[:64] + b" " * shift + line[64:] for line in lines))
    exit_code, verdicts = get_verdicts(agent, GRAVAR_LOG="nao")
    assert exit_code == 78 and verdicts.pop(Assumption.LAYOUT) == CONTRADICTED
    assert list(verdicts.values()) == [UNPROVEN] * 5


def test_only_a_contradicted_backup_keeps_a_block_and_only_on_transmission(agent):
    create_history(agent)
    agent.run_mode("recepcao", behaviour="identidade")
    assert run_preflight(agent, VAN_AGENT_STCP_BACKUP_DIR=agent.outbound_directory / "PENDENTE")[0] == 78
    assert agent.run_modes("transmissao", "recepcao") == [78, 0]
    (other_directory := agent.root_directory / "outra").mkdir()
    assert run_preflight(agent, VAN_AGENT_STCP_INBOUND_DIR=other_directory)[0] == 78
    assert agent.run_mode("transmissao").exit_code == 0


def test_history_is_read_even_when_a_file_in_saida_stops_the_probe(agent):
    create_history(agent)
    (agent.outbound_directory / B).write_bytes(CONTENT)
    assert get_verdicts(agent) == (78, {}) and not agent.list_client_runs()


# What must not contradict


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(format_line(5, f"Y:\\OUTRO\\saida\\{B}", profile="OUTRO"), id="other-profile"),
        pytest.param(format_line(5, f"Y:\\OUTRO\\saida\\{B}", profile=""), id="blank-profile"),
        pytest.param(format_line(3, "0000", profile="OUTRO") * 2, id="digits-of-other-profile"),
        pytest.param(format_line(2)[:98] + format_line(3), id="joined-lines"),
        pytest.param(format_line(3, "192.0.2.1") * 2, id="address-in-connection-lines"),
        pytest.param(format_line(5, OUTBOUND + B)[:118] + b"\r\n", id="cut-in-directory"),
        pytest.param(format_line(5, OUTBOUND + B)[:60] + b"\r\n", id="cut-before-path"),
        pytest.param(format_line(5, "X:\\" + "pasta\\" * 42 + "p"), id="path-fills-field"),
        pytest.param(b"\x00\xff" * 200_000 + b"\r\n\r\ntexto\r\n", id="binary"),
        pytest.param(format_line(5, OUTBOUND + B, result_code=401), id="refused-send"),
        pytest.param(format_line(7, f"{INBOUND}restart\\{X}", result_code=412), id="refused-reception"),
        pytest.param(format_line(5, (OUTBOUND + A).swapcase()), id="letter-case"),
        pytest.param(format_line(5, (OUTBOUND + A).replace("\\", "/")), id="forward-slashes"),
        pytest.param(format_line(5, OUTBOUND + A).rstrip() + b"\r\n", id="no-padding"),
    ],
)
def test_newer_line_leaves_every_assumption_proven(agent, line):
    create_history(agent)
    append_lines(agent, format_line(2), format_line(3), line)
    (agent.outbound_directory / "PENDENTE" / B).write_bytes(CONTENT)
    assert get_verdicts(agent, GRAVAR_LOG="nao") == (0, {})


@pytest.mark.parametrize("directory", ["", "saida\\", "..\\saida\\", "X:\\CLIENT~1\\saida\\"])
def test_path_that_shows_no_directory_is_unproven(agent, directory):
    create_history(agent)
    append_lines(agent, format_line(5, directory + A))
    assert get_verdicts(agent) == (0, {Assumption.OUTBOUND: UNPROVEN})


@pytest.mark.parametrize("encoding", ["cp1252", "cp850", "utf-8"])
def test_accented_directory_is_proven_in_any_encoding(agent, encoding):
    create_history(agent)
    (directory := agent.root_directory / "produção" / "SAÍDA").mkdir(parents=True)
    append_lines(agent, format_line(5, f"X:\\produção\\saída\\{A}".encode(encoding)))
    assert get_verdicts(agent, VAN_AGENT_STCP_OUTBOUND_DIR=directory) == (0, {})


def test_purged_backup_is_unproven_despite_copies_with_another_explanation(agent):
    append_lines(agent, format_line(5, OUTBOUND + A), format_line(7, INBOUND + X))
    agent.withdrawn_directory.mkdir(parents=True)
    for directory in (agent.withdrawn_directory, agent.inbound_directory):
        (directory / A).write_bytes(CONTENT)
    (agent.outbound_directory / "PENDENTE" / A).write_bytes(CONTENT + b" de outro tamanho")
    assert get_verdicts(agent) == (0, {Assumption.BACKUP: UNPROVEN, Assumption.SIZE: UNPROVEN})


def test_renamed_copy_of_an_old_log_is_not_the_newest(agent):
    create_history(agent)
    (agent.log_directory / "antigo.log.txt").write_bytes(format_line(5, f"Y:\\ANTIGO\\saida\\{B}"))
    assert get_verdicts(agent) == (0, {})


# Warnings


@pytest.mark.parametrize(
    ("assumption", "line", "expected_text"),
    [
        (Assumption.SIZE, format_line(5, OUTBOUND + A, size=1), f"{len(CONTENT)} bytes"),
        (Assumption.LONG_NAMES, format_line(5, OUTBOUND + B, result_code=1101), B),
    ],
    ids=["size", "long-names"],
)
def test_size_in_another_unit_and_a_refused_long_name_only_warn(agent, assumption, line, expected_text):
    create_history(agent)
    append_lines(agent, line)
    exit_code, events = run_preflight(agent)
    assert (exit_code, list(events), events[assumption]["nivel"]) == (0, [assumption], "aviso")
    assert events[assumption]["dados"]["veredito"] == UNPROVEN and expected_text in events[assumption]["texto"]


def test_send_of_a_long_name_supersedes_an_earlier_refusal(agent):
    append_lines(agent, format_line(5, OUTBOUND + B, result_code=1101))
    create_history(agent)
    assert get_verdicts(agent) == (0, {})


def test_other_logged_profile_only_warns_and_is_named(agent):
    exit_code, events = run_preflight(agent, PERFIL="OUTRO-PERFIL")
    event = events[Assumption.PROFILE]
    assert (exit_code, event["nivel"]) == (0, "aviso")
    assert "OUTRO-PERFIL" in event["texto"] and "VAN_AGENT_STCP_PROFILE" in event["dica"]


def test_only_failed_remessas_with_evidence_of_a_send_are_listed(agent):
    for name, status in ((A, "revisao"), (B, "falha"), (C, "falha"), (D, "transmitido")):
        agent.write_go_record(name, estado="done", situacao=status)
    agent.write_go_record(E, estado="done", situacao="revisao", sha256=compute_sha256(b"outros bytes"))
    append_lines(agent, format_line(5, OUTBOUND + B), age_days=40)
    append_lines(agent, format_line(5, OUTBOUND + C, result_code=401), format_line(5, OUTBOUND + C, profile="OUTRO"))
    append_lines(agent, format_line(5, OUTBOUND + D), format_line(7, INBOUND + X))
    for name in (A, D, E):
        agent.write_backup_copy(name, CONTENT)
    assert list_misreported_names(agent) == [A, B]


# Cost


def test_log_is_read_past_idle_weeks_and_no_further_than_needed(agent, opened_paths):
    create_history(agent, age_days=30)
    for age_days in (*range(1, 30), *range(31, 40)):
        append_lines(agent, (format_line(2) + format_line(3)) * 288, age_days=age_days)
        for path in agent.log_directory.iterdir():
            os.utime(path, (0, time.time() - 3 * 86400))
    assert get_verdicts(agent) == (0, {})
    oldest_paths = sorted(agent.log_directory.iterdir())[:10]
    assert [path for path in oldest_paths if path in opened_paths] == oldest_paths[-1:]


def test_log_is_not_read_past_its_limit(agent, monkeypatch):
    create_history(agent, age_days=2)
    append_lines(agent, format_line(2) * 10)
    monkeypatch.setattr(log, "_MAX_HISTORY_BYTES", len(format_line(2)) * 10)
    assert get_verdicts(agent)[1][Assumption.OUTBOUND] == UNPROVEN


def test_backward_reading_loses_no_line_at_a_block_boundary(agent):
    append_lines(agent, b"\xef\xbb\xbf", *(format_line(5, size=size) for size in range(2000)))
    transfers = log.TransferLog(directory=agent.log_directory, glob="*.log.txt", profile=DEFAULT_PROFILE)
    assert [line.size for line in transfers.read_newest_lines()] == list(reversed(range(2000)))


def test_old_records_are_skipped_only_in_a_large_ledger_and_the_output_says_so(agent, monkeypatch):
    for name in (A, B):
        agent.write_go_record(name, estado="done", situacao="revisao")
        agent.write_backup_copy(name, CONTENT)
    os.utime(agent.get_record_path(A), (0, time.time() - 400 * 86400))
    assert list_misreported_names(agent) == [A, B]
    monkeypatch.setattr(history, "_MAX_RECORD_COUNT", 1)
    assert list_misreported_names(agent) == [B] and "últimos 90 dias" in agent.run_mode("ensaio").output
