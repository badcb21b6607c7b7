"""How many CPUs each pod has been using, for sizing the reclaim pools."""

import time
from collections.abc import Callable, Iterable

from .cgroups import Cgroups

DECAY = 0.9  # What is left of a peak at each sample, so that a pause does not resize the pools.


class Usage:
    def __init__(self, cgroups: Cgroups, clock: Callable[[], float] = time.monotonic) -> None:
        self._cgroups, self._clock = cgroups, clock
        self._then = clock()
        self._seconds: dict[str, float] = {}
        self._peaks: dict[str, float] = {}

    def sample(self, uids: Iterable[str]) -> dict[str, float]:
        """By UID. A pod has no figure until it has been read twice."""
        now, before = self._clock(), self._seconds
        readings = ((uid, self._cgroups.cpu_seconds(uid)) for uid in uids)
        self._seconds = {uid: seconds for uid, seconds in readings if seconds is not None}
        self._peaks = {
            uid: max((seconds - before[uid]) / (now - self._then), DECAY * self._peaks.get(uid, 0))
            for uid, seconds in self._seconds.items()
            if uid in before
        }
        self._then = now
        return self._peaks
