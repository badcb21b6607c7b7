"""The stored logs. A part is an unbroken run of one log under one key, and only ever grows."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, case, func, insert, select, update

from ..audit.frame import Frame
from ..audit.heads import Head
from ..audit.verifying import CLOCK_SLACK
from ..store import chain
from ..store.cpuset import bits
from ..store.decisions import Event
from ..store.filters import touched
from ..store.records import to_json
from .tables import events, original, parts, sources, stored

_COPY = f"COPY {events.fullname} ({', '.join(events.c.keys())}) FROM STDIN"


class Part(NamedTuple):
    """Events `first` to `head.seq`, known up to `signed`. `key` was pinned at first sight."""

    id: int
    log_id: str
    node: str
    key: str
    source: str
    first: int
    follows: int | None
    began: datetime
    signed: datetime
    announced: int
    head: Head

    @property
    def last(self) -> int:
        return self.head.seq


ALL = select(*(parts.c[field] for field in Part._fields))
_OPEN = ALL.where(parts.c.log_id == bindparam("log_id"), parts.c.open)
_ONE = update(parts).where(parts.c.id == bindparam("part"))
_ANNOUNCE = _ONE.values(announced=func.greatest(parts.c.announced, bindparam("seq")))
_SIGN = _ANNOUNCE.values(failed=False, ended=None)


def read(rows: Iterable[Any]) -> list[Part]:
    """What `ALL` selected."""
    found = map(Part._make, rows)
    return [part._replace(node=original(part.node), head=head_in(part.head)) for part in found]


def head_in(column: Any) -> Head:
    return msgspec.json.decode(column, type=Head)


def open_part(connection: Connection, log_id: str) -> Part | None:
    """The part that this log's next events belong in."""
    return next(iter(read(connection.execute(_OPEN, {"log_id": log_id}))), None)


def last_from(connection: Connection, source: str) -> Part | None:
    own = select(sources.c.part).where(sources.c.name == source).scalar_subquery()
    return next(iter(read(connection.execute(ALL.where(parts.c.id == own)))), None)


def latest_of(connection: Connection, node: str, count: int) -> list[Part]:
    query = ALL.where(parts.c.node == stored(node)).order_by(parts.c.id.desc()).limit(count)
    return read(connection.execute(query))


def hash_at(connection: Connection, part: Part, seq: int) -> str | None:
    if seq == part.last:
        return part.head.hash
    query = select(events.c.body).where(events.c.part == part.id, events.c.seq == seq)
    body: bytes | None = connection.scalar(query)
    return body[chain.DIGITS].decode() if body else None


def begin(
    connection: Connection,
    head: Head,
    node: str,
    source: str,
    frame: Frame,
    opening: bytes | None,
    began: datetime,
    follows: Part | None,
) -> int:
    """Close any part of this head's log, and open the one that an export starts."""
    closing = update(parts).where(parts.c.log_id == head.log_id, parts.c.open)
    connection.execute(closing.values(open=False))
    row = {
        "log_id": head.log_id,
        "node": stored(node),
        "key": head.fingerprint,
        "first": frame.first,
        "began": began,
        "open": True,
        "follows": follows and follows.id,
        "start": frame.start and to_json(frame.start),
        "opening": opening,
        "announced": head.seq,
        "failed": False,
        **_signing(head, head.time, source, frame),
    }
    part: int = connection.execute(insert(parts).values(row).returning(parts.c.id)).scalar_one()
    return part


def add(connection: Connection, part: int, batch: Iterable[tuple[Event, bytes]]) -> None:
    """PostgreSQL indexes the first of them while the last are still being checked."""
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(_COPY) as copy:
        for event, line in batch:
            pod, (cpus, nodes) = event.pod, touched(event)
            who = (stored(pod.namespace), stored(pod.name), stored(pod.uid)) if pod else _NOBODY
            what = part, event.seq, event.time, event.kind, stored(event.actor)
            copy.write_row((*what, *who, _cpu_array(cpus), _node_array(tuple(nodes)), line))


def sign(
    connection: Connection,
    part: int,
    head: Head,
    now: datetime,
    source: str,
    announced: int,
    frame: Frame | None = None,
) -> None:
    """Move the cursor to a head, which comes with the `frame` of any events that led to it."""
    signed = now if is_early(head, now) else head.time
    row = _signing(head, signed, source, frame)
    connection.execute(_SIGN, {"part": part, "seq": announced, **row})


def is_early(head: Head, now: datetime) -> bool:
    """Whether a head would vouch for time that has not passed."""
    return head.time > now + CLOCK_SLACK


def announce(connection: Connection, part: int, seq: int) -> None:
    connection.execute(_ANNOUNCE, {"part": part, "seq": seq})


def end(connection: Connection, part: int, source: str, successor: int) -> None:
    """A source has gone on to another part: when that began, if that can be so, or else by now."""
    other = parts.alias()
    began = select(other.c.began).where(other.c.id == successor).scalar_subquery()
    ended = case((began.between(parts.c.signed, func.now()), began), else_=func.now())
    connection.execute(_ONE.where(parts.c.source == source).values(ended=ended), {"part": part})


def _signing(head: Head, signed: datetime, source: str, frame: Frame | None) -> dict[str, object]:
    row = {"last": head.seq, "signed": signed, "head": to_json(head), "source": source}
    return {**row, "signed_name": frame.node.encode()} if frame else row


_NOBODY = None, None, None


@lru_cache(maxsize=1024)
def _cpu_array(mask: int) -> str:
    return f"{{{','.join(map(str, bits(mask)))}}}"


def _node_array(nodes: tuple[int, ...]) -> str:
    return f"{{{nodes[0]}}}" if len(nodes) == 1 else _cpu_array(sum(1 << n for n in {*nodes}))
