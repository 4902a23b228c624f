"""The process environment of a sandbox."""

import os
import sys
import sysconfig
from pathlib import Path

from stcp_encenado.errors import UsageError


def isolate_environment() -> None:
    """Remove the variables that could direct this process tree to a real bucket, client or metadata host."""
    for name in list(os.environ):
        if name.upper().startswith(("VAN_", "AWS_", "STCP_", "MOTO_", "BOTO")) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    config_files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull)
    os.environ.update(config_files, AWS_EC2_METADATA_DISABLED="true", NO_PROXY="*")


def find_executable(command: str) -> Path:
    """Locate a command of this package. PATH is not searched, since it may hold another program of that name."""
    for directory in (sysconfig.get_path("scripts"), os.path.dirname(sys.argv[0])):
        if (path := Path(directory, command + (".exe" if os.name == "nt" else ""))).is_file():
            return path.absolute()
    raise UsageError(f"o comando {command} não está instalado ao lado deste; reinstale o pacote")
