import json
import random
import subprocess
import sys
import threading

import pytest

from stcp_encenado.sandbox.samples import make_sample_content
from tests.support.fault_proxy import Fault, build_error_response
from tests.support.http_server import RecordingServer, Response
from tests.support.samples import A, B, X
from tests.support.system import compute_sha256
from van_agent.bucket import store
from van_agent.bucket.client import create_s3_client
from van_agent.config.settings import StorageSettings
from van_agent.domain.events import StorageError

pytestmark = pytest.mark.usefixtures("skip_backoff")


@pytest.mark.parametrize(
    ("fault", "attempt_count"),
    [(503, 3), (500, 3), (Fault.TRUNCATED_BODY, 3), (Fault.LOST_RESPONSE, 3), (403, 1), (418, 1)],
)
def test_only_transient_errors_are_retried_and_three_times_in_all(agent, proxy, fault, attempt_count):
    proxy.add_fault("GET", "saida/", fault)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 70
    assert len(proxy.list_requests("GET", f"saida/{A}")) == attempt_count
    assert not agent.list_client_runs() and agent.list_queued_names() == [A]


def test_truncated_download_starts_again_from_its_first_byte(agent, proxy):
    proxy.add_fault("GET", "saida/", Fault.TRUNCATED_BODY, count=2)
    data = random.Random(1).randbytes(900_000)
    agent.enqueue_remessas(A, data=data)
    assert agent.run_mode("transmissao").exit_code == 0
    assert agent.read_events("entrega")[0]["sha256"] == compute_sha256(data)


@pytest.mark.parametrize("size", [10, 900_000])
def test_retried_upload_starts_again_from_its_first_byte(agent, proxy, size):
    proxy.add_fault("PUT", "retorno/", 503, count=2)
    data = random.Random(2).randbytes(size)
    agent.offer_retornos(X, data=data)
    assert agent.run_mode("recepcao").exit_code == 0
    assert agent.bucket.get_object(f"retorno/{X}") == data


def test_write_whose_reply_was_lost_is_recognised_as_our_own(agent, proxy):
    for operation, prefix in (
        ("PUT", "status/P"),
        ("COPY", ""),
        ("DELETE", ""),
        ("PUT", "retorno/"),
        ("PUT", "status/r"),
    ):
        proxy.add_fault(operation, prefix, Fault.LOST_RESPONSE, count=1)
    agent.enqueue_remessas(A)
    agent.offer_retornos(X)
    assert agent.run_modes("transmissao", "recepcao") == [0, 0]
    agent.assert_final_state(A, "transmitido", delivery_count=1)
    assert agent.bucket.list_keys("retorno/") == [f"retorno/{X}"] and len(agent.list_envelopes("recepcao-")) == 1


def test_ca8_with_no_key_the_credentials_come_from_the_instance_role_past_any_proxy(agent, proxy, http_server):
    server, initial_failures = agent.bucket.server, [Response(500)]
    role = {"AccessKeyId": server.access_key_id, "SecretAccessKey": server.secret_access_key, "Token": ""}

    def respond_as_metadata_service(request):
        if request.path.endswith("/papel"):
            return Response(200, json.dumps({**role, "Code": "Success", "Expiration": "2099-01-01T00:00:00Z"}).encode())
        if request.path.endswith("/security-credentials/"):
            return initial_failures.pop() if initial_failures else Response(200, b"papel")
        return Response(200, b"token")

    http_server.respond = respond_as_metadata_service
    agent.enqueue_remessas(A)
    no_keys = {"VAN_S3_ACCESS_KEY_ID": None, "VAN_S3_SECRET_ACCESS_KEY": None}
    metadata_variables = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": http_server.url, "AWS_EC2_METADATA_DISABLED": None}
    with RecordingServer() as http_proxy:
        http_proxy.respond = lambda request: Response(502)
        # Only the bucket, reached as "localhost", is exempt from the proxy.
        proxy_variables = {"HTTP_PROXY": http_proxy.url, "NO_PROXY": "localhost"}
        endpoint = {"VAN_S3_ENDPOINT": proxy.url.replace("127.0.0.1", "localhost")}
        result = agent.run_mode("transmissao", **no_keys, **metadata_variables, **proxy_variables, **endpoint)
    assert result.exit_code == 0 and not http_proxy.requests
    agent.assert_final_state(A, "transmitido", delivery_count=1)
    assert http_server.requests[-1].path.endswith("/papel")
    assert all(f"Credential={server.access_key_id}/" in request.headers["authorization"] for request in proxy.requests)


def test_missing_credentials_are_explained(agent):
    result = agent.run_mode("transmissao", VAN_S3_ACCESS_KEY_ID=None, VAN_S3_SECRET_ACCESS_KEY=None)
    assert result.exit_code == 70 and "papel do IAM" in result.output


def test_missing_bucket_is_explained(agent):
    result = agent.run_mode("transmissao", VAN_S3_BUCKET="van-test-does-not-exist")
    assert result.exit_code == 70 and "VAN_S3_BUCKET" in result.output


def test_aws_endpoint_variables_do_not_redirect_the_agent(monkeypatch):
    """Only the client is built: no request is made."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    client = create_s3_client(StorageSettings(bucket="b", region="sa-east-1", access_key_id="k", secret_access_key="s"))
    assert client.meta.endpoint_url == "https://s3.sa-east-1.amazonaws.com"


def test_files_are_streamed_and_never_held_whole(agent):
    data = make_sample_content("large") * 50_000
    agent.enqueue_remessas(A, data=data)
    agent.offer_retornos(X, data=data)
    for mode in ("transmissao", "recepcao"):
        script = (
            "import sys, tracemalloc; import van_agent.bucket.client; from van_agent import cli; tracemalloc.start()"
        )
        script += (
            f"; code = cli.run_command(['--modo={mode}']); print(tracemalloc.get_traced_memory()[1]); sys.exit(code)"
        )
        completed = subprocess.run(
            [sys.executable, "-c", script], env=agent.build_environment(), capture_output=True, check=True
        )
        assert int(completed.stdout.split()[-1]) < len(data) // 2
    assert agent.bucket.get_object(f"retorno/{X}") == agent.bucket.get_object(f"processados/{A}") == data


@pytest.mark.parametrize("key_prefix", ["status/", "retorno/", "processados/_van-agent/"])
def test_conditional_request_conflict_is_retried(agent, proxy, key_prefix):
    proxy.add_fault("PUT", key_prefix, 409, count=2)
    agent.enqueue_remessas(A)
    agent.offer_retornos(X)
    assert agent.run_modes("transmissao", "recepcao") == [0, 0]
    agent.assert_final_state(A, "transmitido", delivery_count=1)


def test_other_409_is_not_retried(agent, proxy):
    proxy.add_handler("PUT", "status/", lambda request, forward: build_error_response(409, "InvalidBucketState"))
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 70 and len(proxy.list_requests("PUT", "status/")) == 1


def test_403_hint_names_every_possible_cause(agent, proxy):
    proxy.add_fault("COPY", "", 403)
    agent.enqueue_remessas(A)
    output = agent.run_mode("transmissao").output
    assert all(text in output for text in ("s3:PutObject", "Tagging", "KMS", "política do bucket"))


def test_source_is_kept_if_the_copy_cannot_be_verified(agent, proxy):
    response = Response(200, b'<CopyObjectResult><ETag>"other"</ETag></CopyObjectResult>')
    proxy.add_handler("COPY", "", lambda request, forward: response)
    agent.enqueue_remessas(A)
    assert agent.run_mode("transmissao").exit_code == 70 and agent.list_queued_names() == [A]


def test_slow_download_times_out_and_the_queue_goes_on(agent, proxy, monkeypatch):
    is_finished = threading.Event()

    def trickle_body(request, forward):
        response = forward()
        chunks = (bytes([byte]) for byte in response.body if not is_finished.wait(0.05))
        return response._replace(body=chunks)

    monkeypatch.setattr(store, "BODY_TIMEOUT_SECONDS", 1)
    proxy.add_handler("GET", f"saida/{A}", trickle_body)
    agent.enqueue_remessas(A, B)
    result = agent.run_mode("transmissao")
    is_finished.set()
    assert result.exit_code == 70 and len(proxy.list_requests("GET", f"saida/{A}")) == 3
    assert (agent.list_queued_names(), agent.list_delivered_names()) == ([A], [B])


def test_oversized_envelope_is_refused_before_its_body_is_read(agent, proxy):
    sent_chunks = []

    def stream_200_mib(request, forward):
        chunks = (sent_chunks.append(index) or b" " * 2**20 for index in range(200))
        return Response(200, chunks, forward().headers | {"content-length": 200 * 2**20}, closes_connection=True)

    agent.bucket.put_object(f"status/{A}.json", b"{}")
    proxy.add_handler("GET", "status/", stream_200_mib)
    agent.enqueue_remessas(A)
    result = agent.run_mode("transmissao")
    assert result.exit_code == 70 and f"status/{A}.json" in result.output and len(sent_chunks) < 50


WEB_PAGE = b"<html><body><h1>Acesso bloqueado</h1></body></html>"
STATIC_FILE_HEADERS = {"content-type": "text/html", "etag": '"2d"', "last-modified": "Tue, 18 Aug 2026 12:00:00 GMT"}
FILTER_RESPONSES = {
    "page": Response(200, WEB_PAGE),
    "page-with-etag": Response(200, WEB_PAGE, STATIC_FILE_HEADERS),
    "empty": Response(200),
    "binary": Response(200, b"\xff\x00<"),
    "invalid-date": Response(200, b"x", {"last-modified": "never"}),
    "redirect": Response(302, headers={"location": "/bloqueado"}),
    "forbidden-page": Response(403, WEB_PAGE, {"content-type": "text/html"}),
    "not-found": Response(404, WEB_PAGE),
    "precondition": Response(412, b"blocked"),
}


@pytest.fixture
def proxied_store(bucket, proxy):
    """A Store behind `proxy`, whose bucket has the object "source"."""
    keys = {"access_key_id": bucket.server.access_key_id, "secret_access_key": bucket.server.secret_access_key}
    settings = StorageSettings(bucket=bucket.name, region="us-east-1", endpoint=proxy.url, **keys)
    bucket.put_object("source", b"data")
    return store.Store(lambda: create_s3_client(settings), bucket.name)


@pytest.mark.parametrize("response", FILTER_RESPONSES.values(), ids=FILTER_RESPONSES)
def test_no_operation_takes_a_web_filter_for_the_bucket(proxied_store, proxy, bucket, response):
    source = proxied_store.head_object("source")
    calls = [
        ("LIST", lambda: list(proxied_store.list_objects(""))),
        ("GET", lambda: proxied_store.read_object("source")),
        ("HEAD", lambda: proxied_store.head_object("source")),
        ("PUT", lambda: proxied_store.put_object("new", b"data")),
        ("PUT", lambda: proxied_store.check_put_permission("new")),
        ("COPY", lambda: proxied_store.move_object(source, ["target"])),
        ("DELETE", lambda: proxied_store.move_object(source, ["target"])),
    ]
    for operation, call in calls:
        proxy.clear_faults()
        proxy.add_handler(operation, "", lambda request, forward: response)
        with pytest.raises(StorageError) as raised:
            call()
        assert type(raised.value) is StorageError, operation
        # A copy is verified by a HEAD, and a HEAD has no body in which to miss an error code.
        assert "filtro" in raised.value.hint or operation in ("COPY", "HEAD"), operation
    assert bucket.list_keys() == ["source", "target"]


def test_truncated_listing_with_no_token_is_an_error(proxied_store, proxy):
    body = b"<ListBucketResult><Name>b</Name><IsTruncated>true</IsTruncated></ListBucketResult>"
    proxy.add_handler("LIST", "", lambda request, forward: Response(200, body))
    with pytest.raises(StorageError):
        list(proxied_store.list_objects(""))


def test_404_with_no_request_id_counts_if_a_listing_agrees(proxied_store, proxy):
    proxy.add_handler("HEAD", "", lambda request, forward: Response(404))
    assert proxied_store.head_object("absent") is None and len(proxy.list_requests("LIST")) == 1


def test_404_from_the_bucket_needs_no_listing(proxied_store, proxy):
    assert proxied_store.head_object("absent") is None and not proxy.list_requests("LIST")


def test_permission_checks_change_no_existing_object(proxied_store, bucket):
    is_refused = proxied_store.check_put_permission("new")
    proxied_store.check_put_permission("source")
    for key in ("source", "absent"):
        proxied_store.check_delete_permission(key)
    assert bucket.list_keys() == (["source"] if is_refused else ["new", "source"])
    assert bucket.get_object("source") == b"data"


@pytest.mark.parametrize(("operation", "permission"), [("PUT", "s3:PutObject"), ("DELETE", "s3:DeleteObject")])
def test_denied_permission_check_names_the_action(proxied_store, proxy, operation, permission):
    proxy.add_fault(operation, "", 403)
    check = proxied_store.check_put_permission if operation == "PUT" else proxied_store.check_delete_permission
    with pytest.raises(StorageError) as raised:
        check("absent")
    assert raised.value.status == 403 and permission in raised.value.hint


@pytest.mark.parametrize("response", [Response(200, WEB_PAGE), build_error_response(412, "PreconditionFailed")])
def test_retorno_is_kept_until_the_bucket_has_it(agent, proxy, response):
    proxy.add_handler("PUT", "", lambda request, forward: response)
    agent.offer_retornos(X)
    assert agent.run_mode("recepcao").exit_code == 70
    proxy.clear_faults()
    assert agent.run_mode("recepcao").exit_code == 0 and agent.get_provenance() == {X: (True, True)}
