"""The outbox: saving an entry commits an outcome, and dispatching it is idempotent and retried until it succeeds."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from van_agent.bucket.envelopes import EnvelopeRepository
from van_agent.cycle.inbound.archiver import RetornoArchiver
from van_agent.cycle.outbound.mover import RemessaMover
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.domain.errors import AgentError
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.keys import EnvelopeKind
from van_agent.ledger.incidents import IncidentRepository
from van_agent.ledger.outbox import OutboxEntry, OutboxRepository
from van_agent.ledger.remessas import RemessaRepository
from van_agent.messages import outbox as text
from van_agent.messages.common import Subject


class Outbox:
    def __init__(
        self,
        entries: OutboxRepository,
        remessas: RemessaRepository,
        incidents: IncidentRepository,
        envelopes: EnvelopeRepository,
        mover: RemessaMover,
        archiver: RetornoArchiver | None,
    ) -> None:
        """`archiver` is None where only transmission is configured."""
        self._entries, self._remessas, self._incidents = entries, remessas, incidents
        self._envelopes, self._mover, self._archiver = envelopes, mover, archiver

    def commit_entry(self, entry: OutboxEntry, reporter: Reporter) -> Callable[[Reporter], None]:
        """Save `entry`, and return the task that dispatches it. An entry that cannot be saved is still published."""
        is_saved = self._save_entry(entry, reporter)
        self._mark_done(entry)
        return functools.partial(self._dispatch_entry, entry, self._entries.get_path(entry.key) if is_saved else None)

    def defer_entry(self, entry: OutboxEntry, error: AgentError, reporter: Reporter) -> None:
        """Save an entry whose publication has just failed with `error`, for the next cycle to replay."""
        self._report_unpublished(entry, error, reporter, is_saved=self._save_entry(entry, reporter))

    def replay_entries(self, tasks: BackgroundTasks) -> list[OutboxEntry]:
        """Dispatch what earlier cycles left, and return the entries that are still open."""
        open_entries: dict[Path, OutboxEntry] = {}

        def replay_entry(path: Path, reporter: Reporter) -> None:
            if entry := self._entries.read_path(path):
                open_entries[path] = entry
                self._mark_done(entry)
                self._dispatch_entry(entry, path, reporter, is_replay=True)
                if not self._entries.read_path(path):
                    del open_entries[path]

        for path in self._entries.list_paths_to_replay():
            tasks.add_task(Subject.OUTBOX, functools.partial(replay_entry, path))
        tasks.finish_tasks()
        return list(open_entries.values())

    def _dispatch_entry(
        self, entry: OutboxEntry, path: Path | None, reporter: Reporter, *, is_replay: bool = False
    ) -> None:
        """Publish, open incidents, move or archive, and delete the entry, if it was saved at `path`."""
        try:
            key, published = self._envelopes.publish_envelope(entry.key, entry.envelope)
        except AgentError as error:
            self._report_unpublished(entry, error, reporter, is_saved=path is not None)
            return
        with reporter.isolate_errors(entry.name, text.describe_unfinished(published.status)):
            if entry.kind is not EnvelopeKind.RECEPTION:
                event = self._mover.finish_remessa(entry, key, published, is_replay=is_replay)
                self._remessas.mark_done(entry.name, published.status)
                self._remessas.clear_marker(self._remessas.get_path(entry.name))
            elif self._archiver:
                event = self._archiver.finish_retorno(entry, key)
            else:
                return  # This task was not told where ENTRADA is, so reception will finish the entry.
            if path:
                self._entries.delete_path(path)
            reporter.emit_event(event)

    def _save_entry(self, entry: OutboxEntry, reporter: Reporter) -> bool:
        with contextlib.suppress(OSError):
            self._entries.write_entry(entry)
            return True
        try:
            self._entries.write_entry(entry)
        except OSError as error:
            reporter.emit_error(entry.name, error, text.ENTRY_NOT_SAVED)
            return False
        return True

    def _mark_done(self, entry: OutboxEntry) -> None:
        """Before any bucket request: after a rollback, the Go agent overwrites the outcome of an open intent."""
        if entry.kind is EnvelopeKind.OUTCOME:
            with contextlib.suppress(OSError, AgentError):  # The dispatch tries again, and reports the error.
                self._remessas.mark_done(entry.name, entry.envelope.status)

    def _report_unpublished(self, entry: OutboxEntry, error: AgentError, reporter: Reporter, *, is_saved: bool) -> None:
        if is_saved:
            reporter.emit_error(entry.name, error, text.describe_unpublished(entry.kind, entry.envelope.status))
            return
        message = text.describe_orphan(entry.envelope, error)
        reporter.emit_message(Severity.ORPHAN, entry.name, message, data={"chave": entry.key, "corpo": entry.body})
        # If this fails too, so did `_mark_done`, and the open intent becomes an incident in the next cycle.
        with contextlib.suppress(OSError):
            self._incidents.open_incident(IncidentKind.ORPHAN, entry.name, entry.key, message.text)
