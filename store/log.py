"""The events table: lines in, and checked lines out."""

import itertools
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import Integer, LargeBinary, bindparam, cast, column, func, insert, select

from . import cache, chain, tables
from .accounts import Snapshot
from .calls import Receipt
from .database import Database, Insert, sql
from .decisions import GENESIS, Event
from .errors import Damaged, Pruned
from .filters import MAX_SEQ
from .records import decoder, to_json
from .tables import events, idempotency_keys

CHUNK = 1024  # Reads are short, so that the write-ahead log can be reused while an export runs.

_HEAD = sql(select(func.max(events.c.seq)))
_BODIES = select(cast(events.c.body, LargeBinary)).order_by(events.c.seq)
_ONE = sql(_BODIES.where(events.c.seq == bindparam("seq")))
_RANGE = sql(_BODIES.where(events.c.seq.between(bindparam("first"), bindparam("last"))))
_APPEND = sql(insert(events))
_REMEMBER = sql(insert(idempotency_keys))
_RECALL = sql(
    select(idempotency_keys).where(
        idempotency_keys.c.actor == bindparam("actor"), idempotency_keys.c.key == bindparam("key")
    )
)
_ROWID = column("rowid", Integer)
_RECEIPTS = sql(
    select(idempotency_keys).where(_ROWID.between(bindparam("first"), bindparam("last")))
)


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._bases = cache.Cache(database, tables.base)
        self._base: Snapshot | None = None

    def floor(self) -> int:
        """The last seq that was pruned, or 0."""
        return self._bases.latest(MAX_SEQ)

    def base(self) -> Snapshot | None:
        """The state at the floor, if any events were pruned."""
        if (floor := self.floor()) and not (self._base and self._base.seq == floor):
            if not (bodies := self._bases.read(floor, MAX_SEQ)):
                raise Damaged(
                    f"the state that this log was pruned to, at seq {floor}, is damaged; "
                    "restore a backup or an export",
                    numbers={"seq": floor},
                )
            self._base = decoder(Snapshot).decode(bodies[max(bodies)])
        return self._base

    @staticmethod
    def rebase(base: Snapshot | None) -> Insert:
        return cache.rows(tables.base, {base.seq: to_json(base)} if base else {})

    def pruned(self, what: str) -> Pruned:
        first = self.floor() + 1
        return Pruned(
            f"{what} was pruned: the log now starts at seq {first}, and its archives hold the rest",
            numbers={"first": first},
        )

    def head(self, locked: bool = False) -> int:
        """The last seq. `locked` says that the caller holds the write lock."""
        read = self.database.read_locked if locked else self.database.read
        try:
            seq: int | None = read(_HEAD)[0][0]
        except Damaged:  # The last page is bad. End on a lost event, so that readers name it.
            return bisect_left(range(MAX_SEQ), True, lo=self.floor() + 1, key=self._is_lost)
        if (seq is None or seq < 1) and not (seq := self.floor()):
            raise chain.damaged(1, "is missing")
        return seq

    def lines(self, first: int, last: int) -> Iterator[bytes]:
        """Events `first` to `last` as stored, ending in `Damaged` at the first that is not."""
        return itertools.chain.from_iterable(self.chunks(first, last))

    def chunks(self, first: int, last: int) -> Iterator[list[bytes]]:
        """`lines`, many at a time. A start that was pruned fails now, not when they are read."""
        return self._chunks(first, last, self.hash_at(first - 1)) if first <= last else iter(())

    def events(self, first: int, last: int) -> Iterator[Event]:
        return map(chain.decode, self.lines(first, last))

    def hash_at(self, seq: int) -> bytes:
        try:
            return self._row(seq)[chain.DIGITS] if seq else GENESIS.encode()
        except Pruned:
            if (base := self.base()) and base.seq == seq:
                return base.head.encode()
            raise self.pruned(f"event {seq + 1}") from None

    def append(self, rows: Sequence[chain.Row], receipts: Sequence[Receipt] = ()) -> None:
        if receipts:
            self.database.write((_APPEND, rows), (_REMEMBER, receipts))
        else:
            self.database.write((_APPEND, rows))

    @staticmethod
    def insert(rows: Sequence[chain.Row]) -> Insert:
        return _APPEND, rows

    def recall(self, actor: str, key: str) -> Receipt | None:
        return next(map(Receipt._make, self.database.read(_RECALL, actor, key)), None)

    def receipts(self) -> Iterator[Receipt]:
        for first in itertools.count(1, CHUNK):
            if not (rows := self.database.read(_RECEIPTS, first, first + CHUNK - 1)):
                return
            yield from map(Receipt._make, rows)

    def remember(self, receipts: Iterator[Receipt]) -> None:
        while batch := list(itertools.islice(receipts, CHUNK)):
            self.database.write((_REMEMBER, batch))

    def _chunks(self, seq: int, last: int, previous: bytes) -> Iterator[list[bytes]]:
        for first in range(seq, last + 1, CHUNK):
            for lines in self._rows(first, min(last, first + CHUNK - 1)):
                if (sound := chain.sound(lines, previous)) < len(lines):
                    yield lines[:sound]
                    raise chain.damaged(self._culprit(seq + sound), "does not match its hash")
                yield lines
                seq, previous = seq + sound, lines[-1][chain.DIGITS]

    def _culprit(self, seq: int) -> int:
        """A read that starts just after a damaged event finds its first one wrong."""
        if seq - 1 > self.floor() and not chain.follows(self._row(seq - 1), self.hash_at(seq - 2)):
            return seq - 1
        return seq

    def _rows(self, first: int, last: int) -> Iterable[list[bytes]]:
        try:
            rows = [body for (body,) in self.database.read(_RANGE, first, last)]
        except Damaged:
            rows = []
        if len(rows) == last - first + 1 and all(rows):
            return [rows]
        return ([self._row(seq)] for seq in range(first, last + 1))  # To name the bad one.

    def _is_lost(self, seq: int) -> bool:
        try:
            return not self._row(seq)
        except Damaged:
            return True

    def _row(self, seq: int) -> bytes:
        try:
            rows = self.database.read(_ONE, seq)
        except Damaged as error:
            raise chain.damaged(seq, f"cannot be read ({error})") from error
        if not rows and seq <= self.floor():
            raise self.pruned(f"event {seq}")
        if not rows or not rows[0][0]:
            raise chain.damaged(seq, "is missing")
        body: bytes = rows[0][0]
        return body
