import contextlib
import json
import os
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.fault_proxy import Fault, build_error_response, get_key
from tests.support.samples import CORRELATED, CREATED_AT, UNKNOWN_PROVENANCE, X, Y, Z
from tests.support.system import block_directory, compute_sha256, list_file_names
from van_agent.ledger.repository import RetornoRepository
from van_agent.spool.inbound import InboundSpool
from van_agent.system import files, platform


def test_ca5_retorno_is_deposited_published_and_archived(agent):
    agent.offer_retornos(X)
    assert agent.wait_for_exit(agent.start_process("recepcao")).exit_code == 0
    data = make_sample_content(X)
    assert agent.bucket.get_object(f"retorno/{X}") == (
        agent.archive_directory / X
    ).read_bytes() == data and not list_file_names(agent.inbound_directory)
    assert re.fullmatch(rf"status/recepcao-\d{{8}}T\d{{6}}Z-{X}\.json", *agent.bucket.list_keys("status/"))
    (envelope,) = agent.list_envelopes()
    reception = {
        "sha256": compute_sha256(data),
        "chave": f"retorno/{X}",
        "correlacionado": True,
        "logDoCicloLido": True,
    }
    assert (envelope["situacao"], envelope["exitCode"], envelope["recepcao"]) == ("recepcao", 0, reception)
    assert [line[14:18] for line in envelope["logTransferencia"]] == ["0006", "0007"]
    assert agent.list_client_runs()[0][1:] == ["-p", "PERFIL-DE-TESTE", "-r", "5", "-t", "30", "-m", "R", "-w", "0"]


def test_idle_cycle_publishes_nothing_and_warns_of_nothing(agent):
    (agent.inbound_directory / "RESTART" / f"{X}.20260818120000").write_bytes(b"still arriving")
    result = agent.run_mode("recepcao", "--json")
    assert (result.exit_code, result.events, agent.bucket.list_keys()) == (0, [], [])


def test_duplicates_are_found_by_content_under_any_name(agent):
    agent.offer_retornos(X, Y, data=b"same")
    agent.run_mode("recepcao")
    agent.offer_retornos(X, data=b"same")
    agent.run_mode("recepcao")
    receptions = [envelope["recepcao"] for envelope in agent.list_envelopes()]
    assert [reception.get("duplicadoDe") for reception in receptions] == [None, f"retorno/{X}", f"retorno/{X}"]
    assert (
        {reception["chave"] for reception in receptions} == {f"retorno/{X}"} == set(agent.bucket.list_keys("retorno/"))
    )


def test_same_name_with_other_bytes_keeps_every_one(agent):
    contents = [b"first", b"second", b"third"]
    for data in contents:
        agent.offer_retornos(X, data=data)
        agent.run_mode("recepcao")
    keys = agent.bucket.list_keys("retorno/")
    assert [agent.bucket.get_object(key) for key in keys] == contents
    assert all(re.fullmatch(rf"retorno/{X}\.recebido-\d{{8}}T\d{{6}}Z", key) for key in keys[1:])
    assert [
        (agent.archive_directory / name).read_bytes() for name in list_file_names(agent.archive_directory)
    ] == contents


def test_empty_binary_accented_and_long_named_files_all_pass(agent):
    arrivals = {"VAZIO.RET": b"", "BINÁRIO ÇÃO.RET": random.Random(3).randbytes(999), "日本.RET": b"j", "L" * 236: b"l"}
    for name, data in arrivals.items():
        (agent.mailbox_directory / "staged").write_bytes(data)
        platform.rename_file(
            str(agent.mailbox_directory / "staged"),
            platform.to_native_path(agent.mailbox_directory / name),
            replace=False,
        )
    assert agent.run_mode("recepcao").exit_code == 0
    assert {name: agent.bucket.get_object(f"retorno/{name}") for name in arrivals} == arrivals
    assert agent.get_provenance() == dict.fromkeys(arrivals, CORRELATED)
    assert any(key.endswith(f"Z-{'L' * 200}.json") for key in agent.bucket.list_keys("status/"))


@pytest.mark.parametrize(
    ("state", "stored_data", "is_duplicate"),
    [("done", b"known", True), ("done", None, False), ("done", b"overwritten", False), ("intent", None, False)],
)
def test_indexed_content_is_a_duplicate_only_while_its_object_holds_those_bytes(
    agent, state, stored_data, is_duplicate
):
    record = {"sha256": compute_sha256(b"known"), "arquivo": Y, "estado": state, "chave": f"retorno/{Y}"}
    agent.get_record_path("known", "recepcao").write_text(json.dumps(record | {"registradoEm": "2026-08-18T11:00:00Z"}))
    if stored_data:
        agent.bucket.put_object(f"retorno/{Y}", stored_data)
    for name in (X, Z):
        agent.offer_retornos(name, data=b"known")
        agent.run_mode("recepcao")
    first, second = (envelope["recepcao"] for envelope in agent.list_envelopes())
    assert first.get("duplicado", False) is is_duplicate and first["chave"] == f"retorno/{Y if is_duplicate else X}"
    assert second["duplicadoDe"] == first["chave"] and agent.bucket.get_object(first["chave"]) == b"known"


def test_unreadable_index_record_stops_only_its_own_file(agent):
    path = agent.get_record_path("known", "recepcao")
    path.write_text("{")
    agent.offer_retornos(X, data=b"known")
    agent.offer_retornos(Y)
    result = agent.run_mode("recepcao")
    assert result.exit_code == 70 and path.name in result.output
    assert list(agent.get_provenance()) == [Y]
    path.unlink()
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED, Y: CORRELATED}


def test_what_is_in_entrada_is_uploaded_even_when_the_client_fails(agent):
    (agent.inbound_directory / X).write_bytes(b"x")
    assert agent.run_mode("recepcao", behaviour="falha-de-execucao").exit_code == 70
    assert agent.get_provenance() == {X: UNKNOWN_PROVENANCE}


def test_identical_files_that_cannot_be_uploaded_cost_a_few_requests_each(agent, proxy):
    proxy.add_fault("PUT", "", 403)
    agent.offer_retornos(*(f"{number}.RET" for number in range(20)), data=b"")
    assert agent.run_mode("recepcao").exit_code == 70 and len(proxy.requests) <= 3 * 20


@pytest.mark.parametrize("denied_prefix", ["retorno/", "status/"])
def test_waiting_files_survive_a_client_that_overwrites(agent, proxy, denied_prefix):
    versions = [b"first", b"second", b"third"]
    proxy.add_fault("PUT", denied_prefix, 403)
    for data in versions:
        agent.offer_retornos(X, data=data)
        assert agent.run_mode("recepcao", SOBREPOR="sim").exit_code == 70
    proxy.clear_faults()
    assert agent.run_mode("recepcao").exit_code == 0
    receptions = [envelope["recepcao"] for envelope in agent.list_envelopes()]
    assert sorted(agent.bucket.get_object(reception["chave"]) for reception in receptions) == versions
    assert all(reception["correlacionado"] for reception in receptions)
    assert sorted(path.read_bytes() for path in agent.archive_directory.iterdir()) == versions


def test_file_fetched_manually_survives_a_same_name_file_in_the_next_run(agent):
    agent.run_mode("recepcao")
    agent.offer_retornos(X, data=b"first")
    agent.run_client_manually()
    agent.offer_retornos(X, data=b"second")
    assert agent.run_mode("recepcao", SOBREPOR="sim").exit_code == 0
    assert [agent.bucket.get_object(key) for key in agent.bucket.list_keys("retorno/")] == [b"first", b"second"]
    assert [envelope["recepcao"]["correlacionado"] for envelope in agent.list_envelopes()] == [True, True]


def test_client_is_not_run_if_no_waiting_file_can_be_moved_out_of_entrada(agent):
    block_directory(agent.withdrawn_directory.parent)
    (agent.inbound_directory / X).write_bytes(b"waiting")
    assert agent.run_mode("recepcao").exit_code == 70 and not agent.list_client_runs()


def test_object_in_an_archive_storage_class_counts_as_taken(agent, proxy):
    agent.bucket.put_object(f"retorno/{X}", b"old")

    def deny_archived_object(request, forward):
        return build_error_response(403, "InvalidObjectState") if get_key(request) == f"retorno/{X}" else forward()

    proxy.add_handler("GET", "retorno/", deny_archived_object)
    agent.offer_retornos(X, data=b"new")
    assert agent.run_mode("recepcao").exit_code == 0
    assert [agent.bucket.get_object(key) for key in agent.bucket.list_keys("retorno/")] == [b"old", b"new"]


@pytest.mark.parametrize("is_name_taken", [False, True])
def test_retry_with_an_unwritable_ledger_ends_at_the_same_keys(agent, advance_clock, is_name_taken):
    if is_name_taken:
        agent.bucket.put_object(f"retorno/{X}", b"older")
    for directory in (agent.ledger_directory / "pendentes", agent.ledger_directory / "recepcao"):
        block_directory(directory)
    agent.offer_retornos(X)
    for index in range(3):
        assert agent.run_mode("recepcao").exit_code == 70
        advance_clock(timedelta(minutes=5))
        for path in agent.ini_path.parent.rglob(X):
            os.utime(path, (10**9 + index, 10**9 + index))
    for name in ("pendentes", "recepcao"):
        (agent.ledger_directory / name).unlink()
    assert agent.run_mode("recepcao").exit_code == 0
    (envelope,) = agent.list_envelopes()
    assert envelope["recepcao"]["correlacionado"] and "duplicado" not in envelope["recepcao"]
    assert len(agent.bucket.list_keys("retorno/")) == 1 + is_name_taken


@pytest.mark.parametrize("key_prefix", ["retorno/", "status/"])
def test_retry_after_a_kill_is_never_published_as_a_duplicate(agent, proxy, key_prefix):
    agent.offer_retornos(X)
    agent.kill_at_request(proxy, "PUT", key_prefix, is_applied=True, command=["recepcao"])
    assert agent.run_mode("recepcao").exit_code == 0
    (envelope,) = agent.list_envelopes()
    assert envelope["recepcao"]["correlacionado"] and "duplicado" not in envelope["recepcao"]
    assert list_file_names(agent.archive_directory) == [X]


def test_explorer_files_are_left_where_they_are(agent, proxy):
    proxy.add_fault("PUT", "", 403)
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    proxy.clear_faults()
    (waiting_path,) = agent.ini_path.parent.rglob(X)
    directories = (agent.inbound_directory, agent.outbound_directory, waiting_path.parent)
    paths = [directory / name for directory in directories for name in ("Desktop.INI", "Thumbs.db")]
    for path in paths:
        path.write_bytes(b"explorer")
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: CORRELATED}
    result = agent.run_mode("recepcao", "--json")
    assert (result.exit_code, result.events) == (0, []) and all(path.exists() for path in paths)


def test_files_of_one_name_archived_concurrently_are_all_kept(tmp_path, monkeypatch):
    spool, barrier, move_file = (
        InboundSpool(tmp_path / "in", tmp_path / "archive"),
        threading.Barrier(2),
        files.move_file,
    )

    def move_after_the_other_thread_has_chosen(*arguments, **options):
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait(timeout=0.2)
        move_file(*arguments, **options)

    monkeypatch.setattr(files, "move_file", move_after_the_other_thread_has_chosen)
    sources = [tmp_path / "first", tmp_path / "second"]
    for source in sources:
        source.write_text(source.name)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(lambda source: spool.archive_file(source, X, CREATED_AT), sources))
    assert sorted(path.read_text() for path in spool.archive_directory.iterdir()) == ["first", "second"]


def test_equal_file_waits_when_the_record_of_an_unconfirmed_upload_is_locked(agent, proxy, monkeypatch):
    proxy.add_fault("PUT", "retorno/", Fault.LOST_RESPONSE)
    agent.offer_retornos(X, data=b"equal")
    agent.run_mode("recepcao")
    proxy.clear_faults()
    agent.offer_retornos(Y, data=b"equal")
    with monkeypatch.context() as patch:
        patch.setattr(
            RetornoRepository, "find_stored_key", mock.Mock(side_effect=[PermissionError("locked"), None, None])
        )
        assert agent.run_mode("recepcao").exit_code == 70
    assert agent.run_mode("recepcao").exit_code == 0 and agent.bucket.list_keys("retorno/") == [f"retorno/{X}"]
