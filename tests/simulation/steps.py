"""The steps of a history. Most can also be applied in the middle of a process, by a `Trigger`."""

import copy
import json
from dataclasses import dataclass
from datetime import timedelta

from stcp_encenado.fake_client import transfer_log
from stcp_encenado.fake_client.config import parse_invocation
from stcp_encenado.fake_client.scenario import DEFAULT_PROFILE, LogReplacement
from tests.simulation.client import ClientScenario, ClientSession
from tests.simulation.machine import read_files
from tests.simulation.oracle import Exemption, QueuedVersion
from tests.simulation.s3 import CLAIM_PREFIX, Dialect

HEALTHY_CLIENT = ClientScenario()


class Step:
    def apply(self, environment):
        raise NotImplementedError

    def apply_during(self, environment, process):
        self.apply(environment)


# The agent


@dataclass(frozen=True)
class RunAgent(Step):
    mode: str
    machine: int = 0
    """A machine's index, or `BUCKET_ONLY`."""
    name: str | None = None
    """`--arquivo`. For `liberar` and `resolver`, None stands for `--todos`."""
    result: str | None = None
    """`--resultado`"""
    scenarios: tuple = (HEALTHY_CLIENT,)
    faults: tuple = ()
    triggers: tuple = ()
    seed: int = 0
    is_interleaved: bool = False
    """In a trigger: run interleaved with the triggering process, which is otherwise suspended meanwhile."""

    def apply(self, environment):
        return environment.run_process(self)

    def apply_during(self, environment, process):
        started_process = environment.start_process(self)
        if not self.is_interleaved:
            environment.wait_for_process(started_process, process)


@dataclass(frozen=True)
class UpgradeFromGoAgent(Step):
    """The Go agent left a send unfinished. A clean cycle follows, as the upgrade instructions require."""

    name: str
    scenario: ClientScenario = HEALTHY_CLIENT
    has_published: bool = False
    """Whether only the move failed, for a file that reached BACKUP. Otherwise it left an intent."""

    def apply(self, environment):
        QueueRemessa(self.name, self.name).apply(environment)
        environment.advance_time(timedelta(seconds=5))
        machine, oracle = environment.get_machine(0), environment.oracle
        timestamp = f"{environment.current_time:%Y-%m-%dT%H:%M:%SZ}"
        record = {"arquivo": self.name, "estado": "intent", "registradoEm": timestamp}
        oracle.legacy_names.add(self.name)
        (machine.outbound_directory / self.name).write_bytes(self.name.encode())
        RunClientManually(scenario=self.scenario).apply(environment)
        if self.name in machine.list_backed_up_names():
            oracle.faulted_names.remove(self.name)  # The copy proves the send, so the outcome must be `transmitido`.
            if self.has_published:
                record |= {"estado": "done", "situacao": "transmitido", "concluidoEm": timestamp}
                envelope = {"arquivo": self.name, "executadoEm": timestamp, "situacao": "transmitido"}
                envelope |= {"detalhe": "enviado", "exitCode": 0, "logTransferencia": []}
                environment.s3.store_object(f"status/{self.name}.json", json.dumps(envelope).encode())
        machine.ledger_directory.mkdir(exist_ok=True)
        machine.get_record_path(self.name).write_text(json.dumps(record), "utf-8")
        return RunAgent("transmissao").apply(environment)


# The backend and the bucket


@dataclass(frozen=True)
class QueueRemessa(Step):
    name: str
    content: str

    def apply(self, environment):
        oracle, key = environment.oracle, f"saida/{self.name}"
        environment.advance_time(timedelta(seconds=1))
        if self.name in oracle.queued_versions and environment.s3.dialect is not Dialect.AWS:
            environment.s3.complete_late_requests()
        if (previous := environment.s3.objects.get(key)) and previous.data != self.content.encode():
            oracle.exempt_names[Exemption.OBJECT_CHANGED].add(self.name)
        environment.s3.store_object(key, self.content.encode())
        stored = environment.s3.objects[key]
        oracle.queued_versions[self.name].append(
            QueuedVersion(stored.data, stored.modified_at, oracle.generate_sequence())
        )

    def apply_during(self, environment, process):
        # A server that ignores a condition on copy or delete cannot protect a move from a concurrent writer.
        if environment.s3.dialect is Dialect.AWS or self.name not in environment.oracle.queued_versions:
            self.apply(environment)


@dataclass(frozen=True)
class UploadAgain(Step):
    """Copy a queued object onto its own key, which keeps its bytes and renews its modification time."""

    name: str

    def apply(self, environment):
        if stored := environment.s3.objects.get(f"saida/{self.name}"):
            QueueRemessa(self.name, stored.data.decode()).apply(environment)

    def apply_during(self, environment, process):
        if stored := environment.s3.objects.get(f"saida/{self.name}"):
            QueueRemessa(self.name, stored.data.decode()).apply_during(environment, process)


@dataclass(frozen=True)
class TransmitWithoutConditions(Step):
    """A cycle against a server that ignores the conditions of a put."""

    def apply(self, environment):
        environment.s3.ignores_put_conditions = True
        process = RunAgent("transmissao").apply(environment)
        environment.s3.ignores_put_conditions, process.was_interleaved = False, True
        return process


@dataclass(frozen=True)
class DeleteQueuedObject(Step):
    name: str

    def apply(self, environment):
        if environment.s3.objects.pop(f"saida/{self.name}", None):
            environment.oracle.exempt_names[Exemption.OBJECT_CHANGED].add(self.name)


@dataclass(frozen=True)
class CorruptInput(Step):
    """Forbid a remessa's object, or corrupt its ledger record, until `RepairInput`."""

    name: str
    is_in_bucket: bool
    machine: int = 0

    def apply(self, environment):
        environment.oracle.corrupted_names.add(self.name)
        if self.is_in_bucket:
            environment.s3.forbidden_keys.add(f"saida/{self.name}")
        else:
            environment.get_machine(self.machine).corrupt_record(self.name)


@dataclass(frozen=True)
class RepairInput(Step):
    """Undo `CorruptInput`, in the bucket and on every machine."""

    name: str

    def apply(self, environment):
        environment.s3.forbidden_keys.discard(f"saida/{self.name}")
        for machine in environment.machines.values():
            machine.repair_record(self.name)


@dataclass(frozen=True)
class CompleteLateRequests(Step):
    def apply(self, environment):
        environment.s3.complete_late_requests()


@dataclass(frozen=True)
class PurgeRetorno(Step):
    """Delete a finished retorno's object and envelopes, so that only a resend by the bank can restore it."""

    content: bytes

    def apply(self, environment):
        oracle, objects = environment.oracle, environment.s3.objects
        states = [*environment.machines.values(), *environment.snapshots.values()]
        if any(arrival.data == self.content for state in states for arrival in state.pending_arrivals):
            return
        environment.s3.complete_late_requests()
        keys = {key for key, data in environment.s3.get_contents("retorno/").items() if data == self.content}
        envelopes = environment.s3.get_contents("status/recepcao-")
        keys |= {key for key, data in envelopes.items() if json.loads(data)["recepcao"]["chave"] in keys}
        for arrival in (arrival for state in states for arrival in state.pending_arrivals):
            if any(key.startswith(f"retorno/{arrival.name}") for key in keys):
                arrival.exemptions.add(Exemption.SAME_NAME_DELETED)
        for key in keys:
            del objects[key]
        oracle.former_arrivals += [arrival for arrival in oracle.arrivals if arrival.data == self.content]
        oracle.arrivals = [arrival for arrival in oracle.arrivals if arrival.data != self.content]


# The bank, the client and its directories


@dataclass(frozen=True)
class OfferRetorno(Step):
    """The bank delivers it in the machine's next reception."""

    name: str
    content: bytes
    machine: int = 0

    def apply(self, environment):
        (environment.get_machine(self.machine).mailbox_directory / self.name).write_bytes(self.content)


@dataclass(frozen=True)
class RunClientManually(Step):
    """The desktop shortcut: both directions, with no filter."""

    machine: int = 0
    scenario: ClientScenario = HEALTHY_CLIENT

    def apply(self, environment):
        machine = environment.get_machine(self.machine)
        if not machine.is_client_running:
            environment.oracle.faulted_names.update(machine.list_outbound_names())
            for process in machine.list_running_processes():
                process.has_manual_run = True
            arguments = [str(machine.ini_path), "-p", DEFAULT_PROFILE, "-m", "B"]
            ClientSession(environment, machine, self.scenario, None).run_client(parse_invocation(arguments))


@dataclass(frozen=True)
class SendQueuedManually(Step):
    """During an outage, an operator downloads a remessa that no agent has claimed, and sends it under its own name."""

    name: str
    machine: int = 0

    def apply(self, environment):
        environment.s3.complete_late_requests()
        machine, objects = environment.get_machine(self.machine), environment.s3.objects
        is_unclaimed = f"{CLAIM_PREFIX}{self.name}.json" not in objects and f"status/{self.name}.json" not in objects
        if is_unclaimed and "/" not in self.name and (stored := objects.get(f"saida/{self.name}")):
            environment.oracle.foreign_contents.add(stored.data)
            (machine.outbound_directory / self.name).write_bytes(stored.data)
            RunClientManually(self.machine).apply(environment)


@dataclass(frozen=True)
class AddInboundFile(Step):
    """Someone other than the client puts a file in ENTRADA."""

    name: str
    content: bytes
    machine: int = 0

    def apply(self, environment):
        machine = environment.get_machine(self.machine)
        if not (path := machine.inbound_directory / self.name).exists():
            path.write_bytes(self.content)
            environment.record_arrival(machine, self.name, None, None)


@dataclass(frozen=True)
class TruncateInboundFile(Step):
    """A file waiting in ENTRADA loses its end, so its log line no longer describes it."""

    name: str
    machine: int = 0

    def apply(self, environment):
        machine = environment.get_machine(self.machine)
        arrival = machine.inbound_arrivals.get(self.name)
        is_unseen = arrival and all(process.end_sequence < arrival.sequence for process in machine.ledger_history)
        if (
            is_unseen
            and arrival.data
            and not any(arrival in item.pending_arrivals for item in environment.snapshots.values())
        ):
            environment.oracle.former_arrivals.append(copy.copy(arrival))
            arrival.data, arrival.log_line = arrival.data[:-1], None
            (machine.inbound_directory / self.name).write_bytes(arrival.data)
            machine.set_modification_time(machine.inbound_directory / self.name)


@dataclass(frozen=True)
class AddOutboundFile(Step):
    """Someone other than the agent puts a file in SAÍDA."""

    machine: int = 0
    content: str = "foreign file"

    def apply(self, environment):
        environment.oracle.foreign_contents.add(self.content.encode())
        (environment.get_machine(self.machine).outbound_directory / "INTRUSO.REM").write_bytes(self.content.encode())


@dataclass(frozen=True)
class DamageStagedFiles(Step):
    """An antivirus deletes each staged file, or alters it."""

    is_deleted: bool
    machine: int = 0

    def apply(self, environment):
        machine, oracle = environment.get_machine(self.machine), environment.oracle
        for file_name, data in read_files(machine.staging_directory).items():
            if not machine.is_client_running:
                names = {name for name, versions in oracle.queued_versions.items() if versions[-1].data == data}
                oracle.late_damaged_names |= names
                oracle.faulted_names |= names
            if self.is_deleted:
                (machine.staging_directory / file_name).unlink()
            else:
                damaged_data = b"%s#%d" % (data[:2], oracle.generate_sequence())
                oracle.damaged_contents[damaged_data] = oracle.damaged_contents.get(data, data)
                (machine.staging_directory / file_name).write_bytes(damaged_data)


@dataclass(frozen=True)
class ReplaceLog(Step):
    replacement: LogReplacement
    machine: int = 0

    def apply(self, environment):
        machine = environment.get_machine(self.machine)
        if path := max(machine.log_directory.glob("*.log.txt"), default=None):
            transfer_log.replace_log(path, self.replacement, machine.get_time())
            environment.record_log_replacement(machine)


# Time


@dataclass(frozen=True)
class AdvanceTime(Step):
    minutes: int

    def apply(self, environment):
        environment.advance_time(timedelta(minutes=self.minutes))

    def apply_during(self, environment, process):
        """The running processes were suspended for this long, which is a fault for the remessas in progress."""
        self.apply(environment)
        for running_process in environment.list_running_processes():
            environment.oracle.faulted_names |= running_process.list_started_names()


@dataclass(frozen=True)
class AdvanceToMidnight(Step):
    """Stop in the last second of the local day, so that the next client run writes two log files."""

    def apply(self, environment):
        local_time = environment.get_machine(0).get_time()
        environment.advance_time(local_time.replace(hour=23, minute=59, second=59) - local_time)


@dataclass(frozen=True)
class SetClockBack(Step):
    minutes: int
    machine: int = 0

    def apply(self, environment):
        environment.get_machine(self.machine).set_clock_back(timedelta(minutes=self.minutes))
        environment.advance_time(timedelta())


# Machines


@dataclass(frozen=True)
class TakeSnapshot(Step):
    machine: int = 0

    def apply(self, environment):
        machine = environment.get_machine(self.machine)
        environment.snapshots[self.machine] = machine.take_snapshot(environment.oracle.generate_sequence())
        for process in machine.list_running_processes():
            environment.oracle.faulted_names |= process.list_started_names()


@dataclass(frozen=True)
class CloneMachine(Step):
    """Replace `target` with the last snapshot of `source`. If they differ, the original keeps running."""

    source: int = 0
    target: int = 1

    def apply(self, environment):
        snapshot, previous = environment.snapshots.get(self.source), environment.machines.get(self.target)
        if snapshot and not (previous and previous.list_running_processes()):
            machine = environment.replace_machine(self.target)
            machine.restore_disk(snapshot)
            environment.oracle.ledger_histories.append(machine.ledger_history)
            environment.record_state_loss(machine, Exemption.CLONED)


@dataclass(frozen=True)
class ReplaceMachine(Step):
    machine: int = 0

    def apply(self, environment):
        environment.replace_machine(self.machine)


@dataclass(frozen=True)
class ResetLedger(Step):
    """Delete the ledger, and then restore it from the machine's last snapshot if `is_restored`."""

    is_restored: bool
    machine: int = 0

    def apply(self, environment):
        machine = environment.get_machine(self.machine)
        environment.record_state_loss(machine, Exemption.STATE_LOST)
        machine.delete_ledger()
        if self.is_restored and (snapshot := environment.snapshots.get(self.machine)):
            machine.restore_ledger(snapshot)
            environment.record_state_loss(machine, Exemption.STATE_LOST)
            for arrival in snapshot.pending_arrivals:
                arrival.exemptions.add(Exemption.STATE_LOST)
        environment.oracle.ledger_histories.append(machine.ledger_history)
