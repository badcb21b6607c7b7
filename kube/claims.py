"""What a Pod object asks of the node, and what it is entitled to."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ..pods import is_finished, katalyst, koordinator, native, parse_quantity, to_request, vci
from ..pods.pod import MIRROR, Manifest, identify, read_pod
from ..pods.sizing import dedicated_set, memory_limit, to_cpus
from ..store import request as requests
from ..store.errors import Invalid, LedgerError, Refused
from ..store.request import Request
from ..store.selectors import Pod
from .client import Json
from .pins import Container

CRITICAL_PRIORITY = 2_000_000_000
STATUSES = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
STRANGER = Pod("anyone", "any namespace", "anyone")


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

    @property
    def pod(self) -> Pod:
        return self.pooled.pod


def unfetched(pod: Pod) -> Claim:
    pooled = Request(pod, 0, "shared")
    return Claim(pooled, pooled, Invalid("its Pod could not be fetched from the API server"))


def read_claim(document: Json, privileged: Collection[str] = ()) -> Claim:
    """A pod that cannot be understood still runs, so it still has a claim."""
    pod, status = _identity(document["metadata"]), document.get("status") or {}
    statuses = [one for group in STATUSES for one in status.get(group) or ()]
    claim = unfetched(pod)._replace(
        running=tuple(_running(pod, statuses)),
        started=status.get("phase") == "Running" or any(s.get("containerID") for s in statuses),
        finished=is_finished(document),
    )
    try:
        manifest = read_pod({"metadata": document["metadata"], "spec": document.get("spec")})
        claim = claim._replace(
            pooled=Request(pod, to_cpus(manifest.request("cpu")), "shared").checked(),
            whole_cpus=bool(dedicated_set(manifest)),
            containers=tuple(_as_shared(manifest)),
            resizing=any(_is_resizing(manifest, status) for status in statuses),
        )
        request = to_request({**document, "status": None})
    except Invalid as error:
        return claim._replace(fault=error)
    return claim._replace(
        request=request,
        fault=None if pod.namespace in privileged else _overreach(request, manifest),
        required=_is_explicit(request, manifest) and not _must_start(document, manifest),
    )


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


def _is_resizing(manifest: Manifest, status: Json) -> bool:
    granted = status.get("allocatedResources", {}).get("cpu")
    if not granted or not (resources := manifest.resources.get(status["name"])):
        return False
    return parse_quantity(granted, "allocatedResources") * 1000 != resources.request("cpu")


def _overreach(request: Request, manifest: Manifest) -> Refused | None:
    """Quotas and the scheduler count resources, so annotations may not win more than those."""
    paid = manifest.request("cpu")
    asked = max(request.shared_millicpus, request.cpus * 1000 * (request.qos == "dedicated"))
    repels_all = any(t.required and t.selects(STRANGER, request.pod) for t in request.anti_affinity)
    for wanted, is_wanted in (
        ("the system class", request.qos == "system"),
        ("whole NUMA nodes", request.numa == "exclusive" or repels_all),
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
