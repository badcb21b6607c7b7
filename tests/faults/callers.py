"""Programs that use one node at once, at random, and keep a journal of what they are told."""

import random
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from os import _exit
from traceback import print_exception

import httpx

from numaledger import Ledger, NotFound, Release, Stale
from tests.api.calls import body
from tests.faults.order import Journal
from tests.faults.writing import turn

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
        calls = [self.read, self.decide, self.decide_once, self.append_if_unchanged, self.release]
        journal.call(rng.choice(calls), journal.name())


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


class Client:
    """Calls whichever server is up, and repeats a write under its key until it has an answer."""

    def __init__(self, current):
        self.current, self.seen = current, ["nobody"]

    def send(self, method, path, key=None, **options):
        try:
            headers = {"Idempotency-Key": key} if key else {}
            answer = self.current().request(method, path, headers=headers, **options)
        except httpx.TransportError:
            return None, None
        return answer.status_code, answer.json()

    def assignment(self, name):
        match self.send("GET", "/v1/assignment"):
            case 200, {"seq": seq, "allocations": found}:
                held = {one["pod"]["uid"]: one["cpus"] for one in found}
                self.seen = [*held] or self.seen
                return {"wrote": False, "seq": seq, "held": held}
            case other:
                return unanswered(*other)

    def allocation(self, name, uid):
        match self.send("GET", f"/v1/allocations/{uid}"):
            case (200 | 404, answer):
                return {"wrote": False, "pod": (uid, answer.get("cpus"))}
            case other:
                return unanswered(*other)

    def allocate(self, name, cpus):
        match self.send("POST", "/v1/allocations", name, json=body(name, cpus)):
            case (201 | 409, answer):  # A refusal is an event too.
                return {"wrote": True, "pod": (name, answer.get("cpus"))}
            case other:
                return unanswered(*other)

    def release(self, name, uid):
        match self.send("DELETE", f"/v1/allocations/{uid}", name, params={"reason": name}):
            case (200 | 404 as status, answer):
                return {"wrote": status == 200, "seq": answer.get("seq"), "pod": (uid, None)}
            case other:
                return unanswered(*other)

    def run(self, folder, caller, stop):
        journal, rng = Journal(folder, caller), random.Random(caller)
        while not stop.is_set():
            uid, name = rng.choice(self.seen), journal.name()
            call, *arguments = rng.choice(
                [
                    (self.assignment,),
                    (self.allocation, uid),
                    (self.allocate, rng.choice([1, 2, 17])),
                    (self.release, uid),
                ]
            )
            while journal.call(call, name, *arguments).wrote is None and not stop.is_set():
                time.sleep(PAUSE_SECONDS)


def unanswered(status, answer):
    assert status is None or answer["code"] == "busy", answer
