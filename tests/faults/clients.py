"""REST clients that call at random, and keep a journal of what they are told."""

import random
import time

import httpx

from tests.api.calls import body
from tests.faults.callers import PAUSE_SECONDS
from tests.faults.order import Journal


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
