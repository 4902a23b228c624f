"""The lines of `situacao`."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from van_agent.domain.events import Event, Message
from van_agent.messages.common import MOVE_MANUALLY, Subject, format_duration
from van_agent.messages.incidents import Advice

TRANSMISSION_CYCLE = "último ciclo bom de transmissão"
RECEPTION_CYCLE = "último ciclo bom de recepção"
UNDECIDED_SENDS = "envios sem desfecho"
OWN_OUTBOUND_FILES = "arquivos do agente na SAÍDA"
FOREIGN_OUTBOUND_FILES = "arquivos soltos na SAÍDA"
WAITING_RETORNOS = "arquivos parados na ENTRADA"
DISK = "disco livre"
PERMISSIONS = "permissões no bucket"

DURING_CYCLE = "{names}, com um ciclo em andamento"
OVERRIDDEN = "o ambiente prevalece sobre o arquivo de configuração em {names}"
PAUSE_HINT = (
    "Ao retomar, a fila é PAGA. Antes, pergunte à tesouraria se algo dela já foi pago de outra forma, e cancele-o."
)
OUTBOX_HINT = "Já têm desfecho (veja van-agent conferir), e o próximo ciclo as conclui. Se não concluir, leia o diário."
UNDECIDED_HINT = "Podem ter saído: não pague de novo. O próximo ciclo de transmissão publica o desfecho, sem reenviar."
OWN_OUTBOUND_HINT = "Não mexa neles nem rode o cliente: o próximo ciclo os guarda nos retidos."
FOREIGN_OUTBOUND_HINT = f"Veja cada um com van-agent conferir: pode ter sido pago. {MOVE_MANUALLY}"
WAITING_HINT = (
    "Não os apague, nem da ENTRADA nem de van-agent\\chegadas, ao lado dela: o próximo ciclo de recepção os leva "
    "ao bucket. Se não levar, leia o erro no diário."
)
DISK_LIMIT = "no mínimo 1 GiB"
RECEPTION_NOT_CONFIGURED = "não está configurada, e não foi verificada"
NO_INCIDENTS = Message("nenhuma aberta")

BUCKET_DOWN = Message(
    "sem {bucket}, não se sabe da fila, nem das pausas e ocorrências que estão nele",
    "Repita o comando quando ele voltar.",
)
WRONG_BUCKET = Message(
    "{bucket} não tem {key}, o último desfecho que esta máquina publicou; pode ser o bucket errado",
    "Confira VAN_S3_BUCKET, VAN_S3_ENDPOINT e VAN_S3_PREFIX_STATUS. Se estão certas, descubra quem apagou o envelope.",
)
NO_FORMAT_MARKER = (
    "falta {key}: nenhum agente desta versão transmitiu por aqui; confira VAN_S3_BUCKET e VAN_S3_PREFIX_PROCESSED"
)
READ_ACTIONS = "s3:GetObject ou s3:ListBucket"
NO_DENIAL = Message("nenhuma foi negada")
DENIED = Message(
    "o bucket nega {action} em {prefixes}",
    "Conceda-a ao agente, como em politica-iam.json. Se ele já a tem, veja a política do bucket: ela pode negar "
    "a ação, ou exigir um cabeçalho de criptografia, que o agente não envia.",
)
WRITES_UNTESTED = "s3:PutObject só foi testada em {prefix}, pois este servidor não recusa um Content-MD5 errado"

WILL_BE_HELD = "será suspensa no próximo ciclo"
WILL_BE_REFUSED = Advice(
    "será RECUSADA no próximo ciclo",
    "a recusa é definitiva",
    "Se o erro está na configuração, rode já van-agent pausar, com um --motivo, e corrija-a.",
    (),
)
WILL_NOT_BE_SENT = Advice(
    "não será enviada", "o próximo ciclo a tira da fila", "Veja o histórico antes de pagar de novo."
)
CLAIMED_ELSEWHERE = Advice(
    "reservada, sem desfecho", "pode ter saído", "Não pague de novo. Se continuar assim, ela irá para revisao."
)
CLAIM = "pela máquina {machine}, em {time}"
INCIDENT_AGE = "aberta há {age}"
ACKNOWLEDGED = "com ciência"
QUEUE_AGE = "{age} na fila"
ALREADY_HAS_OUTCOME = "o nome já tem um desfecho, e esta é uma duplicata"
HAS_UNRECORDED_TRACES = "há vestígios de um envio que o registro não tem, e ela irá para revisao"


def describe_passes(passes: Sequence[Event]) -> tuple[str, str]:
    """The subject and the text of one line."""
    facts = [f"{item.subject} {item.text}" for item in passes if item.subject in (Subject.BUCKET, Subject.QUEUE)]
    return "1 verificação" if len(passes) == 1 else f"{len(passes)} verificações", "; ".join(facts) or "sem problema"


def describe_cycle(age: timedelta | None, causes: Sequence[str]) -> Message:
    """`age` is that of the last good cycle, and `causes` are those of the last one."""
    value = "nenhum nos últimos 7 dias" if age is None else f"há {format_duration(age)}"
    if not causes:
        return Message(value, "Veja se a tarefa está ativa no Agendador de Tarefas.")
    hint = "Os detalhes estão no diário. O aviso some com o próximo ciclo bom."
    return Message(f"{value}; o mais recente terminou com: {'; '.join(causes)}", hint)


def describe_connection(failure: str | None, run_count: int, max_run_count: int) -> Message:
    value = f"a última execução do cliente falhou: {failure}" if failure else "sem bloqueio nem falha pendente"
    count = f"; envios seguidos sem transmitido: {run_count} (com {max_run_count}, há bloqueio)" if run_count else ""
    return Message(value + count, "O aviso some quando uma conexão funcionar. Para testar agora: van-agent ensaio.")


def describe_queue(count: int, waiting_count: int) -> Message:
    value = f"com {count} arquivo(s), nenhum pronto para envio" if count else "vazia"
    if waiting_count:
        value = f"com {waiting_count} à espera"
    return Message(value, "Na máquina do agente, veja a conexão e o último ciclo de transmissão.")


def describe_free_space(free_bytes: int, directory: Path) -> Message:
    size = f"{free_bytes / 1024**3:.1f} GiB".replace(".", ",")
    return Message(f"{size} em {directory}", "Libere espaço, sem apagar o registro, o BACKUP nem a pasta van-agent.")
