"""`situacao`."""

import base64
import hashlib
import re
import shlex
from datetime import timedelta
from types import SimpleNamespace

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.fault_proxy import Fault, build_error_response, get_key
from tests.support.http_server import Response
from tests.support.samples import INCIDENT_PREFIX, INVALID_NAME, OPERATOR_REASON, SHARED_PREFIX, A, B, C, D, E, X
from tests.support.system import posix_only
from tests.support.terminal import list_visible_lines, run_on_terminal


@pytest.fixture(autouse=True)
def disk_usage(monkeypatch):
    usage = SimpleNamespace(free=5 * 1024**3)
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage)
    return usage


def verify_digest(request, forward):
    digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
    return forward() if request.headers["content-md5"] == digest else build_error_response(400, "BadDigest")


@pytest.fixture(autouse=True)
def refuse_wrong_digests(proxy):
    """As AWS and MinIO do, and moto does not."""
    proxy.add_handler("PUT", "", verify_digest)


def hold_by_age(agent, proxy, *names):
    agent.enqueue_remessas(*names)
    for name in names:
        proxy.backdate_object(f"saida/{name}", timedelta(days=3))
    run_both_cycles(agent)


def list_commands(output):
    return [shlex.split(command)[1:] for command in re.findall(r"\[(van-agent .*?)\]", output)]


def run_both_cycles(agent):
    assert agent.run_modes("transmissao", "recepcao") == [0, 0]


def get_failed_checks(agent, failure_exit_code=70):
    result = agent.run_mode("situacao", "--json")
    checks = [event for event in result.events if event["nivel"] not in ("ok", "info")]
    assert result.exit_code == (failure_exit_code if checks else 0) and all(event["dica"] for event in checks)
    return {event["assunto"]: f"{event['texto']} {event['dica']} {event.get('itens')}" for event in checks}


def test_healthy_installation_exits_0_and_nothing_changes(agent):
    agent.enqueue_remessas(A)
    run_both_cycles(agent)
    before = agent.take_snapshot()
    assert get_failed_checks(agent) == {} and agent.take_snapshot() == before


def test_installation_that_never_ran_is_unhealthy_and_stays_untouched(agent):
    before = agent.take_snapshot()
    expected = {"último ciclo bom de transmissão", "último ciclo bom de recepção", "log de transferências"}
    assert set(get_failed_checks(agent)) == expected and agent.take_snapshot() == before


def test_stopped_agent_and_its_waiting_queue_show_and_then_clear(agent, advance_clock):
    run_both_cycles(agent)
    agent.enqueue_remessas(A)
    assert get_failed_checks(agent) == {}
    advance_clock(timedelta(hours=1))
    checks = get_failed_checks(agent)
    assert len(checks) == 3 and A in checks["fila"]
    agent.run_mode("transmissao")
    assert list(get_failed_checks(agent)) == ["último ciclo bom de recepção"]


def test_block_exits_78_without_running_the_client(agent):
    agent.run_mode("recepcao", behaviour="identidade")
    assert "000504" in get_failed_checks(agent, 78)["conexão"] and len(agent.list_client_runs()) == 1


def test_failed_connection_shows_until_one_succeeds(agent):
    run_both_cycles(agent)
    agent.run_mode("recepcao", behaviour="sem-conexao")
    assert "010060" in get_failed_checks(agent)["conexão"]
    agent.run_mode("recepcao")
    assert get_failed_checks(agent) == {}


def test_pause_that_ended_is_shown_only_as_the_end_of_the_last_cycle(agent):
    run_both_cycles(agent)
    agent.run_decision("pausar")
    assert agent.run_modes("transmissao", "retomar") == [78, 0]
    (text,) = get_failed_checks(agent).values()
    assert "o mais recente terminou com: a transmissão está em pausa" in text


def test_outbox_entries_intents_and_foreign_files_are_named(agent, proxy):
    proxy.add_fault("PUT", "status/", 403)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.write_go_record(C, estado="intent")
    for path in (agent.outbound_directory / B, agent.outbound_directory / C, agent.inbound_directory / X):
        path.touch()
    checks = {subject: text.split()[0] for subject, text in get_failed_checks(agent).items()}
    assert (checks["pendências"], checks["envios sem desfecho"], checks["arquivos do agente na SAÍDA"]) == (A, C, C)
    assert (checks["arquivos soltos na SAÍDA"], checks["arquivos parados na ENTRADA"]) == (B, X)
    assert re.search(f"{A} .*JÁ FOI TENTADA", agent.run_mode("situacao").output)


def test_bucket_that_does_not_exist_passes_no_check(agent):
    text = agent.run_mode("situacao", VAN_S3_BUCKET="van-test-does-not-exist").output
    assert "NoSuchBucket" in text and not re.search("OK +(bucket|fila|ocorrências|permissões)", text)


def test_running_cycle_is_neither_waited_for_nor_taken_for_a_fault(agent):
    run_both_cycles(agent)
    agent.enqueue_remessas(A)
    agent.start_hung_cycle("transmissao", "envio")
    assert get_failed_checks(agent) == {}


@pytest.mark.parametrize(
    ("operation", "prefix", "action"),
    [
        ("HEAD", "falhas/", "s3:ListBucket"),
        ("GET", "retorno/", "s3:GetObject"),
        ("DELETE", "saida/", "s3:DeleteObject"),
        *(("PUT", prefix, "s3:PutObject") for prefix in ("status/", "falhas/", "retorno/", SHARED_PREFIX)),
    ],
)
def test_denial_names_the_action_the_prefix_and_the_other_cause(agent, proxy, operation, prefix, action):
    run_both_cycles(agent)
    proxy.add_fault(operation, prefix, 403)
    keys = agent.bucket.list_keys()
    assert re.search(f"{action}.* em {prefix} .*criptografia", get_failed_checks(agent)["permissões no bucket"])
    assert agent.bucket.list_keys() == keys


def test_server_that_ignores_the_digest_gets_no_test_outside_the_shared_prefix(agent, proxy):
    run_both_cycles(agent)
    proxy.add_handler("PUT", "", lambda request, forward: Response(200, headers={"etag": '"0"'}))
    proxy.requests.clear()
    result = agent.run_mode("situacao")
    assert result.exit_code == 0 and "só foi testada" in result.output
    assert [get_key(request) for request in proxy.list_requests("PUT")] == [f"{SHARED_PREFIX}teste-de-gravacao"]


def test_bucket_that_lacks_the_newest_outcome_is_named(agent):
    agent.enqueue_remessas(A)
    run_both_cycles(agent)
    agent.delete_object(f"status/{A}.json")
    assert re.search(f"{agent.bucket.name} .*{A}.*VAN_S3_BUCKET", get_failed_checks(agent)["bucket"])


def test_outcome_that_waits_in_the_outbox_does_not_discredit_the_bucket(agent, proxy):
    proxy.add_fault("PUT", f"status/{A}", 403)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert "bucket" not in get_failed_checks(agent)


def test_variable_that_overrides_the_config_file_is_named(agent):
    run_both_cycles(agent)
    result = agent.run_mode(
        "situacao", "--config", agent.write_config_file(), VAN_AGENT_BATCH_SIZE=2, VAN_S3_REGION="x"
    )
    assert result.exit_code == 0 and "VAN_S3_REGION" in result.output and "BATCH_SIZE" not in result.output


def test_laptop_lists_the_incidents_with_reads_alone(agent, laptop, proxy):
    hold_by_age(agent, proxy, A)
    agent.enqueue_remessas(B)
    agent.run_mode("transmissao", behaviour="sumico")
    proxy.requests.clear()
    assert laptop.list_open_incidents() == [(A, "suspensao"), (B, "revisao")]
    result = laptop.run_mode("situacao")
    assert result.exit_code == 70 and agent.bucket.name in result.output and "não se vê a máquina" in result.output
    assert "nem bloqueios e ciclos" in result.output and "1 arquivo(s), nenhum pronto para envio" in result.output
    assert {request.method for request in proxy.requests} <= {"GET", "HEAD"}


def test_laptop_takes_a_send_in_progress_for_no_fault(agent, laptop):
    agent.enqueue_remessas(A)
    agent.start_hung_cycle("transmissao", "envio")
    assert get_failed_checks(laptop) == {}


@pytest.mark.usefixtures("skip_backoff")
def test_unreachable_bucket_is_asked_once_and_hides_nothing_that_waits_in_the_ledger(agent, proxy):
    agent.offer_retornos(X)
    proxy.add_fault("*", "", Fault.LOST_REQUEST)
    agent.run_mode("recepcao", RECUSAR_RETORNOS=".*")
    agent.run_decision("pausar")
    (agent.ledger_directory / "ocorrencias" / "estragada.json").write_text("{")
    proxy.requests.clear()
    output = agent.run_mode("situacao").output
    assert len(proxy.requests) == 3 and not re.search("OK +(bucket|fila|ocorrências|permissões)", output)
    assert all(text in output for text in (agent.bucket.name, OPERATOR_REASON, X, "000412", "estragada.json"))


def test_unreadable_incident_is_an_error_and_hides_no_other(agent, proxy):
    hold_by_age(agent, proxy, A, B)
    agent.bucket.put_object(agent.bucket.list_keys(INCIDENT_PREFIX)[0], b"{")
    assert len(agent.list_open_incidents()) == 1 and "ilegível" in agent.run_mode("situacao").output


@pytest.mark.parametrize(
    ("behaviour", "expected_cause", "expected_modes"),
    [
        ("sumico", "não está no BACKUP", ["conferir", "resolver", "resolver"]),
        ("recusa", "000401", ["conferir", "resolver"]),
    ],
)
def test_incident_has_its_cause_and_commands_that_close_it(agent, behaviour, expected_cause, expected_modes):
    run_both_cycles(agent)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour=behaviour)
    output = agent.run_mode("situacao").output
    assert expected_cause in output.splitlines()[0] and [mode for mode, *_ in list_commands(output)] == expected_modes
    for command in list_commands(output):
        assert agent.run_mode(*(OPERATOR_REASON if word == "TEXTO" else word for word in command)).exit_code == 0
    assert get_failed_checks(agent) == {}


def test_only_age_holds_are_offered_a_release_of_all(agent, proxy):
    hold_by_age(agent, proxy, A, B)
    agent.enqueue_remessas(C, D, E, data=b"equal bytes")
    agent.run_mode("transmissao")
    lines = [line for line in agent.run_mode("situacao").output.splitlines() if line.startswith("ATENÇÃO")]
    assert sorted((A in line, D in line, "liberar --todos" in line) for line in lines) == [
        (False, True, False),
        (True, False, True),
    ]


def test_hold_that_left_the_queue_is_not_offered_a_release(agent, proxy):
    hold_by_age(agent, proxy, A)
    agent.delete_object(f"saida/{A}")
    assert [mode for mode, *_ in list_commands(agent.run_mode("situacao").output)] == ["conferir", "resolver"]


def test_acknowledged_hold_is_still_listed_and_says_so(agent, proxy):
    hold_by_age(agent, proxy, A, B)
    agent.run_decision("resolver", A, result="ciente")
    assert {name: "com ciência" in text for name, text in get_failed_checks(agent).items()} == {A: True, B: False}


def test_unusable_key_and_duplicate_are_flagged_as_unsendable(agent):
    agent.enqueue_remessas(A)
    run_both_cycles(agent)
    agent.enqueue_remessas(A, f"pasta/{B}", data=b"other bytes")
    checks = get_failed_checks(agent)
    assert checks.keys() == {A, f"pasta/{B}"} and all(text.startswith("não será enviada") for text in checks.values())


def test_denied_listing_names_the_action_and_the_prefix(agent, proxy):
    run_both_cycles(agent)
    proxy.add_fault("*", "", 403)
    result = agent.run_mode("situacao")
    assert result.exit_code == 70 and all(text in result.output for text in ("s3:ListBucket", "saida/"))


def test_released_remessa_is_not_late(agent, proxy):
    hold_by_age(agent, proxy, A)
    agent.run_decision("liberar", A)
    assert get_failed_checks(agent) == {}


@posix_only
def test_thirty_holds_fit_a_screen_and_the_question_precedes_the_payment(agent, proxy):
    hold_by_age(agent, proxy, *(f"PAG_000000.18082026120000_{index:06}.REM" for index in range(30)))
    proxy.requests.clear()
    exit_code, output = run_on_terminal(agent, "situacao", columns=80)
    lines = list_visible_lines(output)
    text = "\n".join(lines)
    assert exit_code == 70 and len(lines) <= 24 and sum(line.startswith("OK") for line in lines) == 1
    assert text.index("tesouraria") < text.index("van-agent cancelar") < text.index("van-agent liberar --todos")
    assert not proxy.list_requests("GET", "saida/PAG") and len(agent.list_open_incidents()) == 30


@posix_only
def test_wrong_password_is_the_first_thing_on_a_terminal(agent):
    agent.run_mode("recepcao", behaviour="identidade")
    assert "senha incorreta" in " ".join(list_visible_lines(run_on_terminal(agent, "situacao")[1])[:2])


def test_low_disk_shows_with_its_value(agent, disk_usage):
    run_both_cycles(agent)
    disk_usage.free = 1024**3 // 2
    assert "0,5 GiB" in get_failed_checks(agent)["disco livre"]


def test_queued_names_that_admission_would_refuse_or_hold_are_flagged_and_left_unchanged(agent, proxy):
    agent.enqueue_remessas(A)
    run_both_cycles(agent)
    agent.enqueue_remessas(INVALID_NAME, B, D)
    agent.enqueue_remessas(C, data=make_sample_content(A))
    agent.enqueue_remessas(E, data=b"")
    proxy.backdate_object(f"saida/{B}", timedelta(days=2))
    before = agent.take_snapshot()
    checks = get_failed_checks(agent)
    assert [name for name in (INVALID_NAME, B, C, D, E) if name in checks] == [INVALID_NAME, B, C, E]
    assert agent.take_snapshot() == before


def test_low_disk_space_fails_the_heartbeat(agent, monitor, disk_usage):
    disk_usage.free = 1024**2
    agent.run_modes("transmissao", "recepcao")
    assert monitor.list_pings() == ["/fail"] * 2
