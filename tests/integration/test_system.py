"""The platform layer. What only Windows can show is in test_windows.py."""

import errno
import subprocess
import sys

import pytest

from tests.support.system import is_process_running, list_file_names
from van_agent.system import files, lock, platform, process


def read_file(path):
    with files.open_for_read(path) as source:
        return source.read()


def test_lock_excludes_another_process_and_is_released_when_its_holder_dies(tmp_path):
    path = tmp_path / "lock"
    script = "import sys, pathlib; from van_agent.system import lock\n"
    script += "with lock.acquire_lock(pathlib.Path(sys.argv[1]), timeout_seconds=0): print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert lock.is_locked(path)
        holder.kill()
    with lock.acquire_lock(path, timeout_seconds=60):
        assert lock.is_locked(path)
    assert not lock.is_locked(path)


def test_rename_never_replaces_a_file(tmp_path):
    for name in "ab":
        files.write_atomic(tmp_path / name, name.encode())
    with pytest.raises(FileExistsError):
        files.rename_file(tmp_path / "a", tmp_path / "b")
    assert (read_file(tmp_path / "a"), read_file(tmp_path / "b")) == (b"a", b"b")


def test_move_to_another_volume_copies_and_then_removes(tmp_path, monkeypatch):
    source, target, rename = tmp_path / "here" / "a", tmp_path / "there" / "a", platform.rename_file

    def rename_across_volumes(old, new, *, replace):
        if old == platform.to_native_path(source):
            raise OSError(errno.EXDEV, "another volume")
        rename(old, new, replace=replace)

    files.write_atomic(source, b"bytes")
    monkeypatch.setattr(platform, "rename_file", rename_across_volumes)
    files.move_file(source, target)
    assert (list_file_names(source.parent), list_file_names(target.parent), target.read_bytes()) == (
        [],
        ["a"],
        b"bytes",
    )


def test_paths_past_260_characters_work(tmp_path):
    path = tmp_path / ("p" * 150) / ("q" * 150) / "record.json"
    files.write_atomic(path, b"x")
    assert files.list_file_names(path.parent) == ["record.json"] and read_file(path) == b"x"
    files.delete_file(path)
    assert files.stat_or_none(path) is None


def test_updater_outlives_a_normal_exit_and_does_not_delay_the_agent(agent):
    assert agent.wait_for_exit(agent.start_process("recepcao", SEGUNDOS_DO_ATUALIZADOR=300)).exit_code == 0
    assert is_process_running(agent.read_events("atualizador")[0]["processo"])


def test_client_gets_no_secret_and_may_print_unbounded_output(monkeypatch):
    monkeypatch.setenv("VAN_S3_SECRET_ACCESS_KEY", "secret")
    script = "import os, sys; print('x' * 10**6); sys.exit(4 if 'VAN_S3_SECRET_ACCESS_KEY' in os.environ else 3)"
    with process.start_process([sys.executable, "-c", script], timeout_seconds=60) as wait_for_result:
        result = wait_for_result()
    assert (result.termination, result.exit_code) == (process.Termination.EXITED, 3)
    assert 0 < len(result.output_tail) < 10**4
