"""The stored index: a writer adds each block as it fills, and a reader rebuilds what is lost."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from . import index, tables
from .cache import Cache
from .decisions import Event
from .errors import LedgerError
from .index import Probe
from .log import Log

# A row's key is its topic, and then its block's last seq: a search reads rows that lie together.
TOPIC_STRIDE = 2**48
MOST_BLOCKS_READ = 128
EVERY_EVENT = -1


class Summaries:
    """B-tree indexes would slow a batch fourfold; a summary for each block costs little."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._rows = Cache(log.database, tables.summaries)
        self._recent: list[Event] = []  # The events that this process has just written, in a row.

    def committed(self, events: Sequence[Event]) -> None:
        """Summarise any block that this commit completes, while holding the lock."""
        recent, first = self._recent, events[0].seq
        if recent and recent[-1].seq + 1 != first:
            recent.clear()
        recent += events
        if ends := range(end_of_block(first), events[-1].seq + 1, index.BLOCK):
            self._recent = [event for event in events if event.seq > ends[-1]]
            for end in ends:
                known = [event for event in recent if end - index.BLOCK < event.seq <= end]
                self._rows.save(self._summarise(end, known))

    def make_all(self) -> None:
        """Summarise a log that was filled with lines, and that nobody else has open."""
        for end in range(end_of_block(self._log.floor() + 1), self._log.head() + 1, index.BLOCK):
            self._rows.save(self._summarise(end, ()))

    def last(self) -> int:
        """The end of the latest block if its summary is sound, or 0."""
        end = self._rows.latest(TOPIC_STRIDE - 1)
        return end if self._rows.read(end, end) else 0

    def search(self, ends: range, wanted: list[Probe]) -> Iterator[tuple[int, int]]:
        """Each of these blocks that may hold wanted events, with the mask of those."""
        size = 4  # A first page is often near.
        while batch := ends[:size]:
            ends, size = ends[size:], min(4 * size, MOST_BLOCKS_READ)
            masks = dict.fromkeys(batch, EVERY_EVENT)
            for probe in wanted:
                masks = masks and self._narrowed(masks, probe)
            yield from masks.items()

    def _narrowed(self, masks: dict[int, int], probe: Probe) -> dict[int, int]:
        start, left = probe.topic * TOPIC_STRIDE, {}
        rows = self._rows.read(start + min(masks), start + max(masks))
        for end, mask in masks.items():
            if (row := rows.get(start + end)) is None:
                self._rows.repair(rebuilt := self._summarise(end, ()))
                row = rebuilt.get(start + end)
            if both := mask if row is None else mask & probe.search(row):
                left[end] = both
        return left

    def _summarise(self, end: int, last_ones: Sequence[Event]) -> Mapping[int, bytes]:
        """A block that cannot be read gets no summary, so a search will look, and say why."""
        with suppress(LedgerError):
            events = [*self._log.events(end - index.BLOCK + 1, end - len(last_ones)), *last_ones]
            return {n * TOPIC_STRIDE + end: row for n, row in enumerate(index.rows(events))}
        return {}


def end_of_block(seq: int) -> int:
    return seq + -seq % index.BLOCK
