"""Guarantee 6, for a bad connection."""

import itertools
from datetime import timedelta

from tests.simulation.oracle import RunFailure

MAX_UNCONFIRMED_RUNS = 3
# A reception this recent must count as a probe. An older one may.
_RECENT_RECEPTION_AGE = timedelta(minutes=30)


def check_circuit_breaker(environment):
    """A connection that is already bad costs no remessa, and one that goes bad costs one run's files in a cycle.

    Any other fault costs three runs' files in all. A bad password is never repeated.
    """
    for history in environment.oracle.ledger_histories:
        runs = _list_runs(history)
        _check_readiness(runs)
        _check_blocks(runs, environment.oracle)


def _list_runs(history):
    """Each client run, its process, and whether the run failed in a way that the agent must notice."""
    runs, expects_evidence = [], False
    for process in sorted(
        history, key=lambda item: item.client_runs[0].sequence if item.client_runs else item.end_sequence
    ):
        if process.mode == "ensaio":
            expects_evidence = False
        for run in process.client_runs:
            # A manual run leaves evidence, and may move the file, as a run of ours that worked does.
            has_failed = run.failure and not process.has_manual_run
            runs.append((run, process, bool(has_failed and (expects_evidence or run.failure is not RunFailure.SILENT))))
            is_idle = not (run.requested_names or run.has_received or run.scenario.affects_remessas)
            expects_evidence |= is_idle and not (process.has_state_fault or process.was_interleaved)
    return runs


def _check_readiness(runs):
    """A send follows a good run of its own cycle or, after a failed probe, a good reception."""
    may_probe_have_failed = False
    for (previous, previous_process, has_previous_failed), (run, process, _) in itertools.pairwise(
        [(None,) * 3, *runs]
    ):
        if run.requested_names:
            names = run.requested_names
            follows_reception = may_probe_have_failed and previous_process.mode == "recepcao"
            assert previous_process is process or follows_reception, f"{names} entered SAÍDA with no probe"
            assert not has_previous_failed, f"{names} entered SAÍDA after a run that failed: {previous.failure}"
        if run.is_probe and (run.scenario.affects_remessas or not process.is_clean_run):
            may_probe_have_failed = True


def _check_blocks(runs, oracle):
    is_blocked, unconfirmed_run_count = False, 0
    for run, process, has_failed in runs:
        if process.mode == "ensaio":
            if not has_failed:
                is_blocked, unconfirmed_run_count = False, 0
        else:
            assert not is_blocked, "the client ran again after an identity error"
        assert not run.requested_names or unconfirmed_run_count < MAX_UNCONFIRMED_RUNS, (
            f"{run.requested_names} left in a fourth unconfirmed run"
        )
        is_recorded = not process.has_state_fault
        is_blocked |= has_failed and run.failure is RunFailure.IDENTITY and is_recorded
        if any(name in other.backed_up_names for name in run.requested_names for other in oracle.client_runs):
            unconfirmed_run_count = 0
        elif run.requested_names and is_recorded:
            unconfirmed_run_count += 1


def check_probe_progress(environment):
    """A probe cannot stall the queue: after a failed one, a reception that worked counts as the next."""
    process = environment.last_process
    if not (process and process.mode == "transmissao" and process.client_runs and process.client_runs[0].is_probe):
        return
    if len(history := process.ledger_history[-3:]) == 3 and all(item.is_clean_run for item in history):
        failed_cycle, reception, _ = history
        has_failed_probe = [(run.is_probe, run.failure) for run in failed_cycle.client_runs] == [
            (True, RunFailure.CONNECTION)
        ]
        has_good_reception = reception.mode == "recepcao" and reception.client_runs and not reception.has_client_fault
        is_recent = process.latest_time - reception.earliest_time < _RECENT_RECEPTION_AGE
        assert not (has_failed_probe and has_good_reception and is_recent), "a good reception did not count as a probe"
