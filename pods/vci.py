"""VCI's annotations: one set for the whole pod, with optional counts for each NUMA node."""

from collections.abc import Iterator
from typing import Any

from ..store.errors import Invalid
from .fields import mapping, refuse_misspelt, sequence, shown, text
from .pod import Manifest
from .quantity import parse_quantity, to_number
from .settings import Setting, any_case, json_object, read_annotations, unknown_fields, unsupported

SPEC = "vci.volcengine.com/pod-resource-spec"
OPTIONS = "vci.volcengine.com/cpu-static-policy-options"
_SPEC_FIELDS = ("resources", "cpuInfo", "memoryInfo", "deviceInfo")


def read(manifest: Manifest) -> Iterator[Setting]:
    return read_annotations(manifest, {SPEC: _spec, OPTIONS: _options})


def _spec(source: str) -> Iterator[Setting]:
    spec = json_object(source, _SPEC_FIELDS)
    yield from unknown_fields(SPEC, spec, _SPEC_FIELDS)
    resources = any_case(spec.get("resources"), ("requests", "limits"), "resources")
    limits = mapping(resources.get("limits"), "resources.limits")
    refuse_misspelt(limits, ["cpu"], "resources.limits")
    cpus = to_number(parse_quantity(limits.get("cpu", 0), "resources.limits.cpu"))
    yield Setting(SPEC, "qos", "dedicated" if cpus and cpus % 1 == 0 else "shared")
    if cpus:
        yield Setting(SPEC, "cpus", cpus)

    counts: dict[int, int] = {}
    for index, item in enumerate(sequence(spec.get("cpuInfo"), "cpuInfo")):
        place = f"cpuInfo[{index}]"
        quota = any_case(item, ("resource", "limit", "node"), place)
        if (resource := text(quota.get("resource"), f"{place}.resource")) != "cpu-quota":
            yield unsupported(SPEC, f"only cpu-quota is applied in cpuInfo, not {shown(resource)}")
            continue
        node = _whole(quota.get("node"), f"{place}.node")
        if node in counts:
            raise Invalid(f"cpuInfo lists node {node} twice")
        counts[node] = _whole(quota.get("limit"), f"{place}.limit")
    if counts:
        if (total := sum(counts.values())) != cpus:
            raise Invalid(f"the limits in cpuInfo add up to {total}, and limits.cpu is {cpus}")
        yield Setting(SPEC, "numa", {node: count for node, count in counts.items() if count})
        yield Setting(SPEC, "memory", None, implied=True)  # Quotas place CPUs and nothing else.


def _whole(value: Any, place: str) -> int:
    amount = parse_quantity(value, place)
    if amount % 1:
        raise Invalid(f"{place} must be a whole number, not {shown(value)}")
    return int(amount)


def _options(option: str) -> Iterator[Setting]:
    if option == "full-pcpus-one-thread-only":
        yield Setting(OPTIONS, "cores", "spread", if_dedicated=True)
        yield Setting(OPTIONS, "cores_required", True, if_dedicated=True)
    elif option:
        yield unsupported(OPTIONS, f"{shown(option)} is not supported")
