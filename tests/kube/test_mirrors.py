"""Anyone who may create pods can write a mirror annotation, which names another pod's UID."""

import pytest

from numaledger import CpuSet, Release
from numaledger.pods.pod import MIRROR
from tests.builders import D16, S8
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig
from tests.kube.running import RunningAgent
from tests.machines import write_sysfs
from tests.store.steps import give


@pytest.fixture
def rig():
    with Rig(D16, patience=5) as rig:
        yield rig


def pose_as(rig, uid, cpu=None):
    impostor = rig.api.add(manifest("impostor", cpu, annotations={MIRROR: uid}))
    rig.api.tell("ADDED", impostor)
    return impostor


def mirror_of_etcd(rig, **status):
    mirror = manifest("etcd", 2, annotations={MIRROR: "etcd"}) | {"status": status}
    return rig.api.add(mirror, uid="its-mirror")


def holder(agent, uid):
    held = agent.ledger.state.allocations.get(uid)
    return held and (held.pod.name, len(held.cpus))


def test_a_pod_takes_its_uid_back_from_a_mirror_pod_that_reached_the_node_first(cluster):
    sysfs = write_sysfs(cluster.folder / "sys", S8)
    with RunningAgent(cluster, "--enforce", "--sysfs", sysfs, "--reserved", "0,4") as agent:
        uid = cluster.create_pod(manifest("db", 2, nodeName=None))["metadata"]["uid"]
        cluster.create_pod(manifest("impostor", 1, annotations={MIRROR: uid}))
        agent.allocation(uid)
        binding = {"metadata": {"name": "db"}, "target": {"name": "node1"}}
        cluster.api.call("POST", "/api/v1/namespaces/default/pods/db/binding", binding)
        eventually(lambda: holder(agent, uid) == ("db", 2), "db to have its own allocation")
        seq = agent.ledger.state.changed_seq
        agent.stop()
        agent.start()
        cluster.delete_pod("impostor", gracePeriodSeconds=0)
        cluster.create_pod(manifest("marker"))
        agent.allocation("marker")
        assert agent.events(pod=uid, after=seq) == []


@pytest.mark.parametrize("cpu", [None, 1, 2])
def test_a_pod_that_the_watch_has_yet_to_tell_of_does_not_start_as_its_impostor(rig, cpu):
    pose_as(rig, "db", cpu)
    rig.agent.allocation("db")
    rig.api.add(manifest("db", 2, annotations={"numaledger/numa": '{"1": 2}'}))
    assert (rig.runtime.start("db"), holder(rig.agent, "db")) == ("4,12", ("db", 2))


def test_a_static_pod_takes_its_uid_back_when_it_starts_and_keeps_its_cpus_after_a_list(rig):
    pose_as(rig, "etcd", 1)
    rig.agent.allocation("etcd")
    mirror_of_etcd(rig)
    assert (rig.runtime.start("etcd"), holder(rig.agent, "etcd")) == ("1,9", ("etcd", 2))
    rig.agent.stop()
    rig.restart()
    rig.schedule("marker")
    assert holder(rig.agent, "etcd") == ("etcd", 2)


def test_a_list_prefers_a_pod_to_an_impostor_that_seems_older(rig):
    rig.agent.stop()
    pose_as(rig, "db")
    rig.api.add(manifest("db", 2))
    rig.restart()
    assert eventually(lambda: holder(rig.agent, "db")) == ("db", 2)


def test_an_impostor_neither_ends_nor_inherits_a_deleted_pod_that_still_runs(rig):
    own = CpuSet(rig.run_pod("db", 2)["cpus"])
    rig.api.tell("DELETED", rig.api.pods.pop("db"))
    pose_as(rig, "db")
    rig.schedule("marker")
    assert rig.agent.ledger.state.cpus_of("db") == own
    rig.runtime.stop("db")
    eventually(lambda: rig.agent.events("db", kind="release"), "its release")


def test_a_fetch_that_finds_another_pod_of_that_name_claims_nothing_for_it(rig):
    for _ in range(100):  # It is on another node, so no list tells of it.
        rig.api.lists.put(None)
    rig.api.add(manifest("db", 2), uid="elsewhere")
    rig.runtime.start("db")
    rig.schedule("marker")
    assert set(rig.agent.ledger.state.allocations) == {"db", "marker"}


@pytest.mark.parametrize("order", ["psm", "spm", "smp", "pms", "mps", "msp"])
def test_a_static_pod_is_pinned_whenever_it_starts_is_mirrored_and_is_posed_as(rig, order):
    steps = {
        "p": lambda: pose_as(rig, "etcd", 1),
        "s": lambda: rig.runtime.start("etcd"),
        "m": lambda: rig.api.tell("ADDED", mirror_of_etcd(rig)),
    }
    for step in order:
        steps[step]()
        rig.schedule(f"after-{step}")
    eventually(lambda: holder(rig.agent, "etcd") == ("etcd", 2), "its own allocation")
    own = str(rig.agent.ledger.state.cpus_of("etcd"))
    eventually(lambda: rig.runtime.setting("etcd") == own, "its pin")


def test_a_list_does_not_hide_a_degraded_static_pod_behind_an_older_impostor(rig):
    rig.agent.ledger.append(give("squatter", "1-7,9-15"))
    pose_as(rig, "etcd")
    rig.agent.allocation("etcd")
    mirror_of_etcd(rig)
    rig.runtime.start("etcd")
    assert holder(rig.agent, "etcd") == ("etcd", 0)
    watches = len(rig.api.watches)
    rig.api.tell("ERROR", {"code": 410})
    eventually(lambda: rig.api.watches[watches:], "a new list")
    rig.agent.ledger.append(Release("squatter"))
    eventually(lambda: holder(rig.agent, "etcd") == ("etcd", 2), "its own CPUs")


def test_a_pod_that_cannot_be_fetched_starts_on_the_pool_and_not_as_its_impostor(rig):
    pose_as(rig, "db", 1)
    rig.agent.allocation("db")
    rig.api.answers_gets.clear()
    assert rig.runtime.start("db") == str(rig.agent.ledger.state.shared)
    assert holder(rig.agent, "db") == ("db", 0)


def test_a_recorded_static_pod_gets_its_name_once_the_kubelet_reports_it(rig):
    rig.agent.stop()
    entries = '"defaultCpuSet": "0,2-8,10-15", "entries": {"etcd": {"main": "1,9"}}'
    (rig.folder / "cpu_manager_state").write_text(f'{{"policyName": "static", {entries}}}')
    rig.runtime._write("kubepods/podetcd", {"cgroup.events": "populated 1"})
    rig.agent.options = [option for option in rig.agent.options if option != "--enforce"]
    rig.restart()
    rig.agent.allocation("etcd")
    pose_as(rig, "etcd")
    rig.schedule("marker")
    rig.api.tell("ADDED", mirror_of_etcd(rig, phase="Running"))
    eventually(lambda: holder(rig.agent, "etcd") == ("etcd", 2), "its name")


def test_a_renamed_static_pod_does_not_start_as_its_old_mirror(rig):
    old = manifest("old", 1, annotations={MIRROR: "etcd"}) | {"status": {"phase": "Running"}}
    rig.api.tell("ADDED", rig.api.add(old))
    rig.agent.allocation("etcd")
    mirror_of_etcd(rig)
    assert (rig.runtime.start("etcd"), holder(rig.agent, "etcd")) == ("1,9", ("etcd", 2))


def test_a_static_pod_that_ran_before_the_agent_did_takes_its_uid_back(rig):
    rig.runtime.start("etcd")
    rig.agent.stop()
    rig.agent.ledger.append(Release("etcd"))
    pose_as(rig, "etcd", 1)
    rig.restart()
    rig.schedule("marker")
    eventually(lambda: holder(rig.agent, "etcd") == ("etcd", 0), "its own allocation")
