"""A cycle reads nothing of the program after it takes the lock, so an upgrade in the middle cannot break it."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fault_proxy import Fault
from tests.support.http_server import Response
from tests.support.production import start_production_network
from tests.support.samples import A, B
from tests.support.system import WAIT_TIMEOUT_SECONDS, posix_only

AUDITED_AGENT_PATH = Path(__file__).with_name("audited_agent.py")
RETORNO_NAME = "retorno ação.RET"


@pytest.fixture
def tls_proxy(agent, tmp_path):
    with start_production_network(agent.bucket.server, tmp_path / "ca.pem") as network:
        agent.variables |= network.variables
        agent.monitor = network.monitor
        yield network.proxy


@pytest.fixture(params=["plain", "json", pytest.param("terminal", marks=posix_only)])
def run_cycle(request, agent, tls_proxy, tmp_path):
    """A function that runs a cycle, asserts that it read nothing late, and returns its exit code."""
    (temporary_directory := tmp_path / "temporary").mkdir()

    def run_cycle(mode, *, fault="none", expected_accesses=(), **overrides):
        audit_path, ping_count = tmp_path / "audit.txt", len(agent.monitor.requests)
        audit_path.unlink(missing_ok=True)
        command = [sys.executable, "-P", AUDITED_AGENT_PATH, audit_path, fault, mode]
        command += ["--json"] if request.param == "json" else []
        environment = agent.build_environment(PYTHONUTF8=1, **overrides) | {"TERM": "xterm"}
        environment |= dict.fromkeys(("TMPDIR", "TEMP"), str(temporary_directory))
        ca_content = (tmp_path / "ca.pem").read_bytes()
        reader, writer = os.openpty() if request.param == "terminal" else os.pipe()
        with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer) as run:
            os.close(writer)
            output = b""
            with open(reader, "rb", buffering=0) as stream, contextlib.suppress(OSError):  # A terminal ends in EIO.
                while chunk := stream.read(4096):
                    output += chunk
            exit_code = run.wait(WAIT_TIMEOUT_SECONDS)
        print(output.decode(errors="replace"))
        (tmp_path / "ca.pem").write_bytes(ca_content)
        assert list(dict.fromkeys(audit_path.read_text("utf-8").splitlines())) == ["lock", *expected_accesses]
        assert not list(temporary_directory.rglob("*.pem"))
        assert b"esumo" in output and b"Traceback" not in output
        assert (b"inesperado" in output) == (fault == "bug")
        assert agent.read_journal()[-1]["codigoDeSaida"] == exit_code and len(agent.monitor.requests) > ping_count
        return exit_code

    return run_cycle


def test_successful_and_failed_cycles_read_nothing_after_the_lock(agent, tls_proxy, run_cycle):
    agent.enqueue_remessas(A, "日本 ação.TXT")
    # Each of these opens a new TLS connection, or reaches a library's error path.
    tls_proxy.add_fault("GET", f"saida/{A}", Fault.TRUNCATED_BODY, count=1)
    tls_proxy.add_fault("PUT", f"status/{A}", Fault.LOST_RESPONSE, count=1)
    tls_proxy.add_fault("COPY", f"processados/{A}", 503, count=1)
    assert run_cycle("transmissao") == 0
    agent.assert_final_state(A, "transmitido", delivery_count=1)

    agent.enqueue_remessas(B, "PAG_ILEGIVEL.REM")
    agent.get_record_path("PAG_ILEGIVEL.REM").write_text('{"estado": 7}')
    assert run_cycle("transmissao", behaviour="recusa") == 70
    agent.assert_final_state(B, "falha", delivery_count=0)

    agent.offer_retornos(RETORNO_NAME)
    assert run_cycle("recepcao") == 0
    assert agent.get_provenance() == {RETORNO_NAME: (True, True)}


def test_bug_after_a_payment_reads_nothing(agent, run_cycle):
    agent.enqueue_remessas(A)
    assert run_cycle("transmissao", fault="bug") == 70
    assert agent.list_delivered_names() == [A] and agent.monitor.is_failing()
    assert any("in raise_bug" in entry.get("traceback", "") for entry in agent.read_journal())


@pytest.mark.parametrize("run_cycle", ["plain"], indirect=True)
def test_outage_reads_nothing(agent, tls_proxy, run_cycle):
    tls_proxy.add_handler("*", "", lambda *_: Response(200, b"<html>bloqueado", {"content-type": "text/html"}))
    agent.monitor.respond = lambda request: Response(500)
    assert run_cycle("transmissao") == 70
    agent.offer_retornos(RETORNO_NAME)
    tls_proxy.add_fault("*", "", 403)
    assert run_cycle("recepcao") == 70


@pytest.mark.parametrize("run_cycle", ["plain"], indirect=True)
def test_audit_detects_a_late_import_and_a_late_read(run_cycle):
    run_cycle("transmissao", fault="late-access", expected_accesses=["import this_is_absent", f"open {os.__file__}"])
