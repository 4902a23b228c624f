"""From everything known about one file to a conclusion. Like an outcome, it is unknown on any doubt."""

import enum
from collections.abc import Set

from van_agent.domain.incidents import Resolution


class EvidenceType(enum.Enum):
    SENT = enum.auto()
    LOGGED_AS_SENT = enum.auto()
    INCONCLUSIVE = enum.auto()
    OPEN_INTENT = enum.auto()
    CLAIMED = enum.auto()
    FAILED = enum.auto()
    IN_OUTBOUND = enum.auto()
    ATTEMPTED = enum.auto()
    IN_FAILED_PREFIX = enum.auto()
    QUEUED = enum.auto()
    HELD = enum.auto()

    IN_INBOUND = enum.auto()
    ARRIVED = enum.auto()
    CORRELATED = enum.auto()
    QUARANTINED = enum.auto()
    UNKNOWN_PROVENANCE = enum.auto()


class Conclusion(enum.StrEnum):
    SENT = "enviado"
    NOT_SENT = "nao-enviado"
    UNKNOWN = "desconhecido"
    QUEUED = "na-fila"
    RECEIVED = "recebido"
    IN_INBOUND = "na-entrada"


class Diagnosis(enum.Enum):
    SENT_WITHOUT_OUTCOME = enum.auto()
    UNVERIFIED_FAILURE = enum.auto()
    CANCELLED = enum.auto()
    UNSENDABLE = enum.auto()
    SENT = enum.auto()
    SENT_DESPITE_OUTCOME = enum.auto()
    SENT_AND_IN_OUTBOUND = enum.auto()
    RESOLVED_AS_SENT = enum.auto()
    RESOLVED_AS_NOT_SENT = enum.auto()
    IN_OUTBOUND = enum.auto()
    PROBABLY_SENT = enum.auto()
    IN_DOUBT = enum.auto()
    NOT_SENT = enum.auto()
    UNDECIDED = enum.auto()
    ATTEMPTED = enum.auto()
    HELD = enum.auto()
    QUEUED = enum.auto()
    REMOVED_FROM_QUEUE = enum.auto()
    IN_INBOUND = enum.auto()
    QUARANTINED = enum.auto()
    RECEIVED_UNVERIFIED = enum.auto()
    RECEIVED = enum.auto()
    ARRIVED_WITHOUT_ENVELOPE = enum.auto()
    SOURCES_UNAVAILABLE = enum.auto()
    NO_TRACE = enum.auto()

    @property
    def conclusion(self) -> Conclusion:
        return Conclusion(self.label)

    @property
    def label(self) -> str:
        """The `conclusao` field."""
        return next((label for label, diagnoses in _LABELS.items() if self in diagnoses), "desconhecido")

    @property
    def requires_operator(self) -> bool:
        return self not in (Diagnosis.SENT, Diagnosis.RESOLVED_AS_SENT, Diagnosis.QUEUED, Diagnosis.RECEIVED)


_LABELS = {
    "enviado": (
        Diagnosis.SENT_WITHOUT_OUTCOME,
        Diagnosis.SENT,
        Diagnosis.SENT_DESPITE_OUTCOME,
        Diagnosis.SENT_AND_IN_OUTBOUND,
        Diagnosis.RESOLVED_AS_SENT,
    ),
    "nao-enviado": (
        Diagnosis.CANCELLED,
        Diagnosis.NOT_SENT,
        Diagnosis.RESOLVED_AS_NOT_SENT,
        Diagnosis.REMOVED_FROM_QUEUE,
    ),
    "na-fila": (Diagnosis.UNSENDABLE, Diagnosis.HELD, Diagnosis.QUEUED),
    "na-entrada": (Diagnosis.IN_INBOUND,),
    "recebido": (Diagnosis.QUARANTINED, Diagnosis.RECEIVED_UNVERIFIED, Diagnosis.RECEIVED),
}


def diagnose_file(evidence: Set[EvidenceType], resolution: Resolution | None, *, is_complete: bool) -> Diagnosis:
    """The first rule that matches wins. `resolution` is the operator's last answer other than `ciente`.

    `is_complete` is False if some source could not be read, and then nothing is concluded from an absence.
    """
    has = evidence.__contains__
    is_unconfirmed = has(EvidenceType.FAILED) or has(EvidenceType.INCONCLUSIVE) or has(EvidenceType.OPEN_INTENT)
    is_resolvable = is_unconfirmed or has(EvidenceType.LOGGED_AS_SENT)
    rules = (
        (has(EvidenceType.SENT) and has(EvidenceType.IN_OUTBOUND), Diagnosis.SENT_AND_IN_OUTBOUND),
        (has(EvidenceType.SENT) and is_unconfirmed, Diagnosis.SENT_DESPITE_OUTCOME),
        (has(EvidenceType.SENT), Diagnosis.SENT),
        (has(EvidenceType.IN_OUTBOUND), Diagnosis.IN_OUTBOUND),
        (is_resolvable and resolution is Resolution.SENT, Diagnosis.RESOLVED_AS_SENT),
        (is_resolvable and resolution is Resolution.NOT_SENT and is_complete, Diagnosis.RESOLVED_AS_NOT_SENT),
        (has(EvidenceType.LOGGED_AS_SENT), Diagnosis.PROBABLY_SENT),
        (has(EvidenceType.INCONCLUSIVE), Diagnosis.IN_DOUBT),
        (has(EvidenceType.FAILED) and is_complete, Diagnosis.NOT_SENT),
        (
            not has(EvidenceType.FAILED) and (has(EvidenceType.OPEN_INTENT) or has(EvidenceType.CLAIMED)),
            Diagnosis.UNDECIDED,
        ),
        (has(EvidenceType.ATTEMPTED) and is_complete, Diagnosis.ATTEMPTED),
        (has(EvidenceType.QUEUED) and has(EvidenceType.HELD) and is_complete, Diagnosis.HELD),
        (has(EvidenceType.QUEUED) and is_complete, Diagnosis.QUEUED),
        (has(EvidenceType.IN_FAILED_PREFIX) and is_complete, Diagnosis.REMOVED_FROM_QUEUE),
        (has(EvidenceType.IN_INBOUND), Diagnosis.IN_INBOUND),
        (has(EvidenceType.QUARANTINED), Diagnosis.QUARANTINED),
        (has(EvidenceType.UNKNOWN_PROVENANCE), Diagnosis.RECEIVED_UNVERIFIED),
        (has(EvidenceType.CORRELATED), Diagnosis.RECEIVED),
        (not is_complete, Diagnosis.SOURCES_UNAVAILABLE),
        (has(EvidenceType.ARRIVED), Diagnosis.ARRIVED_WITHOUT_ENVELOPE),
    )
    return next((diagnosis for applies, diagnosis in rules if applies), Diagnosis.NO_TRACE)
