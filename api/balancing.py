"""Views that plan and make moves of running pods, and that size the reclaim pools."""

from flask import Response

from ..policies import Relocation, rebalance, reclaim
from ..policies.moves import memory_warning
from ..policies.plans import Plan
from ..store.cpuset import CpuSet
from ..store.decisions import Move, Reclaim
from ..store.state import State
from .access import needs
from .answers import PodAllocation, Pools, Rebalanced, by_node
from .openapi import answers
from .parsing import Blueprint
from .plans import make_plan
from .schemas import DryRunQuery, Goal, NoQuery, Rebalance, Usage
from .web import answer, decide, heartbeat, node

balancing = Blueprint("balancing", __name__, url_prefix="/v1", description="Changes to many pods")


@balancing.post("/rebalance")
@balancing.query(DryRunQuery)
@balancing.body(Rebalance)
@answers(Rebalanced)
def move(
    moves: list[Relocation],
    reason: str,
    cordoned: CpuSet | None,
    expect_seq: int | None,
    dry_run: bool,
    **_: object,
) -> Response:
    """Move pods and change the cordon, all or nothing. A plan with a `reason` is such a body"""
    events, state, _decisions = decide(
        rebalance, moves, reason, cordoned, dry_run=dry_run, expect_seq=expect_seq
    )
    moved = [event for event in events if isinstance(event, Move)]
    beat = heartbeat(state)
    pods = [PodAllocation.of(state, event.uid, beat) for event in moved]
    warnings = list(filter(None, map(memory_warning, moved)))
    return answer(Rebalanced(state.seq, dry_run, events, pods, warnings))


@balancing.post("/rebalance/plan")
@needs("viewer")
@balancing.query(NoQuery)
@balancing.body(Goal)
@answers(Plan)
def plan(goal: str, **given: object) -> Response:
    """Plan the moves that reach a goal, and write nothing: 409 if there are none"""
    return answer(make_plan(node().ledger, goal, given))


@balancing.post("/reclaim")
@balancing.query(DryRunQuery)
@balancing.body(Usage, required=False)
@answers(Pools)
def size_pools(usage: dict[str, float], dry_run: bool) -> Response:
    """Size the reclaim pools"""
    events, state, _ = decide(_reclaim, usage, dry_run=dry_run)
    pool = state.reclaim
    return answer(Pools(state.seq, dry_run, events, pool, len(pool), by_node(state)))


def _reclaim(state: State, usage: dict[str, float]) -> list[Reclaim]:
    """A figure may be given by `namespace/name`. One for a pod that has just left is ignored."""
    uids = {str(held.pod): uid for uid, held in state.allocations.items()}
    return reclaim(state, {uids.get(pod, pod): cpus for pod, cpus in usage.items()})
