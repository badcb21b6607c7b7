"""Other processes for a test to start, and what they run."""

import multiprocessing
import os
import random
import resource
import signal
import time
from contextlib import contextmanager
from itertools import count

from numaledger import Allocate, CpuSet, Ledger, Release
from numaledger.store import index, replay
from tests.builders import S8, request
from tests.store.steps import give

# Children of a fork server start at once, and inherit none of the test's open ledgers.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["pytest", "alembic.command", "numaledger.store.ledger"])


def start(target, *arguments):
    process = context.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def finish(process):
    process.join(180)
    process.kill()
    process.join()
    return process.exitcode


def kill(process):
    """The exit code, which says whether it had died of something else."""
    process.kill()
    return finish(process)


@contextmanager
def disk_full_at(size):
    """The kernel refuses this process any write past `size` bytes of a file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def dying_at(size):
    """The kernel kills this process at its first write past `size` bytes of a file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return disk_full_at(size)


def allocate_and_release(path, size):
    with Ledger.open(path) as ledger, dying_at(size):
        ledger.append(give("a", "1,5"), give("b", "2"), idempotency_key="k")
        ledger.append(Release("a"), Release("b"))


def allocate_and_close(path, size):
    ledger = Ledger.open(path)
    ledger.append(give("a", "1,5"), give("b", "2"), idempotency_key="k")
    with dying_at(size):
        ledger.close()


def create(path, size):
    with dying_at(size):
        Ledger.create(path, S8).close()


def take_turn(state, uid):
    """Every writer wants the same CPUs, so any two that decide on one state collide."""
    leaving = [Release(other) for other in list(state.allocations)[:-3]]
    return [*leaving, Allocate(request(uid), CpuSet(sorted(state.free)[:2]))]


def write_until_killed(path, name, acknowledgements):
    replay.SNAPSHOT_EVERY, index.BLOCK = 32, 16
    rng, file = random.Random(name), os.open(acknowledgements, os.O_WRONLY | os.O_APPEND)
    ledger = Ledger.open(path, actor=name, timeout=30)
    for turn in count():
        state = ledger.decide(take_turn, f"{name}-{turn}").state
        os.write(file, f"{state.seq} {state.head}\n".encode())
        if rng.random() < 0.03:
            ledger.close()
            ledger = Ledger.open(path, actor=name, timeout=30)


def write_until(ledger, name, barrier, seq):
    barrier.wait(30)
    for turn in count():
        if ledger.decide(take_turn, f"{name}-{turn}", actor=name).state.seq >= seq:
            return


def open_and_write_until(path, *arguments):
    with Ledger.open(path) as ledger:
        write_until(ledger, *arguments)


def hang(path, hanging):
    def policy(state):
        hanging.send(True)
        time.sleep(60)

    Ledger.open(path).decide(policy)
