"""Machines for tests: any topology as a sysfs tree, and real captures where they are at hand."""

import json
import shutil
import tarfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pytest
from msgspec.structs import replace

from numaledger.store.cpuset import CpuSet
from numaledger.store.topology import NumaNode, Topology

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

REAL_MACHINES = (
    "arm-kunpeng920-2s",
    "arm-phone-no-numa",
    "epyc-7451-2s-8node",
    "hybrid-4p8e",
    "ia64-17node-masks-only",
    "power7-256cpu-sparse-nodes",
    "power7-64cpu-cpuless-node",
    "power9-gpu-memory-nodes",
    "ryzen-1600-2l3",
    "s390-lpar-no-numa",
    "vm-kvm-offline-cpus",
    "vm-qemu-16node",
    "vm-vmware-opteron",
    "xeon-2s-4node-scattered",
    "xeon-2s-snc2-pmem",
    "xeon-4108-2s",
    "xeon-4s-144cpu",
    "xeon-l5640-2s-interleaved",
    "xeon-offline-cpu0-node0",
    "xeon-x7550-4s-3node",
)


def write_sysfs(folder, topology):
    """Make `folder` this machine's `/sys`. A server that is reading it never sees half a tree."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    tree = Path(mkdtemp(prefix=".devices-", dir=folder))
    tree.chmod(0o755)
    for name, content in [*_cpu_files(topology), *_node_files(topology)]:
        file = tree / "system" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{content}\n")

    devices, link = Path(folder, "devices"), Path(folder, ".link")
    previous = devices.resolve() if devices.is_symlink() else None
    link.symlink_to(tree.name)
    link.replace(devices)
    if previous:
        shutil.rmtree(previous)
    return folder


def _cpu_files(topology):
    yield "cpu/online", topology.online
    yield "cpu/isolated", topology.isolated
    for name, groups in {
        "topology/thread_siblings_list": topology.cores,
        "topology/core_siblings_list": topology.sockets,
        "cache/index3/shared_cpu_list": topology.l3,
    }.items():
        yield from ((f"cpu/cpu{cpu}/{name}", group) for group in groups for cpu in group)
    yield from ((f"cpu/cpu{cpu}/cache/index3/level", 3) for l3 in topology.l3 for cpu in l3)


def _node_files(topology):
    ids = CpuSet(node.id for node in topology.numa_nodes)
    yield "node/online", ids
    for node in topology.numa_nodes:
        folder = f"node/node{node.id}"
        yield f"{folder}/cpulist", node.cpus
        yield f"{folder}/hugepages/hugepages-2048kB/nr_hugepages", node.huge_pages // 2**21
        if node.memory is not None:
            yield f"{folder}/meminfo", f"Node {node.id} MemTotal: {node.memory // 1024} kB"
        if node.distances:
            yield f"{folder}/distance", " ".join(str(node.distance_to(to)) for to in ids)


def without(topology, cpus):
    """The same machine with these CPUs offline."""
    offline = CpuSet(cpus)

    def rest(groups):
        return tuple(sorted(filter(None, (group - offline for group in groups)), key=min))

    return Topology(
        online=topology.online - offline,
        cores=rest(topology.cores),
        l3=rest(topology.l3),
        sockets=rest(topology.sockets),
        numa_nodes=tuple(replace(node, cpus=node.cpus - offline) for node in topology.numa_nodes),
        isolated=topology.isolated - offline,
    )


def shared_file(name):
    """A file of third parties' test data. The calling test is skipped where it is absent."""
    file = SHARED_DATA / name
    if not file.exists():
        pytest.skip(f"third-party test data is not part of this repository: no {file}")
    return file


@cache
def real_machine(name):
    """The topology of one of `REAL_MACHINES`, read from a capture of its sysfs."""
    capture = shared_file(f"machines/{name}/sysfs.tar.gz")
    with TemporaryDirectory() as folder, tarfile.open(capture) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            file = Path(folder, member.name)
            assert file.resolve().is_relative_to(Path(folder).resolve())
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.extractfile(member).read())
        return Topology.from_sysfs(Path(folder, "sys"))


def placement_cases(source=None, mode=None):
    """Other allocators' test cases as (topology, case). Call it inside a test, which it may skip.

    A case's CPU sets stay strings, and its `expected` is None for a refusal.
    """
    machines = json.loads(shared_file("placement/topologies.json").read_text())
    topologies = {name: _from_rows(rows) for name, rows in machines.items()}
    cases = map(json.loads, shared_file("placement/cases.jsonl").read_text().splitlines())
    return [
        (topologies[case["topology"]], case)
        for case in cases
        if source in (None, case["source"]) and mode in (None, case["mode"])
    ]


def _from_rows(rows):
    def groups(level):
        members = defaultdict(list)
        for row in rows:
            members[row[level]].append(row["cpu"])
        return {group_id: CpuSet(cpus) for group_id, cpus in sorted(members.items())}

    return Topology(
        online=CpuSet(row["cpu"] for row in rows),
        cores=tuple(sorted(groups("core").values(), key=min)),
        l3=tuple(sorted(groups("l3").values(), key=min)),
        sockets=tuple(sorted(groups("socket").values(), key=min)),
        numa_nodes=tuple(NumaNode(node_id, cpus) for node_id, cpus in groups("numa").items()),
    )
