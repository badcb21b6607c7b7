"""The agent pins containers on a real node: API server, kubelet, containerd and cgroups."""

import fcntl
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from numaledger import CpuSet, Reclaim, Release, Topology
from numaledger.kube.cgroups import Cgroups
from numaledger.kube.usage import Usage
from tests.cluster.fixtures import booted
from tests.cluster.node import Node
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.running import RunningAgent, quotas
from tests.store.steps import give

# Whatever the machine, just one CPU can be dedicated.
ALL = CpuSet(os.sched_getaffinity(0))
OWN = CpuSet([max(ALL)])
REST = ALL - OWN
MACHINE = Topology.from_sysfs("/sys")
(HOME,) = MACHINE.nodes_of(OWN)
ENFORCE = ("--enforce", "--reserved", MACHINE.online - OWN)
BURSTABLE = {
    "resources": {"limits": {"cpu": "1"}},
    "annotations": {"numaledger/qos": "dedicated"},
}


@pytest.fixture(scope="module")
def enforcing(node):
    """An agent, and a shared pod called web that outlasts each test."""
    with RunningAgent(node, *ENFORCE) as agent:
        agent.healthy()
        node.run_pod(manifest("web"))
        yield agent


@pytest.fixture
def agent(node, enforcing):
    enforcing.healthy()
    enforcing.shows("web", "applied", ALL)
    enforcing.before = enforcing.ledger.seq
    yield enforcing
    print(enforcing.output, *enforcing.events(after=enforcing.before), sep="\n")
    names = [pod["metadata"]["name"] for pod in node.pods()]
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(node.delete_pod, set(names) - {"web"}))
    enforcing.ledger.append(Reclaim(HOME, CpuSet()))
    if "squatter" in enforcing.ledger.state.allocations:
        enforcing.ledger.append(Release("squatter"))
    eventually(lambda: len(enforcing.ledger.state.allocations) == 1, "the pods to be released")
    assert enforcing.ledger.replay().allocations == enforcing.ledger.state.allocations


def test_a_dedicated_pod_starts_on_its_cpus_and_a_shared_pod_makes_way_and_comes_back(node, agent):
    node.run_pod(manifest("db", cpu=1))
    assert (node.first_saw("db").cpus, node.allowed_now("web").cpus) == (OWN, REST)
    assert agent.shows("db", "applied")["actual"]["containers"] == {"main": str(OWN)}
    assert quotas(node, "db") == [None, None]
    assert agent.api.delete("/v1/allocations/default/db").json()["code"] == "running"
    node.delete_pod("db")
    agent.released("db")
    agent.shows("web", "applied", ALL)
    assert node.allowed_now("web").cpus == ALL
    assert agent.events(kind="observe", after=agent.before) == []


def test_twelve_pods_start_during_repeated_pool_changes(node, agent):
    names = [f"job-{number}" for number in range(12)]
    for name in names:
        node.create_pod(manifest(name))
    with ThreadPoolExecutor(1) as thread:
        started = thread.submit(lambda: [node.running(name) for name in names])
        while not started.done():
            for cpus in (OWN, CpuSet()):
                agent.ledger.append(Reclaim(HOME, cpus))
                time.sleep(0.2)
        started.result()
    agent.ledger.append(Reclaim(HOME, OWN))
    eventually(
        lambda: all(node.allowed_now(name).cpus == REST for name in names), "the last change"
    )
    for name in names:
        agent.shows(name, "applied", REST)
    codes = {event.code for event in agent.events(kind="observe", after=agent.before)}
    assert not {"unpinned", "drift"} & codes


def test_drift_is_recorded_with_the_last_good_time_and_repaired(node, agent):
    node.run_pod(manifest("db", cpu=1))
    agent.shows("db", "applied")
    file, began = node.cgroup("db") / "cpuset.cpus", datetime.now(UTC)
    file.write_text(str(ALL))
    written = datetime.now(UTC)
    eventually(lambda: agent.codes("db", after=agent.before) == ["drift", "agreed"], "a repair")
    drift, repair = agent.events("db", kind="observe", after=agent.before)
    assert (drift.wanted, drift.cpus, repair.cpus) == (OWN, ALL, OWN)
    assert drift.since < written
    assert began < drift.time <= repair.time
    assert node.allowed_now("db").cpus == OWN


def test_a_killed_agent_recovers_with_every_pin_and_records_what_it_missed(node, agent):
    node.run_pod(manifest("db", cpu=1))
    agent.shows("db", "applied")
    agent.kill()
    killed = datetime.now(UTC)
    node.run_pod(manifest("late"))
    assert node.first_saw("late").cpus == ALL
    agent.start()
    agent.shows("late", "applied", REST)
    assert [node.allowed_now(name).cpus for name in ("db", "web", "late")] == [OWN, REST, REST]
    eventually(lambda: agent.codes("late") == ["unpinned", "agreed"], "the repair's record")
    assert agent.codes(after=agent.before) == ["downtime", "started"]
    downtime = next(
        e for e in agent.events(after=agent.before) if e.kind == "observe" and not e.uid
    )
    assert downtime.since < killed < downtime.time
    assert [event.kind for event in agent.events("db", after=agent.before)] == ["allocate"]


def test_a_change_made_while_containerd_is_down_is_pending_until_it_is_back(node, agent):
    node.stop_containerd()
    eventually(lambda: agent.enforcement["problems"], "the agent to miss containerd")
    agent.ledger.append(give("squatter", str(OWN)))
    actual = eventually(lambda: (a := agent.shows("web", "pending")["actual"])["error"] and a)
    assert actual["containers"] == {"main": str(ALL)}
    assert "cannot reach NRI" in actual["error"]
    node.start_containerd()
    agent.shows("web", "applied", REST)
    assert node.allowed_now("web").cpus == REST


def test_a_crashed_container_gets_its_cpus_again(node, agent):
    node.run_pod(manifest("db", cpu=1))
    first = node.task("db")
    node.run("kill", "-9", (first / "init.pid").read_text())
    eventually(lambda: node.task("db") != first and node.allowed_now("db"), "a restart")
    assert node.first_saw("db").cpus == OWN
    assert [event.kind for event in agent.events("db", after=agent.before)] == ["allocate"]


def test_the_kubelet_s_resize_takes_effect_and_leaves_the_pin_without_a_quota(node, agent):
    node.run_pod(manifest("db", cpu=1))
    resources = {"requests": {"memory": "128Mi"}, "limits": {"memory": "128Mi"}}
    patch = json.dumps({"spec": {"containers": [{"name": "main", "resources": resources}]}})
    node.kubectl("patch", "pod/db", "--subresource=resize", "--patch", patch)
    cgroup = node.cgroup("db", "memory")
    limit = next(filter(Path.exists, (cgroup / "memory.max", cgroup / "memory.limit_in_bytes")))
    eventually(lambda: int(limit.read_text()) == 128 * 2**20, "the new limit")
    assert (node.allowed_now("db").cpus, quotas(node, "db")[0]) == (OWN, None)


def test_only_a_pod_that_required_a_placement_is_kept_from_starting(node, agent):
    agent.ledger.append(give("squatter", str(OWN)))
    node.create_pod(manifest("strict", cpu=1, annotations={"numaledger/numa": "single"}))
    eventually(lambda: "numaledger: default/strict needs" in node.kubectl("describe", "pod/strict"))
    node.delete_pod("strict")
    critical = {"priorityClassName": "system-node-critical", "priority": 2_000_001_000}
    node.run_pod(manifest("vital", cpu=1, annotations={"numaledger/numa": "single"}, **critical))
    assert (node.first_saw("vital").cpus, len(agent.allocation("vital")["degraded"])) == (REST, 1)
    node.delete_pod("vital")
    agent.released("vital")
    node.run_pod(manifest("plain", cpu=1))
    assert node.first_saw("plain").cpus == REST
    assert "runs on the shared pool for now" in agent.allocation("plain")["degraded"][0]
    assert quotas(node, "plain") == [100000, 100000]
    agent.ledger.append(Release("squatter"))
    assert agent.shows("plain", "applied", OWN)["degraded"] == []
    assert node.allowed_now("plain").cpus == OWN


def test_a_pod_that_meets_a_busy_ledger_starts_on_the_shared_pool(node, agent):
    with Path(f"{agent.db}.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        node.run_pod(manifest("db", cpu=1, annotations={"numaledger/numa": "single"}))
        assert node.first_saw("db").cpus == ALL
        eventually(lambda: "another writer" in str(agent.enforcement["problems"]), "the problem")
    agent.shows("db", "applied", OWN)
    assert "downtime" in agent.codes(after=agent.before)


def test_a_static_pod_starts_with_no_api_server_and_is_counted_once(node, agent):
    node.stop_api_server()
    agent.stop()
    agent.start()
    eventually(lambda: "connected to containerd" in agent.output, "the runtime")
    (file := node.static_pods / "etcd.json").write_text(json.dumps(manifest("etcd", cpu=1)))
    assert "could not be fetched" in agent.shows("etcd-node1", "applied", ALL)["degraded"][0]
    node.start_api_server()
    uid = agent.shows("etcd-node1", "applied", OWN)["pod"]["uid"]
    assert uid == node.pod("etcd-node1")["metadata"]["annotations"]["kubernetes.io/config.mirror"]
    assert len(agent.ledger.state.allocations) == 2
    assert agent.events("web", after=agent.before, kind="release") == []
    file.unlink()
    agent.released("etcd-node1")
    eventually(lambda: len(node.pods()) == 1, "the kubelet to delete the mirror pod")


def test_a_force_deleted_pod_keeps_its_cpus_until_its_processes_end(node, agent):
    old = node.run_pod(manifest("db", cpu=1))["metadata"]["uid"]
    node.kubelet.send_signal(signal.SIGSTOP)  # So it cannot end the processes.
    try:
        node.delete_pod("db", gracePeriodSeconds=0)
        new = node.create_pod(manifest("db", cpu=1))["metadata"]["uid"]
        assert f"(UID {old}) is gone, but keeps {OWN}" in agent.allocation(new)["degraded"][0]
        assert agent.ledger.state.cpus_of(old) == OWN
    finally:
        node.kubelet.send_signal(signal.SIGCONT)
    eventually(lambda: agent.events(pod=old, kind="release"), "the old pod's release")


def test_a_pod_that_requires_a_force_deleted_one_s_cpus_waits_for_its_processes(node, agent):
    old = node.run_pod(manifest("db", cpu=1))["metadata"]["uid"]
    status = node.path(f"/proc/{(node.task('db') / 'init.pid').read_text()}/status").read_text()
    shim = status.partition("PPid:")[2].split()[0]
    node.run("kill", "-STOP", shim)  # The kubelet would end the process through it, within seconds.
    try:
        node.delete_pod("db", gracePeriodSeconds=0)
        strict = manifest("db", cpu=1, annotations={"numaledger/numa": "single"})
        new = node.create_pod(strict)["metadata"]["uid"]
        reason = f"default/db (UID {old}) is gone, but keeps {OWN} until its processes end"
        eventually(lambda: reason in node.kubectl("describe", "pod/db"), "the reason")
        assert node.pod("db")["status"]["phase"] == "Pending"
        assert agent.ledger.state.cpus_of(old) == OWN
    finally:
        node.run("kill", "-CONT", shim)
    node.running("db")
    assert node.first_saw("db").cpus == OWN
    events = agent.events("db", after=agent.before, kind=("allocate", "release", "refuse"))
    assert [(event.kind, event.pod.uid) for event in events] == [
        ("allocate", old), ("refuse", new), ("release", old), ("allocate", new),
    ]  # fmt: skip


@pytest.mark.parametrize("fields", [{"cpu": 1}, BURSTABLE], ids=["guaranteed", "burstable"])
def test_a_pod_that_is_degraded_gets_its_own_quota_back(node, agent, fields):
    node.run_pod(manifest("db", **fields))
    eventually(lambda: quotas(node, "db") == [None, None], "the quotas to be lifted")
    agent.stop()
    uid = agent.allocation("db")["pod"]["uid"]
    agent.ledger.append(Release(uid), give("squatter", str(OWN)))
    agent.start()
    assert agent.shows("db", "applied", REST)["degraded"]
    eventually(lambda: quotas(node, "db") == [100000, 100000], "the quotas to be back")


def test_a_pod_s_usage_is_read_from_its_cgroup(node, agent):
    uid = node.run_pod(manifest("busy", then="while true; do :; done"))["metadata"]["uid"]
    usage = Usage(Cgroups(node.path("/sys/fs/cgroup")))
    figures = eventually(lambda: (now := usage.sample([uid])) and now[uid] and now, "some usage")
    assert list(figures) == [uid]


def test_unpin_gives_every_container_all_cpus_and_its_quota(node, agent):
    node.run_pod(manifest("db", **BURSTABLE))
    agent.shows("db", "applied")
    refused = node.run("numaledger", "unpin", "--db", agent.db, check=False)
    assert (refused.returncode, "stop it first" in refused.stderr) == (1, True)
    assert agent.stop() == 0
    assert node.run("numaledger", "agent-alive", "--db", agent.db, check=False).returncode == 1
    assert "Unpinned 2 containers" in node.run("numaledger", "unpin", "--db", agent.db).stdout
    assert [node.allowed_now(name).cpus for name in ("db", "web")] == [ALL, ALL]
    assert quotas(node, "db") == [100000, 100000]
    state = agent.ledger.state
    assert (state.config.mode, state.watched, len(state.allocations)) == ("", False, 0)
    agent.start()
    agent.shows("db", "applied", OWN)
    assert node.run("numaledger", "agent-alive", "--db", agent.db).stdout.startswith("alive")


def test_the_scheduler_places_a_reclaimed_pod_on_the_headroom():
    with booted(Node) as node, RunningAgent(node, *ENFORCE, "--reclaim") as agent:
        agent.healthy()
        node.start_scheduler()
        resources = {"limits": {"kubernetes.io/batch-cpu": "500"}}
        node.run_pod(manifest("encode", resources=resources, nodeName=None))
        assert (node.first_saw("encode").cpus, agent.ledger.state.reclaim) == (OWN, OWN)
        assert agent.shows("encode", "applied")["qos"] == "reclaimed"
