"""Whose turn it is. A source is due once an interval, and the first collector to ask gets it.

This only saves work: it is the cursor that keeps an event from being stored twice.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ARRAY, Connection, Text, any_, bindparam, case, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from .tables import faults, parts, sources, stored

_NAMES = bindparam("names", type_=ARRAY(Text))
_OURS = sources.c.name == any_(_NAMES)
_ONE = update(sources).where(sources.c.name == bindparam("source"))
# A visit that is getting on keeps its turn, for as long as it stores a batch every few seconds.
_GOING = _ONE.values(due=func.greatest(sources.c.due, func.now() + timedelta(seconds=5)))
_DONE = _ONE.values(caught_up=func.now(), error=None)
_BEFORE = sources.alias()
_FORMER = select(_BEFORE.c.part).where(_BEFORE.c.name == bindparam("source")).scalar_subquery()
# Nothing was ever collected from it, and nobody has accepted that since it was last asked.
OWING = sources.c.part.is_(None) & ~exists().where(
    faults.c.source == sources.c.name,
    faults.c.code == "never_collected",
    faults.c.accepted >= sources.c.due,
)


def enrol(connection: Connection, names: Collection[str]) -> None:
    rows = select(func.unnest(_NAMES), func.now(), func.now())
    adding = insert(sources).from_select(["name", "due", "caught_up"], rows)
    connection.execute(adding.on_conflict_do_nothing(), {"names": sorted(names)})


def claim(
    connection: Connection, names: Collection[str], failing: bool, most: int, interval: float
) -> Sequence[str]:
    """Some of these sources that are due, and whose last visit failed or did not."""
    due = (
        select(sources.c.name)
        .where(_OURS, sources.c.due <= func.now(), sources.c.error.is_not(None) == failing)
        .order_by(sources.c.due)
        .limit(most)
        .with_for_update(skip_locked=True)
        .cte()
    )
    taking = update(sources).where(sources.c.name == due.c.name)
    taking = taking.values(due=func.now() + timedelta(seconds=interval))
    return connection.scalars(taking.returning(sources.c.name), {"names": [*names]}).all()


def note_visit(connection: Connection, names: Collection[str]) -> None:
    """For visits that are made out of turn."""
    overdue = select(sources.c.name).where(_OURS, sources.c.due < func.now())
    chosen = sources.c.name.in_(overdue.with_for_update(skip_locked=True))
    connection.execute(update(sources).where(chosen).values(due=func.now()), {"names": [*names]})


def note_progress(connection: Connection, name: str, part: int, done: bool) -> int | None:
    """Returns the part that the source had before."""
    noting = (_DONE if done else _GOING).returning(_FORMER)
    former: int | None = connection.scalar(noting, {"source": name, "part": part})
    return former


def note_failure(connection: Connection, name: str, error: str) -> None:
    own = select(sources.c.part).where(sources.c.name == name).scalar_subquery()
    its_part = update(parts).where(parts.c.id == own, parts.c.source == name, ~parts.c.failed)
    connection.execute(its_part.values(failed=True))  # Parts are locked before sources.
    connection.execute(_ONE, {"source": name, "error": stored(error)})


def give_up(connection: Connection, name: str) -> bool:
    """Make now the last visit to a source that is `OWING`, and say whether it is one."""
    return bool(
        connection.execute(_ONE.where(OWING).values(due=func.now()), {"source": name}).rowcount
    )


def standing(connection: Connection, names: Collection[str]) -> Sequence[Any]:
    """How far behind each source is, by the database's clock: a node's own could hide it."""
    behind = parts.c.announced - parts.c.last
    query = select(
        sources.c.name,
        func.extract("epoch", func.now() - sources.c.caught_up).label("seconds"),
        case((behind > 0, behind), else_=0).label("events"),
    ).select_from(sources.outerjoin(parts, parts.c.id == sources.c.part))
    return connection.execute(query.where(_OURS), {"names": [*names]}).all()
