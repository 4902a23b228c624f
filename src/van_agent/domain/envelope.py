"""The status envelope: what the backend learns about one file."""

import enum
import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from van_agent.system import clock

# A longer `detalhe` breaks the backend's insert and stalls every later confirmation.
MAX_DETAIL_LENGTH = 512
MAX_LOG_LINES = 200
TRUNCATION_MARK = "[…]"
CANCELLATION_TAG = "[cancelada]"

# Databases reject some control characters, and a character above U+FFFF counts twice in UTF-16.
_UNSAFE_IN_DETAIL = re.compile("[\x00-\x1f\x7f\ud800-\udfff\U00010000-\U0010ffff]")
# The largest CNAB 240 file is about 242 MB.
MAX_REMESSA_BYTES = 1024**3


class TransferStatus(enum.StrEnum):
    SENT = "transmitido"
    FAILED = "falha"
    REVIEW = "revisao"
    RECEIVED = "recepcao"


class Outcome(NamedTuple):
    """`detail` has the instruction and the bank's code. Only `context`, which follows it, may be truncated."""

    status: TransferStatus
    detail: str
    context: str = ""
    exit_code: int | None = None
    log_lines: Sequence[str] = ()


class ReceptionInfo(NamedTuple):
    sha256: str
    key: str
    is_correlated: bool
    was_log_read: bool
    is_duplicate: bool = False

    @property
    def causes_quarantine(self) -> bool:
        return self.was_log_read and not self.is_correlated


class Envelope(NamedTuple):
    """An envelope's exact `text`, and the fields that the agent acts on."""

    text: str
    name: str
    status: TransferStatus
    detail: str
    log_lines: Sequence[str]
    reception_info: ReceptionInfo | None
    executed_at: str

    @property
    def is_cancellation(self) -> bool:
        return self.status is TransferStatus.FAILED and self.detail.startswith(CANCELLATION_TAG)

    def reports_same_event(self, other: Envelope) -> bool:
        """Whether one is a retry of the other, given that both have the same stamped key."""
        return (self.name, self.detail, self.reception_info) == (other.name, other.detail, other.reception_info)


def build_envelope(
    name: str, timestamp: datetime, outcome: Outcome, reception_info: ReceptionInfo | None = None
) -> Envelope:
    detail = _UNSAFE_IN_DETAIL.sub("?", f"{outcome.detail} {outcome.context}".rstrip())
    if len(detail) > MAX_DETAIL_LENGTH:
        detail = detail[: MAX_DETAIL_LENGTH - len(TRUNCATION_MARK)] + TRUNCATION_MARK
    log_lines, executed_at = list(outcome.log_lines[-MAX_LOG_LINES:]), clock.format_iso(timestamp)
    fields: dict[str, object] = {
        "arquivo": name,
        "executadoEm": executed_at,
        "situacao": outcome.status,
        "detalhe": detail,
        "exitCode": outcome.exit_code,
        "logTransferencia": log_lines,
    }
    if reception_info:
        fields["recepcao"] = {
            "sha256": reception_info.sha256,
            "chave": reception_info.key,
            "correlacionado": reception_info.is_correlated,
            "logDoCicloLido": reception_info.was_log_read,
            **({"duplicado": True, "duplicadoDe": reception_info.key} if reception_info.is_duplicate else {}),
        }
    text = json.dumps(fields, ensure_ascii=False, indent=2) + "\n"
    return Envelope(text, name, outcome.status, detail, log_lines, reception_info, executed_at)


def parse_envelope(text: str) -> Envelope:
    """Parse an envelope of this agent or of the Go agent. Raise ValueError if `text` is neither."""
    try:
        fields = json.loads(text)
        status, reception_info = TransferStatus(fields["situacao"]), None
        if info := fields.get("recepcao"):
            flags = info["correlacionado"], info.get("logDoCicloLido", False), info.get("duplicado", False)
            reception_info = ReceptionInfo(str(info["sha256"]), str(info["chave"]), *map(bool, flags))
        log_lines = [str(line) for line in fields.get("logTransferencia") or ()]
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError("text is not an envelope") from error
    name, detail, executed_at = (str(fields.get(field, "")) for field in ("arquivo", "detalhe", "executadoEm"))
    return Envelope(text, name, status, detail, log_lines, reception_info, executed_at)


class RefusalReason(enum.StrEnum):
    """Why the agent itself refuses a remessa. The values are the tags that start `detalhe`."""

    NAME_PATTERN = "recusa-nomenclatura:padrao"
    NAME_LENGTH = "recusa-nomenclatura:comprimento"
    EMPTY = "recusa-conteudo:vazio"
    TOO_LARGE = "recusa-conteudo:tamanho"
