"""Properties that hold for generated inputs."""

import ntpath
import re
from datetime import datetime
from pathlib import PureWindowsPath

from hypothesis import given
from hypothesis import strategies as st

from stcp_encenado.fake_client.transfer_log import format_line
from tests.support.evidence import build_line
from tests.support.samples import CREATED_AT
from van_agent.domain import names
from van_agent.domain.client_run import ClientRun
from van_agent.domain.envelope import TransferStatus, build_envelope
from van_agent.domain.log_line import decode_line
from van_agent.domain.outcome import SendEvidence, SpoolState, classify_outcome
from van_agent.domain.storage import EnvelopeKind, KeyLayout, classify_status_key
from van_agent.messages.details import describe_send
from van_agent.stcp.client import build_name_filter
from van_agent.system.process import ProcessResult, Termination

REJECTION_CODES = (401, 504, 1101)
LONG_ERROR = PermissionError(13, "Acesso negado", "C:\\" + "p" * 257, None, "D:\\" + "q" * 257)

regex_like_names = st.text("Aa.1+*?()|[]{}^$\\- ç#&~", min_size=1, max_size=6)
valid_names = st.text("AZaz09._- çÃ", min_size=1, max_size=40).filter(lambda name: not names.find_name_defect(name))
result_codes = st.sampled_from([0, 413, 10054, 13, 77777, *REJECTION_CODES])
log_lines = st.builds(
    build_line,
    st.sampled_from([2, 3, 4, 5]),
    st.sampled_from(["saida\\A.REM"] * 2 + ["saida\\B.REM", ""]),
    result_codes,
)
process_results = st.builds(
    ProcessResult, st.sampled_from(Termination), st.sampled_from([0, 1]), st.sampled_from([None, LONG_ERROR])
)
mostly_true = st.sampled_from([True, True, False])
send_evidence = st.builds(
    SendEvidence,
    name=st.just("A.REM"),
    run=st.builds(
        ClientRun, process_results, st.none() | result_codes, st.lists(log_lines, max_size=5), mostly_true, mostly_true
    ),
    spool_state=st.sampled_from([SpoolState.WITHDRAWN, *SpoolState]),
    is_in_backup=st.sampled_from([False, False, True]),
)


@given(st.binary(max_size=600))
def test_log_parser_accepts_any_bytes(data):
    line = decode_line(data)
    assert line.result is None or 0 <= line.result <= 999_999
    assert "\\" not in line.file_name and len(line.raw) <= len(data)


@given(valid_names, st.integers(2, 7), st.integers(0, 999_999), st.integers(0, 484))
def test_log_parser_reads_the_fake_clients_lines_whole_or_truncated(name, operation, result_code, length):
    data = format_line(CREATED_AT, operation, "PERFIL", file_path=f"saida\\{name}", result_code=result_code, size=968)
    assert decode_line(data)[1:] == ("20260818120000", operation, "PERFIL", result_code, 968, name, False)
    truncated_line = decode_line(data[:length])
    assert truncated_line.result in (None, result_code) and (truncated_line.may_match_name(name) or " " in name)


@given(st.lists(regex_like_names, min_size=1, max_size=4), regex_like_names)
def test_filter_matches_exactly_its_names(selected, other):
    pattern = re.compile(build_name_filter(selected))
    for name in (*selected, other, selected[0] + other, other + selected[-1], selected[0].replace(".", "x")):
        assert bool(pattern.search(name)) == (name in selected)


@given(valid_names, st.datetimes(datetime(1000, 1, 1)), st.text("0123456789", max_size=5), st.text("A._0", max_size=2))  # noqa: DTZ001
def test_backup_entry_matches_the_name_with_a_real_stamp_and_nothing_else(name, timestamp, extra_digits, affix):
    def is_copy(entry_name):
        return names.fold_case(name) in names.get_original_names(entry_name)

    stamp = f"{timestamp:%Y%m%d%H%M%S}"
    assert is_copy(name.upper())
    assert is_copy(f"{name.swapcase()}.{stamp}{extra_digits}")
    assert is_copy(f"{name}{affix}.{stamp}") == is_copy(f"{affix}{name}.{stamp}") == (not affix)
    assert not is_copy(f"{name}.{stamp[:13]}") and not is_copy(f"{name}.{stamp[:4]}13{stamp[6:]}")


@given(
    st.text(max_size=210)
    | st.lists(st.sampled_from(["recepcao-", ".duplicado", "-", "nul", ".", "/", " "])).map("".join)
)
def test_name_with_no_defect_is_one_safe_segment(name):
    if name and not names.find_name_defect(name):
        path = PureWindowsPath("C:/SAIDA", name)
        assert (path.parent, path.name) == (PureWindowsPath("C:/SAIDA"), name.rstrip(". "))
        assert not ntpath.isreserved(name)
        keys = KeyLayout("a/", "b/", "c/", "d/", "status/")
        assert classify_status_key(keys.build_outcome_key(name)) is EnvelopeKind.OUTCOME
        assert len(keys.build_duplicate_key(name, CREATED_AT).removeprefix("status/").encode()) <= 255


@given(send_evidence)
def test_detail_fits_and_keeps_its_instruction_and_its_code(evidence):
    outcome = describe_send(classify_outcome(evidence), evidence)
    detail = build_envelope("A.REM", CREATED_AT, outcome).detail
    assert len(detail.encode("utf-16-le")) // 2 <= 512 and detail.startswith(outcome.detail)
    assert detail.endswith("[…]") or len(f"{outcome.detail} {outcome.context}".rstrip()) <= 512


@given(send_evidence)
def test_outcome_states_only_what_is_proven(evidence):
    status, run = classify_outcome(evidence).status, evidence.run
    assert (status is TransferStatus.SENT) == (evidence.spool_state is SpoolState.GONE and evidence.is_in_backup)
    if status is not TransferStatus.FAILED:
        return
    assert evidence.spool_state is SpoolState.WITHDRAWN and not evidence.is_in_backup and run.is_log_readable
    send_lines = [line for line in run.lines if line.operation in (4, 5) and line.file_name != "B.REM"]
    assert all(line.file_name for line in send_lines)
    assert all(line.result in REJECTION_CODES for line in send_lines if line.operation == 5 or line is send_lines[-1])
    logged_codes = [line.result for line in run.lines]
    has_exited = run.process.termination is Termination.EXITED
    if send_lines:
        assert has_exited
    elif run.process.termination is not Termination.NOT_STARTED and 504 not in (run.result_code, *logged_codes):
        assert has_exited and run.is_log_continuous and run.result_code in logged_codes
