"""One document, a Kubernetes Pod or a plain request, made into a checked request."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ..store.cpuset import CpuSet
from ..store.errors import Invalid
from ..store.request import Container, Request
from ..store.selectors import Term
from . import katalyst, koordinator, native, vci
from .fields import mapping, naming, shown
from .plain import read_request
from .pod import Manifest, read_pod
from .settings import Setting, reconcile, unsupported
from .sizing import dedicated_set, memory_limit, to_cpus

_VOCABULARIES = (katalyst.read, koordinator.read, vci.read, native.read)
MAX_CONDITIONS, MAX_VALUES = 16, 128  # A scheduler tries each on every pod of every node.


def to_request(document: object) -> Request:
    """The request that a JSON document makes, or `Invalid` naming the field at fault."""
    fields = mapping(document, "a pod or request")
    if fields.keys().isdisjoint(("apiVersion", "kind", "metadata", "spec")):
        return read_request(fields)
    manifest = read_pod(fields)
    with naming(manifest.pod):
        settings = [setting for read in _VOCABULARIES for setting in read(manifest)]
        request = _request(manifest, settings)
        _check_size([*request.affinity, *request.anti_affinity])
    try:
        return request.checked()
    except Invalid as error:
        keys = dict.fromkeys(one.key for one in settings if one.field != "unsupported")
        raise Invalid(f"{error} (from {', '.join(['its resources', *keys])})") from None


def _request(manifest: Manifest, settings: Sequence[Setting]) -> Request:
    """What Kubernetes would make of the pod, with the vocabularies' settings laid over it."""
    dedicated = dedicated_set(manifest)
    classes = reconcile(one for one in settings if one.field == "qos")
    qos = classes.get("qos", "dedicated" if dedicated else "shared")
    fields = reconcile(settings if qos == "dedicated" else _for_a_pool(settings, qos))

    defaults: dict[str, Any] = {"qos": qos, "cpus": to_cpus(manifest.request("cpu"))}
    if qos == "dedicated":
        defaults["containers"] = manifest.containers
        if dedicated and "cpus" not in fields:
            defaults["cpus"], defaults["containers"] = dedicated
    # Reclaimed memory is memory that other pods have already been promised.
    if fields.get("numa", "prefer") != "prefer" and qos != "reclaimed":
        defaults["memory"] = memory_limit(manifest)
    if "containers" in fields:
        fields["containers"] = _in_starting_order(fields["containers"], manifest)
    fields = defaults | fields
    if isinstance(fields.get("numa"), CpuSet):
        fields["numa"] = _split_evenly(int(fields["cpus"]), list(fields["numa"]), qos)
    labels = {**manifest.pod.labels, **dict(fields.pop("labels", ()))}
    return Request(replace(manifest.pod, labels=labels), **fields)


def _check_size(terms: Sequence[Term]) -> None:
    expressions = [one for term in terms for one in term.match_expressions]
    conditions = len(expressions) + sum(len(term.match_labels) for term in terms)
    values = sum(len(one.values) for one in expressions) + sum(len(t.namespaces) for t in terms)
    for total, most, what in (
        (conditions, MAX_CONDITIONS, "labels and expressions"),
        (values, MAX_VALUES, "listed values and namespaces"),
    ):
        if total > most:
            raise Invalid(
                f"its affinity and anti-affinity terms have {total} {what} in all, and the limit "
                f"is {most}; give the pods that they select one label in common"
            )


def _for_a_pool(settings: Sequence[Setting], qos: str) -> list[Setting]:
    note = f"how CPUs are chosen matters only to dedicated pods, and this one is {qos}"
    keys = dict.fromkeys(one.key for one in settings if one.if_dedicated)
    return [one for one in settings if not one.if_dedicated] + [
        unsupported(key, note) for key in keys
    ]


def _in_starting_order(slices: Sequence[Container], manifest: Manifest) -> tuple[Container, ...]:
    """All the manifest's containers, in its order and roles; those with no slice share the rest."""
    unsliced = {one.name: one for one in manifest.containers}
    sliced = {}
    for one in slices:
        actual = unsliced.pop(one.name, None)
        if not actual or one.role not in ("app", actual.role):
            raise Invalid(
                f"{native.PREFIX}containers: {shown(one.name)} must be named once, "
                "and match a container of the pod in name and role"
            )
        sliced[one.name] = replace(one, role=actual.role)
    return tuple(sliced.get(one.name, one) for one in manifest.containers)


def _split_evenly(cpus: int, nodes: Sequence[int], qos: str) -> dict[int, int]:
    """Counts for the nodes that a pod lists. A pooled pod's counts mean nothing."""
    if qos != "dedicated":
        return dict.fromkeys(nodes, 0)
    each, extra = divmod(cpus, len(nodes))
    if not each:
        raise Invalid(f"{katalyst.NUMA_IDS} lists more nodes than the pod has CPUs ({cpus})")
    return {node: each + (index < extra) for index, node in enumerate(nodes)}
