"""Why the agent itself does not send a queued remessa: refusals, which are final, and holds, which are not."""

import enum
from typing import NamedTuple

from van_agent.domain import names

# The largest CNAB 240 file is about 242 MB.
MAX_REMESSA_BYTES = 1024**3


class RefusalReason(enum.StrEnum):
    """The values are the tags that start `detalhe`."""

    NAME_PATTERN = "recusa-nomenclatura:padrao"
    NAME_LENGTH = "recusa-nomenclatura:comprimento"
    EMPTY = "recusa-conteudo:vazio"
    TOO_LARGE = "recusa-conteudo:tamanho"


class Hold(NamedTuple):
    """The reasons for which a remessa is held."""

    is_too_old: bool = False
    same_content_names: tuple[str, ...] = ()

    def merge_reasons(self, other: Hold) -> Hold:
        known_names = set(map(names.fold_case, self.same_content_names))
        new_names = (name for name in other.same_content_names if names.fold_case(name) not in known_names)
        return Hold(self.is_too_old or other.is_too_old, (*self.same_content_names, *dict.fromkeys(new_names)))

    @property
    def is_active(self) -> bool:
        return self.is_too_old or bool(self.same_content_names)
