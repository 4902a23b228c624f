"""Writes the transfer log. It has its own field widths, so the agent's parser is never tested against itself."""

import enum
import os
from datetime import datetime
from pathlib import Path

from stcp_encenado.fake_client.scenario import LogReplacement

_FIELD_WIDTHS = {
    "timestamp": 14,
    "operation": 4,
    "profile": 30,
    "process_name": 16,
    "process_id": 8,
    "thread_id": 8,
    "result_code": 6,
    "size": 12,
    "file_path": 256,
    "text": 128,
}


class Operation(enum.IntEnum):
    CONNECTION_START = 2
    CONNECTION_END = 3
    SEND_START = 4
    SEND_END = 5
    RECEIVE_START = 6
    RECEIVE_END = 7


def format_line(
    timestamp: datetime, operation: int, profile: str, *, result_code: int = 0, file_path: str = "", size: int = 0
) -> bytes:
    """`file_path` is relative to the client's data directory, as in `PERFIL\\saida\\A.REM`."""
    values = {
        "timestamp": f"{timestamp:%Y%m%d%H%M%S}",
        "operation": f"{operation:04}",
        "profile": profile,
        "process_name": "STCP-ENCENADO",
        "process_id": f"{1234:08}",
        "thread_id": f"{1:08}",
        "result_code": f"{result_code:06}",
        "size": f"{size:012}",
        "file_path": file_path and f"X:\\ENCENADO\\{file_path}",
        "text": "",
    }
    fields = (values[name].encode("cp1252", "replace")[:width].ljust(width) for name, width in _FIELD_WIDTHS.items())
    return b"".join(fields) + b"\r\n"


def append_lines(log_path_template: str, timestamp: datetime, data: bytes) -> Path:
    """Append `data` to the log file for the date of `timestamp`, and return that file's path."""
    log_path = Path(log_path_template.replace("{data}", f"{timestamp:%Y%m%d}"))
    os.makedirs(log_path.parent, exist_ok=True)
    with log_path.open("ab") as log_file:
        log_file.write(data)
    return log_path


def replace_log(log_path: Path, replacement: LogReplacement, timestamp: datetime) -> None:
    match replacement:
        case LogReplacement.ROTATE:
            log_path.replace(f"{log_path}.1")
        case LogReplacement.TRUNCATE:
            os.truncate(log_path, 0)
        case LogReplacement.SAME_SIZE:
            line = format_line(timestamp, Operation.CONNECTION_END, "OUTRO-PERFIL")
            line_count, remainder = divmod(log_path.stat().st_size, len(line))
            log_path.write_bytes(b"\n" * remainder + line * line_count)
