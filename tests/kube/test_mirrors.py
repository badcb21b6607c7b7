"""Anyone who may create pods can write a mirror annotation, which names another pod's UID."""

import pytest

from numaledger import CpuSet
from numaledger.pods.pod import MIRROR
from tests.builders import D16, S8
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig
from tests.kube.running import RunningAgent
from tests.machines import write_sysfs


@pytest.fixture
def rig():
    with Rig(D16, patience=5) as rig:
        yield rig


def pose_as(rig, uid, cpu=None):
    impostor = rig.api.add(manifest("impostor", cpu, annotations={MIRROR: uid}))
    rig.api.tell("ADDED", impostor)
    return impostor


def holder(agent, uid):
    held = agent.ledger.state.allocations[uid]
    return held.pod.name, len(held.cpus)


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
    rig.api.add(manifest("etcd", 2, annotations={MIRROR: "etcd"}), uid="its-mirror")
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
