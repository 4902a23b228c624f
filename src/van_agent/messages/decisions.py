"""The answers to operator decisions."""

from collections.abc import Sequence
from datetime import datetime

from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import Message
from van_agent.domain.incidents import IncidentKind, Resolution
from van_agent.domain.refusals import Hold
from van_agent.messages.common import format_local_time
from van_agent.messages.transmission import describe_hold_reasons

_INSPECT_HINT = "Não pague de novo antes de ver --modo=conferir."

PAUSED = Message(
    "a transmissão está em pausa; um envio já iniciado ainda termina", "Para voltar a enviar, rode --modo=retomar."
)
ALREADY_PAUSED = Message("a transmissão já estava em pausa", PAUSED.hint)
NEVER_RAN_HERE = Message(
    "nenhum ciclo rodou ainda com o registro {directory}",
    "Se as tarefas usam outro VAN_AGENT_LEDGER_DIR, esta pausa NÃO as alcança: confira --config.",
)
NOT_PAUSED = Message("a transmissão não está em pausa; nada mudou", "Se ela está parada, veja --modo=situacao.")
RESUMED = Message("encerrada; a fila SERÁ PAGA no próximo ciclo, menos as remessas suspensas")
RESUMED_UNDER_BLOCK = Message("encerrada, mas a conexão continua bloqueada", "Veja --modo=situacao.")
DECISION_NOT_SAVED = "a decisão vale, mas não pôde ser anotada no registro"

NOT_QUEUED = Message("não está na fila; nada mudou", "Use o nome exato, como aparece em --modo=extrato.")
CANCELLED = Message("cancelada; nada foi nem será enviado ao banco, e o backend já pode descartá-la")
CANCELLATION_UNCONFIRMED = "o cancelamento NÃO foi confirmado (ela ainda pode ser paga: repita o comando)"
CANCELLATION_UNPUBLISHED = "cancelada, e não será enviada, mas falta avisar o backend (o próximo ciclo avisa)"
UNUSABLE_KEY = Message(
    "não precisa ser cancelada: {defect}, e ela nunca será enviada", "O próximo ciclo a tira da fila."
)
TOO_LATE_CLAIMED = Message("tarde demais: o envio já começou, na máquina {machine}; nada mudou", _INSPECT_HINT)
TOO_LATE_RECORDED = Message("tarde demais: o registro mostra um envio deste nome; nada mudou", _INSPECT_HINT)
TOO_LATE_TRACED = Message("tarde demais: há vestígios de um envio deste nome; nada mudou", _INSPECT_HINT)

NOT_HELD = Message("não está suspensa; nada mudou", "Veja o estado dela com --modo=conferir.")
NONE_HELD_BY_AGE = Message("nenhuma remessa está suspensa pelo tempo na fila; nada mudou")
NOT_APPLIED = "nada mudou"

NO_INCIDENT = Message("não há ocorrência que esta decisão encerre; nada mudou", "Veja as abertas com --modo=situacao.")
ONLY_HOLD = Message(
    "está suspensa, e isso não se encerra com resolver; nada mudou", "Use --modo=liberar ou --modo=cancelar."
)
CONTRARY_EVIDENCE = Message(
    "não pode constar como não enviado, pois está no BACKUP ou na SAÍDA ({entry}); nada mudou", _INSPECT_HINT
)


def describe_existing_outcome(status: TransferStatus) -> Message:
    return Message(f"tarde demais: já tem o desfecho {status}; nada mudou", _INSPECT_HINT)


def describe_release(released: Hold, remaining: Hold, lapses_at: datetime, *, is_stopped: bool) -> Message:
    if remaining.is_active:
        return Message(
            f"liberada quanto ao tempo na fila, mas continua suspensa: {describe_hold_reasons(remaining)}",
            "Para pagá-la mesmo assim, libere-a com --arquivo.",
        )
    when = "quando a pausa ou o bloqueio acabar" if is_stopped else "no próximo ciclo"
    return Message(
        f"liberada; será paga {when}. Estava suspensa porque {describe_hold_reasons(released)}",
        f"A liberação vale até {format_local_time(lapses_at)}.",
    )


def describe_resolution(
    resolution: Resolution, closed_kinds: Sequence[IncidentKind], acknowledged_kinds: Sequence[IncidentKind]
) -> Message:
    parts = [f"registrado como {resolution}"]
    if closed_kinds:
        parts.append(f"encerra: {', '.join(closed_kinds)}")
    if acknowledged_kinds:
        parts.append(
            f"continua em --modo=situacao, sem alerta no monitor, a ocorrência {', '.join(acknowledged_kinds)}"
        )
    hints = {
        Resolution.SENT: "O backend não muda: avise a tesouraria para NÃO pagar de novo.",
        Resolution.NOT_SENT: "O agente não reenvia: para pagar, a tesouraria gera outra remessa.",
    }
    return Message("; ".join(parts), hints.get(resolution, "Nada é enviado por causa disto."))
