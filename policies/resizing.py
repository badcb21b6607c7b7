"""Resizing a running pod in place: growth keeps its CPUs, and shrinking gives back the latest."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..store.allocation import Allocation
from ..store.cpuset import NO_CPUS, CpuSet, union
from ..store.decisions import Event, Refuse, Resize
from ..store.errors import Refused
from ..store.packing import best_pack, pack
from ..store.request import Request
from ..store.state import State
from ..store.words import count, cpu_list, node_list
from .pools import making_way
from .sites import UNLIMITED, available, fill, survey


def resize(state: State, uid: str, cpus: float) -> list[Event]:
    """Give a pod `cpus` CPUs. A refusal leaves it as it is."""
    held = state.allocation(uid)
    request = _resized(held, cpus).checked()
    if request.cpus == held.request.cpus:
        return []
    try:
        chosen = _new_cpus(state, held, request) if held.qos == "dedicated" else NO_CPUS
    except Refused as error:
        return [Refuse.of(request, error)]
    if not isinstance(request.numa, str) and chosen:
        nodes = map(state.topology.node, state.topology.nodes_of(chosen))
        request = replace(request, numa={node.id: len(chosen & node.cpus) for node in nodes})
    changes = {"adding": chosen - held.cpus, "giving back": held.cpus - chosen}
    reason = f"from {held.request.cpus:g} to {count(request.cpus, 'CPU')}"
    reason += "".join(f", {verb} {cpu_list(some)}" for verb, some in changes.items() if some)
    change = Resize(request, chosen, numa_nodes=held.numa_nodes, memory=held.memory, reason=reason)
    return [*making_way(state, change), change]


def _resized(held: Allocation, cpus: float) -> Request:
    """The pod's request with a new size. Its only sliced app container, if it has one, follows."""
    request = replace(held.request, cpus=cpus)
    containers = request.containers or ()
    running = [one for one in containers if one.role != "init" and not one.shared]
    apps = [one for one in running if one.role == "app"]
    if len(apps) == 1 and all(one.cpus for one in running):
        size = max(1, cpus - sum(one.cpus for one in running) + apps[0].cpus)
        containers = tuple(replace(one, cpus=size) if one is apps[0] else one for one in containers)
        request = replace(request, containers=containers)
    if not isinstance(request.numa, str) and held.qos == "dedicated":
        request = replace(request, numa={held.numa_nodes[0]: max(0, int(cpus))})  # Recounted later.
    return request


def _new_cpus(state: State, held: Allocation, request: Request) -> CpuSet:
    cpus, wanted = held.cpus & state.topology.online, int(request.cpus)
    if request.numa == "exclusive":
        if wanted > len(cpus):
            has = f"{node_list(held.numa_nodes)}, with {count(len(cpus), 'CPU')}"
            raise Refused(f"{held.pod} has all of {has}, and cannot grow in place", "exclusive")
        return cpus
    for cores in (request.cores, "pack")[: 1 if request.cores_required or request.withholds else 2]:
        tried = replace(request, cores=cores)
        chosen = (_grown if wanted > len(cpus) else _shrunk)(state, held, tried, cpus)
        if len(chosen) == wanted:
            return chosen
    free = available(state, request)
    by_node = {node.id: len(free & node.cpus) for node in state.topology.cpu_nodes}
    shape = "" if request.cores == "pack" else f" with cores: {request.cores}"
    raise Refused(
        f"{held.pod} cannot go from {len(cpus)} to {wanted} CPUs in place{shape}, and keeps "
        f"{cpus}: {sum(by_node[node] for node in state.topology.nodes_of(cpus))} are free on its "
        f"NUMA nodes and {len(free)} in all, and the shared pool can spare {max(0, state.spare())}",
        "insufficient_cpus" if wanted - len(cpus) > len(free) else "cannot_resize",
        {"needed": wanted, "held": len(cpus), "free": by_node},
    )


def _shrunk(state: State, held: Allocation, request: Request, cpus: CpuSet) -> CpuSet:
    topology, kept = state.topology, NO_CPUS
    unchanged = [c for c in request.containers or () if c in (held.request.containers or ())]
    slices = union(held.containers.get(c.name, NO_CPUS) for c in unchanged if c.role != "init")
    for layer in (slices, cpus - union(held.grown), *held.grown, cpus):
        left, needed = layer & cpus - kept, int(request.cpus) - len(kept)
        if request.numa == "spread":
            for _ in range(min(needed, len(left)) // _unit(state, request)):
                node = min(_parts(state, left - kept), key=lambda cpus: len(kept & cpus))
                kept |= pack(topology, node & left - kept, _unit(state, request))
        elif packed := best_pack(
            topology, left.mask, min(needed, len(left)), request.cores == "whole"
        ):
            kept |= CpuSet.from_mask(packed.mask)
    return kept


def _grown(state: State, held: Allocation, request: Request, cpus: CpuSet) -> CpuSet:
    topology, wanted = state.topology, int(request.cpus)
    cpus |= pack(topology, held.withheld, wanted - len(cpus))
    free = available(state, request)
    if request.cores == "spread":
        free -= topology.siblings(cpus)
    # A term that its present nodes break is not judged again.
    wishes = [w._replace(nodes=w.nodes.difference(held.numa_nodes)) for w in state.wishes(request)]
    sites = survey(state, request, wishes, free)
    if request.numa not in ("prefer", "spread"):
        sites = [site for site in sites if site.id in held.numa_nodes]
    offered = CpuSet.from_mask(sum(site.mask for site in sites))
    limit = UNLIMITED if request.isolated else state.spare()
    step = _unit(state, request) if request.numa == "spread" else wanted
    while len(cpus) < wanted:
        for ring in _rings(state, request, cpus, offered):
            needed = min(step, wanted - len(cpus), len(ring))
            if needed and (packed := fill(state, request, ring.mask, needed, limit)):
                taken = CpuSet.from_mask(packed.mask)
                cpus |= pack(topology, taken, needed)
                offered, limit = offered - taken, limit - len(taken)
                break
        else:
            break
    return cpus


def _rings(state: State, request: Request, cpus: CpuSet, offered: CpuSet) -> Iterator[CpuSet]:
    """The offered CPUs, ever further from a pod's: its cores, L3 groups and nodes, then others."""
    topology = state.topology
    own = topology.nodes_of(cpus)
    if request.numa == "spread":
        for node in sorted(_parts(state, offered), key=lambda node: len(cpus & node)):
            yield offered & node & topology.siblings(cpus) or offered & node
    near = offered & topology.cpus_on(own)
    yield near & topology.siblings(cpus)
    yield near & union(group for group in topology.l3 if group & cpus)
    yield near
    needed = request.cpus - len(cpus)

    def remoteness(node: int) -> tuple[bool, int]:
        too_small = len(offered & topology.node(node).cpus) < needed
        return too_small, sum(topology.round_trips[node][mine] for mine in own)

    for node_id in sorted(topology.nodes_of(offered - near), key=remoteness):
        yield offered & topology.node(node_id).cpus
    yield offered


def _parts(state: State, cpus: CpuSet) -> list[CpuSet]:
    """The NUMA nodes that have any of these CPUs."""
    return [node.cpus for node in state.topology.cpu_nodes if node.cpus & cpus]


def _unit(state: State, request: Request) -> int:
    return state.topology.threads_per_core if request.cores == "whole" else 1
