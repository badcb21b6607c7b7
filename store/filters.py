"""What history can be filtered by, and which of those subjects an event has."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from .cpuset import MAX_CPUS, bits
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

    def wanted(self) -> list[list[str]]:
        """The `subjects` that an event must have: one from each list."""
        for kind in set(self.kinds) - set(KINDS):
            raise Invalid(f"no event has the kind {kind!r}; there are {', '.join(KINDS)}")
        fields = ("namespace", "name", "cpu", "numa", "actor")
        given = [[f"{f}={value}"] for f in fields if (value := getattr(self, f)) is not None]
        if self.pod is not None:  # Any of its slashes may be the one that ends the namespace.
            names = [self.pod[at + 1 :] for at, char in enumerate(self.pod) if char == "/"]
            given.append([f"uid={self.pod}", *(f"name={name}" for name in names)])
        return [*given, [f"kind={kind}" for kind in self.kinds]] if self.kinds else given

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
        return (event.cpus | event.previous).mask, [event.numa_node]
    if type(event) is Observe:
        return (event.wanted | (event.cpus or ())).mask, ()
    return 0, ()


def subjects(events: Sequence[Event]) -> set[str]:
    """All that a filter could find these events by."""
    cpus, nodes = 0, set[int]()
    for mask, node_ids in map(touched, events):
        cpus |= mask
        nodes.update(node_ids)
    pods = [pod for event in events if (pod := event.pod)]
    return {
        *(f"kind={kind.__name__.lower()}" for kind in set(map(type, events))),
        *(f"actor={actor}" for actor in {event.actor for event in events}),
        *(f"namespace={namespace}" for namespace in {pod.namespace for pod in pods}),
        *[f"uid={pod.uid}" for pod in pods],
        *[f"name={pod.name}" for pod in pods],
        *[f"cpu={cpu}" for cpu in bits(cpus)],
        *[f"numa={node}" for node in nodes],
    }
