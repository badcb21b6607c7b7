"""The history that every contestant is given: pods coming and going on a busy 256-CPU node."""

import json
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any
from uuid import UUID

from numaledger import Allocate, CpuSet, Ledger, Pod, Release, Request, State
from numaledger.policies import place
from numaledger.store.shapes import SHAPES

TOPOLOGY, RESERVED = SHAPES["2s-256"](), CpuSet.parse("0,128")
PODS, BATCH, EVENTS_PER_TURN = 250, 100, 2000
ACTOR = "agent"
APPS = ("checkout", "search", "postgres", "encode", "gateway", "redis", "ranker", "ingest")

Plain = dict[str, Any]
Holdings = dict[str, list[int]]  # The CPUs of each UID: none, for a shared pod.


class Work:
    """The first `PODS` decisions fill the node. Then a pod leaves and another arrives, in turn.

    `lines` and `plain` are those decisions as they are stored in the ledger at `history`.
    """

    def __init__(self, folder: Path, turns: int, scale: float) -> None:
        self.folder, self.turns, self.scale = folder, turns, scale
        count = PODS + turns * self.scaled(EVENTS_PER_TURN // BATCH) * BATCH
        self.decisions = list(islice(churn(Random(0)), count))
        with self.ledger(count) as ledger:
            self.history, self.lines = ledger.path, list(ledger.lines(after=1))
        self.plain: list[Plain] = [json.loads(line) for line in self.lines]

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def path(self, name: str) -> Path:
        """A file of this name that no other contestant has."""
        return Path(tempfile.mkdtemp(dir=self.folder), name)

    def ledger(self, count: int = PODS) -> Ledger:
        """A new ledger with the first `count` decisions in it."""
        ledger = Ledger.create(self.path("node.db"), TOPOLOGY, RESERVED, actor=ACTOR, node="bench")
        for start in range(0, count, BATCH):
            ledger.append(*self.decisions[start : min(count, start + BATCH)])
        return ledger

    def holdings(self, count: int | None = None) -> Holdings:
        """The right answer after `count` decisions, worked out with no store."""
        held: Holdings = {}
        for decision in self.decisions[:count]:
            if isinstance(decision, Allocate):
                held[decision.pod.uid] = list(decision.cpus)
            else:
                del held[decision.uid]
        return held


def holdings_of(state: State) -> Holdings:
    return {uid: list(held.cpus) for uid, held in state.allocations.items()}


def churn(random: Random) -> Iterator[Allocate | Release]:
    state = State.empty(TOPOLOGY, RESERVED)
    while True:
        if len(state.allocations) < PODS:
            (decision,) = place(state, arrival(random))
        else:
            decision = Release(random.choice(list(state.allocations)), reason="the pod finished")
        if isinstance(decision, Allocate | Release):  # Refusals are left out: the peers keep none.
            state = state.after(decision)
            yield decision


def arrival(random: Random) -> Request:
    """Two pods in five are dedicated, which takes about 70% of the CPUs."""
    uid, app = str(UUID(int=random.getrandbits(128), version=4)), random.choice(APPS)
    labels = {"app": app, "tier": random.choice(("web", "data")), "pod-template-hash": uid[-10:]}
    namespace, name = random.choice(("shop", "batch", "infra")), f"{app}-{uid[-10:]}-{uid[:5]}"
    pod = Pod(uid=uid, namespace=namespace, name=name, labels=labels)
    if random.random() < 0.4:
        return Request(pod, cpus=random.choice((1, 1, 1, 2, 2, 4)))
    return Request(pod, cpus=random.choice((0.05, 0.1, 0.25)), qos="shared")
