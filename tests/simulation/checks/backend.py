"""A model of how the backend reads `status/`, and of which remessas the contract calls valid."""

import json
import re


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


def is_valid_remessa(environment, name):
    """Whether admission must accept it. Names that differ by case or by a BACKUP timestamp are traces of each other."""
    versions = environment.oracle.queued_versions
    has_namesake = any(other != name and _normalize_name(other) == _normalize_name(name) for other in versions)
    matches_pattern = "/" not in name and re.fullmatch(environment.configuration.name_pattern, name)
    return bool(matches_pattern and versions[name][0].data and not has_namesake)


def _normalize_name(name):
    return re.sub(r"\.\d{14}$", "", name.lower())
