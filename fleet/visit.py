"""One visit to a node: from the cursor up to the head that it signs now, a batch at a time."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Semaphore
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from sqlalchemy import Connection, func, select

from ..audit.heads import Head
from ..store.errors import Damaged, LedgerError, Pruned
from ..store.filters import MAX_SEQ
from ..store.selectors import Name
from . import faults, parts, rota
from .batch import Batch, Slow, forked
from .database import Database, lock
from .faults import Fault
from .parts import Part
from .peer import Peer, TooMuch, Unreachable
from .sources import Source

BATCH_EVENTS = 10_000
MAX_HEAD_BYTES = 2**14
VISIT_SECONDS = 600
RELATIVES = 8  # How many of a node's latest parts a new log is compared with.

_NOW = select(func.now())

log = logging.getLogger(__name__)
# These bound the memory in use, and leave connections for short work.
_checking, _checking_slowly = Semaphore(3), Semaphore(1)


class _Named(Struct):
    node: Name


class _Hashed(Struct):
    hash: str


class _Page(Struct):
    events: Annotated[list[_Hashed], Meta(min_length=1, max_length=1)]


class _Beginning(NamedTuple):
    """A part to begin in place of any that is open, and the parts that it may go on from."""

    node: str
    since: int
    replaces: Part | None
    relatives: list[Part]


Target = Part | _Beginning  # Where the next events go.


class Visit:
    """No transaction is open while the node is waited for. A `noted` fault stops nothing."""

    def __init__(
        self, database: Database, source: Source, peer: Peer, counted: Callable[[int], None]
    ) -> None:
        self._database, self._source, self._peer, self._counted = database, source, peer, counted
        self._size, self._ends = BATCH_EVENTS, time.monotonic() + VISIT_SECONDS
        self._head: Head | None = None
        self._part: Part | None = None
        self._announced: tuple[int, int] | None = None  # A part, and a seq that it must reach.
        self._quick = True
        self.noted: Fault | None = None

    def run(self) -> None:
        """Raises `Fault` once that is on record, or another `LedgerError` if it was cut short."""
        try:
            with suppress(Fault):  # A prune, a stop or a restore in mid-visit looks like one, once.
                return self._catch_up()
            self._catch_up()
        except LedgerError as error:
            if self._announced:
                with self._database.transaction() as connection:
                    parts.announce(connection, *self._announced)
            if not isinstance(error, Fault) and error.code != Damaged.code:
                raise
            raise self._recorded(Fault(str(error), error.code)) from None

    def _recorded(self, fault: Fault) -> Fault:
        name = self._source.name
        with self._database.transaction() as connection:
            part = self._part if self._head else parts.last_from(connection, name)
            faults.record(
                connection,
                name,
                fault,
                self._head,
                part.id if part else None,
                part.signed if part else None,
            )
        return fault

    def _catch_up(self) -> None:
        head = self._ask_head()
        while time.monotonic() < self._ends:
            if (part := self._read_part(head)) and part.announced > head.seq:
                head = self._ask_head()  # Another collector may have got further meanwhile.
                if head.log_id != part.log_id:
                    continue
            if self._advance(head, part):
                return
        raise Unreachable(f"it is still behind after {VISIT_SECONDS} s")

    def _ask_head(self) -> Head:
        head = self._peer.get("/v1/head", Head, MAX_HEAD_BYTES)
        if not (head.is_genuine() and 0 < head.seq < MAX_SEQ):
            raise Fault("its head does not match its signature", "damaged")
        self._head = head
        return head

    def _read_part(self, head: Head) -> Part | None:
        with self._database.transaction() as connection:
            self._part = parts.open_part(connection, head.log_id)
        return self._part

    def _advance(self, head: Head, part: Part | None) -> bool:
        """Take one step, and say whether that reached the head."""
        if part:
            try:
                self._check(head, part)
                if head.seq == part.last:
                    return self._renew(head, part)
                self._announced = part.id, head.seq
                return self._pull(head, part)
            except Fault as fault:
                with self._database.transaction() as connection:
                    if not faults.is_accepted(connection, self._source.name, fault, head, part):
                        raise
        return self._pull(head, self._plan(head, part))

    def _check(self, head: Head, part: Part) -> None:
        source = self._source
        owner, visited = (part.node, source.node) if source.node else (part.source, source.url)
        if owner != visited:
            raise Fault(f"it gives the id of the log of {owner}, {part.log_id}", "claimed")
        if head.fingerprint != part.key:
            raise Fault(f"it signs with {head.fingerprint}, not {part.key}", "key_changed")
        if head.seq < part.announced:
            ends = f"it ends at event {head.seq}, but had signed {part.announced}"
            raise Fault(f"{ends}: the log was rolled back", "rollback")
        if head.seq == part.last and head.hash != part.head.hash:
            raise forked(part)

    def _renew(self, head: Head, part: Part) -> bool:
        """There is no new event, but the head vouches for more time."""
        with self._database.transaction() as connection:
            if not self._hold(connection, head, part):
                return False
            self._note(connection, part.id, head, part)
        return True

    def _plan(self, head: Head, part: Part | None) -> _Beginning:
        """A restored log has events that are here already, so it is taken from where they end."""
        named = self._peer.get("/v1/assignment", _Named).node
        self._check_name(named)
        node = self._source.node or (part.node if part else named)
        with self._database.transaction() as connection:
            relatives = parts.latest_of(connection, node, RELATIVES)
        if relatives and relatives[0].source != self._source.name and not self._source.node:
            name = self._source.name
            log.warning("%s calls itself %r, as %s did", name, node, relatives[0].source)
        shared = max((self._shared(head, relative) for relative in relatives), default=0)
        return _Beginning(node, shared + 1, part, relatives)

    def _check_name(self, named: str) -> None:
        if self._source.node not in (None, named):
            raise Fault(f"its log says that it is {named!r}", "wrong_node")

    def _shared(self, head: Head, part: Part) -> int:
        """The last seq of a part that the node does not contradict, or 0."""
        seqs, differs = (
            range(part.first, min(part.last, head.seq) + 1),
            partial(self._differs, part),
        )
        if not seqs or differs(seqs[0]):
            return 0
        return seqs[bisect_left(seqs, True, 1, key=differs) - 1]

    def _differs(self, part: Part, seq: int) -> bool:
        try:
            [event] = self._peer.get("/v1/events", _Page, after=seq - 1, limit=1).events
        except LedgerError as error:
            if error.code == Pruned.code:
                return False
            raise
        with self._database.transaction() as connection:
            return event.hash != parts.hash_at(connection, part, seq)

    def _pull(self, head: Head, target: Target) -> bool:
        """Fetch for the target or, if the node has pruned what comes next, begin after the gap."""
        try:
            return self._fetch(head, target)
        except LedgerError as error:
            first = error.numbers.get("first", 0)
            if error.code != Pruned.code or not _since(target) < first <= head.seq + 1:
                raise
        if isinstance(target, Part):
            return self._fetch(head, _Beginning(target.node, first, target, []))
        return self._fetch(head, target._replace(since=first))

    def _fetch(self, head: Head, target: Target) -> bool:
        since, batch = _since(target), None
        until = min(head.seq, since + self._size - 1)
        turn = _checking if self._quick else _checking_slowly
        try:
            with self._peer.export(since, until) as body, turn:
                return self._store(batch := Batch(body, head, self._quick), head, target)
        except Slow:
            self._quick = False
        except TooMuch:
            if until <= since:
                raise
            self._size = max(1, (until - since) // 16)
        except Fault:
            if not (batch and since <= batch.sound < until):
                raise
            self._size = batch.sound - since + 1  # What precedes the damage is still worth having.
        return False

    def _store(self, batch: Batch, head: Head, target: Target) -> bool:
        """One transaction checks the chain, and stores the events, their head and the cursor."""
        frame, before = batch.frame, target if isinstance(target, Part) else target.replaces
        if done := frame.last == head.seq:
            self._check_name(frame.node)
        with self._database.transaction() as connection:
            if not self._hold(connection, head, before):
                return False
            if isinstance(target, Part):
                batch.check_follows(target)
                number = target.id
            else:
                number = self._begin(connection, batch, head, target)
            parts.add(connection, number, batch.events())
            self._note(connection, number, head, before, batch)
        self._counted(frame.last - frame.first + 1)
        return done

    def _note(
        self,
        connection: Connection,
        number: int,
        head: Head,
        before: Part | None,
        batch: Batch | None = None,
    ) -> None:
        """Record how far a part is now known: to the end of a batch, or else to the head."""
        name, now = self._source.name, connection.execute(_NOW).scalar_one()
        if parts.is_early(head, now):
            times = f"it signed at {head.time:%FT%TZ}, when the database had {now:%FT%TZ}"
            self.noted = Fault(f"its clock is ahead: {times}", "clock")
            faults.record(
                connection, name, self.noted, head, number, before.signed if before else None
            )
        reached, frame = (batch.closing(), batch.frame) if batch else (head, None)
        if before and not batch and head.time < before.signed:
            reached = before.head  # A clock that steps back takes nothing away.
        parts.sign(connection, number, reached, now, name, head.seq, frame)
        former = rota.note_progress(connection, name, number, done=reached.seq == head.seq)
        if former and former != number:
            parts.end(connection, former, name, number)

    def _hold(self, connection: Connection, head: Head, part: Part | None) -> bool:
        """Lock the log, and say whether its cursor is still where it was."""
        lock(connection, head.log_id)
        now = parts.open_part(connection, head.log_id)
        return (now and (now.id, now.last)) == (part and (part.id, part.last))

    def _begin(self, connection: Connection, batch: Batch, head: Head, fresh: _Beginning) -> int:
        name, frame = self._source.name, batch.frame
        seq, hashes = frame.first - 1, partial(parts.hash_at, connection)
        parent = next((p for p in fresh.relatives if hashes(p, seq) == frame.previous), None)
        if seq and not parent:
            log.warning("%s: a gap: the events before %d were pruned on the node", name, seq + 1)
        if parent and parent.last > seq and parent.log_id != head.log_id:
            lost = f"events {seq + 1} to {parent.last} of log {parent.log_id}, which are kept here"
            self.noted = Fault(f"its log was restored or salvaged without {lost}", "restored")
            faults.record(connection, name, self.noted, head, parent.id, parent.signed)
        opening = batch.opening, batch.began, parent
        return parts.begin(connection, head, fresh.node, name, frame, *opening)


def _since(target: Target) -> int:
    return target.last + 1 if isinstance(target, Part) else target.since
