"""The current time, and the timestamp formats of the contract and of the client."""

import itertools
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

STAMP_FORMAT = "%Y%m%dT%H%M%SZ"
LOCAL_STAMP_FORMAT = "%Y%m%d%H%M%S"


class Deadline:
    """On the monotonic clock."""

    def __init__(self, timeout_seconds: float) -> None:
        self._expires_at = time.monotonic() + timeout_seconds

    def has_expired(self) -> bool:
        return time.monotonic() >= self._expires_at


def get_now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def convert_to_local(timestamp: datetime) -> datetime:
    return timestamp.astimezone()


def format_iso(timestamp: datetime) -> str:
    return timestamp.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def format_stamp(timestamp: datetime) -> str:
    return timestamp.astimezone(UTC).strftime(STAMP_FORMAT)


def parse_stamp(stamp: str) -> datetime:
    return datetime.fromisoformat(stamp)


def format_local_stamp(timestamp: datetime) -> str:
    return convert_to_local(timestamp).strftime(LOCAL_STAMP_FORMAT)


def parse_local_stamp(stamp: str) -> datetime | None:
    """Return None if `stamp` is not a valid 14-digit local time."""
    try:
        return datetime.strptime(stamp, LOCAL_STAMP_FORMAT).astimezone(UTC)
    except ValueError, OverflowError, OSError:
        return None


def get_earliest_local_stamp(start: datetime, end: datetime) -> str:
    """A lower bound for stamps written from `start` to `end`, even if the clock or the UTC offset stepped back."""
    zones = convert_to_local(start).tzinfo, convert_to_local(end).tzinfo
    return min(min(start, end).astimezone(zone).strftime(LOCAL_STAMP_FORMAT) for zone in zones)


def iterate_seconds(start: datetime) -> Iterator[datetime]:
    return (start + timedelta(seconds=offset) for offset in itertools.count())
