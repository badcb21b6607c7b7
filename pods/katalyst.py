"""Katalyst's QoS level, enhancements and microtopology affinity."""

from collections.abc import Iterator, Mapping
from functools import partial
from math import ceil
from typing import Any

from ..store.cpuset import CpuSet
from ..store.errors import Invalid
from ..store.records import conform
from ..store.selectors import EVERY_NAMESPACE, Term
from .fields import choice, naming, refuse_unknown, sequence, shown, text
from .pod import Manifest
from .quantity import parse_quantity
from .settings import (
    Reader,
    Setting,
    any_case,
    json_object,
    read_annotations,
    reclaimed_resource,
    unknown_fields,
    unsupported,
)

QOS_LEVEL = "katalyst.kubewharf.io/qos_level"
MEMORY = "katalyst.kubewharf.io/memory_enhancement"
CPU = "katalyst.kubewharf.io/cpu_enhancement"
AFFINITY = "katalyst.kubewharf.io/microtopology_affinity"
ANTI_AFFINITY = "katalyst.kubewharf.io/microtopology_antiaffinity"
NUMA_NUMBER = "katalyst.kubewharf.io/numa_number"
NUMA_IDS = "katalyst.kubewharf.io/numa_ids"
POD_TOTAL = "pod.kubernetes.io/pod-aggregated-requests"
RECLAIMED_CPU = "resource.katalyst.kubewharf.io/reclaimed_millicpu"

_LEVELS = {f"{qos}_cores": qos for qos in ("dedicated", "shared", "reclaimed", "system")}
_MEMORY_FIELDS = ("numa_binding", "numa_exclusive", "rss_overuse_threshold", "oom_priority")
_CPU_FIELDS = (
    *("cpuset_pool", "numa_share", "align_by_socket", "distribute_evenly_across_numa"),
    *("full_pcpus_pairing", NUMA_NUMBER, NUMA_IDS, "suppression_tolerance_rate"),
    *("cpu_burst_policy", "cpu_burst_threshold", "cpu_burst_percent"),
)


def read(manifest: Manifest) -> Iterator[Setting]:
    readers: dict[str, Reader] = {
        QOS_LEVEL: _qos_level,
        MEMORY: _memory_enhancement,
        CPU: _cpu_enhancement,
        NUMA_NUMBER: partial(_misplaced, NUMA_NUMBER),
        NUMA_IDS: partial(_misplaced, NUMA_IDS),
        AFFINITY: partial(_terms, AFFINITY, "affinity"),
        ANTI_AFFINITY: partial(_terms, ANTI_AFFINITY, "anti_affinity"),
    }
    settings = list(read_annotations(manifest, readers))
    if Setting(QOS_LEVEL, "qos", "dedicated") in settings:
        settings += _size(manifest)
    if Setting(MEMORY, "numa", "exclusive") in settings:
        settings = [_beside_exclusive(one) for one in settings]
    elif any((one.key, one.field) == (CPU, "numa") for one in settings):
        # Binding means one node only until cpu_enhancement asks for others.
        settings = [one for one in settings if one != Setting(MEMORY, "numa", "single")]
    yield from settings
    yield from reclaimed_resource(manifest, RECLAIMED_CPU)


def _qos_level(level: str) -> Iterator[Setting]:
    yield Setting(QOS_LEVEL, "qos", choice(level, _LEVELS, "the level"))


def _misplaced(key: str, value: str) -> Iterator[Setting]:
    yield unsupported(key, f"this has no effect as an annotation; put it inside {CPU}")


def _size(manifest: Manifest) -> Iterator[Setting]:
    """The pod's total where one is given, else the main container's request; rounded up."""
    if POD_TOTAL in manifest.annotations:
        with naming(POD_TOTAL):
            total = json_object(text(manifest.annotations[POD_TOTAL], "its value"), ["cpu"])
            cpus = ceil(parse_quantity(total.get("cpu"), "cpu"))
        yield Setting(POD_TOTAL, "cpus", cpus, implied=True)
        return
    main = next(one for one in manifest.containers if one.role == "app")
    sized = manifest if "cpu" in manifest.pod_resources else manifest.resources[main.name]
    yield Setting(QOS_LEVEL, "cpus", ceil(sized.request("cpu") / 1000), implied=True)
    for name in (one.name for one in manifest.containers if one.role == "app"):
        if manifest.resources[name].request("cpu") > sized.request("cpu"):
            cause = f"the first container, {main.name}, sizes the pod, though {name} asks for more"
            yield unsupported(QOS_LEVEL, f"{cause}; list that first, or give spec.resources")
            break


def _memory_enhancement(source: str) -> Iterator[Setting]:
    fields = json_object(source, _MEMORY_FIELDS)
    yield from unknown_fields(MEMORY, fields, _MEMORY_FIELDS)
    binding, exclusive = _flag(fields, "numa_binding"), _flag(fields, "numa_exclusive")
    if binding and exclusive:
        yield Setting(MEMORY, "numa", "exclusive")
        yield Setting(MEMORY, "lend", True, implied=True)
    elif binding:
        yield Setting(MEMORY, "numa", "single")
    elif exclusive:
        yield unsupported(MEMORY, "numa_exclusive has no effect without numa_binding")


def _cpu_enhancement(source: str) -> Iterator[Setting]:
    fields = json_object(source, _CPU_FIELDS)
    yield from unknown_fields(CPU, fields, _CPU_FIELDS)
    yield from _nodes(fields)
    if _flag(fields, "full_pcpus_pairing"):
        yield Setting(CPU, "cores", "whole", if_dedicated=True)
    if text(fields.get("cpuset_pool"), "cpuset_pool") not in ("", "share"):
        yield unsupported(CPU, "cpuset_pool is not supported; there is one shared pool")
    if not _flag(fields, "numa_share", default="true"):
        yield unsupported(CPU, "numa_share is not supported; other pods may use the same node")
    if _flag(fields, "align_by_socket"):
        yield unsupported(CPU, "align_by_socket is not supported; the nearest nodes are chosen")


def _nodes(fields: Mapping[str, Any]) -> Iterator[Setting]:
    evenly = _flag(fields, "distribute_evenly_across_numa")
    number = text(fields.get(NUMA_NUMBER), NUMA_NUMBER) or "1"
    if not (number.isascii() and number.isdigit() and number[0] != "0"):
        raise Invalid(f"{NUMA_NUMBER} must be a whole number from 1, not {shown(number)}")
    if ids := text(fields.get(NUMA_IDS), NUMA_IDS).strip():
        with naming(NUMA_IDS):
            yield Setting(CPU, "numa", CpuSet.parse(ids))
        return
    if evenly:
        yield Setting(CPU, "numa", "spread")
    elif number != "1":
        yield Setting(CPU, "numa", "restricted")
    if number != "1":
        yield unsupported(CPU, f"{NUMA_NUMBER} above 1 is not supported; use {NUMA_IDS}")


def _beside_exclusive(setting: Setting) -> Setting:
    """What another of the pod's settings comes to when the pod owns whole NUMA nodes."""
    if setting.key == AFFINITY:
        raise Invalid(f"{AFFINITY} asks for neighbours, and numa_exclusive in {MEMORY} for none")
    if setting.key != CPU or setting.field == "unsupported":
        return setting
    if setting.value in ("spread", "whole"):
        raise Invalid(
            f"distribute_evenly_across_numa and full_pcpus_pairing in {CPU} "
            f"cannot be combined with numa_exclusive in {MEMORY}"
        )
    return unsupported(CPU, "the nodes of a numa_exclusive pod cannot be chosen or counted")


def _terms(key: str, field: str, source: str) -> Iterator[Setting]:
    groups = json_object(source, ("required", "preferred"))
    refuse_unknown(groups, ("required", "preferred"), "its value")
    for group, items in groups.items():
        for index, item in enumerate(sequence(items, group)):
            place = f"{group}[{index}]"
            given = any_case(item, ("matchLabels", "zone"), place)
            refuse_unknown(given, ("matchLabels", "zone"), place)
            if not given.get("matchLabels"):
                raise Invalid(f"{place} needs at least one label in matchLabels")
            term = {
                "match_labels": given["matchLabels"],
                "namespaces": [EVERY_NAMESPACE],
                "zone": text(given.get("zone"), f"{place}.zone") or "numa",
                "required": group == "required",
            }
            with naming(place):
                yield Setting(key, field, conform(term, Term))


def _flag(fields: Mapping[str, Any], name: str, default: str = "false") -> bool:
    return choice(text(fields.get(name), name) or default, {"true": True, "false": False}, name)
