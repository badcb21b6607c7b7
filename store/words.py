"""Numbers and lists as a message says them."""

from collections.abc import Sequence

from .cpuset import CpuSet


def count(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def cpu_list(cpus: CpuSet) -> str:
    return f"CPU{'' if len(cpus) == 1 else 's'} {cpus or 'none'}"


def node_list(node_ids: Sequence[int]) -> str:
    return f"node{'' if len(node_ids) == 1 else 's'} {CpuSet(node_ids)}"


def in_bytes(amount: int) -> str:
    power = min(4, max(0, amount.bit_length() - 1) // 10)
    return f"{round(amount / 1024**power, 2):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def listed(items: Sequence[str], most: int = 8) -> str:
    """`a, b and c`, with a count in place of any past the first `most`."""
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
