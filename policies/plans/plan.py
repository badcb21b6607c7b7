"""A plan: moves that the store has accepted in a preview, and what they would mean."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ...store.allocation import Allocation
from ...store.cpuset import NO_CPUS, CpuSet, union
from ...store.decisions import Move
from ...store.errors import Refused, Unsafe
from ...store.records import EMPTY
from ...store.request import CoreMode
from ...store.state import State
from ...store.words import count, cpu_list
from ..figures import Figures, figures
from ..moves import MAX_MOVES, Relocation, broken_shape, rebalance, warnings_of
from .scene import Board, Scene

CUT_SHORT = "The search was cut short, so a plan may exist"


class PlannedMove(Relocation, frozen=True, kw_only=True):
    """`pod` is a UID, `name` its `namespace/name`, and `previous` the CPUs that it runs on now."""

    name: str
    previous: CpuSet


class Plan(Struct, frozen=True):
    """With a `reason` added, the body of a rebalance.

    `cordoned` is the new cordoned set, or null if that stays. `touched` has every container whose
    cpuset would change. `exhaustive` is false if the search was cut short, and `undoable` if
    even an immediate `undo` would be refused.
    """

    goal: str
    summary: str
    moves: Sequence[PlannedMove]
    cordoned: CpuSet | None
    expect_seq: int
    before: Figures
    after: Figures
    warnings: Sequence[str]
    blockers: Sequence[str]
    touched: Sequence[str]
    exhaustive: bool
    undoable: bool


class Outcome(NamedTuple):
    """Moves and a cordon, the events that they would write, and the states on either side."""

    moves: Sequence[PlannedMove]
    cordoned: CpuSet | None
    events: Sequence[Move]
    before: State
    after: State

    @property
    def moving(self) -> str:
        """`Moving 2 pods (6 CPUs)`, or for one pod its name and where it goes."""
        moved = [one for one in self.events if one.cpus != one.previous or not one.cores]
        if len(moved) != 1:
            cpus = count(sum(len(one.cpus) for one in moved), "CPU")
            return f"Moving {count(len(moved), 'pod')} ({cpus})"
        (move,) = moved
        if move.cpus and move.cpus == move.previous:
            return f"Binding the memory of {move.pod} anew"
        if len(move.numa_nodes) == 1 and move.numa_nodes != move.previous_nodes:
            return f"Moving {move.pod} to node {move.numa_nodes[0]}"
        return f"Moving {move.pod} to {cpu_list(self.after.cpus_of(move.uid))}"

    def plan(
        self,
        goal: str,
        summary: str,
        exhaustive: bool = True,
        warnings: Sequence[str] = (),
        blockers: Sequence[str] = (),
    ) -> Plan:
        before, after = self.before, self.after
        if obstacle := _obstacle_to_undo(self):
            warnings = [*warnings, f"This cannot be undone: {obstacle}"]
        return Plan(
            goal=goal,
            summary=summary,
            moves=self.moves,
            cordoned=self.cordoned,
            expect_seq=before.seq,
            before=figures(before),
            after=figures(after, sound=not before.degraded),
            warnings=[*(w for move in self.events for w in warnings_of(before, move)), *warnings],
            blockers=blockers,
            touched=[*_touched(before, after)],
            exhaustive=exhaustive,
            undoable=not obstacle,
        )


def planned(
    state: State, uid: str, cpus: CpuSet, nodes: tuple[int, ...], cores: CoreMode | None = None
) -> PlannedMove:
    held = state.allocations[uid]
    return PlannedMove(
        uid,
        cpus=cpus or None,
        numa_node=nodes[0] if not cpus and len(nodes) == 1 else None,
        numa_nodes=nodes if not cpus and len(nodes) != 1 else None,
        cores=cores,
        name=str(held.pod),
        previous=held.cpus or state.cpus_of(uid),
    )


def way_back(state: State, held: Allocation, then: Allocation) -> PlannedMove:
    """With the slices and the division of memory as they were, where there is a choice."""
    cores = then.request.cores if then.request.cores != held.request.cores else None
    move = planned(state, held.pod.uid, then.cpus, then.numa_nodes, cores)
    if move.numa_node is not None:
        return move
    divided = len({*then.memory, *then.numa_nodes}) > 1
    return replace(move, containers=then.containers, memory=then.memory if divided else EMPTY)


def previewed(
    state: State, moves: Sequence[PlannedMove] = (), cordoned: CpuSet | None = None
) -> Outcome:
    """Take the path that applying them would. It raises `Refused` or `Unsafe` if that would."""
    cordoned = None if cordoned == state.cordoned else cordoned
    events, after = state.preview(rebalance(state, moves, "planned", cordoned))
    made = {event.uid: event for event in events if isinstance(event, Move)}
    moves = [move for move in moves if move.pod in made]
    return Outcome(moves, cordoned, [*made.values()], state, after if events else state)


def outcome_of(scene: Scene, board: Board) -> Outcome:
    """A board as moves, with a cordon on as much of what is closing as they leave empty."""
    state, moves = scene.state, []
    for uid, spot in board.spots.items():
        if spot and uid in state.allocations:
            cores: CoreMode | None = "isolate" if uid == scene.isolating else None
            moves.append(planned(state, uid, CpuSet.from_mask(spot.mask), spot.nodes, cores))
    staying = (one.held.cpus for uid, one in scene.pieces.items() if uid not in board.spots)
    emptied = scene.closing - union(staying) if scene.closing else NO_CPUS
    return previewed(state, moves, state.cordoned | emptied)


def none_within(max_moves: int) -> str:
    return f"no plan of at most {count(max_moves, 'move')}" if max_moves < MAX_MOVES else "no plan"


def no_plan(what: str, blockers: Sequence[str], exhaustive: bool = True) -> Refused:
    message = f"{what}: {'; '.join(blockers)}" if blockers else what
    numbers = {"blockers": [*blockers], "exhaustive": exhaustive}
    return Refused(message if exhaustive else f"{message}. {CUT_SHORT}", "no_plan", numbers)


def _obstacle_to_undo(outcome: Outcome) -> str:
    """Facts and departures lead to states that the store lets no move return to."""
    before, after = outcome.before, outcome.after
    moved = [before.allocations[move.pod] for move in outcome.moves]
    if moved and _is_irregular(before, moved):
        back = [way_back(after, after.allocations[then.pod.uid], then) for then in moved]
        try:
            previewed(after, back, before.cordoned)
        except (Refused, Unsafe) as error:
            return str(error)
    return ""


def _is_irregular(state: State, moved: Sequence[Allocation]) -> bool:
    """Whether these pods' places might break a rule. It spares most plans a second preview."""
    if state.degraded or min([state.spare(), *state.spare_by_node().values()]) < 0:
        return True
    if any(not one.cpus or broken_shape(state, one.request, one.cpus) for one in moved):
        return True
    return any(
        not wish.nodes.isdisjoint(held.numa_nodes)
        for held in state.allocations.values()
        for term in held.request.affinity
        if any(one is held or term.selects(one.request.pod, held.pod) for one in moved)
        for wish in state.wishes(held.request)
        if wish.required
    )


def _touched(before: State, after: State) -> Iterator[str]:
    if after is before:
        return
    changes: dict[object, str] = {}  # The pods of one pool all have the same change.
    allocations = after.allocations
    for uid, held in before.allocations.items():
        containers, now, qos = held.request.containers, allocations[uid], held.qos
        if held.cpus.mask and not containers and now is held:
            continue
        for name in [one.name for one in containers] if containers else [None]:
            place = (uid, name) if qos == "dedicated" else (qos, held.numa_nodes, now.numa_nodes)
            if place not in changes:
                old, new = before.cpus_of(uid, name), after.cpus_of(uid, name)
                changes[place] = f"goes from {cpu_list(old)} to {new}" if old != new else ""
            if changes[place]:
                who = f"Container {name} of {held.pod}" if name else f"{held.pod} ({qos})"
                yield f"{who} {changes[place]}"
