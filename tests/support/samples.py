"""Invented file names in the backend's day-first format, and values that several test modules share."""

from datetime import UTC, datetime

from stcp_encenado.sandbox.samples import format_remessa_name, format_retorno_name

CREATED_AT = datetime(2026, 8, 18, 12, tzinfo=UTC)
# Remessas, then retornos. Each group is in key order.
A, B, C, D, E = (format_remessa_name(CREATED_AT, sequence) for sequence in range(1, 6))
X, Y, Z = (format_retorno_name(CREATED_AT, sequence) for sequence in range(1, 4))
# A remessa name that the harness's VAN_AGENT_NAME_PATTERN refuses.
INVALID_NAME = "OUTRO.TXT"
OPERATOR_REASON = "confirmado por telefone com a tesouraria"

# The (logDoCicloLido, correlacionado) pairs of a reception envelope.
CORRELATED, QUARANTINED, UNKNOWN_PROVENANCE = (True, True), (True, False), (False, False)

SHARED_PREFIX = "processados/_van-agent/"
CLAIM_PREFIX, INDEX_PREFIX = f"{SHARED_PREFIX}reservas/", f"{SHARED_PREFIX}conteudos/"
INCIDENT_PREFIX, DECISION_PREFIX = f"{SHARED_PREFIX}ocorrencias/", f"{SHARED_PREFIX}decisoes/"
PAUSE_PREFIX, FORMAT_MARKER_KEY = f"{SHARED_PREFIX}pausas/", f"{SHARED_PREFIX}formato-3"


def get_claim_key(name):
    return f"{CLAIM_PREFIX}{name}.json"


def format_go_envelope(name, status):
    """Return an outcome envelope in a JSON layout that the agent never writes, so that a rewrite is detectable."""
    return (
        f'{{"arquivo": "{name}", "executadoEm": "2026-08-18T11:00:00Z", "situacao": "{status}", '
        '"detalhe": "do agente antigo", "exitCode": 0, "logTransferencia": []}\n'
    ).encode()
