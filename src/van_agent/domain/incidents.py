"""Incidents and the operator's decisions: their records, and what opens and closes each kind."""

import enum
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic import AwareDatetime, Field

from van_agent.domain.envelope import Envelope, TransferStatus
from van_agent.domain.log_line import parse_line
from van_agent.domain.names import fold_case, hash_text
from van_agent.domain.outcome import LoggedSend, classify_send_lines, count_send_starts
from van_agent.domain.record import Record
from van_agent.system import clock, identity

INCIDENTS_PREFIX, DECISIONS_PREFIX, PAUSES_PREFIX = "ocorrencias/", "decisoes/", "pausas/"


class IncidentKind(enum.StrEnum):
    REVIEW = "revisao"
    FAILURE = "falha"
    CONTRADICTED_FAILURE = "falha-contestada"
    HOLD = "suspensao"
    DUPLICATE = "duplicata"
    UNUSABLE_KEY = "nome-inutilizavel"
    ORPHAN = "orfao"
    INTERRUPTED_SEND = "envio-interrompido"
    REPEATED_SEND = "envio-repetido"
    ALTERED_SEND = "envio-alterado"
    UNREQUESTED_SEND = "envio-nao-pedido"
    SENT_OBJECT_CHANGED = "objeto-trocado"
    QUARANTINED_RETORNO = "quarentena"
    MISSING_RETORNO = "retorno-ausente"
    REFUSED_RETORNO = "retorno-recusado"
    NO_RETORNO = "sem-retorno"


class Resolution(enum.StrEnum):
    SENT = "enviado"
    NOT_SENT = "nao-enviado"
    ACKNOWLEDGED = "ciente"


class Hold(NamedTuple):
    """The reasons for which a remessa is held."""

    is_too_old: bool = False
    same_content_names: tuple[str, ...] = ()

    def merge_reasons(self, other: Hold) -> Hold:
        known_names = set(map(fold_case, self.same_content_names))
        new_names = (name for name in other.same_content_names if fold_case(name) not in known_names)
        return Hold(self.is_too_old or other.is_too_old, (*self.same_content_names, *dict.fromkeys(new_names)))

    @property
    def is_active(self) -> bool:
        return self.is_too_old or bool(self.same_content_names)


class IncidentEvent(enum.StrEnum):
    """The suffix of each object that an incident or a pause may have."""

    OPENED = "aberta"
    ACKNOWLEDGED = "ciente"
    CLOSED = "encerrada"


class Incident(Record):
    kind: IncidentKind = Field(alias="tipo")
    name: str = Field(alias="arquivo")
    # Tells apart incidents of one kind and name. A replay computes the same value. A hold has its ID here.
    occurrence: str = Field(default="", alias="instancia")
    timestamp: AwareDatetime = Field(alias="abertaEm")
    detail: str = Field(default="", alias="detalhe")
    # A hold's reasons, which format 2 did not store.
    is_too_old: bool | None = Field(default=None, alias="porIdade")
    same_content_names: tuple[str, ...] | None = Field(default=None, alias="mesmoConteudo")
    # How long a release of this hold lasts, for a computer that lacks the agent's settings.
    release_seconds: int | None = Field(default=None, alias="prazoDaLiberacao")

    @property
    def id(self) -> str:
        return self.occurrence if self.kind is IncidentKind.HOLD else hash_text(self.occurrence)[:16]

    @property
    def hold(self) -> Hold:
        return Hold(bool(self.is_too_old), self.same_content_names or ())

    def replace_hold(self, hold: Hold) -> Incident:
        return self.replace_fields(is_too_old=hold.is_too_old, same_content_names=hold.same_content_names)

    def build_key(self, event: IncidentEvent = IncidentEvent.OPENED) -> str:
        return build_incident_key(hash_text(self.name), self.kind, self.id, event)


class IncidentState(NamedTuple):
    """What a listing shows of an incident. Its times are the bucket's."""

    name_hash: str
    kind: IncidentKind
    id: str
    opened_at: datetime
    is_acknowledged: bool = False
    closed_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self.closed_at is None

    @property
    def is_open_hold(self) -> bool:
        return self.is_open and self.kind is IncidentKind.HOLD

    def build_key(self, event: IncidentEvent) -> str:
        return build_incident_key(self.name_hash, self.kind, self.id, event)


class DecisionKind(enum.StrEnum):
    PAUSE = "pausar"
    RESUME = "retomar"
    CANCEL = "cancelar"
    RELEASE = "liberar"
    RESOLVE = "resolver"
    # Not a person's: it closes the hold of a name that has a claim or an outcome.
    OUTCOME = "desfecho"


class OperatorDecision(Record):
    kind: DecisionKind = Field(alias="decisao")
    # None for a decision about the whole queue.
    name: str | None = Field(default=None, alias="arquivo")
    reason: str = Field(default="", alias="motivo")
    timestamp: AwareDatetime = Field(alias="horario")
    user: str = Field(alias="usuario")
    machine: str = Field(alias="maquina")
    resolution: Resolution | None = Field(default=None, alias="resultado")
    # The result only closed incidents, and must not pass for the bank's answer about a later outcome.
    lacks_outcome: bool | None = Field(default=None, alias="semDesfecho")
    # The bytes that a release covers.
    sha256: str | None = None

    def to_event_data(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude_defaults=True)


def build_incident_key(name_hash: str, kind: IncidentKind, incident_id: str, event: IncidentEvent) -> str:
    """Under the shared prefix, as are the keys of decisions."""
    return f"{INCIDENTS_PREFIX}{name_hash}/{kind}.{incident_id}.{event}"


def build_incident(kind: IncidentKind, name: str, occurrence: str = "", detail: str = "") -> Incident:
    return Incident(kind=kind, name=name, occurrence=occurrence, timestamp=clock.get_now(), detail=detail)


def build_decision(kind: DecisionKind, name: str | None, reason: str = "") -> OperatorDecision:
    user, machine = identity.get_user_name(), identity.get_machine_name()
    return OperatorDecision(kind=kind, name=name, reason=reason, timestamp=clock.get_now(), user=user, machine=machine)


def find_last_answer(decisions: Sequence[OperatorDecision]) -> Resolution | None:
    """What a person last heard from the bank. `decisions` are oldest first."""
    results = (decision.resolution for decision in reversed(decisions) if not decision.lacks_outcome)
    return next((result for result in results if result in (Resolution.SENT, Resolution.NOT_SENT)), None)


def is_closed_by(kind: IncidentKind, resolution: Resolution, *, is_queued: bool = True) -> bool:
    is_answer = resolution is not Resolution.ACKNOWLEDGED
    if kind is IncidentKind.HOLD:
        return not (is_answer or is_queued)
    return is_answer or kind is not IncidentKind.REVIEW


def get_outcome_incidents(outcome: Envelope) -> list[IncidentKind]:
    """The incidents that follow from a remessa's published outcome alone."""
    kinds = []
    if outcome.status is TransferStatus.REVIEW:
        kinds.append(IncidentKind.REVIEW)
    if outcome.status is TransferStatus.FAILED and not outcome.is_cancellation:
        kinds.append(IncidentKind.FAILURE)
    if count_send_starts(map(parse_line, outcome.log_lines)) > 1:
        kinds.append(IncidentKind.REPEATED_SEND)
    return kinds


def is_contradicted_by_log(failure: Envelope) -> bool:
    return classify_send_lines(map(parse_line, failure.log_lines)) in (LoggedSend.SUCCEEDED, LoggedSend.INCONCLUSIVE)
