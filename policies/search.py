"""Finding dedicated CPUs: the fewest and nearest NUMA nodes, then L3 groups, then cores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.cpuset import CpuSet
from ..store.packing import Packed, fewest, pack, size
from ..store.request import Request
from ..store.state import State
from .nodesets import NodeSet, node_sets
from .sites import Site, available, fill, memory_room, spare, survey


class Found(NamedTuple):
    """CPUs, and the nodes chosen for them. A node may be there for its memory alone."""

    cpus: CpuSet
    nodes: Sequence[int]
    sites: Sequence[Site]


def find(state: State, request: Request, wishes: Sequence[Wish] = ()) -> Found | None:
    sites = survey(state, request, wishes, available(state, request))
    numa = request.numa
    if not isinstance(numa, str):
        return _by_counts(state, request, sites, numa)
    if numa == "spread" and (found := _spread(state, request, sites)):
        return found
    found = _fewest_nodes(state, request, sites, 1 if numa == "single" else len(sites))
    if found and numa == "restricted" and len(found.nodes) > 1:
        empty = State.empty(state.topology, state.reserved)
        ideal = find(empty, replace(request, numa="prefer"))
        return found if ideal and len(found.nodes) <= len(ideal.nodes) else None
    return found


def _fewest_nodes(state: State, request: Request, sites: list[Site], most: int) -> Found | None:
    count, memory, limit = int(request.cpus), request.memory or 0, spare(state, request)
    if count > limit or (memory and memory > memory_room(state, [site.id for site in sites])):
        return None
    for width in range(fewest([site.size for site in sites], count), min(most, len(sites)) + 1):
        options = node_sets(state, sites, width, count, memory)
        if best := _most_compact(state, request, options, limit):
            option, mask = best
            return Found(_cut(state, mask, request), [site.id for site in option.sites], sites)
    return None


def _most_compact(
    state: State, request: Request, options: list[NodeSet], limit: int
) -> tuple[NodeSet, int] | None:
    """Of the options that tie on preferences and distance, the first that packs best."""
    count, topology = int(request.cpus), state.topology
    if request.numa == "exclusive":
        fitting = (option for option in options if option.size <= limit)
        return next(((option, sum(s.mask for s in option.sites)) for option in fitting), None)
    cores = count if request.cores == "spread" else -(-count // topology.threads_per_core)
    ideal = -(-count // topology.largest_cache), cores
    best: tuple[NodeSet, Packed] | None = None
    for option in options:
        if best and (option[:2] > best[0][:2] or best[1][:2] <= ideal):
            break
        packed = fill(state, request, sum(site.mask for site in option.sites), count, limit)
        if packed and (not best or packed[:2] < best[1][:2]):
            best = option, packed
    return best and (best[0], best[1].mask)


def _by_counts(
    state: State, request: Request, sites: list[Site], counts: Mapping[int, int]
) -> Found | None:
    offered = {site.id: site.mask for site in sites}
    counts = {node: count for node, count in counts.items() if count}
    room, mask = spare(state, request) - sum(counts.values()), 0
    for node, count in counts.items():
        packed = fill(state, request, offered.get(node, 0), count, count + room)
        if not packed:
            return None
        room -= size(packed.mask) - count
        mask |= pack(state.topology, CpuSet.from_mask(packed.mask), count).mask
    if request.memory and memory_room(state, counts) < request.memory:
        return None
    return Found(CpuSet.from_mask(mask), list(counts), sites)


def _spread(state: State, request: Request, sites: list[Site]) -> Found | None:
    """Equal shares, give or take a CPU (or a whole core), on as many nodes as can take one."""
    unit = state.topology.threads_per_core if request.cores == "whole" else 1
    units, odd = divmod(int(request.cpus), unit)
    ranked = sorted((site for site in sites if site.size), key=lambda s: (s.broken, -s.size, s.id))
    for width in range(0 if odd else min(units, len(ranked)), 1, -1):
        share, extra = divmod(units, width)
        chosen = [site for site in ranked if site.size >= share * unit][:width]
        chosen.sort(key=lambda site: -site.size)
        counts = {site.id: (share + (n < extra)) * unit for n, site in enumerate(chosen)}
        if len(chosen) == width and (found := _by_counts(state, request, sites, counts)):
            return found
    return None


def _cut(state: State, mask: int, request: Request) -> CpuSet:
    """Isolated cores may hold more than was asked for. The store withholds the rest."""
    cpus = CpuSet.from_mask(mask)
    return pack(state.topology, cpus, int(request.cpus)) if request.withholds else cpus
