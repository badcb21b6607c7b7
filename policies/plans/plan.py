"""A plan: moves that the store has accepted in a preview, and what they would mean."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from ...store.cpuset import NO_CPUS, CpuSet, union
from ...store.decisions import Move
from ...store.errors import Refused
from ...store.request import CoreMode
from ...store.state import State
from ...store.words import count, cpu_list
from ..figures import Figures, figures
from ..moves import Relocation, rebalance, warnings_of
from .scene import Board, Scene

CUT_SHORT = "The search was cut short, so a plan may exist"


class PlannedMove(Relocation, frozen=True, kw_only=True):
    """`pod` is a UID, `name` its `namespace/name`, and `previous` the CPUs that it runs on now."""

    name: str
    previous: CpuSet


class Plan(Struct, frozen=True):
    """With a `reason` added, the body of a rebalance.

    `cordoned` is the new cordoned set, or null if that stays. `touched` has every container whose
    cpuset would change. `exhaustive` is false if the search was cut short.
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


def no_plan(what: str, blockers: Sequence[str], exhaustive: bool = True) -> Refused:
    message = f"{what}: {'; '.join(blockers)}" if blockers else what
    numbers = {"blockers": [*blockers], "exhaustive": exhaustive}
    return Refused(message if exhaustive else f"{message}. {CUT_SHORT}", "no_plan", numbers)


def _touched(before: State, after: State) -> Iterator[str]:
    for uid, held in before.allocations.items() if after is not before else ():
        containers = held.request.containers
        if held.cpus and not containers and after.allocations[uid] is held:
            continue
        for name in [one.name for one in containers] if containers else [None]:
            if (old := before.cpus_of(uid, name)) != (new := after.cpus_of(uid, name)):
                who = f"Container {name} of {held.pod}" if name else f"{held.pod} ({held.qos})"
                yield f"{who} goes from {cpu_list(old)} to {new}"
