"""Writers that note each promise that they are given, and the check that all were kept."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

from sqlalchemy import Engine, event

from numaledger import Allocate, CpuSet, Ledger, Release, StorageFailed, migrations
from tests.builders import D16, request
from tests.store.steps import give, pooled, run_sql


def turn(state, name):
    """All but two pods leave and one arrives, so that half of a commit would show."""
    leaving = [Release(uid, reason=name) for uid in list(state.allocations)[:-2]]
    return [*leaving, Allocate(request(name, 1), CpuSet([min(state.after(*leaving).free)]))]


def arrival(name):
    """A commit that any state takes. Threads that append such at once may share a flush."""
    return [pooled(f"{name}-first", 0), Release(f"{name}-first"), pooled(name, 0)]


def bulky_turn(state, name):
    """About 60 pages of events: a few dozen pass snapshots, and fill the write-ahead log."""
    churn = [give("churn", "15"), Release("churn", reason="x" * 2000)] * 60
    return [*churn, *turn(state, name)]


class Promises:
    """A file of the states that callers were shown, and the keys of the calls that led to them."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def note(self, state, key="-"):
        with self.path.open("a") as file:
            file.write(f"{state.seq} {state.head} {key}\n")

    def __call__(self):
        lines = map(str.split, self.path.read_text().split("\n")[:-1])
        return [(int(seq), head, key) for seq, head, key in lines]


def create(folder, turns=0):
    with Ledger.create(folder / "node.db", D16) as ledger:
        for number in range(turns):
            ledger.decide(turn, f"old-{number}", idempotency_key=f"old-{number}")
        return ledger.state


def write(folder, promises, name="pod", turns=12, threads=1, policy=turn):
    """Each thread decides, under a key or not, then appends, and reads what the others have."""

    def take_turns(thread):
        for number in range(turns):
            uid = f"{name}-{thread}-{number}"
            key = uid if policy is turn and not number % 2 else None
            promises.note(ledger.decide(policy, uid, idempotency_key=key).state, key or "-")
            for more in range(threads - 1):
                promises.note(ledger.append(*arrival(f"{uid}+{more}")).state)
            promises.note(ledger.state)

    with Ledger.open(folder / "node.db", timeout=60) as ledger, ThreadPoolExecutor(threads) as pool:
        list(pool.map(take_turns, range(threads)))


def write_despite_failures(folder, promises, threads):
    """Each thread makes each keyed call twice, and appends in between. Returns how many failed."""

    def take_turns(thread):
        failures = 0
        for number in range(12):
            key = f"pod-{thread}-{number // 2}"
            try:
                promises.note(ledger.append(*arrival(f"{key}+{number}")).state)
                promises.note(ledger.decide(turn, key, idempotency_key=key).state, key)
            except StorageFailed:
                failures += 1
            promises.note(ledger.state)
        return failures

    with Ledger.open(folder / "node.db", timeout=60) as ledger, ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(take_turns, range(threads)))


def write_and_die_of_a_failure(folder, promises):
    ledger = Ledger.open(folder / "node.db")
    with suppress(StorageFailed):
        for key in map("pod-{}".format, count()):
            promises.note(ledger.decide(turn, key, idempotency_key=key).state, key)
    os._exit(1)


def retry(folder, promises, key):
    with Ledger.open(folder / "node.db") as ledger:
        promises.note(ledger.decide(turn, key, idempotency_key=key).state, key)


def assert_kept(path, promises):
    """The ledger opens with no help, has every promise and no half commit, and takes writes."""
    with Ledger.open(path) as ledger:
        state, events = ledger.state, list(ledger.events())
        ends = {(event.seq, event.hash) for event in events if not event.more}
        assert {(seq, head) for seq, head, _ in promises} <= ends, "a promise was broken"
        assert state == ledger.replay()
        assert dict(state.allocations) == dict(ledger.replay().allocations)
        assert events[-1].kind in ("configure", "allocate")
        assert not events[-1].more
        arrivals = [event for event in events if event.kind == "allocate"]
        assert list(ledger.events(kind="allocate")) == arrivals
        for seq, _, key in [promise for promise in promises if promise[2] != "-"][-3:]:
            assert ledger.decide(turn, key, idempotency_key=key).state.seq == seq
        assert ledger.decide(turn, "afterwards").events[0].seq == state.seq + 1
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]


def flush_only_at_checkpoints():
    """Hold this process's connections to `synchronous=NORMAL`, whatever they ask for."""

    def ignore(action, name, *_):
        asks = (action, name) == (sqlite3.SQLITE_PRAGMA, "synchronous")
        return sqlite3.SQLITE_IGNORE if asks else sqlite3.SQLITE_OK

    @event.listens_for(Engine, "connect")
    def weaken(connection, _):
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.set_authorizer(ignore)


def upgrade(folder, scripts, revisions):
    """Open the ledger as the version that has these migrations."""
    migrations.__file__, migrations.REVISIONS = scripts, revisions
    Ledger.open(folder / "node.db").close()
