"""Contests with many writers on one node, each of which takes a CPU and gives it back, in turn."""

import json
import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from time import perf_counter
from typing import Any
from uuid import UUID

from eventsourcing.persistence import Transcoder

from benchmarks.storage import sourced
from benchmarks.storage.race import OURS, Contest, Contests, Steps, Stopwatch, check
from benchmarks.storage.work import ACTOR, PODS, Work, arrival
from benchmarks.storage.writes import check_reopened
from numaledger import Allocate, CpuSet, Event, Ledger, Release, Request
from numaledger.store.records import to_json

APPENDS_PER_TURN = 1024
Write = Callable[[Any], object]
_write: Write  # Each process opens the store once, and its threads share it.


def contests(work: Work) -> Contests:
    for count, kind in (16, "threads"), (4, "processes"):
        visits = work.scaled(APPENDS_PER_TURN // count // 2)
        crowd = partial(race_of, kind, work.turns)
        events = [*_visits(work, count, visits)]
        contestants = {OURS: partial(ours, work, crowd, events)}
        for name, transcoder in sourced.TRANSCODERS.items():
            contestants[name] = partial(theirs, work, transcoder, crowd, events)
        yield Contest(f"{2 * visits * count:,} appends from {count} {kind}", 1, contestants, "wait")


def _visits(work: Work, writers: int, visits: int) -> Iterator[list[Event]]:
    """Each writer's decisions. They leave the node as it was, so every turn can repeat them."""
    random = Random(1)
    with work.ledger() as ledger:
        for cpu in list(ledger.state.free)[:writers]:
            pods = [arrival(random).pod for _ in range(visits)]
            given = [Allocate(Request(pod, 1), CpuSet([cpu]), reason="its own") for pod in pods]
            pairs = [(one, Release(one.pod.uid, reason="the pod finished")) for one in given]
            yield ledger.state.preview(event for pair in pairs for event in pair)[0]


def ours(work: Work, crowd: Callable[..., Steps], events: list[Any], watch: Stopwatch) -> Steps:
    with work.ledger() as ledger:
        yield from crowd(partial(open_ours, ledger.path), events, watch)
    check_reopened(work, ledger, PODS, work.turns * sum(map(len, events)))


def theirs(
    work: Work,
    transcoder: type[Transcoder],
    crowd: Callable[..., Steps],
    events: list[list[Event]],
    watch: Stopwatch,
) -> Steps:
    path, node = work.path("events.db"), sourced.Node()
    fields = [
        [sourced.fields_of({"actor": ACTOR, **json.loads(to_json(event))}) for event in own]
        for own in events
    ]
    with sourced.application(path, transcoder) as app:
        app.commit(node, map(sourced.fields_of, work.plain[:PODS]))
        yield from crowd(partial(open_theirs, path, transcoder, node.id), fields, watch)
        stored = app.repository.get(node.id)
    version = 1 + PODS + work.turns * sum(map(len, events))
    check("the peer's log", (stored.version, stored.holdings()), (version, work.holdings(PODS)))


def open_ours(path: Path, stack: ExitStack, alone: bool) -> Write:
    return stack.enter_context(Ledger.open(path, actor=ACTOR)).append


def open_theirs(
    path: Path, transcoder: type[Transcoder], node_id: UUID, stack: ExitStack, alone: bool
) -> Write:
    """Threads share the aggregate under a lock. Processes race, and the losers catch up."""
    app = stack.enter_context(sourced.application(path, transcoder))
    node, lock = app.repository.get(node_id), threading.Lock()

    def write(fields: Any) -> None:
        with lock:
            app.commit(node, [fields])

    return write if alone else partial(app.contend, node)


def race_of(
    kind: str, turns: int, opener: Callable[..., Write], events: list[Any], watch: Stopwatch
) -> Steps:
    with ExitStack() as stack:
        pool: Executor
        if kind == "threads":
            _open(opener, stack)
            pool = ThreadPoolExecutor(len(events))
        else:
            spawn = multiprocessing.get_context("spawn")
            pool = ProcessPoolExecutor(len(events), spawn, _open, (opener,))
        with pool:
            write_all = partial(_write_all, write=_write if kind == "threads" else None)
            for _ in range(turns):
                with watch:
                    watch.wait = max(pool.map(write_all, events))
                yield


def _open(opener: Callable[..., Write], stack: ExitStack | None = None) -> None:
    global _write
    _write = opener(stack or ExitStack(), alone=stack is not None)


def _write_all(events: Sequence[object], write: Write | None) -> float:
    """The longest that one append took."""
    write, longest = write or _write, 0.0
    for event in events:
        started = perf_counter()
        write(event)
        longest = max(longest, perf_counter() - started)
    return longest
