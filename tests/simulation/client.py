"""Runs the fake client in this process, and records in the oracle what the bank really received and delivered."""

import dataclasses
import enum
import functools
from dataclasses import dataclass
from datetime import timedelta

from stcp_encenado.fake_client.client import RESULT_FILE_NAME, FakeStcpClient
from stcp_encenado.fake_client.scenario import Behaviour, Phase, ProbeBehaviour, Scenario
from tests.simulation.faults import Resource
from tests.simulation.machine import list_file_names, parse_log_line
from tests.simulation.oracle import ClientRun, Delivery, Exemption, RunFailure

_IDENTITY_CODES = (503, 504)
_CONNECTION_FAILURES = (Behaviour.NO_CONNECTION, Behaviour.EXECUTION_FAILURE, Behaviour.STARTUP_FAILURE)


class Termination(enum.Enum):
    TIMED_OUT = enum.auto()
    CRASHED = enum.auto()
    NOT_STARTED = enum.auto()
    KILLED_WITH_AGENT = enum.auto()


@dataclass(frozen=True, kw_only=True)
class ClientScenario(Scenario):
    termination: Termination = Termination.TIMED_OUT
    """How a run with `Behaviour.HANG` ends."""

    def has_complete_log(self):
        return self.writes_log and self.max_log_lines is None and self.replace_log_after_lines is None

    @functools.cached_property
    def affects_remessas(self):
        harmless_fields = ("timestamp_digits", "backup_separator", "overwrites_inbound", "refused_retornos")
        return self != ClientScenario(**{name: getattr(self, name) for name in (*harmless_fields, "probe_result_code")})

    def resolve_probe_fields(self, *, is_probe):
        """The equivalent scenario for one run, in which no field depends on whether the run is a probe."""
        if self.probe_behaviour is ProbeBehaviour.DEFAULT and not (is_probe or self.probe_connection_code):
            return self
        scenario = dataclasses.replace(self, probe_behaviour=ProbeBehaviour.DEFAULT, probe_connection_code=0)
        match self.probe_behaviour if is_probe else None:
            case ProbeBehaviour.NO_FAULT:
                return ClientScenario()
            case ProbeBehaviour.HANG:
                return ClientScenario(behaviour=Behaviour.HANG, termination=self.termination)
            case ProbeBehaviour.SILENT_EXIT:
                return ClientScenario(behaviour=Behaviour.SILENT_EXIT)
            case ProbeBehaviour.DEFAULT if self.behaviour is Behaviour.HANG and not self.fails_to_start:
                return dataclasses.replace(self, behaviour=Behaviour.SUCCESS)
            case ProbeBehaviour.DEFAULT:
                return self
        return scenario

    @property
    def fails_to_start(self):
        return self.behaviour is Behaviour.HANG and self.termination is Termination.NOT_STARTED


class _ClientTerminatedError(Exception):
    """The client was killed in the phase where it hung."""


class ClientSession:
    """One run of the client, as its `ClientHost`. `process` is None for a manual run."""

    def __init__(self, environment, machine, scenario, process, *, is_probe=False):
        self._environment, self._machine, self._process = environment, machine, process
        sequence = environment.oracle.generate_sequence()
        self._run = ClientRun(process, machine, scenario, sequence, machine.get_time(), is_probe)
        self._partial_path, self._log_sizes, self._log_sizes_before_arrival = None, {}, {}

    def run_client(self, invocation):
        """Return the exit code, or the `Termination` of a client that did not exit by itself."""
        machine, run, scenario = self._machine, self._run, self._run.scenario
        self._environment.oracle.client_runs.append(run)
        if self._process:
            self._process.client_runs.append(run)
            names = machine.list_outbound_names() if invocation.sends else []
            run.requested_names = [name for name in names if invocation.name_filter.search(name)]
        # To the client, a send whose file a manual run has taken is a probe too.
        run.scenario = scenario.resolve_probe_fields(is_probe=not (invocation.receives or run.requested_names))
        run.failure = _predict_failure(run.scenario, has_files=bool(run.requested_names))
        if run.scenario.fails_to_start:
            return Termination.NOT_STARTED

        is_connection_in_use, machine.is_client_running = machine.is_client_running, True
        self._log_sizes, result_time = self._get_log_sizes(), self._get_result_time()
        try:
            client = FakeStcpClient(invocation, machine.get_client_paths(), scenario, self)
            exit_code = client.run_session(is_connection_in_use=is_connection_in_use)
        except _ClientTerminatedError:
            return scenario.termination
        finally:
            machine.is_client_running = is_connection_in_use
            self._finish_run()
        if self._get_result_time() != result_time:
            machine.set_modification_time(machine.ini_path.parent / RESULT_FILE_NAME)
        return exit_code

    def get_local_time(self):
        self._environment.advance_time(timedelta(milliseconds=250))
        return self._machine.get_time()

    def enter_phase(self, phase, *, hang):
        if phase is Phase.RECEIVING:
            (self._partial_path,) = (self._machine.inbound_directory / "RESTART").iterdir()
        elif phase is Phase.RECEIVED:
            self._record_arrival()
        elif phase is Phase.BACKED_UP:
            name = self._run.delivered_names[-1]
            if name in self._machine.list_backed_up_names():
                self._run.backed_up_names.append(name)
        if self._process:
            if hang and self._run.scenario.termination is Termination.KILLED_WITH_AGENT:
                self._process.faults.kill_process()
            self._process.faults.preempt(Resource.PROBE if self._run.is_probe else Resource.CLIENT)
        if hang:
            raise _ClientTerminatedError
        if phase is Phase.RECEIVING:
            self._log_sizes_before_arrival = self._get_log_sizes()

    def record_delivery(self, path):
        oracle = self._environment.oracle
        self._run.delivered_names.append(path.name)
        oracle.deliveries.append(Delivery(path.name, path.read_bytes(), self._run, oracle.generate_sequence()))

    def write_output(self, text):
        """No check depends on the client's output."""

    def _record_arrival(self):
        partial_path, self._partial_path = self._partial_path, None
        if partial_path.exists():  # The transfer was interrupted.
            if waiting := self._machine.inbound_arrivals.get(partial_path.name.rpartition(".")[0]):
                waiting.exemptions.add(Exemption.LATER_RECEPTION_UNFINISHED)
            partial_path.unlink()
            return
        name, self._run.has_received = partial_path.name.rpartition(".")[0], True
        log_path = self._machine.log_directory / f"{self._machine.get_time():%Y%m%d}.log.txt"
        has_new_line = self._get_log_sizes().get(log_path.name, 0) > self._log_sizes_before_arrival.get(
            log_path.name, 0
        )
        line = log_path.read_bytes().splitlines()[-1] if has_new_line else b""
        self._environment.record_arrival(self._machine, name, line if line[14:18] == b"0007" else None, self._run)

    def _get_result_time(self):
        path = self._machine.ini_path.parent / RESULT_FILE_NAME
        return path.stat().st_mtime_ns if path.exists() else None

    def _get_log_sizes(self):
        directory = self._machine.log_directory
        return {name: (directory / name).stat().st_size for name in list_file_names(directory)}

    def _finish_run(self):
        if self._partial_path:
            self._partial_path.unlink()
        for name, size in self._get_log_sizes().items():
            if size != self._log_sizes.get(name):
                self._machine.set_modification_time(self._machine.log_directory / name)
                self._record_refusals(name)
        if self._run.scenario.replace_log_after_lines:
            self._environment.record_log_replacement(self._machine)

    def _record_refusals(self, log_name):
        if self._run.scenario.has_complete_log() and not (self._run.is_probe or self._run.requested_names):
            lines = (self._machine.log_directory / log_name).read_bytes()[self._log_sizes.get(log_name, 0) :]
            for line in map(parse_log_line, lines.decode("cp1252").splitlines()):
                if line.operation == "0007" and line.result:
                    self._run.refused_names.append(line.name)


def _predict_failure(scenario, *, has_files):
    """The failure that the run certainly has, and that the agent can observe."""
    behaviour = None if scenario.applies_to else scenario.behaviour
    if scenario.fails_to_start:
        return RunFailure.CONNECTION
    if behaviour is Behaviour.SILENT_EXIT:
        return RunFailure.SILENT
    if behaviour in _CONNECTION_FAILURES or (behaviour is Behaviour.HANG and scenario.hang_phase is Phase.CONNECTING):
        return RunFailure.CONNECTION
    connection_code = scenario.send_connection_code if has_files and not scenario.applies_to else 0
    connection_code = scenario.probe_connection_code or connection_code
    if (
        behaviour is Behaviour.IDENTITY_ERROR and not scenario.probe_connection_code
    ) or connection_code in _IDENTITY_CODES:
        return (
            RunFailure.IDENTITY if scenario.writes_result_file or scenario.has_complete_log() else RunFailure.CONNECTION
        )
    return RunFailure.CONNECTION if connection_code else None
