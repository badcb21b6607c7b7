"""What a rebalance and its plan take, and the history that a goal refers to."""

from collections.abc import Mapping
from typing import Any

from marshmallow import Schema, ValidationError, fields, post_load, validate, validates_schema

from ..audit.story import events_of
from ..pods import to_request
from ..policies import Relocation, plans
from ..policies.moves import MAX_MOVES
from ..store.cpuset import CpuSet
from ..store.decisions import Configure, Event, Move, Refuse
from ..store.errors import NotFound
from ..store.filters import MAX_SEQ
from ..store.ledger import Ledger
from ..store.request import Request
from ..store.state import State
from .schemas import Parsed, _text, _whole

TAKES = {
    "fit": {"pod", "request"},
    "consolidate": {"pod"},
    "isolate": {"pod"},
    "evacuate": {"cpus", "numa_node"},
    "undo": {"seq"},
}
CORES = ("pack", "whole", "spread", "isolate")
POD = {"description": "A UID, namespace/name, or a name that only one pod has"}


def _cpus(**options: Any) -> Parsed:
    return Parsed(CpuSet.parse, "A CPU list such as 0-3,8", **options)


def _told() -> fields.Raw:
    return fields.Raw(metadata={"description": "What a plan says for people. It is ignored"})


class ManualMove(Schema):
    pod = _text(required=True, metadata=POD)
    cpus = _cpus()
    numa_node = _whole(0, 1023, strict=True)
    numa_nodes = fields.List(_whole(0, 1023, strict=True), validate=validate.Length(0, 1024))
    cores = fields.String(validate=validate.OneOf(CORES))
    containers = fields.Dict(_text(), _cpus())
    memory = fields.Dict(_whole(0, 1023), _whole(0, 2**60, strict=True))
    name, previous = _told(), _told()

    @post_load
    def relocation(self, move: dict[str, Any], **_: object) -> Relocation:
        if "numa_nodes" in move:
            move["numa_nodes"] = tuple(sorted(set(move["numa_nodes"])))
        return Relocation(**{key: move[key] for key in Relocation.__struct_fields__ if key in move})


class Rebalance(Schema):
    moves = fields.List(
        fields.Nested(ManualMove), required=True, validate=validate.Length(0, MAX_MOVES)
    )
    reason = _text(required=True)
    cordoned = _cpus(load_default=None)
    expect_seq = _whole(0, MAX_SEQ, strict=True, load_default=None)
    goal, summary, before, after = _told(), _told(), _told(), _told()
    warnings, blockers, touched, exhaustive, undoable = _told(), _told(), _told(), _told(), _told()


class Goal(Schema):
    goal = fields.String(required=True, validate=validate.OneOf(TAKES))
    pod = _text(metadata=POD)
    request = fields.Dict(metadata={"description": "A request, or a Kubernetes Pod"})
    max_moves = _whole(0, MAX_MOVES, strict=True)
    cpus = _cpus()
    numa_node = _whole(0, 1023, strict=True)
    seq = _whole(1, MAX_SEQ, strict=True, metadata={"description": "Any event of the rebalance"})

    @validates_schema
    def suits_its_goal(self, given: dict[str, Any], **_: object) -> None:
        goal = given["goal"]
        takes = TAKES[goal] | {"max_moves"}
        for name in sorted(given.keys() - takes - {"goal"}):
            raise ValidationError(f"{goal} takes only {', '.join(sorted(takes))}", name)
        if goal == "fit" and ("pod" in given) == ("request" in given):
            raise ValidationError("fit takes either pod or request")
        if goal == "isolate" and "pod" not in given:
            raise ValidationError("isolate needs one", "pod")


def make_plan(ledger: Ledger, goal: str, given: Mapping[str, Any]) -> plans.Plan:
    state, limits = ledger.state, {key: given[key] for key in given.keys() & {"max_moves"}}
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
