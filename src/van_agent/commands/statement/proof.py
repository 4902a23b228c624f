"""`prova`: compares each row's recorded hash with the hashes of its stored copies."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path

from van_agent.bucket.shared_records import ClaimRepository
from van_agent.commands.statement.gaps import ReadErrorCollector, map_with_progress
from van_agent.commands.verification import CopyDigest, CopyHasher
from van_agent.cycle.reporter import Reporter
from van_agent.domain import names
from van_agent.domain.statement import Direction, FileState, Proof, StatementRow
from van_agent.ledger.ledger import Ledger
from van_agent.messages import statement as text
from van_agent.messages.common import Subject, format_list
from van_agent.spool.inbound import InboundSpool
from van_agent.spool.spool import SnapshotFactory
from van_agent.system import clock

# Lists the local copies of a name. None if the directory could not be listed.
type CopyIndex = Callable[[str], list[Path]] | None
type Digests = dict[str | Path, CopyDigest]


@dataclasses.dataclass(frozen=True)
class ProofChecker:
    claims: ClaimRepository
    ledger: Ledger
    inbound: InboundSpool | None
    take_snapshot: SnapshotFactory
    hasher: CopyHasher
    tracker: ReadErrorCollector
    executor: Executor
    reporter: Reporter

    def verify_rows(self, rows: Sequence[StatementRow]) -> None:
        """Set the proof of each row that has an `object_key`, and its size and hash where the copies show them."""
        for direction in Direction:
            stored_rows = [row for row in rows if row.object_key and row.direction is direction]
            if stored_rows:
                verify_row = functools.partial(self._verify_row, self._index_copies(direction, stored_rows))
                for _ in map_with_progress(verify_row, stored_rows, self.executor, self.reporter):
                    pass

    def _index_copies(self, direction: Direction, rows: Sequence[StatementRow]) -> CopyIndex:
        file_names = [row.name for row in rows]
        with self.tracker.isolate_errors(Subject.BACKUP if direction is Direction.REMESSA else Subject.ARCHIVE):
            if direction is Direction.RETORNO:
                copies = self.inbound.list_archived_copies(file_names) if self.inbound else {}
                # Copied, since a Path that has been used caches several times its own size.
                return lambda name: [Path(path) for path in copies.get(names.fold_case(name), ())]
            backup = self.take_snapshot(file_names).backup
            backup.refresh_index()
            return lambda name: [backup.directory / entry_name for entry_name in backup.get_copies(name)]
        return None

    def _verify_row(self, index: CopyIndex, row: StatementRow) -> None:
        paths, uses_bucket = index(row.name) if index else [], self.tracker.is_bucket_available
        if paths and row.state is FileState.FAILED:
            row.add_note(text.FAILURE_IN_BACKUP, requires_operator=True)
        digests: Digests = {}
        # One source that fails must not hide a divergence in another.
        steps = [functools.partial(self._read_recorded_hash, row)] if row.direction is Direction.REMESSA else []
        if uses_bucket:
            steps.append(functools.partial(self._read_bucket_copy, row, digests))
        steps.append(functools.partial(self._read_local_copies, row, paths, digests))
        completed_count = 0
        for step in steps:
            with self.tracker.isolate_errors(row.name):
                step()
                completed_count += 1
        _compare_digests(row, digests, is_complete=uses_bucket and index is not None and completed_count == len(steps))

    def _read_recorded_hash(self, row: StatementRow) -> None:
        if self.tracker.is_bucket_available and (claim := self.claims.read_claim(row.name)) and claim.record.sha256:
            row.sha256 = claim.record.sha256
        elif record := self.ledger.remessas.read_record(row.name):
            row.sha256 = row.sha256 or record.sha256

    def _read_bucket_copy(self, row: StatementRow, digests: Digests) -> None:
        if row.object_key and (digest := self.hasher.digest_copy(row.object_key)):
            digests[row.object_key] = digest
        else:
            row.add_note(text.NO_BUCKET_COPY.format(key=row.object_key))

    def _read_local_copies(self, row: StatementRow, paths: Sequence[Path], digests: Digests) -> None:
        if row.direction is Direction.REMESSA:
            digests |= {path: digest for path in paths if (digest := self.hasher.digest_copy(path))}
            return
        # The bank may reuse a name every day, so the likeliest copies go first, and another retorno's does not count.
        own_suffix, unexplained = clock.format_stamp(row.timestamp), {}
        for path in sorted(paths, key=lambda path: (not path.name.endswith(own_suffix), len(path.name))):
            if (digest := self.hasher.digest_copy(path)) and digest.sha256 == row.sha256:
                digests[path] = digest
                return
            if digest and not self.ledger.retornos.has_record(digest.sha256):
                unexplained[path] = digest
        digests.update(unexplained.items())


def _compare_digests(row: StatementRow, digests: Digests, *, is_complete: bool) -> None:
    if not is_complete:
        row.add_note(text.NOT_VERIFIED)
    distinct_digests = set(digests.values())
    if row.sha256:
        row.size = next((digest.size for digest in distinct_digests if digest.sha256 == row.sha256), None)
        if different := [str(copy) for copy, digest in digests.items() if digest.sha256 != row.sha256]:
            row.proof = Proof.DIFFERS
            row.add_note(text.COPY_DIFFERS.format(copies=format_list(different, limit=3)), requires_operator=True)
        elif digests and is_complete:
            row.proof = Proof.MATCHES
    elif len(distinct_digests) > 1:
        row.add_note(text.COPIES_DISAGREE, requires_operator=True)
    elif distinct_digests:
        row.sha256, row.size = distinct_digests.pop()
        if is_complete:
            row.add_note(text.HASH_NOT_RECORDED)
