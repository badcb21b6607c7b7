"""The bodies that the API answers with. The OpenAPI document follows from these."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from ..kube.heartbeat import Heartbeat
from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import Event
from ..store.request import Qos, Request
from ..store.selectors import Pod
from ..store.state import State
from .enforcement import Actual, Enforcement


class PodAllocation(Struct):
    """A pod that is not dedicated shows its current pool as `cpus`. `actual` needs an agent."""

    pod: Pod
    qos: Qos
    request: Request
    since: datetime
    memory: Mapping[int, int]
    withheld: CpuSet
    held_for_init: CpuSet
    warnings: Sequence[str]
    # Those above follow from the allocation alone, and `AssignmentEncoder` counts on it.
    cpus: CpuSet
    numa_nodes: Sequence[int]
    containers: Mapping[str, CpuSet]
    lent: CpuSet
    degraded: Sequence[str]
    actual: Actual | None

    @staticmethod
    def of(state: State, uid: str, heartbeat: Heartbeat | None = None) -> "PodAllocation":
        held, cpus = state.allocations[uid], state.cpus_of(uid)
        request, containers = held.request, held.request.containers or ()
        return PodAllocation(
            pod=request.pod,
            qos=request.qos,
            cpus=held.cpus or cpus,
            numa_nodes=held.numa_nodes or state.topology.nodes_of(cpus),
            containers={one.name: state.cpus_of(uid, one.name) for one in containers},
            memory=held.memory,
            withheld=held.withheld,
            held_for_init=held.held_for_init if containers else NO_CPUS,
            lent=held.cpus & state.reclaim if request.lend else NO_CPUS,
            degraded=state.degradations(uid),
            warnings=request.unsupported + held.unmet,
            since=held.since,
            request=request,
            actual=Actual.of(state, uid, heartbeat),
        )


class NodeAssignment(Struct):
    """`memory_free` is the bytes that can still be bound, or null if the size is unknown."""

    id: int
    free: CpuSet
    shared: CpuSet
    reclaim: CpuSet
    headroom: int
    memory_free: int | None


class Assignment(Struct):
    """Who has what. `headroom` is the number of CPUs on offer to reclaimed pods."""

    node: str
    seq: int
    time: datetime
    reserved: CpuSet
    cordoned: CpuSet
    free: CpuSet
    shared: CpuSet
    reclaim: CpuSet
    headroom: int
    enforcement: Enforcement
    numa_nodes: Sequence[NodeAssignment]
    allocations: Sequence[PodAllocation]

    @staticmethod
    def of(state: State, heartbeat: Heartbeat | None = None) -> "Assignment":
        assignment = Assignment.without_pods(state, Enforcement.of(state, heartbeat))
        assignment.allocations = [PodAllocation.of(state, u, heartbeat) for u in state.allocations]
        return assignment

    @staticmethod
    def without_pods(state: State, enforcement: Enforcement) -> "Assignment":
        return Assignment(
            node=state.node,
            seq=state.seq,
            time=state.time,
            reserved=state.reserved,
            cordoned=state.cordoned,
            free=state.free,
            shared=state.shared,
            reclaim=state.reclaim,
            headroom=len(state.reclaim),
            enforcement=enforcement,
            numa_nodes=by_node(state),
            allocations=(),
        )


def by_node(state: State) -> list[NodeAssignment]:
    free, shared, reclaim = state.free, state.shared, state.reclaim
    return [
        NodeAssignment(
            id=node.id,
            free=free & node.cpus,
            shared=shared & node.cpus,
            reclaim=reclaim & node.cpus,
            headroom=len(reclaim & node.cpus),
            memory_free=state.memory_free(node.id),
        )
        for node in state.topology.numa_nodes
    ]


class Written(Struct):
    """The events of one commit, and the seq after it. A dry run's are not in the log."""

    seq: int
    dry_run: bool
    events: Sequence[Event]


class Rebalanced(Written):
    """The moved pods as they now are, and what the moves mean for them."""

    allocations: Sequence[PodAllocation]
    warnings: Sequence[str]


class Pools(Written):
    """The reclaim pools as they now are."""

    reclaim: CpuSet
    headroom: int
    numa_nodes: Sequence[NodeAssignment]


class EventPage(Struct):
    """`next` is the following page's `after`, or null on the last page."""

    events: Sequence[Event]
    next: int | None


class Health(Struct):
    status: str


class Problem(Struct):
    """An RFC 9457 problem. `code` is stable, and `numbers` holds the figures behind it."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    numbers: Mapping[str, Any]
