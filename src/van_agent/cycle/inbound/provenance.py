"""Reads the receive lines since the log checkpoint. Each line is read once, so it cannot correlate a later file."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from van_agent.cycle.reporter import Reporter
from van_agent.domain import names
from van_agent.domain.envelope import MAX_LOG_LINES
from van_agent.domain.events import CorruptRecordError, Message, Severity
from van_agent.domain.log_line import LogLine, Operation, normalize_name, parse_line
from van_agent.domain.provenance import LogCheckpoint, Provenance, drop_refused_receptions
from van_agent.ledger.ledger import CheckpointRepository
from van_agent.messages import reception as text
from van_agent.messages.common import CHECK_LOG_SETTINGS, Subject, describe_log_files
from van_agent.stcp.log import LogOffsets, TransferLog
from van_agent.system import clock

# How far back lines count when there is no checkpoint.
_INITIAL_WINDOW = timedelta(hours=24)
# A truncated name this long is not the prefix of another file's name by chance.
_DISTINCTIVE_LENGTH = 100


class LogWindow:
    """The receive lines between two checkpoints."""

    def __init__(self, unread_names: Collection[str] = (), failed_lines: Collection[str] = ()) -> None:
        # False if a genuine file may have no line here.
        self.is_conclusive = True
        self._unread_names = frozenset(unread_names)
        # Each line without its final padding, which is two thirds of it, and its length with it.
        self._lines_by_prefix: dict[str, list[tuple[str, int]]] = {}
        self._non_ascii_names: set[str] = set()
        # By case-folded name.
        self.failed_lines: dict[str, list[str]] = {}
        for line in map(parse_line, failed_lines):
            self._track_failure(line)

    def _track_failure(self, line: LogLine) -> None:
        if line.is_failed_reception:
            self.failed_lines.setdefault(names.fold_case(line.file_name), []).append(line.raw)
        elif line.is_successful(Operation.RECEIVE_END):
            self.failed_lines.pop(names.fold_case(line.file_name), None)

    def add_line(self, line: LogLine) -> None:
        if not line.is_receive:
            return
        self._track_failure(line)
        if not line.file_name or (line.is_truncated and len(line.file_name) < _DISTINCTIVE_LENGTH):
            self.is_conclusive = False
        name = names.fold_case(line.file_name)
        if line.operation == Operation.RECEIVE_START:
            name = names.strip_client_stamp(name)
        if "?" in name or not name.isascii():
            self._non_ascii_names.add(name)
        self._lines_by_prefix.setdefault(name[:_DISTINCTIVE_LENGTH], []).append((line.raw.rstrip(" "), len(line.raw)))

    def discard_matched_names(self, present_names: Collection[str]) -> None:
        """What remains shows whether the log encodes accents in a way that the agent cannot match."""
        self._non_ascii_names.difference_update(map(normalize_name, present_names))

    def get_provenance(self, name: str) -> Provenance:
        normalized = normalize_name(name)
        if normalized in self._unread_names:
            return Provenance(was_log_read=False)
        if lines := drop_refused_receptions(line for line in self._get_lines(normalized) if _is_about_file(line, name)):
            was_log_read = self.is_conclusive or lines[-1].operation == Operation.RECEIVE_END
            return Provenance(lines=[line.raw for line in lines[-MAX_LOG_LINES:]], was_log_read=was_log_read)
        would_be_logged = self.is_conclusive and (name.isascii() or not self._non_ascii_names)
        return Provenance(was_log_read=False, awaits_run=would_be_logged)

    def list_unmatched_receipts(self, present_names: Collection[str]) -> Iterator[LogLine]:
        """The successful end lines whose file is not present: it is gone, or a later one overwrote it."""
        present = set(map(normalize_name, present_names))
        has_non_ascii_file = not all(name.isascii() for name in present)
        for prefix, raw_lines in self._lines_by_prefix.items():
            if prefix in present and len(raw_lines) == 1:
                continue
            matched_names = set()
            for line in reversed(self._get_lines(prefix)):
                name = names.fold_case(line.file_name)
                if not (line.is_successful(Operation.RECEIVE_END) and line.is_parseable) or name in self._unread_names:
                    continue
                if name in present and name not in matched_names:
                    matched_names.add(name)
                elif name in present or name.isascii() or not has_non_ascii_file:
                    yield line

    def _get_lines(self, normalized_name: str) -> list[LogLine]:
        stored_lines = self._lines_by_prefix.get(normalized_name[:_DISTINCTIVE_LENGTH], ())
        return [parse_line(content.ljust(length)) for content, length in stored_lines]


class ProvenanceTracker:
    def __init__(self, log: TransferLog, checkpoints: CheckpointRepository, reporter: Reporter) -> None:
        self._log, self._checkpoints, self._reporter = log, checkpoints, reporter
        # The newest checkpoint that is on disk, in the ledger or in a manifest.
        self.checkpoint: LogCheckpoint | None = None
        self._ledger_checkpoint: LogCheckpoint | None = None

    @property
    def is_ledger_current(self) -> bool:
        return self.checkpoint is not None and self._ledger_checkpoint is self.checkpoint

    def load_checkpoint(self) -> None:
        try:
            self.checkpoint = self._ledger_checkpoint = self._checkpoints.read_checkpoint()
        except CorruptRecordError as error:
            message = text.CORRUPT_CHECKPOINT.fill_template(error=error)
            self._reporter.emit_message(Severity.ERROR, Subject.CHECKPOINT, message)

    def adopt_checkpoint(self, checkpoint: LogCheckpoint | None) -> None:
        """Take the copy in a manifest, if it is newer."""
        if checkpoint and (not self.checkpoint or checkpoint.sequence > self.checkpoint.sequence):
            self.checkpoint = checkpoint

    def read_window(
        self, waiting_names: Collection[str], run_started_at: datetime | None
    ) -> tuple[LogWindow, LogCheckpoint | None]:
        """Return the lines since the checkpoint, and the checkpoint after them, which is not yet saved."""
        previous = self.checkpoint
        window = LogWindow(previous.unread_names, previous.failed_lines) if previous else LogWindow()
        sequence, last_arrival_at = (previous.sequence + 1, previous.last_arrival_at) if previous else (1, None)
        try:
            if previous:
                # The run's own lines count even if the clock stepped back after the checkpoint.
                timestamp = min(previous.timestamp, run_started_at or previous.timestamp)
                start = LogOffsets(previous.offsets, previous.fingerprints, timestamp)
            else:
                start = self._log.get_offsets_before(clock.get_now() - _INITIAL_WINDOW)
            end, is_continuous, _ = self._log.read_lines(start, window.add_line)
        except OSError as error:
            self._reporter.emit_error(Subject.LOG, error)
            unread_names = sorted({*(previous.unread_names if previous else ()), *map(normalize_name, waiting_names)})
            changes = {"unread_names": unread_names, "sequence": sequence, "waiting_files": {}}
            return LogWindow(unread_names), previous.replace_fields(**changes) if previous else None
        window.is_conclusive &= is_continuous and previous is not None
        checkpoint = LogCheckpoint(
            offsets=dict(end.offsets),
            fingerprints=dict(end.fingerprints),
            timestamp=end.timestamp,
            sequence=sequence,
            last_arrival_at=last_arrival_at,
            failed_lines=[line for lines in window.failed_lines.values() for line in lines],
        )
        return window, checkpoint

    def save_checkpoint(self, checkpoint: LogCheckpoint) -> None:
        """A failure is reported. It stops the client, but not the uploads."""
        try:
            self._checkpoints.write_checkpoint(checkpoint)
            self.checkpoint = self._ledger_checkpoint = checkpoint
        except OSError as error:
            self._reporter.emit_error(Subject.CHECKPOINT, error)

    def warn_if_log_is_missing(self) -> None:
        if self.checkpoint and not self.checkpoint.offsets:
            message = Message(describe_log_files([], self._log.glob, self._log.directory), CHECK_LOG_SETTINGS)
            self._reporter.emit_message(Severity.WARNING, Subject.LOG, message)


def _is_about_file(line: LogLine, name: str) -> bool:
    """A long path loses its end in the log: part of the name, or only of the stamp after it."""
    expected, logged = normalize_name(name) + ".", names.fold_case(line.file_name)
    return line.matches_name(name) or (
        line.is_truncated and (expected.startswith(logged) or logged.startswith(expected))
    )
