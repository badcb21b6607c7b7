"""Applying a plan, and random nodes that are small enough for brute force."""

from msgspec.structs import replace

from numaledger import Allocate, CpuSet, Term, Unsafe
from numaledger.policies import place, rebalance
from numaledger.store.shapes import grid
from tests.builders import request
from tests.machines import without
from tests.plans.brute_force import has_its_shape
from tests.policies.boards import GIB, empty

MACHINES = [
    grid(sockets=2, cores_per_l3=2, memory=8 * GIB),
    grid(sockets=2, l3_per_node=2, cores_per_l3=2, threads=1, memory=8 * GIB),
    grid(sockets=3, cores_per_l3=3, threads=1, memory=8 * GIB),
    grid(sockets=2, nodes_per_socket=2, cores_per_l3=1, memory=8 * GIB),
    without(grid(sockets=2, cores_per_l3=3, memory=8 * GIB), [6, 10, 11]),
    without(grid(sockets=2, l3_per_node=2, cores_per_l3=1, memory=8 * GIB), [7]),
]


def commit_of(state, plan):
    return state.preview(rebalance(state, plan.moves, "a test", plan.cordoned))


def applied(state, plan):
    return commit_of(state, plan)[1]


def moves_of(plan):
    return {move.pod: str(move.cpus or move.nodes) for move in plan.moves}


def assignment(state):
    pods = state.allocations.items()
    return state.cordoned, {uid: replace(held, unmet=()) for uid, held in pods}


def admits(state, one):
    return place(state, one)[-1].kind == "allocate"


def random_request(rng, name, sizes, **fields):
    def terms():
        term = Term({"app": rng.choice("ab")}, zone=rng.choice(["numa", "numa", "socket"]))
        return (term,) if rng.random() < 0.1 else ()

    common = {
        "labels": {"app": rng.choice("abc")},
        "memory": rng.choice([None, None, None, 3 * GIB, 5 * GIB]),
        "affinity": terms(),
        "anti_affinity": terms(),
        "movable": rng.random() < 0.85,
        "numa": rng.choice(["single", "single", "prefer"]),
    }
    if rng.random() < 0.1:
        return request(name, 1, qos="shared", **common | {"numa": "single"})
    cores = rng.choice(["pack"] * 6 + ["whole", "spread", "isolate"])
    return request(name, rng.choice(sizes), cores=cores, **common | fields)


def random_node(rng):
    """Up to five pods, each in its own shape but anywhere at all."""
    state = empty(rng.choice(MACHINES), rng.choice(["", "", "0"]))
    for name in (f"p{number}" for number in range(20)):
        one, node = random_request(rng, name, [1, 1, 2, 2, 3]), rng.choice(state.topology.cpu_nodes)
        free = sorted(state.free & node.cpus if one.numa == "single" else state.free)
        if len(state.allocations) == 5 or len(state.free) < 4 or len(free) < one.cpus:
            continue
        cpus = CpuSet(rng.sample(free, one.cpus) if one.qos == "dedicated" else ())
        try:
            after = state.after(Allocate(one, cpus, numa_nodes=(node.id,)))
        except Unsafe:
            continue
        if has_its_shape(state, after.allocations[name], cpus) and not after.degraded:
            state = after
    return state
