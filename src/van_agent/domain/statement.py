"""A statement: the files of a period, and whatever is still waiting."""

import collections
import dataclasses
import enum
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from van_agent.domain.incidents import Resolution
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
    size: int | None = None
    sha256: str | None = None
    proof: Proof = Proof.ABSENT
    resolution: Resolution | None = None
    requires_operator: bool = False
    notes: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    # The key of the row's envelope, published or not.
    status_key: str | None = None
    # Where the bucket should hold the file's bytes.
    object_key: str | None = None

    def add_note(self, note: str, *, requires_operator: bool = False) -> None:
        # Notes are shown in one paragraph, and a `detalhe` may end with free text.
        self.notes += (note if note.endswith((".", "!", "?")) else f"{note}.",)
        self.requires_operator |= requires_operator

    def to_event_data(self) -> dict[str, object]:
        """The contract's fields in its order, and then ours."""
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
        }


class Statement(NamedTuple):
    period: Period
    generated_at: datetime
    machine: str
    # Oldest first.
    rows: Sequence[StatementRow]
    # The name and description of each open incident that is about none of `rows`.
    other_incidents: Sequence[tuple[str, str]]
    # What could not be read. Any entry makes the statement partial.
    gaps: Sequence[str]

    def count_states(self) -> dict[tuple[Direction, FileState], int]:
        """In the order of the enumerations, without zeros."""
        counts = collections.Counter((row.direction, row.state) for row in self.rows)
        keys = ((direction, state) for direction in Direction for state in FileState)
        return {key: counts[key] for key in keys if counts[key]}

    def count_proofs(self) -> dict[Proof, int]:
        counts = collections.Counter(row.proof for row in self.rows)
        return {proof: counts[proof] for proof in Proof}
