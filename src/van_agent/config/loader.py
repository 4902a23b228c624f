"""Loads the settings that a mode needs, with every problem that they have."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError

from van_agent.config.config_file import PATH_SUFFIXES, ConfigFile, get_default_path, parse_config_file
from van_agent.config.settings import AgentSettings, LedgerSettings, Settings, StorageSettings, validate_url
from van_agent.domain.events import ConfigurationError, Message
from van_agent.messages import settings as text
from van_agent.messages.common import describe_error

_SECRET_VARIABLES = ("VAN_S3_SECRET_ACCESS_KEY", "VAN_AGENT_MONITOR_URL")
_MACHINE_VARIABLES = ("VAN_AGENT_LEDGER_DIR", "VAN_AGENT_STCP_")

_KNOWN_NAMES = [
    model.get_variable_name(name) for model in (AgentSettings, StorageSettings) for name in model.model_fields
]


@dataclass
class Configuration:
    # None if the mode does not need them, or if they have errors.
    settings: LedgerSettings | None = None
    storage: StorageSettings | None = None
    errors: list[ConfigurationError] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    # What explains the missing settings.
    notes: list[Message] = field(default_factory=list)
    is_file_unusable: bool = False
    # No setting of the agent's machine is present, and the mode can do without them.
    is_bucket_only: bool = False
    # The rest is known even when other settings are wrong, for the journal, the heartbeat and `ensaio`.
    directories: dict[str, Path] = field(default_factory=dict)
    monitor_url: str | None = None
    ca_bundle: str | None = None
    secrets: Sequence[str] = ()
    # The variables in force that a scheduled task might not inherit.
    environment_names: Sequence[str] = ()
    # Those of them that the config file sets to another value.
    overridden_names: Sequence[str] = ()
    # Each known variable that is set, with paths made absolute. It holds the secrets.
    values: Mapping[str, str] = field(default_factory=dict, repr=False)


def load_configuration(
    path: Path | None,
    model_class: type[LedgerSettings],
    *,
    uses_bucket: bool,
    allows_bucket_only: bool = False,
    survives_without_bucket: bool = False,
    validates_bucket_if_set: bool = False,
) -> Configuration:
    """With `survives_without_bucket`, a bad bucket setting is only a warning, provided that there is a ledger."""
    environment = {name.upper(): value.strip() for name, value in os.environ.items() if value.strip()}
    if not path and (default_path := get_default_path()) and os.path.lexists(default_path):
        path = default_path
    try:
        config_file = parse_config_file(path) if path else ConfigFile()
    except ConfigurationError as error:
        # The only error, since every setting would otherwise be reported as missing.
        return replace(_describe_variables(ConfigFile(errors=[error]), environment), is_file_unusable=True)
    values = config_file.values | environment
    configuration, rejected_names = _describe_variables(config_file, environment), set(config_file.rejected_names)
    machine_names = sorted({name for name in (*values, *rejected_names) if name.startswith(_MACHINE_VARIABLES)})
    configuration.is_bucket_only = allows_bucket_only and not machine_names
    if machine_names and model_class is LedgerSettings and "VAN_AGENT_LEDGER_DIR" not in rejected_names:
        _demote_errors(configuration, start_index=0)

    def load_settings[S: Settings](settings_class: type[S]) -> S | None:
        try:
            return settings_class.parse_variables(values)
        except ValidationError as failure:
            for error in failure.errors(include_input=False):
                name, context = settings_class.get_variable_name(str(error["loc"][0])), error.get("ctx", {})
                if name not in config_file.rejected_names:
                    value = configuration.values.get(name)
                    message = text.describe_invalid_setting(name, error["type"], value=value, **context)
                    configuration.errors.append(ConfigurationError(message))
                # Of two settings that name one directory, either may be the wrong one.
                rejected_names.update((name, context.get("other_variable", name)))
            return None

    configuration.settings = None if configuration.is_bucket_only else load_settings(model_class)
    error_count = len(configuration.errors)
    if uses_bucket or (validates_bucket_if_set and any(name.startswith("VAN_S3_") for name in configuration.values)):
        configuration.storage = load_settings(StorageSettings)
    if survives_without_bucket and configuration.settings:
        _demote_errors(configuration, start_index=error_count)
    if configuration.errors and (missing_names := rejected_names - config_file.rejected_names - values.keys()):
        # Whether the machine's settings are required depends on which of them are set.
        if configuration.is_bucket_only:
            configuration.notes.append(text.BUCKET_ONLY_SELECTED)
        elif allows_bucket_only and any(name.startswith("VAN_AGENT_") for name in missing_names):
            configuration.notes.append(text.MACHINE_SELECTED.fill_template(names=", ".join(machine_names)))
        configuration.notes.append(text.describe_sources(path, get_default_path()))
    for field_name in model_class.model_fields:
        name = model_class.get_variable_name(field_name)
        if field_name.endswith("_dir") and name in values and name not in rejected_names:
            configuration.directories[field_name] = Path(configuration.values[name])
    return configuration


def _describe_variables(config_file: ConfigFile, environment: Mapping[str, str]) -> Configuration:
    """The part of the configuration that needs no valid settings."""
    sources = config_file.values, environment
    file_values, environment_values = map(_normalize_values, sources)
    values = file_values | environment_values
    environment_names = [name for name, value in environment_values.items() if value != file_values.get(name)]
    return Configuration(
        errors=list(config_file.errors),
        warnings=_list_warnings(config_file, environment, values),
        monitor_url=_find_monitor_url(values),
        ca_bundle=values.get("VAN_S3_CA_BUNDLE"),
        secrets=[source[name] for source in sources for name in _SECRET_VARIABLES if name in source],
        environment_names=environment_names,
        overridden_names=[name for name in environment_names if name in file_values],
        values=values,
    )


def _normalize_values(values: Mapping[str, str]) -> dict[str, str]:
    names = (name for name in _KNOWN_NAMES if name in values)
    return {name: os.path.abspath(values[name]) if name.endswith(PATH_SUFFIXES) else values[name] for name in names}


def _demote_errors(configuration: Configuration, *, start_index: int) -> None:
    """Turn the errors from `start_index` on into warnings, so that they cannot prevent a pause."""
    configuration.warnings += map(describe_error, configuration.errors[start_index:])
    del configuration.errors[start_index:]


def _find_monitor_url(values: Mapping[str, str]) -> str | None:
    with contextlib.suppress(KeyError, ValueError):
        return validate_url(values["VAN_AGENT_MONITOR_URL"])
    return None


def _list_warnings(config_file: ConfigFile, environment: Mapping[str, str], values: Mapping[str, str]) -> list[Message]:
    """An unknown name is probably a typing mistake, which would otherwise leave a default in force unnoticed."""
    line_numbers: dict[str, int | None] = {name: None for name in environment if name.startswith("VAN_AGENT_")}
    line_numbers |= config_file.line_numbers
    warnings = [
        text.describe_unknown_name(name, line) for name, line in line_numbers.items() if name not in _KNOWN_NAMES
    ]
    if values.get("VAN_S3_PREFIX_STATUS", "status").removesuffix("/") != "status":
        warnings.append(text.STATUS_PREFIX_CHANGED)
    return warnings
