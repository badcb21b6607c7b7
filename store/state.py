"""A node at one moment: immutable, and safe to hold in any thread."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from itertools import count
from types import MappingProxyType

from msgspec.structs import replace

from .accounts import Accounts
from .affinity import Wish, rivals, wishes
from .allocation import Allocation, Finding
from .commit import settle
from .cpuset import NO_CPUS, CpuSet, union
from .decisions import Configure, Event
from .errors import Invalid
from .records import FrozenDict, conform
from .request import Request
from .rules import degradations
from .shares import bind_memory
from .topology import Topology
from .words import listed


class State:
    """A read-only view of accounts that nobody changes any more."""

    _accounts: Accounts

    def __init__(self, accounts: Accounts) -> None:
        object.__setattr__(self, "_accounts", accounts)

    @staticmethod
    def empty(topology: Topology, reserved: CpuSet = NO_CPUS) -> "State":
        """A node with no pods and no log, to try a policy on."""
        first = conform(Configure(topology, reserved), Configure)
        return State(Accounts.before(first)).after(first)

    @property
    def seq(self) -> int:
        return self._accounts.seq

    @property
    def time(self) -> datetime:
        return self._accounts.time

    @property
    def head(self) -> str:
        """The hash of event `seq`."""
        return self._accounts.head

    @property
    def changed_seq(self) -> int:
        """The last event that changed the assignment: refusals and observations do not."""
        return self._accounts.changed_seq

    @property
    def config(self) -> Configure:
        """The machine and settings in force."""
        return self._accounts.config

    @property
    def node(self) -> str:
        return self.config.node

    @property
    def topology(self) -> Topology:
        return self._accounts.topology

    @property
    def reserved(self) -> CpuSet:
        return self.config.reserved

    @property
    def cordoned(self) -> CpuSet:
        return self.config.cordoned

    @property
    def allocations(self) -> Mapping[str, Allocation]:
        """By pod UID."""
        return MappingProxyType(self._accounts.allocations)

    @property
    def free(self) -> CpuSet:
        """What a dedicated pod could be given. The pools give these up when it is."""
        return CpuSet.from_mask(self._accounts.free)

    @property
    def owned(self) -> CpuSet:
        """Dedicated CPUs, and those withheld beside them."""
        return CpuSet.from_mask(self._accounts.owned)

    @property
    def dedicated(self) -> CpuSet:
        return union(held.cpus for held in self.allocations.values())

    @property
    def withheld(self) -> CpuSet:
        return self.owned - self.dedicated

    @property
    def shared(self) -> CpuSet:
        return CpuSet.from_mask(self._accounts.shared)

    @property
    def reclaim(self) -> CpuSet:
        """Every node's reclaim pool, lent CPUs included."""
        return CpuSet.from_mask(self._accounts.reclaim)

    @property
    def observed(self) -> Mapping[str, Mapping[str, Finding]]:
        """By UID and container ("" for the whole pod), where the kernel was last seen to differ."""
        return MappingProxyType(self._accounts.observed)

    @property
    def watched(self) -> bool:
        """Whether an agent has started and not stopped. One that was killed never says so."""
        return self._accounts.watched

    @cached_property
    def degraded(self) -> Mapping[str, tuple[str, ...]]:
        """By UID, the rules that facts have broken for each pod."""
        found = {uid: self.degradations(uid) for uid in self.allocations}
        return FrozenDict({uid: causes for uid, causes in found.items() if causes})

    def degradations(self, uid: str) -> tuple[str, ...]:
        """`degraded` for one pod, without judging all the others."""
        held = self._accounts.allocation(uid)
        # Once a few have been asked about, it is quicker to find every pod's rivals at once.
        near = self._rivals.get(uid, ()) if next(self._judged) > 3 else None
        return tuple(degradations(self._accounts, held, near))

    @property
    def entangled(self) -> Collection[str]:
        """The UIDs that more than their own allocation, the settings and the pools may degrade."""
        short = any((self.memory_free(node) or 0) < 0 for node in self._accounts.memory)
        everyone = short or self._accounts.contested
        return self.allocations if everyone else frozenset([*self._rivals, *self.observed])

    @cached_property
    def _judged(self) -> Iterator[int]:
        return count()

    @cached_property
    def _rivals(self) -> Mapping[str, list[str]]:
        return rivals(self._accounts)

    def allocation(self, pod: str) -> Allocation:
        """The allocation of a UID, a `namespace/name` or a name, or `NotFound`."""
        if pod in self.allocations:
            return self.allocations[pod]
        named = [
            held for held in self.allocations.values() if pod in (str(held.pod), held.pod.name)
        ]
        if len(named) > 1:
            options = listed([f"{held.pod} (UID {held.pod.uid})" for held in named])
            raise Invalid(f"{pod!r} is ambiguous: it could be {options}")
        return named[0] if named else self._accounts.allocation(pod)

    def cpus_of(self, uid: str, container: str | None = None) -> CpuSet:
        """The CPUs that a pod, or one of its containers, runs on now."""
        return self._accounts.container_cpus(self._accounts.allocation(uid), container)

    def spare(self, arriving: Request | None = None) -> int:
        """How many CPUs the shared pool can give up, with a new pod's shared containers in it."""
        floor = self._accounts.shared_floor(None, arriving.shared_millicpus if arriving else 0)
        return self._accounts.poolable.bit_count() - floor

    def spare_by_node(self) -> dict[int, int]:
        """`spare` for each node that shared pods are bound to."""
        accounts = self._accounts
        return {
            node: (accounts.poolable & self.topology.cpus_on([node]).mask).bit_count()
            - accounts.shared_floor(node)
            for node in accounts.bound_millicpus
        }

    def share_memory(self, node_ids: Iterable[int], amount: int) -> Mapping[int, int]:
        """Bytes by node, as evenly as they fit."""
        return bind_memory(self._accounts, (self.topology.node(n).id for n in node_ids), amount)

    def memory_free(self, node_id: int) -> int | None:
        """The bytes that can still be bound to a node, or None if its size is unknown."""
        return self._accounts.memory_free(node_id)

    def wishes(self, request: Request) -> list[Wish]:
        """The affinity terms, its own and other pods', that bear on where a request may go."""
        quiet = not (self._accounts.choosy or request.is_choosy)
        return [] if quiet else list(wishes(self._accounts, request))

    def after(self, *decisions: Event) -> "State":
        """The state that these decisions would lead to, by the same rules. Nothing is written."""
        return self.preview(decisions)[1]

    def preview(self, decisions: Iterable[Event]) -> "tuple[list[Event], State]":
        """`after`, with the events that a commit would write."""
        accounts = self._accounts.copy()
        settled = enumerate(settle(accounts, [*decisions], self.time), self.seq + 1)
        events = [replace(event, seq=seq, time=self.time, hash="") for seq, event in settled]
        if events:
            accounts.advance(events)
        return events, State(accounts)

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError("a State cannot be changed")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._accounts.snapshot() == other._accounts.snapshot()

    def __hash__(self) -> int:
        return hash((self.seq, self.head))

    def __repr__(self) -> str:
        pods = len(self.allocations)
        return f"<State of {self.node} at seq {self.seq}: {pods} pods, free {self.free or 'none'}>"
