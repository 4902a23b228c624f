"""What every mode shows: subjects, labels, errors, times and the closing summary."""

import enum
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from van_agent.domain.events import AgentError, Message, Severity
from van_agent.system import clock


class Subject(enum.StrEnum):
    """What an event is about, when it is not one file."""

    COMMAND = "comando"
    CONFIGURATION = "configuração"
    CONNECTION = "conexão"
    PAUSE = "pausa"
    QUEUE = "fila"
    OUTBOX = "pendências"
    LEDGER = "registro"
    INCIDENTS = "ocorrências"
    OUTBOUND = "SAÍDA"
    INBOUND = "ENTRADA"
    ARRIVALS = "chegadas"
    BACKUP = "BACKUP"
    WITHDRAWN = "retidos"
    ARCHIVE = "arquivados"
    LOG = "log de transferências"
    CHECKPOINT = "marcador do log"
    JOURNAL = "diário"
    MONITOR = "monitor"
    LOCK = "trava"
    BUCKET = "bucket"
    RECEPTION = "recepção"


CORRUPT_RECORD = Message(
    "o registro {path} está ilegível ou grande demais",
    'Não o apague: restaure-o da cópia de segurança ou siga "Registro ilegível" no manual de operação.',
)
RETRY_HINT = "O próximo ciclo tenta de novo."
INTERRUPTED = "interrompido pelo teclado ou pelo sistema"
NOTHING_DONE = Message("nada foi feito; corrija a configuração e repita")
BUCKET_ONLY = Message("daqui não se vê a máquina do agente: nem bloqueios e ciclos, nem o BACKUP, a SAÍDA e o log")
LOCK_TIMEOUT = Message(
    "outra execução do agente continua em andamento após {seconds} s de espera",
    "Não apague a trava: ela se solta quando a outra execução termina.",
)
JOURNAL_UNWRITABLE = "não pôde ser gravado"
CHECK_LOG_SETTINGS = "Confira VAN_AGENT_STCP_LOG_DIR e VAN_AGENT_STCP_TRANSFER_LOG_GLOB."
MOVE_MANUALLY = "Mova para outra pasta, à mão. Nunca rode o cliente para isso: ele envia tudo o que há na SAÍDA."
REDACTED = "[oculto]"

SEVERITY_LABELS = {
    Severity.OK: "OK",
    Severity.INFO: "INFO",
    Severity.WARNING: "AVISO",
    Severity.ATTENTION: "ATENÇÃO",
    Severity.ERROR: "ERRO",
    Severity.ORPHAN: "ÓRFÃO",
    Severity.BLOCK: "BLOQUEIO",
    Severity.CONFIGURATION: "CORRIJA",
}
ORPHANS_HEADING = "AÇÃO HUMANA NECESSÁRIA"
LIMIT = "(limite: {limit})"
MORE_ITEMS = "e mais {count}"
MORE_NAMES = "e mais {count}; a lista inteira está em van-agent extrato"
PROGRESS = "Em andamento há {seconds:.0f} s"
PROGRESS_COUNTS = ": {done_count} de {total_count}"
CLOSING_LINE = "Resumo: {summary}. Código de saída: {exit_code}."

_COUNTED_SEVERITIES = {
    Severity.WARNING: "avisos",
    Severity.ERROR: "erros",
    Severity.ORPHAN: "órfãos",
    Severity.CONFIGURATION: "a corrigir",
}


def describe_error(error: Exception) -> Message:
    if isinstance(error, AgentError):
        return Message(str(error), error.hint)
    if isinstance(error, OSError):
        paths = " -> ".join(str(path) for path in (error.filename, error.filename2) if path)
        return Message(f"erro do sistema operacional ({error.strerror or error})" + (f" em {paths}" if paths else ""))
    return Message(
        f"erro inesperado ({type(error).__name__}: {error})", "Envie o diário de hoje a quem mantém o agente."
    )


def describe_summary(result_counts: Mapping[str, int], severity_counts: Mapping[Severity, int], exit_code: int) -> str:
    """Counts only: the heartbeat sends this text to a third party."""
    counts = [
        *result_counts.items(),
        *((label, severity_counts.get(key, 0)) for key, label in _COUNTED_SEVERITIES.items()),
    ]
    if severity_counts.get(Severity.BLOCK):
        state = "parado, à espera de uma pessoa"
    elif exit_code:
        state = "há problemas"
    elif severity_counts.get(Severity.ATTENTION):
        state = "concluído, mas algo precisa de uma pessoa"
    else:
        state = "concluído" if any(severity_counts.values()) else "nada a fazer"
    listed_counts = "; ".join(f"{label}: {count}" for label, count in counts if count)
    return f"{state} ({listed_counts})" if listed_counts else state


def format_local_time(timestamp: datetime) -> str:
    return f"{clock.convert_to_local(timestamp):%d/%m/%Y %H:%M}"


def format_duration(duration: timedelta) -> str:
    minutes = max(0, int(duration.total_seconds() // 60))
    if minutes < 120:
        return f"{minutes} min" if minutes else "menos de 1 min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // (24 * 60)} dias"


def format_list(items: Sequence[str], *, limit: int = 20) -> str:
    """As in "A, B, C e mais 4"."""
    return ", ".join(items[:limit]) + (f" e mais {len(items) - limit}" if len(items) > limit else "")


def describe_log_files(file_names: Sequence[str], glob: str, directory: object) -> str:
    if not file_names:
        return f"não há {glob} em {directory}"
    return f"{len(file_names)} arquivo(s) {glob}; o último é {file_names[-1]}"
