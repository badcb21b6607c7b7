"""The node's containers: what each should have, what it has, and what is to be said about that."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import NEVER, Observe
from ..store.errors import Refused
from ..store.selectors import Pod
from ..store.state import State
from .cgroups import Cgroups
from .holds import Holds
from .lags import Lags
from .pins import Container, Limits, Pin, pin_for
from .tracks import Track

MAX_UNRECORDED = 4096  # Only a ledger that takes no writes lets so many gather: that is downtime.


class Containers:
    """The runtime's thread and the agent's share this. Hold `lock` for each call.

    `limits` gives a pod's by UID, and `were_dedicated` whether the log gave it all of some CPUs.
    """

    def __init__(
        self,
        state: Callable[[], State],
        cgroups: Cgroups,
        enforce: bool,
        limits: Callable[[str], Limits],
        were_dedicated: Callable[[str, CpuSet], bool],
    ) -> None:
        self.lock = threading.RLock()
        self.unrecorded: deque[Observe] = deque(maxlen=MAX_UNRECORDED)
        self.obstacle = "not yet connected to the runtime" if enforce else None
        self.problem = ""
        self.binds_memory = self.is_unsettled = self.owes_updates = False
        self.started: set[str] = set()  # The pods that the runtime has had a container of.
        self._state, self._cgroups, self._enforce = state, cgroups, enforce
        self._limits, self._were_dedicated = limits, were_dedicated
        self._holds, self._lags = Holds(), Lags(self.running)
        self._tracks: dict[str, Track] = {}
        self._aimed_at, self._allowed = 0, Pin()
        self._pools: object = None

    def listed(self, containers: Iterable[Container]) -> None:
        """Those that the API server says are running. The runtime may know of more."""
        by_id = {container.id: container for container in containers}
        self._tracks = {i: t for i, t in self._tracks.items() if t.in_runtime or i in by_id}
        for container in by_id.values():
            if container.id not in self._tracks:
                track = self._tracks[container.id] = Track(container, good=container.since)
                self._aim(track, self._state())

    def in_runtime(self, containers: Iterable[Container], obstacle: str = "") -> None:
        """All that the runtime has: none, with the reason, while it cannot be reached."""
        self.obstacle = obstacle
        for track in self._tracks.values():
            track.in_runtime, track.sent, track.sent_at = False, None, NEVER
        for container in containers:
            self._aim(self._announce(container), self._state())

    def create(self, container: Container, insists: bool) -> tuple[Pin, dict[str, Pin]]:
        """A new container's pin, and the others' updates.

        One that `insists` on CPUs that another has yet to leave is refused.
        """
        state = self._state()
        wanted = pin_for(state, container)
        due = self._review(state, joining=wanted.cpus)
        if insists:
            barred, why = self._holds.bar(Track(container, None), wanted.cpus)
            if barred and (wanted.is_dedicated or wanted.cpus <= barred):
                raise Refused(f"{container.pod} must wait: {why}")
        return self._answer(container, state), _send(due)

    def pin_now(self, container: Container) -> Pin:
        """For a container that the runtime is resizing, and so is waiting about."""
        self._review(state := self._state())
        return self._answer(container, state)

    def forget(self, container_id: str) -> None:
        self._tracks.pop(container_id, None)

    def updates(self, patient: bool) -> dict[str, Pin]:
        """What to send: if `patient`, not what is on its way."""
        return _send(self.review(patient))

    def review(self, patient: bool = True, everything: bool = False) -> list[Track]:
        """Read back those that may be wrong, and give the ones that need an update.

        `owes_updates` then says whether any of those has yet to be sent its own.
        """
        due, now = self._review(self._state(), everything), datetime.now(UTC)
        unsent = [track for track in due if not track.is_awaited(now)]
        self.owes_updates = bool(unsent)
        return unsent if patient else due

    def running(self) -> dict[str, dict[str, CpuSet]]:
        """By pod UID and container, the CPUs last read."""
        found: dict[str, dict[str, CpuSet]] = {}
        for track in self._tracks.values():
            if track.found:
                container = track.container
                found.setdefault(container.pod.uid, {})[container.name] = track.found.cpus
        return found

    def runtime_pods(self) -> dict[str, Pod]:
        pods = (track.container.pod for track in self._tracks.values() if track.in_runtime)
        return {pod.uid: pod for pod in pods}

    def lifted_pods(self) -> set[str]:
        return {track.container.pod.uid for track in self._tracks.values() if track.lifted}

    def _announce(self, container: Container) -> Track:
        track = self._tracks.setdefault(container.id, Track(container, good=container.since))
        track.container, track.in_runtime, track.settled = container, True, False
        track.lifted |= container.lifted
        self.started.add(container.pod.uid)
        return track

    def _answer(self, container: Container, state: State) -> Pin:
        self._aim(track := self._announce(container), state, unallocated_too=True)
        return track.send(datetime.now(UTC))

    def _review(
        self, state: State, everything: bool = False, joining: CpuSet | None = None
    ) -> list[Track]:
        """All are read before any is judged, as where one is decides where another may go.

        A container that is `joining` a pool does not wait for word of those on their way to it.
        """
        now = datetime.now(UTC)
        if everything:
            self.problem = ""
            self.started &= {*state.allocations, *self.runtime_pods()}
        if everything or state.changed_seq != self._aimed_at:
            self._aim_all(state, everything)
        unsure = [t for t in self._tracks.values() if everything or t.needs_reading(now)]
        read = [t for t in unsure if not t.is_bound_for(joining, now)] if joining else unsure
        for track in read:
            self._read_back(track)
        self._holds = Holds(read)
        for track in read:
            if self._holds.overstayers or track.barred or track.pin.cpus != track.wanted:
                self._aim(track, state)
            self._judge(track, state, now)
            if track.found and (track.lifted or (everything and track.container.quota)):
                self._set_pod_quota(track)
        self.unrecorded += self._lags.note(unsure, state, now)
        self.is_unsettled = bool(self.unrecorded) or not all(track.settled for track in unsure)
        return [track for track in read if track.is_due]

    def _aim_all(self, state: State, everything: bool) -> None:
        """Most changes are one pod's arrival or departure, which leaves the others as they are."""
        self._aimed_at, self._allowed = state.changed_seq, self._cgroups.allowed()
        pools, allocations = (state.shared, state.reclaim, state.config), state.allocations
        everything, self._pools = everything or pools != self._pools, pools
        for track in self._tracks.values():
            if everything or allocations.get(track.container.pod.uid) is not track.held:
                self._aim(track, state)

    def _aim(self, track: Track, state: State, unallocated_too: bool = False) -> None:
        """A pod with no allocation is left as it is, for its pin may be worth keeping."""
        wanted = pin = Pin()
        track.held = state.allocations.get(track.container.pod.uid)
        if track.held or unallocated_too:
            wanted = pin_for(state, track.container)
        track.barred, track.barred_by = NO_CPUS, ""
        if self._enforce and wanted.cpus:
            if self._holds.overstayers:
                track.barred, track.barred_by = self._holds.bar(track, wanted.cpus)
            if wanted.is_dedicated:
                track.owned |= wanted.cpus
            pin = self._feasible(track, wanted, state)
        track.aim(wanted.cpus, pin)

    def _feasible(self, track: Track, pin: Pin, state: State) -> Pin:
        """A CPU or node that the kernel would refuse must not keep a container from starting."""
        (cpus, mems, _), container = self._allowed, track.container
        if track.barred or (cpus and not pin.cpus.issubset(cpus)):
            pin = track.makeshift(pin, cpus or state.topology.online, state.shared)
        track.lifted |= pin.is_dedicated
        quota = pin.quota
        if track.lifted and not quota:
            quota = container.quota_under(self._limits(container.pod.uid))
        mems = (pin.mems & mems if mems else pin.mems) if self.binds_memory else NO_CPUS
        return Pin(pin.cpus, mems, quota)

    def _read_back(self, track: Track) -> None:
        uid, is_inherited = track.container.pod.uid, not (track.found or track.sent)
        track.cgroup = track.cgroup or self._cgroups.container(uid, track.container.id)
        track.see(self._cgroups.read(track.cgroup, track.pin) if track.cgroup else None)
        is_astray = self._enforce and is_inherited and track.cpus and track.cpus != track.wanted
        if is_astray and self._were_dedicated(uid, track.cpus):
            track.owned |= track.cpus

    def _judge(self, track: Track, state: State, now: datetime) -> None:
        uid = track.container.pod.uid
        if not track.found or uid not in state.allocations:
            track.settled = bool(track.found) or not track.in_runtime
            return
        track.settle(track.found, now)
        if track.settled and not (self.unrecorded or uid in state.observed):
            return
        event = track.judge(now, self._allowed.cpus or state.topology.online, self.obstacle)
        track.code = event.code if event else None
        if event and self._is_news(event, track.container, state):
            self.unrecorded.append(event)

    def _is_news(self, event: Observe, container: Container, state: State) -> bool:
        """Having said nothing is to have agreed. Why one is degraded names a pod, so it counts."""
        uid, name = container.pod.uid, container.name
        queued = (e for e in reversed(self.unrecorded) if (e.uid, e.container) == (uid, name))
        last = next(queued, None) or state.observed.get(uid, {}).get(name)
        if not last or last.code == "agreed":
            return event.code != "agreed"
        is_reworded = event.code == "degraded" and event.reason != last.reason
        return is_reworded or (event.code, event.cpus) != (last.code, last.cpus)

    def _set_pod_quota(self, track: Track) -> None:
        uid = track.container.pod.uid
        try:
            if track.pin.is_dedicated:
                self._cgroups.lift_quota(uid)
            elif track.held and not track.held.cpus and (limit := self._limits(uid).get("")):
                self._cgroups.restore_quota(uid, limit)
        except FileNotFoundError:
            pass  # The pod has just gone.
        except OSError as error:
            self.problem = f"cannot change pods' own CFS quotas: {error.strerror}"


def _send(due: list[Track]) -> dict[str, Pin]:
    """Those on pools make way first."""
    due = sorted(due, key=lambda track: track.pin.is_dedicated)
    return {track.container.id: track.send(datetime.now(UTC)) for track in due}
