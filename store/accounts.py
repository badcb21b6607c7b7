"""The fold: who holds what after a run of events, with running totals as CPU masks."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import sha256

from msgspec.structs import replace

from .allocation import Allocation, Finding
from .cpuset import NO_CPUS, CpuSet, union
from .decisions import (
    GENESIS,
    NEVER,
    Allocate,
    Configure,
    Event,
    Move,
    Observe,
    Reclaim,
    Refuse,
    Release,
    Resize,
)
from .errors import NotFound
from .records import EMPTY, FrozenDict, Record, T, to_json
from .request import Request

REFUSALS_REMEMBERED = 1024
# By label, the UIDs of the pods that may mind one that has it. Those under None may mind any.
Choosy = Mapping[tuple[str, str] | None, frozenset[str]]


class Snapshot(Record, frozen=True):
    """All that the events up to `seq` amount to. Every total follows from it."""

    seq: int
    time: datetime
    head: str
    changed_seq: int
    config: Configure
    allocations: Mapping[str, Allocation] = EMPTY
    pools: Mapping[int, CpuSet] = EMPTY
    observed: Mapping[str, Mapping[str, Finding]] = EMPTY
    refusals: Mapping[str, str] = EMPTY
    watched: bool = False


class Accounts:
    """The one mutable thing in the model. A commit works on a copy; a `State` wraps the result.

    Only `allocations` changes in place. The other mappings change rarely, and are replaced when
    they do, which keeps a copy cheap.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.seq, self.time, self.head = snapshot.seq, snapshot.time, snapshot.head
        self.changed_seq = snapshot.changed_seq
        self.allocations = dict(snapshot.allocations)
        self.pools = snapshot.pools
        self.reclaim = union(snapshot.pools.values()).mask
        self.observed = {uid: FrozenDict(found) for uid, found in snapshot.observed.items()}
        self.watched = snapshot.watched
        self.refusals = snapshot.refusals
        self._configure(snapshot.config)

    @staticmethod
    def before(first: Configure) -> "Accounts":
        """The accounts that a log's first event starts from: its machine, with no settings."""
        bare = Configure(first.topology, boot_id=first.boot_id, log_id=first.log_id)
        return Accounts(Snapshot(0, NEVER, GENESIS, 0, bare))

    def snapshot(self) -> Snapshot:
        return Snapshot(*(getattr(self, field) for field in Snapshot.__struct_fields__))

    def copy(self) -> "Accounts":
        twin = object.__new__(Accounts)
        twin.__dict__ = self.__dict__.copy()
        twin.allocations = self.allocations.copy()
        return twin

    @property
    def free(self) -> int:
        return self.grantable & ~self.owned

    @property
    def poolable(self) -> int:
        """What the shared pool and the reclaim pool's own CPUs divide between them."""
        return self.sharable & ~self.owned

    @property
    def shared(self) -> int:
        return self.sharable & ~(self.owned | self.reclaim)

    def shared_floor(self, node_id: int | None, more_millicpus: int = 0) -> int:
        """The fewest CPUs that the shared pool may be cut to, in all or on one node."""
        if node_id is None:
            return max(1, -(-(self.shared_millicpus + more_millicpus) // 1000))
        return -(-self.bound_millicpus.get(node_id, 0) // 1000)

    def memory_free(self, node_id: int) -> int | None:
        """The bytes that can still be bound to a node: below 0 if it shrank, None if unknown."""
        capacity = self.memory_capacity.get(node_id, 0)
        return None if capacity is None else capacity - self.memory.get(node_id, 0)

    def allocation(self, uid: str) -> Allocation:
        try:
            return self.allocations[uid]
        except KeyError:
            raise NotFound(f"no pod {uid!r} has an allocation", "unknown_pod") from None

    def cpus_of(self, allocation: Allocation) -> CpuSet:
        """The CPUs that a pod runs on."""
        if allocation.qos == "dedicated":
            return allocation.cpus & self.topology.online or self.shared_pool()
        return self.pool(allocation.qos, allocation.numa_nodes)

    def pool(self, qos: str, node_ids: Sequence[int]) -> CpuSet:
        """A class's pool on these nodes, or on all. An empty one falls back to a wider one."""
        own = {"reclaimed": self.reclaim, "system": self.config.reserved.mask}.get(qos, 0)
        nodes = self.topology.cpus_on(node_ids) or self.topology.online
        mask = own & nodes.mask or self.shared & nodes.mask
        return CpuSet.from_mask(mask) or self.shared_pool()

    def container_cpus(self, allocation: Allocation, name: str | None) -> CpuSet:
        if name is None or allocation.qos != "dedicated":
            return self.cpus_of(allocation)
        return allocation.container_cpus(name) & self.topology.online or self.shared_pool()

    def shared_pool(self) -> CpuSet:
        """Only a fact can empty it, and its pods must then still run somewhere."""
        return CpuSet.from_mask(self.shared or self.sharable) or self.topology.online

    def apply(self, event: Event) -> None:
        """Fold in a complete event, without judging it."""
        if type(event) is Allocate:
            self._hold(_allocation(event, event.request, event.time, event.managed))
            if event.request.pod.uid in self.refusals:
                self.refusals = _without(self.refusals, event.request.pod.uid)
        elif type(event) is Release:
            self._drop(self.allocations.pop(event.uid))
            if event.uid in self.observed:
                self.observed = _without(self.observed, event.uid)
        elif isinstance(event, Move | Resize):
            self._change(event)
        elif type(event) is Reclaim:
            pools = {**self.pools, event.numa_node: event.cpus}
            self.pools = {node: cpus for node, cpus in sorted(pools.items()) if cpus}
            self.reclaim = union(pools.values()).mask
        elif type(event) is Refuse:
            self.refusals = refusals = _without(self.refusals, event.pod.uid)
            refusals[event.pod.uid] = gist(event)
            if len(refusals) > REFUSALS_REMEMBERED:
                del refusals[next(iter(refusals))]
        elif type(event) is Observe:
            self._observe(event)
        elif type(event) is Configure:
            self._configure(event)

    def advance(self, events: Sequence[Event]) -> None:
        """Move the position past these stamped events, which have been applied."""
        last = events[-1]
        self.seq, self.time, self.head = last.seq, last.time, last.hash
        for event in reversed(events):
            if not isinstance(event, Refuse | Observe):
                self.changed_seq = event.seq
                break

    def _observe(self, event: Observe) -> None:
        if event.uid is None:
            self.watched = event.code == "started" or (self.watched and event.code != "stopped")
            return
        found = _without(self.observed.get(event.uid, EMPTY), event.container or "")
        if event.code != "agreed":
            found[event.container or ""] = Finding(event.code or "drift", event.cpus, event.reason)
        self.observed = _without(self.observed, event.uid)
        if found:
            self.observed[event.uid] = FrozenDict(found)

    def _configure(self, config: Configure) -> None:
        self.config = config
        self.topology = topology = config.topology
        ordinary = topology.online - topology.isolated
        self.grantable = (ordinary - config.reserved - config.cordoned).mask
        self.sharable = (ordinary - config.reserved if config.strict_reservation else ordinary).mask
        self.memory_capacity = {
            node.id: node.memory and max(0, node.memory - node.huge_pages - config.memory_reserve)
            for node in topology.numa_nodes
        }
        # Threads come and go, and firmware settings redraw the nodes.
        for uid, held in self.allocations.items():
            nodes = topology.nodes_of(held.cpus) or held.numa_nodes
            withheld = topology.siblings(held.cpus) if held.request.withholds else NO_CPUS
            if (nodes, withheld) != (held.numa_nodes, held.withheld):
                self.allocations[uid] = replace(held, numa_nodes=nodes, withheld=withheld)
        self._recount()

    def _change(self, event: Move | Resize) -> None:
        before = self.allocations.pop(event.uid)
        self._drop(before)
        if isinstance(event, Resize):
            layers = (*before.grown, event.cpus - before.cpus)
            after = _allocation(event, event.request, before.since, before.managed)
        else:
            layers = before.grown
            after = _allocation(event, event.amend(before.request), before.since, before.managed)
        grown = tuple(kept for layer in layers if (kept := layer & event.cpus))
        self._hold(replace(after, grown=grown))

    def _recount(self) -> None:
        self.owned = self.contested = self.lendable = self.shared_millicpus = 0
        self.bound_millicpus: Mapping[int, int] = EMPTY
        self.memory: Mapping[int, int] = EMPTY
        self.choosy: Choosy = EMPTY
        for allocation in list(self.allocations.values()):
            self._hold(allocation)

    def _hold(self, allocation: Allocation) -> None:
        self.allocations[allocation.request.pod.uid] = allocation
        mask = allocation.cpus.mask | allocation.withheld.mask
        self.contested |= self.owned & mask
        self.owned |= mask
        self._count(allocation, 1)

    def _drop(self, allocation: Allocation) -> None:
        mask = allocation.cpus.mask | allocation.withheld.mask
        if mask & self.contested:  # Another pod still owns some of them.
            self._recount()
        else:
            self.owned &= ~mask
            self._count(allocation, -1)

    def _count(self, allocation: Allocation, sign: int) -> None:
        request, nodes = allocation.request, allocation.numa_nodes
        if request.lend:
            mask = allocation.cpus.mask
            self.lendable = self.lendable | mask if sign > 0 else self.lendable & ~mask
        if request.qos != "dedicated" or request.containers:
            self.shared_millicpus += sign * request.shared_millicpus
            if nodes and request.qos == "shared":
                share = max(1, request.shared_millicpus // len(nodes))
                self.bound_millicpus = _sum(self.bound_millicpus, dict.fromkeys(nodes, share), sign)
        if allocation.memory:
            self.memory = _sum(self.memory, allocation.memory, sign)
        if request.is_choosy:
            self.choosy = _toggled(self.choosy, request)


def gist(refusal: Refuse) -> str:
    """The same for two refusals of one request for the same cause, with the same numbers."""
    return sha256(to_json([refusal.request, refusal.code, refusal.numbers])).hexdigest()[:16]


def _allocation(
    event: Allocate | Move | Resize, request: Request, since: datetime, managed: bool
) -> Allocation:
    return Allocation(
        request,
        since,
        event.cpus,
        event.numa_nodes,
        event.containers,
        event.memory,
        event.withheld,
        event.unmet,
        (),
        managed,
    )


def _toggled(choosy: Choosy, request: Request) -> Choosy:
    labels: set[tuple[str, str] | None] = {None} if request.numa == "exclusive" else set()
    for term in request.affinity + request.anti_affinity:
        labels.update(term.clues or [None])
    changed = dict(choosy)
    for label in labels:
        if uids := changed.pop(label, frozenset()) ^ {request.pod.uid}:
            changed[label] = uids
    return changed


def _without(mapping: Mapping[str, T], key: str) -> dict[str, T]:
    rest = dict(mapping)
    rest.pop(key, None)
    return rest


def _sum(totals: Mapping[int, int], amounts: Mapping[int, int], sign: int) -> dict[int, int]:
    changed = {node: totals.get(node, 0) + sign * amount for node, amount in amounts.items()}
    return {node: total for node, total in {**totals, **changed}.items() if total}
