"""Where two tenants' pods may run in a state, widened to the cores, caches or nodes around."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Literal

from ..store.allocation import Allocation
from ..store.decisions import Allocate, Configure, Event, Move, Release, Resize
from ..store.errors import Invalid
from ..store.selectors import Pod
from ..store.state import State
from ..store.topology import Topology
from .tenants import Tenant

Level = Literal["cpu", "core", "l3", "numa"]
Seat = tuple[int, tuple[str, tuple[int, ...]] | None]  # A mask of own CPUs, and any pool.


class Members:
    """Each tenant's running pods. Those on one pool share a seat, which is worked out once.

    `absent` are the parts of the tenants that have had no pod at any call of the roll.
    """

    def __init__(self, tenants: Sequence[Tenant], level: Level, opening: State | None) -> None:
        self._tenants, self._level = tenants, level
        self._seats: list[dict[Seat, set[str]]] = [{} for _ in tenants]
        self._seated: dict[str, tuple[int, Seat]] = {}
        self.absent = {name: term for one in tenants for name, term in one.parts().items()}
        self._uncalled: dict[str, Pod] = {}
        self._reaches: list[int] = []
        self._pools: object = None  # What `_reaches` was worked out for, if it still holds.
        if opening:
            self._reseat(opening, opening.allocations)

    def __contains__(self, uid: object) -> bool:
        return uid in self._seated

    @property
    def present(self) -> list[bool]:
        return list(map(bool, self._seats))

    def follow(self, commit: Iterable[Event], state: State) -> None:
        """Take in a commit, and the state after it. A resize may bring new labels."""
        for event in commit:
            if isinstance(event, Allocate | Release | Resize | Move):
                self._reseat(state, [event.pod.uid if isinstance(event, Allocate) else event.uid])
            elif isinstance(event, Configure):
                self._reseat(state, [*self._seated])
                self._pools = None

    def call_roll(self) -> None:
        while self.absent and self._uncalled:
            _, pod = self._uncalled.popitem()
            self.absent = {name: t for name, t in self.absent.items() if not t.selects(pod, pod)}

    def reaches(self, state: State) -> list[int]:
        """For each tenant, the mask of every core, cache or node in which it may run."""
        if self._pools != (pools := (state._accounts.shared, state._accounts.reclaim)):
            groups, self._pools = _groups(state.topology, self._level), pools
            self._reaches = [_widened(_masks(state, seats), groups) for seats in self._seats]
        return self._reaches

    def within(self, state: State, mask: int) -> dict[str, int]:
        """The pods that may run on any of these CPUs, each with those that it may."""
        return {
            uid: own & mask
            for seats in self._seats
            for own, uids in zip(_masks(state, seats), seats.values(), strict=True)
            if own & mask
            for uid in uids
        }

    def _reseat(self, state: State, uids: Iterable[str]) -> None:
        for uid in uids:
            self._dismiss(uid)
            if held := state._accounts.allocations.get(uid):
                self._admit(state, held)

    def _admit(self, state: State, held: Allocation) -> None:
        pod = held.pod
        for side, tenant in enumerate(self._tenants):
            if tenant.has(pod):
                if pod.uid in self:
                    raise Invalid(f"{pod} belongs to both tenants; name two that do not overlap")
                if (seat := _seat(state, held)) not in self._seats[side]:
                    self._seats[side][seat], self._pools = set(), None
                self._seats[side][seat].add(pod.uid)
                self._seated[pod.uid] = side, seat
                self._uncalled[pod.uid] = pod

    def _dismiss(self, uid: str) -> None:
        if uid in self._seated:
            side, seat = self._seated.pop(uid)
            self._uncalled.pop(uid, None)
            self._seats[side][seat].remove(uid)
            if not self._seats[side][seat]:
                del self._seats[side][seat]
                self._pools = None


def _seat(state: State, held: Allocation) -> Seat:
    if held.qos != "dedicated":
        return 0, (held.qos, held.numa_nodes)
    own = held.cpus.mask & state.topology.online.mask
    beside = not own or any(one.shared for one in held.request.containers or ())
    return own, ("shared", ()) if beside else None


def _masks(state: State, seats: Collection[Seat]) -> list[int]:
    """The CPUs that the pods of each seat may run on."""
    pools = {pool: pool and state._accounts.pool(*pool).mask for pool in {p for _, p in seats}}
    return [own | (pools[pool] or 0) for own, pool in seats]


def _groups(topology: Topology, level: Level) -> Collection[int]:
    """The masks of the groups that count as shared. Without an L3 cache, the socket does."""
    if level == "core":
        return topology.core_masks
    if level == "l3":
        return [mask for mask, _ in topology.caches]
    return [node.cpus.mask for node in topology.cpu_nodes] if level == "numa" else ()


def _widened(masks: Iterable[int], groups: Collection[int]) -> int:
    mask = reduce(or_, masks, 0)
    return reduce(or_, [group for group in groups if group & mask], mask)
