"""One node's day, in order, in the VM of `make test-vm`: two NUMA nodes, SMT and cgroup v2.

Node 0 is CPUs 0-3 and node 1 is 4-7, in sibling pairs.
"""

import json
from pathlib import Path

import pytest

from numaledger import CpuSet
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.running import RunningAgent, quotas

NODES = {0: CpuSet("0-3"), 1: CpuSet("4-7")}
APART = {
    "labels": {"app": "db"},
    "annotations": {
        "numaledger/numa": "single",
        "numaledger/anti-affinity": json.dumps([{"match_labels": {"app": "db"}}]),
    },
}


@pytest.fixture(scope="module")
def agent(node):
    assert node.path("/sys/fs/cgroup/cgroup.controllers").exists()
    with RunningAgent(node, "--enforce", "--reclaim", "--reserved", "0") as agent:
        assert [one.cpus for one in agent.ledger.state.topology.numa_nodes] == [*NODES.values()]
        agent.healthy()
        yield agent


def test_pods_that_repel_each_other_start_on_different_nodes_with_their_memory(node, agent):
    homes = []
    for name in ("db-a", "db-b"):
        node.run_pod(manifest(name, cpu=1, **APART))
        allocation = agent.shows(name, "applied")
        (home,) = allocation["numa_nodes"]
        assert node.first_saw(name) == (CpuSet(allocation["cpus"]), {home})
        assert node.first_saw(name).cpus <= NODES[home]
        assert quotas(node, name) == [None, None]
        homes.append(home)
    assert sorted(homes) == [0, 1]


def test_a_third_such_pod_is_kept_from_starting(node, agent):
    node.create_pod(manifest("db-c", cpu=1, **APART))
    eventually(lambda: "numaledger: default/db-c" in node.kubectl("describe", "pod/db-c"))
    assert [event.code for event in agent.events("db-c")] == ["anti_affinity"]
    node.delete_pod("db-c")
    node.delete_pod("db-b")
    agent.released("db-b")


def test_a_reclaimed_pod_runs_beside_a_dedicated_one_on_other_cpus(node, agent):
    node.run_pod(manifest("encode", annotations={"numaledger/qos": "reclaimed"}))
    eventually(lambda: node.allowed_now("encode").cpus == agent.ledger.state.reclaim, "the pool")
    own = node.allowed_now("db-a").cpus
    assert own == agent.ledger.state.dedicated
    assert not node.first_saw("encode").cpus & (own | {0})


def test_a_rest_rebalance_moves_a_running_container_to_the_other_node(node, agent):
    before, task = agent.allocation("db-a"), node.task("db-a")
    other = 1 - before["numa_nodes"][0]
    move = {"moves": [{"pod": before["pod"]["uid"], "numa_node": other}], "reason": "a hot socket"}
    (after,) = agent.api.post("/v1/rebalance", json=move).json()["allocations"]
    assert CpuSet(after["cpus"]) <= NODES[other]
    eventually(lambda: node.allowed_now("db-a") == (CpuSet(after["cpus"]), {other}), "the move")
    eventually(lambda: not node.allowed_now("encode").cpus & CpuSet(after["cpus"]), "the pool")
    agent.shows("db-a", "applied")
    assert node.task("db-a") == task


def test_a_resize_by_kubernetes_keeps_the_cpus_and_brings_no_quota(node, agent):
    before, amounts = node.allowed_now("db-a").cpus, {"cpu": "2"}
    resources = {"requests": amounts, "limits": amounts}
    patch = json.dumps({"spec": {"containers": [{"name": "main", "resources": resources}]}})
    node.kubectl("patch", "pod/db-a", "--subresource=resize", "--patch", patch)
    eventually(lambda: node.allowed_now("db-a").cpus > before, "the second CPU")
    assert node.allowed_now("db-a").cpus == agent.ledger.state.dedicated
    eventually(lambda: quotas(node, "db-a") == [None, None], "the quotas to be lifted")


def test_a_cpu_that_goes_offline_is_noticed_and_is_used_again_when_it_is_back(node, agent):
    own = agent.ledger.state.dedicated
    switch = Path(f"/sys/devices/system/cpu/cpu{max(own)}/online")
    switch.write_text("0")
    eventually(lambda: agent.allocation("db-a")["degraded"], "the pod to be degraded")
    assert node.allowed_now("db-a").cpus == own - {max(own)}
    switch.write_text("1")
    eventually(lambda: not agent.allocation("db-a")["degraded"], "the CPU to be back")
    eventually(lambda: node.allowed_now("db-a").cpus == own, "the pod to have it again")
    assert agent.ledger.replay().allocations == agent.ledger.state.allocations
