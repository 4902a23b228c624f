"""Tells the operator that sending has stopped, and what is waiting."""

from concurrent.futures import Executor

from van_agent.bucket.bucket import Bucket
from van_agent.config.settings import AgentSettings
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.cycle.reporter import Reporter
from van_agent.domain.errors import AgentError
from van_agent.domain.events import Message, Severity
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.ledger import Block, Ledger
from van_agent.messages import connection as text
from van_agent.messages.common import Subject
from van_agent.system import clock

_BUFFER_SIZE = 64


class StopNotices:
    def __init__(
        self, settings: AgentSettings, ledger: Ledger, bucket: Bucket, executor: Executor, reporter: Reporter
    ) -> None:
        self._ledger, self._bucket, self._executor, self._reporter = ledger, bucket, executor, reporter
        self._loader = CandidateLoader(settings, ledger, bucket)

    def report_block(self, block: Block) -> None:
        self._emit_with_queue(
            Severity.BLOCK, Subject.CONNECTION, text.describe_block(block.kind, block.reason, block.since)
        )

    def report_pause(self) -> None:
        pause = self._ledger.pause.read_pause()
        message = text.describe_pause(pause.timestamp, pause.user, pause.reason) if pause else text.PAUSE_UNREADABLE
        self._emit_with_queue(Severity.BLOCK, Subject.PAUSE, message)

    def report_waiting(self, message: Message) -> None:
        self._emit_with_queue(Severity.WARNING, Subject.QUEUE, message)

    def _emit_with_queue(self, severity: Severity, subject: str, message: Message) -> None:
        try:
            queue = self._bucket.remessas.list_queue()
            items = list(self._executor.map(self._describe_queued, queue, queue.values(), buffersize=_BUFFER_SIZE))
        except AgentError:
            items = [text.QUEUE_UNAVAILABLE]
        self._reporter.emit_message(severity, subject, text.introduce_queue(message, len(items)), items=items)

    def _describe_queued(self, name: str, queued: ObjectMetadata) -> str:
        """Treasury may pay this list by other means, so a file that may have left must not pass for a waiting one."""
        try:
            candidate = self._loader.load_history(name, queued)
            was_attempted = candidate.has_history or bool(candidate.final_prefixes)
        except AgentError, OSError:
            return text.describe_unverified(name)
        return text.describe_queued(name, clock.get_now() - queued.modified, was_attempted=was_attempted)
