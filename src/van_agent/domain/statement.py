"""What the evidence about one file shows, and the statement that lists it for the files of a period."""

import collections
import dataclasses
import enum
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from van_agent.domain.envelope import ReceptionInfo
from van_agent.domain.incidents import Incident, Resolution
from van_agent.system import clock


class Conclusion(enum.StrEnum):
    SENT = "enviado"
    NOT_SENT = "nao-enviado"
    UNKNOWN = "desconhecido"
    QUEUED = "na-fila"
    RECEIVED = "recebido"
    IN_INBOUND = "na-entrada"


class Diagnosis(enum.Enum):
    """Each value is the conclusion, and then what tells it from the others."""

    SENT = Conclusion.SENT, "outcome"
    SENT_DESPITE_OUTCOME = Conclusion.SENT, "other outcome"
    SENT_WITHOUT_OUTCOME = Conclusion.SENT, "no outcome"
    SENT_AND_IN_OUTBOUND = Conclusion.SENT, "outbound"
    RESOLVED_AS_SENT = Conclusion.SENT, "answer"
    NOT_SENT = Conclusion.NOT_SENT, "outcome"
    CANCELLED = Conclusion.NOT_SENT, "cancellation"
    RESOLVED_AS_NOT_SENT = Conclusion.NOT_SENT, "answer"
    UNUSABLE_KEY = Conclusion.NOT_SENT, "name"
    QUEUED = Conclusion.QUEUED, "send"
    HELD = Conclusion.QUEUED, "hold"
    UNSENDABLE = Conclusion.QUEUED, "refusal"
    IN_INBOUND = Conclusion.IN_INBOUND, "waiting"
    RECEIVED = Conclusion.RECEIVED, "correlated"
    RECEIVED_UNVERIFIED = Conclusion.RECEIVED, "unknown provenance"
    QUARANTINED = Conclusion.RECEIVED, "quarantine"
    PROBABLY_SENT = Conclusion.UNKNOWN, "log"
    IN_DOUBT = Conclusion.UNKNOWN, "outcome"
    UNVERIFIED_FAILURE = Conclusion.UNKNOWN, "no claim"
    UNDECIDED = Conclusion.UNKNOWN, "intent"
    TRACES_ONLY = Conclusion.UNKNOWN, "traces"
    SOURCES_UNAVAILABLE = Conclusion.UNKNOWN, "error"
    NO_TRACE = Conclusion.UNKNOWN, "nothing"

    @property
    def conclusion(self) -> Conclusion:
        return self.value[0]

    @property
    def requires_operator(self) -> bool:
        """A `falha` needs a person only while its incident is open."""
        normal = Diagnosis.SENT, Diagnosis.RESOLVED_AS_SENT, Diagnosis.QUEUED, Diagnosis.RECEIVED
        return self.conclusion is not Conclusion.NOT_SENT and self not in normal


def diagnose_retorno(info: ReceptionInfo) -> Diagnosis:
    if info.is_correlated:
        return Diagnosis.RECEIVED
    return Diagnosis.QUARANTINED if info.causes_quarantine else Diagnosis.RECEIVED_UNVERIFIED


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
    def direction(self) -> Direction:
        is_retorno = self.diagnosis.conclusion in (Conclusion.RECEIVED, Conclusion.IN_INBOUND)
        return Direction.RETORNO if is_retorno else Direction.REMESSA

    @property
    def category(self) -> str:
        """The conclusion, with the distinctions that treasury needs."""
        if self.is_repetition:
            return FileState.DUPLICATE
        categories: dict[Diagnosis, str] = {Diagnosis.CANCELLED: "cancelada", Diagnosis.HELD: FileState.HELD}
        return categories.get(self.diagnosis, self.diagnosis.conclusion)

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
