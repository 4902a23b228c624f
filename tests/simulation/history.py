"""Runs one history and checks it; shrinks a failing one, and formats it as a script."""

import dataclasses
import enum

from tests.simulation import checks
from tests.simulation.checks import decisions
from tests.simulation.environment import SimulationEnvironment
from tests.simulation.machine import list_file_names
from tests.simulation.oracle import CYCLE_MODES, Exemption
from tests.simulation.steps import AdvanceTime, RunAgent, RunClientManually

MAX_RECOVERY_ROUNDS = 12
# Longer than the task's time limit, after which another machine's claim can be decided.
_CLAIM_TIMEOUT_MINUTES = 120
_EXIT_BLOCKED = 78


class ViolationError(AssertionError):
    def __init__(self, check_name, message):
        super().__init__(f"{check_name}: {message}")
        self.check_name = check_name


def run_history(configuration, steps, *, on_end=None):
    """Return the oracle. Raises ViolationError. `on_end` receives the environment, even after a violation."""
    with SimulationEnvironment(configuration) as environment:
        try:
            for step in steps:
                _apply_step(environment, step)
            _recover(environment)
            _run_checks(environment, checks.LIVENESS_CHECKS)
        finally:
            if on_end:
                on_end(environment)
        return environment.oracle


def _apply_step(environment, step):
    environment.last_process = process = step.apply(environment)
    if process or isinstance(step, RunClientManually):
        _run_checks(environment, checks.SAFETY_CHECKS)
    return process


def _run_checks(environment, check_functions):
    for check in check_functions:
        try:
            check(environment)
        except AssertionError as error:
            raise ViolationError(check.__name__, error) from error


def _recover(environment):
    """Stop the faults, and run the cycles, with an operator's help, until a round has nothing to do."""
    environment.get_machine(0)
    for round_index in range(MAX_RECOVERY_ROUNDS):
        is_waiting = round_index > 0 and _list_unfinished_names(environment)
        AdvanceTime(_CLAIM_TIMEOUT_MINUTES if is_waiting else 5).apply(environment)
        write_count = len(environment.oracle.bucket_writes)
        was_blocked = [_recover_machine(environment, index) for index in sorted(environment.machines)]
        environment.s3.complete_late_requests()
        is_idle = len(environment.oracle.bucket_writes) == write_count and not any(was_blocked)
        if is_idle and not _list_unfinished_names(environment):
            break
    for index, machine in environment.machines.items():
        # Whatever the agent left in SAÍDA reaches the bank sooner or later.
        if machine.list_outbound_names():
            _apply_step(environment, RunClientManually(index))
        if any(process.recorded_incidents for process in machine.ledger_history):
            _apply_step(environment, RunAgent("situacao", index))


def _recover_machine(environment, index):
    """Run one round on one machine. Return whether its circuit breaker was open."""
    machine = environment.machines[index]
    if decisions.may_be_paused(machine.ledger_history):
        _apply_step(environment, RunAgent("retomar", index))
    has_work = {
        "transmissao": environment.oracle.queued_versions,
        "recepcao": environment.oracle.arrivals or list_file_names(machine.mailbox_directory),
    }
    processes = [_apply_step(environment, RunAgent(mode, index)) for mode in CYCLE_MODES if has_work[mode]]
    if is_blocked := any(process.exit_code == _EXIT_BLOCKED for process in processes):
        if machine.list_outbound_names():
            _apply_step(environment, RunClientManually(index))
        _apply_step(environment, RunAgent("ensaio", index))
    for name in _list_unfinished_names(environment):
        if decisions.may_be_held(environment, machine, name):
            _apply_step(environment, RunAgent("liberar", index, name))
    return is_blocked


def _list_unfinished_names(environment):
    names = environment.list_queued_names()
    return [name for name in names if not environment.oracle.is_exempt(name, Exemption.CORRUPT_INPUT)]


def find_violation(configuration, steps, *, on_end=None):
    try:
        run_history(configuration, steps, on_end=on_end)
    except ViolationError as error:
        return error
    return None


def shrink_history(configuration, steps, check_name):
    """Simplify the history for as long as the check `check_name` still fails."""
    history, candidate_index = (configuration, tuple(steps)), 0
    for _ in range(2):  # One simplification can make an earlier one possible.
        while candidate_index < len(candidates := list(_list_simplifications(history))):
            candidate = candidates[candidate_index]
            violation = len(candidate) == 2 and find_violation(*candidate)
            if violation and violation.check_name == check_name:
                history = candidate
            else:
                candidate_index += 1
        candidate_index = 0
    return history


def _list_simplifications(value):
    """Yield copies of `value` with one item removed, or with one field at its default."""
    if isinstance(value, tuple):
        for index in reversed(range(len(value))):
            yield value[:index] + value[index + 1 :]
        for index, item in enumerate(value):
            yield from ((*value[:index], simpler, *value[index + 1 :]) for simpler in _list_simplifications(item))
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            current = getattr(value, field.name)
            has_default = field.default not in (dataclasses.MISSING, current) and field.name not in ("name", "result")
            for simpler in [*[field.default] * has_default, *_list_simplifications(current)]:
                if simpler != () or field.name != "scenarios":
                    yield dataclasses.replace(value, **{field.name: simpler})


def format_script(configuration, steps):
    """A program that repeats the history and prints a trace of it."""
    lines = ["from tests.simulation.replay import *", "", "replay_history(", f"    {_format_value(configuration)},"]
    return "\n".join([*lines, *(f"    {_format_value(step)}," for step in steps), ")"])


def _format_value(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_format_value, value))}{',' * (len(value) == 1)})"
    if not dataclasses.is_dataclass(value):
        return repr(value)
    arguments = [
        ("" if field.default is dataclasses.MISSING else f"{field.name}=") + _format_value(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    ]
    return f"{type(value).__name__}({', '.join(arguments)})"
