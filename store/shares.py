"""Dividing what a pod is given: its CPUs among its containers, its memory among its nodes."""

from collections.abc import Iterable, Mapping

from .accounts import Accounts
from .cpuset import NO_CPUS, CpuSet, union
from .packing import pack
from .records import EMPTY, FrozenDict
from .request import Request, running_together
from .topology import Topology


def cut_slices(
    topology: Topology, request: Request, cpus: CpuSet, before: Mapping[str, CpuSet] = EMPTY
) -> Mapping[str, CpuSet]:
    """Each container's slice, keeping what it had `before`. Init containers reuse the apps'."""
    slices: dict[str, CpuSet] = {}
    for group in reversed(running_together(request.containers or ())):
        left = cpus - union(slices[one.name] for one in group if one.name in slices)
        uncut = [one for one in group if one.slice_size and one.name not in slices]
        for one in uncut:
            slices[one.name] = pack(topology, before.get(one.name, NO_CPUS) & left, one.slice_size)
            left -= slices[one.name]
        for one in sorted(uncut, key=lambda one: -one.slice_size):
            needed = one.slice_size - len(slices[one.name])
            nodes = (left & node.cpus for node in topology.cpu_nodes)
            snuggest = min((part for part in nodes if len(part) >= needed), key=len, default=left)
            slices[one.name] |= pack(topology, snuggest, needed)
            left -= slices[one.name]
    return FrozenDict(slices) or EMPTY


def bind_memory(accounts: Accounts, node_ids: Iterable[int], amount: int) -> Mapping[int, int]:
    """`amount` bytes, as evenly as fits over these nodes' memory."""

    def room(node_id: int) -> int:
        free = accounts.memory_free(node_id)
        return amount if free is None else max(0, free)

    homes = sorted({accounts.topology.memory_homes[node_id] for node_id in node_ids}, key=room)
    bound = {}
    for index, home in enumerate(homes):
        share = amount // (len(homes) - index)
        # The roomiest takes all that is left, so that the rules see a shortfall.
        bound[home] = share if home == homes[-1] else min(share, room(home))
        amount -= bound[home]
    return FrozenDict({node: bound[node] for node in sorted(bound) if bound[node]})
