"""Any machine's sysfs gives a sound topology, and a well-formed one gives the true topology."""

import json
import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from numaledger.store.cpuset import CpuSet, union
from numaledger.store.errors import Invalid
from numaledger.store.shapes import GIB, SHAPES, grid
from numaledger.store.topology import NumaNode, Topology
from tests.machines import REAL_MACHINES, real_machine, shared_file, without, write_sysfs

MACHINE = grid(sockets=2)  # CPU n pairs with n+8. Node 0 is 0-3,8-11 and node 1 is 4-7,12-15.


class Sysfs:
    """A machine's files, to be bent out of shape. Paths start below `devices/system`."""

    def __init__(self, root, topology):
        self.root = write_sysfs(root, topology)
        self.system = root / "devices/system"

    def files(self, pattern):
        files = list(self.system.glob(pattern))
        assert files
        return files

    def write(self, name, content):
        (self.system / name).parent.mkdir(parents=True, exist_ok=True)
        (self.system / name).write_text(f"{content}\n")

    def rename(self, pattern, name):
        for file in self.files(pattern):
            file.rename(file.with_name(name))

    def remove(self, pattern):
        for path in self.files(pattern):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)

    def read(self):
        topology = Topology.from_sysfs(self.root)
        topology.check()
        return topology


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path, MACHINE)


def lists(groups):
    return [str(group) for group in groups]


def node_lists(topology):
    return {node.id: str(node.cpus) for node in topology.numa_nodes}


@pytest.mark.parametrize("name", REAL_MACHINES)
def test_a_real_machine_reads_as_lscpu_and_hwloc_read_it(name):
    expected = json.loads(shared_file(f"machines/{name}/expected.json").read_text())
    nodes = {int(node_id): cpus for node_id, cpus in expected["numa"].items()}
    if homeless := CpuSet(expected["online"]) - union(map(CpuSet, nodes.values())):
        nodes[0] = str(homeless)
    topology = real_machine(name)
    topology.check()
    assert str(topology.online) == expected["online"]
    assert lists(topology.cores) == expected["cores"]
    assert lists(topology.l3) == expected["l3"]
    assert lists(topology.sockets) == expected["sockets"]
    assert node_lists(topology) == nodes


def test_real_memory_distances_and_isolation_are_read():
    node = real_machine("xeon-4108-2s").node(0)
    assert (node.memory, node.huge_pages) == (47925628 * 1024, 4 * GIB)
    assert real_machine("power9-gpu-memory-nodes").node(8).distance_to(255) == 80
    assert real_machine("xeon-2s-snc2-pmem").isolated == CpuSet("4-7,60-63")


@pytest.mark.skipif(not Path("/sys/devices/system/cpu").is_dir(), reason="needs Linux's sysfs")
def test_this_machine_has_every_cpu_that_this_process_may_run_on():
    topology = Topology.from_sysfs()
    topology.check()
    assert topology.online >= os.sched_getaffinity(0)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_written_machine_reads_back_the_same(tmp_path, shape):
    assert Sysfs(tmp_path, SHAPES[shape]()).read() == SHAPES[shape]()


def test_cpus_may_go_offline_and_come_back(sysfs):
    for offline in "5", "8-15", "0-3,8-11", "":
        write_sysfs(sysfs.root, without(MACHINE, offline))
        assert sysfs.read() == without(MACHINE, offline)


def test_offline_cpus_are_left_out_of_lists_that_still_name_them(sysfs):
    sysfs.write("cpu/online", "1-4,6-15")
    assert sysfs.read() == without(MACHINE, "0,5")


def test_without_an_online_list_each_cpu_is_asked(sysfs):
    sysfs.remove("cpu/online")
    sysfs.write("cpu/cpu4/online", 1)
    sysfs.write("cpu/cpu5/online", 0)
    sysfs.write("cpu/cpufreq/boost", 1)
    assert sysfs.read() == without(MACHINE, "5")


def test_core_ids_that_repeat_on_each_socket_do_not_join_cores(sysfs):
    for cpu in MACHINE.online:
        sysfs.write(f"cpu/cpu{cpu}/topology/core_id", cpu % 4)
        sysfs.write(f"cpu/cpu{cpu}/topology/physical_package_id", -1)
    topology = sysfs.read()
    assert (len(topology.cores), len(topology.sockets)) == (8, 2)
    assert topology.siblings(CpuSet("1")) == CpuSet("9")


def test_the_newer_file_names_are_enough(sysfs):
    sysfs.rename("cpu/*/topology/thread_siblings_list", "core_cpus_list")
    sysfs.rename("cpu/*/topology/core_siblings_list", "package_cpus_list")
    assert sysfs.read() == MACHINE


def test_an_old_kernels_masks_are_enough(tmp_path):
    machine = grid(sockets=2, cores_per_l3=10)
    sysfs = Sysfs(tmp_path, machine)
    for file in sysfs.files("**/*list"):
        high, low = divmod(CpuSet(file.read_text()).mask, 2**32)
        file.write_text(f"{high:x},{low:08x}\n")
    sysfs.rename("**/thread_siblings_list", "thread_siblings")
    sysfs.rename("**/core_siblings_list", "core_siblings")
    sysfs.rename("**/shared_cpu_list", "shared_cpu_map")
    sysfs.rename("**/cpulist", "cpumap")
    assert sysfs.read() == machine


def test_nul_bytes_after_a_value_are_ignored(sysfs):
    for file in filter(Path.is_file, sysfs.files("**/*")):
        file.write_text(file.read_text() + "\0")
    assert sysfs.read() == MACHINE


@pytest.mark.parametrize(
    ("cpu0", "cpu1", "core"),
    [("0,8", "0-1,9", "0-1,8-9"), ("0", "1,9", "0,8"), ("8", "1,9", "0,8"), ("?", "1,9", "0,8")],
)
def test_sibling_lists_that_disagree_err_towards_sharing(sysfs, cpu0, cpu1, core):
    sysfs.write("cpu/cpu0/topology/thread_siblings_list", cpu0)
    sysfs.write("cpu/cpu1/topology/thread_siblings_list", cpu1)
    assert sysfs.read().cores[0] == CpuSet(core)


def test_a_cpu_without_a_topology_folder_is_placed_by_its_siblings(sysfs):
    sysfs.remove("cpu/cpu0/topology")
    assert sysfs.read() == MACHINE


def test_with_no_topology_folders_each_cpu_is_a_core_of_one_socket(sysfs):
    sysfs.remove("cpu/*/topology")
    topology = sysfs.read()
    assert (len(topology.cores), lists(topology.sockets)) == (16, ["0-15"])


def test_an_l3_is_known_by_its_level_and_not_its_index(sysfs):
    sysfs.rename("cpu/*/cache/index3", "index2")
    for cpu in MACHINE.online:
        sysfs.write(f"cpu/cpu{cpu}/cache/index3/level", 4)
        sysfs.write(f"cpu/cpu{cpu}/cache/index3/shared_cpu_list", "0-15")
    assert sysfs.read().l3 == MACHINE.l3
    sysfs.remove("cpu/*/cache/index2")
    assert sysfs.read().l3 == ()


@pytest.mark.parametrize(("text", "isolated"), [("", ""), ("(null)", ""), ("14-19", "14-15")])
def test_only_online_cpus_are_isolated(sysfs, text, isolated):
    sysfs.write("cpu/isolated", text)
    assert sysfs.read().isolated == CpuSet(isolated)


def test_a_kernel_without_numa_has_one_node_of_unknown_size(sysfs):
    sysfs.remove("node")
    assert sysfs.read().numa_nodes == (NumaNode(0, MACHINE.online, memory=None),)


def test_cpus_in_no_node_form_one_with_the_lowest_unused_id(sysfs):
    sysfs.rename("node/node1", "node2")
    sysfs.write("node/node2/cpulist", "4-7")
    assert list(node_lists(sysfs.read()).items()) == [(0, "0-3,8-11"), (1, "12-15"), (2, "4-7")]


def test_a_cpu_that_every_node_claims_goes_to_the_first(sysfs):
    sysfs.write("node/node0/cpulist", "0-15")
    sysfs.write("node/node1/cpulist", "0-15")
    assert node_lists(sysfs.read()) == {0: "0-15", 1: ""}


def test_nodes_keep_their_real_ids_in_whatever_order_they_are_listed(tmp_path):
    nodes = (
        NumaNode(8, CpuSet("4-7,12-15"), 0, {0: 12, 8: 10, 255: 80}),
        NumaNode(255, CpuSet(), 16 * GIB, {0: 40, 8: 80, 255: 10}),
        NumaNode(0, CpuSet("0-3,8-11"), 64 * GIB, {0: 10, 8: 12, 255: 40}),
    )
    topology = Sysfs(tmp_path, replace(MACHINE, numa_nodes=nodes)).read()
    assert topology.numa_nodes == (nodes[2], nodes[0], nodes[1])
    assert topology.memory_homes[8] == 0


def test_a_distance_row_may_have_a_column_for_an_offline_node(sysfs):
    sysfs.remove("node/node0")
    sysfs.write("node/online", "1")
    sysfs.write("node/possible", "0-1")
    assert sysfs.read().node(1).distances == {1: 10}


@pytest.mark.parametrize("row", ["", "10", "10 21 21"])
def test_a_distance_row_of_the_wrong_length_is_not_guessed_at(sysfs, row):
    sysfs.write("node/node0/distance", row)
    assert sysfs.read().node(0).distances == {}


def test_unknown_memory_is_not_the_same_as_none(sysfs):
    sysfs.remove("node/node0/meminfo")
    sysfs.write("node/node1/meminfo", "\nNode 1 MemTotal:       0 kB\nNode 1 MemFree:       0 kB")
    assert [node.memory for node in sysfs.read().numa_nodes] == [None, 0]


def test_huge_pages_of_all_sizes_add_up(sysfs):
    sysfs.write("node/node0/hugepages/hugepages-2048kB/nr_hugepages", 512)
    sysfs.write("node/node0/hugepages/hugepages-1048576kB/nr_hugepages", 2)
    assert sysfs.read().node(0).huge_pages == 3 * GIB


@pytest.mark.parametrize("name", ["missing", "devices", "devices/system/cpu/online"])
def test_a_folder_that_is_not_a_sysfs_is_refused(sysfs, name):
    with pytest.raises(Invalid, match="name the folder that stands for /sys"):
        Topology.from_sysfs(sysfs.root / name)


def test_a_file_that_cannot_be_read_is_named_and_not_taken_as_absent(sysfs):
    sysfs.remove("cpu/isolated")
    (sysfs.system / "cpu/isolated").mkdir()
    with pytest.raises(Invalid, match=r"cannot read .*cpu/isolated"):
        sysfs.read()
