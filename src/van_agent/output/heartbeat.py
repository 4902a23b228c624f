"""The heartbeat, in the convention of healthchecks.io. Its address is a secret, and its body names no file."""

import contextlib
import ssl
import threading
import time
import urllib.error
import urllib.request
from typing import override
from urllib.parse import urlsplit

from van_agent.bucket.client import get_root_certificates_path
from van_agent.domain.events import AgentError
from van_agent.messages import alerts as text

TIMEOUT_SECONDS = 4
RETRY_DELAYS = (0.5, 1.0)
# As in "OK (not found)" and "OK (rate limited)", which come with status 200.
_IGNORED_PREFIX = b"OK ("


class MonitorError(AgentError):
    """Its message never quotes the address."""

    def __init__(self, cause: str) -> None:
        super().__init__(text.MONITOR_FAILED.fill_template(cause=cause))


class _RedirectRefusal(urllib.request.HTTPRedirectHandler):
    @override
    def redirect_request(self, *_: object, **__: object) -> None:
        """The default would follow with a GET, and take a proxy's login page for the monitor."""


def send_heartbeat(url: str, body: str, *, endpoint: str = "", tls_context: ssl.SSLContext | None = None) -> None:
    """POST to `url`, or to its `endpoint` ("fail" or "log"). Raise MonitorError if three attempts fail."""
    parts = urlsplit(url)
    if endpoint:
        parts = parts._replace(path=f"{parts.path.rstrip('/')}/{endpoint}")
    request = urllib.request.Request(parts.geturl(), body.encode(), {"Content-Type": "text/plain; charset=utf-8"})
    for delay_seconds in RETRY_DELAYS:
        try:
            return _send_request(request, tls_context)
        except MonitorError:
            time.sleep(delay_seconds)
    return _send_request(request, tls_context)


def _send_request(request: urllib.request.Request, tls_context: ssl.SSLContext | None) -> None:
    errors = [MonitorError(text.MONITOR_TIMEOUT.format(seconds=TIMEOUT_SECONDS))]

    def post_request() -> None:
        try:
            opener = urllib.request.build_opener(_RedirectRefusal, urllib.request.HTTPSHandler(context=tls_context))
            with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                is_ignored = response.read(len(_IGNORED_PREFIX)) == _IGNORED_PREFIX
            errors[:] = [MonitorError(text.MONITOR_IGNORED)] if is_ignored else []
        except urllib.error.HTTPError as error:
            error.close()
            errors[0] = MonitorError(text.MONITOR_HTTP_ERROR.format(status=error.code))
        except Exception as error:  # The thread's boundary. Only the type is kept: the text may quote the address.
            error_type = type(getattr(error, "reason", error)).__name__
            errors[0] = MonitorError(text.MONITOR_UNREACHABLE.format(error_type=error_type))

    # A socket's timeout covers neither the name look-up nor a server that answers one byte at a time.
    thread = threading.Thread(target=post_request, daemon=True)
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    for error in errors[:1]:
        raise error


def create_tls_context(url: str, ca_bundle: str | None) -> ssl.SSLContext | None:
    """The system's roots; botocore's, since a fresh Windows has few; and `ca_bundle`, for TLS inspection."""
    if urlsplit(url).scheme != "https":
        return None
    context = ssl.create_default_context()
    for path in filter(None, (get_root_certificates_path(), ca_bundle)):
        with contextlib.suppress(OSError):  # A bad setting must not silence the ping that reports it.
            context.load_verify_locations(path)
    return context
