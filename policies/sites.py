"""What each NUMA node can offer one request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..store.affinity import Wish
from ..store.cpuset import CpuSet
from ..store.packing import Packed, best_pack, size
from ..store.request import Request
from ..store.state import State

UNLIMITED = 2**62


class Site(NamedTuple):
    """A node's usable CPUs, and the number of preferred terms that using it would break."""

    size: int
    id: int
    mask: int
    broken: int


def available(state: State, request: Request) -> CpuSet:
    """The CPUs that the store would let this request have."""
    if request.isolated:
        return state.topology.isolated - state.owned - state.reserved - state.cordoned
    return state.free


def usable(state: State, request: Request, mask: int) -> int:
    """Those of these CPUs that suit the request's `cores`."""
    if request.cores == "pack" or request.numa == "exclusive":
        return mask
    cores = state.topology.core_masks
    if request.cores == "spread":
        return sum((threads := core & mask) & -threads for core in cores)
    return sum(core for core in cores if core & mask == core)


def spare(state: State, request: Request) -> int:
    """How many CPUs the shared pool could give up. It never had the kernel-isolated ones."""
    return UNLIMITED if request.isolated else state.spare(arriving=request)


def survey(state: State, request: Request, wishes: Sequence[Wish], cpus: CpuSet) -> list[Site]:
    """The nodes that no required term rules out, with what they have of these CPUs."""
    mask = usable(state, request, cpus.mask)
    banned = {node for wish in wishes if wish.required for node in wish.nodes}
    floors = {} if request.isolated else state.spare_by_node()
    sites = []
    for node in state.topology.cpu_nodes:
        if node.id not in banned:
            offered = node.cpus.mask & mask
            if node.id in floors:
                offered = _at_most(state, request, offered, floors[node.id])
            broken = sum(node.id in wish.nodes for wish in wishes) if wishes else 0
            sites.append(Site(size(offered), node.id, offered, broken))
    return sites


def fill(state: State, request: Request, mask: int, count: int, most: int) -> Packed | None:
    """`count` of these usable CPUs. Whole cores to isolate may come to more, but never `most`."""
    topology = state.topology
    if count > most:
        return None
    if request.cores == "isolate":
        slack = min(most - count, topology.threads_per_core - 1)
        return best_pack(topology, mask, count, whole=True, slack=slack)
    if request.cores == "spread":  # A thread gains most from a core that is otherwise idle.
        idle = mask & ~topology.siblings(state.owned | state.reserved).mask
        if size(idle) >= count:
            mask = idle
    return best_pack(topology, mask, count, whole=request.cores == "whole")


def memory_room(state: State, node_ids: Iterable[int]) -> int:
    """The bytes that a pod on these nodes could bind."""
    homes = {state.topology.memory_homes[node] for node in node_ids}
    rooms = map(state.memory_free, homes)
    return sum(UNLIMITED if room is None else max(0, room) for room in rooms)


def bind(
    state: State, amount: int, local: Sequence[int], chosen: Sequence[int]
) -> Mapping[int, int]:
    """Memory from the nodes that have the pod's CPUs, and any excess from the other chosen ones."""
    homes = state.topology.memory_homes
    others = {homes[node] for node in chosen} - {homes[node] for node in local}
    excess = max(0, amount - memory_room(state, local)) if others else 0
    return {**state.share_memory(local, amount - excess), **state.share_memory(others, excess)}


def _at_most(state: State, request: Request, mask: int, most: int) -> int:
    """Leave behind the CPUs that shared pods bound to the node need."""
    if size(mask) <= most:
        return mask
    whole = request.cores in ("whole", "isolate")
    packs = (best_pack(state.topology, mask, count, whole) for count in range(most, 0, -1))
    return next((packed.mask for packed in packs if packed), 0)
