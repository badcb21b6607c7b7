"""Where two tenants' pods may run in a state, widened to the cores, caches or nodes around."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Literal

from ..store.accounts import Accounts
from ..store.allocation import Allocation
from ..store.cpuset import bits
from ..store.decisions import Allocate, Configure, Event, Move, Release, Resize
from ..store.errors import Invalid
from ..store.selectors import Pod
from ..store.topology import Topology
from .tenants import Tenant

Level = Literal["cpu", "core", "l3", "numa"]
Pool = tuple[str, tuple[int, ...]]  # A class, and the nodes that it is bound to.
_WHOLE_POOL: Pool = "shared", ()
_REGRANTS = (Allocate, Release, Resize, Move)


class Members:
    """Each tenant's running pods, in accounts that the caller changes in place.

    `absent` are the parts of the tenants that have had no pod at any call of the roll.
    """

    def __init__(self, tenants: Sequence[Tenant], level: Level, accounts: Accounts) -> None:
        self._tenants, self._level, self._accounts = tenants, level, accounts
        self.absent = {name: term for one in tenants for name, term in one.parts().items()}
        self._uncalled: dict[str, Pod] = {}
        self._pools: _Pools
        self._start_over()

    def __contains__(self, uid: object) -> bool:
        return uid in self._side_of

    def __len__(self) -> int:
        return len(self._side_of)

    def follow(self, commit: Iterable[Event]) -> None:
        """Take in a commit that the accounts have just taken. A resize may bring new labels."""
        for event in commit:
            if isinstance(event, _REGRANTS):
                self._reseat(event.pod.uid if isinstance(event, Allocate) else event.uid)
            elif isinstance(event, Configure):
                self._start_over()

    def call_roll(self) -> None:
        while self.absent and self._uncalled:
            _, pod = self._uncalled.popitem()
            self.absent = {name: t for name, t in self.absent.items() if not t.selects(pod, pod)}

    def reaches(self) -> list[int]:
        """For each tenant, the mask of every core, cache or node in which it may run."""
        if self._pools.made_of != (self._accounts.shared, self._accounts.reclaim):
            self._pools = _Pools(self._accounts)
        return [side.reach(self._pools) for side in self._sides]

    def within(self, mask: int) -> dict[str, int]:
        """The pods that may run on any of these CPUs, each with those that it may."""
        found: dict[str, int] = {}
        for side in self._sides:
            for uid, cpus in side.within(mask, self._pools):
                found[uid] = found.get(uid, 0) | cpus
        return found

    def _start_over(self) -> None:
        groups = _groups(self._accounts.topology, self._level)
        self._sides = [_Side(groups) for _ in self._tenants]
        self._side_of: dict[str, _Side] = {}
        self._pools = _Pools(self._accounts)
        self._uncalled.clear()
        for uid in self._accounts.allocations:
            self._reseat(uid)

    def _reseat(self, uid: str) -> None:
        if uid in self._side_of:
            self._side_of.pop(uid).dismiss(uid)
            self._uncalled.pop(uid, None)
        if not (held := self._accounts.allocations.get(uid)):
            return
        pod = held.request.pod
        for tenant, side in zip(self._tenants, self._sides, strict=True):
            if tenant.has(pod):
                if uid in self._side_of:
                    raise Invalid(f"{pod} belongs to both tenants; name two that do not overlap")
                side.admit(uid, *_seat(self._accounts.topology, held))
                self._side_of[uid], self._uncalled[uid] = side, pod


class _Pools(dict[Pool, int]):
    """Each pool's mask, once it is asked for. They hold while what they are `made_of` does."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts, self.made_of = accounts, (accounts.shared, accounts.reclaim)

    def __missing__(self, pool: Pool) -> int:
        return self.setdefault(pool, self._accounts.pool(*pool).mask)


class _Side:
    """One tenant's pods. A change in its CPUs is looked at only in the groups that it touches."""

    def __init__(self, groups: Mapping[int, int]) -> None:
        self._groups = groups
        self._own: dict[str, int] = {}
        self._pool_of: dict[str, Pool] = {}
        self._on_pool: dict[Pool, set[str]] = {}
        self._owned = self._cpus = self._reach = 0
        self._reached_with: _Pools | None = None

    def admit(self, uid: str, own: int, pool: Pool | None) -> None:
        if own or pool not in self._on_pool:
            self._reached_with = None
        if own:
            self._own[uid] = own
            self._owned |= own
        if pool:
            self._pool_of[uid] = pool
            self._on_pool.setdefault(pool, set()).add(uid)

    def dismiss(self, uid: str) -> None:
        if self._own.pop(uid, 0):  # After a fact, another pod may have the same CPUs.
            self._owned, self._reached_with = reduce(or_, self._own.values(), 0), None
        if pool := self._pool_of.pop(uid, None):
            self._on_pool[pool].remove(uid)
            if not self._on_pool[pool]:
                del self._on_pool[pool]
                self._reached_with = None

    def reach(self, pools: _Pools) -> int:
        if self._reached_with is not pools:
            used: Iterable[Pool] = self._on_pool
            if _WHOLE_POOL in used:  # It has the part of every pod that is bound to nodes.
                used = [_WHOLE_POOL, *(pool for pool in used if pool[0] != "shared")]
            cpus = reduce(or_, map(pools.__getitem__, used), self._owned)
            changed, self._cpus, self._reached_with = cpus ^ self._cpus, cpus, pools
            while changed:
                cpu = changed.bit_length() - 1
                group = self._groups.get(cpu) or 1 << cpu
                self._reach = self._reach | group if group & cpus else self._reach & ~group
                changed &= ~group
        return self._reach

    def within(self, mask: int, pools: _Pools) -> Iterator[tuple[str, int]]:
        if self._owned & mask:
            yield from ((uid, own & mask) for uid, own in self._own.items() if own & mask)
        for pool, uids in self._on_pool.items():
            if cpus := pools[pool] & mask:
                yield from ((uid, cpus) for uid in uids)


def _seat(topology: Topology, held: Allocation) -> tuple[int, Pool | None]:
    """The mask of a pod's own CPUs, and any pool that it runs on."""
    if held.qos != "dedicated":
        return 0, (held.qos, held.numa_nodes)
    own = held.cpus.mask & topology.online.mask
    beside = not own or any(one.shared for one in held.request.containers or ())
    return own, _WHOLE_POOL if beside else None


def _groups(topology: Topology, level: Level) -> dict[int, int]:
    """By CPU, the mask of the group that counts as shared. Without an L3 cache, the socket does."""
    masks: Iterable[int] = ()
    if level == "core":
        masks = topology.core_masks
    elif level == "l3":
        masks = [mask for mask, _ in topology.caches]
    elif level == "numa":
        masks = [node.cpus.mask for node in topology.cpu_nodes]
    return {cpu: mask for mask in masks for cpu in bits(mask)}
