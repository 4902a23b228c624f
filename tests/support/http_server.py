"""HTTP servers on loopback: a generic recorder, and a heartbeat monitor."""

import http.server
import threading
from collections.abc import Iterable
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Response(NamedTuple):
    status: int
    # An iterable of chunks needs a content-length header.
    body: bytes | Iterable[bytes] = b""
    headers: dict | None = None
    closes_connection: bool = False


class RecordingServer:
    """Appends each request to `requests` and sends the result of `respond`. None closes the connection instead."""

    def __init__(self, tls_context=None):
        self.requests = []
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler)
        self._server.owner = self
        # Tests disconnect clients on purpose.
        self._server.handle_error = lambda *details: None
        if tls_context:
            self._server.socket = tls_context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self._server.server_port}"

    def respond(self, request):
        return Response(200)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception_info):
        self._server.shutdown()
        self._server.server_close()


class _RequestHandler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle_request(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        self.server.owner.requests.append(request)
        response = self.server.owner.respond(request)
        self.close_connection = not response or response.closes_connection
        if not response:
            return
        is_streamed = not isinstance(response.body, bytes)
        default_headers = {} if is_streamed else {"content-length": len(response.body)}
        self.send_response_only(response.status)
        for header in (default_headers | (response.headers or {})).items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.writelines(response.body if is_streamed else [response.body])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request  # noqa: N815


class MonitorServer(RecordingServer):
    """A monitor that follows the healthchecks.io convention."""

    TOKEN = "segredo-do-monitor"

    @property
    def ping_url(self):
        return f"{self.url}/{self.TOKEN}"

    def list_pings(self):
        """Return what follows `ping_url` in each request: "" for success, "/fail" or "/log"."""
        return [request.path.removeprefix(f"/{self.TOKEN}") for request in self.requests]

    def is_failing(self):
        """Return the state that the last ping set. A "/log" ping sets none."""
        return [ping for ping in self.list_pings() if ping != "/log"][-1] == "/fail"

    def get_last_body(self):
        return self.requests[-1].body.decode()
