"""Who ran beside a pod."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from ..store.allocation import Allocation
from ..store.cpuset import CpuSet, union
from ..store.errors import NotFound
from ..store.ledger import Ledger
from ..store.request import Qos
from ..store.selectors import Pod
from ..store.state import State
from .story import events_of


class Neighbour(Struct):
    """`cpus` are those that it could run on at this level, and `since` is when it arrived."""

    pod: Pod
    qos: Qos
    cpus: CpuSet
    since: datetime


class Neighbours(Struct):
    """Each other pod is listed once, under the nearest level at which it meets this one.

    The levels go by `cpus`. Containers `on_the_pool` also run beside every shared pod.
    """

    seq: int
    time: datetime
    pod: Pod
    cpus: CpuSet
    on_the_pool: Sequence[str]
    cpu: Sequence[Neighbour]
    core: Sequence[Neighbour]
    l3: Sequence[Neighbour]
    numa: Sequence[Neighbour]


def neighbours(ledger: Ledger, name: str, at: int | datetime | None = None) -> Neighbours:
    state = ledger.state if at is None else ledger.state_at(at)
    held, topology = _running(ledger, state, name), state.topology
    cpus = state.cpus_of(held.pod.uid)
    zones = [cpus] + [
        union(group for group in groups if group & cpus)
        for groups in (topology.cores, topology.l3, [node.cpus for node in topology.numa_nodes])
    ]
    levels: list[list[Neighbour]] = [[] for _ in zones]
    for other in sorted(state.allocations.values(), key=lambda one: one.since, reverse=True):
        reach = _runs_on(state, other)
        for level, zone in zip(levels, zones, strict=True):
            if other is not held and reach & zone:
                level.append(Neighbour(other.pod, other.request.qos, reach & zone, other.since))
                break
    pooled = [one.name for one in held.request.containers or () if one.shared]
    return Neighbours(state.seq, state.time, held.pod, cpus, pooled, *levels)


def _runs_on(state: State, held: Allocation) -> CpuSet:
    """Every CPU that any container of a pod may run on."""
    uid, containers = held.pod.uid, held.request.containers or ()
    return state.cpus_of(uid) | union(state.cpus_of(uid, c.name) for c in containers if c.shared)


def _running(ledger: Ledger, state: State, name: str) -> Allocation:
    try:
        return state.allocation(name)
    except NotFound:
        last = events_of(ledger, name)[0]
    raise NotFound(
        f"{last.pod} was not running at seq {state.seq}; its latest event is the {last.kind} at "
        f"{last.time:%Y-%m-%dT%H:%M:%SZ} (seq {last.seq}), so ask about another time",
        "unknown_pod",
    )
