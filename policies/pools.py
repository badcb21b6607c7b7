"""Sizing the reclaim pools: each node's idle CPUs, for best-effort work."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

from ..store.allocation import Allocation
from ..store.cpuset import NO_CPUS, CpuSet, union
from ..store.decisions import Allocate, Reclaim, Resize
from ..store.errors import Invalid
from ..store.packing import pack_in_turn
from ..store.records import EMPTY
from ..store.state import State
from ..store.words import count

MARGIN_CPUS = 4  # For the whole machine.
BURST = 1.25  # A pod may want this much more than it was last seen to use.
GROWTH = 0.1  # Of a node's CPUs, each time the pools are sized.


class Budget(NamedTuple):
    """How a node's free CPUs are divided."""

    free: int
    shared: int
    margin: int

    @property
    def idle(self) -> int:
        return self.free - self.shared - self.margin


def reclaim(state: State, usage: Mapping[str, float] = EMPTY) -> list[Reclaim]:
    """Size every pool. `usage` is the CPUs that pods are using now, by UID.

    A pool shrinks at once and grows slowly. A pod with no figure is taken to use all it requested.
    """
    for uid, used in usage.items():
        if not (isinstance(used, int | float) and 0 <= used < 1e6):
            raise Invalid(f"the usage of {uid!r} must be a number of CPUs, from 0")
    topology, decisions = state.topology, []
    lent = union(_loan(state, held, usage) for held in state.allocations.values())
    for node_id, budget in budgets(state, usage).items():
        node = topology.node(node_id).cpus
        pool, loans = state.reclaim & node, lent & node
        target = _own_part(state, node, budget.idle) | loans
        allowed = len(pool) + ceil(GROWTH * len(node)) if pool else len(target)
        cpus = pack_in_turn(topology, [target & pool, target - loans, loans], allowed)
        if cpus != pool:
            numbers = {**budget._asdict(), "lent": len(loans), "target": len(target)}
            reason = (
                f"{budget.free} free, less {budget.shared} for shared pods and a margin of "
                f"{budget.margin}, plus {len(loans)} lent"
            )
            reason += f"; growing towards {len(target)}" if cpus != target else ""
            decisions.append(Reclaim(node_id, cpus, numbers=numbers, reason=reason))
    # The shared pool is whole at every step if the pools that give CPUs back to it go first.
    return sorted(decisions, key=lambda decision: _taken_from_shared(state, decision) > 0)


def _taken_from_shared(state: State, decision: Reclaim) -> int:
    before = state.reclaim & state.topology.node(decision.numa_node).cpus
    return len(decision.cpus & state.free) - len(before & state.free)


def making_way(state: State, arrival: Allocate | Resize) -> list[Reclaim]:
    """Shrink the pools so that the margins hold after an arrival. Loans stay as they are."""
    if not state.reclaim:
        return []
    after, decisions = state.after(arrival), []
    for node_id, budget in budgets(after).items():
        node = state.topology.node(node_id).cpus
        cpus = (_own_part(after, node, budget.idle) | after.owned & node) & after.reclaim
        if cpus != state.reclaim & node:
            given = count(len(state.reclaim & node - cpus), "CPU")
            reason = f"{given} taken back for {arrival.pod}"
            decisions.append(Reclaim(node_id, cpus, numbers=budget._asdict(), reason=reason))
    return decisions


def budgets(state: State, usage: Mapping[str, float] = EMPTY) -> dict[int, Budget]:
    nodes = state.topology.cpu_nodes
    free = {node.id: len(state.free & node.cpus) for node in nodes}
    bound, floating = _shared_need(state, usage)
    shared = {node: min(free[node], bound[node]) for node in free}
    # What a node cannot meet of its own pods' need still counts against the whole pool.
    floating += sum(bound.values()) - sum(shared.values())
    dealt = _deal(floating, {node: free[node] - shared[node] for node in free})
    busy = {node for node in free if floating or bound[node]}
    busy.update(state.topology.nodes_of(state.dedicated))
    shares = _deal(ceil(MARGIN_CPUS * len(busy) / len(nodes)), dict.fromkeys(sorted(busy), 2**31))
    left = {node: free[node] - shared[node] - dealt[node] for node in free}
    margin = {node: min(left[node], shares[node]) for node in free}
    idle = {node: left[node] - margin[node] for node in free}
    floor = _deal(sum(idle.values()) - state.spare(), idle)
    return {n: Budget(free[n], shared[n] + dealt[n] + floor[n], margin[n]) for n in free}


def _shared_need(state: State, usage: Mapping[str, float]) -> tuple[Counter[int], int]:
    """The larger of the shared pods' requests and their estimated use: by node, and unbound."""
    requested: dict[int | None, float] = {}
    estimated: dict[int | None, float] = {}
    for uid, held in state.allocations.items():
        request = held.request.shared_millicpus / 1000
        if held.qos == "shared":
            estimate = BURST * usage[uid] if uid in usage else request
            scopes: Iterable[int | None] = held.numa_nodes or [None]
        else:  # A dedicated pod's usage says nothing of its shared containers.
            estimate, scopes = request, [None] if request else []
        for scope in scopes:
            parts = len(held.numa_nodes) if scope is not None else 1
            requested[scope] = requested.get(scope, 0) + request / parts
            estimated[scope] = estimated.get(scope, 0) + estimate / parts
    need = {s: max(1, ceil(round(max(requested[s], estimated[s]), 6))) for s in requested}
    bound = Counter({scope: cpus for scope, cpus in need.items() if scope is not None})
    return bound, need.get(None, 0)


def _deal(amount: int, room: Mapping[int, int]) -> Counter[int]:
    """As evenly as the room allows, and no further."""
    dealt = Counter[int]()
    for index, node in enumerate(sorted(room, key=room.__getitem__)):
        dealt[node] = min(room[node], max(0, amount) // (len(room) - index))
        amount -= dealt[node]
    return dealt


def _own_part(state: State, node: CpuSet, size: int) -> CpuSet:
    """The pool keeps the CPUs that it has, and stays off the cores of other work where it can."""
    free = state.free & node
    quiet = free - state.topology.siblings((state.owned | state.reserved) & node)
    choices = [quiet & state.reclaim, free & state.reclaim, quiet, free]
    return pack_in_turn(state.topology, choices, size)


def _loan(state: State, held: Allocation, usage: Mapping[str, float]) -> CpuSet:
    uid, request = held.pod.uid, held.request
    if not request.lend or uid not in usage or request.isolated or uid in state.degraded:
        return NO_CPUS
    needed = max(1, ceil(round(BURST * usage[uid], 6)))
    kept = pack_in_turn(state.topology, [held.cpus - state.reclaim, held.cpus], needed)
    return held.cpus - kept
