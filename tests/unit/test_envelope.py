import json

import pytest

from tests.support.samples import CREATED_AT, A, X, Y
from van_agent.domain.envelope import Outcome, ReceptionInfo, TransferStatus, build_envelope, parse_envelope


def build_detail(detail, context=""):
    return json.loads(build_envelope(A, CREATED_AT, Outcome(TransferStatus.FAILED, detail, context)).text)["detalhe"]


def test_envelope_text_is_what_the_backend_expects():
    assert build_envelope("Ç.REM", CREATED_AT, Outcome(TransferStatus.FAILED, "não")).text == (
        '{\n  "arquivo": "Ç.REM",\n  "executadoEm": "2026-08-18T12:00:00Z",\n  "situacao": "falha",\n'
        '  "detalhe": "não",\n  "exitCode": null,\n  "logTransferencia": []\n}\n'
    )


@pytest.mark.parametrize(
    ("detail", "context", "expected_detail"),
    [
        ("ç" * 512, "", "ç" * 512),
        ("ç" * 513, "", "ç" * 509 + "[…]"),
        ("instrução", "x" * 600, "instrução " + "x" * 499 + "[…]"),
        ("a\0b\nc\ud800d\U0001f600", "", "a?b?c?d?"),
    ],
    ids=["at-the-limit", "over-the-limit", "long-context", "unsafe-characters"],
)
def test_detail_fits_the_backends_column(detail, context, expected_detail):
    assert build_detail(detail, context) == expected_detail


@pytest.mark.parametrize("is_duplicate", [False, True])
def test_reception_fields_and_round_trip(is_duplicate):
    info = ReceptionInfo("0" * 64, f"retorno/{X}", is_correlated=False, was_log_read=True, is_duplicate=is_duplicate)
    envelope = build_envelope(Y, CREATED_AT, Outcome(TransferStatus.RECEIVED, "ok", log_lines=["linha"]), info)
    expected_fields = {"sha256": "0" * 64, "chave": f"retorno/{X}", "correlacionado": False, "logDoCicloLido": True}
    expected_fields |= {"duplicado": True, "duplicadoDe": f"retorno/{X}"} if is_duplicate else {}
    assert list(json.loads(envelope.text)["recepcao"].items()) == list(expected_fields.items())
    assert parse_envelope(envelope.text) == envelope


@pytest.mark.parametrize(
    "text",
    ["", "null", "[]", "{}", '{"situacao": "pago"}', '{"situacao": "recepcao", "recepcao": 1}', "[" * 100_000],
    ids=lambda text: text[:40],
)
def test_other_text_is_not_an_envelope(text):
    with pytest.raises(ValueError):
        parse_envelope(text)
