"""Which logs the database has, and how each of them stands."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, exists, func, or_, select, true

from ..store.errors import NotFound
from . import faults, rota, tables
from .tables import logs, original, parts, sources, stored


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

    def of_sources(self, name: Any = sources.c.name) -> ColumnElement[bool]:
        """Those that gave these parts, and the one that has the node's name."""
        if not (conditions := self.conditions()):
            return true()
        gave: ColumnElement[bool] = name.in_(select(parts.c.source).where(*conditions))
        if self.node is None or len(conditions) > 1:
            return gave
        return or_(gave, name == stored(self.node.encode(errors="replace").decode()))

    def of_faults(self) -> ColumnElement[bool]:
        """Those of these parts and what they go on from, and their sources' that have no part."""
        if not (conditions := self.conditions()):
            return true()
        fault = tables.faults.c
        of_a_part = and_(fault.part.is_not(None), fault.code != "claimed")
        ours = exists().where(*conditions, fault.part.in_([parts.c.id, parts.c.follows]))
        return or_(of_a_part & ours, ~of_a_part & self.of_sources(fault.source))

    def __str__(self) -> str:
        given = [f"{name} {value!r}" for name, value in self._asdict().items() if value is not None]
        return " and ".join(given) or "all nodes"

    def unknown(self) -> NotFound:
        of = f" of {self}" if self.conditions() else ""
        return NotFound(f"nothing was collected{of}; `numaledger fleet logs` lists what was")


def overview(connection: Connection, scope: Scope) -> dict[str, list[dict[str, Any]]]:
    """The `logs`, their `faults` and those `accepted`, and the sources that are `failing`."""
    query = select(logs).where(*scope.conditions(logs)).order_by(logs.c.node, logs.c.part)
    recorded = _readable(faults.listed(connection, scope.of_faults()))
    flagged = [fault for fault in recorded if not fault["accepted"]]
    explained = {fault["source"] for fault in flagged}
    lately = sources.c.due > func.now() - timedelta(days=1)  # Most nodes' last visit fails.
    troubled = select(sources.c.name.label("source"), sources.c.error, rota.OWING.label("awaited"))
    troubled = troubled.where(
        rota.OWING | (sources.c.error.is_not(None) & sources.c.part.is_not(None) & lately),
        scope.of_sources(),
    )
    failing = _readable(connection.execute(troubled.order_by(sources.c.name)))
    found = {
        "logs": _readable(connection.execute(query)),
        "faults": flagged,
        "accepted": [fault for fault in recorded if fault["accepted"]],
        "failing": [one for one in failing if one["source"] not in explained],
    }
    if scope.conditions() and not any(found.values()):
        raise scope.unknown()
    return found


def _readable(rows: Iterable[Any]) -> list[dict[str, Any]]:
    escaped = "node", "detail", "error", "accepted_by"
    return [
        {
            key: original(value) if value and key in escaped else value
            for key, value in row._asdict().items()
        }
        for row in rows
    ]
