"""The DaemonSet's pod on a real node, with this Python mounted in place of an image."""

import stat

import httpx

from numaledger import CpuSet
from tests.cluster.templates import run_template
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest

DAEMON_SET = "/apis/apps/v1/namespaces/numaledger/daemonsets/numaledger"


def roll_out(node, variant, port):
    node.deploy(variant)
    run_template(node, DAEMON_SET, {8640: port}, NUMALEDGER_RESERVED="0")


def test_the_pod_pins_serves_and_unpins_with_only_what_its_manifest_gives(node):
    port = node.open_port()
    roll_out(node, "enforce", port)
    assert stat.S_IMODE(node.path("/var/lib/numaledger").stat().st_mode) == 0o700

    everything = node.run("cat", "/sys/devices/system/cpu/online").stdout.strip()
    node.run_pod(manifest("db", cpu=1))
    eventually(lambda: len(node.allowed_now("db").cpus) == 1, "db to be pinned")
    pod_cgroup = node.cgroup("db", "cpu").parent
    [quota] = [*pod_cgroup.glob("cpu.max"), *pod_cgroup.glob("cpu.cfs_quota_us")]
    eventually(lambda: quota.read_text().split()[0] in ("max", "-1"), "its quota to be lifted")

    node.grant("default", "numaledger-viewer")
    token = node.token("default", "default", audiences=["numaledger"])
    url, headers = f"https://127.0.0.1:{port}/v1", {"Authorization": f"Bearer {token}"}
    db = httpx.get(
        f"{url}/allocations/default/db", headers=headers, verify=False, trust_env=False, timeout=60
    )
    assert CpuSet.parse(db.json()["cpus"]) == node.allowed_now("db").cpus

    roll_out(node, "unpin", port)
    assert node.allowed_now("db").cpus == CpuSet.parse(everything)
