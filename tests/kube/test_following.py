"""The agent follows a real API server. With no kubelet, tests play the pods' lives themselves."""

import pytest

from numaledger import CpuSet, Release
from numaledger.policies import resize
from tests.builders import S8
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.running import RunningAgent
from tests.machines import without, write_sysfs
from tests.store.steps import give


@pytest.fixture(scope="module")
def following(cluster):
    sysfs = write_sysfs(cluster.folder / "sys", S8)
    with RunningAgent(cluster, "--enforce", "--sysfs", sysfs, "--reserved", "0,4") as agent:
        yield agent


@pytest.fixture
def agent(cluster, following):
    yield following
    for pod in cluster.pods():
        cluster.delete_pod(pod["metadata"]["name"], gracePeriodSeconds=0)
    eventually(lambda: not following.ledger.state.allocations, "every pod to be released")


def set_status(cluster, name, **status):
    cluster.api.call("PATCH", f"/api/v1/namespaces/default/pods/{name}/status", {"status": status})


def test_a_finished_pod_makes_room_and_its_deletion_changes_nothing(cluster, agent):
    cluster.create_pod(manifest("job", cpu=4))
    assert agent.shows("job", "pending")["qos"] == "dedicated"
    set_status(cluster, "job", phase="Succeeded")
    cluster.create_pod(manifest("next", cpu=4))
    assert agent.allocation("next")["qos"] == "dedicated"
    assert agent.released("job").reason == "the pod has finished"
    cluster.delete_pod("job", gracePeriodSeconds=0)
    cluster.create_pod(manifest("marker"))
    agent.allocation("marker")
    assert [event.kind for event in agent.events("job")] == ["allocate", "release"]


def test_one_bad_pod_is_degraded_and_hides_no_other(cluster, agent):
    cluster.create_pod(manifest("bad", cpu=2, annotations={"numaledger/numa": "sideways"}))
    cluster.create_pod(manifest("good", cpu=2))
    assert agent.allocation("good")["qos"] == "dedicated"
    bad = agent.allocation("bad")
    assert (bad["qos"], "numaledger/numa" in bad["degraded"][0]) == ("shared", True)


def test_after_a_reboot_only_the_agent_s_own_missing_pods_are_released(cluster, agent):
    for name in "ab":
        cluster.create_pod(manifest(name, cpu=2))
    kept = agent.allocation("b")["cpus"]
    agent.ledger.append(give("by-hand", str(min(agent.ledger.state.free))))
    agent.kill()
    booted = agent.ledger.configure(boot_id="an earlier boot").state.seq
    cluster.delete_pod("a", gracePeriodSeconds=0)
    agent.start()
    assert agent.released("a").reason == "the pod is gone"
    assert [event.fact for event in agent.events(kind="configure", after=booted)] == [True]
    assert agent.allocation("b")["cpus"] == kept
    assert len(agent.ledger.append(Release("by-hand")).state.free) == 4


def test_a_new_token_is_picked_up_and_pins_stay_meanwhile(cluster, agent):
    cluster.create_pod(manifest("db", cpu=2))
    held, process = agent.allocation("db")["cpus"], agent.process
    cluster.kubectl("delete", "serviceaccount/numaledger", "--namespace=numaledger")
    cluster.restart_api_server()
    eventually(lambda: any("401" in one for one in agent.enforcement["problems"]), "a refusal")
    assert agent.allocation("db")["cpus"] == held
    token = cluster.deploy("enforce").with_suffix(".token").read_text()
    agent.kubeconfig.with_suffix(".token").write_text(token)
    cluster.create_pod(manifest("later"))
    agent.allocation("later")
    assert (agent.allocation("db")["cpus"], process.poll()) == (held, None)


def test_an_operator_s_resize_stands_until_kubernetes_resizes(cluster, agent):
    cluster.create_pod(manifest("db", cpu=2))
    first = CpuSet(agent.allocation("db")["cpus"])
    agent.ledger.decide(resize, "default/db", 3)
    agent.stop()
    agent.start()
    cluster.create_pod(manifest("marker"))
    agent.allocation("marker")
    assert agent.allocation("db")["request"]["cpus"] == 3
    amounts = '{"requests": {"cpu": "4"}, "limits": {"cpu": "4"}}'
    patch = f'{{"spec": {{"containers": [{{"name": "main", "resources": {amounts}}}]}}}}'
    cluster.kubectl("patch", "pod/db", "--subresource=resize", "--patch", patch)
    eventually(lambda: agent.allocation("db")["request"]["cpus"] == 4, "the resize")
    assert first < CpuSet(agent.allocation("db")["containers"]["main"])


def test_hotplug_is_noticed_while_running(cluster, agent):
    for machine in (without(S8, CpuSet("4-7")), S8):
        write_sysfs(cluster.folder / "sys", machine)
        eventually(lambda: agent.ledger.state.topology.online == machine.online)  # noqa: B023
