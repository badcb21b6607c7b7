"""What a pod asks of the node."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from .cpuset import MAX_CPUS
from .errors import Invalid
from .records import Record, conform, freeze
from .selectors import Name, Pod, Term

MAX_TEXT = 2000
Count = Annotated[int, Meta(ge=0, le=MAX_CPUS)]
Amount = Count | Annotated[float, Meta(ge=0, le=MAX_CPUS)]
Bytes = Annotated[int, Meta(ge=0, le=2**60)]
NodeId = Annotated[int, Meta(ge=0, le=1023)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Terms = Annotated[tuple[Term, ...], Meta(max_length=32)]
Qos = Literal["dedicated", "shared", "reclaimed", "system"]
NumaMode = Literal["prefer", "restricted", "single", "exclusive", "spread"]
CoreMode = Literal["pack", "whole", "spread", "isolate"]


class Container(Record, frozen=True):
    """A container of a dedicated pod.

    It gets a slice of `cpus` CPUs; with 0, it shares whatever the slices leave of the pod's set.
    A `shared` one stays on the shared pool, and `cpus` is what it requests there.
    """

    name: Name
    cpus: Amount = 0
    role: Literal["app", "init", "sidecar"] = "app"
    shared: bool = False

    @property
    def slice_size(self) -> int:
        return 0 if self.shared else int(self.cpus)


class Request(Record, frozen=True, gc=False):
    """A pod and what it needs. docs/library.md describes each field."""

    pod: Pod
    cpus: Amount
    qos: Qos = "dedicated"
    memory: Bytes | None = None
    numa: NumaMode | Mapping[NodeId, Count] = "prefer"
    cores: CoreMode = "pack"
    cores_required: bool = True
    containers: Annotated[tuple[Container, ...], Meta(max_length=256)] | None = None
    affinity: Terms = ()
    anti_affinity: Terms = ()
    lend: bool = False
    movable: bool = True
    isolated: bool = False
    unsupported: Annotated[tuple[Text, ...], Meta(max_length=64)] = ()

    def __post_init__(self) -> None:
        if type(self.numa) is dict:
            freeze(self, "numa")

    @property
    def shared_millicpus(self) -> int:
        """What this pod requests of the shared pool."""
        if self.qos == "shared":
            return round(self.cpus * 1000)
        if not self.containers:
            return 0
        return peak(self.containers, lambda one: round(one.cpus * 1000) if one.shared else 0)

    @property
    def withholds(self) -> bool:
        """Whether the siblings of this pod's CPUs are kept idle. A whole node has none to keep."""
        return self.cores == "isolate" and self.numa != "exclusive"

    @property
    def is_choosy(self) -> bool:
        """Whether this pod has a say in who its neighbours are."""
        return bool(self.affinity or self.anti_affinity or self.numa == "exclusive")

    def checked(self) -> "Request":
        """This request in its stored form, or `Invalid` if it is malformed or contradictory."""
        return conform(self, Request).coherent()

    def coherent(self) -> "Request":
        """The half of `checked` that looks across fields, once their types are known to hold."""
        pod = self.pod
        if not f"{pod.uid}{pod.namespace}{pod.name}".isprintable():
            raise Invalid(f"the UID or name of {str(pod)!r} holds a character that does not print")
        for term in self.affinity + self.anti_affinity:
            term.check()
        if self.qos != "dedicated":
            self._check_pooled()
            return self
        if self.cpus < 1 or self.cpus % 1:
            raise Invalid(
                f"{pod} asks for {self.cpus:g} dedicated CPUs; ask for a whole number from 1, "
                "or set qos to shared"
            )
        if not isinstance(self.numa, str) and sum(self.numa.values()) != self.cpus:
            raise Invalid(f"the counts in numa must add up to the {self.cpus:g} CPUs of {pod}")
        if self.containers:
            self._check_slices(self.containers)
        return self if type(self.cpus) is int else replace(self, cpus=int(self.cpus))

    def _check_pooled(self) -> None:
        if setting := (
            (self.numa == "exclusive" and "numa: exclusive")
            or (self.cores != "pack" and f"cores: {self.cores}")
            or (self.containers and "containers")
            or (self.lend and "lend")
            or (self.isolated and "isolated")
        ):
            raise Invalid(f"{setting} is for dedicated pods, and {self.pod} is {self.qos}")
        if not self.numa:
            raise Invalid(f"numa names no node for {self.pod}")

    def _check_slices(self, containers: Sequence[Container]) -> None:
        if len({one.name for one in containers}) < len(containers):
            raise Invalid(f"two containers of {self.pod} have the same name")
        for one in containers:
            if one.cpus % 1 and not one.shared:
                raise Invalid(
                    f"container {one.name!r} asks for {one.cpus:g} dedicated CPUs; "
                    "ask for a whole number, or mark it shared"
                )
        # Containers with no slice need at least one CPU, between them, that no slice has.
        needed = max(
            sum(one.slice_size for one in group) + any(not (c.shared or c.cpus) for c in group)
            for group in running_together(containers)
        )
        if needed > self.cpus:
            raise Invalid(
                f"the containers of {self.pod} need {needed} CPUs at once, "
                f"and the pod asks for {self.cpus:g}"
            )


def running_together(containers: Sequence[Container]) -> list[list[Container]]:
    """Each init container with the sidecars started before it, and last the running pod."""
    groups, sidecars = [], []
    for one in containers:
        if one.role == "sidecar":
            sidecars.append(one)
        elif one.role == "init":
            groups.append([*sidecars, one])
    return [*groups, [one for one in containers if one.role != "init"]]


def peak(containers: Sequence[Container], size: Callable[[Container], int]) -> int:
    """The most that a pod's containers need at any one time."""
    return max(sum(map(size, group)) for group in running_together(containers))
