"""The console's account of reception."""

from van_agent.domain.envelope import ReceptionInfo
from van_agent.domain.events import Message
from van_agent.messages.common import CHECK_LOG_SETTINGS
from van_agent.messages.connection import describe_code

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
    "Confira as permissões da conta com van-agent ensaio.",
)
WAITS_FOR_EQUAL_FILE = Message(
    "fica para o próximo ciclo, com outro arquivo de mesmo conteúdo que não pôde ser guardado"
)
DEADLINE_EXPIRED = Message("o ciclo esgotou o seu tempo, e o próximo continua")
CORRUPT_CHECKPOINT = Message("{error}", "Ele foi refeito a partir das últimas 24 h do log.")
NO_RETORNO = Message(
    "nenhum retorno chegou nas 96 h após o envio desta remessa",
    "Pergunte ao banco se ele a processou, e não a gere de novo. Para encerrar a ocorrência, veja van-agent situacao.",
)


def describe_failed_reception(code: int | None) -> Message:
    remedy = "Confira a rede, o espaço em disco e o perfil do cliente STCP."
    if code in (412, 413):
        remedy = (
            "Confira se a pasta RESTART existe dentro da ENTRADA, se a conta pode gravar nas duas e se o cliente já "
            "tem um arquivo com este nome, ou a referência de um."
        )
    elif code in range(1100, 1105):
        remedy = "Ajuste o limite de tamanho ou a regra de nomes no perfil do cliente STCP."
    return Message(
        f"o banco tentou entregar este retorno, e a recepção falhou com o {describe_code(code)}",
        f"{remedy} Se depois disso ele não chegar, peça o reenvio ao banco.",
    )


def get_result_label(info: ReceptionInfo) -> str:
    return "duplicado" if info.is_duplicate else "recebido"


def describe_reception(info: ReceptionInfo, *, has_envelope: bool) -> Message:
    result = f"duplicado de {info.key}" if info.is_duplicate else "recebido"
    if info.is_correlated:
        return Message(result)
    if not has_envelope:
        return Message(f"{result}; o log não mostra esta cópia chegando, e ela foi arquivada sem envelope")
    if info.causes_quarantine:
        hint = "Ninguém o libera de lá: se for legítimo, peça o reenvio ao banco. Depois, veja van-agent situacao."
        return Message(f"{result}, mas o log não confirma a recepção, e o backend o porá em quarentena", hint)
    return Message(f"{result}, mas o log não permitiu confirmar a origem", CHECK_LOG_SETTINGS)
