"""Guarantee 4, and guarantee 7 as it applies to retornos."""

import hashlib
from datetime import timedelta

from tests.simulation.checks import backend
from tests.simulation.machine import list_file_names, read_files
from tests.simulation.oracle import Exemption

# The agent could not know what it had already published, or another machine held the same file.
_REPEAT_EXEMPTIONS = {Exemption.SAME_NAME_DELETED, Exemption.STATE_LOST, Exemption.CLONED, Exemption.MACHINE_LOST}
# The evidence is gone, so the file may be quarantined.
_QUARANTINE_EXEMPTIONS = {Exemption.LOG_LINE_LOST, Exemption.LATER_RECEPTION_UNFINISHED}
# The provenance may be unknown.
_CORRELATION_EXEMPTIONS = {
    *_QUARANTINE_EXEMPTIONS,
    Exemption.OVERWROTE_DURING_CYCLE,
    Exemption.NEW_LOG_WITH_CLOCK_BEHIND,
    Exemption.LOG_UNREADABLE,
    Exemption.MANIFEST_UNREADABLE,
    Exemption.STATE_LOST,
}
# With no checkpoint, only this much of the log is read.
_INITIAL_LOG_WINDOW = timedelta(hours=23)
# The agent reads lines that it had read before, or that precede its first run.
_OLDER_LINE_EXEMPTIONS = {Exemption.NO_CHECKPOINT, Exemption.OUTDATED_CHECKPOINT, Exemption.STATE_LOST}
_LOSS_EXEMPTIONS = {Exemption.FILE_DESTROYED, Exemption.MACHINE_LOST}


def check_retornos_stored(environment):
    """Guarantee 4: every received file is in `retorno/`, byte for byte, with an envelope, and is archived."""
    objects, envelopes = environment.s3.get_contents("retorno/"), backend.list_reception_envelopes(environment)
    for envelope in envelopes:
        key, sha256 = envelope["recepcao"]["chave"], envelope["recepcao"]["sha256"]
        assert key in objects, f"{key} has an envelope, and does not exist"
        assert hashlib.sha256(objects[key]).hexdigest() == sha256, f"{key} differs from its envelope"
    for machine in environment.machines.values():
        assert not list_file_names(machine.inbound_directory), "a file is still in ENTRADA"

    described_keys = {envelope["recepcao"]["chave"] for envelope in envelopes}
    archives = {machine: read_files(machine.archive_directory).values() for machine in environment.machines.values()}
    for arrival in environment.oracle.arrivals:
        if not arrival.exemptions & _LOSS_EXEMPTIONS:
            keys = {key for key, data in objects.items() if data == arrival.data}
            assert keys, f"{arrival.name} ({arrival.data}) is not in retorno/"
            assert keys & described_keys, f"{arrival.name} ({arrival.data}) has no envelope"
            assert arrival.data in archives.get(arrival.machine, [arrival.data]), (
                f"{arrival.name} is not in the archive"
            )

    for key, data in objects.items():
        arrivals = _list_arrivals(environment, data)
        assert arrivals, f"{key} holds bytes that never arrived"
        if not any(arrival.exemptions & _REPEAT_EXEMPTIONS for arrival in arrivals):
            assert key in described_keys, f"{key} has no envelope"
            envelope_count = sum(objects[envelope["recepcao"]["chave"]] == data for envelope in envelopes)
            assert envelope_count <= len(arrivals), f"a retry of {key} has an envelope of its own"
            # Arrivals are retried in the order of their stamps, so an equal file may overtake an unconfirmed upload.
            is_reordered = any(Exemption.CLOCK_BEHIND in arrival.exemptions for arrival in arrivals)
            if len({id(arrival.ledger_history) for arrival in arrivals}) == 1 and not is_reordered:
                assert list(objects.values()).count(data) == 1, f"the content of {key} was stored twice"


def check_provenance(environment):
    """Guarantee 4: an envelope calls a file correlated only if the log shows that file's reception."""
    objects = environment.s3.get_contents("retorno/")
    for envelope in backend.list_reception_envelopes(environment):
        name, reception = envelope["arquivo"], envelope["recepcao"]
        same_content = _list_arrivals(environment, objects[reception["chave"]])
        arrivals = [arrival for arrival in same_content if arrival.name == name]
        assert arrivals, f"{name} has an envelope, and never arrived with those bytes"
        if reception["correlacionado"]:
            is_justified = any(arrival.log_line or _may_match_older_line(environment, arrival) for arrival in arrivals)
            assert is_justified, f"{name} is correlated, and no log line describes it"
        if reception.get("duplicado"):
            assert reception["correlacionado"], f"{name} is an uncorrelated duplicate, and has an envelope"
            may_repeat = len(same_content) > 1 or arrivals[0].exemptions & _REPEAT_EXEMPTIONS
            assert may_repeat, f"a retry of {name} became a duplicate"


def check_backend_correlation(environment):
    """Guarantee 7, under the backend's rule that the last envelope for an object wins."""
    objects, envelopes = environment.s3.get_contents("retorno/"), backend.list_reception_envelopes(environment)
    last_envelopes = {envelope["recepcao"]["chave"]: envelope for envelope in envelopes}
    for arrival in environment.oracle.arrivals:
        if not arrival.log_line or arrival.exemptions & _LOSS_EXEMPTIONS:
            continue
        same_content = _list_arrivals(environment, arrival.data)
        candidates = [envelope for key, envelope in last_envelopes.items() if objects[key] == arrival.data]
        has_uncorrelated_copy = any(
            not item.log_line or item.exemptions & _CORRELATION_EXEMPTIONS for item in same_content
        )
        is_on_two_ledgers = any(item.ledger_history is not arrival.ledger_history for item in same_content)
        if has_uncorrelated_copy and (Exemption.CLOCK_BEHIND in arrival.exemptions or is_on_two_ledgers):
            # Its key may sort before that of an earlier, uncorrelated envelope for the same object.
            candidates = [envelope for envelope in envelopes if objects[envelope["recepcao"]["chave"]] == arrival.data]
        is_old = environment.current_time - arrival.arrived_at > _INITIAL_LOG_WINDOW
        if not (
            arrival.exemptions & _CORRELATION_EXEMPTIONS or (is_old and Exemption.NO_CHECKPOINT in arrival.exemptions)
        ):
            is_correlated = any(envelope["recepcao"]["correlacionado"] for envelope in candidates)
            assert is_correlated, f"{arrival.name} ({arrival.data}) was logged, and its last envelope is uncorrelated"
        elif not arrival.exemptions & _QUARANTINE_EXEMPTIONS and all(item.log_line for item in same_content):
            assert not all(map(backend.is_quarantined, candidates)), f"{arrival.name} was logged, and is quarantined"


def _list_arrivals(environment, data):
    return [arrival for arrival in environment.oracle.arrivals if arrival.data == data]


def _may_match_older_line(environment, arrival):
    """With no checkpoint, or an outdated one, the line of an earlier file of the same name cannot be told apart."""
    if Exemption.REPLACED_LOGGED_FILE in arrival.exemptions:
        return True
    has_earlier_logged_file = any(
        other.name == arrival.name and other.log_line and other.sequence < arrival.sequence
        for other in (*environment.oracle.arrivals, *environment.oracle.former_arrivals)
    )
    return has_earlier_logged_file and bool(arrival.exemptions & _OLDER_LINE_EXEMPTIONS)
