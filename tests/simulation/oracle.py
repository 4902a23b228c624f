"""What happened in a history, recorded from outside the agent. The checks compare the agent's results with it.

`sequence` fields come from one counter, and order events across processes and machines.
"""

import collections
import enum
import itertools
import json
import math
from collections.abc import Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from tests.simulation.faults import FaultType
from tests.simulation.s3 import CLAIM_PREFIX, INCIDENT_PREFIX, PAUSE_PREFIX

CYCLE_MODES = ("transmissao", "recepcao")
HOLD = "suspensao"
_STATE_FAULTS = {FaultType.KILL, FaultType.POWER_FAILURE, FaultType.DISK_FULL, FaultType.FILE_LOCKED}


class RunFailure(enum.Enum):
    CONNECTION = enum.auto()
    IDENTITY = enum.auto()
    # It exits 0 and leaves no evidence, which shows a failure only for a client that usually leaves some.
    SILENT = enum.auto()


class QueuedVersion(NamedTuple):
    data: bytes
    queued_at: datetime
    sequence: int


class WaitingIncident(NamedTuple):
    """An incident in a ledger. `occurrence` distinguishes those of one kind and name."""

    kind: str
    name: str
    occurrence: str


@dataclass(eq=False)
class SharedRecord:
    """An incident or a pause in the bucket, with the `BucketWrite` of each of its objects, by suffix."""

    kind: str
    name: str | None
    writes: dict = field(default_factory=dict)

    def get_sequence(self, suffix):
        return self.writes[suffix].sequence if suffix in self.writes else math.inf

    def is_open_at(self, sequence):
        return self.get_sequence("aberta") < sequence <= self.get_sequence("encerrada")

    def read_fields(self):
        return json.loads(self.writes["aberta"].data) if "aberta" in self.writes else {}

    @property
    def is_open(self):
        return self.is_open_at(math.inf)


class Deposit(NamedTuple):
    """A rename into SAÍDA, with the durable intent and the claim that existed at that instant.

    `data` is what the agent downloaded, and `renamed_data` what entered SAÍDA.
    """

    name: str
    data: bytes
    renamed_data: bytes
    process: Process
    sequence: int
    intent: dict | None
    claim: dict | None
    has_conditional_puts: bool

    @property
    def check_sequence(self):
        """The agent must check, after this instant, for whatever forbids the send. It may miss a later event."""
        intent_sequence = self.process.intent_sequences[self.name]
        run_ends = (run.end_sequence for run in self.process.client_runs if run.end_sequence < intent_sequence)
        return max(run_ends, default=self.process.start_sequence)


class Delivery(NamedTuple):
    """A file that the bank received."""

    name: str
    data: bytes
    run: ClientRun
    sequence: int


class BucketWrite(NamedTuple):
    """`previous_data` is None for a new key, and `data` for a deletion. `objects` is the bucket just afterwards."""

    key: str
    previous_data: bytes | None
    data: bytes | None
    process: Process
    sequence: int
    written_at: datetime
    objects: dict


@dataclass(eq=False)
class ClientRun:
    """`process` is None for a manual run. `requested_names` are the files in SAÍDA that the agent's filter selects."""

    process: Process | None
    machine: Any
    scenario: Any
    sequence: int
    started_at: datetime
    is_probe: bool = False
    end_sequence: float = math.inf
    requested_names: list = field(default_factory=list)
    failure: RunFailure | None = None
    delivered_names: list = field(default_factory=list)
    backed_up_names: list = field(default_factory=list)
    has_received: bool = False
    # The retornos whose logged reception ended in a code.
    refused_names: list = field(default_factory=list)


@dataclass(eq=False)
class Arrival:
    """A file that appeared in ENTRADA. `log_line` is its successful 0007 line, if it has one."""

    name: str
    data: bytes
    sequence: int
    machine: Any
    ledger_history: list
    log_line: bytes | None
    arrived_at: datetime
    exemptions: set = field(default_factory=set)


class Exemption(enum.Enum):
    """The limits of the guarantees. Each applies to one remessa's name or to one arrival."""

    OBJECT_CHANGED = "someone deleted its queued object, or replaced it with other bytes"
    STATE_LOST = "it was in progress on a ledger that was then lost or restored"
    CLONED = "a clone had it too"
    FILE_DESTROYED = "the client overwrote it before the agent could move it aside"
    SAME_NAME_DELETED = "someone deleted an object of the same name between its upload and the retry"
    CLOCK_BEHIND = "a cycle handled it while the clock, after being set back, was repeating earlier times"
    NEW_LOG_WITH_CLOCK_BEHIND = "a manual or interrupted run logged it in a new log file, with the clock set back"
    OUTDATED_CHECKPOINT = "it arrived after a restore of the ledger, before any reception had advanced the checkpoint"
    OVERWROTE_DURING_CYCLE = "a manual run put it over a file of the same name that a running cycle was collecting"
    MACHINE_LOST = "its machine was replaced before finishing it"
    LOG_LINE_LOST = "its log line was destroyed before the agent had recorded it"
    LATER_RECEPTION_UNFINISHED = "it was still in ENTRADA when another reception of its name broke off"
    MANIFEST_UNREADABLE = "an earlier cycle had left it unfinished, and an arrival directory was then unreadable"
    LOG_UNREADABLE = "the log was unreadable in a cycle that handled it, or the previous file of its name"
    NO_CHECKPOINT = "it was in ENTRADA before any checkpoint existed"
    REPLACED_LOGGED_FILE = "it replaced a logged file of the same name before the agent had seen that file"


@dataclass(eq=False)
class Process:
    """One run of the agent. `exit_code` stays None if it is killed."""

    command: Any
    machine: Any
    ledger_history: list
    start_sequence: int
    earliest_time: datetime
    latest_time: datetime
    faults: Any = None
    end_sequence: float = math.inf
    exit_code: int | None = None
    events: list = field(default_factory=list)
    heartbeats: list = field(default_factory=list)
    # The remessas whose object was forbidden, or whose record on its machine was corrupt, when it started.
    corrupt_names: Set = frozenset()
    # What waited in its ledger when it ended.
    waiting_incidents: list = field(default_factory=list)
    has_waiting_pause: bool = False
    client_runs: list = field(default_factory=list)
    bucket_writes: list = field(default_factory=list)
    # When it first wrote each remessa's ledger record.
    intent_sequences: dict = field(default_factory=dict)
    written_paths: list = field(default_factory=list)
    failed_write_paths: list = field(default_factory=list)
    failed_read_paths: list = field(default_factory=list)
    # Whether any step or other process ran between its start and its end.
    was_interleaved: bool = False
    has_manual_run: bool = False
    awaited_process: Process | None = None

    def list_started_names(self):
        """The remessas whose ledger record or claim it wrote."""
        claim_keys = (write.key for write in self.bucket_writes if write.key.startswith(CLAIM_PREFIX))
        return {*self.intent_sequences, *(key.removeprefix(CLAIM_PREFIX).removesuffix(".json") for key in claim_keys)}

    @property
    def is_suspended(self):
        return self.awaited_process is not None and not self.awaited_process.has_ended

    @property
    def mode(self):
        return self.command.mode

    @property
    def has_ended(self):
        return self.end_sequence != math.inf

    @property
    def has_state_fault(self):
        """Whether a fault may have kept it from reading or writing the ledger."""
        return not _STATE_FAULTS.isdisjoint(self.faults.injected_types)

    @property
    def has_client_fault(self):
        return self.has_manual_run or any(run.scenario.affects_remessas for run in self.client_runs)

    @property
    def is_clean_run(self):
        """Whether it had no injected fault and no concurrent step."""
        return not self.faults.injected_types and not self.was_interleaved

    @property
    def may_have_applied(self):
        """For an operator's decision: only a refusal with no fault is known to have changed nothing."""
        # A cancellation can win its claim, and then fail to move an object that someone has just deleted.
        has_raced = self.was_interleaved and bool(self.bucket_writes)
        return self.exit_code in (None, 0) or bool(self.faults.injected_types) or has_raced


class Oracle:
    def __init__(self):
        self._sequence_counter = itertools.count(1)
        self.queued_versions = collections.defaultdict(list)
        self.processes, self.client_runs, self.bucket_writes, self.deposits, self.arrivals = [], [], [], [], []
        self.deliveries = []
        # Arrivals that were purged from the bucket, or as they were before a truncation. Their log lines remain.
        self.former_arrivals = []
        # The `SharedRecord` of each incident and pause, by its key without the suffix.
        self.incidents, self.pauses = {}, {}
        # The sequence of the first write to each key.
        self.creation_sequences = {}
        # The original of each content that damage put in a staged file.
        self.damaged_contents = {}
        # Remessas whose staged file was damaged while no client ran, and so possibly after the check of its hash.
        self.late_damaged_names = set()
        # The contents that someone other than the agent put in SAÍDA.
        self.foreign_contents = set()
        # For each ledger that has existed, the processes that used it.
        self.ledger_histories = []
        self.exempt_names = {exemption: set() for exemption in Exemption}
        # Remessas that a fault reached between their intent and their outcome: guarantee 7 does not cover them.
        self.faulted_names = set()
        # The same for bucket faults alone, from which the same ledger must recover.
        self.bucket_faulted_names = set()
        # Remessas whose object or record was ever corrupted. `list_corrupt_names` has those that still are.
        self.corrupted_names = set()
        # Remessas that the Go agent put in SAÍDA, with no claim.
        self.legacy_names = set()
        # Remessas and retornos on disk that the agent overwrote or deleted, leaving no copy on that machine.
        self.destroyed_paths = []

    def generate_sequence(self):
        return next(self._sequence_counter)

    def record_write(self, write):
        self.bucket_writes.append(write)
        self.creation_sequences.setdefault(write.key, write.sequence)
        if write.data and write.key.startswith((INCIDENT_PREFIX, PAUSE_PREFIX)):
            stem, _, suffix = write.key.rpartition(".")
            records = self.pauses if stem.startswith(PAUSE_PREFIX) else self.incidents
            kind, name = stem.rpartition("/")[2].partition(".")[0], json.loads(write.data).get("arquivo")
            records.setdefault(stem, SharedRecord(kind, name)).writes.setdefault(suffix, write)

    def list_holds(self, name):
        return [record for record in self.incidents.values() if (record.kind, record.name) == (HOLD, name)]

    def is_held(self, name):
        return any(hold.is_open for hold in self.list_holds(name))

    def list_queued_contents(self, name, start_sequence, end_sequence):
        """The contents that were queued under `name` at some time between the two sequences."""
        versions = [item for item in self.queued_versions.get(name, ()) if item.sequence < end_sequence]
        earlier_count = sum(item.sequence < start_sequence for item in versions)
        return {item.data for item in versions[max(earlier_count - 1, 0) :]}

    def is_exempt(self, name, *exemptions):
        return any(name in self.exempt_names[exemption] for exemption in exemptions)

    def was_faulted(self, name):
        return name in self.faulted_names or (name in self.bucket_faulted_names and len(self.ledger_histories) > 1)

    def list_delivering_runs(self, name):
        return [run for run in self.client_runs if name in run.delivered_names]

    def is_sent_by_hand(self, name, run):
        """Whether `run` delivered a copy of `name` that the agent had not put in SAÍDA."""
        return name in run.delivered_names and all(item.sequence > run.sequence for item in self.list_deposits(name))

    def list_deposits(self, name):
        return [deposit for deposit in self.deposits if deposit.name == name]
