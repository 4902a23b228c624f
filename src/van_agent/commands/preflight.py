"""`ensaio`: proves an installation, and cannot send anything."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from van_agent.commands.history import check_history, check_name_rules
from van_agent.cycle.connection import CircuitBreaker, Connection
from van_agent.cycle.reporter import Reporter
from van_agent.domain.breaker_rules import BlockKind
from van_agent.domain.events import ConfigurationError, Message, Severity
from van_agent.messages import common, connection, health, incidents
from van_agent.messages import preflight as text
from van_agent.messages.common import Subject
from van_agent.output.heartbeat import create_tls_context, send_heartbeat
from van_agent.services import Services
from van_agent.spool.inbound import get_arrivals_directory
from van_agent.spool.spool import OutboundSpool
from van_agent.system import files, identity, platform


def run_preflight(services: Services) -> None:
    """Unlike the other modes, it goes on with whichever settings are valid."""
    configuration, reporter = services.configuration, services.reporter
    if not configuration.errors:
        reporter.emit_message(Severity.OK, Subject.CONFIGURATION, text.SETTINGS_VALID)
    if names := ", ".join(configuration.overridden_names):
        message = Message(health.OVERRIDDEN.format(names=names), text.OVERRIDE_HINT)
        reporter.emit_message(Severity.WARNING, Subject.CONFIGURATION, message)
    if platform.is_elevated():
        reporter.emit_message(Severity.WARNING, text.ACCOUNT, text.ELEVATED)
    with contextlib.ExitStack() as stack:
        # The lock comes first, or a file that a cycle is sending would be taken for a foreign one in SAÍDA.
        try:
            if not configuration.errors:
                stack.enter_context(services.acquire_lock())
        except OSError as error:
            reporter.emit_error(Subject.LOCK, error)
        is_locked = not reporter.exit_code
        _check_directories(configuration.directories, reporter)
        _check_contents(services)
        if reporter.exit_code:
            reporter.emit_message(Severity.INFO, Subject.CONNECTION, text.PROBE_SKIPPED)
        if is_locked:
            _check_client(services, runs_probe=not reporter.exit_code)
    _check_monitor(configuration.monitor_url, configuration.ca_bundle, reporter)
    reporter.emit_message(Severity.INFO, Subject.BUCKET, text.BUCKET_NOT_TESTED)


def _check_directories(directories: Mapping[str, Path], reporter: Reporter) -> None:
    """Check each directory whose setting is valid, so that one pass shows every problem."""
    for field, directory in directories.items():
        subject = text.DIRECTORY_LABELS[field]
        try:
            _check_directory(field, directory)
            reporter.emit_message(Severity.OK, subject, text.ACCESS_GRANTED.fill_template(directory=directory))
        except (OSError, ConfigurationError) as error:
            cause, hint = common.describe_error(error)
            reporter.emit_message(Severity.CONFIGURATION, subject, Message(cause, hint or text.GRANT_ACCESS))
    if not {"stcp_inbound_dir", "stcp_received_dir"} <= directories.keys():
        reporter.emit_message(Severity.WARNING, Subject.RECEPTION, text.RECEPTION_NOT_CONFIGURED)


def _check_directory(field: str, directory: Path) -> None:
    """Raise unless a cycle can use `directory`, which is the value of the setting `field`."""
    match field:
        case "stcp_outbound_dir":
            spool = OutboundSpool(directory)
            _check_spool_directory(directory, spool.staging_directory, spool.withdrawn_directory)
        case "stcp_inbound_dir":
            _check_spool_directory(directory, get_arrivals_directory(directory))
        case "stcp_backup_dir" | "stcp_log_dir":
            next(files.scan_directory(directory), None)
        case _:
            _write_test_file(directory)


def _check_spool_directory(directory: Path, *own_directories: Path) -> None:
    """The agent renames files between the client's `directory` and `own_directories`."""
    next(files.scan_directory(directory), None)
    # Asks for the rights without using them: a test file here could be sent, or taken for a retorno.
    platform.check_modify_access(platform.to_native_path(directory))
    for own_directory in own_directories:
        _write_test_file(own_directory)
        if files.get_device_id(own_directory) != files.get_device_id(directory):
            raise ConfigurationError(text.ON_OTHER_VOLUME.fill_template(directory=own_directory, sibling=directory))


def _write_test_file(directory: Path) -> None:
    path = directory / f"ensaio-{identity.generate_token()[:8]}"
    try:
        files.write_atomic(path, b"ensaio\n")
    finally:
        files.delete_file(path)


def _check_contents(services: Services) -> None:
    """ENTRADA needs RESTART, and SAÍDA must be empty. `_check_directories` has reported an unreadable directory."""
    directories, reporter = services.configuration.directories, services.reporter
    with contextlib.suppress(KeyError, OSError):
        entries = files.scan_directory(inbound_directory := directories["stcp_inbound_dir"])
        if not any(entry.name.upper() == "RESTART" and entry.is_dir() for entry in entries):
            message = text.RESTART_MISSING.fill_template(directory=inbound_directory / "RESTART")
            reporter.emit_message(Severity.WARNING, Subject.INBOUND, message)
    with contextlib.suppress(KeyError, OSError):
        if names := OutboundSpool(directories["stcp_outbound_dir"]).list_outbound_names():
            config_path = services.request.config_path
            commands = [incidents.format_command("conferir", name, config_path=config_path) for name in names]
            message = text.HAS_FILES.fill_template(count=len(names), names=common.format_list(names))
            reporter.emit_message(Severity.CONFIGURATION, Subject.OUTBOUND, message, items=commands)
        else:
            reporter.emit_message(Severity.OK, Subject.OUTBOUND, text.NO_FILES)


def _check_client(services: Services, *, runs_probe: bool) -> None:
    """Probe the bank, then read the history, which may keep a block that the probe would lift."""
    ledger, reporter = services.ledger, services.reporter
    bank_connection = Connection(services.settings, ledger, services.spool, ledger.waiting, reporter)
    breaker, has_succeeded = bank_connection.breaker, False
    if runs_probe:
        breaker.recover_interrupted_run()
        breaker.forget_evidence()
        has_succeeded, run = bank_connection.run_probe()
        if has_succeeded:
            reporter.emit_message(Severity.OK, Subject.CONNECTION, text.PROBE_WORKED)
        if has_succeeded and not run.lines:
            reporter.emit_message(Severity.WARNING, text.NEW_LOG_LINES, text.NO_NEW_LINES)
    with reporter.isolate_errors(text.HISTORY):
        is_backup_contradicted = check_history(services)
        check_name_rules(services)
        if has_succeeded:
            _lift_block(services, breaker, keeps_transmission_block=is_backup_contradicted)
    if block := breaker.state.block:
        message = connection.describe_block(block.kind, block.reason, block.since)
        reporter.emit_message(Severity.BLOCK, Subject.CONNECTION, message)


def _lift_block(services: Services, breaker: CircuitBreaker, *, keeps_transmission_block: bool) -> None:
    """With a wrong BACKUP, each file of the queue would be paid and published as `revisao`."""
    if not (block := breaker.state.block):
        return
    if keeps_transmission_block:
        kept_block = block.replace_fields(kind=BlockKind.INSTALLATION, reason=text.BLOCK_KEPT_REASON)
        services.ledger.breaker.write_state(state := breaker.state.replace_fields(block=kept_block))
        breaker.state = state
    else:
        breaker.reset_breaker()
        services.reporter.emit_message(Severity.OK, text.BLOCK, text.BLOCK_LIFTED.fill_template(reason=block.reason))


def _check_monitor(url: str | None, ca_bundle: str | None, reporter: Reporter) -> None:
    if not url:
        reporter.emit_message(Severity.INFO, Subject.MONITOR, text.MONITOR_NOT_CONFIGURED)
        return
    body = text.MONITOR_TEST_BODY.format(machine=identity.get_machine_name())
    failure = send_heartbeat(url, body, endpoint="log", tls_context=create_tls_context(url, ca_bundle))
    reporter.emit_message(Severity.WARNING if failure else Severity.OK, Subject.MONITOR, failure or text.MONITOR_WORKED)
