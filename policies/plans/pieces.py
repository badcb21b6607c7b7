"""Pods as the search sees them: what each holds, and where else it could be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from ...store.allocation import Allocation
from ...store.packing import once_per_machine
from ...store.selectors import Term
from ...store.state import State
from ...store.topology import Topology
from ..refusals import named_nodes
from ..search import most_nodes

Nodes = tuple[int, ...]


class Zone(NamedTuple):
    """A NUMA node, or its part of one L3 group."""

    node: int
    mask: int


class Bond(NamedTuple):
    """A required affinity term: `owner` stays near one of `partners`, or on `excused` nodes."""

    owner: str
    partners: tuple[str, ...]
    zone: str
    excused: frozenset[int]


@dataclass(eq=False, slots=True)
class Piece:
    """A pod that keeps `mask` from others, and needs `count` `allowed` CPUs in `most` `zones`.

    A `mover` goes elsewhere, a `newcomer` only needs room, an `anchor` takes its siblings where it
    is, and a `patient` is degraded in a way that moving another pod could also cure.
    `foes` are the pods that it must be apart from, by UID, with the zone of that term.
    """

    held: Allocation
    uid: str
    count: int
    mask: int
    allowed: int
    cores: str
    withholds: bool
    zones: Sequence[Zone]
    most: int
    movable: bool
    role: Literal["mover", "newcomer", "anchor", "patient"] = "mover"
    foes: list[tuple[str, str]] = field(default_factory=list)
    bonds: list[Bond] = field(default_factory=list)

    @property
    def weight(self) -> int:
        """The CPUs that moving it counts for."""
        return max(self.count, len(self.held.cpus))

    @property
    def exclusive(self) -> bool:
        return self.held.request.numa == "exclusive"


@once_per_machine
def node_zones(topology: Topology) -> list[Zone]:
    return [Zone(node.id, node.cpus.mask) for node in topology.cpu_nodes]


@once_per_machine
def cache_zones(topology: Topology) -> list[Zone]:
    return [
        Zone(node, mask & cache)
        for node, mask in node_zones(topology)
        for cache, _ in topology.caches
        if mask & cache
    ]


def pool_cpus(state: State) -> int:
    """The shared pool, were no pod dedicated."""
    ordinary = state.topology.online - state.topology.isolated
    return (ordinary - state.reserved if state.config.strict_reservation else ordinary).mask


def pieces_of(state: State, pods: Sequence[Allocation], closing: int) -> Iterator[Piece]:
    """None may land on `closing`. Counts by node bind a running pod only to as many nodes."""
    topology, zones, pool = state.topology, node_zones(state.topology), pool_cpus(state)
    grantable = (topology.online - state.reserved - state.cordoned).mask
    kinds = {False: grantable & ~topology.isolated.mask, True: grantable & topology.isolated.mask}
    reserved = (state.reserved & topology.online).mask
    for held in pods:
        request, mask = held.request, held.cpus.mask | held.withheld.mask
        if request.qos == "dedicated":
            count, allowed = int(request.cpus), kinds[request.isolated] & ~closing
        else:
            count, allowed = 0, reserved if request.qos == "system" and reserved else pool
        cores = request.cores if request.cores_required and request.cores != "isolate" else "pack"
        if request.numa == "exclusive":
            cores, mask = "pack", mask | topology.cpus_on(held.numa_nodes).mask & grantable
        if not count and held.numa_nodes:
            most = 1
        else:
            most = len(named_nodes(request)) or most_nodes(state, request)
        uid, withholds, movable = request.pod.uid, request.withholds, request.movable
        yield Piece(held, uid, count, mask, allowed, cores, withholds, zones, most, movable)


def tie(topology: Topology, pieces: Mapping[str, Piece]) -> None:
    """Note the required terms on the pieces. The store has the last word on each plan."""
    selected: dict[tuple[Term, str], list[Piece]] = {}

    @cache
    def without_ordinary_cpus() -> list[Piece]:
        return [one for one in pieces.values() if not one.count or one.held.request.isolated]

    def others(term: Term, owner: Piece) -> list[Piece]:
        pod = owner.held.pod
        if (key := (term, pod.namespace)) not in selected:
            selected[key] = [one for one in pieces.values() if term.selects(one.held.pod, pod)]
        return [one for one in selected[key] if one is not owner]

    for piece in pieces.values():
        request = piece.held.request
        if not request.is_choosy:
            continue
        apart = [
            (term.zone, others(term, piece)) for term in request.anti_affinity if term.required
        ]
        if piece.exclusive:  # Its mask keeps all other pods away.
            apart.append(("numa", [one for one in without_ordinary_cpus() if one is not piece]))
        for zone, foes in apart:
            for foe in foes:
                piece.foes.append((foe.uid, zone))
                foe.foes.append((piece.uid, zone))
        for term in request.affinity:
            if term.required:
                _bind(topology, piece, term, others(term, piece))


def _bind(topology: Topology, owner: Piece, term: Term, matches: list[Piece]) -> None:
    partners = [one for one in matches if one.role != "newcomer"]
    if partners or not term.selects(owner.held.pod, owner.held.pod):
        near = reach(topology, [n for one in partners for n in one.held.numa_nodes], term.zone)
        excused = frozenset(owner.held.numa_nodes).difference(near)
        bond = Bond(owner.uid, tuple([one.uid for one in partners]), term.zone, excused)
        for piece in (owner, *partners):
            piece.bonds.append(bond)


def reach(topology: Topology, nodes: Sequence[int], zone: str) -> Sequence[int]:
    """The nodes that a term about a pod on these nodes covers."""
    if zone == "numa":
        return nodes
    mates = _socket_mates(topology)
    return [mate for node in set(nodes) for mate in mates.get(node, ())]


@once_per_machine
def _socket_mates(topology: Topology) -> dict[int, Nodes]:
    return {node.id: topology.same_socket([node.id]) for node in topology.cpu_nodes}
