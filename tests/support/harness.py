"""One machine under test: real directories, a real S3 server, and the fake client as a child process."""

import contextlib
import json
import os
import subprocess
from datetime import datetime, timedelta
from typing import NamedTuple
from unittest import mock

import psutil

from stcp_encenado.fake_client import transfer_log
from stcp_encenado.fake_client.config import VARIABLE_PREFIX
from stcp_encenado.fake_client.event_log import EventType
from stcp_encenado.fake_client.scenario import DEFAULT_PROFILE
from stcp_encenado.sandbox.environment import find_executable
from stcp_encenado.sandbox.installation import Installation
from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import OPERATOR_REASON, get_claim_key
from tests.support.system import WAIT_TIMEOUT_SECONDS, compute_sha256, is_process_running, list_file_names, wait_until
from van_agent import cli

ENVELOPE_FIELDS = ["arquivo", "executadoEm", "situacao", "detalhe", "exitCode", "logTransferencia"]


class CommandResult(NamedTuple):
    exit_code: int
    output: str

    @property
    def events(self):
        """The `resultados` of a run with --json."""
        return json.loads(self.output)["resultados"]


class CommandRunner:
    """A computer that has only the bucket's settings."""

    def __init__(self, bucket, capsys):
        self.bucket, self._capsys, self._processes = bucket, capsys, []
        self.variables = bucket.get_variables()

    def kill_processes(self):
        for process in self._processes:
            process.kill()
            process.wait()
            process.stdout.close()

    def build_environment(self, behaviour=None, **overrides):
        """Return the process environment. An override of None unsets its variable.

        A name that starts with none of VAN_, AWS_, PYTHON, HTTP and NO_ gets the fake client's prefix.
        """
        prefixes = ("VAN_", "AWS_", "PYTHON", "HTTP", "NO_")
        variables = os.environ | self.variables | {f"{VARIABLE_PREFIX}COMPORTAMENTO": behaviour}
        for name, value in overrides.items():
            variables[name if name.startswith(prefixes) else VARIABLE_PREFIX + name] = value
        return {name: str(value) for name, value in variables.items() if value is not None}

    def run_mode(self, mode, *arguments, **overrides):
        """Run the agent in this process, which avoids its start-up time."""
        self._capsys.readouterr()
        with mock.patch.dict(os.environ, self.build_environment(**overrides), clear=True):
            exit_code = cli.run_command([f"--modo={mode}", *map(str, arguments)])
        return self._build_result(exit_code, self._capsys.readouterr().out)

    def run_modes(self, *modes, **overrides):
        """Run each mode in turn, and return the exit codes."""
        return [self.run_mode(mode, **overrides).exit_code for mode in modes]

    def run_decision(self, mode, *names, result=None, **overrides):
        """Run an operator decision with a --motivo, an --arquivo for each name, and `result` as --resultado."""
        return self.run_mode(mode, *build_decision_arguments(*names, result=result), **overrides)

    def start_process(self, mode, *arguments, **overrides):
        command = [find_executable("van-agent"), f"--modo={mode}", *arguments]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, env=self.build_environment(PYTHONUTF8=1, **overrides), **streams)
        self._processes.append(process)
        return process

    def wait_for_exit(self, process):
        output = process.communicate(timeout=WAIT_TIMEOUT_SECONDS)[0]
        self._processes.remove(process)
        return self._build_result(process.returncode, output.decode())

    def run_process(self, mode, *arguments, **overrides):
        """Run the installed executable. Unlike `run_mode`, this works from a proxy hook, during another run."""
        return self.wait_for_exit(self.start_process(mode, *arguments, **overrides))

    def list_open_incidents(self, **overrides):
        """Return a sorted (name, kind) pair for each incident that `situacao` lists."""
        events = self.run_mode("situacao", "--json", **overrides).events
        incident_events = (event for event in events if "ocorrencia" in event.get("dados", {}))
        return sorted((event["assunto"], event["dados"]["ocorrencia"]) for event in incident_events)

    def list_names_with_open_incident(self, names):
        open_names = {name for name, _ in self.list_open_incidents()}
        return [name for name in names if name in open_names]

    def has_open_incident(self, name):
        return bool(self.list_names_with_open_incident([name]))

    def get_conclusion(self, name):
        return self.run_mode("conferir", "--arquivo", name, "--json").events[-1]["dados"]["conclusao"]

    def _build_result(self, exit_code, output):
        print(output)
        assert "Traceback" not in output and self.bucket.server.secret_access_key not in output
        return CommandResult(exit_code, output)


class AgentHarness(Installation, CommandRunner):
    def __init__(self, root_directory, bucket, capsys):
        Installation.__init__(self, root_directory)
        CommandRunner.__init__(self, bucket, capsys)
        self.create_directories()
        self.variables |= self.get_variables() | {"VAN_AGENT_NAME_PATTERN": r"^PAG_.+\.REM$"}

    def kill_processes(self):
        super().kill_processes()
        self._kill_client_processes()

    # Interrupting commands

    def start_hung_cycle(self, mode, phase, **overrides):
        """Return the agent's process and the client's process id, once the client hangs in `phase`.

        The probe that precedes a send does not hang.
        """
        earlier_count = len(self.read_events(EventType.HANG))
        process = self.start_process(mode, behaviour="travado", TRAVAR_EM=phase, **overrides)
        wait_until(lambda: self.read_events(EventType.HANG)[earlier_count:] or process.poll() is not None)
        assert process.poll() is None, self.wait_for_exit(process).output
        return process, self.read_events(EventType.HANG)[earlier_count]["processo"]

    def kill_in_phase(self, mode, phase, **overrides):
        """Kill the agent and the client when the client reaches `phase`."""
        process, client_process_id = self.start_hung_cycle(mode, phase, **overrides)
        process.kill()
        self.wait_for_exit(process)
        self._kill_client_processes()
        wait_until(lambda: not is_process_running(client_process_id))

    def kill_at_request(self, proxy, operation, key_prefix, *, is_applied, command=("transmissao",)):
        """Kill the agent at its first matching request, after the server applies it if `is_applied`."""
        killed_processes = []

        def kill_agent(request, forward):
            if is_applied:
                forward()
            # On Windows the executable is a launcher, and its child is the agent.
            launcher = psutil.Process(wait_until(lambda: self._processes)[-1].pid)
            killed_processes.extend([*launcher.children(recursive=True), launcher])
            for process in killed_processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()

        proxy.add_handler(operation, key_prefix, kill_agent, count=1)
        self.run_process(*command)
        assert killed_processes, f"the agent made no {operation} request under {key_prefix!r}"
        wait_until(lambda: not any(is_process_running(process.pid) for process in killed_processes))

    def run_client_manually(self, **overrides):
        """Run the operator's desktop shortcut: both directions, with no filter."""
        command = [find_executable("stcp-encenado"), self.ini_path, "-p", DEFAULT_PROFILE, "-m", "B"]
        environment = self.build_environment(**overrides)
        subprocess.run(command, env=environment, check=True, capture_output=True, stdin=subprocess.DEVNULL)

    # Preparing state

    def enqueue_remessas(self, *names, data=None):
        for name in names:
            self.bucket.put_object(f"saida/{name}", make_sample_content(name) if data is None else data)

    def offer_retornos(self, *names, data=None):
        """Put files in the bank's mailbox, for the next reception."""
        for name in names:
            (self.mailbox_directory / name).write_bytes(make_sample_content(name) if data is None else data)

    def delete_object(self, key):
        self.bucket.client.delete_object(Bucket=self.bucket.name, Key=key)

    def append_log_line(self, operation, file_path="", *, timestamp=None, profile=DEFAULT_PROFILE, **fields):
        """`fields` are `result_code` and `size`."""
        timestamp = timestamp or datetime.now().astimezone()
        line = transfer_log.format_line(timestamp, operation, profile, file_path=file_path, **fields)
        transfer_log.append_lines(self.log_path_template, timestamp, line)

    def get_record_path(self, hashed_text, subdirectory=""):
        """Return the ledger path named by the SHA-256 of `hashed_text`, and create its directory."""
        (self.ledger_directory / subdirectory).mkdir(parents=True, exist_ok=True)
        return self.ledger_directory / subdirectory / f"{compute_sha256(hashed_text.encode())}.json"

    def write_go_record(self, name, **fields):
        record = {"arquivo": name, "registradoEm": "2026-08-18T11:00:00Z", **fields}
        self.get_record_path(name).write_text(json.dumps(record))

    def write_backup_copy(self, name, data, *, age=timedelta()):
        """Put a file in BACKUP under the name that the client would have given it `age` ago."""
        timestamp = datetime.now().astimezone() - age
        (self.backup_directory / f"{name}.{timestamp:%Y%m%d%H%M%S}000").write_bytes(data)

    def write_config_file(self, *extra_lines, line_format="{}={}", **overrides):
        """Move the agent's variables from the environment to a file as Notepad saves it, and return its path."""
        names = [name for name in self.variables if name.startswith("VAN_")]
        values = {name: self.variables.pop(name) for name in names} | overrides
        lines = [line_format.format(name, value) for name, value in values.items() if value is not None]
        path = self.root_directory / "van agent.env"
        path.write_bytes("".join(f"{line}\r\n" for line in (*lines, *extra_lines)).encode("utf-8-sig"))
        return path

    # Reading state

    def list_client_runs(self):
        """Return the arguments of each client run, probes included."""
        return [event["argumentos"] for event in self.read_events(EventType.RUN)]

    def list_transfer_runs(self):
        """Return the arguments of each client run that is not a probe."""
        return [run for run in self.list_client_runs() if not _is_probe(run)]

    def count_probes(self):
        return sum(map(_is_probe, self.list_client_runs()))

    def list_run_options(self, option):
        """Return the value of `option` in each client run that has it and is not a probe."""
        return [run[run.index(option) + 1] for run in self.list_transfer_runs() if option in run]

    def list_public_keys(self, prefix=""):
        """Return the bucket's keys without those under `_van-agent/`, which the backend never reads."""
        return [key for key in self.bucket.list_keys(prefix) if "/_van-agent/" not in key]

    def list_queued_names(self):
        return [key.removeprefix("saida/") for key in self.bucket.list_keys("saida/")]

    def list_envelopes(self, leaf_prefix=""):
        """Return the envelopes under `status/<leaf_prefix>` in key order, after checking their fields."""
        keys = self.bucket.list_keys(f"status/{leaf_prefix}")
        envelopes = [json.loads(self.bucket.get_object(key)) for key in keys]
        for key, envelope in zip(keys, envelopes, strict=True):
            is_reception = key.startswith("status/recepcao-")
            assert list(envelope) == ([*ENVELOPE_FIELDS, "recepcao"] if is_reception else ENVELOPE_FIELDS)
            assert 0 < len(envelope["detalhe"]) <= 512
        return envelopes

    def get_outcome(self, name):
        (envelope,) = self.list_envelopes(f"{name}.json")
        return envelope

    def get_claim(self, name):
        return json.loads(self.bucket.get_object(get_claim_key(name)))

    def get_record(self, name):
        """Return the remessa's ledger record, or None."""
        path = self.get_record_path(name)
        return json.loads(path.read_bytes()) if path.exists() else None

    def get_provenance(self):
        """Map each retorno's name to the (logDoCicloLido, correlacionado) of its last envelope."""
        receptions = {envelope["arquivo"]: envelope["recepcao"] for envelope in self.list_envelopes("recepcao-")}
        return {name: (info["logDoCicloLido"], info["correlacionado"]) for name, info in receptions.items()}

    def read_journal(self):
        paths = sorted((self.ledger_directory / "diario").iterdir())
        return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]

    def take_snapshot(self):
        """Return a value that changes with any local file or directory, and with the bucket's keys."""
        paths = self.root_directory.rglob("*")
        local_state = {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}
        return local_state, self.bucket.list_keys()

    def assert_final_state(self, name, status, *, delivery_count):
        """Assert the outcome, the object's prefix, and this machine's number of deliveries to the bank."""
        expected_prefix = "processados" if status == "transmitido" else "falhas"
        assert self.get_outcome(name)["situacao"] == status
        assert [key for key in self.bucket.list_keys() if key.endswith(f"/{name}")] == [f"{expected_prefix}/{name}"]
        assert not self.list_envelopes(f"{name}.duplicado-")
        assert name not in list_file_names(self.outbound_directory)
        assert self.list_delivered_names().count(name) == delivery_count

    def _kill_client_processes(self):
        for event in self.read_events(EventType.HANG) + self.read_events(EventType.UPDATER):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(event["processo"])
                # The process id may have been reused.
                if any("encenado" in argument or "time.sleep" in argument for argument in process.cmdline()):
                    process.kill()


def build_decision_arguments(*names, result=None):
    arguments = [argument for name in names for argument in ("--arquivo", name)]
    return [*arguments, *(["--resultado", result] if result else []), "--motivo", OPERATOR_REASON]


def _is_probe(arguments):
    return any(argument.startswith("^SONDA_") for argument in arguments)
