"""Joins a run's result to its log lines, and reports any send that the agent did not request."""

from collections.abc import Sequence

from van_agent.cycle.reporter import Reporter
from van_agent.domain.client_run import ClientRun
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind
from van_agent.domain.log_line import LogLine
from van_agent.ledger.incidents import IncidentRepository
from van_agent.messages import connection as text
from van_agent.messages.common import Subject
from van_agent.stcp.client import ClientResult
from van_agent.stcp.log import LogOffsets, TransferLog


class RunObserver:
    def __init__(self, log: TransferLog, incidents: IncidentRepository, reporter: Reporter) -> None:
        self._log, self._incidents, self._reporter = log, incidents, reporter

    def get_log_offsets(self) -> LogOffsets:
        return self._log.get_end_offsets()

    def observe_run(self, result: ClientResult, start: LogOffsets, requested_names: Sequence[str] = ()) -> ClientRun:
        lines: list[LogLine] = []

        def collect_line(line: LogLine) -> None:
            # Thousands of successful receive lines say no more about a run than the first does.
            if not (lines and line.is_receive and line.result == 0):
                lines.append(line)

        try:
            is_continuous = self._log.read_lines(start, collect_line).is_continuous
        except OSError as error:
            self._reporter.emit_error(Subject.LOG, error)
            return ClientRun(*result, is_log_readable=False, is_log_continuous=False)
        self._report_unrequested_sends(lines, requested_names)
        return ClientRun(*result, lines=lines, is_log_continuous=is_continuous, started_at=start.timestamp)

    def _report_unrequested_sends(self, lines: Sequence[LogLine], requested_names: Sequence[str]) -> None:
        send_lines = (line for line in lines if line.is_send and line.is_parseable)
        unrequested = {
            line.file_name: line for line in send_lines if not any(map(line.may_match_name, requested_names))
        }
        for name, line in unrequested.items():
            self._reporter.emit_message(Severity.ERROR, name, text.UNREQUESTED_SEND)
            with self._reporter.isolate_errors(name):
                self._incidents.open_incident(IncidentKind.UNREQUESTED_SEND, name, line.stamp)
