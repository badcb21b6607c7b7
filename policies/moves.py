"""Moving pods by hand, all at once."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.allocation import Allocation
from ..store.cpuset import CpuSet
from ..store.decisions import Allocate, Move, Release
from ..store.errors import Invalid, Refused
from ..store.records import Record
from ..store.request import NodeId
from ..store.state import State
from ..store.words import cpu_list, node_list
from .placement import place_dedicated
from .sites import available, usable


class Relocation(Record, frozen=True):
    """Send a pod, named by UID or as `namespace/name`, to these CPUs or to the best on a node."""

    pod: str
    cpus: CpuSet | None = None
    numa_node: NodeId | None = None


def rebalance(state: State, moves: Sequence[Relocation], reason: str) -> list[Move]:
    """The moves take effect together, so pods can swap. One that changes nothing is left out."""
    if not reason.strip():
        raise Invalid("a rebalance needs a reason")
    wanted = {state.allocation(move.pod).pod.uid: move for move in moves}
    if len(wanted) < len(moves):
        raise Invalid("a pod is named in two moves")
    for uid, move in list(wanted.items()):
        held = state.allocations[uid]
        if (move.cpus is None) == (move.numa_node is None):
            raise Invalid(f"give {held.pod} either cpus or a numa_node")
        there = move.cpus == held.cpus if move.cpus else (move.numa_node,) == held.numa_nodes
        if there and uid not in state.degraded:
            del wanted[uid]
    # Those with named CPUs go first, then the largest, each finding the others where they land.
    board, decisions = state.after(*map(Release, wanted)), {}
    for uid in sorted(wanted, key=lambda u: (not wanted[u].cpus, -len(state.allocations[u].cpus))):
        landing = _landing(board, state.allocations[uid], wanted[uid])
        board = board.after(replace(landing, fact=True))
        decisions[uid] = Move(
            uid, landing.cpus, numa_nodes=landing.numa_nodes, unmet=landing.unmet, reason=reason
        )
    return [decisions[uid] for uid in wanted]


def _landing(board: State, held: Allocation, move: Relocation) -> Allocate:
    """Where a pod would land. Affinity is left to the store, which sees all the moves together."""
    request = held.request
    if move.cpus is not None:
        _check_shape(board, held, move.cpus)
        return Allocate(request, move.cpus)
    node = board.topology.node(move.numa_node or 0)
    if not node.cpus:
        raise Refused(f"node {node.id} has no CPUs for {held.pod}", "unknown_node")
    if held.qos != "dedicated":
        if not (board.shared | board.reclaim - board.owned) & node.cpus:
            raise Refused(f"no pool has a CPU on node {node.id} for {held.pod}", "shared_pool")
        return Allocate(request, numa_nodes=(node.id,))
    if request.numa == "exclusive":
        elsewhere = frozenset(n.id for n in board.topology.numa_nodes) - {node.id}
        found = place_dedicated(board, request, [Wish(elsewhere, True, "exclusive", "not asked")])
    else:
        found = place_dedicated(board, replace(request, numa={node.id: int(request.cpus)}))
    return replace(found, request=request)


def _check_shape(board: State, held: Allocation, cpus: CpuSet) -> None:
    """An operator may put a pod anywhere, in the shape that the pod requires."""
    request, topology = held.request, board.topology
    if held.qos != "dedicated":
        raise Invalid(f"{held.pod} is {held.qos} and owns no CPUs; move it to a numa_node instead")
    nodes, online = topology.nodes_of(cpus), cpus & topology.online
    if request.numa == "single" and len(nodes) > 1:
        broken = f"one NUMA node, and those are on {node_list(nodes)}"
    elif request.numa == "exclusive" and available(board, request) & topology.cpus_on(nodes) - cpus:
        broken = "whole NUMA nodes"
    elif (
        request.cores in ("whole", "spread")
        and request.cores_required
        and usable(board, request, online.mask) != online.mask
    ):
        broken = "whole cores" if request.cores == "whole" else "one thread a core"
    else:
        return
    raise Refused(f"{held.pod} cannot have {cpu_list(cpus)}: it requires {broken}", "shape")
