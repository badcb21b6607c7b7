"""Views of the node and of its history."""

from datetime import datetime
from typing import Any

from flask import Response

from ..store import chain
from ..store.errors import Damaged
from ..store.records import to_json
from ..store.state import State
from ..store.topology import Topology
from .answers import Assignment, EventPage
from .openapi import answers
from .parsing import Blueprint
from .schemas import AtQuery, EventsQuery
from .web import answer, heartbeat, node, tagged

reads = Blueprint("reads", __name__, url_prefix="/v1", description="The node, now and before")


def _state_at(at: int | datetime | None) -> State:
    return node().ledger.state if at is None else node().ledger.state_at(at)


@reads.get("/topology")
@reads.query(AtQuery)
@answers(Topology, 200, 304)
def topology(at: int | datetime | None = None) -> Response:
    """The machine"""
    return tagged(_state_at(at), lambda state: state.topology)


@reads.get("/assignment")
@reads.query(AtQuery)
@answers(Assignment, 200, 304)
def assignment(at: int | datetime | None = None) -> Response:
    """Who has which CPUs"""
    state = _state_at(at)
    if at is not None:
        return tagged(state, Assignment.of)
    beat = heartbeat(state)
    return tagged(state, lambda state: node().assignment.encode(state, beat), beat)


@reads.get("/events")
@reads.query(EventsQuery)
@answers(EventPage)
def events(limit: int, **filters: Any) -> Response:
    """A page of history"""
    lines: list[bytes] = []
    try:
        lines.extend(node().ledger.lines(limit=limit + 1, **filters))
        more = len(lines) > limit
    except Damaged:  # What comes before it is served, and the next page names it.
        if not lines:
            raise
        more = True
    del lines[limit:]
    cursor = to_json(chain.decode(lines[-1]).seq if more else None)
    return answer(b'{"events":[%b],"next":%b}' % (b",".join(lines), cursor))
