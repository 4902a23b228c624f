"""The kinds of incident, and what opens and closes each."""

import enum

from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.evidence import LoggedSend, classify_send_lines, count_send_starts
from van_agent.domain.log_line import parse_line


class IncidentKind(enum.StrEnum):
    REVIEW = "revisao"
    FAILURE = "falha"
    CONTRADICTED_FAILURE = "falha-contestada"
    HOLD = "suspensao"
    DUPLICATE = "duplicata"
    UNUSABLE_KEY = "nome-inutilizavel"
    ORPHAN = "orfao"
    INTERRUPTED_SEND = "envio-interrompido"
    REPEATED_SEND = "envio-repetido"
    ALTERED_SEND = "envio-alterado"
    UNREQUESTED_SEND = "envio-nao-pedido"
    SENT_OBJECT_CHANGED = "objeto-trocado"
    QUARANTINED_RETORNO = "quarentena"
    MISSING_RETORNO = "retorno-ausente"
    REFUSED_RETORNO = "retorno-recusado"
    NO_RETORNO = "sem-retorno"


class Resolution(enum.StrEnum):
    SENT = "enviado"
    NOT_SENT = "nao-enviado"
    ACKNOWLEDGED = "ciente"


def is_closed_by(kind: IncidentKind, resolution: Resolution) -> bool:
    if kind is IncidentKind.REVIEW:
        return resolution is not Resolution.ACKNOWLEDGED
    return kind is not IncidentKind.HOLD


def get_outcome_incidents(outcome: Envelope) -> list[IncidentKind]:
    """The incidents that follow from a remessa's published outcome alone."""
    kinds = []
    if outcome.status is TransferStatus.REVIEW:
        kinds.append(IncidentKind.REVIEW)
    if outcome.status is TransferStatus.FAILED and not outcome.is_cancellation:
        kinds.append(IncidentKind.FAILURE)
    if count_send_starts(map(parse_line, outcome.log_lines)) > 1:
        kinds.append(IncidentKind.REPEATED_SEND)
    return kinds


def is_contradicted_by_log(failure: Envelope) -> bool:
    return classify_send_lines(map(parse_line, failure.log_lines)) in (LoggedSend.SUCCEEDED, LoggedSend.INCONCLUSIVE)
