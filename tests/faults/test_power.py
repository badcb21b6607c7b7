"""The power fails at every flush, and what was not flushed is dropped, torn or kept."""

import errno
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

from numaledger import Ledger, migrations
from tests.api.calls import allocate
from tests.faults import writing
from tests.faults.chores import CHORES, lines
from tests.faults.disk import DIE
from tests.faults.soak import seeded
from tests.faults.writing import Promises, assert_kept
from tests.programs import serving
from tests.store.steps import run_sql
from tests.store.test_files import release  # noqa: F401

LOSSES = (1, 0.5, 0.03, 0)
REVISION = "SELECT * FROM alembic_version"


@pytest.fixture
def wrecks(disk, tmp_path, seed, record_property):
    """Each moment since the disk began to watch, with a folder as a power cut then left it."""

    def wrecks(losses=LOSSES):
        rng, folder, moments = random.Random(seed), tmp_path / "wreck", disk.moments()
        record_property("cuts", len(moments) * len(losses))
        assert len(moments) > 1, "no flush was seen"
        for moment in moments:
            for loss in losses:
                moment.wreck(folder, rng, loss)
                yield moment, folder
                shutil.rmtree(folder)

    return wrecks


@pytest.fixture
def promises(disk, folder, tmp_path):
    """Those made of a new ledger, which the disk is watching."""
    promises = Promises(tmp_path / "promises")
    promises.note(writing.create(folder))
    disk.watch(folder, promises)
    return promises


def assert_all_kept(wrecks):
    for moment, folder in wrecks:
        assert_kept(folder / "node.db", moment.promises)


@seeded
def test_no_power_cut_loses_an_acknowledged_commit(folder, process, promises, wrecks):
    writer = process()
    for name in ("first", "reopened"):
        writer.submit(writing.write, folder, promises, name, turns=8).result()
    assert_all_kept(wrecks())


@pytest.mark.parametrize("seed", [0])
def test_the_same_cuts_lose_commits_under_synchronous_normal(folder, process, promises, wrecks):
    writer = process()
    writer.submit(writing.flush_only_at_checkpoints).result()
    writer.submit(writing.write, folder, promises).result()
    with pytest.raises(AssertionError, match="a promise was broken"):
        assert_all_kept(wrecks())


@seeded
def test_no_thread_or_process_is_shown_what_a_power_cut_can_lose(folder, process, promises, wrecks):
    jobs = [process().submit(writing.write, folder, promises, name, 3, threads=4) for name in "ab"]
    for job in jobs:
        job.result()
    assert_all_kept(wrecks([1, 0.03]))


@seeded
def test_a_power_cut_in_a_snapshot_or_a_checkpoint_loses_nothing(folder, process, promises, wrecks):
    process().submit(writing.write, folder, promises, turns=24, policy=writing.bulky_turn).result()
    assert_all_kept(wrecks([0.5, 0.002]))
    assert run_sql(folder / "node.db", "SELECT seq FROM snapshots")


@seeded
@pytest.mark.parametrize("fate", [DIE, errno.EIO], ids=["killed", "failed"])
def test_a_commit_that_a_dead_writer_left_unflushed_is_flushed_before_it_is_shown(
    disk, folder, process, promises, wrecks, fate
):
    disk.answer = lambda: fate if len(promises()) == 3 else 0
    with pytest.raises(BrokenProcessPool):
        process().submit(writing.write_and_die_of_a_failure, folder, promises).result()
    disk.answer = lambda: 0
    process().submit(writing.retry, folder, promises, "pod-2").result()
    assert_all_kept(wrecks())


@seeded
def test_no_power_cut_loses_what_the_server_answered(disk, folder, wrecks):
    answers = {}
    writing.create(folder)
    disk.watch(folder, answers.copy)

    def call(name):
        answers[name] = allocate(api, name, cpus=1)["cpus"]

    with (
        serving("--db", folder / "node.db") as server,
        server.client() as api,
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(call, "abcdefghijkl"))
    for moment, wreck in wrecks():
        with Ledger.open(wreck / "node.db") as ledger:
            held = {uid: str(one.cpus) for uid, one in ledger.replay().allocations.items()}
        assert moment.promises.items() <= held.items() <= answers.items()


@seeded
@pytest.mark.parametrize("chore", CHORES)
def test_a_power_cut_leaves_a_chore_done_or_ready_to_run_again(
    disk, folder, process, wrecks, chore
):
    (chore := chore()).prepare(folder)
    disk.watch(folder)
    process().submit(chore.run, folder).result()
    for moment, wreck in wrecks([1, 0.5, 0.03]):
        chore.check(wreck, moment.finished)


@seeded
def test_a_power_cut_leaves_an_upgrade_done_or_not_begun(disk, folder, process, wrecks, release):  # noqa: F811
    writing.create(folder, turns=30)
    events, previous = lines(folder / "node.db"), migrations.REVISIONS[-1]
    release("INSERT INTO notes SELECT hex(body) FROM events")
    disk.watch(folder)
    version = migrations.__file__, migrations.REVISIONS
    process().submit(writing.upgrade, folder, *version).result()
    found = set()
    for moment, wreck in wrecks():
        path = wreck / "node.db"
        ((revision,),) = run_sql(shutil.copytree(wreck, wreck / "copy") / path.name, REVISION)
        found.add(revision)
        assert revision == "next" or not moment.finished
        assert lines(path) == events
        assert run_sql(path, "SELECT count(*) FROM notes") == [(len(events),)]
    assert found == {previous, "next"}
