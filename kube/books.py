"""Bringing the ledger into line with the node's pods, in one commit for each pod."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from ..store.calls import Policy
from ..store.cpuset import NO_CPUS, CpuSet
from ..store.decisions import Allocate, Event, Move, Observe, Reclaim, Release, Resize
from ..store.errors import Busy, Damaged, LedgerError, Refused, StorageFailed
from ..store.ledger import Ledger
from ..store.selectors import Pod
from ..store.state import State
from .adoption import ON_THE_POOL, keep, record
from .checkpoint import Checkpoint
from .claims import Claim, is_same, unfetched
from .following import Known
from .placing import admit, awaits_resize, follow_resize, is_degraded, size_of

GRANTS = 64  # How far back to look for the CPUs that a container was found on.
log = logging.getLogger(__name__)


class Sight(NamedTuple):
    """The node as the API server, the runtime and the kernel tell of it, each by pod UID."""

    known: Known
    runtime: Mapping[str, Pod]
    running: Mapping[str, Mapping[str, CpuSet]]
    has_processes: Callable[[str], bool]
    started: Collection[str] = ()
    misses_runtime: bool = False  # It may run containers that the API server has yet to list.
    arriving: Pod | None = None  # The runtime is waiting to create a container of it.


class Books:
    def __init__(self, ledger: Ledger) -> None:
        self.blocked: dict[str, str] = {}  # By UID, why a pod may not start.
        self.leavers: list[str] = []  # Pods that are over, but for their processes.
        self._ledger = ledger
        self._tried: dict[str, dict[Policy, object]] = {}

    def record(self, sight: Sight, checkpoint: Checkpoint) -> None:
        claims = _active(state := self._ledger.state, sight)
        for uid in checkpoint.uids - sight.known.claims.keys() - state.allocations.keys():
            if sight.has_processes(uid):
                claims.append(unfetched(_nameless(uid)))
        for claim in claims:
            if record(state, claim, checkpoint):
                state = self._attempt(record, claim, checkpoint)

    def enforce(self, sight: Sight, policy: Policy) -> None:
        state = self._ledger.state
        claims = _active(state, sight) + _strangers(state, sight)
        claims = [claim for claim in claims if not _is_as_claimed(state, claim)]
        for claim in claims:  # Pins that exist are entered before any CPU is given out.
            found = sight.running.get(uid := claim.pod.uid, {})
            unplaced = _wants_placing(state, claim) and not is_degraded(state, uid)
            if unplaced and keep(state, claim, found):
                state = self._attempt(keep, claim, found)
        for claim in claims:
            claim = claim.given(sight.started)
            unplaced = _wants_placing(state, claim) or self._was_only_recorded(state, claim)
            if not unplaced and self._was_resized(state, claim):
                state = self._attempt(follow_resize, claim)
            if unplaced or self._is_overdrawn(state, claim):
                state = self._attempt(admit, claim, policy, self.leavers)

    def has_queue(self, state: State) -> bool:
        """Whether any pod waits for CPUs, and so comes before a new one."""
        return bool(self.blocked) or any("" in findings for findings in state.observed.values())

    def were_dedicated(self, uid: str, cpus: CpuSet) -> bool:
        """Whether one of the pod's last grants had all of these. Any thread may ask."""
        with suppress(LedgerError):
            kinds = ("allocate", "resize", "move")
            return any(
                isinstance(grant, Allocate | Resize | Move) and cpus <= grant.cpus
                for grant in self._ledger.events(pod=uid, kind=kinds, order="desc", limit=GRANTS)
            )
        return False

    def place(self, claim: Claim, policy: Policy) -> None:
        """What `enforce` comes to if the only change is a new pod, none of which runs yet."""
        self._attempt(admit, claim, policy, self.leavers)

    def dissolve_pools(self, everyones: bool) -> None:
        """End the reclaim pools that the agent was the last to enlarge, or all of them."""
        state = self._ledger.state
        nodes = state.topology.nodes_of(state.reclaim)
        if ending := [node for node in nodes if everyones or self._sized_pool(node)]:
            reason = "the agent started without --reclaim"
            self._ledger.append(*(Reclaim(node, NO_CPUS, reason=reason) for node in ending))

    def observe(self, events: list[Observe], sight: Sight) -> None:
        if _news(self._ledger.state, events, sight):
            self._ledger.decide(_news, events, sight)

    def release(self, sight: Sight) -> None:
        claims, state = sight.known.claims, self._ledger.state
        self._tried = {uid: tried for uid, tried in self._tried.items() if uid in claims}
        self.blocked = {uid: cause for uid, cause in self.blocked.items() if uid in claims}
        over = _over(state, sight.known)
        self.leavers = [uid for uid in over if _keeps_its_cpus(state, sight, uid)]
        if ended := {uid: reason for uid, reason in over.items() if uid not in self.leavers}:
            self._ledger.decide(_releases, ended)

    def _attempt(self, policy: Policy, claim: Claim, *arguments: object) -> State:
        """What came to nothing is not tried again until the node or the pod has changed."""
        uid, state = claim.pod.uid, self._ledger.state
        asked = claim._replace(fault=None, running=()), str(claim.fault)  # Errors are never equal.
        inputs, tried = (state.changed_seq, asked, arguments), self._tried.setdefault(uid, {})
        if tried.get(policy) == inputs:
            return state
        try:
            self._ledger.decide(policy, claim, *arguments)
        except Refused as error:
            log.warning("%s", error)
            self.blocked[uid] = str(error)
        except (Busy, Damaged, StorageFailed):
            raise
        except Exception as error:  # One bad pod must not hold up the others.
            log.warning("cannot record %s: %r", claim.pod, error)
            self.blocked.pop(uid, None)
        tried[policy], state = inputs, self._ledger.state
        if uid in state.allocations:
            self.blocked.pop(uid, None)
        return state

    def _was_resized(self, state: State, claim: Claim) -> bool:
        """By Kubernetes, since the agent last wrote. An operator's resize is not to be undone."""
        held, size = state.allocations.get(claim.pod.uid), size_of(claim.request)
        if not held or not held.managed or claim.fault or claim.resizing:
            return False
        if awaits_resize(state, claim.pod.uid):
            return True
        last = size_of(held.request) != size and self._last_grant(claim)
        return bool(last and size_of(last.request) != size)

    def _was_only_recorded(self, state: State, claim: Claim) -> bool:
        """A pod that was recorded as shared has yet to have its annotations heeded."""
        held = state.allocations[claim.pod.uid]
        if not held.managed or held.cpus or held.request == claim.request or claim.resizing:
            return False
        last = self._last_grant(claim)
        return bool(last and last.reason == ON_THE_POOL)

    def _is_overdrawn(self, state: State, claim: Claim) -> bool:
        """Whether it holds more than it now pays for, and not by an operator's gift."""
        held = state.allocations.get(claim.pod.uid)
        if not held or not held.managed or claim.may_have(held.request):
            return False
        last = self._last_grant(claim)
        return not (last and claim.may_have(last.request))

    def _last_grant(self, claim: Claim) -> Allocate | Resize | None:
        mine = self._ledger.events(
            pod=claim.pod.uid, kind=("allocate", "resize"), actor=self._ledger.actor, order="desc"
        )
        return last if isinstance(last := next(mine, None), Allocate | Resize) else None

    def _sized_pool(self, node: int) -> bool:
        for event in self._ledger.events(kind="reclaim", order="desc"):
            if (
                isinstance(event, Reclaim)
                and event.numa_node == node
                and event.cpus - event.previous
            ):
                return event.actor == self._ledger.actor
        return False


def is_anothers(state: State, pod: Pod) -> bool:
    """Whether the agent gave its UID's allocation to another pod. One of the two is a mirror."""
    held = state.allocations.get(pod.uid)
    if not held or not held.managed:
        return False
    return not is_same(held.pod, pod) and held.pod != _nameless(pod.uid)


def _nameless(uid: str) -> Pod:
    return Pod(uid, "unknown", uid)


def _active(state: State, sight: Sight) -> list[Claim]:
    claims = sight.known.claims.values()
    return [claim for claim in claims if not (claim.finished or is_anothers(state, claim.pod))]


def _keeps_its_cpus(state: State, sight: Sight, uid: str) -> bool:
    """The processes under a UID are its rightful pod's, so they keep nothing for an impostor."""
    owner = sight.known.owners.get(uid)
    return not (owner and is_anothers(state, owner)) and sight.has_processes(uid)


def _strangers(state: State, sight: Sight) -> list[Claim]:
    """Pods that only the runtime knows. One that may have a pin waits for the API server."""
    known, pods = sight.known, []
    for uid in sight.runtime.keys() - known.claims.keys() - state.allocations.keys():
        on_pool = all(cpus >= state.shared for cpus in sight.running.get(uid, {}).values())
        if (known.complete or on_pool) and sight.has_processes(uid):
            pods.append(sight.runtime[uid])
    if (pod := sight.arriving) and pod.uid not in {*known.claims, *state.allocations}:
        pods.append(pod)
    return [unfetched(pod) for pod in pods]


def _is_as_claimed(state: State, claim: Claim) -> bool:
    held = state.allocations.get(uid := claim.pod.uid)
    return bool(held and held.request == claim.request) and not (
        claim.fault or claim.resizing or uid in state.observed
    )


def _wants_placing(state: State, claim: Claim) -> bool:
    """A pod that has been placed keeps what it pays for, though an annotation has gone bad."""
    if not (held := state.allocations.get(claim.pod.uid)):
        return True
    if not held.managed or claim.resizing:
        return False
    if claim.fault:
        return held.qos == "shared"
    return held.qos != claim.request.qos or is_degraded(state, claim.pod.uid)


def _over(state: State, known: Known) -> dict[str, str]:
    """The agent's own pods that the API server says have ended, with the reason."""
    over = {}
    for uid, held in state.allocations.items():
        claim = known.claims.get(uid)
        pod = claim.pod if claim else known.owners.get(uid)
        if pod and is_anothers(state, pod):
            over[uid] = f"its UID is now that of {pod}"
        elif held.managed and (claim.finished if claim else known.complete):
            over[uid] = "the pod has finished" if claim else "the pod is gone"
    return over


def _releases(state: State, ended: Mapping[str, str]) -> list[Release]:
    return [Release(uid, reason=why) for uid, why in ended.items() if uid in state.allocations]


def _news(state: State, events: list[Observe], sight: Sight) -> list[Event]:
    """These observations, and the end of any difference whose container no longer runs."""
    news: list[Event] = [e for e in events if e.uid is None or e.uid in state.allocations]
    return news + [
        Observe(uid, None, "agreed", name, reason="it no longer runs")
        for uid, findings in state.observed.items()
        for name in findings.keys() - sight.running.get(uid, {}).keys() - {""}
        if uid in sight.known.claims and not (sight.misses_runtime and sight.has_processes(uid))
    ]
