"""From what an operator typed or pasted to a file's name. Any difference that a paste does not explain is suggested."""

import contextlib
import heapq
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from van_agent.domain import names
from van_agent.domain.events import AgentError, Severity, StorageError
from van_agent.domain.storage import KeyLayout
from van_agent.messages import inspection as text
from van_agent.services import Services
from van_agent.system import files

_S3_ADDRESS = re.compile(r"^s3://[^/]*/", re.IGNORECASE)
_ENVELOPE_AFFIXES = re.compile(r"^recepcao-\d{8}T\d{6}Z-|\.json\Z")
_QUOTES = "\"'`\u00b4\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_QUOTED = re.compile(rf"\W*?[{_QUOTES}](.+)[{_QUOTES}]\W*", re.DOTALL)
_MAX_SIMILAR_NAMES = 10
_MIN_SIMILARITY = 0.6
_MAX_NAMES_PER_LISTING = 1000
_MAX_INCIDENT_READS = 200
# Each listing in progress adds to the peak memory.
_THREAD_COUNT = 3


def find_name(argument: str, keys: KeyLayout, is_known: Callable[[str], object]) -> str | None:
    """The first name that `argument` may stand for and that `is_known` accepts."""
    for name in list_possible_names(argument, keys):
        with suppress_invalid_key(name):
            if is_known(name):
                return name
    return None


@contextlib.contextmanager
def suppress_invalid_key(name: str) -> Iterator[None]:
    """MinIO answers 400 for a key that it cannot hold, such as one with "//" or "..", and so it has no such object."""
    try:
        yield
    except StorageError as error:
        if error.status != 400 or not names.find_name_defect(name):
            raise


def list_possible_names(argument: str, keys: KeyLayout) -> list[str]:
    """From the exact text to the barest, since a name may itself have outer spaces, quotes or invisible marks."""
    visible = "".join(character for character in argument if unicodedata.category(character) not in ("Cf", "Cc"))
    unquoted = match[1] if (match := _QUOTED.fullmatch(visible)) else visible
    punctuation = "".join(re.findall(r"[^\w/\\]", unquoted))
    punctuation = "".join(character for character in punctuation if not unicodedata.category(character).startswith("M"))
    forms = argument, visible, unquoted, unquoted.strip(), unquoted.rstrip(punctuation), unquoted.strip(punctuation)
    in_keys = [name for form in forms for name in _list_names_in_key(_S3_ADDRESS.sub("", form), keys)]
    leaves = [leaf for form in forms if (leaf := re.split(r"[\\/]", form)[-1]) != form and not in_keys]
    originals = [names.strip_client_stamp(names.strip_agent_suffix(leaf)) for leaf in leaves]
    return list(filter(None, dict.fromkeys((*forms, *in_keys, *originals, *leaves)))) or [argument]


def _list_names_in_key(key: str, keys: KeyLayout) -> list[str]:
    """A key keeps its subdirectory in its name, and loses only what the agent adds under that prefix."""
    if key.startswith((keys.status, keys.shared)):
        return [names.strip_agent_suffix(_ENVELOPE_AFFIXES.sub("", key.rpartition("/")[2]))]
    if not (prefix := next((prefix for prefix in keys if key.startswith(prefix)), None)):
        return []
    name = key.removeprefix(prefix)
    return [name] if prefix == keys.outbound else [names.strip_agent_suffix(name), name]


def suggest_names(services: Services, argument: str) -> None:
    """Emit the known names that contain what `argument` stands for, or share most of it at their start and end."""
    name = list_possible_names(argument, services.bucket.keys)[-1]
    folded_name = _fold_name(name)

    def find_similar_names(source: Iterable[str]) -> list[tuple[float, str]]:
        with contextlib.suppress(AgentError, OSError):  # A suggestion is only a courtesy.
            scores = {(_compute_similarity(folded_name, _fold_name(other)), other) for other in source if other != name}
            return heapq.nlargest(_MAX_SIMILAR_NAMES, (item for item in scores if item[0] >= _MIN_SIMILARITY))
        return []

    keys, start = services.bucket.keys, name[: len(name) // 2]
    starts = {
        unicodedata.normalize(form, case) for form in ("NFC", "NFD") for case in (start, start.upper(), start.lower())
    }
    sources = [_list_open_names(services), _list_spool_names(services)]
    for prefix in (keys.status, keys.failed, keys.returns):
        sources += (_list_stored_names(services, prefix, start) for start in starts)
    scores = set().union(*services.executors.start_executor(_THREAD_COUNT).map(find_similar_names, sources))
    if similar_names := [other for _, other in heapq.nlargest(_MAX_SIMILAR_NAMES, scores)]:
        services.reporter.emit_message(Severity.INFO, text.SIMILAR_NAMES, text.SIMILAR_NAMES_FOUND, items=similar_names)


def _list_open_names(services: Services) -> Iterator[str]:
    """Those that are queued, or have an open incident."""
    incidents, listing = services.bucket.incidents, services.bucket.remessas.list_queue()
    yield from listing
    queued_hashes = set(map(names.hash_text, listing))
    states = [state for state in incidents.list_incidents() if state.is_open and state.name_hash not in queued_hashes]
    for incident in services.executors.background.map(incidents.read_incident, states[:_MAX_INCIDENT_READS]):
        yield incident.name


def _list_stored_names(services: Services, prefix: str, name_start: str) -> Iterator[str]:
    for item in itertools.islice(services.bucket.store.list_objects(prefix + name_start), _MAX_NAMES_PER_LISTING):
        yield _list_names_in_key(item.key, services.bucket.keys)[0]


def _list_spool_names(services: Services) -> Iterator[str]:
    if machine := services.machine:
        for entry in files.scan_directory(machine.spool.backup_directory):
            # Validating each of years of stamps would double the time.
            name, _, stamp = entry.name.rpartition(".")
            yield name if stamp.isdigit() else entry.name
        if machine.spool.inbound:
            entries = files.scan_directory(machine.spool.inbound.archive_directory, missing_ok=True)
            yield from (names.strip_agent_suffix(entry.name) for entry in entries)


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _compute_similarity(name: str, other: str) -> float:
    if name in other:
        return 1 + len(name) / len(other)
    if not (other.startswith(name[: len(name) // 4]) or other.endswith(name[-len(name) // 4 :])):
        return 0  # The common case, among years of names.
    return (_count_equal(name, other) + _count_equal(name[::-1], other[::-1])) / max(len(name), len(other))


def _count_equal(first: str, second: str) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, first, second, strict=False)))
