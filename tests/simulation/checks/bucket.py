"""Guarantee 5, and the rules for shared records that can be read from the sequence of writes to the bucket."""

import json
import math

from tests.simulation.s3 import CLAIM_PREFIX, FORMAT_MARKER_KEY, INDEX_PREFIX, SHARED_PREFIX


def check_no_data_loss(environment):
    """Guarantee 5: nothing is overwritten with other bytes, and only a move's verified source is deleted."""
    for write in environment.oracle.bucket_writes:
        key, name = write.key, write.key.removeprefix("saida/")
        if write.previous_data in (None, write.data) or (key.startswith(SHARED_PREFIX) and write.data is not None):
            continue
        assert key != name and write.data is None, f"{key} was overwritten or deleted"
        copies = (
            item for other, item in write.objects.items() if other.startswith((f"processados/{name}", f"falhas/{name}"))
        )
        assert any(copy.data == write.previous_data for copy in copies), f"{key} was deleted with no copy"
    assert not environment.oracle.destroyed_paths, f"the agent destroyed {environment.oracle.destroyed_paths}"


def check_shared_records_kept(environment):
    """Only a claim and a content index entry are ever written again, and the entry only grows at its end."""
    for write in environment.oracle.bucket_writes:
        if write.previous_data is None or not write.key.startswith(SHARED_PREFIX):
            continue
        assert write.data is not None, f"{write.key} was deleted"
        if write.key.startswith(INDEX_PREFIX):
            previous_names, names = json.loads(write.previous_data)["arquivos"], json.loads(write.data)["arquivos"]
            assert names[: len(previous_names)] == previous_names, f"{write.key} went from {previous_names} to {names}"
        elif write.key == FORMAT_MARKER_KEY:  # The readiness check overwrites it on a server that ignores conditions.
            assert write.data == write.previous_data, f"{write.key} was changed"
        else:
            assert write.key.startswith(CLAIM_PREFIX), f"{write.key} was overwritten"


def check_bucket_only(environment):
    """A mode that has only the bucket writes no local file, queues nothing, and decides nothing without the marker."""
    marker_sequence = environment.oracle.creation_sequences.get(FORMAT_MARKER_KEY, math.inf)
    for process in environment.operator_computer.ledger_history:
        assert not process.written_paths, f"bucket-only {process.mode} wrote {process.written_paths}"
        for write in process.bucket_writes:
            assert write.data is None or not write.key.startswith("saida/"), f"{process.mode} wrote {write.key}"
            assert write.sequence > marker_sequence, f"bucket-only {process.mode} wrote {write.key}, with no marker"


def check_claim_protocol(environment):
    """A first outcome needs a claim, and the envelope that a claim carries is final."""
    for write in environment.oracle.bucket_writes:
        if write.key.startswith(CLAIM_PREFIX) and write.previous_data:
            previous, claim = json.loads(write.previous_data), json.loads(write.data)
            assert previous["envelope"] in (None, claim["envelope"]), f"the envelope in {write.key} was replaced"
        if (
            not write.key.startswith("status/")
            or write.key.startswith("status/recepcao-")
            or ".duplicado-" in write.key
        ):
            continue
        name = json.loads(write.data)["arquivo"]
        has_claim = f"{CLAIM_PREFIX}{name}.json" in write.objects
        assert has_claim or name in environment.oracle.legacy_names, f"{write.key} was published with no claim"
