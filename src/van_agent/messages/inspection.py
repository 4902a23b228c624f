"""The facts that `conferir` lists, and each diagnosis with its advice, which `extrato` shows too."""

import enum

from van_agent.domain.envelope import Envelope, RefusalReason, TransferStatus
from van_agent.domain.events import Message
from van_agent.domain.incidents import Hold, IncidentKind
from van_agent.domain.log_line import LogLine, Operation
from van_agent.domain.names import NameDefect
from van_agent.domain.statement import Diagnosis
from van_agent.messages import details, incidents, transmission
from van_agent.messages.common import CHECK_LOG_SETTINGS, MOVE_MANUALLY
from van_agent.messages.connection import describe_code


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
SIMILAR_NAMES = "nomes parecidos"
SIMILAR_NAMES_FOUND = Message("talvez você procure um destes")
FILE = "{} ({} bytes)"
UNFINISHED = "falta o próximo ciclo concluir este desfecho"
# The incidents whose description would repeat the outcome or the conclusion.
SELF_EXPLANATORY_KINDS = IncidentKind.FAILURE, IncidentKind.REVIEW, IncidentKind.HOLD, IncidentKind.QUARANTINED_RETORNO

_OPERATIONS = {
    Operation.SEND_START: "início do envio",
    Operation.SEND_END: "fim do envio",
    Operation.RECEIVE_START: "início da recepção",
    Operation.RECEIVE_END: "fim da recepção",
}
_HEADLINES = {"nao-enviado": "NÃO ENVIADO", "na-fila": "NA FILA", "na-entrada": "NA ENTRADA"}
_DO_NOT_PAY = "Não pague de novo; o retorno dirá se cada conta foi paga."
_MARK_PAID = "Não pague de novo. A tesouraria não deve descartar a remessa, e sim marcar as contas como pagas."
_PAY_AGAIN = "Se as contas ainda são devidas, a tesouraria descarta a remessa no backend e gera outra."
_ASK = "Pergunte ao banco; até a resposta, não descarte a remessa nem pague de novo."
_ASK_AND_RECORD = f"{_ASK} Registre a resposta com van-agent resolver."
_DIAGNOSES = {
    Diagnosis.SENT: ("Saiu para o banco", _DO_NOT_PAY),
    Diagnosis.SENT_DESPITE_OUTCOME: ("Saiu para o banco, embora o backend mostre falha", _MARK_PAID),
    Diagnosis.SENT_WITHOUT_OUTCOME: ("Saiu para o banco, como mostra o BACKUP, e não tem desfecho", _DO_NOT_PAY),
    Diagnosis.SENT_AND_IN_OUTBOUND: (
        "Saiu para o banco, e há outro com este nome na SAÍDA",
        f"{MOVE_MANUALLY} {_DO_NOT_PAY}",
    ),
    Diagnosis.RESOLVED_AS_SENT: ("Saiu para o banco, segundo a resposta registrada", _MARK_PAID),
    Diagnosis.NOT_SENT: ("Não foi entregue ao banco, nem será", f"Corrija a causa. {_PAY_AGAIN}"),
    Diagnosis.CANCELLED: ("Um operador cancelou a remessa, e o agente não a enviou", _PAY_AGAIN),
    Diagnosis.RESOLVED_AS_NOT_SENT: ("Não chegou ao banco, segundo a resposta registrada", _PAY_AGAIN),
    Diagnosis.UNUSABLE_KEY: (
        "O nome é inutilizável, e o arquivo foi tirado da fila",
        "O backend não sabe disto: avise quem gerou o arquivo.",
    ),
    Diagnosis.QUEUED: (
        "Ainda não saiu, mesmo que o backend mostre Transmitido",
        "Veja com van-agent situacao se a fila anda. Antes de pagar por outro meio, use van-agent cancelar.",
    ),
    Diagnosis.HELD: (
        "Ainda não saiu, e está suspensa",
        "Pergunte à tesouraria se as contas já foram pagas: se sim, van-agent cancelar; se não, van-agent liberar.",
    ),
    Diagnosis.UNSENDABLE: ("Não saiu, e será recusada no próximo ciclo", "Avise quem gerou o arquivo."),
    Diagnosis.IN_INBOUND: (
        "O retorno chegou, e falta concluir a sua recepção",
        "Espere o próximo ciclo; se demorar, rode van-agent situacao.",
    ),
    Diagnosis.RECEIVED: ("O retorno está no bucket, e o log confirma que veio do banco", "Nenhum."),
    Diagnosis.RECEIVED_UNVERIFIED: (
        "O retorno está no bucket, mas não foi possível confirmar a origem",
        CHECK_LOG_SETTINGS,
    ),
    Diagnosis.QUARANTINED: (
        "O log não confirma a origem, e o backend põe este retorno em quarentena",
        "Ninguém pode tirá-lo de lá: peça ao banco que o reenvie.",
    ),
    Diagnosis.PROBABLY_SENT: ("É provável que tenha saído: o log registra um envio com sucesso", _ASK_AND_RECORD),
    Diagnosis.IN_DOUBT: ("Pode ter saído, e nada aqui prova que saiu nem que não saiu", _ASK_AND_RECORD),
    Diagnosis.UNVERIFIED_FAILURE: (
        "Consta como falha de um agente antigo, que chegou a publicar falha para arquivos pagos",
        "Não pague de novo antes de consultar a máquina do agente ou o banco.",
    ),
    Diagnosis.UNDECIDED: (
        "O envio começou, ou o arquivo está na SAÍDA: pode ter saído, ou ainda sair",
        "Não pague de novo nem rode o cliente; espere o próximo ciclo e repita a consulta.",
    ),
    Diagnosis.TRACES_ONLY: (
        "Há vestígios deste nome, mas nenhum envelope",
        "Se é uma remessa, pergunte ao banco antes de pagar de novo.",
    ),
    Diagnosis.SOURCES_UNAVAILABLE: (
        "Nem todas as fontes puderam ser lidas",
        "Não pague de novo; resolva o erro e repita a consulta.",
    ),
    Diagnosis.NO_TRACE: ("Não há nenhum vestígio deste nome", "Confira o nome, inclusive maiúsculas e minúsculas."),
}


def describe_diagnosis(diagnosis: Diagnosis, reason: str = "") -> Message:
    finding, advice = _DIAGNOSES[diagnosis]
    return Message(f"{finding}: {reason.removesuffix('.')}." if reason else f"{finding}.", advice)


def describe_conclusion(name: str, diagnosis: Diagnosis, reason: str) -> Message:
    finding, advice = describe_diagnosis(diagnosis, reason)
    headline = _HEADLINES.get(diagnosis.conclusion, diagnosis.conclusion.upper())
    return Message(f"{headline}: {name}. {finding}", f"Próximo passo: {advice[0].lower()}{advice[1:]}")


def describe_admission(
    reason: NameDefect | RefusalReason | Hold | None, name: str, size: int, max_length: int | None
) -> str:
    if isinstance(reason, RefusalReason):
        return details.describe_refusal_reason(reason, name, size, max_length)
    if isinstance(reason, Hold):
        return transmission.describe_hold_reasons(reason)
    return transmission.NAME_DEFECTS[reason] if reason else ""


def describe_log_line(line: LogLine) -> str:
    return f"{_OPERATIONS[Operation(line.operation or 0)]}, {describe_code(line.result)}"


def describe_envelope(envelope: Envelope, key: str | None) -> str:
    """`key` is None for one that is not published. The `detalhe` of a success would only repeat the conclusion."""
    is_success = envelope.status in (TransferStatus.SENT, TransferStatus.RECEIVED) and ".duplicado-" not in (key or "")
    return f"{key or 'falta publicar'}: {envelope.status}" + ("" if is_success else f": {envelope.detail}")


def describe_claim(machine: str, *, is_in_backup: bool) -> str:
    return f"feita pela máquina {machine}" + (", que achou o arquivo no BACKUP" if is_in_backup else "")


def describe_record(status: TransferStatus | None) -> str:
    return f"concluída com o desfecho {status}" if status else "envio iniciado"


def describe_open_incident(kind: IncidentKind, *, is_acknowledged: bool) -> str:
    state = f"{kind}, ainda aberta" + (", com ciência" if is_acknowledged else "")
    return state if kind in SELF_EXPLANATORY_KINDS else f"{state}: {incidents.DESCRIPTIONS[kind]}"
