"""One node's day, in order, in the VM of `make test-vm`: two NUMA nodes, SMT and cgroup v2.

Node 0 is CPUs 0-3 and node 1 is 4-7, in sibling pairs.
"""

import json
from pathlib import Path

import pytest

from numaledger import CpuSet, Move
from numaledger.pods import parse_quantity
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
# Idle until SIGUSR1, and then busy on two CPUs until SIGUSR2.
ON_CUE = (
    "spin() { while :; do :; done; }; trap 'spin & a=$!; spin & b=$!' USR1; "
    "trap 'kill $a $b' USR2; while :; do sleep 1; done"
)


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


def cue(node, name, signal):
    node.run("kill", f"-{signal}", (node.task(name) / "init.pid").read_text())


def pool_in_force(node, agent, condition, what):
    """The reclaim pool, once it meets `condition` and the borrower and the Node have followed."""

    def followed():
        state, offers = agent.ledger.state, node.api.get("/api/v1/nodes/node1")["status"]
        offered = parse_quantity(offers["allocatable"]["kubernetes.io/batch-cpu"])
        on_it = node.allowed_now("encode").cpus == (state.reclaim or state.shared)
        return condition(state.reclaim) and on_it and offered == 1000 * len(state.reclaim) and state

    return eventually(followed, what).reclaim


def test_a_lender_that_turns_busy_gets_its_loan_back_and_lends_again_when_idle(node, agent):
    node.delete_pod("db-a")
    node.run_pod(manifest("lender", cpu=2, then=ON_CUE, annotations={"numaledger/lend": "true"}))
    own = agent.ledger.state.allocation("lender").cpus
    pool_in_force(node, agent, lambda pool: pool & own, "a loan")
    cue(node, "lender", "USR1")
    pool_in_force(node, agent, lambda pool: not pool & own, "the loan to end")
    assert (node.allowed_now("lender").cpus, node.allowed_now("encode").cpus & own) == (own, set())
    cue(node, "lender", "USR2")
    pool_in_force(node, agent, lambda pool: pool & own, "a new loan")
    node.delete_pod("lender")


def test_a_shared_pod_that_turns_busy_shrinks_the_pool_until_it_is_idle_again(node, agent):
    node.run_pod(manifest("web", then=ON_CUE))
    # Of 7 free CPUs, an idle shared pod is left 1, and the margin 4.
    pool_in_force(node, agent, lambda pool: len(pool) == 2, "the pool to settle")
    cue(node, "web", "USR1")
    pool_in_force(node, agent, lambda pool: len(pool) < 2, "the pool to shrink")
    eventually(lambda: node.allowed_now("web").cpus == agent.ledger.state.shared, "web to grow")
    cue(node, "web", "USR2")
    pool_in_force(node, agent, lambda pool: len(pool) == 2, "the pool to grow")
    for name in ("web", "encode"):
        node.delete_pod(name)


def test_nothing_starts_on_the_cpus_of_a_pod_whose_move_the_runtime_has_failed(node, agent):
    node.run_pod(manifest("stuck", cpu=2))
    held, file = agent.ledger.state.allocation("stuck"), node.cgroup("stuck") / "cpuset.cpus"
    inside = "/" + str(file.relative_to(node.path("/")))
    node.run("mount", "--bind", "--read-only", inside, inside)
    elsewhere = CpuSet("6-7") if held.cpus != CpuSet("6-7") else CpuSet("4-5")
    agent.ledger.append(Move(held.pod.uid, elsewhere))
    node.run_pod(manifest("late"))
    assert node.allowed_now("stuck").cpus == held.cpus
    assert not node.first_saw("late").cpus & held.cpus
    eventually(lambda: "stuck has yet to leave" in str(agent.allocation("late")["degraded"]))
    node.run("umount", inside)
    eventually(lambda: node.allowed_now("late").cpus >= held.cpus, "the move to finish")
    assert node.allowed_now("stuck").cpus == elsewhere
