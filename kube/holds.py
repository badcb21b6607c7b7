"""Keeping containers off CPUs until the dedicated container that lost them has left."""

from collections.abc import Iterable

from ..store.cpuset import NO_CPUS, CpuSet, union
from .tracks import Track


class Holds:
    """As of one reading. The runtime goes on though an update fails, so only a reading tells."""

    def __init__(self, tracks: Iterable[Track] = ()) -> None:
        self.overstayers = waiting = [track for track in tracks if track.overstays]
        # What cannot move one after another, as in a swap, has to move all at once.
        while waiting != (behind := [t for t in waiting if _in_the_way(t, t.wanted, waiting)]):
            waiting = behind
        self._deadlocked = {track.container.id for track in waiting}

    def bar(self, track: Track, wanted: CpuSet) -> tuple[CpuSet, str]:
        """The CPUs that it may not enter and why, if it wants any of them."""
        first = _in_the_way(track, wanted, self.overstayers)
        if not first or track.container.id in self._deadlocked:
            return NO_CPUS, ""
        barred = union(_closed(track, other) for other in _others(track, self.overstayers))
        return barred, f"{first.container.pod} has yet to leave {first.overstays}"


def _in_the_way(track: Track, wanted: CpuSet, overstayers: list[Track]) -> Track | None:
    others = _others(track, overstayers)
    return next((other for other in others if _closed(track, other) & wanted), None)


def _closed(track: Track, other: Track) -> CpuSet:
    """One that is there already, as in a swap, may stay until the other's update has failed."""
    return other.overstays if other.code == "failed" else other.overstays - track.cpus


def _others(track: Track, tracks: list[Track]) -> list[Track]:
    return [other for other in tracks if other.container.pod.uid != track.container.pod.uid]
