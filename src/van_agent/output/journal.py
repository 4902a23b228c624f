"""Writes one run's events to the journal."""

import os

from van_agent import __version__
from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import Event, Message, Severity
from van_agent.ledger.journal import JournalEventType, JournalRepository
from van_agent.messages import common as text
from van_agent.output.console import serialize_event
from van_agent.system import clock

_LOCK_TIMEOUT_SECONDS = 2


class JournalWriter:
    """A failure is one warning, and never stops the run."""

    def __init__(self, repository: JournalRepository, mode: str, reporter: Reporter) -> None:
        self._repository, self._mode, self._reporter = repository, mode, reporter
        self._has_failed = False

    def write_start(self) -> None:
        self._append_entry(JournalEventType.START, {"versao": __version__})

    def write_event(self, event: Event) -> None:
        trace = {"traceback": event.traceback} if event.traceback else {}
        self._append_entry(JournalEventType.RESULT, serialize_event(event) | trace)

    def write_event_if_bug(self, event: Event) -> None:
        if event.traceback:
            self.write_event(event)

    def write_end(self, *, was_skipped: bool = False) -> None:
        event_type = JournalEventType.SKIPPED if was_skipped else JournalEventType.END
        report = self._reporter
        causes = {"causas": report.causes} if report.causes else {}
        self._append_entry(event_type, {"texto": report.summary, "codigoDeSaida": report.exit_code, **causes})

    def _append_entry(self, event_type: JournalEventType, fields: dict[str, object]) -> None:
        heading = {"modo": self._mode, "processo": os.getpid(), "evento": event_type}
        timeout_seconds = 0 if self._has_failed else _LOCK_TIMEOUT_SECONDS
        try:
            self._repository.append_entry(clock.get_now(), heading | fields, lock_timeout_seconds=timeout_seconds)
        except OSError as error:
            if not self._has_failed:
                self._has_failed = True
                message = Message(f"{text.JOURNAL_UNWRITABLE}: {text.describe_error(error).text}")
                self._reporter.emit_message(Severity.WARNING, text.Subject.JOURNAL, message)
