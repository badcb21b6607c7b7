"""Quick proofs that part of a search is in vain."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from ...store.packing import size, whole_cores
from .landings import landings
from .pieces import Piece
from .scene import Board, Scene, Spent

STEPS_TO_HOPE = 40


def _matters(piece: Piece) -> bool:
    """A floating pod is in another's way only through a term."""
    return bool(piece.held.numa_nodes or piece.count or piece.tied)


class Bounds:
    """What holds of a scene whichever pods are lifted. `movable` has the smallest pods first."""

    def __init__(self, scene: Scene) -> None:
        self.scene, topology = scene, scene.topology
        movable = (one for one in scene.pieces.values() if one.movable and _matters(one))
        self.movable = sorted(movable, key=lambda one: (one.weight, one.held.request.memory or 0))
        self.even = len(topology.online) == len(topology.cores) * topology.threads_per_core
        self.hopes: dict[Piece, bool] = {}

    def has_room(self, board: Board, air: Sequence[Piece]) -> bool:
        """Whether there are CPUs enough in all, which moving other pods hardly changes."""
        scene, owned, needs = self.scene, board.owned, dict[int, int]()
        for piece in air:
            owned &= ~piece.mask
            if piece.role != "anchor":
                needs[piece.allowed] = needs.get(piece.allowed, 0) + piece.count
        spare = size(scene.pool & ~owned) - scene.pool_floor
        return all(
            needed - self._waste <= min(size(cpus & ~owned), spare if cpus & scene.pool else needed)
            for cpus, needed in needs.items()
        )

    def has_hope(self, piece: Piece) -> bool:
        """Whether a pod could land, were every other pod that may move out of its way."""
        if piece.role == "patient":
            return True
        if piece.role == "mover" and not piece.movable:
            return False
        if piece not in self.hopes:
            scene, steps = self.scene, self.scene.steps
            board = self._cleared
            board = board if piece.uid in board.spots else scene.lift(board, [piece])
            scene.steps = STEPS_TO_HOPE
            try:
                self.hopes[piece] = any(landings(scene, board, piece))
            except Spent:
                self.hopes[piece] = True
            scene.steps = steps
        return self.hopes[piece]

    @cached_property
    def kinds(self) -> dict[Piece, int]:
        """Pods of one kind are interchangeable, so it is enough to try lifting one of them."""
        pieces = self.scene.pieces.values()
        fussy = self.scene.isolating or any(one.withholds or one.cores != "pack" for one in pieces)
        numbers: dict[Hashable, int] = {}
        return {
            piece: numbers.setdefault(self._traits(piece, bool(fussy)), len(numbers))
            for piece in self.movable
        }

    def _traits(self, piece: Piece, fussy: bool) -> Hashable:
        scene, held = self.scene, piece.held
        on_whole_cores = self.even and whole_cores(scene.topology, piece.mask) == piece.mask
        unique = piece.tied or piece.exclusive or piece in scene.overlapping
        if unique or piece.mask & ~piece.allowed or (fussy and not on_whole_cores):
            return piece
        return (
            (held.qos, held.request.cpus, piece.weight, piece.allowed, piece.cores),
            (piece.withholds, len(piece.zones), piece.most, held.numa_nodes, held.memory),
            *[(cell, size(part)) for cell in scene.cells if (part := piece.mask & cell.mask)],
        )

    @cached_property
    def _cleared(self) -> Board:
        return self.scene.lift(self.scene.start, self.movable)

    @cached_property
    def _waste(self) -> int:
        """The CPUs that pods hold beyond what they might need elsewhere."""
        threads = self.scene.topology.threads_per_core if self.even else 1
        return sum(
            max(0, size(one.mask) - one.count - (-one.count % threads if one.withholds else 0))
            for one in self.movable
        )
