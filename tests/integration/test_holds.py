"""The age hold, the content hold, and `liberar`."""

from datetime import timedelta

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.fault_proxy import get_operation
from tests.support.harness import build_decision_arguments
from tests.support.samples import INVALID_NAME, A, B, C, D, get_claim_key

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
CONTENT = make_sample_content(A)


def enqueue_old_remessas(agent, proxy, *names, data=None):
    agent.enqueue_remessas(*names, data=data)
    for name in names:
        proxy.backdate_object(f"saida/{name}", 2 * DAY)


def assert_held(agent, name):
    assert name in agent.list_queued_names() and name not in agent.list_delivered_names()
    assert not agent.list_envelopes(name) and not agent.bucket.list_keys(get_claim_key(name))
    assert agent.has_open_incident(name)


@pytest.mark.parametrize(
    ("age", "max_age_seconds", "is_held"),
    [(23 * HOUR, None, False), (25 * HOUR, None, True), (HOUR, 1800, True), (400 * DAY, 0, False)],
    ids=str,
)
def test_age_hold_follows_its_setting_and_stops_no_other_remessa(agent, proxy, age, max_age_seconds, is_held):
    agent.variables["VAN_AGENT_MAX_QUEUE_AGE_SECONDS"] = max_age_seconds
    agent.enqueue_remessas(A, B)
    proxy.backdate_object(f"saida/{A}", age)
    assert agent.run_mode("transmissao").exit_code == 0
    assert agent.list_delivered_names() == ([B] if is_held else [A, B])
    if is_held:
        assert_held(agent, A)


def test_refusal_takes_precedence_over_a_hold(agent, proxy):
    enqueue_old_remessas(agent, proxy, INVALID_NAME)
    agent.run_mode("transmissao")
    agent.assert_final_state(INVALID_NAME, "falha", delivery_count=0)


def test_held_remessa_causes_no_probe(agent, proxy):
    agent.run_mode("recepcao", behaviour="sem-conexao")
    enqueue_old_remessas(agent, proxy, A)
    assert agent.run_mode("transmissao").exit_code == 0 and len(agent.list_client_runs()) == 1


@pytest.mark.parametrize("batch_size", [1, 5])
def test_second_of_two_equal_files_is_held_even_if_the_first_fails(agent, proxy, batch_size):
    agent.enqueue_remessas(A)
    agent.enqueue_remessas(B, C, data=b"equal")
    for name in (A, B, C):
        proxy.backdate_object(f"saida/{name}", HOUR)
    for _ in range(2):
        result = agent.run_mode("transmissao", behaviour="recusa", APLICAR_A=B, VAN_AGENT_BATCH_SIZE=batch_size)
        assert result.exit_code == 0
    agent.assert_final_state(B, "falha", delivery_count=0)
    assert_held(agent, C)


@pytest.mark.parametrize(("behaviour", "is_held"), [("sucesso", True), ("sumico", True), ("recusa", False)])
def test_content_index_is_shared_and_only_an_earlier_falha_clears_it(agent, second_agent, behaviour, is_held):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour=behaviour)
    agent.enqueue_remessas(B, data=CONTENT)
    result = second_agent.run_mode("transmissao")
    assert result.exit_code == 0 and second_agent.list_delivered_names() == ([] if is_held else [B])
    if is_held:
        assert A in result.output
        assert_held(second_agent, B)


@pytest.mark.parametrize(("copy_age", "is_held"), [(HOUR, True), (3 * HOUR, False)], ids=["since-queued", "earlier"])
def test_backup_copy_under_another_name_holds_if_sent_since_the_object_was_queued(agent, proxy, copy_age, is_held):
    agent.enqueue_remessas(A)
    proxy.backdate_object(f"saida/{A}", 2 * HOUR)
    agent.write_backup_copy("MANUAL.REM", CONTENT, age=copy_age)
    assert agent.run_mode("transmissao").exit_code == 0
    assert agent.list_delivered_names() == ([] if is_held else [A])


def test_conflict_on_the_content_index_repeats_admission(agent, second_agent, proxy):
    def send_equal_file_first():
        agent.enqueue_remessas(B, data=CONTENT)
        proxy.backdate_object(f"saida/{B}", HOUR)
        second_agent.run_process("transmissao")

    proxy.add_hook("PUT", "processados/_van-agent/", send_equal_file_first)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    assert second_agent.list_delivered_names() == [B]
    assert_held(agent, A)


def test_unreadable_content_index_sends_nothing(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    (index_key,) = (key for key in agent.bucket.list_keys("processados/_van-agent/") if key != get_claim_key(A))
    agent.bucket.put_object(index_key, b"{")
    agent.enqueue_remessas(B, data=CONTENT)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and index_key in result.output and agent.list_queued_names() == [B]


def test_release_announces_the_payment_and_covers_only_its_names(agent, proxy):
    enqueue_old_remessas(agent, proxy, A, B, C)
    result = agent.run_decision("liberar", A, C)
    assert result.exit_code == 0 and "próximo ciclo" in result.output
    assert {get_operation(request) for request in proxy.requests} <= {"GET", "HEAD", "LIST"}
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A, C]
    assert_held(agent, B)


def test_release_of_all_covers_age_holds_only(agent, proxy):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    enqueue_old_remessas(agent, proxy, B)
    enqueue_old_remessas(agent, proxy, C, data=CONTENT)
    agent.enqueue_remessas(D, data=CONTENT)
    assert agent.run_mode("liberar", "--todos", *build_decision_arguments()).exit_code == 0
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A, B]
    assert agent.run_decision("liberar", C).exit_code == 0
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A, B, C]


def test_release_does_not_cover_other_bytes(agent, proxy):
    enqueue_old_remessas(agent, proxy, A)
    assert agent.run_decision("liberar", A).exit_code == 0
    agent.enqueue_remessas(A, data=b"other bytes")
    agent.run_mode("transmissao")
    assert_held(agent, A)


def test_release_does_not_cover_a_hold_that_began_later(agent, proxy):
    enqueue_old_remessas(agent, proxy, A, B, data=CONTENT)
    assert agent.run_decision("liberar", A, B).exit_code == 0
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A]
    assert_held(agent, B)


@pytest.mark.parametrize(("elapsed", "is_sent"), [(23 * HOUR, True), (25 * HOUR, False)], ids=str)
def test_release_expires_after_the_default_age_when_the_age_hold_is_off(agent, advance_clock, elapsed, is_sent):
    agent.variables["VAN_AGENT_MAX_QUEUE_AGE_SECONDS"] = 0
    agent.enqueue_remessas(A, B, data=CONTENT)
    agent.run_mode("transmissao")
    assert agent.run_decision("liberar", B).exit_code == 0
    advance_clock(elapsed)
    agent.run_mode("transmissao")
    assert (B in agent.list_delivered_names()) is is_sent


def test_release_belongs_to_one_ledger(agent, second_agent, proxy):
    enqueue_old_remessas(agent, proxy, A)
    assert agent.run_decision("liberar", A).exit_code == 0
    second_agent.run_mode("transmissao")
    assert_held(second_agent, A)


def test_release_given_before_any_hold_is_refused_and_has_no_later_effect(agent, proxy):
    agent.enqueue_remessas(A)
    assert [agent.run_decision("liberar", name).exit_code for name in (A, B)] == [70, 70]
    proxy.backdate_object(f"saida/{A}", 2 * DAY)
    agent.run_mode("transmissao")
    assert_held(agent, A)


@pytest.mark.parametrize("ending", ["liberar", "cancelar", "deletion"])
def test_hold_incident_survives_acknowledgement_until_the_hold_ends(agent, proxy, monitor, ending):
    enqueue_old_remessas(agent, proxy, A)
    assert agent.run_modes("transmissao", "recepcao") == [0, 0] and monitor.list_pings() == ["/fail"] * 2
    assert agent.run_decision("resolver", A, result="ciente").exit_code == 0
    agent.run_mode("transmissao")
    assert not monitor.is_failing()
    assert_held(agent, A)

    if ending == "deletion":
        agent.delete_object(f"saida/{A}")
    else:
        assert agent.run_decision(ending, A).exit_code == 0
    assert agent.run_modes("transmissao", "situacao") == [0, 0] and not monitor.is_failing()


@pytest.mark.parametrize("result", ["enviado", "nao-enviado"])
def test_resolution_neither_closes_nor_releases_a_hold(agent, proxy, result):
    enqueue_old_remessas(agent, proxy, A)
    agent.run_mode("transmissao")
    assert agent.run_decision("resolver", A, result=result).exit_code == 70
    agent.run_mode("transmissao")
    assert_held(agent, A)


def test_hold_incident_survives_a_bucket_outage(agent, proxy, monitor):
    enqueue_old_remessas(agent, proxy, A)
    agent.run_mode("transmissao")
    proxy.add_fault("*", "", 403)
    agent.run_mode("transmissao")
    proxy.clear_faults()
    assert agent.run_mode("recepcao").exit_code == 0 and monitor.is_failing()


def test_batch_sends_the_earlier_of_equal_files_and_reports_in_queue_order(agent):
    agent.enqueue_remessas(A)
    agent.enqueue_remessas(B, C, data=b"equal")
    agent.enqueue_remessas(D)
    events = agent.run_mode("transmissao", "--json", VAN_AGENT_BATCH_SIZE=5).events
    assert agent.list_delivered_names() == [A, B, D] and [event["assunto"] for event in events] == [A, B, C, D]
