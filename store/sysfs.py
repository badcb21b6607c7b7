"""Reads a machine's topology from sysfs, whatever the kernel's age or the firmware's faults."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path

from .cpuset import NO_CPUS, CpuSet, union
from .errors import Invalid
from .topology import NumaNode, Topology

KIB = 1024
MAX_BYTES = 2**60  # A figure past what the store takes is a fault, and counts as none.

# Where one group may be written: lists under their new and old names, then an old kernel's masks.
CORE_FILES = ("core_cpus_list", "thread_siblings_list", "core_cpus", "thread_siblings")
SOCKET_FILES = ("package_cpus_list", "core_siblings_list", "package_cpus", "core_siblings")
CACHE_FILES = ("shared_cpu_list", "shared_cpu_map")
NODE_FILES = ("cpulist", "cpumap")


def read_topology(root: str | PathLike[str]) -> Topology:
    """The online CPUs of the machine whose `/sys` is `root`. The result always passes `check`."""
    folder = Path(root, "devices/system/cpu")
    online = _online_cpus(folder)
    if not online:
        raise Invalid(
            f"found no online CPU in {folder}; name the folder that stands for /sys, "
            "which holds devices/system/cpu"
        )
    cores = _groups(online, lambda cpu: _cpus(folder / f"cpu{cpu}/topology", *CORE_FILES))
    sockets = _groups(online, lambda cpu: _cpus(folder / f"cpu{cpu}/topology", *SOCKET_FILES))
    l3 = _groups(online, lambda cpu: _l3_cpus(folder / f"cpu{cpu}/cache"))
    # Where the kernel says nothing, each CPU is a core, and together they are one socket.
    return Topology(
        online=online,
        cores=_in_order([*cores, *(CpuSet([cpu]) for cpu in online - union(cores))]),
        l3=_in_order(l3),
        sockets=_in_order([*sockets, online - union(sockets)]),
        numa_nodes=_numa_nodes(folder.with_name("node"), online),
        isolated=_cpus(folder, "isolated") & online,
    )


def _online_cpus(folder: Path) -> CpuSet:
    # A CPU that cannot be unplugged has no `online` file of its own.
    return _cpus(folder, "online") or CpuSet(
        cpu for cpu in _numbered(folder, "cpu") if _text(folder / f"cpu{cpu}/online") != "0"
    )


def _groups(online: CpuSet, siblings_of: Callable[[int], CpuSet]) -> list[CpuSet]:
    """Ask one CPU of each group for the rest. Lists that overlap describe the same group."""
    groups: list[CpuSet] = []
    grouped = NO_CPUS
    for cpu in online:
        if cpu in grouped or not (siblings := siblings_of(cpu)):
            continue
        group = (siblings | [cpu]) & online
        if group & grouped:
            group |= union(other for other in groups if other & group)
            groups = [other for other in groups if not other & group]
        groups.append(group)
        grouped |= group
    return groups


def _in_order(groups: Iterable[CpuSet]) -> tuple[CpuSet, ...]:
    return tuple(sorted(filter(None, groups), key=min))


def _l3_cpus(folder: Path) -> CpuSet:
    for index in _numbered(folder, "index"):
        if _text(folder / f"index{index}/level") == "3":
            return _cpus(folder / f"index{index}", *CACHE_FILES)
    return NO_CPUS


def _numa_nodes(folder: Path, online: CpuSet) -> tuple[NumaNode, ...]:
    """A CPU that several nodes claim goes to the first. Those that none claims form one more."""
    ids = _numbered(folder, "node")
    nodes = {}
    unclaimed = online
    for node_id in ids:
        node = folder / f"node{node_id}"
        cpus = _cpus(node, *NODE_FILES) & unclaimed
        unclaimed -= cpus
        nodes[node_id] = NumaNode(
            node_id, cpus, _memory_bytes(node), _distances(node, ids), _huge_page_bytes(node)
        )
    if unclaimed:
        unused_id = min(set(range(len(ids) + 1)) - set(ids))
        nodes[unused_id] = NumaNode(unused_id, unclaimed)
    return tuple(nodes[node_id] for node_id in sorted(nodes))


def _memory_bytes(node: Path) -> int | None:
    total = re.search(r"MemTotal:\s*(\d{1,15}) kB", _text(node / "meminfo"))
    return int(total[1]) * KIB if total else None


def _huge_page_bytes(node: Path) -> int:
    pools = node / "hugepages"
    total = sum(
        int(pages[0]) * size * KIB
        for size in _numbered(pools, "hugepages-", "kB")
        if (pages := re.fullmatch(r"\d{1,15}", _text(pools / f"hugepages-{size}kB/nr_hugepages")))
    )
    return total if total <= MAX_BYTES else 0


def _distances(node: Path, ids: list[int]) -> dict[int, int]:
    """The row names no ids, so it means nothing unless it is as long as a known list of nodes."""
    row = re.findall(r"\b\d{1,9}\b", _text(node / "distance"))
    for columns in (ids, _cpus(node.parent, "online"), _cpus(node.parent, "possible")):
        if len(columns) == len(row):
            return {to: int(far) for to, far in zip(columns, row, strict=True) if to in ids}
    return {}


def _cpus(folder: Path, *names: str) -> CpuSet:
    """The set in the first of these files that holds one. Kernels also write `(null)` for none."""
    for name in names:
        text = _text(folder / name)
        with suppress(ValueError):
            if name.endswith(("map", "_cpus", "_siblings")):
                cpus = CpuSet.from_mask(int.from_bytes(_hex_bytes(text)))
            else:
                cpus = CpuSet.parse(text)
            if cpus:
                return cpus
    return NO_CPUS


def _hex_bytes(mask: str) -> bytes:
    """A mask is written as 32-bit words, highest first: `ff,0000000f`."""
    return bytes.fromhex("".join(word.zfill(8) for word in mask.split(",")))


def _numbered(folder: Path, prefix: str, suffix: str = "") -> list[int]:
    """The numbers in a folder's names, such as `node0` and `node8`, lowest first."""
    numbers = (
        entry.name.removeprefix(prefix).removesuffix(suffix)
        for entry in folder.glob(f"{prefix}*{suffix}")
    )
    return sorted(int(number) for number in numbers if number.isdecimal())


def _text(file: Path) -> str:
    """A file's content, or nothing if this kernel does not provide it."""
    try:
        return file.read_bytes().replace(b"\0", b"").decode("ascii", "replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise Invalid(f"cannot read {file}: {error.strerror}") from None
