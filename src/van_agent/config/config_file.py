"""The dotenv file: where it is by default, and its lines. What dotenv would misread in silence is refused."""

import io
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from van_agent.domain.events import ConfigurationError, Message
from van_agent.messages import settings as text
from van_agent.messages.common import describe_error

DEFAULT_FILE_NAME = "van-agent.env"
PATH_SUFFIXES = ("_DIR", "_EXE", "_INI", "_CA_BUNDLE")
MAX_FILE_BYTES = 256 * 1024
JOINED_VARIABLE = re.compile(r"(VAN_(?:AGENT|S3)|AWS)_[A-Z0-9_]+(?=\s*=)", re.IGNORECASE)
_SCRIPT_LINE = re.compile(r"^[ \t]*(?:@?[ \t]*(setx?)[ \t]+[^=\s]|(\$env:))", re.IGNORECASE | re.MULTILINE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
_QUOTED_NETWORK_PATH = re.compile(r"""[^=]*=\s*["']\\\\[^\\]""")
_UNDECODABLE = re.compile(r"[\ufffd\ud800-\udfff]")
_UNQUOTED_VALUE_WITH_COMMENT = re.compile(r"""[^=]*=[ \t]*([^"'\s].*?\s#(.*))""")


@dataclass
class ConfigFile:
    """No message repeats a line of the file, since it may hold a secret."""

    values: dict[str, str] = field(default_factory=dict)
    line_numbers: dict[str, int] = field(default_factory=dict)
    errors: list[ConfigurationError] = field(default_factory=list)
    # The variables on the lines that have an error.
    rejected_names: set[str] = field(default_factory=set)


def find_launcher() -> Path | None:
    """The executable that started this process. `python -m van_agent` has none."""
    # The launcher that pip makes on Windows drops its own ".exe" from argv.
    candidates = [sys.executable] if getattr(sys, "frozen", False) else [f"{sys.argv[0]}.exe", sys.argv[0]]
    paths = (Path(os.path.abspath(candidate)) for candidate in candidates)
    return next((path for path in paths if path.is_file() and path.suffix != ".py"), None)


def get_default_path() -> Path | None:
    launcher = find_launcher()
    return launcher.with_name(DEFAULT_FILE_NAME) if launcher else None


def format_line(name: str, value: str) -> str:
    """The plainest line that reads back as `value`. Raise ConfigurationError if none does."""
    escaped_value = re.sub(r"[\\']", r"\\\g<0>", value)
    for line in (f"{name}={value}", f"{name}='{value}'", f"{name}='{escaped_value}'"):
        binding = next(parse_stream(io.StringIO(line)))
        if (binding.value or "").strip() == value and not _find_line_error(binding, name, {}):
            return line
    raise ConfigurationError(text.UNSAVABLE_VALUE.fill_template(name=name))


def parse_config_file(path: Path) -> ConfigFile:
    """Raise ConfigurationError if the file as a whole is unusable."""
    config = ConfigFile()
    # The parser is used directly, because `dotenv_values` skips bad lines and expands `${...}` inside values.
    for binding in parse_stream(io.StringIO(_read_text(path), newline=None)):
        name, value, original = (binding.key or "").upper(), (binding.value or "").strip(), binding.original.string
        line_number = binding.original.line + original[: len(original) - len(original.lstrip())].count("\n")
        if message := _find_line_error(binding, name, config.values):
            located_text = text.LOCATION.format(path=path, line_number=line_number, text=message.text)
            config.errors.append(ConfigurationError(Message(located_text, message.hint)))
            config.rejected_names |= {name, *(match[0].upper() for match in JOINED_VARIABLE.finditer(original))}
        elif name:
            config.line_numbers[name] = line_number
            if value:
                config.values[name] = value
    return config


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as source:
            data = source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigurationError(text.FILE_UNREADABLE.fill_template(cause=describe_error(error).text)) from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigurationError(text.FILE_TOO_LARGE.fill_template(path=path, limit=MAX_FILE_BYTES // 1024))
    content = data.decode("utf-8-sig", "replace")
    # Before the encoding, because a script is usually saved in a legacy code page.
    if script_line := _SCRIPT_LINE.search(content):
        raise ConfigurationError(
            text.SCRIPT_AS_CONFIG.fill_template(path=path, keyword=script_line[1] or script_line[2])
        )
    # UTF-16 has a NUL in every line. A legacy code page is an error only where it changes a value.
    if re.search(r"^[^#\n]*\0", content, re.MULTILINE):
        raise ConfigurationError(text.FILE_NOT_UTF8.fill_template(path=path))
    return content


def _find_line_error(binding: Binding, name: str, earlier_values: dict[str, str]) -> Message | None:
    line, value = binding.original.string.strip(), binding.value or ""
    if JOINED_VARIABLE.search(line.partition("=")[2] if binding.error else value):
        return text.JOINED_LINE
    if _UNDECODABLE.search(name + value):
        return text.VALUE_NOT_UTF8.fill_template(name=name if JOINED_VARIABLE.match(f"{name}=") else text.THE_LINE)
    if binding.error or (name and binding.value is None):
        return text.MALFORMED_LINE
    if not name.startswith("VAN_"):
        return None
    if _CONTROL_CHARACTER.search(value.strip(" \t")) or _QUOTED_NETWORK_PATH.match(line):
        return text.ESCAPED_PATH.fill_template(name=name)
    if name.endswith((*PATH_SUFFIXES, "_PROFILE")) and _may_have_hash_in_path(name, value, line):
        return text.HASH_IN_PATH.fill_template(name=name)
    if value.strip() and earlier_values.get(name, value.strip()) != value.strip():
        return text.REDEFINED.fill_template(name=name)
    return None


def _may_have_hash_in_path(name: str, value: str, line: str) -> bool:
    """False only if what follows ` #` reads as a comment: a space and then words, with no path separator."""
    if not (match := _UNQUOTED_VALUE_WITH_COMMENT.match(line)):
        return False
    # The agent would create the shortened path, where any other would be reported as missing.
    if name.endswith(("LEDGER_DIR", "RECEIVED_DIR")) and not os.path.isdir(value):
        return True
    return not re.fullmatch(r"(\s+[^\d\s\\/][^\\/]*)?", match[2]) or os.path.exists(match[1])
