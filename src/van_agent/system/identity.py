"""Identifiers for records: the machine, the OS user, and random tokens."""

import getpass
import os
import socket


def get_machine_name() -> str:
    return socket.gethostname()


def get_user_name() -> str:
    try:
        return getpass.getuser()
    except OSError:  # A process can run under an ID that has no account.
        return "?"


def generate_token() -> str:
    return os.urandom(16).hex()
