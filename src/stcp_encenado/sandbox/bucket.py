"""S3 for a sandbox: an embedded server on loopback, and a disposable bucket on any server."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import boto3

from stcp_encenado.errors import UsageError

REGION = "us-east-1"


class S3Server(NamedTuple):
    endpoint: str
    access_key_id: str = "encenado"
    secret_access_key: str = "segredo-de-mentira"


@contextlib.contextmanager
def start_embedded_server() -> Iterator[S3Server]:
    try:  # These are optional dependencies.
        from moto.moto_server.werkzeug_app import MotoRequestHandler, create_backend_app
        from werkzeug.serving import make_server
    except ImportError:
        raise UsageError('falta o S3 embutido; instale-o com: pip install ".[simulacao]"') from None
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # moto's own server dispatches among all AWS services, and scans their directories on every request to do so.
    server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True, request_handler=MotoRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield S3Server(f"http://127.0.0.1:{server.port}")
    finally:
        server.shutdown()


def set_embedded_modification_time(bucket_name: str, key: str, modified_at: datetime) -> None:
    """S3 has no request for this, so it changes the state of the embedded server, which runs in this process."""
    from moto.core.models import DEFAULT_ACCOUNT_ID
    from moto.s3.models import s3_backends

    if stored_object := s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_object(bucket_name, key):
        stored_object.last_modified = modified_at.astimezone(UTC).replace(tzinfo=None)


class SandboxBucket:
    """The backend's view of a bucket. The constructor creates the bucket unless `create` is false."""

    def __init__(self, server: S3Server, name: str, *, create: bool = True) -> None:
        self.server, self.name = server, name
        self.client = boto3.client(
            "s3",
            REGION,
            endpoint_url=server.endpoint,
            aws_access_key_id=server.access_key_id,
            aws_secret_access_key=server.secret_access_key,
        )
        if create:
            self.client.create_bucket(Bucket=name)

    def get_variables(self) -> dict[str, str]:
        return {
            "VAN_S3_BUCKET": self.name,
            "VAN_S3_REGION": REGION,
            "VAN_S3_ENDPOINT": self.server.endpoint,
            "VAN_S3_ACCESS_KEY_ID": self.server.access_key_id,
            "VAN_S3_SECRET_ACCESS_KEY": self.server.secret_access_key,
            "VAN_S3_FORCE_PATH_STYLE": "true",
        }

    def put_object(self, key: str, data: bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def get_object(self, key: str) -> bytes:
        data: bytes = self.client.get_object(Bucket=self.name, Key=key)["Body"].read()
        return data

    def list_keys(self, prefix: str = "") -> list[str]:
        return list(self.list_modification_times(prefix))

    def list_modification_times(self, prefix: str = "") -> dict[str, datetime]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return {item["Key"]: item["LastModified"] for page in pages for item in page.get("Contents", [])}
