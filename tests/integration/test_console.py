"""The console, on a terminal and redirected."""

import io
import json
import re
import sys

import pytest

from tests.support.samples import A, B, C
from tests.support.system import posix_only, wait_until
from tests.support.terminal import ESCAPE_SEQUENCE, list_visible_lines, run_on_terminal
from van_agent.domain.events import Event, Severity
from van_agent.output import terminal
from van_agent.output.console import JsonDocument, PlainConsole

COLOR = re.compile(r"\x1b\[(\d+;)*3\dm")
COMMANDS = [f'van-agent {mode} --arquivo {A} --motivo "TEXTO"' for mode in ("liberar", "cancelar")]


@pytest.fixture
def render_events(capsys, monkeypatch):
    """A function that returns the lines that a console prints for some events, without the closing summary."""

    def render_events(*events, console_class=terminal.TerminalConsole, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        console = console_class()
        for event in events:
            console.show_event(event)
        console.close_output("fim", 0)
        return ESCAPE_SEQUENCE.sub("", capsys.readouterr().out).splitlines()[:-1]

    return render_events


@posix_only
def test_successes_are_short_coloured_lines_in_queue_order(agent):
    agent.enqueue_remessas(A, B, C)
    exit_code, output = run_on_terminal(agent, "transmissao", columns=80)
    assert exit_code == 0 and COLOR.search(output)
    assert [line for line in list_visible_lines(output) if "PAG_" in line] == [
        f"OK       {name}: transmitido" for name in (A, B, C)
    ]


def test_progress_shows_while_nothing_is_reported_and_is_then_erased(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stdout", stream := Terminal(newline=""))
    console = terminal.TerminalConsole()
    wait_until(lambda: "Em andamento" in stream.getvalue())
    console.show_progress(3, 30)
    wait_until(lambda: "3 de 30" in stream.getvalue())
    console.close_output("fim", 0)
    *_, progress, erasure, summary = stream.getvalue().split("\r")
    assert erasure == " " * len(progress) and "Resumo: fim" in summary


def test_summary_stands_for_its_parts_except_for_a_program(render_events, capsys):
    parts = [Event(Severity.ATTENTION, f"ARQUIVO{index}", "suspensa") for index in range(30)]
    summary = Event(Severity.ATTENTION, "grupo", "suspensas", parts=parts, names=[part.subject for part in parts])
    assert render_events(summary)[-1].strip().startswith("e mais 22;")
    (line,) = render_events(summary, console_class=PlainConsole)
    assert re.findall(r"ARQUIVO\d+", line) == summary.names
    document = JsonDocument("situacao")
    document.show_event(summary)
    document.close_output("fim", 70)
    assert [result["assunto"] for result in json.loads(capsys.readouterr().out)["resultados"]] == summary.names


@posix_only
@pytest.mark.parametrize("variables", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_colour_can_be_turned_off(agent, variables):
    agent.enqueue_remessas(A, B)
    exit_code, output = run_on_terminal(agent, "transmissao", **variables)
    assert exit_code == 0 and f"{B}: transmitido" in ESCAPE_SEQUENCE.sub("", output) and not COLOR.search(output)


@posix_only
@pytest.mark.parametrize("columns", [80, 120])
def test_statement_is_a_table_with_totals(agent, columns):
    agent.enqueue_remessas(A)
    agent.run_mode("transmissao")
    agent.enqueue_remessas(B)
    lines = list_visible_lines(run_on_terminal(agent, "extrato", columns=columns)[1])
    heading = next(line for line in lines if "horário" in line)
    for name, label in ((A, "saiu"), (B, "na fila")):
        row = next(line for line in lines if name in line)
        assert (row.index(label), row.index(name)) == (heading.index("conclusão"), heading.index("arquivo"))
        assert any(line.strip() == f"1 remessa {label}" for line in lines)
    assert max(map(len, lines)) <= columns


def test_redirected_run_does_not_load_rich(agent):
    output = agent.run_process("pausar", "--motivo", "teste", PYTHONPROFILEIMPORTTIME=1).output
    assert "van_agent.output.console" in output and not re.search(r"\| +rich\b", output) and "\x1b" not in output


@pytest.mark.parametrize("columns", [40, 61, 80, 120])
def test_wrapping_splits_no_word_name_or_command(render_events, columns):
    name, words = "nome  com espaços.REM", ["palavra-composta", A, "日本語"] * 6
    hint = f"Depois rode {COMMANDS[0]} nesta máquina."
    lines = render_events(Event(Severity.WARNING, name, " ".join(words), hint, items=COMMANDS[1:]), columns=columns)
    assert lines[0].startswith(f"AVISO    {name}:") and all(line.startswith(" " * 9) for line in lines[1:])
    assert " ".join(lines).split()[4 : 4 + len(words)] == words
    assert any(COMMANDS[0] in line for line in lines) and lines[-1].strip() == COMMANDS[1]
    assert all(len(line) < columns or line.strip() in (*COMMANDS, *words, f"AVISO    {name}:") for line in lines)


def test_instruction_precedes_at_most_twenty_items(render_events):
    items = [f"ITEM{index}" for index in range(30)]
    lines = render_events(Event(Severity.BLOCK, "pausa", "parada", "Rode isto.", items=items))
    assert [line.strip() for line in lines] == ["BLOQUEIO pausa: parada", "Rode isto.", *items[:20], "e mais 10"]


@pytest.mark.parametrize("console_class", [PlainConsole, terminal.TerminalConsole])
def test_names_stay_text_and_orphans_come_last(render_events, console_class):
    name, expected_name = "[red]a[/] :smile: \x1b[2J\n.REM", "[red]a[/] :smile: \\x1b[2J\\n.REM"
    events = Event(Severity.ORPHAN, A, "perdido"), Event(Severity.OK, name, name, items=[name])
    lines = render_events(*events, console_class=console_class, columns=200)
    assert "".join(lines).count(expected_name) == 3
    assert lines[-3:] == ["AÇÃO HUMANA NECESSÁRIA", f"ÓRFÃO    {A}: perdido", ""]


def test_redirected_result_is_one_line_with_delimited_commands(render_events):
    event = Event(Severity.ATTENTION, A, "suspensa " * 30, "Para encerrá-la:", items=COMMANDS)
    (line,) = render_events(event, console_class=PlainConsole)
    assert re.findall(r"\[(.*?)\]", line) == COMMANDS


def test_layout_fault_falls_back_to_a_plain_line(render_events):
    assert render_events(Event(Severity.INFO, A, "texto", data={"direcao": "remessa"})) == [f"INFO     {A}: texto"]


@pytest.mark.parametrize("error", [BrokenPipeError(), OSError(5, "I/O error"), ValueError("closed file")])
def test_closed_terminal_never_raises(monkeypatch, error):
    class DeadTerminal(io.StringIO):
        write_count = 0

        def isatty(self):
            return True

        def write(self, value):
            self.write_count += 1
            raise error

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stdout", stream := DeadTerminal())
    console = terminal.TerminalConsole()
    wait_until(lambda: stream.write_count)
    for done_count, severity in enumerate(Severity):
        console.show_progress(done_count, 100)
        console.show_event(Event(severity, A, "texto"))
    console.close_output("fim", 70)
    assert stream.write_count
