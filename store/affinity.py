"""Where a pod's neighbours, and its own terms, want it and do not want it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, count
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from .accounts import Accounts
from .allocation import Allocation
from .request import Request
from .selectors import Pod, Term

# Reclaimed pods give way, and system pods keep to the reserved CPUs, so neither spoils a node.
KEPT_OFF_EXCLUSIVE_NODES = ("dedicated", "shared")
T = TypeVar("T")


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
        others = pods if among is None else {uid: pods[uid] for uid in among}
        yield from _own_wishes(accounts, request, others)
    choosy = minding(accounts, pod)
    for uid in sorted((choosy if among is None else choosy.intersection(among)) - {pod.uid}):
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


def minding(accounts: Accounts, pod: Pod) -> set[str]:
    """The UIDs of the pods that may have a term about this one: no others do."""
    choosy = accounts.choosy
    return set(choosy.get(None, ())).union(*[choosy.get(one, ()) for one in pod.labels.items()])


def _own_wishes(
    accounts: Accounts, request: Request, others: Mapping[str, Allocation]
) -> Iterator[Wish]:
    pod = request.pod
    words: tuple[object, ...]
    for term in request.affinity:
        matches = selected(term, pod, others)
        # The first of its group may start anywhere, if it is all that it requires.
        if matches or not all(
            t.selects(pod, pod) for t in request.affinity if t.required or t is term
        ):
            words = pod, " wants to be near a pod with ", term
            yield Wish(_beyond(accounts, term, matches), term.required, "affinity", words)
    for term in request.anti_affinity:
        for other in selected(term, pod, others):
            code, end = "anti_affinity", ")"
            if floats(other):
                code, end = "floating", "), which is on every node"
            words = pod, " wants to be apart from ", other.request.pod, " (", term, end
            yield Wish(_zone(accounts, term, other), term.required, code, words)
    for other in others.values() if request.numa == "exclusive" else ():
        if other.numa_nodes and other.qos in KEPT_OFF_EXCLUSIVE_NODES and other.pod.uid != pod.uid:
            words = pod, " wants whole NUMA nodes, and ", other.pod, " is there"
            yield Wish(frozenset(other.numa_nodes), True, "exclusive", words)


def selected(term: Term, owner: Pod, among: Mapping[str, Allocation]) -> list[Allocation]:
    """The other pods that a term is about. Its labels rule out most, at a fraction of the cost."""
    pods = among.labelled(term.clues) if isinstance(among, Indexed) else among.values()
    for key, value in term.match_labels.items():
        pods = [one for one in pods if one.request.pod.labels.get(key) == value]
    return [
        one for one in pods if term.selects(pod := one.request.pod, owner) and pod.uid != owner.uid
    ]


class Indexed(dict[str, Allocation]):
    """Allocations by UID, and by each label that a term has asked about.

    It pays in accounts that take many commits in place. Its `copy` is a plain dict, and of the
    ways to change a dict it follows only the two that accounts use.
    """

    def __init__(self, pods: Mapping[str, Allocation]) -> None:
        super().__init__(pods)
        self._arrivals = count()
        self._rank = dict(zip(pods, self._arrivals, strict=False))
        self._uids: dict[str, dict[str, set[str]]] = {}  # By a label's key, and its value.

    def __setitem__(self, uid: str, held: Allocation) -> None:
        if uid in self:
            self._toggle(uid, self._uids)
        else:
            self._rank[uid] = next(self._arrivals)
        super().__setitem__(uid, held)
        self._toggle(uid, self._uids)

    def pop(self, uid: str) -> Allocation:  # type: ignore[override]
        self._toggle(uid, self._uids)
        del self._rank[uid]
        return super().pop(uid)

    def labelled(self, labels: Collection[tuple[str, str]]) -> Collection[Allocation]:
        """The pods with any of these values of a label, in their order here. With none, all."""
        if not labels:
            return self.values()
        for key in {key for key, _ in labels} - self._uids.keys():
            self._uids[key] = {}
            for uid in self:
                self._toggle(uid, [key])
        uids = chain(*[self._uids[key].get(value, ()) for key, value in labels])
        return [self[uid] for uid in sorted(uids, key=self._rank.__getitem__)]

    def _toggle(self, uid: str, keys: Iterable[str]) -> None:
        for key in keys:
            if (value := self[uid].request.pod.labels.get(key)) is not None:
                uids = self._uids[key].setdefault(value, set())
                uids ^= {uid}
                if not uids:
                    del self._uids[key][value]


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


class Crowd(Generic[T]):
    """Pods, or things that stand for them, to try many terms on. It indexes labels as needed."""

    def __init__(self, members: Collection[T], pod_of: Callable[[T], Pod]) -> None:
        self._members, self._pod_of = members, pod_of
        self._by_label: dict[str, dict[str | None, list[T]]] = {}
        self._selected: dict[tuple[Term, str], list[T]] = {}

    def selected(self, term: Term, owner: Pod) -> list[T]:
        if (key := (term, owner.namespace)) not in self._selected:
            groups = [self._labelled(*label) for label in term.clues] or [self._members]
            chosen = [one for one in chain(*groups) if term.selects(self._pod_of(one), owner)]
            self._selected[key] = chosen
        return self._selected[key]

    def _labelled(self, key: str, value: str) -> Collection[T]:
        if key not in self._by_label:
            self._by_label[key] = defaultdict(list)
            for one in self._members:
                self._by_label[key][self._pod_of(one).labels.get(key)].append(one)
        return self._by_label[key].get(value, ())


def rivals(accounts: Accounts) -> dict[str, list[str]]:
    """By UID, the pods that each may be too near to, found without trying every pair."""
    pods = accounts.allocations
    crowd = Crowd[Allocation](pods.values(), attrgetter("request.pod"))
    spreads: dict[tuple[Term, str], dict[int, list[str]]] = {}
    bound = cache(lambda: _by_node(accounts, [one for one in pods.values() if one.numa_nodes]))
    found: defaultdict[str, set[str]] = defaultdict(set)
    for uid in set(chain(*accounts.choosy.values())):
        held, near = pods[uid], set[str]()
        nodes = presence(accounts, held)
        for term in [term for term in held.request.anti_affinity if term.required]:
            if (key := (term, held.pod.namespace)) not in spreads:
                spreads[key] = _by_node(accounts, crowd.selected(term, held.pod))
            near.update(*[spreads[key][node] for node in {*nodes, *_zone(accounts, term, held)}])
        if held.request.numa == "exclusive":
            near.update(*[bound()[node] for node in nodes])
        for other in near - {uid}:
            found[uid].add(other)
            found[other].add(uid)
    rank = {uid: number for number, uid in enumerate(pods)} if found else {}
    return {uid: sorted(others, key=rank.__getitem__) for uid, others in found.items()}


def _by_node(accounts: Accounts, pods: Iterable[Allocation]) -> defaultdict[int, list[str]]:
    found = defaultdict(list)
    for held in pods:
        for node in presence(accounts, held):
            found[node].append(held.request.pod.uid)
    return found


def _zone(accounts: Accounts, term: Term, other: Allocation) -> frozenset[int]:
    nodes = other.numa_nodes or presence(accounts, other)
    return frozenset(accounts.topology.same_socket(nodes) if term.zone == "socket" else nodes)


def _beyond(accounts: Accounts, term: Term, others: list[Allocation]) -> frozenset[int]:
    everywhere = frozenset(node.id for node in accounts.topology.numa_nodes)
    return everywhere.difference(*(_zone(accounts, term, other) for other in others))
