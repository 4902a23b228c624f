"""The timeline and the conclusion of `conferir`."""

import enum
from datetime import datetime

from van_agent.domain.diagnosis import Diagnosis
from van_agent.domain.events import Message
from van_agent.domain.log_line import LogLine, Operation
from van_agent.messages.connection import describe_code
from van_agent.system import clock


class Source(enum.StrEnum):
    LEDGER = "registro"
    OUTBOX = "pendência"
    DECISION = "decisão"
    INCIDENT = "ocorrência"
    OUTBOUND = "SAÍDA"
    BACKUP = "BACKUP"
    WITHDRAWN = "retidos"
    INBOUND = "ENTRADA"
    ARCHIVE = "arquivados"
    LOG = "log"
    JOURNAL = "diário"
    BUCKET = "bucket"
    CLAIM = "reserva"
    ENVELOPE = "envelope"


CONCLUSION = "conclusão"
COPIES = "cópias"
SIMILAR_NAMES = "nomes parecidos"
SOURCE_UNAVAILABLE = "a consulta falhou"
SIMILAR_NAMES_FOUND = Message("talvez você procure um destes")
COPIES_MATCH = Message("{count} conferida(s), com o SHA-256 registrado: {sha256}")
COPIES_DIFFER = Message("o conteúdo diverge do SHA-256 registrado, {sha256}", "Descubra quem alterou estas cópias:")

RECORD_DONE = "concluída com o desfecho {status}"
RECORD_INTENT = "envio iniciado, ainda sem desfecho"
CONTENT_RECORD = "conteúdo indexado com o nome {name}, em {key}"
OUTBOX_ENTRY = "falta concluir {key}, com {status}: {detail}"
DECISION = "{kind}, por {user} em {machine}: {reason}"
OPEN_INCIDENT = "{kind}, ainda aberta"
FILE = "{location} ({size} bytes)"
CLAIM = "feita pela máquina {machine}"
UNUSED_CLAIM = "feita por esta máquina, que não chegou a usá-la"
ENVELOPE = "{key}: {status}: {detail}"
UNREADABLE_ENVELOPE = "{key} está ilegível"
LOGGED_AS_SENT = "as linhas do log registram um envio com sucesso"
LOGGED_INCONCLUSIVELY = "as linhas do log registram um envio que não terminou em recusa"

_OPERATIONS = {
    Operation.SEND_START: "início do envio",
    Operation.SEND_END: "fim do envio",
    Operation.RECEIVE_START: "início da recepção",
    Operation.RECEIVE_END: "fim da recepção",
}
_SENT = "ENVIADO. O arquivo saiu para o banco"
_DO_NOT_PAY = "não pague de novo. O retorno dirá se cada conta foi paga."
_ASK = "pergunte ao banco, e não pague de novo antes da resposta. Se há ocorrência aberta, use --modo=resolver."
_REMOVE = "não rode o cliente; se o próximo ciclo não o tirar da SAÍDA, mova-o para outra pasta, à mão."
_DIAGNOSES = {
    Diagnosis.SENT: (_SENT, _DO_NOT_PAY),
    Diagnosis.SENT_DESPITE_OUTCOME: (f"{_SENT}, mesmo que o backend o mostre como falha ou ainda na fila", _DO_NOT_PAY),
    Diagnosis.SENT_AND_IN_OUTBOUND: (f"{_SENT}, e há outro com este nome na SAÍDA", f"{_REMOVE} E {_DO_NOT_PAY}"),
    Diagnosis.RESOLVED_AS_SENT: ("ENVIADO, segundo o que um operador apurou", _DO_NOT_PAY),
    Diagnosis.RESOLVED_AS_NOT_SENT: (
        "NÃO ENVIADO, segundo o que um operador apurou",
        "para pagar, gere outra remessa, com outro nome.",
    ),
    Diagnosis.IN_OUTBOUND: (
        "DESCONHECIDO: ele está na SAÍDA, e pode ter saído ou ainda sair",
        f"{_REMOVE} Depois, repita a consulta.",
    ),
    Diagnosis.PROBABLY_SENT: (
        "DESCONHECIDO: é provável que tenha saído: o log registra o envio, mas o BACKUP não o mostra",
        _ASK,
    ),
    Diagnosis.IN_DOUBT: ("DESCONHECIDO: o arquivo pode ter saído, e nada aqui prova que saiu nem que não saiu", _ASK),
    Diagnosis.NOT_SENT: (
        "NÃO ENVIADO. O arquivo não foi entregue ao banco, nem será",
        "para pagar, corrija a causa e gere outra remessa, com outro nome.",
    ),
    Diagnosis.UNDECIDED: (
        "DESCONHECIDO: o envio começou e ainda não tem desfecho",
        "não pague de novo; espere o desfecho e repita a consulta.",
    ),
    Diagnosis.ATTEMPTED: ("DESCONHECIDO: há sinais de uma tentativa de envio, mas nenhum desfecho", _ASK),
    Diagnosis.HELD: (
        "NA FILA, SUSPENSA. O arquivo ainda não foi enviado",
        "pergunte à tesouraria se as contas já foram pagas, e use --modo=liberar ou --modo=cancelar.",
    ),
    Diagnosis.QUEUED: (
        "NA FILA. O arquivo ainda não foi enviado",
        "veja com --modo=situacao se a fila está andando. Antes de pagar por outro meio, use --modo=cancelar.",
    ),
    Diagnosis.REMOVED_FROM_QUEUE: (
        "NÃO ENVIADO. O arquivo foi tirado da fila, e não há sinal de nenhuma tentativa de envio",
        "avise quem cuida do backend, que não recebeu nenhum desfecho.",
    ),
    Diagnosis.IN_INBOUND: (
        "NA ENTRADA. O retorno chegou, e falta concluir a sua recepção",
        "espere o próximo ciclo de recepção; se demorar, rode --modo=situacao.",
    ),
    Diagnosis.QUARANTINED: (
        "RECEBIDO, com um envelope que não confirma a origem; o backend pode tê-lo posto em quarentena",
        "confirme com o banco que ele o enviou, antes de tirá-lo da quarentena.",
    ),
    Diagnosis.RECEIVED_UNVERIFIED: (
        "RECEBIDO. O retorno está no bucket, mas o log não permitiu confirmar a origem",
        "confira VAN_AGENT_STCP_LOG_DIR e VAN_AGENT_STCP_TRANSFER_LOG_GLOB.",
    ),
    Diagnosis.RECEIVED: ("RECEBIDO. O retorno está no bucket, e o log confirma que veio do banco", "nenhum."),
    Diagnosis.ARRIVED_WITHOUT_ENVELOPE: (
        "DESCONHECIDO: há sinais de que este retorno chegou, mas o envelope não foi achado",
        "procure-o no backend.",
    ),
    Diagnosis.SOURCES_UNAVAILABLE: (
        "DESCONHECIDO: nem todas as fontes puderam ser lidas",
        "resolva o erro acima e repita a consulta.",
    ),
    Diagnosis.NO_TRACE: (
        "DESCONHECIDO: não há nenhum vestígio deste nome",
        "confira o nome, inclusive maiúsculas e minúsculas.",
    ),
}


def format_timeline_subject(timestamp: datetime, source: Source) -> str:
    return f"{clock.convert_to_local(timestamp):%d/%m/%Y %H:%M:%S} {source}"


def describe_log_line(line: LogLine) -> str:
    return f"{_OPERATIONS[Operation(line.operation or 0)]}, {describe_code(line.result)}"


def describe_diagnosis(diagnosis: Diagnosis) -> Message:
    conclusion, next_step = _DIAGNOSES[diagnosis]
    return Message(conclusion, f"Próximo passo: {next_step}")
