"""Which name a pasted argument stands for."""

import unicodedata

import pytest

from van_agent.commands.name_lookup import find_name
from van_agent.domain.storage import KeyLayout

KEYS = KeyLayout("saida/", "processados/", "falhas/", "retorno/", "status/")


def look_up_name(argument, *known_names):
    return find_name(argument, KEYS, known_names.__contains__)


@pytest.mark.parametrize(
    "argument",
    [
        " A.REM\r\n",
        '\u202a"saida/A.REM"',
        "\u201cA.REM\u201d,",
        "(`A.REM`).",
        "\ufeffA.\u200bREM\u00a0",
        "<s3://bucket/processados/A.REM>",
        "status/A.REM.json",
        "status/A.REM.duplicado-20260818T120000Z.json",
        "falhas/A.REM.duplicado-20260818T120000Z",
        "processados/_van-agent/reservas/A.REM.json",
        '"X:\\BACKUP\\A.REM.20260818120000123"',
    ],
)
def test_what_a_paste_adds_is_ignored(argument):
    assert look_up_name(argument, "A.REM", "B.REM") == "A.REM"


@pytest.mark.parametrize("name", [" A.REM", "'A.REM'", "A.REM.", "A.\u200bREM", "s/A.REM", "saida/A.REM"])
def test_exact_name_wins(name):
    assert look_up_name(name, "A.REM", name) == name


@pytest.mark.parametrize("argument", ['"s/A.REM"', "\u202asaida/s/A.REM", " s/A.REM"])
def test_pasted_name_keeps_its_subdirectory(argument):
    assert look_up_name(argument, "A.REM", "s/A.REM") == "s/A.REM"


@pytest.mark.parametrize(
    "argument", ["é.rem", unicodedata.normalize("NFD", "É.REM"), "É.REM.json", "É", "saida/s/É.REM", "saida/É.REM.json"]
)
def test_any_other_difference_finds_nothing(argument):
    assert look_up_name(argument, "É.REM") is None
