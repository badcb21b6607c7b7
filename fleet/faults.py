"""What a node did that an honest one does not. A fault is kept until someone accepts it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, cast, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from ..audit.heads import Head
from ..store.errors import LedgerError, NotFound
from ..store.ledger import local_user
from ..store.records import to_json
from . import rota
from .parts import Part
from .tables import faults, parts, sources, stored

# Once one of these is accepted, the log goes on in a new part.
BREAKS = ("fork", "rollback", "key_changed", "backdated", "claimed")


class Fault(LedgerError):
    """`code` is one of `BREAKS`, `damaged`, `wrong_node`, `restored` or `clock`."""

    @property
    def told(self) -> str:
        return f"flagged, {self.code}: {self}"


def record(
    connection: Connection,
    source: str,
    fault: Fault,
    head: Head | None,
    part: int | None,
    since: datetime | None = None,
) -> None:
    """The first sight is kept, with the head that shows it. Its part was known up to `since`."""
    row = {"source": source, "code": fault.code, "log_id": head.log_id if head else ""}
    same = [*(faults.c[name] == value for name, value in row.items()), faults.c.accepted.is_(None)]
    if connection.scalar(select(exists().where(*same))):  # A conflict would use up an id.
        heard_since = exists().where(parts.c.id == faults.c.part, parts.c.signed >= faults.c.until)
        connection.execute(update(faults).where(*same, heard_since).values(until=func.now()))
        return
    shown = {"key": head.fingerprint, "head": to_json(head)} if head else {"key": ""}
    times = {"found": func.now(), "since": since, "until": func.now()}
    adding = insert(faults).values(detail=stored(str(fault)), part=part, **row, **shown, **times)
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
    if not connection.execute(chosen.values(_acceptance())).rowcount:
        raise NotFound(f"no fault {number} is open; `numaledger fleet logs` lists those that are")


def accept_silence(connection: Connection, source: str) -> None:
    """Stop waiting for a source that never gave a log, until it is visited again."""
    if not rota.give_up(connection, source.encode(errors="replace").decode()):
        raise NotFound(
            f"no source {source!r} is awaited; `numaledger fleet logs` lists those that are"
        )
    row = {"source": source, "code": "never_collected", "log_id": "", "key": ""}
    found = {"detail": "nothing was ever collected", "found": func.now(), "until": func.now()}
    connection.execute(insert(faults).values({**row, **found, **_acceptance()}))


def listed(connection: Connection, which: ColumnElement[bool]) -> Sequence[Any]:
    shown = [column for column in faults.c if column.name != "head"]
    return connection.execute(select(*shown).where(which).order_by(faults.c.id)).all()


def open_by_source(connection: Connection) -> Counter[str]:
    return Counter(connection.scalars(select(faults.c.source).where(faults.c.accepted.is_(None))))


def _acceptance() -> dict[str, object]:
    """PostgreSQL vouches for the role. The user's name is only what this machine says."""
    who = func.concat(cast(stored(f"{local_user()} as "), Text), func.session_user())
    return {"accepted": func.now(), "accepted_by": who}
