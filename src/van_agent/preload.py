"""Loads all the code that a cycle can need, so that it still ends well if an upgrade replaces the program's files."""

import codecs
import contextlib
import functools
import locale
import sys

_CODECS = ("ascii", "cp1252", "idna", "latin-1", "unicode_escape", "utf-8-sig")
# The libraries import these for features that the agent does not use. They would slow every idle cycle.
_UNUSED_PREFIXES = (
    *("_colorize", "asyncio", "concurrent.futures.interpreter", "concurrent.futures.process", "multiprocessing"),
    *("boto3.docs", "boto3.resources", "boto3.s3.transfer", "botocore.docs", "s3transfer", "cryptography"),
    *("dotenv", "importlib.metadata", "pydantic.dataclasses", "pygments", "markdown_it"),
    # Only `extrato` uses it, from a module that the terminal imports too.
    "jinja2",
    # Already loaded as far as they are needed: the settings are validated, and the console is open.
    *("pydantic_settings", "van_agent.output.terminal"),
)


@functools.cache
def load_deferred_code() -> None:
    for encoding in (*_CODECS, locale.getencoding()):
        codecs.lookup(encoding)
    # `datetime.strptime` imports it from C, so it is not among the lazy imports.
    _import_name("_strptime")
    _run_lazy_imports()
    if cells := sys.modules.get("rich.cells"):
        # rich loads its table of widths at the first wide character, and its legacy renderer at the first write.
        cells.cell_len("\uff11")
        _import_name("rich._windows_renderer")
        _run_lazy_imports()


def _run_lazy_imports() -> None:
    """Those that are pending, and those that they add. One that is not known to be unused is always run."""
    seen_names: set[str] = set()
    # Python 3.14 has no lazy imports.
    lazy_names: set[str] = getattr(sys, "lazy_modules", set())
    while names := lazy_names - seen_names:
        seen_names |= names
        for name in sorted(names):
            if not name.startswith(_UNUSED_PREFIXES):
                _import_name(name)


def _import_name(name: str) -> None:
    """`name` is a module, or an attribute of one."""
    parent, _, child = name.rpartition(".")
    # Libraries also name optional packages, and the modules of other platforms.
    with contextlib.suppress(ImportError):
        __import__(parent or child, fromlist=[child] if parent else [])
