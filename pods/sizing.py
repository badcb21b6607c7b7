"""Kubernetes' rules for which containers own CPUs, and how much a pod needs."""

from msgspec.structs import replace

from ..store.errors import Invalid
from ..store.request import Container, peak
from .pod import Manifest, Resources


def to_cpus(millicpus: int) -> int | float:
    return millicpus / 1000 if millicpus % 1000 else millicpus // 1000


def dedicated_set(manifest: Manifest) -> tuple[int, tuple[Container, ...]] | None:
    """The size and slices of the set that the kubelet would dedicate to this pod, if any."""
    if "cpu" in manifest.pod_resources or "memory" in manifest.pod_resources:
        return _for_the_pod(manifest)
    return _for_each_container(manifest)


def memory_limit(manifest: Manifest) -> int | None:
    """In bytes. Where there is no limit, the request stands in for it."""
    own = manifest.pod_resources
    limit = own.limit("memory") or max(
        own.request("memory"),
        manifest.peak(lambda resources: resources.limit("memory") or resources.request("memory")),
    )
    return -(-limit // 1000) or None


def _for_each_container(manifest: Manifest) -> tuple[int, tuple[Container, ...]] | None:
    if not all(map(_is_guaranteed, manifest.resources.values())):
        return None
    sizes = [manifest.resources[one.name].request("cpu") for one in manifest.containers]
    containers = tuple(
        replace(one, cpus=to_cpus(size), shared=size % 1000 > 0)
        for one, size in zip(manifest.containers, sizes, strict=True)
    )
    cpus = peak(containers, lambda one: one.slice_size)
    return (cpus, containers) if cpus else None


def _for_the_pod(manifest: Manifest) -> tuple[int, tuple[Container, ...]] | None:
    requests = {name: manifest.request(name) for name in ("cpu", "memory")}
    needed = manifest.peak(lambda resources: resources.request("cpu"))
    budget = min(requests["cpu"], manifest.pod_resources.limit("cpu") or requests["cpu"])
    if needed > budget:
        raise Invalid(
            f"its containers request {to_cpus(needed)} CPUs at once, "
            f"and spec.resources allows {to_cpus(budget)}"
        )
    if budget % 1000 or not _is_guaranteed(Resources(requests, manifest.pod_resources.limits)):
        return None
    return budget // 1000, tuple(
        replace(one, cpus=_slice_size(manifest.resources[one.name])) for one in manifest.containers
    )


def _is_guaranteed(resources: Resources) -> bool:
    return all(0 < resources.request(name) == resources.limit(name) for name in ("cpu", "memory"))


def _slice_size(resources: Resources) -> int:
    cpus, fraction = divmod(resources.limit("cpu"), 1000)
    fixed = all(resources.request(name) == resources.limit(name) for name in ("cpu", "memory"))
    return cpus if fixed and not fraction else 0
