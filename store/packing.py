"""Choosing CPUs compactly: fewest L3 groups, then fewest cores, leaving the largest holes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, combinations, islice
from typing import NamedTuple

from .cpuset import NO_CPUS, CpuSet
from .topology import Topology

COMBINATIONS_TRIED = 24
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
    packed = best_pack(topology, available.mask, count)
    return CpuSet.from_mask(packed.mask) if packed else available & topology.online


def pack_in_turn(topology: Topology, choices: Iterable[CpuSet], count: int) -> CpuSet:
    """Up to `count` CPUs, from each of these sets only once those before it are used up."""
    taken = NO_CPUS
    for cpus in choices:
        taken |= pack(topology, cpus - taken, count - len(taken))
    return taken


def best_pack(
    topology: Topology, available: int, count: int, whole: bool = False, slack: int = 0
) -> Packed | None:
    """`pack` on masks. With `whole`, no core is split, and up to `slack` more CPUs may be taken."""
    if count <= 0:
        return Packed(0, 0, 0)
    holes = sorted(
        Hole(size(mask), mask, cores)
        for cache, cores in topology.caches
        if (mask := cache & available)
    )
    threads = topology.threads_per_core
    fewest_cores = -(-count // threads)
    for width in range(fewest([hole.size for hole in holes], count), len(holes) + 1):
        best = None
        for chosen in _covers(holes, count, width, threads):
            cores = [mask for hole in chosen for core in hole.cores if (mask := core & available)]
            cores.sort(key=size, reverse=True)
            taken = _take_whole(cores, count, slack) if whole else _take(topology, cores, count)
            if taken and (not best or len(taken) < best.cores):
                best = Packed(width, len(taken), sum(taken))
                if best.cores == fewest_cores:
                    break
        if best:
            return best
    return None


def fewest(sizes: Sequence[int], needed: int) -> int:
    """How many of these sizes it takes to reach `needed`; more than there are, if they cannot."""
    totals = accumulate(sorted(sizes, reverse=True))
    return next((n for n, total in enumerate(totals, 1) if total >= needed), len(sizes) + 1)


def _covers(holes: list[Hole], count: int, width: int, threads: int) -> Iterator[Sequence[Hole]]:
    """A bounded number of ways to cover `count` with `width` holes, the snuggest first."""
    if width == 1:
        yield from ([hole] for hole in holes if hole.size >= count)
        return
    yield _snuggest(holes, count, width)

    def in_full_cores(hole: Hole) -> tuple[int, int]:
        return sum(size(core & hole.mask) == threads for core in hole.cores), hole.size

    ranked = sorted(holes, key=in_full_cores, reverse=True)
    for chosen in islice(combinations(ranked, width), COMBINATIONS_TRIED):
        if sum(hole.size for hole in chosen) >= count:
            yield sorted(chosen)


def _snuggest(holes: list[Hole], count: int, width: int) -> list[Hole]:
    """Each time the smallest hole with which the largest ones could still finish the job."""
    chosen: list[Hole] = []
    for index, hole in enumerate(holes):
        others = holes[max(index + 1, len(holes) - (width - len(chosen) - 1)) :]
        if len(chosen) < width and hole.size + sum(other.size for other in others) >= count:
            chosen.append(hole)
            count -= hole.size
    return chosen


def _take(topology: Topology, cores: list[int], count: int) -> list[int]:
    """The fullest cores, and for the last few CPUs the smallest remnant that has enough."""
    for index, core in enumerate(cores):
        if size(core) >= count:
            last = min(
                (mask for mask in cores[index:] if size(mask) >= count),
                key=lambda mask: (size(mask), mask in topology.core_masks),
            )
            while size(last) > count:
                last ^= 1 << last.bit_length() - 1
            return [*cores[:index], last]
        count -= size(core)
    return []


def _take_whole(cores: list[int], count: int, slack: int) -> list[int]:
    """Cores that add up exactly. They differ in size on hybrid chips and with threads offline."""
    # Bit n of reachable[i] is set if some of the cores from i on add up to n.
    reachable = [*accumulate(reversed(cores), lambda sums, c: sums | sums << size(c), initial=1)]
    reachable.reverse()
    totals = (total for total in range(count, count + slack + 1) if reachable[0] >> total & 1)
    left = next(totals, 0)
    taken = []
    for core, rest in zip(cores, reachable[1:], strict=True):
        if size(core) <= left and rest >> left - size(core) & 1:
            taken.append(core)
            left -= size(core)
    return taken
