"""Where a pod's neighbours, and its own terms, want it and do not want it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from .accounts import Accounts
from .allocation import Allocation
from .request import Request
from .selectors import Pod, Term

# Reclaimed pods give way, and system pods keep to the reserved CPUs, so neither spoils a node.
KEPT_OFF_EXCLUSIVE_NODES = ("dedicated", "shared")


class Wish(NamedTuple):
    """A term's verdict on one pod: keep it off `nodes`, or else `broken` would be true.

    The code is `floating` if the pod to avoid is on every node only because it is bound to none.
    Few verdicts are ever read, so `words` are joined only on demand.
    """

    nodes: frozenset[int]
    required: bool
    code: str
    words: tuple[object, ...]

    @property
    def broken(self) -> str:
        return "".join(map(str, self.words))


def presence(accounts: Accounts, held: Allocation) -> tuple[int, ...]:
    """The nodes that a pod is on. One that floats over a pool is wherever that pool may be."""
    topology = accounts.topology
    reserved = topology.nodes_of(accounts.config.reserved) if held.qos == "system" else ()
    return held.numa_nodes or reserved or topology.nodes_of(topology.online)


def wishes(
    accounts: Accounts, request: Request, among: Collection[str] | None = None
) -> Iterator[Wish]:
    """Every term between this request's pod and the others, or those with UIDs `among` these."""
    pod, pods = request.pod, accounts.allocations
    words: tuple[object, ...]
    if request.is_choosy:
        others = pods.values() if among is None else [pods[uid] for uid in among]
        yield from _own_wishes(accounts, request, others)
    choosy = accounts.choosy if among is None else accounts.choosy.intersection(among)
    for uid in sorted(choosy - {pod.uid}):
        other = pods[uid]
        theirs = other.request
        if theirs.numa == "exclusive" and request.qos in KEPT_OFF_EXCLUSIVE_NODES:
            words = theirs.pod, " has the NUMA node to itself"
            yield Wish(frozenset(other.numa_nodes), True, "exclusive", words)
        for term in theirs.anti_affinity:
            if term.selects(pod, theirs.pod):
                words = theirs.pod, " wants to be apart from ", pod, " (", term, ")"
                yield Wish(_zone(accounts, term, other), term.required, "anti_affinity", words)
        for term in theirs.affinity:
            if not term.required and term.selects(pod, theirs.pod):
                words = theirs.pod, " wants to be near ", pod, " (", term, ")"
                yield Wish(_beyond(accounts, term, [other]), False, "affinity", words)


def _own_wishes(
    accounts: Accounts, request: Request, others: Collection[Allocation]
) -> Iterator[Wish]:
    pod = request.pod
    words: tuple[object, ...]
    for term in request.affinity:
        matches = _selected(term, pod, others)
        # The first of its group may start anywhere, if it is all that it requires.
        if matches or not all(
            t.selects(pod, pod) for t in request.affinity if t.required or t is term
        ):
            words = pod, " wants to be near a pod with ", term
            yield Wish(_beyond(accounts, term, matches), term.required, "affinity", words)
    for term in request.anti_affinity:
        for other in _selected(term, pod, others):
            code, end = "anti_affinity", ")"
            if floats(other):
                code, end = "floating", "), which is on every node"
            words = pod, " wants to be apart from ", other.request.pod, " (", term, end
            yield Wish(_zone(accounts, term, other), term.required, code, words)
    for other in others if request.numa == "exclusive" else ():
        if other.numa_nodes and other.qos in KEPT_OFF_EXCLUSIVE_NODES and other.pod.uid != pod.uid:
            words = pod, " wants whole NUMA nodes, and ", other.pod, " is there"
            yield Wish(frozenset(other.numa_nodes), True, "exclusive", words)


def _selected(term: Term, owner: Pod, pods: Collection[Allocation]) -> list[Allocation]:
    """The other pods that a term is about. Its labels rule out most, at a fraction of the cost."""
    for key, value in term.match_labels.items():
        pods = [one for one in pods if one.request.pod.labels.get(key) == value]
    return [
        one for one in pods if term.selects(pod := one.request.pod, owner) and pod.uid != owner.uid
    ]


def floats(held: Allocation) -> bool:
    return not held.numa_nodes and held.qos != "system"


def breaches(
    accounts: Accounts, allocation: Allocation, among: Collection[str] | None = None
) -> Iterator[tuple[int, str, str]]:
    """The node, code and words of each required term that a pod breaks by being where it is."""
    nodes = presence(accounts, allocation)
    for wish in wishes(accounts, allocation.request, among):
        # An exclusive pod leaves its node no CPU for a floating pod, but for the reserved ones.
        if wish.required and (allocation.numa_nodes or wish.code != "exclusive"):
            code = "anti_affinity" if wish.code == "floating" else wish.code
            for node in sorted(wish.nodes.intersection(nodes)):
                yield node, code, wish.broken


def rivals(accounts: Accounts) -> dict[str, list[str]]:
    """By UID, the pods that each may be too near to, found without trying every pair."""
    pods, crowd = accounts.allocations, _Crowd(accounts)
    found: defaultdict[str, set[str]] = defaultdict(set)
    for uid in accounts.choosy:
        held = pods[uid]
        near = [
            crowd.selected(term, held.pod).get(node, ())
            for term in held.request.anti_affinity
            if term.required
            for node in {*presence(accounts, held), *_zone(accounts, term, held)}
        ]
        if held.request.numa == "exclusive":
            near += [crowd.bound.get(node, ()) for node in presence(accounts, held)]
        for other in set(chain(*near)) - {uid}:
            found[uid].add(other)
            found[other].add(uid)
    rank = {uid: number for number, uid in enumerate(pods)} if found else {}
    return {uid: sorted(others, key=rank.__getitem__) for uid, others in found.items()}


class _Crowd:
    """A node's pods by label and by NUMA node. Each index is made when it is first needed."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._labels: dict[str, dict[str | None, list[Allocation]]] = {}
        self._selections: dict[tuple[Term, str], dict[int, list[str]]] = {}

    @cached_property
    def bound(self) -> dict[int, list[str]]:
        return self._by_node(one for one in self._accounts.allocations.values() if one.numa_nodes)

    def selected(self, term: Term, owner: Pod) -> dict[int, list[str]]:
        """By NUMA node, the pods that a term is about."""
        if (found := self._selections.get((term, owner.namespace))) is None:
            chosen = (one for one in self._candidates(term) if term.selects(one.pod, owner))
            found = self._selections[term, owner.namespace] = self._by_node(chosen)
        return found

    def _candidates(self, term: Term) -> Collection[Allocation]:
        options = [self._labelled(key, [value]) for key, value in term.match_labels.items()]
        for one in term.match_expressions:
            if one.operator == "In":
                options.append(self._labelled(one.key, one.values))
        return min(options, key=len) if options else self._accounts.allocations.values()

    def _labelled(self, key: str, values: Iterable[str]) -> list[Allocation]:
        if key not in self._labels:
            self._labels[key] = defaultdict(list)
            for held in self._accounts.allocations.values():
                self._labels[key][held.request.pod.labels.get(key)].append(held)
        return [*chain.from_iterable(self._labels[key].get(value, ()) for value in values)]

    def _by_node(self, pods: Iterable[Allocation]) -> dict[int, list[str]]:
        found = defaultdict(list)
        for held in pods:
            for node in presence(self._accounts, held):
                found[node].append(held.request.pod.uid)
        return found


def _zone(accounts: Accounts, term: Term, other: Allocation) -> frozenset[int]:
    nodes = other.numa_nodes or presence(accounts, other)
    return frozenset(accounts.topology.same_socket(nodes) if term.zone == "socket" else nodes)


def _beyond(accounts: Accounts, term: Term, others: list[Allocation]) -> frozenset[int]:
    everywhere = frozenset(node.id for node in accounts.topology.numa_nodes)
    return everywhere.difference(*(_zone(accounts, term, other) for other in others))
