"""Runs the installed executable on a pseudo-terminal."""

import contextlib
import os
import re
import subprocess

from stcp_encenado.sandbox.environment import find_executable
from tests.support.system import WAIT_TIMEOUT_SECONDS

ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def run_on_terminal(agent, mode, *arguments, columns=120, **variables):
    """Return the exit code and everything that the installed executable wrote to a pseudo-terminal."""
    controller, device = os.openpty()
    environment = {name: value for name, value in agent.build_environment().items() if "COLOR" not in name}
    environment |= {"TERM": "xterm", "COLUMNS": str(columns), "PYTHONUTF8": "1", **variables}
    command = [find_executable("van-agent"), mode, *arguments]
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=device, stderr=device) as process:
        os.close(device)
        output = b""
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal's output as EIO.
            while chunk := os.read(controller, 4096):
                output += chunk
        os.close(controller)
        return process.wait(WAIT_TIMEOUT_SECONDS), output.decode()


def list_visible_lines(output):
    """A carriage return starts its line again, as the progress line does."""
    return [line.rpartition("\r")[2] for line in ESCAPE_SEQUENCE.sub("", output).split("\r\n")[:-1]]
