"""One writer at a time, among threads and processes, with a time limit and no starvation."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import TypeVar

from .errors import Busy, StorageFailed

POLL_SECONDS = 0.0003
FIRST_POLL_SECONDS = 0.003
TURN_SECONDS = 0.005
T = TypeVar("T")
# Whether this thread holds a lock, as `threading.Condition` asks it.
_is_ours: Callable[[object], bool] = vars(type(threading.RLock()))["_is_owned"]


class WriteLock:
    """A lock file, which the kernel frees if its holder dies, behind a turnstile.

    A process that lets go of a file lock can take it again before any waiter wakes. So a waiter
    holds a second file while it waits, and a writer whose turn is over must pass that one first.
    Threads have the same trouble, and a turnstile of their own.
    """

    def __init__(self, ledger: Path) -> None:
        self._ledger = ledger
        self._threads, self._thread_turnstile = threading.RLock(), threading.RLock()
        self._files: list[int] = []
        self._turn_ends = 0.0
        self._closed = False

    def holding(self, timeout: float, since: float, work: Callable[..., T], *given: object) -> T:
        """Call `work` with the lock held. The time limit runs from `since`, by `monotonic`."""
        if _is_ours(self._threads):
            raise self._nested()
        try:
            self._acquire(timeout, since)
            return work(*given)
        finally:
            try:
                self._release()
            except BaseException:  # Ctrl-C came just then, and must not lock the node up.
                self._release()
                raise

    @contextmanager
    def held(self, timeout: float) -> Iterator[None]:
        """`holding` for a block, where speed matters less."""
        if _is_ours(self._threads):
            raise self._nested()
        try:
            self._acquire(timeout, monotonic())
            yield
        finally:
            self._release()

    def _acquire(self, timeout: float, since: float) -> None:
        in_turn = monotonic() < self._turn_ends and self._threads.acquire(False)
        if not in_turn:
            self._wait_for_threads(since, timeout)
        lock, turnstile = self._files or self._open()
        if not (in_turn and _try(lock)):
            try:
                self._wait(turnstile, since, timeout, FIRST_POLL_SECONDS)
                self._wait(lock, since, timeout, POLL_SECONDS)
            finally:
                fcntl.flock(turnstile, fcntl.LOCK_UN)
            self._turn_ends = monotonic() + TURN_SECONDS

    def _release(self) -> None:
        if _is_ours(self._threads):
            if self._files:
                fcntl.flock(self._files[0], fcntl.LOCK_UN)
            self._threads.release()

    @contextmanager
    def closing(self, timeout: float) -> Iterator[None]:
        """Wait for our own threads, and hold the lock one last time unless another process has it.

        That process has the ledger open, so nothing that we close is the last connection to it.
        """
        if _is_ours(self._threads):
            raise self._nested()
        self._wait_for_threads(monotonic(), timeout)
        try:
            with suppress(OSError):  # A file that is no ledger has no lock, and gets none.
                self._files = self._files or [os.open(f"{self._ledger}.lock", os.O_RDONLY)]
                _try(self._files[0])
            yield
        finally:
            self._closed = True
            while self._files:
                os.close(self._files.pop())
            self._threads.release()

    def _open(self) -> list[int]:
        if self._closed:
            raise StorageFailed(f"{self._ledger} has been closed")
        try:
            self._files = [
                os.open(f"{self._ledger}.{name}", os.O_RDONLY | os.O_CREAT, 0o600)
                for name in ("lock", "queue")
            ]
        except OSError as error:
            raise StorageFailed(f"cannot lock {self._ledger}: {error}") from error
        return self._files

    def _wait_for_threads(self, since: float, timeout: float) -> None:
        try:
            for lock in self._thread_turnstile, self._threads:
                if not lock.acquire(timeout=max(0, since + timeout - monotonic())):
                    raise self.busy(timeout)
        finally:
            if _is_ours(self._thread_turnstile):
                self._thread_turnstile.release()

    def _wait(self, file: int, since: float, timeout: float, pause: float) -> None:
        """Whoever has waited longest tries most often, and so tends to go next."""
        while not _try(file):
            if monotonic() >= since + timeout:
                raise self.busy(timeout)
            sleep(pause)
            pause = max(POLL_SECONDS, 0.75 * pause)

    def _nested(self) -> Busy:
        return Busy(f"a policy may neither write to {self._ledger.name} nor close it")

    def busy(self, timeout: float) -> Busy:
        return Busy(
            f"another writer has held {self._ledger.name} for over {timeout:g} s, so nothing was "
            "written; try again, or look for a policy that hangs"
        )


def _try(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
