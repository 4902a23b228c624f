"""`stcp-encenado`: the fake client as a process. Tests start it thousands of times, so it imports little."""

__lazy_modules__ = ["subprocess"]

import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from stcp_encenado.errors import EXIT_RUNTIME_ERROR, EXIT_USAGE_ERROR, UsageError
from stcp_encenado.fake_client.client import FakeStcpClient
from stcp_encenado.fake_client.config import (
    CONFIRMATION,
    VARIABLE_PREFIX,
    VariableReader,
    load_paths,
    load_scenario,
    parse_invocation,
)
from stcp_encenado.fake_client.connection_lock import try_acquire_connection
from stcp_encenado.fake_client.event_log import EventType, append_event
from stcp_encenado.fake_client.scenario import Phase

_BANNER = "stcp-encenado: este é um cliente de mentira, para testes. NADA é transmitido ao banco."


class _ProcessHost:
    def __init__(self, variables: VariableReader) -> None:
        self._connect_seconds = variables.read_seconds("SEGUNDOS_PARA_CONECTAR")
        self._event_log_path = variables.read_text("ATA")

    def get_local_time(self) -> datetime:
        return datetime.now().astimezone()

    def enter_phase(self, phase: Phase, *, hang: bool) -> None:
        if phase is Phase.CONNECTING:
            time.sleep(self._connect_seconds)
        if hang:
            self.record_event(EventType.HANG, processo=os.getpid())
            while True:
                time.sleep(60)

    def record_delivery(self, path: Path) -> None:
        with path.open("rb") as source:
            sha256 = hashlib.file_digest(source, "sha256").hexdigest()
        self.record_event(EventType.DELIVERY, arquivo=path.name, sha256=sha256)

    def write_output(self, text: str) -> None:
        print(text, file=sys.stderr)

    def record_event(self, event_type: EventType, **fields: object) -> None:
        if self._event_log_path:
            append_event(Path(self._event_log_path), event_type, **fields)


def main() -> None:
    print(_BANNER, file=sys.stderr, flush=True)
    try:
        sys.exit(_run_client(sys.argv[1:]))
    except (UsageError, OSError) as error:
        print(f"stcp-encenado: {error}", file=sys.stderr)
        sys.exit(EXIT_USAGE_ERROR if isinstance(error, UsageError) else EXIT_RUNTIME_ERROR)
    except KeyboardInterrupt:
        sys.exit(EXIT_RUNTIME_ERROR)


def _run_client(arguments: Sequence[str]) -> int:
    # In production the fake client would make every remessa look sent.
    if os.environ.get(f"{VARIABLE_PREFIX}CONFIRMO") != CONFIRMATION:
        raise UsageError(f"só roda com {VARIABLE_PREFIX}CONFIRMO={CONFIRMATION}. Nunca o use em produção")
    invocation, variables = parse_invocation(arguments), VariableReader(os.environ)
    paths, host = load_paths(variables, invocation), _ProcessHost(variables)
    client = FakeStcpClient(invocation, paths, load_scenario(variables), host)
    updater_seconds = variables.read_seconds("SEGUNDOS_DO_ATUALIZADOR")

    host.record_event(EventType.RUN, argumentos=list(arguments))
    if updater_seconds:
        updater = subprocess.Popen([sys.executable, "-c", f"import time; time.sleep({updater_seconds})"])
        host.record_event(EventType.UPDATER, processo=updater.pid)

    with try_acquire_connection(paths.log_path_template) as is_acquired:
        return client.run_session(is_connection_in_use=not is_acquired)
