"""The client's result codes, in our own words; failed runs, blocks and pauses."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from van_agent.domain.breaker_rules import BlockKind, BlockReason, RunFailure
from van_agent.domain.client_run import ClientRun, RunKind
from van_agent.domain.events import Message
from van_agent.domain.log_line import ALREADY_RECEIVED
from van_agent.messages.common import describe_error, format_duration, format_list, format_local_time

_DESCRIPTIONS = {
    0: "sucesso",
    503: "o banco não conhece a nossa identificação Odette",
    504: "senha incorreta",
    **dict.fromkeys((20853, 20854, 20855), "problema no nosso certificado TLS ou na chave privada"),
    401: "nome de arquivo inválido ou barrado pelo filtro do banco",
    402: "destinatário inválido",
    403: "remetente inválido",
    404: "formato de registro não aceito",
    405: "tamanho de registro não aceito",
    406: "arquivo grande demais para o banco",
    410: "a contagem de registros não confere",
    411: "a contagem de bytes não confere",
    412: "falha no método de acesso ao arquivo",
    413: "o outro lado diz que já tem este arquivo",
    499: "recusa sem motivo informado",
    1100: "sufixo de data e hora inválido no nome",
    1101: "nome com mais de 26 caracteres, com nomes longos desligados no perfil",
    1102: "espaço ou caractere inválido no nome",
    1103: "nome barrado pelo filtro do perfil",
    1104: "arquivo acima do limite de tamanho do perfil",
    **dict.fromkeys((501, 502, 505, 506, 507, 510, 599), "erro de protocolo na conexão"),
    508: "conexões demais ou usuário desativado no banco",
    509: "conexão encerrada por inatividade",
    10054: "conexão derrubada pelo outro lado",
    10060: "o banco não respondeu a tempo",
    10061: "conexão recusada",
    10065: "sem rota até o banco",
}
_RANGE_DESCRIPTIONS = {
    range(10000, 11000): "erro de rede",
    range(18000, 19000): "erro na criptografia da conexão",
    range(19000, 20000): "erro no proxy",
    range(20000, 21000): "erro de TLS",
    **dict.fromkeys((range(1, 184), range(1001, 1043), range(6801, 6805)), "falha local da máquina"),
}


def describe_code(code: int | None) -> str:
    """As in "código 000504 (senha incorreta)"."""
    if code is None:
        return "código ilegível"
    by_range = (description for codes, description in _RANGE_DESCRIPTIONS.items() if code in codes)
    return f"código {code:06} ({_DESCRIPTIONS.get(code) or next(by_range, 'significado desconhecido')})"


RUN_INTERRUPTED = "o agente foi interrompido durante um envio"
QUEUE_UNAVAILABLE = "(não foi possível listar a fila)"
UNREQUESTED_SEND = Message(
    "ALERTA: o log mostra o cliente enviando este arquivo, que o agente NÃO pediu",
    "Avise a tesouraria já e confirme com o banco. Veja se alguém rodou o cliente à mão.",
)
_RESUME_HINT = "Para voltar a enviar, rode van-agent retomar."
PAUSE_UNREADABLE = Message("a transmissão está em pausa, e o registro da pausa está ilegível", _RESUME_HINT)

_BLOCK_REMEDIES = {
    BlockKind.IDENTITY: "Corrija a identificação, a senha ou o certificado no perfil do cliente STCP.",
    BlockKind.INSTALLATION: "Confira a rede e o perfil do cliente STCP (backup, pastas) e use VAN_AGENT_BATCH_SIZE=1.",
    BlockKind.RECORD: "Confira a senha e o perfil do cliente STCP.",
}


def describe_run_failure(failure: RunFailure, run: ClientRun) -> str:
    match failure:
        case RunFailure.NOT_STARTED if run.process.start_error:
            return f"ele não pôde ser iniciado: {describe_error(run.process.start_error).text}"
        case RunFailure.TIMED_OUT:
            return "ele passou de VAN_AGENT_STCP_TIMEOUT_SECONDS e foi encerrado (pode ter pedido uma senha na tela)"
        case RunFailure.RESULT_CODE:
            return describe_code(run.failure_code)
        case RunFailure.NO_EVIDENCE:
            return "ele terminou sem deixar sinal de conexão, nem no log nem em CLCP.ERR.TXT"
    return f"ele terminou com o código de saída {run.process.exit_code}"


def describe_failed_run(cause: str, run: ClientRun, *, is_blocked: bool) -> Message:
    output = f'. Ele escreveu: "{run.process.output_tail.rstrip(".")}"' if run.process.output_tail else ""
    hint = "" if is_blocked else "Se persistir, confira a rede e o cliente STCP. O agente recomeça sozinho."
    if run.kind is RunKind.PROBE and not is_blocked:
        hint = f"Era só um teste da conexão, sem arquivo. {hint} Uma recepção que funcione vale como o próximo teste."
    if run.has_exited and not (run.has_evidence or run.process.exit_code):
        hint += " Se o cliente mudou e não registra mais as conexões, rode van-agent ensaio."
    if run.failure_code == ALREADY_RECEIVED:
        hint = "Na recepção, este código também aparece quando falta a pasta RESTART dentro da ENTRADA."
    return Message(f"a execução do cliente falhou: {cause}{output}", hint)


def describe_other_profiles(profile: str, other_profiles: Sequence[str]) -> Message:
    return Message(
        f'nenhuma linha nova é de "{profile}" (VAN_AGENT_STCP_PROFILE); elas são de {format_list(other_profiles)}',
        "Sem as nossas linhas, uma recusa vira revisao e os retornos ficam sem origem confirmada. Confira o perfil.",
    )


def describe_unconfirmed_runs(run_count: int) -> str:
    return f"{run_count} execuções levaram arquivos sem nenhum transmitido"


def describe_block_reason(reason: BlockReason, identity_code: int | None, run_count: int) -> str:
    if reason is BlockReason.IDENTITY_REJECTED:
        return f"o banco recusou as credenciais, com o {describe_code(identity_code)}; insistir pode travar a conta"
    if reason is BlockReason.FILE_SKIPPED:
        return "o cliente se conectou e terminou sem tentar um arquivo pedido, sinal de que não entende o filtro"
    return describe_unconfirmed_runs(run_count)


def describe_block(kind: BlockKind, reason: str, since: datetime) -> Message:
    scope = "a transmissão está parada" if kind is BlockKind.INSTALLATION else "transmissão e recepção estão paradas"
    return Message(
        f"{scope} desde {format_local_time(since)}: {reason}",
        f"{_BLOCK_REMEDIES[kind]} Use van-agent cancelar no que a tesouraria já pagou de outra forma. "
        "Depois rode van-agent ensaio: se ele passar, o bloqueio é desfeito e a fila volta a ser paga.",
    )


def describe_pause(since: datetime, user: str, reason: str) -> Message:
    return Message(f"a transmissão está em pausa desde {format_local_time(since)}, por {user}: {reason}", _RESUME_HINT)


def describe_queued(name: str, age: timedelta, *, was_attempted: bool) -> str:
    warning = "; JÁ FOI TENTADA, e pode ter sido paga" if was_attempted else ""
    return f"{name} (há {format_duration(age)}{warning})"


def describe_held(name: str) -> str:
    return f"{name} (suspensa)"


def describe_unverified(name: str) -> str:
    return f"{name} (o histórico não pôde ser lido: pode ter sido paga)"


def introduce_queue(message: Message, count: int) -> Message:
    return Message(message.text, f"{message.hint} {'Na fila:' if count else 'A fila está vazia.'}".lstrip())
