"""`configurar`: saves the settings in force as the default config file."""

import os
import re
from pathlib import Path

from van_agent.config.config_file import DEFAULT_FILE_NAME, format_line, get_default_path
from van_agent.domain.events import ConfigurationError, Message, Severity
from van_agent.messages import settings as text
from van_agent.messages.common import Subject, describe_error
from van_agent.services import Services
from van_agent.system import files

_KEY_PAIR = ("VAN_S3_ACCESS_KEY_ID", "VAN_S3_SECRET_ACCESS_KEY")
# The libraries read these from the environment, and the config file cannot set them.
_LIBRARY_VARIABLE = re.compile(r"AWS_.*|(HTTPS?|NO)_PROXY")


def save_settings(services: Services) -> None:
    configuration, reporter = services.configuration, services.reporter
    if not (path := get_default_path()):
        raise ConfigurationError(text.NO_LAUNCHER)
    if os.path.lexists(path):
        raise ConfigurationError(text.FILE_EXISTS.fill_template(path=path))
    values = {name: value for name, value in configuration.values.items() if name not in _KEY_PAIR}
    lines = [*text.SAVED_FILE_HEADER, *(format_line(name, value) for name, value in values.items()), ""]
    _create_private_file(path, os.linesep.join(lines).encode())

    message = text.FILE_SAVED.fill_template(path=path, count=len(values))
    reporter.emit_message(Severity.OK, DEFAULT_FILE_NAME, message, data={"arquivo": str(path), "variaveis": [*values]})
    warnings: list[Message] = []
    if len(values) < len(configuration.values):
        warnings.append(text.KEY_PAIR_OMITTED)
    if names := sorted(set(filter(_LIBRARY_VARIABLE.fullmatch, map(str.upper, os.environ)))):
        warnings.append(text.LIBRARY_VARIABLES_OMITTED.fill_template(names=", ".join(names)))
    if not configuration.storage:
        warnings.append(text.BUCKET_OMITTED)
    if configuration.monitor_url:
        warnings.append(text.MONITOR_SAVED)
    for warning in warnings:
        reporter.emit_message(Severity.WARNING, Subject.CONFIGURATION, warning)


def _create_private_file(path: Path, content: bytes) -> None:
    """A partial file would be read as the settings, so `path` appears only when it is whole."""
    temporary_path = path.with_name(f"{path.name}.{os.getpid()}{files.TEMPORARY_SUFFIX}")
    try:
        with files.create_file(temporary_path) as target:
            # On Windows the directory's ACL applies instead: the tasks may run under an account that is not this one.
            os.chmod(temporary_path, 0o600)
            target.write(content)
        files.rename_file(temporary_path, path)
    except OSError as error:
        raise ConfigurationError(text.FILE_UNWRITABLE.fill_template(cause=describe_error(error).text)) from None
    finally:
        if os.path.exists(temporary_path):
            files.delete_file(temporary_path)
