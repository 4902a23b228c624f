import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from tests.support.evidence import build_line
from tests.support.samples import X
from van_agent.domain.provenance import Provenance

START, END = Operation.RECEIVE_START, Operation.RECEIVE_END


@pytest.mark.parametrize(
    ("lines", "file_size", "is_correlated"),
    [
        ([(START, 0, 0), (END, 0, 484)], 484, True),
        ([(END, 0, 484)], 485, True),
        ([(END, 0, 0)], 0, True),
        ([(END, 10054, 484), (END, 0, 484)], 484, True),
        ([], 484, False),
        ([(END, 0, 484)], 483, False),
        ([(START, 0, 0)], 484, False),
        ([(END, 0, 484), (START, 0, 0)], 484, False),
        ([(END, 0, 484), (END, 10054, 484)], 484, False),
        ([(END, 0, 484), (START, 0, 0), (END, 413, 0)], 484, True),
        ([(END, 0, 484), (END, 412, 0), (START, 0, 0), (END, 1104, 9999)], 484, True),
        ([(END, 0, 484), (START, 0, 0), (END, 413, 0)], 483, False),
        ([(END, 0, 484), (START, 0, 0), (START, 0, 0), (END, 413, 0)], 484, False),
        ([(START, 0, 0), (END, 412, 484)], 484, False),
    ],
)
def test_file_correlates_by_its_last_line_and_its_size(lines, file_size, is_correlated):
    raw_lines = [build_line(operation, X, result_code, size=size).raw for operation, result_code, size in lines]
    assert Provenance(lines=raw_lines, was_log_read=True).correlates_file(file_size) is is_correlated
