"""`agendamento`: writes the Task Scheduler definitions. They hold paths only, never a setting."""

import codecs
import math
import os
import re
import sys
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

from van_agent.config.config_file import find_launcher
from van_agent.domain.events import ConfigurationError, Message, Severity
from van_agent.messages import preflight as text
from van_agent.services import Services
from van_agent.system import clock, files

_NAMESPACE = "http://schemas.microsoft.com/windows/2004/02/mit/task"
_START_OFFSETS = {"transmissao": timedelta(), "recepcao": timedelta(minutes=2, seconds=30)}
# The scheduler expands %NAME% and $(Arg0), and neither has an escape. XML cannot hold the characters of the class.
_UNSCHEDULABLE = re.compile(r'%|\$\(|["\x00-\x1f\ud800-\udfff\ufffe\uffff]')


def write_tasks(services: Services) -> None:
    request, reporter = services.request, services.reporter
    timeout_seconds, launcher = services.settings.task_timeout_seconds, find_launcher()
    program, options = _quote_path(launcher or sys.executable), [] if launcher else ["-m", "van_agent"]
    options += ["--config", _quote_path(request.config_path)] if request.config_path else []
    midnight = clock.convert_to_local(clock.get_now()).replace(hour=0, minute=0, second=0, tzinfo=None)
    for mode, offset in _START_OFFSETS.items():
        action = {"Command": program, "Arguments": " ".join([*options, f"--modo={mode}"])}
        # Relative paths in the settings must go on meaning what they mean now.
        action["WorkingDirectory"] = _quote_path(Path.cwd()).strip('"')
        path = Path(request.destination or "", f"van-agent-{mode}.xml")
        command = text.REGISTER_COMMAND.format(mode=mode, path=_quote_path(path))
        task = _encode_task(text.TASK_DESCRIPTIONS[mode], midnight + offset, timeout_seconds, action)
        files.write_atomic(path, task)
        message = text.REGISTER_WITH.fill_template(command=command)
        reporter.emit_message(Severity.OK, path.name, message, data={"xml": str(path), "comando": command})
    reporter.emit_message(Severity.INFO, text.REGISTRATION, text.REGISTRATION_NOTE)
    if environment_names := services.configuration.environment_names:
        message = Message(", ".join(environment_names), text.ENVIRONMENT_HINT)
        reporter.emit_message(Severity.WARNING, text.ENVIRONMENT_VARIABLES, message)


def _quote_path(path: str | Path) -> str:
    absolute_path = os.path.abspath(path)
    if match := _UNSCHEDULABLE.search(absolute_path):
        raise ConfigurationError(text.UNSCHEDULABLE_PATH.fill_template(path=absolute_path, character=ascii(match[0])))
    return f'"{absolute_path}"'


def _encode_task(description: str, start: datetime, timeout_seconds: int, action: Mapping[str, str]) -> bytes:
    trigger = {"Repetition": {"Interval": "PT5M"}, "StartBoundary": start.isoformat(), "Enabled": "true"}
    definition = {
        "RegistrationInfo": {"Description": description},
        "Triggers": {"TimeTrigger": trigger},
        # A stored password, because a logon without one (S4U) has no network access.
        "Principals": {"Principal": {"LogonType": "Password", "RunLevel": "LeastPrivilege"}},
        "Settings": {
            "MultipleInstancesPolicy": "IgnoreNew",
            "DisallowStartIfOnBatteries": "false",
            "StopIfGoingOnBatteries": "false",
            "StartWhenAvailable": "true",
            "ExecutionTimeLimit": f"PT{math.ceil(timeout_seconds / 60)}M",
            # The default, 7, is meant for background work and lowers disk priority too.
            "Priority": "5",
        },
        "Actions": {"Exec": action},
    }
    task = ElementTree.Element("Task", version="1.2", xmlns=_NAMESPACE)
    _fill_element(task, definition)
    ElementTree.indent(task)
    document = f'<?xml version="1.0" encoding="UTF-16"?>\n{ElementTree.tostring(task, encoding="unicode")}\n'
    return codecs.BOM_UTF16_LE + document.replace("\n", "\r\n").encode("utf-16-le")


def _fill_element(element: ElementTree.Element, content: object) -> None:
    if isinstance(content, Mapping):
        for tag, value in content.items():
            _fill_element(ElementTree.SubElement(element, tag), value)
    else:
        element.text = str(content)
