"""What one pod holds now."""

from collections.abc import Mapping
from datetime import datetime

from .cpuset import NO_CPUS, CpuSet, union
from .records import EMPTY, Record, freeze
from .request import Request, running_together
from .selectors import Pod


class Finding(Record, frozen=True):
    """How a pod or container differs from what was decided: its last `observe` event."""

    code: str
    cpus: CpuSet | None
    reason: str = ""


class Allocation(Record, frozen=True, gc=False):
    """A pod that runs on a pool has no `cpus`, and has `numa_nodes` only if it is bound to some.

    `containers` holds the slices, `memory` the bytes bound to each node, and `grown` the CPUs
    that each resize added, oldest first.
    """

    request: Request
    since: datetime
    cpus: CpuSet = NO_CPUS
    numa_nodes: tuple[int, ...] = ()
    containers: Mapping[str, CpuSet] = EMPTY
    memory: Mapping[int, int] = EMPTY
    withheld: CpuSet = NO_CPUS
    unmet: tuple[str, ...] = ()
    grown: tuple[CpuSet, ...] = ()
    managed: bool = False

    def __post_init__(self) -> None:
        if self.containers is not EMPTY or self.memory is not EMPTY:
            freeze(self, "containers", "memory")

    @property
    def pod(self) -> Pod:
        return self.request.pod

    @property
    def qos(self) -> str:
        return self.request.qos

    def container_cpus(self, name: str) -> CpuSet:
        """A container's slice, or what the slices beside it leave. Nothing if it is `shared`."""
        if name in self.containers:
            return self.containers[name]
        for group in reversed(running_together(self.request.containers or ())):
            for one in group:
                if one.name == name:
                    slices = union(self.containers.get(other.name, NO_CPUS) for other in group)
                    return NO_CPUS if one.shared else self.cpus - slices
        return self.cpus

    @property
    def held_for_init(self) -> CpuSet:
        """CPUs that only init containers use. The pod keeps them, as those may run again."""
        running = running_together(self.request.containers or ())[-1]
        used = union(self.container_cpus(one.name) for one in running)
        return union(self.containers.values()) - used
