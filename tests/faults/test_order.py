"""Processes, threads, REST clients and readers, under random kills, all see one history."""

import json
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import httpx
import pytest

from numaledger import Ledger
from numaledger.store.shapes import grid
from tests.cluster.waiting import eventually
from tests.faults import callers, writing
from tests.faults.clients import Client
from tests.faults.order import Disorder, Journal, check, read_calls
from tests.faults.soak import seeded
from tests.programs import serving
from tests.store.children import kill, start
from tests.store.steps import run_sql

SERVERS, KILLS_PER_SERVER, CLIENTS = 3, 8, 3
ROLES = [(callers.write, 1), (callers.write, 4), (callers.write, 4), (callers.read,)]


def events_of(ledger):
    return list(map(json.loads, ledger.lines()))


class Crowd:
    """Processes that use the library, each replaced when it is killed."""

    def __init__(self, path, journals, seed):
        self.path, self.journals, self.rng = path, journals, random.Random(seed)
        self.names = (f"{seed}p{number}" for number in count())
        self.processes = [self.start(*role) for role in ROLES]

    def start(self, target, *arguments):
        return start(target, self.path, self.journals, next(self.names), *arguments)

    def let_run(self, callers="*"):
        def written():
            return sum(file.stat().st_size for file in self.journals.glob(f"{callers}.calls"))

        goal = written() + self.rng.randrange(2000, 20_000)
        eventually(lambda: written() > goal or not all(one.is_alive() for one in self.processes))

    def kill_one(self):
        index = self.rng.randrange(len(ROLES))
        assert kill(self.processes[index]) == -signal.SIGKILL
        self.processes[index] = self.start(*ROLES[index])

    def close(self):
        assert {*map(kill, self.processes)} == {-signal.SIGKILL}


def kill_worker(server):
    """The supervisor then exits, so that whatever started it starts it again."""
    tasks = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    for child in [pid for task in tasks for pid in task.read_text().split()]:
        os.kill(int(child), signal.SIGKILL)
    assert server.process.wait(60)


@seeded
def test_every_answer_fits_one_order_that_respects_real_time(folder, seed, record_property):
    Ledger.create(path := folder / "node.db", grid(sockets=2, cores_per_l3=32)).close()
    up, stop = [], threading.Event()

    def current():
        for api in up[:]:
            return api
        raise httpx.ConnectError("no server is up")

    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stack.callback(stop.set)
        stack.callback((crowd := Crowd(path, folder, seed)).close)
        clients = [
            pool.submit(Client(current).run, folder, f"{seed}rest{number}", stop)
            for number in range(CLIENTS)
        ]
        for number in range(SERVERS):
            with serving("--db", path) as server:
                up.append(stack.enter_context(server.client()))
                for _ in range(KILLS_PER_SERVER):
                    crowd.let_run()
                    crowd.kill_one()
                crowd.let_run("*rest*")
                up.clear()
                kill_worker(server) if number % 2 else server.process.kill()
        stop.set()
        for client in clients:
            client.result()
    calls = read_calls(folder)
    with Ledger.open(path) as survivor:
        check(calls, events_of(survivor))
        assert survivor.replay() == survivor.state
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]
    outcomes = {("rest" in call.name, call.wrote) for call in calls}
    assert len(outcomes) == 6, "a kind of caller never wrote, never read, or was never cut off"
    record_property("calls", len(calls))


@pytest.fixture
def history(folder):
    """Calls in turn, and their log: a, b and c arrive; d arrives as a leaves; each is then read."""
    writing.create(folder)
    with Ledger.open(folder / "node.db") as ledger:
        program, journal = callers.Program(ledger), Journal(folder, "read")
        for name in "abcd":
            journal.call(program.append_if_unchanged, name)
            journal.call(program.read, journal.name())
        return {call.name: call for call in read_calls(folder)}, events_of(ledger)


def amend(name, **fields):
    def fault(calls, events):
        found = {key: field(calls) if callable(field) else field for key, field in fields.items()}
        calls[name] = calls[name]._replace(**found)

    return fault


def answer_of(name):
    return {"seq": lambda calls: calls[name].seq, "held": lambda calls: calls[name].held}


def lose_the_last_commit(calls, events):
    del events[-2:]


def apply_again(calls, events):
    events.append({"kind": "release", "seq": 7, "uid": "b", "reason": "d"})


FAULTS = [
    (lose_the_last_commit, "acknowledged, and is lost"),
    (lambda calls, events: events.pop(), "half a commit"),
    (apply_again, "applied 2 times"),
    (lambda calls, events: calls.pop("b"), "nobody asked for b"),
    (lambda calls, events: events[2].update(cpus="0"), "second owner"),
    (lambda calls, events: events[1].update(more=1), "mixes the calls"),
    (amend("read-2", **answer_of("read-1")), "fits no state"),  # A stale read.
    (amend("read-0", **answer_of("read-1")), "lies before"),  # A read of the future.
    (amend("read-3", seq=5, held={"b": "1", "c": "2"}), "fits no state"),  # Inside a commit.
    (amend("read-3", seq=None, held=None, pod=("b", None)), "fits no state"),
    (amend("read-3", expected=6), "fits no state"),  # Called stale, though it was not.
    (amend("read-3", owned=9), "fits no state"),
    (amend("b", wrote=False), "differs from its commit"),
    (amend("b", held={"a": "0", "b": "9"}), "differs from its commit"),
    (amend("c", expected=2), "differs from its commit"),  # Accepted, though it was stale.
]


@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_the_check_fails_a_history_that_is_wrong_in_any_way(history, fault, message):
    calls, events = history
    check(calls.values(), events)
    fault(calls, events)
    with pytest.raises(Disorder, match=message):
        check(calls.values(), events)


def test_the_check_passes_an_old_answer_only_to_a_call_that_overlaps_the_write(history):
    calls, events = history
    amend("read-2", **answer_of("read-1"))(calls, events)
    amend("read-2", start=calls["c"].end + 1)(calls, events)
    with pytest.raises(Disorder):
        check(calls.values(), events)
    amend("read-2", start=calls["c"].end - 1)(calls, events)
    check(calls.values(), events)
