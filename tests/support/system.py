"""Helpers for files and processes."""

import hashlib
import os
import time

import psutil
import pytest

# Only keeps a broken test from hanging the suite.
WAIT_TIMEOUT_SECONDS = 120
# A VAN_AGENT_STCP_TIMEOUT_SECONDS long enough for the fake client to start, which is slow on Windows.
CLIENT_TIMEOUT_SECONDS = 20 if os.name == "nt" else 4

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals or a pseudo-terminal")


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def list_file_names(directory):
    """Return the sorted names of the regular files in `directory`, which may be missing."""
    return sorted(path.name for path in directory.iterdir() if path.is_file()) if directory.exists() else []


def block_directory(directory):
    """Put a regular file at the path `directory`, so that every write below it fails, for root too."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    directory.write_bytes(b"not a directory")


def wait_until(predicate):
    """Poll `predicate` and return its first true result."""
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate} is still false after {WAIT_TIMEOUT_SECONDS} s"
        time.sleep(0.02)
    return result


def is_process_running(process_id):
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
