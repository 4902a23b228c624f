"""Whether a run of the client succeeded, and whether it blocks the next one."""

import pytest

from tests.support.evidence import build_evidence, build_run
from van_agent.domain.breaker_rules import BlockReason, RunFailure, find_block_reason, find_run_failure
from van_agent.domain.client_run import RunKind
from van_agent.domain.log_line import CodeClass, classify_code
from van_agent.domain.outcome import SpoolState
from van_agent.messages.connection import describe_failed_run
from van_agent.system.process import Termination


@pytest.mark.parametrize(
    ("expected_class", "codes"),
    [
        (CodeClass.IDENTITY, [503, 504, 20853, 20854, 20855]),
        (CodeClass.REFUSAL, [401, 406, 410, 412, 499, 1100, 1104]),
        (CodeClass.DUPLICATE, [413]),
        (CodeClass.CONNECTION, [501, 502, 505, 510, 599, 10000, 10999, 18000, 20852, 20856, 20999]),
        (CodeClass.OTHER, [None, 1, 183, 400, 407, 409, 414, 1001, 1105, 6801, 11000, 21000]),
    ],
)
def test_code_classes_at_their_boundaries(expected_class, codes):
    assert [classify_code(code) for code in codes] == [expected_class] * len(codes)


@pytest.mark.parametrize(
    ("log", "result_code", "exit_code", "expected_failure"),
    [
        ("connect:10060", 0, 1, None),
        ("connect disconnect", 10060, 0, RunFailure.RESULT_CODE),
        ("connect:10060 connect disconnect", None, 1, None),
        ("connect disconnect connect:10061", None, 0, RunFailure.RESULT_CODE),
        ("connect disconnect:10054", None, 0, RunFailure.RESULT_CODE),
        ("", None, 0, None),
        ("", None, 3, RunFailure.EXIT_CODE),
    ],
)
def test_result_file_decides_then_the_last_attempt_then_the_exit_code(log, result_code, exit_code, expected_failure):
    run = build_run(log, result_code, exit_code=exit_code)
    assert find_run_failure(run, [], has_received=False) is expected_failure


@pytest.mark.parametrize(
    ("log", "result_code", "has_succeeded"),
    [
        ("connect disconnect", 2, True),
        ("connect disconnect:401", 401, True),
        ("connect", None, True),
        ("connect disconnect", 504, False),
        ("connect disconnect:10054", 10054, False),
        ("connect:10060", 10060, False),
        ("", 2, False),
    ],
)
def test_probe_that_connected_succeeded_unless_a_code_says_that_the_connection_failed(log, result_code, has_succeeded):
    run = build_run(log, result_code, kind=RunKind.PROBE)
    assert (find_run_failure(run, [], has_received=False) is None) is has_succeeded


@pytest.mark.parametrize(
    ("log", "result_code", "has_received", "expected_failure"),
    [
        ("", None, False, RunFailure.NO_EVIDENCE),
        ("", None, True, None),
        ("", 0, False, None),
        ("connect", None, False, None),
    ],
)
def test_exit_code_0_is_no_evidence_from_a_client_known_to_leave_some(log, result_code, has_received, expected_failure):
    run = build_run(log, result_code, exit_code=0)
    assert find_run_failure(run, [], has_received=has_received, expects_evidence=True) is expected_failure


@pytest.mark.parametrize(
    ("log", "spool_state", "has_received", "has_succeeded"),
    [
        ("connect start end", SpoolState.GONE, False, True),
        ("connect start end:401", SpoolState.WITHDRAWN, False, True),
        ("connect", SpoolState.WITHDRAWN, True, True),
        ("connect start end:10054", SpoolState.WITHDRAWN, False, False),
    ],
)
def test_run_that_moved_a_file_or_had_one_refused_succeeded(log, spool_state, has_received, has_succeeded):
    run = build_run(log, 10054)
    assert (
        find_run_failure(run, [build_evidence(run, spool_state)], has_received=has_received) is None
    ) is has_succeeded


@pytest.mark.parametrize("termination", [Termination.TIMED_OUT, Termination.NOT_STARTED])
def test_timeout_or_failure_to_start_is_always_a_failed_run(termination):
    run = build_run("connect start end disconnect", 0, termination)
    assert find_run_failure(run, [build_evidence(run, SpoolState.GONE, is_in_backup=True)], has_received=True)


@pytest.mark.parametrize(
    ("log", "result_code", "unconfirmed_run_count", "expected_reason"),
    [
        ("connect:504", None, 1, BlockReason.IDENTITY_REJECTED),
        ("", 20854, 3, BlockReason.IDENTITY_REJECTED),
        ("connect disconnect", 0, 1, BlockReason.FILE_SKIPPED),
        ("connect disconnect:10054", 10054, 1, None),
        ("connect start end:401 disconnect", 401, 2, None),
        ("connect start end:401 disconnect", 401, 3, BlockReason.UNCONFIRMED_RUNS),
        ("connect:10061", 10061, 3, BlockReason.UNCONFIRMED_RUNS),
    ],
)
def test_block_after_a_send_run(log, result_code, unconfirmed_run_count, expected_reason):
    run = build_run(log, result_code)
    assert find_block_reason(run, [build_evidence(run)], unconfirmed_run_count) is expected_reason


def test_run_that_carried_no_file_does_not_block_on_the_count():
    assert find_block_reason(build_run("connect disconnect", 0), [], 3) is None


def test_code_413_with_no_send_names_the_restart_directory():
    run = build_run("connect disconnect:413", 413)
    assert find_run_failure(run, [], has_received=False) is RunFailure.RESULT_CODE
    assert "RESTART" in describe_failed_run("413", run, is_blocked=False).hint
