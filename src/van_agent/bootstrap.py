"""Runs one mode: loads its settings, opens the journal, takes the lock, and sends the heartbeat."""

import contextlib
import gc
from collections.abc import Iterator

from van_agent.commands.alerts import collect_alerts
from van_agent.commands.preflight import check_machine, check_monitor
from van_agent.config.loader import Configuration, load_configuration
from van_agent.config.settings import AgentSettings, LedgerSettings, ReceptionSettings
from van_agent.domain.errors import AgentError
from van_agent.domain.events import Severity
from van_agent.domain.request import Request
from van_agent.ledger.ledger import Ledger
from van_agent.messages import common, incidents
from van_agent.messages import preflight as preflight_text
from van_agent.messages.common import Subject
from van_agent.modes import Mode, SettingsScope
from van_agent.output.heartbeat import MonitorError, send_heartbeat
from van_agent.output.journal import JournalWriter
from van_agent.output.report import EXIT_SUCCESS, Report
from van_agent.services import Services
from van_agent.system import identity
from van_agent.system.lock import LockTimeoutError

# Requests allocate many short-lived objects and few cycles, so frequent collections would find nothing.
_GC_ALLOCATION_THRESHOLD = 50_000
_SETTINGS_CLASSES = {
    SettingsScope.LEDGER: LedgerSettings,
    SettingsScope.AGENT: AgentSettings,
    SettingsScope.RECEPTION: ReceptionSettings,
}


class LockBusyError(AgentError):
    """Another run of the agent held the lock for the whole wait."""


def run_mode(mode: Mode, request: Request, report: Report) -> None:
    configuration = load_configuration(request.config_path, _SETTINGS_CLASSES[mode.scope], uses_bucket=mode.uses_bucket)
    report.redact_secrets(configuration.secrets)
    ledger_directory = configuration.directories.get("ledger_dir")
    ledger = Ledger(ledger_directory) if ledger_directory else None
    journal, was_skipped = _open_journal(mode, configuration, ledger, report), False
    for warning in configuration.warnings:
        report.emit_message(Severity.WARNING, Subject.CONFIGURATION, warning)
    for error in configuration.errors:
        report.emit_error(Subject.CONFIGURATION, error)

    with report.isolate_process_errors(request.mode), Services(request, configuration, report) as services:
        try:
            if mode.is_preflight and not configuration.is_file_unusable:
                _run_preflight(mode, services, configuration, report)
            elif configuration.errors:
                report.emit_message(Severity.INFO, request.mode, common.NOTHING_DONE)
            else:
                _run_with_services(mode, services, report)
        except LockBusyError as error:
            # The holder of the lock reports for itself, so a cycle that gave up is no alarm.
            was_skipped = mode.is_cycle
            report.emit_message(
                Severity.WARNING if was_skipped else Severity.ERROR, Subject.LOCK, common.describe_error(error)
            )
    if mode.is_cycle and configuration.monitor_url and not was_skipped:
        _send_heartbeat(configuration.monitor_url, request.mode, configuration, ledger, report)
    if journal:
        journal.write_end(report.summary, report.exit_code, was_skipped=was_skipped)


def _run_with_services(mode: Mode, services: Services, report: Report) -> None:
    if mode.fails_on_warning:
        report.fail_on_warnings()
    # Reception does this while the client connects.
    if mode.uses_bucket and mode.scope is not SettingsScope.RECEPTION:
        services.bucket.store.prepare_client()
    if not gc.isenabled():  # Start-up is over, and the objects that it made need never be scanned.
        gc.freeze()
        gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
        gc.enable()
    # However the mode ends, the executors stop before the lock is released.
    with _acquire_lock(services) if mode.is_cycle else contextlib.nullcontext(), services:
        mode.run(services)


def _run_preflight(mode: Mode, services: Services, configuration: Configuration, report: Report) -> None:
    """Unlike the other modes, it goes on with whichever settings are valid."""
    if not configuration.errors:
        report.emit_message(Severity.OK, Subject.CONFIGURATION, preflight_text.SETTINGS_VALID)
    with contextlib.ExitStack() as stack:
        # The lock comes first, or a file that a cycle is sending would be taken for a foreign one in SAÍDA.
        try:
            if not configuration.errors:
                stack.enter_context(_acquire_lock(services))
        except OSError as error:
            report.emit_error(Subject.LOCK, error)
        check_machine(configuration.directories, report)
        if report.exit_code == EXIT_SUCCESS:
            mode.run(services)
        else:
            report.emit_message(Severity.INFO, Subject.CONNECTION, preflight_text.PROBE_SKIPPED)
    check_monitor(configuration.monitor_url, configuration.ca_bundle, report)
    report.emit_message(Severity.INFO, Subject.BUCKET, preflight_text.BUCKET_NOT_TESTED)


@contextlib.contextmanager
def _acquire_lock(services: Services) -> Iterator[None]:
    timeout_seconds = services.settings.lock_wait_seconds
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(services.ledger.lock.acquire_lock(timeout_seconds))
        except LockTimeoutError:
            raise LockBusyError(common.LOCK_TIMEOUT.fill_template(seconds=timeout_seconds)) from None
        yield


def _open_journal(
    mode: Mode, configuration: Configuration, ledger: Ledger | None, report: Report
) -> JournalWriter | None:
    """Bad settings are journalled only in a ledger that already exists, and a read-only mode journals only its bugs."""
    if not ledger or not (ledger.directory.is_dir() or (mode.is_journalled and not configuration.errors)):
        return None
    journal = JournalWriter(ledger.journal, mode.name, report)
    if not mode.is_journalled:
        report.listeners.append(journal.write_event_if_bug)
        return None
    report.listeners.append(journal.write_event)
    journal.write_start()
    return journal


def _send_heartbeat(
    url: str, mode_name: str, configuration: Configuration, ledger: Ledger | None, report: Report
) -> None:
    alerts = collect_alerts(ledger, configuration.directories.values())
    is_failure = report.exit_code != EXIT_SUCCESS or alerts.requires_operator
    machine = identity.get_machine_name()
    body = incidents.describe_heartbeat(
        machine, mode_name, report.summary, alerts.incident_counts, alerts.conditions, is_failure=is_failure
    )
    try:
        send_heartbeat(url, body, endpoint="fail" if is_failure else "", ca_bundle=configuration.ca_bundle)
    except MonitorError as error:
        report.emit_message(Severity.WARNING, Subject.MONITOR, common.describe_error(error))
