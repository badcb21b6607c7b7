"""Koordinator's QoS class label, and its bind, exclusive and topology policies."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from ..store.errors import Invalid
from ..store.selectors import EVERY_NAMESPACE, Term
from .fields import choice, refuse_misspelt
from .pod import Manifest
from .settings import (
    Reader,
    Setting,
    json_object,
    read_annotations,
    reclaimed_resource,
    unknown_fields,
    unsupported,
)
from .sizing import to_cpus

T = TypeVar("T")

QOS_CLASS = "koordinator.sh/qosClass"
RESOURCE_SPEC = "scheduling.koordinator.sh/resource-spec"
TOPOLOGY_SPEC = "scheduling.koordinator.sh/numa-topology-spec"
RESOURCE_STATUS = "scheduling.koordinator.sh/resource-status"
BATCH_CPU = "kubernetes.io/batch-cpu"
# Terms select by label, so the pods that keep apart from each other are given one.
EXCLUSIVE_LABEL = "numaledger/cpu-exclusive-policy"

_CLASSES = {
    "LSE": "dedicated",
    "LSR": "dedicated",
    "LS": "shared",
    "BE": "reclaimed",
    "SYSTEM": "system",
}
_BIND = {
    "Default": "whole",
    "FullPCPUs": "whole",
    "SpreadByPCPUs": "spread",
    "ConstrainedBurst": "unpinned",
}
_EXCLUSIVE = {"None": None, "PCPULevel": "core", "NUMANodeLevel": "numa"}
_TOPOLOGY = {"BestEffort": "prefer", "Restricted": "restricted", "SingleNUMANode": "single"}
_RESOURCE_FIELDS = (
    "requiredCPUBindPolicy",
    "preferredCPUBindPolicy",
    "preferredCPUExclusivePolicy",
)
_TOPOLOGY_FIELDS = ("numaTopologyPolicy", "singleNUMANodeExclusive")


def read(manifest: Manifest) -> Iterator[Setting]:
    labels = manifest.pod.labels
    refuse_misspelt(labels, [QOS_CLASS], "metadata.labels")
    if QOS_CLASS in manifest.annotations and QOS_CLASS not in labels:
        raise Invalid(f"{QOS_CLASS} must be a label, not an annotation")
    qos = _policy(labels, QOS_CLASS, _CLASSES)
    readers: dict[str, Reader] = {
        RESOURCE_SPEC: partial(_resource_spec, qos),
        TOPOLOGY_SPEC: _topology_spec,
        RESOURCE_STATUS: _resource_status,
    }
    settings = list(read_annotations(manifest, readers))
    yield from settings
    yield from reclaimed_resource(manifest, BATCH_CPU)
    if qos is None or any(one.field == "qos" for one in settings):
        return
    yield Setting(QOS_CLASS, "qos", qos)
    if qos == "dedicated":
        lends = labels[QOS_CLASS] == "LSR"
        yield Setting(QOS_CLASS, "lend", lends, implied=lends)
        yield Setting(QOS_CLASS, "cpus", to_cpus(manifest.request("cpu")), implied=True)


def _resource_spec(qos: str | None, source: str) -> Iterator[Setting]:
    spec = json_object(source, _RESOURCE_FIELDS)
    yield from unknown_fields(RESOURCE_SPEC, spec, _RESOURCE_FIELDS)
    required = _policy(spec, "requiredCPUBindPolicy", _BIND)
    preferred = _policy(spec, "preferredCPUBindPolicy", _BIND)
    apart = _policy(spec, "preferredCPUExclusivePolicy", _EXCLUSIVE)
    # A pod on whole cores shares none, which is all that PCPULevel asks.
    cores = required or preferred or ("whole" if apart == "core" else None)
    setting = partial(Setting, RESOURCE_SPEC, if_dedicated=True)
    if cores == "unpinned":
        if qos in (None, "dedicated"):
            yield Setting(RESOURCE_SPEC, "qos", "shared")
    elif cores:
        yield setting("cores", cores)
        yield setting("cores_required", required is not None)
    if apart == "core" and cores != "whole":
        yield unsupported(RESOURCE_SPEC, "PCPULevel is applied only together with FullPCPUs")
    if apart == "numa":
        label = (EXCLUSIVE_LABEL, "NUMANodeLevel")
        others = Term(dict([label]), namespaces=(EVERY_NAMESPACE,), required=False)
        yield setting("labels", label)
        yield setting("anti_affinity", others)


def _topology_spec(source: str) -> Iterator[Setting]:
    spec = json_object(source, _TOPOLOGY_FIELDS)
    yield from unknown_fields(TOPOLOGY_SPEC, spec, _TOPOLOGY_FIELDS)
    if numa := _policy(spec, "numaTopologyPolicy", _TOPOLOGY):
        yield Setting(TOPOLOGY_SPEC, "numa", numa)
    if _policy(spec, "singleNUMANodeExclusive", {"Preferred": True, "Required": True}):
        yield unsupported(TOPOLOGY_SPEC, "singleNUMANodeExclusive is not supported")


def _resource_status(source: str) -> Iterator[Setting]:
    yield unsupported(RESOURCE_STATUS, "the CPUs that Koordinator's scheduler chose are not used")


def _policy(fields: Mapping[str, Any], name: str, meanings: Mapping[str, T]) -> T | None:
    return None if fields.get(name) in (None, "") else choice(fields[name], meanings, name)
