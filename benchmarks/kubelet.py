"""The kubelet's static CPU policy and topology manager, as a baseline for placement."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from numaledger.store.cpuset import NO_CPUS, CpuSet, bits, union
from numaledger.store.decisions import Allocate
from numaledger.store.errors import Invalid, Refused
from numaledger.store.packing import fewest
from numaledger.store.request import Request
from numaledger.store.state import State
from numaledger.store.topology import Topology

TopologyPolicy = Literal["none", "best-effort", "restricted", "single-numa-node"]
POLICIES: tuple[TopologyPolicy, ...] = ("none", "best-effort", "restricted", "single-numa-node")
BY_NUMA_MODE: dict[str, TopologyPolicy] = {
    "prefer": "best-effort",
    "restricted": "restricted",
    "single": "single-numa-node",
}


def place(state: State, request: Request) -> Allocate:
    """`admit` as a numaledger policy, with the L3 option on. It looks only at CPUs."""
    if request.qos != "dedicated":
        return Allocate(request, reason="the shared pool")
    policy = BY_NUMA_MODE.get(str(request.numa))
    if not policy or request.cores not in ("pack", "whole"):
        raise Invalid(f"the kubelet has no rule for numa: {request.numa}, cores: {request.cores}")
    cpus = admit(
        state.topology,
        state.free,
        int(request.cpus),
        policy=policy,
        full_cores=request.cores == "whole",
        reserved=state.reserved,
    )
    if cpus is None:
        raise Refused(f"the kubelet's {policy} rule found no room")
    return Allocate(request, cpus, reason=f"the kubelet's {policy} rule")


def is_even(topology: Topology) -> bool:
    """Whether all cores are one size, and all sockets: only then is `admit` sure to be safe."""
    return all(len(set(map(len, units))) == 1 for units in (topology.cores, topology.sockets))


def admit(
    topology: Topology,
    available: CpuSet,
    count: int,
    *,
    policy: TopologyPolicy,
    prefer_l3: bool = True,
    full_cores: bool = False,
    reserved: CpuSet = NO_CPUS,
) -> CpuSet | None:
    """The CPUs that the kubelet gives a container, or None if it refuses.

    `prefer_l3` is its option `prefer-align-cpus-by-uncorecache`, and `full_cores` is
    `full-pcpus-only`. Only the latter reads `reserved`, which `available` must already leave out.

    Where cores or sockets differ in size, the answer may hold CPUs that were not available,
    as the kubelet's may: see `Level`.
    """
    if policy not in POLICIES:
        raise ValueError(f"{policy!r} is not a topology manager policy: {', '.join(POLICIES)}")
    if full_cores:
        per_core = len(topology.online) // len(topology.cores)
        if count % per_core or count > len(available - topology.siblings(reserved)):
            return None
    if policy == "none":
        return packed(topology, available, count, prefer_l3=prefer_l3)
    nodes = hint(topology, available, count)
    if nodes is None or (policy == "single-numa-node" and len(nodes) > 1):
        return None
    sizes = [len(node.cpus) for node in topology.cpu_nodes]
    if policy == "restricted" and len(nodes) > fewest(sizes, count):
        return None
    return under_hint(topology, available, count, nodes, prefer_l3=prefer_l3)


def hint(topology: Topology, available: CpuSet, count: int) -> list[int] | None:
    """The fewest NUMA nodes with room; of those, the set with the smallest bit mask.

    The kubelet tries every set. Leaving out each high id that can be spared finds the same one.
    """
    if count > len(available):
        return None
    room = [len(node.cpus & available) for node in topology.cpu_nodes]
    slots = fewest(room, count)
    chosen = []
    for node in reversed(topology.cpu_nodes):
        here = room.pop()
        if sum(sorted(room, reverse=True)[:slots]) < count:
            chosen.append(node.id)
            slots, count = slots - 1, count - here
    return sorted(chosen)


def under_hint(
    topology: Topology,
    available: CpuSet,
    count: int,
    nodes: Iterable[int],
    *,
    prefer_l3: bool = True,
    align_by_socket: bool = False,
) -> CpuSet | None:
    """As many CPUs as these nodes have, and any shortfall from the rest of the machine."""
    zone = topology.cpus_on(nodes)
    if align_by_socket:
        zone = union(socket for socket in topology.sockets if socket & zone)
    near = available & zone
    taken = packed(topology, near, min(count, len(near)), prefer_l3=prefer_l3) or NO_CPUS
    rest = packed(topology, available - taken, count - len(taken), prefer_l3=prefer_l3)
    return None if rest is None else taken | rest


class Level(NamedTuple):
    """A machine's nodes, sockets, L3 groups or cores, as masks in order of id.

    The kubelet calls a socket or a core free when it has the `average` number of CPUs in the
    pool, and then takes all of its CPUs. That is only sound where all are the same size.
    """

    units: list[int]
    average: int = 0

    def is_free(self, unit: int, pool: int) -> bool:
        return (unit & pool).bit_count() == (self.average or unit.bit_count())


def packed(
    topology: Topology, available: CpuSet, count: int, *, prefer_l3: bool = True
) -> CpuSet | None:
    """Whole nodes and sockets, then L3 groups, whole cores and single threads, fullest first."""
    if count > len(available):
        return None
    if not count:
        return NO_CPUS
    nodes = Level([node.cpus.mask for node in topology.cpu_nodes])
    sockets, cores = (
        Level([unit.mask for unit in units], len(topology.online) // len(units))
        for units in (topology.sockets, topology.cores)
    )
    nodes_first = len(sockets.units) >= len(nodes.units)
    outer, inner = (nodes, sockets) if nodes_first else (sockets, nodes)

    taken = 0

    def left() -> tuple[int, int]:
        return available.mask & ~taken, count - taken.bit_count()

    taken |= _whole([outer], *left())
    taken |= _whole([outer, inner], *left())
    if prefer_l3:
        taken |= _by_l3(topology, [nodes] if nodes_first else [sockets, nodes], *left())
    taken |= _whole([outer, inner, cores], *left())
    taken |= _threads([outer, inner, cores], *left())
    return CpuSet.from_mask(taken)


def _ranked(levels: Sequence[Level], pool: int, within: int = -1) -> Iterator[int]:
    """The last level's units that have CPUs in the pool: fewest first, at each level in turn."""
    reach = pool & within
    units = [unit for unit in levels[0].units if unit & reach]
    for unit in sorted(units, key=lambda unit: (unit & pool).bit_count()):
        yield from _ranked(levels[1:], pool, unit) if levels[1:] else [unit]


def _whole(levels: Sequence[Level], pool: int, need: int) -> int:
    """Each free unit of the last level that is no larger than what is still needed."""
    smallest = levels[-1].average or 1
    taken = 0
    for unit in _ranked(levels, pool) if need >= smallest else ():
        if unit.bit_count() <= need and levels[-1].is_free(unit, pool) and not unit & taken:
            taken |= unit
            need -= unit.bit_count()
            if need < smallest:
                break
    return taken


def _by_l3(topology: Topology, to_nodes: list[Level], pool: int, need: int) -> int:
    """Whole L3 groups, then the rest from the first group whose lowest cores give exactly that."""
    cores_in = dict(topology.caches)
    levels = [*to_nodes, Level(list(cores_in))]
    per_l3 = len(topology.online) // len(cores_in)
    per_core = len(topology.online) // len(topology.cores)

    taken = _whole(levels, pool, need) if need >= per_l3 else 0
    need -= taken.bit_count()
    for group in _ranked(levels, pool) if need else ():
        cores = [cpus for core in cores_in[group] if (cpus := core & pool & ~taken)]
        offer = sum(cores[: (need + per_core - 1) // per_core])
        if need % 2 and per_core > 1 and offer.bit_count() > need:
            offer -= 1 << (offer.bit_length() - 1)
        if offer.bit_count() == need:
            return taken | offer
    return taken


def _threads(levels: Sequence[Level], pool: int, need: int) -> int:
    taken = 0
    for core in _ranked(levels, pool) if need else ():
        for cpu in bits(core & pool):
            taken |= 1 << cpu
            if taken.bit_count() == need:
                return taken
    return taken
