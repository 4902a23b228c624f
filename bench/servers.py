"""A local MinIO, and a TCP proxy that adds network latency to it."""

import contextlib
import os
import queue
import socket
import subprocess
import threading
import time
import urllib.request
from urllib.parse import urlsplit

from stcp_encenado.sandbox.bucket import S3Server

ONE_WAY_DELAY_SECONDS = 0.010


@contextlib.contextmanager
def start_minio(data_directory):
    with socket.create_server(("127.0.0.1", 0)) as unused_socket:
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
    server = S3Server(f"http://{address}")
    environment = os.environ | {
        "MINIO_ROOT_USER": server.access_key_id,
        "MINIO_ROOT_PASSWORD": server.secret_access_key,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        # The background scanner would compete with the agent for the CPU on a large bucket.
        "MINIO_SCANNER_SPEED": "slowest",
    }
    command = ["minio", "server", "--quiet", "--address", address, data_directory]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while not _is_healthy(server):
                if process.poll() is not None:
                    raise SystemExit(f"minio exited with {process.returncode} on {data_directory}")
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()


def start_latency_proxy(endpoint):
    """Return an endpoint that forwards to `endpoint`, with ONE_WAY_DELAY_SECONDS added in each direction."""
    listener = socket.create_server(("127.0.0.1", 0))
    _start_thread(_accept_connections, listener, ("127.0.0.1", urlsplit(endpoint).port))
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _is_healthy(server):
    with contextlib.suppress(OSError), urllib.request.urlopen(f"{server.endpoint}/minio/health/cluster"):
        return True
    return False


def _accept_connections(listener, server_address):
    while True:
        sockets = listener.accept()[0], socket.create_connection(server_address)
        for source, destination in (sockets, sockets[::-1]):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            chunks = queue.SimpleQueue()
            _start_thread(_read_chunks, source, chunks)
            _start_thread(_write_delayed_chunks, chunks, destination)


def _read_chunks(source, chunks):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            chunks.put((time.monotonic() + ONE_WAY_DELAY_SECONDS, data))
    chunks.put(None)


def _write_delayed_chunks(chunks, destination):
    with contextlib.suppress(OSError):
        for deadline, data in iter(chunks.get, None):
            time.sleep(max(0, deadline - time.monotonic()))
            destination.sendall(data)
        destination.shutdown(socket.SHUT_WR)


def _start_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
