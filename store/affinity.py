"""Where a pod's neighbours, and its own terms, want it and do not want it.

A pod is on the NUMA nodes that it has CPUs on or is bound to. One that floats over a whole pool
is on none, so it neither attracts nor repels.
"""

from collections.abc import Iterator
from typing import NamedTuple

from .accounts import Accounts
from .allocation import Allocation
from .request import Request
from .selectors import Term


class Wish(NamedTuple):
    """A term's verdict on one pod: keep it off `nodes`, or else `broken` would be true."""

    nodes: frozenset[int]
    required: bool
    code: str
    broken: str


def wishes(accounts: Accounts, request: Request) -> Iterator[Wish]:
    """Every term that bears on where this request's pod may be: its own, and other pods'."""
    pod, topology = request.pod, accounts.topology
    everywhere = frozenset(node.id for node in topology.numa_nodes)

    def zone(term: Term, other: Allocation) -> frozenset[int]:
        nodes = other.numa_nodes
        return frozenset(topology.same_socket(nodes) if term.zone == "socket" else nodes)

    def placed() -> Iterator[Allocation]:
        for uid, other in accounts.allocations.items():
            if other.numa_nodes and uid != pod.uid:
                yield other

    for term in request.affinity:
        matches = [other for other in placed() if term.selects(other.pod, pod)]
        if matches or not term.selects(pod, pod):  # The first of its group may start anywhere.
            far = everywhere.difference(*(zone(term, other) for other in matches))
            yield Wish(far, term.required, "affinity", f"{pod} wants to be near a pod with {term}")
    for term in request.anti_affinity:
        for uid, other in accounts.allocations.items():
            if uid != pod.uid and term.selects(other.pod, pod):
                broken = f"{pod} wants to be apart from {other.pod} ({term})"
                if other.numa_nodes:
                    yield Wish(zone(term, other), term.required, "anti_affinity", broken)
                else:  # No node avoids it. That stops nothing, but the pod is told.
                    yield Wish(everywhere, False, "floating", f"{broken}, which is on every node")
    if request.numa == "exclusive":
        for other in placed():
            broken = f"{pod} wants whole NUMA nodes, and {other.pod} is there"
            yield Wish(frozenset(other.numa_nodes), True, "exclusive", broken)
    for uid in sorted(accounts.choosy - {pod.uid}):
        other = accounts.allocations[uid]
        if other.request.numa == "exclusive":
            broken = f"{other.pod} has the NUMA node to itself"
            yield Wish(frozenset(other.numa_nodes), True, "exclusive", broken)
        for term in other.request.anti_affinity:
            if term.selects(pod, other.pod):
                broken = f"{other.pod} wants to be apart from {pod} ({term})"
                yield Wish(zone(term, other), term.required, "anti_affinity", broken)
        for term in other.request.affinity:
            if other.numa_nodes and not term.required and term.selects(pod, other.pod):
                broken = f"{other.pod} wants to be near {pod} ({term})"
                yield Wish(everywhere - zone(term, other), False, "affinity", broken)


def breaches(accounts: Accounts, allocation: Allocation) -> Iterator[tuple[int, str, str]]:
    """The node, code and words of each required term that a pod breaks by being where it is."""
    for wish in wishes(accounts, allocation.request):
        if wish.required:
            for node in sorted(wish.nodes.intersection(allocation.numa_nodes)):
                yield node, wish.code, wish.broken
