"""Finding events: by time with a binary search, and by subject with a summary of each block."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from struct import pack
from zlib import crc32

from . import chain, tables
from .cache import Cache
from .decisions import NEVER, Event
from .errors import Damaged, Invalid, LedgerError, Pruned
from .filters import MAX_SEQ, Filter, subjects
from .log import CHUNK, Log

BLOCK = 256
BLOCKS_READ = 256


def _digests(words: Iterable[str]) -> bytes:
    hashes = list(map(crc32, map(str.encode, words)))
    return pack(f"<{len(hashes)}I", *hashes)


class History:
    """Two B-tree indexes would slow a batch fourfold; one summary for each block costs little."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._summaries = Cache(log.database, tables.summaries)
        self._recent: dict[int, Event] = {}

    def lines(self, chosen: Filter) -> Iterator[bytes]:
        """The stored lines that pass a filter, among those in the log now."""
        wanted = chosen.wanted()
        first, last = self.span(chosen.since, chosen.until)
        if chosen.after is not None and chosen.after < self._log.floor() + (chosen.order == "desc"):
            raise self._log.pruned(f"what comes after the cursor {chosen.after}")
        reach = MAX_SEQ if wanted or chosen.limit is None else chosen.limit - 1
        if chosen.order == "asc":
            first = max(first, (chosen.after or 0) + 1)
            last = min(last, first + reach)
            if not wanted:
                return self._log.lines(first, last)
        else:
            last = last if chosen.after is None else min(last, chosen.after - 1)
            first = max(first, last - reach)
        return islice(self._search(first, last, chosen), chosen.limit)

    def span(self, since: datetime | None, until: datetime | None) -> tuple[int, int]:
        """The first and last seq of a period, ends included. Times never decrease."""
        if since and until and since > until:
            raise Invalid(f"since ({since}) is later than until ({until})")
        floor = self._log.floor()
        base = self._log.base() if floor and (since or until) else None
        if base and ((since and since <= base.time) or (until and until < base.time)):
            raise self._log.pruned(f"the time up to {base.time}")
        seqs = range(floor + 1, self._log.head() + 1)
        return (
            floor + 1 + (bisect_left(seqs, since, key=self._time_near) if since else 0),
            floor + (bisect_right(seqs, until, key=self._time_near) if until else len(seqs)),
        )

    def committed(self, events: Sequence[Event]) -> None:
        """Summarise any block that this commit completes, while holding the lock."""
        for event in events:
            self._recent[event.seq] = event
        first, last = events[0].seq, events[-1].seq
        if last // BLOCK > (first - 1) // BLOCK:
            ends = range(_end_of_block(first), last + 1, BLOCK)
            self._summaries.save(self._summarise(ends, self._recent))
            self._recent = {event.seq: event for event in events if event.seq > ends[-1]}
        elif len(self._recent) > 2 * BLOCK:  # Other writers completed the blocks.
            self._recent.clear()

    def check_tail(self) -> None:
        """Half a commit, or a sound summary past the last event, shows that events were cut off."""
        summarised = self._summaries.latest(MAX_SEQ)
        head = self._log.head()
        ahead = summarised > head and self._summaries.read(summarised, summarised)
        if ahead or (head > self._log.floor() and next(self._log.events(head, head)).more):
            raise chain.damaged(head + 1, "is missing")

    def _summarise(self, ends: Iterable[int], known: Mapping[int, Event]) -> dict[int, bytes]:
        """A block that cannot be read gets no summary, so a search will look, and say why."""
        summaries = {}
        for end in ends:
            events = [known[seq] for seq in range(end - BLOCK + 1, end + 1) if seq in known]
            with suppress(LedgerError):
                if len(events) < BLOCK:
                    events = list(self._log.events(end - BLOCK + 1, end))
                summaries[end] = _digests(subjects(events))
        return summaries

    def _search(self, first: int, last: int, chosen: Filter) -> Iterator[bytes]:
        wanted, descending = chosen.wanted(), chosen.order == "desc"
        for end in self._blocks(first, last, wanted, descending):
            lines = self._log.lines(max(first, end - BLOCK + 1), min(last, end))
            for line in reversed(list(lines)) if descending else lines:
                if not wanted or chosen.passes(chain.decode(line)):
                    yield line

    def _blocks(
        self, first: int, last: int, wanted: list[list[str]], descending: bool
    ) -> Iterator[int]:
        """The last seq of each block that may hold a wanted event."""
        ends = range(_end_of_block(first), last + BLOCK, BLOCK)[:: -1 if descending else 1]
        needles = [[_digests([word]) for word in words] for words in wanted]
        for start in range(0, len(ends), BLOCKS_READ):
            batch = ends[start : start + BLOCKS_READ]
            summaries = {}
            if wanted:
                summaries = self._summaries.read(min(batch), max(batch))
                rebuilt = self._summarise(
                    [e for e in batch if e <= last and e not in summaries], {}
                )
                self._summaries.repair(rebuilt)
                summaries |= rebuilt
            for end in batch:
                summary = summaries.get(end)
                if not summary or all(any(map(summary.__contains__, one)) for one in needles):
                    yield end

    def _time_near(self, seq: int) -> datetime:
        """An event's time or, if it is damaged, that of the last sound one before it."""
        for earlier in range(seq, max(0, seq - CHUNK), -1):
            try:
                return next(self._log.events(earlier, earlier)).time
            except Damaged:
                continue
            except Pruned:
                return NEVER
        raise chain.damaged(seq, "cannot be read, nor can those just before it")


def _end_of_block(seq: int) -> int:
    return seq + -seq % BLOCK
