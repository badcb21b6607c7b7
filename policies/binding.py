"""Placing a pod that runs on a pool: on all of it, or on some NUMA nodes' part."""

from collections.abc import Sequence

from ..store.affinity import Wish
from ..store.decisions import Allocate
from ..store.errors import Refused
from ..store.records import EMPTY
from ..store.request import Request
from ..store.state import State
from ..store.words import node_list
from .explain import banned, disappointed
from .refusals import affinity_refusal, memory_refusal
from .sites import memory_room

POOLS = {
    "shared": "the shared pool",
    "reclaimed": "the reclaim pool",
    "system": "the reserved CPUs",
}


def place_on_pool(state: State, request: Request, wishes: Sequence[Wish] = ()) -> Allocate:
    """The pod floats, unless it asks for nodes, memory or neighbours, or a neighbour repels it."""
    pool = POOLS[request.qos]
    particular = request.numa not in ("prefer", "spread") or request.memory or request.is_choosy
    if not particular and not any(wish.required and wish.code != "exclusive" for wish in wishes):
        return Allocate(request, reason=f"runs on {pool}")
    nodes = _ranked_nodes(state, request, wishes)
    if isinstance(request.numa, str) and particular and request.numa != "spread":
        nodes = _enough(state, request, nodes)
    if request.memory and (not nodes or memory_room(state, nodes) < request.memory):
        raise memory_refusal(state, request, {})
    return Allocate(
        request,
        numa_nodes=tuple(sorted(nodes)),
        reason=f"runs on {pool}, on {node_list(list(nodes))}",
        ruled_out=banned(state, wishes) or EMPTY,
        unmet=tuple(disappointed(wishes, list(nodes))),
    )


def _ranked_nodes(state: State, request: Request, wishes: Sequence[Wish]) -> dict[int, float]:
    """The nodes that the pod may run on, best first, with the CPUs that no bound pod wants."""
    common = state.shared | state.reclaim - state.owned
    own = {"reclaimed": state.reclaim, "system": state.reserved}.get(request.qos, common)
    usable = common | own if request.qos != "system" else own or state.shared
    room: dict[int, float] = {
        node.id: len(own & node.cpus) for node in state.topology.cpu_nodes if usable & node.cpus
    }
    for held in state.allocations.values():
        if held.qos == request.qos:
            for node in room.keys() & held.numa_nodes:
                room[node] -= held.request.cpus / len(held.numa_nodes)
    named = None if isinstance(request.numa, str) else set(request.numa)
    if missing := (named or set()) - set(room):
        where = f"{POOLS[request.qos]} has no CPU on {node_list(sorted(missing))}"
        raise Refused(f"{request.pod} cannot run there: {where}", "unknown_node")
    ruled_out = banned(state, wishes)
    allowed = [node for node in named or room if node not in ruled_out]
    if len(allowed) < len(named or [None]):
        if not ruled_out:
            raise Refused(f"{POOLS[request.qos]} has no CPU for {request.pod}", "shared_pool")
        raise affinity_refusal(state, request, wishes, {})
    allowed.sort(key=lambda node: (sum(node in w.nodes for w in wishes), -room[node], node))
    return {node: room[node] for node in allowed}


def _enough(state: State, request: Request, ranked: dict[int, float]) -> dict[int, float]:
    """The best node that has the memory. Failing that, and unless `single`, as many as it takes."""
    memory = request.memory or 0
    for node, room in ranked.items():
        if memory_room(state, [node]) >= memory and (
            room >= request.cpus or request.numa == "single"
        ):
            return {node: room}
    chosen: dict[int, float] = {}
    for node, room in ranked.items() if request.numa != "single" else ():
        if not chosen or memory_room(state, chosen) < memory or sum(chosen.values()) < request.cpus:
            chosen[node] = room
    return chosen
