"""Runs many histories: python -m tests.simulation.campaign --histories 20000"""

import argparse
import collections
import gc
import sys
from concurrent.futures import ProcessPoolExecutor

from tests.simulation import history
from tests.simulation.checks import backend
from tests.simulation.generator import generate_history


def run_seed(seed):
    """Return counts of what the history exercised, and its violation, if any, as a check name and a message."""
    counts = collections.Counter()
    try:
        violation = history.find_violation(*generate_history(seed), on_end=lambda state: _count_events(state, counts))
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise
    return counts, violation and (violation.check_name, str(violation))


def describe_failure(seed, check_name):
    configuration, steps = history.shrink_history(*generate_history(seed), check_name)
    violation = history.find_violation(configuration, steps)
    return f"# Seed {seed}: {violation}\n{history.format_script(configuration, steps)}"


def _count_events(environment, counts):
    oracle = environment.oracle
    counts.update(histories=1, processes=len(oracle.processes), remessas=len(oracle.queued_versions))
    counts.update(retornos=len(oracle.arrivals))
    counts.update(backend.get_outcome(environment, name) or "no outcome" for name in oracle.queued_versions)
    counts.update(f"incident: {incident.kind}" for incident in oracle.incidents.values())
    for process in oracle.processes:
        counts.update(fault_type.name for fault_type in process.faults.injected_types)
        if process.exit_code == 0 and process.command.name is not None:
            counts[f"{process.mode} exited 0"] += 1
        if process.exit_code == 0 and process.machine.is_bucket_only:
            counts[f"bucket-only {process.mode} exited 0"] += 1
        if process.was_interleaved:
            counts["interleaved processes"] += 1
    counts.update(
        {f"exempt: {exemption.name}": len(names) for exemption, names in oracle.exempt_names.items() if names}
    )
    counts.update(f"exempt: {exemption.name}" for arrival in oracle.arrivals for exemption in arrival.exemptions)


def _initialize_worker():
    # A history leaves many reference cycles, and the imported modules need not be scanned with them.
    gc.freeze()
    gc.set_threshold(50_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1, help="the seed of the first history; the others follow it")
    parser.add_argument("--jobs", type=int, help="number of processes (default: one per core)")
    parser.add_argument("--shrink", type=int, default=1, help="failures to shrink and print for each check")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.histories)
    totals, failure_counts, failures_to_shrink = collections.Counter(), collections.Counter(), {}
    with ProcessPoolExecutor(options.jobs, initializer=_initialize_worker) as executor:
        for seed, (counts, failure) in zip(seeds, executor.map(run_seed, seeds, chunksize=20), strict=True):
            totals.update(counts)
            if failure:
                check_name, message = failure
                print(f"seed {seed}: {message}", flush=True)
                failure_counts[check_name] += 1
                if failure_counts[check_name] <= options.shrink:
                    failures_to_shrink[seed] = check_name
        for script in executor.map(describe_failure, failures_to_shrink, failures_to_shrink.values()):
            print(f"\n{script}", flush=True)
    print(", ".join(f"{name}: {count}" for name, count in sorted(totals.items())))
    print(f"{failure_counts.total()} of {len(seeds)} histories violated a check")
    sys.exit(1 if failure_counts else 0)


if __name__ == "__main__":
    main()
