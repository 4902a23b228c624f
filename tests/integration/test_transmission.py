import errno
import json
import os
import shutil
import threading
from datetime import UTC, datetime, timedelta

import pytest

from stcp_encenado.fake_client.transfer_log import Operation
from stcp_encenado.sandbox.samples import format_remessa_name, make_sample_content
from tests.support.samples import CLAIM_PREFIX, INVALID_NAME, A, B, C, D, get_claim_key
from tests.support.system import WAIT_TIMEOUT_SECONDS, compute_sha256, list_file_names
from van_agent.cycle.outbound import admission
from van_agent.system.clock import Deadline


def test_ca1_remessa_is_sent_published_and_moved(agent):
    agent.enqueue_remessas(A)
    result = agent.wait_for_exit(agent.start_process("transmissao"))
    assert result.exit_code == 0 and len(result.output.splitlines()) == 2
    agent.assert_final_state(A, "transmitido", delivery_count=1)
    assert agent.read_events("entrega")[0]["sha256"] == compute_sha256(make_sample_content(A))
    assert agent.bucket.get_object(f"processados/{A}") == make_sample_content(A)
    escaped_name = A.replace(".", r"\.")
    assert agent.count_probes() == 1 and agent.list_transfer_runs() == [
        [str(agent.ini_path), *f"-p PERFIL-DE-TESTE -r 5 -t 30 -m S -f ^{escaped_name}$ -w 0".split()]
    ]
    outcome = agent.get_outcome(A)
    assert outcome["exitCode"] == 0 and [line[14:18] for line in outcome["logTransferencia"]] == ["0004", "0005"]
    record = json.loads(agent.get_record_path(A).read_bytes())
    assert (record["arquivo"], record["estado"], record["situacao"]) == (A, "done", "transmitido")
    assert record["registradoEm"].endswith("Z") and record["concluidoEm"].endswith("Z")


def test_ca2_refusal_carries_the_code_and_is_never_retried(agent):
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao", behaviour="recusa", APLICAR_A=A, CODIGO_DE_FALHA="000404").exit_code == 0
    assert agent.run_mode("transmissao").exit_code == 0
    agent.run_client_manually()
    agent.assert_final_state(A, "falha", delivery_count=0)
    agent.assert_final_state(B, "transmitido", delivery_count=1)
    outcome = agent.get_outcome(A)
    assert "000404 (formato de registro" in outcome["detalhe"] and outcome["exitCode"] == 1
    assert (agent.withdrawn_directory / A).read_bytes() == make_sample_content(A)


def test_ca3_name_already_processed_does_not_run_the_client(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    first_envelope = agent.bucket.get_object(f"status/{A}.json")
    for data in (b"second", b"third"):
        agent.enqueue_remessas(A, data=data)
        assert agent.run_mode("transmissao").exit_code == 0
    duplicates = agent.list_envelopes(f"{A}.duplicado-")
    assert [(e["situacao"], e["exitCode"], e["logTransferencia"]) for e in duplicates] == [
        ("transmitido", None, [])
    ] * 2
    assert len(agent.list_transfer_runs()) == 1 and agent.bucket.get_object(f"status/{A}.json") == first_envelope
    assert [agent.bucket.get_object(key) for key in agent.bucket.list_keys("falhas/")] == [b"second", b"third"]


@pytest.mark.parametrize(
    ("phase", "expected_status", "delivery_count"),
    [("conexao", "revisao", 0), ("entrega", "revisao", 1), ("backup", "transmitido", 1)],
)
def test_ca4_interrupted_send_is_never_resent_and_always_reported(agent, phase, expected_status, delivery_count):
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", phase)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.run_client_manually()
    agent.assert_final_state(A, expected_status, delivery_count=delivery_count)
    assert "BACKUP" in agent.get_outcome(A)["detalhe"] and agent.has_open_incident(A)


@pytest.mark.parametrize("contrary_evidence", ["other-bytes", "outbound_directory", "withdrawn_directory"])
def test_interrupted_send_with_a_backup_copy_is_review_if_the_evidence_conflicts(agent, contrary_evidence):
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", "backup")
    if contrary_evidence == "other-bytes":
        next(agent.backup_directory.iterdir()).write_bytes(b"other bytes")
    else:
        getattr(agent, contrary_evidence).mkdir(exist_ok=True)
        (getattr(agent, contrary_evidence) / A).write_bytes(make_sample_content(A))
    agent.run_mode("transmissao")
    agent.assert_final_state(A, "revisao", delivery_count=1)


def test_reception_withdraws_the_file_of_an_interrupted_send(agent):
    agent.enqueue_remessas(A)
    agent.kill_in_phase("transmissao", "conexao")
    agent.run_mode("recepcao")
    assert (list_file_names(agent.outbound_directory), list_file_names(agent.withdrawn_directory)) == ([], [A])


def test_unreadable_backup_leaves_the_intent_open(agent, monkeypatch):
    def deny_backup_after_delivery(list_directory):
        def list_or_fail(path="."):
            if str(path).endswith("BACKUP") and agent.list_delivered_names():
                raise PermissionError(errno.EACCES, "Acesso negado", str(path))
            return list_directory(path)

        return list_or_fail

    agent.enqueue_remessas(A)
    with monkeypatch.context() as patch:
        for function_name in ("scandir", "listdir"):
            patch.setattr(os, function_name, deny_backup_after_delivery(getattr(os, function_name)))
        assert agent.run_modes("transmissao", "transmissao") == [70, 70]
    assert not agent.list_envelopes() and agent.get_record(A)["estado"] == "intent"
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_ca7_filter_excludes_similar_names(agent):
    foreign_names = [f"{A}.X", f"X{A}", A.replace(".", "_")]
    for name in foreign_names:
        (agent.outbound_directory / name).write_bytes(b"foreign file")
    agent.enqueue_remessas(A, INVALID_NAME)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 0 and all(name in result.output for name in foreign_names)
    assert agent.list_delivered_names() == [A] and list_file_names(agent.outbound_directory) == sorted(foreign_names)


def test_send_that_was_not_requested_exits_70(agent):
    (agent.outbound_directory / "INTRUSO.REM").write_bytes(b"foreign file")
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao", behaviour="ignora-filtro", SONDA="sem-falha")
    assert result.exit_code == 70 and "INTRUSO.REM: ALERTA" in result.output


def test_idle_cycle_runs_no_client_and_ignores_directory_markers(agent):
    agent.bucket.put_object("saida/pasta/", b"")
    assert agent.run_mode("transmissao").exit_code == 0
    assert not agent.list_client_runs() and agent.list_public_keys() == ["saida/pasta/"]


@pytest.mark.parametrize(
    ("client_scenario", "delivery_count"),
    [
        ({"behaviour": "sumico"}, 1),
        ({"behaviour": "backup-falha"}, 1),
        ({"behaviour": "resposta-perdida"}, 1),
        ({"behaviour": "queda"}, 0),
        ({"behaviour": "recusa", "CODIGO_DE_FALHA": 413}, 0),
        ({"behaviour": "recusa", "GRAVAR_LOG": "nao"}, 0),
        ({"behaviour": "falha-de-execucao"}, 0),
        ({"behaviour": "falha-ao-iniciar"}, 0),
        ({"behaviour": "saida-silenciosa"}, 0),
        ({"behaviour": "sem-conexao", "GRAVAR_ERR": "nao"}, 0),
        *(({"behaviour": "resposta-perdida", "PARAR_LOG_APOS": line_count}, 1) for line_count in range(4)),
        ({"behaviour": "resposta-perdida", "PARAR_LOG_APOS": 1, "CODIGO_DA_PRIMEIRA_TENTATIVA": 10060}, 1),
        *(
            ({"behaviour": "resposta-perdida", "TROCAR_LOG_APOS": 3, "TROCA_DO_LOG": replacement}, 1)
            for replacement in ("rotacao", "truncamento", "mesmo-tamanho")
        ),
    ],
    ids=str,
)
def test_inconclusive_evidence_yields_review(agent, client_scenario, delivery_count):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", SONDA="sem-falha", **client_scenario)
    agent.assert_final_state(A, "revisao", delivery_count=delivery_count)


@pytest.mark.parametrize(
    ("name", "data", "expected_tag"),
    [
        (INVALID_NAME, b"x", "nomenclatura:padrao"),
        (f"PAG_{'9' * 40}.REM", b"x", "nomenclatura:comprimento"),
        (A, b"", "conteudo:vazio"),
        (A, b"x" * 101, "conteudo:tamanho"),
    ],
    ids=["pattern", "length", "empty", "large"],
)
def test_agent_refuses_without_running_the_client(agent, monkeypatch, name, data, expected_tag):
    monkeypatch.setattr(admission, "MAX_REMESSA_BYTES", 100)
    agent.enqueue_remessas(name, data=data)
    assert agent.run_mode("transmissao", VAN_AGENT_NAME_MAX_LENGTH=40).exit_code == 0
    agent.assert_final_state(name, "falha", delivery_count=0)
    outcome = agent.get_outcome(name)
    assert outcome["detalhe"].startswith(f"[recusa-{expected_tag}]") and "Nada foi enviado" in outcome["detalhe"]
    assert (outcome["exitCode"], outcome["logTransferencia"], agent.list_client_runs()) == (None, [], [])


def test_pattern_is_matched_against_the_whole_name(agent):
    agent.enqueue_remessas("PAG_1.EXE")
    agent.run_mode("transmissao", VAN_AGENT_NAME_PATTERN=r"^PAG_1|OUTRO$")
    agent.assert_final_state("PAG_1.EXE", "falha", delivery_count=0)


def test_names_that_cannot_have_an_envelope_are_moved_to_falhas(agent):
    names = ["sub/A.REM", "A:B.REM", "NUL.REM", "A.REM ", "recepcao-1.REM", "A.duplicado-1.REM", "Ç" * 101]
    agent.enqueue_remessas(*names, A)
    result = agent.run_mode("transmissao", VAN_AGENT_NAME_PATTERN="^.+$")
    assert result.exit_code == 70 and agent.list_delivered_names() == [A]
    assert agent.bucket.list_keys("falhas/") == sorted(f"falhas/{name}" for name in names)
    assert agent.bucket.list_keys("status/") == [f"status/{A}.json"]


def test_name_with_regex_and_shell_characters_is_escaped(agent):
    name = "PAG_(a+b) [1]{2}^$&%PATH%;'ç.REM"
    agent.enqueue_remessas(name)
    agent.run_mode("transmissao")
    agent.assert_final_state(name, "transmitido", delivery_count=1)
    assert agent.list_transfer_runs()[0][-3] == r"^PAG_\(a\+b\) \[1\]\{2\}\^\$&%PATH%;'ç\.REM$"


def test_name_that_differs_only_in_case_is_not_sent_again(agent):
    lower_case_name = A.replace("PAG", "pag")
    agent.enqueue_remessas(A, lower_case_name)
    agent.run_mode("transmissao", VAN_AGENT_NAME_PATTERN="^.+$", VAN_AGENT_BATCH_SIZE=5)
    assert agent.list_delivered_names() == [A] and agent.get_outcome(lower_case_name)["situacao"] == "revisao"


@pytest.mark.parametrize(
    "location", ["processados", "falhas", "backup_directory", "withdrawn_directory", "outbound_directory"]
)
def test_trace_with_no_record_is_review(agent, location):
    if location in ("processados", "falhas"):
        agent.bucket.put_object(f"{location}/{A}", make_sample_content(A))
    else:
        getattr(agent, location).mkdir(parents=True, exist_ok=True)
        (
            getattr(agent, location) / (f"{A.lower()}.20260818120000123" if location == "backup_directory" else A)
        ).write_bytes(b"x")
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    assert (
        agent.get_outcome(A)["situacao"] == "revisao"
        and not agent.list_client_runs()
        and not list_file_names(agent.outbound_directory)
    )


def test_envelope_alone_stops_a_second_payment(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    shutil.rmtree(agent.ledger_directory)
    (agent.backup_directory / list_file_names(agent.backup_directory)[0]).unlink()
    for key in agent.bucket.list_keys("processados/"):
        agent.delete_object(key)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == [A] and len(agent.list_envelopes(f"{A}.duplicado-")) == 1


def test_go_agents_records_are_honoured(agent):
    agent.write_go_record(A, estado="done", situacao="falha", concluidoEm="2026-08-18T11:00:01Z")
    agent.write_go_record(B, estado="intent")
    (agent.outbound_directory / A).write_bytes(b"left by the Go agent")
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao").exit_code == 0
    assert (agent.get_outcome(A)["situacao"], agent.get_outcome(B)["situacao"]) == ("falha", "revisao")
    assert (
        len(agent.list_envelopes(f"{A}.duplicado-")) == 1
        and not agent.list_client_runs()
        and list_file_names(agent.withdrawn_directory) == [A]
    )


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"arquivo": "x", "estado": "done", "registradoEm": "2026-08-18T11:00:00Z"}']
)
def test_unreadable_record_stops_only_its_own_file(agent, text):
    agent.get_record_path(A).write_text(text)
    agent.enqueue_remessas(A, B)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and agent.get_record_path(A).name in result.output
    assert agent.list_delivered_names() == [B] and agent.list_queued_names() == [A]


def test_failed_lookup_leaves_it_queued_and_names_the_permission(agent, proxy):
    proxy.add_fault("HEAD", "processados/", 403)
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and "s3:ListBucket" in result.output
    assert not agent.list_client_runs() and agent.list_public_keys() == [f"saida/{A}"]


def test_object_deleted_or_replaced_after_its_download_is_not_sent_as_it_was(agent, proxy):
    def delete_first_remessa():
        agent.delete_object(f"saida/{A}")

    proxy.add_hook("HEAD", f"saida/{A}", delete_first_remessa)
    proxy.add_hook("HEAD", f"saida/{B}", lambda: agent.enqueue_remessas(B, data=b"corrected"))
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao").exit_code == 0
    assert [(entry["arquivo"], entry["sha256"]) for entry in agent.read_events("entrega")] == [
        (B, compute_sha256(b"corrected"))
    ]


def test_prefetched_object_that_is_deleted_is_not_sent(agent, proxy):
    is_downloaded = threading.Event()

    def signal_download(request, forward):
        response = forward()
        is_downloaded.set()
        return response

    def delete_after_download():
        is_downloaded.wait(WAIT_TIMEOUT_SECONDS)
        agent.delete_object(f"saida/{B}")

    proxy.add_handler("GET", f"saida/{B}", signal_download)
    proxy.add_hook("PUT", get_claim_key(A), delete_after_download)
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao").exit_code == 0 and is_downloaded.is_set()
    assert agent.list_delivered_names() == [A] and not agent.list_envelopes(B)


@pytest.mark.parametrize("replacement", [b"never sent", None], ids=["replaced", "deleted"])
@pytest.mark.parametrize("is_backup_intact", [True, False])
def test_only_the_sent_bytes_reach_processados(agent, proxy, replacement, is_backup_intact):
    def change_queued_object():
        if replacement:
            agent.enqueue_remessas(A, data=replacement)
        else:
            agent.delete_object(f"saida/{A}")
        if not is_backup_intact:
            next(agent.backup_directory.iterdir()).write_bytes(b"altered")

    proxy.add_hook("PUT", "status/", change_queued_object)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert agent.has_open_incident(A)
    assert agent.run_mode("transmissao").exit_code == 0 and agent.list_delivered_names() == [A]
    processed = [agent.bucket.get_object(key) for key in agent.bucket.list_keys(f"processados/{A}")]
    assert processed == ([make_sample_content(A)] if is_backup_intact else [])
    if replacement:
        assert agent.bucket.get_object(f"falhas/{A}") == replacement
        assert len(agent.list_envelopes(f"{A}.duplicado-")) == 1


def test_other_prefixes_are_honoured(agent):
    agent.bucket.put_object(f"van/fila/{A}", b"x")
    prefixes = {"OUTBOUND": "van/fila", "PROCESSED": "van/feitos/", "STATUS": "van/estado"}
    agent.run_mode("transmissao", **{f"VAN_S3_PREFIX_{name}": value for name, value in prefixes.items()})
    assert agent.list_public_keys() == [f"van/estado/{A}.json", f"van/feitos/{A}"]
    assert all(key.startswith("van/") for key in agent.bucket.list_keys())


def test_batch_shares_a_run_and_keeps_each_outcome(agent):
    agent.enqueue_remessas(A, B, C, D)
    assert agent.run_mode("transmissao", behaviour="recusa", APLICAR_A=C, VAN_AGENT_BATCH_SIZE=3).exit_code == 0
    assert [name_filter.count("|") for name_filter in agent.list_run_options("-f")] == [0, 2]
    for name in (A, B, C, D):
        agent.assert_final_state(name, "falha" if name == C else "transmitido", delivery_count=name != C)
        assert all(name in line for line in agent.get_outcome(name)["logTransferencia"])


def test_run_after_an_unconfirmed_one_carries_one_file(agent):
    agent.enqueue_remessas(A, B, C, D)
    agent.run_mode("transmissao", behaviour="recusa", APLICAR_A=A, VAN_AGENT_BATCH_SIZE=3)
    assert [name_filter.count("|") for name_filter in agent.list_run_options("-f")] == [0, 0, 1]


def test_no_file_is_started_after_the_cycle_deadline(agent, monkeypatch):
    monkeypatch.setattr(Deadline, "has_expired", lambda deadline: bool(agent.list_delivered_names()))
    agent.enqueue_remessas(A, B)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 0 and B in result.output
    assert (agent.list_delivered_names(), agent.list_queued_names()) == ([A], [B])


def test_empty_object_that_is_filled_in_time_is_not_refused(agent, proxy):
    proxy.add_hook("HEAD", f"saida/{A}", lambda: agent.enqueue_remessas(A))
    agent.enqueue_remessas(A, data=b"")
    assert agent.run_modes("transmissao", "transmissao") == [0, 0]
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_queue_is_sent_oldest_first_across_the_end_of_a_month(agent, proxy):
    first_day = datetime(2026, 8, 30, tzinfo=UTC)
    names = [format_remessa_name(first_day + timedelta(days=index), index) for index in range(3)]
    agent.enqueue_remessas(*names)
    for index, name in enumerate(names):
        proxy.backdate_object(f"saida/{name}", timedelta(hours=3 - index))
    agent.run_mode("transmissao")
    assert agent.list_delivered_names() == names != sorted(names)


def test_transfer_that_the_client_repeats_is_transmitido_and_says_so(agent):
    agent.enqueue_remessas(A, B)
    agent.run_mode("transmissao", behaviour="retransmissao", APLICAR_A=A)
    agent.assert_final_state(A, "transmitido", delivery_count=2)
    assert agent.get_outcome(A)["detalhe"] != agent.get_outcome(B)["detalhe"]
    assert [line[14:18] for line in agent.get_outcome(A)["logTransferencia"]].count("0004") == 2


def test_send_lines_of_another_process_since_the_intent_count(agent, proxy):
    proxy.add_hook("PUT", CLAIM_PREFIX, lambda: agent.append_log_line(Operation.SEND_START, f"saida\\{A}"))
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", CODIGO_AO_CONECTAR_PARA_ENVIAR=10060)
    agent.assert_final_state(A, "revisao", delivery_count=0)


def test_envelope_keeps_the_last_200_log_lines(agent, proxy):
    def append_refusals():
        for size in range(150):
            agent.append_log_line(Operation.SEND_START, f"saida\\{A}", size=size)
            agent.append_log_line(Operation.SEND_END, f"saida\\{A}", size=size, result_code=401)

    proxy.add_hook("PUT", CLAIM_PREFIX, append_refusals)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    lines = agent.get_outcome(A)["logTransferencia"]
    assert len(lines) == 200 and (lines[-1][14:18], lines[-1][80:86]) == ("0005", "000000")


def test_status_prefix_other_than_the_default_gets_a_warning(agent):
    result = agent.run_mode("situacao", "--json", VAN_S3_PREFIX_STATUS="estado/")
    assert any(event["nivel"] == "aviso" and "VAN_S3_PREFIX_STATUS" in str(event) for event in result.events)
