"""What a node would do with a pod, as a reason to pass it over or as a score."""

import re
from typing import NamedTuple

from ...policies.placement import foresee
from ...policies.search import ideal_nodes
from ...store.decisions import Allocate
from ...store.errors import Refused
from ...store.state import State
from ..claims import Claim
from ..discretion import discreet
from ..report_state import DIGEST
from .nodes import Newcomer, Outlook

BEST, UNKNOWN, WORST_PLACED, DEGRADED = 10, 5, 1, 0  # kube-scheduler takes 0 to 10.
UNMET_COST, SPLIT_COST = 1, 3
_DIGEST = re.compile(DIGEST)


class Verdict(NamedTuple):
    """With a `refusal`, the pod would not be let start."""

    score: int
    refusal: str = ""


def judge(node: Outlook | None, newcomer: Newcomer, state: State | None = None) -> Verdict:
    """On the node as it is expected to be, or else in this `state`."""
    if node is None:
        request = newcomer.limited.request
        return Verdict(UNKNOWN if newcomer.limited.required or request.qos == "dedicated" else BEST)
    claim, state = newcomer.claim_on(node.published), state or node.state
    if claim.pod.uid in state.allocations:  # An earlier attempt to bind it may yet succeed.
        return Verdict(BEST)
    if claim.fault:
        refused = claim.required and isinstance(claim.fault, Refused)
        return Verdict(DEGRADED, _reason(str(claim.fault), newcomer) if refused else "")
    # The agent's `admit` would also apply the decisions, which takes longer than making them.
    last = foresee(state, claim.request)[-1]
    if isinstance(last, Allocate):
        return Verdict(_score(state, claim, last) if last.unmet else BEST)
    return Verdict(DEGRADED, _reason(last.reason, newcomer) if claim.required else "")


def may_be_refused(newcomer: Newcomer) -> bool:
    """Privilege lifts limits, and never makes a pod require more."""
    return newcomer.limited.required


def _score(state: State, claim: Claim, grant: Allocate) -> int:
    nodes = len(state.topology.nodes_of(grant.cpus))
    request = claim.request
    split = request.numa == "prefer" and nodes > 1 and nodes > ideal_nodes(state, request)
    return max(WORST_PLACED, BEST - UNMET_COST * len(grant.unmet) - SPLIT_COST * split)


def _reason(message: str, newcomer: Newcomer) -> str:
    """The cause without the advice, which is for whoever operates that node."""
    cause = discreet(message.partition(". ")[0], newcomer.pod)
    if "#" in cause:
        cause = _DIGEST.sub(lambda found: newcomer.words.get(found[0], found[0]), cause)
    return f"numaledger: {cause}"
