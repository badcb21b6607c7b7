"""Programs that use the library, at random, and keep a journal of what they are told."""

import random
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from os import _exit
from traceback import print_exception

from numaledger import Ledger, NotFound, Release, Stale, Unsafe
from tests.faults.order import Journal
from tests.faults.writing import turn
from tests.store.steps import give

PAUSE_SECONDS = 0.002


def told(state, **more):
    held = {uid: str(one.cpus) for uid, one in state.allocations.items()}
    return {"seq": state.seq, "held": held, "wrote": False, **more}


class Program:
    """Threads that share one `Ledger`. Each method is a call, and gives its answer's fields."""

    def __init__(self, ledger):
        self.ledger, self.latest_key = ledger, None

    def read(self, name):
        return told(self.ledger.state)

    def last_event(self, name):
        return {"seq": next(self.ledger.events(order="desc", limit=1)).seq, "wrote": False}

    def decide(self, name):
        return told(self.ledger.decide(turn, name).state, wrote=True)

    def decide_once(self, name):
        self.latest_key = name
        return told(self.ledger.decide(turn, name, idempotency_key=name).state, wrote=True)

    def append_if_unchanged(self, name):
        state = self.ledger.state
        try:
            commit = self.ledger.append(*turn(state, name), expect_seq=state.seq)
        except Stale:
            return {"wrote": False, "expected": state.seq}
        return told(commit.state, wrote=True, expected=state.seq)

    def append(self, name):
        cpu = max(self.ledger.state.free)
        try:
            return told(self.ledger.append(give(name, [cpu])).state, wrote=True)
        except Unsafe:
            return {"wrote": False, "owned": cpu}

    def release(self, name):
        uid = min(self.ledger.state.allocations, default="nobody")
        try:
            commit = self.ledger.append(Release(uid, reason=name))
        except NotFound:
            return {"wrote": False, "pod": (uid, None)}
        return told(commit.state, wrote=True, pod=(uid, None))

    def act(self, journal, rng):
        if self.latest_key and rng.random() < 0.15:  # Often while that call is still under way.
            journal.call(self.decide_once, self.latest_key)
        appends = [self.append, self.append, self.append_if_unchanged, self.release]
        call = rng.choice([self.read, self.decide, self.decide_once, *appends])
        journal.call(call, journal.name())


def write(path, folder, caller, threads):
    def loop(thread):
        journal, rng = Journal(folder, f"{caller}.{thread}"), random.Random(f"{caller}.{thread}")
        while True:
            program.act(journal, rng)
            time.sleep(rng.choice([0, 0, PAUSE_SECONDS * threads]))

    program, pool = Program(Ledger.open(path, timeout=60)), ThreadPoolExecutor(threads)
    ended, _ = wait([pool.submit(loop, n) for n in range(threads)], return_when=FIRST_EXCEPTION)
    print_exception(ended.pop().exception())
    _exit(1)


def read(path, folder, caller):
    journal = Journal(folder, caller)
    while True:
        with Ledger.open(path) as ledger:
            program = Program(ledger)
            for call in [program.read, program.last_event] * 20:
                journal.call(call, journal.name())
                time.sleep(PAUSE_SECONDS)
