"""Binding the floating pods that a new pod must be apart from, so that they leave its nodes."""

from msgspec.structs import replace

from ..store.affinity import floats, selected
from ..store.allocation import Allocation
from ..store.decisions import Allocate, Move
from ..store.errors import Refused, Unsafe
from ..store.state import State
from .binding import cordoned_nodes, pool_of
from .supply import barred_nodes


def stepping_aside(state: State, arrival: Allocate) -> list[Move]:
    """The moves to make before this arrival, or `Refused` if a pod has nowhere else to be."""
    pod, pods, topology, moves = arrival.pod, state.allocations, state.topology, []
    zones = _zones_to_leave(state, arrival)
    # A preview takes longer than all the rest of a placement, and a scheduler makes hundreds.
    simple = all(_is_unattached(state, pods[uid], arrival) for uid in zones)
    board = state if simple else state.after(replace(arrival, fact=True))
    for uid, zone_nodes in zones.items():
        held = pods[uid]
        closed = zone_nodes | barred_nodes(board.wishes(held.request))
        pool = topology.nodes_of(pool_of(board, held.request))
        if not (nodes := tuple(node for node in pool if node not in closed)):
            cause = f"{held.pod} has no other NUMA node to run on"
            raise Refused(f"{pod} must be apart from {held.pod}, but {cause}", "anti_affinity")
        nodes = tuple(sorted({*nodes} - cordoned_nodes(state))) or nodes
        moves.append(Move(uid, numa_nodes=nodes, reason=f"{pod} must be apart from it"))
    if simple:
        return moves
    try:
        state.after(*moves, arrival)
    except Unsafe as error:
        need = f"{pod} must be apart from pods that float over every node"
        message = f"{need}, and they cannot be bound elsewhere: {error}"
        raise Refused(message, "anti_affinity") from None
    return moves


def _zones_to_leave(state: State, arrival: Allocate) -> dict[str, set[int]]:
    """By UID, the nodes that the arrival's required terms close to each floating pod."""
    topology = state.topology
    taken = topology.nodes_of(arrival.cpus) or arrival.numa_nodes
    zones: dict[str, set[int]] = {}
    for term in arrival.request.anti_affinity:
        if term.required:
            for held in filter(floats, selected(term, arrival.pod, state.allocations)):
                zone = topology.same_socket(taken) if term.zone == "socket" else taken
                zones.setdefault(held.pod.uid, set()).update(zone)
    return zones


def _is_unattached(state: State, held: Allocation, arrival: Allocate) -> bool:
    """Whether no rule can object to binding it to nodes that the arrival leaves alone."""
    own, new = held.request, arrival.request
    if own.is_choosy or own.memory or not own.movable or own.qos == "dedicated":
        return False
    if state.config.mode == "record" or new.withholds:  # A core may straddle nodes.
        return False
    fond = [other.request for other in state.allocations.values() if other.request.affinity]
    return not any(term.selects(own.pod, one.pod) for one in (new, *fond) for term in one.affinity)
