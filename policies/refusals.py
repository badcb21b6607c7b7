"""Why a pod got nothing, in words and in numbers."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.cpuset import CpuSet
from ..store.errors import Refused
from ..store.request import Request
from ..store.state import State
from ..store.words import count, in_bytes, listed, node_list
from .explain import banned, free_by_node
from .search import find
from .sites import available, spare, usable


def refusal(state: State, request: Request, wishes: Sequence[Wish] = ()) -> Refused:
    """Name the cause: the first demand without which the pod would have fitted."""
    cpus, topology = available(state, request), state.topology
    free = {node.id: len(cpus & node.cpus) for node in topology.cpu_nodes}
    numbers: dict[str, object] = {"needed": request.cpus, "free": free}
    needed = count(request.cpus, "kernel-isolated CPU" if request.isolated else "CPU")
    plain = replace(request, memory=None)
    if not isinstance(request.numa, str) and (unknown := set(request.numa) - set(free)):
        code, cause = "unknown_node", f", and there are none on {node_list(sorted(unknown))}"
    elif len(cpus) < request.cpus:
        code, cause = "insufficient_cpus", f", and {free_by_node(state, request)}"
    elif wishes and find(state, request):
        return affinity_refusal(state, request, wishes, numbers)
    elif request.memory and find(state, plain):
        return memory_refusal(state, request, numbers)
    elif request.cores != "pack" and find(state, replace(plain, cores="pack")):
        code, cause = "cores", _cores_cause(state, request, cpus, numbers)
    elif spare(state, request) < request.cpus or _fits_on_paper(request, free):
        numbers["spare"] = max(0, spare(state, request))
        code, cause = "shared_pool", _pool_cause(state, request)
    else:
        code, cause = "fragmented", f" {_where(request)}, and {free_by_node(state, request)}"
    return Refused(f"{request.pod} needs {needed}{cause}", code, numbers)


def affinity_refusal(
    state: State, request: Request, wishes: Sequence[Wish], numbers: Mapping[str, object]
) -> Refused:
    why = banned(state, wishes)
    nodes_by_cause: dict[str, list[int]] = {}
    for node, cause in sorted(why.items()):
        nodes_by_cause.setdefault(cause, []).append(node)
    causes = listed([f"{node_list(ids)} ({c})" for c, ids in nodes_by_cause.items()], 4)
    rest = "" if len(why) == len(state.topology.cpu_nodes) else "; the other nodes have no room"
    code = next(wish.code for wish in wishes if wish.required and wish.broken in nodes_by_cause)
    return Refused(
        f"{request.pod} cannot go on {causes}{rest}", code, {**numbers, "ruled_out": why}
    )


def memory_refusal(state: State, request: Request, numbers: Mapping[str, object]) -> Refused:
    homes = state.topology.memory_homes
    rooms = {node.id: state.memory_free(homes[node.id]) for node in state.topology.cpu_nodes}
    left = [f"{in_bytes(max(0, b))} on node {node}" for node, b in rooms.items() if b is not None]
    return Refused(
        f"{request.pod} needs {in_bytes(request.memory or 0)} of memory beside its CPUs, "
        f"and what is left to bind is {listed(left)}",
        "insufficient_memory",
        {**numbers, "memory_needed": request.memory, "memory_free": rooms},
    )


def _where(request: Request) -> str:
    if not isinstance(request.numa, str):
        return "as " + listed([f"{n} on node {node}" for node, n in request.numa.items()])
    return "on one NUMA node" if request.numa == "single" else "on as few NUMA nodes as hold them"


def _fits_on_paper(request: Request, free: Mapping[int, int]) -> bool:
    """Whether the nodes have the CPUs, so that only the shared pool's claim is in the way."""
    if not isinstance(request.numa, str):
        return all(free[node] >= needed for node, needed in request.numa.items())
    return max(free.values()) >= request.cpus or request.numa not in ("single", "restricted")


def _pool_cause(state: State, request: Request) -> str:
    floors = [f"{max(0, n)} on node {node}" for node, n in state.spare_by_node().items()]
    where = f" (and only {listed(floors)})" if floors else ""
    whole = " on whole NUMA nodes" if request.numa == "exclusive" else ""
    return (
        f"{whole}, and the shared pool can spare {max(0, spare(state, request))}{where}: "
        "it keeps what shared pods requested, and never less than one CPU"
    )


def _cores_cause(state: State, request: Request, cpus: CpuSet, numbers: dict[str, object]) -> str:
    topology = state.topology
    suitable = CpuSet.from_mask(usable(state, request, cpus.mask))
    by_node = {node.id: len(suitable & node.cpus) for node in topology.cpu_nodes}
    numbers["usable"] = by_node
    spread = listed([f"{number} on node {node}" for node, number in by_node.items()])
    if request.cores == "spread":
        return f" on separate cores, and the cores with a free thread number {spread}"
    sizes = sorted({len(core) for core in topology.cores})
    if request.cores == "whole" and len(sizes) == 1 and request.cpus % sizes[0]:
        return f" in whole cores, and cores here have {sizes[0]} threads; ask for a multiple"
    siblings = topology.siblings(cpus - suitable) - cpus
    holders = [
        f"{held.pod} ({held.cpus & siblings})"
        for held in state.allocations.values()
        if held.cpus & siblings
    ]
    holders += [f"the system ({taken})" for taken in [state.reserved & siblings] if taken]
    whole = f"whole cores hold {spread}" if suitable else "no whole core is"
    held_by = f"; the siblings are held by {listed(holders)}" if holders else ""
    if len(suitable) > spare(state, request):
        held_by += f"; the shared pool can spare {spare(state, request)}"
    threads = f"{count(len(cpus), 'thread')} {'is' if len(cpus) == 1 else 'are'} free"
    return f" in whole cores; {threads}, but {whole}{held_by}"
