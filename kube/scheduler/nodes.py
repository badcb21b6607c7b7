"""One node as its agent will have it, once it has caught up with the API server."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from math import inf
from typing import NamedTuple

from ...pods.pod import MIRROR
from ...store.decisions import Event, Release
from ...store.records import EMPTY
from ...store.state import State
from ..claims import Claim, read_claim
from ..client import Json
from ..placing import admit
from ..report_state import RENEW_SECONDS, Published, digest, masked
from ..report_topology import pod_uid

STALE_SECONDS = 3 * RENEW_SECONDS
OVERDUE_SECONDS = 60  # A live agent reports a pod that it has placed within a few.


class Newcomer:
    """A pod that a node's report lacks. What it claims depends on the node's settings.

    It goes by its object's UID. A mirror pod is `reported_as` another, which anyone can write.
    """

    def __init__(self, document: Json) -> None:
        self.reported_as, metadata = pod_uid(document), document["metadata"]
        if self.reported_as != metadata["uid"]:
            annotations = metadata["annotations"] | {MIRROR: metadata["uid"]}
            document = document | {"metadata": metadata | {"annotations": annotations}}
        self._document = document
        self.words: dict[str, str] = {}  # What the digests in its claims stand for.
        self.limited = self._claim(())
        self.pod = self.limited.pod

    def claim_on(self, published: Published) -> Claim:
        return self.privileged if self.pod.namespace in published.privileged else self.limited

    @cached_property
    def privileged(self) -> Claim:
        return self._claim([self.pod.namespace])

    def _claim(self, privileged: Collection[str]) -> Claim:
        def mask(*words: str) -> str:
            self.words[digest(*words)] = words[-1]
            return digest(*words)

        claim = read_claim(self._document, privileged)
        return claim._replace(
            request=masked(claim.request, mask), pooled=masked(claim.pooled, mask)
        )


class Bound(NamedTuple):
    """A newcomer on its node. It `expires` if only the extender has said that it is there."""

    newcomer: Newcomer
    expires: float = inf


class Facts(NamedTuple):
    """What the cluster says of a node. `ended` pods have finished, and are still in the report."""

    published: Published | None = None
    renewed: float = 0
    unreported: Mapping[str, Bound] = EMPTY
    ended: frozenset[str] = frozenset()


class Outlook(NamedTuple):
    """Immutable. `base` is the report less its ended pods, and `state` adds the unreported ones."""

    published: Published
    base: State
    state: State
    claims: tuple[Claim, ...]
    report_due: float
    trusted_until: float


def outlook(facts: Facts, before: Outlook | None, now: float) -> Outlook | None:
    if not (published := facts.published):
        return None
    base = _without(published.state, facts.ended, published)
    claims = tuple(bound.newcomer.claim_on(published) for bound in facts.unreported.values())
    state = _with(base, claims, published)
    due = inf
    if len(state.allocations) > len(base.allocations):  # A refused pod is never reported.
        owed = before.report_due if before and before.published is published else inf
        due = min(owed, now + OVERDUE_SECONDS)
    return Outlook(published, base, state, claims, due, min(due, facts.renewed + STALE_SECONDS))


def vacated(node: Outlook, uids: Collection[str]) -> State:
    """The node once these pods have gone. Any that it has refused may then get their turn."""
    staying = [claim for claim in node.claims if claim.pod.uid not in uids]
    return _with(_without(node.base, uids, node.published), staying, node.published)


def admitted(state: State, claim: Claim, published: Published) -> list[Event]:
    """What the agent would write for a pod. Nothing, if it would refuse to let it start."""
    decisions = admit(state, claim, published.policy)
    return [] if all(one.kind == "refuse" for one in decisions) else decisions


def _with(state: State, claims: Iterable[Claim], published: Published) -> State:
    for claim in claims:
        state = state.after(*admitted(state, claim, published))
    return state


def _without(state: State, uids: Collection[str], published: Published) -> State:
    """Their CPUs would go to any degraded pod first, and the report does not have its request."""
    leaving = [Release(uid) for uid in uids if uid in state.allocations]
    return state.after(*leaving) if leaving and not published.degraded else state
