"""Binding the floating pods that a new pod must be apart from, so that they leave its nodes."""

from msgspec.structs import replace

from ..store.affinity import floats
from ..store.decisions import Allocate, Move
from ..store.errors import Refused, Unsafe
from ..store.state import State
from .binding import cordoned_nodes, pool_of
from .supply import verdicts


def stepping_aside(state: State, arrival: Allocate) -> list[Move]:
    """The moves to make before this arrival, or `Refused` if a pod has nowhere else to be."""
    pod, board, moves = arrival.pod, state.after(replace(arrival, fact=True)), []
    terms = [term for term in arrival.request.anti_affinity if term.required]
    for uid, held in state.allocations.items():
        if floats(held) and any(term.selects(held.pod, pod) for term in terms):
            closed, _ = verdicts(board.wishes(held.request))
            pool = state.topology.nodes_of(pool_of(board, held.request))
            if not (nodes := tuple(node for node in pool if node not in closed)):
                cause = f"{held.pod} has no other NUMA node to run on"
                raise Refused(f"{pod} must be apart from {held.pod}, but {cause}", "anti_affinity")
            nodes = tuple(sorted({*nodes} - cordoned_nodes(state))) or nodes
            moves.append(Move(uid, numa_nodes=nodes, reason=f"{pod} must be apart from it"))
    try:
        state.after(*moves, arrival)
    except Unsafe as error:
        cause = (
            f"{pod} must be apart from pods that float over every node, and they cannot be bound"
        )
        raise Refused(f"{cause} elsewhere: {error}", "anti_affinity") from None
    return moves
