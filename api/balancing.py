"""Views that move running pods, and that size the reclaim pools."""

from flask import Response

from ..policies import Relocation, rebalance, reclaim
from ..store.decisions import Move
from .answers import PodAllocation, Pools, Rebalanced, by_node, memory_warning
from .openapi import answers
from .schemas import DryRunQuery, Rebalance, Usage
from .web import Blueprint, answer, decide

balancing = Blueprint("balancing", __name__, url_prefix="/v1", description="Changes to many pods")


@balancing.post("/rebalance")
@balancing.arguments(DryRunQuery, location="query", as_kwargs=True)
@balancing.arguments(Rebalance, as_kwargs=True)
@answers(Rebalanced)
def move(moves: list[Relocation], reason: str, expect_seq: int | None, dry_run: bool) -> Response:
    """Move pods, all of them or none"""
    events, state, _ = decide(rebalance, moves, reason, dry_run=dry_run, expect_seq=expect_seq)
    moved = [event for event in events if isinstance(event, Move)]
    pods = [PodAllocation.of(state, event.uid) for event in moved]
    warnings = list(filter(None, map(memory_warning, moved)))
    return answer(Rebalanced(state.seq, dry_run, events, pods, warnings))


@balancing.post("/reclaim")
@balancing.arguments(DryRunQuery, location="query", as_kwargs=True)
@balancing.arguments(Usage, as_kwargs=True, required=False)
@answers(Pools)
def size_pools(usage: dict[str, float], dry_run: bool) -> Response:
    """Size the reclaim pools"""
    events, state, _ = decide(reclaim, usage, dry_run=dry_run)
    pool = state.reclaim
    return answer(Pools(state.seq, dry_run, events, pool, len(pool), by_node(state)))
