"""A statement: the files of a period, and whatever is still waiting."""

import collections
import dataclasses
import enum
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from van_agent.domain.diagnosis import Diagnosis
from van_agent.domain.incidents import Incident, Resolution
from van_agent.system import clock


class Direction(enum.StrEnum):
    REMESSA = "remessa"
    RETORNO = "retorno"


class FileState(enum.StrEnum):
    SENT = "transmitido"
    FAILED = "falha"
    REVIEW = "revisao"
    HELD = "suspensa"
    QUEUED = "na-fila"
    RECEIVED = "recebido"
    DUPLICATE = "duplicado"


class Proof(enum.StrEnum):
    MATCHES = "confere"
    DIFFERS = "diverge"
    ABSENT = "ausente"


class Period(NamedTuple):
    """Local dates, both inclusive."""

    start_date: date
    end_date: date

    def contains_time(self, timestamp: datetime) -> bool:
        return self.start_date <= clock.convert_to_local(timestamp).date() <= self.end_date


@dataclasses.dataclass(slots=True)
class StatementRow:
    name: str
    timestamp: datetime
    direction: Direction
    state: FileState
    diagnosis: Diagnosis
    size: int | None = None
    sha256: str | None = None
    proof: Proof = Proof.ABSENT
    resolution: Resolution | None = None
    # It repeats a name or a content that has its own row, so no total may count it as another payment.
    is_repetition: bool = False
    requires_operator: bool = False
    notes: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    # The stamped key of its envelope, by which an incident may refer to it.
    status_key: str | None = None

    @property
    def category(self) -> str:
        """The conclusion, with the distinctions that treasury needs."""
        if self.is_repetition:
            return FileState.DUPLICATE
        return {Diagnosis.CANCELLED: "cancelada", Diagnosis.HELD: FileState.HELD}.get(
            self.diagnosis, self.diagnosis.conclusion
        )

    def add_note(self, note: str, *, requires_operator: bool = False) -> None:
        # Notes are shown in one paragraph, and a `detalhe` may end with free text.
        self.notes += (note if note.endswith((".", "!", "?")) else f"{note}.",)
        self.requires_operator |= requires_operator

    def to_columns(self) -> dict[str, object]:
        """In the order of the CSV, where a new column goes last."""
        return {
            "arquivo": self.name,
            "horario": clock.format_iso(self.timestamp),
            "direcao": self.direction,
            "estado": self.state,
            "bytes": self.size,
            "sha256": self.sha256,
            "prova": self.proof,
            "resolucao": self.resolution,
            "atencao": self.requires_operator,
            "observacao": " ".join(self.notes),
            "decisoes": list(self.decisions),
            "conclusao": self.diagnosis.conclusion,
        }


class Statement(NamedTuple):
    period: Period
    generated_at: datetime
    machine: str
    is_bucket_only: bool
    # Oldest first.
    rows: Sequence[StatementRow]
    # The open incidents that are about none of `rows`.
    other_incidents: Sequence[Incident]
    # What could not be read. Any entry makes the statement partial.
    gaps: Sequence[str]

    def count_rows(self, attribute: str) -> collections.Counter[str]:
        return collections.Counter(getattr(row, attribute) for row in self.rows)
