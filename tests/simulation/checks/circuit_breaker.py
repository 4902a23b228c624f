"""Guarantee 6, for a bad connection."""

from tests.simulation.oracle import RunFailure

MAX_UNCONFIRMED_RUNS = 3


def check_circuit_breaker(environment):
    """A bad connection costs one run's files in a cycle and three runs' in all. A bad password is never repeated."""
    for history in environment.oracle.ledger_histories:
        runs = [(run, process) for process in history for run in process.client_runs]
        _check_runs(sorted(runs, key=lambda pair: pair[0].sequence), environment.oracle)


def _check_runs(runs, oracle):
    needs_probe, is_blocked, unconfirmed_run_count, ended_cycle = False, False, 0, None
    for run, process in runs:
        if process.mode == "ensaio":
            if not run.failure:
                is_blocked, unconfirmed_run_count = False, 0
        else:
            assert not is_blocked, "the client ran again after an identity error"
        assert process is not ended_cycle, "the cycle continued after a failed send run"
        if run.requested_names:
            assert not needs_probe, f"{run.requested_names} entered SAÍDA after a failed run, with no probe"
            assert unconfirmed_run_count < MAX_UNCONFIRMED_RUNS, (
                f"{run.requested_names} left in a fourth unconfirmed run"
            )

        # A manual run that moves the file looks like a run of ours that worked.
        was_sent = any(name in other.backed_up_names for name in run.requested_names for other in oracle.client_runs)
        has_failed = run.failure and not process.has_manual_run
        is_recorded = not process.has_state_fault
        needs_probe = bool(has_failed and run.requested_names) or (needs_probe and bool(has_failed))
        is_blocked |= bool(has_failed) and run.failure is RunFailure.IDENTITY and is_recorded
        ended_cycle = process if has_failed and run.requested_names else None
        if was_sent:
            unconfirmed_run_count = 0
        elif run.requested_names and is_recorded:
            unconfirmed_run_count += 1
