import itertools
from datetime import datetime

import pytest

from tests.support.samples import A
from van_agent.domain import names
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.names import NameDefect
from van_agent.domain.storage import EnvelopeKind, KeyLayout, classify_status_key

KEYS = KeyLayout("saida/", "processados/", "falhas/", "retorno/", "status/")
LAST_SECOND = datetime.fromisoformat("2026-12-31T20:59:59-03:00")


def take_keys(keys, count):
    return list(itertools.islice(keys, count))


@pytest.mark.parametrize(
    ("expected_defect", "file_names"),
    [
        (None, [A, "Ç" * 100, "CONTA.REM", "COM10.REM", " A.REM", "A.recepcao-1", "A.duplicado"]),
        (NameDefect.IN_SUBDIRECTORY, ["sub/A.REM", "../A.REM"]),
        (NameDefect.TOO_LONG, ["A" * 201, "Ç" * 101]),
        (NameDefect.INVALID_ON_WINDOWS, [*(f"A{character}B" for character in '<>:"\\|?*\0\n'), "A.", "A ", ".."]),
        (NameDefect.INVALID_ON_WINDOWS, ["nul", "CON.REM", "aux .tar.gz", "LPT1", "COM¹.REM"]),
        (NameDefect.MISCLASSIFIED_BY_BACKEND, ["recepcao-1.REM", "A.duplicado-1"]),
    ],
)
def test_name_defects(expected_defect, file_names):
    assert {name: names.find_name_defect(name) for name in file_names} == dict.fromkeys(file_names, expected_defect)


@pytest.mark.parametrize(
    ("suffix", "is_client_stamp"),
    [
        ("20260827144136", True),
        ("20260827144136918", True),
        ("20280229000000", True),
        ("2026082714413", False),
        ("202608271441369180", True),
        ("20270229000000", False),
        ("20260827244136", False),
        ("27082026144136", False),
        ("2026082714413\u0666", False),
    ],
)
def test_client_stamp_is_a_real_date_of_14_or_more_digits(suffix, is_client_stamp):
    assert (names.strip_client_stamp(f"A.REM.{suffix}") == "A.REM") is is_client_stamp


@pytest.mark.parametrize(
    ("key", "expected_key", "expected_kind"),
    [
        (KEYS.build_outcome_key("A"), "status/A.json", EnvelopeKind.OUTCOME),
        (
            KEYS.build_duplicate_key("A", LAST_SECOND),
            "status/A.duplicado-20261231T235959Z.json",
            EnvelopeKind.DUPLICATE,
        ),
        (
            KEYS.build_reception_key("A.duplicado-1", LAST_SECOND),
            "status/recepcao-20261231T235959Z-A.duplicado-1.json",
            EnvelopeKind.RECEPTION,
        ),
        (
            KEYS.build_reception_key("A" + "Ç" * 120, LAST_SECOND),
            f"status/recepcao-20261231T235959Z-A{'Ç' * 99}.json",
            EnvelopeKind.RECEPTION,
        ),
    ],
    ids=["outcome", "duplicate", "reception", "long-reception"],
)
def test_status_keys(key, expected_key, expected_kind):
    assert (key, classify_status_key(key)) == (expected_key, expected_kind)


@pytest.mark.parametrize("template", ["status/A.duplicado-{}.json", "status/recepcao-{}-A-20200101T000000Z.json"])
def test_taken_stamped_key_is_followed_by_the_next_second(template):
    expected_keys = [template.format(stamp) for stamp in ("20261231T235959Z", "20270101T000000Z")]
    assert take_keys(KEYS.generate_status_keys(expected_keys[0]), 2) == expected_keys


def test_outcome_key_has_no_alternative():
    assert list(KEYS.generate_status_keys("status/A.json")) == ["status/A.json"]


def test_second_object_of_a_name_gets_a_stamped_key():
    failed_keys = KEYS.generate_destination_keys("sub/A", TransferStatus.REVIEW, LAST_SECOND)
    assert take_keys(failed_keys, 2) == ["falhas/sub/A", "falhas/sub/A.duplicado-20261231T235959Z"]
    retorno_keys = KEYS.generate_retorno_keys("X", LAST_SECOND)
    assert take_keys(retorno_keys, 2) == ["retorno/X", "retorno/X.recebido-20261231T235959Z"]


def test_retorno_keys_fit_a_255_byte_segment():
    leaves = [key.removeprefix("retorno/") for key in take_keys(KEYS.generate_retorno_keys("Ç" * 255, LAST_SECOND), 3)]
    assert len(set(leaves)) == 3 and all(250 < len(leaf.encode()) <= 255 for leaf in leaves)
