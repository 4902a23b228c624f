"""One run of the fake client: the real client's known effects on its directories and its log."""

import dataclasses
import itertools
import os
import re
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from typing import Protocol

from stcp_encenado.fake_client import transfer_log
from stcp_encenado.fake_client.scenario import Behaviour, ClientPaths, Invocation, Phase, ProbeBehaviour, Scenario
from stcp_encenado.fake_client.transfer_log import Operation

ACCESS_DENIED, WRONG_PASSWORD, TOO_MANY_CONNECTIONS, CONNECTION_RESET, TIMED_OUT = 13, 504, 508, 10054, 10060
FILE_EXISTS = 413
EXIT_STARTUP_FAILURE, EXIT_EXECUTION_FAILURE = 3, 70
RESULT_FILE_NAME = "CLCP.ERR.TXT"
# A file name has at most 255 bytes, and the suffix takes up to 19.
_MAX_STEM_BYTES = 236
# A stamp in RESTART has the date on which the bank queued the file, not that of the reception.
_SENDER_DATE_AGE = timedelta(days=23)


class ClientHost(Protocol):
    """The client's external dependencies: the clock, the bank, the console and process control."""

    def get_local_time(self) -> datetime: ...

    def enter_phase(self, phase: Phase, *, hang: bool) -> None:
        """Does not return if `hang` is true."""

    def record_delivery(self, path: Path) -> None:
        """The bank has received the whole file at `path`."""

    def write_output(self, text: str) -> None: ...


class FakeStcpClient:
    def __init__(self, invocation: Invocation, paths: ClientPaths, scenario: Scenario, host: ClientHost) -> None:
        self._invocation, self._paths, self._scenario, self._host = invocation, paths, scenario, host
        self._log_line_count = 0
        self._stamp_counter = itertools.count(1)

    def run_session(self, *, is_connection_in_use: bool = False) -> int:
        """Connect, transfer and disconnect. Returns the process's exit code."""
        is_probe = self._is_probe()
        if is_probe:
            self._scenario = _build_probe_scenario(self._scenario)
        remessas = self._select_remessas()
        retornos = _list_files(self._paths.mailbox_directory) if self._invocation.receives else []
        behaviour = self._get_behaviour(*remessas, *retornos)
        if behaviour is Behaviour.SILENT_EXIT:
            return 0
        if behaviour is Behaviour.EXECUTION_FAILURE:
            return EXIT_EXECUTION_FAILURE
        if behaviour is Behaviour.STARTUP_FAILURE:
            self._host.write_output(self._scenario.startup_error_text)
            return EXIT_STARTUP_FAILURE

        self._enter_phase(Phase.CONNECTING, behaviour)
        if self._scenario.first_attempt_code:
            self._write_log_line(Operation.CONNECTION_START, result_code=self._scenario.first_attempt_code)
        result_code = self._get_connection_code(behaviour, remessas, is_probe=is_probe)
        if is_connection_in_use:
            result_code = TOO_MANY_CONNECTIONS
        self._write_log_line(Operation.CONNECTION_START, result_code=result_code)
        if not result_code:
            result_code = self._transfer_files(remessas, retornos)
            end_code = CONNECTION_RESET if result_code == CONNECTION_RESET else 0
            self._write_log_line(Operation.CONNECTION_END, result_code=end_code)
            if is_probe:
                result_code = self._scenario.probe_result_code

        if self._scenario.writes_result_file:
            (self._invocation.ini_path.parent / RESULT_FILE_NAME).write_bytes(f"{result_code}\r\n".encode())
        return 1 if result_code else 0

    def _is_probe(self) -> bool:
        if self._invocation.receives:
            return False
        paths = _list_files(self._paths.outbound_directory)
        return not any(self._invocation.name_filter.search(path.name) for path in paths)

    def _select_remessas(self) -> list[Path]:
        behaviour, name_filter = self._scenario.behaviour, self._invocation.name_filter
        if not self._invocation.sends or (behaviour is Behaviour.NO_ALTERNATION and "|" in name_filter.pattern):
            return []
        paths = _list_files(self._paths.outbound_directory)
        return [path for path in paths if behaviour is Behaviour.IGNORE_FILTER or name_filter.search(path.name)]

    def _get_behaviour(self, *paths: Path) -> Behaviour:
        pattern = self._scenario.applies_to
        is_applicable = not pattern or any(re.search(pattern, path.name) for path in paths)
        return self._scenario.behaviour if is_applicable else Behaviour.SUCCESS

    def _get_connection_code(self, behaviour: Behaviour, remessas: list[Path], *, is_probe: bool) -> int:
        if is_probe and self._scenario.probe_connection_code:
            return self._scenario.probe_connection_code
        codes = {Behaviour.IDENTITY_ERROR: WRONG_PASSWORD, Behaviour.NO_CONNECTION: TIMED_OUT}
        return codes.get(behaviour, self._scenario.send_connection_code if remessas else 0)

    def _transfer_files(self, remessas: list[Path], retornos: list[Path]) -> int:
        """Returns the last result code that is not 0. A connection reset ends the session."""
        result_code = 0
        for transfer_file, paths in ((self._send_file, remessas), (self._receive_file, retornos)):
            for path in paths:
                result_code = transfer_file(path, self._get_behaviour(path)) or result_code
                if result_code == CONNECTION_RESET:
                    return result_code
        return result_code

    def _send_file(self, path: Path, behaviour: Behaviour) -> int:
        if behaviour is Behaviour.RETRANSMISSION:
            self._attempt_send(path, Behaviour.REPLY_LOST)
            self._write_log_line(Operation.CONNECTION_END, result_code=CONNECTION_RESET)
            self._write_log_line(Operation.CONNECTION_START)
        result_code = self._attempt_send(path, behaviour)
        if result_code or behaviour is Behaviour.REFUSAL:
            return result_code
        if behaviour is Behaviour.BACKUP_FAILURE:
            return ACCESS_DENIED
        if behaviour is Behaviour.NO_BACKUP:
            path.unlink()
        else:
            shutil.move(path, self._paths.backup_directory / self._build_backup_name(path.name))
        self._enter_phase(Phase.BACKED_UP, behaviour)
        return 0

    def _attempt_send(self, path: Path, behaviour: Behaviour) -> int:
        logged_path, size = _build_logged_path(path.parent, path.name), path.stat().st_size
        self._write_log_line(Operation.SEND_START, file_path=logged_path, size=size)
        self._enter_phase(Phase.SENDING, behaviour)
        if behaviour not in (Behaviour.REFUSAL, Behaviour.CONNECTION_RESET):
            self._host.record_delivery(path)
            self._enter_phase(Phase.SENT, behaviour)
        result_code = {
            Behaviour.REFUSAL: self._scenario.failure_code,
            Behaviour.CONNECTION_RESET: CONNECTION_RESET,
            Behaviour.REPLY_LOST: CONNECTION_RESET,
        }.get(behaviour, 0)
        self._write_log_line(Operation.SEND_END, file_path=logged_path, size=size, result_code=result_code)
        return result_code

    def _receive_file(self, path: Path, behaviour: Behaviour) -> int:
        destination, unlogged_names = self._paths.inbound_directory / path.name, self._scenario.unlogged_names
        is_logged, size = not (unlogged_names and re.search(unlogged_names, path.name)), path.stat().st_size
        stamp = self._build_counter_stamp(self._host.get_local_time() - _SENDER_DATE_AGE)
        partial_path = destination.parent / "RESTART" / _append_suffix(path.name, f".{stamp}")
        logged_path = _build_logged_path(destination.parent, path.name)
        if is_logged:
            restart_path = _build_logged_path(destination.parent, "restart", partial_path.name)
            self._write_log_line(Operation.RECEIVE_START, file_path=restart_path)
        if refusal_code := self._get_reception_refusal_code(destination):
            if is_logged:
                self._write_log_line(Operation.RECEIVE_END, file_path=logged_path, result_code=refusal_code)
            # The code is only on that line: the connection, the result file and the exit code all report success.
            return 0
        partial_path.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, partial_path)
        self._enter_phase(Phase.RECEIVING, behaviour)
        if result_code := CONNECTION_RESET if behaviour is Behaviour.CONNECTION_RESET else 0:
            os.truncate(partial_path, size // 2)
        else:
            partial_path.replace(destination)
            (path.parent / "entregues").mkdir(exist_ok=True)
            path.replace(path.parent / "entregues" / path.name)
        if is_logged:
            self._write_log_line(Operation.RECEIVE_END, file_path=logged_path, size=size, result_code=result_code)
        self._enter_phase(Phase.RECEIVED, behaviour)
        return result_code

    def _get_reception_refusal_code(self, destination: Path) -> int:
        pattern = self._scenario.refused_retornos
        if pattern and re.search(pattern, destination.name):
            return self._scenario.reception_refusal_code
        return FILE_EXISTS if destination.exists() and not self._scenario.overwrites_inbound else 0

    def _enter_phase(self, phase: Phase, behaviour: Behaviour) -> None:
        self._host.enter_phase(phase, hang=behaviour is Behaviour.HANG and phase is self._scenario.hang_phase)

    def _build_backup_name(self, name: str) -> str:
        now, digit_count = self._host.get_local_time(), self._scenario.timestamp_digits
        stamp = self._build_counter_stamp(now) if digit_count == 18 else f"{now:%Y%m%d%H%M%S%f}"[:digit_count]
        return _append_suffix(name, self._scenario.backup_separator + stamp)

    def _build_counter_stamp(self, timestamp: datetime) -> str:
        return f"{timestamp:%Y%m%d%H%M%S}{next(self._stamp_counter) % 10_000:04}"

    def _write_log_line(self, operation: int, *, result_code: int = 0, file_path: str = "", size: int = 0) -> None:
        scenario = self._scenario
        if not scenario.writes_log or self._log_line_count == scenario.max_log_lines:
            return
        timestamp = self._host.get_local_time()
        line = transfer_log.format_line(
            timestamp, operation, scenario.profile, result_code=result_code, file_path=file_path, size=size
        )
        log_path = transfer_log.append_lines(self._paths.log_path_template, timestamp, line)
        self._log_line_count += 1
        if self._log_line_count == scenario.replace_log_after_lines:
            transfer_log.replace_log(log_path, scenario.log_replacement, timestamp)


def _build_probe_scenario(scenario: Scenario) -> Scenario:
    """The scenario that a probe runs under, by `scenario.probe_behaviour`."""
    match scenario.probe_behaviour:
        case ProbeBehaviour.NO_FAULT:
            return Scenario(profile=scenario.profile)
        case ProbeBehaviour.HANG:
            return Scenario(profile=scenario.profile, behaviour=Behaviour.HANG)
        case ProbeBehaviour.SILENT_EXIT:
            return Scenario(behaviour=Behaviour.SILENT_EXIT)
        case ProbeBehaviour.DEFAULT if scenario.behaviour is Behaviour.HANG:
            return dataclasses.replace(scenario, behaviour=Behaviour.SUCCESS)
        case _:
            return scenario


def _build_logged_path(directory: Path, *parts: str) -> str:
    """The real client logs the name of SAÍDA or ENTRADA in lower case."""
    return "\\".join((directory.parent.name, directory.name.lower(), *parts))


def _append_suffix(name: str, suffix: str) -> str:
    return name.encode(errors="surrogateescape")[:_MAX_STEM_BYTES].decode(errors="ignore") + suffix


def _list_files(directory: Path) -> list[Path]:
    return sorted((path for path in directory.iterdir() if path.is_file()), key=lambda path: path.name)
