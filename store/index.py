"""Which of a block's events are about what, packed into a few rows that are quick to search.

Each block has one row for each topic, so a row that is missing is known to be lost. Words are
spread over the topics by their hash. A collision only makes a search look at an event in vain.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import pairwise
from struct import Struct, pack, unpack_from
from typing import NamedTuple
from zlib import crc32

from .cpuset import bits
from .decisions import Event
from .filters import Filter, touched
from .selectors import Pod

BLOCK = 1024
# Most pods are in few events, and get an entry for each: the top of a hash, over the position.
POD_TOPICS, POSITION, COMMON = 16, BLOCK - 1, 16
# Any other word may be in many, so it gets its whole hash, and then a bit for every event.
WORD_TOPICS, MASK_BYTES = 32, BLOCK // 8
TOPICS = POD_TOPICS + WORD_TOPICS
_COUNT = Struct("<I").unpack_from


class Probe(NamedTuple):
    """The row to look in, and how to get the mask of the wanted events out of it."""

    topic: int
    search: Callable[[bytes], int]


def probes(chosen: Filter) -> list[Probe]:
    """An event that passes is found by every one of these. The choosiest come first."""
    keys = set(_pod_keys([name for name in (chosen.pod, chosen.name) if name is not None]))
    found = [Probe(key * POD_TOPICS >> 32, partial(_search_pods, key)) for key in keys]
    if chosen.pod and "/" in chosen.pod:
        found.append(_word_probe(_namespace_word(chosen.pod)))
    if chosen.kinds:
        found.append(_word_probe(*(f"kind={kind}" for kind in chosen.kinds)))
    for field in ("cpu", "numa", "actor"):
        if (value := getattr(chosen, field)) is not None:
            found.append(_word_probe(f"{field}={value}"))
    if chosen.namespace is not None:
        found.append(_word_probe(_namespace_word(chosen.namespace)))
    return found


def rows(events: Sequence[Event]) -> list[bytes]:
    """One block's row for each topic."""
    pods = [event.pod for event in events]
    topics: list[dict[int, int]] = [defaultdict(int) for _ in range(WORD_TOPICS)]
    for word, mask in _words(events, pods).items():
        topics[_word_topic(word)][crc32(word.encode())] |= mask
    return [*_pod_rows(pods), *map(_with_masks, topics)]


def _pod_rows(pods: Sequence[Pod | None]) -> Iterator[bytes]:
    """Each starts with the masks of the few keys that are common, as a name may be."""
    positions = [position for position, pod in enumerate(pods) if pod]
    keys = _pod_keys([pod.uid for pod in pods if pod] + [pod.name for pod in pods if pod])
    entries = sorted(map(int.__or__, keys, positions * 2))
    common: list[dict[int, int]] = [{} for _ in range(POD_TOPICS)]
    for key in {entry & ~POSITION for entry in entries[::COMMON]}:
        if (span := _span(entries, key)).stop - span.start >= COMMON:
            common[key * POD_TOPICS >> 32][key] = _mask(entries[span])
            del entries[span]
    cuts = [bisect_left(entries, (topic << 32) // POD_TOPICS) for topic in range(POD_TOPICS + 1)]
    for masks, (start, end) in zip(common, pairwise(cuts), strict=True):
        yield _with_masks(masks) + pack(f"<{end - start}I", *entries[start:end])


def _with_masks(masks: Mapping[int, int]) -> bytes:
    keys = pack(f"<{1 + len(masks)}I", len(masks), *masks)
    return keys + b"".join([mask.to_bytes(MASK_BYTES) for mask in masks.values()])


def _words(events: Sequence[Event], pods: Sequence[Pod | None]) -> dict[str, int]:
    """Each word with the mask of its events. Those that are alike are gathered first."""
    alike: dict[tuple[type, str, str], int] = defaultdict(int)
    on_cpus: dict[int, int] = defaultdict(int)
    on_nodes: dict[Sequence[int], int] = defaultdict(int)
    bit = 1
    for event, pod in zip(events, pods, strict=True):
        alike[type(event), event.actor, pod.namespace if pod else ""] |= bit
        if pod and "/" in pod.uid:  # A filter cannot tell it from a namespace and a name.
            alike[type(event), event.actor, pod.uid] |= bit
        cpus, nodes = touched(event)
        if cpus or nodes:
            on_cpus[cpus] |= bit
            on_nodes[nodes] |= bit
        bit <<= 1
    words: dict[str, int] = defaultdict(int)
    for (kind, actor, scope), mask in alike.items():
        for word in (f"kind={kind.__name__.lower()}", f"actor={actor}", _namespace_word(scope)):
            words[word] |= mask
    words.update(_by_cpu(on_cpus))
    for nodes, mask in on_nodes.items():
        for node in nodes:
            words[f"numa={node}"] |= mask
    return words


def _by_cpu(on_cpus: Mapping[int, int]) -> Iterator[tuple[str, int]]:
    """A pool has many CPUs in few runs, so only the ends of each run are visited."""
    edges: dict[int, int] = defaultdict(int)
    for cpus, mask in on_cpus.items():
        for edge in bits(cpus ^ cpus << 1):
            edges[edge] ^= mask
    mask = 0
    for edge, following in pairwise(sorted(edges)):
        if mask := mask ^ edges[edge]:
            yield from ((f"cpu={cpu}", mask) for cpu in range(edge, following))


def _namespace_word(text: str) -> str:
    return f"namespace={text.partition('/')[0]}"


def _pod_keys(names: Sequence[str]) -> list[int]:
    """Only what follows the last slash counts, so `shop/db` is found under its pod's name."""
    return [crc32(name.rpartition("/")[2].encode()) & ~POSITION for name in names]


def _word_topic(word: str) -> int:
    """Kinds are asked for together, so they share a row."""
    return 0 if word.startswith("kind=") else 1 + crc32(word.encode()) % (WORD_TOPICS - 1)


def _word_probe(*words: str) -> Probe:
    keys = frozenset(crc32(word.encode()) for word in words)
    return Probe(POD_TOPICS + _word_topic(words[0]), partial(_search_words, keys))


def _search_pods(key: int, row: bytes) -> int:
    if (key >> 16).to_bytes(2, "little") not in row:  # That rules most out, without unpacking.
        return 0
    if mask := _search_words({key}, row):
        return mask
    start = 4 + _COUNT(row)[0] * (4 + MASK_BYTES)
    entries = unpack_from(f"<{(len(row) - start) // 4}I", row, start)
    return _mask(entries[_span(entries, key)])


def _search_words(wanted: Set[int], row: bytes) -> int:
    (count,), mask = _COUNT(row), 0
    keys = unpack_from(f"<{count}I", row, 4)
    for key in wanted:
        if key in keys:
            start = 4 + 4 * count + MASK_BYTES * keys.index(key)
            mask |= int.from_bytes(row[start : start + MASK_BYTES])
    return mask


def _span(entries: Sequence[int], key: int) -> slice:
    return slice(bisect_left(entries, key), bisect_right(entries, key | POSITION))


def _mask(entries: Sequence[int]) -> int:
    return sum({1 << (entry & POSITION) for entry in entries})
