"""The fake client's own JSON-lines record of what it did. Tests use it as their oracle."""

import enum
import json
from pathlib import Path
from typing import Any


class EventType(enum.StrEnum):
    RUN = "execucao"
    """Has `argumentos`."""
    DELIVERY = "entrega"
    """Has `arquivo` and `sha256`."""
    HANG = "travado"
    """Has `processo`, the client's process id."""
    UPDATER = "atualizador"
    """Has `processo`, the id of the child process."""


def append_event(event_log_path: Path, event_type: EventType, **fields: object) -> None:
    with event_log_path.open("a", encoding="ascii") as event_log:
        event_log.write(json.dumps({"evento": event_type, **fields}) + "\n")


def read_events(event_log_path: Path, event_type: EventType) -> list[dict[str, Any]]:
    """Oldest first. A last line that a running client has not finished is skipped."""
    lines = event_log_path.read_text("ascii").splitlines(keepends=True) if event_log_path.exists() else []
    events = (json.loads(line) for line in lines if line.endswith("\n"))
    return [event for event in events if event["evento"] == event_type]
