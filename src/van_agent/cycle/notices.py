"""Tells the operator that sending has stopped, and what is waiting."""

import functools
from collections.abc import Collection
from concurrent.futures import Executor

from van_agent.bucket.bucket import Bucket
from van_agent.cycle.outbound.loader import CandidateLoader, Machine
from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import AgentError, Message, Severity
from van_agent.domain.names import hash_text
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.ledger import Block
from van_agent.messages import connection as text
from van_agent.messages.common import Subject
from van_agent.system import clock

_BUFFER_SIZE = 64


class StopNotices:
    def __init__(self, bucket: Bucket, machine: Machine | None, executor: Executor, reporter: Reporter) -> None:
        self._bucket, self._executor, self._reporter = bucket, executor, reporter
        self._loader = CandidateLoader(bucket, machine)

    def report_block(self, block: Block) -> None:
        self._emit_with_queue(
            Severity.BLOCK, Subject.CONNECTION, text.describe_block(block.kind, block.reason, block.since)
        )

    def report_pause(self, pause_id: str) -> None:
        pause = self._bucket.pauses.read_pause(pause_id)
        message = text.describe_pause(pause.timestamp, pause.user, pause.reason) if pause else text.PAUSE_UNREADABLE
        self._emit_with_queue(Severity.BLOCK, Subject.PAUSE, message)

    def report_waiting(self, message: Message) -> None:
        self._emit_with_queue(Severity.WARNING, Subject.QUEUE, message)

    def _emit_with_queue(self, severity: Severity, subject: str, message: Message) -> None:
        try:
            queue = self._bucket.remessas.list_queue()
            describe_queued = functools.partial(self._describe_queued, self._bucket.incidents.list_held_hashes())
            items = list(self._executor.map(describe_queued, queue, queue.values(), buffersize=_BUFFER_SIZE))
        except AgentError, OSError:
            items = [text.QUEUE_UNAVAILABLE]
        if severity is Severity.WARNING and not items:
            return
        self._reporter.emit_message(severity, subject, text.introduce_queue(message, len(items)), items=items)

    def _describe_queued(self, held_hashes: Collection[str], name: str, queued: ObjectMetadata) -> str:
        """Treasury may pay this list by other means, so a file that may have left must not pass for a waiting one."""
        if hash_text(name) in held_hashes:
            return text.describe_held(name)
        try:
            candidate = self._loader.load_history(name, queued)
            was_attempted = candidate.has_history or bool(candidate.final_prefixes)
        except AgentError, OSError:
            return text.describe_unverified(name)
        return text.describe_queued(name, clock.get_now() - queued.modified, was_attempted=was_attempted)
