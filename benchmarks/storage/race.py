"""Timing contestants in turns, so that a change in the machine's load falls on all of them."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from statistics import median
from time import perf_counter, process_time
from typing import NamedTuple

OURS = "numaledger"


class Stopwatch:
    """Adds up the seconds spent inside `with`. Many writers also say their longest `wait`."""

    wall = cpu = wait = 0.0

    def __enter__(self) -> None:
        self._started = process_time(), perf_counter()

    def __exit__(self, *exception: object) -> None:
        self.wall += perf_counter() - self._started[1]
        self.cpu += process_time() - self._started[0]


# A contestant times one operation and yields, again and again. Then it checks what it did.
Steps = Generator[None, None, None]
Contestant = Callable[[Stopwatch], Steps]


@dataclass(frozen=True)
class Contest:
    """Each contestant has `per_turn` operations for every turn, the warm-up included."""

    title: str
    per_turn: int
    contestants: Mapping[str, Contestant]
    also: str = ""  # A further field of `Seconds` to show.


Contests = Generator[Contest, None, None]  # What they share stays open until the last has run.


class Seconds(NamedTuple):
    wall: float
    cpu: float
    wait: float


def race(contest: Contest, turns: int) -> dict[str, Seconds]:
    """One operation's time: the median over turns, leaving out the first, of a turn's mean.

    A median of single operations would hide occasional work, such as snapshots and checkpoints.
    The wait is the longest in any of those turns.
    """
    watches = {name: Stopwatch() for name in contest.contestants}
    means: dict[str, list[Seconds]] = {name: [] for name in watches}
    with ExitStack() as stack:
        order = deque(
            (name, stack.enter_context(closing(start(watches[name]))))
            for name, start in contest.contestants.items()
        )
        for _ in range(turns):
            for name, steps in order:
                watch = watches[name]
                watch.wall = watch.cpu = 0.0
                for _ in range(contest.per_turn):
                    next(steps)
                count = contest.per_turn
                means[name].append(Seconds(watch.wall / count, watch.cpu / count, watch.wait))
            order.rotate()
        for name, steps in order:
            check(f"the work that {name} left undone", list(steps), [])
    columns = {name: zip(*means[name][1:], strict=True) for name in means}
    return {
        name: Seconds(median(wall), median(cpu), max(wait))
        for name, (wall, cpu, wait) in columns.items()
    }


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise RuntimeError(f"{what} is wrong: {found!r:.300} instead of {expected!r:.300}")
