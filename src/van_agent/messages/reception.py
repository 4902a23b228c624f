"""The console's account of reception."""

from pathlib import Path

from van_agent.domain.envelope import ReceptionInfo
from van_agent.domain.events import Message
from van_agent.messages.common import CHECK_LOG_SETTINGS, describe_log_files

# Consequences, which precede the cause of an error.
STAYS_IN_INBOUND = "continua na ENTRADA"
STAYS_WAITING = "continua guardado nesta máquina, e falta concluir a recepção"
NOT_ARCHIVED = "está no bucket, mas falta arquivá-lo"

MISSING_RETORNO = Message(
    "este retorno chegou, mas não está na ENTRADA nem foi guardado",
    "Veja se alguém ou o antivírus o tirou de lá e devolva-o, ou peça o reenvio ao banco.",
)
NO_FILE_MOVED = Message(
    "nenhum arquivo pôde sair dela, e o cliente não foi executado, pois poderia sobrescrevê-los",
    "Confira as permissões da conta com --modo=ensaio.",
)
WAITS_FOR_EQUAL_FILE = Message(
    "fica para o próximo ciclo, com outro arquivo de mesmo conteúdo que não pôde ser guardado"
)
DEADLINE_EXPIRED = Message("o ciclo esgotou o seu tempo, e o próximo continua")


def describe_corrupt_checkpoint(error: Exception) -> Message:
    return Message(str(error), "Ele foi refeito a partir das últimas 24 h do log.")


def describe_missing_log(glob: str, directory: Path) -> Message:
    return Message(describe_log_files([], glob, directory), CHECK_LOG_SETTINGS)


def get_result_label(info: ReceptionInfo) -> str:
    return "duplicado" if info.is_duplicate else "recebido"


def describe_reception(info: ReceptionInfo, *, has_envelope: bool) -> Message:
    result = f"duplicado de {info.key}" if info.is_duplicate else "recebido"
    if info.is_correlated:
        return Message(result)
    if not has_envelope:
        return Message(f"{result}; o log não mostra esta cópia chegando, e ela foi arquivada sem envelope")
    if info.causes_quarantine:
        hint = "Confirme a origem com o banco. Para encerrar a ocorrência, veja --modo=situacao."
        return Message(f"{result}, mas o log não confirma a recepção, e o backend o porá em quarentena", hint)
    return Message(f"{result}, mas o log não permitiu confirmar a origem", CHECK_LOG_SETTINGS)
