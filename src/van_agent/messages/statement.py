"""The rows, totals and errors of `extrato`. The HTML page has its own text, in its template."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from van_agent.domain.envelope import Envelope
from van_agent.domain.events import Message
from van_agent.domain.incidents import Incident, OperatorDecision
from van_agent.domain.statement import Conclusion, Diagnosis, Period, Proof, Statement, StatementRow
from van_agent.messages import incidents
from van_agent.messages.common import describe_error, format_list, format_local_time
from van_agent.messages.inspection import describe_diagnosis

STATEMENT = "extrato"
TOTALS = "totais"
INTEGRITY = "integridade das cópias"
PARTIAL_LABEL = "EXTRATO PARCIAL"
PARTIAL = Message(
    "PARCIAL: nem tudo pôde ser lido, e um arquivo que falta aqui pode ter saído", "Resolva os erros acima e repita."
)
ENVELOPE_GONE = Message(
    "o registro tem este desfecho, mas o bucket não tem {key}",
    "Confira VAN_S3_BUCKET e VAN_S3_PREFIX_STATUS, e se uma regra de ciclo de vida apaga envelopes.",
)
WRITTEN = Message("gravado em {path}")
MISSING_DIRECTORY = Message("--destino: a pasta {directory} não existe", "Crie-a, ou escolha outra.")

# By `StatementRow.category`, in the order of the totals: a row's label, and a total's in the singular and the plural.
CATEGORIES = {
    "enviado": ("saiu", "remessa saiu", "remessas saíram"),
    "desconhecido": ("pode ter saído", "remessa pode ter saído", "remessas podem ter saído"),
    "nao-enviado": ("não saiu", "remessa não saiu", "remessas não saíram"),
    "cancelada": ("cancelada", "remessa cancelada", "remessas canceladas"),
    "suspensa": ("suspensa", "remessa suspensa", "remessas suspensas"),
    "na-fila": ("na fila", "remessa na fila", "remessas na fila"),
    "recebido": ("recebido", "retorno recebido", "retornos recebidos"),
    "na-entrada": ("chegando", "retorno chegando", "retornos chegando"),
    "duplicado": ("repetido", "arquivo repetido", "arquivos repetidos"),
}
PROOFS: dict[str, str] = {Proof.MATCHES: "íntegras", Proof.DIFFERS: "ALTERADAS", Proof.ABSENT: "não conferidas"}
TABLE_HEADINGS = "conclusão", "horário", "estado", "cópias", "bytes", "arquivo"

WAITS_FOR_STOP = "Ainda não saiu; espera o fim da pausa ou do bloqueio."
INCIDENT_OPEN = "A ocorrência continua aberta."
UNPUBLISHED = "Falta confirmar a publicação do envelope, e o backend pode não saber disto."
UNFINISHED = "Falta o próximo ciclo mover o arquivo."
FROM_LEDGER = "Segundo o registro desta máquina; o envelope não foi lido."
WAITING_RETORNO = "Chegou a esta máquina, e falta concluir a sua recepção."
SAME_CONTENT = "Mesmo conteúdo de {key}."
COPY_DIFFERS = "Descubra quem alterou esta cópia, cujo SHA-256 não é o registrado: {copies}."
COPIES_DISAGREE = "Não há SHA-256 registrado, e as cópias diferem entre si."
HASH_NOT_RECORDED = "SHA-256 da cópia de hoje; nenhum foi registrado."
NO_BUCKET_COPY = "Não há cópia legível em {key}."
NOT_VERIFIED = "Nem todas as cópias puderam ser conferidas."


def describe_outcome(diagnosis: Diagnosis, outcome: Envelope | None) -> str:
    """The envelope's `detalhe` has the cause, but its advice is obsolete once more is known."""
    if outcome and (diagnosis, outcome.status) in ((Diagnosis.NOT_SENT, "falha"), (Diagnosis.IN_DOUBT, "revisao")):
        return outcome.detail
    return " ".join(describe_diagnosis(diagnosis))


def describe_repeated_name(conclusion: Conclusion) -> str:
    return f"O nome voltou à fila, e esta repetição não é enviada. A remessa original {CATEGORIES[conclusion][0]}."


def describe_incident(incident: Incident) -> str:
    opened_at = format_local_time(incident.timestamp)
    return f"Ocorrência {incident.kind}, aberta em {opened_at}: {incidents.DESCRIPTIONS[incident.kind]}."


def describe_decision(decision: OperatorDecision, *, has_time: bool = False) -> str:
    label = f"{decision.kind} {decision.resolution or ''}".strip()
    time = f", {format_local_time(decision.timestamp)}" if has_time else ""
    return f"{label}, por {decision.user} em {decision.machine}{time}: {decision.reason}"


def describe_row(row: StatementRow) -> Message:
    facts = f"{row.direction}, {row.state}, {format_local_time(row.timestamp)}, cópias {PROOFS[row.proof]}"
    notes = [*row.notes, *(f"Decisão: {decision}" for decision in row.decisions[-1:])]
    return Message(f"{CATEGORIES[row.category][0]} ({facts})", " ".join(notes))


def describe_gaps(gaps: Sequence[str]) -> str:
    return f"Um arquivo que falta aqui pode ter saído. Não foi possível ler: {format_list(gaps, limit=5)}"


def describe_period(period: Period) -> str:
    start, end = (f"{day:%d/%m/%Y}" for day in period)
    return start if start == end else f"{start} a {end}"


def describe_totals(statement: Statement) -> Message:
    count = format_number(len(statement.rows)) if statement.rows else "nenhum"
    scope = f"{describe_period(statement.period)}, {'parcial' if statement.gaps else 'e a fila'}"
    return Message(f"{count} arquivo{'s' if len(statement.rows) > 1 else ''} ({scope})")


def list_totals(statement: Statement) -> list[tuple[str, str, str]]:
    """The category, the count and the label of each total that is not zero."""
    counts = statement.count_rows("category")
    return [
        (category, format_number(counts[category]), plural if counts[category] > 1 else singular)
        for category, (_, singular, plural) in CATEGORIES.items()
        if counts[category]
    ]


def describe_proofs(counts: Mapping[str, int]) -> str:
    return "; ".join(f"{label} em {format_number(counts[proof])}" for proof, label in PROOFS.items() if counts[proof])


def describe_write_failure(path: Path, error: OSError) -> Message:
    hint = "Escolha outro --destino."
    if isinstance(error, PermissionError):
        hint = "Se ele está aberto no Excel ou em outro programa, feche-o; se não, escolha outro --destino."
    # The error's own paths would name the temporary file.
    return Message(f"{path} não pôde ser gravado: {describe_error(OSError(error.strerror or error)).text}", hint)


def format_number(number: int) -> str:
    return f"{number:,}".replace(",", ".")
