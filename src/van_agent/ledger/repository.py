"""The ledger's JSON records: how any is read and written, and those of each remessa and each retorno."""

import contextlib
import heapq
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from van_agent.domain.envelope import ReceptionInfo, TransferStatus
from van_agent.domain.events import CorruptRecordError
from van_agent.domain.names import hash_text
from van_agent.domain.record import Record
from van_agent.domain.storage import ObjectMetadata
from van_agent.messages import common as text
from van_agent.system import clock, files

_RECORD_FILE_NAME = re.compile(r"[0-9a-f]{64}\.json")
_NEWEST_RECORD_COUNT = 20


def read_record[R: Record](path: Path, model_class: type[R]) -> R | None:
    """Return None only if `path` does not exist. An oversized file is refused before it is loaded."""
    try:
        with files.open_for_read(path) as source:
            if (size := source.seek(0, os.SEEK_END)) <= model_class.max_bytes:
                source.seek(0)
                return model_class.decode_json(source.read(size))
    except files.NOT_FOUND_ERRORS:
        return None
    except ValueError:
        pass
    raise CorruptRecordError(text.CORRUPT_RECORD.fill_template(path=path))


def write_record(path: Path, record: Record, *, sync: bool = True) -> None:
    files.write_atomic(path, record.encode_json(), sync=sync)


class HashedRepository[R: Record]:
    """A directory of records, each named by a SHA-256. Callers treat paths as opaque handles."""

    model_class: type[R]

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_path(self, identifier: str) -> Path:
        return self._directory / f"{hash_text(identifier)}.json"

    def read_path(self, path: Path) -> R | None:
        return read_record(path, self.model_class)

    def read_record(self, identifier: str) -> R | None:
        return self.read_path(self.get_path(identifier))

    def has_record(self, identifier: str) -> bool:
        """True for a corrupt record too."""
        return files.stat_or_none(self.get_path(identifier)) is not None

    def list_paths(self, *, modified_since: datetime | None = None) -> list[Path]:
        entries = self._scan_records()
        if modified_since:
            threshold = modified_since.timestamp()
            entries = (entry for entry in entries if entry.stat().st_mtime >= threshold)
        return [self._directory / name for name in sorted(entry.name for entry in entries)]

    def read_newest_records(self) -> Iterator[R]:
        entries = heapq.nlargest(_NEWEST_RECORD_COUNT, self._scan_records(), key=lambda entry: entry.stat().st_mtime_ns)
        return self.read_valid_records(self._directory / entry.name for entry in entries)

    def read_valid_records(self, paths: Iterable[Path]) -> Iterator[R]:
        """Only for a summary of many records. Whatever acts on a corrupt one reports it."""
        for path in paths:
            with contextlib.suppress(CorruptRecordError):
                yield from filter(None, [self.read_path(path)])

    def count_records(self) -> int:
        return sum(1 for _ in self._scan_records())

    def _scan_records(self) -> Iterator[os.DirEntry[str]]:
        entries = files.scan_directory(self._directory, missing_ok=True)
        return (entry for entry in entries if _RECORD_FILE_NAME.fullmatch(entry.name))


class RemessaRecord(Record):
    """`intent` is written before a name enters SAÍDA, and `done` once its outcome is known."""

    name: str = Field(alias="arquivo")
    state: Literal["intent", "done"] = Field(alias="estado")
    status: TransferStatus | None = Field(default=None, alias="situacao")
    registered_at: AwareDatetime = Field(alias="registradoEm")
    concluded_at: AwareDatetime | None = Field(default=None, alias="concluidoEm")
    etag: str | None = None
    sha256: str | None = None
    # The token of the claim. Records of the Go agent and of format 1 have none.
    token: str | None = None

    @property
    def is_intent(self) -> bool:
        return self.state == "intent"

    @model_validator(mode="after")
    def _check_status(self) -> Self:
        if not self.is_intent and self.status in (None, TransferStatus.RECEIVED):
            raise ValueError("a done record needs the status of a remessa")
        return self


class RemessaRepository(HashedRepository[RemessaRecord]):
    """By name. It also has the claim tokens that this machine never used."""

    model_class = RemessaRecord

    def __init__(self, ledger_directory: Path) -> None:
        super().__init__(ledger_directory)
        # One marker for each unfinished send, so that recovery need not read every record.
        self._markers_directory = ledger_directory / "em-curso"
        self._unused_tokens_directory = ledger_directory / "tokens-nao-usados"

    def write_intent(self, name: str, queued: ObjectMetadata, token: str) -> None:
        files.create_marker(self._markers_directory / hash_text(name))
        now = clock.get_now()
        intent = RemessaRecord(
            name=name, state="intent", registered_at=now, etag=queued.etag, sha256=queued.sha256, token=token
        )
        write_record(self.get_path(name), intent)

    def delete_intent(self, name: str) -> None:
        """Only for a name that provably never entered SAÍDA."""
        files.delete_file(self.get_path(name))
        self.clear_marker(self.get_path(name))

    def mark_done(self, name: str, status: TransferStatus) -> None:
        record = self.read_record(name) or RemessaRecord(name=name, state="intent", registered_at=clock.get_now())
        if record.is_intent or record.status is not status:
            done = record.replace_fields(state="done", status=status, concluded_at=clock.get_now())
            write_record(self.get_path(name), done)

    def list_marked_paths(self) -> list[Path]:
        """The records whose send may be unfinished."""
        markers = files.list_file_names(self._markers_directory, missing_ok=True)
        return [self._directory / f"{marker}.json" for marker in markers]

    def clear_marker(self, record_path: Path) -> None:
        files.delete_file(self._markers_directory / record_path.stem)

    def mark_token_unused(self, token: str) -> None:
        files.create_marker(self._unused_tokens_directory / hash_text(token))

    def is_token_unused(self, token: str) -> bool:
        return files.stat_or_none(self._unused_tokens_directory / hash_text(token)) is not None


class RetornoRecord(Record):
    """Only the Go agent writes `intent`, which means not yet uploaded."""

    sha256: str
    name: str = Field(alias="arquivo")
    state: Literal["intent", "done"] = Field(alias="estado")
    key: str = Field(default="", alias="chave")
    registered_at: AwareDatetime = Field(alias="registradoEm")
    concluded_at: AwareDatetime | None = Field(default=None, alias="concluidoEm")

    @model_validator(mode="after")
    def _check_key(self) -> Self:
        if self.state == "done" and not self.key:
            raise ValueError("a done record needs a key")
        return self


class DelayCheck(Record):
    """The result of the last search for a send that no retorno has followed."""

    next_check_at: AwareDatetime | None = Field(default=None, alias="proximaVerificacao")
    reported_name: str | None = Field(default=None, alias="arquivo")


class RetornoRepository(HashedRepository[RetornoRecord]):
    """The index of received contents."""

    model_class = RetornoRecord

    def __init__(self, ledger_directory: Path) -> None:
        super().__init__(ledger_directory / "recepcao")
        self._delay_check_path = ledger_directory / "sem-retorno.json"

    def read_delay_check(self) -> DelayCheck:
        """It only saves work, so a corrupt one counts as absent."""
        with contextlib.suppress(CorruptRecordError):
            return read_record(self._delay_check_path, DelayCheck) or DelayCheck()
        return DelayCheck()

    def write_delay_check(self, check: DelayCheck) -> None:
        write_record(self._delay_check_path, check)

    def get_path(self, identifier: str) -> Path:
        """`identifier` is already a SHA-256."""
        return self._directory / f"{identifier}.json"

    def find_stored_key(self, sha256: str) -> str | None:
        record = self.read_record(sha256)
        return record.key if record and record.state == "done" else None

    def find_latest_record(self) -> RetornoRecord | None:
        return max(self.read_newest_records(), key=lambda record: record.registered_at, default=None)

    def record_upload(self, name: str, info: ReceptionInfo, received_at: datetime) -> None:
        """Durable only after `sync_records`."""
        if self.find_stored_key(info.sha256) != info.key:
            times = {"registered_at": received_at, "concluded_at": clock.get_now()}
            record = RetornoRecord(sha256=info.sha256, name=name, state="done", key=info.key, **times)
            write_record(self.get_path(info.sha256), record, sync=False)

    def sync_records(self) -> None:
        with contextlib.suppress(*files.NOT_FOUND_ERRORS):
            files.sync_directory(self._directory)
