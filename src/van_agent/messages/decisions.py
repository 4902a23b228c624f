"""The answers to operator decisions."""

from collections.abc import Sequence
from datetime import datetime

from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import Message
from van_agent.domain.incidents import Hold, IncidentKind, Resolution
from van_agent.messages.common import format_local_time
from van_agent.messages.transmission import describe_hold_reasons

_INSPECT_HINT = "Não pague de novo antes de ver van-agent conferir."
_RESUME_HINT = "Para voltar a enviar, rode van-agent retomar."

NO_FORMAT_MARKER = Message(
    "o bucket não tem {key}, e nenhum agente obedeceria a esta decisão; nada mudou",
    "Confira VAN_S3_BUCKET e VAN_S3_PREFIX_PROCESSED. Se estão certas, o agente é antigo: decida na máquina dele.",
)
DECISION_NOT_SAVED = "a decisão vale, mas não entrou no histórico do arquivo"
NOT_APPLIED = "nada mudou"

PAUSED = Message("a transmissão está em pausa, em todas as máquinas; um envio já iniciado ainda termina", _RESUME_HINT)
PAUSE_UNCONFIRMED = "a pausa NÃO foi confirmada (a fila ainda pode ser paga: repita o comando)"
NO_BUCKET_SETTINGS = Message("a configuração do bucket não é válida")
NEVER_RAN_HERE = Message(
    "nenhum ciclo rodou ainda com o registro {directory}", "Confira se esta é a configuração das tarefas agendadas."
)
NOT_PAUSED = Message("a transmissão não está em pausa; nada mudou", "Se ela está parada, veja van-agent situacao.")
RESUMED = Message("encerrada; a fila SERÁ PAGA no próximo ciclo, menos as remessas suspensas")
RESUMED_UNDER_BLOCK = Message("encerrada, mas a conexão continua bloqueada", "Veja van-agent situacao.")

NOT_QUEUED = Message("não está na fila; nada mudou", "Use o nome exato, como aparece em van-agent extrato.")
CANCELLED = Message("cancelada; o agente não a enviou nem enviará, e o backend já pode descartá-la")
CANCELLED_FROM_AFAR = Message(
    CANCELLED.text, "Daqui não se vê um envio feito à mão, que só van-agent conferir, na máquina do agente, mostraria."
)
CANCELLATION_UNCONFIRMED = "o cancelamento NÃO foi confirmado (ela ainda pode ser paga: repita o comando)"
CANCELLATION_UNFINISHED = "cancelada, e não será enviada, mas falta concluir o aviso ao backend (repita o comando)"
UNUSABLE_KEY = Message(
    "não precisa ser cancelada: {defect}, e ela nunca será enviada", "O próximo ciclo a tira da fila."
)
TOO_LATE_CLAIMED = Message("tarde demais: o envio já começou, na máquina {machine}; nada mudou", _INSPECT_HINT)
TOO_LATE_RECORDED = Message("tarde demais: o registro mostra um envio deste nome; nada mudou", _INSPECT_HINT)
TOO_LATE_TRACED = Message("tarde demais: há vestígios de um envio deste nome; nada mudou", _INSPECT_HINT)

NOT_HELD = Message("não está suspensa; nada mudou", "Veja o estado dela com van-agent conferir.")
HOLD_NOT_RECORDED = Message(
    "será suspensa, mas nenhum ciclo registrou isso ainda; nada mudou", "Repita o comando após o próximo ciclo."
)
HELD_WITH_HISTORY = Message(
    "foi cancelada, ou há vestígios de um envio dela, e não pode ser liberada; nada mudou",
    "Veja van-agent conferir. Se um cancelamento ficou pela metade, repita van-agent cancelar.",
)
RELEASED_WITH_HISTORY = Message(
    "liberada, mas este nome já foi tentado: só será paga se aquela tentativa não chegou à SAÍDA",
    _INSPECT_HINT,
)
HELD_BY_CONTENT = Message(
    "continua suspensa, pois repete o conteúdo de outra remessa", "Para pagá-la mesmo assim, libere-a com --arquivo."
)
HOLD_CHANGED = Message("a suspensão acaba de mudar", "Veja van-agent conferir e, se for o caso, repita o comando.")
NONE_HELD_BY_AGE = Message("nenhuma remessa está suspensa só pelo tempo na fila; nada mudou")
RELEASE_UNCONFIRMED = "a liberação não foi confirmada"

NO_INCIDENT = Message(
    "não há ocorrência aberta, revisao nem falha a que esta decisão se aplique; nada mudou",
    "Veja as ocorrências com van-agent situacao.",
)
ONLY_HOLD = Message(
    "está suspensa, e essa resposta não encerra uma suspensão; nada mudou",
    "Use van-agent cancelar ou van-agent liberar. Se ela já saiu da fila, use --resultado ciente.",
)
CONTRARY_EVIDENCE = Message(
    "não pode constar como não enviado: foi transmitido, ou está no BACKUP ou na SAÍDA; nada mudou", _INSPECT_HINT
)


def describe_local_pause(cause: Message) -> Message:
    return Message(
        f"a transmissão está em pausa, mas por enquanto só esta máquina sabe: {cause.text}",
        f"As outras saberão no primeiro ciclo desta que alcançar o bucket. {cause.hint}".rstrip(),
    )


def describe_existing_outcome(status: TransferStatus) -> Message:
    return Message(f"tarde demais: já tem o desfecho {status}; nada mudou", _INSPECT_HINT)


def describe_release(released: Hold, lapses_at: datetime, *, is_stopped: bool) -> Message:
    when = "quando a pausa ou o bloqueio acabar" if is_stopped else "no próximo ciclo"
    return Message(
        f"liberada; será paga {when}. Estava suspensa porque {describe_hold_reasons(released)}",
        f"A liberação vale até {format_local_time(lapses_at)}, e não cobre um motivo novo.",
    )


def describe_insufficient_release(next_hold: Hold) -> Message:
    return Message(
        f"liberada, mas há um motivo novo, e ela será suspensa outra vez: agora {describe_hold_reasons(next_hold)}",
        "Para pagá-la mesmo assim, libere-a de novo.",
    )


def describe_resolution(
    resolution: Resolution, closed_kinds: Sequence[IncidentKind], acknowledged_kinds: Sequence[IncidentKind]
) -> Message:
    parts = [f"registrado como {resolution}"]
    if closed_kinds:
        parts.append(f"encerra: {', '.join(closed_kinds)}")
    if acknowledged_kinds:
        parts.append(
            f"continua em van-agent situacao, sem alerta no monitor, a ocorrência {', '.join(acknowledged_kinds)}"
        )
    hints = {
        Resolution.SENT: "O backend não muda: a tesouraria NÃO deve descartá-la, e sim marcar as contas como pagas.",
        Resolution.NOT_SENT: "O agente não reenvia: para pagar, a tesouraria a descarta e gera outra remessa.",
    }
    return Message("; ".join(parts), hints.get(resolution, "Nada é enviado por causa disto."))
