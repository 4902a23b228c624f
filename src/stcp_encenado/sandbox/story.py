"""What `van-simulacao` runs with no arguments: a normal day, an outage, and a `revisao` answered from a laptop."""

from collections.abc import Sequence
from datetime import datetime

import click

from stcp_encenado.errors import EXIT_RUNTIME_ERROR, UnexpectedResultError
from stcp_encenado.fake_client.scenario import Behaviour
from stcp_encenado.sandbox.samples import format_remessa_name, format_retorno_name, make_sample_content
from stcp_encenado.sandbox.sandbox import Sandbox, print_heading


def run_story(sandbox: Sandbox) -> None:
    """Raise UnexpectedResultError if an exit code, or what the bank received, contradicts the narration."""
    now = datetime.now().astimezone()
    names = [format_remessa_name(now, sequence) for sequence in (1, 2, 3)]
    first_name, delayed_name, reviewed_name = names

    print_heading("Um dia normal: sai uma remessa, chega um retorno")
    sandbox.enqueue_remessa(first_name, make_sample_content(first_name))
    _check_exit_code(sandbox.run_on_machine(["transmissao"]))
    retorno_name = format_retorno_name(now, 1)
    sandbox.add_retorno(retorno_name, make_sample_content(retorno_name))
    _check_exit_code(sandbox.run_on_machine(["recepcao"]))

    print_heading("O banco sai do ar, e nenhuma remessa se perde")
    sandbox.enqueue_remessa(delayed_name, make_sample_content(delayed_name))
    _check_exit_code(sandbox.run_on_machine(["transmissao"], Behaviour.NO_CONNECTION), EXIT_RUNTIME_ERROR)
    _check_deliveries(sandbox, [first_name])
    click.echo("\nO banco volta, e ninguém precisa fazer nada.")
    _check_exit_code(sandbox.run_on_machine(["transmissao"]))
    _check_deliveries(sandbox, [first_name, delayed_name])

    print_heading("Uma remessa some da SAÍDA sem deixar cópia: o agente não sabe se pagou, e não reenvia")
    sandbox.enqueue_remessa(reviewed_name, make_sample_content(reviewed_name))
    _check_exit_code(sandbox.run_on_machine(["transmissao"], Behaviour.NO_BACKUP))
    click.echo("\nO plantão investiga do notebook, só com acesso ao bucket.")
    _check_exit_code(sandbox.run_bucket_only(["situacao"]), EXIT_RUNTIME_ERROR)
    _check_exit_code(sandbox.run_bucket_only(["conferir", "--arquivo", reviewed_name]))
    _check_deliveries(sandbox, names)
    click.echo("\nO banco confirma que recebeu o arquivo.")
    answer = ["--resultado", "enviado", "--motivo", "protocolo 123"]
    _check_exit_code(sandbox.run_bucket_only(["resolver", "--arquivo", reviewed_name, *answer]))

    print_heading("O extrato diz à tesouraria o que saiu")
    _check_exit_code(sandbox.run_bucket_only(["extrato", *sandbox.get_period_option()]))


def _check_deliveries(sandbox: Sandbox, expected_names: Sequence[str]) -> None:
    if (names := sandbox.installation.list_delivered_names()) != expected_names:
        raise UnexpectedResultError(f"o banco recebeu {names}, e o esperado era {expected_names}")


def _check_exit_code(exit_code: int, expected_exit_code: int = 0) -> None:
    if exit_code != expected_exit_code:
        raise UnexpectedResultError(f"o agente saiu com {exit_code}, e o esperado era {expected_exit_code}")
