"""Threads that append at once share one flush: whichever is first commits for all who wait."""

import threading
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from time import monotonic

from .calls import Call, Commit
from .decisions import Event
from .errors import LedgerError, StorageFailed
from .lock import WriteLock

Append = tuple[Call, Sequence[Event]]
Outcome = Commit | LedgerError


@dataclass(eq=False)
class _Waiter:
    append: Append
    outcome: Outcome | None = None


class Grouping:
    """`commit` is called with the lock held, and gives each append's outcome."""

    def __init__(
        self, lock: WriteLock, timeout: float, commit: Callable[[list[Append]], list[Outcome]]
    ) -> None:
        self._lock, self._timeout, self._commit = lock, timeout, commit
        self._leading, self._changed = threading.Lock(), threading.Condition()
        self._waiting: list[_Waiter] = []

    def submit(self, append: Append) -> Outcome:
        since, followers = monotonic(), []
        if not self._leading.acquire(False) and (outcome := self._follow(_Waiter(append))):
            return outcome
        try:
            self._lock.acquire(self._timeout, since)
            try:
                if not self._waiting:
                    return self._commit([append])[0]
                with self._changed:
                    followers, self._waiting = self._waiting, []
                return self._lead(append, followers)
            finally:
                self._lock.release()
        finally:
            self._leading.release()
            if followers or self._waiting:
                with self._changed:
                    for waiter in followers:
                        waiter.outcome = waiter.outcome or StorageFailed(
                            "the thread that was writing this commit was interrupted; "
                            "it may or may not be there, so look"
                        )
                    self._changed.notify_all()

    def _lead(self, append: Append, followers: list[_Waiter]) -> Outcome:
        try:
            own, *outcomes = self._commit([append, *(waiter.append for waiter in followers)])
        except LedgerError as error:
            own, outcomes = error, [copy(error) for _ in followers]
        for waiter, outcome in zip(followers, outcomes, strict=True):
            waiter.outcome = outcome
        return own

    def _follow(self, waiter: _Waiter) -> Outcome | None:
        """The outcome that another thread got for us, or None if it is our turn to lead."""

        def is_over() -> object:
            return self._leading.acquire(False) if waiter in self._waiting else waiter.outcome

        with self._changed:
            self._waiting.append(waiter)
            try:
                in_time = self._changed.wait_for(is_over, self._timeout)
            finally:
                if passed_over := waiter in self._waiting:
                    self._waiting.remove(waiter)
            if passed_over:
                return None if in_time else self._lock.busy(self._timeout)
            return self._changed.wait_for(lambda: waiter.outcome)  # It is being flushed.
