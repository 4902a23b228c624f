"""Runs a command with a real terminal as its output: a pseudo-terminal, or on Windows a console."""

import contextlib
import ctypes
import os
import subprocess
import sys

_MAX_SCREEN_CHARACTERS = 200_000


def run_in_terminal(command, environment):
    """Return the exit code and the text that the terminal shows."""
    if os.name == "nt":
        # A console with no window, for a process that can then read its screen.
        options = {"creationflags": subprocess.CREATE_NO_WINDOW, "stdin": subprocess.DEVNULL, "capture_output": True}
        process = subprocess.run([sys.executable, __file__, *command], env=environment, **options)
        return process.returncode, (process.stdout + process.stderr).decode(errors="replace")
    controller, device = os.openpty()
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=device, stderr=device) as process:
        os.close(device)
        output = b""
        with open(controller, "rb", buffering=0) as stream, contextlib.suppress(OSError):  # The output ends in EIO.
            while chunk := stream.read(4096):
                output += chunk
        return process.wait(), output.decode()


def _run_in_this_console(command):
    """Print the screen's text, and return the exit code."""
    import msvcrt
    from ctypes import wintypes

    descriptor = os.open("CONOUT$", os.O_RDWR)
    exit_code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=descriptor, stderr=descriptor)
    screen, length = ctypes.create_unicode_buffer(_MAX_SCREEN_CHARACTERS), wintypes.DWORD()
    handle, origin = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)), wintypes.DWORD(0)
    read_screen = ctypes.windll.kernel32.ReadConsoleOutputCharacterW
    if not read_screen(handle, screen, _MAX_SCREEN_CHARACTERS, origin, ctypes.byref(length)):
        raise ctypes.WinError()
    sys.stdout.buffer.write(" ".join(screen[: length.value].split()).encode())
    return exit_code


if __name__ == "__main__":
    sys.exit(_run_in_this_console(sys.argv[1:]))
