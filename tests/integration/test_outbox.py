import json

import pytest

from stcp_encenado.fake_client.transfer_log import Operation, format_line
from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.samples import CLAIM_PREFIX, CREATED_AT, A, B, X, format_go_envelope
from tests.support.system import block_directory, list_file_names


def write_go_entry(agent, body):
    key = f"status/{A}.json"
    entry = {"chave": key, "corpo": body.decode(), "arquivo": A, "registradoEm": "2026-08-18T11:00:00Z"}
    agent.get_record_path(key, "pendentes").write_text(json.dumps(entry))


@pytest.mark.parametrize(("operation", "prefix"), [("PUT", "status/"), ("COPY", ""), ("DELETE", "")])
def test_later_cycle_finishes_what_the_bucket_refused(agent, proxy, operation, prefix):
    proxy.add_fault(operation, prefix, 403)
    agent.enqueue_remessas(A)
    for _ in range(2):
        result = agent.run_mode("transmissao")
        assert result.exit_code == 70 and "O próximo ciclo" in result.output and "AÇÃO HUMANA" not in result.output
    proxy.clear_faults()
    assert agent.run_mode("recepcao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)
    assert {request.body for request in proxy.list_requests("PUT", f"status/{A}.json")} == {
        agent.bucket.get_object(f"status/{A}.json")
    }
    assert not list_file_names(agent.ledger_directory / "pendentes")


def test_outbox_entry_that_cannot_be_dispatched_delays_no_other(agent, proxy):
    proxy.add_fault("PUT", f"status/{A}", 403)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.enqueue_remessas(B)
    assert agent.run_mode("transmissao").exit_code == 70
    agent.assert_final_state(B, "transmitido", delivery_count=1)


def test_published_outcome_wins_over_an_outbox_entry(agent, proxy):
    proxy.add_fault("PUT", "status/", 403)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    proxy.clear_faults()
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "revisao"))
    assert "prevalece" in agent.run_mode("transmissao").output
    agent.assert_final_state(A, "revisao", delivery_count=1)


def test_published_outcome_wins_over_an_intent(agent):
    agent.write_go_record(A, estado="intent")
    agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "transmitido"))
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=0)


def test_go_agents_entry_is_published_byte_for_byte(agent):
    body = format_go_envelope(A, "transmitido")
    write_go_entry(agent, body)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=0)
    assert agent.bucket.get_object(f"status/{A}.json") == body


def test_unreadable_outbox_entry_stops_only_its_own_file(agent):
    path = agent.get_record_path(f"status/{A}.json", "pendentes")
    path.write_text("{")
    agent.enqueue_remessas(A, B)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and path.name in result.output and agent.list_delivered_names() == [B]


def test_outcome_is_published_even_if_its_outbox_entry_cannot_be_written(agent):
    block_directory(agent.ledger_directory / "pendentes")
    agent.enqueue_remessas(A)
    assert "AÇÃO HUMANA" not in agent.run_mode("transmissao").output
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_orphan_is_printed_separately_with_the_outcome_that_was_lost(agent, proxy):
    block_directory(agent.ledger_directory / "pendentes")
    proxy.add_fault("PUT", "status/", 403)
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao")
    orphan_section = result.output.partition("AÇÃO HUMANA NECESSÁRIA")[2]
    assert (
        result.exit_code == 70
        and A in orphan_section
        and "transmitido" in orphan_section
        and "O próximo ciclo" not in orphan_section
    )
    assert agent.list_queued_names() == [A] and not agent.list_envelopes()
    (agent.ledger_directory / "pendentes").unlink()
    proxy.clear_faults()
    agent.run_mode("transmissao")
    agent.assert_final_state(A, "transmitido", delivery_count=1)
    assert agent.has_open_incident(A)


def test_outbox_entry_archives_only_the_file_that_it_is_about(agent, proxy):
    proxy.add_fault("PUT", "status/", 403)
    agent.offer_retornos(X)
    agent.run_mode("recepcao")
    proxy.clear_faults()
    (agent.inbound_directory / X).write_bytes(b"other bytes")
    agent.run_mode("transmissao")
    assert (agent.inbound_directory / X).read_bytes() == b"other bytes"
    assert b"other bytes" not in [path.read_bytes() for path in agent.archive_directory.glob("*")]
    agent.run_mode("recepcao")
    assert [agent.bucket.get_object(key) for key in agent.bucket.list_keys("retorno/")] == [
        make_sample_content(X),
        b"other bytes",
    ]


def test_intent_gets_its_outcome_even_if_the_object_was_deleted(agent):
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", "backup")
    agent.delete_object(f"saida/{A}")
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_entry_and_done_record_are_on_disk_before_the_publication(agent, proxy):
    observations = []

    def read_ledger():
        entry = json.loads(agent.get_record_path(f"status/{A}.json", "pendentes").read_bytes())
        observations.append((agent.get_record(A), entry))

    proxy.add_hook("PUT", "status/", read_ledger)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    ((record, entry),) = observations
    assert (record["estado"], record["situacao"]) == ("done", "transmitido")
    assert (entry["arquivo"], entry["chave"]) == (A, f"status/{A}.json") and entry["registradoEm"].endswith("Z")
    assert entry["corpo"].encode() == agent.bucket.get_object(entry["chave"])


def test_replay_marks_the_record_done_even_with_the_bucket_down(agent, proxy):
    agent.write_go_record(A, estado="intent")
    write_go_entry(agent, format_go_envelope(A, "transmitido"))
    proxy.add_fault("*", "", 403)
    assert agent.run_mode("transmissao").exit_code == 70
    assert (agent.get_record(A)["estado"], agent.get_record(A)["situacao"]) == ("done", "transmitido")


def test_entry_older_than_claims_needs_none(agent, proxy):
    write_go_entry(agent, format_go_envelope(A, "falha"))
    proxy.add_fault("PUT", CLAIM_PREFIX, 403)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "falha", delivery_count=0)


@pytest.mark.parametrize("evidence", ["backup", "log-lines"])
def test_replayed_falha_that_the_evidence_contradicts_is_published_and_opens_an_incident(agent, evidence):
    envelope = json.loads(format_go_envelope(A, "falha"))
    if evidence == "backup":
        agent.write_backup_copy(A, make_sample_content(A))
    else:
        line = format_line(CREATED_AT, Operation.SEND_END, "PERFIL-DE-TESTE", file_path=f"saida\\{A}")
        envelope["logTransferencia"] = [line.decode().rstrip("\r\n")]
    body = json.dumps(envelope).encode()
    write_go_entry(agent, body)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert agent.bucket.get_object(f"status/{A}.json") == body
    assert agent.list_open_incidents() == [(A, "falha-contestada")]


@pytest.mark.parametrize("record_type", ["record", "entry", "outcome"])
def test_valid_json_over_1_mib_is_unreadable(agent, record_type):
    padding = b" " * 2**20
    if record_type == "outcome":
        agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "transmitido") + padding)
    elif record_type == "entry":
        write_go_entry(agent, format_go_envelope(A, "transmitido") + padding)
    else:
        agent.write_go_record(A, estado="done", situacao="transmitido", enchimento=padding.decode())
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao").exit_code == 70
    assert (agent.list_queued_names(), agent.list_delivered_names()) == ([A], [B])


def test_outcome_published_during_the_client_run_is_not_overwritten(agent, proxy):
    published_body = format_go_envelope(A, "revisao")
    proxy.add_hook("PUT", CLAIM_PREFIX, lambda: agent.bucket.put_object(f"status/{A}.json", published_body))
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert agent.bucket.get_object(f"status/{A}.json") == published_body
    agent.assert_final_state(A, "revisao", delivery_count=1)


def test_falha_recovered_from_the_ledger_is_checked_against_backup(agent, laptop):
    agent.write_go_record(A, estado="done", situacao="falha", concluidoEm="2026-08-18T11:00:01Z")
    agent.write_backup_copy(A, make_sample_content(A))
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert agent.get_outcome(A)["situacao"] == "falha" and (A, "falha-contestada") in agent.list_open_incidents()
    assert laptop.run_decision("resolver", A, result="nao-enviado").exit_code == 70
