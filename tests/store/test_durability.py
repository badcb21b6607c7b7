"""A commit is whole or absent, and is acknowledged only once it is on the disk."""

import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from numaledger import Busy, CpuSet, Ledger, NotALedger, Release, StorageFailed
from numaledger.store.database import Database
from tests.builders import S8
from tests.store import children
from tests.store.children import disk_full_at, finish, start
from tests.store.steps import give, run_sql

PAGE, WAL_HEADER, FRAME_HEADER = 4096, 32, 24


def write_boundaries():
    """Where each write to a new write-ahead log starts, and the middle of each page."""
    yield 0
    for frame in range(WAL_HEADER, 100 * PAGE, FRAME_HEADER + PAGE):
        yield from (frame, frame + FRAME_HEADER, frame + PAGE // 2)


def killed_copies(ledger, target, sizes):
    """A copy of the ledger for each size at which `target` dies, until it no longer does."""
    ledger.close()
    for size in sizes:
        path = shutil.copy(ledger.path, ledger.path.with_name(f"{size}.db"))
        if (code := finish(start(target, path, size))) == 0:
            return
        assert code == -signal.SIGXFSZ
        with Ledger.open(path) as restarted:
            yield restarted
        assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_kill_at_any_write_leaves_a_commit_whole_or_absent_and_a_retry_safe(small):
    outcomes = set()
    for ledger in killed_copies(small, children.allocate_and_release, write_boundaries()):
        state = ledger.state
        outcomes.add((state.seq, str(state.dedicated), str(state.shared)))
        ledger.append(give("a", "1,5"), give("b", "2"), idempotency_key="k")
        assert (ledger.state.seq, ledger.state) == (3, ledger.replay())
    assert outcomes == {(1, "", "0-7"), (3, "1-2,5", "0,3-4,6-7")}


def test_a_kill_during_the_closing_checkpoint_loses_nothing(small):
    copies = killed_copies(small, children.allocate_and_close, range(0, 100 * PAGE, PAGE))
    assert {str(ledger.replay().dedicated) for ledger in copies} == {"1-2,5"}


def test_a_kill_during_creation_leaves_a_file_that_can_be_created_again(tmp_path):
    for size in (0, PAGE, 8 * PAGE):
        path = tmp_path / f"{size}.db"
        assert finish(start(children.create, path, size)) == -signal.SIGXFSZ
        with pytest.raises(NotALedger, match="empty"):
            Ledger.open(path)
        with Ledger.create(path, S8) as ledger:
            assert ledger.replay().seq == 1


def full_disk(path):
    return disk_full_at(Path(f"{path}-wal").stat().st_size + 100)


@contextmanager
def another_programs_lock(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize(
    ("fault", "error"), [(full_disk, StorageFailed), (another_programs_lock, Busy)]
)
def test_a_commit_that_fails_changes_nothing_and_can_be_retried(small, fault, error, key):
    before = small.append(give("b", "2,6")).state
    with Ledger.open(small.path, timeout=0.05) as ledger:
        for decision in (give("a", "1,5"), Release("b")):
            with pytest.raises(error), fault(ledger.path):
                ledger.append(decision, idempotency_key=key)
            assert ledger.state == ledger.replay() == before
        ledger.append(give("a", "1,5"), Release("b"), idempotency_key=key)
    assert small.state.dedicated == CpuSet("1,5")


def test_a_commit_that_landed_though_it_failed_is_found_and_not_repeated(small, monkeypatch):
    write = Database.write

    def write_and_fail(*arguments):
        write(*arguments)
        raise StorageFailed("the flush failed")

    with monkeypatch.context() as patch:
        patch.setattr(Database, "write", write_and_fail)
        with pytest.raises(StorageFailed):
            small.append(give("a", "1,5"), idempotency_key="k")
    (event,) = small.append(give("a", "1,5"), idempotency_key="k").events
    assert (event.seq, small.state.seq, small.state.dedicated) == (2, 2, {1, 5})


def test_every_commit_is_flushed(small):
    with Ledger.open(small.path) as reopened:
        for ledger in (small, reopened):
            assert ledger._database.read_locked("PRAGMA synchronous") == [(2,)]
            assert ledger._database.read_locked("PRAGMA journal_mode") == [("wal",)]
