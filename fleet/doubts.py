"""What an answer may lack. Each doubt follows from stored facts, so none lapses with time."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, case, exists, func, or_, select

from . import faults, rota
from .logs import Scope
from .tables import original, parts, sources

QUIET = timedelta(minutes=10)  # As long as a log may go unheard between two good visits.

_other = parts.alias("other")
# A node is gone once the collectors have gone on without it, and not when they have all stopped.
_LATEST = select(func.least(func.max(sources.alias().c.due), func.now())).scalar_subquery()
_GONE = sources.c.due < _LATEST - QUIET
# When a part's node was last known to be there with it, or null if it may still be.
_ENDS = func.coalesce(parts.c.ended, case((~parts.c.open, parts.c.signed), (_GONE, sources.c.due)))
_VISITED = parts.join(sources, sources.c.name == parts.c.source)


class Doubt(Struct):
    """A time that the database cannot vouch for. A null `since` or `until` is no bound.

    `cause` is `gap`, `behind`, `failing`, `unheard`, `never_collected`, `fault` or `accepted`;
    or `branched`, where no event is missing, but some contradict others.
    """

    cause: str
    source: str
    part: int | None
    since: datetime | None
    until: datetime | None
    detail: str


def doubts(
    connection: Connection,
    scope: Scope,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[Doubt]:
    """All that bear on a scope and a period."""
    kinds = _of_faults, _of_sources, _of_starts, _of_ends
    return [
        doubt
        for kind in kinds
        for doubt in kind(connection, scope)
        if not (since and doubt.until and doubt.until < since)
        if not (until and doubt.since and doubt.since > until)
    ]


def ended(connection: Connection, scope: Scope) -> set[int]:
    """The parts to which nothing more is expected."""
    query = select(parts.c.id).select_from(_VISITED).where(_ENDS.is_not(None), *scope.conditions())
    return {*connection.scalars(query)}


def _of_faults(connection: Connection, scope: Scope) -> Iterator[Doubt]:
    for fault in faults.listed(connection, scope.of_faults()):
        part = None if fault.code == "claimed" else fault.part  # That log's own node is sound.
        name = f"{fault.source}: fault {fault.id}, {fault.code},"
        if not fault.accepted:
            detail = f"{name} is open: {original(fault.detail)}"
            yield Doubt("fault", fault.source, part, None, None, detail)
        elif part:
            until = max(fault.until, fault.since or fault.until)
            who = f"{original(fault.accepted_by)} at {_time(fault.accepted)}"
            detail = f"{name} was accepted by {who}, but {_between(fault.since, until)} is unknown"
            yield Doubt("accepted", fault.source, part, fault.since, until, detail)


def _of_sources(connection: Connection, scope: Scope) -> Iterator[Doubt]:
    query = select(sources.c.name, sources.c.caught_up, case((_GONE, sources.c.due)))
    for name, first, last in connection.execute(query.where(rota.OWING, scope.of_sources())):
        closing = f"if it is no node, run `numaledger fleet accept --source {name}`"
        detail = f"{name}: nothing was ever collected; {closing}"
        yield Doubt("never_collected", name, None, first, last and max(first, last), detail)


def _of_starts(connection: Connection, scope: Scope) -> Iterator[Doubt]:
    """Parts that do not simply go on from where another ends."""
    before = select(func.max(_other.c.signed)).where(
        _other.c.log_id == parts.c.log_id, _other.c.id < parts.c.id
    )
    gaps = select(*_named(), parts.c.first, parts.c.began, before.scalar_subquery().label("known"))
    for row in connection.execute(
        gaps.where(parts.c.first > 1, parts.c.follows.is_(None), *scope.conditions())
    ):
        pruned = f"events before {row.first} were pruned before they were collected"
        since = row.known and min(row.known, row.began)
        yield _doubt("gap", row, since, row.began, f"{pruned}; they are in the node's archive")
    branches = (
        select(*_named(), parts.c.first, parts.c.began, parts.c.follows, _other.c.signed)
        .join_from(parts, _other, _other.c.id == parts.c.follows)
        .where(_other.c.last >= parts.c.first, *scope.conditions())
    )
    for row in connection.execute(branches):
        differs = f"from event {row.first} on, it and part {row.follows} are two different pasts"
        yield _doubt("branched", row, row.began, row.signed, differs)


def _of_ends(connection: Connection, scope: Scope) -> Iterator[Doubt]:
    """Parts whose node may have done more after the last head."""
    behind = parts.c.announced > parts.c.last
    unheard = or_(parts.c.failed, parts.c.signed + QUIET < _ENDS)
    goes_on = exists().where(_other.c.follows == parts.c.id, _other.c.source == parts.c.source)
    is_last = parts.c.open & ~goes_on
    query = select(
        *(*_named(), parts.c.signed, parts.c.failed, _ENDS.label("ends")),
        (parts.c.announced - parts.c.last).label("lacking"),
    ).select_from(_VISITED)
    for row in connection.execute(query.where(or_(behind, unheard & is_last), *scope.conditions())):
        until = row.ends and max(row.ends, row.signed)
        if row.lacking > 0:
            cause, what = "behind", f"behind, by {row.lacking:,} of the events that it announced"
        elif row.failed:
            cause, what = "failing", "its last visit failed"
        else:
            cause, what = "unheard", f"unheard until its end at {_time(until)}"
        yield _doubt(cause, row, row.signed, until, f"{what}; known up to {_time(row.signed)}")


def _named() -> tuple[Any, ...]:
    return parts.c.id, parts.c.node, parts.c.source


def _doubt(cause: str, row: Any, since: datetime | None, until: datetime | None, why: str) -> Doubt:
    detail = f"{original(row.node)}, part {row.id}: {why}"
    return Doubt(cause, row.source, row.id, since, until, detail)


def _between(since: datetime | None, until: datetime) -> str:
    return f"{_time(since) if since else 'the time up'} to {_time(until)}"


def _time(time: datetime) -> str:
    return f"{time:%FT%TZ}"
