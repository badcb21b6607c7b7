"""What keeps a pod from landing: to steer the search, and to name if it finds nothing."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from math import ceil
from typing import NamedTuple

from ...store.cpuset import CpuSet
from ...store.packing import size, whole_cores, with_siblings
from ...store.words import count, cpu_list, in_bytes, listed
from .landings import capacity, counts_of, supply
from .pieces import GROWTH, Piece, Zone
from .scene import Board, Scene

ZONES_NAMED = 3


class Lack(NamedTuple):
    """How much of something a zone lacks, and the most that lifting each pod would make up."""

    what: str
    amount: int
    gains: dict[Piece, int]


def worth_moving(
    scene: Scene, board: Board, piece: Piece, others: Sequence[Piece], slots: int
) -> Sequence[Piece]:
    """For a pod that cannot land: one of these must be among the next `slots` pods lifted."""
    useful: set[Piece] = set()
    for zone, needed in _targets(scene, board, piece):
        scene.spend(1 + len(others) // 100)
        lacks = list(_lacks(scene, board, piece, zone, needed, others))
        if not lacks:
            return others
        if all(sum(nlargest(slots, lack.gains.values())) >= lack.amount for lack in lacks):
            _, amount, gains = lacks[0]
            least = amount - sum(nlargest(slots - 1, gains.values()))
            useful.update(one for one, gain in gains.items() if gain >= least)
    return [one for one in others if one in useful]


def _targets(scene: Scene, board: Board, piece: Piece) -> list[tuple[Zone, int]]:
    """Zones of which one must be made to hold so many CPUs. Node -1 is the whole machine."""
    free, online = supply(scene, board, piece), scene.topology.online.mask
    if piece.exclusive:
        taken = [zone for zone in piece.zones if zone.mask & board.owned]
        if not (piece.tied or piece.held.request.memory):
            return [(zone, size(piece.allowed & zone.mask)) for zone in taken]
    elif piece.role == "newcomer" and (counts := counts_of(scene, piece)):
        for node, needed in counts.items():
            mask = scene.node_masks.get(node, 0)
            if len(counts) == 1 or capacity(scene, piece, free & mask) < needed:
                return [(Zone(node if len(counts) == 1 and mask else -1, mask), needed)]
    elif piece.most == 1:
        return [(zone, piece.count) for zone in piece.zones if zone.mask & piece.allowed]
    return [(Zone(-1, online), piece.count)]


def _lacks(
    scene: Scene, board: Board, piece: Piece, zone: Zone, needed: int, others: Sequence[Piece]
) -> Iterator[Lack]:
    room = zone.mask & piece.allowed
    if (short := needed - capacity(scene, piece, supply(scene, board, piece) & room)) > 0:
        gains = {one: size(one.mask & room) for one in others if one.mask & room}
        if piece.needs_whole_cores:
            scene.charge(len(gains) // 8)
            gains = {one: _whole_gain(scene, room & ~board.owned, one.mask & room) for one in gains}
        yield Lack("cpus", short, gains)
    if zone.node < 0:
        return
    if (short := scene.memory_lack(board, piece, (zone.node,))) > 0:
        home = scene.topology.memory_homes[zone.node]
        gains = {one: one.held.memory[home] for one in others if home in one.held.memory}
        yield Lack("memory", short, gains)
    if (objectors := scene.objectors(board, piece, (zone.node,))) is not None:
        yield Lack("terms", 1, {one: 1 for one in others if one.uid in objectors})


def _whole_gain(scene: Scene, free: int, mask: int) -> int:
    """The cores that freeing `mask` completes, and at most its share of those that others hold."""
    topology = scene.topology
    completed = whole_cores(topology, free | mask) & with_siblings(topology, mask)
    return size(completed) + size(mask & ~completed) * ceil(topology.threads_per_core / 2)


def blockers(scene: Scene, board: Board, piece: Piece) -> list[str]:
    """What is in a pod's way in the zones that come closest to holding it."""
    if not piece.movable and piece.role == "mover":
        where = f" from {cpu_list(piece.held.cpus)}" if piece.held.cpus else ""
        return [f"{piece.held.pod} must not be moved{where} (movable: false)"]
    # A pod is not in the way of its own growth, which goes by its name.
    others = [one for one in scene.pieces.values() if one.uid not in (piece.uid, *board.spots)]
    others = [one for one in others if one.uid + GROWTH != piece.uid]
    board, found = scene.lift(board, [piece]), []
    for zone, needed in _targets(scene, board, piece):
        if size(zone.mask & piece.allowed) >= needed:
            found += [(lack, zone) for lack in _lacks(scene, board, piece, zone, needed, others)]
    found.sort(key=lambda pair: (pair[0].what != "terms", pair[0].what, pair[0].amount))
    return [_in_words(scene, piece, lack, zone) for lack, zone in found[:ZONES_NAMED]]


def _in_words(scene: Scene, piece: Piece, lack: Lack, zone: Zone) -> str:
    pod, nodes = piece.held.pod, scene.topology.nodes_of(CpuSet.from_mask(zone.mask))
    if zone.mask not in scene.node_masks.values() and len(nodes) == 1:
        place = f"the L3 group of {cpu_list(CpuSet.from_mask(zone.mask))}"
    else:
        place = f"node {nodes[0]}" if len(nodes) == 1 else "the machine"
    if lack.what == "terms":
        cause = f"a required affinity or anti-affinity keeps {pod} off {place}"
    elif lack.what == "memory":
        cause = f"{place} has {in_bytes(lack.amount)} too little memory for {pod}"
    else:
        kind = " in whole cores" if piece.needs_whole_cores else ""
        cause = f"{place} has {count(lack.amount, 'CPU')} too few{kind} for {pod}"
    largest = sorted(lack.gains, key=lambda one: -lack.gains[one])
    names = [f"{one.held.pod} (movable: false)" for one in largest if not one.movable]
    names += [str(one.held.pod) for one in largest if one.movable]
    return f"{cause}, because of {listed(names, 4)}" if names else cause
