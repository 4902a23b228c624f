"""The journal: what Task Scheduler would discard, as JSON lines, in one file a day."""

import contextlib
import enum
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime, Field, ValidationError

from van_agent.domain.record import Record
from van_agent.system import clock, files, lock

RECENT_DAY_COUNT = 7


class JournalEventType(enum.StrEnum):
    START = "inicio"
    RESULT = "resultado"
    END = "fim"
    # Ends a cycle that timed out waiting for the lock, which is neither a good cycle nor a failed one.
    SKIPPED = "desistencia"


class JournalEntry(Record):
    """The fields of a line that other modes read back."""

    timestamp: AwareDatetime = Field(alias="horario")
    mode: str = Field(alias="modo")
    process_id: int | None = Field(default=None, alias="processo")
    event_type: str = Field(alias="evento")
    subject: str = Field(default="", alias="assunto")
    text: str = Field(default="", alias="texto")
    data: dict[str, object] = Field(default={}, alias="dados")
    exit_code: int | None = Field(default=None, alias="codigoDeSaida")
    causes: list[str] = Field(default=[], alias="causas")


class JournalRepository:
    def __init__(self, ledger_directory: Path) -> None:
        self._directory, self._lock_path = ledger_directory / "diario", ledger_directory / "diario.lock"

    def append_entry(self, timestamp: datetime, fields: Mapping[str, object], *, lock_timeout_seconds: float) -> None:
        line = _encode_json({"horario": clock.format_iso(timestamp), **fields})
        files.create_directory(self._directory)
        # Appending is not atomic on Windows, and processes that do not hold the agent's lock write here too.
        with lock.acquire_lock(self._lock_path, timeout_seconds=lock_timeout_seconds):
            files.append_line(self._directory / _build_file_name(timestamp), line)

    def read_recent_entries(self, mode: str) -> Iterator[JournalEntry]:
        """Newest first, and read only as far as the caller goes. An entry dated in the future is left out."""
        now, marker = clock.get_now(), _encode_json(mode)
        since = now - timedelta(days=RECENT_DAY_COUNT)
        # From tomorrow's file, since the time zone may have changed.
        for day_count in range(-1, RECENT_DAY_COUNT + 1):
            path = self._directory / _build_file_name(now - timedelta(days=day_count))
            with contextlib.suppress(*files.NOT_FOUND_ERRORS):
                for entry in _parse_lines(line for line in files.read_lines_backward(path) if marker in line):
                    if entry.mode == mode and since <= entry.timestamp <= clock.get_now():
                        yield entry

    def search_entries(self, name: str, *, since: datetime | None = None) -> Iterator[JournalEntry]:
        first_file_name = _build_file_name(since) if since else ""
        for file_name in files.list_file_names(self._directory, missing_ok=True):
            if file_name.endswith(".jsonl") and file_name >= first_file_name:
                entries = _parse_lines(files.search_lines(self._directory / file_name, _encode_json(name)))
                yield from (entry for entry in entries if entry.subject == name)


def _build_file_name(timestamp: datetime) -> str:
    return f"{clock.convert_to_local(timestamp):%Y-%m-%d}.jsonl"


def _encode_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _parse_lines(lines: Iterable[bytes]) -> Iterator[JournalEntry]:
    for line in lines:
        with contextlib.suppress(ValidationError):
            yield JournalEntry.model_validate_json(line)
