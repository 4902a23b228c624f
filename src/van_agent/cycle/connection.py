"""Guards the bank connection: a bad one stops the queue instead of failing it file by file."""

from collections.abc import Sequence
from datetime import datetime

from van_agent.cycle import verdict
from van_agent.cycle.findings import Level, listed
from van_agent.cycle.site import Machine, Site
from van_agent.cycle.verdict import Evidence, Run, Whereabouts
from van_agent.envelope import Situation
from van_agent.ledger.records import Block, ConnectionState
from van_agent.ledger.store import CorruptRecordError
from van_agent.stcp import codes
from van_agent.stcp.client import Result
from van_agent.stcp.log import Place
from van_agent.system import clock
from van_agent.system.process import Ending

SUBJECT = "conexão"
FRUITLESS_LIMIT = 3

CHECK_THE_LINK = "Se persistir, confira a rede e o cliente STCP. O envio recomeça sozinho quando a conexão voltar."
_REMEDIES = {
    "identidade": "Corrija a identificação, a senha ou o certificado no perfil do cliente STCP.",
    "instalacao": "Confira o perfil do cliente STCP (backup ligado, remetente, pastas) e use VAN_AGENT_BATCH_SIZE=1.",
    "registro": "Confira a senha e o perfil do cliente STCP.",
}
_HOW_TO_RESUME = (
    "Antes de liberar, confirme com a tesouraria se as contas da fila não foram pagas de outra forma. "
    "Depois rode --modo=ensaio: se ele passar, o bloqueio é desfeito e a fila é paga no ciclo seguinte."
)


class Connection:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._is_sending = False
        try:
            self.state = machine.ledger.connection()
        except CorruptRecordError as error:  # It may have held a block.
            self.state = ConnectionState(block=Block(cause="registro", reason=str(error), since=clock.now()))
        self._saved = self.state

    @property
    def needs_probe(self) -> bool:
        return (self.state.sending and not self._is_sending) or self.state.failure is not None

    @property
    def blocks_transmission(self) -> bool:
        return self.state.block is not None

    @property
    def blocks_reception(self) -> bool:
        return self.state.block is not None and self.state.block.cause != "instalacao"

    def announce_send(self) -> None:
        """Raises if the state cannot be kept: without it, nothing would stop the next cycle."""
        self._save(sending=True)
        self._is_sending = True

    def announce_receive(self) -> None:
        """Raises if a block could not be kept, since a bad password would then be repeated every cycle."""
        self._machine.ledger.save_connection(self.state)

    def end_sending(self) -> None:
        if self._is_sending:
            self._save(sending=False)

    def lift_block(self) -> None:
        self._save(block=None)

    def probe(self) -> tuple[bool, Run]:
        place = self._machine.log.end()
        run = self.observe(self._machine.client.probe(), place)
        return self.judge(run), run

    def observe(self, result: Result, place: Place) -> Run:
        """Joins a run's result to the lines logged since `place`."""
        with self._machine.report.guard("log de transferências"):
            return Run(result, self._machine.log.since(place)[0])
        return Run(result, None)

    def judge(self, run: Run, *, sends: Sequence[Evidence] = (), received: bool = False) -> bool:
        """Learns from a run, and says whether it worked."""
        report, state = self._machine.report, self.state
        failure = _why_failed(run, sends, received=received)
        fruitless = any(map(_may_have_been_tried, sends))
        count = 0 if any(send.is_sent for send in sends) else state.fruitless_runs + fruitless
        block = _new_block(run, sends, count if fruitless else 0) or state.block
        if block and state.block:
            block = block.model_copy(update={"since": state.block.since})
        if failure:
            hint = "" if block else CHECK_THE_LINK
            report.say(Level.ERROR, SUBJECT, f"a execução do cliente falhou: {failure}", hint)
        self._report_unasked_sends(run, sends)
        with report.guard(SUBJECT):
            self._save(failure=failure, sending=self._is_sending, fruitless_runs=count, block=block)
        return failure is None

    def _report_unasked_sends(self, run: Run, sends: Sequence[Evidence]) -> None:
        legible = (line for line in run.lines or () if line.is_send and line.is_legible)
        for name in sorted({line.file for line in legible if not any(line.may_be_about(s.name) for s in sends)}):
            text = "ALERTA: o log mostra o cliente enviando este arquivo, que o agente NÃO pediu"
            hint = "Avise a tesouraria já e confirme com o banco. Veja se alguém rodou o cliente à mão."
            self._machine.report.say(Level.ERROR, name, text, hint)

    def _save(self, **changes: object) -> None:
        self.state = self.state.model_copy(update=changes)
        if self.state != self._saved:
            self._machine.ledger.save_connection(self.state)
            self._saved = self.state


def _may_have_been_tried(send: Evidence) -> bool:
    """With a silent log too, or a client that hangs, or the whole queue would drain into `revisao`."""
    in_doubt = verdict.judge(send).situation is Situation.REVIEW
    return send.was_attempted or in_doubt or codes.is_about_one_file(send.run.result.code)


def _why_failed(run: Run, sends: Sequence[Evidence], *, received: bool) -> str | None:
    ended = run.result.exit
    if ended.ending is Ending.NEVER_STARTED:
        return f"ele não pôde ser iniciado: {ended.error}"
    if ended.ending is Ending.TIMED_OUT:
        return "ele passou de VAN_AGENT_STCP_TIMEOUT_SECONDS e foi encerrado (pode estar esperando uma senha na tela)"
    if run.identity_code:
        return codes.explain(run.identity_code)
    answers = [code for send in sends for code in (run.result.code, *(line.result for line in send.sends))]
    refused = any(map(codes.is_about_one_file, answers))
    if received or refused or any(send.whereabouts is Whereabouts.GONE for send in sends):
        return None
    if run.connection_codes and ended.ending is Ending.BY_ITSELF:
        return codes.explain(run.failure_code) if run.failure_code else None
    return f"ele terminou com o código de saída {ended.code}" if ended.code else None


def _new_block(run: Run, sends: Sequence[Evidence], fruitless_runs: int) -> Block | None:
    if run.identity_code:
        reason = f"o banco recusou as credenciais, com o {codes.explain(run.identity_code)}"
        return Block(cause="identidade", reason=f"{reason}; insistir pode travar a conta", since=clock.now())
    if run.ended_cleanly and not all(send.was_attempted for send in sends):
        reason = "o cliente se conectou e terminou sem tentar um arquivo pedido, sinal de que não entende o filtro"
    elif fruitless_runs >= FRUITLESS_LIMIT:
        reason = f"{fruitless_runs} execuções tentaram enviar arquivos sem nenhum transmitido"
    else:
        return None
    return Block(cause="instalacao", reason=reason, since=clock.now())


def report_block(site: Site, block: Block) -> None:
    """Says what happened, what is waiting, what to fix and how to resume."""
    stopped = "a transmissão está parada" if block.cause == "instalacao" else "transmissão e recepção estão paradas"
    waiting = "Não foi possível listar a fila."
    with site.report.guard("fila"):
        waiting = describe_queue(site)
    text = f"{stopped} desde {clock.iso(block.since)}: {block.reason}. {waiting}"
    site.report.say(Level.BLOCK, SUBJECT, text, remedy(block))


def remedy(block: Block) -> str:
    return f"{_REMEDIES[block.cause]} {_HOW_TO_RESUME}"


def describe_queue(site: Site) -> str:
    queue = sorted(site.queue().items(), key=lambda item: item[1].modified)
    if not queue:
        return "A fila está vazia."
    waiting = [describe_queued(site, name, item.modified) for name, item in queue]
    return f"Na fila ({len(queue)}): {listed(waiting)}."


def describe_queued(site: Site, name: str, since: datetime) -> str:
    """Treasury may pay this list by other means, so a file that may have left must not pass for a waiting one."""
    tried = "; JÁ FOI TENTADA, e pode ter sido paga" if site.ledger.knows(name) else ""
    return f"{name} (há {clock.spoken(clock.now() - since)}{tried})"
