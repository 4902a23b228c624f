"""Runs every mode of a built bundle against the fake client, and prints the bundle's size and start-up time.

python bundle/check.py dist/van-agent
"""

import codecs
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from stcp_encenado.sandbox.bucket import SandboxBucket, start_embedded_server
from stcp_encenado.sandbox.environment import isolate_environment
from stcp_encenado.sandbox.installation import Installation
from stcp_encenado.sandbox.samples import make_sample_content

SENT_NAME, HELD_NAME, CANCELLED_NAME, RETORNO_NAME = "A.REM", "B.REM", "C.REM", "A.RET"
REASON = "--motivo=verificação do pacote"


class BundleChecker(Installation):
    def __init__(self, bundle_directory, root_directory, bucket):
        super().__init__(root_directory)
        self.create_directories()
        self._bundle_directory, self._bucket = bundle_directory, bucket
        self._environment = os.environ | self.get_variables() | bucket.get_variables()
        self._environment["VAN_AGENT_NAME_PATTERN"] = r"^.+\.REM$"

    def run_agent(self, *arguments, expected_exit_code=0, **variables):
        """Return the elapsed seconds."""
        command, environment = [self._bundle_directory / "van-agent", *arguments], self._environment | variables
        started_at = time.perf_counter()
        process = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
        assert process.returncode == expected_exit_code, process
        return time.perf_counter() - started_at

    def check_cycles(self):
        self._bucket.put_object(f"saida/{SENT_NAME}", make_sample_content(SENT_NAME))
        (self.mailbox_directory / RETORNO_NAME).write_bytes(make_sample_content(RETORNO_NAME))
        for mode in ("ensaio", "transmissao", "recepcao", "situacao"):
            self.run_agent(f"--modo={mode}")
        self.run_agent("--modo=conferir", f"--arquivo={SENT_NAME}")
        assert self.list_delivered_names() == [SENT_NAME]
        assert self._bucket.get_object(f"processados/{SENT_NAME}") == make_sample_content(SENT_NAME)
        assert self._bucket.get_object(f"retorno/{RETORNO_NAME}") == make_sample_content(RETORNO_NAME)

    def check_decisions(self):
        self._bucket.put_object(f"saida/{HELD_NAME}", make_sample_content(SENT_NAME))
        self._bucket.put_object(f"saida/{CANCELLED_NAME}", make_sample_content(CANCELLED_NAME))
        self.run_agent("--modo=pausar", REASON)
        self.run_agent("--modo=transmissao", expected_exit_code=78)
        self.run_agent("--modo=cancelar", f"--arquivo={CANCELLED_NAME}", REASON)
        self.run_agent("--modo=retomar")
        self.run_agent("--modo=transmissao")
        assert self.list_delivered_names() == [SENT_NAME]
        self.run_agent("--modo=liberar", f"--arquivo={HELD_NAME}", REASON)
        # With no copy in BACKUP the outcome is `revisao`, which opens the incident that `resolver` closes.
        self.run_agent("--modo=transmissao", STCP_ENCENADO_COMPORTAMENTO="sumico")
        self.run_agent("--modo=resolver", f"--arquivo={HELD_NAME}", "--resultado=enviado", REASON)
        assert self.list_delivered_names() == [SENT_NAME, HELD_NAME]

    def check_statement(self):
        csv_path, html_path = self.root_directory / "extrato.csv", self.root_directory / "extrato.html"
        # From yesterday, in case the check crosses midnight.
        start_date = (datetime.now().astimezone() - timedelta(days=1)).date()
        for path in (csv_path, html_path):
            self.run_agent("--modo=extrato", f"--de={start_date}", f"--destino={path}")
            text = path.read_text("utf-8")
            assert all(name in text for name in (SENT_NAME, HELD_NAME, CANCELLED_NAME, RETORNO_NAME)), text
        assert csv_path.read_bytes().startswith(codecs.BOM_UTF8 + b"arquivo;")
        assert "</html>" in html_path.read_text("utf-8")

    def check_schedule(self):
        self.run_agent("--modo=agendamento", f"--destino={self.root_directory}")
        assert str(self._bundle_directory) in (self.root_directory / "van-agent-transmissao.xml").read_text("utf-16")

    def measure_median_seconds(self, argument):
        return statistics.median(self.run_agent(argument) for _ in range(5))


def main(bundle_directory):
    isolate_environment()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory, start_embedded_server() as server:
        root_directory = Path(directory, "instalação de teste")
        checker = BundleChecker(bundle_directory, root_directory, SandboxBucket(server, "bundle"))
        checker.check_cycles()
        checker.check_decisions()
        checker.check_statement()
        checker.check_schedule()
        version_seconds, idle_seconds = map(checker.measure_median_seconds, ("--version", "--modo=transmissao"))

    sizes = [path.stat().st_size for path in bundle_directory.rglob("*") if path.is_file()]
    print(f"The bundle ran every mode. It has {sum(sizes) / 1024**2:.0f} MiB in {len(sizes)} files.")
    print(f"Start-up: {version_seconds:.2f} s for --version, {idle_seconds:.2f} s for an idle cycle.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
