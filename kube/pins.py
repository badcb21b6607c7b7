"""A container, and the cgroup settings that the decisions mean for it."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from ..store.cpuset import NO_CPUS, CpuSet
from ..store.selectors import Pod
from ..store.state import State

NO_QUOTA = -1
MIN_QUOTA = 1000  # Microseconds. The kernel takes no less.
Limits = Mapping[str, int]  # The kubelet's, in millicpus, by container and "" for the whole pod.


class Container(NamedTuple):
    """One run of a container. It began no earlier than `since`; `quota` is the kubelet's."""

    id: str
    pod: Pod
    name: str
    since: datetime | None = None
    quota: int = 0
    lifted: bool = False  # The runtime has it without that quota.
    period: int = 0

    def quota_under(self, limits: Limits) -> int:
        """The kubelet's quota, which the runtime forgets once it has been lifted."""
        limit = limits.get(self.name)
        return self.quota or (quota_of(limit, self.period) if limit and self.period else 0)


class Pin(NamedTuple):
    """What is empty or 0 is left as it is."""

    cpus: CpuSet = NO_CPUS
    mems: CpuSet = NO_CPUS
    quota: int = 0

    @property
    def is_dedicated(self) -> bool:
        return self.quota == NO_QUOTA

    def holds_in(self, found: "Pin") -> bool:
        return (
            self.cpus.mask in (0, found.cpus.mask)
            and self.mems.mask in (0, found.mems.mask)
            and self.quota in (0, found.quota)
        )


def quota_of(millicpus: int, period: int) -> int:
    return max(MIN_QUOTA, millicpus * period // 1000)


def pin_for(state: State, container: Container) -> Pin:
    """A pod with no allocation gets the shared pool."""
    if not (held := state.allocations.get(container.pod.uid)):
        return Pin(state.shared or state.topology.online)
    cpus = state.cpus_of(container.pod.uid, container.name)
    mems = CpuSet(held.memory.keys()) if held.memory else NO_CPUS
    return Pin(cpus, mems, NO_QUOTA if held.cpus and cpus.issubset(held.cpus) else 0)
