"""One line of the client's fixed-width transfer log, and the classes of its result codes."""

import codecs
import enum
import re
from typing import NamedTuple

from van_agent.domain import names

ALREADY_RECEIVED = 413
ENCODING = "cp1252"
PROFILE_FIELD = slice(18, 48)
_STAMP_FIELD, _OPERATION_FIELD = slice(0, 14), slice(14, 18)
_RESULT_FIELD, _SIZE_FIELD, _FILE_FIELD = slice(80, 86), slice(86, 98), slice(98, 354)
# A line has 482 characters. This bound keeps an outbox entry with 200 corrupt lines under MAX_RECORD_BYTES.
_MAX_LINE_LENGTH = 700
_UNDECODABLE = re.compile("[?\ufffd\x00-\x1f]")


class CodeClass(enum.Enum):
    SUCCESS = enum.auto()
    IDENTITY = enum.auto()
    REFUSAL = enum.auto()
    DUPLICATE = enum.auto()
    CONNECTION = enum.auto()
    OTHER = enum.auto()


_CODES_BY_CLASS = (
    (CodeClass.SUCCESS, (0,)),
    (CodeClass.IDENTITY, (503, 504, 20853, 20854, 20855)),
    (CodeClass.REFUSAL, (*range(401, 407), 410, 411, 412, 499, *range(1100, 1105))),
    (CodeClass.DUPLICATE, (ALREADY_RECEIVED,)),
    (CodeClass.CONNECTION, (501, 502, *range(505, 511), 599)),
    (CodeClass.CONNECTION, range(10000, 11000)),
    (CodeClass.CONNECTION, range(18000, 21000)),
)


def classify_code(code: int | None) -> CodeClass:
    matches = (code_class for code_class, codes in _CODES_BY_CLASS if code is not None and code in codes)
    return next(matches, CodeClass.OTHER)


def is_file_level(code: int | None) -> bool:
    """A response about one file, which shows that the connection itself worked."""
    return classify_code(code) in (CodeClass.REFUSAL, CodeClass.DUPLICATE)


def is_rejection(code: int | None) -> bool:
    """Whether a send that ended with `code` provably left nothing with the bank."""
    return classify_code(code) in (CodeClass.REFUSAL, CodeClass.IDENTITY)


class Operation(enum.IntEnum):
    INBOUND_CONNECTION_START = 0
    INBOUND_CONNECTION_END = 1
    CONNECTION_START = 2
    CONNECTION_END = 3
    SEND_START = 4
    SEND_END = 5
    RECEIVE_START = 6
    RECEIVE_END = 7


def normalize_name(name: str) -> str:
    """`name` as the log would encode it, case-folded for comparison."""
    return names.fold_case(name if name.isascii() else name.encode(ENCODING, "replace").decode(ENCODING))


class LogLine(NamedTuple):
    raw: str
    stamp: str
    operation: int | None
    profile: str
    result: int | None
    size: int | None
    file_name: str
    # The path filled its field, or the line stopped inside it, so `file_name` may have lost its end.
    is_truncated: bool

    @property
    def path(self) -> str:
        return self.raw[_FILE_FIELD].strip(" ")

    @property
    def is_connection(self) -> bool:
        return self.operation is not None and self.operation <= Operation.CONNECTION_END

    @property
    def is_send(self) -> bool:
        return self.operation in (Operation.SEND_START, Operation.SEND_END)

    @property
    def is_receive(self) -> bool:
        return self.operation in (Operation.RECEIVE_START, Operation.RECEIVE_END)

    @property
    def is_failed_reception(self) -> bool:
        return self.operation == Operation.RECEIVE_END and bool(self.result)

    @property
    def is_short(self) -> bool:
        """It may have lost only its padding, or part of its path."""
        return len(self.raw) < _FILE_FIELD.stop

    @property
    def is_parseable(self) -> bool:
        return bool(self.file_name) and not self.is_truncated and not _UNDECODABLE.search(self.file_name)

    @property
    def normalized_names(self) -> set[str]:
        """The names that this line is about. A file that is still arriving carries the client's stamp."""
        if self.operation == Operation.RECEIVE_START:
            return names.get_original_names(self.file_name)
        return {names.fold_case(self.file_name)}

    def is_successful(self, operation: Operation) -> bool:
        return self.operation == operation and self.result == 0

    def matches_name(self, name: str) -> bool:
        return normalize_name(name) in self.normalized_names

    def may_match_name(self, name: str) -> bool:
        """True unless the line clearly names another file. The log's encoding of accents is not documented."""
        return self.matches_name(name) or not self.is_parseable or not (name.isascii() or self.file_name.isascii())


def decode_line(data: bytes) -> LogLine:
    # One byte is one character in cp1252, so the field offsets survive the decoding.
    text = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n").decode(ENCODING, "replace")
    return parse_line(text, is_terminated=data.endswith(b"\n"))


def parse_line(text: str, *, is_terminated: bool = True) -> LogLine:
    """Never raises: a field that a short or malformed line lacks is empty or None."""
    path = text[_FILE_FIELD]
    return LogLine(
        raw=text[:_MAX_LINE_LENGTH],
        stamp=text[_STAMP_FIELD] if _parse_number(text, _STAMP_FIELD) is not None else "",
        operation=_parse_number(text, _OPERATION_FIELD),
        profile=text[PROFILE_FIELD].strip(" "),
        result=_parse_number(text, _RESULT_FIELD),
        size=_parse_number(text, _SIZE_FIELD),
        file_name=path.rstrip(" ").replace("/", "\\").rpartition("\\")[2],
        # One space may be part of the path; two are padding.
        is_truncated=not path.endswith("  ") and (len(text) >= _FILE_FIELD.stop or not is_terminated),
    )


def _parse_number(text: str, field: slice) -> int | None:
    digits = text[field]
    return int(digits) if len(text) >= field.stop and digits.isascii() and digits.isdigit() else None
