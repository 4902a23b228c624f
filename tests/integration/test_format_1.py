"""Today's agent continues the installation in testdata/format-1, whose README describes it."""

import json
import shutil
from pathlib import Path

import pytest

from stcp_encenado.sandbox.environment import find_executable
from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import CORRELATED
from tests.support.system import list_file_names

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "testdata" / "format-1"
SENT, REFUSED, UNPUBLISHED, INTERRUPTED, QUEUED = (f"PAG_000000.18082026090000_{n:06}.REM" for n in range(1, 6))
RETORNOS = ARCHIVED_RETORNO, UNPUBLISHED_RETORNO, WAITING_RETORNO = [
    f"PAG_000000.18082026090000_{n:04}.RET" for n in range(1, 4)
]


def read_frozen_objects():
    directory = FIXTURE_DIRECTORY / "bucket"
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.glob("*/*")}


@pytest.fixture(autouse=True)
def restore_installation(agent):
    shutil.copytree(FIXTURE_DIRECTORY / "machine", agent.root_directory, dirs_exist_ok=True)
    for key, data in read_frozen_objects().items():
        agent.bucket.put_object(key, data)


@pytest.mark.parametrize("modes", [("transmissao", "recepcao"), ("recepcao", "transmissao")], ids="-".join)
def test_open_work_is_finished_under_the_block_and_nothing_is_resent(agent, modes):
    assert agent.run_modes(*modes) == [78, 78]

    assert not agent.list_client_runs() and agent.list_queued_names() == [QUEUED]
    entries = [json.loads(path.read_bytes()) for path in (FIXTURE_DIRECTORY / "machine/registro/pendentes").iterdir()]
    expected_objects = read_frozen_objects() | {entry["chave"]: entry["corpo"].encode() for entry in entries}
    assert len(entries) == 3 and not list_file_names(agent.ledger_directory / "pendentes")
    for key, data in expected_objects.items():
        assert key.startswith("saida/") or agent.bucket.get_object(key) == data
    agent.assert_final_state(UNPUBLISHED, "transmitido", delivery_count=0)
    agent.assert_final_state(INTERRUPTED, "transmitido", delivery_count=0)
    assert [name for name in (REFUSED, UNPUBLISHED, INTERRUPTED) if agent.has_open_incident(name)] == [INTERRUPTED]
    assert agent.bucket.get_object(f"falhas/{SENT}") == read_frozen_objects()[f"saida/{SENT}"]

    assert agent.get_provenance() == dict.fromkeys(RETORNOS, CORRELATED)
    assert len(agent.list_envelopes("recepcao-")) == 3
    assert agent.bucket.get_object(f"retorno/{WAITING_RETORNO}") == make_sample_content(WAITING_RETORNO)
    assert list_file_names(agent.archive_directory) == RETORNOS and not list_file_names(agent.inbound_directory)

    # The frozen log names other directories than this test's. `ensaio` reports that, and still resets the breaker.
    assert agent.run_modes("ensaio", *modes) == [78, 0, 0]
    assert agent.list_delivered_names() == [QUEUED]


def test_finished_files_are_still_duplicates(agent):
    agent.run_mode("ensaio")
    agent.enqueue_remessas(REFUSED)
    agent.offer_retornos("COPIA.RET", data=make_sample_content(ARCHIVED_RETORNO))
    assert agent.run_modes("transmissao", "recepcao") == [0, 0]
    assert agent.list_delivered_names() == [QUEUED]
    assert [envelope["situacao"] for envelope in agent.list_envelopes(f"{REFUSED}.duplicado-")] == ["falha"]
    (copy,) = (envelope for envelope in agent.list_envelopes("recepcao-") if envelope["arquivo"] == "COPIA.RET")
    assert copy["recepcao"]["duplicadoDe"] == f"retorno/{ARCHIVED_RETORNO}"


def test_inspection_concludes_from_the_frozen_records(agent):
    expected_conclusions = {SENT: "enviado", REFUSED: "nao-enviado", ARCHIVED_RETORNO: "recebido"}
    assert {name: agent.get_conclusion(name) for name in expected_conclusions} == expected_conclusions


def test_inspection_reads_errors_from_the_journal(agent):
    events = agent.run_mode("conferir", "--arquivo", UNPUBLISHED_RETORNO, "--json").events
    facts = [event.get("dados", {}) for event in events]
    journal_times = [fact["horario"] for fact in facts if fact.get("fonte") == "diário"]
    assert journal_times and all(timestamp.startswith("2026-08-18T12:") for timestamp in journal_times)


def test_config_file_is_accepted_and_the_health_check_sees_the_block(agent):
    text = (FIXTURE_DIRECTORY / "van-agent.env").read_bytes().decode()
    text = text.replace("{root}", str(agent.root_directory)).replace("{client}", str(find_executable("stcp-encenado")))
    config_path = agent.root_directory / "van-agent.env"
    config_path.write_bytes(text.encode())
    unset_variables = {name: None for name in agent.variables if name.startswith("VAN_AGENT_")}
    result = agent.run_mode("situacao", "--config", config_path, **unset_variables)
    assert result.exit_code == 78 and "000504" in result.output and "CORRIJA" not in result.output
