"""Reversing an earlier rebalance, with new events."""

from collections.abc import Iterator, Sequence

from ...store.allocation import Allocation
from ...store.decisions import Configure, Event, Move
from ...store.errors import Invalid, Refused, Unsafe
from ...store.state import State
from ...store.words import count, cpu_list, listed, node_list
from ..moves import MAX_MOVES
from .plan import Plan, PlannedMove, no_plan, previewed, way_back


def undo(state: State, commit: Sequence[Event], earlier: State, max_moves: int = MAX_MOVES) -> Plan:
    """Put back the pods, `cores` and cordon that a commit changed in `earlier`: all, or none."""
    moves = [event for event in commit if isinstance(event, Move)]
    cordons = [event.cordoned for event in commit if isinstance(event, Configure)]
    was, became = earlier.cordoned, cordons[-1] if cordons else earlier.cordoned
    if not moves and was == became:
        raise Invalid(
            f"seq {commit[-1].seq} is no rebalance: it moved no pod and changed no cordon"
        )
    which = f"the rebalance at seq {(moves or commit)[0].seq}"
    back, gone, causes = [], [], []
    for move in moves:
        held, then = state.allocations.get(move.uid), earlier.allocations.get(move.uid)
        if not held or not then or held.since != then.since:
            gone.append(f"{move.pod} is no longer running, so it is not moved back")
        elif _place(held) == _place(then):
            continue
        elif _place(held) == (move.cpus, move.numa_nodes, move.cores or then.request.cores):
            back.append(way_back(state, held, then))
        else:
            now = cpu_list(held.cpus) if held.cpus else node_list(held.numa_nodes)
            causes.append(f"{held.pod} has since been moved or resized, and is on {now}")
    if (needed := sum(not move.cores or move.cpus != move.previous for move in back)) > max_moves:
        causes.append(f"it takes {count(needed, 'move')}, and max_moves is {max_moves}")
    cordoned = state.cordoned - (became - was) | (was - became) & state.topology.online
    if causes := [*causes, *_squatters(state, back, (cordoned - state.cordoned).mask)]:
        raise no_plan(f"{which} cannot be undone", causes)
    try:
        outcome = previewed(state, back, cordoned)
    except (Refused, Unsafe) as error:
        raise no_plan(f"{which} cannot be undone", [str(error)]) from None
    changes = [f"puts back {count(len(back), 'pod')}"] if back else []
    if opened := state.cordoned - cordoned:
        changes.append(f"uncordons {cpu_list(opened)}")
    if closed := cordoned - state.cordoned:
        changes.append(f"cordons {cpu_list(closed)}")
    summary = f"Undoing {which} {listed(changes) or 'would change nothing'}."
    return outcome.plan("undo", summary, warnings=gone)


def _place(held: Allocation) -> tuple[object, ...]:
    return held.cpus, held.numa_nodes, held.request.cores


def _squatters(state: State, back: Sequence[PlannedMove], closing: int) -> Iterator[str]:
    """The store would name only the first of them."""
    leaving = {move.pod for move in back}
    needed = sum([move.cpus.mask for move in back if move.cpus])
    for uid, held in state.allocations.items():
        if uid in leaving:
            continue
        if (held.cpus.mask | held.withheld.mask) & needed:
            for move in back:
                if taken := (held.cpus | held.withheld) & (move.cpus or ()):
                    yield f"{held.pod} now holds {cpu_list(taken)}, which {move.name} had"
        if held.cpus.mask & closing:
            yield f"{held.pod} now runs on CPUs that were cordoned: {held.cpus}"
