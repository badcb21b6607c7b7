"""Processes and threads share a ledger: none loses a commit, shares a CPU or starves."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from numaledger import Busy, CpuSet, Invalid, Ledger, Release, StorageFailed
from tests.builders import D16
from tests.store import children
from tests.store.children import context, finish, kill, start
from tests.store.steps import give, rejected, run_sql


def assert_no_cpu_was_shared(ledger):
    held = {}
    for event in ledger.events(after=1):
        if event.kind == "release":
            del held[event.uid]
        else:
            assert not any(event.cpus & cpus for cpus in held.values())
            held[event.pod.uid] = event.cpus
    assert {uid: one.cpus for uid, one in ledger.state.allocations.items()} == held
    assert ledger.replay() == ledger.state


def assert_all_had_turns(ledger, writers):
    turns = Counter(event.actor for event in ledger.events(kind="allocate"))
    assert len(turns) == writers
    assert min(turns.values()) > turns.total() / writers / 4, turns


def test_writers_killed_at_random_share_no_cpu_and_lose_no_acknowledged_commit(ledger, tmp_path):
    ledger.close()
    rng, names, acknowledged = random.Random(1), count(), tmp_path / "acknowledged"
    acknowledged.touch()

    def writer():
        return start(children.write_until_killed, ledger.path, f"w{next(names)}", acknowledged)

    writers, codes, deadline = [writer() for _ in range(4)], set(), time.monotonic() + 180
    try:
        for _ in range(40):
            goal = acknowledged.stat().st_size + rng.randrange(5000)
            while acknowledged.stat().st_size < goal:
                assert time.monotonic() < deadline
                time.sleep(0.002)
            codes.add(kill(writers.pop(rng.randrange(4))))
            writers.append(writer())
    finally:
        codes.update(map(kill, writers))
    assert codes == {-signal.SIGKILL}
    with Ledger.open(ledger.path) as survivor:
        ends = {f"{event.seq} {event.hash}" for event in survivor.events() if not event.more}
        assert set(acknowledged.read_text().rpartition("\n")[0].split("\n")) <= ends
        assert_no_cpu_was_shared(survivor)
    assert run_sql(ledger.path, "PRAGMA integrity_check") == [("ok",)]


def test_no_writing_process_starves(ledger):
    barrier = context.Barrier(4)
    writers = [start(children.open_and_write_until, ledger.path, n, barrier, 8000) for n in "abcd"]
    assert list(map(finish, writers)) == [0] * 4
    assert_all_had_turns(ledger, 4)


def test_threads_share_one_ledger_and_readers_see_only_whole_commits_in_order(ledger):
    def read():
        seq = 0
        while not all(job.done() for job in writers):
            state = ledger.state
            assert state.seq >= seq
            seq = state.seq
            (last,) = ledger.events(after=seq - 1, limit=1)
            assert (last.hash, last.more, ledger.state_at(seq)) == (state.head, 0, state)
            time.sleep(0.002)

    barrier = threading.Barrier(8)
    with ThreadPoolExecutor(10) as pool:
        writers = [pool.submit(children.write_until, ledger, n, barrier, 6000) for n in "abcdefgh"]
        for job in [*writers, pool.submit(read), pool.submit(read)]:
            job.result(180)
    assert_no_cpu_was_shared(ledger)
    assert_all_had_turns(ledger, 8)


def test_closing_under_other_threads_fails_their_next_call_and_loses_nothing(ledger):
    acknowledged, busy = [], threading.Event()

    def write(name):
        for turn in count():
            acknowledged.append(ledger.decide(children.take_turn, f"{name}-{turn}").state.seq)
            if turn == 20:
                busy.set()

    def read():
        while True:
            list(ledger.events(order="desc", limit=3))

    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(write, "a"), pool.submit(write, "b"), pool.submit(read)]
        was_busy = busy.wait(90)
        ledger.close()
        assert was_busy
        for job in jobs:
            with pytest.raises(StorageFailed, match="closed"):
                job.result(30)
    with Ledger.open(ledger.path) as reopened:
        assert reopened.state.seq == max(acknowledged)


def test_of_threads_that_create_ledgers_at_once_one_wins_each_file(tmp_path):
    def create(number):
        with suppress(Invalid), Ledger.create(tmp_path / f"{number // 3}.db", D16) as ledger:
            return ledger.path.name, ledger.state.seq

    with ThreadPoolExecutor(12) as pool:
        made = [*filter(None, pool.map(create, range(24)))]
    assert made == [(f"{number}.db", 1) for number in range(8)]


def assert_only_writes_wait(ledger):
    with pytest.raises(Busy, match=r"for over 0\.05 s, so nothing was written"):
        ledger.append(give("a", "1"))
    assert ledger.state.seq == ledger.replay().seq == len(list(ledger.events())) == 1
    assert ledger.append(give("a", "1"), dry_run=True).state.dedicated == CpuSet("1")


def test_a_policy_that_hangs_stops_only_writes_and_only_while_its_process_lives(ledger):
    here, there = context.Pipe()
    holder = start(children.hang, ledger.path, there)
    try:
        assert here.poll(30)
        with Ledger.open(ledger.path, timeout=0.05) as other:
            assert_only_writes_wait(other)
    finally:
        kill(holder)
    assert ledger.append(give("a", "1")).state.seq == 2


def test_a_policy_that_hangs_in_one_thread_stops_only_the_others_writes(ledger):
    with Ledger.open(ledger.path, timeout=0.05) as shared, ThreadPoolExecutor(1) as pool:
        shared.decide(lambda state: pool.submit(assert_only_writes_wait, shared).result(30))


def test_a_policy_that_raises_or_breaks_a_rule_writes_nothing_and_frees_the_lock(ledger):
    def faulty(state):
        yield give("a", "1")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        ledger.decide(faulty)
    assert "CPU 0: reserved" in rejected(ledger, "reserved", give("a", "0"))
    with Ledger.open(ledger.path, timeout=0) as other:
        assert other.append(give("a", "1"), Release("a")).state.seq == 3
