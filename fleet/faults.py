"""What a node did that an honest one does not. A fault is kept until someone accepts it."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from ..audit.heads import Head
from ..store.errors import LedgerError, NotFound
from ..store.records import to_json
from .parts import Part
from .tables import faults, sources, stored

# Once one of these is accepted, the log goes on in a new part.
BREAKS = ("fork", "rollback", "key_changed", "backdated", "claimed")


class Fault(LedgerError):
    """`code` is one of `BREAKS`, `damaged`, `wrong_node` or `restored`."""

    @property
    def told(self) -> str:
        return f"flagged, {self.code}: {self}"


def record(
    connection: Connection, source: str, fault: Fault, head: Head | None, part: int | None
) -> None:
    """The first sight of it is kept, with the signed head that shows it."""
    own = select(sources.c.part).where(sources.c.name == source).scalar_subquery()
    row = {
        "source": source,
        "code": fault.code,
        "log_id": head.log_id if head else "",
        "key": head.fingerprint if head else "",
    }
    same = [faults.c[name] == row[name] for name in ("source", "code", "log_id")]
    if connection.scalar(select(exists().where(*same, faults.c.accepted.is_(None)))):
        return  # An insert that conflicts would still use up an id.
    more = {"detail": stored(str(fault)), "found": func.now(), "head": head and to_json(head)}
    adding = insert(faults).values({**row, **more, "part": part if head else own})
    connection.execute(adding.on_conflict_do_nothing())


def is_accepted(connection: Connection, source: str, fault: Fault, head: Head, part: Part) -> bool:
    """An acceptance is for one part and key, and lapses once the source is sound again."""
    query = exists().where(
        faults.c.source == source,
        faults.c.code == fault.code,
        faults.c.key == head.fingerprint,
        faults.c.part == part.id,
        sources.c.name == source,
        faults.c.accepted > sources.c.caught_up,
    )
    return fault.code in BREAKS and bool(connection.scalar(select(query)))


def accept(connection: Connection, number: int) -> None:
    chosen = update(faults).where(faults.c.id == number, faults.c.accepted.is_(None))
    if not connection.execute(chosen.values(accepted=func.now())).rowcount:
        raise NotFound(f"no fault {number} is open; `numaledger fleet logs` lists those that are")


def unaccepted(connection: Connection) -> Sequence[Any]:
    shown = [column for column in faults.c if column.name not in ("head", "accepted")]
    query = select(*shown).where(faults.c.accepted.is_(None)).order_by(faults.c.id)
    return connection.execute(query).all()
