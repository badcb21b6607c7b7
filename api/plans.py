"""From a goal to a plan, looking up the refusal or the rebalance that the goal refers to."""

from collections.abc import Mapping
from typing import Any

from ..audit.story import events_of
from ..pods import to_request
from ..policies import plans
from ..store.decisions import Configure, Event, Move, Refuse
from ..store.errors import NotFound
from ..store.ledger import Ledger
from ..store.request import Request
from ..store.state import State


def make_plan(ledger: Ledger, goal: str, given: Mapping[str, Any]) -> plans.Plan:
    state = ledger.state
    limits = {"max_moves": given["max_moves"]} if "max_moves" in given else {}
    if goal == "fit":
        if "pod" in given:
            return plans.fit(state, _refused_request(ledger, given["pod"]), **limits)
        return plans.fit(state, to_request(given["request"]), **limits)
    if goal == "undo":
        commit = _commit_of(ledger, given.get("seq") or _latest_rebalance(ledger, state))
        return plans.undo(state, commit, ledger.state_at(max(1, commit[0].seq - 1)), **limits)
    if goal == "evacuate":
        return plans.evacuate(state, **given)
    return (plans.isolate if goal == "isolate" else plans.consolidate)(state, **given)


def _refused_request(ledger: Ledger, name: str) -> Request:
    """What the pod last asked for. One that has been placed or resized since needs nothing."""
    last = events_of(ledger, name, kind=("allocate", "resize", "refuse", "release"))[0]
    if isinstance(last, Refuse):
        return last.request
    if last.pod and (held := ledger.state.allocations.get(last.pod.uid)):
        return held.request
    raise NotFound(f"{last.pod} is not waiting: it was released at seq {last.seq}", "unknown_pod")


def _latest_rebalance(ledger: Ledger, state: State) -> int:
    """The seq of the latest move that somebody asked for, or change of the cordon."""
    moves = ledger.events(kind="move", order="desc")
    moved = next((move for move in moves if _was_asked_for(ledger, move)), None)
    later = state.config
    for event in ledger.events(kind="configure", order="desc", after=later.seq):
        if moved and moved.seq > later.seq:
            break
        if isinstance(event, Configure):
            if event.cordoned != later.cordoned:
                return later.seq
            later = event
    if not moved:
        raise NotFound("there is no rebalance to undo", "unknown_moment")
    return moved.seq


def _was_asked_for(ledger: Ledger, move: Event) -> bool:
    """Not if it was found to have happened, or made way for an arrival."""
    if isinstance(move, Move) and move.fact:
        return False
    return all(one.kind != "allocate" for one in ledger.events(after=move.seq, limit=move.more))


def _commit_of(ledger: Ledger, seq: int) -> list[Event]:
    """Each event counts those that follow it in its commit, so the one before a commit has 0."""
    first = ledger.seq_at(seq)
    for event in ledger.events(order="desc", after=seq):
        if not event.more:
            break
        first = event.seq
    (opening,) = ledger.events(after=first - 1, limit=1)
    return [*ledger.events(after=first - 1, limit=opening.more + 1)]
