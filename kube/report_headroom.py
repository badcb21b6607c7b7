"""What a Node offers to best-effort pods, as a pure function of its state and its pods."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..pods import parse_quantity
from ..pods.katalyst import RECLAIMED_CPU
from ..pods.koordinator import BATCH_CPU
from ..pods.pod import Manifest, read_pod
from ..store.errors import Invalid
from ..store.state import State
from .claims import overhead

Json = dict[str, Any]
CPU_NAMES = (RECLAIMED_CPU, BATCH_CPU)
MEMORY_NAMES = ("resource.katalyst.kubewharf.io/reclaimed_memory", "kubernetes.io/batch-memory")
# Lists the resources that we put on the Node, so that nobody else's are changed or withdrawn.
ADVERTISED = "numaledger/advertised"


def headroom(state: State, pods: Sequence[Json], node: Json) -> dict[str, int]:
    """The reclaim pool in thousandths of a CPU, and the memory that no other pod requested.

    Each is offered under two names, less what pods hold under the other, so it is sold once.
    """
    unfinished = list(_unfinished(pods))

    def requested(name: str) -> int:
        return sum(read.request(name) + overhead(pod, name) for pod, read in unfinished) // 1000

    allocatable = int(parse_quantity(node["status"].get("allocatable", {}).get("memory", 0)))
    supplies = {
        CPU_NAMES: 1000 * len(state.reclaim),
        MEMORY_NAMES: allocatable - requested("memory"),
    }
    return {
        name: max(0, supply - requested(other))
        for names, supply in supplies.items()
        for name, other in (names, names[::-1])
    }


def advertised_by_others(node: Json) -> set[str]:
    present = node["status"].get("capacity", {}).keys() & {*CPU_NAMES, *MEMORY_NAMES}
    return set(present) - _ours(node)


def status_patch(node: Json, offers: Mapping[str, int]) -> Json | None:
    """The merge patch that leaves exactly these offers of ours on a Node, if it needs one."""
    amounts = dict.fromkeys(_ours(node)) | {name: str(amount) for name, amount in offers.items()}
    in_place = all(
        name in (shown := node["status"].get(field, {})) and parse_quantity(shown[name]) == amount
        for field in ("capacity", "allocatable")
        for name, amount in offers.items()
    )
    if in_place and _ours(node) == offers.keys():
        return None
    return {
        "metadata": {"annotations": {ADVERTISED: ",".join(sorted(offers)) or None}},
        "status": {"capacity": amounts, "allocatable": amounts},
    }


def _ours(node: Json) -> set[str]:
    listed = node["metadata"].get("annotations", {}).get(ADVERTISED, "")
    return set(listed.split(",")) & {*CPU_NAMES, *MEMORY_NAMES}


def _unfinished(pods: Sequence[Json]) -> Iterator[tuple[Json, Manifest]]:
    for pod in pods:
        with suppress(Invalid):
            yield pod, read_pod(pod)
