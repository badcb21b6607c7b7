"""The one way in: a node's log, and the state that it amounts to."""

import os
import pwd
import socket
import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from . import chain
from .accounts import Accounts
from .calls import Call, Commit, Policy
from .commit import settle
from .cpuset import NO_CPUS, CpuSet
from .database import Database
from .decisions import SETTINGS, Configure, Event
from .errors import Invalid, NotFound
from .filters import Filter
from .history import History
from .log import Log
from .records import conform
from .replay import Replayer
from .state import State
from .times import aware
from .topology import Topology
from .writer import Clock, Writer

TIMEOUT_SECONDS = 5.0
_now: Clock = partial(datetime.now, UTC)


class Ledger:
    """Made by `create` or `open`. Threads may share one; each process opens its own."""

    def __init__(self, database: Database, actor: str, clock: Clock) -> None:
        self.path, self._database = database.path, database
        self._log = Log(database)
        self._replayer, self._history = Replayer(self._log), History(self._log)
        self._writer = Writer(self._log, self._replayer, self._history, clock)
        self._usual = Call(actor)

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
        rows = chain.seal(settle(accounts, [first], time), 0, accounts.head, time, actor)
        return cls(Database.create(path, timeout, Log.insert(rows)), actor, clock)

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
    def actor(self) -> str:
        return self._usual.actor

    @property
    def clock(self) -> Clock:
        return self._writer.clock

    @property
    def state(self) -> State:
        """The node now, with every commit that any process has finished."""
        return self._writer.caught_up()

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
        if (latest := self._writer.latest) and latest.seq == seq:
            return latest
        return State(self._replayer.at(self._replayer.end_of_step(seq)))

    def seq_at(self, moment: int | datetime) -> int:
        if isinstance(moment, datetime):
            if seq := self._history.span(None, aware(moment))[1]:
                return seq
            start = next(self._log.events(1, 1)).time
            raise NotFound(
                f"the log starts at {start:%Y-%m-%dT%H:%M:%SZ}, after that time", "unknown_moment"
            )
        if type(moment) is not int:
            raise Invalid(f"{moment!r} is neither a seq nor a datetime")
        first, head = self.first, self._log.head()
        if not 1 <= moment <= head:
            self._history.check_tail()  # A log that is damaged may only seem to end there.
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
        return self._writer.append(self._call(options), decisions)

    def decide(self, policy: Policy, *arguments: object, **options: Any) -> Commit:
        """Commit `policy(state, *arguments)`, with no other write in between.

        A refusal is recorded, and then raised as `Refused`.
        """
        return self._writer.decide(self._call(options), policy, arguments).unless_refused()

    def configure(self, *, reason: str = "", **changes: Any) -> Commit:
        """Record the `SETTINGS` that differ from those in force, if any. Takes options too."""
        options = {name: changes.pop(name) for name in Call.__struct_fields__ if name in changes}
        return self.decide(_reconfigure, changes, reason, **options)

    def _call(self, options: Mapping[str, Any]) -> Call:
        return replace(self._usual, **options).checked() if options else self._usual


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
