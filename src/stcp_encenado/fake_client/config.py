"""Parses the fake client's command line and its `STCP_ENCENADO_` variables."""

import enum
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from stcp_encenado.errors import UsageError
from stcp_encenado.fake_client.scenario import ClientPaths, Invocation, Scenario

VARIABLE_PREFIX = "STCP_ENCENADO_"
CONFIRMATION = "nao-transmite-nada"


def parse_invocation(arguments: Sequence[str]) -> Invocation:
    options = dict(zip(arguments[1::2], arguments[2::2], strict=False))
    has_unknown_option = not options.keys() <= {"-p", "-r", "-t", "-m", "-f", "-w"}
    if len(arguments) % 2 == 0 or has_unknown_option or "-p" not in options or options.get("-m") not in ("S", "R", "B"):
        raise UsageError("uso: stcp-encenado INI -p PERFIL -r TENTATIVAS -t SEGUNDOS -m S|R|B [-f REGEX] -w 0")
    return Invocation(
        ini_path=Path(arguments[0]),
        sends=options["-m"] != "R",
        receives=options["-m"] != "S",
        name_filter=_compile_regex("-f", options.get("-f", "")),
    )


class VariableReader:
    """Reads variables by their name without the prefix. An empty value is absent; an invalid one raises UsageError."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    def read_text(self, name: str, *, is_required: bool = False) -> str:
        value = self._environment.get(VARIABLE_PREFIX + name, "").strip()
        if is_required and not value:
            raise UsageError(f"{VARIABLE_PREFIX}{name} é obrigatória neste modo; defina-a")
        return value

    def read_directory(self, name: str, *, is_required: bool) -> Path:
        directory = Path(self.read_text(name, is_required=is_required))
        if is_required and not directory.is_dir():
            raise UsageError(f"{VARIABLE_PREFIX}{name}: a pasta {directory} não existe; crie-a")
        return directory

    def read_choice[T: enum.StrEnum](self, name: str, default: T) -> T:
        choices = type(default)
        return choices(self.read_matching(name, "|".join(choices), f"um destes: {', '.join(choices)}") or default)

    def read_flag(self, name: str, default: bool) -> bool:
        value = self.read_matching(name, "sim|nao", "sim ou nao")
        return value == "sim" if value else default

    def read_integer[T](self, name: str, default: T, pattern: str = r"\d{1,6}", hint: str = "") -> int | T:
        value = self.read_matching(name, pattern, hint or "até seis algarismos")
        return int(value) if value else default

    def read_seconds(self, name: str) -> float:
        return float(self.read_matching(name, r"\d{1,5}(\.\d+)?", "segundos, como 1.5") or 0)

    def read_regex(self, name: str) -> str | None:
        return _compile_regex(VARIABLE_PREFIX + name, self.read_text(name)).pattern or None

    def read_matching(self, name: str, pattern: str, hint: str) -> str:
        if (value := self.read_text(name)) and not re.fullmatch(pattern, value, re.ASCII):
            raise UsageError(f'{VARIABLE_PREFIX}{name}: "{value}" não serve; use {hint}')
        return value


def load_paths(variables: VariableReader, invocation: Invocation) -> ClientPaths:
    return ClientPaths(
        log_path_template=variables.read_text("LOG_PATH", is_required=True),
        outbound_directory=variables.read_directory("OUTBOUND_DIR", is_required=invocation.sends),
        backup_directory=variables.read_directory("BACKUP_DIR", is_required=invocation.sends),
        inbound_directory=variables.read_directory("INBOUND_DIR", is_required=invocation.receives),
        mailbox_directory=variables.read_directory("ENTREGAR_DE", is_required=invocation.receives),
    )


def load_scenario(variables: VariableReader) -> Scenario:
    defaults = Scenario()
    return Scenario(
        behaviour=variables.read_choice("COMPORTAMENTO", defaults.behaviour),
        applies_to=variables.read_regex("APLICAR_A"),
        failure_code=variables.read_integer("CODIGO_DE_FALHA", defaults.failure_code),
        hang_phase=variables.read_choice("TRAVAR_EM", defaults.hang_phase),
        startup_error_text=variables.read_text("MENSAGEM_AO_INICIAR") or defaults.startup_error_text,
        first_attempt_code=variables.read_integer("CODIGO_DA_PRIMEIRA_TENTATIVA", defaults.first_attempt_code),
        send_connection_code=variables.read_integer("CODIGO_AO_CONECTAR_PARA_ENVIAR", defaults.send_connection_code),
        probe_behaviour=variables.read_choice("SONDA", defaults.probe_behaviour),
        probe_result_code=variables.read_integer("CODIGO_DA_SONDA", defaults.probe_result_code),
        probe_connection_code=variables.read_integer("CODIGO_AO_CONECTAR_NA_SONDA", defaults.probe_connection_code),
        refused_retornos=variables.read_regex("RECUSAR_RETORNOS"),
        reception_refusal_code=variables.read_integer("CODIGO_DA_RECUSA_DE_RETORNO", defaults.reception_refusal_code),
        overwrites_inbound=variables.read_flag("SOBREPOR", defaults.overwrites_inbound),
        unlogged_names=variables.read_regex("ENTREGAR_SEM_LOG"),
        writes_log=variables.read_flag("GRAVAR_LOG", defaults.writes_log),
        max_log_lines=variables.read_integer("PARAR_LOG_APOS", None),
        replace_log_after_lines=variables.read_integer("TROCAR_LOG_APOS", None, r"[1-9]\d{0,5}", "de 1 a 999999"),
        log_replacement=variables.read_choice("TROCA_DO_LOG", defaults.log_replacement),
        writes_result_file=variables.read_flag("GRAVAR_ERR", defaults.writes_result_file),
        timestamp_digits=variables.read_integer(
            "DIGITOS_DO_CARIMBO", defaults.timestamp_digits, "14|17|18", "14, 17 ou 18"
        ),
        backup_separator=variables.read_matching("SEPARADOR_DO_CARIMBO", "[-._~]", "um destes: - . _ ~")
        or defaults.backup_separator,
        profile=variables.read_text("PERFIL") or defaults.profile,
    )


def _compile_regex(parameter_name: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"{parameter_name}: a expressão regular é inválida ({error})") from None
