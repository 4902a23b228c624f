"""From the spool and the log to an outcome."""

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from tests.support.evidence import build_evidence, build_line, build_lines, build_run
from tests.support.samples import A, B
from van_agent.domain.outcome import (
    FailureReason,
    InterruptedSendEvidence,
    LoggedSend,
    SpoolState,
    SpoolTraces,
    classify_interrupted_send,
    classify_outcome,
    classify_send_lines,
)
from van_agent.system.process import Termination

EXITED, NOT_STARTED = Termination.EXITED, Termination.NOT_STARTED
TIMED_OUT, CRASHED = Termination.TIMED_OUT, Termination.CRASHED


def classify_withdrawn(lines, result_code=0):
    """Classify a withdrawn file after a run whose log is complete and has `lines` inside its one connection."""
    run = build_run([*build_lines("connect"), *lines, *build_lines("disconnect")], result_code)
    return classify_outcome(build_evidence(run))


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("connect disconnect", LoggedSend.ABSENT),
        ("start end", LoggedSend.SUCCEEDED),
        ("start end start end:413", LoggedSend.SUCCEEDED),
        ("start end:401", LoggedSend.REJECTED),
        ("end:1101", LoggedSend.REJECTED),
        ("start:504", LoggedSend.REJECTED),
        ("start end:401 start end:499", LoggedSend.REJECTED),
        ("start", LoggedSend.INCONCLUSIVE),
        ("start:413", LoggedSend.INCONCLUSIVE),
        ("start:10054", LoggedSend.INCONCLUSIVE),
        ("start end:413", LoggedSend.INCONCLUSIVE),
        ("start end:13", LoggedSend.INCONCLUSIVE),
        ("start end:777777", LoggedSend.INCONCLUSIVE),
        ("start start end:401", LoggedSend.INCONCLUSIVE),
        ("start end:401 start", LoggedSend.INCONCLUSIVE),
        ("start end:10054 start end:401", LoggedSend.INCONCLUSIVE),
    ],
)
def test_send_lines_are_classified(log, expected):
    assert classify_send_lines(build_lines(log)) is expected


@pytest.mark.parametrize(
    ("log", "result_code", "options", "is_complete"),
    [
        ("connect disconnect", 0, {}, True),
        ("connect:10060", 10060, {}, True),
        ("connect:10060 disconnect:10060", 10060, {}, True),
        ("connect:10060 connect disconnect", 0, {}, True),
        ("connect connect:508 disconnect", 508, {}, False),
        ("", 0, {}, False),
        ("connect", 0, {}, False),
        ("disconnect", 0, {}, False),
        ("connect disconnect connect", 0, {}, False),
        ("connect disconnect disconnect", 0, {}, False),
        ("connect disconnect", None, {}, False),
        ("connect disconnect", 10054, {}, False),
        ("connect:10060", 0, {}, False),
        ("connect disconnect", 0, {"termination": TIMED_OUT}, False),
        ("connect disconnect", 0, {"termination": CRASHED}, False),
        ("connect disconnect", 0, {"is_log_continuous": False}, False),
    ],
    ids=str,
)
def test_log_completeness(log, result_code, options, is_complete):
    assert build_run(log, result_code, **options).is_log_complete is is_complete


@pytest.mark.parametrize(
    ("spool_state", "is_in_backup", "expected_status"),
    [
        (SpoolState.GONE, True, "transmitido"),
        (SpoolState.GONE, False, "revisao"),
        (SpoolState.WITHDRAWN, True, "revisao"),
        (SpoolState.WITHDRAWN, False, "falha"),
        (SpoolState.UNKNOWN, True, "revisao"),
        (SpoolState.UNKNOWN, False, "revisao"),
    ],
)
def test_spool_evidence_outranks_a_logged_refusal(spool_state, is_in_backup, expected_status):
    run = build_run("connect start end:401 disconnect", 401)
    assert classify_outcome(build_evidence(run, spool_state, is_in_backup=is_in_backup)).status == expected_status


@pytest.mark.parametrize(
    ("log", "result_code", "termination", "expected_status"),
    [
        ("connect start end:401 disconnect", 401, EXITED, "falha"),
        ("start end:401", None, EXITED, "falha"),
        ("start end:401", None, TIMED_OUT, "revisao"),
        ("start end:401", None, CRASHED, "revisao"),
        ("start end:401", 10054, EXITED, "revisao"),
        ("connect start end disconnect", 0, EXITED, "revisao"),
        ("connect start end:413 disconnect", 413, EXITED, "revisao"),
        ("connect start end:10054 connect:504", 504, EXITED, "revisao"),
        ("", None, NOT_STARTED, "falha"),
        ("start", None, NOT_STARTED, "revisao"),
        ("", 504, EXITED, "falha"),
        ("connect:20853", None, TIMED_OUT, "falha"),
        ("connect:10060", 10060, EXITED, "falha"),
        ("connect disconnect", 0, EXITED, "falha"),
        ("connect:10060", None, EXITED, "revisao"),
        ("connect:10060", 10054, EXITED, "revisao"),
        ("connect disconnect:413", 413, EXITED, "revisao"),
        ("", 401, EXITED, "revisao"),
        ("", None, EXITED, "revisao"),
        ("connect", None, TIMED_OUT, "revisao"),
    ],
    ids=str,
)
def test_withdrawn_file_is_falha_only_with_proof(log, result_code, termination, expected_status):
    assert classify_outcome(build_evidence(build_run(log, result_code, termination))).status == expected_status


def test_unreadable_log_proves_no_failure():
    assert classify_outcome(build_evidence(build_run("", 504, is_log_readable=False))).status == "revisao"


@pytest.mark.parametrize("length", range(19, 160, 7))
def test_send_line_truncated_anywhere_yields_review(length):
    assert classify_withdrawn([build_line(Operation.SEND_END, f"saida\\{A}", length=length)]).status == "revisao"


@pytest.mark.parametrize("width", range(200, 260, 3))
def test_path_too_long_for_its_field_yields_review(width):
    for directory in (("pasta " * 50)[:width], ("a b " * 70)[:width]):
        assert classify_withdrawn([build_line(Operation.SEND_END, f"{directory}\\{A}")]).status == "revisao"


def test_refusal_of_another_file_is_not_this_files_cause():
    lines = [build_line(Operation.SEND_START, B, length=160), build_line(Operation.SEND_END, B, 401, length=160)]
    assert classify_withdrawn(lines, 401) == ("falha", FailureReason.NOT_ATTEMPTED)


@pytest.mark.parametrize(
    ("traces", "expected_status"),
    [
        (SpoolTraces(backup=[A], verified_copy=A), "transmitido"),
        (SpoolTraces(backup=[A]), "revisao"),
        (SpoolTraces(backup=[A], verified_copy=A, outbound=[A]), "revisao"),
        (SpoolTraces(backup=[A], verified_copy=A, withdrawn=[A]), "revisao"),
        (SpoolTraces(), "revisao"),
    ],
)
@pytest.mark.parametrize("log", ["", "start end", "start end:401"])
def test_interrupted_send_depends_on_the_bytes_alone(traces, log, expected_status):
    assert classify_interrupted_send(InterruptedSendEvidence(traces, build_lines(log))) == expected_status
