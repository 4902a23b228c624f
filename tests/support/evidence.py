"""Builders of log lines and client runs, for the unit tests of the pure rules."""

from stcp_encenado.fake_client.transfer_log import Operation, format_line
from tests.support.samples import CREATED_AT, A, B
from van_agent.domain.client_run import ClientRun
from van_agent.domain.log_line import decode_line
from van_agent.domain.outcome import SendEvidence, SpoolState
from van_agent.system.process import ProcessResult, Termination

_OPERATIONS = {
    "connect": Operation.CONNECTION_START,
    "disconnect": Operation.CONNECTION_END,
    "start": Operation.SEND_START,
    "end": Operation.SEND_END,
}


def build_line(operation, file_path="", result_code=0, *, size=0, length=482):
    """Parse the first `length` characters of a line that the fake client formats."""
    data = format_line(CREATED_AT, operation, "P", file_path=file_path, result_code=result_code, size=size)
    return decode_line(data[:length] + b"\r\n")


def build_lines(log):
    """Expand words such as "connect start end:401 disconnect". A number is a result code; sends are about `A`."""
    lines = []
    for word in log.split():
        name, _, result_code = word.partition(":")
        file_path = f"saida\\{A}" if name in ("start", "end") else ""
        lines.append(build_line(_OPERATIONS[name], file_path, int(result_code or 0)))
    return lines


def build_run(log="", result_code=None, termination=Termination.EXITED, *, exit_code=1, **options):
    """`log` is a list of lines, or text for `build_lines`. `result_code` is that of CLCP.ERR.TXT."""
    lines = build_lines(log) if isinstance(log, str) else log
    return ClientRun(ProcessResult(termination, exit_code), result_code, lines, **options)


def build_evidence(run, spool_state=SpoolState.WITHDRAWN, *, is_in_backup=False):
    """The evidence about `A`, in a batch with `B`."""
    return SendEvidence(A, run, spool_state, is_in_backup, batch_names=[A, B])
