"""Rules about file names, which are untrusted and, on Windows, case-insensitive."""

import enum
import hashlib
import re
from collections.abc import Iterator
from datetime import date, datetime, time

from van_agent.system import clock

MAX_NAME_BYTES = 200
# The limit of a directory entry, and of one segment of a MinIO key.
MAX_SEGMENT_BYTES = 255

_FORBIDDEN_ON_WINDOWS = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]\Z')
_DEVICE_NAME = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\..*)?", re.IGNORECASE)
_CLIENT_STAMP = re.compile(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)\d*", re.ASCII)
_AGENT_SUFFIX = re.compile(r"\.(duplicado|recebido)-\d{8}T\d{6}Z\Z")


class NameDefect(enum.Enum):
    """Why a queued key cannot have an envelope."""

    IN_SUBDIRECTORY = enum.auto()
    TOO_LONG = enum.auto()
    INVALID_ON_WINDOWS = enum.auto()
    MISCLASSIFIED_BY_BACKEND = enum.auto()


def find_name_defect(name: str) -> NameDefect | None:
    if "/" in name:
        return NameDefect.IN_SUBDIRECTORY
    if len(name.encode()) > MAX_NAME_BYTES:
        return NameDefect.TOO_LONG
    if _FORBIDDEN_ON_WINDOWS.search(name) or _DEVICE_NAME.fullmatch(name):
        return NameDefect.INVALID_ON_WINDOWS
    if name.startswith("recepcao-") or ".duplicado-" in f"{name}.json":
        return NameDefect.MISCLASSIFIED_BY_BACKEND
    return None


def fold_case(name: str) -> str:
    return name.lower()


def hash_text(text: str) -> str:
    """A file name that is safe for any `text`."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def truncate_name(name: str, max_bytes: int) -> str:
    """At most `max_bytes` of UTF-8, never splitting a character."""
    return name.encode()[:max_bytes].decode(errors="ignore")


def append_suffix(name: str, suffix: str) -> str:
    """Truncate `name` if the result would not fit in a segment."""
    return truncate_name(name, MAX_SEGMENT_BYTES - len(suffix)) + suffix


def generate_stamped_names(name: str, label: str, start: datetime) -> Iterator[str]:
    return (append_suffix(name, f".{label}-{clock.format_stamp(second)}") for second in clock.iterate_seconds(start))


def strip_agent_suffix(name: str) -> str:
    """The inverse of `generate_stamped_names`."""
    return _AGENT_SUFFIX.sub("", name)


def strip_client_stamp(entry_name: str) -> str:
    """Remove the dot and 14 or more digits that the client appends, if they start with a valid date and time."""
    name, _, suffix = entry_name.rpartition(".")
    if not (name and (stamp := _CLIENT_STAMP.fullmatch(suffix))):
        return entry_name
    year, month, day, hour, minute, second = map(int, stamp.groups())
    try:
        date(year, month, day), time(hour, minute, second)
    except ValueError:
        return entry_name
    return name


def get_original_names(entry_name: str) -> set[str]:
    """The case-folded names of which `entry_name` may be a copy: itself, and itself without the client's stamp."""
    return {fold_case(entry_name), strip_client_stamp(fold_case(entry_name))}
