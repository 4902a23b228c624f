"""`conferir` and `extrato` give one answer about a file, on the agent's machine and with only the bucket."""

import csv
import json
from datetime import timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import A, B, C, X, Y, format_go_envelope, get_claim_key
from van_agent.commands import file_state

ALL_DATES = ("--de", "01/01/2020", "--ate", "31/12/2099")


def get_rows(runner, *arguments):
    events = runner.run_mode("extrato", "--json", *(arguments or ALL_DATES)).events
    return {event["assunto"]: event["dados"] for event in events if "estado" in event.get("dados", {})}


def get_conclusions(runner):
    """Those of the statement, after checking that `conferir` has the same."""
    conclusions = {name: row["conclusao"] for name, row in get_rows(runner).items()}
    assert conclusions == {name: runner.get_conclusion(name) for name in conclusions}
    return conclusions


def publish_review(agent, *names):
    for name in names:
        agent.enqueue_remessas(name)
        agent.run_mode("transmissao", behaviour="resposta-perdida")


def test_answers_decide_reviews_everywhere_and_nothing_is_written(agent, laptop, proxy):
    publish_review(agent, A, B)
    assert get_conclusions(laptop) == {A: "desconhecido", B: "desconhecido"}
    agent.run_decision("resolver", A, result="enviado")
    agent.run_decision("resolver", B, result="nao-enviado")
    for operation in ("PUT", "COPY", "DELETE"):
        proxy.add_fault(operation, "", 403)
    assert get_conclusions(agent) == get_conclusions(laptop) == {A: "enviado", B: "nao-enviado"}
    assert laptop.run_mode("extrato").exit_code == 0
    assert "não deve descartar" in laptop.run_mode("conferir", "--arquivo", A).output


def test_logged_send_overrides_an_answer_of_nao_enviado(agent):
    publish_review(agent, A, B)
    agent.run_decision("resolver", A, B, result="nao-enviado")
    agent.append_log_line(Operation.SEND_END, f"saida\\{B}")
    assert get_conclusions(agent) == {A: "nao-enviado", B: "desconhecido"}


def test_published_falha_wins_over_the_review_in_its_claim(agent, laptop):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="recusa")
    claim = agent.get_claim(A) | {"envelope": json.dumps(json.loads(format_go_envelope(A, "revisao")))}
    agent.bucket.put_object(get_claim_key(A), json.dumps(claim).encode())
    assert get_conclusions(agent) == get_conclusions(laptop) == {A: "nao-enviado"}


def test_go_falha_needs_the_machine_or_an_answer(agent, laptop):
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "falha"))
    assert (get_conclusions(agent), get_conclusions(laptop)) == ({A: "nao-enviado"}, {A: "desconhecido"})
    agent.run_decision("resolver", A, result="nao-enviado")
    assert get_conclusions(laptop) == {A: "nao-enviado"}


def test_backup_copy_of_a_name_in_another_case_proves_nothing(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    events = agent.run_mode("conferir", "--arquivo", A.lower(), "--json").events
    assert events[-1]["dados"]["conclusao"] == "desconhecido" and events[-2]["itens"][0] == A
    agent.enqueue_remessas(A.lower(), data=b"other bytes")
    for _ in range(2):
        assert get_conclusions(agent) == {A: "enviado", A.lower(): "desconhecido"}
        agent.run_mode("transmissao")


def test_key_in_a_subdirectory_is_not_the_file_of_its_last_component(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.enqueue_remessas(f"s/{A}")
    assert agent.get_conclusion(f"s/{A}") == "na-fila"
    agent.run_mode("transmissao")
    assert agent.get_conclusion(f"s/{A}") == "nao-enviado"


@pytest.mark.parametrize("is_replaced", [False, True])
def test_hold_is_shown_as_the_next_cycle_will_apply_it(agent, laptop, is_replaced):
    agent.enqueue_remessas(A, B, data=make_sample_content(A))
    if is_replaced:
        agent.run_mode("transmissao")
        agent.enqueue_remessas(B)
    for runner in (agent, laptop):
        assert get_rows(runner)[B]["estado"] == "suspensa"
        assert "suspensa" in runner.run_mode("conferir", "--arquivo", B, "--json").events[-1]["texto"]
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A]


def test_held_names_are_not_downloaded(agent, proxy):
    agent.enqueue_remessas(A, B)
    for name in (A, B):
        proxy.backdate_object(f"saida/{name}", timedelta(days=3))
    agent.run_mode("transmissao")
    request_count = len(proxy.list_requests("GET", "saida/"))
    assert {row["estado"] for row in get_rows(agent).values()} == {"suspensa"}
    assert len(proxy.list_requests("GET", "saida/")) == request_count


def test_unreadable_record_affects_only_its_file(agent):
    agent.enqueue_remessas(A, B)
    agent.run_decision("cancelar", A, B)
    agent.get_record_path(A).write_text("{")
    assert get_conclusions(agent) == {A: "desconhecido", B: "nao-enviado"}


def test_send_whose_envelope_is_gone_is_listed_in_a_partial_statement(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.delete_object(f"status/{A}.json")
    result = agent.run_mode("extrato")
    assert result.exit_code == 70 and "PARCIAL" in result.output and get_conclusions(agent) == {A: "enviado"}


def test_duplicate_retorno_under_a_new_name_is_found_with_only_the_bucket(agent, laptop):
    for name in (X, Y):
        agent.offer_retornos(name, data=b"same bytes")
        agent.run_mode("recepcao")
    assert get_conclusions(laptop) == {X: "recebido", Y: "recebido"}


def test_repeated_name_is_not_counted_as_a_second_payment(agent):
    for _ in range(2):
        agent.enqueue_remessas(A)
        agent.run_mode("transmissao")
    totals = next(event for event in agent.run_mode("extrato", "--json").events if event["assunto"] == "totais")
    assert totals["dados"]["conclusoes"] == {"enviado": 1} and totals["itens"] == [
        "1 remessa saiu",
        "1 arquivo repetido",
    ]


def test_csv_ends_with_the_conclusion_and_with_other_open_incidents(agent):
    publish_review(agent, A)
    agent.enqueue_remessas(B)
    path = agent.root_directory / "extrato.csv"
    agent.run_mode("extrato", "--de", "01/01/2020", "--ate", "31/01/2020", "--destino", path)
    lines = list(csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter=";"))
    assert [(line["arquivo"], line["estado"]) for line in lines] == [(B, "na-fila"), (A, "")]
    assert list(lines[0].items())[-1] == ("conclusao", "na-fila")


def test_split_listing_omits_no_key(agent, monkeypatch):
    monkeypatch.setattr(file_state, "MAX_PAGE_SIZE", 2)
    names = [f"PAG_1.{day:02}082026.REM" for day in range(1, 32, 2)] + ["PAG_1.09", "PAG_2.01.REM", "recepcao.REM", "z"]
    for name in names:
        agent.bucket.put_object(f"status/{name}.json", format_go_envelope(name, "transmitido"))
    events = agent.run_mode("extrato", "--json", *ALL_DATES).events
    assert sorted(event["assunto"] for event in events if "estado" in event.get("dados", {})) == sorted(names)


@pytest.mark.parametrize("name", [A, C])
def test_resolver_suggests_a_name_that_has_an_outcome_or_an_incident(agent, laptop, name):
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "revisao"))
    publish_review(agent, C)
    result = laptop.run_decision("resolver", name.lower(), result="enviado")
    assert result.exit_code == 70 and name in result.output
