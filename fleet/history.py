"""Events across nodes, by the filters that one node has."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, and_, any_, literal, or_, select

from ..store import chain
from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import Allocate, Move, Refuse, Release, Resize
from ..store.errors import Invalid, NotFound
from ..store.filters import Filter
from ..store.records import conform
from ..store.selectors import Pod
from ..store.times import check_period
from .database import streamed
from .logs import Scope
from .tables import events, original, parts, stored


class Found(NamedTuple):
    node: str
    log_id: str
    part: int
    signed: datetime
    line: bytes


class Stay(Struct):
    """A pod on one node. `since` is null if its arrival is in a gap, and `until` if it never left.

    `cpus` are the last that it owned. The log is known up to the time `signed`.
    """

    node: str
    log_id: str
    pod: Pod
    status: Literal["running", "released", "refused"]
    since: datetime | None
    until: datetime | None
    cpus: CpuSet
    signed: datetime


def history(connection: Connection, scope: Scope, **filters: Any) -> Iterator[Found]:
    """In order of time, by each node's own clock. The filters are those of `Filter`."""
    chosen = conform(filters, Filter)
    order = [events.c.time, events.c.part, events.c.seq]
    query = (
        select(parts.c.node, parts.c.log_id, parts.c.id, parts.c.signed, events.c.body)
        .join_from(events, parts, events.c.part == parts.c.id)
        .where(*_conditions(chosen))
    )
    if chosen.after is not None:
        _check_one_sequence(connection, scope)
    if narrowing := scope.conditions():  # As numbers, they tell the planner how few there are.
        if not (numbers := connection.scalars(select(parts.c.id).where(*narrowing)).all()):
            raise scope.unknown()
        query = query.where(events.c.part.in_(numbers))
        order = order[2:] if len(numbers) == 1 else order
    query = query.order_by(*(key.desc() if chosen.order == "desc" else key for key in order))
    rows = streamed(connection, query.limit(chosen.limit))
    return (Found(original(node), *rest) for node, *rest in rows)


def by_pod(connection: Connection, pod: str) -> dict[str, str]:
    """The filter for a UID, a `namespace/name`, or a name in any namespace."""
    conform({"pod": pod}, Filter)
    is_uid = select(select(events.c.seq).where(events.c.uid == stored(pod)).exists())
    return {"pod" if "/" in pod or connection.scalar(is_uid) else "name": pod}


def stays(connection: Connection, scope: Scope, pod: str) -> list[Stay]:
    """Where pods of this name or UID ran, or were refused, oldest first."""
    found: list[Stay] = []
    latest: dict[tuple[str, str], Stay] = {}
    for node, log_id, _, signed, line in history(connection, scope, **by_pod(connection, pod)):
        if not (event := chain.decode(line)).pod:
            continue
        uid, arrives = event.pod.uid, isinstance(event, Allocate | Refuse)
        # A pod outlasts a restore, which gives its node's log another id.
        stay = latest.get((log_id, uid)) or (None if arrives else latest.get((node, uid)))
        if not stay or (arrives and stay.status == "released"):
            stay = Stay(node, log_id, event.pod, "running", None, None, NO_CPUS, signed)
            found.append(stay)
            latest[node, uid] = latest[log_id, uid] = stay
            if isinstance(event, Refuse):
                stay.status, stay.since = "refused", event.time
        stay.log_id, stay.signed = log_id, signed
        if isinstance(event, Allocate):
            stay.status, stay.since = "running", event.time
        if isinstance(event, Release):
            stay.status, stay.until = "released", event.time
        if isinstance(event, Allocate | Move | Resize | Release):
            stay.cpus = event.cpus
    if not found:
        raise NotFound(f"no event that was collected names a pod {pod!r}", "unknown_pod")
    return found


def _check_one_sequence(connection: Connection, scope: Scope) -> None:
    query = select(parts.c.log_id, parts.c.first, parts.c.last).where(*scope.conditions())
    runs = connection.execute(query.order_by(parts.c.id)).all()
    if any(a.log_id != b.log_id or a.last >= b.first for a, b in pairwise(runs)):
        raise Invalid("--after counts within one log with one past; give --part, or use --since")


def _conditions(chosen: Filter) -> Iterator[ColumnElement[bool]]:
    check_period(chosen.since, chosen.until)
    for field in "namespace", "name", "actor":
        if (value := getattr(chosen, field)) is not None:
            yield events.c[field] == stored(value)
    if (pod := chosen.pod) is not None:  # Any of its slashes may end the namespace.
        cuts = [(pod[:at], pod[at + 1 :]) for at, char in enumerate(pod) if char == "/"]
        names = [and_(events.c.namespace == stored(a), events.c.name == stored(b)) for a, b in cuts]
        yield or_(events.c.uid == stored(pod), *names)
    if chosen.kinds:
        yield events.c.kind.in_(chosen.kinds)
    for number, column in (chosen.cpu, events.c.cpus), (chosen.numa, events.c.numa_nodes):
        if number is not None:
            yield literal(number) == any_(column)
    if chosen.since:
        yield events.c.time >= chosen.since
    if chosen.until:
        yield events.c.time <= chosen.until
    if (after := chosen.after) is not None:
        yield events.c.seq < after if chosen.order == "desc" else events.c.seq > after
