"""Whether a pod is safe to bind, in whichever order the agent meets the pods on their way to it.

Bindings race to the API server, and an agent that lists pods takes them by age. Placement packs
tightly, so pods that fit in one order may not fit in another.
"""

import time
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from ...store.records import to_json
from ...store.request import Request
from ...store.selectors import Pod
from ...store.state import State
from ..claims import Claim
from .nodes import Outlook, admitted

MAX_PLACEMENTS = 200  # Past that, it is cheaper to let the node report first.
MAX_CPU_SECONDS = 0.25  # Every other bind, and every report, waits meanwhile.


def safe_in_any_order(node: Outlook, claim: Claim) -> bool:
    """False if this pod, or one that has room without it, may be refused for all we know."""
    claims = [*node.claims, claim]
    at_risk = {
        one.pod.uid
        for one in claims
        if one.required
        and not one.started
        and (one is claim or one.pod.uid in node.state.allocations)
    }
    if not at_risk or not node.claims:
        return True
    deadline = time.thread_time() + MAX_CPU_SECONDS
    kinds = _kinds(node.base, claims, at_risk)
    paths, seen, placements = [(node.base, claims)], set(), 0
    while paths:
        state, waiting = paths.pop()
        for first in {kinds[one.pod.uid]: one for one in waiting}.values():
            decisions = admitted(state, first, node.published)
            placements += 1
            too_long = placements > MAX_PLACEMENTS or time.thread_time() > deadline
            if too_long or (not decisions and first.pod.uid in at_risk):
                return False
            rest = [one for one in waiting if one is not first]
            # A refusal changes nothing, and that pod is tried again after each of the others.
            if decisions and any(one.pod.uid in at_risk for one in rest):
                after = state.after(*decisions)
                left = tuple(sorted(kinds[one.pod.uid] for one in rest))
                if (key := (left, _layout(after, kinds))) not in seen:
                    seen.add(key)
                    paths.append((after, rest))
    return True


def _kinds(state: State, claims: Sequence[Claim], at_risk: set[str]) -> dict[str, int]:
    """By UID, a number that is the same for pods which can stand in for each other."""
    requests = [one.request for one in claims]
    requests += [held.request for held in state.allocations.values()]
    terms = [term for request in requests for term in request.affinity + request.anti_affinity]
    keys = {key for term in terms for key in term.match_labels}
    keys |= {one.key for term in terms for one in term.match_expressions}

    def nameless(request: Request) -> bytes:
        labels = {key: value for key, value in request.pod.labels.items() if key in keys}
        return to_json(replace(request, pod=Pod("", request.pod.namespace, "", labels)))

    numbers: dict[Hashable, int] = {}
    kinds = {}
    for one in claims:
        traits = one.required, one.started, repr(type(one.fault)), one.pod.uid in at_risk
        kind = nameless(one.request), one.pooled.cpus, traits
        kinds[one.pod.uid] = numbers.setdefault(kind, len(numbers))
    return kinds


def _layout(state: State, kinds: dict[str, int]) -> Hashable:
    """All that the next placement depends on."""
    pods = sorted(
        (str(kinds.get(uid, uid)), held.qos, held.numa_nodes, tuple(held.memory.items()))
        for uid, held in state.allocations.items()
    )
    return state.owned.mask, state.reclaim.mask, tuple(pods)
