"""The `detalhe` of each envelope. What to do comes first, since a truncation takes the end."""

from collections.abc import Sequence
from datetime import datetime

from van_agent.domain.envelope import CANCELLATION_TAG, Outcome, ReceptionInfo, RefusalReason, TransferStatus
from van_agent.domain.log_line import LogLine, Operation
from van_agent.domain.outcome import (
    Classification,
    FailureReason,
    InterruptedSendEvidence,
    ReviewReason,
    SendEvidence,
    SpoolState,
    SpoolTraces,
    count_send_starts,
)
from van_agent.domain.provenance import Provenance
from van_agent.domain.storage import ObjectMetadata
from van_agent.messages.common import Subject, describe_error, format_local_time
from van_agent.messages.connection import describe_code

# Discarding a remessa in the backend makes its bills payable again.
_HAS_LEFT = "O arquivo saiu para o banco: não o descarte nem pague de novo, e marque as contas como pagas."
ASK_THE_BANK = (
    "O arquivo pode ter saído: não o descarte nem pague de novo sem confirmar com o banco. "
    "Se saiu, marque as contas como pagas."
)
_START_OVER = "Corrija a causa e gere outra remessa, com outro nome."
_STILL_IN_OUTBOUND = "Ele pode continuar na SAÍDA: tire-o de lá à mão, sem rodar o cliente."

_REVIEW_REASONS = {
    ReviewReason.WITHDRAWAL_FAILED: "Não foi possível retirá-lo da SAÍDA.",
    ReviewReason.GONE_WITHOUT_BACKUP: "Ele sumiu da SAÍDA, mas não está no BACKUP.",
    ReviewReason.IN_BACKUP_AND_OUTBOUND: "Ele está no BACKUP, mas também ficou na SAÍDA, de onde foi retirado.",
    ReviewReason.LOG_UNREADABLE: "Não foi possível ler o log de transferências.",
    ReviewReason.LOGGED_AS_SENT: "O log registra um envio com sucesso, mas ele ficou na SAÍDA, de onde foi retirado.",
    ReviewReason.SEND_NOT_REJECTED: "O log registra um envio que não terminou em recusa.",
    ReviewReason.UNPARSEABLE_SEND_LINE: "O log registra o envio de um arquivo cujo nome está ilegível.",
    ReviewReason.UNATTRIBUTED_DUPLICATE_CODE: "O log não mostra a qual arquivo o banco respondeu.",
    ReviewReason.CLIENT_INTERRUPTED: "O cliente foi interrompido antes de terminar.",
    ReviewReason.LOG_INCOMPLETE: "O log não mostra a execução do cliente até o fim.",
}
_FAILURE_REASONS = {
    FailureReason.REJECTED: "Envio recusado com o {code}.",
    FailureReason.CLIENT_NOT_STARTED: "O cliente STCP não pôde ser iniciado.",
    FailureReason.CONNECTION_FAILED: "A conexão com o banco falhou com o {code}.",
    FailureReason.NOT_ATTEMPTED: "O cliente se conectou, mas não tentou enviar este arquivo.",
}
_REFUSAL_REASONS = {
    RefusalReason.NAME_PATTERN: "O nome não segue o padrão combinado.",
    RefusalReason.NAME_LENGTH: "O nome tem {length} caracteres, e o limite é {max_length}.",
    RefusalReason.EMPTY: "O arquivo está vazio.",
    RefusalReason.TOO_LARGE: "O arquivo tem {size} bytes, e o limite é 1 GiB.",
}


def describe_send(classification: Classification, evidence: SendEvidence) -> Outcome:
    reason, code, process = classification.reason, evidence.failure_code, evidence.run.process
    if isinstance(reason, ReviewReason):
        sentences = [
            _HAS_LEFT if evidence.is_in_backup else ASK_THE_BANK,
            _REVIEW_REASONS[reason],
            f"O cliente informou o {describe_code(code)}." if code else "",
            _STILL_IN_OUTBOUND if evidence.spool_state is SpoolState.UNKNOWN else "",
        ]
    elif reason:
        cause = _FAILURE_REASONS[reason].format(code=describe_code(code))
        sentences = [cause, "O arquivo não foi entregue e foi retirado da SAÍDA.", _START_OVER]
    elif evidence.is_altered:
        sentences = [_HAS_LEFT, "Mas a cópia no BACKUP tem outros bytes: pergunte ao banco o que ele recebeu."]
    else:
        sentences = ["O arquivo foi enviado ao banco, e há uma cópia dele no BACKUP do cliente."]
    detail = _join_sentences(*sentences, _describe_repetition(evidence.send_lines, classification.status))
    context = describe_error(process.start_error).text if process.start_error else ""
    return Outcome(
        classification.status, detail, context, process.exit_code, [line.raw for line in evidence.send_lines]
    )


def describe_interrupted_send(status: TransferStatus, evidence: InterruptedSendEvidence) -> Outcome:
    lines, backup = evidence.send_lines, evidence.traces.backup
    if lines is None:
        in_log = "Não foi possível ler o log."
    elif not lines:
        in_log = "O log não mostra nenhum envio dele."
    elif lines[-1].operation == Operation.SEND_START:
        in_log = "O log mostra um envio que começou e não terminou."
    else:
        in_log = f"O log mostra um envio que terminou com o {describe_code(lines[-1].result)}."
    in_backup = "O BACKUP tem este nome, sem prova de que são os mesmos bytes." if backup else "Ele não está no BACKUP."
    detail = _join_sentences(
        _HAS_LEFT if evidence.traces.verified_copy else ASK_THE_BANK,
        "A execução foi interrompida antes de registrar o desfecho, e o agente não reenvia.",
        "A cópia no BACKUP tem os mesmos bytes (SHA-256)." if evidence.traces.verified_copy else in_backup,
        _STILL_IN_OUTBOUND if evidence.traces.outbound else "",
        in_log,
        _describe_repetition(lines or (), status),
    )
    context = f"Cópia no BACKUP: {backup[0]}" if backup else ""
    return Outcome(status, detail, context, log_lines=[line.raw for line in lines or ()])


def describe_expired_claim(machine: str, claimed_at: datetime) -> Outcome:
    detail = f"{ASK_THE_BANK} O envio foi iniciado e ficou sem desfecho, e o agente não reenvia."
    return Outcome(
        TransferStatus.REVIEW, detail, f"Reservado em {format_local_time(claimed_at)}, pela máquina {machine}."
    )


def describe_unrecorded_traces(prefixes: Sequence[str], traces: SpoolTraces, *, is_withdrawn: bool) -> Outcome:
    directories = {
        Subject.BACKUP: traces.backup,
        Subject.OUTBOUND: traces.outbound,
        Subject.WITHDRAWN: traces.withdrawn,
    }
    locations = [*prefixes, *(directory for directory, entries in directories.items() if entries)]
    detail = _join_sentences(
        _HAS_LEFT if traces.verified_copy else ASK_THE_BANK,
        "" if is_withdrawn else _STILL_IN_OUTBOUND,
        "Nada foi enviado agora: o nome não consta no registro do agente, mas já aparece em",
    )
    return Outcome(
        TransferStatus.REVIEW, detail, f"{', '.join(locations)}. O registro se perdeu, ou alguém o enviou à mão."
    )


def describe_refusal_reason(reason: RefusalReason, name: str, size: int, max_length: int | None) -> str:
    return _REFUSAL_REASONS[reason].format(length=len(name), max_length=max_length, size=size)


def describe_refusal(reason: RefusalReason, name: str, size: int, pattern: str, max_length: int | None) -> Outcome:
    cause = describe_refusal_reason(reason, name, size, max_length)
    context = f"Padrão: {pattern}" if reason is RefusalReason.NAME_PATTERN else ""
    return Outcome(TransferStatus.FAILED, f"[{reason}] {cause} Nada foi enviado ao banco. {_START_OVER}", context)


def describe_cancellation(reason: str) -> Outcome:
    detail = (
        f"{CANCELLATION_TAG} A remessa foi cancelada por um operador. O agente não enviou nada ao banco. "
        "Para pagar estas contas, gere outra remessa, com outro nome."
    )
    return Outcome(TransferStatus.FAILED, detail, f"Motivo: {reason}")


def describe_recorded_outcome(status: TransferStatus) -> Outcome:
    advice = _HAS_LEFT if status is TransferStatus.SENT else ASK_THE_BANK
    return Outcome(
        status, f"{advice} Desfecho recuperado do registro do agente, porque o envelope original não estava no bucket."
    )


def describe_duplicate(first_status: TransferStatus, queued: ObjectMetadata) -> Outcome:
    detail = (
        f"Este nome já foi processado, com o desfecho {first_status}, e nada foi enviado agora. "
        "Se este é outro pagamento, gere outra remessa, com outro nome."
    )
    # Identifies the queued object, so that two duplicates in one second do not look like a retry.
    return Outcome(first_status, detail, f"Objeto de {queued.modified.isoformat()}, ETag {queued.etag.strip('"')}.")


def describe_reception(info: ReceptionInfo, provenance: Provenance) -> Outcome:
    storage = "Arquivo recebido e guardado no bucket."
    if info.is_duplicate:
        storage = "Este conteúdo já tinha sido recebido; nada foi guardado de novo."
    origin = "O log não permitiu confirmar a origem: confira a configuração do log de transferências."
    if info.is_correlated:
        origin = "O log do cliente confirma que ele veio do banco."
    elif info.was_log_read and provenance.lines:
        origin = "O log não confirma que ele chegou inteiro: para tirá-lo da quarentena, o banco precisa reenviá-lo."
    elif info.was_log_read:
        origin = "O log foi lido e não confirma a recepção: para tirá-lo da quarentena, o banco precisa reenviá-lo."
    exit_code = None if info.is_duplicate else provenance.exit_code
    return Outcome(TransferStatus.RECEIVED, f"{storage} {origin}", "", exit_code, provenance.lines)


def _describe_repetition(lines: Sequence[LogLine], status: TransferStatus) -> str:
    if (count := count_send_starts(lines)) < 2:
        return ""
    risk = "" if status is TransferStatus.FAILED else ": confirme com o banco que não houve pagamento em dobro"
    return f"O cliente repetiu o envio ({count} vezes no log){risk}."


def _join_sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
