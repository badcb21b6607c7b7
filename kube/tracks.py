"""What is known of one container's cgroup, and how a difference from the decisions is judged."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ..store.allocation import Allocation
from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import NEVER, Observe, PodCode
from .pins import Container, Pin

GRACE = timedelta(seconds=5)  # How long the runtime may take over an update.


@dataclass(eq=False)
class Track:
    """`wanted` is what was decided, and `pin` as much of that as it can have for now."""

    container: Container
    good: datetime | None  # The last time that it was known to be right.
    held: Allocation | None = None
    wanted: CpuSet = NO_CPUS
    pin: Pin = field(default_factory=Pin)
    owned: CpuSet = NO_CPUS  # Its dedicated CPUs when it was last right, and those decided since.
    barred: CpuSet = NO_CPUS  # Other pods have lost these, and are still on them.
    barred_by: str = ""
    found: Pin | None = None
    code: str | None = None  # How that was judged: None while a change is on its way.
    cgroup: str | None = None
    in_runtime: bool = False
    settled: bool = False
    was_settled: bool = False
    lifted: bool = False  # Its quota has been, at some time.
    sent: Pin | None = None
    sent_at: datetime = NEVER  # Until it is seen to have been applied.
    raced_at: datetime = NEVER  # When an update was last sent before the one ahead of it showed.
    wrong_since: datetime | None = None
    explained: set[int] = field(default_factory=set)  # Masks: the last right, and those sent since.

    @property
    def is_due(self) -> bool:
        """The kernel is the judge. Until a container has a cgroup, what was sent stands in."""
        if not self.pin.cpus and not self.pin.quota:
            return False
        if self.found:
            return not self.pin.holds_in(self.found) or self._is_superseded
        return self.in_runtime and self.pin != self.sent

    @property
    def _is_superseded(self) -> bool:
        """The cgroup may look right only because an update that is now wrong has yet to land."""
        return self.sent_at != NEVER and self.sent != self.pin and bool(self.pin.cpus)

    @property
    def cpus(self) -> CpuSet:
        return self.found.cpus if self.found else NO_CPUS

    @property
    def lost(self) -> CpuSet:
        return self.found.cpus - self.wanted if self.found and self.wanted else NO_CPUS

    @property
    def overstays(self) -> CpuSet:
        """The CPUs that it has lost and is still on, if they were dedicated to it."""
        return self.lost if self.owned and self.cpus.issubset(self.owned) else NO_CPUS

    def makeshift(self, wanted: Pin, allowed: CpuSet, pool: CpuSet) -> Pin:
        """For one that cannot have all it wants: the rest, or its old CPUs, or else the pool.

        With no CPU left at all it has to share, and with none allowed it is left as it is.
        """
        rest = (wanted.cpus & allowed) - self.barred
        is_worse = not rest or (self.barred and len(rest) < len(self.cpus))
        may_stay = self.cpus and self.cpus.issubset(self.owned - self.barred)
        if wanted.is_dedicated and is_worse and may_stay:
            return Pin(self.cpus, quota=wanted.quota)
        pins = (
            pin._replace(cpus=(pin.cpus & allowed) - barred)
            for barred in (self.barred, NO_CPUS)
            for pin in (wanted, Pin(pool, wanted.mems))
        )
        return next((pin for pin in pins if pin.cpus), Pin())

    def aim(self, wanted: CpuSet, pin: Pin) -> None:
        if (self.wanted, self.pin) != (wanted, pin):
            if self.cpus == self.pin.cpus:  # It did as it was told, so its grace starts anew.
                self.wrong_since = None
            self.wanted, self.pin, self.settled = wanted, pin, False

    def needs_reading(self, now: datetime) -> bool:
        return not self.settled or now - self.raced_at < GRACE

    def is_awaited(self, now: datetime) -> bool:
        return self.pin == self.sent and now - self.sent_at < GRACE

    def is_bound_for(self, pool: CpuSet, now: datetime) -> bool:
        """Whether it has been sent there, and has no dedicated CPUs to leave."""
        return self.wanted.mask == pool.mask and not self.owned and self.is_awaited(now)

    def send(self, now: datetime) -> Pin:
        if self._is_superseded:
            self.raced_at = now
        self.sent, self.sent_at = self.pin, now
        self.explained.add(self.pin.cpus.mask)
        return self.pin

    def see(self, found: Pin | None) -> None:
        if found != self.found:
            self.found, self.wrong_since = found, None
            if found and self.sent and self.sent.holds_in(found):
                self.sent_at = NEVER  # It has landed, though a newer decision may want another.

    def settle(self, found: Pin, now: datetime) -> None:
        self.settled = found.cpus == self.wanted and self.pin.holds_in(found)
        self.settled &= not self._is_superseded
        if self.settled:
            self.good, self.was_settled, self.wrong_since, self.sent_at = now, True, None, NEVER
            if not self.needs_reading(now):
                self.explained = {found.cpus.mask}
                self.owned = found.cpus if self.pin.is_dedicated else NO_CPUS
        elif not self.wrong_since:
            self.wrong_since = now

    def judge(self, now: datetime, online: CpuSet, obstacle: str | None) -> Observe | None:
        """What the last reading says, or None while a change is on its way.

        `obstacle` is why no update can be sent: "" if one can, and None if the agent only records.
        """
        cpus, is_late = self.cpus, now - (self.wrong_since or now) > GRACE
        code: PodCode
        if self.settled:
            code, reason = "agreed", "it is on the CPUs decided"
        elif obstacle is None:
            code, reason = "drift", "its cgroup differs from what the kubelet decided"
        elif self.barred and cpus == self.pin.cpus:
            if self.was_settled and not is_late:  # Any move makes others wait for a moment.
                return None
            code, reason = "degraded", f"{self.barred_by}, so {self.container.name} is on {cpus}"
        elif not obstacle and is_late:
            code, reason = "failed", self._failure()
        elif cpus == self.wanted or cpus.mask in self.explained:
            if not obstacle:
                return None
            code, reason = "pending", obstacle
        elif cpus >= online and not self.was_settled:
            code, reason = "unpinned", "it started without the agent"
        elif not self.was_settled:
            code, reason = "drift", "it was found on other CPUs than those decided"
        else:
            code, reason = "drift", "its cgroup has other CPUs than the agent gave it"
        since = None if self.settled else self.good
        return Observe(
            self.container.pod.uid, cpus, code, self.container.name, since, reason=reason
        )

    def _failure(self) -> str:
        if missing := self.wanted - self.pin.cpus - self.barred:
            return f"the cgroup that holds all pods does not allow CPUs {missing}"
        settings = zip(Pin._fields, self.pin, self.found or Pin(), strict=True)
        wrong = [f"{name} {sent}" for name, sent, found in settings if sent and sent != found]
        return f"the runtime was sent {' and '.join(wrong)}, and the cgroup has not changed"
