"""Under any run of decisions the store accepts what a plain model does, and ends up the same."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace as changed
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from msgspec.structs import replace

from numaledger import (
    Allocate,
    CpuSet,
    Invalid,
    Ledger,
    Move,
    NotFound,
    Observe,
    Reclaim,
    Refuse,
    Release,
    Resize,
    Term,
    Unsafe,
)
from numaledger.store import index, replay
from numaledger.store.decisions import KINDS
from numaledger.store.shapes import GIB
from tests.builders import D16, request
from tests.machines import without
from tests.store.model import EVERY_CPU, NODES, Model, Rejected, Tenant, require

UIDS = "abcdefgh"
dice = st.randoms(use_true_random=True)


def some(rng, likely, size):
    """Mostly CPUs that stand a chance, so that the node fills up; now and then any at all."""
    cpus = sorted(likely if len(likely) >= size and rng.random() < 0.85 else EVERY_CPU)
    return frozenset(rng.sample(cpus, size))


def as_request(uid, pod):
    return request(
        uid,
        pod.size,
        qos=pod.qos,
        labels={"app": pod.app},
        affinity=[Term({"app": pod.follows})] if pod.follows else [],
        anti_affinity=[Term({"app": pod.avoids})] if pod.avoids else [],
        memory=pod.memory * GIB,
        lend=pod.lend,
        movable=pod.movable,
        cores="isolate" if pod.isolate else "pack",
        isolated=pod.isolated,
    )


def as_grant(pod):
    memory = {pod.home: pod.memory * GIB} if pod.memory else {}
    return {"cpus": CpuSet(pod.cpus), "numa_nodes": sorted(pod.nodes), "memory": memory}


class Node(RuleBasedStateMachine):
    def __init__(self, path, seen):
        super().__init__()
        first = Ledger.create(path, D16, CpuSet("0,8"), memory_reserve=0)
        self.handles, self.model, self.seen = [first, Ledger.open(path)], Model(), seen
        self.past = {1: first.state}

    def attempt(self, rng, write, act):
        """Write to the store and act on the model. Both accept, or both reject."""
        model, ledger = deepcopy(self.model), rng.choice(self.handles)
        try:
            events, state, _ = write(ledger)
        except (Unsafe, NotFound, Invalid) as error:
            self.seen[error.code] += 1
            with pytest.raises(Rejected):
                act(model, None)
            return []
        act(model, set(state.reclaim))
        self.model, self.past[state.seq] = model, state
        self.seen.update(event.kind for event in events)
        return events

    def placed(self, rng, pod, also=frozenset()):
        if pod.qos != "dedicated":
            return changed(pod, nodes=frozenset(rng.sample([0, 1], rng.choice([0, 0, 1, 1, 2]))))
        likely = (self.model.isolated if pod.isolated else self.model.free()) | also
        if rng.random() < 0.15:
            offline = EVERY_CPU - self.model.online
            likely = self.model.cordoned | self.model.reserved | self.model.isolated | offline
        return self.on(pod, some(rng, likely & rng.choice([EVERY_CPU, *NODES.values()]), pod.size))

    def on(self, pod, cpus):
        nodes = frozenset(node for node in NODES if NODES[node] & cpus & self.model.online)
        return changed(pod, cpus=cpus, nodes=nodes, home=min(nodes, default=0))

    def held(self, rng):
        return rng.sample(sorted(self.model.pods), len(self.model.pods))

    @rule(rng=dice)
    def allocate(self, rng):
        for uid in rng.sample(UIDS, 3):
            qos = rng.choice([*["dedicated"] * 5, "shared", "shared", "reclaimed", "system"])
            own, fact = qos == "dedicated", rng.random() < 0.1
            pod = Tenant(
                qos=qos,
                size=rng.choice([1, 1, 2, 3] if own else [0.5, 2, 4.5, 9]),
                cpus=frozenset(),
                nodes=frozenset(),
                app=rng.choice("xyz"),
                avoids=rng.choice([*"xy", *[None] * 8]),
                follows=rng.choice([*"xy", *[None] * 6]),
                memory=rng.choice([0, 0, 24, 40]),
                home=0,
                lend=own and rng.random() < 0.4,
                movable=rng.random() < 0.85,
                isolate=own and rng.random() < 0.15,
                isolated=own and rng.random() < 0.08,
            )
            self.admit(rng, uid, self.placed(rng, pod), fact)

    def admit(self, rng, uid, pod, fact):
        decision = Allocate(as_request(uid, pod), fact=fact, **as_grant(pod))
        self.attempt(
            rng,
            lambda ledger: ledger.append(decision),
            lambda model, kept: model.allocate(uid, pod, fact, kept),
        )

    @rule(rng=dice)
    def release(self, rng):
        uid = rng.choice(UIDS)
        self.attempt(
            rng,
            lambda ledger: ledger.append(Release(uid)),
            lambda model, kept: model.release(uid, kept),
        )

    @rule(rng=dice)
    def move_and_resize(self, rng):
        pods = {uid: self.model.pods[uid] for uid in self.held(rng)[: rng.randint(1, 3)]}
        vacated = frozenset().union(*(pod.cpus for pod in pods.values()))
        decisions, moved = [], []
        for uid, pod in pods.items():
            if rng.random() < 0.3:
                pod = changed(pod, size=rng.randint(1, 4), app=rng.choice("xyz"), lend=False)
                pods[uid] = pod = self.placed(rng, pod, vacated)
                decisions.append(Resize(as_request(uid, pod), **as_grant(pod)))
            else:
                pods[uid] = after = self.placed(rng, pod, vacated)
                decisions.append(Move(uid, **as_grant(after)))
                if after.cpus != pod.cpus if pod.cpus else after.nodes != pod.nodes:
                    moved.append(uid)

        def act(model, kept):
            require(all(model.pods[uid].movable or model.hurts(uid) for uid in moved))
            model.change(pods, kept)

        self.attempt(rng, lambda ledger: ledger.append(*decisions), act)

    @rule(rng=dice)
    def reclaim(self, rng):
        node = rng.randrange(2)
        likely = self.model.reclaimable() & NODES[node]
        cpus = some(rng, likely, rng.randint(0, len(likely)))
        self.attempt(
            rng,
            lambda ledger: ledger.append(Reclaim(node, CpuSet(cpus))),
            lambda model, _: model.set_pool(node, cpus),
        )

    @rule(rng=dice)
    def change_settings(self, rng):
        likely = rng.choice([self.model.unowned(), self.model.online])
        reserved, cordoned = (some(rng, likely, rng.randrange(n)) for n in (3, 5))
        strict = rng.random() < 0.5
        self.attempt(
            rng,
            lambda ledger: ledger.configure(
                reserved=CpuSet(reserved), cordoned=CpuSet(cordoned), strict_reservation=strict
            ),
            lambda model, kept: model.set_aside(reserved, cordoned, strict, kept),
        )

    @rule(rng=dice)
    def change_machine(self, rng):
        offline, memory = some(rng, EVERY_CPU, rng.choice([0, 0, 1, 4])), rng.choice([64, 64, 32])
        isolated = rng.choice([frozenset(), frozenset({7, 15})])
        nodes = tuple(replace(node, memory=memory * GIB) for node in D16.numa_nodes)
        machine = without(replace(D16, numa_nodes=nodes, isolated=CpuSet(isolated)), offline)

        def act(model, kept):
            model.online, model.isolated = EVERY_CPU - offline, isolated - offline
            model.memory = memory
            for uid, pod in model.pods.items():
                nodes = frozenset(node for node in NODES if NODES[node] & pod.cpus - offline)
                model.pods[uid] = changed(pod, nodes=nodes or pod.nodes)
            model.settle_pools(set(), kept)

        self.attempt(rng, lambda ledger: ledger.configure(topology=machine), act)

    @rule(rng=dice)
    def refuse_and_observe(self, rng):
        uid, other, code = rng.choice("ab"), rng.choice(UIDS), rng.choice(["full", "split"])
        repeated = self.model.refused.get(uid) == code

        def act(model, _):
            require(other in model.pods)
            model.refused[uid], model.observed[other] = code, None

        decisions = Refuse(request(uid), code), Observe(other, None)
        if events := self.attempt(rng, lambda ledger: ledger.append(*decisions), act):
            assert len(events) == (1 if repeated else 2)

    @rule(rng=dice)
    def reopen_and_look_back(self, rng):
        self.handles.pop(0).close()
        self.handles.append(ledger := Ledger.open(self.handles[0].path))
        seq, uid = rng.choice(list(self.past)), rng.choice(UIDS)
        assert ledger.state_at(seq) == self.past[seq]
        self.agree(ledger.replay())
        about = [event for event in ledger.events() if event.pod and event.pod.uid == uid]
        assert list(ledger.events(pod=uid)) == about

    @invariant()
    def the_store_agrees(self):
        self.agree(self.handles[-1].state)  # The other handle is left to fall behind.

    def agree(self, state):
        model = self.model
        assert state == self.past[max(self.past)]
        assert (state.free, state.shared) == (model.free(), model.shared())
        observed = {uid: found[""].cpus for uid, found in state.observed.items()}
        assert (state.reclaim, observed) == (model.reclaim, model.observed)
        assert state.degraded.keys() == model.degraded()
        assert state.allocations.keys() == model.pods.keys()
        for uid, pod in model.pods.items():
            held = state.allocations[uid]
            assert (held.cpus, held.cpus | held.withheld) == (pod.cpus, model.claim(pod))
            assert set(held.numa_nodes) == pod.nodes
            assert set() < state.cpus_of(uid) <= model.online
        for node in NODES:
            bound = sum(pod.memory for pod in model.pods.values() if pod.home == node)
            assert state.memory_free(node) == (model.memory - bound) * GIB

    def teardown(self):
        with self.handles[0] as one, self.handles[1] as other:
            assert one.state == other.state == one.replay()


@pytest.fixture
def folder():
    """In memory where there is such a place, since thousands of flushes prove nothing here."""
    with TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as name:
        yield Path(name)


def test_the_store_accepts_exactly_what_the_model_does(folder, monkeypatch):
    monkeypatch.setattr(replay, "SNAPSHOT_EVERY", 3)
    monkeypatch.setattr(replay, "SKIM_FROM", 2)
    monkeypatch.setattr(index, "BLOCK", 4)
    paths, seen = (folder / f"{number}.db" for number in count()), Counter()
    unseen = {*KINDS, "owned", "offline", "reserved", "cordoned", "isolated", "shared_pool"}
    unseen |= {"memory", "affinity", "anti_affinity", "immovable", "settings"}
    # What a seed gives shifts with the source's constants, so a rare rule may take another round.
    for number in range(10):
        machine = seed(number)(lambda: Node(next(paths), seen))
        run_state_machine_as_test(
            machine, settings=settings(max_examples=80, stateful_step_count=60)
        )
        if not (unseen := unseen - seen.keys()):
            break
    assert not unseen
