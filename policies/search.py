"""Finding dedicated CPUs: the fewest and nearest NUMA nodes, then L3 groups, then cores."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from ..store.cpuset import CpuSet
from ..store.packing import fewest, pack, size
from ..store.request import Request
from ..store.state import State
from .nodesets import NodeSet, node_sets
from .supply import UNLIMITED, Site, Supply, memory_room, usable


class Found(NamedTuple):
    """CPUs, and the nodes chosen for them. A node may be there for its memory alone."""

    cpus: CpuSet
    nodes: Sequence[int]


def find(state: State, request: Request, supply: Supply) -> Found | None:
    if request.cpus > min(supply.spare, sum([site.size for site in supply.sites])):
        return None
    if not isinstance(request.numa, str):
        counts = {site: n for site in supply.sites if (n := request.numa.get(site.id))}
        complete = sum(counts.values()) == request.cpus
        return _by_counts(state, request, supply, counts) if complete else None
    if request.numa == "exclusive":
        return _whole_nodes(state, request, supply)
    spread = _spread(state, request, supply) if request.numa == "spread" else None
    return spread or _fewest_nodes(state, request, supply)


def most_nodes(state: State, request: Request) -> int:
    """How many NUMA nodes a request may be split over."""
    if request.numa == "restricted":
        return ideal_nodes(state, request)
    return 1 if request.numa == "single" else len(state.topology.cpu_nodes)


def ideal_nodes(state: State, request: Request) -> int:
    """The number of nodes that the pod's CPUs, or its memory, would need with no other pod here."""
    topology, config = state.topology, state.config
    kind = topology.isolated if request.isolated else topology.online - topology.isolated
    mask = usable(topology, request, (kind - config.reserved - config.cordoned).mask)
    ideal = fewest([size(node.cpus.mask & mask) for node in topology.cpu_nodes], int(request.cpus))
    if not request.memory:
        return ideal
    homes = map(topology.node, {topology.memory_homes[node.id] for node in topology.cpu_nodes})
    rooms = [
        UNLIMITED if home.memory is None else home.memory - home.huge_pages - config.memory_reserve
        for home in homes
    ]
    return max(ideal, fewest(rooms, request.memory))


def _fewest_nodes(state: State, request: Request, supply: Supply) -> Found | None:
    count, most = int(request.cpus), most_nodes(state, request)
    for options in node_sets(state, supply.sites, count, request.memory or 0, most):
        if found := _most_compact(request, supply, options):
            return found
        if supply.whole and options and most > 1 and not supply.quotas(supply.sites, count):
            break  # No cores add up to it, however many nodes they come from.
    return None


def _most_compact(request: Request, supply: Supply, options: list[NodeSet]) -> Found | None:
    """Of the best-ranked options, the first that packs best."""
    count, topology = int(request.cpus), supply.topology
    threads = topology.threads_per_core
    covered = count * threads if request.cores == "spread" else count
    # A cost is whether any CPU is not idle, then the L3 groups, then the cores.
    ideal = False, ceil(covered / topology.largest_cache), ceil(covered / threads)
    best, least, mask = None, ideal, 0
    for option in options:
        if best and (least <= ideal or option.rank > best.rank):
            break
        if packed := supply.take_from(option.sites, count):
            cost = bool(packed.mask & ~supply.idle), packed.caches, packed.cores
            if not best or cost < least:
                best, least, mask = option, cost, packed.mask
    # Cores to isolate may hold more than was asked for. The store withholds the rest.
    return best and Found(pack(topology, CpuSet.from_mask(mask), count), _ids(best.sites))


def _whole_nodes(state: State, request: Request, supply: Supply) -> Found | None:
    sizes = sorted(site.size for site in supply.sites)
    most = sum(total <= supply.spare for total in accumulate(sizes))
    for options in node_sets(state, supply.sites, int(request.cpus), request.memory or 0, most):
        for option in options:
            if option.size <= supply.spare:
                mask = sum(site.mask for site in option.sites)
                return Found(CpuSet.from_mask(mask), _ids(option.sites))
    return None


def _spread(state: State, request: Request, supply: Supply) -> Found | None:
    """Equal shares, give or take a CPU (or a whole core), on as many nodes as can take one."""
    unit = share_unit(state, request)
    units, odd = divmod(int(request.cpus), unit)
    ranked = sorted(supply.sites, key=lambda site: (site.broken, -site.size))
    for width in range(0 if odd else min(units, len(ranked)), 1, -1):
        share, extra = divmod(units, width)
        if width > sum(site.size >= share * unit for site in ranked):
            continue
        larger = [site for site in ranked if site.size >= (share + 1) * unit][:extra]
        others = [site for site in ranked if site.size >= share * unit and site not in larger]
        counts = dict.fromkeys(larger, (share + 1) * unit)
        counts |= dict.fromkeys(others[: width - extra], share * unit)
        if len(larger) == extra and (found := _by_counts(state, request, supply, counts)):
            return found
    return None


def is_dealt_out(request: Request) -> bool:
    """Whether a pod asks for shares of NUMA nodes, even or by count, and not to be compact."""
    return request.numa == "spread" or not isinstance(request.numa, str)


def share_unit(state: State, request: Request) -> int:
    """The CPUs that go together when a pod is dealt out over nodes."""
    return state.topology.threads_per_core if request.cores == "whole" else 1


def _by_counts(
    state: State, request: Request, supply: Supply, counts: Mapping[Site, int]
) -> Found | None:
    nodes = _ids([*counts])
    if request.memory and memory_room(state, nodes) < request.memory:
        return None
    surplus, mask = supply.spare - sum(counts.values()), 0
    for site, count in counts.items():
        packed = supply.take(site.mask, count, min(site.size, count + surplus))
        if not packed:
            return None
        if withheld := size(packed.mask) - count:
            surplus -= withheld
            mask |= pack(supply.topology, CpuSet.from_mask(packed.mask), count).mask
        else:
            mask |= packed.mask
    return Found(CpuSet.from_mask(mask), nodes)


def _ids(sites: Sequence[Site]) -> list[int]:
    return [site.id for site in sites]
