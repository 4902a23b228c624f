import json

from tests.simulation import golden


def test_golden_file_matches_the_current_cycles():
    message = (
        "the golden file is stale: run python -m tests.simulation.golden, and tell the backend, which pins its hash"
    )
    assert golden.GOLDEN_PATH.read_text("utf-8") == golden.generate_golden_file(), message


def test_golden_file_covers_every_case_of_the_contract():
    cases = json.loads(golden.GOLDEN_PATH.read_bytes())["casos"]
    remessas = [
        (case["tipo"], case["envelope"]["situacao"], case["envelope"]["exitCode"], case["contaComoTransmissao"])
        for case in cases[:7]
    ]
    assert remessas == [
        ("remittance", "transmitido", 0, True),
        ("remittance", "falha", 1, False),
        ("remittance", "falha", None, False),
        ("duplicate", "transmitido", None, False),
        ("remittance", "revisao", None, False),
        ("remittance", "transmitido", None, True),
        ("remittance", "falha", None, False),
    ]
    assert cases[2]["envelope"]["detalhe"].startswith("[recusa-nomenclatura:padrao]")
    assert cases[6]["envelope"]["detalhe"].startswith("[cancelada]")
    receptions = [case["envelope"]["recepcao"] for case in cases[7:]]
    provenances = [(item["logDoCicloLido"], item["correlacionado"], "duplicado" in item) for item in receptions]
    assert provenances == [(True, True, False), (True, False, False), (False, False, False), (True, True, True)]
