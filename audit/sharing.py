"""Where two tenants' pods may run in a state, widened to the cores, caches or nodes around."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Literal

from ..store.decisions import Allocate, Release, Resize
from ..store.errors import Invalid
from ..store.selectors import Pod
from ..store.state import State
from ..store.topology import Topology
from .neighbours import runs_on
from .tenants import Tenant

Level = Literal["cpu", "core", "l3", "numa"]


class Members:
    """The UIDs of each tenant's running pods."""

    def __init__(self, tenants: Sequence[Tenant], opening: State | None) -> None:
        self._tenants = tenants
        self.uids: list[set[str]] = [set() for _ in tenants]
        for held in opening.allocations.values() if opening else ():
            self._admit(held.pod)

    def follow(self, commit: Iterable[object]) -> None:
        for event in commit:
            if isinstance(event, Release | Resize):  # A resize may bring new labels.
                for uids in self.uids:
                    uids.discard(event.uid)
            if isinstance(event, Allocate | Resize):
                self._admit(event.pod)

    def __contains__(self, uid: object) -> bool:
        return any(uid in uids for uids in self.uids)

    def _admit(self, pod: Pod) -> None:
        for tenant, uids in zip(self._tenants, self.uids, strict=True):
            if tenant.has(pod):
                if pod.uid in self:
                    raise Invalid(f"{pod} belongs to both tenants; name two that do not overlap")
                uids.add(pod.uid)


def places(state: State, uids: Collection[str]) -> dict[str, int]:
    """The mask of the CPUs that each pod may run on. Those on one pool are worked out once."""
    allocations, online = state._accounts.allocations, state.topology.online.mask
    found: dict[str, int] = {}
    pools: dict[object, int] = {}
    shared = state._accounts.shared_pool().mask
    for uid in uids:
        held = allocations[uid]
        request, own = held.request, held.cpus.mask & online
        if not own:
            if (pool := (request.qos, held.numa_nodes)) not in pools:
                pools[pool] = runs_on(state, held).mask
            own = pools[pool]
        elif request.containers and any(one.shared for one in request.containers):
            own |= shared
        found[uid] = own
    return found


def zones(topology: Topology, level: Level) -> Collection[int]:
    """The masks of the groups that count as shared. Without an L3 cache, the socket does."""
    if level == "core":
        return topology.core_masks
    if level == "l3":
        return [mask for mask, _ in topology.caches]
    return [node.cpus.mask for node in topology.cpu_nodes] if level == "numa" else ()


def widened(masks: Iterable[int], groups: Collection[int]) -> int:
    mask = reduce(or_, masks, 0)
    return reduce(or_, [group for group in groups if group & mask], mask)
