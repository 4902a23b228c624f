import functools
import gc
import os
import time
import uuid
from urllib.parse import urlsplit

import hypothesis
import pytest
from botocore.loaders import JSONFileLoader

from stcp_encenado.sandbox.bucket import S3Server, SandboxBucket, start_embedded_server
from stcp_encenado.sandbox.environment import isolate_environment
from tests.support.fault_proxy import FaultProxy
from tests.support.harness import AgentHarness, CommandRunner
from tests.support.http_server import MonitorServer, RecordingServer
from van_agent.system import clock

hypothesis.settings.register_profile("suite", derandomize=True, database=None, deadline=None, max_examples=200)
hypothesis.settings.load_profile("suite")


def pytest_collection_finish():
    """With the defaults, the garbage collector spends a quarter of the suite's time, mostly on long-lived objects."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def external_server():
    """The S3 server named by VAN_S3_ENDPOINT, or None. No other inherited setting reaches a test."""
    names = ("VAN_S3_ENDPOINT", "VAN_S3_ACCESS_KEY_ID", "VAN_S3_SECRET_ACCESS_KEY")
    server = S3Server(*(os.environ.get(name, "").strip() for name in names))
    isolate_environment()
    if hasattr(time, "tzset"):
        os.environ["TZ"] = "BRT3"
        time.tzset()
    if not server.endpoint:
        return None
    if urlsplit(server.endpoint).hostname not in ("127.0.0.1", "localhost", "::1") or not all(server):
        pytest.exit("VAN_S3_ENDPOINT must be on loopback and come with both of its keys; unset it to use moto", 2)
    return server


@pytest.fixture(scope="session")
def s3_server(external_server):
    if external_server:
        yield external_server
    else:
        with start_embedded_server() as embedded_server:
            # moto loads its service model on the first request. It cannot share the one that clients modify.
            SandboxBucket(embedded_server, "first-request")
            gc.freeze()
            yield embedded_server


@pytest.fixture(scope="session")
def cache_service_models(s3_server):
    """Each in-process run builds an S3 client, and would decompress and parse botocore's JSON files again."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(JSONFileLoader, "load_file", staticmethod(functools.cache(JSONFileLoader().load_file)))
        yield


@pytest.fixture
def minio_server(external_server):
    """Skips the test on moto, which enforces no policy and lets two racing conditional puts both win."""
    return external_server or pytest.skip("needs MinIO; set VAN_S3_ENDPOINT and its two keys")


@pytest.fixture
def bucket(s3_server, cache_service_models):
    bucket = SandboxBucket(s3_server, f"van-test-{uuid.uuid4().hex[:16]}")
    yield bucket
    for key in bucket.list_keys():
        bucket.client.delete_object(Bucket=bucket.name, Key=key)
    bucket.client.delete_bucket(Bucket=bucket.name)


@pytest.fixture
def agent(tmp_path, bucket, capsys):
    """A machine with its own bucket, in a directory whose name has spaces and accents."""
    harness = AgentHarness(tmp_path / "instalação de teste", bucket, capsys)
    yield harness
    harness.kill_processes()


@pytest.fixture
def second_agent(tmp_path, bucket, capsys):
    """Another machine on the same bucket."""
    harness = AgentHarness(tmp_path / "segunda máquina", bucket, capsys)
    yield harness
    harness.kill_processes()


@pytest.fixture
def laptop(bucket, capsys):
    """An operator's computer, with only the VAN_S3_ settings of the same bucket."""
    runner = CommandRunner(bucket, capsys)
    yield runner
    runner.kill_processes()


@pytest.fixture
def proxy(agent, request):
    """A fault-injecting proxy in front of the bucket, for `agent` and for the test's `second_agent` and `laptop`."""
    with FaultProxy(agent.bucket.server.endpoint) as proxy:
        for name in {"agent", "second_agent", "laptop"}.intersection(request.fixturenames):
            request.getfixturevalue(name).variables["VAN_S3_ENDPOINT"] = proxy.url
        yield proxy


@pytest.fixture
def monitor(agent):
    """The heartbeat monitor of `agent`."""
    with MonitorServer() as monitor:
        agent.variables["VAN_AGENT_MONITOR_URL"] = monitor.ping_url
        yield monitor


@pytest.fixture
def http_server():
    with RecordingServer() as server:
        yield server


@pytest.fixture
def advance_clock(monkeypatch):
    """A function that adds a timedelta to the clock of in-process runs. The S3 server and the client keep theirs."""

    def advance_clock(duration):
        get_earlier_time = clock.get_now
        monkeypatch.setattr(clock, "get_now", lambda: get_earlier_time() + duration)

    return advance_clock


@pytest.fixture
def skip_backoff(monkeypatch):
    """Makes the waits between retries of in-process runs return at once."""
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
