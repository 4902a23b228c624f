"""The heartbeat's verdict. It is about the installation, not the cycle, so that one address serves both tasks."""

import collections
import contextlib
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from ssl import SSLContext

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.connection import CircuitBreaker
from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import AgentError, Severity
from van_agent.ledger.journal import JournalEntry, JournalEventType
from van_agent.ledger.ledger import Ledger
from van_agent.messages import alerts as text
from van_agent.messages.common import Subject, format_duration
from van_agent.output.heartbeat import send_heartbeat
from van_agent.services import Services
from van_agent.system import clock, files, identity

MIN_FREE_BYTES = 1024**3
# Three turns of the five-minute schedule.
MAX_CYCLE_AGE = timedelta(minutes=15)


def report_to_monitor(
    url: str, tls_context: SSLContext | None, services: Services, ledger: Ledger | None, report: Reporter
) -> None:
    """`ledger` is None if its setting is invalid. A cause is sent while it lasts, so a lost ping loses none."""
    configuration, mode = services.configuration, services.request.mode
    # A copy: the journal keeps only this cycle's own causes, or each cycle would keep the other failing for ever.
    causes, incident_counts = list(report.causes), None
    with _record_error(causes):
        causes.extend(_find_machine_causes(ledger, configuration.directories.values(), report))
    for other_mode in text.CYCLE_NAMES.keys() - {mode}:
        with _record_error(causes):
            causes.extend(_find_cycle_causes(ledger, other_mode) if ledger else ())
    # A bucket that did not answer the cycle would delay the alert by three more timeouts.
    if not configuration.errors and text.BUCKET_UNREACHABLE not in causes:
        with _record_error(causes):
            incident_counts = _count_incidents(services.bucket, causes)
    machine, causes = identity.get_machine_name(), list(dict.fromkeys(causes))
    body = text.describe_heartbeat(machine, mode, report.summary, causes, incident_counts)
    if failure := send_heartbeat(url, body, endpoint="fail" if causes else "", tls_context=tls_context):
        report.emit_message(Severity.WARNING, Subject.MONITOR, failure)


def list_last_run_causes(entries: Iterable[JournalEntry]) -> list[str]:
    """Why a cycle's last run failed, or [] if it did not. `entries` are that cycle's, newest first."""
    unfinished_count, skipped_process_ids = 0, set()
    for entry in entries:
        if entry.event_type == JournalEventType.END:
            # Format 2 stored no causes.
            return (entry.causes or [text.EXIT_CODE.format(exit_code=entry.exit_code)]) if entry.exit_code else []
        if entry.event_type == JournalEventType.SKIPPED:
            skipped_process_ids.add(entry.process_id)
        elif entry.event_type == JournalEventType.START and entry.process_id not in skipped_process_ids:
            unfinished_count += 1
            # The newest run with no end may still be running. An earlier one was killed.
            if unfinished_count > 1:
                return [text.INTERRUPTED]
    return []


@contextlib.contextmanager
def _record_error(causes: list[str]) -> Iterator[None]:
    """A source that cannot be read is a cause too, and hides no other."""
    try:
        yield
    except (AgentError, OSError) as error:
        causes.append(text.describe_error_class(error))


def _find_machine_causes(ledger: Ledger | None, directories: Iterable[Path], report: Reporter) -> Iterator[str]:
    if ledger and (block := CircuitBreaker(ledger.breaker, report).state.block):
        yield from (text.BLOCKED, text.describe_block(block.kind, block.reason))
    if ledger and ledger.waiting.read_pauses():
        yield text.PAUSED
    if any(files.get_free_bytes(directory) < MIN_FREE_BYTES for directory in directories):
        yield text.LOW_DISK


def _find_cycle_causes(ledger: Ledger, mode: str) -> Iterator[str]:
    """A cycle with no recent entry at all is not scheduled on this machine."""
    if last_entry := next(ledger.journal.read_recent_entries(mode), None):
        cycle = text.CYCLE_NAMES[mode]
        if (age := clock.get_now() - last_entry.timestamp) > MAX_CYCLE_AGE:
            yield text.CYCLE_SILENT.format(cycle=cycle, age=format_duration(age))
        for cause in list_last_run_causes(ledger.journal.read_recent_entries(mode)):
            yield text.CYCLE_FAILED.format(cycle=cycle, cause=cause)


def _count_incidents(bucket: Bucket, causes: list[str]) -> collections.Counter[str]:
    """Count the open incidents by kind, and add the bucket's causes to `causes`."""
    open_states = [state for state in bucket.incidents.list_incidents() if state.is_open]
    if not all(state.is_acknowledged for state in open_states):
        causes.append(text.UNACKNOWLEDGED_INCIDENTS)
    if bucket.pauses.list_open_ids():
        causes.append(text.PAUSED)
    return collections.Counter(state.kind for state in open_states)
