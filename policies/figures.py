"""How well a node is packed."""

from msgspec import Struct

from ..store.packing import fewest, size, spanned, with_siblings
from ..store.state import State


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
    pods = [held for held in state.allocations.values() if held.cpus.mask]
    several = [(held, size(held.cpus.mask)) for held in pods if size(held.cpus.mask) > 1]
    nodes = [len(node.cpus) for node in topology.cpu_nodes]
    return Figures(
        free=len(state.free),
        largest_free=largest_free(state),
        fragmentation=round(fragmentation(state), 2),
        shared_pool=len(state.shared),
        cordoned=len(state.cordoned),
        numa_splits=sum(len(held.numa_nodes) > fewest(nodes, cpus) for held, cpus in several),
        l3_splits=sum(
            spanned(topology, held.cpus.mask)[0] > -(-cpus // topology.largest_cache)
            for held, cpus in (several if topology.l3 else ())
        ),
        sharing_cores=sum(
            bool(with_siblings(topology, mask) & owned & ~(mask | held.withheld.mask))
            for held in pods
            for mask in [held.cpus.mask]
        ),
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
