"""Runs one history and checks it; shrinks a failing one, and formats it as a script."""

import dataclasses
import enum

from tests.simulation import checks
from tests.simulation.checks import backend, decisions
from tests.simulation.environment import BUCKET_ONLY, SimulationEnvironment
from tests.simulation.machine import list_file_names
from tests.simulation.oracle import CYCLE_MODES
from tests.simulation.s3 import FORMAT_MARKER_KEY
from tests.simulation.steps import AdvanceTime, RepairInput, RunAgent, RunClientManually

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
            _run_until_idle(environment)
            if corrupt_names := environment.list_corrupt_names():
                # The other remessas must finish before the repair, and these after it.
                _run_checks(environment, checks.ISOLATION_CHECKS)
                for name in corrupt_names:
                    RepairInput(name).apply(environment)
                _run_until_idle(environment)
            _run_final_commands(environment)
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


def _run_until_idle(environment):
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


def _run_final_commands(environment):
    for index, machine in environment.machines.items():
        # Whatever the agent left in SAÍDA is sent by the next manual run.
        if machine.list_outbound_names():
            _apply_step(environment, RunClientManually(index))
    # These modes change nothing, so the safety checks need not run after each.
    for index in sorted({*environment.machines, BUCKET_ONLY} & {*environment.configuration.inspected_indexes}):
        for name in environment.oracle.queued_versions:
            RunAgent("conferir", index, name).apply(environment)
        if environment.oracle.incidents:
            RunAgent("situacao", index).apply(environment)


def _recover_machine(environment, index):
    """Run one round on one machine. Return whether its circuit breaker was open."""
    machine, oracle = environment.machines[index], environment.oracle
    is_remote = environment.configuration.recovers_bucket_only and FORMAT_MARKER_KEY in environment.s3.objects
    operator_index = BUCKET_ONLY if is_remote else index
    if decisions.may_be_paused(oracle, machine):
        _apply_step(environment, RunAgent("retomar", operator_index))
    has_work = {
        "transmissao": oracle.queued_versions or machine.list_waiting_incidents(),
        "recepcao": oracle.arrivals or list_file_names(machine.mailbox_directory),
    }
    processes = [_apply_step(environment, RunAgent(mode, index)) for mode in CYCLE_MODES if has_work[mode]]
    if is_blocked := any(process.exit_code == _EXIT_BLOCKED for process in processes):
        if machine.list_outbound_names():
            _apply_step(environment, RunClientManually(index))
        _apply_step(environment, RunAgent("ensaio", index))
    for name in filter(oracle.is_held, oracle.queued_versions):
        # Only a repetition of the command finishes the cancellation of a held remessa.
        if backend.has_claimed_cancellation(environment, name):
            _apply_step(environment, RunAgent("cancelar", operator_index, name))
        elif name in _list_unfinished_names(environment):
            _apply_step(environment, RunAgent("liberar", operator_index, name))
    return is_blocked


def _list_unfinished_names(environment):
    corrupt_names = environment.list_corrupt_names()
    return [name for name in environment.list_queued_names() if name not in corrupt_names]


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
            simpler_values = [field.default] if has_default else []
            for simpler in [*simpler_values, *_list_simplifications(current)]:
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
        items = ", ".join(map(_format_value, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if not dataclasses.is_dataclass(value):
        return repr(value)
    arguments = [
        ("" if field.default is dataclasses.MISSING else f"{field.name}=") + _format_value(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    ]
    return f"{type(value).__name__}({', '.join(arguments)})"
