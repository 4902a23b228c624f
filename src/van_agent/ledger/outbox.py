"""Outbox entries: envelopes that are decided, and not yet published or followed up."""

import contextlib
import functools
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, Field, model_validator

from van_agent.domain.envelope import Envelope, ReceptionInfo, parse_envelope
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.record import Record
from van_agent.domain.storage import EnvelopeKind, classify_status_key
from van_agent.ledger.repository import HashedRepository, write_record
from van_agent.system import files


class OutboxEntry(Record):
    """The work that follows publication is derived from the envelope, so the Go agent's entries need no migration."""

    key: str = Field(alias="chave")
    body: str = Field(alias="corpo")
    name: str = Field(alias="arquivo")
    registered_at: AwareDatetime = Field(alias="registradoEm")
    # The queued object that the envelope is about, where known.
    etag: str | None = None
    sha256: str | None = None
    # The arrival directory that holds the retorno. The Go agent and format 1 left the file in ENTRADA.
    arrival: str | None = Field(default=None, alias="chegada")
    # Incidents to open besides those that the envelope implies. None for an outcome older than incidents.
    incidents: tuple[IncidentKind, ...] | None = Field(default=None, alias="ocorrencias")
    # The name's open holds, which its outcome closes.
    hold_ids: tuple[str, ...] | None = Field(default=None, alias="suspensoes")
    # For a `revisao`: BACKUP has a copy with `sha256`, which the claim must record.
    is_in_backup: bool | None = Field(default=None, alias="noBackup")

    @property
    def kind(self) -> EnvelopeKind:
        return classify_status_key(self.key)

    @functools.cached_property
    def envelope(self) -> Envelope:
        return parse_envelope(self.body)

    def get_reception_info(self) -> ReceptionInfo:
        if not self.envelope.reception_info:
            raise ValueError(f"entry {self.key!r} is not about a retorno")
        return self.envelope.reception_info

    @model_validator(mode="after")
    def _check_body(self) -> Self:
        if (self.envelope.reception_info is not None) != (self.kind is EnvelopeKind.RECEPTION):
            raise ValueError("body and key are of different kinds")
        return self


class OutboxRepository(HashedRepository[OutboxEntry]):
    model_class = OutboxEntry

    def __init__(self, ledger_directory: Path) -> None:
        super().__init__(ledger_directory / "pendentes")

    def write_entry(self, entry: OutboxEntry) -> None:
        write_record(self.get_path(entry.key), entry)

    def delete_path(self, path: Path) -> None:
        files.delete_file(path)

    def list_paths_to_replay(self) -> list[Path]:
        """Every JSON file, whatever its name. Deletes what a kill left of entries that were never committed."""
        paths = [self._directory / name for name in files.list_file_names(self._directory, missing_ok=True)]
        for path in paths:
            if path.suffix == files.TEMPORARY_SUFFIX:
                with contextlib.suppress(OSError):
                    files.delete_file(path)
        return [path for path in paths if path.suffix == ".json"]
