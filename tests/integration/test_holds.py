"""The age hold, the content hold, and `liberar`."""

from datetime import timedelta

import pytest

from stcp_encenado.sandbox.samples import format_remessa_name, make_sample_content
from tests.support.fault_proxy import Fault
from tests.support.harness import build_decision_arguments
from tests.support.samples import (
    CREATED_AT,
    FORMAT_MARKER_KEY,
    INCIDENT_PREFIX,
    INDEX_PREFIX,
    INVALID_NAME,
    A,
    B,
    C,
    D,
    get_claim_key,
)

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
CONTENT = make_sample_content(A)


def enqueue_old_remessas(agent, proxy, *names, data=None):
    agent.enqueue_remessas(*names, data=data)
    for name in names:
        proxy.backdate_object(f"saida/{name}", 2 * DAY)


def assert_held(agent, name):
    assert name in agent.list_queued_names() and name not in agent.list_delivered_names()
    assert not agent.list_envelopes(name) and not agent.bucket.list_keys(get_claim_key(name))
    assert (name, "suspensao") in agent.list_open_incidents()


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


def test_standing_holds_cost_no_probe_no_request_and_one_line(agent, proxy):
    agent.run_mode("transmissao")
    request_counts = []
    for sequences in (range(1), range(1, 6)):
        enqueue_old_remessas(agent, proxy, *(format_remessa_name(CREATED_AT, sequence) for sequence in sequences))
        agent.run_mode("transmissao")
        proxy.requests.clear()
        result = agent.run_mode("transmissao", "--json")
        assert result.exit_code == 0 and len(result.events) == 1
        assert not any("PAG_" in request.path for request in proxy.requests)
        request_counts.append(len(proxy.requests))
    assert request_counts[0] == request_counts[1] and not agent.list_client_runs()


@pytest.mark.parametrize("data", [CONTENT, b"other bytes", b""], ids=["same-bytes", "other-bytes", "empty"])
def test_hold_outlasts_a_new_upload_the_settings_and_the_machine(agent, second_agent, proxy, data):
    enqueue_old_remessas(agent, proxy, A)
    agent.run_mode("transmissao")
    agent.enqueue_remessas(A, data=data)
    proxy.backdate_object(f"saida/{A}", timedelta())
    for machine in (agent, second_agent):
        assert machine.run_mode("transmissao", VAN_AGENT_MAX_QUEUE_AGE_SECONDS=0).exit_code == 0
        assert_held(machine, A)
    assert agent.get_conclusion(A) == "na-fila"


def test_hold_that_the_bucket_refused_counts_from_the_ledger_and_is_uploaded_later(agent, second_agent, proxy):
    enqueue_old_remessas(agent, proxy, A)
    proxy.add_fault("PUT", INCIDENT_PREFIX, 403)
    assert agent.run_mode("transmissao").exit_code == 70
    proxy.backdate_object(f"saida/{A}", timedelta())
    agent.run_mode("transmissao")
    proxy.clear_faults()
    assert agent.run_mode("transmissao").exit_code == second_agent.run_mode("transmissao").exit_code == 0
    assert_held(second_agent, A)


@pytest.mark.parametrize("suffix", [".20260818090000123", "_0001"])
def test_held_name_that_was_sent_by_hand_is_reviewed(agent, proxy, suffix):
    enqueue_old_remessas(agent, proxy, A)
    agent.run_mode("transmissao")
    (agent.backup_directory / f"{A}{suffix}").write_bytes(CONTENT)
    assert [agent.run_decision(mode, A).exit_code for mode in ("liberar", "cancelar")] == [70, 70]
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "revisao", delivery_count=0)
    assert agent.list_open_incidents() == [(A, "revisao")]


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


@pytest.mark.parametrize("is_first_held", [True, False])
def test_copy_of_a_cancelled_file_is_held_on_every_machine(agent, second_agent, proxy, is_first_held):
    enqueue_old_remessas(agent, proxy, A)
    agent.enqueue_remessas(B, data=CONTENT)
    if is_first_held:
        agent.run_mode("transmissao")
    assert agent.run_decision("cancelar", A).exit_code == 0
    agent.enqueue_remessas(C, data=CONTENT)
    assert second_agent.run_mode("transmissao").exit_code == 0
    for name in (B, C):
        assert_held(second_agent, name)


def test_released_file_is_held_again_once_a_later_copy_is_cancelled(agent, proxy):
    enqueue_old_remessas(agent, proxy, A, B, data=CONTENT)
    agent.run_mode("transmissao")
    assert agent.run_decision("liberar", A).exit_code == agent.run_decision("cancelar", B).exit_code == 0
    agent.run_mode("transmissao")
    assert_held(agent, A)


def test_cancellation_of_a_copy_during_the_probe_holds_the_admitted_file(agent, laptop, proxy):
    def cancel_copy():
        agent.enqueue_remessas(B, data=CONTENT)
        laptop.run_process("cancelar", *build_decision_arguments(B))

    agent.run_mode("transmissao")
    proxy.add_hook("PUT", FORMAT_MARKER_KEY, cancel_copy)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    assert_held(agent, A)


@pytest.mark.parametrize(("answers", "is_held"), [(["enviado"], True), (["enviado", "nao-enviado"], False)], ids=str)
def test_falha_whose_last_answer_is_enviado_still_holds_its_copy(agent, laptop, answers, is_held):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="recusa")
    for answer in answers:
        assert laptop.run_decision("resolver", A, result=answer).exit_code == 0
    agent.enqueue_remessas(B, data=CONTENT)
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == ([] if is_held else [B])


def test_review_of_a_name_that_fails_the_pattern_holds_its_copy(agent):
    agent.bucket.put_object(f"processados/{INVALID_NAME}", CONTENT)
    agent.enqueue_remessas(INVALID_NAME, data=CONTENT)
    agent.run_mode("transmissao")
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert_held(agent, A)


@pytest.mark.parametrize(("copy_age", "is_held"), [(HOUR, True), (31 * DAY, True), (33 * DAY, False)], ids=str)
def test_backup_copy_under_another_name_holds_from_30_days_before_the_upload(agent, proxy, copy_age, is_held):
    enqueue_old_remessas(agent, proxy, A)
    agent.write_backup_copy("MANUAL.REM", CONTENT, age=copy_age)
    assert agent.run_mode("transmissao", VAN_AGENT_MAX_QUEUE_AGE_SECONDS=0).exit_code == 0
    assert agent.list_delivered_names() == ([] if is_held else [A])


def test_conflict_on_the_content_index_repeats_admission(agent, second_agent, proxy):
    def send_equal_file_first():
        agent.enqueue_remessas(B, data=CONTENT)
        proxy.backdate_object(f"saida/{B}", HOUR)
        second_agent.run_process("transmissao")

    proxy.add_hook("PUT", INDEX_PREFIX, send_equal_file_first)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    assert second_agent.list_delivered_names() == [B]
    assert_held(agent, A)


@pytest.mark.usefixtures("minio_server")
def test_concurrent_machines_send_each_content_once(agent, second_agent):
    machines, names = (agent, second_agent), [format_remessa_name(CREATED_AT, sequence) for sequence in range(12)]
    for index, name in enumerate(names):
        agent.enqueue_remessas(name, data=b"content %d" % (index // 3))
    processes = [machine.start_process("transmissao", VAN_AGENT_BATCH_SIZE=4) for machine in machines]
    for machine, process in zip(machines, processes, strict=True):
        machine.wait_for_exit(process)
    assert [machine.run_mode("transmissao").exit_code for machine in machines] == [0, 0]
    hashes = [event["sha256"] for machine in machines for event in machine.read_events("entrega")]
    assert len(hashes) == len(set(hashes)) == 4
    assert agent.list_open_incidents() == [(name, "suspensao") for name in agent.list_queued_names()]


def test_unreadable_content_index_sends_nothing(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    (index_key,) = agent.bucket.list_keys(INDEX_PREFIX)
    agent.bucket.put_object(index_key, b"{")
    agent.enqueue_remessas(B, data=CONTENT)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and index_key in result.output and agent.list_queued_names() == [B]


def test_release_announces_the_payment_and_covers_only_its_names(agent, proxy):
    enqueue_old_remessas(agent, proxy, A, B, C)
    result = agent.run_decision("liberar", A, C)
    assert result.exit_code == 0 and "próximo ciclo" in result.output
    assert agent.list_public_keys() == [f"saida/{name}" for name in (A, B, C)]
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


def test_release_does_not_cover_a_reason_that_arose_later(agent, proxy):
    enqueue_old_remessas(agent, proxy, A)
    assert agent.run_decision("liberar", A).exit_code == 0
    agent.write_backup_copy("MANUAL.REM", CONTENT)
    agent.run_mode("transmissao")
    assert_held(agent, A)
    assert agent.run_mode("liberar", "--todos", *build_decision_arguments()).exit_code == 70
    assert agent.run_decision("liberar", A).exit_code == 0
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A]


def test_release_of_a_copy_that_no_cycle_has_seen_does_not_hold_the_original(agent):
    agent.enqueue_remessas(A, B, data=CONTENT)
    assert agent.run_decision("liberar", B).exit_code == agent.run_mode("transmissao").exit_code == 0
    assert agent.list_delivered_names() == [A, B]


def test_release_from_a_computer_whose_clock_is_ahead_expires_by_the_buckets_time(agent, laptop, proxy, advance_clock):
    enqueue_old_remessas(agent, proxy, A)
    agent.run_mode("transmissao")
    advance_clock(25 * HOUR)
    assert laptop.run_decision("liberar", A).exit_code == 0
    agent.run_mode("transmissao")
    assert_held(agent, A)


@pytest.mark.parametrize(("elapsed", "is_sent"), [(23 * HOUR, True), (25 * HOUR, False)], ids=str)
def test_release_expires_after_the_default_age_when_the_age_hold_is_off(agent, advance_clock, elapsed, is_sent):
    agent.variables["VAN_AGENT_MAX_QUEUE_AGE_SECONDS"] = 0
    agent.enqueue_remessas(A, B, data=CONTENT)
    agent.run_mode("transmissao")
    assert agent.run_decision("liberar", B).exit_code == 0
    advance_clock(elapsed)
    agent.run_mode("transmissao")
    assert (B in agent.list_delivered_names()) is is_sent


def test_laptop_releases_and_cancels_recorded_holds_for_every_machine(agent, second_agent, laptop, proxy):
    agent.run_mode("transmissao")
    enqueue_old_remessas(agent, proxy, A, B, C)
    assert laptop.run_decision("liberar", A).exit_code == 70
    agent.run_mode("transmissao")
    assert laptop.run_decision("cancelar", B).exit_code == laptop.run_decision("liberar", A).exit_code == 0
    assert laptop.run_mode("liberar", "--todos", *build_decision_arguments()).exit_code == 0
    assert second_agent.run_mode("transmissao").exit_code == 0 and second_agent.list_delivered_names() == [A, C]
    agent.assert_final_state(B, "falha", delivery_count=0)
    assert not agent.list_open_incidents()


def test_only_the_repeated_command_finishes_the_cancellation_of_a_held_name(agent, proxy):
    enqueue_old_remessas(agent, proxy, A)
    agent.run_mode("transmissao")
    proxy.add_fault("PUT", "status/", 403, count=1)
    assert [agent.run_decision(mode, A).exit_code for mode in ("cancelar", "liberar")] == [70, 70]
    agent.run_mode("transmissao")
    assert agent.list_public_keys() == [f"saida/{A}"]
    assert agent.run_decision("cancelar", A).exit_code == 0 and not agent.list_open_incidents()
    agent.assert_final_state(A, "falha", delivery_count=0)


def test_release_given_before_any_hold_is_refused_and_has_no_later_effect(agent, proxy):
    agent.enqueue_remessas(A)
    assert [agent.run_decision("liberar", name).exit_code for name in (A, B)] == [70, 70]
    proxy.backdate_object(f"saida/{A}", 2 * DAY)
    agent.run_mode("transmissao")
    assert_held(agent, A)


@pytest.mark.parametrize("ending", ["liberar", "cancelar"])
def test_hold_incident_survives_acknowledgement_until_the_hold_ends(agent, proxy, monitor, ending):
    enqueue_old_remessas(agent, proxy, A)
    assert agent.run_modes("transmissao", "recepcao") == [0, 0] and monitor.list_pings() == ["/fail"] * 2
    assert agent.run_decision("resolver", A, result="ciente").exit_code == 0
    agent.run_mode("transmissao")
    assert not monitor.is_failing()
    assert_held(agent, A)

    assert agent.run_decision(ending, A).exit_code == 0
    assert agent.run_modes("transmissao", "situacao") == [0, 0] and not monitor.is_failing()


def test_hold_whose_object_was_deleted_is_reported_until_acknowledged_and_still_binds_the_name(agent, proxy, monitor):
    enqueue_old_remessas(agent, proxy, A)
    agent.run_mode("transmissao")
    agent.delete_object(f"saida/{A}")
    assert agent.run_mode("transmissao").exit_code == 0 and monitor.is_failing()
    assert agent.run_decision("resolver", A, result="ciente").exit_code == 0 and not agent.list_open_incidents()

    agent.enqueue_remessas(A)
    proxy.backdate_object(f"saida/{A}", timedelta())
    agent.run_mode("transmissao")
    assert_held(agent, A)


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


def test_laptop_releases_a_held_name_whose_claim_was_never_used(agent, laptop, proxy):
    proxy.add_fault("PUT", get_claim_key(A), Fault.LOST_RESPONSE)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    proxy.clear_faults()
    proxy.backdate_object(f"saida/{A}", 2 * DAY)
    agent.run_mode("transmissao")
    assert agent.list_open_incidents() == [(A, "suspensao")] and agent.bucket.list_keys(get_claim_key(A))
    assert laptop.run_decision("liberar", A).exit_code == 0
    agent.run_mode("transmissao")
    agent.assert_final_state(A, "transmitido", delivery_count=1)
