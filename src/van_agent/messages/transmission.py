"""The console's account of admission, sending and publishing."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.events import Message
from van_agent.domain.incidents import Hold, IncidentKind
from van_agent.domain.names import MAX_NAME_BYTES, NameDefect
from van_agent.domain.storage import EnvelopeKind
from van_agent.messages import incidents
from van_agent.messages.common import MOVE_MANUALLY, describe_error, format_duration, format_list, format_local_time

HELD_RESULT = "suspensa"
_HOLD_HINT = "Pergunte à tesouraria se as contas já foram pagas, e use van-agent cancelar ou van-agent liberar."

# Consequences, which precede the cause of an error.
STAYS_QUEUED = "continua na fila"
UNDECIDED = "nada foi enviado agora, e o desfecho fica para depois"
STAYS_IN_LEDGER = "um registro continua só nesta máquina, sem chegar ao bucket"
NOT_DEPOSITED = "não foi enviado"
WITHDRAWAL_FAILED = "não foi possível retirá-lo da SAÍDA, de onde o cliente ainda pode enviá-lo"
BACKUP_UNREADABLE = "pode ter saído, não pague de novo; o desfecho espera até que o BACKUP possa ser lido"

CLAIM_LOST = Message("outra máquina ou um operador o reservou agora; nada foi enviado por aqui")
LEFT_QUEUE = Message("foi tirado da fila por outra pessoa ou sistema; nada foi enviado por aqui")
CHANGED_DURING_CYCLE = Message("mudou durante o ciclo, e fica para o próximo")
TOO_MANY_RELOADS = Message(
    "continua na fila: o objeto ou a cópia baixada mudou a cada tentativa, ou outra de mesmo conteúdo teve um erro",
    "Se persistir, veja se um antivírus altera os arquivos de van-agent\\preparo, ao lado da SAÍDA.",
)
INDEX_INCOMPLETE = Message("nada é enviado enquanto os cancelamentos antigos desta máquina não chegam ao bucket")
STALE_FILE_WITHDRAWN = Message("estava na SAÍDA e foi guardado em {directory}")
FOREIGN_FILE_IN_OUTBOUND = Message("está na SAÍDA, e não foi o agente que o pôs lá", MOVE_MANUALLY)
DEADLINE_EXPIRED = Message("o ciclo esgotou o seu tempo, e o próximo continua")
STOPPED_BY_FAILED_RUN = Message("nada mais será enviado neste ciclo")

NAME_DEFECTS = {
    NameDefect.IN_SUBDIRECTORY: "está em uma subpasta da fila",
    NameDefect.TOO_LONG: f"o nome passa de {MAX_NAME_BYTES} bytes",
    NameDefect.INVALID_ON_WINDOWS: "o Windows não aceita este nome de arquivo",
    NameDefect.MISCLASSIFIED_BY_BACKEND: "o backend tomaria o envelope deste nome por uma recepção ou uma duplicata",
}


def describe_unusable_key(defect: NameDefect, key: str) -> Message:
    return Message(
        f"{NAME_DEFECTS[defect]}. Nada foi enviado; o objeto foi movido para {key}, sem envelope",
        "O backend não fica sabendo: avise quem gerou o arquivo.",
    )


def describe_foreign_claim(machine: str, claimed_at: datetime, timeout: timedelta) -> Message:
    return Message(
        f"reservado pela máquina {machine} em {format_local_time(claimed_at)}, ainda sem desfecho; pode ter saído",
        f"Não pague de novo. Se continuar assim {format_duration(timeout)} depois da reserva, vai para revisao.",
    )


def describe_hold_reasons(hold: Hold) -> str:
    reasons = []
    if hold.is_too_old:
        reasons.append("passou do prazo na fila")
    if hold.same_content_names:
        reasons.append(f"tem o mesmo conteúdo de {format_list(hold.same_content_names, limit=5)}")
    return " e ".join(reasons)


def describe_hold(hold: Hold) -> Message:
    return Message(
        f"{HELD_RESULT}: {describe_hold_reasons(hold)}",
        _HOLD_HINT,
    )


def describe_standing_holds(held_names: Sequence[str]) -> Message:
    return Message(f"{len(held_names)} remessa(s) ainda suspensa(s): {format_list(held_names, limit=3)}", _HOLD_HINT)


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
