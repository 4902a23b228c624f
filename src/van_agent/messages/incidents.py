"""What each incident means, the commands that close it, and the heartbeat."""

import re
from datetime import timedelta
from pathlib import Path

from van_agent.domain.events import Message
from van_agent.domain.incidents import IncidentKind
from van_agent.messages.common import format_duration

DESCRIPTIONS = {
    IncidentKind.REVIEW: "não se sabe se chegou ao banco; pergunte a ele antes de descartá-la ou pagar de novo",
    IncidentKind.FAILURE: "não foi entregue ao banco; avise a tesouraria",
    IncidentKind.CONTRADICTED_FAILURE: "consta como falha, mas PODE TER SIDO PAGO; não pague de novo sem ouvir o banco",
    IncidentKind.HOLD: "só será enviada se uma pessoa a liberar",
    IncidentKind.DUPLICATE: "o nome voltou à fila e não foi reenviado; descubra por quê",
    IncidentKind.UNUSABLE_KEY: "saiu da fila sem envio e sem envelope; avise quem gerou o arquivo",
    IncidentKind.ORPHAN: 'o desfecho não pôde ser gravado nem publicado; veja "Desfecho órfão" no manual',
    IncidentKind.INTERRUPTED_SEND: "o agente parou no meio do envio; descubra por quê",
    IncidentKind.REPEATED_SEND: "o cliente repetiu o envio; confirme com o banco que não houve pagamento em dobro",
    IncidentKind.ALTERED_SEND: "saiu, mas a cópia no BACKUP tem outros bytes; pergunte ao banco o que ele recebeu",
    IncidentKind.UNREQUESTED_SEND: "o cliente o enviou sem o agente pedir; avise a tesouraria",
    IncidentKind.SENT_OBJECT_CHANGED: "o objeto da fila foi trocado ou removido, mas o original FOI ENVIADO",
    IncidentKind.QUARANTINED_RETORNO: "o backend o porá em quarentena, de onde ninguém o tira; peça o reenvio ao banco",
    IncidentKind.MISSING_RETORNO: "chegou e sumiu antes de ser guardado; peça o reenvio ao banco",
    IncidentKind.REFUSED_RETORNO: "o banco tentou entregá-lo, e a recepção falhou; corrija a causa e peça o reenvio",
    IncidentKind.NO_RETORNO: "nenhum retorno chegou nas 96 h após este envio; pergunte ao banco se ele o processou",
}
MONITOR_TEST_BODY = "Máquina: {machine}\nModo: ensaio\nTeste do monitor; não altera o estado.\n"

# What neither cmd.exe nor PowerShell interprets between double quotes.
_SAFE_ARGUMENT = re.compile(r"[\w .,:;=+@#~()\[\]{}'/\\-]*[\w.)\]}]")


def format_command(mode: str, name: str | None = None, *options: str, config_path: Path | None = None) -> str:
    """A command to paste. A value that a shell could interpret is replaced by a placeholder."""
    parts = [f"van-agent {mode}"]
    if config_path:
        parts.append(f"--config {_quote_argument(str(config_path), 'ARQUIVO')}")
    if name:
        parts.append(f"--arquivo {_quote_argument(name, 'NOME')}")
    return " ".join([*parts, *options])


def list_closing_commands(kind: IncidentKind, name: str, config_path: Path | None) -> list[str]:
    if kind is IncidentKind.HOLD:
        commands = [["liberar"], ["cancelar"]]
    else:
        results = ("enviado", "nao-enviado") if kind is IncidentKind.REVIEW else ("ciente",)
        commands = [["resolver", f"--resultado {result}"] for result in results]
    return [
        format_command(mode, name, *options, '--motivo "TEXTO"', config_path=config_path) for mode, *options in commands
    ]


def describe_open_incident(kind: IncidentKind, age: timedelta, detail: str, *, is_acknowledged: bool) -> Message:
    state = f"ocorrência {kind}, aberta há {format_duration(age)}" + (", com ciência" if is_acknowledged else "")
    return Message(f"{state}: {detail if kind is IncidentKind.HOLD else DESCRIPTIONS[kind]}", "Para encerrá-la:")


def _quote_argument(value: str, placeholder: str) -> str:
    if not _SAFE_ARGUMENT.fullmatch(value):
        return placeholder
    return value if re.fullmatch(r"\w[\w.:/\\-]*", value) else f'"{value}"'
