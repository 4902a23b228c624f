import pytest

from stcp_encenado.sandbox.samples import format_remessa_name
from tests.support.samples import CLAIM_PREFIX, CREATED_AT, A, B, C, D, E, X
from tests.support.system import CLIENT_TIMEOUT_SECONDS, is_process_running, list_file_names, posix_only, wait_until


def list_retry_counts(agent):
    """Return the `-r` of each client run, which is 1 for a probe."""
    return [int(run[run.index("-r") + 1]) for run in agent.list_client_runs()]


@pytest.mark.parametrize("disabled_output", ["GRAVAR_LOG", "GRAVAR_ERR"])
def test_ca6_identity_error_blocks_both_cycles_until_a_successful_preflight(agent, disabled_output):
    wrong_password = {"behaviour": "identidade", disabled_output: "nao"}
    agent.enqueue_remessas(A, B, C)
    results = [agent.run_mode(mode, **wrong_password) for mode in ("transmissao", "transmissao", "recepcao")]
    assert [result.exit_code for result in results] == [78, 78, 78] and len(agent.list_client_runs()) == 1
    for result in results:
        assert all(expected_text in result.output for expected_text in ("000504", A, "tesouraria", "ensaio"))
    assert not agent.list_envelopes()

    assert agent.run_mode("ensaio", **wrong_password).exit_code == 78
    assert agent.run_modes("transmissao", "ensaio", "transmissao") == [78, 0, 0]
    assert agent.list_delivered_names() == [A, B, C]


def test_ca6_outage_that_begins_after_the_probe_costs_one_remessa_and_ends_by_itself(agent):
    agent.enqueue_remessas(A, B, C)
    assert agent.run_mode("transmissao", behaviour="sem-conexao", SONDA="sem-falha").exit_code == 70
    assert agent.run_mode("transmissao", behaviour="sem-conexao").exit_code == 70
    assert agent.run_mode("transmissao").exit_code == 0
    assert list_retry_counts(agent) == [1, 5, 1, 1, 5, 5] and agent.list_delivered_names() == [B, C]
    agent.assert_final_state(A, "falha", delivery_count=0)
    assert "010060" in agent.get_outcome(A)["detalhe"]


def test_blocked_cycle_still_replays_the_outbox_and_uploads(agent, proxy):
    proxy.add_fault("PUT", "status/", 403)
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao", behaviour="identidade", SONDA="sem-falha")
    proxy.clear_faults()
    (agent.inbound_directory / X).write_bytes(b"x")
    assert agent.run_mode("recepcao").exit_code == 78 and len(agent.list_transfer_runs()) == 1
    agent.assert_final_state(A, "falha", delivery_count=0)
    assert list(agent.get_provenance()) == [X]


def test_old_codes_and_other_profiles_block_nothing(agent):
    (agent.ini_path.parent / "CLCP.ERR.TXT").write_text("504\n")
    agent.append_log_line(2, result_code=504)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao", GRAVAR_ERR="nao").exit_code == 0
    assert agent.run_mode("recepcao", behaviour="identidade", PERFIL="OUTRO", GRAVAR_ERR="nao").exit_code == 70


def test_three_unconfirmed_runs_block_transmission_and_not_reception(agent):
    agent.enqueue_remessas(A, B, C, D)
    assert [
        agent.run_mode(mode, behaviour="sumico").exit_code for mode in ("transmissao", "transmissao", "recepcao")
    ] == [78, 78, 0]
    assert agent.list_delivered_names() == [A, B, C]
    assert agent.run_modes("ensaio", "transmissao") == [0, 0]
    agent.assert_final_state(D, "transmitido", delivery_count=1)


def test_filter_that_is_not_understood_blocks_transmission(agent):
    agent.enqueue_remessas(A, B, C, D)
    result = agent.run_mode("transmissao", behaviour="sem-alternancia", VAN_AGENT_BATCH_SIZE=2)
    assert result.exit_code == 78 and "filtro" in result.output and not list_file_names(agent.outbound_directory)
    assert agent.list_delivered_names() == [A] and agent.list_queued_names() == [D]


def test_hung_client_is_killed_with_its_children(agent):
    agent.enqueue_remessas(A)
    hang_scenario = {"behaviour": "travado", "TRAVAR_EM": "backup", "SEGUNDOS_DO_ATUALIZADOR": 300}
    result = agent.run_mode("transmissao", VAN_AGENT_STCP_TIMEOUT_SECONDS=CLIENT_TIMEOUT_SECONDS, **hang_scenario)
    assert result.exit_code == 70 and "VAN_AGENT_STCP_TIMEOUT_SECONDS" in result.output
    client, updater = (agent.read_events(event)[-1]["processo"] for event in ("travado", "atualizador"))
    wait_until(lambda: not is_process_running(client) and not is_process_running(updater))
    # The probe exited by itself, so its child lives on.
    assert is_process_running(agent.read_events("atualizador")[0]["processo"])
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_client_that_cannot_start_costs_no_remessa(agent):
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao", VAN_AGENT_STCP_EXE=agent.ini_path).exit_code == 70
    assert agent.list_public_keys() == [f"saida/{A}"]


@posix_only
def test_client_that_disappears_after_the_probe_fails_one_remessa(agent, proxy):
    client_path = agent.root_directory / "stcp"
    client_path.symlink_to(agent.variables["VAN_AGENT_STCP_EXE"])
    proxy.add_hook("PUT", CLAIM_PREFIX, client_path.unlink)
    agent.enqueue_remessas(A, B)
    assert agent.run_mode("transmissao", VAN_AGENT_STCP_EXE=client_path).exit_code == 70
    agent.assert_final_state(A, "falha", delivery_count=0)
    assert agent.get_outcome(A)["exitCode"] is None and agent.list_queued_names() == [B]


def test_unreadable_state_is_a_block_and_deleting_it_resets_the_breaker(agent):
    agent.ledger_directory.mkdir()
    (agent.ledger_directory / "conexao.json").write_text("{")
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 78 and not agent.list_client_runs()
    (agent.ledger_directory / "conexao.json").unlink()
    assert agent.run_mode("transmissao").exit_code == 0


@pytest.mark.parametrize(("behaviour", "expected_exit_codes"), [("recusa", [78]), ("resposta-perdida", [70, 70, 78])])
def test_log_with_no_new_lines_stops_the_queue(agent, behaviour, expected_exit_codes):
    agent.enqueue_remessas(A, B, C, D)
    modes = ["transmissao"] * len(expected_exit_codes)
    assert agent.run_modes(*modes, behaviour=behaviour, GRAVAR_LOG="nao", APLICAR_A="PAG") == expected_exit_codes
    assert agent.list_queued_names() == [D]


def test_interrupted_remessa_gets_its_outcome_even_under_a_block(agent):
    agent.enqueue_remessas(A, B)
    agent.kill_in_phase("transmissao", "backup")
    agent.run_mode("recepcao", behaviour="identidade")
    result = agent.run_mode("transmissao")
    assert result.exit_code == 78 and B in result.output
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_failed_send_run_ends_the_cycle_and_the_next_starts_with_one_file(agent):
    agent.variables["VAN_AGENT_BATCH_SIZE"] = 3
    agent.enqueue_remessas(A, B, C, D, E)
    hang_scenario = {"behaviour": "travado", "TRAVAR_EM": "backup", "APLICAR_A": A}
    result = agent.run_mode("transmissao", VAN_AGENT_STCP_TIMEOUT_SECONDS=CLIENT_TIMEOUT_SECONDS, **hang_scenario)
    assert result.exit_code == 70 and agent.list_delivered_names() == [A]
    assert agent.run_mode("transmissao").exit_code == 0 and list_retry_counts(agent) == [1, 5, 1, 5, 5]
    assert [name_filter.count("|") for name_filter in agent.list_run_options("-f")] == [0, 0, 2]


def test_client_is_not_run_when_a_block_could_not_be_saved(agent):
    (agent.ledger_directory / "conexao.tmp").mkdir(parents=True)
    agent.enqueue_remessas(A)
    assert agent.run_modes("transmissao", "recepcao") == [70, 70] and not agent.list_client_runs()


def test_connection_that_fails_only_for_sends_costs_one_remessa_a_cycle_and_three_in_all(agent):
    agent.enqueue_remessas(A, B, C, D, E)
    outcome_counts = []
    for expected_exit_code in (70, 70, 78, 78):
        assert agent.run_mode("transmissao", CODIGO_AO_CONECTAR_PARA_ENVIAR=10061).exit_code == expected_exit_code
        outcome_counts.append(len(agent.list_envelopes()))
        assert agent.run_mode("recepcao").exit_code == 0
    assert outcome_counts == [1, 2, 3, 3] and agent.list_queued_names() == [D, E]


def test_only_a_transmitido_resets_the_count_of_unconfirmed_runs(agent):
    names = [format_remessa_name(CREATED_AT, sequence) for sequence in range(7)]
    agent.enqueue_remessas(*names)
    assert agent.run_mode("transmissao", behaviour="recusa", APLICAR_A=r"[^2]\.REM").exit_code == 78
    assert agent.list_queued_names() == names[6:] and agent.list_delivered_names() == [names[2]]


@pytest.mark.parametrize("disabled_output", [{}, {"GRAVAR_ERR": "nao"}], ids=["result-file", "log"])
def test_last_connection_attempt_decides_whether_a_run_succeeded(agent, disabled_output):
    agent.enqueue_remessas(A)
    assert agent.run_modes("recepcao", "transmissao", CODIGO_DA_PRIMEIRA_TENTATIVA=10061, **disabled_output) == [0, 0]
    assert agent.list_delivered_names() == [A]


@pytest.mark.parametrize("code", [503, 20853, 20854, 20855])
def test_every_identity_code_blocks_reception_too(agent, code):
    agent.enqueue_remessas(A)
    assert agent.run_modes("transmissao", "recepcao", CODIGO_AO_CONECTAR_PARA_ENVIAR=code) == [78, 78]
    assert len(agent.list_transfer_runs()) == 1


@pytest.mark.parametrize("mode", ["transmissao", "recepcao", "ensaio"])
def test_client_output_is_shown_and_journalled_after_a_failed_run(agent, mode):
    agent.enqueue_remessas(A)
    result = agent.run_mode(mode, behaviour="falha-ao-iniciar", MENSAGEM_AO_INICIAR="ruido\n" * 3000 + "chave vencida")
    assert result.exit_code and "chave vencida" in result.output and len(result.output) < 10_000
    assert "chave vencida" in str(agent.read_journal())


def test_client_output_is_not_shown_after_a_successful_run(agent):
    assert "stcp-encenado" not in agent.run_mode("recepcao").output


@pytest.mark.parametrize(("phase", "expected_exit_code"), [("backup", 0), ("envio", 78)])
def test_killed_third_run_blocks_only_if_its_file_is_not_transmitido(agent, phase, expected_exit_code):
    agent.enqueue_remessas(A, B)
    agent.run_mode("transmissao", behaviour="recusa")
    agent.enqueue_remessas(C, D)
    agent.kill_in_phase("transmissao", phase)
    assert agent.run_modes("recepcao", "transmissao") == [0, expected_exit_code]
    assert (D in agent.list_delivered_names()) == (expected_exit_code == 0)
