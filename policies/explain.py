"""Why a pod got what it got."""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

from ..store.affinity import Wish
from ..store.cpuset import CpuSet
from ..store.packing import size, spanned
from ..store.request import MAX_TEXT, Request
from ..store.state import State
from ..store.words import count, cpu_list, in_bytes, listed, node_list
from .search import ideal_nodes, is_dealt_out, share_unit
from .supply import Supply, available, memory_room, usable

NODES_NAMED = 8
TERMS_NAMED = 32
USABLE = {
    "pack": "free",
    "whole": "free in whole cores",
    "isolate": "free in whole cores",
    "spread": "free on separate cores",
}


def in_brief(state: State, cpus: CpuSet, nodes: Sequence[int], memory: Mapping[int, int]) -> str:
    """What a pod got, as the `reason` of its allocation."""
    caches, cores = spanned(state.topology, cpus.mask)
    reason = f"{cpu_list(cpus)} on {node_list(nodes)}: {count(cores, 'core')}"
    if state.topology.l3:
        reason += f" in {count(caches, 'L3 group')}"
    if memory:
        reason += f", with {in_bytes(sum(memory.values()))} on {node_list([*memory])}"
    return reason[:MAX_TEXT]


def ruled_out(
    state: State, request: Request, wishes: Sequence[Wish], supply: Supply, chosen: Sequence[int]
) -> dict[int, str]:
    """What was wrong with other nodes. Those not named had room, but fitted the pod less well."""
    why = objections(state, wishes, chosen)
    if not is_dealt_out(request):
        free = USABLE[request.cores if request.numa != "exclusive" else "pack"]
        for most, node, mask, _ in supply.sites:
            if node in chosen:
                continue
            if size(mask) < request.cpus:
                why[node] = f"only {size(mask)} {free}" if mask else f"none {free}"
            elif most < request.cpus:
                why[node] = f"shared pods bound there can spare only {most}"
            elif request.memory and (room := memory_room(state, [node])) < request.memory:
                why[node] = f"only {in_bytes(room)} of memory free"
    return why


def objections(state: State, wishes: Sequence[Wish], chosen: Sequence[int]) -> dict[int, str]:
    """For each node that a term kept a pod off, the first such term: a required one if any is."""
    why: dict[int, str] = {}
    for wish in [wish for wish in wishes if wish.required] + [*wishes]:
        if not wish.nodes <= why.keys() and wish.nodes.isdisjoint(chosen):
            why = dict.fromkeys(wish.nodes, wish.broken[:MAX_TEXT]) | why
    return why and {node.id: why[node.id] for node in state.topology.cpu_nodes if node.id in why}


def unmet(
    state: State,
    request: Request,
    wishes: Sequence[Wish],
    cpus: CpuSet,
    nodes: Sequence[int],
    memory: Mapping[int, int],
) -> tuple[str, ...]:
    """Each preference of a dedicated pod that these CPUs, on these nodes, do not meet."""
    found = [*_unmet_numa(state, request, cpus, nodes), *_unmet_cores(state, request, cpus, nodes)]
    homes = state.topology.memory_homes
    if memory and (remote := sorted(memory.keys() - {homes[node] for node in nodes})):
        found.append(f"some memory is on {node_list(remote)}, away from its CPUs")
    return (*found, *disappointed(wishes, nodes))


def disappointed(wishes: Sequence[Wish], nodes: Sequence[int]) -> list[str]:
    """The terms that a pod on these nodes breaks."""
    broken = [wish.broken[:MAX_TEXT] for wish in wishes if not wish.nodes.isdisjoint(nodes)]
    return broken[:TERMS_NAMED]


def _unmet_numa(
    state: State, request: Request, cpus: CpuSet, nodes: Sequence[int]
) -> Iterator[str]:
    topology, numa = state.topology, request.numa
    if numa == "spread":
        unit = share_unit(state, request)
        shares = [size(cpus.mask & node.cpus.mask) for node in topology.cpu_nodes]
        if max(shares) - min(shares) > unit or len(nodes) < min(len(shares), len(cpus) // unit):
            yield "not spread evenly over every NUMA node"
    elif not isinstance(numa, str):
        if any(len(cpus & topology.cpus_on([node])) != n for node, n in numa.items()):
            yield f"not split as {by_node(numa)}"
    elif len(nodes) > 1 and len(nodes) > (ideal := ideal_nodes(state, request)):
        yield f"split over {len(nodes)} NUMA nodes, where {ideal} would do on an empty machine"


def _unmet_cores(
    state: State, request: Request, cpus: CpuSet, nodes: Sequence[int]
) -> Iterator[str]:
    topology, mode = state.topology, request.cores
    if request.numa == "exclusive":
        if mode != "pack":
            yield f"cores: {mode} does not apply to whole NUMA nodes"
    elif mode in ("whole", "spread") and usable(topology, request, cpus.mask) != cpus.mask:
        yield "not in whole cores" if mode == "whole" else "not one thread a core"
    elif mode == "spread" and (beside := topology.siblings(cpus) & state.owned):
        yield f"other pods have {cpu_list(beside)}, on the same cores"
    elif mode != "spread" and not is_dealt_out(request):
        caches, cores = spanned(topology, cpus.mask)
        least = max(len(nodes), ceil(len(cpus) / topology.largest_cache))
        if topology.l3 and caches > least:
            yield f"split over {caches} L3 groups, where {least} would do"
        if cores > (least := ceil(len(cpus) / topology.threads_per_core)):
            yield f"split over {cores} cores, where {least} would do"


def free_by_node(state: State, request: Request, mask: int = -1) -> dict[int, int]:
    mask &= available(state, request).mask
    return {node.id: size(node.cpus.mask & mask) for node in state.topology.cpu_nodes}


def by_node(amounts: Mapping[int, int], first: str = "") -> str:
    """`2 on node 0 and 3 on node 1`, with a word after the first. Of many nodes, the largest."""
    nodes = sorted(sorted(amounts, key=amounts.__getitem__, reverse=True)[:NODES_NAMED])
    parts = [f"{amounts[node]} on node {node}" for node in nodes]
    if first:
        parts[0] = f"{count(amounts[nodes[0]], 'CPU')} {first} on node {nodes[0]}"
    if others := len(amounts) - len(nodes):
        parts.append(f"no more than that on {count(others, 'other node')}")
    return listed(parts, NODES_NAMED + 1)
