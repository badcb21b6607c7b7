"""Choosing several NUMA nodes at once, without trying every subset."""

from collections.abc import Iterator, Sequence
from functools import cache
from heapq import nlargest
from itertools import islice
from operator import add
from typing import NamedTuple

from ..store.cpuset import CpuSet
from ..store.packing import fewest, once_per_machine, with_caches
from ..store.state import State
from ..store.topology import Topology
from .supply import Site, memory_room

EFFORT = 512  # Enough to see every set of up to 6 nodes. Larger machines get a narrower search.
RETRIED = 12  # Up to this many nodes, a search that finds nothing is tried again, wider.
SETS_OFFERED = 32
APART = 2**-21  # Added to a distance for another socket, and for another L3: it only settles ties.


class NodeSet(NamedTuple):
    """Sorts best first: by preferred terms broken, the distance between its nodes, then room."""

    broken: int
    distance: float
    size: int
    sites: tuple[Site, ...]

    @property
    def rank(self) -> tuple[int, int]:
        """Between sets of one rank, the way that they pack decides."""
        return self.broken, int(self.distance)


def node_sets(
    state: State, sites: Sequence[Site], cpus: int, memory: int, most: int
) -> Iterator[list[NodeSet]]:
    """The best sets of one node that have this many CPUs and bytes, then of two, up to `most`."""
    rooms = {site.id: memory_room(state, [site.id]) for site in sites} if memory else {}
    least = fewest([site.size for site in sites], cpus)
    if memory:
        if memory > memory_room(state, rooms):
            return
        least = max(least, _fewest_for_both(sites, rooms, cpus, memory))
    if least == 1 <= most:
        fitting = (site for site in sites if site.size >= cpus and rooms.get(site.id, 0) >= memory)
        yield [NodeSet(site.broken, 0, site.size, (site,)) for site in sorted(fitting, key=_snug)]
    largest_first = sorted(sites, key=lambda site: -site.size)
    for width in range(max(2, least), min(most, len(sites)) + 1):
        search = _Search(state, largest_first, rooms, width, cpus, memory)
        # CPUs alone never lead a search into a dead end, but CPUs and memory together can.
        yield search.run(EFFORT) or (search.run(16 * EFFORT) if len(sites) <= RETRIED else [])


def _fewest_for_both(sites: Sequence[Site], rooms: dict[int, int], cpus: int, memory: int) -> int:
    """A lower bound. Nodes that have the CPUs and the memory have any weighted sum of the two."""
    per_cpu, per_byte = max(rooms.values()), max(site.size for site in sites)
    worths = [site.size * per_cpu + rooms[site.id] * per_byte for site in sites]
    return max(
        fewest([*rooms.values()], memory), fewest(worths, cpus * per_cpu + memory * per_byte)
    )


def _snug(site: Site) -> tuple[int, int]:
    return site.broken, site.size


class _Search(NamedTuple):
    """A beam search. A set is a mask over `sites`, which has the largest first."""

    state: State
    sites: list[Site]
    rooms: dict[int, int]
    width: int
    cpus: int
    memory: int

    def run(self, effort: int) -> list[NodeSet]:
        """Grow the nearest few sets a node at a time, keeping those that can still be finished."""
        sites, distances = self.sites, _distances(self.state.topology)
        kept = max(1, effort // (len(sites) * self.width))
        # Each set has its totals, and the distance from all of its members to each site.
        beam = {0: (0, 0.0, 0, [0.0] * len(sites))}
        for missing in reversed(range(self.width)):
            roomy = -1 if missing else 1  # Start with room to spare, and end snugly.
            grown = sorted(
                (broken + site.broken, distance + reach[n], roomy * (size + site.size), members, n)
                for members, (broken, distance, size, reach) in beam.items()
                for n, site in enumerate(sites)
                if not members >> n & 1 and (missing or size + site.size >= self.cpus)
            )
            if 0 in beam and len(grown) > kept:
                radii = self._radii()
                grown.sort(key=lambda option: (option[0], radii[option[-1]]))
            before, beam = beam, {}
            for broken, distance, size, members, n in grown:
                larger = members | 1 << n
                if larger not in beam and self._can_finish(larger, abs(size), missing):
                    row, reach = distances[sites[n].id], before[members][3]
                    if missing:
                        reach = list(map(add, reach, [row[site.id] for site in sites]))
                    beam[larger] = broken, distance, abs(size), reach
                    if len(beam) == (kept if missing else SETS_OFFERED):
                        break
        return [NodeSet(*totals[:3], self._members(members)) for members, totals in beam.items()]

    def _members(self, members: int) -> tuple[Site, ...]:
        return tuple([site for n, site in enumerate(self.sites) if members >> n & 1])

    def _can_finish(self, members: int, size: int, missing: int) -> bool:
        if size < self.cpus:
            others = (site.size for n, site in enumerate(self.sites) if not members >> n & 1)
            if size + sum(islice(others, missing)) < self.cpus:
                return False
        if not self.memory:
            return True
        held = memory_room(self.state, [site.id for site in self._members(members)])
        rooms = (self.rooms[site.id] for site in self._members(~members))
        return held + sum(nlargest(missing, rooms)) >= self.memory

    def _radii(self) -> list[float]:
        """How far from each site one must look to find the CPUs: where it is best to start."""
        sizes = {site.id: site.size for site in self.sites}

        @cache
        def enough(nodes: frozenset[int]) -> bool:
            largest = sorted([sizes.get(node, 0) for node in nodes])[-self.width :]
            return len(largest) == self.width and sum(largest) >= self.cpus

        circles = _circles(self.state.topology)
        return [next(r for r, nodes in circles[site.id] if enough(nodes)) for site in self.sites]


@once_per_machine
def _distances(topology: Topology) -> dict[int, dict[int, float]]:
    def row(node: int) -> dict[int, float]:
        cached = CpuSet.from_mask(with_caches(topology, topology.node(node).cpus.mask))
        groups = topology.same_socket([node]), topology.nodes_of(cached)
        return {
            to: trip + APART * sum(to not in group for group in groups)
            for to, trip in topology.round_trips[node].items()
        }

    return {node.id: row(node.id) for node in topology.cpu_nodes}


@once_per_machine
def _circles(topology: Topology) -> dict[int, list[tuple[float, frozenset[int]]]]:
    """Around each node, ever larger radii and the nodes within them."""

    @cache  # Equal circles are then one object, which is quick to look up.
    def circle(*nodes: int) -> frozenset[int]:
        return frozenset(nodes)

    return {
        node: [(r, circle(*(to for to in row if row[to] <= r))) for r in sorted({*row.values()})]
        for node, row in _distances(topology).items()
    }
