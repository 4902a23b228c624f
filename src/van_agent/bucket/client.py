"""Builds the S3 client, with the agent's retry policy, and translates its exceptions into StorageError."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, cast

import botocore.session
from botocore import exceptions, handlers, httpsession, loaders, parsers, utils
from botocore.config import Config

from van_agent import __version__
from van_agent.config.settings import StorageSettings
from van_agent.domain.events import PreconditionFailedError, StorageError
from van_agent.domain.storage import Action
from van_agent.messages import storage as text

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

MAX_ATTEMPTS = 3
SOCKET_TIMEOUT_SECONDS = 30
_METADATA_TIMEOUT_SECONDS = 2
_MAX_CONNECTIONS = 96
TRUNCATED_BODY_ERRORS = (exceptions.IncompleteReadError, exceptions.ResponseStreamingError, exceptions.ReadTimeoutError)

# The attempts that the current download made in earlier requests. They count toward MAX_ATTEMPTS.
previous_attempt_count = ContextVar("previous_attempt_count", default=0)


class _KnownServicesLoader(loaders.Loader):
    """botocore would list hundreds of service directories, three times, only to validate the name "s3"."""

    def list_available_services(self, type_name: str) -> list[str]:
        # S3, and the services that credential providers call.
        return ["s3", "signin", "sso", "sso-oidc", "sts"]


def create_s3_client(settings: StorageSettings) -> S3Client:
    session = botocore.session.get_session()
    session.register_component("data_loader", _KnownServicesLoader())
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_timestamp)
    # AWS_ENDPOINT_URL or ~/.aws/config could otherwise send payments to another server.
    session.set_config_variable("ignore_configured_endpoint_urls", True)
    # "Expect: 100-continue" would cost a round trip on each upload, and most are tiny.
    session.unregister("before-call.s3", handlers.add_expect_header)  # type: ignore[arg-type]
    # These headers are only telemetry, and a backlog is bound by the CPU time of each request.
    session.unregister("request-created", handlers.add_retry_headers)  # type: ignore[arg-type]
    addressing_style = "path" if settings.uses_path_style else "virtual" if settings.endpoint else "auto"
    config = Config(
        retries={"mode": "standard", "total_max_attempts": MAX_ATTEMPTS},
        connect_timeout=SOCKET_TIMEOUT_SECONDS,
        read_timeout=SOCKET_TIMEOUT_SECONDS,
        max_pool_connections=_MAX_CONNECTIONS,
        # Content-MD5 is signed and covers the body, so hashing it again for the signature adds nothing.
        s3={"addressing_style": addressing_style, "payload_signing_enabled": False},  # type: ignore[arg-type]
        user_agent=f"van-agent/{__version__}",
        # Uploads carry Content-MD5, which every S3-compatible server accepts; the default CRC32 breaks some.
        request_checksum_calculation="when_required",
        parameter_validation=False,
    )
    secret = settings.secret_access_key
    with translate_errors(Action.CONNECT, settings.bucket):
        if not secret:
            _configure_instance_role(session)
        client = session.create_client(
            "s3",
            region_name=settings.region,
            endpoint_url=settings.endpoint,
            aws_access_key_id=settings.access_key_id,
            aws_secret_access_key=secret.get_secret_value() if secret else None,
            verify=str(settings.ca_bundle) if settings.ca_bundle else None,
            config=config,
        )
    # botocore would read this data file at the first listing, when the program's files may have been replaced.
    client.can_paginate("list_objects_v2")
    client.meta.events.register_first("needs-retry.s3", _get_retry_delay)
    client.meta.events.register_first("before-parse.s3", _reject_web_page)
    return cast("S3Client", client)


def get_root_certificates_path() -> str:
    return str(httpsession.get_cert_path(True))


def compute_backoff_seconds(attempt_count: int) -> float:
    return random.uniform(0, 2 ** (attempt_count - 1))


def _parse_timestamp(value: Any) -> datetime:
    """botocore's general parser takes two thirds of a listing's CPU time. S3 uses only ISO 8601 and HTTP dates."""
    with contextlib.suppress(AttributeError, ValueError):
        if value.endswith(("Z", " GMT")):
            return datetime.fromisoformat(value) if value.endswith("Z") else parsedate_to_datetime(value)
    try:
        return utils.parse_timestamp(value)
    except (ValueError, RuntimeError) as error:
        raise parsers.ResponseParserError("invalid timestamp") from error


def _configure_instance_role(session: botocore.session.Session) -> None:
    # The default is one attempt of one second.
    session.set_config_variable("metadata_service_num_attempts", MAX_ATTEMPTS)
    # botocore has no option to bypass the proxy for this request alone. NO_PROXY would do it, but on Windows that
    # variable also hides the account's proxy from the bucket requests.
    fetcher = session.get_component("credential_provider").get_provider("iam-role")._role_fetcher
    fetcher._session = httpsession.URLLib3Session(timeout=_METADATA_TIMEOUT_SECONDS)


def _get_retry_delay(attempts: int, response: Any, **_: Any) -> Any:
    """A botocore `needs-retry` handler: False stops, a number is a delay, and None defers to botocore."""
    if attempts + previous_attempt_count.get() >= MAX_ATTEMPTS:
        return False
    if response and response[1].get("Error", {}).get("Code") == "ConditionalRequestConflict":
        return compute_backoff_seconds(attempts)
    return None


def has_s3_header(headers: Mapping[str, str]) -> bool:
    return any(name.lower().startswith("x-amz") for name in headers)


def _reject_web_page(response_dict: Mapping[str, Any], **_: Any) -> None:
    """A botocore `before-parse` handler. A filter's page may have an ETag, and its redirect makes botocore recurse."""
    status, headers = response_dict["status_code"], response_dict["headers"]
    is_page = 300 <= status < 400 or (status < 500 and headers.get("content-type", "").startswith("text/html"))
    if is_page and not has_s3_header(headers):
        raise parsers.ResponseParserError(f"HTTP {status} response has no S3 header")


def require_fields(response: Mapping[str, Any], *field_names: str) -> None:
    """A status of 200 alone may come from a web filter. Call inside `translate_errors`."""
    if missing_names := [name for name in field_names if response.get(name) in (None, "")]:
        raise parsers.ResponseParserError(f"response lacks {missing_names}")


@contextlib.contextmanager
def translate_errors(action: Action, key: str) -> Iterator[None]:
    """The server's own message is omitted, since it may echo credentials."""
    try:
        yield
    except exceptions.ClientError as error:
        status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code")
        # botocore puts the status in place of a missing code. Only S3's error document has a real one.
        code = code if isinstance(code, str) and code != str(status) else ""
        error_class = PreconditionFailedError if status == 412 and code else StorageError
        raise error_class(text.describe_response(action, key, status, code), status=status, code=code) from error
    except parsers.ResponseParserError as error:
        raise StorageError(text.describe_failure(action, key, text.FOREIGN_RESPONSE)) from error
    except exceptions.NoCredentialsError as error:
        raise StorageError(text.describe_failure(action, key, text.NO_CREDENTIALS)) from error
    except exceptions.SSLError as error:
        raise StorageError(text.describe_failure(action, key, text.TLS_FAILED)) from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, *TRUNCATED_BODY_ERRORS) as error:
        cause = text.CONNECTION_FAILED.fill_template(error_type=type(error).__name__)
        raise StorageError(text.describe_failure(action, key, cause)) from error
    except exceptions.BotoCoreError as error:
        cause = text.LIBRARY_ERROR.fill_template(error=error)
        raise StorageError(text.describe_failure(action, key, cause)) from error


@contextlib.contextmanager
def suppress_not_found() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        if error.code != "NoSuchKey":
            raise
