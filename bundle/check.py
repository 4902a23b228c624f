"""Runs every mode of a built bundle as production does, and prints the bundle's size and start-up time.

    python bundle/check.py dist/van-agent

The bank is the fake client. The bucket and the monitor, both behind TLS, and the instance role are on loopback.
"""

import codecs
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT_DIRECTORY = Path(__file__).absolute().parents[1]
sys.path.insert(0, str(ROOT_DIRECTORY))

from bundle.terminal import run_in_terminal  # noqa: E402
from stcp_encenado.sandbox.bucket import SandboxBucket, start_embedded_server  # noqa: E402
from stcp_encenado.sandbox.environment import isolate_environment  # noqa: E402
from stcp_encenado.sandbox.installation import Installation  # noqa: E402
from stcp_encenado.sandbox.samples import make_sample_content  # noqa: E402
from tests.support.production import start_production_network  # noqa: E402
from van_agent.modes import MODES  # noqa: E402

SENT_NAME, HELD_NAME, CANCELLED_NAME, RETORNO_NAME = "A.REM", "B.REM", "C.REM", "A.RET"
NAME_PATTERN = r"^.+\.REM$"
REASON = "--motivo=verificação do pacote"


class BundleChecker(Installation):
    """Works on copies of the bundle, so that no config file is left in the one to be released."""

    def __init__(self, bundle_directory, root_directory, bucket, network):
        super().__init__(root_directory)
        self.create_directories()
        self._program_directory = shutil.copytree(bundle_directory, root_directory / "programa")
        self._laptop_directory = shutil.copytree(bundle_directory, root_directory / "notebook")
        self._bucket, self._network, self.checked_modes = bucket, network, set()
        variables = os.environ | self.get_variables() | bucket.get_variables() | network.variables
        variables = {name: value for name, value in variables.items() if value is not None}
        self._settings = {name: value for name, value in variables.items() if name.startswith("VAN_")}
        self._environment = {name: value for name, value in variables.items() if name not in self._settings}

    def run_agent(self, mode, *arguments, program=None, in_terminal=False, expected_exit_code=0, **variables):
        """Return the output. Unless `variables` has settings, they all come from the default config file."""
        command = [str(program or self._program_directory / "van-agent"), mode, *arguments]
        environment = self._environment | variables
        if in_terminal:
            exit_code, output = run_in_terminal(command, environment)
        else:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = subprocess.run(command, env=environment, encoding="utf-8", errors="replace", **streams)
            exit_code, output = process.returncode, process.stdout
        assert exit_code == expected_exit_code and "inesperado" not in output, (command, exit_code, output)
        assert "Resumo" in output or mode == "--version", (command, output)
        self.checked_modes.add(mode)
        return output

    def check_shipped_files(self):
        for path in (ROOT_DIRECTORY / "docs").glob("*.*"):
            assert (self._program_directory / "docs" / path.name).read_bytes() == path.read_bytes(), path
        assert list(self._program_directory.glob("docs/politica-*.json")), "the IAM policies are missing"
        assert list(self._program_directory.rglob("cacert.pem")), "the root certificates are missing"

    def check_configuration(self):
        """Through a wrapper like the Go agent's, which sets a variable and forwards its arguments."""
        if os.name == "nt":
            script = f'@set "VAN_AGENT_NAME_PATTERN={NAME_PATTERN}"\n@"%~dp0van-agent.exe" %*\n'
        else:
            script = f'#!/bin/sh\nVAN_AGENT_NAME_PATTERN=\'{NAME_PATTERN}\' exec "${{0%/*}}/van-agent" "$@"\n'
        wrapper_path = self._program_directory / "van.cmd"
        wrapper_path.write_text(script, "ascii")
        wrapper_path.chmod(0o755)
        self.run_agent("transmissao", expected_exit_code=78)
        self.run_agent("configurar", program=wrapper_path, **self._settings)
        assert NAME_PATTERN in (self._program_directory / "van-agent.env").read_text("utf-8")
        self.run_agent("configurar", expected_exit_code=78)

    def check_cycles(self):
        self._bucket.put_object(f"saida/{SENT_NAME}", make_sample_content(SENT_NAME))
        (self.mailbox_directory / RETORNO_NAME).write_bytes(make_sample_content(RETORNO_NAME))
        self.run_agent("ensaio")
        for mode in ("transmissao", "recepcao", "ensaio", "situacao"):
            self.run_agent(mode, in_terminal=True)
        assert SENT_NAME in self.run_agent("conferir", f"--arquivo={SENT_NAME}", in_terminal=True)
        assert self.list_delivered_names() == [SENT_NAME]
        assert self._bucket.get_object(f"processados/{SENT_NAME}") == make_sample_content(SENT_NAME)
        assert self._bucket.get_object(f"retorno/{RETORNO_NAME}") == make_sample_content(RETORNO_NAME)
        assert self._network.monitor.list_pings() == ["/log", "", "", "/log"]
        assert any(request.path.endswith("/role") for request in self._network.metadata_server.requests)

    def check_decisions(self):
        self._bucket.put_object(f"saida/{HELD_NAME}", make_sample_content(SENT_NAME))
        self._bucket.put_object(f"saida/{CANCELLED_NAME}", make_sample_content(CANCELLED_NAME))
        self.run_agent("pausar", REASON)
        self.run_agent("transmissao", expected_exit_code=78)
        self.run_agent("cancelar", f"--arquivo={CANCELLED_NAME}", REASON)
        self.run_agent("retomar")
        self.run_agent("transmissao")
        assert self.list_delivered_names() == [SENT_NAME]
        self.run_agent("liberar", f"--arquivo={HELD_NAME}", REASON)
        # With no copy in BACKUP the outcome is `revisao`, which opens the incident that the laptop closes.
        self.run_agent("transmissao", STCP_ENCENADO_COMPORTAMENTO="sumico")
        assert self.list_delivered_names() == [SENT_NAME, HELD_NAME]

    def check_bucket_only(self):
        laptop = {name: value for name, value in self._settings.items() if name.startswith("VAN_S3_")}
        laptop["program"] = self._laptop_directory / "van-agent"
        assert HELD_NAME in self.run_agent("situacao", expected_exit_code=70, **laptop)
        self.run_agent("resolver", f"--arquivo={HELD_NAME}", "--resultado=enviado", REASON, **laptop)
        self.run_agent("situacao", **laptop)
        assert SENT_NAME in self.run_agent("extrato", "--de=ontem", in_terminal=True, **laptop)
        # The bundle's own roots do not have this authority, so the certificate is in fact verified.
        del laptop["VAN_S3_CA_BUNDLE"]
        assert "VAN_S3_CA_BUNDLE" in self.run_agent("situacao", expected_exit_code=70, **laptop)

    def check_statement(self):
        csv_path, html_path = self.root_directory / "extrato.csv", self.root_directory / "extrato.html"
        for path in (csv_path, html_path):
            # From yesterday, in case the check crosses midnight.
            self.run_agent("extrato", "--de=ontem", f"--destino={path}")
            text = path.read_text("utf-8")
            assert all(name in text for name in (SENT_NAME, HELD_NAME, CANCELLED_NAME, RETORNO_NAME)), text
        assert csv_path.read_bytes().startswith(codecs.BOM_UTF8 + b"arquivo;")
        assert "</html>" in html_path.read_text("utf-8")

    def check_schedule(self):
        self.run_agent("agendamento", f"--destino={self.root_directory}")
        task = (self.root_directory / "van-agent-transmissao.xml").read_text("utf-16")
        assert os.path.join("programa", "van-agent") in task and "--config" not in task, task

    def measure_median_seconds(self, mode):
        durations = []
        for _ in range(5):
            started_at = time.perf_counter()
            self.run_agent(mode)
            durations.append(time.perf_counter() - started_at)
        return statistics.median(durations)


def main(bundle_directory):
    isolate_environment()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        start_embedded_server() as server,
        start_production_network(server, Path(directory, "ca.pem")) as network,
    ):
        root_directory = Path(directory, "instalação de teste")
        checker = BundleChecker(bundle_directory, root_directory, SandboxBucket(server, "bundle"), network)
        checker.check_shipped_files()
        checker.check_configuration()
        checker.check_cycles()
        checker.check_decisions()
        checker.check_bucket_only()
        checker.check_statement()
        checker.check_schedule()
        assert checker.checked_modes == set(MODES), set(MODES) - checker.checked_modes
        version_seconds, idle_seconds = map(checker.measure_median_seconds, ("--version", "transmissao"))

    sizes = [path.stat().st_size for path in bundle_directory.rglob("*") if path.is_file()]
    print(f"The bundle ran every mode. It has {sum(sizes) / 1024**2:.0f} MiB in {len(sizes)} files.")
    print(f"Start-up: {version_seconds:.2f} s for --version, {idle_seconds:.2f} s for an idle cycle.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
