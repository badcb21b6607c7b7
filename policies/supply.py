"""What each NUMA node can offer one request, and how to take CPUs from that."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..store.affinity import Wish
from ..store.cpuset import CpuSet, bits
from ..store.packing import Packed, add_up, best_pack, first_threads, pack, size, whole_cores
from ..store.request import Request
from ..store.state import State
from ..store.topology import Topology

UNLIMITED = 2**62


class Site(NamedTuple):
    """A node's usable CPUs, and the number of preferred terms that using it would break.

    `size` is how many may be taken: fewer than all, if shared pods bound to the node need some.
    """

    size: int
    id: int
    mask: int
    broken: int


class Supply(NamedTuple):
    """The nodes that a request may use, and how many CPUs the shared pool can spare in all.

    With `whole`, cores are taken entire. Up to `slack` CPUs beyond the count may then come along,
    to be withheld. `idle` CPUs are preferred.
    """

    topology: Topology
    sites: list[Site]
    spare: int
    whole: bool
    slack: int
    idle: int

    def take(self, mask: int, count: int, most: int) -> Packed | None:
        """The most compact `count` of these usable CPUs, with slack only as far as `most`."""
        if count > most:
            return None
        if busy := mask & ~self.idle:
            mask ^= busy
            mask |= pack(self.topology, CpuSet.from_mask(busy), count - size(mask)).mask
        return best_pack(self.topology, mask, count, self.whole, min(self.slack, most - count))

    def take_from(self, sites: Sequence[Site], count: int) -> Packed | None:
        """`take` from these nodes together, and from none of them more than it can give."""
        if len(sites) == 1:
            return self.take(sites[0].mask, count, min(self.spare, sites[0].size))
        packed = self.take(sum(site.mask for site in sites), count, self.spare)
        if not packed or all(size(packed.mask & site.mask) <= site.size for site in sites):
            return packed
        parts = [self.take(site.mask, n, n) for site, n in self.quotas(sites, count).items()]
        mask = sum(part.mask for part in parts if part)
        return best_pack(self.topology, mask, size(mask)) if mask else None

    def quotas(self, sites: Sequence[Site], count: int) -> dict[Site, int]:
        """How many CPUs each node gives, the earlier as many as they can. Empty if it cannot be."""
        if count > self.spare:
            return {}
        choices = [self._amounts(site) for site in sites]
        amounts = add_up(choices, count, min(self.slack, self.spare - count))
        return {sites[index]: amount for index, amount in amounts.items()}

    def _amounts(self, site: Site) -> Sequence[int]:
        if not self.whole:
            return range(1, site.size + 1)
        sums = 1  # Bit n is set if some of the cores add up to n.
        for core in self.topology.cores_of(CpuSet.from_mask(site.mask)):
            sums |= sums << len(core)
        return [amount for amount in bits(sums) if 0 < amount <= site.size]


def available(state: State, request: Request) -> CpuSet:
    """The CPUs that the store would let this request have."""
    if request.isolated:
        return state.topology.isolated - state.owned - state.reserved - state.cordoned
    return state.free


def usable(topology: Topology, request: Request, mask: int) -> int:
    """Those of these CPUs that suit the request's `cores`."""
    if request.cores == "pack" or request.numa == "exclusive":
        return mask
    return (first_threads if request.cores == "spread" else whole_cores)(topology, mask)


def survey(
    state: State,
    request: Request,
    wishes: Sequence[Wish] = (),
    cpus: CpuSet | None = None,
    sparing: bool = True,
) -> Supply:
    """The supply of these CPUs, or of all available. Unless `sparing`, the pool may lose any."""
    topology = state.topology
    mask = usable(topology, request, (available(state, request) if cpus is None else cpus).mask)
    whole = request.cores in ("whole", "isolate") and request.numa != "exclusive"
    sparing = sparing and not request.isolated  # The pool never had the kernel-isolated CPUs.
    limits = state.spare_by_node() if sparing else {}
    barred, broken = barred_nodes(wishes), terms_broken(wishes)
    sites = []
    for node in topology.cpu_nodes:
        if node.id not in barred:
            offered = node.cpus.mask & mask
            if whole:  # A virtual machine's cores may straddle its nodes.
                offered = whole_cores(topology, offered)
            most = size(offered)
            if node.id in limits:
                most = max(0, min(most, limits[node.id]))
            sites.append(Site(most, node.id, offered, broken.get(node.id, 0)))
    idle = -1
    # A thread gains most from a core that is otherwise idle. So does a pod that wanted whole ones.
    if request.cores == "spread" or (request.cores == "pack" and not request.cores_required):
        idle = whole_cores(topology, ~(state.owned | state.reserved).mask)
    spare = state.spare(arriving=request) if sparing else UNLIMITED
    slack = topology.threads_per_core - 1 if request.withholds else 0
    return Supply(topology, sites, spare, whole, slack, idle)


def barred_nodes(wishes: Sequence[Wish]) -> set[int]:
    """The nodes that required terms keep a pod off."""
    barred: set[int] = set()
    for wish in wishes:
        if wish.required:
            barred |= wish.nodes
    return barred


def terms_broken(wishes: Sequence[Wish]) -> dict[int, int]:
    """By node, how many preferred terms a pod would break there."""
    broken: dict[int, int] = {}
    for wish in wishes:
        if not wish.required and wish.code != "floating":  # That one is broken everywhere alike.
            for node in wish.nodes:
                broken[node] = broken.get(node, 0) + 1
    return broken


def memory_room(state: State, node_ids: Iterable[int]) -> int:
    """The bytes that a pod on these nodes could bind."""
    homes, total = state.topology.memory_homes, 0
    for home in {homes[node] for node in node_ids}:
        room = state.memory_free(home)
        total += UNLIMITED if room is None else max(0, room)
    return total


def bind_memory(
    state: State, amount: int, local: Sequence[int], chosen: Sequence[int]
) -> Mapping[int, int]:
    """Memory from the nodes that have the pod's CPUs, and any excess from the other chosen ones."""
    homes = state.topology.memory_homes
    others = {homes[node] for node in chosen} - {homes[node] for node in local}
    excess = max(0, amount - memory_room(state, local)) if others else 0
    near = state.share_memory(local, amount - excess)
    return {**near, **state.share_memory(others, excess)} if excess else near
