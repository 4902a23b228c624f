"""The state of `van-simulacao`: a directory with the installations, and a bucket on the embedded server."""

import functools
from datetime import datetime
from pathlib import Path

from stcp_encenado.errors import UsageError
from stcp_encenado.sandbox.bucket import S3Server, SandboxBucket
from stcp_encenado.sandbox.console import print_section
from stcp_encenado.sandbox.machine import Machine
from stcp_encenado.sandbox.mirror import BucketMirror, list_relative_paths

_CONFIG_FILE_NAME = "simulacao.env"
_DEFAULT_CONFIG = """\
# Ajustes desta simulação. As pastas, o cliente e o bucket são fixos, e não podem ser trocados aqui.
VAN_AGENT_NAME_PATTERN=^.+$
VAN_AGENT_BATCH_SIZE=1
VAN_AGENT_STCP_TIMEOUT_SECONDS=30
VAN_AGENT_MAX_QUEUE_AGE_SECONDS=86400
"""
_CONTROL_PREFIX = "processados/_van-agent/"


class Sandbox:
    def __init__(self, root_directory: Path, server: S3Server) -> None:
        """Create a sandbox in `root_directory`, which must be missing or empty, or resume the one that is there."""
        self._root_directory, self._config_path = root_directory, root_directory / _CONFIG_FILE_NAME
        self.is_new = not self._config_path.exists()
        if self.is_new and root_directory.exists() and (not root_directory.is_dir() or any(root_directory.iterdir())):
            raise UsageError(f"{root_directory} já existe e não é de uma simulação; indique uma pasta nova ou vazia")
        self.bucket = SandboxBucket(server, "simulacao")
        self.machine = Machine(root_directory, self.bucket, self._config_path)
        if self.is_new:
            self._config_path.write_text(_DEFAULT_CONFIG, "utf-8")
        self.mirror = BucketMirror(self.bucket, root_directory / "bucket")
        self.mirror.load_objects()

    @functools.cached_property
    def second_machine(self) -> Machine:
        """Has its own ledger and client, and shares only the bucket."""
        return Machine(self._root_directory / "segunda-maquina", self.bucket, self._config_path, "segunda-maquina")

    def enqueue_remessa(self, name: str, data: bytes) -> None:
        self.bucket.put_object(f"saida/{name}", data)

    def add_retorno(self, name: str, data: bytes) -> None:
        (self.machine.installation.mailbox_directory / name).write_bytes(data)

    def write_statement(self, path: Path) -> int:
        """Write the statement from the date of the oldest object until today. Returns the agent's exit code."""
        oldest = min(self.bucket.list_modification_times().values(), default=datetime.now().astimezone())
        return self.machine.run_agent(["--modo=extrato", f"--de={oldest.astimezone():%d/%m/%Y}", f"--destino={path}"])

    def print_contents(self) -> None:
        all_keys = self.bucket.list_keys()
        keys = [key for key in all_keys if not key.startswith(_CONTROL_PREFIX)]
        control_count = len(all_keys) - len(keys)
        summary = [f"{_CONTROL_PREFIX} ({control_count} objetos de controle do agente)"] if control_count else []
        print_section("O bucket", sorted(keys + summary))
        if key := min((key for key in keys if key.startswith("status/")), key=len, default=None):
            print_section(f"Um envelope: {key}", self.bucket.get_object(key).decode(errors="replace").splitlines())
        installation = self.machine.installation
        for label, directory in (
            ("Enviados", installation.backup_directory),
            ("Retidos", installation.withdrawn_directory),
            ("Recebidos", installation.archive_directory),
        ):
            print_section(f"{label}, em {directory}", list_relative_paths(directory))
