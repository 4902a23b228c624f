"""What makes the heartbeat fail, besides the cycle's own exit code."""

import collections
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from van_agent.bucket.bucket import Bucket
from van_agent.domain.errors import CorruptRecordError, StorageError
from van_agent.domain.events import Severity
from van_agent.ledger.ledger import Ledger
from van_agent.messages import common
from van_agent.messages import incidents as text
from van_agent.messages.common import Subject
from van_agent.output.heartbeat import MonitorError, send_heartbeat
from van_agent.output.report import EXIT_SUCCESS, Report
from van_agent.services import Services
from van_agent.system import files, identity

MIN_FREE_BYTES = 1024**3


class Alerts(NamedTuple):
    # The open incidents, acknowledged or not, by kind.
    incident_counts: collections.Counter[str]
    has_unacknowledged_incident: bool
    conditions: list[str]

    @property
    def requires_operator(self) -> bool:
        return self.has_unacknowledged_incident or bool(self.conditions)


def collect_alerts(ledger: Ledger | None, bucket: Bucket | None, directories: Iterable[Path]) -> Alerts:
    """These last until a person acts, so a lost ping loses nothing. `ledger` is None if its setting is invalid."""
    counts: collections.Counter[str] = collections.Counter()
    has_unacknowledged, conditions = False, []
    try:
        if any(files.get_free_bytes(directory) < MIN_FREE_BYTES for directory in directories):
            conditions.append(text.LOW_DISK_ALERT)
        if ledger and ledger.breaker.read_state().block:
            conditions.append(text.BLOCK_ALERT)
        if bucket:
            if bucket.pauses.list_open_ids():
                conditions.append(text.PAUSE_ALERT)
            for state in bucket.incidents.list_incidents():
                if state.is_open:
                    counts[state.kind] += 1
                    has_unacknowledged |= not state.is_acknowledged
    except StorageError:
        conditions.append(text.UNREACHABLE_BUCKET_ALERT)
    except CorruptRecordError, OSError:
        conditions.append(text.UNREADABLE_LEDGER_ALERT)
    return Alerts(counts, has_unacknowledged, conditions)


def report_to_monitor(url: str, services: Services, ledger: Ledger | None, report: Report) -> None:
    configuration = services.configuration
    bucket = None if configuration.errors else services.bucket
    alerts = collect_alerts(ledger, bucket, configuration.directories.values())
    is_failure = report.exit_code != EXIT_SUCCESS or alerts.requires_operator
    machine = identity.get_machine_name()
    body = text.describe_heartbeat(
        machine, services.request.mode, report.summary, alerts.incident_counts, alerts.conditions, is_failure=is_failure
    )
    try:
        send_heartbeat(url, body, endpoint="fail" if is_failure else "", ca_bundle=configuration.ca_bundle)
    except MonitorError as error:
        report.emit_message(Severity.WARNING, Subject.MONITOR, common.describe_error(error))
