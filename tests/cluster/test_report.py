"""What the topology report and the headroom say, with no cluster."""

import pytest

from numaledger import Allocate, CpuSet, Ledger, Release
from numaledger.kube.report_headroom import CPU_NAMES, MEMORY_NAMES, headroom
from numaledger.kube.report_topology import fingerprint, topology_report
from numaledger.policies import place, reclaim
from numaledger.store.decisions import Reclaim
from numaledger.store.shapes import grid
from tests.builders import request
from tests.cluster.reports import amounts, annotation, attributes
from tests.cluster.workloads import manifest

GIB = 2**30
NODE = {"metadata": {"name": "node1", "uid": "n"}, "status": {"allocatable": {"memory": "16Gi"}}}


def pod(name, phase="Running", qos="Burstable", annotations=None, **requests):
    document = manifest(name, resources={"requests": requests}, annotations=annotations)
    document["metadata"] |= {"uid": name, "namespace": "shop"}
    return document | {"status": {"phase": phase, "qosClass": qos}}


def report(ledger, *pods):
    return topology_report(ledger.state, pods, NODE)


def test_the_fingerprint_matches_the_schedulers_in_any_order():
    pods = [("ns1", "n1"), ("ns1", "n2"), ("ns2", "n1"), ("ns3", "n1"), ("ns3", "n2")]
    assert fingerprint(pods) == fingerprint(pods[::-1]) == "pfp0v001b92008c14168b3a6"
    assert fingerprint([]) == "pfp0v001ef46db3751d8e999"


def test_the_fingerprint_covers_finished_pods_but_not_pending_or_unrecorded_ones(ledger):
    mirror = {"kubernetes.io/config.mirror": "etcd-hash"}
    ledger.decide(place, request("etcd-hash"))
    counted = [pod("web"), pod("job", "Succeeded", "Guaranteed")]
    counted.append(pod("etcd", qos="Guaranteed", annotations=mirror))
    found = report(ledger, *counted, pod("new", "Pending"), pod("db", qos="Guaranteed"))
    expected = fingerprint([("shop", "web"), ("shop", "job"), ("shop", "etcd")])
    assert attributes(found)["nodeTopologyPodsFingerprint"] == expected


def test_zones_say_what_is_left_of_cpus_and_memory_and_how_far_apart_they_are(ledger):
    ledger.decide(place, request("db", 6, numa={1: 6}, memory=8 * GIB))
    found, usable = report(ledger), 64 * GIB - 256 * 2**20
    assert amounts(found, "cpu", "capacity") == [8, 8]
    assert amounts(found, "cpu", "allocatable") == [6, 8]
    assert amounts(found, "cpu") == [6, 2]
    assert amounts(found, "memory", "capacity") == [64 * GIB] * 2
    assert amounts(found, "memory", "allocatable") == [usable] * 2
    assert amounts(found, "memory") == [usable, usable - 8 * GIB]
    far = ledger.state.topology.node(1).distance_to(0)
    costs = [{"name": "node-0", "value": far}, {"name": "node-1", "value": 10}]
    assert (found["zones"][1]["name"], found["zones"][1]["costs"]) == ("node-1", costs)


def test_cpus_that_shared_pods_need_are_not_available(ledger):
    ledger.decide(place, request("bound", 5, qos="shared", numa={1: 5}))
    assert amounts(report(ledger)) == [6, 3]
    ledger.decide(place, request("web", 7, qos="shared"))
    assert amounts(report(ledger)) == [4, 3]


def test_many_numa_nodes_raise_the_schedulers_limit(tmp_path):
    with Ledger.create(tmp_path / "wide.db", grid(sockets=12)) as wide:
        assert attributes(report(wide))["topologyManagerMaxNUMANodes"] == "12"


@pytest.mark.parametrize(("label", "policy"), [("single-numa-node",) * 2, ("nonsense", "none")])
def test_a_label_on_the_node_chooses_the_policy(ledger, label, policy):
    node = {"metadata": NODE["metadata"] | {"labels": {"numaledger/topology-policy": label}}}
    assert attributes(topology_report(ledger.state, [], node))["topologyManagerPolicy"] == policy


def test_koordinator_learns_the_cpus_and_the_pools(ledger):
    ledger.append(Allocate(request("db"), CpuSet.parse("4,12")), Reclaim(1, CpuSet.parse("7,15")))
    found = report(ledger)
    details = annotation(found, "cpu-topology")["detail"]
    assert [each["id"] for each in details] == list(range(16))
    assert details[12] == {"id": 12, "core": 4, "socket": 1, "node": 1}
    assert annotation(found, "cpu-shared-pools") == [
        {"socket": 0, "node": 0, "cpuset": "0-3,8-11"},
        {"socket": 1, "node": 1, "cpuset": "5-6,13-14"},
    ]
    assert annotation(found, "be-cpu-shared-pools") == [{"socket": 1, "node": 1, "cpuset": "7,15"}]
    assert annotation(found, "pod-cpu-allocs") == [
        {"namespace": "shop", "name": "db", "uid": "db", "cpuset": "4,12", "managedByKubelet": True}
    ]


def test_koordinators_own_arithmetic_counts_nothing_twice(ledger):
    ledger.decide(place, request("lonely", 1, cores="isolate"))
    ledger.decide(place, request("its-own", 2))
    found = report(
        ledger, pod("its-own", annotations={"scheduling.koordinator.sh/resource-status": ""})
    )
    listed = sum(len(CpuSet.parse(each["cpuset"])) for each in annotation(found, "pod-cpu-allocs"))
    assert sum(amounts(found, field="allocatable")) - listed - 2 == sum(amounts(found)) == 10
    ledger.append(Release("lonely"), Release("its-own"))
    assert annotation(report(ledger), "pod-cpu-allocs") == []


def test_headroom_is_the_reclaim_pool_and_is_sold_once(ledger):
    ledger.decide(reclaim)
    assert len(ledger.state.reclaim) == 14
    (katalyst_cpu, batch_cpu), (katalyst_memory, batch_memory) = CPU_NAMES, MEMORY_NAMES
    pods = [
        pod("web", memory="4Gi"),
        pod("encode", **{batch_cpu: "1500", batch_memory: "2Gi"}),
        pod("done", "Succeeded", **{katalyst_cpu: "9k", "memory": "8Gi"}),
        pod("broken", memory="plenty"),
    ]
    assert headroom(ledger.state, pods, NODE) == {
        katalyst_cpu: 12500,
        batch_cpu: 14000,
        katalyst_memory: 10 * GIB,
        batch_memory: 12 * GIB,
    }
