"""Runs the agent, and records each import and each access to the installation that follows its lock.

python audited_agent.py AUDIT_FILE FAULT ARGUMENT...
"""

import os
import sys

import van_agent
from van_agent.cli import main

audit_path, fault = sys.argv.pop(1), sys.argv.pop(1)
audit_file = open(audit_path, "w", encoding="utf-8", buffering=1)  # noqa: SIM115
INSTALLATION_DIRECTORIES = (os.path.dirname(os.__file__), os.path.dirname(van_agent.__file__), *filter(None, sys.path))
is_locked = False


def raise_bug():
    raise RuntimeError("injected") from KeyError("cause")


def handle_lock():
    audit_file.write("lock\n")
    # OpenSSL reads this file with no audit event. Once it is gone, a connection that needs it fails.
    os.unlink(os.environ["VAN_S3_CA_BUNDLE"])
    # A record's validator is built on first use, and a scenario uses only some of the records.
    record_classes = [sys.modules["van_agent.domain.record"].Record]
    for record_class in record_classes:
        record_class.model_rebuild()
        record_classes.extend(record_class.__subclasses__())
    if fault == "late-access":
        try:
            import this_is_absent  # noqa: F401
        except ImportError:
            open(os.__file__, "rb").close()


def audit_event(event, arguments):
    global is_locked
    if event not in ("import", "open"):
        return
    target = str(arguments[0])
    if not is_locked:
        if target.endswith("agente.lock"):
            is_locked = True
            handle_lock()
    elif event == "import" or (event == "open" and target.startswith(INSTALLATION_DIRECTORIES)):
        audit_file.write(f"{event} {target}\n")
    elif fault == "bug" and target.endswith(".tmp") and os.path.basename(os.path.dirname(target)) == "pendentes":
        raise_bug()


sys.addaudithook(audit_event)
main()
