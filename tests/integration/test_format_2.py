"""Today's agent continues the installation in testdata/format-2, whose README describes it.

These tests use only commands, envelopes, object keys and what the bank received. They never read the agent's records,
so they hold wherever a later format keeps them.
"""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.harness import build_decision_arguments
from tests.support.samples import (
    CORRELATED,
    DECISION_PREFIX,
    INCIDENT_PREFIX,
    INDEX_PREFIX,
    QUARANTINED,
    SHARED_PREFIX,
    get_claim_key,
)
from tests.support.system import list_file_names

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "testdata" / "format-2"
FROZEN_AT = datetime(2026, 8, 18, 12, tzinfo=UTC)
REMESSAS = {sequence: f"PAG_000000.18082026090000_{sequence:06}.REM" for sequence in range(1, 18)}
SENT, OPEN_REFUSAL, CLOSED_REFUSAL, CANCELLED = (REMESSAS[sequence] for sequence in (1, 2, 8, 10))
ANSWERED_SENT, ANSWERED_NOT_SENT, ACKNOWLEDGED_REVIEW, OPEN_REVIEW = (REMESSAS[sequence] for sequence in (3, 5, 6, 9))
AGE_HELD, CONTENT_HELD, AGE_RELEASED, CONTENT_RELEASED = (REMESSAS[sequence] for sequence in range(11, 15))
UNPUBLISHED, INTERRUPTED, QUEUED = (REMESSAS[sequence] for sequence in range(15, 18))
RETORNOS = ARCHIVED_RETORNO, QUARANTINED_RETORNO, *WAITING_RETORNOS = [
    f"PAG_000000.18082026090000_{sequence:04}.RET" for sequence in range(1, 5)
]
NEW_REMESSA = "PAG_000000.19082026090000_000018.REM"


def read_frozen_objects():
    directory = FIXTURE_DIRECTORY / "bucket"
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@pytest.fixture(autouse=True)
def restore_installation(agent, proxy):
    shutil.copytree(FIXTURE_DIRECTORY / "machine", agent.root_directory, dirs_exist_ok=True)
    for key, data in read_frozen_objects().items():
        agent.bucket.put_object(key, data)
    frozen_times = json.loads((FIXTURE_DIRECTORY / "modification-times.json").read_bytes())
    for key, modified_at in agent.bucket.list_modification_times().items():
        proxy.backdate_object(key, modified_at - datetime.fromisoformat(frozen_times[key]))
    # With this limit, holds and releases count today as they did at FROZEN_AT with the default of one day.
    max_queue_age = datetime.now(UTC) - FROZEN_AT + timedelta(days=1)
    agent.variables["VAN_AGENT_MAX_QUEUE_AGE_SECONDS"] = int(max_queue_age.total_seconds())


def resume_sending(agent):
    assert agent.run_modes("retomar", "transmissao") == [0, 0]


def list_names_with_open_incident(computer):
    return {name for name, _ in computer.list_open_incidents()}


@pytest.mark.parametrize("modes", [("transmissao", "recepcao"), ("recepcao", "transmissao")], ids="-".join)
def test_open_work_is_finished_under_the_pause_and_nothing_is_sent(agent, modes):
    assert dict(zip(modes, agent.run_modes(*modes), strict=True)) == {"transmissao": 78, "recepcao": 0}
    result = agent.run_mode("situacao")
    assert result.exit_code == 78 and "atualização do agente" in result.output

    assert agent.list_run_options("-m") == ["R"]
    assert agent.list_queued_names() == [AGE_HELD, CONTENT_HELD, AGE_RELEASED, CONTENT_RELEASED, QUEUED]
    agent.assert_final_state(UNPUBLISHED, "transmitido", delivery_count=0)
    agent.assert_final_state(INTERRUPTED, "transmitido", delivery_count=0)
    for key, data in read_frozen_objects().items():
        if not key.startswith(("saida/", INDEX_PREFIX)) and key != get_claim_key(INTERRUPTED):
            assert agent.bucket.get_object(key) == data

    assert agent.get_provenance() == dict.fromkeys(RETORNOS, CORRELATED) | {QUARANTINED_RETORNO: QUARANTINED}
    assert len(agent.list_envelopes("recepcao-")) == len(RETORNOS)
    for name in WAITING_RETORNOS:
        assert agent.bucket.get_object(f"retorno/{name}") == make_sample_content(name)
    assert list_file_names(agent.archive_directory) == RETORNOS


def test_releases_and_holds_bind_after_the_pause(agent):
    resume_sending(agent)
    assert agent.run_mode("transmissao").exit_code == 0
    assert agent.list_delivered_names() == [AGE_RELEASED, CONTENT_RELEASED, QUEUED]
    assert agent.list_queued_names() == [AGE_HELD, CONTENT_HELD]

    assert agent.run_mode("liberar", "--todos", *build_decision_arguments()).exit_code == 0
    assert agent.run_mode("transmissao").exit_code == 0 and agent.list_queued_names() == [CONTENT_HELD]
    agent.assert_final_state(AGE_HELD, "transmitido", delivery_count=1)
    assert agent.run_decision("cancelar", CONTENT_HELD).exit_code == 0
    agent.assert_final_state(CONTENT_HELD, "falha", delivery_count=0)
    assert not list_names_with_open_incident(agent) & {AGE_HELD, CONTENT_HELD}


def test_releases_expire_by_their_original_time(agent):
    del agent.variables["VAN_AGENT_MAX_QUEUE_AGE_SECONDS"]
    resume_sending(agent)
    assert not agent.list_delivered_names()
    assert list_names_with_open_incident(agent) >= {AGE_RELEASED, CONTENT_RELEASED}


def test_release_does_not_cover_other_bytes(agent):
    agent.enqueue_remessas(AGE_RELEASED, data=b"other bytes")
    # The proxy backdates the new object too, by its key.
    resume_sending(agent)
    assert agent.list_delivered_names() == [CONTENT_RELEASED, QUEUED]
    assert AGE_RELEASED in list_names_with_open_incident(agent)


def test_incidents_keep_their_state(agent, monitor):
    assert agent.run_mode("recepcao").exit_code == 0
    resume_sending(agent)
    unacknowledged_names = [OPEN_REFUSAL, OPEN_REVIEW, AGE_HELD, INTERRUPTED, QUARANTINED_RETORNO]
    assert list_names_with_open_incident(agent) == {*unacknowledged_names, ACKNOWLEDGED_REVIEW, CONTENT_HELD}
    assert monitor.is_failing()

    # The monitor recovers only if the two earlier acknowledgements still count.
    assert agent.run_decision("resolver", *unacknowledged_names, result="ciente").exit_code == 0
    assert agent.run_mode("transmissao").exit_code == 0 and not monitor.is_failing()
    assert list_names_with_open_incident(agent) == {OPEN_REVIEW, AGE_HELD, ACKNOWLEDGED_REVIEW, CONTENT_HELD}


def test_answers_decide_the_conclusion_before_and_after_a_cycle(agent):
    expected_conclusions = {
        ANSWERED_SENT: "enviado",
        ANSWERED_NOT_SENT: "nao-enviado",
        ACKNOWLEDGED_REVIEW: "desconhecido",
        CANCELLED: "nao-enviado",
    }
    assert {name: agent.get_conclusion(name) for name in expected_conclusions} == expected_conclusions
    assert agent.run_mode("transmissao").exit_code == 78
    assert {name: agent.get_conclusion(name) for name in expected_conclusions} == expected_conclusions
    assert "paga por outro meio" in agent.run_mode("conferir", "--arquivo", CANCELLED).output


def test_finished_names_are_duplicates_and_sent_bytes_are_held(agent):
    # Without BACKUP's copy, only the content index knows these bytes.
    next(agent.backup_directory.glob(f"{REMESSAS[7]}.*")).unlink()
    agent.enqueue_remessas(NEW_REMESSA, data=make_sample_content(REMESSAS[7]))
    agent.enqueue_remessas(SENT, CANCELLED, CLOSED_REFUSAL)
    resume_sending(agent)
    assert agent.list_delivered_names() == [AGE_RELEASED, CONTENT_RELEASED, QUEUED]
    assert agent.list_queued_names() == [AGE_HELD, CONTENT_HELD, NEW_REMESSA]
    for name in (SENT, CANCELLED, CLOSED_REFUSAL):
        assert len(agent.list_envelopes(f"{name}.duplicado-")) == 1


def test_claim_stops_a_machine_that_has_no_ledger(second_agent):
    second_agent.run_modes("retomar", "transmissao")
    assert {UNPUBLISHED, INTERRUPTED}.isdisjoint(second_agent.list_delivered_names())
    second_agent.assert_final_state(INTERRUPTED, "revisao", delivery_count=0)


def test_hold_outlasts_a_new_upload_and_held_and_cancelled_bytes_hold_their_copies(agent, proxy):
    agent.enqueue_remessas(AGE_HELD)
    proxy.backdate_object(f"saida/{AGE_HELD}", timedelta())
    copy_names = [NEW_REMESSA, NEW_REMESSA.replace("18.REM", "19.REM")]
    for copy_name, name in zip(copy_names, (AGE_HELD, CANCELLED), strict=True):
        agent.enqueue_remessas(copy_name, data=make_sample_content(name))
    resume_sending(agent)
    assert agent.list_queued_names() == [AGE_HELD, CONTENT_HELD, *copy_names]


@pytest.mark.parametrize("interruption", [None, "outage", "kill", "restored-ledger"])
def test_carry_over_binds_a_second_machine_and_a_laptop(agent, second_agent, laptop, proxy, interruption):
    if interruption == "outage":
        proxy.add_hook("PUT", DECISION_PREFIX, lambda: proxy.add_fault("*", "", 403))
        agent.run_mode("transmissao")
        proxy.clear_faults()
    elif interruption == "kill":
        agent.kill_at_request(proxy, "PUT", INCIDENT_PREFIX, is_applied=True)
    assert agent.run_mode("transmissao").exit_code == 78
    if interruption == "restored-ledger":
        keys = agent.bucket.list_keys()
        shutil.rmtree(agent.ledger_directory)
        shutil.copytree(FIXTURE_DIRECTORY / "machine" / "registro", agent.ledger_directory)
        assert agent.run_mode("transmissao").exit_code == 78 and agent.bucket.list_keys() == keys

    assert list_names_with_open_incident(laptop) == {
        *(OPEN_REFUSAL, OPEN_REVIEW, ACKNOWLEDGED_REVIEW, INTERRUPTED),
        *(AGE_HELD, CONTENT_HELD, QUARANTINED_RETORNO),
    }
    assert [laptop.get_conclusion(name) for name in (ANSWERED_SENT, ANSWERED_NOT_SENT)] == ["enviado", "nao-enviado"]
    second_agent.variables["VAN_AGENT_MAX_QUEUE_AGE_SECONDS"] = agent.variables["VAN_AGENT_MAX_QUEUE_AGE_SECONDS"]
    assert second_agent.run_mode("transmissao").exit_code == 78
    assert laptop.run_mode("retomar").exit_code == second_agent.run_mode("transmissao").exit_code == 0
    assert second_agent.list_delivered_names() == [AGE_RELEASED, CONTENT_RELEASED, QUEUED]
    assert agent.run_mode("transmissao").exit_code == 0 and agent.list_queued_names() == [AGE_HELD, CONTENT_HELD]


def test_carried_over_answer_sorts_before_one_that_a_laptop_gave_earlier(agent, second_agent, laptop):
    second_agent.run_mode("transmissao", behaviour="sem-conexao")
    assert laptop.run_decision("resolver", ANSWERED_NOT_SENT, result="enviado").exit_code == 0
    agent.run_mode("transmissao")
    assert agent.get_conclusion(ANSWERED_NOT_SENT) == "enviado"


def test_carry_over_is_not_repeated_in_later_cycles(agent, proxy):
    agent.run_mode("transmissao")
    proxy.requests.clear()
    assert agent.run_mode("transmissao").exit_code == 78 and not proxy.list_requests("PUT", SHARED_PREFIX)
