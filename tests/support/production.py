"""What production uses, on loopback: TLS to the bucket and to the monitor, and an instance role."""

import contextlib
import json
import ssl
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import trustme

from tests.support.fault_proxy import FaultProxy
from tests.support.http_server import MonitorServer, RecordingServer, Response


class MetadataServer(RecordingServer):
    """An instance metadata service whose role has the key pair of `s3_server`."""

    def __init__(self, s3_server):
        super().__init__()
        self._key_pair = {"AccessKeyId": s3_server.access_key_id, "SecretAccessKey": s3_server.secret_access_key}

    def respond(self, request):
        if not request.path.endswith("/role"):
            return Response(200, b"role")
        # So near its expiry that botocore renews it before each request.
        expiration = f"{datetime.now(UTC) + timedelta(minutes=5):%Y-%m-%dT%H:%M:%SZ}"
        return Response(200, json.dumps({**self._key_pair, "Token": "", "Expiration": expiration}).encode())


class Network(NamedTuple):
    proxy: FaultProxy
    monitor: MonitorServer
    metadata_server: MetadataServer
    # A value of None unsets its variable.
    variables: dict


@contextlib.contextmanager
def start_production_network(s3_server, ca_path):
    """Writes the certificate of a new authority to `ca_path`."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_path)
    with (
        FaultProxy(s3_server.endpoint, context) as proxy,
        MonitorServer(context) as monitor,
        MetadataServer(s3_server) as metadata_server,
    ):
        variables = {
            "VAN_S3_ENDPOINT": proxy.url,
            "VAN_S3_CA_BUNDLE": str(ca_path),
            "VAN_S3_ACCESS_KEY_ID": None,
            "VAN_S3_SECRET_ACCESS_KEY": None,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata_server.url,
            "AWS_EC2_METADATA_DISABLED": None,
            "VAN_AGENT_MONITOR_URL": monitor.ping_url,
        }
        yield Network(proxy, monitor, metadata_server, variables)
