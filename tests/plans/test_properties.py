"""On small machines every plan is the one that brute force finds, applies, and can be undone."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest
from msgspec.structs import replace

from numaledger import CpuSet, Refused
from numaledger.policies.plans import consolidate, evacuate, fit, isolate, undo
from tests.machines import without
from tests.plans.brute_force import cheapest
from tests.plans.scenes import admits, applied, assignment, commit_of, random_node, random_request
from tests.policies import chance
from tests.policies.boards import placed

SEEDS = 200


def check_undo(state, plan):
    """`undo` restores the assignment, unless the plan warned that it would be refused."""
    events, after = commit_of(state, plan)
    if not plan.undoable:
        with pytest.raises(Refused, match="cannot be undone"):
            undo(after, events, state)
    elif events:
        undone = commit_of(after, undo(after, events, state))[1]
        assert state.degraded or assignment(undone) == assignment(state)


def cost_of(state, reached, goal, *arguments):
    """A plan's moves and CPUs, or None. It must reach its goal, and `undo` must take it back."""
    try:
        plan = goal(state, *arguments)
    except Refused as error:
        return None if error.numbers["exhaustive"] else "cut short"
    assert reached(applied(state, plan))
    assert plan.exhaustive
    check_undo(state, plan)
    moved = [state.allocations[move.pod] for move in plan.moves if not stays(move)]
    return len(moved), sum(len(held.cpus) for held in moved)


def stays(move):
    return move.cores and move.cpus == move.previous


def fitting(rng, state):
    numa = rng.choice(["single"] * 4 + ["prefer", "restricted", "exclusive", {0: 2}, {0: 1, 1: 1}])
    new = random_request(rng, "new", [2, 2, 3, 4] if isinstance(numa, str) else [2], numa=numa)

    def reached(after):
        return admits(after, new)

    return cost_of(state, reached, fit, new, 3), cheapest(state, reached, 3)


def isolating(rng, state):
    uid = rng.choice([uid for uid, held in state.allocations.items() if held.cpus])
    if state.allocations[uid].request.cores == "whole":
        return None, None

    def reached(after):
        return after.allocations[uid].withheld == after.topology.siblings(after.cpus_of(uid))

    return cost_of(state, reached, isolate, uid), cheapest(state, reached, 5, cores=uid)


def consolidating(rng, state):
    topology = state.topology
    levels = [node.cpus for node in topology.cpu_nodes], topology.l3

    def spans(cpus):
        return [sum(bool(group & cpus) for group in level) for level in levels]

    def no_worse(held, cpus):
        (nodes, caches), (old_nodes, old_caches) = spans(cpus), spans(held.cpus)
        return nodes <= old_nodes and (caches == 1 or old_caches > 1)

    target = max(state.allocations.values(), key=lambda held: spans(held.cpus))
    level = 0 if len(target.numa_nodes) > 1 else 1
    room = max(len(group - state.reserved) for group in levels[level])
    if len(target.cpus) > room or target.request.cores == "spread":
        return None, None

    def reached(after):
        return spans(after.cpus_of(target.pod.uid))[level] == 1

    found = cost_of(state, reached, consolidate, target.pod.uid)
    return found, cheapest(state, reached, 5, no_worse)


def evacuating(rng, state):
    """As many pods leave as can."""
    cpus = rng.choice([rng.choice(state.topology.cpu_nodes).cpus, CpuSet(rng.sample(range(6), 2))])

    nodes = [node for node in state.topology.cpu_nodes if node.cpus & cpus]
    closed = {node.id for node in nodes if not node.cpus - cpus - state.reserved}

    def inside(after):
        return sum(
            bool(held.cpus & cpus if held.cpus else closed.intersection(held.numa_nodes))
            for held in after.allocations.values()
        )

    def clear(held, to):
        return not cpus & (to | state.topology.siblings(to) if held.request.withholds else to)

    for staying in range(inside(state) + 1):

        def reached(after, staying=staying):
            return inside(after) == staying

        if best := cheapest(state, reached, 5, clear):
            nothing = (0, 0) if not cpus - state.dedicated else None
            return cost_of(state, reached, evacuate, cpus) or nothing, best
    raise AssertionError


def repairing(rng, state):
    """A node loses memory, or a CPU that is free to move goes offline."""
    fixed = [held.cpus for held in state.allocations.values() if not held.request.movable]
    cpu = rng.choice([cpu for cpu in state.topology.online if not any(cpu in c for c in fixed)])
    first, *others = state.topology.numa_nodes
    smaller = replace(state.topology, numa_nodes=(replace(first, memory=4 * 2**30), *others))
    topology = rng.choice([smaller, without(state.topology, [cpu])])
    state = state.after(replace(state.config, topology=topology))

    def reached(after):
        return not after.degraded

    if not (best := cheapest(state, reached, 5)):
        return None, None
    return cost_of(state, reached, evacuate), best


@pytest.mark.parametrize("trial", [fitting, isolating, consolidating, evacuating, repairing])
def test_a_plan_exists_when_brute_force_finds_one_and_moves_as_few_pods_and_cpus(trial):
    moves = Counter()
    for seed in range(SEEDS):
        rng = Random(seed)
        found, best = trial(rng, random_node(rng))
        assert found == best, f"seed {seed}"
        moves[best and best[0]] += 1
    assert {None if trial is not evacuating else 0, 1, 2} <= moves.keys()


@pytest.mark.parametrize("seed", range(60))
def test_on_odd_machines_with_every_kind_of_pod_each_plan_applies_and_is_undone(seed):
    rng = Random(seed)
    state = chance.random_node(rng)
    requests = [chance.random_request(rng, f"p{n}", state.topology) for n in range(10)]
    for one in requests:
        state = placed(state, one) if admits(state, one) else state
    goals = [(consolidate,), *((evacuate, node.cpus) for node in state.topology.cpu_nodes)]
    goals += [(fit, one) for one in requests if one.pod.uid not in state.allocations]
    goals += [(isolate, uid) for uid, held in state.allocations.items() if held.cpus]
    for goal, *arguments in goals:
        try:
            plan = goal(state, *arguments)
        except Refused:
            continue
        after = applied(state, plan)
        assert goal is not fit or admits(after, *arguments)
        assert not any(a.cpus & b.cpus for a, b in combinations(after.allocations.values(), 2))
        check_undo(state, plan)
