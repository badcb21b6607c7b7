"""Demand with no answers in it: what pods asked of a node, from a log or made up from a seed."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from heapq import heappop, heappush
from math import inf
from random import Random
from statistics import fmean
from typing import NamedTuple

from ..store.accounts import REFUSALS_REMEMBERED
from ..store.decisions import Allocate, Configure, Event, Refuse, Release, Resize
from ..store.errors import Invalid
from ..store.request import NumaMode, Request
from ..store.selectors import Pod
from ..store.state import State

SIZES = (1, 1, 2, 2, 2, 3, 4, 4, 4, 6, 8, 8, 12, 16, 24)  # Each entry is as likely as any other.


class Ask(NamedTuple):
    """A pod arrives or, with `resize`, wants a new size. A `retry` repeats a recorded refusal."""

    request: Request
    resize: bool = False
    retry: bool = False
    seq: int | None = None


class Leave(NamedTuple):
    uid: str


Step = Ask | Leave | Configure


def synthetic(
    state: State,
    *,
    seed: int = 0,
    arrivals: int = 1000,
    load: float = 0.8,
    numa: NumaMode = "prefer",
    sizes: Sequence[int] = (),
) -> Iterator[Step]:
    """Churn that would keep `load` of the free CPUs busy on average, if nothing were refused.

    Arrivals are Poisson and stays exponential. By default a pod is one of `SIZES` that fits in a
    NUMA node and in half of the machine.
    """
    if not state.free:
        raise Invalid("this machine has no CPU to give: reserve fewer")
    if not 0 < load < inf:
        raise Invalid(f"the load is a share of the free CPUs above 0, such as 0.8, not {load}")
    roomiest = max(len(node.cpus & state.free) for node in state.topology.cpu_nodes)
    largest = min(roomiest, max(1, len(state.free) // 2))
    sizes = sizes or [size for size in SIZES if size <= largest]
    mean_stay = load * len(state.free) / fmean(sizes)  # In units of the mean gap between arrivals.
    random, now = Random(seed), 0.0
    leaving: list[tuple[float, str]] = []
    for number in range(1, arrivals + 1):
        now += random.expovariate(1)
        while leaving and leaving[0][0] <= now:
            yield Leave(heappop(leaving)[1])
        name = f"pod-{number}"
        heappush(leaving, (now + mean_stay * random.expovariate(1), name))
        yield Ask(Request(Pod(name, "synthetic", name), random.choice(sizes), numa=numa))


def arrivals_of(state: State) -> Iterator[Event]:
    """A state's machine and pods, as events to go before those that follow it."""
    yield state.config
    for held in sorted(state.allocations.values(), key=lambda held: held.since):
        yield Allocate(held.request, time=held.since)


def recorded(events: Iterable[Event]) -> Iterator[Step]:
    """The demand behind a log. Moves, reclaim pools and observations are answers, and drop out.

    A log cannot say how long a refused pod would have run. It is taken to stay, from its last
    try, as long as the pods that have left so far did on average.
    """
    running: dict[str, datetime] = {}
    refused: dict[str, Request] = {}  # Each pod's last request, if that got nothing.
    waiting: dict[str, datetime] = {}  # The last try of pods that never ran, oldest first.
    stayed, left = timedelta(), 0
    for event in events:
        while left and waiting and event.time - next(iter(waiting.values())) > stayed / left:
            del waiting[uid := next(iter(waiting))]
            yield Leave(uid)
        if isinstance(event, Configure):
            yield event
        elif isinstance(event, Release) and event.uid in running:
            stayed, left = stayed + (event.time - running.pop(event.uid)), left + 1
            refused.pop(event.uid, None)
            yield Leave(event.uid)
        elif isinstance(event, Allocate | Resize | Refuse):
            request, uid = event.request, event.pod.uid
            retry = refused.pop(uid, None) == request
            if waiting.pop(uid, None) and not retry:
                yield Leave(uid)
            yield Ask(request, uid in running, retry, event.seq)
            if isinstance(event, Refuse):
                refused[uid] = request
                if uid not in running:
                    waiting[uid] = event.time
            else:
                running.setdefault(uid, event.time)
        if len(refused) > REFUSALS_REMEMBERED:
            del refused[uid := next(iter(refused))]
            if waiting.pop(uid, None):
                yield Leave(uid)
