"""Everything that can be decided about a node. An event is a decision that the log has stamped.

A policy gives the positional fields and a `reason`; the store works out the rest.
docs/events.md describes each field.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, get_args

from msgspec import Meta
from msgspec.structs import replace

from .cpuset import NO_CPUS, CpuSet
from .errors import Invalid, Refused
from .records import EMPTY, Record, conform, freeze
from .request import MAX_TEXT, Bytes, CoreMode, NodeId, Request, Text
from .selectors import Name, Pod
from .topology import Topology

NEVER = datetime.fromtimestamp(0, UTC)
GENESIS = "0" * 64  # The hash that the first event follows.
DEFAULT_MEMORY_RESERVE = 256 * 2**20
Numbers = Annotated[Mapping[str, Any], Meta(max_length=64)]
SETTINGS = (
    "topology", "reserved", "cordoned", "strict_reservation", "memory_reserve", "node", "boot_id",
    "sysfs", "mode",
)  # fmt: skip
Mode = Literal["", "record", "enforce"]
PodCode = Literal["drift", "unpinned", "pending", "failed", "degraded", "agreed"]
NodeCode = Literal["started", "stopped", "downtime", "applied"]


class Decision(Record, frozen=True, gc=False, kw_only=True, tag_field="kind", tag=str.lower):
    """`more` counts the events that follow this one in its commit."""

    reason: Text = ""
    seq: int = 0
    time: datetime = NEVER
    actor: str = ""
    more: int = 0
    hash: str = ""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Configure(Decision, frozen=True):
    """The machine and the operator's settings. `fact` marks a change of the machine itself."""

    topology: Topology
    reserved: CpuSet = NO_CPUS
    cordoned: CpuSet = NO_CPUS
    strict_reservation: bool = False
    memory_reserve: Bytes = DEFAULT_MEMORY_RESERVE
    node: Name = "node"
    boot_id: Text = ""
    sysfs: Text = ""
    log_id: str = ""
    fact: bool = False
    mode: Mode = ""
    pod: ClassVar[None] = None

    def amended(self, settings: Mapping[str, Any]) -> "Configure":
        """With these settings in place of its own, as it would be stored."""
        for name in settings.keys() - SETTINGS:
            raise Invalid(f"there is no setting {name!r}; there are {', '.join(SETTINGS)}")
        return conform(replace(self, **settings), Configure)


class Grant(Decision, frozen=True, kw_only=True):
    """What a pod has besides its CPUs, and how the policy came to it."""

    numa_nodes: tuple[NodeId, ...] = ()
    containers: Mapping[Name, CpuSet] = EMPTY
    memory: Mapping[NodeId, Bytes] = EMPTY
    withheld: CpuSet = NO_CPUS
    ruled_out: Mapping[NodeId, Text] = EMPTY
    unmet: Annotated[tuple[Text, ...], Meta(max_length=256)] = ()

    def __post_init__(self) -> None:
        if self.containers or self.memory or self.ruled_out:
            freeze(self, "containers", "memory", "ruled_out")


class Allocate(Grant, frozen=True):
    """A request got these CPUs: none, if it runs on a pool. A `fact` is adopted as found.

    The node's agent releases a `managed` pod when it stops, and no other.
    """

    request: Request
    cpus: CpuSet = NO_CPUS
    fact: bool = False
    managed: bool = False

    @property
    def pod(self) -> Pod:
        return self.request.pod


class Resize(Grant, frozen=True):
    """A running pod's request changed, and its CPUs with it."""

    request: Request
    cpus: CpuSet = NO_CPUS
    previous: CpuSet = NO_CPUS
    previous_nodes: tuple[NodeId, ...] = ()
    fact: bool = False

    @property
    def pod(self) -> Pod:
        return self.request.pod

    @property
    def uid(self) -> str:
        return self.request.pod.uid


class Move(Grant, frozen=True):
    """A running pod went to other CPUs or, if it runs on a pool, to other `numa_nodes`.

    With `cores`, its request has that from now on: `isolate` keeps its new siblings idle.
    """

    uid: Name
    cpus: CpuSet = NO_CPUS
    cores: CoreMode | None = None
    previous: CpuSet = NO_CPUS
    previous_nodes: tuple[NodeId, ...] = ()
    pod: Pod | None = None
    fact: bool = False

    def amend(self, request: Request) -> Request:
        return replace(request, cores=self.cores) if self.cores else request


class Release(Decision, frozen=True):
    """A pod gave back all that it had."""

    uid: Name
    cpus: CpuSet = NO_CPUS
    numa_nodes: tuple[NodeId, ...] = ()
    pod: Pod | None = None


class Reclaim(Decision, frozen=True):
    """A NUMA node's reclaim pool is now these CPUs."""

    numa_node: NodeId
    cpus: CpuSet
    previous: CpuSet = NO_CPUS
    numbers: Numbers = EMPTY
    pod: ClassVar[None] = None


class Refuse(Decision, frozen=True):
    """A request got nothing."""

    request: Request
    code: Name
    numbers: Numbers = EMPTY

    @staticmethod
    def of(request: Request, error: Refused) -> "Refuse":
        return Refuse(request, error.code, error.numbers, reason=str(error)[:MAX_TEXT])

    @property
    def pod(self) -> Pod:
        return self.request.pod


class Observe(Decision, frozen=True):
    """What the kernel really had for a pod or container, from as early as `since`.

    `cpus` is None if that is unknown. With no `uid`, it says when the node was watched.
    """

    uid: Name | None = None
    cpus: CpuSet | None = None
    code: Literal[PodCode, NodeCode] | None = None
    container: Name | None = None
    since: Annotated[datetime, Meta(tz=True)] | None = None
    wanted: CpuSet = NO_CPUS
    pod: Pod | None = None


Event = Configure | Allocate | Resize | Move | Release | Reclaim | Refuse | Observe
EVENT_TYPES = get_args(Event)
KINDS = tuple(kind.__name__.lower() for kind in EVENT_TYPES)
