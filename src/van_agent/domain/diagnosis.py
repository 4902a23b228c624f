"""What the evidence about one file shows, and the `conclusao` that follows from it."""

import enum

from van_agent.domain.envelope import ReceptionInfo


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
    IN_OUTBOUND = Conclusion.UNKNOWN, "outbound"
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
