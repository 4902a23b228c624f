"""The settings, their types, and the rules that relate them. A validator's message is what the operator reads."""

import os
import re
import ssl
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    DirectoryPath,
    Field,
    FilePath,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from van_agent.config.config_file import JOINED_VARIABLE
from van_agent.domain.storage import KeyLayout
from van_agent.messages import settings as text

SECONDS_PER_DAY = 24 * 60 * 60
_QUOTES = re.compile("[\"“”„\x00-\x1f]|^['‘’]|[‘’]$")  # noqa: RUF001
_UNEXPANDED_VARIABLE = re.compile(r"%[^%\\/]+%|\$\{|\$env:", re.IGNORECASE)


def _parse_path(value: str | Path) -> Path:
    if _QUOTES.search(str(value)):
        raise ValueError(text.QUOTED_PATH)
    return Path(os.path.abspath(value))


def _parse_own_directory(value: str | Path) -> Path:
    """The agent creates this directory, so a misread path would silently start a second ledger or archive."""
    path = _parse_path(value)
    if _UNEXPANDED_VARIABLE.search(str(value)) and not (os.path.isabs(value) and os.path.isdir(path)):
        raise ValueError(text.UNEXPANDED_VARIABLE.format(value=value))
    if not os.path.isabs(value):
        raise ValueError(text.RELATIVE_PATH.format(value=value))
    if os.path.isfile(path):
        raise ValueError(text.FILE_AS_DIRECTORY.format(path=path))
    return path


def _validate_certificates(path: Path) -> Path:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise ValueError(text.NOT_PEM.format(path=path)) from None
    return path


def _require_integer(minimum: int, maximum: int) -> BeforeValidator:
    def parse_integer(value: object) -> int:
        # Digits only: pydantic would read "1.000", a Brazilian thousand, as 1.
        if not re.fullmatch(r"[0-9]{1,9}", str(value)) or not minimum <= int(str(value)) <= maximum:
            raise ValueError(text.BAD_INTEGER.format(value=value, minimum=minimum, maximum=maximum))
        return int(str(value))

    return BeforeValidator(parse_integer)


def validate_url(value: str) -> str:
    """The message omits `value`, which may be a secret."""
    try:
        parts = urlsplit(value)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", value):
        raise ValueError(text.BAD_URL)
    return value


def _compile_name_pattern(value: str) -> re.Pattern[str]:
    if not (value.startswith("^") and value.endswith("$")):
        raise ValueError(text.UNANCHORED_REGEX.format(value=value))
    try:
        # Python only warns about Go's [[:digit:]], and would then refuse every remessa.
        with warnings.catch_warnings(action="error"):
            return re.compile(value, re.ASCII)
    except (re.error, Warning, ValueError, OverflowError) as error:
        raise ValueError(text.BAD_REGEX.format(value=value, error=error)) from None


def _parse_prefix(value: str) -> str:
    if any(part in ("", ".", "..") for part in value.removesuffix("/").split("/")) or "\\" in value:
        raise ValueError(text.BAD_PREFIX.format(value=value))
    return value.removesuffix("/") + "/"


OwnDirectory = Annotated[Path, BeforeValidator(_parse_own_directory)]
ExistingDirectory = Annotated[DirectoryPath, BeforeValidator(_parse_path)]
ExistingFile = Annotated[FilePath, BeforeValidator(_parse_path)]
Prefix = Annotated[str, AfterValidator(_parse_prefix)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(frozen=True, hide_input_in_errors=True, defer_build=True)

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, **_: object
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Only the loader's values count: the stock dotenv source expands `${...}` and skips malformed lines."""
        return (init_settings,)

    @classmethod
    def get_variable_name(cls, field: str) -> str:
        return f"{cls.model_config['env_prefix']}{field}".upper()

    @classmethod
    def parse_variables(cls, variables: Mapping[str, str]) -> Self:
        names = {field: cls.get_variable_name(field) for field in cls.model_fields}
        return cls.model_validate({field: variables[name] for field, name in names.items() if name in variables})

    @field_validator("*", mode="before")
    @classmethod
    def _reject_joined_variables(cls, value: object) -> object:
        """Runs first, since another message could print a secret that ended up inside `value`."""
        if isinstance(value, str) and JOINED_VARIABLE.search(value):
            raise ValueError(text.JOINED_VALUE)
        return value


class LedgerSettings(Settings):
    """All that a pause needs, so that no other bad setting can prevent one."""

    model_config = SettingsConfigDict(env_prefix="VAN_AGENT_")

    ledger_dir: OwnDirectory


class AgentSettings(LedgerSettings):
    name_pattern: Annotated[re.Pattern[str], BeforeValidator(_compile_name_pattern)]
    name_max_length: Annotated[int, _require_integer(0, 9999)] = 0
    stcp_exe: ExistingFile
    stcp_ini: ExistingFile
    stcp_profile: Annotated[str, Field(pattern=r'^[^-"“”\x00-\x1f][^"“”\x00-\x1f]*$')]
    stcp_log_dir: ExistingDirectory
    stcp_outbound_dir: ExistingDirectory
    stcp_backup_dir: ExistingDirectory
    stcp_inbound_dir: Annotated[Path, BeforeValidator(_parse_path)] | None = None
    stcp_received_dir: OwnDirectory | None = None
    stcp_retries: Annotated[int, _require_integer(0, 9999)] = 5
    stcp_retry_interval_seconds: Annotated[int, _require_integer(0, SECONDS_PER_DAY)] = 30
    stcp_transfer_log_glob: Annotated[str, Field(pattern=r'^[^\\/"“”]+$')] = "*.log.txt"
    stcp_timeout_seconds: Annotated[int, _require_integer(1, SECONDS_PER_DAY)] = 900
    lock_wait_seconds: Annotated[int, _require_integer(0, SECONDS_PER_DAY)] = 240
    max_queue_age_seconds: Annotated[int, _require_integer(0, 999_999_999)] = SECONDS_PER_DAY
    batch_size: Annotated[int, _require_integer(1, 9999)] = 1
    monitor_url: Annotated[SecretStr, BeforeValidator(validate_url)] | None = None

    @property
    def cycle_timeout_seconds(self) -> int:
        """How long a cycle may go on starting new files."""
        return self.stcp_timeout_seconds + 30 * 60

    @property
    def task_timeout_seconds(self) -> int:
        """When the scheduler may end a cycle: after the lock, the work, one last run and its outcomes."""
        return self.lock_wait_seconds + self.cycle_timeout_seconds + self.stcp_timeout_seconds + 10 * 60

    @field_validator("stcp_exe")
    @classmethod
    def _reject_script(cls, path: Path) -> Path:
        if path.name.rstrip(". ").lower().endswith((".cmd", ".bat")):
            raise ValueError(text.SCRIPT_AS_CLIENT)
        return path

    @field_validator("stcp_outbound_dir", "stcp_backup_dir", "stcp_inbound_dir", "stcp_received_dir")
    @classmethod
    def _reject_shared_directory(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        """Whatever lands in SAÍDA is sent, in ENTRADA is uploaded, and in BACKUP counts as evidence."""
        for field, other in info.data.items():
            pair = {field, info.field_name}
            is_backup_and_archive = pair == {"stcp_backup_dir", "stcp_received_dir"}
            must_differ = is_backup_and_archive or pair & {"stcp_outbound_dir", "stcp_inbound_dir"}
            if must_differ and path and isinstance(other, Path) and path.resolve() == other.resolve():
                raise PydanticCustomError("same_directory", "", {"other_variable": cls.get_variable_name(field)})
        return path


class ReceptionSettings(AgentSettings):
    stcp_inbound_dir: ExistingDirectory
    stcp_received_dir: OwnDirectory


class StorageSettings(Settings):
    model_config = SettingsConfigDict(env_prefix="VAN_S3_")

    bucket: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,255}$")]
    region: Annotated[str, Field(pattern=r"^[A-Za-z0-9]+(-[A-Za-z0-9]+)*$")]
    endpoint: Annotated[str, AfterValidator(validate_url)] | None = None
    ca_bundle: Annotated[ExistingFile, AfterValidator(_validate_certificates)] | None = None
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None
    force_path_style: bool | None = None
    prefix_outbound: Prefix = "saida/"
    prefix_processed: Prefix = "processados/"
    prefix_failed: Prefix = "falhas/"
    prefix_returns: Prefix = "retorno/"
    prefix_status: Prefix = "status/"

    @property
    def uses_path_style(self) -> bool:
        if self.force_path_style is not None:
            return self.force_path_style
        return any(host in (self.endpoint or "") for host in ("localhost", "127.0.0.1", "0.0.0.0"))

    @property
    def key_layout(self) -> KeyLayout:
        return KeyLayout(*(getattr(self, f"prefix_{field}") for field in KeyLayout._fields))

    @field_validator("secret_access_key")
    @classmethod
    def _require_both_keys(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if "access_key_id" in info.data and bool(secret) != bool(info.data["access_key_id"]):
            missing_variable = cls.get_variable_name("access_key_id" if secret else "secret_access_key")
            raise ValueError(text.MISSING_KEY.format(variable=missing_variable))
        return secret

    @field_validator("prefix_processed", "prefix_failed", "prefix_returns", "prefix_status")
    @classmethod
    def _reject_overlap(cls, prefix: str, info: ValidationInfo) -> str:
        for field, other in info.data.items():
            if field.startswith("prefix_") and (prefix.startswith(other) or other.startswith(prefix)):
                variable = cls.get_variable_name(field)
                raise ValueError(text.OVERLAPPING_PREFIX.format(prefix=prefix, variable=variable, other=other))
        return prefix
