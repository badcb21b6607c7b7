"""The agent's answers to the container runtime. None waits for longer than the runtime will."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..store.errors import Refused
from ..store.selectors import Pod
from . import nri
from .containers import Containers
from .discretion import discreet
from .following import Follower
from .messages import Change, Configure, Created, StateChange, Updates
from .pins import NO_QUOTA, Container, Pin

MAX_WAIT_SECONDS = 1.0
RECONNECT_SECONDS = 0.25
LANDING_SECONDS = 0.05  # From sending updates to the first look at their cgroups.
SHARES_PER_CPU = 1024
log = logging.getLogger(__name__)


class Plugin:
    """`admit(pod, seconds)` tries for so long to get a pod its allocation, or raises `Refused`.

    It says whether the pod would rather wait than start on other CPUs than those.
    """

    def __init__(
        self,
        socket: Path,
        containers: Containers,
        admit: Callable[[Pod, float], bool],
        follower: Follower,
        changed: Callable[[], None],
    ) -> None:
        self.updates_due = threading.Event()
        self._socket, self._containers = socket, containers
        self._admit, self._follower, self._changed = admit, follower, changed
        self._afterwards: list[Callable[[], None]] = []
        self._patience, self._lost = MAX_WAIT_SECONDS, datetime.now(UTC)

    def run(self, stop: threading.Event) -> None:
        handlers = {
            "Configure": self._configure,
            "CreateContainer": self._create,
            "UpdateContainer": self._update,
            "StopContainer": self._stop,
            "StateChange": self._state_change,
        }
        while not stop.is_set():
            try:
                for _ in nri.serve(self._socket, "numaledger", self._synchronize, handlers):
                    self._follow_up()
            except OSError as error:
                with self._containers.lock:
                    if not self._containers.obstacle:
                        self._lost = datetime.now(UTC)
                    self._containers.in_runtime((), f"cannot reach NRI at {self._socket}: {error}")
            stop.wait(RECONNECT_SECONDS)

    def push_updates(self, stop: threading.Event) -> None:
        """In a thread of its own: the runtime may finish a creation first, which may need ours."""
        while self.updates_due.wait() and not stop.is_set():
            self.updates_due.clear()
            try:
                nri.push(self._socket, self._due)
            except OSError:  # They are still due, and `run` reports a lost runtime.
                stop.wait(RECONNECT_SECONDS)
            if not self.updates_due.wait(LANDING_SECONDS):
                self._changed()

    def _follow_up(self) -> None:
        """A thread that was woken sooner would have competed with the answer."""
        while self._afterwards:
            with suppress(RuntimeError):  # No thread could be started, so nothing is fetched early.
                self._afterwards.pop()()

    def _due(self, _: Any) -> dict[str, Pin]:
        with self._containers.lock:
            return self._containers.updates(patient=True)

    def _configure(self, payload: bytes) -> Any:
        given = Configure.FromString(payload)
        log.info("connected to %s %s", given.runtime, given.version)
        self._patience = min(MAX_WAIT_SECONDS, given.timeout_ms / 2000 or MAX_WAIT_SECONDS)
        events = nri.RUN_POD, nri.CREATE, nri.POST_START, nri.UPDATE, nri.STOP, nri.REMOVE
        return nri.subscription(*events)

    def _synchronize(self, message: Any) -> dict[str, Pin]:
        pods = {pod.id: pod for pod in message.pods}
        live = [c for c in message.containers if c.state != nri.STOPPED and c.pod_id in pods]
        containers = [container_of(pods[c.pod_id], c, self._lost) for c in live]
        self._follower.name(*(container.pod for container in containers))
        self._afterwards.append(self._changed)
        with self._containers.lock:
            self._containers.in_runtime(containers)
            return self._containers.updates(patient=False)

    def _create(self, payload: bytes) -> Any:
        change = Change.FromString(payload)
        container = container_of(change.pod, change.container, datetime.now(UTC))
        try:
            insists = self._admit(container.pod, self._patience)
            with self._containers.lock:
                pin, others = self._containers.create(container, insists)
        except Refused as error:  # The kubelet copies it into the pod's status.
            raise Refused(discreet(str(error), container.pod), error.code) from None
        return Created(adjust={"linux": nri.resources(pin)}, updates=nri.updates(others))

    def _update(self, payload: bytes) -> Any:
        """The runtime merges this into the kubelet's resize, which would bring the quota back."""
        change = Change.FromString(payload)
        container = container_of(change.pod, change.container, datetime.now(UTC))
        if quota := change.resources.cpu.quota.value:
            container = container._replace(quota=max(0, quota))
        with self._containers.lock:
            pin = self._containers.pin_now(container)
        self._afterwards.append(self._changed)
        return Updates(updates=nri.updates({container.id: pin}))

    def _stop(self, payload: bytes) -> None:
        """Its pod keeps its CPUs: the container may be started again."""
        self._forget(Change.FromString(payload).container.id)

    def _state_change(self, payload: bytes) -> None:
        change = StateChange.FromString(payload)
        if change.event == nri.REMOVE:
            self._forget(change.container.id)
        elif change.event == nri.RUN_POD:
            pod = Pod(change.pod.uid, change.pod.namespace, change.pod.name)
            self._afterwards.append(lambda: self._follower.fetch(pod, self._patience, wait=False))
        else:
            self._afterwards.append(self._changed)

    def _forget(self, container_id: str) -> None:
        with self._containers.lock:
            self._containers.forget(container_id)
        self._afterwards.append(self._changed)


def container_of(pod: Any, container: Any, since: datetime | None = None) -> Container:
    """A quota that has been lifted is known again if the pod is Guaranteed: it is the request."""
    cpu, parent = container.linux.resources.cpu, pod.linux.cgroup_parent
    quota = cpu.quota.value
    if (lifted := quota == NO_QUOTA) and "burstable" not in parent and "besteffort" not in parent:
        quota = cpu.shares.value * cpu.period.value // SHARES_PER_CPU
    labels = {one.key: one.value for one in pod.labels if not one.key.startswith("io.kubernetes.")}
    identity = Pod(pod.uid, pod.namespace, pod.name, labels)
    quota, period = max(0, quota), cpu.period.value
    return Container(container.id, identity, container.name, since, quota, lifted, period)
