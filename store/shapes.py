"""Made-up machines for demos, simulations and tests."""

from functools import partial
from itertools import product

from .cpuset import CpuSet
from .topology import LOCAL_DISTANCE, NumaNode, Topology

GIB = 2**30
SAME_SOCKET_DISTANCE, OTHER_SOCKET_DISTANCE = 12, 32


def grid(
    sockets: int = 1,
    nodes_per_socket: int = 1,
    l3_per_node: int = 1,
    cores_per_l3: int = 4,
    threads: int = 2,
    memory: int | None = 64 * GIB,
) -> Topology:
    """An even machine, numbered as Linux does on x86: every first thread, then every second."""
    cores_per_node = l3_per_node * cores_per_l3
    nodes = sockets * nodes_per_socket
    cores = nodes * cores_per_node

    def groups(size: int) -> tuple[CpuSet, ...]:
        return tuple(
            CpuSet(first + core + n * cores for core, n in product(range(size), range(threads)))
            for first in range(0, cores, size)
        )

    def distance(one: int, other: int) -> int:
        if one == other:
            return LOCAL_DISTANCE
        together = one // nodes_per_socket == other // nodes_per_socket
        return SAME_SOCKET_DISTANCE if together else OTHER_SOCKET_DISTANCE

    return Topology(
        online=CpuSet(range(cores * threads)),
        cores=groups(1),
        l3=groups(cores_per_l3),
        sockets=groups(cores_per_node * nodes_per_socket),
        numa_nodes=tuple(
            NumaNode(node, cpus, memory, {other: distance(node, other) for other in range(nodes)})
            for node, cpus in enumerate(groups(cores_per_node))
        ),
    )


# Named for their sockets and CPUs.
SHAPES = {
    "1s-8": partial(grid),
    "2s-16": partial(grid, sockets=2),
    "2s-32": partial(grid, sockets=2, l3_per_node=2),
    "2s-96": partial(grid, sockets=2, cores_per_l3=24),
    "2s-256": partial(grid, sockets=2, nodes_per_socket=4, l3_per_node=2, cores_per_l3=8),
    "2s-512": partial(grid, sockets=2, nodes_per_socket=4, l3_per_node=4, cores_per_l3=8),
}
