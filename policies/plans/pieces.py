"""Pods as the search sees them: what each holds, and where else it could be."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...store.affinity import KEPT_OFF_EXCLUSIVE_NODES, Crowd, floats
from ...store.allocation import Allocation
from ...store.cpuset import bits
from ...store.packing import once_per_machine
from ...store.selectors import Term
from ...store.state import State
from ...store.topology import Topology
from ..refusals import named_nodes
from ..search import most_nodes

Nodes = tuple[int, ...]
GROWTH = " growth"  # After a UID, it names the CPUs that the pod wants to add.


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
    `nodes` are all that it may run on now. `foes` are the pods that it must be apart from, by UID,
    with the zone of that term.
    """

    held: Allocation
    uid: str
    nodes: Nodes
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
    def needs_whole_cores(self) -> bool:
        return self.withholds or self.cores == "whole"

    @property
    def tied(self) -> bool:
        """Whether a required term, its own or another pod's, bears on where it goes."""
        return bool(self.foes or self.bonds)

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


@once_per_machine
def cell_of(topology: Topology) -> dict[int, int]:
    """By CPU, the mask of the one of `cache_zones` that it is in."""
    return {cpu: mask for _, mask in cache_zones(topology) for cpu in bits(mask)}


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
    floating = topology.nodes_of(topology.online)
    for held in pods:
        request, mask = held.request, held.cpus.mask | held.withheld.mask
        system = request.qos == "system" and reserved
        if request.qos == "dedicated":
            count, allowed = int(request.cpus), kinds[request.isolated] & ~closing
        else:
            count, allowed = 0, reserved if system else pool
        cores = request.cores if request.cores_required and request.cores != "isolate" else "pack"
        if request.numa == "exclusive":
            cores, mask = "pack", mask | topology.cpus_on(held.numa_nodes).mask & grantable
        if not count and request.pod.uid in state.allocations:
            most = 1
        else:
            most = len(named_nodes(request)) or most_nodes(state, request)
        uid, withholds, movable = request.pod.uid, request.withholds, request.movable
        nodes = held.numa_nodes or (topology.nodes_of(state.reserved) if system else floating)
        yield Piece(held, uid, nodes, count, mask, allowed, cores, withholds, zones, most, movable)


def tie(topology: Topology, pieces: Collection[Piece]) -> None:
    """Note the required terms on the pieces. The store has the last word on each plan."""
    crowd = Crowd(pieces, lambda piece: piece.held.request.pod)

    def matches(term: Term, owner: Piece) -> list[Piece]:
        return [one for one in crowd.selected(term, owner.held.pod) if one is not owner]

    for piece in [one for one in pieces if one.held.request.is_choosy]:
        request, pod = piece.held.request, piece.held.pod
        near = [term for term in request.affinity if term.required]
        apart = [(t.zone, matches(t, piece)) for t in request.anti_affinity if t.required]
        if piece.exclusive:
            apart.append(("numa", [one for one in pieces if one is not piece and _intrudes(one)]))
        for zone, foes in apart:
            for foe in foes:
                # Placing a new pod binds the floating ones that it must be apart from.
                if piece.role != "newcomer" or not floats(foe.held):
                    piece.foes.append((foe.uid, zone))
                    foe.foes.append((piece.uid, zone))
        for term in near:
            partners = [one for one in matches(term, piece) if one.role != "newcomer"]
            if partners or not all(term.selects(pod, pod) for term in near):
                _add_bond(topology, piece, partners, term.zone)


def _intrudes(piece: Piece) -> bool:
    """Whether an exclusive pod's mask fails to keep this one off its nodes, though it must."""
    held, placed = piece.held, piece.role == "newcomer" or bool(piece.held.numa_nodes)
    elsewhere = not piece.count or held.request.isolated
    return placed and elsewhere and held.qos in KEPT_OFF_EXCLUSIVE_NODES


def _add_bond(topology: Topology, owner: Piece, partners: list[Piece], zone: str) -> None:
    near = reach(topology, [node for one in partners for node in one.nodes], zone)
    excused = frozenset(() if owner.role == "newcomer" else owner.nodes).difference(near)
    bond = Bond(owner.uid, tuple([one.uid for one in partners]), zone, excused)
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
