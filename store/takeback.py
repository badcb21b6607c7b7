"""What the reclaim pools must give up so that other work comes first."""

from .accounts import Accounts
from .cpuset import NO_CPUS, CpuSet
from .decisions import Reclaim
from .packing import pack
from .rules import reclaimable


def take_back(accounts: Accounts, granted: int, reason: str) -> list[Reclaim]:
    """Shrink the pools off newly `granted` CPUs, and until the shared pool has its floor."""
    topology = accounts.topology
    kept, allowed = 0, reclaimable(accounts) & ~granted
    for node, cpus in accounts.pools.items():
        kept |= cpus.mask & topology.cpus_on([node]).mask & allowed
    for scope_node in (*accounts.bound_millicpus, None):
        scope = -1 if scope_node is None else topology.cpus_on([scope_node]).mask
        poolable = accounts.poolable & scope
        short = accounts.shared_floor(scope_node) - (poolable & ~kept).bit_count()
        if short > 0:
            kept &= ~pack(topology, CpuSet.from_mask(kept & poolable), short).mask
    return [
        Reclaim(node, CpuSet.from_mask(cpus.mask & kept), cpus, reason=reason)
        for node, cpus in accounts.pools.items()
        if cpus.mask & ~kept
    ]


def dissolve(accounts: Accounts) -> list[Reclaim]:
    """End the pools if no reclaimed pod is left."""
    if any(held.qos == "reclaimed" for held in accounts.allocations.values()):
        return []
    return [
        Reclaim(node, NO_CPUS, cpus, reason="the last reclaimed pod left")
        for node, cpus in accounts.pools.items()
    ]
