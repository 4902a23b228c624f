"""The faults of one agent process, and the operations at which they are injected."""

import enum
from dataclasses import dataclass


class ProcessKilled(BaseException):
    """Raised by every operation of a killed process, so that its cleanup code has no effect."""


class Resource(enum.Enum):
    """What an operation accesses. A fault aimed at one resource reaches short windows that a uniform index misses."""

    RECORD = enum.auto()
    OUTBOX = enum.auto()
    LEDGER = enum.auto()
    OUTBOUND = enum.auto()
    INBOUND = enum.auto()
    LOG = enum.auto()
    CLIENT = enum.auto()
    PROBE = enum.auto()
    CLAIM = enum.auto()
    CONTENT_INDEX = enum.auto()
    INCIDENT = enum.auto()
    DECISION = enum.auto()
    PAUSE = enum.auto()
    FORMAT_MARKER = enum.auto()
    ENVELOPE = enum.auto()
    OBJECT = enum.auto()


class FaultType(enum.Enum):
    KILL = enum.auto()
    POWER_FAILURE = enum.auto()
    DISK_FULL = enum.auto()
    FILE_LOCKED = enum.auto()
    BUCKET_ERROR = enum.auto()
    LOST_REPLY = enum.auto()
    LATE_REQUEST = enum.auto()
    TRUNCATED_DOWNLOAD = enum.auto()
    # A web filter answers 200, and the request never reaches the bucket.
    FILTERED_REQUEST = enum.auto()


@dataclass(frozen=True)
class Fault:
    """Affects `count` consecutive operations on `resource` (None: on any), from the one at `index`."""

    type: FaultType
    resource: Resource | None = None
    index: int = 0
    count: int = 1


@dataclass(frozen=True)
class Trigger:
    """Applies `steps` in the middle of a process, at its preemption point number `index` on `resource`."""

    resource: Resource | None
    index: int
    steps: tuple


class FaultInjector:
    def __init__(self, faults, triggers, *, offer_switch, apply_steps, inject_power_failure):
        self._faults, self._triggers = faults, triggers
        self._offer_switch, self._apply_steps, self._inject_power_failure = (
            offer_switch,
            apply_steps,
            inject_power_failure,
        )
        self._fault_counters, self._trigger_counters = [0] * len(faults), [0] * len(triggers)
        self.injected_types = set()
        self.is_killed = False

    def should_inject(self, fault_type, resource):
        is_due = False
        for list_index, fault in enumerate(self._faults):
            if fault.type is fault_type and fault.resource in (None, resource):
                is_due |= 0 <= self._fault_counters[list_index] - fault.index < fault.count
                self._fault_counters[list_index] += 1
        if is_due:
            self.injected_types.add(fault_type)
        return is_due

    def kill_process(self):
        self.is_killed = True
        self.injected_types.add(FaultType.KILL)

    def preempt(self, resource, *, is_write=True):
        """Called before each operation, and after each write: other threads and steps run, or the process is killed.

        A kill is injected only around writes, since a kill at a read equals a kill before the next write.
        """
        for list_index, trigger in enumerate(self._triggers):
            if trigger.resource in (None, resource) and not self.is_killed:
                self._trigger_counters[list_index] += 1
                if self._trigger_counters[list_index] == trigger.index + 1:
                    self._apply_steps(trigger.steps)
        if not self.is_killed:
            self._offer_switch()
        if is_write and self._faults and not self.is_killed:
            if self.should_inject(FaultType.POWER_FAILURE, resource):
                self._inject_power_failure()
            elif self.should_inject(FaultType.KILL, resource):
                self.kill_process()
        if self.is_killed:
            raise ProcessKilled
