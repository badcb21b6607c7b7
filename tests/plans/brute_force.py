"""The best plan, found by trying every set of pods on every set of CPUs. The store is the judge."""

from itertools import combinations

from numaledger import CpuSet, Move, Unsafe
from numaledger.policies.search import most_nodes


def cheapest(state, reached, most_moves, suits=lambda held, cpus: True, cores=None):
    """The fewest moves, and then CPUs, after which `reached` holds; None if there are none.

    `cores` is the UID of a pod that isolates its cores, whether it moves or not.
    """
    pods = [held for held in state.allocations.values() if held.request.movable and held.numa_nodes]
    for number in range(most_moves + 1):
        for group in sorted(combinations(pods, number), key=weight):
            if any(map(reached, outcomes(state, group, suits, cores))):
                return number, weight(group)
    return None


def weight(group):
    return sum(len(held.cpus) for held in group)


def outcomes(state, group, suits, isolating):
    """Every state in which just these pods are elsewhere."""
    held_by_others = state.owned
    for held in group:
        held_by_others -= held.cpus | held.withheld
    free = state.topology.online - state.reserved - state.cordoned - held_by_others
    stays = isolating and all(held.pod.uid != isolating for held in group)
    anchor = [Move(isolating, state.allocations[isolating].cpus, "isolate")] if stays else []
    for moves in every_move(state, group, free, suits, isolating):
        try:
            after = state.after(*anchor, *sorted(moves, key=lambda move: len(move.numa_nodes)))
        except Unsafe:
            continue
        if all(is_carried(after, move) for move in moves if not move.cpus):
            yield after


def every_move(state, group, free, suits, isolating):
    if not group:
        yield []
        return
    held, topology = group[0], state.topology
    uid, cores = held.pod.uid, "isolate" if held.pod.uid == isolating else None
    if held.cpus:
        sets = map(CpuSet, combinations(free, held.request.cpus))
        moves = [
            Move(uid, cpus, cores, numa_nodes=topology.nodes_of(cpus))
            for cpus in sets
            if (cpus != held.cpus or uid in state.degraded)
            and has_its_shape(state, held, cpus)
            and suits(held, cpus)
        ]
    else:
        nodes = [(node.id,) for node in topology.cpu_nodes]
        moves = [Move(uid, numa_nodes=node) for node in nodes if node != held.numa_nodes]
    for move in moves:
        for rest in every_move(state, group[1:], free - move.cpus, suits, isolating):
            yield [move, *rest]


def has_its_shape(state, held, cpus):
    request, topology = held.request, state.topology
    most = most_nodes(state, request) if isinstance(request.numa, str) else len(request.numa)
    shapes = {
        "whole": not topology.siblings(cpus),
        "spread": len(topology.cores_of(cpus)) == len(cpus),
    }
    shaped = shapes.get(request.cores, True) or not request.cores_required
    return shaped and len(topology.nodes_of(cpus)) <= most


def is_carried(after, move):
    """A shared pod moves only to a node whose pool has the CPUs for it."""
    return after.spare_by_node()[move.numa_nodes[0]] >= 0
