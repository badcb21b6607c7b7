"""Publishing to a real API server, with only the rights that deploy/ gives."""

import secrets

import pytest

from numaledger import Allocate, CpuSet, Release
from numaledger.kube.report_headroom import CPU_NAMES, MEMORY_NAMES
from numaledger.kube.report_topology import fingerprint
from numaledger.kube.reporting import RECHECK_SECONDS, REPORTS, RETRY_SECONDS, Reporter
from numaledger.pods import parse_quantity
from numaledger.policies import place, reclaim
from numaledger.store.errors import Refused, Stale
from tests.builders import request
from tests.cluster.control_plane import Cluster
from tests.cluster.fixtures import booted
from tests.cluster.reports import amounts, attributes, install_crd
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest


class Scene:
    """A new Node and its reporter, whose clock and calls the test holds."""

    def __init__(self, cluster, kubeconfig, ledger):
        self.cluster, self.ledger, self.now, self.methods = cluster, ledger, 0, []
        self.name = f"node-{secrets.token_hex(4)}"
        self.path, self.node_path = f"{REPORTS}/{self.name}", f"/api/v1/nodes/{self.name}"
        cluster.add_node(self.name)
        self.api = cluster.client(kubeconfig)
        call = self.api.call
        self.api.call = lambda verb, *a, **k: self.methods.append(verb) or call(verb, *a, **k)
        self.restart()

    def restart(self, reclaim=False):
        self.reporter = Reporter(self.api, self.name, reclaim, lambda: self.now)

    def publish(self, pods=(), after=0):
        """The methods of the calls that it took."""
        self.now += after
        self.methods.clear()
        self.reporter.publish(self.ledger.state, {pod["metadata"]["uid"]: pod for pod in pods})
        return self.methods

    def report(self):
        return self.cluster.api.get(self.path)

    def offers(self, field="allocatable"):
        shown = self.cluster.api.get(self.node_path)["status"][field]
        return {name: parse_quantity(shown[name]) for name in shown if "/" in name}


@pytest.fixture(scope="module")
def kubeconfig(cluster):
    install_crd(cluster)
    return cluster.deploy()


@pytest.fixture
def scene(cluster, kubeconfig, ledger):
    return Scene(cluster, kubeconfig, ledger)


def test_a_report_follows_the_ledger_and_a_plan_made_on_an_old_one_conflicts(scene, ledger):
    scene.publish()
    first = scene.report()
    pod = scene.cluster.create_pod(manifest("db", nodeName=scene.name))
    ledger.decide(place, request("db", 6, numa={1: 6}))
    scene.publish([pod | {"status": {"phase": "Running"}}])
    second = scene.report()
    assert (amounts(first), amounts(second)) == ([6, 8], [6, 2])
    assert attributes(second)["numaledgerSeq"] == "2"
    assert attributes(second)["nodeTopologyPodsFingerprint"] == fingerprint([("default", "db")])
    late = Allocate(request("late"), CpuSet.parse("1,9"))
    with pytest.raises(Stale):
        ledger.append(late, expect_seq=int(attributes(first)["numaledgerSeq"]))
    ledger.append(late, expect_seq=int(attributes(second)["numaledgerSeq"]))


def test_after_a_reboot_the_cpus_of_pods_that_did_not_return_are_published(scene, small):
    scene.ledger = small
    for name in "ab":
        small.decide(place, request(name))
    scene.publish()
    assert amounts(scene.report()) == [2]
    small.configure(boot_id="the next boot")
    small.append(Release("a", reason="it did not come back"))
    scene.restart()
    scene.publish()
    assert amounts(scene.report()) == [4]


def test_only_a_change_is_written(scene, ledger):
    ledger.decide(reclaim)
    scene.restart(reclaim=True)
    scene.publish()
    assert scene.publish(after=1) == []
    with pytest.raises(Refused):
        ledger.decide(place, request("huge", 99))
    assert scene.publish([{"metadata": {"uid": "pending", "name": "pending"}}]) == []
    assert set(scene.publish(after=RECHECK_SECONDS)) == {"GET"}
    scene.restart(reclaim=True)
    assert set(scene.publish()) == {"GET"}


def test_a_deleted_report_comes_back_owned_by_its_node(scene):
    scene.publish()
    scene.cluster.api.call("DELETE", scene.path)
    scene.publish(after=RECHECK_SECONDS)
    [owner] = scene.report()["metadata"]["ownerReferences"]
    assert owner["uid"] == scene.cluster.api.get(scene.node_path)["metadata"]["uid"]


def test_what_others_added_is_kept(scene, ledger):
    scene.publish()
    edited = scene.report()
    edited["metadata"]["labels"]["team"] = edited["metadata"]["annotations"]["note"] = "theirs"
    edited["attributes"].insert(0, {"name": "rack", "value": "7"})
    gpu = {"name": "example.com/gpu", "capacity": "2", "allocatable": "2", "available": "1"}
    edited["zones"][0]["resources"].append(gpu)
    edited["zones"] += [{"name": "socket-0", "type": "Socket"}, {"name": "node-9", "type": "Node"}]
    scene.cluster.api.call("PUT", scene.path, edited)
    ledger.decide(place, request("db", numa={0: 2}))
    scene.publish()
    report = scene.report()
    assert (amounts(report), amounts(report, "example.com/gpu")) == ([4, 8], [1])
    assert [zone["name"] for zone in report["zones"]] == ["node-0", "node-1", "socket-0"]
    assert attributes(report)["rack"] == "7"
    assert report["metadata"]["labels"]["team"] == "theirs"
    assert report["metadata"]["annotations"]["note"] == "theirs"


def test_another_reporters_object_is_left_alone(scene, caplog):
    kind = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
    body = kind | {"metadata": {"name": scene.name}, "zones": []}
    theirs = scene.cluster.api.call("POST", REPORTS, body)
    scene.publish()
    scene.publish(after=RECHECK_SECONDS)
    assert scene.report() == theirs
    [warning] = caplog.messages
    assert "another reporter owns" in warning


def test_a_missing_crd_and_an_outage_each_warn_once_and_pass(ledger, caplog):
    with booted(Cluster) as cluster:
        scene = Scene(cluster, cluster.deploy("record"), ledger)
        for name in "ab":
            ledger.decide(place, request(name, numa={1: 2}))
            scene.publish(after=RECHECK_SECONDS)
        [warning] = caplog.messages
        assert "no NodeResourceTopology CRD" in warning
        install_crd(cluster)
        cluster.stop_api_server()
        assert scene.publish(after=RECHECK_SECONDS) == ["GET"]
        assert scene.publish(after=RETRY_SECONDS / 2) == []
        assert scene.publish(after=RETRY_SECONDS) == ["GET"]
        assert len(caplog.messages) == 2
        cluster.start_api_server()
        eventually(lambda: "POST" in scene.publish(after=RECHECK_SECONDS) and scene.report())
        assert amounts(scene.report()) == [6, 4]


def test_headroom_follows_the_pool_and_is_withdrawn_when_reclaim_is_off(scene, ledger):
    ledger.decide(reclaim)
    scene.restart(reclaim=True)
    scene.publish()
    expected = dict.fromkeys(CPU_NAMES, 14000) | dict.fromkeys(MEMORY_NAMES, 128 * 2**30)
    assert scene.offers() == scene.offers("capacity") == expected
    ledger.decide(place, request("db", 4))
    scene.publish()
    assert scene.offers()[CPU_NAMES[0]] == 1000 * len(ledger.state.reclaim) <= 10000
    scene.restart(reclaim=False)
    scene.publish()
    assert scene.offers() == scene.offers("capacity") == {}


@pytest.mark.parametrize("reclaiming", [False, True])
def test_another_agents_headroom_is_neither_changed_nor_withdrawn(scene, caplog, reclaiming):
    theirs = {"kubernetes.io/batch-cpu": 3000}
    status = {"status": {"capacity": theirs, "allocatable": theirs}}
    scene.cluster.api.call("PATCH", f"{scene.node_path}/status", status)
    scene.restart(reclaiming)
    scene.publish()
    assert scene.offers() == theirs
    assert ("another agent already offers" in caplog.text) == reclaiming


def test_the_scheduler_places_best_effort_pods_on_the_headroom_and_no_more(scene, ledger):
    cluster = scene.cluster
    cluster.api.call("PATCH", scene.node_path, {"metadata": {"labels": {"test": scene.name}}})
    scheduler = cluster.start_scheduler()

    def submit(name, vocabulary, millicpus):
        limits = {CPU_NAMES[vocabulary]: str(millicpus), MEMORY_NAMES[vocabulary]: "1Gi"}
        spec = {"nodeName": None, "nodeSelector": {"test": scene.name}}
        cluster.create_pod(manifest(name, resources={"limits": limits}, **spec))

    def refusal(name):
        return eventually(lambda: cluster.pod(name)["status"]["conditions"][0]["message"])

    def bound(name):
        return eventually(lambda: cluster.pod(name)["spec"]["nodeName"]) == scene.name

    submit("katalyst", 0, 10000)
    assert f"Insufficient {CPU_NAMES[0]}" in refusal("katalyst")
    ledger.decide(reclaim)
    scene.restart(reclaim=True)
    scene.publish()
    assert bound("katalyst")
    scene.publish([cluster.pod("katalyst")])
    submit("koordinator", 1, 4000)
    assert bound("koordinator")
    submit("one-more", 1, 1000)
    assert f"Insufficient {CPU_NAMES[1]}" in refusal("one-more")
    scheduler.kill()


def test_with_no_node_the_report_has_no_owner_until_there_is_one(scene):
    scene.cluster.api.call("DELETE", scene.node_path)
    scene.publish()
    assert "ownerReferences" not in scene.report()["metadata"]
    scene.cluster.add_node(scene.name)
    scene.publish(after=RETRY_SECONDS)
    assert len(scene.report()["metadata"]["ownerReferences"]) == 1
