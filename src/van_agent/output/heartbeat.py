"""The heartbeat, in the convention of healthchecks.io. Its address is a secret, and its body names no file."""

import contextlib
import queue
import ssl
import threading
import time
from typing import override
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, Request, build_opener

from van_agent.bucket.client import get_root_certificates_path
from van_agent.domain.events import Message
from van_agent.messages import alerts as text

TIMEOUT_SECONDS = 4
_ATTEMPT_DELAYS = (0, 0.5, 1.0)
# As in "OK (not found)" and "OK (rate limited)", which come with status 200.
_IGNORED_PREFIX = b"OK ("


class _RedirectRefusal(HTTPRedirectHandler):
    @override
    def redirect_request(self, *_: object, **__: object) -> None:
        """The default would follow with a GET, and take a proxy's login page for the monitor."""


def send_heartbeat(url: str, body: str, *, endpoint: str, tls_context: ssl.SSLContext | None) -> Message | None:
    """POST to `url`, or to its `endpoint` ("fail" or "log"). Return why the last of three attempts failed, if so."""
    parts = urlsplit(url)
    if endpoint:
        parts = parts._replace(path=f"{parts.path.rstrip('/')}/{endpoint}")
    request = Request(parts.geturl(), body.encode(), {"Content-Type": "text/plain; charset=utf-8"})
    for delay_seconds in _ATTEMPT_DELAYS:
        time.sleep(delay_seconds)
        # In a thread, since a socket's timeout covers neither the name look-up nor a server that answers byte by byte.
        causes: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=_post_request, args=(request, tls_context, causes), daemon=True).start()
        try:
            cause = causes.get(timeout=TIMEOUT_SECONDS)
        except queue.Empty:
            cause = text.MONITOR_TIMEOUT.format(seconds=TIMEOUT_SECONDS)
        if not cause:
            return None
    return Message(cause, text.MONITOR_HINT)


def _post_request(request: Request, tls_context: ssl.SSLContext | None, causes: queue.SimpleQueue[str]) -> None:
    """Put the cause of the failure in `causes`, or "" if the ping was recorded."""
    try:
        opener = build_opener(_RedirectRefusal, HTTPSHandler(context=tls_context))
        with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
            causes.put(text.MONITOR_IGNORED if response.read(len(_IGNORED_PREFIX)) == _IGNORED_PREFIX else "")
    except HTTPError as error:
        error.close()
        causes.put(text.MONITOR_HTTP_ERROR.format(status=error.code))
    except Exception as error:  # The thread's boundary. Only the type is kept: the text may quote the address.
        causes.put(text.MONITOR_UNREACHABLE.format(error_type=type(getattr(error, "reason", error)).__name__))


def create_tls_context(url: str, ca_bundle: str | None) -> ssl.SSLContext | None:
    """The system's roots; botocore's, since a fresh Windows has few; and `ca_bundle`, for TLS inspection."""
    if urlsplit(url).scheme != "https":
        return None
    context = ssl.create_default_context()
    for path in filter(None, (get_root_certificates_path(), ca_bundle)):
        with contextlib.suppress(OSError):  # A bad setting must not silence the ping that reports it.
            context.load_verify_locations(path)
    return context
