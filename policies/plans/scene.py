"""A light model of a node, on which pods can be lifted and put down thousands of times."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

from ...store.allocation import Allocation
from ...store.cpuset import NO_CPUS, CpuSet
from ...store.packing import size, with_siblings
from ...store.request import Request
from ...store.state import State
from ..binding import cordoned_nodes
from ..supply import UNLIMITED
from .pieces import Nodes, Piece, node_zones, pieces_of, pool_cpus, reach, tie


class Spot(NamedTuple):
    mask: int
    nodes: Nodes


class Board(NamedTuple):
    """The CPUs owned; by node, the bytes free and the millicpus that bound shared pods ask for.

    `spots` has the pods that were lifted, by UID, with None for those still in the air.
    """

    owned: int
    memory: Mapping[int, int]
    asked: Mapping[int, int]
    spots: Mapping[str, Spot | None]


class Spent(Exception):
    """The search has taken all the steps that it may."""


class Scene:
    """What one search does not change, and the steps that it has left.

    It may allow what the store would not, but never the reverse. `cells` are the smallest zones
    that any piece must keep to, `closing` the CPUs about to be cordoned, and `isolating` the pod
    that is about to withhold its siblings.
    """

    def __init__(
        self, state: State, newcomer: Request | None = None, closing: CpuSet = NO_CPUS
    ) -> None:
        self.state, self.topology, self.closing = state, state.topology, closing
        self.cells, self.pool = node_zones(state.topology), pool_cpus(state)
        self.node_masks, self.cordoned = dict(self.cells), cordoned_nodes(state)
        self.steps, self.isolating = 0, ""
        self.packed: dict[tuple[int, int, bool], int] = {}
        self.dislikes: dict[str, dict[int, int]] = {}
        pods = [*state.allocations.values()]
        pods += [Allocation(newcomer, state.time)] if newcomer else []
        terms = [t for held in pods for t in held.request.affinity + held.request.anti_affinity]
        self.has_preferences = any(not term.required for term in terms)
        if not terms:  # A floating pod is then in nobody's way.
            pods = [one for one in pods if one.numa_nodes or one.cpus or one.request is newcomer]
        self.pieces = {piece.uid: piece for piece in pieces_of(state, pods, closing.mask)}
        if newcomer:
            piece = self.pieces[newcomer.pod.uid]
            piece.role, piece.movable = "newcomer", False
        tie(self.topology, self.pieces.values())
        self.start, self.overlapping = _starting_board(state, self.pieces.values())
        self.pool_floor = size(self.pool & ~self.start.owned) - max(0, state.spare(newcomer))

    def spend(self, steps: int = 1) -> None:
        """Take steps, and stop the search if it has none left."""
        self.steps -= steps
        if self.steps < 0:
            raise Spent

    def charge(self, steps: int) -> None:
        """Take steps for work that is not to be broken off. The next `spend` may stop it."""
        self.steps -= steps

    def lift(self, board: Board, pieces: Iterable[Piece]) -> Board:
        owned, memory, asked, spots = board.owned, {**board.memory}, board.asked, {**board.spots}
        for piece in pieces:
            owned &= ~piece.mask
            spots[piece.uid] = None
            for node, amount in piece.held.memory.items():
                memory[node] = memory.get(node, 0) + amount
            if not piece.count:
                asked = _asking(asked, piece, piece.held.numa_nodes, -1)
        for piece in self.overlapping:
            if piece.uid not in spots:
                owned |= piece.mask
        return Board(owned, memory, asked, spots)

    def admits(self, board: Board, piece: Piece, nodes: Nodes) -> bool:
        """Whether these nodes have the pod's memory, and suit it and its neighbours."""
        if piece.held.request.memory and self.memory_lack(board, piece, nodes) > 0:
            return False
        return not piece.tied or self.objectors(board, piece, nodes) is None

    def land(self, board: Board, piece: Piece, spot: Spot) -> Board | None:
        """The board with a pod on nodes that admit it, unless shared pods would go short."""
        taken = with_siblings(self.topology, spot.mask) if piece.withholds else spot.mask
        owned, memory, asked = board.owned | taken, board.memory, board.asked
        if taken & self.pool and size(self.pool & ~owned) < self.pool_floor:
            return None
        bound = not piece.count and piece.role != "newcomer"
        if bound:
            asked = _asking(asked, piece, spot.nodes, 1)
        for node in spot.nodes if asked and (bound or piece.count) else ():
            pool, floor = self.pool & self.node_masks.get(node, 0), ceil(asked.get(node, 0) / 1000)
            if not (bound and piece.held.qos == "shared"):
                floor = min(floor, size(pool & ~self.start.owned))
            if size(pool & ~owned) < floor:
                return None
        if piece.role == "anchor":
            memory = {n: room - piece.held.memory.get(n, 0) for n, room in memory.items()}
        elif (amount := piece.held.request.memory) and len(homes := self.homes(spot.nodes)) == 1:
            memory = {**memory, **{home: memory[home] - amount for home in homes}}
        return Board(owned, memory, asked, {**board.spots, piece.uid: spot})

    def homes(self, nodes: Iterable[int]) -> set[int]:
        return {self.topology.memory_homes[node] for node in nodes}

    def memory_lack(self, board: Board, piece: Piece, nodes: Nodes) -> int:
        room = sum([max(0, board.memory[home]) for home in self.homes(nodes)])
        return (piece.held.request.memory or 0) - room

    def objectors(self, board: Board, piece: Piece, nodes: Nodes) -> Sequence[str] | None:
        """If a term keeps a pod off these nodes: the pods of which one would have to move."""

        def where(uid: str) -> Nodes | None:
            if uid == piece.uid:
                return nodes
            if uid in board.spots:
                return spot.nodes if (spot := board.spots[uid]) else None
            return self.pieces[uid].nodes

        self.charge(len(piece.foes) // 32 + len(piece.bonds) // 2)
        here = set(nodes)
        for foe, zone in piece.foes:
            if not here.isdisjoint(reach(self.topology, where(foe) or (), zone)):
                return [foe]
        for owner, partners, zone, excused in piece.bonds:
            places = [where(uid) for uid in (owner, *partners)]
            if None not in places:
                near = reach(self.topology, [n for at in places[1:] for n in at or ()], zone)
                if not excused.union(near).issuperset(places[0] or ()):
                    return [uid for uid in (owner, *partners) if uid != piece.uid]
        return None

    def ails(self, board: Board, piece: Piece) -> bool:
        """Whether a pod that stays shares a CPU, overdraws memory, is by a foe or starves."""
        if piece.uid in board.spots:
            return False
        self.charge(int(piece.tied))
        staying = (one for one in self.overlapping if one.uid not in board.spots)
        objectors = piece.foes and self.objectors(board, piece, piece.nodes)
        return (
            any(one.mask & piece.mask and one.uid != piece.uid for one in staying)
            or any(board.memory.get(node, 0) < 0 for node in piece.held.memory)
            or bool(objectors)
            or self.starves(board, piece)
        )

    def starves(self, board: Board, piece: Piece) -> bool:
        """Whether a shared pod stays on nodes where its pool has no CPU."""
        if piece.held.qos != "shared" or piece.uid in board.spots:
            return False
        return not self.topology.cpus_on(piece.nodes).mask & self.pool & ~board.owned


def _starting_board(state: State, pieces: Collection[Piece]) -> tuple[Board, list[Piece]]:
    """The board with no pod lifted, and the pods that a fact has put on each other's CPUs."""
    owned = contested = 0
    asked: dict[int, int] = {}
    for piece in pieces:
        contested |= owned & piece.mask
        owned |= piece.mask
        if not piece.count:
            asked = _asking(asked, piece, piece.held.numa_nodes, 1)
    rooms = {node.id: state.memory_free(node.id) for node in state.topology.numa_nodes}
    memory = {node: UNLIMITED if room is None else room for node, room in rooms.items()}
    return Board(owned, memory, asked, {}), [piece for piece in pieces if piece.mask & contested]


def _asking(asked: Mapping[int, int], piece: Piece, nodes: Nodes, sign: int) -> dict[int, int]:
    """`asked` once a pod has come to these nodes or, with a `sign` of -1, has left them."""
    request, changed = piece.held.request, {**asked}
    for node in nodes if request.qos == "shared" else ():
        changed[node] = asked.get(node, 0) + sign * max(1, request.shared_millicpus // len(nodes))
    return changed
