"""Whether a pod is more scattered than it would have to be on an empty machine."""

from collections.abc import Callable, Collection
from functools import lru_cache
from math import ceil

from ..store.allocation import Allocation
from ..store.packing import fewest, first_threads, once_per_machine, spanned, whole_cores
from ..store.request import Request
from ..store.state import State
from ..store.topology import Topology
from .supply import available


def splits(empty: State, held: Allocation) -> set[str]:
    """The levels at which a pod touches more groups than it would need on the empty machine."""
    request, topology = held.request, empty.topology
    if not _could_be_compact(empty, request):
        return set()
    room = available(empty, request).mask
    if request.cores == "whole":
        room = whole_cores(topology, room)
    elif request.cores == "spread":
        room = first_threads(topology, room)
    mask, size = held.cpus.mask, len(held.cpus)
    caches, cores = spanned(topology, mask)
    touched = {"numa": len(topology.nodes_of(held.cpus)), "l3": caches if topology.l3 else 0}
    if cores > ceil(size / topology.threads_per_core):
        touched["core"] = cores
    least = _fewest_groups(topology)
    return {level for level, n in touched.items() if n > 1 and n > least(level, room, size)}


@once_per_machine
def _fewest_groups(topology: Topology) -> Callable[[str, int, int], int]:
    """How many groups of a level it takes to find so many CPUs in a mask. Pods ask alike."""
    groups: dict[str, Collection[int]] = {
        "numa": [node.cpus.mask for node in topology.cpu_nodes],
        "l3": [mask for mask, _ in topology.caches],
        "core": topology.core_masks,
    }

    @lru_cache(maxsize=1024)
    def least(level: str, room: int, size: int) -> int:
        return fewest([(group & room).bit_count() for group in groups[level]], size)

    return least


def _could_be_compact(empty: State, request: Request) -> bool:
    """Not if the pod asks for several nodes or whole ones, or for more memory than any has."""
    if request.numa not in ("prefer", "restricted", "single"):
        return False
    rooms = (empty.memory_free(node.id) for node in empty.topology.numa_nodes)
    return not request.memory or any(room is None or room >= request.memory for room in rooms)
