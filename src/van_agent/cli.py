"""The command: parses the arguments, runs a mode, and ends with its exit code and never a traceback."""

__lazy_modules__ = ["van_agent.bootstrap", "van_agent.modes", "van_agent.output.terminal"]

import contextlib
import gc
import io
import os
import re
import signal
import sys
import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import click

from van_agent import __version__
from van_agent.bootstrap import run_mode
from van_agent.cycle.reporter import EXIT_RUNTIME_ERROR, EXIT_SUCCESS, Output, Reporter
from van_agent.domain.events import ConfigurationError, Message
from van_agent.domain.incidents import Resolution
from van_agent.domain.request import Request
from van_agent.messages import usage as text
from van_agent.messages.common import RETRY_HINT, Subject
from van_agent.modes import MODES, Mode
from van_agent.output.console import JsonDocument, PlainConsole
from van_agent.output.terminal import TerminalConsole
from van_agent.system import clock

_VALUE_OPTIONS = ("modo", "config", "arquivo", "motivo", "resultado", "de", "ate", "destino")
_FLAGS = ("todos", "json", "version")
# With two dashes, even a mistyped option. A word processor turns those into one long dash.
_OPTION = re.compile(rf"--(\w|$)|/\?$|[-\u2010-\u2015]+({'|'.join((*_VALUE_OPTIONS, *_FLAGS))}|help|h)(=|$)")
_MAX_VALUE_LENGTH = 2000
_DATE_FORMATS = ("%d/%m/%Y", "%d/%m/%y", "%Y/%m/%d")
# Windows cannot convert a local time outside these years.
_YEARS = range(1971, 3000)


def main() -> None:
    # Start-up makes many long-lived objects and no garbage. `bootstrap` turns the collector back on.
    gc.disable()
    # Each mode uses a fraction of the agent and of its libraries: `ensaio`, for one, never loads boto3.
    if sys.version_info >= (3, 15):  # noqa: UP036 (the tests under Wine run 3.14)
        sys.set_lazy_imports("all")
    # pydantic would search every installed package for plugins, which could also observe the secrets.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    for signal_name in ("SIGTERM", "SIGBREAK"):
        if hasattr(signal, signal_name):
            signal.signal(getattr(signal, signal_name), signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A legacy code page would otherwise raise on a file name that it cannot encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    exit_code = run_command(sys.argv[1:])
    with contextlib.suppress(OSError, AttributeError):
        sys.stdout.flush()
    # Everything is closed. Finalization would only cost time, and turn a closed output into exit code 120.
    os._exit(exit_code)


def run_command(arguments: Sequence[str]) -> int:
    """Return the exit code."""
    try:
        return int(_command.main(list(arguments), "van-agent", standalone_mode=False, windows_expand_args=False))
    except click.NoSuchOption as error:
        message = text.UNKNOWN_OPTION.fill_template(option=error.option_name)
    except click.BadOptionUsage as error:
        message = text.BAD_OPTION_USAGE.fill_template(option=error.option_name)
    except ConfigurationError as error:
        message = Message(str(error), error.hint)
    except click.Abort:  # A second Ctrl+C, while the first was being reported.
        return EXIT_RUNTIME_ERROR
    report = _create_report(None, as_json=not {"--json", "-json"}.isdisjoint(map(_normalize_word, arguments)))
    report.emit_error(Subject.COMMAND, ConfigurationError(message))
    return report.close_report()


def _normalize_word(word: str) -> str:
    """Lower case, without accents."""
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", word.strip())).lower()


def _declare_option(name: str, **attributes: Any) -> click.Option:
    """One dash works too, as with the Go agent. Repeated values are collected, so that they can be refused."""
    return click.Option([name, f"--{name}", f"-{name}"], **(attributes or {"multiple": True}))


@click.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "token_normalize_func": _normalize_word},
    params=[
        *map(_declare_option, _VALUE_OPTIONS),
        *(_declare_option(name, is_flag=True) for name in _FLAGS),
        click.Option(["help", "--help", "-help", "-h"], is_flag=True),
    ],
)
@click.pass_context
def _command(context: click.Context, /, **options: Any) -> int:
    # click takes whatever follows an option as its value: `--motivo --help` would be a decision with a reason.
    for option in _VALUE_OPTIONS:
        for value in options[option]:
            if _OPTION.match(_normalize_word(value)):
                raise ConfigurationError(text.OPTION_AS_VALUE.fill_template(option=option, value=value))
    arguments = list(context.args)
    if arguments and (not options["modo"] or _normalize_word(arguments[0]) in MODES):
        options["modo"] += (arguments.pop(0),)
    options["modo"] = tuple(map(_normalize_word, options["modo"]))
    if options["help"] or options["version"]:
        with contextlib.suppress(OSError):
            click.echo(text.format_help(_get_value(options, "modo")) if options["help"] else f"van-agent {__version__}")
        return EXIT_SUCCESS
    mode = _select_mode(options, arguments)
    request = _build_request(mode, options)
    report = _create_report(mode, as_json=request.as_json)
    with report.isolate_process_errors(mode.name):
        run_mode(mode, request, report)
    return report.close_report()


def _create_report(mode: Mode | None, *, as_json: bool) -> Reporter:
    output: Output
    if as_json:
        output = JsonDocument(mode.name if mode else None)
    else:
        output = TerminalConsole() if sys.stdout and sys.stdout.isatty() else PlainConsole()
    return Reporter(output, retry_hint=RETRY_HINT if mode and mode.is_cycle else "")


def _select_mode(options: dict[str, Any], extra_arguments: Sequence[str]) -> Mode:
    if len(set(options["modo"])) > 1:
        raise ConfigurationError(text.SEVERAL_MODES.fill_template(modes=", ".join(options["modo"])))
    name = _get_value(options, "modo")
    if name not in MODES:
        template = text.UNKNOWN_MODE if name else text.MISSING_MODE
        raise ConfigurationError(template.fill_template(mode=name, modes=", ".join(MODES)))
    if extra_arguments:
        raise ConfigurationError(text.EXTRA_ARGUMENT.fill_template(argument=extra_arguments[0], mode=name))
    mode = MODES[name]
    # `transmissao --arquivo X` must never pass for "send only X".
    for option in options:
        owners = [other.name for other in MODES.values() if option in other.options]
        if options[option] and owners and name not in owners:
            raise ConfigurationError(
                text.FOREIGN_OPTION.fill_template(option=option, modes=", ".join(owners), mode=name)
            )
    if options["todos"] and options["arquivo"]:
        raise ConfigurationError(text.ALL_WITH_NAMES.fill_template(mode=name))
    for option in mode.required_options:
        if not (options[option] or (option == "arquivo" and options["todos"])):
            raise ConfigurationError(text.MISSING_OPTION.fill_template(option=option, mode=name))
    return mode


def _build_request(mode: Mode, options: dict[str, Any]) -> Request:
    config, destination, reason = (_get_value(options, option) for option in ("config", "destino", "motivo"))
    if re.fullmatch(r"\W*texto\W*", reason, re.IGNORECASE):
        raise ConfigurationError(text.PLACEHOLDER_AS_REASON)
    request = Request(
        mode.name,
        config_path=Path(config) if config else None,
        as_json=options["json"],
        # Only a decision, which always has a reason, takes several names.
        names=_get_values(options, "arquivo", is_repeatable="motivo" in mode.options),
        reason=reason,
        resolution=_parse_resolution(options),
        destination=Path(destination) if destination else None,
    )
    if "de" not in mode.options:
        return request
    if destination and Path(destination).suffix.lower() not in (".csv", ".html"):
        raise ConfigurationError(text.BAD_STATEMENT_FILE.fill_template(value=destination))
    start_date, end_date = _parse_date(options, "de"), _parse_date(options, "ate")
    if start_date > end_date:
        raise ConfigurationError(text.REVERSED_PERIOD.fill_template(start=start_date, end=end_date))
    return request._replace(start_date=start_date, end_date=end_date)


def _get_values(options: dict[str, Any], option: str, *, is_repeatable: bool = False) -> list[str]:
    values: list[str] = list(dict.fromkeys(options[option]))
    if not all(map(str.strip, values)) or (len(values) > 1 and not is_repeatable):
        raise ConfigurationError(text.NEEDS_ONE_VALUE.fill_template(option=option))
    if any(len(value) > _MAX_VALUE_LENGTH for value in values):
        raise ConfigurationError(text.VALUE_TOO_LONG.fill_template(option=option, limit=_MAX_VALUE_LENGTH))
    # Names and reasons go into keys and records, which cannot hold an undecodable byte.
    return [value.encode(errors="replace").decode() for value in values] if option in ("arquivo", "motivo") else values


def _get_value(options: dict[str, Any], option: str) -> str:
    """Empty if `option` is absent."""
    return next(iter(_get_values(options, option)), "").strip()


def _parse_resolution(options: dict[str, Any]) -> Resolution:
    value = _get_value(options, "resultado") or Resolution.ACKNOWLEDGED
    try:
        resolution = Resolution(re.sub(r"[ _]", "-", _normalize_word(value)))
    except ValueError:
        raise ConfigurationError(text.BAD_RESULT.fill_template(value=value)) from None
    if options["todos"] and resolution is not Resolution.ACKNOWLEDGED:
        raise ConfigurationError(text.ALL_WITH_RESULT)
    return resolution


def _parse_date(options: dict[str, Any], option: str) -> date:
    value = _get_value(options, option) or "hoje"
    if (days_ago := {"hoje": 0, "ontem": 1}.get(_normalize_word(value))) is not None:
        return clock.convert_to_local(clock.get_now()).date() - timedelta(days_ago)
    for date_format in _DATE_FORMATS:
        with contextlib.suppress(ValueError):
            if (parsed := date.strptime(re.sub(r"[-.]", "/", value), date_format)).year in _YEARS:
                return parsed
    raise ConfigurationError(text.BAD_DATE.fill_template(option=option, value=value))
