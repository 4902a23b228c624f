"""The rows, totals and errors of `extrato`. The HTML page has its own text, in its template."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.events import Message
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.refusals import Hold
from van_agent.domain.statement import Period, Proof, Statement, StatementRow
from van_agent.messages import incidents, transmission
from van_agent.messages.common import describe_error, format_list, format_local_time

STATEMENT = "extrato"
TOTALS = "totais"
PROOF = "prova"
PARTIAL_LABEL = "EXTRATO PARCIAL"
PARTIAL = Message(
    "PARCIAL: nem tudo pôde ser lido, e um arquivo que falta aqui pode ter saído",
    "Resolva os erros acima e repita.",
)
WRITTEN = Message("gravado em {path}")
MISSING_DIRECTORY = Message("--destino: a pasta {directory} não existe", "Crie-a, ou escolha outra.")

WILL_BE_SENT = "Ainda não saiu; será enviada."
WILL_BE_SENT_AFTER_STOP = "Ainda não saiu; espera o fim da pausa ou do bloqueio."
WILL_BE_REFUSED = "Será recusada, sem envio. {reason}"
WILL_NOT_BE_SENT = "Não será enviada: {reason}."
HAS_RECORDED_OUTCOME = "o registro já tem o desfecho {status} para este nome"
MAY_HAVE_LEFT = "O envio começou e ainda não tem desfecho: pode ter saído, não pague de novo."
ADMISSION_UNKNOWN = "Não foi possível saber se já saiu nem se será enviada."
LAST_KNOWN_HOLD = "Estava suspensa no último ciclo: {detail}."
UNPUBLISHED = "O envelope ainda não foi publicado, e o backend não sabe disto."
PUBLICATION_UNKNOWN = "O envelope pode ainda não ter sido publicado."
UNFINISHED = "Falta o próximo ciclo mover o arquivo."
FROM_LEDGER = "Segundo o registro desta máquina; o envelope não foi lido."
WAITING_RETORNO = "Chegou a esta máquina, e falta concluir a sua recepção."
FAILURE_IN_BACKUP = "Apesar da falha, o BACKUP tem este nome: pode ter sido pago."
COPY_DIFFERS = "Cópia com SHA-256 diferente do registrado: {copies}."
COPIES_DISAGREE = "Não há SHA-256 registrado, e as cópias diferem entre si."
HASH_NOT_RECORDED = "SHA-256 da cópia de hoje; nenhum foi registrado."
NO_BUCKET_COPY = "Não há cópia legível em {key}."
NOT_VERIFIED = "Nem todas as cópias puderam ser conferidas."


def describe_envelope(envelope: Envelope, *, is_duplicate: bool) -> list[str]:
    """Nothing for an ordinary success."""
    if not (info := envelope.reception_info):
        if is_duplicate:
            return [f"O nome voltou à fila, e nada foi enviado desta vez. O primeiro desfecho foi {envelope.status}."]
        return [] if envelope.status is TransferStatus.SENT else [envelope.detail]
    notes = [f"Mesmo conteúdo de {info.key}."] if is_duplicate else []
    if info.causes_quarantine:
        return [*notes, "O log não confirma a origem, e o backend o põe em quarentena."]
    return notes if info.is_correlated else [*notes, "O log não permitiu confirmar a origem."]


def describe_hold(hold: Hold) -> str:
    reasons = transmission.describe_hold_reasons(hold)
    return f"Não saiu: {reasons}. Espera --modo=liberar ou --modo=cancelar."


def describe_incident(kind: IncidentKind, opened_at: datetime, *, has_row: bool) -> str:
    if has_row and kind in (IncidentKind.FAILURE, IncidentKind.REVIEW):  # The row's `detalhe` explains these.
        return "A ocorrência continua aberta."
    return f"Ocorrência {kind}, aberta em {format_local_time(opened_at)}: {incidents.DESCRIPTIONS[kind]}."


def describe_decision(label: str, timestamp: datetime, user: str, machine: str, reason: str) -> str:
    return f"{label}, por {user} em {machine}, {format_local_time(timestamp)}: {reason}"


def describe_row(row: StatementRow) -> Message:
    facts = f"{row.state} ({row.direction}, {format_local_time(row.timestamp)}, prova {row.proof})"
    return Message(facts, " ".join([*row.notes, *(f"Decisão: {decision}" for decision in row.decisions[-1:])]))


def describe_period(period: Period) -> str:
    start, end = (f"{day:%d/%m/%Y}" for day in period)
    return start if start == end else f"{start} a {end}"


def describe_totals(statement: Statement) -> Message:
    count = format_number(len(statement.rows)) if statement.rows else "nenhum"
    scope = f"{describe_period(statement.period)}, {'parcial' if statement.gaps else 'e a fila'}"
    return Message(f"{count} arquivo{'s' if len(statement.rows) > 1 else ''} ({scope})")


def list_totals(statement: Statement) -> list[str]:
    counts = statement.count_states().items()
    return [f"{direction} {state}: {format_number(count)}" for (direction, state), count in counts]


def describe_proofs(counts: dict[Proof, int]) -> Message:
    hint = "Descubra quem alterou as cópias que divergem." if counts[Proof.DIFFERS] else ""
    return Message("; ".join(f"{proof}: {format_number(count)}" for proof, count in counts.items()), hint)


def describe_gaps(gaps: Sequence[str]) -> str:
    return f"Um arquivo que falta aqui pode ter saído. Não foi possível ler: {format_list(gaps, limit=5)}"


def describe_write_failure(path: Path, error: OSError) -> Message:
    hint = "Escolha outro --destino."
    if isinstance(error, PermissionError):
        hint = "Se ele está aberto no Excel ou em outro programa, feche-o; se não, escolha outro --destino."
    # The error's own paths would name the temporary file.
    return Message(f"{path} não pôde ser gravado: {describe_error(OSError(error.strerror or error)).text}", hint)


def format_number(number: int) -> str:
    return f"{number:,}".replace(",", ".")
