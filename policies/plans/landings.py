"""Every way to put lifted pods down, the best first.

Of placements that leave the same room for later pods, only one is tried. That is why pods that
care about cores land first: for those that follow, only the count in each cell matters.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, product

from ...store.packing import (
    best_pack,
    fewest,
    first_threads,
    pack_in_turn,
    size,
    spanned,
    whole_cores,
    with_siblings,
)
from ..refusals import named_nodes
from ..supply import terms_broken, usable
from .pieces import Piece, Zone
from .scene import Board, Scene, Spot

SETS_COMPARED = 28  # Every pair of 8 nodes.
Stock = tuple[int, int]  # Interchangeable CPUs, and how many must be taken at a time.


def arrangements(scene: Scene, board: Board, pieces: Sequence[Piece]) -> Iterator[Board]:
    """The boards on which all of these pods have landed."""
    order, dead_ends = sorted(pieces, key=urgency), set[object]()

    def rest(board: Board, index: int) -> Iterator[Board]:
        if index == len(order):
            yield board
            return
        tied = [board.spots[one.uid] for one in order[:index] if one.tied]
        key = index, board.owned, *board.memory.values(), *board.asked.items(), *tied
        if key not in dead_ends:
            dead_ends.add(key)
            for landed in landings(scene, board, order[index]):
                for finished in rest(landed, index + 1):
                    dead_ends.discard(key)
                    yield finished

    return rest(board, 0)


def urgency(piece: Piece) -> tuple[int, ...]:
    """Those with the least choice land first."""
    return (
        piece.role != "anchor",
        not piece.exclusive,
        not piece.needs_whole_cores,
        piece.cores != "spread",
        not piece.count,
        piece.role != "newcomer",
        not piece.tied,
        -piece.count,
    )


def landings(scene: Scene, board: Board, piece: Piece) -> Iterator[Board]:
    scene.spend()
    for spot in _spots(scene, board, piece):
        scene.spend()
        if landed := scene.land(board, piece, spot):
            yield landed


def supply(scene: Scene, board: Board, piece: Piece) -> int:
    """The CPUs that a pod could choose from."""
    free = piece.allowed & ~board.owned
    return whole_cores(scene.topology, free) if piece.needs_whole_cores else free


def capacity(scene: Scene, piece: Piece, mask: int) -> int:
    """How many CPUs of its supply a pod could use."""
    return size(first_threads(scene.topology, mask) if piece.cores == "spread" else mask)


def _spots(scene: Scene, board: Board, piece: Piece) -> Iterator[Spot]:
    held, free = piece.held, supply(scene, board, piece)
    if piece.role == "anchor":
        if not with_siblings(scene.topology, held.cpus.mask) & board.owned:
            yield Spot(held.cpus.mask, held.numa_nodes)
    elif piece.role == "newcomer" and named_nodes(held.request):
        yield from _by_counts(scene, board, piece, free)
    else:
        if 1 < len(held.numa_nodes) <= piece.most and not piece.exclusive:
            yield from islice(_by_counts(scene, board, piece, free), 1)
        for zones in _regions(scene, board, piece, free):
            nodes = tuple([zone.node for zone in zones])
            if scene.admits(board, piece, nodes):
                region = sum([zone.mask for zone in zones])
                for mask in _choices(scene, piece, free & region, piece.count):
                    # Only a new pod can be given a node for its memory alone.
                    if not mask or piece.role == "newcomer" or all(mask & z.mask for z in zones):
                        yield Spot(mask, nodes)


def counts_of(scene: Scene, piece: Piece) -> dict[int, int]:
    """By node, what a new pod asks for, or what a running one has."""
    request, masks = piece.held.request, scene.node_masks
    if piece.role == "newcomer" and not isinstance(request.numa, str):
        return {node: request.numa[node] if piece.count else 0 for node in named_nodes(request)}
    return {node: size(piece.held.cpus.mask & masks.get(node, 0)) for node in piece.held.numa_nodes}


def _by_counts(scene: Scene, board: Board, piece: Piece, free: int) -> Iterator[Spot]:
    counts, masks = counts_of(scene, piece), scene.node_masks
    known = counts.keys() <= masks.keys() and sum(counts.values()) == piece.count
    if known and scene.admits(board, piece, (*counts,)):
        for parts in product(*[_choices(scene, piece, free & masks[n], counts[n]) for n in counts]):
            yield Spot(sum(parts), (*counts,))


def _regions(scene: Scene, board: Board, piece: Piece, free: int) -> Iterator[Sequence[Zone]]:
    """One zone with enough CPUs, the nearest and then the snuggest first; then two; and so on."""
    trips, own = scene.topology.round_trips, piece.held.numa_nodes
    rooms = {zone: capacity(scene, piece, free & zone.mask) for zone in piece.zones}
    if piece.exclusive:
        rooms = {zone: room for zone, room in rooms.items() if not board.owned & zone.mask}
    home, dislikes = trips.get(own[0], {}) if own else {}, _dislikes(scene, piece)

    def rank(zone: Zone) -> tuple[bool, int, bool, int, int]:
        away, shut = zone.node not in own, not piece.count and zone.node in scene.cordoned
        return shut, dislikes.get(zone.node, 0), away, home.get(zone.node, 0), rooms[zone]

    def distance(zones: Sequence[Zone]) -> int:
        return sum([trips[one.node][other.node] for one, other in combinations(zones, 2)])

    fitting = [zone for zone, room in rooms.items() if room >= (piece.count or 1)]
    yield from ([zone] for zone in sorted(fitting, key=rank))
    if piece.most == 1:
        return
    offering = [zone for zone, room in rooms.items() if room or piece.role == "newcomer"]
    offering.sort(key=rooms.__getitem__, reverse=True)
    least = max(2, fewest([*rooms.values()], piece.count))
    for width in range(least, min(piece.most, len(offering)) + 1):
        sets = combinations(offering, width)
        scene.spend(min(len(offering), SETS_COMPARED) * width // 4)
        for zones in chain(sorted(islice(sets, SETS_COMPARED), key=distance), sets):
            scene.spend()
            if sum([rooms[zone] for zone in zones]) >= piece.count:
                yield zones


def _dislikes(scene: Scene, piece: Piece) -> dict[int, int]:
    """By node, the preferred terms that the pod would break there."""
    if not scene.has_preferences:
        return {}
    if piece.uid not in scene.dislikes:
        scene.charge(len(scene.pieces) // 32)
        scene.dislikes[piece.uid] = terms_broken(scene.state.wishes(piece.held.request))
    return scene.dislikes[piece.uid]


def _choices(scene: Scene, piece: Piece, free: int, count: int) -> Iterator[int]:
    """The different ways to take `count` of these CPUs."""
    topology = scene.topology
    if not count or piece.exclusive:
        yield free if count else 0
        return
    stocks = [one for cell in scene.cells for one in _stocks(scene, piece, free & cell.mask)]
    stocks.sort(key=lambda stock: (-stock[1], size(stock[0]) < count, abs(size(stock[0]) - count)))
    slack = 0
    if piece.withholds and piece.cores == "pack":  # Each node's last core may be part used.
        slack = (topology.threads_per_core - 1) * sum(bool(free & z.mask) for z in piece.zones)
    for total in range(count, count + slack + 1):
        for amounts in _deals(scene, stocks, total):
            mask = sum([_take(scene, piece, stock, amount) for stock, amount in amounts])
            if total == count:
                yield mask
            elif size(firsts := first_threads(topology, mask)) <= count:
                yield pack_in_turn(topology, [firsts, mask], count).mask


def _stocks(scene: Scene, piece: Piece, free: int) -> Iterator[Stock]:
    """A cell's CPUs. To a pod that cares about cores, they differ by the threads free on each."""
    topology = scene.topology
    if piece.cores == "pack" and not piece.withholds:
        if free:
            yield free, 1
        return
    rest, threads = free, 0
    while rest:
        cores, threads = with_siblings(topology, rest), threads + 1
        rest ^= first_threads(topology, rest)
        part = free & cores & ~with_siblings(topology, rest)
        if piece.cores == "spread":
            yield first_threads(topology, part), 1
        else:
            yield whole_cores(topology, part), threads


def _deals(scene: Scene, stocks: Sequence[Stock], total: int) -> Iterator[list[tuple[Stock, int]]]:
    """Amounts of these stocks that add up to `total`, the earlier giving as much as they can."""
    if not total:
        yield []
    elif stocks:
        (mask, unit), later = stocks[0], sum([size(stock[0]) for stock in stocks[1:]])
        most, least = min(total, size(mask)) // unit * unit, max(0, total - later)
        for amount in range(most, least - 1, -unit):
            scene.spend(len(stocks) > 1)
            for rest in _deals(scene, stocks[1:], total - amount):
                yield [(stocks[0], amount), *rest] if amount else rest


def _take(scene: Scene, piece: Piece, stock: Stock, count: int) -> int:
    """The most compact CPUs of a stock, and of those the ones that the pod has already."""
    topology, request, (free, unit) = scene.topology, piece.held.request, stock
    if not request.cores_required and size(liked := usable(topology, request, free)) >= count:
        free = liked
    if (key := (free, count, unit > 1)) not in scene.packed:
        scene.spend(2)
        packed = best_pack(topology, free, count, unit > 1)
        scene.packed[key] = packed.mask if packed else 0
    best, own = scene.packed[key], piece.held.cpus.mask & free
    if not own & ~best or (unit > 1 and whole_cores(topology, own) != own):
        return best
    scene.spend(3)
    kept = pack_in_turn(topology, [whole_cores(topology, own) or own, free], count)
    return min(kept.mask, best, key=lambda mask: spanned(topology, mask))
