"""Moving pods all at once, by hand or by a plan."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from ..store.affinity import Wish
from ..store.allocation import Allocation
from ..store.cpuset import CpuSet
from ..store.decisions import Allocate, Configure, Move, Release
from ..store.errors import Invalid, Refused
from ..store.records import EMPTY, Record
from ..store.request import CoreMode, NodeId, Request
from ..store.state import State
from ..store.topology import NumaNode
from ..store.words import count, cpu_list, in_bytes, listed, node_list
from . import explain
from .binding import POOLS, pool_of
from .placement import place_dedicated
from .refusals import named_nodes, no_memory, without_remedy
from .search import most_nodes
from .supply import available, memory_room, usable

MAX_MOVES = 256


class Relocation(Record, frozen=True):
    """Send a pod, named by UID or as `namespace/name`, to these CPUs or to the best on a node.

    A pod on a pool may instead be bound to several `numa_nodes`, or to none. With `cores`, the
    pod's request has that from now on. `containers` and `memory` go with `cpus` or `numa_nodes`,
    and are worked out unless given.
    """

    pod: str
    cpus: CpuSet | None = None
    numa_node: NodeId | None = None
    numa_nodes: tuple[NodeId, ...] | None = None
    cores: CoreMode | None = None
    containers: Mapping[str, CpuSet] = EMPTY
    memory: Mapping[int, int] = EMPTY

    @property
    def nodes(self) -> tuple[int, ...] | None:
        return self.numa_nodes if self.numa_node is None else (self.numa_node,)


def rebalance(
    state: State, moves: Sequence[Relocation], reason: str, cordoned: CpuSet | None = None
) -> list[Move | Configure]:
    """The moves take effect together, so pods can swap. One that changes nothing is left out.

    `cordoned` is the new cordoned set. Affinity and `movable` are left to the store, which sees
    all the moves together.
    """
    if not reason.strip():
        raise Invalid("a rebalance needs a reason")
    wanted = {state.allocation(move.pod).pod.uid: move for move in moves}
    if len(wanted) < len(moves):
        raise Invalid("a pod is named in two moves")
    moving = [uid for uid, move in wanted.items() if _changes_something(state, uid, move)]
    final = state.cordoned if cordoned is None else cordoned

    def cordon(old: CpuSet, new: CpuSet) -> list[Configure]:
        return [replace(state.config, cordoned=new, reason=reason)] if new != old else []

    # All leave first. Those with least choice land first, and the others find them there.
    board = state.after(*map(Release, moving), *cordon(state.cordoned, final))
    for uid in sorted(moving, key=lambda uid: _freedom(state, uid, wanted[uid])):
        try:
            landing = _landing(board, state.allocations[uid], wanted[uid])
        except Refused as error:
            raise Refused(without_remedy(str(error)), error.code, error.numbers) from None
        board = board.after(replace(landing, fact=True))
    made = [_move(board, state.allocations[uid], wanted[uid], reason) for uid in moving]
    # A cordon is lifted ahead of moves onto its CPUs, and otherwise changes after the moves.
    lifted = any(move.cpus & state.cordoned for move in made)
    meanwhile = state.cordoned & final if lifted else state.cordoned
    return [*cordon(state.cordoned, meanwhile), *made, *cordon(meanwhile, final)]


def warnings_of(before: State, move: Move) -> Iterator[str]:
    """What a move that the store has completed means for the pod's memory and its wishes."""
    held = before.allocations[move.uid]
    if memory := memory_warning(move):
        yield memory
    if not held.request.movable and move.cpus != move.previous:
        yield f"{move.pod}: it asked not to be moved, but it is degraded where it is"
    unmet = [wish for wish in move.unmet if wish not in held.unmet]
    asked = tuple(sorted(named_nodes(held.request)))
    if asked and move.numa_nodes not in (asked, move.previous_nodes):
        astray = f"it asked for {node_list(asked)}, and will be on {node_list(move.numa_nodes)}"
        unmet = [astray, *(wish for wish in unmet if not wish.startswith("not split as"))]
    yield from (f"{move.pod}: {wish}" for wish in unmet)


def memory_warning(move: Move) -> str | None:
    """What becomes of a pod's pages when its nodes change. With none, it is on every node."""
    old, new = move.previous_nodes, move.numa_nodes
    if old == new:
        return None
    left, gained = sorted({*old} - {*new}), sorted({*new} - {*old})
    if move.memory and left:
        pages = f"up to {in_bytes(sum(move.memory.values()))} of pages"
        return f"{move.pod}: {pages} migrate from {node_list(left)}, which stalls it"
    if move.memory:
        shares = listed([f"{in_bytes(size)} on node {n}" for n, size in move.memory.items()])
        effect = "pages may migrate, which stalls it, and some will be remote from each CPU"
        return f"{move.pod}: its memory is now bound as {shares}, so {effect}"
    if not old:
        remote = f"any pages outside {node_list(new)} stay remote"
    elif new and left:
        remote = f"the pages on {node_list(left)} stay remote"
    else:
        others = node_list(gained) if new else "other nodes"
        remote = f"the pages on {node_list(old)} are remote from its CPUs on {others}"
    return f"{move.pod}: its memory is not bound, so {remote}"


def _changes_something(state: State, uid: str, move: Relocation) -> bool:
    held = state.allocations[uid]
    if sum(target is not None for target in (move.cpus, move.numa_node, move.numa_nodes)) != 1:
        raise Invalid(f"give {held.pod} either cpus or a numa_node")
    if move.cpus is not None and held.qos != "dedicated":
        raise Invalid(f"{held.pod} is {held.qos} and owns no CPUs; move it to a numa_node instead")
    if move.numa_nodes is not None and held.qos == "dedicated":
        raise Invalid(f"{held.pod} is dedicated: give it cpus or a numa_node, not numa_nodes")
    if move.numa_node is not None and (move.containers or move.memory):
        raise Invalid(f"a move of {held.pod} to a numa_node works out its containers and memory")
    there = move.cpus == held.cpus or move.nodes == held.numa_nodes
    reshaped = move.cores not in (None, held.request.cores)
    return not there or reshaped or bool(state.degradations(uid))


def _freedom(state: State, uid: str, move: Relocation) -> tuple[int, ...]:
    """How much choice a move leaves its pod, to sort by."""
    cpus = state.allocations[uid].cpus
    nodes = state.topology.nodes_of(move.cpus) if move.cpus else move.nodes or ()
    picks_its_cpus = bool(cpus) and move.cpus is None
    return picks_its_cpus, not move.memory, len(nodes), bool(cpus), -len(cpus)


def _landing(board: State, held: Allocation, move: Relocation) -> Allocate:
    request = replace(held.request, cores=move.cores).checked() if move.cores else held.request
    if move.numa_nodes is not None:
        if move.numa_nodes and len(set(move.numa_nodes)) > most_nodes(board, request):
            raise Refused(f"{held.pod} requires fewer NUMA nodes than that", "shape")
        return Allocate(request, numa_nodes=move.numa_nodes, memory=move.memory)
    if move.cpus is not None:
        if move.cpus != held.cpus and (shape := broken_shape(board, request, move.cpus)):
            message = f"{held.pod} cannot have {cpu_list(move.cpus)}: it requires {shape}"
            raise Refused(message, "shape")
        stays = board.topology.nodes_of(move.cpus) == held.numa_nodes
        kept = stays and all(memory_room(board, [n]) >= size for n, size in held.memory.items())
        return Allocate(request, move.cpus, memory=move.memory or (held.memory if kept else EMPTY))
    return _landing_on(board, request, board.topology.node(move.numa_node or 0))


def _landing_on(board: State, request: Request, node: NumaNode) -> Allocate:
    if not node.cpus:
        raise Refused(f"node {node.id} has no CPUs for {request.pod}", "unknown_node")
    if request.qos != "dedicated":
        if not pool_of(board, request) & node.cpus:
            message = (
                f"{request.pod} runs on {POOLS[request.qos]}, and node {node.id} has none of that"
            )
            raise Refused(message, "shared_pool")
        if memory_room(board, [node.id]) < (request.memory or 0):
            raise no_memory(board, replace(request, numa={node.id: 1}))
        return Allocate(request, numa_nodes=(node.id,))
    if request.numa == "exclusive":
        others = frozenset(other.id for other in board.topology.cpu_nodes) - {node.id}
        stay_off = Wish(others, True, "fragmented", ("the move is to node ", node.id))
        tenants = [wish for wish in board.wishes(request) if wish.code == "exclusive"]
        found = place_dedicated(board, request, [stay_off, *tenants])
    else:
        found = place_dedicated(board, replace(request, numa={node.id: int(request.cpus)}))
    return replace(found, request=request)


def broken_shape(board: State, request: Request, cpus: CpuSet) -> str:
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


def _move(board: State, held: Allocation, move: Relocation, reason: str) -> Move:
    landed = board.allocations[held.pod.uid]
    request, cpus, nodes, memory = landed.request, landed.cpus, landed.numa_nodes, landed.memory
    wishes = board.wishes(request)
    if cpus:
        unmet = explain.unmet(board, request, wishes, cpus, nodes, memory)
    else:
        unmet = tuple(explain.disappointed(wishes, nodes))
    cores = request.cores if request.cores != held.request.cores else None
    return Move(
        held.pod.uid,
        cpus,
        cores,
        numa_nodes=nodes,
        containers=move.containers,
        memory=memory,
        unmet=unmet,
        reason=reason,
    )
