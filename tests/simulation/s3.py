"""An in-memory S3 server, and a replacement for the boto3 client that injects faults into its requests."""

import base64
import contextlib
import enum
import functools
import hashlib
import itertools
from datetime import datetime
from types import SimpleNamespace
from typing import NamedTuple

from botocore.exceptions import ClientError, ConnectionClosedError, IncompleteReadError, ReadTimeoutError

from tests.simulation.faults import FaultType, Resource

PAGE_SIZE = 3
SHARED_PREFIX = "processados/_van-agent/"
CLAIM_PREFIX = SHARED_PREFIX + "reservas/"
INDEX_PREFIX = SHARED_PREFIX + "conteudos/"
INCIDENT_PREFIX = SHARED_PREFIX + "ocorrencias/"
DECISION_PREFIX = SHARED_PREFIX + "decisoes/"
PAUSE_PREFIX = SHARED_PREFIX + "pausas/"
FORMAT_MARKER_KEY = SHARED_PREFIX + "formato-3"
_RESOURCES_BY_PREFIX = {
    CLAIM_PREFIX: Resource.CLAIM,
    INDEX_PREFIX: Resource.CONTENT_INDEX,
    INCIDENT_PREFIX: Resource.INCIDENT,
    DECISION_PREFIX: Resource.DECISION,
    PAUSE_PREFIX: Resource.PAUSE,
    FORMAT_MARKER_KEY: Resource.FORMAT_MARKER,
    "status/": Resource.ENVELOPE,
}
_FILTER_PAGE = b"<html>blocked</html>"
# How many later requests overtake a late one.
_REQUEST_DELAYS = (1, 3, 10, 30, 100, 10_000)


class Dialect(enum.Enum):
    """The conditions that each kind of server ignores. Every supported server honours both conditions on put."""

    AWS = ()
    MINIO = ("copy target", "delete")
    MOTO = ("copy target", "copy source")


class S3Object(NamedTuple):
    data: bytes
    etag: str
    modified_at: datetime
    user_metadata: dict


class S3Server:
    def __init__(self, dialect, *, uses_kms, get_time, on_write):
        self.dialect, self._uses_kms, self._get_time, self._on_write = dialect, uses_kms, get_time, on_write
        self._version_counter = itertools.count()
        self._request_count, self._late_requests = 0, []
        self.objects, self.forbidden_keys, self.ignores_put_conditions = {}, set(), False

    def get_contents(self, prefix=""):
        return {key: self.objects[key].data for key in sorted(key for key in self.objects if key.startswith(prefix))}

    def store_object(self, key, data, user_metadata=None):
        # Under KMS, equal bytes have different ETags.
        etag = f"kms-{next(self._version_counter)}" if self._uses_kms else hashlib.md5(data).hexdigest()
        # Only MinIO's listings are more precise than a second.
        modified_at = self._get_time() if self.dialect is Dialect.MINIO else self._get_time().replace(microsecond=0)
        self.objects[key] = S3Object(data, f'"{etag}"', modified_at, user_metadata or {})

    def write_object(self, process, key, data, user_metadata=None):
        """Apply a write by the agent. `data` is None for a deletion."""
        previous = self.objects.pop(key, None)
        if data is not None:
            self.store_object(key, data, user_metadata)
        self._on_write(process, key, previous and previous.data, data)

    def get_metadata(self, key, error_code="NoSuchKey"):
        if key not in self.objects:
            raise _build_error(error_code, 404)
        data, etag, modified_at, user_metadata = self.objects[key]
        return {
            "ETag": etag,
            "ContentLength": len(data),
            "LastModified": modified_at.replace(microsecond=0),
            "Metadata": user_metadata,
        }

    def get_listing_entry(self, key):
        data, etag, modified_at, _ = self.objects[key]
        return {"Key": key, "Size": len(data), "ETag": etag, "LastModified": modified_at}

    def check_condition(self, condition, is_met):
        is_ignored = self.ignores_put_conditions if condition == "put" else condition in self.dialect.value
        if not (is_met or is_ignored):
            raise _build_error("PreconditionFailed", 412)

    def delay_request(self, handler, delay):
        self._late_requests.append((self._request_count + delay, handler))

    def count_request(self):
        self._request_count += 1
        if self._late_requests:
            self.complete_late_requests(due_by=self._request_count)

    def complete_late_requests(self, due_by=float("inf")):
        """A late request's conditions are evaluated when it arrives, and its reply is discarded."""
        for request in [request for request in self._late_requests if request[0] <= due_by]:
            self._late_requests.remove(request)
            with contextlib.suppress(ClientError):
                request[1]()


class S3Client:
    """One process's client. An error that it raises stands for all of botocore's attempts."""

    def __init__(self, server, process, random):
        self._server, self._process, self._random = server, process, random

    def get_paginator(self, operation_name):
        assert operation_name == "list_objects_v2"
        return SimpleNamespace(paginate=self._list_pages)

    def _list_page(self, **request):
        server, prefix = self._server, request["Prefix"]

        def handle_request():
            start_key = request.get("ContinuationToken", request.get("StartAfter", ""))
            keys = [key for key in server.get_contents(prefix) if key > start_key]
            page_keys = keys[: min(request["MaxKeys"], PAGE_SIZE)]
            items = [server.get_listing_entry(key) for key in page_keys]
            page = {"Name": request["Bucket"], "IsTruncated": len(keys) > len(page_keys)}
            page |= {"Contents": items} if items else {}
            return page | ({"NextContinuationToken": page_keys[-1]} if page["IsTruncated"] else {})

        return self._send_read(prefix, handle_request)

    def head_object(self, **request):
        return self._send_read(request["Key"], lambda: self._server.get_metadata(request["Key"], error_code="404"))

    def get_object(self, **request):
        key = request["Key"]

        def handle_request():
            metadata = self._server.get_metadata(key)
            self._server.check_condition("get", request.get("IfMatch", metadata["ETag"]) == metadata["ETag"])
            body = _StreamingBody(self._server.objects[key].data, self._process.faults, _classify_key(key))
            return {**metadata, "Body": body}

        filter_body = _StreamingBody(_FILTER_PAGE, self._process.faults, None)
        return {"Body": filter_body, "ContentLength": len(_FILTER_PAGE)} | self._send_read(key, handle_request)

    def put_object(self, **request):
        server, key, body = self._server, request["Key"], request["Body"]
        data = body if isinstance(body, bytes) else body.read()

        def handle_request():
            if base64.b64decode(request["ContentMD5"]) != hashlib.md5(data).digest():
                raise _build_error("BadDigest", 400)
            server.check_condition("put", not ("IfNoneMatch" in request and key in server.objects))
            # With IfMatch, MinIO creates a missing key where AWS answers 404.
            if "IfMatch" in request and (key in server.objects or server.dialect is not Dialect.MINIO):
                server.check_condition("put", request["IfMatch"] == server.get_metadata(key)["ETag"])
            server.write_object(self._process, key, data, request.get("Metadata"))
            return {"ETag": server.objects[key].etag}

        return self._send_write(key, handle_request)

    def copy_object(self, **request):
        server, key, source_key = self._server, request["Key"], request["CopySource"]["Key"]

        def handle_request():
            etag = server.get_metadata(source_key)["ETag"]
            server.check_condition("copy source", request.get("CopySourceIfMatch", etag) == etag)
            server.check_condition("copy target", not ("IfNoneMatch" in request and key in server.objects))
            server.write_object(self._process, key, server.objects[source_key].data)
            return {"CopyObjectResult": server.get_metadata(key)}

        return self._send_write(source_key, handle_request)

    def delete_object(self, **request):
        server, key = self._server, request["Key"]

        def handle_request():
            etag = server.get_metadata(key)["ETag"]
            server.check_condition("delete", request.get("IfMatch", etag) == etag)
            server.write_object(self._process, key, None)
            return _build_reply(204)

        return self._send_write(key, handle_request)

    def _list_pages(self, **request):
        request["MaxKeys"] = request.pop("PaginationConfig", {}).get("PageSize", PAGE_SIZE)
        page = self._list_page(**request)
        yield page
        while page.get("IsTruncated"):
            page = self._list_page(**request, ContinuationToken=page["NextContinuationToken"])
            yield page

    def _begin_request(self, key, *, is_write):
        """Return whether the request reaches the server."""
        resource, faults = _classify_key(key), self._process.faults
        faults.preempt(resource, is_write=is_write)
        self._server.count_request()
        if key in self._server.forbidden_keys:
            raise _build_error("AccessDenied", 403)
        if faults.should_inject(FaultType.BUCKET_ERROR, resource):
            raise _build_error("InternalError", 500)
        return not faults.should_inject(FaultType.FILTERED_REQUEST, resource)

    def _send_read(self, key, handler):
        return _build_reply(200) | (handler() if self._begin_request(key, is_write=False) else {})

    def _send_write(self, key, handler):
        resource, faults = _classify_key(key), self._process.faults
        if not self._begin_request(key, is_write=True):
            return _build_reply(200)
        if faults.should_inject(FaultType.LATE_REQUEST, resource):
            self._server.delay_request(handler, self._random.choice(_REQUEST_DELAYS))
            if self._random.random() < 0.7:  # Otherwise botocore's next attempt overtakes the late one.
                raise ReadTimeoutError(endpoint_url="simulated")
        reply = handler()
        if faults.should_inject(FaultType.LOST_REPLY, resource):
            faults.preempt(resource)
            if faults.should_inject(FaultType.LOST_REPLY, resource):
                raise ConnectionClosedError(endpoint_url="simulated")
            reply = handler()  # botocore repeats the request.
        faults.preempt(resource)
        return _build_reply(200) | reply


class _StreamingBody:
    def __init__(self, data, faults, resource):
        self._data, self._faults, self._resource = data, faults, resource

    def iter_chunks(self, chunk_size):
        middle = len(self._data) // 2
        yield self._data[:middle]
        if self._faults.should_inject(FaultType.TRUNCATED_DOWNLOAD, self._resource):
            raise IncompleteReadError(actual_bytes=middle, expected_bytes=len(self._data))
        yield self._data[middle:]

    def close(self):
        """There is no connection to release."""


@functools.lru_cache(maxsize=10_000)
def _classify_key(key):
    return next(
        (resource for prefix, resource in _RESOURCES_BY_PREFIX.items() if key.startswith(prefix)), Resource.OBJECT
    )


def _build_reply(status):
    headers = {"x-amz-request-id": "1"} if status >= 400 else {}
    return {"ResponseMetadata": {"HTTPStatusCode": status, "RetryAttempts": 0, "HTTPHeaders": headers}}


def _build_error(code, status):
    return ClientError({"Error": {"Code": code}} | _build_reply(status), "simulated")
