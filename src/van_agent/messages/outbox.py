"""The console's account of publishing an envelope and following it up."""

from collections.abc import Sequence

from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.events import Message
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.keys import EnvelopeKind
from van_agent.messages import incidents
from van_agent.messages.common import describe_error

DUPLICATE_RESULT = "duplicado"
ENTRY_NOT_SAVED = "a pendência não pôde ser gravada"

# The incidents that an envelope's own `detalhe` does not explain.
_UNEXPLAINED_KINDS = (IncidentKind.CONTRADICTED_FAILURE, IncidentKind.SENT_OBJECT_CHANGED)


def describe_unfinished(status: TransferStatus) -> str:
    return f"o desfecho {status} foi publicado, mas falta concluí-lo"


def describe_unpublished(kind: EnvelopeKind, status: TransferStatus) -> str:
    has_left = kind is EnvelopeKind.OUTCOME and status is TransferStatus.SENT
    warning = "SAIU para o banco, não pague de novo; " if has_left else ""
    return f"{warning}o desfecho ({status}) está gravado, mas falta publicá-lo"


def describe_orphan(envelope: Envelope, error: Exception) -> Message:
    return Message(
        f"o desfecho {envelope.status} não foi gravado nem publicado: {describe_error(error).text}. "
        f"Dizia: {envelope.detail}",
        'Guarde esta mensagem, conserte o disco e o acesso ao bucket e siga "Desfecho órfão" no manual de operação.',
    )


def describe_finished_remessa(
    result: str, published: Envelope, kinds: Sequence[IncidentKind], own_status: TransferStatus
) -> Message:
    if result == TransferStatus.SENT and not kinds and own_status is published.status:
        return Message(result)
    warnings = [f"Atenção: {incidents.DESCRIPTIONS[kind]}." for kind in kinds if kind in _UNEXPLAINED_KINDS]
    sentences = [*warnings, published.detail]
    if own_status is not published.status:
        sentences.append(f"Este desfecho já estava publicado e prevalece sobre o apurado agora ({own_status}).")
    return Message(
        f"{result}: {' '.join(sentences)}", "Para encerrar a ocorrência, veja van-agent situacao." if kinds else ""
    )
