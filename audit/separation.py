"""Whether two tenants ever shared a CPU, a core, an L3 cache or a NUMA node."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Literal, get_args

from msgspec import Struct

from ..store.accounts import Accounts
from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import Configure, Event
from ..store.errors import Invalid
from ..store.request import Qos
from ..store.selectors import Pod
from ..store.state import State
from ..store.times import check_period
from .doubts import Doubts, Gap
from .sharing import Level, Members
from .stretch import Stretch
from .tenants import Tenant
from .walk import walk

MAX_INTERVALS, MAX_LISTED = 1000, 50
HEARTBEATS_FORGIVEN = timedelta(seconds=15)  # No live agent has been heard from just now.


class Sharer(Struct):
    """`cpus` are those that a pod could run on in what was shared, when it first did."""

    pod: Pod
    qos: Qos
    cpus: CpuSet


class Violation(Struct):
    """Unbroken sharing, from the state at `seq`. `until` is null if it outlasted the period.

    `cpus` is all that was shared, `lent` those of them on loan, and `events` the commits that began
    and ended it. Up to 50 pods are listed.
    """

    since: datetime
    until: datetime | None
    seq: int
    cpus: CpuSet
    lent: CpuSet
    pods: list[Sharer]
    events: list[Event]


class Separation(Struct):
    """`absent` names each tenant, or namespace or value in one's list, that had no pod.

    With any, the verdict is never `held`. Past 1,000 of a list, `complete` is false.
    """

    verdict: Literal["held", "violated", "unknown"]
    tenants: Sequence[str]
    level: Level
    since: datetime
    until: datetime
    decisions_only: bool
    violations: Sequence[Violation]
    gaps: Sequence[Gap]
    absent: Sequence[str]
    complete: bool


def separation(
    stretch: Stretch,
    a: str,
    b: str,
    level: Level = "core",
    since: datetime | None = None,
    until: datetime | None = None,
    decisions_only: bool = False,
    *,
    among_others: bool = False,
) -> Separation:
    """The period runs from either tenant's first pod to the stretch's end, unless told.

    A node that is audited `among_others` need not have both tenants. Its caller must then see that
    none is `absent_from_all`.
    """
    if level not in get_args(Level):
        raise Invalid(f"the level is one of {', '.join(get_args(Level))}, not {level!r}")
    check_period(since, until)
    members = Members([Tenant(a), Tenant(b)], level, stretch.opening)
    midway = stretch.opening if since is None else None
    if midway:  # The first pod may be long gone.
        arrivals = [held.since for uid, held in midway.allocations.items() if uid in members]
        since = min(midway.time, until or midway.time, *arrivals)
    audit = _Audit(members, since, until, decisions_only)
    began = audit.read(stretch)
    start = audit.since or min(began, until or began)
    end = until or max(start, stretch.time)
    if audit.doubts:
        audit.doubt(audit.doubts.left(start, until or end - HEARTBEATS_FORGIVEN, stretch.heard))
        if stretch.doubted:
            audit.doubt([Gap("later", stretch.doubted, None)])
    gaps = audit.gaps
    if midway or (start < began and (stretch.opening or not decisions_only)):
        gaps.append(Gap("unrecorded", start, began))
    if end > stretch.time:
        gaps.append(Gap("unrecorded", stretch.time, None))
    gaps.sort(key=lambda gap: gap.since)
    in_doubt = gaps or (members.absent and not among_others)
    return Separation(
        verdict="violated" if audit.violations else "unknown" if in_doubt else "held",
        tenants=[a, b],
        level=level,
        since=start,
        until=end,
        decisions_only=decisions_only,
        violations=audit.violations[:MAX_INTERVALS],
        gaps=gaps[:MAX_INTERVALS],
        absent=[*members.absent],
        complete=max(len(audit.violations), len(gaps)) <= MAX_INTERVALS,
    )


def absent_from_all(audits: Sequence[Separation]) -> list[str]:
    """What had no pod on any of these nodes, which were all asked the same question."""
    names = audits[0].absent if audits else ()
    return [name for name in names if all(name in audit.absent for audit in audits)]


def _states(stretch: Stretch) -> Iterator[tuple[Sequence[Event], State]]:
    events = iter(stretch.events)
    if stretch.opening:
        yield (), stretch.opening
        yield from walk(stretch.opening, events)
    elif isinstance(first := next(events, None), Configure):
        yield from walk(State(Accounts.before(first)), chain([first], events))
    else:
        raise Invalid("these events start with neither a state nor a machine")


class _Audit:
    """What has been found so far."""

    def __init__(
        self,
        members: Members,
        since: datetime | None,
        until: datetime | None,
        decisions_only: bool,
    ) -> None:
        self.members, self.since, self.until = members, since, until
        self.doubts = None if decisions_only else Doubts(members)
        self.violations: list[Violation] = []
        self.gaps: list[Gap] = []
        self._open: Violation | None = None

    def read(self, stretch: Stretch) -> datetime:
        """Look at each state in turn, and return the time of the first."""
        states = _states(stretch)
        commit, state = next(states)
        began = state.time
        for next_commit, next_state in states:
            self._see(commit, state, next_state)
            commit, state = next_commit, next_state
        self._see(commit, state, None)
        return began

    def _see(self, commit: Sequence[Event], state: State, following: State | None) -> None:
        self.members.follow(commit, state)
        lost = following and following.config.log_id != state.config.log_id
        if not self.until or state.time <= self.until:
            if not self.since and (lost or any(self.members.present)):
                self.since, self.gaps = state.time, []
            ends = following.time if following else None
            self._compare(commit, state, self._in_period(state.time, ends))
        if self.doubts:
            self.doubt(self.doubts.ended_by(commit, state))
        if following and lost:  # With it went whatever the agent had yet to say.
            heard = (self.doubts.last_heard or self.since) if self.doubts else None
            since = min(heard or state.time, state.time)
            self.doubt([Gap("lost", since, following.time, following.seq)])

    def doubt(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            if self._in_period(gap.since, gap.until) and len(self.gaps) <= MAX_INTERVALS:
                self.gaps.append(gap)

    def _in_period(self, since: datetime, until: datetime | None) -> bool:
        over = self.since and until and since < self.since and until <= self.since
        return not (over or (self.until and since > self.until))

    def _compare(self, commit: Sequence[Event], state: State, in_period: bool) -> None:
        one, other = self.members.reaches(state)
        if self.doubts:
            self.doubts.remember(state.time, one, other)
        if not in_period:
            return
        self.members.call_roll()
        if shared := one & other:
            self._extend(commit, state, CpuSet.from_mask(shared))
        elif self._open:
            self._open.until = state.time
            self._open.events += commit[-MAX_LISTED:]
            self._open = None

    def _extend(self, commit: Sequence[Event], state: State, shared: CpuSet) -> None:
        if not self._open:
            since = max(state.time, self.since or state.time)
            events = list(commit[-MAX_LISTED:]) if since == state.time else []
            self._open = Violation(since, None, state.seq, NO_CPUS, NO_CPUS, [], events)
            if len(self.violations) <= MAX_INTERVALS:
                self.violations.append(self._open)
        found = self._open
        found.cpus |= shared
        found.lent |= shared & state.reclaim & state.owned
        if room := MAX_LISTED - len(found.pods):
            masks = self.members.within(state, shared.mask)
            for uid in sorted(masks.keys() - {sharer.pod.uid for sharer in found.pods})[:room]:
                request = state.allocations[uid].request
                found.pods.append(Sharer(request.pod, request.qos, CpuSet.from_mask(masks[uid])))
