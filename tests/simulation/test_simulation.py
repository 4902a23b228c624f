import os

import pytest

from tests.simulation import campaign, history, mutations
from tests.simulation.directed import DIRECTED_HISTORIES
from tests.simulation.environment import Configuration
from tests.simulation.generator import generate_history
from tests.simulation.mutation_catalog import MUTATIONS

# File operations are many times slower on Windows.
HISTORIES_PER_GROUP = 8 if os.name == "nt" else 60


@pytest.mark.parametrize("group_index", range(6))
def test_random_histories_violate_no_check(group_index):
    first_seed = 1 + group_index * HISTORIES_PER_GROUP
    for seed in range(first_seed, first_seed + HISTORIES_PER_GROUP):
        _, failure = campaign.run_seed(seed)
        assert not failure, campaign.describe_failure(seed, failure[0])


@pytest.mark.parametrize("name", DIRECTED_HISTORIES)
def test_directed_history_violates_no_check(name):
    for steps in DIRECTED_HISTORIES[name]():
        history.run_history(Configuration(), steps)


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.title)
def test_mutation_matches_the_source_once(mutation):
    assert (mutations.SOURCE_DIRECTORY / mutation.path).read_text("utf-8").count(mutation.original) == 1
    assert mutation.history_name in DIRECTED_HISTORIES


@pytest.mark.parametrize("seed", range(1, 6))
def test_printed_script_reproduces_the_history(seed, capsys):
    configuration, steps = generate_history(seed)
    exec(history.format_script(configuration, steps), namespace := {})
    first_trace = capsys.readouterr().out
    namespace["replay_history"](configuration, *steps)
    assert "exit code" in first_trace
    assert capsys.readouterr().out == first_trace
