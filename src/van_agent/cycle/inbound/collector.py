"""Moves files from ENTRADA, where the client may overwrite them, to arrival directories."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from van_agent.cycle.inbound.manifests import ManifestRepository
from van_agent.cycle.inbound.missing import MissingRetornoDetector
from van_agent.cycle.inbound.provenance import LogWindow, ProvenanceTracker
from van_agent.cycle.reporter import Reporter
from van_agent.domain.client_run import ClientRun
from van_agent.domain.errors import CorruptRecordError
from van_agent.domain.provenance import ArrivalManifest, LogCheckpoint, Provenance
from van_agent.ledger.outbox import OutboxEntry
from van_agent.messages import reception as text
from van_agent.messages.common import Subject
from van_agent.spool.inbound import ArrivalDirectory, InboundListing, InboundSpool
from van_agent.system import clock, files

# Bounds the memory that a manifest and its uploads take, and shares one directory sync among that many files.
MAX_FILES_PER_ARRIVAL = 250
_MAX_STAMP_LEAD = timedelta(minutes=1)

type Move = tuple[ArrivalDirectory, Collection[str]]


class CollectionResult(NamedTuple):
    moved_count: int
    failure_count: int
    # The files that are still in ENTRADA.
    remaining_names: frozenset[str]


@dataclasses.dataclass(eq=False, repr=False)
class InboundCollector:
    spool: InboundSpool
    tracker: ProvenanceTracker
    manifests: ManifestRepository
    missing: MissingRetornoDetector
    reporter: Reporter

    def load_checkpoint(self) -> None:
        self.tracker.load_checkpoint()
        for arrival in self.spool.list_arrivals():
            with self.reporter.isolate_errors(Subject.ARRIVALS):
                if manifest := arrival.read_manifest():
                    self.tracker.adopt_checkpoint(manifest.checkpoint)

    def collect_files(self, open_entries: Collection[OutboxEntry], run: ClientRun | None = None) -> CollectionResult:
        """`run` is the one that has just ended, if any."""
        # Read the log. ENTRADA is listed before and after, since a manual run may be adding files right now.
        previous, names_before = self.tracker.checkpoint, self.spool.list_inbound_files().names
        window, checkpoint = self.tracker.read_window(names_before, run.started_at if run else None)
        inbound = self.spool.list_inbound_files()
        window.discard_matched_names(inbound.names)

        # Report what was logged or seen, and is not there.
        known_files = previous.waiting_files if previous else {}
        if previous:
            unmatched_lines = window.list_unmatched_receipts(inbound.names)
            self.missing.check_logged_files(unmatched_lines, previous, is_after_run=bool(run))
        for name, known in known_files.items():
            if not inbound.may_hold_content(name, known.sha256):
                self.missing.check_seen_file(name, known.sha256, known.sha256 or "")
        moves = list(self._resume_arrivals(inbound, window))

        # Write the manifests, then the checkpoint, and only then rename the files.
        skipped_names = {*_list_awaited_names(open_entries, inbound), *(name for _, names in moves for name in names)}
        new_names = [
            name
            for name in inbound.names
            if name not in skipped_names and (name in names_before or window.get_provenance(name).lines)
        ]
        timestamp, exit_code = _choose_timestamp(checkpoint), run.process.exit_code if run else None
        if checkpoint and new_names:
            checkpoint = checkpoint.replace_fields(last_arrival_at=timestamp)
        for index, chunk in enumerate(itertools.batched(new_names, MAX_FILES_PER_ARRIVAL, strict=False), start=1):
            entries = {name: _describe_file(name, inbound, window, known_files, exit_code) for name in chunk}
            arrival = self.spool.build_arrival(timestamp, index)
            manifest = ArrivalManifest(files=entries, checkpoint=checkpoint if chunk[-1] == new_names[-1] else None)
            arrival.write_manifest(manifest)
            self.tracker.adopt_checkpoint(manifest.checkpoint)
            moves.append((arrival, chunk))
        if checkpoint:
            self.tracker.save_checkpoint(checkpoint)
        return self._move_files(moves, inbound)

    def _resume_arrivals(self, inbound: InboundListing, window: LogWindow) -> Iterator[Move]:
        """The renames that earlier collections left undone."""
        for arrival in self.spool.list_arrivals():
            try:
                if names := self.manifests.reconcile_manifest(arrival, inbound, window):
                    yield arrival, names
            except (CorruptRecordError, OSError) as error:
                self.reporter.emit_error(Subject.ARRIVALS, error)
                window.is_conclusive = False  # The lines of a file in ENTRADA may be in that manifest.

    def _move_files(self, moves: Iterable[Move], inbound: InboundListing) -> CollectionResult:
        remaining_names, attempt_count = set(inbound.names), 0
        for arrival, names in moves:
            files.create_directory(arrival.path)
            for name in filter(remaining_names.__contains__, names):
                attempt_count += 1
                with self.reporter.isolate_errors(name, text.STAYS_IN_INBOUND):
                    files.rename_file(inbound.get_path(name), arrival.path / name, sync=False)
                    remaining_names.remove(name)
            files.sync_directory(arrival.path)
        moved_count = len(inbound.names) - len(remaining_names)
        return CollectionResult(moved_count, attempt_count - moved_count, frozenset(remaining_names))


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
