"""One installation under measurement."""

import contextlib
import itertools
import os
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from servers import start_latency_proxy

from stcp_encenado.sandbox.installation import Installation
from stcp_encenado.sandbox.samples import format_remessa_name, format_retorno_name

CLIENT_CONNECT_SECONDS = 1
SAMPLE_INTERVAL_SECONDS = 0.005
CNAB_RECORD_BYTES = 242


class Measurement(NamedTuple):
    total_seconds: float
    client_seconds: float
    peak_memory_mib: float


def generate_content(name, seed):
    """From 4 to 400 records. The size depends on the sequence number in `name`, and the bytes on the whole name."""
    record_count = random.Random(f"{seed} {name.rpartition('_')[2]}").choice([4, 4, 12, 40, 400])
    return random.Random(f"{seed} {name}").randbytes(CNAB_RECORD_BYTES * record_count)


class BenchmarkHarness(Installation):
    def __init__(self, root_directory, bucket, options):
        super().__init__(root_directory)
        self.create_directories()
        self.bucket, self.options = bucket, options
        self._variables = self.get_variables() | bucket.get_variables()
        self._variables |= {
            "VAN_S3_ENDPOINT": start_latency_proxy(bucket.server.endpoint),
            "VAN_AGENT_NAME_PATTERN": r"^PAG_.+\.REM$",
            "STCP_ENCENADO_SEGUNDOS_PARA_CONECTAR": str(CLIENT_CONNECT_SECONDS),
        }
        # The start time in each name keeps it unique in an installation that several benchmarks reuse.
        self._started_at, self._sequence_numbers = datetime.now().astimezone(), itertools.count(1)

    def enqueue_remessas(self, count, data=None):
        names = self._generate_names(format_remessa_name, count)

        def enqueue_remessa(name):
            self.bucket.put_object(f"saida/{name}", data or generate_content(name, self.options.seed))

        with ThreadPoolExecutor(4) as executor:
            list(executor.map(enqueue_remessa, names))
        return names

    def add_retornos(self, count):
        names = self._generate_names(format_retorno_name, count)
        for name in names:
            (self.mailbox_directory / name).write_bytes(generate_content(name, self.options.seed))
        return names

    def measure_mode(self, mode, *arguments, expected_exit_code=0, is_bucket_only=False, **variables):
        """Run the agent, and sample /proc for its peak memory and for whether it has a child process."""
        command = [self.options.agent, f"--modo={mode}", *arguments]
        variables = self._variables | variables
        if is_bucket_only:
            variables = {name: value for name, value in variables.items() if not name.startswith("VAN_AGENT_")}
        os.sync()
        started_at = sampled_at = time.perf_counter()
        client_seconds = peak_memory_kib = 0
        with tempfile.TemporaryFile() as output:
            agent = subprocess.Popen(command, env=os.environ | variables, stdout=output)
            while agent.poll() is None:
                previous_sample_at, sampled_at = sampled_at, time.perf_counter()
                with contextlib.suppress(OSError, IndexError):
                    status = Path(f"/proc/{agent.pid}/status").read_text()
                    peak_memory_kib = int(status.partition("VmHWM:")[2].split()[0])
                    if Path(f"/proc/{agent.pid}/task/{agent.pid}/children").read_text():
                        client_seconds += sampled_at - previous_sample_at
                time.sleep(SAMPLE_INTERVAL_SECONDS)
            total_seconds = time.perf_counter() - started_at
            if agent.returncode != expected_exit_code:
                output.seek(0)
                text = output.read().decode(errors="replace")[-4000:]
                raise SystemExit(f"{command} exited with {agent.returncode}, expected {expected_exit_code}:\n{text}")
        return Measurement(total_seconds, client_seconds, peak_memory_kib / 1024)

    def measure_transmission(self, count, **variables):
        """Enqueue `count` remessas, and check that one cycle delivers exactly those and empties the queue."""
        previous_count = len(self.list_delivered_names())
        names = self.enqueue_remessas(count)
        measurement = self.measure_mode("transmissao", **variables)
        assert sorted(self.list_delivered_names()[previous_count:]) == names and not self.bucket.list_keys("saida/")
        return measurement

    def measure_reception(self, count):
        """Offer `count` retornos, and check that one cycle stores and archives all of them."""
        names = self.add_retornos(count)
        measurement = self.measure_mode("recepcao")
        key_prefix = f"retorno/{names[0].rpartition('_')[0]}"
        assert set(self.bucket.list_keys(key_prefix)) >= {f"retorno/{name}" for name in names}
        assert all((self.archive_directory / name).exists() for name in names)
        return measurement

    def _generate_names(self, format_name, count):
        return [format_name(self._started_at, next(self._sequence_numbers)) for _ in range(count)]
