"""Why a dedicated pod got what it got."""

from collections.abc import Sequence

from ..store.affinity import Wish
from ..store.cpuset import CpuSet
from ..store.packing import fewest
from ..store.request import Request
from ..store.state import State
from ..store.words import count, cpu_list, in_bytes, listed, node_list
from .search import Found
from .sites import available, memory_room

USABLE = {
    "pack": "free",
    "whole": "free in whole cores",
    "isolate": "free in whole cores",
    "spread": "free on separate cores",
}


def footprint(state: State, cpus: CpuSet) -> tuple[int, int]:
    """The number of L3 groups, and of cores, that these CPUs touch."""
    mask, caches, cores = cpus.mask, 0, 0
    for cache, masks in state.topology.caches:
        if cache & mask:
            caches += 1
            cores += len([core for core in masks if core & mask])
    return caches, cores


def chosen(state: State, request: Request, found: Found) -> tuple[str, list[str]]:
    """What was chosen, and the wishes for a compact placement that it does not meet."""
    topology, cpus = state.topology, found.cpus
    nodes, (caches, cores) = topology.nodes_of(cpus), footprint(state, cpus)
    unmet = []
    if request.numa == "spread":
        shares = [len(cpus & topology.node(node).cpus) for node in nodes]
        lopsided = max(shares) - min(shares) > topology.threads_per_core
        if lopsided or len(nodes) < min(len(topology.cpu_nodes), cores):
            unmet.append(f"not spread evenly over every NUMA node: {free_by_node(state, request)}")
    elif request.numa == "exclusive":
        if request.cores != "pack":
            unmet.append(f"cores: {request.cores} does not apply to whole NUMA nodes")
    elif isinstance(request.numa, str):
        least = max(len(nodes), -(-len(cpus) // topology.largest_cache))
        if len(nodes) > 1 and len(nodes) > fewest(_node_sizes(state), len(cpus)):
            unmet.append(f"split over {len(nodes)} NUMA nodes: {free_by_node(state, request)}")
        elif request.cores == "pack" and caches > least:
            unmet.append(f"split over {caches} L3 groups: no fewer had room")
    cached = f" in {count(caches, 'L3 group')}" if topology.l3 else ""
    return f"{cpu_list(cpus)} on {node_list(nodes)}: {count(cores, 'core')}{cached}", unmet


def _node_sizes(state: State) -> list[int]:
    return [len(node.cpus) for node in state.topology.cpu_nodes]


def ruled_out(
    state: State, request: Request, wishes: Sequence[Wish], found: Found
) -> dict[int, str]:
    """The nodes that could not have held the pod. Others could, but would have suited it less."""
    why = banned(state, wishes)
    if isinstance(request.numa, str) and request.numa != "spread":
        for site in found.sites:
            if site.id in found.nodes:
                continue
            if site.size < request.cpus:
                why[site.id] = f"{site.size} {USABLE[request.cores]}"
            elif request.memory and (room := memory_room(state, [site.id])) < request.memory:
                why[site.id] = f"{in_bytes(room)} of memory free"
    return why


def banned(state: State, wishes: Sequence[Wish]) -> dict[int, str]:
    """For each node that a required term rules out, the first such term."""
    required = [wish for wish in reversed(wishes) if wish.required]
    nodes = [node.id for node in state.topology.cpu_nodes] if required else []
    return {node: wish.broken for wish in required for node in nodes if node in wish.nodes}


def disappointed(wishes: Sequence[Wish], nodes: Sequence[int]) -> list[str]:
    return [wish.broken for wish in wishes if not wish.nodes.isdisjoint(nodes)][:32]


def free_by_node(state: State, request: Request) -> str:
    cpus = available(state, request)
    first, *others = [(len(cpus & node.cpus), node.id) for node in state.topology.cpu_nodes]
    amounts = [f"{count(first[0], 'CPU')} free on node {first[1]}"]
    amounts += [f"{free} on node {node}" for free, node in others]
    return f"there {'is' if first[0] == 1 else 'are'} {listed(amounts)}"
