"""Invented file names and contents, in the backend's and the bank's formats."""

from datetime import datetime


def format_remessa_name(created_at: datetime, sequence: int) -> str:
    """The backend's format. Its date is day-first, so name order is not creation order."""
    return f"PAG_000000.{created_at:%d%m%Y%H%M%S}_{sequence:06}.REM"


def format_retorno_name(created_at: datetime, sequence: int) -> str:
    return f"PAG_000000.{created_at:%d%m%Y%H%M%S}_{sequence:04}.RET"


def make_sample_content(name: str) -> bytes:
    """Four 240-byte records that depend on `name` and, like a bank's, are not valid UTF-8."""
    return (f"EXEMPLO SEM VALOR {name} JOÃO".ljust(240)[:240] + "\r\n").encode("cp1252", "replace") * 4
