"""The real kube-scheduler and API server, the extender, and three agents with their ledgers."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from numaledger.kube.scheduler.vetoes import VETOES
from tests.cluster.waiting import eventually
from tests.programs import ROOT
from tests.scheduler.pods import loner, pod
from tests.scheduler.scene import NODES, PODS, Scene, unschedulable


@pytest.fixture(scope="module")
def booted(cluster):
    with Scene(cluster) as scene:
        scene.boot()
        yield scene


@pytest.fixture
def scene(booted):
    booted.clear()
    return booted


def only_on(node):
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def decided(scene):
    """The bound pods' names, and the others' with their reasons, once each is one or the other."""

    def split():
        pods = scene.cluster.pods()
        bound = [one["metadata"]["name"] for one in pods if one["spec"].get("nodeName")]
        waiting = {one["metadata"]["name"]: why for one in pods if (why := unschedulable(one))}
        return len(bound) + len(waiting) == len(pods) and (bound, waiting)

    return eventually(split, "every pod to be bound or turned down")


def filled(scene):
    """As `decided`, if no node has room for a pod that waits, whichever came first."""
    bound, waiting = decided(scene)
    scene.settle()
    asked = ({"Pod": scene.cluster.pod(name), "NodeNames": NODES} for name in waiting)
    has_room = any(answer["NodeNames"] for answer in map(scene.reported().filter, asked))
    return not has_room and decided(scene)[0] == bound and (bound, waiting)


def test_anti_affine_pods_fill_every_numa_node_and_the_next_waits_with_a_reason(scene):
    for number in range(7):
        scene.submit(loner(f"loner-{number}"))
    bound, [waiting] = decided(scene)
    places = {(scene.node_of(name), *scene.allocation(name).numa_nodes) for name in bound}
    assert places == {(node, numa) for node in NODES for numa in (0, 1)}
    assert scene.refusals() == []
    assert scene.reason(waiting).startswith("0/3 nodes are available: 1 numaledger: ")
    assert "(app=loner)" in scene.told(waiting, f"{waiting} wants to be apart from default/loner-")

    left = scene.node_of(bound[0])
    finished = {"status": {"phase": "Succeeded"}}
    scene.cluster.api.call("PATCH", f"{PODS}/{bound[0]}/status", finished)
    assert scene.node_of(waiting) == left
    assert scene.allocation(waiting).cpus
    assert scene.refusals() == []


def test_a_node_with_enough_cpus_but_on_no_one_numa_node_is_passed_over(scene):
    for node in ("one", "two"):  # 8 CPUs are left, 4 on each NUMA node.
        scene.put(node, pod(f"on-{node}", 6, numa={0: 2, 1: 4}))
    scene.put("three", pod("on-three", 8, numa={0: 6, 1: 2}))  # Only 6, and so the worst by count.
    scene.settle()
    scene.submit(pod("db", 6, numa="single"))
    assert (scene.node_of("db"), scene.allocation("db").numa_nodes) == ("three", (1,))
    scene.submit(pod("next", 6, numa="single"))
    assert (
        "2 numaledger: default/next needs 6 CPUs on one NUMA node, but the machine has 4 CPUs free "
        "on node 0 and 4 on node 1"
    ) in scene.reason("next")
    assert scene.refusals() == []


def test_a_pod_that_could_be_split_goes_where_it_need_not_be(scene):
    for node in ("one", "two"):
        scene.put(node, pod(f"on-{node}", 6, numa={0: 2, 1: 4}))
    scene.put("three", pod("on-three", 8, numa={0: 6, 1: 2}))
    scene.settle()
    scene.submit(pod("db", 6))
    assert (scene.node_of("db"), scene.allocation("db").numa_nodes) == ("three", (1,))


@pytest.mark.parametrize("seed", [7, 8])
def test_in_a_burst_of_30_none_is_bound_where_it_is_then_refused(scene, seed):
    sizes = random.Random(seed).choices([1, 1, 2, 2, 3, 4], k=30)
    assert sum(sizes) > 3 * 14
    pods = [
        loner(f"pod-{n}", size) if n % 5 == 0 else pod(f"pod-{n}", size, numa="single")
        for n, size in enumerate(sizes)
    ]
    failed = scene.leader.binds("veto_failed")
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(scene.submit, pods))
    bound, waiting = eventually(lambda: filled(scene), "every pod that fits to be bound")
    assert all(scene.allocation(name).cpus for name in bound)
    assert waiting
    assert all("numaledger: " in reason for reason in waiting.values())
    assert (scene.refusals(), scene.leader.binds("veto_failed")) == ([], failed)


def hold_back_second(scene):
    """Both fit if `first` is placed first, and a paused agent might take them either way round."""
    scene.put("one", pod("first", 6, numa={0: 6}))
    eventually(lambda: scene.leader.metric("unreported_pods"), "the extender to count it")
    scene.submit(pod("second", 4, numa="single", spec=only_on("one")))
    scene.told("second", "must wait until the node has reported")
    assert "nodeName" not in scene.cluster.pod("second")["spec"]


def test_a_refusal_to_bind_holds_though_the_extender_is_ignorable(scene):
    vetoed = scene.leader.binds("vetoed")
    with scene.agents_paused():
        hold_back_second(scene)
    assert scene.allocation("second").numa_nodes == (1,)
    assert scene.leader.binds("vetoed") > vetoed
    assert (scene.refusals(), scene.vetoes()) == ([], {})


def test_a_veto_that_another_extender_left_keeps_no_approved_pod_off_its_node(scene):
    gated = only_on("one") | {"schedulingGates": [{"name": "test/gate"}]}
    uid = scene.submit(pod("db", 4, numa="single", spec=gated))["metadata"]["uid"]
    left = {"node": "one", "reason": "left by an earlier leader", "until": 2**40}
    scene.cluster.api.call("PATCH", VETOES, {"vetoes": {uid: left, "of-a-deleted-pod": left}})
    eventually(lambda: scene.is_vetoed("db", "one"), "the veto to hold")
    opened = {"spec": {"schedulingGates": None}}
    scene.cluster.api.call("PATCH", f"{PODS}/db", opened)
    assert (scene.node_of("db"), scene.vetoes()) == ("one", {})


def test_vetoes_that_do_not_hold_show_and_hold_again_once_they_are_reinstalled(scene):
    manifests = ("--filename", ROOT / "deploy/scheduler/vetoes.yaml")
    scene.cluster.kubectl("delete", *manifests)
    eventually(lambda: "do not hold" in scene.leader.status("/readyz"), "the loss to show")
    assert (scene.leader.metric("vetoes_hold"), scene.leader.status("/startupz")) == (0, "ok\n")
    scene.cluster.kubectl("apply", *manifests)
    eventually(lambda: scene.leader.metric("vetoes_hold"), "vetoes to hold again")
    test_a_refusal_to_bind_holds_though_the_extender_is_ignorable(scene)


def test_an_outage_stops_no_scheduling_and_its_pods_count_after_the_restart(scene):
    with scene.agents_paused():
        scene.leader.stop_extender()
        scene.submit(pod("early", 8, numa="single", spec=only_on("two")))
        assert scene.node_of("early") == "two"
        scene.leader.start_extender()
        scene.submit(pod("late", 8, numa="single", spec=only_on("two")))
        assert "6 CPUs free on node 0 and 0 on node 1" in scene.reason("late")
    assert scene.allocation("early").numa_nodes == (1,)


def test_a_new_leader_counts_the_pods_that_are_bound_and_not_yet_reported(scene):
    standby = scene.start_replica()
    with scene.agents_paused():
        hold_back_second(scene)
        scene.submit(pod("early", 8, numa="single", spec=only_on("two")))
        assert scene.node_of("early") == "two"
        eventually(lambda: standby.metric("unreported_pods") == 2, "the standby to count both")
        assert not standby.metric('call_seconds_count{verb="filter"}')
        scene.leader.stop()
        scene.leader = standby
        scene.submit(pod("late", 8, numa="single", spec=only_on("two")))
        assert "6 CPUs free on node 0 and 0 on node 1" in scene.reason("late")
        eventually(lambda: standby.binds("vetoed"), "the new leader to hold `second` back too")
        assert "nodeName" not in scene.cluster.pod("second")["spec"]
    assert [scene.allocation(name).numa_nodes for name in ("early", "second")] == [(1,), (1,)]
    assert (scene.refusals(), scene.vetoes()) == ([], {})


def test_preemption_evicts_only_where_that_lets_the_pod_in(scene):
    """A pod's memory stands for any resource that kube-scheduler counts."""
    urgent = {"metadata": {"name": "urgent"}, "value": 100}
    scene.cluster.api.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", urgent)
    high, at_once = {"priorityClassName": "urgent"}, {"terminationGracePeriodSeconds": 0}
    trial, dry = pod("trial", spec=high), {"dryRun": "All"}
    eventually(lambda: scene.cluster.api.call("POST", PODS, trial, query=dry), "the class to count")
    for node in NODES:
        hog = {"requests": {"memory": "128000Mi"}}
        scene.put(node, pod(f"hog-{node}", resources=hog, spec=at_once))
    for node in ("one", "three"):
        scene.put(node, pod(f"on-{node}", 6, numa={0: 2, 1: 4}, spec=high))
    scene.put("two", pod("also-on-two", resources={"requests": {"memory": "3000Mi"}}, spec=at_once))
    scene.settle()
    # Of the three, kube-scheduler alone would choose a node with one victim.
    scene.submit(
        pod(
            "db",
            resources={"limits": {"cpu": 6, "memory": "126000Mi"}},
            cores="whole",
            spec=high,
            numa={1: 6},
            memory="1Gi",
        )
    )
    assert scene.node_of("db") == "two"
    assert {"hog-one", "hog-three"} <= {one["metadata"]["name"] for one in scene.cluster.pods()}
    assert scene.allocation("db").numa_nodes == (1,)


def test_a_privileged_pod_goes_to_the_node_whose_agent_allows_it(scene):
    scene.restart_agent("three", "--privileged-namespace=default")
    try:
        scene.submit(pod("whole", 2, numa="exclusive"))
        assert scene.node_of("whole") == "three"
        assert len(scene.allocation("whole").cpus) == 6
    finally:
        scene.clear()
        scene.restart_agent("three")


def test_the_manifests_give_both_programs_every_right_that_they_use(scene):
    programs = (program for one in scene.replicas for program in (one.scheduler, one.extender))
    lines = (line for program in programs for line in scene.cluster.output(program).splitlines())
    assert [line for line in lines if "forbidden: User" in line] == []
    assert not scene.cluster.may(scene.kubeconfig, "patch configmaps --namespace=numaledger")
    # As the docs warn.
    assert scene.cluster.may(scene.kubeconfig, "update leases/kube-scheduler -n kube-system")
