"""An immutable set of CPU ids that reads and prints as the kernel's lists do."""

import re
from collections.abc import Iterable, Iterator, Set
from functools import lru_cache
from typing import Any

from .errors import Invalid

MAX_CPUS = 8192  # The most that Linux can be built for.
MAX_LIST_LENGTH = 8 * MAX_CPUS
_RANGE = re.compile(r"\s*([0-9]{1,20})\s*(?:-\s*([0-9]{1,20})\s*)?")


class CpuSet(Set[int]):
    """`CpuSet([0, 1, 2, 8])` prints as `0-2,8`. Bit n of `mask` is CPU n."""

    __slots__ = ("mask",)
    mask: int

    def __new__(cls, cpus: Iterable[int] = ()) -> "CpuSet":
        if isinstance(cpus, str):
            return cls.parse(cpus)
        mask = 0
        for cpu in cpus:
            mask |= 1 << _within_limit(cpu)
        return cls.from_mask(mask)

    @staticmethod
    def from_mask(mask: int) -> "CpuSet":
        cpus = object.__new__(CpuSet)
        _set_mask(cpus, mask)
        return cpus

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "CpuSet":
        """Read a list such as `0-3,8`. An empty text is the empty set."""
        if len(text) > MAX_LIST_LENGTH:
            raise Invalid(f"a CPU list is at most {MAX_LIST_LENGTH} characters")
        mask = 0
        for part in text.split(",") if text.strip() else ():
            match = _RANGE.fullmatch(part)
            if not match:
                raise Invalid(f"{text[:60]!r} is not a CPU list; write one like 0-3,8")
            first, last = int(match[1]), int(match[2] or match[1])
            if first > last:
                raise Invalid(f"the CPU range {first}-{last} runs backwards")
            mask |= (2 << _within_limit(last)) - (1 << first)
        return CpuSet.from_mask(mask)

    def __iter__(self) -> Iterator[int]:
        return bits(self.mask)

    def __len__(self) -> int:
        return self.mask.bit_count()

    def __contains__(self, cpu: object) -> bool:
        return isinstance(cpu, int) and cpu >= 0 and bool(self.mask >> cpu & 1)

    def __and__(self, other: Iterable[Any]) -> "CpuSet":
        return CpuSet.from_mask(self.mask & _mask_of(other))

    def __or__(self, other: Iterable[Any]) -> "CpuSet":
        return CpuSet.from_mask(self.mask | _mask_of(other))

    def __sub__(self, other: Iterable[Any]) -> "CpuSet":
        return CpuSet.from_mask(self.mask & ~_mask_of(other))

    intersection, union, difference = __and__, __or__, __sub__

    def issubset(self, other: Iterable[int]) -> bool:
        return not self - other

    def __eq__(self, other: object) -> bool:
        return self.mask == other.mask if type(other) is CpuSet else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(frozenset(self))  # It equals that frozenset, so it must hash like it.

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError("a CpuSet cannot be changed")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return CpuSet.from_mask, (self.mask,)

    def __str__(self) -> str:
        return as_list(self.mask)

    def __repr__(self) -> str:
        return f"CpuSet({str(self)!r})"


_set_mask = vars(CpuSet)["mask"].__set__
NO_CPUS = CpuSet()


def bits(mask: int) -> Iterator[int]:
    """The CPUs in a mask, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def runs(mask: int) -> Iterator[tuple[int, int]]:
    """The first and last of each run of bits that are set."""
    return zip(bits(mask & ~(mask << 1)), bits(mask & ~(mask >> 1)), strict=True)


def union(sets: Iterable[CpuSet]) -> CpuSet:
    mask = 0
    for cpus in sets:
        mask |= cpus.mask
    return CpuSet.from_mask(mask)


def _mask_of(cpus: Iterable[int]) -> int:
    return cpus.mask if type(cpus) is CpuSet else CpuSet(cpus).mask


def _within_limit(cpu: int) -> int:
    if not 0 <= cpu < MAX_CPUS:
        raise Invalid(f"there is no CPU {cpu}: ids run from 0 to {MAX_CPUS - 1}")
    return cpu


@lru_cache(maxsize=4096)
def as_list(mask: int) -> str:
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs(mask))
