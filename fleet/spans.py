"""Stored parts as exports: each with the parts that it goes on from, under its node's signature."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import Connection, select

from ..audit.exporting import framed
from ..audit.heads import Head
from ..store import chain
from ..store.decisions import GENESIS
from ..store.errors import Damaged, Invalid
from . import parts, tables
from .database import streamed
from .logs import Scope
from .parts import Part
from .tables import events


class Span(NamedTuple):
    """The most that one export can hold, up to the head of the last of these parts."""

    parts: Sequence[Part]

    @property
    def end(self) -> Part:
        return self.parts[-1]

    def __str__(self) -> str:
        events, end = f"events {self.parts[0].first} to {self.end.last}", self.end
        until = f"until {end.signed:%F %TZ}"
        return f"--part {end.id} (log {end.log_id} from {end.source}, {events}, {until})"


def spans(connection: Connection, scope: Scope) -> list[Span]:
    """Those that hold all of a scope's events, oldest first for each node."""
    query = parts.ALL.where(*scope.conditions()).order_by(tables.parts.c.node, tables.parts.c.id)
    if not (chosen := parts.read(connection.execute(query))):
        raise scope.unknown()
    found = [_span(connection, part) for part in chosen]
    pairs = (pair for span in found for pair in pairwise(span.parts))
    within = {earlier.id for earlier, later in pairs if earlier.last == later.first - 1}
    return [span for span in found if span.end.id not in within]


def only_span(connection: Connection, scope: Scope) -> Span:
    if len(found := spans(connection, scope)) > 1:
        choices = "; ".join(map(str, found[-10:]))
        cause = "the node was replaced, restored or pruned"
        if len({span.end.source for span in found}) > 1:
            cause = "several sources gave it, which may be different nodes with one name"
        raise Invalid(
            f"that history is in {len(found)} pieces, which no one signature covers: {cause}. "
            f"Choose one: {choices}",
            "ambiguous",
        )
    return found[0]


def export(connection: Connection, span: Span) -> Iterator[bytes]:
    """Chunks of the JSON Lines that the node would have given."""
    held = tables.parts.c
    name = connection.execute(select(held.signed_name).where(held.id == span.end.id)).scalar_one()
    opening = select(held.start, held.opening).where(held.id == span.parts[0].id)
    signed, state = connection.execute(opening).one()
    start = (parts.head_in(signed), state) if signed else None
    return framed(name.decode(), start, _checked(connection, span, start), span.end.head)


def _span(connection: Connection, part: Part) -> Span:
    """An export's two ends have one key, so it cannot open with a state that another signed."""
    line = [part]
    while earlier := line[0].follows:
        line[:0] = parts.read(connection.execute(parts.ALL.where(tables.parts.c.id == earlier)))
    while line[0].first > 1 and line[0].key != part.key:
        del line[0]
    return Span(line)


def _checked(
    connection: Connection, span: Span, start: tuple[Head, bytes] | None
) -> Iterator[bytes]:
    seq, previous = (start[0].seq, start[0].hash.encode()) if start else (0, GENESIS.encode())
    for part, last in zip(span.parts, [*(p.first - 1 for p in span.parts[1:]), None], strict=True):
        query = select(events.c.body).where(events.c.part == part.id).order_by(events.c.seq)
        for (line,) in streamed(connection, query.where(events.c.seq <= (last or part.last))):
            if not chain.follows(line, previous):
                raise _altered(seq + 1)
            seq, previous = seq + 1, line[chain.DIGITS]
            yield line
    if previous.decode() != span.end.head.hash:
        raise _altered(min(seq + 1, span.end.last))


def _altered(seq: int) -> Damaged:
    return Damaged(f"event {seq} was changed or removed in the database", numbers={"seq": seq})
