"""Tests the agent's assumptions and settings against the newest part of the log, BACKUP and the ledger."""

import contextlib
import itertools
import ntpath
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from van_agent.config.settings import AgentSettings
from van_agent.cycle.outbound.admission import AdmissionPolicy
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import CorruptRecordError, Message, Severity
from van_agent.domain.log_line import LogLine, Operation, normalize_name
from van_agent.ledger.repository import RemessaRecord
from van_agent.messages import common
from van_agent.messages import preflight as text
from van_agent.messages.common import Subject
from van_agent.messages.incidents import format_command
from van_agent.messages.preflight import Assumption
from van_agent.services import Services
from van_agent.spool.backup import BackupIndex
from van_agent.stcp.log import TransferLog
from van_agent.system import clock, files

_SAMPLE_LINE_COUNT = 2000
# Operations 0004, 0005 and 0007, after an optional BOM. Idle connections, which fill the log, are never decoded.
_TRANSFER_LINE = rb"\D{0,3}\d{14}000[457]"
_MAX_SHORT_NAME_LENGTH, _NAME_TOO_LONG = 26, 1101
# Of a ledger with more records, only the recent ones are read.
_MAX_RECORD_COUNT, _RECENT_RECORD_AGE = 5000, timedelta(days=90)
_VERDICTS = {Severity.OK: "provada", Severity.CONFIGURATION: "contradita"}


class _Finding(NamedTuple):
    """`severity` is OK for proven, CONFIGURATION for contradicted, and INFO or WARNING for unproven."""

    severity: Severity
    message: Message


@dataclass
class _Transfers:
    """The newest line of each kind, of our profile."""

    attempt: LogLine | None = None
    send: LogLine | None = None
    reception: LogLine | None = None
    # A successful send of a long name, or a refusal for its length.
    long_name: LogLine | None = None
    # The names that the ledger has as failed, and the log as sent.
    sent_names: set[str] = field(default_factory=set)


def check_history(services: Services) -> bool:
    """Report each assumption, and each misreported remessa. Return whether BACKUP is contradicted."""
    settings, log, reporter = services.settings, services.spool.log, services.reporter
    failed_records = _read_failed_records(services)
    failed_names = [record.name for record in failed_records]
    sample = list(itertools.islice(log.read_newest_lines(rb"\D{0,3}\d{18}"), _SAMPLE_LINE_COUNT))
    own_lines = list(filter(log.is_own_profile, sample))
    layout = _check_layout(log, own_lines or sample)
    # Shifted columns would make every other finding a false one.
    transfers = _Transfers() if layout.severity is Severity.CONFIGURATION else _find_transfers(services, failed_names)
    send = transfers.send
    backup = BackupIndex(settings.stcp_backup_dir, [*failed_names, send.file_name] if send else failed_names)
    if send or failed_names:
        backup.refresh_index()
    findings = {
        Assumption.LAYOUT: layout,
        Assumption.PROFILE: _check_profile(log, sample, bool(own_lines or transfers.attempt or transfers.reception)),
        Assumption.OUTBOUND: _check_directory(settings, Assumption.OUTBOUND, "stcp_outbound_dir", transfers.attempt),
        Assumption.INBOUND: _check_directory(settings, Assumption.INBOUND, "stcp_inbound_dir", transfers.reception),
        Assumption.BACKUP: _check_backup(services, backup, send),
        Assumption.SIZE: _check_size(backup, send),
        Assumption.LONG_NAMES: _check_long_names(transfers.long_name),
    }
    for assumption, (severity, message) in findings.items():
        verdict = _VERDICTS.get(severity, "nao-provada")
        message = Message(f"{text.VERDICT_LABELS[verdict]}: {message.text}", message.hint)
        reporter.emit_message(severity, assumption, message, data={"premissa": assumption, "veredito": verdict})
    reporter.emit_message(Severity.INFO, text.CLIENT_OPTIONS, text.CHECK_MANUALLY)
    for record in failed_records:
        with reporter.isolate_errors(record.name):
            _report_if_sent(services, record, backup, is_logged=normalize_name(record.name) in transfers.sent_names)
    return findings[Assumption.BACKUP].severity is Severity.CONFIGURATION


# The ledger


def check_name_rules(services: Services) -> None:
    """Warn if the last remessa that was sent would now be refused: the queue is usually empty, and shows nothing."""
    policy, remessas = AdmissionPolicy.from_settings(services.settings), services.ledger.remessas
    sent_records = (record for record in remessas.read_newest_records() if record.status is TransferStatus.SENT)
    latest = max(sent_records, key=lambda record: record.registered_at, default=None)
    if latest and policy.find_refusal(latest.name, size=1):
        message = text.LAST_NAME_REFUSED.fill_template(name=latest.name)
        services.reporter.emit_message(Severity.WARNING, text.NAME_RULES, message)


def _read_failed_records(services: Services) -> list[RemessaRecord]:
    """Also show the counts, which reveal a mistyped ledger path, and warn of each unreadable record."""
    ledger, reporter = services.ledger, services.reporter
    remessa_count, retorno_count = ledger.remessas.count_records(), ledger.retornos.count_records()
    since = clock.get_now() - _RECENT_RECORD_AGE if remessa_count > _MAX_RECORD_COUNT else None
    hint = text.ONLY_RECENT_RECORDS.format(days=_RECENT_RECORD_AGE.days) if since else ""
    if not (remessa_count or retorno_count):
        hint = text.EMPTY_LEDGER_HINT
    counts = text.RECORD_COUNT.format(directory=ledger.directory, remessas=remessa_count, retornos=retorno_count)
    reporter.emit_message(Severity.INFO, Subject.LEDGER, Message(counts, hint))
    failed_records = []
    for repository, modified_since in ((ledger.remessas, since), (ledger.outbox, None)):
        for path in repository.list_paths(modified_since=modified_since):
            try:
                record = repository.read_path(path)
            except (CorruptRecordError, OSError) as error:
                reporter.emit_message(Severity.WARNING, Subject.LEDGER, common.describe_error(error))
                continue
            if isinstance(record, RemessaRecord) and record.status not in (None, TransferStatus.SENT):
                failed_records.append(record)
    return sorted(failed_records, key=lambda record: record.registered_at)


def _report_if_sent(services: Services, record: RemessaRecord, backup: BackupIndex, *, is_logged: bool) -> None:
    name = record.name
    has_copy = backup.find_verified_copy(name, record.sha256) if record.sha256 else backup.get_copies(name)
    if has_copy or is_logged:
        message = text.MISREPORTED.fill_template(status=record.status, source="BACKUP" if has_copy else "log")
        options = "--resultado enviado", '--motivo "TEXTO"'
        command = format_command("resolver", name, *options, config_path=services.request.config_path)
        services.reporter.emit_message(Severity.WARNING, name, message, items=[command])


# The log


def _find_transfers(services: Services, failed_names: Sequence[str]) -> _Transfers:
    """Read the log backward, until each kind of line is found and no name of `failed_names` is left to look for."""
    log, found, pending_names = services.spool.log, _Transfers(), set(map(normalize_name, failed_names))
    needs_reception = services.settings.stcp_inbound_dir is not None
    for line in log.read_newest_lines(_TRANSFER_LINE):
        # A short line with no extension may have been cut inside a directory's name.
        is_whole = line.is_parseable and (not line.is_short or "." in line.file_name)
        if not (is_whole and line.profile and log.is_own_profile(line)):
            continue
        is_sent = line.is_successful(Operation.SEND_END)
        if line.is_send:
            found.attempt = found.attempt or line
        elif line.is_successful(Operation.RECEIVE_END):
            found.reception = found.reception or line
        if is_sent:
            found.send = found.send or line
            found.sent_names |= line.normalized_names & pending_names
            pending_names -= line.normalized_names
        if (is_sent and len(line.file_name) > _MAX_SHORT_NAME_LENGTH) or line.result == _NAME_TOO_LONG:
            found.long_name = found.long_name or line
        if found.send and found.long_name and (found.reception or not needs_reception) and not pending_names:
            break
    return found


def _check_layout(log: TransferLog, lines: Sequence[LogLine]) -> _Finding:
    """The two newest connection lines decide: one alone may be corrupt, and older ones may precede a client update."""
    fields = [line.path for line in lines if line.is_connection and (line.path or line.size is not None)][:2]
    if fields and all(re.fullmatch("[0-9 ]+", digits) for digits in fields):
        return _Finding(Severity.CONFIGURATION, text.LAYOUT_SHIFTED.fill_template(digits=fields[0]))
    if any(line.result is not None and line.size is not None for line in lines):
        return _Finding(Severity.OK, text.LAYOUT_PROVEN)
    return _Finding(Severity.WARNING, text.LAYOUT_UNPROVEN.fill_template(glob=log.glob, directory=log.directory))


def _check_profile(log: TransferLog, sample: Sequence[LogLine], has_own_line: bool) -> _Finding:
    if has_own_line:
        return _Finding(Severity.OK, text.PROFILE_PROVEN.fill_template(profile=log.profile))
    if others := common.format_list(sorted({line.profile for line in sample if line.profile})):
        return _Finding(Severity.WARNING, text.PROFILE_DIFFERS.fill_template(profile=log.profile, others=others))
    return _Finding(Severity.INFO, text.PROFILE_UNPROVEN.fill_template(profile=log.profile))


def _check_directory(settings: AgentSettings, assumption: Assumption, setting: str, line: LogLine | None) -> _Finding:
    configured: Path | None = getattr(settings, setting)
    logged = ntpath.dirname(line.path) if line else ""
    values = {"variable": settings.get_variable_name(setting), "configured": configured, "logged": logged}
    if configured and len(logged_tail := _get_tail(logged)) == 2:
        if logged_tail in (_get_tail(os.path.abspath(configured)), _get_tail(os.path.realpath(configured))):
            return _Finding(Severity.OK, text.DIRECTORY_PROVEN.fill_template(**values))
        # An 8.3 alias, or a relative path, may well be the same directory.
        if not any(re.search(r"~\d|^\.\.$", component) for component in logged_tail):
            return _Finding(Severity.CONFIGURATION, text.DIRECTORY_DIFFERS.fill_template(**values))
    return _Finding(Severity.INFO, text.DIRECTORY_UNPROVEN[assumption].fill_template(**values))


def _get_tail(directory: str) -> list[str]:
    """The last two components, without case. Accents are masked, since the log's encoding is not documented."""
    components = PureWindowsPath(ntpath.normpath(directory)).parts[-2:]
    return [re.sub("[^ -~]+", "?", component).lower() for component in components]


def _check_long_names(line: LogLine | None) -> _Finding:
    if not line:
        return _Finding(Severity.INFO, text.LONG_NAMES_UNPROVEN)
    if line.result:
        return _Finding(Severity.WARNING, text.LONG_NAMES_REFUSED.fill_template(name=line.file_name))
    return _Finding(Severity.OK, text.LONG_NAMES_PROVEN.fill_template(name=line.file_name))


# BACKUP


def _check_backup(services: Services, backup: BackupIndex, send: LogLine | None) -> _Finding:
    if not send:
        return _Finding(Severity.INFO, text.BACKUP_UNPROVEN)
    if copies := backup.get_copies(name := send.file_name):
        return _Finding(Severity.OK, text.BACKUP_PROVEN.fill_template(copy=max(copies)))
    for directory in _scan_nearby_directories(services):
        with contextlib.suppress(OSError):  # An unreadable directory shows nothing.
            (index := BackupIndex(directory, [name])).refresh_index()
            if send.size in _list_copy_sizes(index, name):
                message = text.BACKUP_DIFFERS.fill_template(configured=backup.directory, name=name, found=directory)
                return _Finding(Severity.CONFIGURATION, message)
    return _Finding(Severity.WARNING, text.BACKUP_LACKS_COPY.fill_template(name=name))


def _scan_nearby_directories(services: Services) -> Iterator[Path]:
    """Those under and beside SAÍDA, except the ones where a copy of a sent file has another explanation."""
    outbound_directory = services.settings.stcp_outbound_dir.resolve()
    excluded_directories = {directory.resolve() for directory in services.configuration.directories.values()}
    excluded_directories.add(services.spool.outbound.withdrawn_directory.parent.resolve())
    parents = [outbound_directory, outbound_directory.parent]
    for parent in parents:
        with contextlib.suppress(OSError):
            entries = files.scan_directory(parent)
            directories = sorted(parent / entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            yield from (directory for directory in directories if directory not in excluded_directories)
            parents += (directory for directory in directories if outbound_directory in directory.parents)


def _check_size(backup: BackupIndex, send: LogLine | None) -> _Finding:
    if not (send and send.size is not None and (sizes := _list_copy_sizes(backup, send.file_name))):
        return _Finding(Severity.INFO, text.SIZE_UNPROVEN)
    values = {"size": send.size, "name": send.file_name, "copy_size": sizes[-1]}
    if send.size in sizes:
        return _Finding(Severity.OK, text.SIZE_PROVEN.fill_template(**values))
    return _Finding(Severity.WARNING, text.SIZE_DIFFERS.fill_template(**values))


def _list_copy_sizes(index: BackupIndex, name: str) -> list[int]:
    statuses = (files.stat_or_none(index.directory / copy) for copy in sorted(index.get_copies(name)))
    return [status.st_size for status in statuses if status]
