"""The client's directories and log: SAÍDA and ours beside it, and where some names appear in them."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path

from van_agent.config.settings import AgentSettings
from van_agent.domain import names
from van_agent.domain.names import hash_text
from van_agent.domain.outcome import SpoolTraces
from van_agent.domain.storage import ObjectMetadata
from van_agent.spool.backup import BackupIndex
from van_agent.spool.inbound import InboundSpool
from van_agent.stcp.log import TransferLog
from van_agent.system import clock, files

# How long before an object was queued a manual send of its bytes still holds it.
_CONTENT_MEMORY = timedelta(days=30)


class OutboundSpool:
    def __init__(self, outbound_directory: Path) -> None:
        self.outbound_directory = outbound_directory
        # On the same volume, so that a file enters or leaves SAÍDA by one atomic rename.
        self.staging_directory = outbound_directory.parent / "van-agent" / "preparo"
        self.withdrawn_directory = outbound_directory.parent / "van-agent" / "retidos"

    def get_staged_path(self, name: str) -> Path:
        """Named by hash, since two queued names may differ only in case."""
        return self.staging_directory / (hash_text(name)[:32] + files.TEMPORARY_SUFFIX)

    def is_staged(self, name: str) -> bool:
        return files.stat_or_none(self.get_staged_path(name)) is not None

    def has_staged_content(self, name: str, sha256: str) -> bool:
        """An antivirus may remove or truncate a staged file."""
        return self.is_staged(name) and files.compute_sha256(self.get_staged_path(name)) == sha256

    def clear_staging(self) -> None:
        """Each staged file is a copy of an object that is still in the bucket."""
        for file_name in files.list_file_names(self.staging_directory, missing_ok=True):
            if file_name.endswith(files.TEMPORARY_SUFFIX):
                files.delete_file(self.staging_directory / file_name)

    def deposit_file(self, name: str) -> None:
        files.rename_file(self.get_staged_path(name), self.outbound_directory / name)

    def list_outbound_names(self) -> list[str]:
        """What an unfiltered run of the client would send."""
        return files.list_file_names(self.outbound_directory)

    def withdraw_file(self, name: str) -> bool:
        """Move a file out of the client's reach. Return False if it was not in SAÍDA."""
        source = self.outbound_directory / name
        if not files.stat_or_none(source):
            return False
        files.create_directory(self.withdrawn_directory)
        target, seconds = self.withdrawn_directory / name, clock.iterate_seconds(clock.get_now())
        while files.stat_or_none(target):
            target = self.withdrawn_directory / f"{name}.{clock.format_local_stamp(next(seconds))}"
        try:
            files.rename_file(source, target)
        except FileNotFoundError:
            if files.stat_or_none(source):
                raise
            return False  # A manual run of the client has just taken it.
        return True


class SpoolSnapshot:
    """The directories are listed on first use, and again only by `refresh_snapshot`. Not thread-safe."""

    def __init__(
        self,
        spool: OutboundSpool,
        backup_directory: Path,
        tracked_names: Iterable[str],
        recent_since: datetime | None = None,
    ) -> None:
        self._spool = spool
        self.backup = BackupIndex(backup_directory, tracked_names, recent_since)
        self._outbound: dict[str, list[str]] = {}
        self._withdrawn: dict[str, list[str]] = {}
        self._is_current = False

    def refresh_snapshot(self, logged_stamps: Mapping[str, str] | None = None) -> None:
        self._is_current = False
        # SAÍDA first, or a file that a manual run or a withdrawal moves just now would be seen nowhere.
        self._outbound = _group_entries(self._spool.list_outbound_names(), lambda name: [names.fold_case(name)])
        self.backup.refresh_index(logged_stamps)
        withdrawn_names = files.list_file_names(self._spool.withdrawn_directory, missing_ok=True)
        self._withdrawn = _group_entries(withdrawn_names, names.get_original_names)
        self._is_current = True

    def may_have_traces(self, name: str) -> bool:
        """Without the file's hash, a copy in BACKUP under an unknown stamp cannot be ruled out."""
        return any(self.get_traces(name)) or bool(self.backup.get_possible_copies(name))

    def find_same_content_names(self, queued: ObjectMetadata) -> list[str]:
        """The names under which BACKUP has these bytes. Call after `get_traces`, on a snapshot of the queue."""
        if not queued.sha256:
            return []
        return self.backup.find_names_with_content(queued.size, queued.sha256, queued.modified - _CONTENT_MEMORY)

    def get_traces(self, name: str, sha256: str | None = None) -> SpoolTraces:
        """With `sha256`, the copies in BACKUP are hashed, and one with these bytes counts under any stamp."""
        if not self._is_current:
            self.refresh_snapshot()
        key, copies = names.fold_case(name), self.backup.get_copies(name)
        traces = SpoolTraces(self._outbound.get(key, ()), copies, self._withdrawn.get(key, ()))
        if sha256 and (path := self.backup.find_verified_copy(name, sha256)):
            return traces._replace(backup=tuple(dict.fromkeys((path.name, *copies))), verified_copy=path.name)
        return traces


type SnapshotFactory = Callable[..., SpoolSnapshot]


class Spool:
    def __init__(self, settings: AgentSettings) -> None:
        self.backup_directory = settings.stcp_backup_dir
        self.outbound = OutboundSpool(settings.stcp_outbound_dir)
        inbound_directory, archive_directory = settings.stcp_inbound_dir, settings.stcp_received_dir
        # None where only transmission is configured.
        self.inbound = (
            InboundSpool(inbound_directory, archive_directory) if inbound_directory and archive_directory else None
        )
        self.log = TransferLog(
            directory=settings.stcp_log_dir, glob=settings.stcp_transfer_log_glob, profile=settings.stcp_profile
        )

    def take_snapshot(self, tracked_names: Iterable[str], recent_since: datetime | None = None) -> SpoolSnapshot:
        return SpoolSnapshot(self.outbound, self.backup_directory, tracked_names, recent_since)

    def take_queue_snapshot(self, listing: Mapping[str, ObjectMetadata]) -> SpoolSnapshot:
        """For admission, which also looks in BACKUP for each object's content."""
        oldest = min((item.modified for item in listing.values()), default=None)
        return self.take_snapshot(listing, oldest - _CONTENT_MEMORY if oldest else None)

    def scan_backup(self, name: str) -> BackupIndex:
        backup = BackupIndex(self.backup_directory, [name])
        backup.refresh_index()
        return backup


def _group_entries(entry_names: Iterable[str], get_keys: Callable[[str], Iterable[str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for entry_name in entry_names:
        for key in get_keys(entry_name):
            groups.setdefault(key, []).append(entry_name)
    return groups
