"""A proxy between the agent and its S3 server that injects faults and changes modification times."""

import contextlib
import enum
import http.client
import math
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from email.utils import format_datetime, parsedate_to_datetime
from urllib.parse import parse_qs, unquote, unquote_plus, urlsplit

from tests.support.http_server import RecordingServer, Response

_ERROR_CODES = {403: "AccessDenied", 409: "ConditionalRequestConflict", 500: "InternalError", 503: "SlowDown"}


class Fault(enum.Enum):
    LOST_REQUEST = enum.auto()  # The connection closes, and the server never gets the request.
    LOST_RESPONSE = enum.auto()  # The server applies the request, and the connection closes.
    TRUNCATED_BODY = enum.auto()  # The connection closes after half of the response body.


@dataclass
class _Rule:
    operation: str
    key_prefix: str
    # Takes the request and a function that forwards it; returns a Response, or None to close the connection.
    handler: Callable
    remaining_count: float


def get_operation(request):
    """Return GET, HEAD, PUT, DELETE, COPY or LIST."""
    if "x-amz-copy-source" in request.headers:
        return "COPY"
    return request.method if get_key(request) else "LIST"


def get_key(request):
    return "".join(unquote(urlsplit(request.path).path).split("/", 2)[2:])


def build_error_response(status, code=None):
    return Response(status, f"<Error><Code>{code or _ERROR_CODES.get(status, 'Unknown')}</Code></Error>".encode())


class FaultProxy(RecordingServer):
    """Forwards each request, unless a rule matches it. Of several matching rules the newest applies.

    `operation` is a result of `get_operation`, or "*". `count` limits the number of requests that a rule matches.
    With "LIST", `key_prefix` is matched against the prefix of the listing.
    """

    def __init__(self, upstream_url, tls_context=None):
        super().__init__(tls_context)
        self._upstream_address = urlsplit(upstream_url).netloc
        self._rules, self._rules_lock = [], threading.Lock()
        self._age_by_key = {}

    def add_handler(self, operation, key_prefix, handler, *, count=math.inf):
        self._rules.append(_Rule(operation, key_prefix, handler, count))

    def add_fault(self, operation, key_prefix, fault, *, count=math.inf):
        """`fault` is a `Fault` or an HTTP status."""

        def inject_fault(request, forward):
            if isinstance(fault, int):
                return build_error_response(fault)
            response = None if fault is Fault.LOST_REQUEST else forward()
            if fault is Fault.TRUNCATED_BODY:
                return response._replace(body=response.body[: len(response.body) // 2], closes_connection=True)
            return None

        self.add_handler(operation, key_prefix, inject_fault, count=count)

    def add_hook(self, operation, key_prefix, callback):
        """Call `callback()` before forwarding the first matching request."""

        def call_and_forward(request, forward):
            callback()
            return forward()

        self.add_handler(operation, key_prefix, call_and_forward, count=1)

    def clear_faults(self):
        self._rules.clear()

    def backdate_object(self, key, age):
        """Subtract the timedelta `age` from the modification time of `key`, in listings and in headers."""
        self._age_by_key[key] = age

    def list_requests(self, operation, key_prefix=""):
        return [request for request in self.requests if _matches(request, operation, key_prefix)]

    def respond(self, request):
        with self._rules_lock:
            active_rules = (rule for rule in reversed(self._rules) if rule.remaining_count)
            rule = next((rule for rule in active_rules if _matches(request, rule.operation, rule.key_prefix)), None)
            if rule:
                rule.remaining_count -= 1
        return rule.handler(request, lambda: self._forward_request(request)) if rule else self._forward_request(request)

    def _forward_request(self, request):
        with contextlib.closing(http.client.HTTPConnection(self._upstream_address)) as connection:
            connection.request(request.method, request.path, request.body, request.headers)
            with connection.getresponse() as response:
                headers = {name.lower(): value for name, value in response.getheaders()}
                body = response.read()
        headers = {name: value for name, value in headers.items() if name not in ("transfer-encoding", "connection")}
        if (age := self._age_by_key.get(get_key(request))) and "last-modified" in headers:
            modified_at = parsedate_to_datetime(headers["last-modified"]) - age
            headers["last-modified"] = format_datetime(modified_at, usegmt=True)
        if self._age_by_key and get_operation(request) == "LIST":
            body = re.sub("(?s)<Contents>.*?</Contents>", self._backdate_listing_entry, body.decode()).encode()
            headers["content-length"] = len(body)
        return Response(response.status, body, headers)

    def _backdate_listing_entry(self, match):
        key, timestamp = (re.search(f"<{tag}>(.*?)</", match[0])[1] for tag in ("Key", "LastModified"))
        if not (age := self._age_by_key.get(unquote_plus(key))):
            return match[0]
        backdated = (datetime.fromisoformat(timestamp) - age).isoformat(timespec="milliseconds")
        return match[0].replace(timestamp, backdated.replace("+00:00", "Z"))


def _matches(request, operation, key_prefix):
    if operation == get_operation(request) == "LIST":
        return parse_qs(urlsplit(request.path).query).get("prefix", [""])[0].startswith(key_prefix)
    return operation in (get_operation(request), "*") and get_key(request).startswith(key_prefix)
