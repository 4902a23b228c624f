import subprocess
import sys
from datetime import timedelta

from tests.support.samples import A
from tests.support.system import block_directory, list_file_names
from van_agent.ledger.journal import JournalRepository
from van_agent.system import clock, files


def test_cycle_leaves_its_start_its_outcomes_and_its_end(agent):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    start, outcome, end = agent.read_journal()
    assert (start["evento"], start["modo"], end["evento"], end["codigoDeSaida"]) == ("inicio", "transmissao", "fim", 0)
    assert (outcome["assunto"], outcome["dados"]["situacao"]) == (A, "transmitido")


def test_bad_settings_are_recorded_once_there_is_a_ledger(agent):
    agent.run_mode("transmissao")
    agent.run_mode("transmissao", VAN_S3_BUCKET=None)
    assert "VAN_S3_BUCKET" in str(agent.read_journal()) and agent.read_journal()[-1]["codigoDeSaida"] == 78


def test_journal_that_cannot_be_written_stops_no_payment(agent):
    block_directory(agent.ledger_directory / "diario")
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 0 and result.output.count("diário: não pôde") == 1
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_partial_line_corrupts_no_other(agent):
    agent.run_mode("transmissao")
    path = agent.ledger_directory / "diario" / list_file_names(agent.ledger_directory / "diario")[0]
    path.write_bytes(b'{"horario": "20')
    agent.run_mode("transmissao")
    assert path.read_bytes().splitlines()[1].startswith(b'{"horario"')
    assert "OK       último ciclo bom de transmissão" in agent.run_mode("situacao").output


def test_recent_entries_come_newest_first_across_blocks_and_days(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_SIZE", 50)
    journal = JournalRepository(tmp_path)
    for hour_count in (200, 160, 30, 1, 0, -1):
        for mode in ("recepcao", "transmissao"):
            fields = {"modo": mode, "evento": "fim", "assunto": "recepcao", "codigoDeSaida": hour_count}
            journal.append_entry(clock.get_now() - timedelta(hours=hour_count), fields, lock_timeout_seconds=1)
    assert [entry.exit_code for entry in journal.read_recent_entries("recepcao")] == [0, 1, 30, 160]


def test_two_processes_lose_no_line(agent):
    script = (
        "import sys, pathlib; from van_agent.ledger.journal import JournalRepository\n"
        "from van_agent.system import clock\n"
        "journal = JournalRepository(pathlib.Path(sys.argv[1]))\n"
        "print(flush=True); input()\n"
        "for index in range(500):\n"
        "    fields = {'modo': sys.argv[2], 'texto': 'x' * 300, 'codigoDeSaida': index}\n"
        "    journal.append_entry(clock.get_now(), fields, lock_timeout_seconds=60)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, agent.ledger_directory, mode], **pipes) for mode in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    written = sorted((entry["modo"], entry["codigoDeSaida"]) for entry in agent.read_journal())
    assert written == [(mode, index) for mode in "ab" for index in range(500)]
