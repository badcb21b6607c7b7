"""The one search behind every goal: the fewest moves, then the fewest CPUs moved.

A goal names the pods that must land. The search lifts them with no other pod, then with one, and
so on, until all can be put down again. Swaps and chains need no case of their own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from ...store.errors import Refused, Unsafe
from ...store.packing import size
from ...store.state import State
from ..moves import MAX_MOVES
from .bounds import Bounds
from .landings import arrangements, landings
from .obstacles import worth_moving
from .pieces import Piece
from .plan import Outcome, outcome_of
from .scene import Board, Scene, Spent

STEPS = 2400  # On 256 CPUs or more. They are counted, not timed, so that a state has one answer.
MOST_STEPS = 16 * STEPS
Wanted = Sequence[Piece]


class Search:
    """`meets` has the last word on a state. `exhaustive` turns false when the steps run out.

    `cost` is the CPUs that the `best` board moves, and how many more nodes it splits pods over.
    """

    def __init__(
        self, scene: Scene, max_moves: int, meets: Callable[[State], bool] = lambda _: True
    ) -> None:
        self.max_moves = min(max_moves, MAX_MOVES)
        self.scene, self.meets, self.bounds = scene, meets, Bounds(scene)
        pieces = scene.pieces.values()
        self.allowance = min(MOST_STEPS, max(STEPS, STEPS * 256 // len(scene.topology.online)))
        # The store's checks of pods with terms take their share of the time.
        self.allowance -= min(STEPS // 2, 6 * sum(piece.tied for piece in pieces))
        self.exhaustive = self.judging = True
        self.best: Board | None = None
        self.cost = 0, 0
        self.outcome: Outcome | None = None

    def cheapest(self, options: Sequence[Wanted]) -> Outcome | None:
        """The best way to satisfy all the pods of any one option."""
        self.scene.steps = self.allowance
        self._deepen(self.scene.start, lambda: options, range(self.max_moves + 1))
        return self.outcome

    def as_many(self, wanted: Wanted) -> Outcome:
        """The best way to satisfy all of these pods or, failing that, as many as can be."""
        scene, patients = self.scene, sum(piece.role == "patient" for piece in wanted)
        wanted = sorted(filter(self.bounds.has_hope, wanted), key=_ease)
        frugal = sorted(wanted, key=lambda one: one.count - size(one.mask & one.allowed))
        alike = not patients and len({piece.allowed for piece in wanted if piece.count}) <= 1
        scene.steps = self.allowance * 2 // 3
        for number in range(min(len(wanted), self.max_moves + patients), 0, -1):
            if not alike or self.bounds.has_room(scene.start, frugal[:number]):
                if not patients:  # Nothing beats moving just the smallest.
                    moves = range(number, number + 1)
                    self._deepen(scene.start, partial(combinations, wanted[:number], number), moves)
                if not self.outcome:
                    moves = range(max(0, number - patients), self.max_moves + 1)
                    self._deepen(scene.start, partial(combinations, wanted, number), moves)
                if self.outcome or not self.exhaustive:
                    return self.outcome or self._one_by_one(wanted)
        return outcome_of(scene, scene.start)

    def _one_by_one(self, wanted: Wanted) -> Outcome:
        """With no steps left to weigh them together, each pod in turn gets a few of its own."""
        boards, self.judging = [self.scene.start], False
        for piece in wanted:
            cured = piece.role == "patient" and not self.scene.ails(boards[-1], piece)
            if piece.movable and not cured and piece.uid not in boards[-1].spots:
                self.scene.steps = max(12, self.allowance // 3 // len(wanted))
                moves = range(min(3, self.max_moves - len(boards[-1].spots)) + 1)
                mover = replace(piece, role="mover")
                self._deepen(boards[-1], partial(combinations, [mover], 1), moves)
                if self.best:
                    boards.append(self.best)
        while len(boards) > 1:  # The store judges only now. Drop the latest moves until it agrees.
            if outcome := _accepted(self.scene, boards[-1]):
                return outcome
            del boards[len(boards) * 3 // 4 :]
        return outcome_of(self.scene, boards[0])

    def _deepen(self, board: Board, options: Callable[[], Iterable[Wanted]], moves: range) -> None:
        """Try each number of moves in turn, and keep the `best` board of the first that works."""
        self.best = None
        try:
            for number in moves:
                tried = [self._try(board, option, number) for option in options()]
                if self.best or not any(tried):
                    return
        except Spent:
            self.exhaustive = False

    def _try(self, board: Board, option: Wanted, moves: int) -> bool:
        """Look for a plan of exactly so many moves. False if there is none with more, either."""
        scene, bounds = self.scene, self.bounds
        scene.spend(1 + len(option) // 4)
        air = [piece for piece in option if piece.role != "patient"]
        if not (bounds.has_room(board, air) and all(map(bounds.has_hope, air))):
            return False
        if (slots := moves - sum(piece.role == "mover" for piece in air)) < 0:
            return True
        board = scene.lift(board, air)
        others = [one for one in bounds.movable if one.uid not in board.spots] if slots else []
        self._lift_more(board, air, [piece for piece in option if piece not in air], others, slots)
        return not slots or len(others) > slots

    def _lift_more(
        self, board: Board, air: Wanted, patients: Wanted, others: Wanted, slots: int
    ) -> None:
        """Lift `slots` of the `others`, which are smallest first, and then land all in the air."""
        scene = self.scene
        scene.spend(1 + len(others) // 100 + len(patients) // 8)
        cpus = sum([piece.weight for piece in air if piece.role == "mover"])
        least = cpus + sum([one.weight for one in others[:slots]])
        if len(others) < slots or (self.best and (least, 0) >= self.cost):
            return
        ailing = any(scene.ails(board, piece) for piece in patients)
        if not slots:
            if not ailing:
                self._land(board, air, patients, cpus)
            return
        useful = others
        if ailing and not any(scene.starves(board, piece) for piece in patients):
            # What ails such a pod also ails those that cause it.
            scene.spend(len(others) // 8)
            useful = [one for one in others if scene.ails(board, one)]
        else:
            for piece in dict.fromkeys([*air[:1], *air[-2:]]):
                if not any(landings(scene, board, piece)):
                    useful = worth_moving(scene, board, piece, others, slots)
                    break
        kinds, tried = self.bounds.kinds, set[int]()
        for piece in useful:
            if kinds[piece] not in tried:
                rest = others if slots > 1 else ()
                rest = [one for one in rest if one is not piece and kinds[one] not in tried]
                self._lift_more(
                    scene.lift(board, [piece]), [*air, piece], patients, rest, slots - 1
                )
                tried.add(kinds[piece])

    def _land(self, board: Board, air: Wanted, patients: Wanted, cpus: int) -> None:
        """Any arrangement that the store accepts will do, but one that splits no pod is better."""
        if self._land_once(board, air, patients, cpus) and self.cost[1]:
            whole = [
                replace(one, most=min(one.most, len(one.held.numa_nodes) or one.most))
                for one in air
            ]
            self._land_once(board, whole, patients, cpus)

    def _land_once(self, board: Board, air: Wanted, patients: Wanted, cpus: int) -> bool:
        for landed in arrangements(self.scene, board, air):
            if any(self.scene.starves(landed, piece) for piece in patients):
                continue
            cost = cpus, sum(_further_split(landed, piece) for piece in air)
            if self.best and cost >= self.cost:
                return True
            if not self.judging or self._judge(landed):
                self.best, self.cost = landed, cost
                return True
        return False

    def _judge(self, board: Board) -> bool:
        self.scene.charge(20 + 12 * len(board.spots))
        if (outcome := _accepted(self.scene, board)) and self.meets(outcome.after):
            self.outcome = outcome
            return True
        return False


def _accepted(scene: Scene, board: Board) -> Outcome | None:
    try:
        return outcome_of(scene, board)
    except (Refused, Unsafe) as error:
        if error.code == "recording":  # No other moves would fare better.
            raise
        return None


def _ease(piece: Piece) -> tuple[int, int]:
    """The fewest CPUs first, and of those the pod that gives most memory back."""
    return piece.weight, -(piece.held.request.memory or 0)


def _further_split(board: Board, piece: Piece) -> int:
    spot, before = board.spots[piece.uid], piece.held.numa_nodes
    return max(0, len(spot.nodes) - len(before)) if spot and before else 0
