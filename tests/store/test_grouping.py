"""Threads that append at once share a flush, and each still gets its own outcome."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from numaledger import Busy, Ledger, Release, Stale, StorageFailed, Unsafe
from tests.store.steps import give


@contextmanager
def queued(ledger, *appends):
    """Each is called in a thread of its own, in order, and waits until the block ends."""
    grouping, jobs = ledger._writer._grouping, []
    assert ledger.state.seq == 1
    with ThreadPoolExecutor(len(appends)) as pool, ledger._database.locked():
        for append in appends:
            jobs.append(pool.submit(append))
            while not (grouping._leading.locked() and len(grouping._waiting) == len(jobs) - 1):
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
    assert [type(job.exception()) for job in jobs] == [type(None), Unsafe, Stale, type(None)]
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
