"""What wakes the agent's loop: news of any kind, and pods that the runtime is waiting about."""

import queue
import threading
from collections.abc import Callable
from typing import NamedTuple

from ..store.selectors import Pod


class Arrival(NamedTuple):
    pod: Pod
    decided: threading.Event


class Inbox:
    """The runtime asks about one pod at a time, so only the latest can still be waiting."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Arrival | None] = queue.SimpleQueue()
        self._awaited: Arrival | None = None

    def wake(self) -> None:
        """Safe in a signal handler."""
        self._queue.put(None)

    def ask(self, pod: Pod, seconds: float) -> None:
        """Wait for so long for the loop to decide about a pod."""
        self._awaited = arrival = Arrival(pod, threading.Event())
        self._queue.put(arrival)
        arrival.decided.wait(seconds)

    def take(self, seconds: float) -> tuple[bool, Arrival | None]:
        """Whether there was news in that time, and the latest arrival."""
        try:
            items = [self._queue.get(timeout=seconds)]
        except queue.Empty:
            return False, None
        while not self._queue.empty():
            items.append(self._queue.get())
        return None in items, next(filter(None, reversed(items)), None)

    def answer(self, taken: Arrival | None, is_placed: Callable[[Pod], bool]) -> None:
        """A pass that began before the pod was asked about may have placed it too."""
        if (awaited := self._awaited) and (awaited is taken or is_placed(awaited.pod)):
            awaited.decided.set()
