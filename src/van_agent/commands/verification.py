"""`prova`: compares a file's recorded hash with the hashes of its stored copies, for `conferir` and `extrato`."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from van_agent.commands.file_state import RemessaState, StateReader
from van_agent.domain.envelope import ReceptionInfo, TransferStatus
from van_agent.domain.events import StorageError
from van_agent.domain.statement import Proof
from van_agent.messages import statement as text
from van_agent.messages.common import format_list
from van_agent.system import clock, files

# The SHA-256 and the size of each copy, by key or path. None for a copy that could not be read.
type Digests = dict[str | Path, tuple[str, int] | None]


class Integrity(NamedTuple):
    proof: Proof
    sha256: str | None
    size: int | None
    note: str = ""
    requires_operator: bool = False


def verify_remessa(reader: StateReader, state: RemessaState) -> Integrity:
    prefix = reader.keys.processed if state.status is TransferStatus.SENT else reader.keys.failed
    paths = [reader.machine.spool.backup_directory / name for name in state.traces.backup] if reader.machine else []
    digests = _read_digests(reader, state.name, [prefix + state.name, *paths])
    return _compare_digests(state.recorded_sha256, prefix + state.name, digests, is_complete=state.is_complete)


def verify_retorno(
    reader: StateReader, name: str, info: ReceptionInfo, timestamp: datetime, paths: Sequence[Path] | None
) -> Integrity:
    """`paths` are the archived files of `name`, or None if the archive could not be listed."""
    # The bank may reuse a name every day, so the likeliest copies go first, and another retorno's does not count.
    own_suffix = clock.format_stamp(timestamp)
    archived: Digests = {}
    for path in sorted(paths or (), key=lambda path: (not path.name.endswith(own_suffix), len(path.name))):
        digests = _read_digests(reader, name, [path])
        if (digest := digests.get(path)) and digest[0] == info.sha256:
            archived = digests
            break
        if not (digest and reader.machine and reader.machine.ledger.retornos.has_record(digest[0])):
            archived |= digests
    digests = _read_digests(reader, name, [info.key]) | archived
    return _compare_digests(info.sha256, info.key, digests, is_complete=paths is not None)


def _read_digests(reader: StateReader, name: str, copies: Sequence[str | Path]) -> Digests:
    """Without the copies that are absent, or in an archive storage class."""
    digests: Digests = {}
    for copy in copies:
        try:
            if isinstance(copy, Path):
                digest = files.compute_digest(copy)
                digests[copy] = digest.sha256, digest.size
            elif downloaded := reader.bucket.store.download_object(copy):
                digests[copy] = downloaded.get_sha256(), downloaded.size
        except FileNotFoundError:
            pass
        except (StorageError, OSError) as error:
            if not (isinstance(error, StorageError) and error.is_archived):
                digests[copy] = None
                reader.record_error(name, error)
    return digests


def _compare_digests(recorded_sha256: str | None, key: str, digests: Digests, *, is_complete: bool) -> Integrity:
    sizes, is_complete = dict(filter(None, digests.values())), is_complete and all(digests.values())
    note = text.NOT_VERIFIED if not is_complete else "" if key in digests else text.NO_BUCKET_COPY.format(key=key)
    if not recorded_sha256:
        if len(sizes) > 1:
            return Integrity(Proof.ABSENT, None, None, text.COPIES_DISAGREE, requires_operator=True)
        sha256, size = sizes.popitem() if sizes else (None, None)
        return Integrity(Proof.ABSENT, sha256, size, note or text.HASH_NOT_RECORDED)
    size = sizes.get(recorded_sha256)
    if different := [str(copy) for copy, digest in digests.items() if digest and digest[0] != recorded_sha256]:
        note = text.COPY_DIFFERS.format(copies=format_list(different, limit=3))
        return Integrity(Proof.DIFFERS, recorded_sha256, size, note, requires_operator=True)
    return Integrity(Proof.MATCHES if sizes and is_complete else Proof.ABSENT, recorded_sha256, size, note)
