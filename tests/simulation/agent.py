"""The only module that imports the agent: it replaces the agent's system interfaces, and runs a mode."""

import contextlib
import dataclasses
import functools
import hashlib
import os
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tests.simulation.client import Termination
from tests.simulation.machine import TIME_ZONE
from tests.simulation.scheduler import get_current_process
from van_agent import bootstrap
from van_agent.bucket import store
from van_agent.commands import alerts
from van_agent.config.loader import load_configuration
from van_agent.cycle.reporter import Reporter
from van_agent.domain.incidents import Resolution
from van_agent.domain.request import Request
from van_agent.ledger.journal import JournalRepository
from van_agent.modes import MODES
from van_agent.services import Services
from van_agent.system import clock, files, identity
from van_agent.system import process as child_process

_REASON = "pedido da tesouraria"
_validated_configurations = {}


@contextlib.contextmanager
def install_seams(environment):
    """Each replacement finds its machine through the calling thread, since two machines can run interleaved."""

    def generate_token():
        return hashlib.sha256(b"%d" % next(environment.token_counter)).hexdigest()[:32]

    @contextlib.contextmanager
    def start_process(command, *, timeout_seconds):
        yield lambda: _convert_result(environment.run_client(get_current_process(), command[1:]))

    def create_services(*arguments):
        process = get_current_process()
        return Services(
            *arguments,
            create_client=lambda settings: environment.create_s3_client(process),
            create_executor=functools.partial(environment.create_executor, process),
        )

    def get_configuration(*arguments, **keywords):
        process, load = get_current_process(), functools.partial(load_configuration, *arguments, **keywords)
        if (key := (process.machine, process.mode)) not in configurations:
            configurations[key] = _load_configuration(environment.configuration, *key, load)
        return configurations[key]

    configurations = {}
    os_calls = {name: _bind_to_disk(name) for name in ("stat", "scandir", "makedirs", "fsync", "unlink", "rmdir")}
    replacements = {
        files: {
            "os": SimpleNamespace(path=os.path, SEEK_END=os.SEEK_END, strerror=os.strerror, **os_calls),
            "platform": SimpleNamespace(
                SHARING_RETRY_DELAYS=(),
                to_native_path=str,
                rename_file=_bind_to_disk("rename"),
                sync_directory=_bind_to_disk("sync_directory"),
            ),
            "get_free_bytes": lambda directory: 2**40,
        },
        clock: {
            "get_now": lambda: get_current_process().machine.get_time().astimezone(UTC).replace(microsecond=0),
            "convert_to_local": lambda timestamp: timestamp.astimezone(TIME_ZONE),
            "parse_local_stamp": _parse_local_stamp,
            "time": SimpleNamespace(monotonic=lambda: environment.current_time.timestamp()),
        },
        identity: {
            "generate_token": generate_token,
            "get_machine_name": lambda: get_current_process().machine.host_name,
            "get_user_name": lambda: "operador",
        },
        child_process: {"start_process": start_process},
        store: {
            "time": SimpleNamespace(sleep=_do_nothing),
            "threading": SimpleNamespace(Timer=_InertTimer, Lock=contextlib.nullcontext),
        },
        bootstrap: {
            "Services": create_services,
            "load_configuration": get_configuration,
        },
        alerts: {
            "send_heartbeat": lambda url, body, *, endpoint, **_: get_current_process().heartbeats.append(endpoint),
        },
        # No guarantee rests on the journal, and its lock would block the scheduler.
        JournalRepository: {"append_entry": _do_nothing},
    }
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(files, "open", _bind_to_disk("open"), create=True))
        for target, attributes in replacements.items():
            stack.enter_context(mock.patch.multiple(target, **attributes))
        yield


def run_mode(process):
    """Return the exit code."""
    command = process.command
    request = Request(
        command.mode,
        names=[command.name] if command.name else [],
        reason=_REASON,
        resolution=Resolution(command.result or "ciente"),
    )
    report = Reporter(SimpleNamespace(show_event=_do_nothing, show_progress=_do_nothing, close_output=_do_nothing))
    report.listeners.append(process.events.append)
    with report.isolate_process_errors(command.mode):
        bootstrap.run_mode(MODES[command.mode], request, report)
    return report.close_report()


def _load_configuration(simulation_configuration, machine, mode, load):
    """Validating the settings is slow, so they are validated once for each mode, and relocated to each machine."""
    name_pattern, batch_size = simulation_configuration.name_pattern, simulation_configuration.batch_size
    if (key := (mode, machine.is_bucket_only, name_pattern, batch_size)) not in _validated_configurations:
        with mock.patch.dict(os.environ, _build_variables(machine, name_pattern, batch_size), clear=True):
            _validated_configurations[key] = machine.root_directory, load()
    root_directory, configuration = _validated_configurations[key]
    assert not configuration.errors, configuration.errors
    if machine.is_bucket_only:
        return configuration
    paths = {
        field: Path(str(value).replace(str(root_directory), str(machine.root_directory)))
        for field, value in configuration.settings
        if field.endswith(("_dir", "_ini"))
    }
    return dataclasses.replace(
        configuration,
        settings=configuration.settings.model_copy(update=paths),
        directories={field: paths[field] for field in configuration.directories},
        monitor_url="simulated" if MODES[mode].is_cycle else None,
    )


def _build_variables(machine, name_pattern, batch_size):
    variables = {"VAN_S3_BUCKET": "simulated", "VAN_S3_REGION": "simulated"}
    if machine.is_bucket_only:
        return variables
    return {
        **variables,
        **machine.get_variables(),
        "VAN_AGENT_NAME_PATTERN": name_pattern,
        "VAN_AGENT_BATCH_SIZE": str(batch_size),
        # Waiting for the lock would block the scheduler, and with it the lock's holder.
        "VAN_AGENT_LOCK_WAIT_SECONDS": "0",
    }


def _convert_result(result):
    terminations = child_process.Termination
    if result is Termination.NOT_STARTED:
        return child_process.ProcessResult(terminations.NOT_STARTED, start_error=OSError("injected fault"))
    if isinstance(result, Termination):
        return child_process.ProcessResult(terminations[result.name], -9)
    return child_process.ProcessResult(terminations.EXITED, result)


def _bind_to_disk(method_name):
    def call_disk(*arguments, **keywords):
        return getattr(get_current_process().machine.disk, method_name)(*arguments, **keywords)

    return call_disk


def _parse_local_stamp(stamp):
    with contextlib.suppress(ValueError):
        return datetime.strptime(stamp, "%Y%m%d%H%M%S").replace(tzinfo=TIME_ZONE).astimezone(UTC)
    return None


def _do_nothing(*arguments, **keywords):
    return None


class _InertTimer:
    """No simulated download is slow, so its deadline needs no thread."""

    __init__ = start = cancel = _do_nothing
