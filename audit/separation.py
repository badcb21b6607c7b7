"""Whether two tenants ever shared a CPU, a core, an L3 cache or a NUMA node."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, get_args

from msgspec import Struct

from ..store.accounts import Accounts
from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import Configure, Event
from ..store.errors import Invalid
from ..store.folding import fold
from ..store.request import Qos
from ..store.selectors import Pod
from ..store.times import check_period
from .doubts import Doubts, Gap
from .sharing import Level, Members
from .stretch import Stretch
from .tenants import Tenant
from .walk import accounts_of, commits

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
    """`absent` names each tenant, or namespace or value in one's list, with no pod on record.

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
    tenants = Tenant(a), Tenant(b)
    accounts, commit, rest = _start(stretch)
    members, began = Members(tenants, level, accounts), accounts.time
    midway = stretch.opening if since is None else None
    if midway:  # The first pod may be long gone.
        arrivals = [held.since for uid, held in midway.allocations.items() if uid in members]
        since = min(midway.time, until or midway.time, *arrivals)
    audit = _Audit(accounts, members, since, until, decisions_only)
    audit.read(commit, rest)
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


def _start(stretch: Stretch) -> tuple[Accounts, Sequence[Event], Iterator[list[Event]]]:
    """The first state, any commit that led to it, and the commits that follow."""
    rest = commits(stretch.events)
    if stretch.opening:
        return accounts_of(stretch.opening), (), rest
    if (first := next(rest, None)) and isinstance(first[0], Configure):
        return fold(Accounts.before(first[0]), first), first, rest
    raise Invalid("these events start with neither a state nor a machine")


class _Audit:
    """What has been found so far. The accounts change in place: a copy costs as the pods do."""

    def __init__(
        self,
        accounts: Accounts,
        members: Members,
        since: datetime | None,
        until: datetime | None,
        decisions_only: bool,
    ) -> None:
        self.accounts, self.members, self.since, self.until = accounts, members, since, until
        self.doubts = None if decisions_only else Doubts(members)
        self.violations: list[Violation] = []
        self.gaps: list[Gap] = []
        self._open: Violation | None = None

    def read(self, commit: Sequence[Event], rest: Iterable[Sequence[Event]]) -> None:
        """Look at the state that a commit has led to, and at each one after it."""
        for following in rest:
            self._see(commit, following)
            fold(self.accounts, following)
            self.members.follow(following)
            commit = following
        self._see(commit, ())

    def _see(self, commit: Sequence[Event], following: Sequence[Event]) -> None:
        time, log_id = self.accounts.time, self.accounts.config.log_id
        ids = [event.log_id for event in following if type(event) is Configure]
        lost = ids and ids[-1] != log_id
        if not self.until or time <= self.until:
            if not self.since and (lost or self.members):
                self.since, self.gaps = time, []
            self._compare(commit, self._in_period(time, following[-1].time if following else None))
        if self.doubts:
            self.doubt(self.doubts.ended_by(commit, self.accounts))
        if lost:  # With it went whatever the agent had yet to say.
            heard = (self.doubts.last_heard or self.since) if self.doubts else None
            last = following[-1]
            self.doubt([Gap("lost", min(heard or time, time), last.time, last.seq)])

    def doubt(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            if self._in_period(gap.since, gap.until) and len(self.gaps) <= MAX_INTERVALS:
                self.gaps.append(gap)

    def _in_period(self, since: datetime, until: datetime | None) -> bool:
        over = self.since and until and since < self.since and until <= self.since
        return not (over or (self.until and since > self.until))

    def _compare(self, commit: Sequence[Event], in_period: bool) -> None:
        one, other = self.members.reaches()
        if self.doubts:
            self.doubts.remember(self.accounts.time, one, other)
        if not in_period:
            return
        self.members.call_roll()
        if shared := one & other:
            self._extend(commit, shared)
        elif self._open:
            self._open.until = self.accounts.time
            self._open.events += commit[-MAX_LISTED:]
            self._open = None

    def _extend(self, commit: Sequence[Event], shared: int) -> None:
        accounts = self.accounts
        if not self._open:
            since = max(accounts.time, self.since or accounts.time)
            events = list(commit[-MAX_LISTED:]) if since == accounts.time else []
            self._open = Violation(since, None, accounts.seq, NO_CPUS, NO_CPUS, [], events)
            if len(self.violations) <= MAX_INTERVALS:
                self.violations.append(self._open)
        found = self._open
        if shared & ~found.cpus.mask:
            found.cpus |= CpuSet.from_mask(shared)
        if lent := shared & accounts.reclaim & accounts.owned & ~found.lent.mask:
            found.lent |= CpuSet.from_mask(lent)
        if room := MAX_LISTED - len(found.pods):
            masks = self.members.within(shared)
            for uid in sorted(masks.keys() - {sharer.pod.uid for sharer in found.pods})[:room]:
                request = accounts.allocations[uid].request
                found.pods.append(Sharer(request.pod, request.qos, CpuSet.from_mask(masks[uid])))
