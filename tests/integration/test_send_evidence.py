"""A send rests on evidence: the readiness check before it, the staged file's hash, and the copy in BACKUP."""

import errno
from datetime import UTC, datetime, timedelta

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.http_server import Response
from tests.support.samples import (
    CLAIM_PREFIX,
    FORMAT_MARKER_KEY,
    INVALID_NAME,
    A,
    B,
    format_go_envelope,
    get_claim_key,
)
from tests.support.system import CLIENT_TIMEOUT_SECONDS, compute_sha256
from van_agent.ledger.outbox import OutboxRepository
from van_agent.spool.spool import OutboundSpool
from van_agent.system import files

CONTENT = make_sample_content(A)


def assert_queue_untouched(agent, *names):
    assert agent.list_public_keys() == [f"saida/{name}" for name in names]
    assert not agent.bucket.list_keys(CLAIM_PREFIX) and not agent.list_transfer_runs()
    assert not any(map(agent.get_record, names))


# The readiness check


@pytest.mark.parametrize("behaviour", ["sem-conexao", "falha-ao-iniciar", "falha-de-execucao"])
def test_connection_that_is_already_bad_costs_no_remessa_and_never_blocks(agent, behaviour):
    agent.enqueue_remessas(A, B)
    assert agent.run_modes(*["transmissao"] * 4, behaviour=behaviour) == [70] * 4
    assert_queue_untouched(agent, A, B)
    assert agent.run_mode("transmissao").exit_code == 0 and agent.list_delivered_names() == [A, B]


def test_cycle_probes_once_only_with_something_to_send_and_keeps_its_download(agent, proxy):
    agent.enqueue_remessas(INVALID_NAME)
    assert agent.run_mode("transmissao").exit_code == 0 and not agent.list_client_runs()
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao").exit_code == 0
    assert [run[run.index("-r") + 1] for run in agent.list_client_runs()] == ["1", "5", "5"]
    assert len(proxy.list_requests("GET", f"saida/{A}")) == 1


def test_client_that_stops_leaving_evidence_has_failed_until_a_preflight(agent):
    assert agent.run_mode("recepcao").exit_code == 0
    agent.enqueue_remessas(A)
    assert agent.run_modes("transmissao", "recepcao", "transmissao", behaviour="saida-silenciosa") == [70, 70, 70]
    assert agent.list_public_keys() == [f"saida/{A}"]
    assert agent.run_modes("ensaio", "transmissao", GRAVAR_LOG="nao", GRAVAR_ERR="nao") == [0, 0]
    agent.assert_final_state(A, "transmitido", delivery_count=1)


@pytest.mark.parametrize("code", [2, 401])
def test_probe_that_connects_and_reports_another_code_succeeded(agent, code):
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao", CODIGO_DA_SONDA=code).exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


@pytest.mark.parametrize(
    "client_scenario",
    [
        {"SONDA": "silenciosa"},
        {"CODIGO_AO_CONECTAR_NA_SONDA": 599},
        {"CODIGO_DA_SONDA": 2, "GRAVAR_LOG": "nao"},
        {"SONDA": "travada", "VAN_AGENT_STCP_TIMEOUT_SECONDS": CLIENT_TIMEOUT_SECONDS},
    ],
    ids=str,
)
def test_reception_replaces_a_probe_that_always_fails(agent, client_scenario):
    agent.enqueue_remessas(A, B)
    assert agent.run_modes("recepcao", "transmissao", "recepcao", "transmissao", **client_scenario) == [0, 70, 0, 0]
    assert agent.list_delivered_names() == [A, B] and agent.count_probes() == 1


def test_reception_replaces_a_probe_only_as_the_last_run_and_only_once(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="sem-conexao")
    agent.run_mode("recepcao")
    assert agent.run_modes("recepcao", "transmissao", behaviour="sem-conexao") == [70, 70]
    assert agent.list_public_keys() == [f"saida/{A}"]

    assert agent.run_modes("recepcao", "transmissao", "recepcao") == [0, 0, 0]
    agent.enqueue_remessas(B)
    assert agent.run_mode("transmissao", behaviour="sem-conexao").exit_code == 70
    assert agent.list_queued_names() == [B] and not agent.list_envelopes(B)


@pytest.mark.parametrize("ignored_header", ["if-none-match", "if-match"])
def test_server_that_ignores_a_condition_gets_nothing_sent(agent, proxy, ignored_header):
    def accept_put(request, forward):
        return Response(200, headers={"etag": '"1"'}) if ignored_header in request.headers else forward()

    agent.run_mode("transmissao")
    proxy.add_handler("PUT", FORMAT_MARKER_KEY, accept_put)
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and FORMAT_MARKER_KEY in result.output
    assert_queue_untouched(agent, A)


def test_name_sent_by_hand_during_the_probe_is_not_sent_again(agent, monkeypatch):
    scan_directory = files.scan_directory

    def add_copy_after_probe(directory, **options):
        if directory == agent.backup_directory and agent.count_probes() and not any(directory.iterdir()):
            agent.write_backup_copy(A, CONTENT)
        return scan_directory(directory, **options)

    monkeypatch.setattr(files, "scan_directory", add_copy_after_probe)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.assert_final_state(A, "revisao", delivery_count=0)


def test_log_under_another_profile_is_reported_with_the_setting(agent):
    agent.enqueue_remessas(A)
    events = agent.run_mode("transmissao", "--json", PERFIL="OUTRO-PERFIL").events
    (warning,) = (str(event) for event in events if event["nivel"] == "aviso")
    assert "VAN_AGENT_STCP_PROFILE" in warning and "OUTRO-PERFIL" in warning


# Staging


def damage_staged_files(monkeypatch, damage, count):
    """Apply `damage` to a staged file just before each of the first `count` checks of its hash."""
    has_staged_content, remaining_checks = OutboundSpool.has_staged_content, iter(range(count))

    def damage_and_check(spool, name, sha256):
        if name == A and next(remaining_checks, None) is not None:
            damage(spool.get_staged_path(name))
        return has_staged_content(spool, name, sha256)

    monkeypatch.setattr(OutboundSpool, "has_staged_content", damage_and_check)


STAGING_DAMAGE = {
    "truncated": lambda path: path.write_bytes(CONTENT[:484]),
    "same-size": lambda path: path.write_bytes(bytes(len(CONTENT))),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", STAGING_DAMAGE)
def test_damaged_staged_file_is_downloaded_again(agent, monkeypatch, damage):
    damage_staged_files(monkeypatch, STAGING_DAMAGE[damage], count=1)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    assert [event["sha256"] for event in agent.read_events("entrega")] == [compute_sha256(CONTENT)]


def test_staged_file_that_is_always_damaged_fails_the_cycle_and_stops_no_other(agent, monkeypatch):
    damage_staged_files(monkeypatch, STAGING_DAMAGE["truncated"], count=100)
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao").exit_code == 70
    assert (agent.list_queued_names(), agent.list_delivered_names(), agent.list_envelopes(A)) == ([A], [B], [])


# BACKUP


@pytest.mark.parametrize(("digit_count", "separator"), [(14, "."), (18, "."), (17, "_"), (18, "-")])
def test_backup_copy_is_evidence_under_any_stamp_even_with_no_log(agent, digit_count, separator):
    agent.enqueue_remessas(A)
    stamp = {"DIGITOS_DO_CARIMBO": digit_count, "SEPARADOR_DO_CARIMBO": separator}
    assert agent.run_mode("transmissao", GRAVAR_LOG="nao", GRAVAR_ERR="nao", **stamp).exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


@pytest.mark.parametrize(
    ("suffix", "data", "expected_status"),
    [("~1", CONTENT, "revisao"), ("~1", b"other bytes", "transmitido"), ("X", CONTENT, "transmitido")],
    ids=["same-bytes", "other-bytes", "no-separator"],
)
def test_backup_entry_with_an_unknown_stamp_bars_a_send_only_by_its_bytes(agent, suffix, data, expected_status):
    (agent.backup_directory / f"{A}{suffix}").write_bytes(data)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.assert_final_state(A, expected_status, delivery_count=int(expected_status == "transmitido"))


def test_file_altered_after_its_check_is_transmitido_with_an_incident(agent, proxy):
    staged_path = OutboundSpool(agent.outbound_directory).get_staged_path(A)
    proxy.add_hook("PUT", get_claim_key(A), lambda: staged_path.write_bytes(CONTENT[:484]))
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    assert agent.get_outcome(A)["situacao"] == "transmitido"
    assert agent.list_open_incidents() == [(A, "envio-alterado")]


def test_copy_from_our_own_run_counts_even_if_it_cannot_be_hashed(agent, monkeypatch):
    compute_file_sha256 = files.compute_sha256

    def deny_backup_files(path):
        if path.parent == agent.backup_directory:
            raise PermissionError(errno.EACCES, "Acesso negado", str(path))
        return compute_file_sha256(path)

    monkeypatch.setattr(files, "compute_sha256", deny_backup_files)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)


# The Go agent's records, which have no hash


def write_record_after_upload(agent, **fields):
    registered_at = datetime.now(UTC) + timedelta(minutes=1)
    agent.write_go_record(A, registradoEm=f"{registered_at:%Y-%m-%dT%H:%M:%SZ}", **fields)


@pytest.mark.parametrize(
    ("is_object_older", "backup_data", "expected_incident", "expected_status"),
    [
        (True, CONTENT, "envio-interrompido", "transmitido"),
        (True, b"other bytes", "revisao", "revisao"),
        (False, CONTENT, "revisao", "revisao"),
    ],
    ids=["described", "other-bytes", "newer-object"],
)
def test_go_intent_is_transmitido_only_if_it_describes_the_object_in_backup(
    agent, second_agent, laptop, is_object_older, backup_data, expected_incident, expected_status
):
    agent.enqueue_remessas(A)
    if is_object_older:
        write_record_after_upload(agent, estado="intent")
    else:
        agent.write_go_record(A, estado="intent")
    agent.write_backup_copy(A, backup_data)
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, expected_status, delivery_count=0)
    assert agent.list_open_incidents() == [(A, expected_incident)]
    assert [computer.run_decision("resolver", A, result="nao-enviado").exit_code for computer in (agent, laptop)] == [
        70,
        70,
    ]

    agent.enqueue_remessas(B, data=CONTENT)
    assert second_agent.run_mode("transmissao").exit_code == 0 and not second_agent.list_client_runs()


@pytest.mark.parametrize("has_outcome", [True, False])
@pytest.mark.parametrize(
    ("backup_data", "is_duplicate"), [(CONTENT, False), (b"other bytes", True)], ids=["same", "other"]
)
def test_failed_move_of_the_go_agent_is_finished_unless_backup_has_other_bytes(
    agent, has_outcome, backup_data, is_duplicate
):
    agent.enqueue_remessas(A)
    write_record_after_upload(agent, estado="done", situacao="transmitido")
    agent.write_backup_copy(A, backup_data)
    if has_outcome:
        agent.bucket.put_object(f"status/{A}.json", format_go_envelope(A, "transmitido"))
    assert agent.run_mode("transmissao").exit_code == 0 and agent.get_outcome(A)["situacao"] == "transmitido"
    assert agent.bucket.get_object(f"falhas/{A}" if is_duplicate else f"processados/{A}") == CONTENT
    assert agent.list_open_incidents() == ([(A, "duplicata")] if is_duplicate else [])


# Bugs


@pytest.mark.parametrize(
    ("owner", "method_name", "expected_status"),
    [(OutboxRepository, "write_entry", "transmitido"), (OutboundSpool, "deposit_file", "revisao")],
)
def test_unexpected_error_after_a_deposit_ends_the_cycle(agent, monkeypatch, owner, method_name, expected_status):
    method = getattr(owner, method_name)

    def call_and_fail(*arguments):
        method(*arguments)
        raise ImportError(f"a module that {method_name} needs was replaced")

    agent.enqueue_remessas(A, B)
    with monkeypatch.context() as patch:
        patch.setattr(owner, method_name, call_and_fail)
        assert agent.run_mode("transmissao").exit_code == 70
    assert agent.bucket.list_keys(CLAIM_PREFIX) == [get_claim_key(A)]
    assert agent.run_mode("transmissao").exit_code == 0
    agent.assert_final_state(A, expected_status, delivery_count=int(expected_status == "transmitido"))
    agent.assert_final_state(B, "transmitido", delivery_count=1)
