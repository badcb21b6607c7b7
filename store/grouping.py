"""Threads that append at once share one flush: the first in the queue commits for all of it."""

import threading
from collections.abc import Callable, Sequence
from copy import copy
from time import monotonic

from .calls import Call, Commit
from .decisions import Event
from .errors import LedgerError, StorageFailed
from .lock import WriteLock

Outcome = Commit | Exception


class Append:
    """One thread's call. While it leads, `followers` are those that it took out of the queue."""

    outcome: Outcome | None = None
    followers: Sequence["Append"] = ()

    def __init__(self, call: Call, decisions: Sequence[Event]) -> None:
        self.call, self.decisions = call, decisions


class Grouping:
    """`commit` is called with the lock held, and gives each append's outcome."""

    def __init__(
        self, lock: WriteLock, timeout: float, commit: Callable[[list[Append]], list[Outcome]]
    ) -> None:
        self._lock, self._timeout, self._commit = lock, timeout, commit
        self._queue: list[Append] = []
        self._changed = threading.Condition()  # A thread that finds no queue never needs it.

    def submit(self, append: Append) -> Outcome:
        since = monotonic()
        try:
            self._queue.append(append)
            if self._queue[:1] != [append]:
                self._wait(append)
            return append.outcome or self._lock.holding(self._timeout, since, self._lead, append)
        finally:
            try:
                self._leave(append)
            except BaseException:  # Ctrl-C came just then, and must not leave the queue stuck.
                self._leave(append)
                raise

    def _wait(self, append: Append) -> None:
        """Until this append is first in the queue, or another thread has found its outcome."""
        queue, changed = self._queue, self._changed
        with changed:
            if changed.wait_for(lambda: append.outcome or queue[:1] == [append], self._timeout):
                return
            if append in queue:
                queue.remove(append)
                raise self._lock.busy(self._timeout)
            changed.wait_for(lambda: append.outcome)  # It is being flushed.

    def _lead(self, leader: Append) -> Outcome:
        if len(self._queue) == 1:
            return self._commit([leader])[0]
        with self._changed:
            leader.followers = self._queue[1:]
            for follower in leader.followers:
                self._remove(follower)
        group = [leader, *leader.followers]
        try:
            outcomes = self._commit(group)
        except LedgerError as error:
            outcomes = [error, *(copy(error) for _ in leader.followers)]
        for append, outcome in zip(group, outcomes, strict=True):
            append.outcome = outcome
        return outcomes[0]

    def _leave(self, append: Append) -> None:
        self._remove(append)
        if append.followers or (self._queue and not append.outcome):  # One who was served is done.
            with self._changed:
                for follower in append.followers:
                    self._remove(follower)
                    follower.outcome = follower.outcome or StorageFailed(
                        "the thread that was writing this commit was interrupted; "
                        "it may or may not be there, so look"
                    )
                self._changed.notify_all()

    def _remove(self, append: Append) -> None:
        try:  # noqa: SIM105 (every append passes here, and `suppress` is slow)
            self._queue.remove(append)
        except ValueError:
            pass
