"""Cgroups are found and read in each layout. The real node's tests cover the cgroupfs driver."""

import pytest

from numaledger import CpuSet
from numaledger.kube.cgroups import Cgroups
from numaledger.kube.pins import Pin
from numaledger.kube.usage import Usage

SLICES = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice"
NESTED = "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod1_2.slice"
V1 = {
    "cpuset/{}/cpuset.effective_cpus": "1,5",
    "cpuset/{}/cpuset.effective_mems": "0",
    "cpu/{}/cpu.cfs_quota_us": "200000",
    "cpuacct/{}/cpuacct.usage": "3000000000",
    "pids/{}/pids.current": "2",
}
V2 = {
    "cgroup.controllers": "",
    "{}/cpuset.cpus.effective": "1,5",
    "{}/cpuset.mems.effective": "0",
    "{}/cpu.max": "200000 100000",
    "{}/cpu.stat": "usage_usec 3000000\nuser_usec 1",
    "{}/cgroup.events": "populated 1\nfrozen 0",
}


def write(root, files, cgroup):
    for name, content in files.items():
        (file := root / name.format(cgroup)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{content}\n")


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("pod", "container"),
    [
        ("kubepods/besteffort/pod1-2", "c"),
        (SLICES, "cri-containerd-c.scope"),
        (NESTED, "crio-c.scope"),
    ],
)
def test_a_pod_is_read_in_each_layout(tmp_path, files, pod, container):
    for cgroup in (pod, f"{pod}/{container}"):
        write(tmp_path, files, cgroup)
    cgroups, asked = Cgroups(tmp_path), Pin(mems=CpuSet("0"), quota=1)
    assert cgroups.read(cgroups.container("1-2", "c"), asked) == ({1, 5}, {0}, 200000)
    assert (cgroups.is_populated("1-2"), cgroups.cpu_seconds("1-2")) == (True, 3)
    assert (cgroups.is_populated("3-4"), cgroups.container("1-2", "gone")) == (False, None)
    cgroups.lift_quota("1-2")
    assert cgroups.read(pod, asked).quota == -1
    write(tmp_path, {"pids/{}/pids.current": "0", "{}/cgroup.events": "populated 0"}, pod)
    assert not cgroups.is_populated("1-2")


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        (V1 | {"cpu/{}/cpu.cfs_period_us": 50000}, "cpu/{}/cpu.cfs_quota_us"),
        (V2 | {"{}/cpu.max": "200000 50000"}, "{}/cpu.max"),
    ],
    ids=["v1", "v2"],
)
def test_only_a_lifted_quota_is_restored_and_by_the_pod_s_own_period(tmp_path, files, quota):
    write(tmp_path, files, "kubepods/poda")
    cgroups, file = Cgroups(tmp_path), tmp_path / quota.format("kubepods/poda")
    cgroups.restore_quota("a", 1500)
    assert file.read_text().startswith("200000")
    file.write_text("max 50000" if "max" in quota else "-1")
    cgroups.restore_quota("a", 1500)
    assert file.read_text() == "75000"


def test_usage_rises_at_once_and_falls_slowly(tmp_path):
    write(tmp_path, V2, "kubepods/poda")
    usage, samples = Usage(Cgroups(tmp_path), iter(range(5, 100, 5)).__next__), []
    for seconds in (0, 10, 10, 30):
        write(tmp_path, {"{}/cpu.stat": f"usage_usec {seconds * 10**6}"}, "kubepods/poda")
        samples.append(usage.sample(["a", "gone"]))
    assert samples == [None, {"a": 2}, {"a": 1.8}, {"a": 4}]
