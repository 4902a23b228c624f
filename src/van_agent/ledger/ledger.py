"""The repositories of one ledger directory, and those that are a single file."""

import contextlib
from pathlib import Path

from pydantic import AwareDatetime, Field

from van_agent.domain.breaker_rules import BlockKind
from van_agent.domain.provenance import LogCheckpoint
from van_agent.domain.record import Record
from van_agent.ledger.journal import JournalRepository
from van_agent.ledger.outbox import OutboxRepository
from van_agent.ledger.repository import RemessaRepository, RetornoRepository, read_record, write_record
from van_agent.ledger.waiting import WaitingRecords
from van_agent.system import files, lock


class Block(Record):
    kind: BlockKind = Field(alias="tipo")
    reason: str = Field(alias="motivo")
    since: AwareDatetime = Field(alias="desde")


class BreakerState(Record):
    last_failure: str | None = Field(default=None, alias="ultimaFalha")
    # Set before a send run, with the count already raised, so that a run during which the agent dies counts as failed.
    is_sending: bool = Field(default=False, alias="envioEmCurso")
    # Such a run, until transmission has decided its files: one of them may yet prove to be `transmitido`.
    has_undecided_run: bool = Field(default=False, alias="execucaoSemDesfecho")
    unconfirmed_run_count: int = Field(default=0, alias="execucoesSemTransmitido")
    # Set once a run that worked and moved no file has left evidence. From then on, a run with none has failed.
    expects_evidence: bool = Field(default=False, alias="exigeVestigio")
    has_failed_probe: bool = Field(default=False, alias="sondaFalhou")
    # After a failed probe, and only while the client's last run is a reception that worked.
    reception_succeeded_at: AwareDatetime | None = Field(default=None, alias="recepcaoBoaEm")
    block: Block | None = Field(default=None, alias="bloqueio")


class BreakerRepository:
    def __init__(self, ledger_directory: Path) -> None:
        self._path = ledger_directory / "conexao.json"

    def read_state(self) -> BreakerState:
        return read_record(self._path, BreakerState) or BreakerState()

    def write_state(self, state: BreakerState) -> None:
        write_record(self._path, state)


class CheckpointRepository:
    """How far reception has read the transfer log."""

    def __init__(self, ledger_directory: Path) -> None:
        self._path = ledger_directory / "marcador.json"

    def read_checkpoint(self) -> LogCheckpoint | None:
        return read_record(self._path, LogCheckpoint)

    def write_checkpoint(self, checkpoint: LogCheckpoint) -> None:
        write_record(self._path, checkpoint)


class CycleLock:
    """The lock that the modes which run the client share."""

    def __init__(self, ledger_directory: Path) -> None:
        self._path = ledger_directory / "agente.lock"

    def acquire_lock(self, timeout_seconds: float) -> contextlib.AbstractContextManager[None]:
        files.create_directory(self._path.parent)
        return lock.acquire_lock(self._path, timeout_seconds=timeout_seconds)

    def is_locked(self) -> bool:
        return lock.is_locked(self._path)

    def was_ever_acquired(self) -> bool:
        return files.stat_or_none(self._path) is not None


class Ledger:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.remessas = RemessaRepository(directory)
        self.retornos = RetornoRepository(directory)
        self.outbox = OutboxRepository(directory)
        self.breaker = BreakerRepository(directory)
        self.checkpoint = CheckpointRepository(directory)
        self.waiting = WaitingRecords(directory)
        self.journal = JournalRepository(directory)
        self.lock = CycleLock(directory)
