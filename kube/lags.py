"""How long containers stayed on CPUs that they had lost, for the log's `applied` events."""

from collections.abc import Callable, Collection
from datetime import UTC, datetime

from ..store.cpuset import union
from ..store.decisions import Observe
from ..store.state import State
from .tracks import Track


class Lags:
    """`running` gives the UIDs of the pods that run."""

    def __init__(self, running: Callable[[], Collection[str]]) -> None:
        self._running, self._checked = running, datetime.now(UTC)
        self._behind: dict[Track, datetime] = {}
        self._ended: list[datetime] = []  # When each began that has yet to be recorded.

    def note(self, unsure: list[Track], state: State, now: datetime) -> list[Observe]:
        """One that is stuck stays behind until it follows, and does not hold up word of others."""
        astray = {track for track in unsure if track.lost}
        self._ended += [self._behind.pop(track) for track in self._behind.keys() - astray]
        if new := [t for t in astray - self._behind.keys() if t.code in (None, "degraded")]:
            running = self._running()  # A delay does not matter to an owner that is yet to run.
            waiting = (held for uid, held in state.allocations.items() if uid not in running)
            unused = union(held.cpus | held.withheld for held in waiting)
            self._behind |= {t: min(self._checked, state.time) for t in new if t.lost - unused}
        self._checked = now
        if not self._ended or any(track.code is None for track in self._behind):
            return []
        since, self._ended = min(self._ended), []
        but = ", except those that the log shows to differ" if self._behind else ""
        reason = f"running containers have followed the decisions{but}"
        return [Observe(code="applied", since=since, reason=reason)]
