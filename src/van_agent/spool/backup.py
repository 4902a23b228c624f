"""An index of the client's BACKUP directory, which may hold years of files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from datetime import datetime, timedelta
from pathlib import Path

from van_agent.domain import names
from van_agent.system import clock, files

# Trying every millisecond of one stamp costs about as much as listing this many entries.
_ENTRIES_PER_LOOKUP = 10_000


class BackupIndex:
    """Keeps only the copies of `tracked_names`, and the entries stamped since `recent_since`."""

    def __init__(self, directory: Path, tracked_names: Iterable[str], recent_since: datetime | None = None) -> None:
        self.directory = directory
        self._tracked_names = frozenset(map(names.fold_case, tracked_names))
        self._recent_stamp = clock.format_local_stamp(recent_since) if recent_since else None
        self._name_lengths = {len(name) for name in self._tracked_names}
        self._copies: dict[str, list[str]] = {}
        # The name, a separator and anything else. The client's stamp may change, so the bytes decide these.
        self._possible_copies: dict[str, list[str]] = {}
        self._indexed_entries: set[str] = set()
        self._entry_count = 0
        self._background_scan: Future[None] | None = None
        # Recent entries are sized, and then hashed, only when a content look-up needs it.
        self._unsized_entries: list[str] = []
        self._unhashed_entries: dict[int, list[str]] = {}
        self._entries_by_sha256: dict[str, list[str]] = {}

    def start_background_scan(self, executor: Executor) -> None:
        """While the client runs, scan a large directory, so that `refresh_index` may not have to afterwards."""
        if self._entry_count > _ENTRIES_PER_LOOKUP:
            self._background_scan = executor.submit(self._scan_directory)

    def refresh_index(self, logged_stamps: Mapping[str, str] | None = None) -> None:
        """`logged_stamps` has, for every name that was sent since the background scan began, when its send ended.

        The log only suggests where to look: a copy counts if it exists, and is absent only if a scan lacks it.
        """
        scan, self._background_scan = self._background_scan, None
        if scan and not scan.exception() and logged_stamps:
            is_lookup_faster = self._entry_count > _ENTRIES_PER_LOOKUP * len(logged_stamps)
            if is_lookup_faster and all(self._look_up_copy(*item) for item in logged_stamps.items()):
                return
        self._scan_directory()

    def get_copies(self, name: str) -> Sequence[str]:
        return tuple(self._copies.get(names.fold_case(name), ()))

    def get_possible_copies(self, name: str) -> Sequence[str]:
        return self._possible_copies.get(names.fold_case(name), ())

    def find_verified_copy(self, name: str, sha256: str) -> Path | None:
        entry_names = (*self.get_copies(name), *self.get_possible_copies(name))
        paths = (self.directory / entry_name for entry_name in entry_names)
        return next((path for path in paths if files.compute_sha256(path) == sha256), None)

    def find_names_with_content(self, size: int, sha256: str, since: datetime) -> list[str]:
        """The original names of the entries that have this content and are stamped at `since` or later."""
        while self._unsized_entries:
            if status := files.stat_or_none(self.directory / self._unsized_entries[-1]):
                self._unhashed_entries.setdefault(status.st_size, []).append(self._unsized_entries[-1])
            self._unsized_entries.pop()
        while unhashed := self._unhashed_entries.get(size):
            if files.stat_or_none(path := self.directory / unhashed[-1]):
                self._entries_by_sha256.setdefault(files.compute_sha256(path), []).append(unhashed[-1])
            unhashed.pop()
        since_stamp = clock.format_local_stamp(since)
        entries = (entry_name.rpartition(".") for entry_name in self._entries_by_sha256.get(sha256, ()))
        return [name for name, _, stamp in entries if stamp >= since_stamp]

    def _scan_directory(self) -> None:
        prefix_length, recent_stamp, entry_count = min(self._name_lengths, default=0), self._recent_stamp, 0
        prefixes = {name[:prefix_length] for name in self._tracked_names}
        # The bank connection may wait for this loop, so only cheap tests run on every entry.
        for entry_count, entry in enumerate(files.scan_directory(self.directory), start=1):  # noqa: B007
            folded_name = entry.name.lower()
            # ":" sorts right after the digits.
            is_recent = recent_stamp and recent_stamp <= folded_name.rpartition(".")[2] < ":"
            if (is_recent or folded_name[:prefix_length] in prefixes) and not entry.is_dir():
                self._add_entry(entry.name)
        self._entry_count = entry_count

    def _add_entry(self, entry_name: str) -> None:
        if entry_name in self._indexed_entries:
            return
        self._indexed_entries.add(entry_name)
        folded_name, original_names = names.fold_case(entry_name), names.get_original_names(entry_name)
        for name in {folded_name[:length] for length in self._name_lengths} & self._tracked_names:
            if name in original_names:
                self._copies.setdefault(name, []).append(entry_name)
            elif not folded_name[len(name)].isalnum():
                self._possible_copies.setdefault(name, []).append(entry_name)
        is_stamped = len(original_names) > 1
        if is_stamped and self._recent_stamp and entry_name.rpartition(".")[2] >= self._recent_stamp:
            self._unsized_entries.append(entry_name)

    def _look_up_copy(self, name: str, stamp: str) -> bool:
        if not (logged_at := clock.parse_local_stamp(stamp)):
            return False
        for second in (stamp, clock.format_local_stamp(logged_at + timedelta(seconds=1))):
            for milliseconds in ("", *(f"{number:03}" for number in range(1000))):
                entry_name = f"{name}.{second}{milliseconds}"
                if files.stat_or_none(f"{self.directory}{os.sep}{entry_name}"):
                    self._add_entry(entry_name)
                    return True
        return False
