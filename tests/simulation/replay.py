"""Everything that a script printed by the campaign needs, for `from tests.simulation.replay import *`."""

# ruff: noqa: F401, F403
import json

from stcp_encenado.fake_client.scenario import Behaviour, LogReplacement, Phase, ProbeBehaviour
from tests.simulation.client import ClientScenario, Termination
from tests.simulation.environment import BUCKET_ONLY, Configuration
from tests.simulation.faults import Fault, FaultType, Resource, Trigger
from tests.simulation.history import find_violation
from tests.simulation.s3 import Dialect
from tests.simulation.steps import *


def replay_history(configuration, *steps):
    """Print what each process did, and then the violation, if any."""
    print(find_violation(configuration, steps, on_end=_print_trace) or "no violation")


def _print_trace(environment):
    oracle, entries = environment.oracle, []
    for process in oracle.processes:
        label = f"{process.machine.host_name} {process.mode} {process.command.name or ''}".strip()
        faults = sorted(fault_type.name for fault_type in process.faults.injected_types)
        events = "".join(
            f"\n      {event.severity} {event.subject}: {_shorten_text(environment, event.text)}"
            for event in process.events
            # The timeline of `conferir` has real modification times, which differ between two runs.
            if "fonte" not in event.data
        )
        entries.append((process.start_sequence, f"{label}: start"))
        entries.append((process.end_sequence, f"{label}: exit code {process.exit_code}, faults {faults}{events}"))
    for write in oracle.bucket_writes:
        action = "delete" if write.data is None else "put"
        entries.append(
            (write.sequence, f"  {write.process.machine.host_name} {action} {write.key} {_summarize_write(write)}")
        )
    entries += [(deposit.sequence, f"  {deposit.name} enters SAÍDA") for deposit in oracle.deposits]
    entries += [
        (run.sequence, f"  client: requested {run.requested_names}, delivered {run.delivered_names}, {run.failure}")
        for run in oracle.client_runs
    ]
    for arrival in oracle.arrivals:
        exemptions = sorted(exemption.name for exemption in arrival.exemptions)
        entries.append(
            (
                arrival.sequence,
                f"  {arrival.name} {arrival.data} arrives, logged: {bool(arrival.log_line)} {exemptions}",
            )
        )
    print(*(text for _, text in sorted(entries)), sep="\n")


def _shorten_text(environment, text):
    return text.replace(str(environment.root_directory), "")[:160]


def _summarize_write(write):
    if not write.key.startswith("status/"):
        return ""
    envelope = json.loads(write.data)
    return {key: value for key, value in envelope.get("recepcao", {}).items() if key != "sha256"} or envelope[
        "situacao"
    ]
