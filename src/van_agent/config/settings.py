"""The settings, and the rules that relate one to another."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from van_agent.config import validators
from van_agent.config.config_file import JOINED_VARIABLE
from van_agent.config.validators import require_integer, require_pattern
from van_agent.domain.storage import KeyLayout
from van_agent.messages import settings as text

SECONDS_PER_DAY = 24 * 60 * 60


class SameDirectoryError(ValueError):
    """Two settings name one directory, and either may be the wrong one."""

    def __init__(self, other_field: str, other_variable: str) -> None:
        super().__init__(text.SAME_DIRECTORY.format(variable=other_variable))
        self.other_field = other_field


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

    ledger_dir: validators.OwnDirectory


class AgentSettings(LedgerSettings):
    name_pattern: validators.NamePattern
    name_max_length: Annotated[int, require_integer(0, 9999)] = 0
    stcp_exe: validators.ExistingFile
    stcp_ini: validators.ExistingFile
    stcp_profile: Annotated[str, require_pattern(r'[^-"“”\x00-\x1f][^"“”\x00-\x1f]*', text.PROFILE_REMEDY)]
    stcp_log_dir: validators.ExistingDirectory
    stcp_outbound_dir: validators.ExistingDirectory
    stcp_backup_dir: validators.ExistingDirectory
    stcp_inbound_dir: validators.AnyPath | None = None
    stcp_received_dir: validators.OwnDirectory | None = None
    stcp_retries: Annotated[int, require_integer(0, 9999)] = 5
    stcp_retry_interval_seconds: Annotated[int, require_integer(0, SECONDS_PER_DAY)] = 30
    stcp_transfer_log_glob: Annotated[str, require_pattern(r'[^\\/"“”]+', text.GLOB_REMEDY)] = "*.log.txt"
    stcp_timeout_seconds: Annotated[int, require_integer(1, SECONDS_PER_DAY)] = 900
    lock_wait_seconds: Annotated[int, require_integer(0, SECONDS_PER_DAY)] = 240
    max_queue_age_seconds: Annotated[int, require_integer(0, 999_999_999)] = SECONDS_PER_DAY
    batch_size: Annotated[int, require_integer(1, 9999)] = 1
    monitor_url: SecretStr | None = None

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
            must_differ = pair & {"stcp_outbound_dir", "stcp_inbound_dir"} or pair == {
                "stcp_backup_dir",
                "stcp_received_dir",
            }
            if must_differ and path and isinstance(other, Path) and path.resolve() == other.resolve():
                raise SameDirectoryError(field, cls.get_variable_name(field))
        return path

    @field_validator("monitor_url", mode="before")
    @classmethod
    def _validate_monitor_url(cls, value: str | None) -> str | None:
        return value and validators.validate_url(value)


class ReceptionSettings(AgentSettings):
    stcp_inbound_dir: validators.ExistingDirectory
    stcp_received_dir: validators.OwnDirectory


class StorageSettings(Settings):
    model_config = SettingsConfigDict(env_prefix="VAN_S3_")

    bucket: Annotated[str, require_pattern(r"[A-Za-z0-9._-]{1,255}", text.BUCKET_REMEDY)]
    region: Annotated[str, require_pattern(r"[A-Za-z0-9]+(-[A-Za-z0-9]+)*", text.REGION_REMEDY)]
    endpoint: validators.Url | None = None
    ca_bundle: validators.CertificateFile | None = None
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None
    force_path_style: bool | None = None
    prefix_outbound: validators.Prefix = "saida/"
    prefix_processed: validators.Prefix = "processados/"
    prefix_failed: validators.Prefix = "falhas/"
    prefix_returns: validators.Prefix = "retorno/"
    prefix_status: validators.Prefix = "status/"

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
