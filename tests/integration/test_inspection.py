import json
import shutil

import pytest

from stcp_encenado.fake_client.transfer_log import Operation, format_line
from tests.support.samples import CORRELATED, CREATED_AT, INVALID_NAME, A, X, format_go_envelope
from tests.support.system import list_file_names


def get_conclusion(agent, name, expected_exit_code=0):
    result = agent.run_mode("conferir", "--arquivo", name, "--json")
    assert result.exit_code == expected_exit_code and result.events[-1]["dica"].startswith("Próximo passo")
    return result.events[-1]["dados"]["conclusao"]


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        ("sucesso", "enviado"),
        ("recusa", "nao-enviado"),
        ("sem-conexao", "na-fila"),
        ("sumico", "desconhecido"),
        ("resposta-perdida", "desconhecido"),
    ],
)
def test_conclusion_follows_what_the_bank_got(agent, behaviour, expected):
    agent.enqueue_remessas(A)
    assert get_conclusion(agent, A) == "na-fila"
    agent.run_mode("transmissao", behaviour=behaviour)
    before = agent.take_snapshot()
    assert get_conclusion(agent, A) == expected and agent.take_snapshot() == before


def test_remessa_moved_to_falhas_manually_has_no_outcome_to_rely_on(agent):
    agent.bucket.put_object(f"falhas/{A}", b"x")
    assert get_conclusion(agent, A) == "desconhecido"


def test_interrupted_remessa_that_left_shows_each_fact_once_in_order(agent):
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", "backup")
    agent.run_mode("transmissao")
    *timeline, copies, conclusion = agent.run_mode("conferir", "--arquivo", A, "--json").events
    assert copies["dados"]["prova"] == "confere"
    assert {event["dados"]["fonte"] for event in timeline} == {
        "reserva",
        "ocorrência",
        "BACKUP",
        "log",
        "bucket",
        "envelope",
    }
    assert (timestamps := [event["dados"]["horario"] for event in timeline]) == sorted(timestamps)
    assert list_file_names(agent.backup_directory)[0] in str(timeline) and f"processados/{A}" in str(timeline)
    assert sum("transmitido" in event["texto"] for event in timeline) == 1
    assert conclusion["texto"].startswith("ENVIADO") and "não pague de novo" in conclusion["dica"]


@pytest.mark.parametrize("operations", [[Operation.SEND_START], [Operation.SEND_START, Operation.SEND_END]])
def test_later_send_in_the_log_overturns_a_failure(agent, operations):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="recusa")
    for operation in operations:
        agent.append_log_line(operation, f"saida\\{A}")
    assert get_conclusion(agent, A) == "desconhecido"


def test_log_is_searched_whatever_its_letter_case(agent):
    agent.bucket.put_object(f"falhas/{A}", b"x")
    agent.append_log_line(Operation.SEND_END, f"saida\\{A.lower()}")
    assert get_conclusion(agent, A) == "desconhecido"


def test_with_the_bucket_down_only_proof_of_sending_is_conclusive(agent, proxy):
    agent.enqueue_remessas(A, INVALID_NAME)
    agent.run_mode("transmissao")
    proxy.add_fault("*", "", 403)
    assert (get_conclusion(agent, A, 70), get_conclusion(agent, INVALID_NAME, 70)) == ("enviado", "desconhecido")


@pytest.mark.parametrize("name", [A[:-1], "../registro", "*"])
def test_name_with_no_trace_is_unknown(agent, name):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    # The exit code depends on the server: MinIO refuses to list a prefix with "..".
    assert agent.run_mode("conferir", "--arquivo", name, "--json").events[-1]["dados"]["conclusao"] == "desconhecido"


def test_retornos_envelope_is_found_even_with_no_journal(agent):
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    shutil.rmtree(agent.ledger_directory / "diario")
    assert get_conclusion(agent, X) == "recebido"
    assert agent.bucket.list_keys("status/")[0] in agent.run_mode("conferir", "--arquivo", X).output


def test_retorno_that_is_waiting_or_will_be_quarantined_says_so(agent):
    agent.run_mode("recepcao")
    (agent.inbound_directory / X).write_bytes(b"x")
    assert get_conclusion(agent, X) == "na-entrada"
    agent.run_mode("recepcao")
    assert "quarentena" in str(agent.run_mode("conferir", "--arquivo", X, "--json").events[-1])


@pytest.mark.parametrize("result_code", [413, 10054])
def test_send_start_with_an_ambiguous_code_and_no_end_is_unknown(agent, result_code):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="recusa")
    agent.append_log_line(Operation.SEND_START, f"saida\\{A}", result_code=result_code)
    assert get_conclusion(agent, A) == "desconhecido"


def test_successful_send_line_inside_the_envelope_overturns_its_falha(agent):
    line = format_line(CREATED_AT, Operation.SEND_END, "PERFIL-DE-TESTE", file_path=f"saida\\{A}").decode()
    envelope = json.loads(format_go_envelope(A, "falha")) | {"logTransferencia": [line.rstrip("\r\n")]}
    agent.bucket.put_object(f"status/{A}.json", json.dumps(envelope).encode())
    agent.bucket.put_object(f"falhas/{A}", b"x")
    assert get_conclusion(agent, A) != "nao-enviado"


def test_key_or_path_resolves_to_its_name(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    backup_path = next(agent.backup_directory.iterdir())
    spellings = [f"saida/{A}", f"status/{A}.json", f"s3://bucket/processados/{A}", f"X:\\SAIDA\\{A}", backup_path]
    assert [get_conclusion(agent, spelling) for spelling in spellings] == ["enviado"] * len(spellings)


@pytest.mark.parametrize("misspelling", [A[:-4], A.replace("1.REM", "7.REM")])
def test_similar_names_are_listed_when_nothing_matches(agent, misspelling):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert A in agent.run_mode("conferir", "--arquivo", misspelling).output


def test_stored_copy_with_another_hash_is_reported(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert "diverge" not in agent.run_mode("conferir", "--arquivo", A, "--json").output
    agent.bucket.put_object(f"processados/{A}", b"altered")
    assert "diverge" in agent.run_mode("conferir", "--arquivo", A, "--json").output


def test_retorno_that_waits_during_an_outage_is_found(agent, proxy):
    proxy.add_fault("PUT", "", 403)
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    assert get_conclusion(agent, X) == "na-entrada" and X in agent.run_mode("situacao").output


def test_last_envelope_decides_whether_a_retorno_is_in_quarantine(agent):
    for unlogged_names in (X, None):
        agent.offer_retornos(X)
        agent.run_mode("recepcao", ENTREGAR_SEM_LOG=unlogged_names)
    assert agent.get_provenance() == {X: CORRELATED}
    assert "quarentena" not in str(agent.run_mode("conferir", "--arquivo", X, "--json").events[-1])


def test_rejected_decision_suggests_no_typed_name_and_is_attributed_to_its_mode(agent):
    agent.enqueue_remessas(A)
    result = agent.run_decision("resolver", A, result="enviado")
    assert result.exit_code == 70 and "talvez você procure" not in result.output
    assert "diário: resolver: " in agent.run_mode("conferir", "--arquivo", A).output
