"""Visiting many nodes at once, each in a thread of its own, so that none waits for another."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from threading import Lock, Semaphore, Thread
from typing import Literal

from ..store.errors import LedgerError, NotFound
from . import faults, rota
from .database import Database, DatabaseFailed
from .faults import Fault
from .peer import Peer
from .sources import Source
from .visit import Visit

Outcome = Literal["current", "failed", "flagged"]
Lane = Literal["well", "failing"]
# Sources whose last visit failed have places of their own, so that they never take the others'.
PLACES: dict[Lane, int] = {"well": 192, "failing": 64}
CLAIMED_AT_ONCE = 64
TICK_SECONDS, LISTING_SECONDS = 1, 60

log = logging.getLogger(__name__)


class Collector:
    """`find` lists the sources. `timeout` is the seconds that a node has for an answer."""

    def __init__(
        self, database: Database, find: Callable[[], Sequence[Source]], timeout: float = 10
    ) -> None:
        self.database, self._find, self._timeout = database, find, timeout
        self.sources: dict[str, Source] = {}
        self.events = 0
        self.outcomes: Counter[Outcome] = Counter()
        self._counting = Lock()
        self._visiting: dict[str, Lane] = {}
        self._complaints: dict[str, str] = {}

    def once(self) -> int:
        """Visit every source, whether it is due or not, and count those with an open fault."""
        self.database.migrate()
        self.sources = {source.name: source for source in self._find()}
        if not self.sources:
            raise NotFound("no node was found")
        with self.database.transaction() as connection:
            rota.enrol(connection, self.sources)
            rota.note_visit(connection, self.sources)
        places = Semaphore(most := sum(PLACES.values()))
        for source in self.sources.values():
            places.acquire()
            self._start(source, places.release)
        for _ in range(most):
            places.acquire()
        with self.database.transaction() as connection:
            return len(self.sources.keys() & faults.open_by_source(connection))

    def run(self, interval: float) -> None:
        """Visit each source once an interval, for ever. Outages are waited out."""
        Thread(target=self._keep_listing, daemon=True).start()
        enrolled, checked = None, 0.0
        while True:
            sources, more = self.sources, False
            try:
                if sources is not enrolled or time.monotonic() > checked + 5:
                    self.database.migrate()  # A newer collector may have changed the schema.
                    checked = time.monotonic()
                if sources is not enrolled:
                    with self.database.transaction() as connection:
                        rota.enrol(connection, sources)
                    enrolled = sources
                for lane in PLACES:
                    more |= self._take_turns(sources, lane, interval)
                self._tell("database")
            except DatabaseFailed as error:
                self._tell("database", str(error))
                enrolled = None
                time.sleep(1)
            time.sleep(min(interval / 4, TICK_SECONDS / 10 if more else TICK_SECONDS))

    def _keep_listing(self) -> None:
        while True:
            try:
                self.sources = {source.name: source for source in self._find()}
            except LedgerError as error:
                self._tell("discovery", f"{error}; going on with the nodes that are known")
                time.sleep(LISTING_SECONDS / 10)
            else:
                self._tell("discovery", "" if self.sources else "no node was found")
                time.sleep(LISTING_SECONDS)

    def _take_turns(self, sources: dict[str, Source], lane: Lane, interval: float) -> bool:
        """Start some visits that are due, and say whether there may be more."""
        visiting, failing = self._visiting.copy(), lane == "failing"
        room = min(CLAIMED_AT_ONCE, PLACES[lane] - [*visiting.values()].count(lane))
        if not room:
            return not failing
        with self.database.transaction() as connection:
            names = rota.claim(connection, sources.keys() - visiting, failing, room, interval)
        for name in names:
            self._visiting[name] = lane
            self._start(sources[name], partial(self._visiting.pop, name))
        return len(names) == room

    def _start(self, source: Source, then: Callable[[], object]) -> None:
        def visit() -> None:
            try:
                outcome = self._visit(source)
                with self._counting:
                    self.outcomes[outcome] += 1
            finally:
                then()

        Thread(target=visit, daemon=True).start()

    def _visit(self, source: Source) -> Outcome:
        outcome: Outcome = "failed"
        try:
            with closing(Peer(source, self._timeout)) as peer:
                visit = Visit(self.database, source, peer, self._count)
                visit.run()
        except Fault as fault:
            outcome, complaint = "flagged", fault.told
        except (LedgerError, OSError) as error:
            complaint = str(error)
        except Exception as error:  # Whatever one node causes, the others are still collected.
            complaint = f"{error!r:.400}"
        else:
            self._tell(source.name, visit.noted.told if visit.noted else "")
            return "flagged" if visit.noted else "current"
        self._tell(source.name, complaint)
        with suppress(DatabaseFailed), self.database.transaction() as connection:
            rota.note_failure(connection, source.name, complaint)
        return outcome

    def _count(self, events: int) -> None:
        with self._counting:
            self.events += events

    def _tell(self, subject: str, complaint: str = "") -> None:
        """Log a trouble when it starts, changes or ends."""
        if self._complaints.pop(subject, "") != complaint:
            level = logging.WARNING if complaint else logging.INFO
            log.log(level, "%s: %s", subject, complaint or "well again")
        if complaint:
            self._complaints[subject] = complaint
