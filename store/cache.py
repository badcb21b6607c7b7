"""Rows that only save time. A bad one reads as missing, and failing to save one harms nothing."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from sqlalchemy import Integer, LargeBinary, Table, bindparam, cast, func, insert, select
from xxhash import xxh3_64_intdigest

from .database import Database, Insert, sql
from .errors import Damaged, LedgerError


class Cache:
    """A table of bytes by seq, each with a checksum."""

    def __init__(self, database: Database, table: Table) -> None:
        self._database, self._table = database, table
        self._latest, self._range, _ = _statements(table)

    def latest(self, at_most: int) -> int:
        """The highest seq with a row, good or bad, or 0."""
        with suppress(Damaged):
            return int(self._database.read(self._latest, at_most)[0][0] or 0)
        return 0

    def read(self, first: int, last: int) -> dict[int, bytes]:
        with suppress(Damaged):
            found = self._database.read(self._range, first, last)
            return {seq: body for seq, check, body in found if _checksum(seq, body) == check}
        return {}

    def save(self, bodies: Mapping[int, bytes]) -> None:
        """Write rows, while holding the lock."""
        with suppress(LedgerError):
            self._database.write(rows(self._table, bodies))

    def repair(self, bodies: Mapping[int, bytes]) -> None:
        """Write rows as a reader, which never waits for the lock."""
        if bodies:
            with self._database.lock_if_free() as locked:
                if locked:
                    self.save(bodies)


def rows(table: Table, bodies: Mapping[int, bytes]) -> Insert:
    checksummed = [(seq, _checksum(seq, body), body) for seq, body in bodies.items()]
    return _statements(table)[2], checksummed


def _checksum(seq: int, body: bytes | None) -> int:
    return xxh3_64_intdigest(body or b"", seq) >> 1  # SQLite's integers are signed.


@cache
def _statements(table: Table) -> tuple[str, str, str]:
    seq, checksum, body = table.c
    in_range = seq.between(bindparam("first"), bindparam("last"))
    return (
        sql(select(func.max(seq)).where(seq <= bindparam("at_most"))),
        sql(select(seq, cast(checksum, Integer), cast(body, LargeBinary)).where(in_range)),
        sql(insert(table).prefix_with("OR REPLACE")),
    )
