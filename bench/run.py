"""Times the installed `van-agent` as whole processes. Needs Linux, and `minio` on PATH.

The bucket is 20 ms away, and the fake client takes 1 s to connect.

cases:
  idle     a transmission cycle with an empty queue
  queue    20 remessas, one per client run
  batch    100 remessas, in batches of 25
  returns  500 retornos
  large    one remessa and one retorno of 242 MB
  aged     20 remessas, with 100,000 files in BACKUP and as many lines in today's log
  memory   one reception of --memory-retornos files
  new      every mode, on a new installation
  old      every mode, on an installation with a synthetic history
  queries  only the modes of `old` that change nothing

`new`, `old` and `queries` also run each mode that can work with only the bucket.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import tempfile
from pathlib import Path

import cases
from harness import BenchmarkHarness
from history import HistoryParameters, add_closed_incidents, build_history
from servers import start_minio

from stcp_encenado.sandbox.bucket import SandboxBucket
from stcp_encenado.sandbox.environment import find_executable, isolate_environment

CASES = {
    "idle": cases.measure_idle_cycle,
    "queue": cases.measure_queue,
    "batch": cases.measure_batches,
    "returns": cases.measure_reception,
    "large": cases.measure_large_files,
    "aged": cases.measure_large_backup,
    "memory": cases.measure_reception_memory,
    "new": cases.measure_all_modes,
    "old": cases.measure_all_modes,
    "queries": cases.measure_queries,
}


def parse_positive_integer(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help="default: all")
    parser.add_argument("--agent", type=Path, default=find_executable("van-agent"), help="the executable to measure")
    parser.add_argument("--history-directory", type=Path, help="build the history of `old` here, or reuse it")
    parser.add_argument("--no-bucket-only", action="store_true", help="for an agent older than 3.0.0")
    for option, default, description in (
        ("--scale", 1, "multiplies the files that a cycle transfers, except in `memory`"),
        ("--seed", 1, "for file sizes and the history"),
        ("--memory-retornos", 20_000, "files in `memory`"),
        ("--days", 3650, "length of the history"),
        ("--remessas-per-day", 10, "in the history"),
        ("--retornos-per-day", 10, "in the history"),
        ("--closed-incidents", 500, "in the history; a reused one gets those that it lacks"),
        ("--cycles-per-day", 288, "of each mode, in the history's journal and logs"),
    ):
        help_text = f"{description} (default: {default})"
        parser.add_argument(option, type=parse_positive_integer, default=default, metavar="N", help=help_text)
    return parser.parse_args()


@contextlib.contextmanager
def open_harness(directory, options, *, is_new=True):
    with start_minio(directory / "minio") as server:
        yield BenchmarkHarness(directory / "installation", SandboxBucket(server, "bench", create=is_new), options)


@contextlib.contextmanager
def open_harness_with_history(directory, options):
    """Build the history in `directory`, unless it already holds one with the same parameters."""
    parameters = {field.name: getattr(options, field.name) for field in dataclasses.fields(HistoryParameters)}
    manifest_path = directory / "history.json"
    is_built = manifest_path.exists()
    if is_built and (stored_parameters := json.loads(manifest_path.read_bytes())) != parameters:
        raise SystemExit(f"--history-directory {directory} was built with {stored_parameters}, not {parameters}")
    if not is_built and directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise SystemExit(f"--history-directory {directory} is not empty and has no complete history; use a new one")
    with open_harness(directory, options, is_new=not is_built) as harness:
        if not is_built:
            build_history(harness, harness.bucket, HistoryParameters(**parameters))
            manifest_path.write_text(json.dumps(parameters))
        count_path = directory / "closed-incidents.txt"
        if (count := int(count_path.read_text()) if count_path.exists() else 0) > options.closed_incidents:
            raise SystemExit(
                f"--history-directory {directory} has {count} closed incidents, not {options.closed_incidents}"
            )
        add_closed_incidents(harness, harness.bucket, count, options.closed_incidents)
        count_path.write_text(str(options.closed_incidents))
        yield harness


def run_case(name, options):
    with tempfile.TemporaryDirectory(prefix="van-bench-") as temporary_directory:
        directory = Path(temporary_directory)
        if name in ("old", "queries"):
            context = open_harness_with_history((options.history_directory or directory).absolute(), options)
        else:
            context = open_harness(directory, options)
        with context as harness:
            for label, (total_seconds, client_seconds, peak_memory_mib) in CASES[name](harness):
                print(
                    f"{name:9}{label:44}{total_seconds:9.2f}{client_seconds:11.2f}{peak_memory_mib:10.0f}", flush=True
                )


def main():
    options = parse_options()
    isolate_environment()
    # With it, an editable installation would compile the agent in every measurement.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{'case':53}{'seconds':>9}{'in client':>11}{'peak MiB':>10}", flush=True)
    for name in options.cases or CASES:
        run_case(name, options)


if __name__ == "__main__":
    main()
