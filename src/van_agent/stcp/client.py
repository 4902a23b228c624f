"""Runs the bank's client. The agent retries nothing toward the bank."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from van_agent.config.settings import AgentSettings
from van_agent.system import files, identity, process
from van_agent.system.process import ProcessResult, Termination

# Well inside the 32,767 characters of a Windows command line.
MAX_FILTER_LENGTH = 16_000
# The client's regex dialect is unknown, so only what every dialect treats as special is escaped.
_REGEX_SPECIAL = re.compile(r"[.\\+*?()|\[\]{}^$]")


class ClientResult(NamedTuple):
    process: ProcessResult
    # The code in CLCP.ERR.TXT, only if this run wrote that file.
    result_code: int | None


class _ResultFile(NamedTuple):
    modified_ns: int | None = None
    code: int | None = None


def build_name_filter(names: Sequence[str]) -> str:
    """A regex that matches `names` and no other."""
    escaped = [_REGEX_SPECIAL.sub(r"\\\g<0>", name) for name in names]
    return f"^{escaped[0]}$" if len(escaped) == 1 else f"^({'|'.join(escaped)})$"


class StcpClient:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._result_path = settings.stcp_ini.parent / "CLCP.ERR.TXT"

    def start_send(self, names: Sequence[str]) -> contextlib.AbstractContextManager[Callable[[], ClientResult]]:
        """Yields a function that waits for the run's result."""
        return self._start_client(self._settings.stcp_retries, "S", "-f", build_name_filter(names))

    def start_reception(self) -> contextlib.AbstractContextManager[Callable[[], ClientResult]]:
        return self._start_client(self._settings.stcp_retries, "R")

    def start_probe(self) -> contextlib.AbstractContextManager[Callable[[], ClientResult]]:
        """Connect once, asking to send a name that no file has."""
        name_filter = build_name_filter([f"SONDA_{identity.generate_token()[:16].upper()}.NADA"])
        return self._start_client(1, "S", "-f", name_filter)

    @contextlib.contextmanager
    def _start_client(self, attempt_count: int, mode: str, *options: str) -> Iterator[Callable[[], ClientResult]]:
        settings = self._settings
        command = [str(settings.stcp_exe), str(settings.stcp_ini), "-p", settings.stcp_profile]
        command += ["-r", str(attempt_count), "-t", str(settings.stcp_retry_interval_seconds), "-m", mode]
        command += [*options, "-w", "0"]
        before = _read_result_file(self._result_path)

        def wait_for_result() -> ClientResult:
            result = wait_for_process()
            after = _read_result_file(self._result_path)
            is_fresh = before and after != before and result.termination is not Termination.NOT_STARTED
            return ClientResult(result, after.code if after and is_fresh else None)

        with process.start_process(command, timeout_seconds=settings.stcp_timeout_seconds) as wait_for_process:
            yield wait_for_result


def _read_result_file(path: Path) -> _ResultFile | None:
    """Return None if the file is unreadable, since then it is unknown which run wrote it."""
    with contextlib.suppress(OSError):
        if not (status := files.stat_or_none(path)):
            return _ResultFile()
        with files.open_for_read(path) as source:
            number = re.match(rb"\W*(\d{1,12})\b", source.read(256))
        return _ResultFile(status.st_mtime_ns, int(number[1]) if number else None)
    return None
