"""The benchmark's cases. Each takes a BenchmarkHarness, and yields pairs of a label and a Measurement."""

import functools
import statistics
from datetime import datetime, timedelta

from harness import generate_content

from stcp_encenado.fake_client.scenario import DEFAULT_PROFILE
from stcp_encenado.fake_client.transfer_log import Operation, append_lines, format_line
from stcp_encenado.sandbox.samples import format_remessa_name

MAX_REMESSA_MB = 1073
REASON = "--motivo=benchmark"


def measure_idle_cycle(harness):
    yield "idle cycle", statistics.median_low(harness.measure_mode("transmissao") for _ in range(7))


def measure_queue(harness):
    count = 20 * harness.options.scale
    yield f"{count} remessas", harness.measure_transmission(count)


def measure_batches(harness):
    count = 100 * harness.options.scale
    yield f"{count} remessas, in batches of 25", harness.measure_transmission(count, VAN_AGENT_BATCH_SIZE="25")


def measure_reception(harness):
    count = 500 * harness.options.scale
    yield f"{count} retornos", harness.measure_reception(count)


def measure_reception_memory(harness):
    count = harness.options.memory_retornos
    yield f"{count} retornos", harness.measure_reception(count)


def measure_large_files(harness):
    """Bypasses the latency proxy, whose throughput would be the limit."""
    size_mb, path = min(242 * harness.options.scale, MAX_REMESSA_MB), harness.mailbox_directory / "LARGE.RET"
    with path.open("wb") as file:
        for _ in range(size_mb):
            file.write(bytes(10**6))
    name, bucket = format_remessa_name(datetime.now().astimezone(), 1), harness.bucket
    bucket.client.upload_file(str(path), bucket.name, f"saida/{name}")
    measure_mode = functools.partial(harness.measure_mode, VAN_S3_ENDPOINT=bucket.server.endpoint)
    yield f"one remessa of {size_mb} MB", measure_mode("transmissao")
    yield f"one retorno of {size_mb} MB", measure_mode("recepcao")
    assert bucket.list_keys(f"processados/{name}") and bucket.list_keys(f"retorno/{path.name}")


def measure_large_backup(harness):
    count, now = 100_000 * harness.options.scale, datetime.now().astimezone()
    sent_at = now - timedelta(days=365)
    for sequence in range(count):
        (harness.backup_directory / f"{format_remessa_name(sent_at, sequence)}.{sent_at:%Y%m%d%H%M%S}000").touch()
    append_lines(harness.log_path_template, now, format_line(now, Operation.CONNECTION_END, DEFAULT_PROFILE) * count)
    yield f"20 remessas, {count} files in BACKUP", harness.measure_transmission(20)


def measure_all_modes(harness):
    """Leaves no queued file, pause or incident, so the installation can be measured again."""
    yield "ensaio", harness.measure_mode("ensaio")
    yield "agendamento", harness.measure_mode("agendamento", f"--destino={harness.root_directory / 'tarefas'}")
    yield from _measure_cycles(harness)
    yield from _measure_with_each_access(harness, _measure_health)
    yield from measure_queries(harness)
    yield from _measure_with_each_access(harness, _measure_decisions)


def measure_queries(harness):
    yield from _measure_with_each_access(harness, _measure_queries)


def _measure_with_each_access(harness, measure_modes):
    """On the agent's machine, and then with only the bucket."""
    yield from measure_modes(harness, harness.measure_mode)
    if not harness.options.no_bucket_only:
        for label, measurement in measure_modes(harness, functools.partial(harness.measure_mode, is_bucket_only=True)):
            yield f"{label} (bucket-only)", measurement


def _measure_cycles(harness):
    count = 20 * harness.options.scale
    for mode in ("transmissao", "recepcao"):
        # On a history just built, the first reception has no log checkpoint.
        yield f"{mode}, idle, first cycle", harness.measure_mode(mode)
        yield f"{mode}, idle", harness.measure_mode(mode)
    yield f"transmissao, {count} remessas", harness.measure_transmission(count)
    yield f"recepcao, {count} retornos", harness.measure_reception(count)


def _measure_health(_, measure_mode):
    yield "situacao", measure_mode("situacao")


def _measure_queries(harness, measure_mode):
    newest_copy = max(harness.backup_directory.iterdir(), key=lambda path: path.suffix)
    yield "conferir", measure_mode("conferir", f"--arquivo={newest_copy.stem}")
    yield "conferir, unknown name", measure_mode("conferir", "--arquivo=PAG_DESCONHECIDO.REM")
    yield "extrato, today", measure_mode("extrato")
    today = datetime.now().astimezone().date()
    past_date = today - timedelta(days=harness.options.days // 2)
    yield "extrato, one past day", measure_mode("extrato", f"--de={past_date}", f"--ate={past_date}")
    for suffix in ("csv", "html"):
        arguments = (f"--de={today - timedelta(days=29)}", f"--destino={harness.root_directory / 'extrato'}.{suffix}")
        yield f"extrato, 30 days, {suffix}", measure_mode("extrato", *arguments)


def _measure_decisions(harness, measure_mode):
    yield "pausar", measure_mode("pausar", REASON)
    yield "retomar", measure_mode("retomar")

    (cancelled_name,) = harness.enqueue_remessas(1)
    yield "cancelar", measure_mode("cancelar", f"--arquivo={cancelled_name}", REASON)

    sent_data = generate_content(harness.list_delivered_names()[-1], harness.options.seed)
    (held_name,) = harness.enqueue_remessas(1, sent_data)
    harness.measure_mode("transmissao")
    yield "liberar", measure_mode("liberar", f"--arquivo={held_name}", REASON)

    # With no copy in BACKUP the outcome is `revisao`, which opens the incident that `resolver` closes.
    harness.measure_mode("transmissao", STCP_ENCENADO_COMPORTAMENTO="sumico")
    yield "resolver", measure_mode("resolver", f"--arquivo={held_name}", "--resultado=enviado", REASON)
    # The next round needs a last delivered file whose content is that of its own name.
    harness.measure_transmission(1)
