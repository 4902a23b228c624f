"""What makes the heartbeat fail, besides the cycle's own exit code."""

import collections
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from van_agent.domain.errors import CorruptRecordError
from van_agent.ledger.ledger import Ledger
from van_agent.messages import incidents as text
from van_agent.system import files

MIN_FREE_BYTES = 1024**3


class Alerts(NamedTuple):
    # The open incidents, acknowledged or not, by kind.
    incident_counts: collections.Counter[str]
    has_unacknowledged_incident: bool
    conditions: list[str]

    @property
    def requires_operator(self) -> bool:
        return self.has_unacknowledged_incident or bool(self.conditions)


def collect_alerts(ledger: Ledger | None, directories: Iterable[Path]) -> Alerts:
    """These last until a person acts, so a lost ping loses nothing. `ledger` is None if its setting is invalid."""
    counts: collections.Counter[str] = collections.Counter()
    has_unacknowledged, conditions = False, []
    try:
        if any(files.get_free_bytes(directory) < MIN_FREE_BYTES for directory in directories):
            conditions.append(text.LOW_DISK_ALERT)
        if ledger:
            if ledger.pause.is_paused():
                conditions.append(text.PAUSE_ALERT)
            if ledger.breaker.read_state().block:
                conditions.append(text.BLOCK_ALERT)
            for item in filter(None, map(ledger.incidents.read_open_incident, ledger.incidents.list_paths())):
                counts[item.incident.kind] += 1
                has_unacknowledged |= not item.is_acknowledged
    except CorruptRecordError, OSError:
        conditions.append(text.UNREADABLE_LEDGER_ALERT)
    return Alerts(counts, has_unacknowledged, conditions)
