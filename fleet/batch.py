"""One export from a node, checked as `verify` checks it while it is stored."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from ..audit.heads import Head
from ..audit.reading import Reader
from ..audit.verifying import check_time
from ..store.decisions import Event
from ..store.errors import Damaged, NewerVersion
from ..store.filters import MAX_SEQ
from ..store.times import aware
from .faults import Fault
from .parts import Part
from .peer import TooMuch

CHECKING_SECONDS = 60
QUICK_CPU_SECONDS = 1  # Several times what a full batch of ordinary events takes.


class Slow(TooMuch):
    """It must wait among the slow exports, so as not to hold up the others."""


class Batch:
    """Events on the way to a `head`, under its key. `sound` is the end of the last good commit."""

    def __init__(self, body: IO[bytes], head: Head, quick: bool) -> None:
        self._quick_until = time.thread_time() + QUICK_CPU_SECONDS if quick else math.inf
        self._steps = 0
        self._head, self._ends = head, time.monotonic() + CHECKING_SECONDS
        with _judged():
            self._reader = reader = Reader(body, [head.fingerprint])
            self.frame, self.sound = reader.frame, reader.frame.first - 1
            self._commits = reader.commits(self._check_time_left)
            self._first = next(self._commits, [])
            self.began = aware(reader.opening.time if reader.opening else self._first[0][0].time)
        self.opening = reader.opening_line
        if not 0 <= self.sound <= self.frame.last <= min(head.seq, MAX_SEQ):
            raise Fault(f"it sent events that are beyond its head, {head.seq}", "damaged")

    def check_follows(self, part: Part) -> None:
        if (self.frame.first - 1, self.frame.previous) != (part.last, part.head.hash):
            raise forked(part)
        if not self._first:
            raise Fault(f"it withholds the events after {part.last}", "damaged")
        try:
            check_time(self._first[0][0], part.signed)
        except Damaged as error:
            raise Fault(str(error), "backdated") from None

    def events(self) -> Iterator[tuple[Event, bytes]]:
        """Nothing is vouched for until the last has been read."""
        commit = self._first
        with _judged():
            while commit:
                yield from commit
                self.sound = commit[-1][0].seq
                commit = next(self._commits, [])

    def closing(self) -> Head:
        """What signs the events. The node's own head knows of a later time than an export's."""
        head, closing = self._head, self._reader.closing
        if closing.seq < head.seq:
            return closing
        if (closing.log_id, closing.hash) != (head.log_id, head.hash):
            raise Fault(f"it signed two different events {head.seq}", "damaged")
        return head

    def _check_time_left(self) -> None:
        self._steps += 1  # Reading a thread's clock is a system call.
        if self._steps % 16 == 1 and time.thread_time() > self._quick_until:
            raise Slow("its events are slow to check")
        if time.monotonic() > self._ends:
            raise TooMuch(f"its events take more than {CHECKING_SECONDS} s to check")


def forked(part: Part) -> Fault:
    return Fault(f"its event {part.last} is not the one collected: the log was rewritten", "fork")


@contextmanager
def _judged() -> Iterator[None]:
    try:
        yield
    except (NewerVersion, TooMuch, MemoryError):
        raise
    except Exception as error:  # A forged state can trip the rules in any way.
        raise Fault(f"its export is not sound: {error!s:.400}", "damaged") from None
