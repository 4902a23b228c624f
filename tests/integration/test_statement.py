"""`extrato`: its sources, its proof, and its two files."""

import csv
import json
import os
from datetime import UTC, datetime, timedelta

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import (
    CLAIM_PREFIX,
    INVALID_NAME,
    OPERATOR_REASON,
    A,
    B,
    C,
    D,
    X,
    Y,
    format_go_envelope,
    get_claim_key,
)
from tests.support.system import compute_sha256
from van_agent.commands import file_state, statement_sources
from van_agent.system import files

CONTRACT_FIELDS = ["arquivo", "horario", "direcao", "estado", "bytes", "sha256", "prova", "resolucao"]
# The date of `format_go_envelope`.
GO_PERIOD = ("--de", "18/08/2026", "--ate", "2026-08-18")
EMPTY_PERIOD = ("--de", "01/01/2020", "--ate", "31/01/2020")


def list_rows(agent, *arguments, expected_exit_code=0):
    result = agent.run_mode("extrato", "--json", *arguments)
    assert result.exit_code == expected_exit_code
    data = [event["dados"] for event in result.events if "dados" in event]
    assert [item["parcial"] for item in data if "totais" in item] == [expected_exit_code != 0]
    return [item for item in data if "estado" in item]


def get_rows(agent, *arguments, **options):
    rows = list_rows(agent, *arguments, **options)
    assert len({row["arquivo"] for row in rows}) == len(rows)
    return {row["arquivo"]: row for row in rows}


def get_column(rows, field):
    return {name: row[field] for name, row in rows.items()}


def write_statement(agent, file_name, *arguments, expected_exit_code=0):
    path = agent.root_directory / file_name
    assert agent.run_mode("extrato", "--destino", path, *arguments).exit_code == expected_exit_code
    return path.read_bytes().decode()


def parse_csv(content):
    assert content.startswith("\ufeff") and content.count("\ufeff") == 1
    return list(csv.DictReader(content[1:].splitlines(), delimiter=";"))


def put_outcome(agent, name, executed_at):
    envelope = json.loads(format_go_envelope(name, "transmitido")) | {"executadoEm": executed_at}
    agent.bucket.put_object(f"status/{name}.json", json.dumps(envelope).encode())


@pytest.fixture
def used_agent(agent):
    """Has sent A and received X."""
    agent.enqueue_remessas(A)
    agent.offer_retornos(X)
    assert agent.run_modes("transmissao", "recepcao") == [0, 0]
    return agent


def test_statement_has_proof_and_changes_nothing(used_agent, proxy):
    used_agent.enqueue_remessas(B)
    snapshot = used_agent.take_snapshot()
    rows = get_rows(used_agent)
    assert used_agent.take_snapshot() == snapshot
    assert [proxy.list_requests(operation) for operation in ("PUT", "COPY", "DELETE")] == [[], [], []]
    assert get_column(rows, "estado") == {A: "transmitido", X: "recebido", B: "na-fila"}
    assert get_column(rows, "prova") == {A: "confere", X: "confere", B: "ausente"}
    assert rows[A]["horario"] == used_agent.get_outcome(A)["executadoEm"]
    for name, row in rows.items():
        content = make_sample_content(name)
        assert list(row)[:8] == CONTRACT_FIELDS and not row["atencao"]
        assert (row["bytes"], row["sha256"]) == (len(content), compute_sha256(content))


def test_replacement_machine_has_the_same_statement(used_agent, second_agent):
    assert get_rows(second_agent) == get_rows(used_agent) != {}


def test_go_outcome_is_dated_by_its_envelope_and_has_no_proof(agent):
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "transmitido"))
    agent.bucket.put_object(f"processados/{A}", b"conteudo")
    assert get_rows(agent) == {}
    row = get_rows(agent, *GO_PERIOD)[A]
    assert (row["horario"], row["prova"], row["bytes"]) == ("2026-08-18T11:00:00Z", "ausente", 8)
    assert not row["atencao"]
    agent.write_backup_copy(A, b"outro conteudo")
    row = get_rows(agent, *GO_PERIOD)[A]
    assert (row["sha256"], row["atencao"]) == (None, True)


def test_failure_that_backup_contradicts_requires_an_operator(agent):
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "falha"))
    assert not get_rows(agent, *GO_PERIOD)[A]["atencao"]
    agent.write_backup_copy(A, b"conteudo")
    row = get_rows(agent, *GO_PERIOD)[A]
    assert row["atencao"] and row["conclusao"] == "enviado" and "não deve descartar" in row["observacao"]


def test_period_is_in_local_dates_and_covers_keys_after_the_receptions(agent):
    midnight = datetime(2026, 8, 18).astimezone().astimezone(UTC)
    offsets = {A: -1, B: 0, "zeta.REM": 86399, D: 86400}
    for name, seconds in offsets.items():
        put_outcome(agent, name, f"{midnight + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}")
    agent.bucket.put_object("status/recepcao-20200101T000000Z-A.RET.json", b"never read")
    assert list(get_rows(agent, *GO_PERIOD)) == [B, "zeta.REM"]


def test_one_day_reads_no_envelope_of_another(used_agent, proxy, monkeypatch):
    monkeypatch.setattr(statement_sources, "MAX_UNFILTERED_LATE_ENVELOPES", 0)
    put_outcome(used_agent, B, "2020-01-01T12:00:00Z")
    proxy.backdate_object(f"status/{B}.json", timedelta(days=1000))
    # C was claimed long ago, and D, from the Go agent, has no claim. Both envelopes were published today.
    for name in (C, D):
        used_agent.bucket.put_object(f"status/{name}.json", format_go_envelope(name, "transmitido"))
    claim = used_agent.get_claim(A) | {"arquivo": C}
    used_agent.bucket.put_object(get_claim_key(C), json.dumps(claim).encode())
    proxy.backdate_object(get_claim_key(C), timedelta(days=1000))

    assert list(get_rows(used_agent, *GO_PERIOD)) == [C, D]
    assert len(proxy.list_requests("GET", "status/")) == 2


def test_copied_bucket_is_not_pruned_by_its_times(agent, monkeypatch):
    monkeypatch.setattr(statement_sources, "MAX_UNFILTERED_LATE_ENVELOPES", 0)
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "transmitido"))
    claim = {"arquivo": A, "token": "t", "maquina": "m", "registradoEm": "2026-08-18T11:00:00Z"}
    agent.bucket.put_object(get_claim_key(A), json.dumps(claim).encode())
    assert list(get_rows(agent, *GO_PERIOD)) == [A]


@pytest.mark.parametrize("location", ["processados", "BACKUP", "retorno", "archive"])
def test_altered_copy_diverges(used_agent, location):
    name = A if location in ("processados", "BACKUP") else X
    if location == "BACKUP":
        next(used_agent.backup_directory.iterdir()).write_bytes(b"altered")
    elif location == "archive":
        (used_agent.archive_directory / X).write_bytes(b"altered")
    else:
        used_agent.bucket.put_object(f"{location}/{name}", b"altered")
    rows = get_rows(used_agent)
    assert get_column(rows, "prova") == {A: "confere", X: "confere", name: "diverge"}
    assert rows[name]["atencao"] and rows[name]["sha256"] == compute_sha256(make_sample_content(name))


def test_deleted_copies_leave_no_proof(used_agent):
    used_agent.delete_object(f"processados/{A}")
    next(used_agent.backup_directory.iterdir()).unlink()
    assert get_rows(used_agent)[A]["prova"] == "ausente"


def test_same_name_files_and_duplicates_of_a_retorno_each_have_a_row(used_agent, advance_clock):
    for name, data in ((X, b"another day"), (Y, make_sample_content(X))):
        advance_clock(timedelta(seconds=2))
        used_agent.offer_retornos(name, data=data)
        used_agent.run_mode("recepcao")
    (used_agent.archive_directory / X).unlink()
    rows = [(row["arquivo"], row["estado"], row["prova"]) for row in list_rows(used_agent)]
    assert sorted(rows) == sorted(
        [(A, "transmitido", "confere"), *[(X, "recebido", "confere")] * 2, (Y, "duplicado", "confere")]
    )


def test_name_queued_again_is_listed_beside_its_outcome(used_agent):
    used_agent.enqueue_remessas(A, data=b"other bytes")
    for expected_state in ("na-fila", "duplicado"):
        rows = [row for row in list_rows(used_agent) if row["arquivo"] == A]
        assert {row["estado"]: (row["prova"], row["atencao"]) for row in rows} == {
            "transmitido": ("confere", False),
            expected_state: ("ausente", True),
        }
        used_agent.run_mode("transmissao")


def test_queue_shows_what_admission_would_do(agent, proxy):
    agent.enqueue_remessas(A, B, INVALID_NAME)
    agent.enqueue_remessas(C, data=make_sample_content(A))
    proxy.backdate_object(f"saida/{B}", timedelta(days=3))
    rows = get_rows(agent, *EMPTY_PERIOD)
    assert get_column(rows, "estado") == {A: "na-fila", B: "suspensa", C: "suspensa", INVALID_NAME: "na-fila"}
    assert get_column(rows, "atencao") == {A: False, B: True, C: True, INVALID_NAME: True}
    assert A in rows[C]["observacao"] and "recusada" in rows[INVALID_NAME]["observacao"]
    agent.run_decision("pausar")
    assert "pausa" in get_rows(agent)[A]["observacao"]


def test_cancellation_review_and_quarantine_read_correctly(agent):
    agent.enqueue_remessas(A, B)
    agent.run_decision("cancelar", A)
    agent.run_mode("transmissao", behaviour="sumico")
    agent.run_mode("recepcao")
    agent.offer_retornos(X)
    agent.run_mode("recepcao", ENTREGAR_SEM_LOG=".")
    rows = get_rows(agent)
    assert get_column(rows, "estado") == {A: "falha", B: "revisao", X: "recebido"}
    assert get_column(rows, "atencao") == {A: False, B: True, X: True}
    assert rows[A]["categoria"] == "cancelada" and OPERATOR_REASON in rows[A]["decisoes"][0]
    assert "quarentena" in rows[X]["observacao"]
    # An open incident is shown in any period.
    assert B in agent.run_mode("extrato", *EMPTY_PERIOD).output

    agent.run_decision("resolver", B, result="enviado")
    row = get_rows(agent)[B]
    assert (row["estado"], row["resolucao"], row["atencao"]) == ("revisao", "enviado", False)


@pytest.mark.parametrize(("operation", "prefix"), [("PUT", "status/"), ("COPY", "processados/")])
def test_sent_remessa_that_is_still_in_the_queue_reads_as_sent(agent, proxy, operation, prefix):
    agent.enqueue_remessas(A)
    proxy.add_fault(operation, prefix, 403)
    agent.run_mode("transmissao")
    assert agent.list_queued_names() == [A]
    for period in ((), EMPTY_PERIOD):
        assert get_column(get_rows(agent, *period), "estado") == {A: "transmitido"}


def test_interrupted_send_may_have_left(agent, proxy, second_agent):
    agent.enqueue_remessas(A)
    agent.kill_at_request(proxy, "PUT", CLAIM_PREFIX, is_applied=True)
    assert "pode ter saído" in get_rows(second_agent)[A]["observacao"]
    agent.delete_object(f"saida/{A}")
    assert "pode ter saído" in get_rows(agent)[A]["observacao"]


@pytest.mark.parametrize(("prefix", "expected_state"), [("retorno/", "na-fila"), ("status/", "recebido")])
def test_unfinished_reception_is_listed_once(agent, proxy, prefix, expected_state):
    agent.offer_retornos(X)
    proxy.add_fault("PUT", prefix, 403)
    agent.run_mode("recepcao")
    row = get_rows(agent, *EMPTY_PERIOD)[X]
    assert (row["direcao"], row["estado"], row["atencao"]) == ("retorno", expected_state, True)


@pytest.mark.parametrize("body", [b"{", b'{"arquivo": "B", "situacao": "falha", "executadoEm": "ontem"}'])
def test_unreadable_envelope_hides_no_other(used_agent, body):
    used_agent.bucket.put_object(f"status/{B}.json", body)
    assert get_column(get_rows(used_agent, expected_exit_code=70), "prova") == {A: "confere", X: "confere"}
    assert f"status/{B}.json" in write_statement(used_agent, "extrato.html", expected_exit_code=70)


def test_unreadable_copy_is_no_proof(used_agent, proxy):
    proxy.add_fault("GET", f"processados/{A}", 403)
    assert get_column(get_rows(used_agent, expected_exit_code=70), "prova") == {A: "ausente", X: "confere"}


def test_unreachable_bucket_gives_a_partial_statement_in_every_format(used_agent, proxy, skip_backoff):
    proxy.add_fault("*", "", 503)
    rows = get_rows(used_agent, expected_exit_code=70)
    assert get_column(rows, "estado") == {A: "transmitido", X: "recebido"}
    assert set(get_column(rows, "prova").values()) == {"ausente"}
    assert "PARCIAL" in used_agent.run_mode("extrato").output
    assert "EXTRATO PARCIAL" in write_statement(used_agent, "extrato.html", expected_exit_code=70)
    lines = parse_csv(write_statement(used_agent, "extrato.csv", *EMPTY_PERIOD, expected_exit_code=70))
    assert [line["arquivo"] for line in lines] == ["EXTRATO PARCIAL"]


def test_requests_stop_when_the_bucket_becomes_unreachable(agent, proxy, skip_backoff):
    envelope_count = 8 * file_state.MAX_BUCKET_FAILURES
    for index in range(envelope_count):
        put_outcome(agent, f"PAG_{index}.REM", "2026-08-18T11:00:00Z")
    proxy.add_fault("GET", "status/", 503)
    assert get_rows(agent, *GO_PERIOD, expected_exit_code=70) == {}
    assert len(proxy.list_requests("GET", "status/")) < 3 * envelope_count / 2


def test_csv_cells_are_not_reinterpreted_by_excel(used_agent):
    protected_names = ["=1+1", "+1", "-1", "@A1", " =1", "\uff1d1", "00123456789012345678", "12e34", "1-jan", "FALSO"]
    used_agent.enqueue_remessas(*protected_names, 'a;"b".REM', "tab\t=1.REM")
    lines = parse_csv(write_statement(used_agent, "extrato.CSV"))
    assert list(lines[0])[:8] == CONTRACT_FIELDS
    expected_names = {A, X, 'a;"b".REM', "tab\\t=1.REM", *(f"'{name}" for name in protected_names)}
    assert {line["arquivo"] for line in lines} == expected_names
    line = next(line for line in lines if line["arquivo"] == A)
    sent_at = datetime.fromisoformat(used_agent.get_outcome(A)["executadoEm"]).astimezone()
    assert (line["horario"], line["sha256"]) == (f"{sent_at:%d/%m/%Y %H:%M:%S}", compute_sha256(make_sample_content(A)))


def test_html_is_escaped_self_contained_and_starts_with_what_requires_an_operator(used_agent):
    used_agent.enqueue_remessas(B, "<script>\u202e.REM")
    used_agent.run_mode("cancelar", "--arquivo", B, "--motivo", "<b>pago</b> {{ 7 * 7 }}")
    page = write_statement(used_agent, "extrato.html")
    assert not any(part in page for part in ("<script", "<b>pago", "\u202e", "src=", "href=", "url(", "PARCIAL"))
    parts = ["&lt;script&gt;\\u202e", "remessa <br>saiu", "<svg", compute_sha256(make_sample_content(A))]
    assert sorted(parts, key=page.index) == parts
    assert "&lt;b&gt;pago&lt;/b&gt; {{ 7 * 7 }}" in page


@pytest.mark.parametrize("period", [EMPTY_PERIOD, ("--de", "01/01/1971", "--ate", "31/12/2999")])
def test_extreme_periods_are_written(used_agent, period):
    assert ("<svg" in write_statement(used_agent, "extrato.html", *period)) == (period != EMPTY_PERIOD)


def test_locked_destination_is_kept_and_explained(agent, monkeypatch):
    path = agent.root_directory / "extrato.csv"
    path.write_bytes(b"earlier")

    def deny_rename(*_, **__):
        raise PermissionError(13, "Acesso negado")

    # Only Windows refuses to replace an open file.
    if os.name != "nt":
        monkeypatch.setattr(files, "rename_file", deny_rename)
    with path.open("rb"):
        result = agent.run_mode("extrato", "--destino", path)
    assert result.exit_code == 70 and "Excel" in result.output and "gravado em" not in result.output
    assert path.read_bytes() == b"earlier" and list(agent.root_directory.glob("*.tmp")) == []


def test_missing_destination_directory_is_reported_before_any_request(agent, proxy):
    result = agent.run_mode("extrato", "--destino", agent.root_directory / "ausente" / "extrato.csv")
    assert result.exit_code == 78 and "ausente" in result.output and proxy.list_requests("*") == []


def test_acknowledged_retorno_has_its_decision(agent):
    agent.run_mode("recepcao")
    agent.offer_retornos(X)
    agent.run_mode("recepcao", ENTREGAR_SEM_LOG=".")
    assert agent.run_decision("resolver", X, result="ciente").exit_code == 0
    row = get_rows(agent)[X]
    assert row["resolucao"] == "ciente" and OPERATOR_REASON in row["decisoes"][0]
