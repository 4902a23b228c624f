"""The incidents for a retorno that did not arrive: its reception failed, or none has followed a send."""

import itertools
from datetime import datetime, timedelta

from van_agent.bucket.operator_records import IncidentRepository
from van_agent.cycle.inbound.provenance import ProvenanceTracker
from van_agent.cycle.reporter import Reporter
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import Severity
from van_agent.domain.incidents import IncidentKind, build_incident
from van_agent.domain.log_line import parse_line
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.repository import DelayCheck
from van_agent.messages import alerts
from van_agent.messages import reception as text
from van_agent.system import clock

MAX_RETORNO_DELAY = timedelta(hours=96)
# A ledger with no more records than this is searched in every cycle, and needs no stored time.
_SMALL_LEDGER_SIZE = 50


def report_failed_receptions(
    tracker: ProvenanceTracker, incidents: IncidentRepository, deadline: clock.Deadline, reporter: Reporter
) -> None:
    """A line stays in the checkpoint until its incident is open. Only a new incident fails the cycle."""
    if not (tracker.checkpoint and tracker.checkpoint.failed_lines):
        return
    lines = map(parse_line, tracker.checkpoint.failed_lines)
    # The start of a stamp is the local date.
    unreported = {(line.file_name or "?", f"{line.result:06}-{line.stamp[:8]}"): line for line in lines}
    for name, occurrence in itertools.takewhile(lambda _: not deadline.has_expired(), list(unreported)):
        code = unreported[name, occurrence].result
        message = text.describe_failed_reception(code)
        with reporter.isolate_errors(name, message.text):
            incident = build_incident(IncidentKind.REFUSED_RETORNO, name, occurrence, ". ".join(message))
            severity = Severity.ERROR if incidents.open_incident(incident) else Severity.WARNING
            reporter.emit_message(severity, name, message, cause=alerts.describe_refused_retorno(code))
            del unreported[name, occurrence]
    tracker.save_checkpoint(tracker.checkpoint.replace_fields(failed_lines=[line.raw for line in unreported.values()]))


def check_retorno_delay(ledger: Ledger, incidents: IncidentRepository, reporter: Reporter) -> None:
    """The search lists the whole ledger, so it is repeated only at the earliest time at which a send can be overdue."""
    now, previous = clock.get_now(), ledger.retornos.read_delay_check()
    # A time beyond the upper bound was stored before the clock stepped back.
    if previous.next_check_at and now < previous.next_check_at <= now + MAX_RETORNO_DELAY:
        return
    next_check_at, reported_name = now + MAX_RETORNO_DELAY, previous.reported_name
    if send := _find_unanswered_send(ledger, overdue_before=now - MAX_RETORNO_DELAY):
        sent_at, name = send
        if now < sent_at + MAX_RETORNO_DELAY:
            next_check_at = min(next_check_at, sent_at + MAX_RETORNO_DELAY)
        elif name != reported_name:
            reported_name = name
            if incidents.open_incident(build_incident(IncidentKind.NO_RETORNO, name, detail=text.NO_RETORNO.text)):
                reporter.emit_message(Severity.ATTENTION, name, text.NO_RETORNO)
    is_small = ledger.remessas.count_records() + ledger.retornos.count_records() <= _SMALL_LEDGER_SIZE
    check = DelayCheck(next_check_at=None if is_small else next_check_at, reported_name=reported_name)
    if check != previous:
        ledger.retornos.write_delay_check(check)


def _find_unanswered_send(ledger: Ledger, *, overdue_before: datetime) -> tuple[datetime, str] | None:
    """The time and name of the oldest `transmitido` after the last retorno."""
    latest = ledger.retornos.find_latest_record()
    received_at = latest.registered_at if latest else None
    records = ledger.remessas.read_valid_records(ledger.remessas.list_paths(modified_since=received_at))
    sends = [
        (item.concluded_at or item.registered_at, item.name) for item in records if item.status is TransferStatus.SENT
    ]
    sends = [send for send in sends if not received_at or send[0] > received_at]
    if sends and received_at and min(sends)[0] <= overdue_before:
        # A copied ledger has new modification times, so `latest` may be wrong. An incident needs every record read.
        retornos = ledger.retornos.read_valid_records(ledger.retornos.list_paths(modified_since=received_at))
        last_time = max((retorno.registered_at for retorno in retornos), default=received_at)
        sends = [send for send in sends if send[0] > last_time]
    return min(sends, default=None)
