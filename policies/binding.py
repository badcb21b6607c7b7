"""Placing a pod that runs on a pool: on all of it, or on some NUMA nodes' part."""

from collections.abc import Sequence
from itertools import product

from ..store.affinity import Wish
from ..store.cpuset import CpuSet
from ..store.decisions import Allocate
from ..store.packing import size
from ..store.request import Request
from ..store.state import State
from ..store.words import node_list
from .explain import disappointed, objections
from .nodesets import node_sets
from .refusals import barred, check_nodes, named_nodes, no_memory
from .search import most_nodes
from .supply import Site, barred_nodes, memory_room, terms_broken

POOLS = {
    "shared": "the shared pool",
    "reclaimed": "the reclaim pool",
    "system": "the reserved CPUs",
}


def place_on_pool(state: State, request: Request, wishes: Sequence[Wish] = ()) -> Allocate:
    """The pod floats, unless it asks for nodes, memory or neighbours, or a neighbour repels it."""
    reason = f"runs on {POOLS[request.qos]}"
    repelled = any(wish.required and wish.nodes and wish.code != "exclusive" for wish in wishes)
    if not (_is_particular(request) or repelled):
        return Allocate(request, reason=reason)
    check_nodes(state, request)
    sites, closed = _sites(state, request, wishes), barred_nodes(wishes)
    nodes = _choose(state, request, [site for site in sites if site.id not in closed])
    if not nodes or closed.intersection(nodes):
        otherwise = _choose(state, request, sites)
        raise barred(state, request, wishes, otherwise) if otherwise else no_memory(state, request)
    unmet = disappointed(wishes, nodes)
    if not any(site.id in nodes for site in sites):
        unmet.append(f"{POOLS[request.qos]} has no CPU there, so it runs elsewhere for now")
    return Allocate(
        request,
        numa_nodes=tuple(sorted(nodes)),
        reason=f"{reason}, on {node_list(nodes)}",
        ruled_out=objections(state, wishes, nodes),
        unmet=tuple(unmet),
    )


def pool_of(state: State, request: Request) -> CpuSet:
    """The CPUs that a pod of this class could run on. The pools trade theirs as pods arrive."""
    if request.qos == "system" and (reserved := state.reserved & state.topology.online):
        return reserved
    pooled = state.shared | state.reclaim
    return (pooled if request.qos == "reclaimed" else pooled - state.owned) or state.topology.online


def cordoned_nodes(state: State) -> set[int]:
    """Nodes with more CPUs cordoned than free: an evacuation leaves its blockers' CPUs open."""
    nodes = state.topology.cpu_nodes if state.cordoned else ()
    return {n.id for n in nodes if len(n.cpus & state.cordoned) > len(n.cpus & state.free)}


def _is_particular(request: Request) -> bool:
    return bool(request.numa not in ("prefer", "spread") or request.memory or request.is_choosy)


def _sites(state: State, request: Request, wishes: Sequence[Wish]) -> list[Site]:
    """The nodes that have CPUs of the pod's pool. `size` is in millicpus, less bound pods'."""
    pool, broken = pool_of(state, request).mask, terms_broken(wishes)
    own = state.reclaim.mask if request.qos == "reclaimed" else pool
    asked: dict[int, float] = {}
    for held in state.allocations.values():
        if held.numa_nodes and held.request.qos == request.qos:
            for home in held.numa_nodes:
                asked[home] = asked.get(home, 0) + held.request.cpus / len(held.numa_nodes)
    sites = []
    for node in state.topology.cpu_nodes:
        if mask := node.cpus.mask & pool:
            room = size(mask & own) - asked.get(node.id, 0)
            sites.append(Site(round(1000 * room), node.id, mask, broken.get(node.id, 0)))
    return sites


def _choose(state: State, request: Request, sites: list[Site]) -> Sequence[int]:
    """The nodes to bind the pod to, cordoned ones last. Empty if these sites lack the memory."""
    memory, cordoned = request.memory or 0, cordoned_nodes(state)
    tiers = [[site for site in sites if site.id not in cordoned], sites] if cordoned else [sites]
    if named_nodes(request) or request.numa == "spread" or not _is_particular(request):
        options = (named_nodes(request) or [site.id for site in tier] for tier in tiers)
        return next((ids for ids in options if ids and memory_room(state, ids) >= memory), [])
    most = most_nodes(state, request)
    # A shared pod takes enough nodes for its request if it can, but is never refused for that.
    wanted = round(1000 * request.cpus) if request.qos == "shared" else 0
    for millicpus, tier in product((wanted, 0), tiers):
        if nodes := _roomiest(state, tier, millicpus, memory, most):
            return nodes
    return []


def _roomiest(state: State, sites: list[Site], millicpus: int, memory: int, most: int) -> list[int]:
    """The fewest nodes that have this much, and of those the least loaded, to even out the load."""
    room = {site.id: site.size for site in sites}
    sites = [site if site.size >= 0 else site._replace(size=0) for site in sites]
    for options in node_sets(state, sites, millicpus, memory, most):
        if options:
            best = min(options, key=lambda o: (o.rank, -sum([room[site.id] for site in o.sites])))
            return [site.id for site in best.sites]
    return []
