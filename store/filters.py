"""What history can be filtered by, and whether an event passes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from .cpuset import MAX_CPUS
from .decisions import KINDS, Allocate, Event, Move, Observe, Reclaim, Release, Resize
from .errors import Invalid
from .records import Record
from .request import NodeId, Text

MAX_SEQ = 2**62


class Filter(Record, frozen=True, kw_only=True):
    """Which events, and in what order. `after` is a cursor, so it counts down if `desc`."""

    after: Annotated[int, Meta(ge=0, le=MAX_SEQ)] | None = None
    limit: Annotated[int, Meta(ge=0, le=MAX_SEQ)] | None = None
    order: Literal["asc", "desc"] = "asc"
    kind: str | tuple[str, ...] = ()
    pod: Text | None = None
    namespace: Text | None = None
    name: Text | None = None
    cpu: Annotated[int, Meta(ge=0, lt=MAX_CPUS)] | None = None
    numa: NodeId | None = None
    actor: Text | None = None
    since: Annotated[datetime, Meta(tz=True)] | None = None
    until: Annotated[datetime, Meta(tz=True)] | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        return (self.kind,) if isinstance(self.kind, str) else self.kind

    def __post_init__(self) -> None:
        for kind in set(self.kinds) - set(KINDS):
            raise Invalid(f"no event has the kind {kind!r}; there are {', '.join(KINDS)}")

    def passes(self, event: Event) -> bool:
        pod = event.pod
        return (
            (self.pod is None or (pod is not None and self.pod in (pod.uid, str(pod))))
            and (self.namespace is None or (pod is not None and self.namespace == pod.namespace))
            and (self.name is None or (pod is not None and self.name == pod.name))
            and (self.cpu is None or bool(touched(event)[0] >> self.cpu & 1))
            and (self.numa is None or self.numa in touched(event)[1])
            and self.actor in (None, event.actor)
            and (not self.kind or event.kind in self.kinds)
        )


def touched(event: Event) -> tuple[int, Sequence[int]]:
    """The mask of the CPUs, and the NUMA nodes, that an event gave, took or saw."""
    if type(event) is Allocate:
        return event.cpus.mask | event.withheld.mask, event.numa_nodes
    if type(event) is Release:
        return event.cpus.mask, event.numa_nodes
    if isinstance(event, Move | Resize):
        cpus = event.cpus | event.withheld | event.previous
        return cpus.mask, event.numa_nodes + event.previous_nodes
    if type(event) is Reclaim:
        return (event.cpus | event.previous).mask, (event.numa_node,)
    if type(event) is Observe:
        return (event.wanted | (event.cpus or ())).mask, ()
    return 0, ()
