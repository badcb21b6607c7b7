"""The one way in: a node's log, and the state that it amounts to."""

import os
import pwd
import socket
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from . import chain
from .accounts import Accounts
from .calls import Call, Commit, Policy, decisions_of
from .commit import settle
from .cpuset import NO_CPUS, CpuSet
from .database import Database
from .decisions import SETTINGS, Configure, Event
from .errors import Invalid, NotFound, Pruned
from .filters import Filter
from .history import History
from .log import Log
from .records import conform
from .replay import Replayer
from .state import State
from .times import aware
from .topology import Topology

Clock = Callable[[], datetime]
TIMEOUT_SECONDS = 5.0
_now: Clock = partial(datetime.now, UTC)


class Ledger:
    """Made by `create` or `open`. Threads may share one; each process opens its own."""

    def __init__(self, database: Database, actor: str, clock: Clock) -> None:
        self.path, self.actor, self.clock = database.path, actor, clock
        self._database = database
        self._log = Log(database)
        self._replayer, self._history = Replayer(self._log), History(self._log)
        self._latest: State | None = None
        self._publishing = threading.Lock()

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        topology: Topology,
        reserved: CpuSet = NO_CPUS,
        *,
        actor: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
        clock: Clock = _now,
        reason: str = "the ledger was created",
        **settings: Any,
    ) -> Self:
        """Start a log. `settings` are further fields of `Configure`, such as `node`."""
        first = Configure(topology, reserved, log_id=str(uuid.uuid4()), reason=reason)
        first = first.amended({"node": socket.gethostname(), **settings})
        accounts, time = Accounts.before(first), aware(clock())
        actor = Call(actor or local_user()).checked().actor
        lines = chain.seal(settle(accounts, [first], time), 0, accounts.head, time, actor)
        return cls(Database.create(path, timeout, Log.insert(1, lines)), actor, clock)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        actor: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
        clock: Clock = _now,
    ) -> Self:
        """Open a log, damaged or not. `timeout` is how long a write waits for other writers."""
        actor = Call(actor or local_user()).checked().actor
        return cls(Database.open(path, timeout), actor, clock)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def state(self) -> State:
        """The node now, with every commit that any process has finished."""
        return self._caught_up(locked=False)

    @property
    def seq(self) -> int:
        """The last event's number, which is known without replaying anything."""
        return self._log.head()

    @property
    def first(self) -> int:
        """The first event's number: 1, unless the log was pruned."""
        return self._log.floor() + 1

    def state_at(self, moment: int | datetime) -> State:
        """The node just after a seq, or at a time."""
        seq = self.seq_at(moment)
        if (latest := self._latest) and latest.seq == seq:
            return latest
        return State(self._replayer.at(self._replayer.end_of_step(seq)))

    def seq_at(self, moment: int | datetime) -> int:
        if isinstance(moment, datetime):
            if seq := self._history.span(None, aware(moment))[1]:
                return seq
            start = next(self._log.events(1, 1)).time
            raise NotFound(f"the log starts at {start}, after {moment}", "unknown_moment")
        if type(moment) is not int:
            raise Invalid(f"{moment!r} is neither a seq nor a datetime")
        first, head = self.first, self._log.head()
        if not 1 <= moment <= head:
            absent = f"there is no seq {moment}: the log runs {first} to {head}"
            raise NotFound(absent, "unknown_moment")
        if moment < first - 1:
            raise self._log.pruned(f"event {moment}")
        return moment

    def replay(self) -> State:
        """The node now, from the first event, checking every hash and using no snapshot."""
        accounts = self._replayer.from_start(self._log.head())
        self._history.check_tail()
        return State(accounts)

    def events(self, **filters: Any) -> Iterator[Event]:
        """The events so far that pass these filters: see `Filter`."""
        return map(chain.decode, self.lines(**filters))

    def lines(self, **filters: Any) -> Iterator[bytes]:
        """`events`, as the JSON that is stored."""
        return self._history.lines(conform(filters, Filter))

    def append(self, *decisions: Event, **options: Any) -> Commit:
        """Commit all of these decisions or none. `options` are the fields of `Call`."""
        return self._commit(Call(**{"actor": self.actor, **options}), _given, decisions)

    def decide(self, policy: Policy, *arguments: object, **options: Any) -> Commit:
        """Commit `policy(state, *arguments)`, with no other write in between.

        A refusal is recorded, and then raised as `Refused`.
        """
        call = Call(**{"actor": self.actor, **options})
        return self._commit(call, policy, arguments).unless_refused()

    def configure(self, *, reason: str = "", **changes: Any) -> Commit:
        """Record the `SETTINGS` that differ from those in force, if any. Takes options too."""
        options = {name: changes.pop(name) for name in Call.__struct_fields__ if name in changes}
        return self.decide(_reconfigure, changes, reason, **options)

    def _commit(self, call: Call, policy: Policy, arguments: tuple[object, ...]) -> Commit:
        call.checked()
        if call.dry_run:
            call.check_fresh(state := self.state)
            decisions = decisions_of(policy, state, arguments)
            return Commit(*state.preview(decisions), decisions)
        if not self._latest:
            self._caught_up(locked=False)  # The first load is slow, so it keeps no writer waiting.
        self._database.lock.acquire(self._database.timeout)
        try:
            key = call.idempotency_key
            if key and (receipt := self._log.recall(call.actor, key)):
                call.check_same(receipt, policy, arguments)
                events = list(self._log.events(receipt.first_seq, receipt.last_seq))
                return Commit(events, self.state_at(receipt.last_seq), events)
            return self._write(call, policy, arguments)
        finally:
            self._database.lock.release()

    def _write(self, call: Call, policy: Policy, arguments: tuple[object, ...]) -> Commit:
        """Catch up, decide, check and commit, and only then change memory."""
        call.check_fresh(state := self._caught_up(locked=True))
        decisions = decisions_of(policy, state, arguments)
        accounts = state._accounts.copy()
        seq, time = accounts.seq, max(aware(self.clock()), accounts.time)
        if events := settle(accounts, decisions, time):
            lines = chain.seal(events, seq, accounts.head, time, call.actor)
            accounts.advance(events)
            self._log.append(seq + 1, lines, call.receipt(policy, arguments, seq + 1, accounts.seq))
            state = self._publish(accounts)
            self._history.committed(events)
            self._replayer.committed(seq, accounts)
        return Commit(events, state, decisions)

    def _caught_up(self, locked: bool) -> State:
        known = self._latest  # Read first: it can then be behind the head, but never past it.
        head = self._log.head(locked)
        if known and head == known.seq:
            return known
        if known and head < known.seq:
            raise chain.damaged(head + 1, "is missing")
        try:
            if known:
                return self._publish(self._replayer.catch_up(known._accounts, head))
            return self._loaded(head)
        except Pruned:  # Another process cut off the events that we were to start from.
            return self._loaded(self._log.head(locked))

    def _loaded(self, head: int) -> State:
        accounts = self._replayer.at(head)
        self._history.check_tail()
        return self._publish(accounts)

    def _publish(self, accounts: Accounts) -> State:
        state = State(accounts)
        with self._publishing:
            if not self._latest or self._latest.seq < accounts.seq:
                self._latest = state
        return state


def _given(state: State, *decisions: Event) -> Iterable[Event]:
    return decisions


def _reconfigure(state: State, changes: Mapping[str, Any], reason: str) -> Configure | None:
    old, new = state.config, state.config.amended(changes)
    changed = [name for name in SETTINGS if getattr(new, name) != getattr(old, name)]
    return replace(new, reason=reason or f"{', '.join(changed)} changed") if changed else None


def local_user() -> str:
    """Who runs this process, as the operating system knows it: not from the environment."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid-{os.getuid()}"
