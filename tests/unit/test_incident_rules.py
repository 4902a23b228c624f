import pytest

from tests.support.evidence import build_lines
from tests.support.samples import CREATED_AT, A
from van_agent.domain.envelope import Outcome, TransferStatus, build_envelope
from van_agent.domain.incidents import IncidentKind, Resolution, get_outcome_incidents, is_closed_by


@pytest.mark.parametrize("kind", IncidentKind)
def test_resolutions_that_close_each_kind(kind):
    exceptions = {IncidentKind.REVIEW: ["enviado", "nao-enviado"], IncidentKind.HOLD: []}
    closing_resolutions = [resolution for resolution in Resolution if is_closed_by(kind, resolution)]
    assert closing_resolutions == exceptions.get(kind, ["enviado", "nao-enviado", "ciente"])


def test_only_acknowledgement_closes_a_hold_whose_object_left_the_queue():
    assert [item for item in Resolution if is_closed_by(IncidentKind.HOLD, item, is_queued=False)] == ["ciente"]


@pytest.mark.parametrize(
    ("status", "detail", "log", "expected_kinds"),
    [
        ("transmitido", "", "start end", []),
        ("transmitido", "", "start end:10054 start end", [IncidentKind.REPEATED_SEND]),
        ("falha", "[recusa-conteudo:vazio]", "", [IncidentKind.FAILURE]),
        ("falha", "[cancelada] a pedido", "", []),
        ("revisao", "", "start start", [IncidentKind.REVIEW, IncidentKind.REPEATED_SEND]),
    ],
)
def test_incidents_that_an_outcome_opens(status, detail, log, expected_kinds):
    outcome = Outcome(TransferStatus(status), detail, log_lines=[line.raw for line in build_lines(log)])
    assert get_outcome_incidents(build_envelope(A, CREATED_AT, outcome)) == expected_kinds
