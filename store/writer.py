"""The present state, and the commits that move it: catch up, decide, check, flush, remember."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from time import monotonic

from . import chain
from .calls import Call, Commit, Policy, Receipt, check_count, decisions_of
from .commit import settle
from .decisions import Event
from .errors import Pruned
from .grouping import Append, Grouping, Outcome
from .history import History
from .log import Log
from .replay import Replayer
from .state import State
from .times import aware

Clock = Callable[[], datetime]


class Writer:
    def __init__(self, log: Log, replayer: Replayer, history: History, clock: Clock) -> None:
        self._log, self._replayer, self._history, self.clock = log, replayer, history, clock
        self._grouping = Grouping(log.database.lock, log.database.timeout, self._append_all)
        self.latest: State | None = None

    def caught_up(self, locked: bool = False) -> State:
        known = self.latest  # Read first: it can then be behind the head, but never past it.
        head = self._log.head(locked)
        if known and head == known._accounts.seq:
            return known
        if known and head < known.seq:
            raise chain.damaged(head + 1, "is missing")
        try:
            if known:
                return self._publish(State(self._replayer.catch_up(known._accounts, head)))
            return self._loaded(head)
        except Pruned:  # Another process cut off the events that we were to start from.
            return self._loaded(self._log.head(locked))

    def append(self, call: Call, decisions: Sequence[Event]) -> Commit:
        if call.dry_run or call.idempotency_key or not self.latest:
            return self.decide(call, _given, decisions)
        check_count(decisions)
        if isinstance(outcome := self._grouping.submit(Append(call, decisions)), Exception):
            raise outcome
        return outcome

    def decide(self, call: Call, policy: Policy, arguments: Sequence[object]) -> Commit:
        """A policy runs in its caller's thread, and alone: it may be slow, or hang."""
        if call.dry_run:
            call.check_fresh(state := self.caught_up())
            decisions = decisions_of(policy, state, arguments)
            return Commit(*state.preview(decisions), decisions)
        if not self.latest:
            self.caught_up()  # The first load is slow, so it keeps no writer waiting.
        lock, timeout = self._log.database.lock, self._log.database.timeout
        return lock.holding(timeout, monotonic(), self._decide, call, policy, arguments)

    def _decide(self, call: Call, policy: Policy, arguments: Sequence[object]) -> Commit:
        if (key := call.idempotency_key) and (receipt := self._log.recall(call.actor, key)):
            call.check_same(receipt, policy, arguments)
            events = list(self._log.events(receipt.first_seq, receipt.last_seq))
            return Commit(events, State(self._replayer.at(receipt.last_seq)), events)
        call.check_fresh(state := self.caught_up(locked=True))
        rows: list[chain.Row] = []
        commit = self._draft(state, call, decisions_of(policy, state, arguments), rows)
        if rows:
            receipts = call.receipts(policy, arguments, rows[0][0], rows[-1][0])
            self._store(rows, commit.events, commit.state, receipts)
        return commit

    def _append_all(self, appends: list[Append]) -> list[Outcome]:
        """Each is judged on the state that those before it leave, and may fail by itself."""
        state = self.caught_up(locked=True)
        rows: list[chain.Row] = []
        events: list[Event] = []
        outcomes: list[Outcome] = []
        for append in appends:
            try:
                append.call.check_fresh(state)
                outcomes.append(commit := self._draft(state, append.call, append.decisions, rows))
                state = commit.state
                events += commit.events
            except Exception as error:
                outcomes.append(error)
        if rows:
            self._store(rows, events, state)
        return outcomes

    def _draft(
        self, state: State, call: Call, decisions: Sequence[Event], rows: list[chain.Row]
    ) -> Commit:
        """What a commit would be. Its `rows` are added to those that are to be stored."""
        accounts, now = state._accounts.copy(), self.clock()
        time = max(now if now.tzinfo is UTC else aware(now), accounts.time)
        if not (events := settle(accounts, decisions, time)):
            return Commit(events, state, decisions)
        rows += chain.seal(events, accounts.seq, accounts.head, time, call.actor)
        accounts.advance(events)
        return Commit(events, State(accounts), decisions)

    def _store(
        self,
        rows: list[chain.Row],
        events: Sequence[Event],
        state: State,
        receipts: Sequence[Receipt] = (),
    ) -> None:
        """Memory changes only once the rows are durable."""
        self._log.append(rows, receipts)
        self.latest = state
        self._history.summaries.committed(events)
        self._replayer.committed(rows[0][0] - 1, state._accounts)

    def _loaded(self, head: int) -> State:
        accounts = self._replayer.at(head)
        self._history.check_tail()
        return self._publish(State(accounts))

    def _publish(self, state: State) -> State:
        """A slow thread may put back an older state. The next read then catches up again."""
        self.latest = state
        return state


def _given(state: State, *decisions: Event) -> Iterable[Event]:
    return decisions
