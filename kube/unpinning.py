"""Undoing enforcement, so that the agent can be removed from a node."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..store.cpuset import NO_CPUS
from ..store.decisions import Event, Reclaim, Release
from ..store.errors import Invalid, LedgerError
from ..store.records import EMPTY
from ..store.state import State
from . import nri
from .cgroups import Cgroups
from .pins import Container, Limits, Pin
from .plugin import container_of

LIMIT_SECONDS = 60


def unpin_all(
    socket: Path, cgroups: Cgroups, memory_too: bool, limits: Mapping[str, Limits]
) -> int:
    """Give each container all CPUs and its quota back, and count those that changed."""
    everything, pins = cgroups.allowed(), dict[str, tuple[Container, Pin]]()
    if not everything.cpus:
        raise Invalid(f"found no pods' cgroups in {cgroups.root}; see --cgroup-root")

    def synchronize(message: Any) -> dict[str, Pin]:
        pods = {pod.id: pod for pod in message.pods}
        for one in message.containers:
            cpu = one.linux.resources.cpu
            if one.state != nri.STOPPED and one.pod_id in pods:
                container = container_of(pods[one.pod_id], one)
                mems = everything.mems if cpu.mems and memory_too else NO_CPUS
                own = limits.get(container.pod.uid, EMPTY)
                quota = container.quota_under(own) if container.lifted else 0
                if not _holds(cgroups, container, pin := Pin(everything.cpus, mems, quota)):
                    pins[one.id] = container, pin
        return {container_id: pin for container_id, (_, pin) in pins.items()}

    try:
        nri.push(socket, synchronize)
    except OSError as error:
        raise LedgerError(f"cannot reach NRI at {socket}: {error}") from None
    deadline = time.monotonic() + LIMIT_SECONDS
    while left := [one for one, pin in pins.values() if not _holds(cgroups, one, pin)]:
        if time.monotonic() > deadline:
            raise LedgerError(
                f"{left[0].pod} is still pinned; look in the runtime's log, and retry"
            )
        time.sleep(0.1)
    return len(pins)


def restore_pod_quotas(cgroups: Cgroups, limits: Mapping[str, Limits]) -> None:
    for uid, own in limits.items():
        try:
            if limit := own.get(""):
                cgroups.restore_quota(uid, limit)
        except FileNotFoundError:
            pass  # The pod has just gone.
        except OSError as error:
            raise LedgerError(f"cannot restore pods' own CFS quotas: {error}") from None


def withdraw(state: State) -> list[Event]:
    """The ledger's side of it: the agent's allocations end, and nothing applies decisions."""
    reason = "the node was unpinned"
    pools = [Reclaim(node.id, NO_CPUS, reason=reason) for node in state.topology.cpu_nodes]
    managed = [uid for uid, held in state.allocations.items() if held.managed]
    ending = [replace(state.config, mode="", reason=reason)] if state.config.mode else []
    return [*pools, *(Release(uid, reason=reason) for uid in managed), *ending]


def _holds(cgroups: Cgroups, container: Container, pin: Pin) -> bool:
    cgroup = cgroups.container(container.pod.uid, container.id)
    found = cgroups.read(cgroup, pin) if cgroup else None
    return not found or pin.holds_in(found)
