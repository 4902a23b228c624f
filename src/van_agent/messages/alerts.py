"""The heartbeat. A third party reads it, so every cause is fixed text and numbers, never a name, a path or a quote."""

import errno
import re
from collections.abc import Mapping, Sequence

from van_agent.domain.breaker_rules import BlockKind, RunFailure
from van_agent.domain.events import ConfigurationError, CorruptRecordError, Event, Severity, StorageError
from van_agent.messages.common import Subject
from van_agent.messages.connection import describe_code

MONITOR_HINT = "Confira VAN_AGENT_MONITOR_URL e a rede."
MONITOR_TIMEOUT = "não respondeu em {seconds:g} s"
MONITOR_HTTP_ERROR = "respondeu HTTP {status}, e não registrou o sinal"
MONITOR_IGNORED = "respondeu, mas não registrou o sinal: não conhece este endereço, ou recebe sinais demais"
MONITOR_UNREACHABLE = "não foi alcançado ({error_type})"

PAUSED = "a transmissão está em pausa"
BLOCKED = "a conexão com o banco está bloqueada"
LOW_DISK = "há pouco espaço livre em disco"
BUCKET_UNREACHABLE = "o bucket está inacessível"
UNACKNOWLEDGED_INCIDENTS = "há ocorrências à espera de uma pessoa"
INTERRUPTED = "o agente foi interrompido"
UNREQUESTED_SEND = "o cliente STCP enviou um arquivo que o agente não pediu"
UNUSABLE_KEY = "um objeto da fila tem um nome que não pode ser enviado"
MISSING_RETORNO = "um retorno chegou e sumiu antes de ser guardado"
EXIT_CODE = "o agente terminou com o código de saída {exit_code}"
CYCLE_NAMES = {"transmissao": "transmissão", "recepcao": "recepção"}
CYCLE_FAILED = "o último ciclo de {cycle} terminou com: {cause}"
CYCLE_SILENT = "o ciclo de {cycle} não roda há {age}: veja a tarefa no Agendador de Tarefas"

_BLOCK_REASONS = {
    BlockKind.IDENTITY: "o banco recusou as credenciais",
    BlockKind.INSTALLATION: "o cliente STCP se conecta ou roda, mas não entrega as remessas",
    BlockKind.RECORD: "o registro do estado da conexão está ilegível",
}
_RUN_FAILURES = {
    RunFailure.NOT_STARTED: "o cliente STCP não pôde ser iniciado",
    RunFailure.TIMED_OUT: "o cliente STCP esgotou o tempo e foi encerrado",
    RunFailure.RESULT_CODE: "a conexão com o banco falhou",
    RunFailure.EXIT_CODE: "o cliente STCP terminou com erro",
    RunFailure.NO_EVIDENCE: "o cliente STCP terminou sem sinal de conexão com o banco",
}


def describe_failed_run(failure: RunFailure, code: int | None) -> str:
    return _RUN_FAILURES[failure] + (f", com o {describe_code(code)}" if code else "")


def describe_refused_retorno(code: int | None) -> str:
    return f"a recepção de um retorno falhou, com o {describe_code(code)}"


def describe_block(kind: BlockKind, reason: str) -> str:
    """Only a number is taken from `reason`, where every released version has stored the bank's code."""
    code = re.search(r"código (\d{6})\b", reason) if kind is BlockKind.IDENTITY else None
    return _BLOCK_REASONS[kind] + (f", com o {describe_code(int(code[1]))}" if code else "")


def describe_error_class(error: Exception) -> str:
    """Return "" if the class says less than the event's subject does."""
    match error:
        case StorageError(is_unreachable=True):
            return BUCKET_UNREACHABLE
        case StorageError(status=403):
            return "o bucket negou o acesso (HTTP 403)"
        case StorageError(status=status):
            return "uma operação no bucket falhou" + (f" (HTTP {status})" if status else "")
        case ConfigurationError():
            return "a configuração do agente tem um erro"
        case CorruptRecordError():
            return "um registro está ilegível"
        case PermissionError():
            return "uma pasta ou um arquivo da máquina está travado ou sem permissão"
        case OSError():
            return "o disco está cheio" if error.errno == errno.ENOSPC else "um acesso ao disco da máquina falhou"
    return ""


def describe_cause(event: Event) -> str:
    """For an event that fails the run."""
    if event.cause:
        return event.cause
    if event.traceback:
        return "houve um erro inesperado no agente"
    if event.severity is Severity.BLOCK:
        return PAUSED if event.subject is Subject.PAUSE else BLOCKED
    if event.severity is Severity.ORPHAN:
        return "o desfecho de um arquivo não pôde ser gravado nem publicado"
    return f"houve um erro em: {event.subject}" if isinstance(event.subject, Subject) else "um arquivo teve um erro"


def describe_heartbeat(
    machine: str, mode: str, summary: str, causes: Sequence[str], incident_counts: Mapping[str, int] | None
) -> str:
    """`incident_counts` is None if they could not be listed."""
    counts = "; ".join(f"{kind}: {count}" for kind, count in sorted((incident_counts or {}).items()))
    lines = [
        f"Máquina: {machine}",
        f"Modo: {mode}",
        *(f"Causa: {cause}." for cause in causes),
        f"Ocorrências abertas: {'não puderam ser contadas' if incident_counts is None else counts or 0}",
        f"Este ciclo: {summary}",
        f"Próximo passo: {'rode van-agent situacao nesta máquina' if causes else 'nenhum'}.",
    ]
    return "\n".join([*lines, ""])
