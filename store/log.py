"""The events table: lines in, and checked lines out."""

import itertools
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from sqlalchemy import LargeBinary, bindparam, cast, func, insert, select

from . import chain
from .calls import Receipt
from .database import Database, Insert, sql
from .decisions import GENESIS, Event
from .errors import Damaged
from .filters import MAX_SEQ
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


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database

    def head(self, locked: bool = False) -> int:
        """The last seq. `locked` says that the caller holds the write lock."""
        read = self.database.read_locked if locked else self.database.read
        try:
            seq: int | None = read(_HEAD)[0][0]
        except Damaged:  # The last page is bad. End on a lost event, so that readers name it.
            return bisect_left(range(MAX_SEQ), True, lo=1, key=self._is_lost)
        if seq is None:
            raise chain.damaged(1, "is missing")
        return seq

    def lines(self, first: int, last: int) -> Iterator[bytes]:
        """Events `first` to `last` as stored, ending in `Damaged` at the first that is not."""
        if first > last:
            return iter(())
        chunks = (self._rows(n, min(last, n + CHUNK - 1)) for n in range(first, last + 1, CHUNK))
        return chain.checked(itertools.chain.from_iterable(chunks), first, self.hash_at(first - 1))

    def events(self, first: int, last: int) -> Iterator[Event]:
        return map(chain.decode, self.lines(first, last))

    def hash_at(self, seq: int) -> bytes:
        return self._row(seq)[chain.DIGITS] if seq else GENESIS.encode()

    def append(self, seq: int, lines: Sequence[bytes], receipt: Receipt | None = None) -> None:
        if receipt:
            self.database.write(self.insert(seq, lines), (_REMEMBER, [receipt]))
        else:
            self.database.write(self.insert(seq, lines))

    @staticmethod
    def insert(seq: int, lines: Sequence[bytes]) -> Insert:
        return _APPEND, list(enumerate(lines, seq))

    def recall(self, actor: str, key: str) -> Receipt | None:
        return next(map(Receipt._make, self.database.read(_RECALL, actor, key)), None)

    def _rows(self, first: int, last: int) -> Iterator[bytes]:
        try:
            rows = [body for (body,) in self.database.read(_RANGE, first, last)]
        except Damaged:
            rows = []
        if len(rows) == last - first + 1 and all(rows):
            return iter(rows)
        return map(self._row, range(first, last + 1))  # One by one, to name the bad one.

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
        if not rows or not rows[0][0]:
            raise chain.damaged(seq, "is missing")
        body: bytes = rows[0][0]
        return body
