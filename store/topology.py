"""A machine's shape: which CPUs share a core, an L3 cache, a socket and a NUMA node."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike

from .cpuset import NO_CPUS, CpuSet, bits, union
from .errors import Invalid
from .records import EMPTY, FrozenDict, Record, freeze
from .request import Bytes, NodeId

# What ACPI assumes of a machine that gives no distances.
LOCAL_DISTANCE, REMOTE_DISTANCE = 10, 20


class NumaNode(Record, frozen=True, omit_defaults=False):
    """`memory` is the node's total in bytes, or None if unknown; `huge_pages` is part of it."""

    id: NodeId
    cpus: CpuSet
    memory: Bytes | None = None
    distances: Mapping[NodeId, int] = EMPTY
    huge_pages: Bytes = 0

    def __post_init__(self) -> None:
        freeze(self, "distances")

    def distance_to(self, node_id: int) -> int:
        assumed = LOCAL_DISTANCE if node_id == self.id else REMOTE_DISTANCE
        return self.distances.get(node_id, assumed)


class Topology(Record, frozen=True, omit_defaults=False, dict=True):
    """Online CPUs only. Each is in one core, one socket and one node, and at most one L3 group."""

    online: CpuSet
    cores: tuple[CpuSet, ...]
    l3: tuple[CpuSet, ...]
    sockets: tuple[CpuSet, ...]
    numa_nodes: tuple[NumaNode, ...]
    isolated: CpuSet = NO_CPUS

    @staticmethod
    def from_sysfs(root: str | PathLike[str] = "/sys") -> "Topology":
        """Read the machine from the folder that stands for `/sys`."""
        from .sysfs import read_topology  # It builds a Topology, so it imports this module.

        return read_topology(root)

    def check(self) -> None:
        if not self.online:
            raise Invalid("the topology has no online CPU")
        if len(self._nodes) < len(self.numa_nodes):
            raise Invalid("two NUMA nodes of the topology have the same id")
        for level, groups in {
            "core": self.cores,
            "socket": self.sockets,
            "NUMA node": tuple(node.cpus for node in self.numa_nodes),
            "L3 group": (*self.l3, self.online - union(self.l3)),
        }.items():
            if union(groups) != self.online or sum(map(len, groups)) != len(self.online):
                raise Invalid(f"each online CPU, and no other, must be in exactly one {level}")

    def node(self, node_id: int) -> NumaNode:
        if node_id not in self._nodes:
            known = CpuSet(self._nodes)
            raise Invalid(f"there is no NUMA node {node_id}; this machine has {known}")
        return self._nodes[node_id]

    def nodes_of(self, cpus: CpuSet) -> tuple[int, ...]:
        """The ids of the NUMA nodes that hold any of these CPUs."""
        mask = cpus.mask
        return tuple([node_id for node_id, own in self._node_masks if own & mask])

    def cpus_on(self, node_ids: Iterable[int]) -> CpuSet:
        return union(self._nodes[node_id].cpus for node_id in node_ids if node_id in self._nodes)

    def cores_of(self, cpus: CpuSet) -> list[CpuSet]:
        """The cores that hold any of these CPUs."""
        cores = [self._core_of[cpu] for cpu in bits(cpus.mask & self.online.mask)]
        return list({core.mask: core for core in cores}.values())

    def siblings(self, cpus: CpuSet) -> CpuSet:
        """The other threads of these CPUs' cores."""
        return union(self.cores_of(cpus)) - cpus

    def same_socket(self, node_ids: Iterable[int]) -> tuple[int, ...]:
        """These nodes, and all that share a socket with one of them."""
        mask = self.cpus_on(node_ids).mask
        return self.nodes_of(union(socket for socket in self.sockets if socket.mask & mask))

    @cached_property
    def cpu_nodes(self) -> tuple[NumaNode, ...]:
        """The NUMA nodes that have CPUs, by id."""
        return tuple(node for _, node in sorted(self._nodes.items()) if node.cpus)

    @cached_property
    def memory_homes(self) -> Mapping[int, int]:
        """Where each node's memory comes from: itself, or if it has none the nearest that has."""
        stocked = [node for node in self.numa_nodes if node.memory != 0]

        def home(node: NumaNode) -> NumaNode:
            if node.memory != 0 or not stocked:
                return node
            return min(stocked, key=lambda to: (node.distance_to(to.id), not to.cpus, to.id))

        return FrozenDict({node.id: home(node).id for node in self.numa_nodes})

    @cached_property
    def caches(self) -> tuple[tuple[int, tuple[int, ...]], ...]:
        """Each L3 group's mask with its cores' masks. A socket stands in where there is no L3."""
        cached = union(self.l3)
        groups = [*self.l3, *(socket - cached for socket in self.sockets)]
        return tuple(
            (group.mask, tuple(core.mask & group.mask for core in self.cores_of(group)))
            for group in groups
            if group
        )

    @cached_property
    def largest_cache(self) -> int:
        """The most CPUs that share one L3 group."""
        return max(mask.bit_count() for mask, _ in self.caches)

    @cached_property
    def round_trips(self) -> Mapping[int, Mapping[int, int]]:
        """The distance from each node to each other, and back."""

        def trips(one: NumaNode) -> FrozenDict:
            return FrozenDict(
                {to.id: one.distance_to(to.id) + to.distance_to(one.id) for to in self.cpu_nodes}
            )

        return FrozenDict({one.id: trips(one) for one in self.cpu_nodes})

    @cached_property
    def core_masks(self) -> frozenset[int]:
        return frozenset(core.mask for core in self.cores)

    @cached_property
    def threads_per_core(self) -> int:
        """The size of the largest core."""
        return max(map(len, self.cores))

    @cached_property
    def _node_masks(self) -> list[tuple[int, int]]:
        return [(node.id, node.cpus.mask) for node in self.cpu_nodes]

    @cached_property
    def _nodes(self) -> dict[int, NumaNode]:
        return {node.id: node for node in self.numa_nodes}

    @cached_property
    def _core_of(self) -> dict[int, CpuSet]:
        return {cpu: core for core in self.cores for cpu in core}
