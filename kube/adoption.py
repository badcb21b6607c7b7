"""Recording what is already so: the kubelet's decisions, and the pins of running pods."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from ..store.cpuset import CpuSet, union
from ..store.decisions import Allocate, Event, Move, Release, Resize
from ..store.records import EMPTY
from ..store.request import Container, Request
from ..store.state import State
from .checkpoint import Checkpoint
from .claims import Claim

ON_THE_POOL = "the kubelet runs it on the shared pool"


def record(state: State, claim: Claim, checkpoint: Checkpoint) -> list[Event]:
    """The facts that bring a pod's allocation into line with the kubelet's checkpoint."""
    uid, static = claim.pod.uid, checkpoint.policy != "none"
    held = state.allocations.get(uid)
    if held and not held.managed:
        return []
    if cpus := checkpoint.cpus_of(uid):
        reason = f"the kubelet's {checkpoint.policy} policy chose these CPUs"
        found = _grant(claim, cpus, checkpoint.containers.get(uid, EMPTY), reason)
    elif (claim.whole_cpus and not claim.started) if static else (held and held.cpus):
        return []  # The static policy has yet to choose; or it has gone, and its pin has not.
    else:
        reason = ON_THE_POOL
        found = Allocate(claim.pooled, fact=True, managed=True, reason=reason)
    if not held:
        return [found]
    if held.qos != found.request.qos:
        return [Release(uid, reason="the kubelet changed its class"), found]
    if held.request != found.request:
        return [Resize(found.request, cpus, containers=found.containers, fact=True, reason=reason)]
    if (held.cpus, held.containers) != (cpus, found.containers):
        return [Move(uid, cpus, containers=found.containers, fact=True, reason=reason)]
    return []


def reservation(
    state: State, checkpoint: Checkpoint, given: CpuSet | None = None
) -> dict[str, object]:
    """The settings of a kubelet that reserves strictly: its reserved CPUs are in no set.

    CPUs that the operator has `given` stand, whatever the checkpoint suggests.
    """
    unused = (
        state.topology.online - checkpoint.shared - union(map(checkpoint.cpus_of, checkpoint.uids))
    )
    strict = checkpoint.policy != "none" and bool(unused)
    if given is not None:
        return {"strict_reservation": strict and given <= unused, "reserved": given}
    return {"strict_reservation": strict, "reserved": unused if strict else state.reserved}


def keep(state: State, claim: Claim, found: Mapping[str, CpuSet]) -> list[Event]:
    """Adopt a running pod that should have CPUs of its own, and is `found` to have some."""
    request = claim.request
    pooled = {one.name for one in request.containers or () if one.shared}
    slices = {name: cpus for name, cpus in found.items() if name not in pooled}
    cpus = union(slices.values())
    if claim.fault or request.qos != "dedicated" or not 0 < len(cpus) <= request.cpus:
        return []
    if cpus >= state.shared or cpus & (state.owned | state.reserved):  # It is on a pool.
        return []
    grant = _grant(claim, cpus, slices, "it was running on these CPUs already")
    if not claim.may_have(grant.request):
        return []
    wishes = {name: getattr(request, name) for name in ("affinity", "anti_affinity", "movable")}
    leaving = [Release(claim.pod.uid, reason="it has CPUs of its own")]
    grant = replace(grant, request=replace(grant.request, lend=request.lend, **wishes))
    return [*leaving, grant] if claim.pod.uid in state.allocations else [grant]


def _grant(claim: Claim, cpus: CpuSet, found: Mapping[str, CpuSet], reason: str) -> Allocate:
    """Containers that were found on the same CPUs have no slice: they share what is left."""
    containers = {one.name: one for one in claim.containers}
    roles = {name: containers.get(name, Container(name)).role for name in found}
    sharers = Counter(own for name, own in found.items() if roles[name] != "init")
    slices = {name: own for name, own in found.items() if sharers[own] < 2 or roles[name] == "init"}
    containers |= {name: Container(name, len(slices.get(name, ())), roles[name]) for name in found}
    request = Request(claim.pod, len(cpus), containers=(*containers.values(),) if found else None)
    return Allocate(request, cpus, containers=slices, fact=True, managed=True, reason=reason)
