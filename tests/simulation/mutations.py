"""Breaks a copy of the agent in one way at a time, to see a check fail: python -m tests.simulation.mutations"""

import argparse
import importlib.util
import itertools
import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.simulation.mutation_catalog import MUTATIONS

# Located without an import: each worker must import its own mutated copy.
SOURCE_DIRECTORY = Path(importlib.util.find_spec("van_agent").origin).parent


def find_detection(mutation, seed_count):
    """Describe the first violation that `mutation` causes, or return None. Needs a new process."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(shutil.copytree(SOURCE_DIRECTORY, Path(directory, "van_agent")), mutation.path)
        source = path.read_text("utf-8")
        if source.count(mutation.original) != 1:
            raise ValueError(f"mutation {mutation.title!r}: {mutation.original!r} must occur once in {mutation.path}")
        path.write_text(source.replace(mutation.original, mutation.replacement), "utf-8")
        sys.path.insert(0, directory)
        history, directed, generator = _import_simulator()
        assert Path(sys.modules["van_agent"].__file__).is_relative_to(directory), "the original agent was imported"

        variants = directed.DIRECTED_HISTORIES[mutation.history_name]()
        candidates = itertools.chain(
            ((mutation.history_name, generator.Configuration(), steps) for steps in variants),
            ((f"seed {seed}", *generator.generate_history(seed)) for seed in range(1, seed_count + 1)),
        )
        for label, configuration, steps in candidates:
            violation = history.find_violation(configuration, steps)
            # A mutation that merely raises an exception says nothing about the checks.
            if violation and violation.check_name == "check_no_unexpected_errors":
                raise ValueError(f"mutation {mutation.title!r} makes the agent raise: {violation}")
            if violation:
                return f"{label}: {violation}"
    return None


def check_original_source():
    """A history that fails on the original source would pass for detecting every mutation."""
    history, directed, generator = _import_simulator()
    for generate_variants in directed.DIRECTED_HISTORIES.values():
        for steps in generate_variants():
            if violation := history.find_violation(generator.Configuration(), steps):
                raise ValueError(f"history {generate_variants.__name__} fails with no mutation: {violation}")


def _import_simulator():
    return [importlib.import_module(f"tests.simulation.{name}") for name in ("history", "directed", "generator")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, help="number of processes (default: one per core)")
    parser.add_argument("--title", default="", help="run only the mutations whose title contains this text")
    parser.add_argument("--seeds", type=int, default=500, help="random histories to try if the directed one fails")
    options = parser.parse_args()
    mutations, detected_count = [mutation for mutation in MUTATIONS if options.title in mutation.title], 0
    if not mutations:
        parser.error(f"no mutation's title contains {options.title!r}")
    context = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
    context.set_forkserver_preload(["boto3", "pydantic_settings", "filelock", "unittest.mock"])
    with ProcessPoolExecutor(options.jobs, context, max_tasks_per_child=1) as executor:
        executor.submit(check_original_source).result()
        detections = executor.map(find_detection, mutations, itertools.repeat(options.seeds))
        for mutation, detection in zip(mutations, detections, strict=True):
            print(f"{mutation.title}: {f'detected by {detection}' if detection else 'NOT DETECTED'}", flush=True)
            if detection:
                detected_count += 1
    print(f"{detected_count} of {len(mutations)} mutations detected")
    sys.exit(0 if detected_count == len(mutations) else 1)


if __name__ == "__main__":
    main()
