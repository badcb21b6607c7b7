"""What a Pod object asks of the node, and what it is entitled to."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from ..pods import is_finished, katalyst, koordinator, native, parse_quantity, to_request, vci
from ..pods.pod import MIRROR, Manifest, identify, read_pod
from ..pods.sizing import dedicated_set, memory_limit, to_cpus
from ..store import request as requests
from ..store.errors import Invalid, LedgerError, Refused
from ..store.records import EMPTY
from ..store.request import Request
from ..store.selectors import Pod, Term
from .client import Json
from .pins import Container, Limits

CRITICAL_PRIORITY = 2_000_000_000
STATUSES = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")


class Claim(NamedTuple):
    """`pooled` is the pod as a shared one, which is what it gets if `request` cannot be met."""

    pooled: Request
    request: Request
    fault: LedgerError | None = None  # Why `request` must not even be tried.
    required: bool = False  # It would rather not start than go without.
    whole_cpus: bool = False  # The kubelet's static policy would pin it.
    containers: tuple[requests.Container, ...] = ()
    running: tuple[Container, ...] = ()
    started: bool = False
    finished: bool = False
    resizing: bool = False  # The kubelet has yet to accept its new size.
    ceiling_millicpus: int | None = None  # The request that the kubelet accepted, if it is a limit.
    limits: Limits = EMPTY
    doubtful: bool = False  # A mirror pod, which anyone can write, that is not known to have run.

    @property
    def pod(self) -> Pod:
        return self.pooled.pod

    def given(self, started: Collection[str]) -> "Claim":
        """A pod has also started if the runtime says so, for its status may be stale."""
        return self._replace(started=True) if self.pod.uid in started else self

    def may_have(self, request: Request) -> bool:
        """Whether the pod has paid for that many dedicated CPUs."""
        ceiling = self.ceiling_millicpus
        return ceiling is None or request.qos != "dedicated" or request.cpus * 1000 <= ceiling


def is_same(pod: Pod, other: Pod) -> bool:
    """Their labels may differ."""
    return pod.name == other.name and pod.namespace == other.namespace and pod.uid == other.uid


def unfetched(pod: Pod) -> Claim:
    pooled = Request(pod, 0, "shared")
    return Claim(pooled, pooled, Invalid("its Pod could not be fetched from the API server"))


def read_claim(document: Json, privileged: Collection[str] = ()) -> Claim:
    """A pod that cannot be understood still runs, so it still has a claim."""
    pod, status = _identity(document["metadata"]), document.get("status") or {}
    statuses = [one for group in STATUSES for one in status.get(group) or ()]
    started = status.get("phase") == "Running" or any(s.get("containerID") for s in statuses)
    claim = unfetched(pod)._replace(
        running=tuple(_running(pod, statuses)),
        started=started,
        finished=is_finished(document),
        doubtful=pod.uid != document["metadata"]["uid"] and not started,
    )
    limited = pod.namespace not in privileged
    try:
        # The size is read first, so that no label or annotation can hide it.
        names = {"uid": pod.uid, "namespace": pod.namespace, "name": pod.name}
        sized = read_pod({"metadata": names, "spec": document.get("spec")})
        pending = _pending(sized, statuses)
        claim = claim._replace(
            resizing=bool(pending), ceiling_millicpus=_accepted(sized, pending) if limited else None
        )
        claim = claim._replace(
            pooled=Request(pod, to_cpus(sized.request("cpu")), "shared").checked(),
            whole_cpus=bool(dedicated_set(sized)),
            containers=tuple(_as_shared(sized)),
            limits=_limits(sized, document),
        )
        manifest = read_pod({"metadata": document["metadata"], "spec": document.get("spec")})
        request = to_request({**document, "status": None})
    except Invalid as error:  # Its traceback would tie whatever holds the claim into a cycle.
        return claim._replace(fault=Invalid(str(error), error.code))
    return claim._replace(
        request=_with_requested_memory(request, manifest) if limited else request,
        fault=_overreach(request, manifest) if limited else None,
        required=_is_explicit(request, manifest) and not _must_start(document, manifest),
    )


def overhead(document: Json, resource: str) -> int:
    """In thousandths, what the pod's RuntimeClass adds to it, outside its containers."""
    return round(parse_quantity((document["spec"].get("overhead") or {}).get(resource, 0)) * 1000)


def _limits(manifest: Manifest, document: Json) -> Limits:
    whole = manifest.pod_resources.limit("cpu")
    limits = {name: own.limit("cpu") or whole for name, own in manifest.resources.items()}
    if not whole and all(limits.values()):
        whole = manifest.peak(lambda own: own.limit("cpu"))
    return {**limits, "": whole and whole + overhead(document, "cpu")}


def _identity(metadata: Json) -> Pod:
    uid = (metadata.get("annotations") or {}).get(MIRROR) or metadata["uid"]
    with suppress(Invalid):
        return identify({**metadata, "uid": uid}, "metadata")
    return identify({**metadata, "uid": uid, "labels": None}, "metadata")


def _running(pod: Pod, statuses: list[Json]) -> Iterator[Container]:
    for status in statuses:
        if (running := status.get("state", {}).get("running")) and status.get("containerID"):
            since = datetime.fromisoformat(start) if (start := running.get("startedAt")) else None
            yield Container(status["containerID"].rpartition("/")[2], pod, status["name"], since)


def _as_shared(manifest: Manifest) -> Iterator[requests.Container]:
    for one in manifest.containers:
        cpus = to_cpus(manifest.resources[one.name].request("cpu"))
        yield requests.Container(one.name, cpus, one.role, shared=True)


def _pending(manifest: Manifest, statuses: list[Json]) -> dict[str, int]:
    """The millicpus that the kubelet has granted to each container that now requests others."""
    pending = {}
    for status in statuses:
        granted = status.get("allocatedResources", {}).get("cpu")
        if granted and (resources := manifest.resources.get(status["name"])):
            millicpus = round(parse_quantity(granted, "allocatedResources") * 1000)
            if millicpus != resources.request("cpu"):
                pending[status["name"]] = millicpus
    return pending


def _accepted(manifest: Manifest, pending: dict[str, int]) -> int:
    if not pending:
        return manifest.request("cpu")
    sizes = {name: own.request("cpu") for name, own in manifest.resources.items()} | pending
    granted = requests.peak(manifest.containers, lambda one: sizes[one.name])
    return max(granted, manifest.pod_resources.request("cpu"))


def _with_requested_memory(request: Request, manifest: Manifest) -> Request:
    """The scheduler counts memory requests, not limits, so no more than that is bound."""
    paid = -(-manifest.request("memory") // 1000)
    if (request.memory or 0) <= paid:
        return request
    note = f"memory: only the {paid} bytes that it requests are bound, not {request.memory}"
    return replace(request, memory=paid or None, unsupported=(note, *request.unsupported[:63]))


def _names_a_value(term: Term) -> bool:
    return bool(term.match_labels) or any(one.operator == "In" for one in term.match_expressions)


def _overreach(request: Request, manifest: Manifest) -> Refused | None:
    """Quotas and the scheduler count resources, so annotations may not win more than those."""
    paid = manifest.request("cpu")
    asked = max(request.shared_millicpus, request.cpus * 1000 * (request.qos == "dedicated"))
    repels_all = any(term.required and not _names_a_value(term) for term in request.anti_affinity)
    for wanted, is_wanted in (
        ("the system class", request.qos == "system"),
        ("whole NUMA nodes", request.numa == "exclusive"),
        ("a required anti-affinity that names no label's value", repels_all),
        (f"{asked / 1000:g} CPUs, where its resources request {paid / 1000:g}", asked > paid),
        ("more memory than its limit", (request.memory or 0) > (memory_limit(manifest) or 0)),
    ):
        if is_wanted:
            return Refused(
                f"{request.pod} asks by annotation for {wanted}, which needs the agent to run with "
                f"--privileged-namespace {request.pod.namespace}",
                "privilege",
            )
    return None


def _is_explicit(request: Request, manifest: Manifest) -> bool:
    """Whether annotations or labels demand a placement, which a Guaranteed pod's size does not."""
    settings = (
        one for module in (katalyst, koordinator, vci, native) for one in module.read(manifest)
    )
    return (
        request.numa != "prefer"
        or request.isolated
        or (request.cores != "pack" and request.cores_required)
        or any(term.required for term in request.affinity + request.anti_affinity)
        or (request.qos == "dedicated" and any(one.field == "qos" for one in settings))
    )


def _must_start(document: Json, manifest: Manifest) -> bool:
    critical = (document["spec"].get("priority") or 0) >= CRITICAL_PRIORITY
    return critical or MIRROR in manifest.annotations
