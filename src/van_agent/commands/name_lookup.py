"""From what an operator typed to a file's name."""

import contextlib
import heapq
import itertools
import re
from collections.abc import Callable, Iterable

from van_agent.domain import names
from van_agent.domain.errors import AgentError
from van_agent.domain.events import Severity
from van_agent.domain.keys import KeyLayout
from van_agent.messages import inspection as text
from van_agent.services import Services

_RECEPTION_KEY_PREFIX = re.compile(r"^recepcao-\d{8}T\d{6}Z-")
_MAX_SIMILAR_NAMES = 10
_MIN_SIMILARITY = 0.6


def find_name(argument: str, keys: KeyLayout, is_known: Callable[[str], object]) -> str | None:
    """The first name that `argument` may stand for and that `is_known` accepts."""
    return next(filter(is_known, list_possible_names(argument, keys)), None)


def suggest_names(services: Services, argument: str) -> None:
    with contextlib.suppress(AgentError, OSError):
        name = list_possible_names(argument, services.bucket.keys)[0]
        if similar_names := find_similar_names(name, services.bucket.remessas.list_queue()):
            services.reporter.emit_message(
                Severity.INFO, text.SIMILAR_NAMES, text.SIMILAR_NAMES_FOUND, items=similar_names
            )


def list_possible_names(argument: str, keys: KeyLayout) -> list[str]:
    """The names that `argument`, a name, a path or a key, may stand for, most likely first."""
    leaf = re.split(r"[\\/]", argument.rstrip("\\/"))[-1] or argument
    original = _RECEPTION_KEY_PREFIX.sub("", leaf.removesuffix(".json"))
    original = names.strip_client_stamp(names.strip_agent_suffix(original))
    if leaf == argument:
        return list(dict.fromkeys((leaf, original)))
    # A key in a subdirectory of the queue keeps that subdirectory in its name.
    relative_keys = [
        argument.removeprefix(prefix) for prefix in (keys.outbound, keys.failed) if argument.startswith(prefix)
    ]
    is_plain_key = not re.search(r"\\|:|(^|/)\.{0,2}/", argument)
    if is_plain_key and not relative_keys:
        relative_keys = [argument]
    return list(dict.fromkeys((original, leaf, *relative_keys)))


def find_similar_names(name: str, known_names: Iterable[str]) -> list[str]:
    """Names that contain `name`, or that share most of it at their start and end."""
    folded = names.fold_case(name)

    def compute_similarity(other: str) -> float:
        other = names.fold_case(other)
        if folded in other:
            return 2
        shared_length = _count_equal(folded, other) + _count_equal(folded[::-1], other[::-1])
        return shared_length / max(len(folded), len(other))

    scores = ((compute_similarity(other), other) for other in known_names)
    # A name may be known from several sources, so more are kept than will be shown.
    best = heapq.nlargest(3 * _MAX_SIMILAR_NAMES, (score for score in scores if score[0] >= _MIN_SIMILARITY))
    return list(dict.fromkeys(other for _, other in best))[:_MAX_SIMILAR_NAMES]


def _count_equal(first: str, second: str) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
