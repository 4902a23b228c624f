"""The lines of `situacao`."""

import enum
from datetime import datetime, timedelta

from van_agent.domain.events import Message
from van_agent.messages.common import Subject, format_duration, format_local_time


class HealthSubject(enum.StrEnum):
    CYCLES = "ciclos"
    TRANSMISSION_CYCLE = "último ciclo bom de transmissão"
    RECEPTION_CYCLE = "último ciclo bom de recepção"
    JOURNAL_ERRORS = "erros no diário"
    UNDECIDED_SENDS = "envios sem desfecho"
    OWN_OUTBOUND_FILES = "arquivos do agente na SAÍDA"
    FOREIGN_OUTBOUND_FILES = "arquivos soltos na SAÍDA"
    WAITING_RETORNOS = "arquivos parados na ENTRADA"
    LAST_RETORNO = "último retorno"
    NAME_RULES = "padrão de nomes"
    DISK = "disco livre"
    LOOKUPS = "consultas ao bucket"


DIRECTORY_LABELS = {
    "ledger_dir": Subject.LEDGER,
    "stcp_log_dir": Subject.LOG,
    "stcp_outbound_dir": Subject.OUTBOUND,
    "stcp_backup_dir": Subject.BACKUP,
    "stcp_inbound_dir": Subject.INBOUND,
    "stcp_received_dir": Subject.ARCHIVE,
}
_UNTIL_NEXT_CYCLE = "O aviso some com o próximo ciclo bom."
DURING_CYCLE = "{names}, com um ciclo em andamento"
CONNECTION_HINT = "O aviso some quando uma conexão com o banco funcionar; --modo=ensaio testa agora."
QUEUE_HINT = "Veja a conexão e o último ciclo de transmissão. O aviso some quando a fila andar."
OUTBOX_HINT = (
    "Já têm desfecho (veja com --modo=conferir), e o próximo ciclo as conclui. Se não concluir, leia o diário."
)
UNDECIDED_HINT = "Podem ter saído: não pague de novo. O próximo ciclo de transmissão publica o desfecho, sem reenviar."
OWN_OUTBOUND_HINT = "Não mexa neles nem rode o cliente: o próximo ciclo os guarda nos retidos."
WAITING_HINT = (
    "Não os apague, nem da ENTRADA nem de van-agent\\chegadas, ao lado dela: o próximo ciclo de recepção os leva "
    "ao bucket. Se não levar, leia o erro no diário."
)
DISK_HINT = "Libere espaço, sem apagar o registro, o BACKUP nem a pasta van-agent."
DISK_LIMIT = "no mínimo 1 GiB"
RECEPTION_NOT_CONFIGURED = Message("não está configurada, e não foi verificada")
LOOKUPS_SKIPPED = Message("não foram feitas, pois a fila não pôde ser listada")
LOOKUPS_WORK = Message("funcionam em {prefixes}")
NO_INCIDENTS = Message("nenhuma aberta")
ADMISSION_FAILED = "está na fila, e não pôde ser avaliada"
WILL_BE_REFUSED = Message(
    "será RECUSADA no próximo ciclo. {reason}",
    "A recusa é definitiva: se o erro está na configuração, rode já --modo=pausar e corrija-a.",
)
LAST_NAME_REFUSED = Message(
    "a última remessa enviada, {name}, hoje seria RECUSADA, e uma recusa é definitiva",
    "Confira VAN_AGENT_NAME_PATTERN e VAN_AGENT_NAME_MAX_LENGTH. "
    "Se a mudança é proposital, o aviso some no próximo envio.",
)
WILL_NOT_BE_SENT = Message("não será enviada: {reason}", "Veja o histórico dela com --modo=conferir.")
ALREADY_HAS_OUTCOME = "o nome já tem um desfecho, e irá para falhas/ como duplicata"
HAS_UNRECORDED_TRACES = "há vestígios de um envio que o registro não tem, e ela irá para revisao"


def describe_last_cycle(age: timedelta | None, last_exit_code: int | None) -> Message:
    value = "nenhum nas últimas 24 h" if age is None else f"há {format_duration(age)}"
    if last_exit_code:
        hint = f"Veja os outros avisos e o diário, ou rode o ciclo à mão. {_UNTIL_NEXT_CYCLE}"
        return Message(f"{value}; o mais recente terminou com o código {last_exit_code}", hint)
    return Message(value, f"Veja se a tarefa está ativa no Agendador de Tarefas. {_UNTIL_NEXT_CYCLE}")


def describe_cycle_limit(limit: timedelta, *, is_running: bool) -> str:
    return format_duration(limit) + (", pois há um ciclo em andamento" if is_running else "")


def describe_journal_errors(count: int, timestamp: datetime, subject: str, text: str) -> Message:
    return Message(f"{count} em 24 h; o último, em {format_local_time(timestamp)}: {subject}: {text}")


def describe_connection(failure: str | None, run_count: int, max_run_count: int) -> Message:
    value = f"a última execução do cliente falhou: {failure}" if failure else "sem bloqueio nem falha pendente"
    count = f"; envios seguidos sem transmitido: {run_count} (com {max_run_count}, há bloqueio)" if run_count else ""
    return Message(value + count, CONNECTION_HINT)


def describe_queue(count: int, held_count: int, oldest: str | None) -> Message:
    value = f"{count} remessa(s)" + (f", {held_count} suspensa(s)" if held_count else "") if count else "vazia"
    return Message(value + (f"; a mais antiga à espera é {oldest}" if oldest else ""), QUEUE_HINT)


def describe_last_retorno(name: str | None, received_at: datetime | None, unanswered_at: datetime | None) -> Message:
    value = f"{name}, em {format_local_time(received_at)}" if received_at else "nenhum até agora"
    if unanswered_at:
        value += f"; nada chegou depois do envio de {format_local_time(unanswered_at)}"
    return Message(value, "Pergunte ao banco se ele processou as remessas e gerou os retornos.")


def describe_free_space(free_bytes: int) -> Message:
    return Message(f"{free_bytes / 1024**3:.1f} GiB".replace(".", ","), DISK_HINT)
