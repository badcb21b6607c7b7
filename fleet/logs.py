"""Which logs the database has, and how each of them stands."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, or_, select

from ..store.errors import NotFound
from . import faults, rota
from .tables import logs, parts, stored


class Scope(NamedTuple):
    """Which parts: all of them, unless a node's name, a log's id or a part's number is given."""

    node: str | None = None
    log: str | None = None
    part: int | None = None

    def conditions(self, table: Any = parts) -> list[ColumnElement[bool]]:
        number = table.c.id if table is parts else table.c.part
        texts = (table.c.node, self.node), (table.c.log_id, self.log)
        given = [
            column == stored(text.encode(errors="replace").decode())
            for column, text in texts
            if text is not None
        ]
        return given if self.part is None else [*given, number == self.part]

    def unknown(self) -> NotFound:
        given = [f"{name} {value!r}" for name, value in self._asdict().items() if value is not None]
        of = f" of {' and '.join(given)}" if given else ""
        return NotFound(f"nothing was collected{of}; `numaledger fleet logs` lists what was")


def overview(connection: Connection, scope: Scope) -> dict[str, list[dict[str, Any]]]:
    """The `logs`, their open `faults`, and the sources that are `failing` for another cause."""
    rows, everything = listed(connection, scope), not scope.conditions()
    names = {scope.node, *(row.source for row in rows)}
    numbers = {row.part for row in rows}
    flagged = [
        fault._asdict()
        for fault in faults.unaccepted(connection)
        if everything or fault.source in names or fault.part in numbers
    ]
    yesterday = datetime.now(UTC) - timedelta(days=1)  # Most nodes' last visit fails.
    failing = [
        {"source": source.name, "error": source.error}
        for source in rota.standing(connection)
        if source.error and not source.faults and source.due > yesterday
        if everything or source.name in names
    ]
    return {"logs": [row._asdict() for row in rows], "faults": flagged, "failing": failing}


def listed(connection: Connection, scope: Scope) -> Sequence[Any]:
    query = select(logs).where(*scope.conditions(logs)).order_by(logs.c.node, logs.c.part)
    return connection.execute(query).all()


def incomplete(connection: Connection, scope: Scope) -> int:
    """How many parts follow a gap or are flagged: an answer may lack events of theirs."""
    doubtful = or_(logs.c.gap, logs.c.state == "flagged")
    return connection.scalar(select(func.count()).where(doubtful, *scope.conditions(logs))) or 0
