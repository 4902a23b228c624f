"""The state of one history: the bucket, the machines, the clock, and the agent processes that run on them."""

import contextlib
import itertools
import json
import os
import random
import shutil
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from stcp_encenado.fake_client.config import parse_invocation
from tests.simulation import agent
from tests.simulation.client import ClientSession
from tests.simulation.faults import FaultInjector, ProcessKilled, Resource
from tests.simulation.machine import Machine, read_files
from tests.simulation.oracle import Arrival, BucketWrite, Deposit, Exemption, Oracle, Process
from tests.simulation.s3 import CLAIM_PREFIX, Dialect, S3Client, S3Server
from tests.simulation.scheduler import Executor, Scheduler

START_TIME = datetime(2026, 8, 18, 12, tzinfo=UTC)
# The index of an operator's computer, which has only the bucket.
BUCKET_ONLY = -1
# Syncing is modelled, so the files need no real disk.
_MEMORY_DIRECTORY = "/dev/shm" if os.name == "posix" and os.access("/dev/shm", os.W_OK) else None


@dataclass(frozen=True, kw_only=True)
class Configuration:
    dialect: Dialect = Dialect.AWS
    uses_kms: bool = False
    batch_size: int = 1
    max_threads: int = 1
    has_second_volume: bool = False
    """Whether the archive directory is on another volume than ENTRADA."""
    recovers_bucket_only: bool = False
    """Whether the operator, once the faults have stopped, decides from a computer that has only the bucket."""
    inspected_indexes: tuple = (0, 1, BUCKET_ONLY)
    """The computers that run `conferir` and `situacao` at the end, if they exist."""
    name_pattern: str = r"^.+\.(REM|rem)(\.\d+)?$"


class SimulationEnvironment:
    def __init__(self, configuration):
        self.configuration, self.current_time, self.oracle = configuration, START_TIME, Oracle()
        self.s3 = S3Server(
            configuration.dialect,
            uses_kms=configuration.uses_kms,
            get_time=lambda: self.current_time,
            on_write=self._record_bucket_write,
        )
        # Both are keyed by the machine's index. A replacement or a clone takes over an index.
        self.machines, self.snapshots = {}, {}
        self.token_counter, self._machine_counter = itertools.count(1), itertools.count(1)
        self._scheduler = self._random = None
        # The process that the latest step ran, if it ran one.
        self.last_process = None

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="van-sim-", dir=_MEMORY_DIRECTORY))
            stack.enter_context(agent.install_seams(self))
            self.root_directory, self._exit_stack = Path(directory), stack.pop_all()
        self.operator_computer = self._create_machine("notebook", is_bucket_only=True)
        return self

    def __exit__(self, *exception_info):
        self._exit_stack.close()

    def advance_time(self, duration):
        self.current_time += duration
        for process in self.list_running_processes():
            now = process.machine.get_time()
            process.earliest_time, process.latest_time = min(process.earliest_time, now), max(process.latest_time, now)

    def list_queued_names(self):
        return [key.removeprefix("saida/") for key in self.s3.get_contents("saida/")]

    def list_corrupt_names(self, *machines):
        """The remessas whose object is forbidden, or whose record is corrupt on one of `machines` (default: all)."""
        return {
            name
            for name in self.oracle.corrupted_names
            if f"saida/{name}" in self.s3.forbidden_keys
            or any(machine.has_corrupt_record(name) for machine in machines or self.machines.values())
        }

    def list_running_processes(self):
        return [process for process in self.oracle.processes if not process.has_ended]

    # Machines

    def get_machine(self, index):
        if index == BUCKET_ONLY:
            return self.operator_computer
        return self.machines.get(index) or self.replace_machine(index)

    def replace_machine(self, index):
        """Put a new installation at `index`. The previous one never runs again."""
        if previous := self.machines.get(index):
            self.record_state_loss(previous, Exemption.MACHINE_LOST)
            shutil.rmtree(previous.root_directory)
        self.machines[index] = self._create_machine(f"maquina-{next(self._machine_counter)}", is_bucket_only=False)
        self.oracle.ledger_histories.append(self.machines[index].ledger_history)
        return self.machines[index]

    def _create_machine(self, host_name, *, is_bucket_only):
        return Machine(
            self.root_directory / host_name,
            get_time=lambda: self.current_time,
            on_rename=self._record_rename,
            on_overwrite=self._record_overwrite,
            has_second_volume=self.configuration.has_second_volume,
            is_bucket_only=is_bucket_only,
        )

    # Processes

    def run_process(self, command):
        """Run `command`, and every process that its triggers start, to the end."""
        self._random = random.Random(command.seed)
        self._scheduler = Scheduler(self._random)
        process = self.start_process(command)
        self._scheduler.run_threads()
        for machine in self.machines.values():
            machine.disk.flush_cache()
        return process

    def start_process(self, command):
        machine = self.get_machine(command.machine)
        now = machine.get_time()
        process = Process(command, machine, machine.ledger_history, self.oracle.generate_sequence(), now, now)
        process.faults = FaultInjector(
            command.faults,
            command.triggers,
            offer_switch=self._scheduler.offer_switch,
            apply_steps=lambda steps: self._apply_triggered_steps(process, steps),
            inject_power_failure=lambda: self._inject_power_failure(machine),
        )
        process.corrupt_names = self.list_corrupt_names(machine)
        process.was_interleaved = bool(self.list_running_processes())
        machine.ledger_history.append(process)
        self.oracle.processes.append(process)
        self._scheduler.start_thread(lambda: self._run_main_thread(process), process)
        return process

    def wait_for_process(self, process, waiting_process):
        """Keep every thread of `waiting_process` suspended until `process` has ended."""
        waiting_process.awaited_process = process
        self._scheduler.wait_until(None)

    def run_client(self, process, arguments):
        """The agent's runs take the command's scenarios in rotation, which no probe advances."""
        scenarios, invocation = process.command.scenarios, parse_invocation(arguments)
        is_probe = invocation.sends and not any(map(invocation.name_filter.search, process.intent_sequences))
        resource = Resource.PROBE if is_probe else Resource.CLIENT
        process.faults.preempt(resource)
        scenario = scenarios[sum(not run.is_probe for run in process.client_runs) % len(scenarios)]
        result = ClientSession(self, process.machine, scenario, process, is_probe=is_probe).run_client(invocation)
        process.client_runs[-1].end_sequence = self.oracle.generate_sequence()
        process.faults.preempt(resource)
        return result

    def create_executor(self, process, max_workers):
        return Executor(self._scheduler, process, min(max_workers, self.configuration.max_threads))

    def create_s3_client(self, process):
        return S3Client(self.s3, process, self._random)

    def _run_main_thread(self, process):
        with contextlib.suppress(ProcessKilled):
            exit_code = agent.run_mode(process)
            process.exit_code = None if process.faults.is_killed else exit_code
        process.end_sequence = self.oracle.generate_sequence()
        self._record_process_end(process)

    def _apply_triggered_steps(self, process, steps):
        process.was_interleaved = True
        for step in steps:
            step.apply_during(self, process)

    def _inject_power_failure(self, machine):
        for process in machine.list_running_processes():
            process.faults.kill_process()
        machine.disk.drop_unsynced_writes(self._random)

    # Recording for the oracle

    def record_arrival(self, machine, name, log_line, run):
        path = machine.inbound_directory / name
        machine.set_modification_time(path)
        sequence, data = self.oracle.generate_sequence(), path.read_bytes()
        arrival = Arrival(name, data, sequence, machine, machine.ledger_history, log_line, self.current_time)
        if overwritten := machine.inbound_arrivals.get(name):
            # Only a file that the agent had the opportunity to move aside is its responsibility.
            process = run and run.process
            if not process and machine.list_running_processes():
                arrival.exemptions.add(Exemption.OVERWROTE_DURING_CYCLE)
            if not process or overwritten.sequence > process.start_sequence or str(path) in process.failed_write_paths:
                overwritten.exemptions.add(Exemption.FILE_DESTROYED)
                if overwritten.log_line:
                    arrival.exemptions.add(Exemption.REPLACED_LOGGED_FILE)
        if not (run and run.process) and not machine.has_checkpoint():
            arrival.exemptions.add(Exemption.NO_CHECKPOINT)
        if machine.has_outdated_checkpoint and not log_line:
            arrival.exemptions.add(Exemption.OUTDATED_CHECKPOINT)
        is_clock_behind = machine.is_time_repeated(machine.get_time())
        may_be_read_later = not (run and run.process) or run.process.command.faults
        if log_line and is_clock_behind and may_be_read_later and machine.is_log_new(log_line):
            arrival.exemptions.add(Exemption.NEW_LOG_WITH_CLOCK_BEHIND)
        if name in machine.unread_names:
            arrival.exemptions.add(Exemption.LOG_UNREADABLE)
        machine.inbound_arrivals[name] = arrival
        machine.pending_arrivals.append(arrival)
        self.oracle.arrivals.append(arrival)

    def record_log_replacement(self, machine):
        log = machine.read_log()
        for arrival in machine.pending_arrivals:
            if arrival.log_line and arrival.log_line not in log:
                arrival.exemptions.add(Exemption.LOG_LINE_LOST)

    def record_state_loss(self, machine, arrival_exemption):
        for arrival in machine.pending_arrivals:
            arrival.exemptions.add(arrival_exemption)
        if arrival_exemption is not Exemption.CLONED:
            self.oracle.exempt_names[Exemption.STATE_LOST] |= machine.list_unfinished_names()

    def _record_rename(self, process, source_path, target_path):
        machine = process.machine
        if os.path.dirname(source_path) == str(machine.inbound_directory):
            machine.inbound_arrivals.pop(os.path.basename(source_path), None)
        if machine.classify_path(target_path) not in (Resource.RECORD, Resource.OUTBOUND):
            return
        target = Path(target_path)
        if target.parent == machine.ledger_directory and (name := self._get_name_of_record(machine, target)):
            process.intent_sequences.setdefault(name, self.oracle.generate_sequence())
        if target.parent == machine.outbound_directory:
            record_path, claim = (
                machine.get_record_path(target.name),
                self.s3.objects.get(f"{CLAIM_PREFIX}{target.name}.json"),
            )
            record = json.loads(record_path.read_bytes()) if machine.disk.is_durable(str(record_path)) else {}
            data = target.read_bytes()
            deposit = Deposit(
                name=target.name,
                data=self.oracle.damaged_contents.get(data, data),
                renamed_data=data,
                process=process,
                sequence=self.oracle.generate_sequence(),
                intent=record if record.get("estado") == "intent" else None,
                claim=claim and json.loads(claim.data),
                has_conditional_puts=not self.s3.ignores_put_conditions,
            )
            self.oracle.deposits.append(deposit)

    def _record_overwrite(self, process, path, data):
        machine = process.machine
        if machine.classify_path(path) not in (Resource.INBOUND, Resource.OUTBOUND) or path.endswith(".tmp"):
            return
        is_payload = any(item.data == data for item in (*self.oracle.arrivals, *self.oracle.deposits))
        if is_payload and data not in read_files(machine.archive_directory).values():
            self.oracle.destroyed_paths.append(os.path.relpath(path, machine.root_directory))

    def _get_name_of_record(self, machine, path):
        return next((name for name in self.oracle.queued_versions if machine.get_record_path(name) == path), None)

    def _record_bucket_write(self, process, key, previous_data, data):
        sequence = self.oracle.generate_sequence()
        write = BucketWrite(key, previous_data, data, process, sequence, self.current_time, dict(self.s3.objects))
        self.oracle.record_write(write)
        if not process.has_ended:
            process.bucket_writes.append(write)
            return
        for running_process in self.list_running_processes():  # A late request is a concurrent step for them.
            running_process.was_interleaved = True

    def _record_process_end(self, process):
        machine, oracle = process.machine, self.oracle
        if process.has_state_fault:
            oracle.faulted_names |= process.list_started_names()
        elif process.faults.injected_types:
            oracle.bucket_faulted_names |= process.list_started_names()
        for run in process.client_runs:
            if run.scenario.affects_remessas:
                oracle.faulted_names.update(run.requested_names)
        process.waiting_incidents, process.has_waiting_pause = (
            machine.list_waiting_incidents(),
            machine.has_waiting_pause(),
        )
        if process.mode == "recepcao":
            has_unread_manifest = any(Path(path).parent.name == "chegadas" for path in process.failed_read_paths)
            for arrival in machine.pending_arrivals:
                if Resource.LOG in map(machine.classify_path, process.failed_read_paths):
                    arrival.exemptions.add(Exemption.LOG_UNREADABLE)
                    machine.unread_names.add(arrival.name)
                if has_unread_manifest and arrival.sequence < process.start_sequence:
                    arrival.exemptions.add(Exemption.MANIFEST_UNREADABLE)
                if machine.is_time_repeated(process.earliest_time):
                    arrival.exemptions.add(Exemption.CLOCK_BEHIND)
            if process.is_clean_run:
                machine.pending_arrivals, machine.has_outdated_checkpoint = [], False
                machine.unread_names.clear()
