"""One visit to a node: from the cursor up to the head that it signs now, a batch at a time."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Semaphore
from typing import Annotated

from msgspec import Meta, Struct
from sqlalchemy import Connection

from ..audit.heads import Head
from ..store.errors import Damaged, LedgerError, Pruned
from ..store.filters import MAX_SEQ
from ..store.selectors import Name
from . import faults, parts, rota
from .batch import Batch, forked
from .database import Database, lock
from .faults import Fault
from .parts import Part
from .peer import Peer, TooMuch, Unreachable
from .sources import Source

BATCH_EVENTS = 10_000
MAX_HEAD_BYTES = 2**14
VISIT_SECONDS = 600
RELATIVES = 8  # How many of a node's latest parts a new log is compared with.

log = logging.getLogger(__name__)
_checking = Semaphore(3)  # Bounds the memory in use, and leaves connections for short work.


class _Named(Struct):
    node: Name


class _Hashed(Struct):
    hash: str


class _Page(Struct):
    events: Annotated[list[_Hashed], Meta(min_length=1, max_length=1)]


class _Fresh(Struct):
    """A part to begin: whose it is, and the parts that it may go on from."""

    node: str
    since: int
    relatives: list[Part]


class Visit:
    """No transaction is open while the node is waited for. `loss` is a restore's fault."""

    def __init__(
        self, database: Database, source: Source, peer: Peer, counted: Callable[[int], None]
    ) -> None:
        self._database, self._source, self._peer, self._counted = database, source, peer, counted
        self._size, self._ends = BATCH_EVENTS, time.monotonic() + VISIT_SECONDS
        self._head: Head | None = None
        self._part: Part | None = None
        self.loss: Fault | None = None

    def run(self) -> None:
        """Raises `Fault` once that is on record, or another `LedgerError` if it was cut short."""
        try:
            with suppress(Fault):  # A prune, a stop or a restore in mid-visit looks like one, once.
                return self._catch_up()
            self._catch_up()
        except LedgerError as error:
            if not isinstance(error, Fault) and error.code != Damaged.code:
                raise
            fault, part = Fault(str(error), error.code), self._part and self._part.id
            with self._database.transaction() as connection:
                faults.record(connection, self._source.name, fault, self._head, part)
            raise fault from None

    def _catch_up(self) -> None:
        head = self._ask_head()
        while time.monotonic() < self._ends:
            if (part := self._read_part(head)) and part.last > head.seq:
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
                return self._pull(head, part) if head.seq > part.last else self._renew(head, part)
            except Fault as fault:
                with self._database.transaction() as connection:
                    if not faults.is_accepted(connection, self._source.name, fault, head, part):
                        raise
        return self._pull(head, part, self._plan(head, part))

    def _check(self, head: Head, part: Part) -> None:
        if self._source.node not in (None, part.node):
            raise Fault(f"it gives the id of {part.node}'s log, {part.log_id}", "claimed")
        if head.fingerprint != part.key:
            raise Fault(f"it signs with {head.fingerprint}, not {part.key}", "key_changed")
        if head.seq < part.last:
            ends = f"it ends at event {head.seq}, but {part.last} was collected"
            raise Fault(f"{ends}: the log was rolled back", "rollback")
        if head.seq == part.last and head.hash != part.head.hash:
            raise forked(part)

    def _renew(self, head: Head, part: Part) -> bool:
        """There is no new event, but the head vouches for more time."""
        with self._database.transaction() as connection:
            if not self._hold(connection, head, part):
                return False
            if head.time > part.head.time:
                parts.sign(connection, part.id, head, self._source.name)
            rota.note_progress(connection, self._source.name, part.id, head.seq, done=True)
        return True

    def _plan(self, head: Head, part: Part | None) -> _Fresh:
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
        return _Fresh(node, shared + 1, relatives)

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

    def _pull(self, head: Head, part: Part | None, fresh: _Fresh | None = None) -> bool:
        """Add to a part or, if the node has pruned what comes next, begin one after the gap."""
        try:
            return self._fetch(head, part, fresh)
        except LedgerError as error:
            first = error.numbers.get("first", 0)
            if error.code != Pruned.code or not _since(part, fresh) < first <= head.seq + 1:
                raise
        fresh = fresh or _Fresh(part.node if part else "", first, [])
        return self._fetch(head, part, _Fresh(fresh.node, first, fresh.relatives))

    def _fetch(self, head: Head, part: Part | None, fresh: _Fresh | None) -> bool:
        since, batch = _since(part, fresh), None
        until = min(head.seq, since + self._size - 1)
        try:
            with self._peer.export(since, until) as body, _checking:
                return self._store(batch := Batch(body, head), head, part, fresh)
        except TooMuch:
            if until <= since:
                raise
            self._size = max(1, (until - since) // 16)
        except Fault:
            if not (batch and since <= batch.sound < until):
                raise
            self._size = batch.sound - since + 1  # What precedes the damage is still worth having.
        return False

    def _store(self, batch: Batch, head: Head, part: Part | None, fresh: _Fresh | None) -> bool:
        """One transaction checks the chain, and stores the events, their head and the cursor."""
        name, frame = self._source.name, batch.frame
        if done := frame.last == head.seq:
            self._check_name(frame.node)
        with self._database.transaction() as connection:
            if not self._hold(connection, head, part):
                return False
            if fresh:
                number = self._begin(connection, batch, head, fresh)
            elif part:
                batch.check_follows(part)
                number = part.id
            parts.add(connection, number, batch.events())
            parts.sign(connection, number, batch.closing(), name, frame)
            rota.note_progress(connection, name, number, head.seq, done)
        self._counted(frame.last - frame.first + 1)
        return done

    def _hold(self, connection: Connection, head: Head, part: Part | None) -> bool:
        """Lock the log, and say whether its cursor is still where it was."""
        lock(connection, head.log_id)
        now = parts.open_part(connection, head.log_id)
        return (now and (now.id, now.last)) == (part and (part.id, part.last))

    def _begin(self, connection: Connection, batch: Batch, head: Head, fresh: _Fresh) -> int:
        name, frame = self._source.name, batch.frame
        seq, hashes = frame.first - 1, partial(parts.hash_at, connection)
        parent = next((p for p in fresh.relatives if hashes(p, seq) == frame.previous), None)
        if seq and not parent:
            log.warning("%s: a gap: the events before %d were pruned on the node", name, seq + 1)
        if parent and parent.last > seq and parent.log_id != head.log_id:
            lost = f"events {seq + 1} to {parent.last} of log {parent.log_id}, which are kept here"
            self.loss = Fault(f"its log was restored or salvaged without {lost}", "restored")
            faults.record(connection, name, self.loss, head, parent.id)
        opening = batch.opening, batch.began, parent
        return parts.begin(connection, head, fresh.node, name, frame, *opening)


def _since(part: Part | None, fresh: _Fresh | None) -> int:
    return fresh.since if fresh else part.last + 1 if part else 1
