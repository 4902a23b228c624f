"""Winning a claim. The rule numbers are those of docs/architecture.md; change none without a test of its race."""

import contextlib

from van_agent.bucket.shared_records import Claim, ClaimRepository
from van_agent.cycle.outbound.admission import Candidate
from van_agent.domain.envelope import Envelope
from van_agent.domain.events import AgentError, PreconditionFailedError
from van_agent.domain.outcome import SpoolTraces
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.repository import RemessaRepository
from van_agent.messages import transmission as text
from van_agent.system import clock, identity


class ClaimLostError(AgentError):
    """Another process changed the claim after admission read it."""

    def __init__(self) -> None:
        super().__init__(text.CLAIM_LOST)


def claim_for_send(claims: ClaimRepository, remessas: RemessaRepository, candidate: Candidate) -> str:
    """Rule 1: write the intent, then the claim, with one new token. Return the token, or raise ClaimLostError."""
    claim = _build_claim(candidate.name, candidate.queued)
    try:
        remessas.write_intent(candidate.name, candidate.get_queued(), claim.token)
        _write_claim(claims, claim, candidate)
    except AgentError, OSError:
        # If this fails too, the next cycle applies rule 4, or else takes the intent for an interrupted send.
        with contextlib.suppress(OSError):
            abandon_attempt(remessas, candidate.name, claim.token)
        raise
    return claim.token


def abandon_attempt(remessas: RemessaRepository, name: str, token: str) -> None:
    """Rule 3: only for a token of this process, under which the file provably never entered SAÍDA."""
    remessas.mark_token_unused(token)
    remessas.delete_intent(name)


def claim_for_outcome(
    claims: ClaimRepository,
    candidate: Candidate,
    envelope: Envelope,
    described: ObjectMetadata | None,
    *,
    traces: SpoolTraces | None = None,
) -> Claim:
    """Rules 2 and 5: make the claim carry `envelope`. Return it, or raise ClaimLostError.

    An existing claim keeps its token and its object. A new one describes the object `described`.
    """
    claim = candidate.claim or _build_claim(candidate.name, described)
    is_in_backup = traces is not None and traces.shows_send(claim.sha256)
    claim = Claim.model_validate({**claim.model_dump(), "envelope": envelope.text, "noBackup": is_in_backup})
    _write_claim(claims, claim, candidate)
    return claim


def _write_claim(claims: ClaimRepository, claim: Claim, candidate: Candidate) -> None:
    try:
        claims.write_claim(claim, candidate.stored_claim)
    except PreconditionFailedError:
        # The claim being ours means that the response to an earlier attempt was lost.
        stored = claims.read_claim(claim.name)
        if not stored or (stored.record.token, stored.record.envelope_text) != (claim.token, claim.envelope_text):
            raise ClaimLostError from None


def _build_claim(name: str, queued: ObjectMetadata | None) -> Claim:
    claim = Claim(
        name=name, token=identity.generate_token(), machine=identity.get_machine_name(), registered_at=clock.get_now()
    )
    return claim.replace_fields(sha256=queued.sha256, etag=queued.etag, queued_at=queued.modified) if queued else claim
