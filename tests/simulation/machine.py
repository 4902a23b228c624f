"""One installation: its directories, its clock, and what the oracle knows about its ledger."""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import itertools
import json
import os
import re
import shutil
from datetime import timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from stcp_encenado.sandbox.installation import Installation
from tests.simulation.disk import Disk
from tests.simulation.faults import FaultType, Resource
from tests.simulation.oracle import WaitingIncident

TIME_ZONE = timezone(timedelta(hours=-3))
# Makes a record invalid JSON, and keeps its previous bytes for the repair, also in a snapshot.
_CORRUPTION_PREFIX = b"corrupt:"
_RECORD_NAME = re.compile(r"[0-9a-f]{64}\.")
_BACKUP_STAMP = re.compile(r"[-.]\d{14,18}$")


class LogLine(NamedTuple):
    operation: str
    result: int
    name: str


class Snapshot(NamedTuple):
    """A disk image. `files` maps a relative path to its bytes and modification time, or to None for a directory."""

    files: dict
    ledger_history: list
    pending_arrivals: list
    inbound_arrivals: dict


class Machine(Installation):
    def __init__(self, root_directory, *, get_time, on_rename, on_overwrite, has_second_volume, is_bucket_only):
        """An operator's computer `is_bucket_only`, and has none of the directories."""
        super().__init__(root_directory)
        self.is_bucket_only, self.staging_directory = is_bucket_only, self.withdrawn_directory.with_name("preparo")
        if not is_bucket_only:
            self.create_directories()
        self.host_name = root_directory.name
        self._get_true_time, self._file_counter = get_time, itertools.count()
        self._clock_offset = timedelta()
        # The latest time that the clock showed before it was set back.
        self._clock_peak = None
        self.classify_path = functools.cache(self._classify_path)
        self.disk = Disk(
            classify_path=self.classify_path,
            on_rename=on_rename,
            on_overwrite=on_overwrite,
            second_volume=str(self.archive_directory) if has_second_volume else None,
        )
        # The processes that have used the ledger now on this disk, in starting order.
        self.ledger_history = []
        # The arrivals that no reception has yet been able to finish.
        self.pending_arrivals = []
        # The retornos handled while the log was unreadable, since the last reception with no fault.
        self.unread_names = set()
        # The arrivals that are still in ENTRADA, by name.
        self.inbound_arrivals = {}
        # What SAÍDA held in the snapshot that this machine was cloned from.
        self.cloned_outbound_names = []
        self.has_outdated_checkpoint = self.is_client_running = False

    def get_time(self):
        return (self._get_true_time() + self._clock_offset).astimezone(TIME_ZONE)

    def set_clock_back(self, duration):
        self._clock_peak = max(self.get_time(), self._clock_peak or self.get_time())
        self._clock_offset -= duration

    def is_time_repeated(self, local_time):
        """Whether the clock had already passed `local_time` when it was set back."""
        return self._clock_peak is not None and local_time <= self._clock_peak

    def set_modification_time(self, path):
        """Real modification times would make a history differ between two runs."""
        nanoseconds = int(self.get_time().timestamp()) * 10**9 + next(self._file_counter) * 1000
        os.utime(path, ns=(nanoseconds, nanoseconds))

    def get_record_path(self, name):
        return self.ledger_directory / f"{hashlib.sha256(name.encode()).hexdigest()}.json"

    def has_corrupt_record(self, name):
        path = self.get_record_path(name)
        return path.exists() and path.read_bytes().startswith(_CORRUPTION_PREFIX)

    def corrupt_record(self, name):
        if not self.has_corrupt_record(name):
            self.ledger_directory.mkdir(exist_ok=True)
            path = self.get_record_path(name)
            path.write_bytes(_CORRUPTION_PREFIX + (path.read_bytes() if path.exists() else b""))

    def repair_record(self, name):
        if self.has_corrupt_record(name):
            path = self.get_record_path(name)
            if data := path.read_bytes().removeprefix(_CORRUPTION_PREFIX):
                path.write_bytes(data)
            else:
                path.unlink()

    def list_backed_up_names(self):
        return [_BACKUP_STAMP.sub("", entry) for entry in list_file_names(self.backup_directory)]

    def read_backup_copies(self):
        """The original name and the bytes of each file in BACKUP."""
        return [(_BACKUP_STAMP.sub("", entry), data) for entry, data in read_files(self.backup_directory).items()]

    def list_outbound_names(self):
        return list_file_names(self.outbound_directory)

    def list_running_processes(self):
        return [process for process in self.ledger_history if not process.has_ended]

    def list_unfinished_names(self):
        """The remessas that have an open intent or an outbox entry."""
        names = set()
        for directory in (self.ledger_directory, self.ledger_directory / "pendentes"):
            for path in directory.glob("?" * 64 + ".json"):
                with contextlib.suppress(ValueError):
                    record = json.loads(path.read_bytes().removeprefix(_CORRUPTION_PREFIX))
                    if record.get("estado") != "done":
                        names.add(record["arquivo"])
        return names

    def list_waiting_incidents(self):
        directory = self.ledger_directory / "ocorrencias"
        paths = [directory / name for name in list_file_names(directory) if name.endswith(".json")]
        records = (json.loads(path.read_bytes()) for path in paths)
        return [WaitingIncident(record["tipo"], record["arquivo"], record.get("instancia", "")) for record in records]

    def has_waiting_pause(self):
        return any(name.endswith(".json") for name in list_file_names(self.ledger_directory / "pausas"))

    def has_checkpoint(self):
        return (self.ledger_directory / "marcador.json").exists()

    def is_log_new(self, log_line):
        """Whether the day's log file that has `log_line` is absent from the checkpoint."""
        checkpoint_path = self.ledger_directory / "marcador.json"
        return checkpoint_path.exists() and log_line[:8] + b".log.txt" not in checkpoint_path.read_bytes()

    def read_log(self):
        return b"".join(path.read_bytes() for path in sorted(self.log_directory.glob("*.log.txt")))

    def take_snapshot(self, sequence):
        files = {}
        for directory, directory_names, file_names in os.walk(self.root_directory):
            directory_names[:] = sorted(set(directory_names) - {self.mailbox_directory.name, "RESTART"})
            relative_directory = Path(directory).relative_to(self.root_directory)
            files[relative_directory] = None
            for path in (Path(directory, name) for name in file_names):
                # The lock file is empty, and Windows denies reading it while it is locked.
                status = path.stat()
                files[relative_directory / path.name] = path.read_bytes() if status.st_size else b"", status.st_mtime_ns
        history = [
            process if process.has_ended else _copy_as_killed(process, sequence) for process in self.ledger_history
        ]
        return Snapshot(files, history, list(self.pending_arrivals), dict(self.inbound_arrivals))

    def restore_disk(self, snapshot):
        self._restore_directory(snapshot, self.root_directory)
        self.pending_arrivals, self.inbound_arrivals = list(snapshot.pending_arrivals), dict(snapshot.inbound_arrivals)
        self.cloned_outbound_names = self.list_outbound_names()

    def restore_ledger(self, snapshot):
        self._restore_directory(snapshot, self.ledger_directory)
        self.has_outdated_checkpoint = True

    def _restore_directory(self, snapshot, directory):
        for relative_path, content in snapshot.files.items():
            if not (path := self.root_directory / relative_path).is_relative_to(directory):
                continue
            if content is None:
                path.mkdir(exist_ok=True)
            else:
                path.write_bytes(content[0])
                os.utime(path, ns=(content[1], content[1]))
        self.ledger_history = list(snapshot.ledger_history)

    def delete_ledger(self):
        shutil.rmtree(self.ledger_directory, ignore_errors=True)
        self.ledger_history = []

    def _classify_path(self, path):
        match str(path).removeprefix(str(self.root_directory)).split(os.sep)[1:]:
            case ["registro", "pendentes", *_]:
                return Resource.OUTBOX
            case ["registro", name] if _RECORD_NAME.match(name):
                return Resource.RECORD
            case ["registro", *_] | []:
                return Resource.LEDGER
            case ["cliente", "Log" | "CLCP.ERR.TXT", *_]:
                return Resource.LOG
            case ["cliente", "SAIDA", *_] | ["cliente", "van-agent", "preparo" | "retidos", *_]:
                return Resource.OUTBOUND
            case _:
                return Resource.INBOUND


def _copy_as_killed(process, sequence):
    """In a snapshot, a running process is one that was killed at that instant."""
    faults = copy.copy(process.faults)
    faults.injected_types = faults.injected_types | {FaultType.KILL}
    lists = {"client_runs": list(process.client_runs), "bucket_writes": list(process.bucket_writes)}
    return dataclasses.replace(process, faults=faults, end_sequence=sequence, **lists)


def parse_log_line(text):
    """By the offsets in docs/client.md."""
    return LogLine(text[14:18], int(text[80:86].strip() or 0), text[98:354].strip().rpartition("\\")[2])


def list_file_names(directory):
    try:
        with os.scandir(directory) as entries:
            return sorted(entry.name for entry in entries if entry.is_file())
    except FileNotFoundError:
        return []


def read_files(directory):
    return {name: (directory / name).read_bytes() for name in list_file_names(directory)}
