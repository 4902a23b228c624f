"""The state of `van-simulacao`, a directory and a bucket on the embedded server, and the agent's processes in it."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import click

from stcp_encenado.errors import UsageError
from stcp_encenado.fake_client.config import VARIABLE_PREFIX
from stcp_encenado.fake_client.scenario import Behaviour
from stcp_encenado.sandbox.bucket import S3Server, SandboxBucket
from stcp_encenado.sandbox.installation import Installation
from stcp_encenado.sandbox.mirror import BucketMirror

_CONFIG_FILE_NAME = "simulacao.env"
_DEFAULT_CONFIG = """\
# Ajustes desta simulação. As pastas, o cliente e o bucket são fixos, e não podem ser trocados aqui.
VAN_AGENT_NAME_PATTERN=^.+$
VAN_AGENT_BATCH_SIZE=1
VAN_AGENT_STCP_TIMEOUT_SECONDS=30
VAN_AGENT_MAX_QUEUE_AGE_SECONDS=86400
"""


class Sandbox:
    def __init__(self, root_directory: Path, server: S3Server) -> None:
        """Create a sandbox in `root_directory`, which must be missing or empty, or resume the one that is there."""
        self._config_path = root_directory / _CONFIG_FILE_NAME
        self.is_new = not self._config_path.exists()
        if self.is_new and root_directory.exists() and (not root_directory.is_dir() or any(root_directory.iterdir())):
            raise UsageError(f"{root_directory} já existe e não é de uma simulação; indique uma pasta nova ou vazia")
        self.bucket = SandboxBucket(server, "simulacao")
        self.installation = Installation(root_directory)
        self.installation.create_directories()
        if self.is_new:
            self._config_path.write_text(_DEFAULT_CONFIG, "utf-8")
        self.mirror = BucketMirror(self.bucket, root_directory / "bucket")
        self.mirror.load_objects()

    def enqueue_remessa(self, name: str, data: bytes) -> None:
        self.bucket.put_object(f"saida/{name}", data)

    def add_retorno(self, name: str, data: bytes) -> None:
        (self.installation.mailbox_directory / name).write_bytes(data)

    def run_on_machine(self, arguments: Sequence[str], behaviour: Behaviour = Behaviour.SUCCESS) -> int:
        """Run the agent with the ledger and the fake client, and return its exit code."""
        _print_command("servidor", arguments)
        return self._run_with_client(arguments, behaviour).returncode

    def run_bucket_only(self, arguments: Sequence[str]) -> int:
        """Run the agent as on an operator's laptop, and return its exit code."""
        _print_command("notebook", arguments)
        return self._run_agent(arguments, {}).returncode

    def write_statement(self, path: Path) -> int:
        """Return the agent's exit code. Its output is shown only if that is not 0."""
        process = self._run_with_client(["extrato", *self.get_period_option(), f"--destino={path}"], is_captured=True)
        if process.returncode:
            click.echo(process.stdout, nl=False)
        return process.returncode

    def get_period_option(self) -> list[str]:
        """What `extrato` needs to cover the oldest object too: nothing, if that is of today."""
        now = datetime.now().astimezone()
        oldest = min(self.bucket.list_modification_times().values(), default=now).astimezone()
        return ["--de", f"{oldest:%d/%m/%Y}"] if oldest.date() < now.date() else []

    def _run_with_client(
        self, arguments: Sequence[str], behaviour: Behaviour = Behaviour.SUCCESS, *, is_captured: bool = False
    ) -> subprocess.CompletedProcess[bytes]:
        variables = self.installation.get_variables() | {f"{VARIABLE_PREFIX}COMPORTAMENTO": behaviour}
        return self._run_agent(["--config", str(self._config_path), *arguments], variables, is_captured=is_captured)

    def _run_agent(
        self, arguments: Sequence[str], variables: Mapping[str, str], *, is_captured: bool = False
    ) -> subprocess.CompletedProcess[bytes]:
        # The environment overrides the config file, so no edit of that file can select a real bucket or client.
        # With -m there is no launcher, so a van-agent.env beside an installed one is not read.
        environment = {**os.environ, **variables, **self.bucket.get_variables()}
        command = [sys.executable, "-P", "-m", "van_agent", *arguments]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE if is_captured else None)


def print_heading(text: str) -> None:
    click.secho(f"\n== {text}", bold=True)


def _print_command(prompt: str, arguments: Sequence[str]) -> None:
    """Writes to stderr, so that with --json stdout holds only the agent's document."""
    command = " ".join(re.sub(r"^(--\w+=)?(.* .*)", r'\1"\2"', argument) for argument in arguments)
    printable_command = "".join(character if character.isprintable() else "?" for character in command)
    click.secho(f"{prompt}$ van-agent {printable_command}", dim=True, err=True)
