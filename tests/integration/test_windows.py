import ctypes
import os
import subprocess
import time

import pytest

from tests.support.samples import A, X
from tests.support.system import is_process_running, list_file_names, wait_until
from van_agent.system import files, platform

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs Windows, or Wine through .ci/windows")
UNDER_WINE = os.name == "nt" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def test_rename_is_retried_for_a_file_that_is_briefly_held_open(tmp_path, monkeypatch):
    files.write_atomic(tmp_path / "a", b"x")
    with (tmp_path / "a").open("rb") as open_file:
        monkeypatch.setattr(time, "sleep", lambda seconds: open_file.close())
        files.rename_file(tmp_path / "a", tmp_path / "b")
        assert open_file.closed
    assert list_file_names(tmp_path) == ["b"]


def test_retorno_held_open_is_archived_by_a_later_cycle(agent):
    (agent.inbound_directory / X).write_bytes(b"x")
    with (agent.inbound_directory / X).open("rb"):
        assert agent.run_mode("recepcao").exit_code == 70
    assert agent.run_mode("recepcao").exit_code == 0
    assert list_file_names(agent.archive_directory) == [X] and len(agent.list_envelopes()) == 1


def test_rename_is_refused_over_a_name_in_another_case(tmp_path):
    files.write_atomic(tmp_path / "staged", b"ours")
    files.write_atomic(tmp_path / "a.rem", b"theirs")
    with pytest.raises(FileExistsError):
        files.rename_file(tmp_path / "staged", tmp_path / "A.REM")
    assert (tmp_path / "A.REM").read_bytes() == b"theirs"


def test_retornos_that_differ_only_in_case_are_both_archived(agent):
    for name in (X, X.lower()):
        agent.offer_retornos(name)
        agent.run_mode("recepcao")
    assert len(list_file_names(agent.archive_directory)) == len(agent.bucket.list_keys("retorno/")) == 2


def test_log_glob_ignores_case(agent):
    agent.offer_retornos(X)
    agent.run_mode("recepcao", VAN_AGENT_STCP_TRANSFER_LOG_GLOB="*.LOG.TXT")
    assert agent.get_provenance() == {X: (True, True)}


def test_every_rename_asks_for_write_through(tmp_path, monkeypatch):
    move, flags = platform._kernel32.MoveFileExW, []
    monkeypatch.setattr(
        platform._kernel32, "MoveFileExW", lambda *arguments: flags.append(arguments[2]) or move(*arguments)
    )
    files.write_atomic(tmp_path / "a", b"x")
    files.rename_file(tmp_path / "a", tmp_path / "b")
    assert flags == [0x8 | 0x1, 0x8] and list_file_names(tmp_path) == ["b"]


def test_client_dies_with_a_killed_agent(agent):
    agent.enqueue_remessas(A)
    process, client_process_id = agent.start_hung_cycle("transmissao", "envio")
    assert is_process_running(client_process_id)
    process.kill()
    wait_until(lambda: not is_process_running(client_process_id))


@pytest.mark.skipif(UNDER_WINE, reason="Wine has no NTFS access lists")
def test_preflight_sees_a_directory_that_denies_new_files(agent):
    everyone = "*S-1-1-0"
    subprocess.run(["icacls", agent.outbound_directory, "/deny", f"{everyone}:(WD)"], check=True)
    try:
        assert agent.run_mode("ensaio").exit_code == 78 and not agent.list_client_runs()
    finally:
        subprocess.run(["icacls", agent.outbound_directory, "/remove:d", everyone], check=True)


@pytest.mark.skipif(UNDER_WINE, reason="Wine has no real Task Scheduler")
def test_task_scheduler_accepts_the_definitions(agent):
    agent.run_mode("agendamento", "--destino", agent.root_directory / "tarefas")
    for path in (agent.root_directory / "tarefas").iterdir():
        # TASK_VALIDATE_ONLY (1): the scheduler checks the XML and registers nothing.
        script = "$s = New-Object -ComObject Schedule.Service; $s.Connect(); $xml = Get-Content -Raw $env:TASK; "
        script += "$s.GetFolder('\\').RegisterTask('van-agent-test', $xml, 1, $null, $null, 1)"
        command = ["powershell", "-NoProfile", "-Command", f"$ErrorActionPreference = 'Stop'; {script}"]
        assert subprocess.run(command, env=os.environ | {"TASK": str(path)}).returncode == 0
