"""Finds retornos that were logged, or seen earlier, and are now neither waiting nor stored."""

from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from van_agent.cycle.reporter import Reporter
from van_agent.domain import names
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.log_line import LogLine
from van_agent.domain.provenance import LogCheckpoint
from van_agent.ledger.incidents import IncidentRepository
from van_agent.ledger.retornos import RetornoRepository
from van_agent.messages import reception as text
from van_agent.spool.inbound import InboundSpool
from van_agent.system import clock, files

# How long before its end line the client may have last written a file.
_WRITE_TOLERANCE = timedelta(minutes=1)


class MissingRetornoDetector:
    """Its methods raise if an incident cannot be written, so that the evidence for it is not discarded."""

    def __init__(
        self, spool: InboundSpool, retornos: RetornoRepository, incidents: IncidentRepository, reporter: Reporter
    ) -> None:
        self._spool, self._retornos, self._incidents, self._reporter = spool, retornos, incidents, reporter

    def check_logged_files(
        self, unmatched_lines: Iterable[LogLine], previous: LogCheckpoint, *, is_after_run: bool
    ) -> None:
        """Before the run, a line may be of a file that the Go agent archived, or that a restored ledger forgot."""
        lines = list(unmatched_lines)
        archived = self._spool.list_archived_copies(line.file_name for line in lines if not is_after_run)
        for line in lines:
            paths = archived.get(names.fold_case(line.file_name), ())
            if not any(
                _matches_receipt(path, line) and not self._predates_checkpoint(path, previous) for path in paths
            ):
                self._report_missing(line.file_name, line.stamp)

    def check_seen_file(self, name: str, sha256: str | None, occurrence: str) -> None:
        if sha256 and self._retornos.find_stored_key(sha256):
            return
        archived_paths = self._spool.list_archived_copies([name])[names.fold_case(name)]
        if not any(sha256 in (None, files.compute_sha256(path)) for path in archived_paths):
            self._report_missing(name, occurrence)

    def _predates_checkpoint(self, path: Path, checkpoint: LogCheckpoint) -> bool:
        """If so, its own line was read before, and a line after `checkpoint` is about a later file of that name."""
        record = self._retornos.read_record(files.compute_sha256(path))
        return bool(record and checkpoint.last_arrival_at and record.registered_at <= checkpoint.last_arrival_at)

    def _report_missing(self, name: str, occurrence: str) -> None:
        self._reporter.emit_message(Severity.ERROR, name, text.MISSING_RETORNO)
        self._incidents.open_incident(IncidentKind.MISSING_RETORNO, name, occurrence)


def _matches_receipt(path: Path, line: LogLine) -> bool:
    status, logged_at = files.stat_or_none(path), clock.parse_local_stamp(line.stamp)
    if not (status and logged_at):
        return False
    return line.size in (None, 0, status.st_size) and status.st_mtime >= (logged_at - _WRITE_TOLERANCE).timestamp()
