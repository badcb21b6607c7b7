"""Finding events: by time with a binary search, and by subject with the summaries."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from . import chain, index
from .cpuset import runs
from .decisions import NEVER
from .errors import Damaged, Pruned
from .filters import MAX_SEQ, Filter
from .log import CHUNK, Log
from .records import to_json
from .summaries import EVERY_EVENT, Summaries, end_of_block
from .times import check_period


class History:
    def __init__(self, log: Log) -> None:
        self._log, self.summaries = log, Summaries(log)

    def lines(self, chosen: Filter) -> Iterator[bytes]:
        """The stored lines that pass a filter, among those in the log now."""
        wanted, descending = index.probes(chosen), chosen.order == "desc"
        first, last = self.span(chosen.since, chosen.until)
        floor = self._log.floor() if chosen.after is not None else 0
        if floor and (chosen.after or 0) < floor + descending:
            raise self._log.pruned(f"what comes after the cursor {chosen.after}")
        reach = MAX_SEQ if wanted or chosen.limit is None else chosen.limit - 1
        if descending:
            last = last if chosen.after is None else min(last, chosen.after - 1)
            first = max(first, last - reach)
        else:
            first = max(first, (chosen.after or 0) + 1)
            last = min(last, first + reach)
            if not wanted:
                return self._log.lines(first, last)
        lines = self._candidates(first, last, wanted, -1 if descending else 1)
        if wanted:
            clue = to_json((chosen.pod or chosen.name or "").rpartition("/")[2])[1:-1]
            lines = (line for line in lines if clue in line and chosen.passes(chain.decode(line)))
        return islice(lines, chosen.limit)

    def span(self, since: datetime | None, until: datetime | None) -> tuple[int, int]:
        """The first and last seq of a period, ends included. Times never decrease."""
        check_period(since, until)
        floor = self._log.floor()
        base = self._log.base() if floor and (since or until) else None
        if base and ((since and since <= base.time) or (until and until < base.time)):
            raise self._log.pruned(f"the time up to {base.time}")
        seqs = range(floor + 1, self._log.head() + 1)
        return (
            floor + 1 + (bisect_left(seqs, since, key=self._time_near) if since else 0),
            floor + (bisect_right(seqs, until, key=self._time_near) if until else len(seqs)),
        )

    def check_tail(self) -> None:
        """Half a commit, or a sound summary past the last event, shows that events were cut off."""
        summarised, head = self.summaries.last(), self._log.head()
        unfinished = head > self._log.floor() and next(self._log.events(head, head)).more
        if summarised > head or unfinished:
            raise chain.damaged(head + 1, "is missing")

    def _candidates(
        self, first: int, last: int, wanted: list[index.Probe], step: int
    ) -> Iterator[bytes]:
        """The lines that the summaries do not rule out. The last block may have none yet."""
        whole = min(end_of_block(last), self._log.head())
        ends = range(end_of_block(first), whole + 1, index.BLOCK)
        rest = [(end_of_block(last), EVERY_EVENT)] if end_of_block(last) > whole else []
        for blocks in (self.summaries.search(ends[::step], wanted), rest)[::step]:
            for end, mask in blocks:
                start = end - index.BLOCK + 1
                for low, high in list(runs(mask & (1 << index.BLOCK) - 1))[::step]:
                    lines = self._log.lines(max(first, start + low), min(last, start + high))
                    yield from lines if step > 0 else reversed(list(lines))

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
