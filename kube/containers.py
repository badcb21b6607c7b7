"""The node's containers: what each should have, what it has, and what is to be said about that."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from ..store.cpuset import NO_CPUS, CpuSet, union
from ..store.decisions import NEVER, Observe
from ..store.errors import Refused
from ..store.selectors import Pod
from ..store.state import State
from .cgroups import Cgroups
from .pins import NO_QUOTA, Container, Pin, kept_off, pin_for
from .tracks import Track

MAX_UNRECORDED = 4096  # Only a ledger that takes no writes lets so many gather: that is downtime.


class Containers:
    """The runtime's thread and the agent's share this. Hold `lock` for each call.

    `limit` gives the millicpus that the kubelet limits a pod to, by UID, or 0.
    """

    def __init__(
        self,
        state: Callable[[], State],
        cgroups: Cgroups,
        enforce: bool,
        limit: Callable[[str], int],
    ) -> None:
        self.lock = threading.RLock()
        self.unrecorded: deque[Observe] = deque(maxlen=MAX_UNRECORDED)
        self.obstacle = "not yet connected to the runtime" if enforce else None
        self.problem = ""
        self.binds_memory = self.is_unsettled = False
        self._state, self._cgroups, self._enforce, self._limit = state, cgroups, enforce, limit
        self._overstaying: list[tuple[Pod, CpuSet]] = []
        self._tracks: dict[str, Track] = {}
        self._aimed_at, self._allowed = 0, Pin()
        self._pools: object = None
        self._checked = datetime.now(UTC)
        self._overlapping_since: datetime | None = None

    def listed(self, containers: Iterable[Container]) -> None:
        """Those that the API server says are running. The runtime may know of more."""
        by_id = {container.id: container for container in containers}
        self._tracks = {i: t for i, t in self._tracks.items() if t.in_runtime or i in by_id}
        for container in by_id.values():
            self._track(container)

    def in_runtime(self, containers: Iterable[Container], obstacle: str = "") -> None:
        """All that the runtime has: none, with the reason, while it cannot be reached."""
        self.obstacle = obstacle
        for track in self._tracks.values():
            track.in_runtime, track.sent, track.sent_at = False, None, NEVER
        for container in containers:
            self.announce(container)

    def announce(self, container: Container) -> Track:
        track = self._track(container)
        track.container, track.in_runtime, track.settled = container, True, False
        track.lifted |= container.lifted
        self._aim(track, self._state())
        return track

    def create(self, container: Container, insists: bool) -> tuple[Pin, dict[str, Pin]]:
        """A new container's pin, and the others' updates.

        The runtime goes on though an update fails, so the newcomer is kept off CPUs until their
        last owner is read to have left them. One that `insists` on CPUs is refused instead.
        """
        due, wanted = self.review(patient=False), pin_for(self._state(), container)
        others = [(pod, cpus) for pod, cpus in self._overstaying if pod.uid != container.pod.uid]
        barred = union(cpus for _, cpus in others)
        why = next(
            (f"{pod} has yet to leave {cpus}" for pod, cpus in others if cpus & wanted.cpus), ""
        )
        if why and insists and (wanted.quota == NO_QUOTA or wanted.cpus <= barred):
            raise Refused(f"{container.pod} must wait: {why}")
        track = self.announce(container)
        track.barred, track.barred_by = barred if why else NO_CPUS, why
        return self.pin_now(container), _send(due)

    def pin_now(self, container: Container) -> Pin:
        """For a container that the runtime is creating or resizing, and so is waiting about."""
        track = self.announce(container)
        self._aim(track, self._state(), unallocated_too=True)
        return track.send(datetime.now(UTC))

    def forget(self, container_id: str) -> None:
        self._tracks.pop(container_id, None)

    def updates(self, patient: bool) -> dict[str, Pin]:
        """What to send: if `patient`, not what is on its way."""
        return _send(self.review(patient))

    def review(self, patient: bool = True, everything: bool = False) -> list[Track]:
        """Read back those that may be wrong, and give the ones that need an update."""
        now, state = datetime.now(UTC), self._state()
        if everything or state.changed_seq != self._aimed_at:
            self._aim_all(state, everything)
        unsure = [t for t in self._tracks.values() if everything or t.needs_reading(now)]
        lagging = [track for track in unsure if self._read_back(track, state, now)]
        self._note_overlap(lagging, state, now)
        self._unbar(unsure, state)
        self.is_unsettled = bool(self.unrecorded) or not all(track.settled for track in unsure)
        return [t for t in unsure if t.is_due and not (patient and t.is_awaited(now))]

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

    def _track(self, container: Container) -> Track:
        if not (track := self._tracks.get(container.id)):
            track = self._tracks[container.id] = Track(container, good=container.since)
            self._aim(track, self._state())
        return track

    def _unbar(self, unsure: list[Track], state: State) -> None:
        self._overstaying = [
            (t.container.pod, cpus) for t in unsure if (cpus := t.overstays(state))
        ]
        taken = union(cpus for _, cpus in self._overstaying)
        for track in unsure:
            if track.barred and not track.barred <= taken:
                track.barred, track.wrong_since = track.barred & taken, None
                self._aim(track, state)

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
        if self._enforce and wanted.cpus:
            # A CPU or node that the kernel would refuse must not keep a container from starting.
            cpus, mems, _ = self._allowed
            pin = kept_off(wanted, track.barred, state.shared) if track.barred else wanted
            track.lifted |= pin.quota == NO_QUOTA
            pin = Pin(
                pin.cpus & cpus if cpus else pin.cpus,
                (pin.mems & mems if mems else pin.mems) if self.binds_memory else NO_CPUS,
                pin.quota or (track.container.quota if track.lifted else 0),
            )
        if (track.wanted, track.pin) != (wanted.cpus, pin):
            track.wanted, track.pin, track.settled = wanted.cpus, pin, False

    def _read_back(self, track: Track, state: State, now: datetime) -> bool:
        """Whether it is still on its way from one decision to the next."""
        uid, name = track.container.pod.uid, track.container.name
        track.cgroup = track.cgroup or self._cgroups.container(uid, track.container.id)
        found = self._cgroups.read(track.cgroup, track.pin) if track.cgroup else None
        if not found or uid not in state.allocations:
            track.found, track.settled = found, bool(found) or not track.in_runtime
            return False
        if track.pin.quota:
            self._set_pod_quota(track, state)
        track.see(found, now)
        if track.settled and not (self.unrecorded or uid in state.observed):
            return False
        event = track.judge(now, self._allowed.cpus or state.topology.online, self.obstacle)
        if event and (event.code, event.cpus) != self._last_said(state, uid, name, found.cpus):
            self.unrecorded.append(event)
        return event is None or event.code == "degraded"

    def _last_said(self, state: State, uid: str, name: str, cpus: CpuSet) -> object:
        """Having said nothing is to have agreed with any `cpus`."""
        queued = (e for e in reversed(self.unrecorded) if (e.uid, e.container) == (uid, name))
        last = next(queued, None) or state.observed.get(uid, {}).get(name)
        return (last.code, last.cpus) if last and last.code != "agreed" else ("agreed", cpus)

    def _note_overlap(self, lagging: list[Track], state: State, now: datetime) -> None:
        """A delay matters if it left a container on lost CPUs, unless their owner is yet to run."""
        lost = union(track.found.cpus - track.wanted for track in lagging if track.found)
        if lost and not self._overlapping_since:
            running = self.running()
            waiting = (held for uid, held in state.allocations.items() if uid not in running)
            if lost - union(held.cpus | held.withheld for held in waiting):
                self._overlapping_since = min(self._checked, state.time)
        elif not lost and (since := self._overlapping_since):
            reason = "running containers have followed the decisions"
            self.unrecorded.append(Observe(code="applied", since=since, reason=reason))
            self._overlapping_since = None
        self._checked = now

    def _set_pod_quota(self, track: Track, state: State) -> None:
        uid = track.container.pod.uid
        try:
            if track.pin.quota == NO_QUOTA:
                self._cgroups.lift_quota(uid)
            elif not state.allocations[uid].cpus and (limit := self._limit(uid)):
                self._cgroups.restore_quota(uid, limit)
        except FileNotFoundError:
            pass  # The pod has just gone.
        except OSError as error:
            self.problem = f"cannot change pods' own CFS quotas: {error.strerror}"


def _send(due: list[Track]) -> dict[str, Pin]:
    """Those on pools make way first."""
    due = sorted(due, key=lambda track: track.pin.quota == NO_QUOTA)
    return {track.container.id: track.send(datetime.now(UTC)) for track in due}
