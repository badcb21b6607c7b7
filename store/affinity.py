"""Where a pod's neighbours, and its own terms, want it and do not want it."""

from collections.abc import Iterator
from typing import NamedTuple

from .accounts import Accounts
from .allocation import Allocation
from .request import Request
from .selectors import Term

# Reclaimed pods give way, and system pods keep to the reserved CPUs, so neither spoils a node.
KEPT_OFF_EXCLUSIVE_NODES = ("dedicated", "shared")


class Wish(NamedTuple):
    """A term's verdict on one pod: keep it off `nodes`, or else `broken` would be true.

    The code is `floating` if the pod to avoid is on every node only because it is bound to none.
    """

    nodes: frozenset[int]
    required: bool
    code: str
    broken: str


def presence(accounts: Accounts, held: Allocation) -> tuple[int, ...]:
    """The nodes that a pod is on. One that floats over a pool is wherever that pool may be."""
    topology = accounts.topology
    reserved = topology.nodes_of(accounts.config.reserved) if held.qos == "system" else ()
    return held.numa_nodes or reserved or topology.nodes_of(topology.online)


def wishes(accounts: Accounts, request: Request) -> Iterator[Wish]:
    """Every term that bears on where this request's pod may be: its own, and other pods'."""
    if request.is_choosy:
        yield from _own_wishes(accounts, request)
    pod = request.pod
    for uid in sorted(accounts.choosy - {pod.uid}):
        other = accounts.allocations[uid]
        if other.request.numa == "exclusive" and request.qos in KEPT_OFF_EXCLUSIVE_NODES:
            broken = f"{other.pod} has the NUMA node to itself"
            yield Wish(frozenset(other.numa_nodes), True, "exclusive", broken)
        for term in other.request.anti_affinity:
            if term.selects(pod, other.pod):
                broken = f"{other.pod} wants to be apart from {pod} ({term})"
                yield Wish(_zone(accounts, term, other), term.required, "anti_affinity", broken)
        for term in other.request.affinity:
            if not term.required and term.selects(pod, other.pod):
                broken = f"{other.pod} wants to be near {pod} ({term})"
                yield Wish(_beyond(accounts, term, [other]), False, "affinity", broken)


def _own_wishes(accounts: Accounts, request: Request) -> Iterator[Wish]:
    pod = request.pod
    others = [other for uid, other in accounts.allocations.items() if uid != pod.uid]
    # The first of its group may start anywhere, if it is all that it requires.
    founder = all(term.selects(pod, pod) for term in request.affinity if term.required)
    for term in request.affinity:
        matches = [other for other in others if term.selects(other.request.pod, pod)]
        if matches or not (founder and term.selects(pod, pod)):
            broken = f"{pod} wants to be near a pod with {term}"
            yield Wish(_beyond(accounts, term, matches), term.required, "affinity", broken)
    for term in request.anti_affinity:
        wants, why = f"{pod} wants to be apart from", str(term)
        for other in others:
            if term.selects(other.request.pod, pod):
                code = "floating" if floats(other) else "anti_affinity"
                broken = f"{wants} {other.pod} ({why})" + ", which is on every node" * floats(other)
                yield Wish(_zone(accounts, term, other), term.required, code, broken)
    if request.numa == "exclusive":
        for other in others:
            if other.numa_nodes and other.qos in KEPT_OFF_EXCLUSIVE_NODES:
                broken = f"{pod} wants whole NUMA nodes, and {other.pod} is there"
                yield Wish(frozenset(other.numa_nodes), True, "exclusive", broken)


def floats(held: Allocation) -> bool:
    return not held.numa_nodes and held.qos != "system"


def breaches(accounts: Accounts, allocation: Allocation) -> Iterator[tuple[int, str, str]]:
    """The node, code and words of each required term that a pod breaks by being where it is."""
    nodes = presence(accounts, allocation)
    for wish in wishes(accounts, allocation.request):
        # An exclusive pod leaves its node no CPU for a floating pod, but for the reserved ones.
        if wish.required and (allocation.numa_nodes or wish.code != "exclusive"):
            code = "anti_affinity" if wish.code == "floating" else wish.code
            for node in sorted(wish.nodes.intersection(nodes)):
                yield node, code, wish.broken


def _zone(accounts: Accounts, term: Term, other: Allocation) -> frozenset[int]:
    nodes = other.numa_nodes or presence(accounts, other)
    return frozenset(accounts.topology.same_socket(nodes) if term.zone == "socket" else nodes)


def _beyond(accounts: Accounts, term: Term, others: list[Allocation]) -> frozenset[int]:
    everywhere = frozenset(node.id for node in accounts.topology.numa_nodes)
    return everywhere.difference(*(_zone(accounts, term, other) for other in others))
