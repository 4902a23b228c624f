"""SAÍDA, and the staging and withdrawn directories beside it."""

from pathlib import Path

from van_agent.domain.names import hash_text
from van_agent.system import clock, files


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
