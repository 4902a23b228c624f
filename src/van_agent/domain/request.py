"""A parsed command line."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from van_agent.domain.incidents import Resolution


class Request(NamedTuple):
    mode: str
    # From `--config` only. A command or a task that runs the same executable finds the default file by itself.
    config_path: Path | None = None
    as_json: bool = False
    # Empty with `--todos`.
    names: Sequence[str] = ()
    reason: str = ""
    resolution: Resolution = Resolution.ACKNOWLEDGED
    destination: Path | None = None
    # Local dates, both inclusive. Only `extrato` has them.
    start_date: date | None = None
    end_date: date | None = None
