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


def test_golden_file_obeys_the_rules_of_the_backend():
    document = json.loads(golden.GOLDEN_PATH.read_bytes())
    assert list(document) == ["descricao", "fonte", "casos"]
    for case in document["casos"]:
        assert list(case) == ["nome", "tipo", "contaComoTransmissao", "chave", "envelope"]
        envelope, leaf = case["envelope"], case["chave"].removeprefix("status/")
        key_type = (
            "reception" if leaf.startswith("recepcao-") else "duplicate" if ".duplicado-" in leaf else "remittance"
        )
        assert case["tipo"] == key_type and envelope["arquivo"] in leaf
        assert (envelope["situacao"] == "recepcao") == ("recepcao" in envelope) == (key_type == "reception")
        assert 0 < len(envelope["detalhe"]) <= 512 and isinstance(envelope["logTransferencia"], list)

    remessas, duplicates, receptions = (
        [case["envelope"] for case in document["casos"] if case["tipo"] == case_type]
        for case_type in ("remittance", "duplicate", "reception")
    )
    assert len({envelope["arquivo"] for envelope in remessas}) == len(remessas)
    duplicate_receptions = [envelope for envelope in receptions if "duplicado" in envelope["recepcao"]]
    assert [envelope["exitCode"] for envelope in duplicates + duplicate_receptions] == [None, None]
    info = duplicate_receptions[0]["recepcao"]
    assert info["duplicado"] is True and info["duplicadoDe"] == info["chave"]
    details = [envelope["detalhe"] for envelope in receptions if not envelope["recepcao"]["correlacionado"]]
    assert len(details) == len(set(details)) == 2
