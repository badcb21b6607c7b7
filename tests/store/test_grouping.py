"""Threads that append at once share a flush, and each still gets its own outcome."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from types import NoneType
from unittest.mock import Mock

import pytest

from numaledger import Busy, Ledger, Observe, Release, Stale, StorageFailed, Unsafe
from numaledger.store import index
from tests.builders import D16
from tests.store.steps import give, minute


@contextmanager
def queued(ledger, *appends):
    """Each is called in a thread of its own, in order, and waits until the block ends."""
    grouping, jobs = ledger._writer._grouping, []
    assert ledger.state.seq == 1
    with ThreadPoolExecutor(len(appends)) as pool, ledger._database.locked():
        for append in appends:
            jobs.append(pool.submit(append))
            while len(grouping._queue) < len(jobs):
                assert not jobs[-1].done()
                time.sleep(0.001)
        yield jobs


def test_waiting_appends_are_one_transaction_and_each_is_judged_after_those_before_it(ledger):
    statements = []
    ledger._database._writer.set_trace_callback(statements.append)
    with queued(
        ledger,
        lambda: ledger.append(give("a", "1"), give("b", "2"), actor="ana"),
        lambda: ledger.append(give("c", "3"), give("d", "1")),
        lambda: ledger.append(give("e", "3"), expect_seq=1),
        lambda: ledger.append(Release("a"), give("f", "1"), actor="ben"),
    ) as jobs:
        pass
    assert [type(job.exception()) for job in jobs] == [NoneType, Unsafe, Stale, NoneType]
    assert [[*jobs[n].result().state.allocations] for n in (0, 3)] == [["a", "b"], ["b", "f"]]
    stamps = [(event.actor, event.more) for event in ledger.events(after=1)]
    assert stamps == [("ana", 1), ("ana", 0), ("ben", 1), ("ben", 0)]
    assert statements.count("COMMIT") == 1
    assert ledger.replay() == ledger.state == jobs[3].result().state


def test_a_flush_that_fails_fails_all_who_shared_it(ledger):
    appends = [lambda cpu=cpu: ledger.append(give(cpu, cpu)) for cpu in "121"]
    with queued(ledger, *appends) as jobs:
        ledger.path.rename(ledger.path.with_name("moved"))
    assert [type(job.exception()) for job in jobs] == [StorageFailed] * 3
    ledger.path.with_name("moved").rename(ledger.path)
    assert ledger.append(give("a", "1")).state.seq == 2


def test_one_threads_failure_of_any_kind_is_its_own(tmp_path):
    times = [minute(0), minute(1), ZeroDivisionError, minute(2)]
    with Ledger.create(tmp_path / "node.db", D16, clock=Mock(side_effect=times)) as ledger:
        appends = [lambda cpu=cpu: ledger.append(give(cpu, cpu)) for cpu in "123"]
        with queued(ledger, *appends) as jobs:
            pass
        assert [type(job.exception()) for job in jobs] == [NoneType, ZeroDivisionError, NoneType]
        assert [*ledger.state.allocations] == ["1", "3"]


@pytest.mark.parametrize("way", ["append", "decide"])
def test_an_interrupt_at_any_call_or_return_of_a_write_leaves_the_ledger_usable(
    ledger, monkeypatch, way
):
    """Python runs a signal's handler as a function starts, and as a built-in one returns."""
    monkeypatch.setattr(index, "BLOCK", 2)

    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(countdown) == 0:
            raise KeyboardInterrupt

    steps = [Observe(code="started"), Observe(code="stopped")] * 2
    with Ledger.open(ledger.path, timeout=0) as one, Ledger.open(ledger.path, timeout=0) as other:
        write = one.append if way == "append" else lambda *all: one.decide(lambda state: all)
        write(*steps)
        for point in count():
            countdown = count(point, -1)
            with suppress(KeyboardInterrupt):
                try:
                    sys.setprofile(interrupt)
                    write(*steps)
                finally:
                    sys.setprofile(None)
                break
            assert other.append(*steps).state.seq + 4 == write(*steps).state.seq
    assert point > 100


def test_appends_that_run_out_of_time_are_never_written_later(ledger):
    with Ledger.open(ledger.path, timeout=0.05) as shared, ThreadPoolExecutor(4) as pool:
        assert shared.state.seq == 1
        with ledger._database.locked():
            for job in [pool.submit(shared.append, give(cpu, cpu)) for cpu in "1234"]:
                with pytest.raises(Busy):
                    job.result(30)
        assert [*shared.append(give("a", "5")).state.allocations] == ["a"]


def test_no_appending_thread_loses_a_commit_or_is_left_waiting(ledger):
    def come_and_go(cpu):
        steps = [give(cpu, cpu), Release(cpu)] * 100
        return [ledger.append(step, actor=cpu).events[0] for step in steps]

    with ThreadPoolExecutor(7) as pool:
        written = dict(zip("1234567", pool.map(come_and_go, "1234567", timeout=120), strict=True))
    assert {cpu: list(ledger.events(actor=cpu)) for cpu in written} == written
    assert ledger.replay() == ledger.state
