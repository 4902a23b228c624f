"""What the transfer log says about a received file, and the records that keep it until the file is archived."""

from collections.abc import Iterable

from pydantic import AwareDatetime, Field

from van_agent.domain.log_line import CodeClass, LogLine, Operation, classify_code, parse_line
from van_agent.domain.record import Record

# A format 1 checkpoint holds the lines of every waiting file.
_MAX_BYTES = 256 * 1024**2


def drop_refused_receptions(lines: Iterable[LogLine]) -> list[LogLine]:
    """A refused reception wrote nothing in ENTRADA. One whose connection broke is unfinished, and its lines stay."""
    kept: list[LogLine] = []
    for line in lines:
        if not line.is_failed_reception or classify_code(line.result) is CodeClass.CONNECTION:
            kept.append(line)
        elif kept and kept[-1].operation == Operation.RECEIVE_START:
            kept.pop()
    return kept


class Provenance(Record):
    lines: list[str] = Field(default=[], alias="linhas")
    # Whether the absence of a line means anything.
    was_log_read: bool = Field(alias="logLido")
    # For a file with no line, until a run of the client shows whether the log is being written at all.
    awaits_run: bool = Field(default=False, alias="aguardaExecucao")
    exit_code: int | None = Field(default=None, alias="exitCode")
    # None if the file could not be read when it was seen.
    sha256: str | None = None
    # Format 1 stamped a second key of one name with this time, and an upload that it began must end at the same key.
    modified: AwareDatetime | None = Field(default=None, alias="modificadoEm")

    def correlates_file(self, size: int) -> bool:
        """The last receive line is a successful end, and the file is not shorter than the size that it logged."""
        lines = drop_refused_receptions(map(parse_line, self.lines))
        return bool(lines) and lines[-1].is_successful(Operation.RECEIVE_END) and size >= (lines[-1].size or 0)


class LogCheckpoint(Record):
    max_bytes = _MAX_BYTES

    offsets: dict[str, int] = Field(alias="posicao")
    # For each recent log file, a hash of the bytes before its offset.
    fingerprints: dict[str, str] = Field(default={}, alias="impressoes")
    timestamp: AwareDatetime = Field(alias="horario")
    # Orders the copies in the ledger and in the manifests, which `timestamp` cannot do if the clock steps back.
    sequence: int = Field(default=0, alias="sequencia")
    last_arrival_at: AwareDatetime | None = Field(default=None, alias="ultimaChegada")
    # Names that were taken while the log was unreadable. Their lines must not correlate a later file.
    unread_names: list[str] = Field(default=[], alias="semLog")
    # The end lines of failed receptions that have neither a later success nor an incident yet.
    failed_lines: list[str] = Field(default=[], alias="recusas")
    # Format 1 kept the provenance of the files in ENTRADA here. It moves to the manifests.
    waiting_files: dict[str, Provenance] = Field(default={}, alias="origens")


class ArrivalManifest(Record):
    """The files of one arrival directory."""

    max_bytes = _MAX_BYTES

    files: dict[str, Provenance] = Field(alias="arquivos")
    # A write-ahead copy: if the ledger's cannot be written, these files' lines must still not be read again.
    checkpoint: LogCheckpoint | None = Field(default=None, alias="marcador")
