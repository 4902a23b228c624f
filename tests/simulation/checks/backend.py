"""A model of how the backend reads `status/`, and of which remessas the contract calls valid."""

import json
import re

from tests.simulation.s3 import CLAIM_PREFIX


def get_outcome_envelope(environment, name):
    stored = environment.s3.objects.get(f"status/{name}.json")
    return json.loads(stored.data) if stored else None


def get_outcome(environment, name):
    envelope = get_outcome_envelope(environment, name)
    return envelope and envelope["situacao"]


def list_duplicate_envelopes(environment, name):
    return [json.loads(data) for data in environment.s3.get_contents(f"status/{name}.duplicado-").values()]


def list_reception_envelopes(environment):
    """In key order, which is the order in which the backend applies them."""
    return [json.loads(data) for data in environment.s3.get_contents("status/recepcao-").values()]


def is_quarantined(envelope):
    return envelope["recepcao"]["logDoCicloLido"] and not envelope["recepcao"]["correlacionado"]


def is_cancellation(envelope):
    return envelope["detalhe"].startswith("[cancelada]")


def has_claimed_cancellation(environment, name):
    claim = environment.s3.objects.get(f"{CLAIM_PREFIX}{name}.json")
    return bool(claim) and is_cancellation_claim(claim.data)


def is_cancellation_claim(data):
    envelope_text = json.loads(data)["envelope"]
    return bool(envelope_text) and is_cancellation(json.loads(envelope_text))


def is_valid_remessa(environment, name):
    """Whether admission must accept it."""
    oracle = environment.oracle
    matches_pattern = "/" not in name and re.fullmatch(environment.configuration.name_pattern, name)
    return bool(matches_pattern and oracle.queued_versions[name][0].data and not follows_similar_name(oracle, name))


def follows_similar_name(oracle, name):
    """Whether a name that differs only by case or by a BACKUP timestamp entered SAÍDA first, and left a trace."""
    return next((item.name for item in _list_similar_sends(oracle, name)), name) != name


def list_other_similar_sends(oracle, name):
    return [item for item in _list_similar_sends(oracle, name) if item.name != name]


def _list_similar_sends(oracle, name):
    """The deposits and the deliveries, manual ones included, oldest first."""
    sends = (
        item for item in (*oracle.deposits, *oracle.deliveries) if _normalize_name(item.name) == _normalize_name(name)
    )
    return sorted(sends, key=lambda item: item.sequence)


def strip_timestamp(name):
    return re.sub(r"\.\d{14}$", "", name)


def _normalize_name(name):
    return strip_timestamp(name).lower()
