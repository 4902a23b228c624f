"""The index of received contents, by SHA-256."""

import contextlib
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from van_agent.domain.envelope import ReceptionInfo
from van_agent.domain.events import CorruptRecordError
from van_agent.domain.record import Record
from van_agent.ledger.repository import HashedRepository, read_record, write_record
from van_agent.system import clock, files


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

    def read_record(self, sha256: str) -> RetornoRecord | None:
        return self.read_path(self.get_path(sha256))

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
