"""What a reception envelope says about where its file came from."""

import json
import shutil
from datetime import datetime, timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation, format_line
from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import CORRELATED, CREATED_AT, QUARANTINED, UNKNOWN_PROVENANCE, X, Y
from tests.support.system import compute_sha256, list_file_names
from van_agent.cycle.inbound.collection import InboundCollector
from van_agent.spool.inbound import ArrivalDirectory
from van_agent.stcp.log import TransferLog
from van_agent.system import files


def test_file_missing_from_a_log_that_was_read_is_quarantined(agent):
    agent.offer_retornos(X, Y)
    assert agent.run_mode("recepcao", ENTREGAR_SEM_LOG=Y).exit_code == 0
    assert agent.get_provenance() == {X: CORRELATED, Y: QUARANTINED}


def test_with_no_log_the_provenance_is_unknown(agent):
    agent.offer_retornos(X)
    result = agent.run_mode("recepcao", VAN_AGENT_STCP_TRANSFER_LOG_GLOB="*.outro")
    assert (
        result.exit_code == 0
        and "não há *.outro" in result.output
        and agent.get_provenance() == {X: UNKNOWN_PROVENANCE}
    )


def test_old_lines_and_other_profiles_correlate_nothing(agent):
    agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}")
    agent.run_mode("recepcao")
    agent.append_log_line(
        Operation.RECEIVE_END, f"entrada\\{X}", timestamp=datetime.now().astimezone() - timedelta(days=1)
    )
    agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}", profile="OUTRO-PERFIL")
    agent.offer_retornos(X)
    agent.run_mode("recepcao", ENTREGAR_SEM_LOG=X)
    assert agent.get_provenance() == {X: QUARANTINED}


def test_transfer_that_crosses_midnight_keeps_both_lines(agent):
    agent.run_mode("recepcao")
    agent.append_log_line(Operation.RECEIVE_START, f"entrada\\restart\\{X}.20260818235959")
    agent.append_log_line(
        Operation.RECEIVE_END, f"entrada\\{X}", timestamp=datetime.now().astimezone() + timedelta(days=1)
    )
    (agent.inbound_directory / X).write_bytes(b"x")
    agent.run_mode("recepcao")
    assert agent.get_provenance() == {X: CORRELATED} and len(agent.list_envelopes()[0]["logTransferencia"]) == 2


def test_file_fetched_manually_or_kept_by_an_outage_keeps_its_provenance(agent, proxy):
    proxy.add_fault("*", "", 403)
    agent.offer_retornos(X)
    assert agent.run_mode("recepcao").exit_code == 70
    agent.offer_retornos(Y)
    agent.run_client_manually()
    proxy.clear_faults()
    assert agent.run_mode("recepcao").exit_code == 0
    assert agent.get_provenance() == {X: CORRELATED, Y: CORRELATED} and len(agent.list_envelopes()) == 2


def test_kill_after_the_file_arrived_loses_nothing(agent):
    agent.offer_retornos(X)
    agent.kill_in_phase("recepcao", "entrada")
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}


def test_file_that_was_logged_and_is_missing_is_reported_once(agent):
    agent.run_mode("recepcao")
    agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}")
    result = agent.run_mode("recepcao")
    assert result.exit_code == 70 and X in result.output
    assert agent.run_mode("recepcao").exit_code == 0


def test_unreadable_checkpoint_is_rebuilt_and_quarantines_nothing(agent):
    agent.run_mode("recepcao")
    agent.offer_retornos(X)
    agent.run_client_manually()
    (agent.ledger_directory / "marcador.json").write_text("{")
    assert agent.run_modes("recepcao", "recepcao") == [70, 0]
    assert agent.get_provenance() == {X: CORRELATED}


def test_lines_that_could_not_be_read_in_time_correlate_no_later_same_name_file(agent, monkeypatch):
    def raise_permission_error(*arguments):
        raise PermissionError

    agent.run_mode("recepcao")
    agent.offer_retornos(X)
    with monkeypatch.context() as patch:
        patch.setattr(TransferLog, "read_lines", raise_permission_error)
        assert agent.run_mode("recepcao").exit_code == 70
    (agent.inbound_directory / X).write_bytes(b"unlogged")
    agent.run_mode("recepcao")
    assert [envelope["recepcao"]["correlacionado"] for envelope in agent.list_envelopes()] == [False, False]
    agent.offer_retornos(X, data=b"from the behaviour")
    agent.run_mode("recepcao")
    assert agent.get_provenance() == {X: CORRELATED}


def test_one_accented_name_in_the_log_does_not_match_another(agent):
    agent.offer_retornos("AÇÃO.RET", "É.RET")
    agent.run_mode("recepcao", ENTREGAR_SEM_LOG="^É")
    assert agent.get_provenance() == {"AÇÃO.RET": CORRELATED, "É.RET": QUARANTINED}


def receive_unlogged_file(agent, name, data):
    agent.offer_retornos(name, data=data)
    return agent.run_mode("recepcao", ENTREGAR_SEM_LOG=".")


@pytest.mark.parametrize(
    ("lines", "expected_provenance"),
    [
        ([(Operation.RECEIVE_END, 0, 484)], CORRELATED),
        ([(Operation.RECEIVE_END, 0, 480)], CORRELATED),
        ([(Operation.RECEIVE_END, 0, 1936)], QUARANTINED),
        ([(Operation.RECEIVE_START, 0, 0)], QUARANTINED),
        ([(Operation.RECEIVE_END, 10054, 484), (Operation.RECEIVE_END, 0, 484)], CORRELATED),
        ([(Operation.RECEIVE_END, 0, 484), (Operation.RECEIVE_END, 10054, 484)], QUARANTINED),
    ],
    ids=["exact", "longer", "shorter", "start-only", "failure-then-success", "success-then-failure"],
)
def test_file_correlates_by_its_last_line_and_its_size(agent, lines, expected_provenance):
    agent.run_mode("recepcao")
    for operation, result_code, size in lines:
        path = f"entrada\\{X}" if operation is Operation.RECEIVE_END else f"entrada\\restart\\{X}.20260818120000"
        agent.append_log_line(operation, path, result_code=result_code, size=size)
    (agent.inbound_directory / X).write_bytes(b"x" * 484)
    agent.run_mode("recepcao")
    assert agent.get_provenance() == {X: expected_provenance}


@pytest.mark.parametrize(
    ("line_age", "expected_provenance"),
    [(timedelta(hours=23), CORRELATED), (timedelta(hours=25), UNKNOWN_PROVENANCE), (None, UNKNOWN_PROVENANCE)],
    ids=["recent-line", "old-line", "no-line"],
)
def test_file_older_than_the_first_checkpoint_is_never_quarantined(agent, line_age, expected_provenance):
    if line_age:
        agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}", timestamp=datetime.now().astimezone() - line_age)
    (agent.inbound_directory / X).write_bytes(b"x")
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: expected_provenance}


def test_waiting_file_keeps_its_provenance_when_the_ledger_is_lost(agent, proxy):
    proxy.add_fault("PUT", "", 403)
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    proxy.clear_faults()
    shutil.rmtree(agent.ledger_directory)
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}


@pytest.mark.parametrize("old_run_count", [1, 2, 4], ids=["longer", "same-size", "shorter"])
def test_replaced_log_file_is_read_from_its_start(agent, old_run_count):
    agent.run_modes(*["recepcao"] * old_run_count)
    for path in agent.log_directory.iterdir():
        path.write_bytes(b"")
    agent.offer_retornos(X)
    agent.run_client_manually()
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}


@pytest.mark.parametrize("replacement", ["rotacao", "truncamento", "mesmo-tamanho"])
@pytest.mark.parametrize("lost_line_count", [1, 3])
def test_log_replaced_during_the_run_quarantines_nothing(agent, replacement, lost_line_count):
    agent.run_mode("recepcao")
    agent.offer_retornos(X)
    agent.run_mode("recepcao", TROCAR_LOG_APOS=lost_line_count, TROCA_DO_LOG=replacement)
    assert agent.get_provenance()[X] in ([CORRELATED] if lost_line_count == 1 else [CORRELATED, UNKNOWN_PROVENANCE])


def test_lines_count_after_the_local_clock_steps_back(agent):
    agent.run_mode("recepcao")
    earlier_timestamp = datetime.now().astimezone() - timedelta(hours=1)
    line = format_line(earlier_timestamp, Operation.RECEIVE_END, "PERFIL-DE-TESTE", file_path=f"entrada\\{X}")
    with max(agent.log_directory.iterdir()).open("ab") as log_file:
        log_file.write(line)
    (agent.inbound_directory / X).write_bytes(b"x")
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}


def test_lines_of_this_run_count_whatever_their_time(agent, advance_clock):
    agent.run_mode("recepcao")
    advance_clock(timedelta(days=3))
    agent.offer_retornos(X)
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}


def test_line_of_a_stored_file_does_not_correlate_a_later_same_name_file(agent):
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    receive_unlogged_file(agent, X, make_sample_content(Y))
    assert [envelope["recepcao"]["correlacionado"] for envelope in agent.list_envelopes()] == [True, False]


@pytest.mark.parametrize("expected_provenance", [CORRELATED, QUARANTINED], ids=["accepted", "quarantined"])
@pytest.mark.parametrize("writes_log", ["sim", "nao"])
def test_uncorrelated_duplicate_is_archived_with_no_envelope(agent, expected_provenance, writes_log):
    agent.offer_retornos(X)
    agent.run_mode("recepcao", ENTREGAR_SEM_LOG=None if expected_provenance == CORRELATED else X)
    (agent.inbound_directory / Y).write_bytes(make_sample_content(X))
    result = agent.run_mode("recepcao", GRAVAR_LOG=writes_log)
    assert result.exit_code == 0 and Y in result.output and agent.get_provenance() == {X: expected_provenance}
    assert list_file_names(agent.archive_directory) == [X, Y]


@pytest.mark.parametrize("logged_name", ["A.RET", "A.RET-2", "B.RET"])
def test_correlated_file_wins_over_unlogged_copies_in_the_same_cycle(agent, logged_name):
    agent.offer_retornos("A.RET", "A.RET-2", "B.RET", data=b"equal")
    agent.run_mode("recepcao", ENTREGAR_SEM_LOG=f"^(?!{logged_name}$)")
    assert agent.list_envelopes()[-1]["recepcao"]["correlacionado"]


def test_file_that_disappears_while_waiting_is_an_incident(agent, proxy):
    proxy.add_fault("PUT", "", 403)
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    proxy.clear_faults()
    (path,) = agent.ini_path.parent.rglob(X)
    path.unlink()
    assert agent.run_modes("recepcao", "recepcao") == [70, 0] and agent.has_open_incident(X)


def test_format_1_checkpoint_over_1_mib_still_opens(agent):
    line = format_line(CREATED_AT, Operation.RECEIVE_END, "PERFIL-DE-TESTE", file_path=f"entrada\\{X}").decode()
    origin = {"linhas": [line.rstrip("\r\n")], "logLido": True, "exitCode": 0, "sha256": compute_sha256(b"x")}
    checkpoint = {"posicao": {}, "horario": "2026-08-18T12:00:00Z", "origens": {X: origin}, "semLog": []}
    agent.ledger_directory.mkdir()
    (agent.ledger_directory / "marcador.json").write_text(json.dumps(checkpoint) + " " * 2**20)
    (agent.inbound_directory / X).write_bytes(b"x")
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}


def test_clock_that_steps_back_inside_a_new_log_file_quarantines_nothing(agent):
    agent.run_mode("recepcao")
    now = datetime.now().astimezone()
    lines = [
        format_line(now, Operation.RECEIVE_START, "PERFIL-DE-TESTE", file_path=f"entrada\\restart\\{X}.20260818120000"),
        format_line(now - timedelta(hours=1), Operation.RECEIVE_END, "PERFIL-DE-TESTE", file_path=f"entrada\\{X}"),
    ]
    (agent.log_directory / "novo.log.txt").write_bytes(b"".join(lines))
    (agent.inbound_directory / X).write_bytes(b"x")
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}


@pytest.mark.parametrize(
    "log_fault", [{"PARAR_LOG_APOS": 1}, {"TROCAR_LOG_APOS": 3, "TROCA_DO_LOG": "rotacao"}], ids=str
)
def test_new_log_that_stops_or_is_rotated_during_the_run_quarantines_nothing(agent, log_fault):
    agent.offer_retornos(X)
    agent.run_mode("recepcao", **log_fault)
    assert agent.get_provenance() == {X: UNKNOWN_PROVENANCE}


def test_archived_same_name_file_of_the_same_size_does_not_hide_a_lost_retorno(agent):
    agent.offer_retornos(X, data=b"first")
    agent.run_mode("recepcao")
    agent.offer_retornos(X, data=b"other")
    agent.run_client_manually()
    (agent.inbound_directory / X).unlink()
    assert agent.run_mode("recepcao").exit_code == 70 and agent.has_open_incident(X)


def test_later_refusal_leaves_a_complete_file_correlated(agent):
    agent.run_mode("recepcao")
    for data in (b"first", b"second"):
        agent.offer_retornos(X, data=data)
        agent.run_client_manually()
    agent.run_mode("recepcao")
    envelopes = agent.list_envelopes()
    assert [envelope["recepcao"]["correlacionado"] for envelope in envelopes] == [True, True]
    assert [line[80:86] for line in envelopes[0]["logTransferencia"]] == ["000000"] * 2


def test_refusal_does_not_quarantine_a_file_older_than_the_first_checkpoint(agent):
    (agent.inbound_directory / X).write_bytes(b"x")
    agent.append_log_line(Operation.RECEIVE_END, f"entrada\\{X}", result_code=413)
    agent.run_mode("recepcao")
    assert agent.get_provenance() == {X: UNKNOWN_PROVENANCE}


def test_file_that_could_not_be_moved_stays_correlated_when_it_causes_a_refusal(agent, monkeypatch):
    rename_file = files.rename_file

    def rename_unless_locked(source, target, **options):
        if source == agent.inbound_directory / X:
            raise PermissionError
        rename_file(source, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(files, "rename_file", rename_unless_locked)
        for data in (b"first", b"second"):
            agent.offer_retornos(X, data=data)
            assert agent.run_mode("recepcao").exit_code == 70
    agent.run_mode("recepcao")
    assert [envelope["recepcao"]["correlacionado"] for envelope in agent.list_envelopes()] == [True, True]


def test_file_moved_while_its_first_manifest_was_unreadable_is_not_missing(agent, monkeypatch):
    def deny_access(*arguments):
        raise PermissionError("locked")

    agent.offer_retornos(X)
    with monkeypatch.context() as patch:
        patch.setattr(InboundCollector, "_move_files", deny_access)
        agent.run_client_manually()
        agent.run_mode("recepcao")
    read_manifest, collect_files = ArrivalDirectory.read_manifest, InboundCollector.collect_files

    def collect_with_locked_manifest(collector, open_entries, run=None):
        monkeypatch.setattr(ArrivalDirectory, "read_manifest", read_manifest if run else deny_access)
        return collect_files(collector, open_entries, run)

    monkeypatch.setattr(InboundCollector, "collect_files", collect_with_locked_manifest)
    agent.run_mode("recepcao")
    assert agent.bucket.list_keys("retorno/") == [f"retorno/{X}"] and not agent.list_open_incidents()
