"""ENTRADA, the arrival directories beside it, and the archive."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from van_agent.domain import names
from van_agent.domain.provenance import ArrivalManifest
from van_agent.ledger.repository import read_record, write_record
from van_agent.system import clock, files, identity

_SURROGATE = re.compile("[\ud800-\udfff]")
_ARRIVAL_NAME = re.compile(r"(\d{8}T\d{6}Z-\d+-[0-9a-f]+)(\.json)?", re.ASCII)


def get_arrivals_directory(inbound_directory: Path) -> Path:
    """Beside ENTRADA, so that a file leaves it by one atomic rename."""
    return inbound_directory.parent / "van-agent" / "chegadas"


class ArrivalDirectory:
    """Received files that are out of the client's reach and not yet archived. The manifest is beside the directory."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self._manifest_path = path.with_suffix(".json")

    @property
    def timestamp(self) -> datetime:
        """Keys and envelopes take their time from here, so that a retry is identical."""
        return clock.parse_stamp(self.name.partition("-")[0])

    def list_file_names(self) -> list[str]:
        return files.list_file_names(self.path, missing_ok=True)

    def read_manifest(self) -> ArrivalManifest:
        return read_record(self._manifest_path, ArrivalManifest) or ArrivalManifest(files={})

    def write_manifest(self, manifest: ArrivalManifest) -> None:
        write_record(self._manifest_path, manifest)

    def delete_directory(self) -> None:
        files.delete_empty_directory(self.path)
        files.delete_file(self._manifest_path)


class InboundListing:
    """The files in ENTRADA at one time, by the names that their keys and envelopes will have."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._entry_names = {_convert_to_unicode(entry): entry for entry in files.list_file_names(directory)}
        self.names = self._entry_names.keys()

    def get_path(self, name: str) -> Path:
        return self._directory / self._entry_names.get(name, name)

    def hash_file(self, name: str) -> str | None:
        """Return None if the file is absent or unreadable, which its rename or upload will report."""
        with contextlib.suppress(OSError):
            return files.compute_sha256(self.get_path(name))
        return None

    def may_hold_content(self, name: str, sha256: str | None) -> bool:
        """Whether `name` is here, and not known to have other bytes than `sha256`."""
        return name in self.names and (sha256 is None or self.hash_file(name) in (None, sha256))


class InboundSpool:
    def __init__(self, inbound_directory: Path, archive_directory: Path) -> None:
        self.inbound_directory, self.archive_directory = inbound_directory, archive_directory
        self.arrivals_directory = get_arrivals_directory(inbound_directory)

    def list_inbound_files(self) -> InboundListing:
        return InboundListing(self.inbound_directory)

    def list_arrivals(self) -> list[ArrivalDirectory]:
        """Oldest first."""
        entries = files.scan_directory(self.arrivals_directory, missing_ok=True)
        arrival_names = {match[1] for entry in entries if (match := _ARRIVAL_NAME.fullmatch(entry.name))}
        return [self.get_arrival(name) for name in sorted(arrival_names)]

    def list_waiting_files(self) -> Iterator[tuple[str, Path]]:
        """The name and path of every received file that is not yet archived."""
        inbound = self.list_inbound_files()
        yield from ((name, inbound.get_path(name)) for name in inbound.names)
        for arrival in self.list_arrivals():
            yield from ((name, arrival.path / name) for name in arrival.list_file_names())

    def get_arrival(self, name: str) -> ArrivalDirectory:
        return ArrivalDirectory(self.arrivals_directory / name)

    def build_arrival(self, timestamp: datetime, index: int) -> ArrivalDirectory:
        return self.get_arrival(f"{clock.format_stamp(timestamp)}-{index:05}-{identity.generate_token()[-8:]}")

    def archive_file(self, source: Path, name: str, timestamp: datetime) -> None:
        """Never over another file, and an identical one is not kept twice. Durable only after `sync_archive`."""
        files.create_directory(self.archive_directory)
        for target_name in itertools.chain([name], names.generate_stamped_names(name, "recebido", timestamp)):
            target = self.archive_directory / target_name
            if not files.stat_or_none(target):
                with contextlib.suppress(FileExistsError):  # Another thread took it for a file of the same name.
                    files.move_file(source, target, sync=False)
                    return
            if target.is_file() and files.compute_sha256(target) == files.compute_sha256(source):
                self.sync_archive()
                files.delete_file(source)
                return

    def sync_archive(self) -> None:
        files.sync_directory(self.archive_directory)

    def list_archived_copies(self, tracked_names: Iterable[str]) -> dict[str, list[Path]]:
        """The archived files of each name, by its case-folded form."""
        copies: dict[str, list[Path]] = {names.fold_case(name): [] for name in tracked_names}
        for entry in files.scan_directory(self.archive_directory, missing_ok=True) if copies else ():
            name = names.strip_agent_suffix(entry.name) if entry.name.endswith("Z") else entry.name
            for key in {names.fold_case(name), names.fold_case(entry.name)} & copies.keys():
                copies[key].append(self.archive_directory / entry.name)
        return copies


def _convert_to_unicode(entry_name: str) -> str:
    """A name that is not valid Unicode fits in no key or envelope, so it is decoded as the log would be."""
    if not _SURROGATE.search(entry_name):
        return entry_name
    return names.truncate_name(os.fsencode(entry_name).decode("cp1252", "replace"), names.MAX_SEGMENT_BYTES)
