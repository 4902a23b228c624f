"""Moves files from ENTRADA, where the client may overwrite them, to arrival directories, and finds the missing ones.

A manifest is written before its files are renamed, and loses an entry after the file is archived. An entry whose
file is not in the directory is therefore still in ENTRADA, or archived, or missing.
"""

import itertools
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.inbound.provenance import LogWindow, ProvenanceTracker
from van_agent.cycle.reporter import Reporter
from van_agent.domain import names
from van_agent.domain.client_run import ClientRun
from van_agent.domain.events import CorruptRecordError, Severity
from van_agent.domain.incidents import IncidentKind, build_incident
from van_agent.domain.log_line import LogLine
from van_agent.domain.provenance import ArrivalManifest, LogCheckpoint, Provenance
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import alerts
from van_agent.messages import reception as text
from van_agent.messages.common import Subject
from van_agent.spool.inbound import ArrivalDirectory, InboundListing, InboundSpool
from van_agent.stcp.log import TransferLog
from van_agent.system import clock, files

# Bounds the memory that a manifest and its uploads take, and shares one directory sync among that many files.
MAX_FILES_PER_ARRIVAL = 250
_MAX_STAMP_LEAD = timedelta(minutes=1)
# How long before its end line the client may have last written a file.
_WRITE_TOLERANCE = timedelta(minutes=1)

type Move = tuple[ArrivalDirectory, Collection[str]]


class CollectionResult(NamedTuple):
    moved_count: int
    failure_count: int
    # The files that are still in ENTRADA.
    remaining_names: frozenset[str]


class InboundCollector:
    def __init__(
        self, ledger: Ledger, bucket: Bucket, inbound: InboundSpool, log: TransferLog, reporter: Reporter
    ) -> None:
        self._spool, self._retornos = inbound, ledger.retornos
        self._incidents, self._reporter = bucket.incidents, reporter
        self.tracker = ProvenanceTracker(log, ledger.checkpoint, reporter)

    def load_checkpoint(self) -> None:
        self.tracker.load_checkpoint()
        for arrival in self._spool.list_arrivals():
            with self._reporter.isolate_errors(Subject.ARRIVALS):
                self.tracker.adopt_checkpoint(arrival.read_manifest().checkpoint)

    def collect_files(self, open_entries: Collection[OutboxEntry], run: ClientRun | None = None) -> CollectionResult:
        """`run` is the one that has just ended, if any."""
        # Read the log. ENTRADA is listed before and after, since a manual run may be adding files right now.
        previous, names_before = self.tracker.checkpoint, self._spool.list_inbound_files().names
        window, checkpoint = self.tracker.read_window(names_before, run.started_at if run else None)
        inbound = self._spool.list_inbound_files()
        window.discard_matched_names(inbound.names)

        # Report what was logged or seen, and is not there.
        known_files = previous.waiting_files if previous else {}
        if previous:
            unmatched_lines = list(window.list_unmatched_receipts(inbound.names))
            self._check_logged_files(unmatched_lines, previous, is_after_run=bool(run))
        for name, known in known_files.items():
            if not inbound.may_hold_content(name, known.sha256):
                self._check_seen_file(name, known.sha256, known.sha256 or "")
        moves = list(self._resume_arrivals(inbound, window))

        # Write the manifests, then the checkpoint, and only then rename the files.
        skipped_names = {*_list_awaited_names(open_entries, inbound), *(name for _, chunk in moves for name in chunk)}
        # A file that appeared while the log was being read waits for the next collection, unless it has its end line.
        new_names = [
            name
            for name in inbound.names
            if name not in skipped_names
            and (name in names_before or window.get_provenance(name).correlates_file(sys.maxsize))
        ]
        timestamp, exit_code = _choose_timestamp(checkpoint), run.process.exit_code if run else None
        if checkpoint and new_names:
            checkpoint = checkpoint.replace_fields(last_arrival_at=timestamp)
        for index, chunk in enumerate(itertools.batched(new_names, MAX_FILES_PER_ARRIVAL, strict=False), start=1):
            entries = {name: _describe_file(name, inbound, window, known_files, exit_code) for name in chunk}
            arrival = self._spool.build_arrival(timestamp, index)
            manifest = ArrivalManifest(files=entries, checkpoint=checkpoint if chunk[-1] == new_names[-1] else None)
            arrival.write_manifest(manifest)
            self.tracker.adopt_checkpoint(manifest.checkpoint)
            moves.append((arrival, chunk))
        if checkpoint:
            self.tracker.save_checkpoint(checkpoint)
        return self._move_files(moves, inbound)

    def _resume_arrivals(self, inbound: InboundListing, window: LogWindow) -> Iterator[Move]:
        """The renames that earlier collections left undone."""
        for arrival in self._spool.list_arrivals():
            try:
                if unmoved_names := self._reconcile_manifest(arrival, inbound, window):
                    yield arrival, unmoved_names
            except (CorruptRecordError, OSError) as error:
                self._reporter.emit_error(Subject.ARRIVALS, error)
                window.is_conclusive = False  # The lines of a file in ENTRADA may be in that manifest.

    def _move_files(self, moves: Iterable[Move], inbound: InboundListing) -> CollectionResult:
        remaining_names, attempt_count = set(inbound.names), 0
        for arrival, file_names in moves:
            files.create_directory(arrival.path)
            for name in filter(remaining_names.__contains__, file_names):
                attempt_count += 1
                with self._reporter.isolate_errors(name, text.STAYS_IN_INBOUND):
                    files.rename_file(inbound.get_path(name), arrival.path / name, sync=False)
                    remaining_names.remove(name)
            files.sync_directory(arrival.path)
        moved_count = len(inbound.names) - len(remaining_names)
        return CollectionResult(moved_count, attempt_count - moved_count, frozenset(remaining_names))

    # Manifests

    def _reconcile_manifest(self, arrival: ArrivalDirectory, inbound: InboundListing, window: LogWindow) -> list[str]:
        """Return the names whose rename is still to be done, and remove the other entries that have no file."""
        entries = arrival.read_manifest().files
        unmoved_names, removed_names = [], []
        for name in sorted(entries.keys() - arrival.list_file_names()):
            if not inbound.may_hold_content(name, entries[name].sha256):
                self._check_seen_file(name, entries[name].sha256, arrival.name)
                removed_names.append(name)
            elif window.get_provenance(name).lines:  # The same bytes with new lines are a new arrival.
                removed_names.append(name)
            else:
                unmoved_names.append(name)
        if removed_names:
            self.remove_entries(arrival, removed_names)
        return unmoved_names

    def load_provenance(self, arrival: ArrivalDirectory, *, has_run_lines: bool) -> dict[str, Provenance]:
        """Record on disk, before any upload, whether the absence of a line counts against a file."""
        manifest = arrival.read_manifest()
        decided = {
            name: item.replace_fields(was_log_read=has_run_lines, awaits_run=False)
            for name, item in manifest.files.items()
            if item.awaits_run
        }
        if decided:
            arrival.write_manifest(manifest.replace_fields(files=manifest.files | decided))
        return manifest.files | decided

    def remove_entries(self, arrival: ArrivalDirectory, file_names: Iterable[str]) -> None:
        """Delete an empty arrival, unless its manifest has the only copy of the checkpoint."""
        manifest, removed_names = arrival.read_manifest(), set(file_names)
        entries = {name: item for name, item in manifest.files.items() if name not in removed_names}
        is_needed = entries or (manifest.checkpoint and not self.tracker.is_ledger_current)
        if not (is_needed or arrival.list_file_names()):
            arrival.delete_directory()
        elif len(entries) < len(manifest.files):
            arrival.write_manifest(manifest.replace_fields(files=entries))

    # Missing retornos. These raise if an incident cannot be written, so that its evidence is not discarded.

    def _check_logged_files(self, lines: Collection[LogLine], previous: LogCheckpoint, *, is_after_run: bool) -> None:
        """Before the run, a line may be of a file that the Go agent archived, or that a restored ledger forgot."""
        archived = self._spool.list_archived_copies(line.file_name for line in lines if not is_after_run)
        for line in lines:
            paths = archived.get(names.fold_case(line.file_name), ())
            copies = (path for path in paths if _matches_receipt(path, line))
            if all(self._predates_checkpoint(path, previous) for path in copies):
                self._report_missing(line.file_name, line.stamp)

    def _check_seen_file(self, name: str, sha256: str | None, occurrence: str) -> None:
        if sha256 and self._retornos.find_stored_key(sha256):
            return
        paths = self._spool.list_archived_copies([name])[names.fold_case(name)]
        # A collection that could not read this file's manifest has put it in another arrival.
        if sha256:
            paths += filter(files.stat_or_none, (arrival.path / name for arrival in self._spool.list_arrivals()))
        if not any(sha256 in (None, files.compute_sha256(path)) for path in paths):
            self._report_missing(name, occurrence)

    def _predates_checkpoint(self, path: Path, checkpoint: LogCheckpoint) -> bool:
        """If so, its own line was read before, and a line after `checkpoint` is about a later file of that name."""
        record = self._retornos.read_record(files.compute_sha256(path))
        return bool(record and checkpoint.last_arrival_at and record.registered_at <= checkpoint.last_arrival_at)

    def _report_missing(self, name: str, occurrence: str) -> None:
        self._reporter.emit_message(Severity.ERROR, name, text.MISSING_RETORNO, cause=alerts.MISSING_RETORNO)
        self._incidents.open_incident(build_incident(IncidentKind.MISSING_RETORNO, name, occurrence))


def _describe_file(
    name: str, inbound: InboundListing, window: LogWindow, known_files: Mapping[str, Provenance], exit_code: int | None
) -> Provenance:
    logged, known, sha256 = window.get_provenance(name), known_files.get(name), inbound.hash_file(name)
    if known and not logged.lines and inbound.may_hold_content(name, known.sha256):
        return known.replace_fields(sha256=sha256 or known.sha256)
    return logged.replace_fields(sha256=sha256, exit_code=exit_code)


def _list_awaited_names(open_entries: Iterable[OutboxEntry], inbound: InboundListing) -> Iterator[str]:
    """An entry older than arrival directories expects its file in ENTRADA. Its bytes are already in the bucket."""
    for entry in open_entries:
        info = entry.envelope.reception_info
        if info and not entry.arrival and inbound.hash_file(entry.name) == info.sha256:
            yield entry.name


def _choose_timestamp(checkpoint: LogCheckpoint | None) -> datetime:
    """Two collections never share a second, or the same file arriving in both would look like a retry."""
    now, last = clock.get_now(), checkpoint.last_arrival_at if checkpoint else None
    return last + timedelta(seconds=1) if last and now <= last < now + _MAX_STAMP_LEAD else now


def _matches_receipt(path: Path, line: LogLine) -> bool:
    status, logged_at = files.stat_or_none(path), clock.parse_local_stamp(line.stamp)
    if not (status and logged_at):
        return False
    return line.size in (None, 0, status.st_size) and status.st_mtime >= (logged_at - _WRITE_TOLERANCE).timestamp()
