"""Choosing CPUs compactly: fewest L3 groups, then fewest cores, leaving the largest holes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, combinations, islice
from typing import NamedTuple, TypeVar

from .cpuset import NO_CPUS, CpuSet, bits
from .topology import Topology

T = TypeVar("T")
COMBINATIONS_TRIED = 70  # Every way to choose from 8 L3 groups.
size = int.bit_count


class Packed(NamedTuple):
    """Some CPUs, with the number of L3 groups and cores that they touch."""

    caches: int
    cores: int
    mask: int


class Hole(NamedTuple):
    """What is available of one L3 group, and the masks of that group's cores."""

    size: int
    mask: int
    cores: tuple[int, ...]


def pack(topology: Topology, available: CpuSet, count: int) -> CpuSet:
    """The most compact `count` of the available CPUs, or all of them if there are fewer."""
    return pack_in_turn(topology, [available.mask], count)


def pack_in_turn(topology: Topology, masks: Iterable[int], count: int) -> CpuSet:
    """Up to `count` CPUs, from each of these masks only once those before it are used up."""
    if count <= 0:
        return NO_CPUS
    taken = 0
    for mask in masks:
        mask &= topology.online.mask & ~taken
        needed = count - size(taken)
        if size(mask) > needed and (packed := best_pack(topology, mask, needed)):
            return CpuSet.from_mask(taken | packed.mask)
        taken |= mask
    return CpuSet.from_mask(taken)


def best_pack(
    topology: Topology, available: int, count: int, whole: bool = False, slack: int = 0
) -> Packed | None:
    """`pack` on masks. With `whole`, no core is split, and up to `slack` more CPUs may be taken."""
    if count <= 0:
        return Packed(0, 0, 0)
    holes = sorted(_holes(topology, available))
    ideal = -(-count // topology.threads_per_core)
    for width in range(fewest([hole.size for hole in holes], count), len(holes) + 1):
        best = None
        for chosen in _covers(topology, holes, count, width):
            cores = sorted(_cores(chosen), key=size, reverse=True)
            taken = _take_whole(cores, count, slack) if whole else _take(topology, cores, count)
            if taken and (not best or len(taken) < best.cores):
                best = Packed(width, len(taken), sum(taken))
                if best.cores == ideal or best.cores == _fewest_cores(topology, available, count):
                    break
        # Only whole cores can fail to add up. More groups help only if some cores do.
        if best or not _take_whole(_cores(holes), count, slack):
            return best
    return None


def fewest(sizes: Sequence[int], needed: int) -> int:
    """How many of these sizes it takes to reach `needed`; more than there are, if they cannot."""
    for number, total in enumerate(accumulate(sorted(sizes, reverse=True)), 1):
        if total >= needed:
            return number
    return len(sizes) + 1


def add_up(choices: Sequence[Iterable[int]], total: int, slack: int = 0) -> dict[int, int]:
    """By index, at most one amount from each choice, to make `total` or the least over it.

    Earlier choices give as much as they can. There is no answer if it is over by more than `slack`.
    """
    reachable = [1]  # Bit n of each is set if that many of the last choices can make n.
    for amounts in reversed(choices):
        sums = rest = reachable[-1]
        for amount in amounts:
            sums |= rest << amount
        reachable.append(sums)
    left = next((n for n in range(total, total + slack + 1) if reachable[-1] >> n & 1), 0)
    taken = {}
    for index, amounts in enumerate(choices):
        rest = reachable[-2 - index]
        if left and (fitting := [n for n in amounts if n <= left and rest >> left - n & 1]):
            taken[index] = max(fitting)
            left -= taken[index]
    return taken


def whole_cores(topology: Topology, mask: int) -> int:
    """Those of these CPUs whose siblings are all among them."""
    whole = 0
    for offsets, firsts in _core_shapes(topology).items():
        for offset in offsets:
            firsts &= mask >> offset
        for offset in offsets:
            whole |= firsts << offset
    return whole


def first_threads(topology: Topology, mask: int) -> int:
    """The lowest of these CPUs on each core."""
    threads = 0
    for offsets, firsts in _core_shapes(topology).items():
        for offset in offsets:
            threads |= mask & firsts << offset
            firsts &= ~mask >> offset
    return threads


def with_siblings(topology: Topology, mask: int) -> int:
    """Every thread of the cores that these CPUs are on."""
    return topology.online.mask & ~whole_cores(topology, ~mask)


def with_caches(topology: Topology, mask: int) -> int:
    """Every CPU of the L3 groups that these CPUs are in."""
    return sum(sum(hole.cores) for hole in _holes(topology, mask))


def spanned(topology: Topology, mask: int) -> tuple[int, int]:
    """The number of L3 groups, and of cores, that these CPUs touch."""
    return len(_holes(topology, mask)), size(first_threads(topology, mask))


def once_per_machine(derive: Callable[[Topology], T]) -> Callable[[Topology], T]:
    """Keep a table on its topology, as `cached_property` does. A topology is slow to hash."""
    name = f"{derive.__module__}.{derive.__name__}"

    def table(topology: Topology) -> T:
        tables: dict[str, T] = topology.__dict__
        if name not in tables:
            tables[name] = derive(topology)
        return tables[name]

    return table


@once_per_machine
def _core_shapes(topology: Topology) -> dict[tuple[int, ...], int]:
    """Cores' first threads, by how far each sibling is from it. A machine has few such shapes."""
    shapes: dict[tuple[int, ...], int] = {}
    for core in topology.cores:
        first = min(core, default=0)
        offsets = tuple(cpu - first for cpu in core)
        shapes[offsets] = shapes.get(offsets, 0) | 1 << first
    return shapes


@once_per_machine
def _cache_of(topology: Topology) -> dict[int, tuple[int, tuple[int, ...]]]:
    return {cpu: (cache, cores) for cache, cores in topology.caches for cpu in bits(cache)}


def _holes(topology: Topology, available: int) -> list[Hole]:
    cache_of, holes = _cache_of(topology), []
    available &= topology.online.mask
    while available:
        cache, cores = cache_of[available.bit_length() - 1]
        mask = available & cache
        holes.append(Hole(size(mask), mask, cores))
        available ^= mask
    return holes


def _cores(holes: Iterable[Hole]) -> list[int]:
    return [part for _, mask, cores in holes for core in cores if (part := core & mask)]


def _fewest_cores(topology: Topology, available: int, count: int) -> int:
    """How many cores `count` of these CPUs must touch, whichever L3 groups they are in."""
    layers = []  # The number of cores with one thread available, with two, and so on.
    while threads := first_threads(topology, available):
        layers.append(size(threads))
        available ^= threads
    while len(layers) > 1 and layers[-1] * len(layers) < count:
        count -= layers.pop()
    return -(-count // max(1, len(layers)))


def _covers(topology: Topology, holes: list[Hole], count: int, width: int) -> Iterator[list[Hole]]:
    """A bounded number of ways to cover `count` with `width` holes, the snuggest first."""
    if width == 1:
        yield from ([hole] for hole in holes if hole.size >= count)
        return
    yield _snuggest(holes, count, width)

    def breadth(hole: Hole) -> int:
        return size(first_threads(topology, hole.mask))

    # If that one takes too many cores, look among the holes that have most threads to a core.
    smallest = count - sum(hole.size for hole in holes[1 - width :])
    useful = [hole for hole in holes if hole.size >= smallest]
    useful.sort(key=lambda hole: (breadth(hole) - hole.size, -hole.size))
    for chosen in islice(combinations(useful, width), COMBINATIONS_TRIED):
        if sum(hole.size for hole in chosen) >= count:
            yield sorted(chosen)


def _snuggest(holes: list[Hole], count: int, width: int) -> list[Hole]:
    """Each time the smallest hole with which the largest ones could still finish the job."""
    largest = [*accumulate((hole.size for hole in reversed(holes)), initial=0)]
    chosen: list[Hole] = []
    for hole in holes:
        missing = width - len(chosen)
        if missing and hole.size + largest[missing - 1] >= count:
            chosen.append(hole)
            count -= hole.size
    return chosen


def _take(topology: Topology, cores: list[int], count: int) -> list[int]:
    """The fullest cores, and for the last few CPUs the smallest remnant that has enough."""
    for index, core in enumerate(cores):
        if size(core) >= count:
            snug = next(size(mask) for mask in reversed(cores) if size(mask) >= count)
            last = core
            if snug < topology.threads_per_core:  # A remnant, if need be before a small whole core.
                equals = [mask for mask in cores[index:] if size(mask) == snug]
                last = min(equals, key=topology.core_masks.__contains__)
            while size(last) > count:
                last ^= 1 << last.bit_length() - 1
            return [*cores[:index], last]
        count -= size(core)
    return []


def _take_whole(cores: list[int], count: int, slack: int) -> list[int]:
    """Cores that add up exactly. They differ in size on hybrid chips and with threads offline."""
    return [cores[index] for index in add_up([(size(core),) for core in cores], count, slack)]
