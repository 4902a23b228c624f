"""What each incident means, what it does to the backend, and the commands that close it."""

import re
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from van_agent.domain.incidents import Hold, IncidentKind
from van_agent.messages import details

# Most urgent first.
DESCRIPTIONS = {
    IncidentKind.CONTRADICTED_FAILURE: "consta como falha, mas PODE TER SIDO PAGO; não pague de novo sem ouvir o banco",
    IncidentKind.UNREQUESTED_SEND: "o cliente o enviou sem o agente pedir, e pode ter sido pago; avise a tesouraria",
    IncidentKind.REPEATED_SEND: "o cliente repetiu o envio; confirme com o banco que não houve pagamento em dobro",
    IncidentKind.ALTERED_SEND: "saiu, mas a cópia no BACKUP tem outros bytes; pergunte ao banco o que ele recebeu",
    IncidentKind.ORPHAN: 'o desfecho não pôde ser gravado nem publicado; veja "Desfecho órfão" no manual',
    IncidentKind.REVIEW: "não se sabe se chegou ao banco; pergunte a ele antes de descartá-la ou pagar de novo",
    IncidentKind.FAILURE: "não foi entregue ao banco; avise a tesouraria",
    IncidentKind.HOLD: "enquanto estiver na fila, só será enviada se uma pessoa a liberar",
    IncidentKind.UNUSABLE_KEY: "saiu da fila sem envio e sem envelope; avise quem gerou o arquivo",
    IncidentKind.SENT_OBJECT_CHANGED: "o objeto da fila foi trocado ou removido, mas o original FOI ENVIADO",
    IncidentKind.INTERRUPTED_SEND: "o agente parou no meio do envio, e não o repetiu; descubra por que ele parou",
    IncidentKind.DUPLICATE: "o nome voltou à fila e não foi reenviado; descubra por quê",
    IncidentKind.NO_RETORNO: "nenhum retorno chegou nas 96 h após este envio; pergunte ao banco se ele o processou",
    IncidentKind.MISSING_RETORNO: "chegou e sumiu antes de ser guardado; peça o reenvio ao banco",
    IncidentKind.REFUSED_RETORNO: "o banco tentou entregá-lo, e a recepção falhou; corrija a causa e peça o reenvio",
    IncidentKind.QUARANTINED_RETORNO: "o backend o porá em quarentena; peça o reenvio ao banco",
}
_DO_NOT_DISCARD = (
    "O backend a mostra como falha, e descartá-la torna as contas pagáveis de novo. Se o banco a recebeu, "
    "a tesouraria NÃO a descarta, e marca as contas como pagas; se não recebeu, descarta e gera outra."
)
_BACKEND_EFFECTS = {
    IncidentKind.CONTRADICTED_FAILURE: _DO_NOT_DISCARD,
    IncidentKind.REVIEW: _DO_NOT_DISCARD,
    IncidentKind.UNREQUESTED_SEND: "O backend não sabe deste envio: ninguém deve pagar de novo sem ouvir o banco.",
    IncidentKind.FAILURE: "O agente não reenvia. Corrigida a causa, a tesouraria a descarta no backend e gera outra.",
    IncidentKind.UNUSABLE_KEY: (
        'Nada foi pago, mas o backend segue mostrando "Transmitido", e não a descarta enquanto o objeto estiver '
        "entre as falhas: avise a tesouraria."
    ),
    IncidentKind.DUPLICATE: "No backend, vale o primeiro desfecho.",
    IncidentKind.NO_RETORNO: "A remessa saiu: não pague de novo.",
    IncidentKind.QUARANTINED_RETORNO: "Nenhuma pessoa o tira de lá; só o reenvio o libera.",
}

_NAME_PLACEHOLDER = "NOME"
_REASON = '--motivo "TEXTO"'
_ACKNOWLEDGE = f"resolver --resultado ciente {_REASON}"
# What neither cmd.exe nor PowerShell interprets between double quotes.
_SAFE_ARGUMENT = re.compile(r"[\w .,:;=+@#~()\[\]{}'/\\-]*[\w.)\]}]")


class Advice(NamedTuple):
    """What is wrong with a group of files, and the next step."""

    title: str
    text: str
    hint: str
    # Each is a mode and its options, without --arquivo. One that pays comes last.
    commands: tuple[str, ...] = ("conferir",)
    # What --todos does with the last command, if that takes it.
    bulk_effect: str = ""

    def describe_next_step(self, names: Set[str], config_path: Path | None) -> tuple[str, list[str]]:
        """Return the hint and the commands for `names`."""
        name = min(names) if len(names) == 1 else _NAME_PLACEHOLDER
        templates = [command.split() for command in self.commands]
        commands = [format_command(mode, name, *options, config_path=config_path) for mode, *options in templates]
        if len(names) == 1 or not self.bulk_effect:
            return self.hint, commands
        mode, *options = templates[-1]
        bulk_command = format_command(mode, None, "--todos", *options, config_path=config_path)
        return f"{self.hint} A opção --todos {self.bulk_effect}.", [*commands, bulk_command]


_HOLD_COMMANDS = (f"cancelar {_REASON}", f"liberar {_REASON}")
_HOLD_DECISION = (
    'O backend mostra "Transmitido", e por ele a tesouraria não vê a suspensão. '
    "Cancele o que não deve ser pago; liberar PAGA no próximo ciclo."
)
AGE_HOLD = Advice(
    IncidentKind.HOLD,
    "passou do prazo na fila, e não foi enviada",
    f"Pergunte à tesouraria: estas contas já foram pagas de outra forma? {_HOLD_DECISION}",
    _HOLD_COMMANDS,
    "paga todas as que estão suspensas só pelo prazo: use-a depois de cancelar",
)
CONTENT_HOLD = Advice(
    IncidentKind.HOLD,
    "repete o conteúdo de outra remessa, e não foi enviada",
    f"Pergunte à tesouraria: estas contas já foram pagas, pela outra ou de outra forma? {_HOLD_DECISION}",
    _HOLD_COMMANDS,
)
HOLD_LEFT_QUEUE = Advice(
    IncidentKind.HOLD,
    "estava suspensa, e não está mais na fila",
    'Avise a tesouraria: sem um desfecho, o backend segue mostrando "Transmitido". Se o objeto foi movido à mão, '
    "devolva-o à fila e cancele-o, para que o backend possa descartá-la. Senão, dê ciência.",
    ("conferir", _ACKNOWLEDGE),
)


def get_hold_advice(hold: Hold) -> Advice:
    return CONTENT_HOLD if hold.same_content_names else AGE_HOLD


def get_advice(kind: IncidentKind) -> Advice:
    """For any kind but a hold."""
    effect = _BACKEND_EFFECTS.get(kind, "")
    if kind in (IncidentKind.REVIEW, IncidentKind.CONTRADICTED_FAILURE):
        answers = (f"resolver --resultado {result} {_REASON}" for result in ("enviado", "nao-enviado"))
        until_then = "; até lá, --resultado ciente tira o alerta do monitor" if kind is IncidentKind.REVIEW else ""
        hint = f"{effect} Registre a resposta do banco{until_then}."
        return Advice(kind, DESCRIPTIONS[kind], hint, ("conferir", *answers))
    hint = f"{effect} Feito isso, encerre a ocorrência.".lstrip()
    bulk_effect = "dá ciência de todas as ocorrências, de qualquer tipo"
    return Advice(kind, DESCRIPTIONS[kind], hint, ("conferir", _ACKNOWLEDGE), bulk_effect)


def extract_cause(kind: IncidentKind, detail: str) -> str:
    """A review's `detalhe` starts with what to do, and any other with its cause."""
    if kind is IncidentKind.REVIEW:
        return detail.removeprefix(details.ASK_THE_BANK).strip(". ")
    return detail.partition(". ")[0].removesuffix(".")


def format_command(mode: str, name: str | None = None, *options: str, config_path: Path | None = None) -> str:
    """A command to paste. A value that a shell could interpret is replaced by a placeholder."""
    parts = [f"van-agent {mode}"]
    if name:
        parts.append(f"--arquivo {_quote_argument(name, _NAME_PLACEHOLDER)}")
    parts += options
    if config_path:
        parts.append(f"--config {_quote_argument(str(config_path), 'ARQUIVO')}")
    return " ".join(parts)


def _quote_argument(value: str, placeholder: str) -> str:
    if not _SAFE_ARGUMENT.fullmatch(value):
        return placeholder
    return value if re.fullmatch(r"\w[\w.:/\\-]*", value) else f'"{value}"'
