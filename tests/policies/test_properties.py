"""Seeded random lives of random machines. `state.after` applies the store's own rules."""

from itertools import combinations
from random import Random

import pytest
from msgspec.structs import replace

from numaledger import CpuSet, Invalid, Move, Refuse, Refused, Release, Request, Term, Unsafe
from numaledger.policies import Relocation, place, rebalance, reclaim, resize
from numaledger.store.shapes import grid
from tests.builders import request as request_for
from tests.policies import brute_force
from tests.policies.boards import answer, empty
from tests.policies.chance import APPS, random_node, random_request


def arrive(rng, state):
    request = random_request(rng, f"pod-{state.seq}", state.topology)
    decisions = place(state, request)
    after, last = state.after(*decisions), decisions[-1]
    state = state.after(*(one for one in decisions if isinstance(one, Move)))  # Stepping aside.
    assert last.reason
    if request.qos != "dedicated":
        check_pooled(state, request, last)
    elif isinstance(last, Refuse):
        assert brute_force.fewest_nodes(state, request) is None, last.reason
    else:
        check_dedicated(state, after.allocations[request.pod.uid])
    return after


def check_dedicated(state, held):
    request, homes = held.request, state.topology.memory_homes
    room, shares = brute_force.open_cpus(state, request), brute_force.by_node(state, held.cpus)
    if request.numa == "exclusive":
        assert held.cpus == room & state.topology.cpus_on(shares)
    else:
        assert brute_force.suits_cores(state, request, held.cpus, room)
    if not isinstance(request.numa, str):
        assert shares == request.numa
    elif request.numa == "spread":
        unit = state.topology.threads_per_core if request.cores == "whole" else 1
        assert max(shares.values()) - min(shares.values()) <= unit or held.unmet
    else:
        remote = held.memory.keys() - {homes[node] for node in shares}
        assert len(shares) + len(remote) == brute_force.fewest_nodes(state, request)


def check_pooled(state, request, decision):
    if isinstance(decision, Refuse):
        assert decision.code in {
            *("affinity", "anti_affinity", "exclusive"),
            *(["insufficient_memory"] if request.memory else []),
            *([] if isinstance(request.numa, str) else ["unknown_node"]),
        }
    elif not isinstance(request.numa, str):
        assert set(decision.numa_nodes) == set(request.numa)
    elif request.numa == "single":
        assert len(decision.numa_nodes) == 1


def change_size(rng, state):
    held = rng.choice(list(state.allocations.values()))
    try:
        decisions = resize(state, held.pod.uid, rng.randint(1, 7))
    except Invalid:
        assert held.request.containers
        return state
    after = state.after(*decisions)
    if decisions and held.cpus:
        request, cpus = decisions[-1].request, after.allocations[held.pod.uid].cpus
        assert cpus <= held.cpus or cpus >= held.cpus
        if isinstance(decisions[-1], Refuse):
            assert not brute_force.can_resize(state, held, request), decisions[-1].reason
        elif request.numa != "exclusive":
            room = brute_force.open_cpus(state, request) | held.cpus | held.withheld
            assert brute_force.suits_cores(state, request, cpus, room)
    return after


def move(rng, state):
    uids = rng.sample(list(state.allocations), min(len(state.allocations), rng.randint(1, 3)))
    moves = [Relocation(uid, numa_node=rng.choice(state.topology.numa_nodes).id) for uid in uids]
    try:
        after = state.after(*rebalance(state, moves, "at random"))
    except (Refused, Unsafe) as error:  # The store alone judges the affinity of a set of moves.
        if isinstance(error, Unsafe) and error.code not in (
            "affinity",
            "anti_affinity",
            "exclusive",
        ):
            raise
        return state
    assert all(after.allocations[one.pod].numa_nodes == (one.numa_node,) for one in moves)
    return after


def size_pools(rng, state):
    usage = {uid: rng.uniform(0, 3) for uid in state.allocations if rng.random() < 0.7}
    for _ in range(rng.choice([1, 20])):
        decisions = reclaim(state, usage)
        state = state.after(*decisions)
        if all(len(pool.cpus) == pool.numbers["target"] for pool in decisions):
            assert reclaim(state, usage) == []
            break
    return state


def leave(rng, state):
    return state.after(Release(rng.choice(list(state.allocations))))


def live(seed, steps=30):
    rng = Random(seed)
    state = random_node(rng)
    for _ in range(steps):
        others = [change_size, change_size, move, size_pools, leave, leave, leave]
        state = rng.choice([arrive] * 7 + (others if state.allocations else []))(rng, state)


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_policies_are_safe_meet_the_request_and_refuse_only_the_impossible(first_seed):
    for seed in range(first_seed, first_seed + 100):
        live(seed)


@pytest.mark.parametrize("seed", range(20))
def test_the_nearest_of_64_nodes_are_found(seed):
    rng, topology = Random(seed), grid(sockets=16, nodes_per_socket=4)
    state = empty(topology, CpuSet(cpu for cpu in topology.online if rng.random() < 0.6))
    free = brute_force.by_node(state, state.free)
    request = request_for("wide", max(free.values()) + rng.randint(1, 6))
    nodes = answer(state, request).numa_nodes

    def distance(some):
        return sum(topology.node(one).distance_to(other) for one, other in combinations(some, 2))

    fitting = [s for s in combinations(free, len(nodes)) if sum(map(free.get, s)) >= request.cpus]
    assert distance(nodes) == min(map(distance, fitting))
    assert isinstance(answer(state, replace(request, numa="single")), Refuse)


def test_pods_step_aside_alike_whether_or_not_the_store_previews_it(monkeypatch):
    moved = 0
    for seed in range(150):
        state = random_node(rng := Random(seed))
        for number in range(10):
            request = random_request(rng, f"pod-{number}", state.topology)
            if number % 2:
                apart = Term({"app": rng.choice(APPS)}, zone=rng.choice(["numa", "socket"]))
                request = replace(request, anti_affinity=(apart,))
            elif rng.random() < 0.8:
                qos, movable = rng.choice(["shared", "reclaimed"]), rng.random() < 0.9
                request = Request(request.pod, 0.3, qos, movable=movable)
            decisions = place(state, request)
            with monkeypatch.context() as patch:
                patch.setattr("numaledger.policies.aside._is_unattached", lambda *_: False)
                assert place(state, request) == decisions, seed
            moved += any(isinstance(one, Move) for one in decisions)
            state = state.after(*decisions)
    assert moved > 30
