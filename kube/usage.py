"""How many CPUs each pod has been using, for sizing the reclaim pools."""

import time
from collections.abc import Callable, Iterable

from .cgroups import Cgroups

DECAY = 0.9  # What is left of a peak at each sample, so that a pause does not resize the pools.


class Usage:
    def __init__(self, cgroups: Cgroups, clock: Callable[[], float] = time.monotonic) -> None:
        self._cgroups, self._clock = cgroups, clock
        self._then: float | None = None
        self._seconds: dict[str, float] = {}
        self._peaks: dict[str, float] = {}

    def sample(self, uids: Iterable[str]) -> dict[str, float] | None:
        """By UID. A pod has no figure until it has been read twice.

        So the first sample is None: sizing the pools from it would end every loan at a restart.
        """
        then, self._then, before = self._then, self._clock(), self._seconds
        readings = ((uid, self._cgroups.cpu_seconds(uid)) for uid in uids)
        self._seconds = {uid: seconds for uid, seconds in readings if seconds is not None}
        if then is None:
            return None
        elapsed = self._then - then
        self._peaks = {
            uid: max((seconds - before[uid]) / elapsed, DECAY * self._peaks.get(uid, 0))
            for uid, seconds in self._seconds.items()
            if uid in before
        }
        return self._peaks
