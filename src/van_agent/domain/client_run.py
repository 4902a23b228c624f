"""What one run of the client shows about the connection and about its own log."""

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from van_agent.domain.log_line import CodeClass, LogLine, Operation, classify_code, is_file_level
from van_agent.system.process import ProcessResult, Termination


class RunKind(enum.Enum):
    SEND = enum.auto()
    PROBE = enum.auto()
    RECEPTION = enum.auto()


@dataclass(frozen=True)
class ClientRun:
    process: ProcessResult
    # The code in CLCP.ERR.TXT, only if this run wrote that file.
    result_code: int | None = None
    # Our profile's lines since before the run, from every process.
    lines: Sequence[LogLine] = ()
    is_log_readable: bool = True
    # False if a log file shrank, was replaced or disappeared during the run.
    is_log_continuous: bool = True
    started_at: datetime | None = None
    kind: RunKind = RunKind.SEND

    @property
    def has_exited(self) -> bool:
        return self.process.termination is Termination.EXITED

    @property
    def has_evidence(self) -> bool:
        """Whether the client left any sign of a connection attempt. An exit code is none."""
        return self.result_code is not None or bool(self.lines)

    @property
    def has_connected(self) -> bool:
        """Whether a connection started, and no code says that it then broke."""
        classes = {classify_code(code) for code in (self.result_code, *(line.result for line in self.lines))}
        has_start = any(line.is_successful(Operation.CONNECTION_START) for line in self.lines)
        return has_start and classes.isdisjoint((CodeClass.IDENTITY, CodeClass.CONNECTION))

    @functools.cached_property
    def identity_code(self) -> int | None:
        seen_codes = (*(line.result for line in self.lines), self.result_code)
        return next((code for code in seen_codes if classify_code(code) is CodeClass.IDENTITY), None)

    @functools.cached_property
    def connection_code(self) -> int | None:
        """CLCP.ERR.TXT, or else the result of the last logged connection attempt. None if there is neither."""
        # CLCP.ERR.TXT may only repeat the bank's response about one file that was sent.
        file_codes = {line.result for line in self.lines if line.is_send and is_file_level(line.result)}
        if self.result_code is not None and self.result_code not in file_codes:
            return self.result_code
        code = None
        for line in self.lines:
            if line.operation == Operation.CONNECTION_START:
                code = line.result
            # A link that drops during a transfer may show only on that file's line.
            elif line.is_connection or classify_code(line.result) is CodeClass.CONNECTION:
                code = code or line.result
        return code

    @property
    def failure_code(self) -> int | None:
        return self.identity_code or self.connection_code or None

    @property
    def has_ended_cleanly(self) -> bool:
        has_logged_end = any(line.is_successful(Operation.CONNECTION_END) for line in self.lines)
        return has_logged_end and self.has_exited and not self.failure_code

    @property
    def is_result_code_logged(self) -> bool:
        return self.result_code is not None and any(line.result == self.result_code for line in self.lines)

    @property
    def is_log_complete(self) -> bool:
        """Whether the absence of a line proves that its event did not happen."""
        return (
            self.has_exited and self.is_log_continuous and self.is_result_code_logged and self._are_connections_paired()
        )

    @property
    def has_paired_lines(self) -> bool:
        """Whether the run was logged, with no sign that the log stopped or was rotated on the way."""
        return bool(self.lines) and self._are_connections_paired()

    def _are_connections_paired(self) -> bool:
        """Each successful connection start has its end, and each end its start. A failed start may have an end."""
        open_count, has_failed_start = 0, False
        for line in self.lines:
            if line.operation == Operation.CONNECTION_START:
                has_failed_start = line.result != 0
                open_count += not has_failed_start
            elif line.operation == Operation.CONNECTION_END:
                if not (open_count or has_failed_start):
                    return False
                # After a failed start, an end is that attempt's, and does not close another process's connection.
                open_count -= not has_failed_start
                has_failed_start = False
        return open_count == 0
