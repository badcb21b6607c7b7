"""The agent's decisions when it enforces: what a pod gets, and what it gets instead."""

from collections.abc import Sequence
from copy import copy

from msgspec.structs import replace

from ..policies import resize
from ..policies.admission import admitting
from ..store.allocation import Allocation
from ..store.calls import Policy, decisions_of
from ..store.decisions import Allocate, Event, Observe, Reclaim, Refuse, Release, Resize
from ..store.errors import LedgerError, Refused
from ..store.request import MAX_TEXT, Request
from ..store.state import State
from .claims import Claim


def admit(state: State, claim: Claim, policy: Policy, leavers: Sequence[str] = ()) -> list[Event]:
    """Place a pod, or else put it on the shared pool. One that insists is refused instead.

    `leavers` are pods that have been deleted, and whose processes still run.
    """
    uid = claim.pod.uid
    held = state.allocations.get(uid)
    leaving = [Release(uid, reason="to be placed anew")] if held else []
    try:
        return [*leaving, *_placed(state.after(*leaving), claim, policy)]
    except LedgerError as error:
        cause = (str(error) + _waiting_for(state, leavers))[:MAX_TEXT]
        refusal = _refusal(claim, error, cause)
    if refusal and claim.required and not (held or claim.started):
        return refusal
    if held and held.request == claim.pooled and is_degraded(state, uid):
        is_new = cause != _shortfall(state, uid)  # The last one may name a pod that has left.
        return [Observe(uid, None, "degraded", reason=cause)] if is_new else []
    pooled = Allocate(claim.pooled, managed=True, fact=True, reason="it cannot have more for now")
    return [*leaving, *refusal, pooled, Observe(uid, None, "degraded", reason=cause)]


def is_degraded(state: State, uid: str) -> bool:
    """Whether it is on the shared pool for want of what it asked for."""
    return _shortfall(state, uid) is not None and not state.allocations[uid].cpus


def awaits_resize(state: State, uid: str) -> bool:
    """Whether it has CPUs of its own, and was refused a new size."""
    return _shortfall(state, uid) is not None and bool(state.allocations[uid].cpus)


def without_reclaim(policy: Policy) -> Policy:
    """`policy`, but a reclaimed pod's arrival starts no pool, so it runs on the shared one."""
    answer = admitting(policy)

    def place(state: State, request: Request) -> list[Event]:
        decisions = decisions_of(answer, state, [request])
        return [one for one in decisions if state.reclaim or not isinstance(one, Reclaim)]

    return place


def size_of(request: Request) -> object:
    return request.cpus, request.containers


def follow_resize(state: State, claim: Claim) -> list[Event]:
    """Resize a pod as Kubernetes has. If that is refused, it is degraded and keeps its CPUs."""
    uid = claim.pod.uid
    try:
        met = size_of(state.allocation(uid).request) == size_of(claim.request)
        decisions = [] if met else _accepted(state, _resized(state, claim))
    except LedgerError as error:
        cause = str(error)[:MAX_TEXT]
        if cause == _shortfall(state, uid):
            return []
        return [*_refusal(claim, error, cause), Observe(uid, None, "degraded", reason=cause)]
    if awaits_resize(state, uid):
        decisions.insert(0, Observe(uid, None, "agreed", reason="it has the size that it requests"))
    return decisions


def _shortfall(state: State, uid: str) -> str | None:
    finding = state.observed.get(uid, {}).get("")
    return finding.reason if finding and finding.code == "degraded" else None


def _refusal(claim: Claim, error: LedgerError, cause: str) -> list[Event]:
    refused = isinstance(error, Refused)
    return [Refuse(claim.request, error.code, error.numbers, reason=cause)] if refused else []


def _resized(state: State, claim: Claim) -> list[Event]:
    """Containers that keep their size keep their CPUs."""
    wanted, held = claim.request, state.allocation(claim.pod.uid)
    same = Resize(held.request, held.cpus, numa_nodes=held.numa_nodes, memory=held.memory)
    loosened = state.after(replace(same, request=_loosened(held, wanted), fact=True))
    decisions = resize(loosened, wanted.pod.uid, wanted.cpus)
    return [
        replace(one, request=replace(one.request, containers=wanted.containers))
        if isinstance(one, Resize)
        else one
        for one in decisions or [replace(same, reason="its containers' sizes changed")]
    ]


def _loosened(held: Allocation, wanted: Request) -> Request:
    """The pod as it is, with no slices for the containers that are to change."""
    before = held.request.containers or ()
    containers = (one if one in before else replace(one, cpus=0) for one in wanted.containers or ())
    return replace(held.request, containers=tuple(containers) or None)


def _placed(state: State, claim: Claim, policy: Policy) -> list[Event]:
    if claim.fault:
        raise copy(claim.fault)  # The claim's own would keep the traceback, which holds the claim.
    if not claim.may_have(claim.request):
        raise Refused(f"the kubelet has yet to accept the new size of {claim.pod}", "privilege")
    decisions: list[Event] = []
    for one in decisions_of(admitting(policy), state, [claim.request]):
        mine = isinstance(one, Allocate) and one.pod.uid == claim.pod.uid
        decisions.append(replace(one, managed=True) if mine else one)
    return _accepted(state, decisions)


def _accepted(state: State, decisions: list[Event]) -> list[Event]:
    for one in decisions:
        if isinstance(one, Refuse):
            raise Refused(one.reason or one.code, one.code, one.numbers)
    state.after(*decisions)  # A policy that breaks a rule costs the pod no more than its pin.
    return decisions


def _waiting_for(state: State, leavers: Sequence[str]) -> str:
    return "".join(
        f". {held.pod} (UID {uid}) is gone, but keeps {held.cpus} until its processes end"
        for uid in leavers
        if (held := state.allocations.get(uid)) and held.cpus
    )
