"""Whether every caller's answer fits the log's order of events, at a point within its call.

The log names the order, so nothing is searched for. A commit has its own place in it. Any other
answer takes the earliest state that fits it, among those that no finished call had passed when it
began: the earliest leaves the most room for the calls after it.
"""

import json
from bisect import bisect_left
from collections import Counter
from heapq import heappop, heappush
from itertools import count
from math import inf
from time import monotonic_ns
from typing import NamedTuple

from numaledger import CpuSet


class Disorder(AssertionError):
    pass


class Call(NamedTuple):
    """What was asked, when, and what the answer says of the node at some instant in between.

    Calls that share an idempotency key share a `name`, which their events carry.
    """

    name: str
    start: float
    end: float = inf
    wrote: bool | None = None  # None if no answer came.
    expected: int | None = None  # It wrote if and only if the node was unchanged since this seq.
    seq: int | None = None
    held: dict | None = None  # Every pod's CPUs.
    pod: tuple | None = None  # A UID, and its CPUs or None.
    owned: int | None = None  # A CPU that some pod has.


class Step(NamedTuple):
    """A commit, and the node after it."""

    name: str
    seq: int
    changed: int
    held: dict


class Journal:
    """One caller's calls, in a file that is good up to the instant at which it is killed."""

    def __init__(self, folder, caller):
        self.path, self._names = folder / f"{caller}.calls", (f"{caller}-{n}" for n in count())

    def name(self):
        return next(self._names)

    def call(self, function, name, *arguments):
        """`function` gives the fields of its answer, or None if it cannot know."""
        self._note(call := Call(name, monotonic_ns()))
        if answer := function(name, *arguments):
            self._note(call := call._replace(end=monotonic_ns(), **answer))
        return call

    def _note(self, call):
        with self.path.open("a") as file:
            file.write(json.dumps(call) + "\n")


def read_calls(folder):
    lines = [line for file in folder.glob("*.calls") for line in file.read_text().split("\n")[:-1]]
    calls = (Call(*json.loads(line)) for line in lines)
    return list({(call.name, call.start): call for call in calls}.values())


def steps_of(events):
    """Fold stored JSON by rules of this module's own."""
    steps, held, names, changed = [], {}, set(), 0
    for event in events:
        kind, seq = event["kind"], event["seq"]
        if kind == "release":
            del held[event["uid"]]
            names.add(event["reason"])
        elif kind != "configure":
            names.add(uid := event["request"]["pod"]["uid"])
        if kind == "allocate":
            if any(CpuSet(event["cpus"]) & CpuSet(cpus) for cpus in held.values()):
                raise Disorder(f"event {seq} gives a CPU a second owner")
            held[uid] = event["cpus"]
        changed = changed if kind == "refuse" else seq
        if not event.get("more"):
            if len(names) > 1:
                raise Disorder(f"the commit that ends at {seq} mixes the calls {names}")
            steps.append(Step(names.pop() if names else "", seq, changed, dict(held)))
    if names:
        raise Disorder("the log ends in half a commit")
    return steps


def check(calls, events):
    steps = steps_of(events)
    places = {step.name: place for place, step in enumerate(steps) if step.name}
    began = {call.name: call.start for call in sorted(calls, key=lambda call: -call.start)}
    for name, commits in Counter(step.name for step in steps if step.name).items():
        if name not in began:
            raise Disorder(f"nobody asked for {name}")
        if commits > 1:
            raise Disorder(f"{name} was applied {commits} times")
    running, passed = [], 0
    for call in sorted(calls, key=lambda call: call.start):
        while running and running[0][0] < call.start:
            passed = max(passed, heappop(running)[1])
        if call.name in places:
            place = places[call.name]
            if place <= passed and call.start == began[call.name]:
                raise Disorder(f"{call} lies before what was answered before it began")
            stale = call.expected is not None and steps[place - 1].changed > call.expected
            if call.wrote is False or stale or not _fits(call, steps[place]):
                raise Disorder(f"{call} differs from its commit, {steps[place]}")
        elif call.wrote:
            raise Disorder(f"{call} was acknowledged, and is lost")
        else:
            place = _earliest(call, steps, passed)
        heappush(running, (call.end, place))


def _earliest(call, steps, passed):
    first = max(passed, bisect_left(steps, call.seq or 0, key=lambda step: step.seq))
    for place in range(first, len(steps)):
        step = steps[place]
        if _fits(call, step) and (call.expected is None or step.changed > call.expected):
            return place
    raise Disorder(f"{call} fits no state from seq {steps[passed].seq} on")


def _fits(call, step):
    return (
        call.seq in (None, step.seq)
        and call.held in (None, step.held)
        and (not call.pod or step.held.get(call.pod[0]) == call.pod[1])
        and (call.owned is None or any(call.owned in CpuSet(cpus) for cpus in step.held.values()))
    )
