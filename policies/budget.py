"""How many of each NUMA node's free CPUs other work needs, and how many that leaves idle."""

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

from ..store.allocation import Allocation
from ..store.decisions import Allocate
from ..store.packing import size, with_siblings
from ..store.state import State
from ..store.topology import Topology

MARGIN_CPUS = 4  # For the whole machine.
BURST = 1.25  # A pod may want this much more than it was last seen to use.


class Budget(NamedTuple):
    """How a node's free CPUs are divided."""

    free: int
    shared: int
    margin: int

    @property
    def idle(self) -> int:
        return self.free - self.shared - self.margin


class Load(NamedTuple):
    """The work that comes before best-effort pods.

    `free` and `owned` are masks. Shared pods need `bound` CPUs on certain nodes and `floating` on
    any, and the store lets their pool give up `spare`.
    """

    free: int
    owned: int
    bound: Mapping[int, int]
    floating: int
    spare: int


def divide(topology: Topology, load: Load) -> dict[int, Budget]:
    """Serve bound shared pods, then floating ones, then the margin, from each node's free CPUs."""
    nodes = {node.id: node.cpus.mask for node in topology.cpu_nodes}
    free = {node: size(load.free & cpus) for node, cpus in nodes.items()}
    left, floating = free.copy(), load.floating
    for node in load.bound.keys() & left.keys():
        floating += max(0, load.bound[node] - left[node])  # It still counts against the whole pool.
        left[node] = max(0, left[node] - load.bound[node])
    _take_evenly(left, floating)

    margins = dict.fromkeys(nodes, 0)
    for node, cpus in nodes.items():
        if floating or node in load.bound or load.owned & cpus:
            margins[node] = min(left[node], ceil(MARGIN_CPUS / len(nodes)))
            left[node] -= margins[node]

    _take_evenly(left, sum(left.values()) - load.spare)  # The shared pool is never empty.
    return {n: Budget(free[n], free[n] - margins[n] - left[n], margins[n]) for n in nodes}


def estimated_load(state: State, usage: Mapping[str, float]) -> Load:
    """Shared pods need the larger of what they requested and what their usage suggests."""
    requested: dict[int | None, float] = {}
    estimated: dict[int | None, float] = {}
    for uid, held in state.allocations.items():
        request = held.request
        if request.qos == "shared" or any(one.shared for one in request.containers or ()):
            cpus = request.shared_millicpus / 1000
            # A dedicated pod's usage and nodes say nothing of its shared containers.
            estimate = BURST * usage[uid] if uid in usage and not held.cpus else cpus
            scopes = held.numa_nodes if held.numa_nodes and not held.cpus else (None,)
            for scope in scopes:
                requested[scope] = requested.get(scope, 0) + cpus / len(scopes)
                estimated[scope] = estimated.get(scope, 0) + estimate / len(scopes)
    need = {scope: whole_cpus(max(requested[scope], estimated[scope])) for scope in requested}
    bound = {node: max(floor, need.get(node, 0)) for node, floor in _floors(state).items()}
    return Load(state.free.mask, state.owned.mask, bound, need.get(None, 0), state.spare())


def load_with(state: State, arrival: Allocate) -> Load:
    """What is requested once a pod arrives. It is read off the store's totals, which is quick."""
    request, taken, bound = arrival.request, arrival.cpus.mask, _floors(state)
    if request.withholds:
        taken = with_siblings(state.topology, taken)
    if request.qos == "shared":
        for node in arrival.numa_nodes:
            bound[node] = max(1, bound.get(node, 0) + int(request.cpus / len(arrival.numa_nodes)))
    pool, spare = _poolable(state), state.spare(arriving=request)
    floating = size(pool) - spare - sum(bound.values())
    if floating <= (0 if bound else 1):  # The floor is one CPU, even with no pod to need it.
        floating = _any_floats(state, arrival)
    owned = state.owned.mask | taken
    return Load(state.free.mask & ~taken, owned, bound, floating, spare - size(pool & taken))


def whole_cpus(amount: float) -> int:
    """Rounded up, past the noise of adding fractions, and at least one."""
    return max(1, ceil(round(amount, 6)))


def _any_floats(state: State, arrival: Allocate) -> bool:
    pods: list[Allocate | Allocation] = [arrival, *state.allocations.values()]
    for pod in pods:
        request = pod.request
        if request.qos == "shared" and not pod.numa_nodes:
            return True
        for container in request.containers or ():
            if container.shared:
                return True
    return False


def _poolable(state: State) -> int:
    return state.shared.mask | state.reclaim.mask & ~state.owned.mask


def _floors(state: State) -> dict[int, int]:
    """The CPUs that the store keeps for shared pods on each node that they are bound to."""
    spare, pool = state.spare_by_node(), _poolable(state)
    nodes = [node for node in state.topology.cpu_nodes if node.id in spare]
    return {node.id: size(pool & node.cpus.mask) - spare[node.id] for node in nodes}


def _take_evenly(left: dict[int, int], amount: int) -> None:
    """Take `amount` from what the nodes have left, as evenly as that allows, and no further."""
    if amount > 0:
        for index, node in enumerate(sorted(left, key=left.__getitem__)):
            share = min(left[node], amount // (len(left) - index))
            left[node] -= share
            amount -= share
