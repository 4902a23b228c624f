"""Reads the client's transfer log: one file a day, shared by all profiles."""

import fnmatch
import hashlib
import io
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from van_agent.domain import names
from van_agent.domain.log_line import PROFILE_FIELD, LogLine, decode_line, normalize_name
from van_agent.system import clock, files

_MAX_LINE_BYTES = 4096
_FINGERPRINT_BYTES = 1024
_MAX_PROFILES = 10
# Over 200 days of idle connections, at one every five minutes.
_MAX_HISTORY_BYTES = 64 * 1024 * 1024
# An older file is identified by its size alone, so that years of logs need not be opened.
_RECENT_FILE_AGE = timedelta(days=2)
# A line that is filtered out by less than this may be a new one, written while the clock was set back.
_MAX_CLOCK_STEP = timedelta(hours=2)


class LogOffsets(NamedTuple):
    """How far each log file had been written at `timestamp`."""

    offsets: Mapping[str, int]
    fingerprints: Mapping[str, str]
    timestamp: datetime


class LogReadResult(NamedTuple):
    end: LogOffsets
    # False if a file shrank, was replaced or disappeared, so that lines may have been lost.
    is_continuous: bool
    # The profiles of the new lines that are not ours.
    other_profiles: Set[str]


class TransferLog:
    def __init__(self, *, directory: Path, glob: str, profile: str) -> None:
        self.directory, self.glob, self.profile = directory, glob, profile
        self._logged_profile = normalize_name(profile)[: PROFILE_FIELD.stop - PROFILE_FIELD.start].rstrip()

    def list_file_names(self) -> list[str]:
        return [entry.name for entry in self._scan_files()]

    def get_end_offsets(self) -> LogOffsets:
        now, offsets, fingerprints = clock.get_now(), {}, {}
        recent_since = (now - _RECENT_FILE_AGE).timestamp()
        for entry in self._scan_files():
            if (status := entry.stat()).st_mtime < recent_since:
                offsets[entry.name] = status.st_size
                continue
            # On Windows, the size in a listing lags behind a file that is still open.
            with files.open_for_read(self.directory / entry.name) as source:
                offsets[entry.name] = source.seek(0, os.SEEK_END)
                fingerprints[entry.name] = _compute_fingerprint(source, offsets[entry.name])
        return LogOffsets(offsets, fingerprints, now)

    def read_lines(self, start: LogOffsets, on_line: Callable[[LogLine], None]) -> LogReadResult:
        """Pass to `on_line` each line of our profile that was appended after `start`.

        Local time can step back, so stamps filter only a file that is new or replaced, whose offset means nothing.
        """
        current = self.get_end_offsets()
        offsets, fingerprints = dict(current.offsets), dict(current.fingerprints)
        earliest_stamp = clock.get_earliest_local_stamp(start.timestamp, current.timestamp)
        ambiguous_stamp = clock.get_earliest_local_stamp(start.timestamp - _MAX_CLOCK_STEP, current.timestamp)
        if current.timestamp < start.timestamp:  # The clock did step back, and new lines precede both readings.
            earliest_stamp = clock.format_local_stamp(current.timestamp - _MAX_CLOCK_STEP)
        is_continuous = start.fingerprints.keys() <= offsets.keys()
        other_profiles: set[str] = set()
        for name, size in current.offsets.items():
            offset, fingerprint = start.offsets.get(name), start.fingerprints.get(name)
            if size == offset and (not fingerprint or fingerprints.get(name, fingerprint) == fingerprint):
                continue
            with files.open_for_read(self.directory / name) as source:
                is_trusted = offset is not None and offset <= size
                if offset and is_trusted and fingerprint:
                    is_trusted = _compute_fingerprint(source, offset) == fingerprint
                is_continuous &= is_trusted or offset is None
                source.seek(offset if offset and is_trusted else 0)
                while data := source.readline(_MAX_LINE_BYTES):
                    line = decode_line(data)
                    if not self.is_own_profile(line):
                        if (is_trusted or line.stamp >= earliest_stamp) and len(other_profiles) < _MAX_PROFILES:
                            other_profiles.add(line.profile)
                        continue
                    # A log is only appended to, so whatever follows a new line is new too.
                    is_trusted = is_trusted or line.stamp >= earliest_stamp
                    if is_trusted or not line.stamp:
                        on_line(line)
                    elif line.stamp >= ambiguous_stamp:
                        is_continuous = False
                offsets[name] = source.tell()
                fingerprints[name] = _compute_fingerprint(source, offsets[name])
        return LogReadResult(LogOffsets(offsets, fingerprints, current.timestamp), is_continuous, other_profiles - {""})

    def get_offsets_before(self, timestamp: datetime) -> LogOffsets:
        """Offsets from which `read_lines` finds every line stamped since `timestamp`, and skips the older files."""
        statuses = ((entry.name, entry.stat()) for entry in self._scan_files())
        offsets = {name: status.st_size for name, status in statuses if status.st_mtime < timestamp.timestamp()}
        return LogOffsets(offsets, {}, timestamp)

    def search_lines(
        self, *file_names: str, modified_since: datetime | None = None, matches_case: bool = False
    ) -> Iterator[LogLine]:
        """Every line of our profile about any of `file_names`. Names that start alike share one search."""
        # Only ASCII letters can be compared as bytes without case, so the search is for the longest ASCII run.
        runs = sorted((max(re.split(r"[^ -~]", name[:100]), key=len), normalize_name(name)) for name in file_names)
        for _, group in itertools.groupby(runs, key=lambda run: run[0][:4]):
            substrings, log_names = map(set, zip(*group, strict=True))
            prefix = min(substrings)
            while not max(substrings).startswith(prefix):
                prefix = prefix[:-1]
            for entry in self._scan_files():
                if not modified_since or entry.stat().st_mtime >= modified_since.timestamp():
                    for data in files.search_lines(
                        self.directory / entry.name, prefix.encode(), matches_case=matches_case
                    ):
                        if self.is_own_profile(line := decode_line(data + b"\n")) and line.normalized_names & log_names:
                            yield line

    def read_newest_lines(self, pattern: bytes = b"") -> Iterator[LogLine]:
        """Every profile's lines that start with the regex `pattern`, newest first, up to _MAX_HISTORY_BYTES back."""
        is_selected, remaining_bytes = re.compile(pattern).match, _MAX_HISTORY_BYTES
        # A file that is not named by its date, such as a renamed copy, is not the newest.
        for entry in sorted(self._scan_files(), key=lambda entry: (entry.name[:8].isdigit(), entry.name), reverse=True):
            for data in files.read_lines_backward(self.directory / entry.name):
                if is_selected(data):
                    yield decode_line(data)
                if (remaining_bytes := remaining_bytes - len(data)) <= 0:
                    return

    def is_own_profile(self, line: LogLine) -> bool:
        """A send line that lost its profile counts as ours: it can only turn `falha` into `revisao`."""
        if len(line.raw) < PROFILE_FIELD.stop or not line.profile:
            return line.is_send and self._logged_profile.startswith(names.fold_case(line.profile))
        return line.operation is not None and names.fold_case(line.profile) == self._logged_profile

    def _scan_files(self) -> list[os.DirEntry[str]]:
        entries = {entry.name: entry for entry in files.scan_directory(self.directory) if entry.is_file()}
        return [entries[name] for name in sorted(fnmatch.filter(entries, self.glob))]


def _compute_fingerprint(source: io.BufferedReader, offset: int) -> str:
    start = source.seek(max(0, offset - _FINGERPRINT_BYTES))
    return hashlib.sha256(source.read(offset - start)).hexdigest()[:32]
