"""Why a pod got nothing, in words and in numbers, and what would help."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.cpuset import CpuSet
from ..store.errors import Refused
from ..store.request import Request
from ..store.state import State
from ..store.words import count, cpu_list, in_bytes, listed, node_list
from .explain import by_node, free_by_node, objections
from .remedy import one_move
from .search import Found, find, most_nodes
from .supply import available, memory_room, survey, usable

FIT = "numaledger rebalance fit"
ON_CORES = {
    "pack": "",
    "whole": " in whole cores",
    "isolate": " on cores of its own",
    "spread": " on separate cores",
}


def refusal(state: State, request: Request, wishes: Sequence[Wish] = ()) -> Refused:
    """Name the cause: drop one demand after another, and blame the one that lets the pod fit."""
    check_nodes(state, request)
    if len(available(state, request)) < request.cpus:
        return _too_few(state, request)
    if any(wish.required for wish in wishes) and (found := _fit(state, request)):
        return barred(state, request, wishes, found.nodes)
    without_memory = replace(request, memory=None)
    if request.memory and _fit(state, without_memory):
        return no_memory(state, request)
    if found := _fit(state, without_memory, sparing=False):
        return _pool_needs_them(state, request, found.cpus)
    on_any_cores = replace(without_memory, cores="pack")
    if request.cores != "pack" and _fit(state, on_any_cores, sparing=False):
        return _wrong_cores(state, request)
    return _fragmented(state, request)


def check_nodes(state: State, request: Request) -> None:
    """A request may name only nodes that have CPUs."""
    if not isinstance(request.numa, str):
        known = [node.id for node in state.topology.cpu_nodes]
        if unknown := sorted(set(named_nodes(request)).difference(known)):
            cause = f"but this machine has CPUs only on {node_list(known)}"
            raise Refused(f"{request.pod} asks for {node_list(unknown)}, {cause}", "unknown_node")


def named_nodes(request: Request) -> list[int]:
    """The nodes that a request has a count on. A pod that requests no CPU has only counts of 0."""
    counts = {} if isinstance(request.numa, str) else request.numa
    return [node for node in counts if counts[node]] or list(counts)


def barred(state: State, request: Request, wishes: Sequence[Wish], nodes: Sequence[int]) -> Refused:
    """Required terms are in the way. But for them, the pod would go on `nodes`."""
    required = [wish for wish in wishes if wish.required]
    why = objections(state, required, ())
    blocked: dict[str, list[int]] = {}
    for node, term in why.items():
        blocked.setdefault(term, []).append(node)
    terms = listed([f"{node_list(ids)} ({term})" for term, ids in blocked.items()], 4)
    if len(why) < len(state.topology.cpu_nodes) and not named_nodes(request):
        terms += ", and does not fit elsewhere"
    code = next(wish.code for wish in required if not wish.nodes.isdisjoint(nodes))
    advice = {
        "affinity": "Place that pod first, or make room beside it",
        "anti_affinity": "Move or release the other pod, or make the term preferred",
        "exclusive": "Move or release the other pod",
    }
    message = f"cannot go on {terms}. {advice.get(code, 'Move or release a pod')}"
    return _refused(state, request, code, message, ruled_out=why)


def no_memory(state: State, request: Request) -> Refused:
    nodes = named_nodes(request) or [node.id for node in state.topology.cpu_nodes]
    homes, free = state.topology.memory_homes, free_by_node(state, request)
    rooms = {n: memory_room(state, [n]) for n in nodes if state.memory_free(homes[n]) is not None}
    left = [
        f"{in_bytes(rooms[node])} on node {node}"
        + (f" (with {count(free[node], 'CPU')})" if request.qos == "dedicated" else "")
        for node in sorted(rooms, key=rooms.__getitem__, reverse=True)
    ]
    message = (
        f"{_needs(state, request)} with {in_bytes(request.memory or 0)} of memory, but what is "
        f"free is {listed(left)}. Release a pod that binds memory, or ask for less"
    )
    numbers = {"memory_needed": request.memory, "memory_free": rooms}
    return _refused(state, request, "insufficient_memory", message, **numbers)


def _fit(state: State, request: Request, sparing: bool = True) -> Found | None:
    """What a request would get if no term applied."""
    return find(state, request, survey(state, request, sparing=sparing))


def _too_few(state: State, request: Request) -> Refused:
    advice = "Release a pod, or ask for fewer"
    if request.isolated and not state.topology.isolated:
        advice = "This machine has none: boot it with isolcpus, or drop isolated"
    elif state.cordoned:
        advice = f"Release a pod, ask for fewer, or lift the cordon on {cpu_list(state.cordoned)}"
    message = f"{_needs(state, request)}, but {_has_free(state, request)}. {advice}"
    return _refused(state, request, "insufficient_cpus", message)


def _fragmented(state: State, request: Request) -> Refused:
    advice = "Plan moves that make room"
    if request.numa in ("single", "restricted"):
        advice = "Let it span more nodes with numa: prefer, or plan moves that make room"
    if move := one_move(state, request):
        advice = f"Moving {move.pod} to {node_list(move.numa_nodes)} would make room"
    message = f"{_needs(state, request)}, but {_has_free(state, request)}. {advice}"
    return _refused(state, request, "fragmented", f"{message}: {FIT} {request.pod}")


def pointer_to_fit(request: Request) -> str:
    return f". To plan moves that make room: {FIT} {request.pod}"


def without_remedy(message: str) -> str:
    """A refusal's cause, for where `rebalance fit` is no answer."""
    return message.partition(". ")[0] if FIT in message else message


def _pool_needs_them(state: State, request: Request, cpus: CpuSet) -> Refused:
    """But for the shared pool, the pod would get `cpus`."""
    topology, spare = state.topology, max(0, state.spare(arriving=request))
    limits = {node: max(0, most) for node, most in state.spare_by_node().items()}
    taken = cpus | topology.siblings(cpus) if request.withholds else cpus
    short = {n: most for n, most in limits.items() if len(taken & topology.cpus_on([n])) > most}
    if short and len(taken) <= spare:
        cause = f"{by_node(short)}: shared pods bound there requested the rest"
    else:
        cause = f"{spare}: it keeps what shared pods requested, and at least one CPU"
    needs = _needs(state, request) + (f", {len(taken)} in all" if len(taken) > request.cpus else "")
    message = f"{needs}, but the shared pool can spare {cause}. Release a pod, or ask for fewer"
    return _refused(state, request, "shared_pool", message, spare=spare, spare_by_node=limits)


def _wrong_cores(state: State, request: Request) -> Refused:
    topology, free = state.topology, available(state, request)
    suitable = CpuSet.from_mask(usable(topology, request, free.mask))
    amounts = free_by_node(state, request, suitable.mask)
    counts = [request.cpus] if isinstance(request.numa, str) else request.numa.values()
    threads, sizes = topology.threads_per_core, {len(core) for core in topology.cores}
    curable = any(held.cpus.mask and held.request.movable for held in state.allocations.values())
    if request.cores == "spread":
        cause = f"the cores with a free thread are {by_node(amounts)}. Ask for fewer"
    elif request.cores == "whole" and sizes == {threads} and any(n % threads for n in counts):
        cause = f"cores here have {threads} threads. Ask for a multiple of {threads}"
        curable = False
    else:
        cause = f"there {'are' if len(free) > 1 else 'is'} {count(len(free), 'thread')} free and "
        cause += f"whole cores hold {by_node(amounts)}" if suitable else "no whole core"
        if request.cores == "whole" and max(amounts.values()) > request.cpus:
            cause += ", but no set of them adds up to that"
        if holders := _holders(state, topology.siblings(free - suitable) - free):
            cause += f"; the siblings are held by {listed(holders)}"
        cause += ". Move or release a pod"
    message = f"{_needs(state, request)}, but {cause}, or use cores: pack"
    message += pointer_to_fit(request) if curable else ""
    return _refused(state, request, "cores", message, usable=amounts)


def _holders(state: State, cpus: CpuSet) -> list[str]:
    shares = [(str(held.pod), held.cpus) for held in state.allocations.values() if held.cpus.mask]
    shares += [("the reservation", state.reserved), ("a cordon", state.cordoned)]
    return [f"{holder} ({cpus & share})" for holder, share in shares if cpus.mask & share.mask]


def _needs(state: State, request: Request) -> str:
    """The request in words."""
    needs = f"needs {count(request.cpus, 'kernel-isolated CPU' if request.isolated else 'CPU')}"
    if request.numa == "exclusive":
        return f"{needs} as whole NUMA nodes"
    needs += ON_CORES[request.cores]
    if not isinstance(request.numa, str):
        nodes = named_nodes(request)
        return f"{needs} ({by_node(request.numa)})" if nodes[1:] else f"{needs} on node {nodes[0]}"
    if request.numa in ("single", "restricted"):
        most = most_nodes(state, request)
        return f"{needs} on {'one NUMA node' if most == 1 else f'at most {most} NUMA nodes'}"
    return needs


def _has_free(state: State, request: Request) -> str:
    return f"the machine has {by_node(free_by_node(state, request), 'free')}"


def _refused(state: State, request: Request, code: str, message: str, **more: object) -> Refused:
    numbers: Mapping[str, object] = {"needed": request.cpus, "free": free_by_node(state, request)}
    return Refused(f"{request.pod} {message}", code, {**numbers, **more})
