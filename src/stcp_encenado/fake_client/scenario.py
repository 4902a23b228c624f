"""The inputs of one run of the fake client."""

import enum
import re
from dataclasses import dataclass
from pathlib import Path

DEFAULT_PROFILE = "PERFIL-DE-TESTE"


class Behaviour(enum.StrEnum):
    """The values of `STCP_ENCENADO_COMPORTAMENTO`."""

    SUCCESS = "sucesso"
    REFUSAL = "recusa"
    NO_BACKUP = "sumico"
    BACKUP_FAILURE = "backup-falha"
    CONNECTION_RESET = "queda"
    REPLY_LOST = "resposta-perdida"
    RETRANSMISSION = "retransmissao"
    EXECUTION_FAILURE = "falha-de-execucao"
    STARTUP_FAILURE = "falha-ao-iniciar"
    IDENTITY_ERROR = "identidade"
    NO_CONNECTION = "sem-conexao"
    HANG = "travado"
    IGNORE_FILTER = "ignora-filtro"
    NO_ALTERNATION = "sem-alternancia"
    SILENT_EXIT = "saida-silenciosa"


class ProbeBehaviour(enum.StrEnum):
    """The values of `STCP_ENCENADO_SONDA`. A probe is a `-m S` run whose filter matches no file in SAÍDA."""

    DEFAULT = "padrao"
    """The scenario applies as to any run, except that a probe never hangs."""
    NO_FAULT = "sem-falha"
    """No fault of the scenario applies, those of the log included."""
    HANG = "travada"
    SILENT_EXIT = "silenciosa"


class Phase(enum.StrEnum):
    """The points at which a run can be suspended or killed."""

    CONNECTING = "conexao"
    SENDING = "envio"
    SENT = "entrega"
    BACKED_UP = "backup"
    RECEIVING = "recepcao"
    RECEIVED = "entrada"


class LogReplacement(enum.StrEnum):
    """What happens to the current log file after `Scenario.replace_log_after_lines` lines."""

    ROTATE = "rotacao"
    """It is renamed to `NAME.1`, and the next line creates a new file."""
    TRUNCATE = "truncamento"
    """It is truncated to 0 bytes."""
    SAME_SIZE = "mesmo-tamanho"
    """Its content becomes another profile's lines, so neither its name nor its size shows the change."""


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """The parsed command line."""

    ini_path: Path
    sends: bool
    receives: bool
    name_filter: re.Pattern[str]


@dataclass(frozen=True, kw_only=True)
class ClientPaths:
    log_path_template: str
    """`{data}` expands to the local date, so a run can cross midnight."""
    outbound_directory: Path
    backup_directory: Path
    inbound_directory: Path
    mailbox_directory: Path
    """The retornos that the bank has not delivered yet."""


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """How the client and the bank behave. The defaults give a run with no fault."""

    behaviour: Behaviour = Behaviour.SUCCESS
    applies_to: str | None = None
    """A regex that restricts `behaviour` to the file names that it matches."""
    failure_code: int = 401
    hang_phase: Phase = Phase.CONNECTING
    startup_error_text: str = "licença expirada"
    first_attempt_code: int = 0
    """If not 0, a connection attempt fails with this code before the one that decides the run."""
    send_connection_code: int = 0
    """If not 0, a run with a file to send fails to connect with this code. Probes and receptions connect."""
    probe_behaviour: ProbeBehaviour = ProbeBehaviour.DEFAULT
    probe_result_code: int = 0
    """If not 0, a probe connects well, then writes this code to the result file and exits 1."""
    probe_connection_code: int = 0
    """If not 0, a probe fails to connect with this code. Sends and receptions connect."""
    overwrites_inbound: bool = False
    """The profile's "Sobrepor" option. Without it, a name that is already in ENTRADA is refused with 413."""
    refused_retornos: str | None = None
    """A regex: the retornos that it matches stay at the bank, with `reception_refusal_code` on their 0007 line."""
    reception_refusal_code: int = 412
    unlogged_names: str | None = None
    """A regex: the retornos that it matches are delivered with no log line."""
    writes_log: bool = True
    max_log_lines: int | None = None
    """The run's lines beyond this count are discarded, as on a full disk."""
    replace_log_after_lines: int | None = None
    """Apply `log_replacement` once this run has written this many lines (1 or more)."""
    log_replacement: LogReplacement = LogReplacement.ROTATE
    writes_result_file: bool = True
    timestamp_digits: int = 17
    """The length of the stamp in BACKUP: 14, 17 with milliseconds, or 18 with a counter, as in RESTART."""
    backup_separator: str = "."
    """What stands between the name and the stamp in BACKUP."""
    profile: str = DEFAULT_PROFILE
