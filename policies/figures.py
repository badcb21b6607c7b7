"""How well a node is packed."""

from math import ceil

from msgspec import Struct

from ..store.allocation import Allocation
from ..store.cpuset import CpuSet
from ..store.packing import fewest, size, spanned, with_siblings
from ..store.state import State
from ..store.topology import Topology


class Figures(Struct, frozen=True):
    """Counts of CPUs, and from `numa_splits` on of pods.

    A pod is split if it is on more NUMA nodes, or L3 groups, than its size calls for.
    """

    free: int
    largest_free: int
    fragmentation: float
    shared_pool: int
    cordoned: int
    numa_splits: int
    l3_splits: int
    sharing_cores: int
    degraded: int


def figures(state: State, sound: bool = False) -> Figures:
    """Looking for degraded pods is slow, and is skipped if the state is known to be `sound`."""
    topology, owned = state.topology, state.owned.mask
    dedicated = [held for held in state.allocations.values() if held.cpus.mask]
    splittable = [held for held in dedicated if size(held.cpus.mask) > 1]
    nodes = [len(node.cpus) for node in topology.cpu_nodes]
    return Figures(
        free=len(state.free),
        largest_free=largest_free(state),
        fragmentation=round(fragmentation(state), 2),
        shared_pool=len(state.shared),
        cordoned=len(state.cordoned),
        numa_splits=sum(len(one.numa_nodes) > fewest(nodes, len(one.cpus)) for one in splittable),
        l3_splits=sum(_splits_l3(topology, one.cpus) for one in splittable) if topology.l3 else 0,
        sharing_cores=sum(_shares_a_core(topology, one, owned) for one in dedicated),
        degraded=0 if sound else len(state.degraded),
    )


def largest_free(state: State) -> int:
    """The most free CPUs on any one NUMA node."""
    return max(len(state.free & node.cpus) for node in state.topology.cpu_nodes)


def fragmentation(state: State) -> float:
    """0 if the free CPUs are on as few nodes as could be, and towards 1 as they are scattered."""
    topology = state.topology
    grantable = topology.online - topology.isolated - state.reserved - state.cordoned
    possible = min(len(state.free), max(len(grantable & node.cpus) for node in topology.cpu_nodes))
    return 1 - largest_free(state) / possible if possible else 0.0


def _splits_l3(topology: Topology, cpus: CpuSet) -> bool:
    caches, _ = spanned(topology, cpus.mask)
    return caches > ceil(len(cpus) / topology.largest_cache)


def _shares_a_core(topology: Topology, held: Allocation, owned: int) -> bool:
    others = owned & ~(held.cpus.mask | held.withheld.mask)
    return bool(with_siblings(topology, held.cpus.mask) & others)
