"""`ensaio`: proves an installation, and cannot send anything."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from van_agent.commands.name_check import check_name_rules
from van_agent.cycle.connection import Connection
from van_agent.cycle.reporter import Reporter
from van_agent.domain.errors import ConfigurationError, CorruptRecordError
from van_agent.domain.events import Message, Severity
from van_agent.ledger.ledger import Ledger
from van_agent.ledger.repository import HashedRepository
from van_agent.messages import common, connection, incidents
from van_agent.messages import preflight as text
from van_agent.messages.common import Subject
from van_agent.output.heartbeat import MonitorError, send_heartbeat
from van_agent.services import Services
from van_agent.spool.inbound import get_arrivals_directory
from van_agent.spool.outbound import OutboundSpool
from van_agent.stcp.log import TransferLog
from van_agent.system import clock, files, identity, platform

_RECENT_RECORD_AGE = timedelta(days=30)


def run_preflight(services: Services) -> None:
    """Unlike the other modes, it goes on with whichever settings are valid."""
    configuration, report = services.configuration, services.reporter
    if not configuration.errors:
        report.emit_message(Severity.OK, Subject.CONFIGURATION, text.SETTINGS_VALID)
    with contextlib.ExitStack() as stack:
        # The lock comes first, or a file that a cycle is sending would be taken for a foreign one in SAÍDA.
        try:
            if not configuration.errors:
                stack.enter_context(services.acquire_lock())
        except OSError as error:
            report.emit_error(Subject.LOCK, error)
        check_machine(configuration.directories, report)
        if not report.exit_code:
            check_connection(services)
        else:
            report.emit_message(Severity.INFO, Subject.CONNECTION, text.PROBE_SKIPPED)
    check_monitor(configuration.monitor_url, configuration.ca_bundle, report)
    report.emit_message(Severity.INFO, Subject.BUCKET, text.BUCKET_NOT_TESTED)


def check_machine(directories: Mapping[str, Path], reporter: Reporter) -> None:
    """Check each directory whose setting is valid, so that one pass shows every problem."""
    if platform.is_elevated():
        reporter.emit_message(Severity.WARNING, text.ACCOUNT, text.ELEVATED)
    checks = (
        ("stcp_backup_dir", Subject.BACKUP, _check_readable),
        ("stcp_log_dir", text.LOG_DIRECTORY, _check_readable),
        ("stcp_inbound_dir", Subject.INBOUND, _check_modifiable),
        ("stcp_inbound_dir", Subject.ARRIVALS, _check_arrivals),
        ("stcp_received_dir", Subject.ARCHIVE, _check_writable),
        ("ledger_dir", Subject.LEDGER, _check_writable),
        ("stcp_outbound_dir", Subject.OUTBOUND, _check_modifiable),
        ("stcp_outbound_dir", text.OWN_OUTBOUND_DIRECTORIES, _check_staging),
        ("stcp_outbound_dir", text.EMPTY_OUTBOUND, _check_empty),
    )
    for field, subject, check in checks:
        # A missing ENTRADA is one problem, and nothing is created beside it.
        if field in directories and (check is not _check_arrivals or directories[field].is_dir()):
            _run_check(reporter, subject, functools.partial(check, directories[field]))
    if not {"stcp_inbound_dir", "stcp_received_dir"} <= directories.keys():
        reporter.emit_message(Severity.WARNING, Subject.RECEPTION, text.RECEPTION_NOT_CONFIGURED)
    if "ledger_dir" in directories:
        with contextlib.suppress(OSError):  # The directory's own check has reported it.
            _check_records(Ledger(directories["ledger_dir"]), reporter)


def check_monitor(url: str | None, ca_bundle: str | None, reporter: Reporter) -> None:
    if not url:
        reporter.emit_message(Severity.INFO, Subject.MONITOR, text.MONITOR_NOT_CONFIGURED)
        return
    try:
        body = incidents.MONITOR_TEST_BODY.format(machine=identity.get_machine_name())
        send_heartbeat(url, body, endpoint="log", ca_bundle=ca_bundle)
        reporter.emit_message(Severity.OK, Subject.MONITOR, text.MONITOR_WORKED)
    except MonitorError as error:
        reporter.emit_message(Severity.WARNING, Subject.MONITOR, common.describe_error(error))


def check_connection(services: Services) -> None:
    """Probe the bank and look for the log. Only if both work is a block lifted."""
    check_name_rules(services)
    reporter, is_paused = services.reporter, bool(services.ledger.waiting.read_pauses())
    bank_connection = Connection(services.settings, services.ledger, services.spool, services.ledger.waiting, reporter)
    breaker = bank_connection.breaker
    breaker.recover_interrupted_run()
    breaker.forget_evidence()
    has_succeeded, run = bank_connection.run_probe()
    if has_succeeded:
        reporter.emit_message(Severity.OK, Subject.CONNECTION, text.PROBE_WORKED)
    has_log = _run_check(reporter, Subject.LOG, functools.partial(_check_log_files, services.spool.log))
    if has_log and not run.lines:
        reporter.emit_message(Severity.WARNING, text.NEW_LOG_LINES, text.NO_NEW_LINES)
    if (block := breaker.state.block) and has_succeeded and has_log:
        breaker.reset_breaker()
        message = text.BLOCK_LIFTED_UNDER_PAUSE if is_paused else text.BLOCK_LIFTED
        reporter.emit_message(Severity.OK, text.BLOCK, message.fill_template(reason=block.reason))
    elif block:
        message = connection.describe_block(block.kind, block.reason, block.since)
        reporter.emit_message(Severity.BLOCK, Subject.CONNECTION, message)
    if is_paused:
        reporter.emit_message(Severity.WARNING, Subject.PAUSE, text.STILL_PAUSED)


def _check_log_files(log: TransferLog) -> str:
    file_names = log.list_file_names()
    description = common.describe_log_files(file_names, log.glob, log.directory)
    if not file_names:
        raise ConfigurationError(Message(description, common.CHECK_LOG_SETTINGS))
    return description


def _run_check(reporter: Reporter, subject: str, check: Callable[[], str]) -> bool:
    try:
        reporter.emit_message(Severity.OK, subject, Message(check()))
    except (OSError, ConfigurationError) as error:
        cause, hint = common.describe_error(error)
        reporter.emit_message(Severity.CONFIGURATION, subject, Message(cause, hint or text.GRANT_ACCESS))
        return False
    return True


def _check_readable(directory: Path) -> str:
    next(files.scan_directory(directory), None)
    return text.READABLE.format(directory=directory)


def _check_modifiable(directory: Path) -> str:
    """Asks for the rights without using them: a test file here could be sent, or taken for a retorno."""
    _check_readable(directory)
    platform.check_modify_access(platform.to_native_path(directory))
    return text.MODIFIABLE.format(directory=directory)


def _check_writable(directory: Path) -> str:
    path = directory / f"ensaio-{identity.generate_token()[:8]}"
    try:
        files.write_atomic(path, b"ensaio\n")
    finally:
        files.delete_file(path)
    return text.MODIFIABLE.format(directory=directory)


def _check_same_volume(sibling_directory: Path, *directories: Path) -> str:
    for directory in directories:
        _check_writable(directory)
        if os.stat(directory).st_dev != os.stat(sibling_directory).st_dev:
            raise ConfigurationError(
                text.ON_OTHER_VOLUME.fill_template(directory=directory, sibling_directory=sibling_directory)
            )
    return text.ON_SAME_VOLUME.format(directory=os.path.commonpath(directories))


def _check_staging(outbound_directory: Path) -> str:
    spool = OutboundSpool(outbound_directory)
    return _check_same_volume(outbound_directory, spool.staging_directory, spool.withdrawn_directory)


def _check_arrivals(inbound_directory: Path) -> str:
    return _check_same_volume(inbound_directory, get_arrivals_directory(inbound_directory))


def _check_empty(outbound_directory: Path) -> str:
    if names := files.list_file_names(outbound_directory):
        description = text.HAS_FILES.format(count=len(names), names=common.format_list(names))
        raise ConfigurationError(Message(description, common.MOVE_MANUALLY))
    return text.NO_FILES


def _check_records(ledger: Ledger, reporter: Reporter) -> None:
    """The counts reveal a mistyped ledger path, which would otherwise pass every check."""
    counts = {"remessa_count": ledger.remessas.count_records(), "retorno_count": ledger.retornos.count_records()}
    hint = "" if any(counts.values()) else text.EMPTY_LEDGER_HINT
    message = Message(text.RECORD_COUNT.format(directory=ledger.directory, **counts), hint)
    reporter.emit_message(Severity.INFO, Subject.LEDGER, message)
    repositories: tuple[HashedRepository[Any], ...] = ledger.remessas, ledger.outbox
    for repository, since in zip(repositories, (clock.get_now() - _RECENT_RECORD_AGE, None), strict=True):
        for path in repository.list_paths(modified_since=since):
            try:
                repository.read_path(path)
            except (CorruptRecordError, OSError) as error:
                reporter.emit_message(Severity.WARNING, Subject.LEDGER, common.describe_error(error))
