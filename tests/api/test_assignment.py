"""Reusing what was encoded never changes an answer, and the index of rivals misses none."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from random import Random

from msgspec.structs import replace

from numaledger import (
    Allocate,
    CpuSet,
    Expression,
    LedgerError,
    Move,
    Observe,
    Release,
    Term,
)
from numaledger.api.answers import Assignment, PodAllocation
from numaledger.api.assignment import AssignmentEncoder
from numaledger.kube.heartbeat import Heartbeat
from numaledger.policies import place, reclaim, resize
from numaledger.store.affinity import minding
from numaledger.store.records import to_json
from numaledger.store.rules import degradations
from tests.builders import request
from tests.machines import without
from tests.policies.boards import GIB, empty, placed
from tests.policies.chance import APPS, random_node, random_request

FAULTS = (
    "not online", "held by", "short", "apart from", "to itself", "for now", "no CPU left", "given",
)  # fmt: skip


def some(rng, cpus, most):
    return CpuSet(rng.sample(sorted(cpus), min(len(cpus), rng.randint(1, most))))


def arrival(rng, name, machine):
    if rng.random() < 0.3:
        return request(name, 0.1, qos=rng.choice(["shared", "reclaimed"]), labels={"app": "web"})
    wanted = random_request(rng, name, machine)
    if rng.random() < 0.15:
        expression = Expression("app", rng.choice(["In", "NotIn"]), tuple(rng.sample(APPS, 2)))
        term = Term(match_expressions=(expression,), namespaces=rng.choice([(), ("*",)]))
        wanted = replace(wanted, anti_affinity=(term,))
    return replace(wanted, pod=replace(wanted.pod, namespace=rng.choice(["shop", "shop", "batch"])))


def decisions(rng, state, machine):
    """Anything that can happen to a node, facts that break its rules included."""
    uid, config = f"pod-{rng.randrange(12)}", state.config
    cpus = some(rng, machine.online, 4)
    if uid not in state.allocations:
        wanted = arrival(rng, uid, machine)
        if rng.random() < 0.7:
            return place(state, wanted)
        cpus = cpus if wanted.qos == "dedicated" else CpuSet()
        memory = rng.choice([{}, {machine.cpu_nodes[0].id: GIB}])
        return [Allocate(wanted, cpus, memory=memory, fact=True)]
    container, code = rng.choice([None, "app"]), rng.choice(["drift", "degraded", "agreed"])
    shrunk = tuple(replace(node, memory=GIB) for node in machine.numa_nodes)
    changed = rng.choice([machine, without(machine, cpus), replace(machine, numa_nodes=shrunk)])
    return rng.choice(
        [
            *[lambda: [Release(uid)]] * 3,
            lambda: [Move(uid, cpus, fact=True)],
            lambda: [Observe(uid, cpus, code, container, reason="seen")],
            lambda: resize(state, uid, rng.randint(1, 3)),
            lambda: reclaim(state, {one: rng.random() for one in state.allocations}),
            lambda: [replace(config, topology=changed, mode=rng.choice(["", "enforce"]))],
        ]
    )()


def histories(seeds):
    for seed in range(seeds):
        state = random_node(rng := Random(seed))
        machine = state.topology
        for _ in range(60):
            with suppress(LedgerError):
                state = state.after(*decisions(rng, state, machine))
            yield rng, state


def heard(rng, state, last):
    """Mostly the last heartbeat, which falls behind as the node changes."""
    now, running = datetime.now(UTC), last.running
    if rng.random() < 0.3:
        names = [uid for uid in state.allocations if rng.random() < 0.8]
        running = {
            uid: {name: state.cpus_of(uid, name) for name in ("app", "log")[: rng.randrange(3)]}
            for uid in names
        }
    time = now - timedelta(hours=rng.random() < 0.1)
    return Heartbeat(running, ("disk full",) * (rng.random() < 0.1), time=time)


def test_the_assignment_is_the_same_as_if_nothing_were_kept():
    encoder, beat, seen = AssignmentEncoder(), Heartbeat(), Counter()
    for rng, state in histories(150):
        if rng.random() < 0.2:  # The encoder does not see every state.
            continue
        for _ in range(rng.randint(1, 2)):
            beat = heard(rng, state, beat)
            given = beat if state.config.mode else None
            body = encoder.encode(state, given)
            assert body == to_json(Assignment.of(state, given))
        seen.update(word for word in (*FAULTS, "applied", "drifted") if word.encode() in body)
    assert seen.keys() == {*FAULTS, "applied", "drifted"}


def test_pods_are_degraded_exactly_as_if_every_pair_were_tried():
    for _, state in histories(150):
        for uid, held in state.allocations.items():
            slowly = degradations(state._accounts, held, list(state.allocations))
            assert state.degradations(uid) == tuple(slowly)


def test_whoever_has_a_term_about_a_pod_is_found_by_its_labels():
    for _, state in histories(60):
        requests = [held.request for held in state.allocations.values()]
        for pod in (one.pod for one in requests):
            concerned = {
                one.pod.uid
                for one in requests
                for term in one.affinity + one.anti_affinity
                if term.selects(pod, one.pod)
            }
            assert concerned <= minding(state._accounts, pod) <= state.allocations.keys()


def test_an_arrival_costs_one_answer_for_itself_and_one_for_all_on_the_shared_pool(monkeypatch):
    shared = [request(f"web-{number}", 0.1, qos="shared") for number in range(20)]
    state, encoder = placed(empty(), request("db"), *shared), AssignmentEncoder()
    encoder.encode(state, None)
    answered, answer = [], PodAllocation.of
    monkeypatch.setattr(
        PodAllocation, "of", lambda *call: answered.append(call[1]) or answer(*call)
    )
    encoder.encode(placed(state, request("cache")), None)
    assert answered == ["web-0", "cache"]
