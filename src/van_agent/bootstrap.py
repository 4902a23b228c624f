"""Runs one mode: loads its settings, opens the journal, takes the lock, and sends the heartbeat."""

import contextlib
import gc

from van_agent.commands.alerts import report_to_monitor
from van_agent.config.loader import Configuration, load_configuration
from van_agent.cycle.reporter import Reporter
from van_agent.domain.events import Severity
from van_agent.domain.request import Request
from van_agent.ledger.ledger import Ledger
from van_agent.messages import common
from van_agent.messages.common import Subject
from van_agent.modes import Mode
from van_agent.output.heartbeat import create_tls_context
from van_agent.output.journal import JournalWriter
from van_agent.preload import load_deferred_code
from van_agent.services import LockBusyError, Services

# Requests allocate many short-lived objects and few cycles, so frequent collections would find nothing.
_GC_ALLOCATION_THRESHOLD = 50_000


def run_mode(mode: Mode, request: Request, report: Reporter) -> None:
    configuration = load_configuration(
        request.config_path,
        mode.settings_class,
        uses_bucket=mode.uses_bucket,
        allows_bucket_only=mode.allows_bucket_only,
        survives_without_bucket=mode.name == "pausar",
        validates_bucket_if_set=mode.name == "configurar",
    )
    report.redact_secrets(configuration.secrets)
    ledger_directory = configuration.directories.get("ledger_dir")
    ledger = Ledger(ledger_directory) if ledger_directory else None
    journal, was_skipped = _open_journal(mode, configuration, ledger, report), False
    for warning in configuration.warnings:
        report.emit_message(Severity.WARNING, Subject.CONFIGURATION, warning)
    for error in configuration.errors:
        report.emit_error(Subject.CONFIGURATION, error)
    for note in configuration.notes:
        report.emit_message(Severity.INFO, Subject.CONFIGURATION, note)
    monitor_url = configuration.monitor_url if mode.is_cycle else None
    # Now, because its root certificates are among the program's files.
    tls_context = create_tls_context(monitor_url, configuration.ca_bundle) if monitor_url else None

    with Services(request, configuration, report) as services:
        with report.isolate_process_errors(request.mode):
            try:
                _run_with_services(mode, services, report)
            except LockBusyError as error:
                # The holder of the lock reports for itself, so a cycle that gave up is no alarm.
                was_skipped = mode.is_cycle
                severity = Severity.WARNING if was_skipped else Severity.ERROR
                report.emit_message(severity, Subject.LOCK, common.describe_error(error))
        if monitor_url and not was_skipped:
            report_to_monitor(monitor_url, tls_context, services, ledger, report)
    if journal:
        journal.write_end(was_skipped=was_skipped)


def _run_with_services(mode: Mode, services: Services, report: Reporter) -> None:
    configuration = services.configuration
    # `ensaio` goes on to check whatever the valid settings allow.
    if configuration.is_file_unusable or (configuration.errors and mode.name != "ensaio"):
        report.emit_message(Severity.INFO, mode.name, common.NOTHING_DONE)
        return
    if mode.name == "situacao":
        report.fail_on_warnings()
    if services.is_bucket_only:
        report.emit_message(Severity.INFO, Subject.CONFIGURATION, common.BUCKET_ONLY)
    if mode.is_cycle:
        services.copy_root_certificates()
    # `pausar` first writes to the ledger, and must not wait for the bucket to do so.
    if mode.uses_bucket and mode.name != "pausar":
        services.bucket.store.prepare_client()
    if mode.is_cycle:
        mode.load_entry_point()
        load_deferred_code()
    if not gc.isenabled():  # Start-up is over, and the objects that it made need never be scanned.
        gc.freeze()
        gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
        gc.enable()
    # However the mode ends, the executors stop before the lock is released.
    with services.acquire_lock() if mode.is_cycle else contextlib.nullcontext():
        try:
            mode.run(services)
        finally:
            services.executors.stop_executors()


def _open_journal(
    mode: Mode, configuration: Configuration, ledger: Ledger | None, report: Reporter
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
