"""The platform calls on Windows, where the agent runs in production."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Sequence
from ctypes import wintypes
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

# Antivirus and indexers hold a new file open briefly, which denies renames and reads.
SHARING_RETRY_DELAYS: tuple[float, ...] = (0.02, 0.05, 0.1, 0.3, 0.5, 1.0)

_MAX_PLAIN_PATH_LENGTH = 240
_MOVEFILE_REPLACE_EXISTING, _MOVEFILE_WRITE_THROUGH = 0x1, 0x8
_FILE_ADD_FILE, _FILE_DELETE_CHILD, _DELETE = 0x2, 0x40, 0x10000
_SHARE_ALL, _OPEN_EXISTING, _BACKUP_SEMANTICS = 0x7, 3, 0x02000000
_ERROR_SHARING_VIOLATION = 32
_CREATE_SUSPENDED = 0x4
_PROCESS_TERMINATE_SET_QUOTA_AND_RESUME = 0x1 | 0x100 | 0x800
_EXTENDED_LIMIT_INFORMATION, _KILL_ON_JOB_CLOSE = 9, 0x2000

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateFileW.restype = _kernel32.CreateJobObjectW.restype = _kernel32.OpenProcess.restype = wintypes.HANDLE


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the fields that stay zero grouped."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("scheduling", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def _build_last_error(path: str | None = None, other_path: str | None = None) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code).strip(), path, code, other_path)


def _check_result(result: int) -> int:
    if not result:
        raise _build_last_error()
    return result


def to_native_path(path: Path | str) -> str:
    """A long path in its extended form, which works whether or not the machine enables long paths."""
    text = os.path.abspath(path)
    if len(text) <= _MAX_PLAIN_PATH_LENGTH or text.startswith("\\\\?\\"):
        return text
    return "\\\\?\\UNC" + text[1:] if text.startswith("\\\\") else "\\\\?\\" + text


def rename_file(source: str, target: str, *, replace: bool) -> None:
    # os.replace does not ask for write-through, so a power loss could undo it.
    flags = _MOVEFILE_WRITE_THROUGH | (_MOVEFILE_REPLACE_EXISTING if replace else 0)
    if not _kernel32.MoveFileExW(source, target, flags):
        raise _build_last_error(source, target)


def sync_directory(directory: str) -> None:
    """Windows has no documented way to flush a directory; its renames are written through instead."""


def check_modify_access(directory: str) -> None:
    """Check the rights to add a file and to rename one away, without using them. `os.access` ignores ACLs."""
    _check_access(directory, _FILE_ADD_FILE)
    try:
        _check_access(directory, _FILE_DELETE_CHILD)
    except PermissionError:
        # "Modify" lacks FILE_DELETE_CHILD, and instead grants DELETE, which the directory's files inherit.
        _check_access(directory, _DELETE)


def _check_access(directory: str, access: int) -> None:
    handle = _kernel32.CreateFileW(directory, access, _SHARE_ALL, None, _OPEN_EXISTING, _BACKUP_SEMANTICS, None)
    if handle != wintypes.HANDLE(-1).value:
        _kernel32.CloseHandle(wintypes.HANDLE(handle))
    elif ctypes.get_last_error() != _ERROR_SHARING_VIOLATION:  # Only another open handle is in the way.
        raise _build_last_error(directory)


def is_elevated() -> bool:
    return bool(ctypes.WinDLL("shell32").IsUserAnAdmin())


def is_crash_code(exit_code: int) -> bool:
    """An exception or Ctrl+C ends a process with an NTSTATUS error as its code."""
    return exit_code >= 0xC0000000


class ProcessTree:
    """A child in a Job Object, which Windows kills whole if the agent dies."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        if getattr(sys, "frozen", False):
            # The bundle's DLL directory is inherited, and the client must load its own libraries.
            _kernel32.SetDllDirectoryW(None)
        self._job = wintypes.HANDLE(_check_result(_kernel32.CreateJobObjectW(None, None)))
        self._set_limits(_KILL_ON_JOB_CLOSE)
        # It starts suspended, so that it can do nothing before it is inside the job.
        self.process = subprocess.Popen(command, creationflags=_CREATE_SUSPENDED, **options)
        try:
            self._assign_and_resume()
        except OSError:
            self.process.kill()
            raise

    def kill_processes(self) -> None:
        _kernel32.TerminateJobObject(self._job, 1)

    def detach_children(self) -> None:
        """Let the processes that the child started outlive the agent."""
        self._set_limits(0)
        _kernel32.CloseHandle(self._job)

    def _assign_and_resume(self) -> None:
        rights = _PROCESS_TERMINATE_SET_QUOTA_AND_RESUME
        handle = wintypes.HANDLE(_check_result(_kernel32.OpenProcess(rights, False, self.process.pid)))
        try:
            _check_result(_kernel32.AssignProcessToJobObject(self._job, handle))
            # Popen closes the thread handle that ResumeThread would need.
            if status := ctypes.WinDLL("ntdll").NtResumeProcess(handle):
                raise OSError(f"NtResumeProcess: {status & 0xFFFFFFFF:#x}")
        finally:
            _kernel32.CloseHandle(handle)

    def _set_limits(self, flags: int) -> None:
        limits = _JobLimits(flags=flags)
        size = ctypes.sizeof(limits)
        _check_result(
            _kernel32.SetInformationJobObject(self._job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), size)
        )
