"""Dropping the start of a log. `audit.retention` does it, once that start is in an archive."""

from collections.abc import Iterable
from contextlib import suppress

from sqlalchemy import Table, bindparam, delete, func, select

from . import tables
from .database import Insert, sql
from .errors import Damaged, Stale
from .index import TOPICS
from .ledger import Ledger
from .log import Log
from .state import State
from .summaries import TOPIC_STRIDE

EVENTS_PER_STEP = 4096  # Writers get a turn between steps.
_OLDEST = sql(select(func.min(tables.events.c.seq)))


def cut(ledger: Ledger, first: int, state: State) -> None:
    """Make `state` the start of a log that now starts at `first`, in one transaction."""
    with ledger._database.locked():
        if ledger.first != first:
            raise Stale(f"another prune moved the log's start to seq {ledger.first}; try again")
        ledger._database.write(
            _up_to(tables.base, state.seq), Log.rebase(state._accounts.snapshot())
        )


def sweep(ledger: Ledger) -> None:
    """Delete what lies before the cut. No new read looks there, so this can stop at any point."""
    database, floor = ledger._database, ledger.first - 1
    while (oldest := database.read(_OLDEST)[0][0]) and oldest <= floor:
        seq = min(floor, oldest + EVENTS_PER_STEP - 1)
        with database.locked():
            topics = range(0, TOPICS * TOPIC_STRIDE, TOPIC_STRIDE)
            for cached in (_up_to(tables.snapshots, seq), _up_to(tables.summaries, seq, topics)):
                with suppress(Damaged):  # A bad page of a cache must not keep the log growing.
                    database.write(cached)
            database.write(_up_to(tables.events, seq))


def _up_to(table: Table, seq: int, starts: Iterable[int] = (0,)) -> Insert:
    within = table.c.seq.between(bindparam("first"), bindparam("last"))
    return sql(delete(table).where(within)), [(start, start + seq) for start in starts]
