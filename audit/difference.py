"""What changed between two moments."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice, takewhile

from msgspec import Struct

from ..store.cpuset import CpuSet
from ..store.decisions import Allocate
from ..store.errors import Invalid
from ..store.ledger import Ledger
from ..store.request import Qos
from ..store.selectors import Pod
from ..store.state import State

MAX_VISITORS = 1000


class Moment(Struct):
    seq: int
    time: datetime


class SetChange(Struct):
    before: CpuSet
    after: CpuSet


class PodChange(Struct):
    """A pod's CPUs at each moment, or null where it was not running."""

    pod: Pod
    qos: Qos
    before: CpuSet | None
    after: CpuSet | None


class Difference(Struct):
    """`pods` leaves out those that only followed their pool, whose change is in `sets`.

    `visitors` are the first 1,000 allocations that began and ended in between, and `complete`
    says whether those are all.
    """

    since: Moment
    until: Moment
    pods: Sequence[PodChange]
    sets: Mapping[str, SetChange]
    visitors: Sequence[Allocate]
    complete: bool


def difference(
    ledger: Ledger, since: int | datetime, until: int | datetime | None = None
) -> Difference:
    """A period that begins before the log does is told from the log's start."""
    early = since == 0 or (
        isinstance(since, datetime) and ledger.first == 1 and since < ledger.state_at(1).time
    )
    before = ledger.state_at(1 if early else since)
    after = ledger.state if until is None else ledger.state_at(until)
    if before.seq > after.seq:
        raise Invalid(f"since (seq {before.seq}) is later than until (seq {after.seq})")
    pods = [
        PodChange(held.pod, held.request.qos, _cpus(before, uid), _cpus(after, uid))
        for uid, held in {**before.allocations, **after.allocations}.items()
        if _grant(before, uid) != _grant(after, uid)
    ]
    old, new = _sets(before), _sets(after)
    sets = {name: SetChange(old[name], new[name]) for name in old if old[name] != new[name]}
    arrivals = ledger.events(kind="allocate", after=before.seq, until=after.time)
    gone = (
        event
        for event in takewhile(lambda event: event.seq <= after.seq, arrivals)
        if type(event) is Allocate and not _still_holds(after, event)
    )
    visitors = list(islice(gone, MAX_VISITORS + 1))
    return Difference(
        Moment(before.seq, before.time),
        Moment(after.seq, after.time),
        pods,
        sets,
        visitors[:MAX_VISITORS],
        complete=len(visitors) <= MAX_VISITORS,
    )


def _sets(state: State) -> dict[str, CpuSet]:
    names = ("reserved", "cordoned", "free", "shared", "reclaim")
    return {"online": state.topology.online, **{name: getattr(state, name) for name in names}}


def _grant(state: State, uid: str) -> object:
    held = state.allocations.get(uid)
    return held and (held.cpus, held.numa_nodes, held.request.cpus, held.withheld)


def _cpus(state: State, uid: str) -> CpuSet | None:
    return state.cpus_of(uid) if uid in state.allocations else None


def _still_holds(state: State, event: Allocate) -> bool:
    held = state.allocations.get(event.pod.uid)
    return held is not None and held.since == event.time
