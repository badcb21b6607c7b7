"""Choosing several NUMA nodes at once, without trying every subset."""

from collections.abc import Sequence
from heapq import nlargest
from operator import add
from typing import NamedTuple

from ..store.state import State
from .sites import Site, memory_room

STEPS = 512  # Enough to see every pair of 8 nodes. Larger machines get a narrower search.


class NodeSet(NamedTuple):
    """Sorts best first: by preferences broken, distance between its nodes, sockets, then room."""

    broken: int
    distance: int
    sockets: int
    size: int
    sites: tuple[Site, ...]


def node_sets(
    state: State, sites: Sequence[Site], width: int, cpus: int, memory: int
) -> list[NodeSet]:
    """The best sets of `width` nodes that have this many CPUs and bytes between them."""
    if width == 1:
        return sorted(
            NodeSet(site.broken, 0, 1, site.size, (site,))
            for site in sites
            if site.size >= cpus and (not memory or memory_room(state, [site.id]) >= memory)
        )
    return sorted(_beam_search(state, sorted(sites, reverse=True), width, cpus, memory))


def _beam_search(
    state: State, sites: list[Site], width: int, cpus: int, memory: int
) -> list[NodeSet]:
    """Grow the nearest few sets a node at a time, keeping only those that can still be finished."""
    topology = state.topology
    rooms = [memory_room(state, [site.id]) if memory else 0 for site in sites]

    def can_finish(members: frozenset[int], size: int) -> bool:
        missing = width - len(members)
        others = [index for index in range(len(sites)) if index not in members]
        if size + sum(sites[index].size for index in others[:missing]) < cpus:
            return False
        held = memory and memory_room(state, [sites[index].id for index in members])
        return not memory or held + sum(nlargest(missing, (rooms[i] for i in others))) >= memory

    # Each set has its totals, and the distance from all of its members to each site.
    beam = {frozenset[int](): (0, 0, 0, [0] * len(sites))}
    for step in range(width):
        roomy = -1 if step < width - 1 else 1  # Start with room to spare, and end snugly.
        grown = [
            (broken + site.broken, distance + reach[index], size + site.size, index, members)
            for members, (broken, distance, size, reach) in beam.items()
            for index, site in enumerate(sites)
            if index not in members
        ]
        grown.sort(key=lambda option: (option[0], option[1], roomy * option[2]))
        before, beam = beam, {}
        for broken, distance, size, index, members in grown:
            if (larger := members | {index}) not in beam and can_finish(larger, size):
                distances = topology.round_trips[sites[index].id]
                reach = list(map(add, before[members][3], (distances[site.id] for site in sites)))
                beam[larger] = broken, distance, size, reach
                if len(beam) * len(sites) * width >= STEPS:
                    break

    def finished(members: frozenset[int], broken: int, distance: int, size: int) -> NodeSet:
        chosen = tuple(sites[index] for index in sorted(members))
        mask = topology.cpus_on(site.id for site in chosen).mask
        sockets = sum(bool(socket.mask & mask) for socket in topology.sockets)
        return NodeSet(broken, distance, sockets, size, chosen)

    return [finished(members, *totals[:3]) for members, totals in beam.items()]
