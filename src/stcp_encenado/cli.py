"""`van-simulacao`: runs the real agent in a sandbox, with no settings, no network and no bank.

The package's other command, `stcp-encenado`, is in `fake_client/cli.py`, so that it starts without boto3 or click.
"""

import contextlib
import io
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from stcp_encenado.errors import EXIT_RUNTIME_ERROR, EXIT_USAGE_ERROR, UnexpectedResultError, UsageError
from stcp_encenado.fake_client.scenario import Behaviour
from stcp_encenado.sandbox.bucket import start_embedded_server
from stcp_encenado.sandbox.environment import isolate_environment
from stcp_encenado.sandbox.sandbox import Sandbox, print_heading
from stcp_encenado.sandbox.story import run_story

_HELP = f"""\
Uso: van-simulacao [ARQUIVO...] [--manter PASTA] [--banco COMO] [--modo MODO [--notebook] [OPÇÃO...]]

Roda o van-agent de verdade contra um bucket e um banco de mentira. Nada sai desta máquina.
Sem argumentos, mostra um dia normal, uma queda do banco e uma revisao. Sem --modo, termina
gravando o extrato em HTML.

  ARQUIVO          Um arquivo seu. Os terminados em .RET chegam como retornos; os
                   outros entram na fila como remessas. O original não é alterado.
  --manter PASTA   Guarda a instalação nesta pasta, ou continua a que já está nela.
  --banco COMO     Como o banco de mentira se comporta. O padrão é sucesso.
  --modo MODO      Roda só este modo do agente, como situacao, cancelar ou extrato.
  --notebook       Roda esse modo só com o bucket, como fora da máquina do agente.
  OPÇÃO            Uma opção desse modo, repassada ao agente: --arquivo, --todos,
                   --motivo, --resultado, --de, --ate, --destino ou --json.

Onde o agente sugerir van-agent MODO, use van-simulacao --manter PASTA --modo MODO, sem --config.

Comportamentos do banco:
{click.wrap_text(", ".join(Behaviour), initial_indent="  ", subsequent_indent="  ")}"""
_EXAMPLES = ("OUTRA.REM OUTRO.RET --banco recusa", "--modo situacao --notebook", "--help")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    isolate_environment()
    try:
        sys.exit(_run_simulation.main(standalone_mode=False, windows_expand_args=False))
    except click.UsageError:
        click.echo(f"van-simulacao: não entendi os argumentos.\n\n{_HELP}", err=True)
        sys.exit(EXIT_USAGE_ERROR)
    except (UsageError, UnexpectedResultError, OSError, UnicodeError, click.Abort) as error:
        click.echo(f"van-simulacao: {str(error) or 'interrompido'}", err=True)
        sys.exit(EXIT_USAGE_ERROR if isinstance(error, UsageError) else EXIT_RUNTIME_ERROR)


# The agent's options are listed one by one, so that --config cannot be forwarded.
@click.command(add_help_option=False)
@click.argument("input_paths", nargs=-1, type=Path)
@click.option("--manter", "persistent_directory", type=Path)
@click.option("--banco", "behaviour_name", type=click.Choice([behaviour.value for behaviour in Behaviour]))
@click.option("--modo", "mode")
@click.option("--notebook", "is_bucket_only", is_flag=True)
@click.option("--arquivo", multiple=True)
@click.option("--motivo", multiple=True)
@click.option("--resultado", multiple=True)
@click.option("--de", multiple=True)
@click.option("--ate", multiple=True)
@click.option("--destino", multiple=True)
@click.option("--todos", is_flag=True)
@click.option("--json", is_flag=True)
@click.option("--help", "-h", "show_help", is_flag=True)
def _run_simulation(
    input_paths: Sequence[Path],
    persistent_directory: Path | None,
    behaviour_name: str | None,
    mode: str | None,
    is_bucket_only: bool,
    show_help: bool,
    **agent_options: Sequence[str] | bool,
) -> int:
    if show_help:
        click.echo(_HELP)
        return 0
    _validate_input_paths(input_paths)
    if mode and mode.startswith("-"):
        raise UsageError(f"--modo está sem valor: {mode} é uma opção")
    agent_arguments = _format_agent_arguments(agent_options)
    if agent_arguments and not mode:
        raise UsageError(f"{agent_arguments[0].partition('=')[0]} é uma opção de um modo do agente; informe --modo")
    if is_bucket_only and not mode:
        raise UsageError("--notebook vale para um modo do agente; informe --modo")
    behaviour = Behaviour(behaviour_name or Behaviour.SUCCESS)

    with contextlib.ExitStack() as stack:
        sandbox = _open_sandbox(stack, persistent_directory)
        click.echo("Simulação: o bucket e o banco são de mentira, e nada sai desta máquina.", err=True)
        for path in input_paths:
            add_file = sandbox.add_retorno if path.suffix.upper() == ".RET" else sandbox.enqueue_remessa
            add_file(path.name, path.read_bytes())
        if mode:
            arguments = [mode, *agent_arguments]
            return (
                sandbox.run_bucket_only(arguments) if is_bucket_only else sandbox.run_on_machine(arguments, behaviour)
            )
        if sandbox.is_new and not input_paths and not behaviour_name:
            run_story(sandbox)
            exit_code = 0
        else:
            exit_code = max(sandbox.run_on_machine([cycle], behaviour) for cycle in ("transmissao", "recepcao"))
        print_heading("Para continuar")
        exit_code = max(exit_code, _write_statement(sandbox, persistent_directory))
        _print_next_steps(persistent_directory)
        return exit_code


def _validate_input_paths(paths: Sequence[Path]) -> None:
    name_counts = Counter(path.name.lower() for path in paths)
    for path in paths:
        if not path.is_file():
            raise UsageError(f"{path} não existe ou não é um arquivo; confira o caminho")
        if name_counts[path.name.lower()] > 1:
            raise UsageError(f"há dois arquivos chamados {path.name}; passe um de cada vez, com --manter")


def _format_agent_arguments(options: dict[str, Sequence[str] | bool]) -> list[str]:
    arguments = []
    for name, values in options.items():
        if not isinstance(values, bool):
            arguments += [f"--{name}={value}" for value in values]
        elif values:
            arguments.append(f"--{name}")
    return arguments


def _open_sandbox(stack: contextlib.ExitStack, persistent_directory: Path | None) -> Sandbox:
    server = stack.enter_context(start_embedded_server())
    if persistent_directory:
        sandbox = Sandbox(persistent_directory.absolute(), server)
        stack.callback(sandbox.mirror.save_objects)
        return sandbox
    temporary_directory = tempfile.TemporaryDirectory(prefix="van-simulacao-", ignore_cleanup_errors=True)
    return Sandbox(Path(stack.enter_context(temporary_directory)), server)


def _print_next_steps(persistent_directory: Path | None) -> None:
    if not persistent_directory:
        click.echo("   Esta instalação será apagada. Para guardar uma: van-simulacao --manter PASTA [ARQUIVO...]")
        return
    click.echo(
        f"   A instalação fica em {persistent_directory.absolute()}, com uma cópia do bucket na subpasta bucket."
    )
    for example in _EXAMPLES:
        click.echo(f'   van-simulacao --manter "{persistent_directory}" {example}')


def _write_statement(sandbox: Sandbox, persistent_directory: Path | None) -> int:
    """A temporary sandbox is deleted on exit, so its page goes in a directory of its own."""
    output_directory = persistent_directory or Path(tempfile.mkdtemp(prefix="van-extrato-"))
    output_path = output_directory.absolute() / "extrato.html"
    if (exit_code := sandbox.write_statement(output_path)) == 0:
        click.echo(f"   Abra o extrato no navegador: {output_path}")
    return exit_code
