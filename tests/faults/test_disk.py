"""A disk that is full, fails a flush or turns read-only costs the call, and nothing more."""

import errno
import os
import random
import shutil
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import pytest

from numaledger import Ledger, StorageFailed
from numaledger.audit import verify
from tests.api.calls import allocate, body, cpus_by_pod, problem
from tests.faults import writing
from tests.faults.chores import CHORES, Failed, Restore, command
from tests.faults.writing import Promises, assert_kept, turn
from tests.programs import serving
from tests.store.steps import run_sql

PAGE = 4096


@contextmanager
def full(volume, but=0):
    space = os.statvfs(volume)
    (ballast := volume / "ballast").write_bytes(bytes(space.f_bavail * space.f_frsize - but))
    yield
    ballast.unlink()


@contextmanager
def read_only(folder):
    """As a read-only mount is to a program: files that it has open already can still be written."""
    subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], check=True)
    yield
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def flushes_failing(disk, code=errno.EIO):
    disk.answer = lambda: code
    yield
    disk.answer = lambda: 0


def fail_flush(disk, number):
    """Fail only that flush from now, counting from 0. The list gets a mark when it has."""
    flushes, failed = count(), []

    def answer():
        if next(flushes) != number:
            return 0
        failed.append(True)
        return errno.EIO

    disk.answer = answer
    return failed


def assert_server_outlasts(fault, folder):
    """Writes are turned away and reads go on, and afterwards a retry takes effect once."""
    writing.create(folder)
    with serving("--db", folder / "node.db") as server, server.client() as api:
        held = {"db": allocate(api, "db")["cpus"]}
        call = {"json": body("web"), "headers": {"Idempotency-Key": "k"}}
        with fault:
            for _ in range(2):
                assert problem(api.post("/v1/allocations", **call)) == (503, "storage_failed")
                assert problem(api.delete("/v1/allocations/db")) == (503, "storage_failed")
                assert problem(api.get("/v1/head")) == (503, "storage_failed")  # It has no key yet.
                assert cpus_by_pod(api) == held
        answers = [api.post("/v1/allocations", **call) for _ in range(2)]
        assert [answer.status_code for answer in answers] == [201, 201]
        assert cpus_by_pod(api) == held | {"web": answers[0].json()["cpus"]}
        assert verify(api.get("/v1/export").content.splitlines()).last == 3


def test_a_ledger_on_a_full_disk_is_read_and_takes_writes_again_once_there_is_room(volume):
    promises = [(1, writing.create(volume).head, "-")]
    with Ledger.open(volume / "node.db") as ledger:
        for pages in range(12):
            name = f"pod-{pages}"
            with full(volume, but=pages * PAGE):
                with pytest.raises(StorageFailed, match="disk is full"):  # noqa: PT012
                    for number in count():
                        key = f"{name}-{number}"
                        state = ledger.decide(turn, key, idempotency_key=key).state
                        promises.append((state.seq, state.head, key))
                assert ledger.state.seq == ledger.replay().seq == promises[-1][0]
            state = ledger.decide(turn, key, idempotency_key=key).state
            promises.append((state.seq, state.head, key))
        with full(volume):
            ledger.close()
    assert_kept(volume / "node.db", promises)


def test_threads_that_meet_a_full_disk_together_are_each_told_the_truth(volume, tmp_path):
    writing.create(volume)
    with full(volume, but=100 * PAGE):
        promises = Promises(tmp_path / "promises")
        assert writing.write_despite_failures(volume, promises, threads=4)
    assert_kept(volume / "node.db", promises())


def test_a_server_outlasts_a_full_disk(volume):
    assert_server_outlasts(full(volume), volume)


@pytest.mark.parametrize("chore", CHORES)
def test_a_chore_that_runs_out_of_room_anywhere_says_so_and_can_run_again(volume, folder, chore):
    (chore := chore()).prepare(folder)
    for pages in count(0, 3):
        copy, finished = shutil.copytree(folder, volume / "node"), False
        with full(volume, but=pages * PAGE), suppress(Failed, StorageFailed):
            chore.run(copy)
            finished = True
        assert not [*copy.rglob(".unfinished-*")]
        chore.check(copy, finished)
        shutil.rmtree(copy)
        if finished:
            break
    assert pages


@pytest.mark.parametrize("threads", [1, 4])
def test_no_commit_is_acknowledged_on_a_flush_that_failed(disk, folder, process, tmp_path, threads):
    promises, flushes = Promises(tmp_path / "promises"), count(1)
    writing.create(folder)
    disk.watch(folder, promises)
    disk.answer = lambda: 0 if next(flushes) % 4 else errno.EIO
    assert process().submit(writing.write_despite_failures, folder, promises, threads).result()
    assert promises()
    for moment in disk.moments():
        moment.wreck(wreck := tmp_path / "wreck", random.Random(0), loss=1)
        assert_kept(wreck / "node.db", moment.promises)
        shutil.rmtree(wreck)


@pytest.mark.parametrize("code", [errno.EIO, errno.EROFS], ids=errno.errorcode.get)
def test_a_server_outlasts_flushes_that_fail(disk, folder, code):
    assert_server_outlasts(flushes_failing(disk, code), folder)


@pytest.mark.parametrize("chore", CHORES)
def test_a_chore_whose_flush_fails_anywhere_says_so_and_can_run_again(
    disk, folder, process, tmp_path, chore
):
    (chore := chore()).prepare(folder)
    worker = process()
    for number in count():
        copy, finished = shutil.copytree(folder, tmp_path / f"{number}"), False
        failed = fail_flush(disk, number)
        disk.watch(copy)
        with suppress(Failed, StorageFailed):
            worker.submit(chore.run, copy).result()
            finished = True
        disk.moments()[-1].wreck(wreck := tmp_path / f"wreck-{number}", random.Random(0), loss=1)
        chore.check(copy, finished)
        chore.check(wreck, finished)
        if not failed:
            break
    assert number
    assert finished


def test_a_ledger_that_is_created_though_a_flush_fails_has_a_write_ahead_log(
    disk, process, tmp_path
):
    worker = process()
    for number in count():
        failed, folder = fail_flush(disk, number), tmp_path / f"{number}"
        with suppress(StorageFailed):
            worker.submit(writing.create, folder).result()
            assert run_sql(folder / "node.db", "PRAGMA journal_mode") == [("wal",)]
        if not failed:
            break
    assert number


def test_a_ledger_in_a_read_only_folder_says_so_and_is_unharmed(volume):
    state = writing.create(volume, turns=3)
    with read_only(volume):
        with pytest.raises(StorageFailed, match=r"(?i)read-only"):
            Ledger.open(volume / "node.db")
        with pytest.raises(StorageFailed, match=r"(?i)read-only"):
            writing.create(volume / "other")
    assert_kept(volume / "node.db", [(state.seq, state.head, "-")])


def test_a_backup_is_restored_from_a_read_only_folder(volume, folder):
    (chore := Restore()).prepare(volume)
    with read_only(volume):
        command("restore", volume / "copy.db", "--db", folder / "new/node.db")
    assert chore.is_done(folder)
    assert [path.name for path in folder.rglob("*") if path.is_dir()] == ["new"]


def test_a_server_outlasts_a_read_only_folder(volume):
    writing.create(volume)
    with serving("--db", volume / "node.db") as server, server.client() as api:
        assert cpus_by_pod(api) == {}
        with read_only(volume):
            status = api.post("/v1/allocations", json=body("db")).status_code
            assert (status, len(cpus_by_pod(api))) in [(201, 1), (503, 0)]
            assert problem(api.get("/v1/head")) == (503, "storage_failed")
        allocate(api, "web")
        assert verify(api.get("/v1/export").content.splitlines()).last == 2 + (status == 201)
