"""Object operations, with no cache. Nothing overwrites other bytes, and only a move's verified source is deleted."""

import base64
import contextlib
import functools
import hashlib
import io
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from botocore.exceptions import ClientError

from van_agent.bucket import client as policy
from van_agent.bucket.client import TRUNCATED_BODY_ERRORS, require_fields, suppress_not_found, translate_errors
from van_agent.domain.events import CorruptRecordError, PreconditionFailedError, StorageError
from van_agent.domain.record import MAX_RECORD_BYTES
from van_agent.domain.storage import Action, ObjectMetadata
from van_agent.messages import storage as text
from van_agent.system import files

if TYPE_CHECKING:
    from botocore.response import StreamingBody
    from types_boto3_s3 import S3Client

BODY_TIMEOUT_SECONDS = 30
MIN_BYTES_PER_SECOND = 100_000
MAX_PAGE_SIZE = 1000
_ARRIVAL_ID_FIELD = "chegada"


class Store:
    """Every method raises StorageError."""

    def __init__(self, create_client: Callable[[], S3Client], bucket: str) -> None:
        self._create_client, self._bucket = functools.cache(create_client), bucket
        self._creation_lock = threading.Lock()

    def prepare_client(self) -> None:
        """Load boto3 now, while there is time to spare. The first request reports any failure."""
        with contextlib.suppress(StorageError):
            _ = self._client

    @property
    def _client(self) -> S3Client:
        with self._creation_lock:
            return self._create_client()

    def list_objects(
        self, prefix: str, *, start_after: str = "", page_size: int = MAX_PAGE_SIZE
    ) -> Iterator[ObjectMetadata]:
        """In key order."""
        request: dict[str, Any] = {"StartAfter": start_after} if start_after else {}
        paginator = self._client.get_paginator("list_objects_v2")
        with translate_errors(Action.LIST, prefix):
            for page in paginator.paginate(
                Bucket=self._bucket, Prefix=prefix, PaginationConfig={"PageSize": page_size}, **request
            ):
                require_fields(page, "Name", *(["NextContinuationToken"] if page.get("IsTruncated") else []))
                for item in page.get("Contents", []):
                    require_fields(item, "Key", "ETag", "Size", "LastModified")
                    yield ObjectMetadata(item["Key"], item["ETag"], item["Size"], item["LastModified"])

    def find_listed_object(self, key: str) -> ObjectMetadata | None:
        """Like `head_object`, with the modification time at the precision of a listing."""
        first = next(self.list_objects(key, page_size=1), None)
        return first if first and first.key == key else None

    def head_object(self, key: str) -> ObjectMetadata | None:
        with translate_errors(Action.HEAD, key):
            try:
                return _parse_metadata(key, self._client.head_object(Bucket=self._bucket, Key=key))
            except ClientError as error:
                # The response has no body. Without S3's headers, only a listing shows that a 404 is the bucket's.
                response = error.response["ResponseMetadata"]
                is_from_s3 = policy.has_s3_header(response.get("HTTPHeaders", {}))
                if response["HTTPStatusCode"] != 404 or (not is_from_s3 and self.find_listed_object(key)):
                    raise
        return None

    def read_object(self, key: str) -> tuple[ObjectMetadata, bytes] | None:
        """Raise CorruptRecordError, without loading it, for an object over MAX_RECORD_BYTES."""
        buffer = io.BytesIO()
        if not (metadata := self.download_object(key, buffer, max_bytes=MAX_RECORD_BYTES)):
            return None
        if not metadata.sha256:
            raise CorruptRecordError(text.CORRUPT_OBJECT.fill_template(key=key))
        return metadata, buffer.getvalue()

    def download_object(
        self, key: str, target: BinaryIO | None = None, *, max_bytes: int | None = None
    ) -> ObjectMetadata | None:
        """Hash an object while streaming it to `target`. One over `max_bytes` is not read, and has no `sha256`."""
        attempt_count = 0
        with suppress_not_found(), translate_errors(Action.GET, key):
            while True:
                with policy.previous_attempt_count.set(attempt_count):
                    response = self._client.get_object(Bucket=self._bucket, Key=key)
                attempt_count += 1 + response["ResponseMetadata"]["RetryAttempts"]
                # `with response["Body"]` would return the raw stream, which skips the length and checksum checks.
                with contextlib.closing(response["Body"]) as body:
                    metadata = _parse_metadata(key, response)
                    if max_bytes is not None and metadata.size > max_bytes:
                        return metadata
                    try:
                        return metadata._replace(sha256=_copy_body(body, metadata.size, target))
                    except TRUNCATED_BODY_ERRORS:  # botocore does not retry a body.
                        if attempt_count >= policy.MAX_ATTEMPTS:
                            raise
                time.sleep(policy.compute_backoff_seconds(attempt_count))
        return None

    def has_content(self, metadata: ObjectMetadata, *, etag: str | None, sha256: str | None) -> bool:
        """Under KMS or multipart, equal bytes may differ in ETag, so a mismatch needs a download."""
        if metadata.etag == etag or not sha256:
            return metadata.etag == etag
        current = self.download_object(metadata.key)
        return current is not None and (current.etag, current.sha256) == (metadata.etag, sha256)

    def put_object(self, key: str, data: bytes, *, replaced_etag: str | None = None) -> None:
        """Create `key`, or replace the version `replaced_etag`. Raise PreconditionFailedError otherwise."""
        condition = {"IfMatch": replaced_etag} if replaced_etag else {"IfNoneMatch": "*"}
        self._send_put(key, data, hashlib.md5(data, usedforsecurity=False).digest(), condition)

    def upload_file(self, key: str, path: Path, digest: files.Digest, *, arrival_id: str | None = None) -> None:
        """Create `key`. Raise PreconditionFailedError if it exists."""
        is_small = digest.size <= files.CHUNK_SIZE
        # A server may answer 412 by closing the connection while a large body is still being sent.
        if not is_small and self.head_object(key):
            raise PreconditionFailedError(text.KEY_TAKEN.fill_template(key=key))
        options = {"IfNoneMatch": "*", "Metadata": {_ARRIVAL_ID_FIELD: arrival_id} if arrival_id else {}}
        with files.open_for_read(path) as source:
            # Bytes leave in one packet with the headers; a file object is streamed after them.
            self._send_put(key, source.read(digest.size) if is_small else source, digest.md5, options)

    def move_object(self, source: ObjectMetadata, target_keys: Iterable[str]) -> str:
        """Copy to the first of `target_keys` that is free or has the same bytes, verify, and delete `source`.

        Servers differ in the conditions that they honour on copy and delete, so each is also checked beforehand.
        """
        target_key = next(key for key in target_keys if self._ensure_copy(source, key))
        if (current := self.head_object(source.key)) and current.etag == source.etag:
            self._send_delete(source.key, source.etag)
        return target_key

    def check_put_permission(self, key: str) -> bool:
        """Put with a wrong Content-MD5. Return False unless the server refused it for that: it may have stored it."""
        try:
            self._send_put(key, b"\n", bytes(16), {"IfNoneMatch": "*"})
        except StorageError as error:
            if error.status not in (400, 412) or not error.code:
                raise
            return error.code == "BadDigest"
        return False

    def check_delete_permission(self, key: str) -> None:
        """Do nothing if `key` exists, since some servers ignore If-Match. Without it, AWS leaves a delete marker."""
        if not self.head_object(key):
            self._send_delete(key, f'"{"0" * 32}"')

    def _send_delete(self, key: str, etag: str) -> None:
        with contextlib.suppress(PreconditionFailedError), suppress_not_found(), translate_errors(Action.DELETE, key):
            response = self._client.delete_object(Bucket=self._bucket, Key=key, IfMatch=etag)
            if response["ResponseMetadata"]["HTTPStatusCode"] != 204 and self.head_object(key):
                raise StorageError(text.describe_failure(Action.DELETE, key, text.FOREIGN_RESPONSE))

    def _ensure_copy(self, source: ObjectMetadata, key: str) -> bool:
        """Return False if `key` holds other bytes."""
        if not (target := self.head_object(key)):
            # Another machine may be making the same move.
            with contextlib.suppress(PreconditionFailedError), suppress_not_found(), translate_errors(Action.COPY, key):
                response = self._client.copy_object(
                    Bucket=self._bucket,
                    Key=key,
                    CopySource={"Bucket": self._bucket, "Key": source.key},
                    CopySourceIfMatch=source.etag,
                    IfNoneMatch="*",
                )
                if response.get("CopyObjectResult", {}).get("ETag") == source.etag:
                    return True
            if not (target := self.head_object(key)):
                raise StorageError(text.COPY_UNCONFIRMED.fill_template(source=source.key, target=key))
        if target.etag == source.etag or target.size != source.size:
            return target.etag == source.etag
        if not (sha256 := source.sha256):
            if not (current := self.download_object(source.key)) or current.etag != source.etag:
                raise StorageError(text.CHANGED_DURING_REQUEST.fill_template(key=source.key))
            sha256 = current.sha256
        return self.has_content(target, etag=None, sha256=sha256)

    def _send_put(self, key: str, body: bytes | BinaryIO, md5: bytes, options: Mapping[str, Any]) -> None:
        with translate_errors(Action.PUT, key):
            content_md5 = base64.b64encode(md5).decode()
            response = self._client.put_object(
                Bucket=self._bucket, Key=key, Body=body, ContentMD5=content_md5, **options
            )
            require_fields(response, "ETag")


def _parse_metadata(key: str, response: Mapping[str, Any]) -> ObjectMetadata:
    require_fields(response, "ETag", "ContentLength", "LastModified")
    # MinIO changes the case of user metadata names.
    fields = {name.lower(): value for name, value in response.get("Metadata", {}).items()}
    size, modified = response["ContentLength"], response["LastModified"]
    return ObjectMetadata(key, response["ETag"], size, modified, arrival_id=fields.get(_ARRIVAL_ID_FIELD))


def _copy_body(body: StreamingBody, size: int, target: BinaryIO | None) -> str:
    """Return the SHA-256 of `body`. Past the deadline its socket is shut down, which reads as a truncation."""

    def abort_download() -> None:
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # The download has just ended.
            body.__enter__().shutdown()  # type: ignore[attr-defined]

    if target:
        target.seek(0)
        target.truncate()
    digest = hashlib.sha256()
    # The socket timeout covers only silence, not a server that sends one byte at a time.
    timer = threading.Timer(BODY_TIMEOUT_SECONDS + size / MIN_BYTES_PER_SECOND, abort_download)
    timer.start()
    try:
        for chunk in body.iter_chunks(files.CHUNK_SIZE):
            digest.update(chunk)
            if target:
                target.write(chunk)
    finally:
        timer.cancel()
    return digest.hexdigest()
