"""Moving pods by hand, all at once."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.allocation import Allocation
from ..store.cpuset import CpuSet
from ..store.decisions import Allocate, Move, Release
from ..store.errors import Invalid, Refused
from ..store.records import Record
from ..store.request import NodeId, Request
from ..store.state import State
from ..store.words import count, cpu_list, node_list
from . import explain
from .binding import POOLS, pool_of
from .placement import place_dedicated
from .refusals import no_memory
from .search import most_nodes
from .supply import available, memory_room, usable


class Relocation(Record, frozen=True):
    """Send a pod, named by UID or as `namespace/name`, to these CPUs or to the best on a node."""

    pod: str
    cpus: CpuSet | None = None
    numa_node: NodeId | None = None


def rebalance(state: State, moves: Sequence[Relocation], reason: str) -> list[Move]:
    """The moves take effect together, so pods can swap. One that changes nothing is left out.

    Affinity and `movable` are left to the store, which sees all the moves together.
    """
    if not reason.strip():
        raise Invalid("a rebalance needs a reason")
    wanted = {state.allocation(move.pod).pod.uid: move for move in moves}
    if len(wanted) < len(moves):
        raise Invalid("a pod is named in two moves")
    moving = [uid for uid, move in wanted.items() if _changes_something(state, uid, move)]

    def freedom(uid: str) -> tuple[bool, bool, int]:
        cpus = state.allocations[uid].cpus
        return wanted[uid].cpus is None, bool(cpus), -len(cpus)

    # All leave first. Those with least choice land first, and the others find them there.
    board = state.after(*map(Release, moving))
    for uid in sorted(moving, key=freedom):
        landing = _landing(board, state.allocations[uid], wanted[uid])
        board = board.after(replace(landing, fact=True))
    return [_move(board, board.allocations[uid], reason) for uid in moving]


def _changes_something(state: State, uid: str, move: Relocation) -> bool:
    held = state.allocations[uid]
    if (move.cpus is None) == (move.numa_node is None):
        raise Invalid(f"give {held.pod} either cpus or a numa_node")
    if move.cpus is not None and held.qos != "dedicated":
        raise Invalid(f"{held.pod} is {held.qos} and owns no CPUs; move it to a numa_node instead")
    there = move.cpus == held.cpus or (move.numa_node,) == held.numa_nodes
    return not there or uid in state.degraded


def _landing(board: State, held: Allocation, move: Relocation) -> Allocate:
    request = held.request
    if move.cpus is not None:
        if shape := _broken_shape(board, request, move.cpus):
            message = f"{held.pod} cannot have {cpu_list(move.cpus)}: it requires {shape}"
            raise Refused(message, "shape")
        return Allocate(request, move.cpus)
    node = board.topology.node(move.numa_node or 0)
    if not node.cpus:
        raise Refused(f"node {node.id} has no CPUs for {held.pod}", "unknown_node")
    if held.qos != "dedicated":
        if not pool_of(board, request) & node.cpus:
            message = f"{held.pod} runs on {POOLS[held.qos]}, and node {node.id} has none of that"
            raise Refused(message, "shared_pool")
        if memory_room(board, [node.id]) < (request.memory or 0):
            raise no_memory(board, replace(request, numa={node.id: 1}))
        return Allocate(request, numa_nodes=(node.id,))
    if request.numa == "exclusive":
        others = frozenset(other.id for other in board.topology.cpu_nodes) - {node.id}
        stay_off = Wish(others, True, "fragmented", f"the move is to node {node.id}")
        tenants = [wish for wish in board.wishes(request) if wish.code == "exclusive"]
        found = place_dedicated(board, request, [stay_off, *tenants])
    else:
        found = place_dedicated(board, replace(request, numa={node.id: int(request.cpus)}))
    return replace(found, request=request)


def _broken_shape(board: State, request: Request, cpus: CpuSet) -> str:
    """An operator may put a pod anywhere, but only in the shape that the pod requires."""
    topology = board.topology
    nodes, mask = topology.nodes_of(cpus), cpus.mask & topology.online.mask
    if len(nodes) > (most := most_nodes(board, request)):
        return f"at most {count(most, 'NUMA node')}, and those are on {node_list(nodes)}"
    if request.numa == "exclusive" and available(board, request) & topology.cpus_on(nodes) - cpus:
        return "whole NUMA nodes"
    strict = request.cores in ("whole", "spread") and request.cores_required
    if strict and usable(topology, request, mask) != mask:
        return "whole cores" if request.cores == "whole" else "one thread a core"
    return ""


def _move(board: State, landed: Allocation, reason: str) -> Move:
    request, cpus, nodes, memory = landed.request, landed.cpus, landed.numa_nodes, landed.memory
    wishes = board.wishes(request)
    if cpus:
        unmet = explain.unmet(board, request, wishes, cpus, nodes, memory)
    else:
        unmet = (*explain.disappointed(wishes, nodes),)
    return Move(landed.pod.uid, cpus, numa_nodes=nodes, memory=memory, unmet=unmet, reason=reason)
