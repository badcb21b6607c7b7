"""How well a node is packed."""

from ..store.state import State


def largest_free(state: State) -> int:
    """The most free CPUs on any one NUMA node."""
    return max(len(state.free & node.cpus) for node in state.topology.cpu_nodes)


def fragmentation(state: State) -> float:
    """0 if the free CPUs are on as few nodes as could be, and towards 1 as they are scattered."""
    topology = state.topology
    grantable = topology.online - topology.isolated - state.reserved - state.cordoned
    possible = min(len(state.free), max(len(grantable & node.cpus) for node in topology.cpu_nodes))
    return 1 - largest_free(state) / possible if possible else 0.0
