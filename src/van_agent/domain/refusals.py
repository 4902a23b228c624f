"""Why the agent itself does not send a queued remessa: refusals, which are final, and holds, which are not."""

import enum
from typing import NamedTuple

# The largest CNAB 240 file is about 242 MB.
MAX_REMESSA_BYTES = 1024**3


class RefusalReason(enum.StrEnum):
    """The values are the tags that start `detalhe`."""

    NAME_PATTERN = "recusa-nomenclatura:padrao"
    NAME_LENGTH = "recusa-nomenclatura:comprimento"
    EMPTY = "recusa-conteudo:vazio"
    TOO_LARGE = "recusa-conteudo:tamanho"


class Hold(NamedTuple):
    """The holds in force on one remessa."""

    is_too_old: bool = False
    same_content_names: tuple[str, ...] = ()

    @property
    def is_active(self) -> bool:
        return self.is_too_old or bool(self.same_content_names)
