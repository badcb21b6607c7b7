"""Sizing the reclaim pools: each node's idle CPUs, for best-effort work."""

from collections.abc import Mapping
from functools import partial
from math import ceil

from ..store.allocation import Allocation
from ..store.cpuset import NO_CPUS, CpuSet, union
from ..store.decisions import Allocate, Reclaim
from ..store.errors import Invalid
from ..store.packing import pack, pack_in_turn, size, whole_cores
from ..store.records import EMPTY
from ..store.state import State
from ..store.words import cpu_list
from .budget import BURST, Budget, divide, estimated_load, load_with, whole_cpus

GROWTH = 0.1  # Of a node's CPUs, each time the pools are sized.
MAX_USAGE = 10**6


def reclaim(state: State, usage: Mapping[str, float] = EMPTY) -> list[Reclaim]:
    """Size every pool. `usage` is the CPUs that pods are using now, by UID.

    A pool shrinks at once and grows slowly. A pod with no figure is taken to use all it requested.
    """
    topology, free, decisions = state.topology, state.free.mask, []
    sizes = budgets(state, usage)
    lent = union(_loan(state, held, usage) for held in state.allocations.values()).mask
    for node_id, budget in sizes.items():
        node = topology.node(node_id).cpus.mask
        pool, loans = state.reclaim.mask & node, lent & node
        own = _own_part(state, free & node, budget.idle)
        target = size(own | loans)
        allowed = size(pool) + ceil(GROWTH * size(node)) if pool else target
        cpus = pack_in_turn(topology, [(own | loans) & pool, own, loans], allowed)
        if cpus.mask != pool:
            reason = (
                f"{budget.free} free, less {budget.shared} for shared pods and a margin of "
                f"{budget.margin}, plus {size(loans)} lent"
            )
            reason += f"; growing towards {target}" if len(cpus) < target else ""
            numbers = {**budget._asdict(), "lent": size(loans), "target": target}
            decisions.append(Reclaim(node_id, cpus, numbers=numbers, reason=reason))
    # The shared pool is whole at every step if the pools that give CPUs back to it go first.
    return sorted(decisions, key=partial(_takes_from_shared, state))


def budgets(state: State, usage: Mapping[str, float] = EMPTY) -> dict[int, Budget]:
    """By node, how its free CPUs divide between shared pods, the margin and reclaim."""
    for uid, used in usage.items():
        if type(used) not in (int, float) or not 0 <= used < MAX_USAGE:
            raise Invalid(f"the usage of {uid!r} must be a number of CPUs, from 0")
    return divide(state.topology, estimated_load(state, usage))


def making_way(state: State, arrival: Allocate) -> list[Reclaim]:
    """Shrink the pools so that the margins hold after an arrival. Loans stay as they are."""
    reclaimed = state.reclaim.mask
    if not reclaimed or arrival.request.qos not in ("dedicated", "shared"):
        return []
    topology, load, decisions = state.topology, load_with(state, arrival), []
    loans = reclaimed & state.owned.mask
    for node, budget in zip(topology.cpu_nodes, divide(topology, load).values(), strict=True):
        pool = reclaimed & node.cpus.mask
        if pool & load.owned & ~loans or size(pool & ~loans) > budget.idle:
            free = load.free & node.cpus.mask
            kept = pool & loans | _own_part(state, free, min(budget.idle, size(pool & free)))
            reason = f"{cpu_list(CpuSet.from_mask(pool & ~kept))} taken back for {arrival.pod}"
            decisions.append(
                Reclaim(node.id, CpuSet.from_mask(kept), numbers=budget._asdict(), reason=reason)
            )
    return decisions


def _own_part(state: State, free: int, count: int) -> int:
    """The pool keeps the CPUs that it has, and stays off the cores of other work where it can."""
    pool, quiet = state.reclaim.mask, whole_cores(state.topology, free)
    return pack_in_turn(state.topology, [quiet & pool, free & pool, quiet, free], count).mask


def _loan(state: State, held: Allocation, usage: Mapping[str, float]) -> CpuSet:
    """The CPUs that a pod which lends can do without. It keeps those not yet lent."""
    uid, request, cpus = held.pod.uid, held.request, held.cpus
    if not request.lend or uid not in usage or request.isolated or state.degradations(uid):
        return NO_CPUS
    topology, needed = state.topology, whole_cpus(BURST * usage[uid])
    if request.withholds:  # It shares no core, not even with a borrower.
        kept = pack(topology, cpus, needed)
        return cpus - kept - topology.siblings(kept)
    return cpus - pack_in_turn(topology, [(cpus - state.reclaim).mask, cpus.mask], needed)


def _takes_from_shared(state: State, decision: Reclaim) -> bool:
    before = state.reclaim & state.topology.node(decision.numa_node).cpus
    return len(decision.cpus & state.free) > len(before & state.free)
