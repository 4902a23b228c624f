"""Durable files, the lock, the clock and child processes: the only platform-specific code."""

import sys

if sys.platform == "win32":
    from van_agent.system import windows as platform
else:
    from van_agent.system import posix as platform

__all__ = ["platform"]
