"""Incidents, pauses and format 2's decisions that are not yet in the bucket. They count from here until they are."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from van_agent.domain.events import CorruptRecordError
from van_agent.domain.incidents import (
    DECISIONS_PREFIX,
    DecisionKind,
    Hold,
    Incident,
    IncidentEvent,
    IncidentKind,
    OperatorDecision,
    build_decision,
)
from van_agent.domain.names import hash_text
from van_agent.ledger.repository import read_record, write_record
from van_agent.system import files

# Numbers in the bucket start at 1, so whatever comes from format 2 sorts first.
_FORMAT_2_NUMBER = "000000"


class _Format2Decision(OperatorDecision):
    closed_keys: tuple[str, ...] = Field(default=(), alias="encerra")
    acknowledged_keys: tuple[str, ...] = Field(default=(), alias="reconhece")
    covers_age: bool | None = Field(default=None, alias="cobreIdade")
    covered_names: tuple[str, ...] | None = Field(default=None, alias="cobreNomes")


@dataclasses.dataclass
class WaitingGroup:
    """The records about one name."""

    # By key under the shared prefix, in upload order: a closed incident must never be seen open.
    records: dict[str, Incident | OperatorDecision] = dataclasses.field(default_factory=dict)
    # In archiving order: an incident must not outlast the decision that closed it.
    paths: list[Path] = dataclasses.field(default_factory=list)
    open_holds: list[Incident] = dataclasses.field(default_factory=list)
    cancelled_name: str | None = None
    error: CorruptRecordError | OSError | None = None


class WaitingRecords:
    def __init__(self, ledger_directory: Path) -> None:
        self._directory = ledger_directory
        self._incidents_directory = ledger_directory / "ocorrencias"

    # Pauses

    def read_pauses(self) -> dict[str, tuple[Path, OperatorDecision]]:
        """By ID. A file is a pause whatever it contains. Never cached, since `pausar` takes no lock."""
        pauses = {}
        for path in (self._directory / "pausa.json", *_list_record_paths(self._directory / "pausas")):
            if status := files.stat_or_none(path):
                pause = _read_pause(path, datetime.fromtimestamp(max(0, int(status.st_mtime)), UTC))
                is_format_2 = path.parent == self._directory
                pauses[hash_text(f"{pause.timestamp} {pause.reason}")[:32] if is_format_2 else path.stem] = path, pause
        return pauses

    def write_pause(self, pause_id: str, pause: OperatorDecision) -> None:
        write_record(self._directory / "pausas" / f"{pause_id}.json", pause)

    # Incidents and decisions

    def open_incident(self, incident: Incident) -> bool:
        """Return False if this ledger already had it."""
        if files.stat_or_none(path := self.get_incident_path(incident)):
            return False
        write_record(path, incident)
        self.clear_cache()
        return not files.stat_or_none(self._get_archive_path(path))

    def get_incident_path(self, incident: Incident) -> Path:
        return self._incidents_directory / f"{hash_text(_get_local_key(incident))}.json"

    def archive_paths(self, paths: Iterable[Path]) -> None:
        """Move uploaded records to a directory that nothing lists."""
        for path in paths:
            target = self._get_archive_path(path)
            files.create_directory(target.parent)
            with contextlib.suppress(FileNotFoundError):
                files.rename_file(path, target, replace=True)
            if path.parent.parent == self._directory / "decisoes":
                with contextlib.suppress(OSError):  # It has more files.
                    files.delete_empty_directory(path.parent)
        self.clear_cache()

    def _get_archive_path(self, path: Path) -> Path:
        return self._directory / "transferidos" / path.relative_to(self._directory)

    def clear_cache(self) -> None:
        vars(self).pop("groups", None)

    @functools.cached_property
    def groups(self) -> dict[str, WaitingGroup]:
        """By the hash of the name. An unreadable incident, whose name is unknown, is a group of its own."""
        groups: dict[str, WaitingGroup] = {}
        decisions: dict[str, dict[Path, _Format2Decision]] = {}
        incidents: dict[str, list[Incident]] = {}
        # Decisions first, the reverse of the archiving order, since another process may be archiving now.
        for entry in files.scan_directory(self._directory / "decisoes", missing_ok=True):
            group, decisions[entry.name] = groups.setdefault(entry.name, WaitingGroup()), {}
            for path in _list_record_paths(self._directory / "decisoes" / entry.name):
                try:
                    if decision := read_record(path, _Format2Decision):
                        decisions[entry.name][path] = decision
                except (CorruptRecordError, OSError) as error:
                    group.error = error
        for directory in (self._incidents_directory, self._incidents_directory / "encerradas"):
            for path in _list_record_paths(directory):
                try:
                    if incident := read_record(path, Incident):
                        incidents.setdefault(hash_text(incident.name), []).append(incident)
                        groups.setdefault(hash_text(incident.name), WaitingGroup()).paths.append(path)
                except (CorruptRecordError, OSError) as error:
                    groups[path.name] = WaitingGroup(error=error)
        for name_hash, group in groups.items():
            _add_decisions(group, name_hash, decisions.get(name_hash, {}))
            for incident in incidents.get(name_hash, ()):
                _add_incident(group, incident, list(decisions.get(name_hash, {}).values()))
        return groups


def _list_record_paths(directory: Path) -> list[Path]:
    return [directory / name for name in files.list_file_names(directory, missing_ok=True) if name.endswith(".json")]


def _read_pause(path: Path, modified: datetime) -> OperatorDecision:
    with contextlib.suppress(CorruptRecordError, OSError):
        if pause := read_record(path, OperatorDecision):
            return pause
    return build_decision(DecisionKind.PAUSE, None, "?").replace_fields(timestamp=modified, user="?")


def _get_local_key(incident: Incident) -> str:
    return f"{incident.kind}:{incident.name}:{incident.occurrence}"


def _add_decisions(group: WaitingGroup, name_hash: str, decisions: dict[Path, _Format2Decision]) -> None:
    """A release, or a cancellation that ended a hold, also becomes a closed hold."""
    reasons_by_sha256: dict[str | None, Hold] = {}
    for path, decision in decisions.items():
        group.paths.append(path)
        group.records[f"{DECISIONS_PREFIX}{name_hash}/{_FORMAT_2_NUMBER}-{path.stem}"] = decision
        is_cancellation = decision.kind is DecisionKind.CANCEL
        if is_cancellation:
            group.cancelled_name = decision.name
        if decision.name and (decision.kind is DecisionKind.RELEASE or (is_cancellation and decision.closed_keys)):
            # In format 2, the releases of one content added up.
            covered = Hold(bool(decision.covers_age), decision.covered_names or ())
            reasons = reasons_by_sha256[decision.sha256] = reasons_by_sha256.get(decision.sha256, Hold()).merge_reasons(
                covered
            )
            hold_id = f"{_FORMAT_2_NUMBER}-a{path.stem}"
            hold = Incident(
                kind=IncidentKind.HOLD, name=decision.name, occurrence=hold_id, timestamp=decision.timestamp
            )
            group.records[hold.build_key(IncidentEvent.CLOSED)] = decision
            group.records[hold.build_key()] = hold.replace_hold(reasons)


def _add_incident(group: WaitingGroup, incident: Incident, decisions: Sequence[_Format2Decision]) -> None:
    local_key = _get_local_key(incident)
    closure = next((decision for decision in decisions if local_key in decision.closed_keys), None)
    acknowledgement = next((decision for decision in decisions if local_key in decision.acknowledged_keys), None)
    if incident.kind is IncidentKind.HOLD:
        if closure:
            return
        if incident.is_too_old is None:  # From format 2. Its ID sorts after those of the closed holds.
            incident = incident.replace_fields(occurrence=f"{_FORMAT_2_NUMBER}-b{incident.occurrence}", is_too_old=True)
        group.open_holds.append(incident)
    for event, decision in ((IncidentEvent.CLOSED, closure), (IncidentEvent.ACKNOWLEDGED, acknowledgement)):
        if decision:
            group.records[incident.build_key(event)] = decision
    group.records[incident.build_key()] = incident
