"""The parts of a Kubernetes Pod that bear on its CPUs. Nothing else is read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal
from unicodedata import normalize
from uuid import NAMESPACE_URL, uuid5

from ..store.errors import Invalid
from ..store.records import conform
from ..store.request import Container, peak
from ..store.selectors import Pod
from .fields import mapping, naming, refuse_misspelt, refuse_unknown, sequence, shown, text
from .quantity import parse_quantity

MIRROR = "kubernetes.io/config.mirror"
MAX_CONTAINERS = 256
WORKLOADS = (
    *("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"),
    *("Job", "CronJob"),
)
_MISQUOTED = re.compile("[\u2018\u201c\u201e].*[\u2019\u201c\u201d]")
_RESOURCES = ("cpu", "memory", "ephemeral-storage")


@dataclass(frozen=True)
class Resources:
    """Requests and limits by resource name, in thousandths, rounded up as Kubernetes does."""

    requests: Mapping[str, int]
    limits: Mapping[str, int]

    def request(self, name: str) -> int:
        return self.requests.get(name, self.limit(name))

    def limit(self, name: str) -> int:
        return self.limits.get(name, 0)

    def __contains__(self, name: str) -> bool:
        return name in self.requests or name in self.limits


@dataclass(frozen=True)
class Manifest:
    """`containers` are in starting order, without CPUs yet; `resources` is keyed by their names."""

    pod: Pod
    annotations: Mapping[str, Any]
    containers: tuple[Container, ...]
    resources: Mapping[str, Resources]
    pod_resources: Resources

    def peak(self, size: Callable[[Resources], int]) -> int:
        return peak(self.containers, lambda one: size(self.resources[one.name]))

    def request(self, name: str) -> int:
        """The pod's own request, else its containers' peak, else the pod's own limit."""
        if name not in self.pod_resources.requests and self.containers_ask_for(name):
            return self.peak(lambda resources: resources.request(name))
        return self.pod_resources.request(name)

    def containers_ask_for(self, name: str) -> bool:
        return any(name in resources for resources in self.resources.values())


def check_kind(kind: object) -> None:
    if kind in WORKLOADS:
        raise Invalid(
            f"a {kind} is a template for pods, and CPUs go to the pods themselves; "
            "pass those, as from `kubectl get pods -o yaml`"
        )
    if kind in ("List", "PodList"):
        raise Invalid(f"a {kind} is not one pod; pass each of its items")
    if kind != "Pod":
        raise Invalid(f"kind must be Pod, not {shown(kind)}")


def is_finished(document: Mapping[str, Any]) -> bool:
    return mapping(document.get("status"), "status").get("phase") in ("Succeeded", "Failed")


def identify(fields: Mapping[str, Any], place: str) -> Pod:
    """The pod that `fields` name. With no UID it gets one that depends only on its name."""
    uid, namespace, name = (
        text(fields.get(key), f"{place}.{key}") for key in ("uid", "namespace", "name")
    )
    if not name:
        raise Invalid(f"{place}.name is required")
    for part in (uid, namespace, name):
        if not part.isprintable():
            raise Invalid(f"{shown(part)} in {place} has a character that does not print")
    # An accent can be written in two ways, and the name must be found however it is typed.
    namespace, name = normalize("NFC", namespace or "default"), normalize("NFC", name)
    uid = uid or str(uuid5(NAMESPACE_URL, f"numaledger:{namespace}/{name}"))
    labels = {
        key: text(value, f"{place}.labels[{shown(key)}]")
        for key, value in mapping(fields.get("labels"), f"{place}.labels").items()
    }
    for part in (uid, namespace, name, *labels.values()):
        if _MISQUOTED.fullmatch(part):
            raise Invalid(f'{shown(part)} in {place} is in curly quotes; use " or none')
    with naming(place):
        return conform(Pod(uid, namespace, name, labels), Pod)


def read_pod(document: Mapping[str, Any]) -> Manifest:
    check_kind(document.get("kind", "Pod"))
    refuse_unknown(document, ("apiVersion", "kind", "metadata", "spec", "status"), "a Pod")
    metadata = mapping(document.get("metadata"), "metadata")
    refuse_misspelt(metadata, ("uid", "namespace", "name", "labels", "annotations"), "metadata")
    if stray := [key for key in metadata if "/" in str(key)]:
        raise Invalid(f"metadata has {shown(stray[0])}; indent it under annotations or labels")
    annotations = mapping(metadata.get("annotations"), "metadata.annotations")
    # The API server gives a static pod's mirror a new UID; the kubelet keeps using this one.
    uid = text(annotations.get(MIRROR), MIRROR) or metadata.get("uid")
    name = metadata.get("name") or text(metadata.get("generateName"), "generateName").rstrip("-")
    pod = identify(metadata | {"uid": uid, "name": name}, "metadata")
    with naming(pod):
        if is_finished(document):
            raise Invalid("its status.phase says that it has finished, so it needs no CPUs")
        spec = mapping(document.get("spec"), "spec")
        refuse_misspelt(spec, ("containers", "initContainers", "resources"), "spec")
        return Manifest(pod, annotations, *_containers(spec), _resources(spec, "spec"))


def _containers(spec: Mapping[str, Any]) -> tuple[tuple[Container, ...], dict[str, Resources]]:
    containers: list[Container] = []
    resources: dict[str, Resources] = {}
    for group in ("initContainers", "containers"):
        for index, item in enumerate(sequence(spec.get(group), f"spec.{group}")):
            place = f"spec.{group}[{index}]"
            fields = mapping(item, place)
            refuse_misspelt(fields, ("resources", "restartPolicy", "restartPolicyRules"), place)
            name = text(fields.get("name"), f"{place}.name")
            if not name or name in resources:
                raise Invalid(f"{place}.name is required, and must differ from the others")
            if len(containers) == MAX_CONTAINERS:
                raise Invalid(f"spec has more than {MAX_CONTAINERS} containers")
            role = "app" if group == "containers" else _init_role(fields, place)
            containers.append(Container(name, role=role))
            resources[name] = _resources(fields, place)
    if not spec.get("containers"):
        raise Invalid("spec.containers must list at least one container")
    return tuple(containers), resources


def _init_role(fields: Mapping[str, Any], place: str) -> Literal["init", "sidecar"]:
    policy = fields.get("restartPolicy")
    if policy not in (None, "Always", "OnFailure", "Never"):
        raise Invalid(f"{place}.restartPolicy is {shown(policy)}; a sidecar's is Always")
    return "sidecar" if policy == "Always" else "init"


def _resources(owner: Mapping[str, Any], place: str) -> Resources:
    for key in ("requests", "limits", "cpu", "memory"):
        if key in owner:
            raise Invalid(f"{place}.{key} belongs under resources; check the indentation")
    place += ".resources"
    fields = mapping(owner.get("resources"), place)
    refuse_unknown(fields, ("requests", "limits", "claims"), place)
    requests, limits = (
        _amounts(fields.get(key), f"{place}.{key}") for key in ("requests", "limits")
    )
    for name in ("cpu", "memory"):
        if name in limits and requests.get(name, 0) > limits[name]:
            raise Invalid(f"{place}.requests.{name} is more than its limit")
    return Resources(requests, limits)


def _amounts(value: object, place: str) -> dict[str, int]:
    amounts = mapping(value, place)
    native = [name for name in map(str, amounts) if "/" not in name and "hugepages-" not in name]
    refuse_unknown(native, _RESOURCES, place)
    return {
        name: ceil(parse_quantity(amount, f"{place}.{shown(name)[1:-1]}") * 1000)
        for name, amount in amounts.items()
    }
