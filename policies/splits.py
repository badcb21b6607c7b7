"""Whether a pod is more scattered than it would have to be on an empty machine."""

from collections.abc import Collection
from math import ceil

from ..store.allocation import Allocation
from ..store.cpuset import CpuSet
from ..store.packing import fewest
from ..store.request import Request
from ..store.state import State
from .supply import available


def splits(empty: State, held: Allocation) -> set[str]:
    """The levels at which a pod touches more groups than it would need on the empty machine."""
    request, topology = held.request, empty.topology
    if not _could_be_compact(empty, request):
        return set()
    usable = available(empty, request)
    if request.cores == "whole":
        usable -= topology.siblings(topology.online - usable)
    elif request.cores == "spread":
        usable = CpuSet(min(core & usable) for core in topology.cores_of(usable))
    mask, room, size = held.cpus.mask, usable.mask, len(held.cpus)
    levels: dict[str, Collection[int]] = {
        "numa": [node.cpus.mask for node in topology.cpu_nodes],
        "l3": [cache for cache, _ in topology.caches] if topology.l3 else [],
    }
    if len(topology.cores_of(held.cpus)) > ceil(size / topology.threads_per_core):
        levels["core"] = topology.core_masks  # There are many, and most pods are spared them.
    return {
        level
        for level, groups in levels.items()
        if (touched := len([group for group in groups if group & mask])) > 1
        and touched > fewest([(group & room).bit_count() for group in groups], size)
    }


def _could_be_compact(empty: State, request: Request) -> bool:
    """Not if the pod asks for several nodes or whole ones, or for more memory than any has."""
    if request.numa not in ("prefer", "restricted", "single"):
        return False
    rooms = (empty.memory_free(node.id) for node in empty.topology.numa_nodes)
    return not request.memory or any(room is None or room >= request.memory for room in rooms)
