"""Who is placed, who is kept from starting, and what annotations cannot win."""

import json

import pytest

from numaledger import Allocate, CpuSet, Release, State
from numaledger.kube.placing import admit, follow_resize, without_reclaim
from numaledger.policies import place
from tests.builders import S8
from tests.cluster.workloads import container
from tests.kube.pods import claim
from tests.store.steps import give

EMPTY = State.empty(S8, CpuSet("0,4"))
FULL = EMPTY.after(give("squatter", "1-3,5-7"))
SINGLE = {"annotations": {"numaledger/numa": "single"}}


def kinds(decisions):
    return [decision.kind for decision in decisions]


@pytest.mark.parametrize(
    "fields",
    [
        SINGLE,
        {"annotations": {"numaledger/qos": "dedicated"}},
        {"annotations": {"numaledger/cores": "whole"}},
        {"labels": {"koordinator.sh/qosClass": "LSE"}},
    ],
)
def test_a_pod_that_required_a_placement_is_refused_and_gets_nothing(fields):
    assert kinds(admit(FULL, claim("db", 2, **fields), place)) == ["refuse"]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"annotations": {"numaledger/cores": "whole", "numaledger/cores-required": "false"}},
        {**SINGLE, "status": {"phase": "Running"}},
        {**SINGLE, "priority": 2_000_001_000},
        {"annotations": {**SINGLE["annotations"], "kubernetes.io/config.mirror": "db"}},
    ],
    ids=["plain", "preferring", "running", "critical", "static"],
)
def test_any_other_is_degraded_onto_the_shared_pool_once_and_pinned_when_it_can_be(fields):
    pod = claim("db", 2, **fields)
    state = FULL.after(*admit(FULL, pod, place))
    assert (state.cpus_of("db"), list(state.degraded)) == ({0, 4}, ["db"])
    assert admit(state, pod, place) == []
    state = state.after(Release("squatter"))
    state = state.after(*admit(state, pod, place))
    assert (state.cpus_of("db"), state.degraded) == ({1, 5}, {})


def test_why_a_pod_is_degraded_names_no_pod_that_has_left():
    pod = claim("db", 2)
    state = FULL.after(*admit(FULL, pod, place, ["squatter"]))
    assert "squatter (UID squatter) is gone" in state.degraded["db"][0]
    state = state.after(Release("squatter"), give("heir", "1-3,5-7"))
    assert "squatter" not in state.after(*admit(state, pod, place)).degraded["db"][0]


def raising(state, request):
    raise ZeroDivisionError


def reserved(state, request):
    return Allocate(request, CpuSet("0,4"))


@pytest.mark.parametrize(("policy", "said"), [(raising, "ZeroDivision"), (reserved, "reserved")])
def test_a_faulty_policy_keeps_no_pod_from_starting(policy, said):
    state = EMPTY.after(*admit(EMPTY, claim("db", 2, **SINGLE), policy))
    assert (state.allocations["db"].qos, said in state.degraded["db"][0]) == ("shared", True)


@pytest.mark.parametrize(
    "annotations",
    [
        {"numaledger/cpus": "4"},
        {"numaledger/qos": "shared", "numaledger/cpus": "6"},
        {"numaledger/qos": "system"},
        {"katalyst.kubewharf.io/qos_level": "system_cores"},
        {"numaledger/numa": "exclusive"},
        {"numaledger/memory": "60Gi"},
        {"numaledger/anti-affinity": json.dumps([{"namespaces": ["*"], "match_expressions": [
            {"key": "mine", "operator": "DoesNotExist"}
        ]}])},
    ],
)  # fmt: skip
def test_annotations_win_more_than_resources_only_in_a_listed_namespace(annotations):
    decisions = admit(EMPTY, claim("db", 2, annotations=annotations), place)
    assert (decisions[0].code, EMPTY.after(*decisions).owned) == ("privilege", set())
    assert "--privileged-namespace shop" in decisions[0].reason
    listed = claim("db", 2, annotations=annotations, privileged=["shop"])
    assert kinds(admit(EMPTY, listed, place)) == ["allocate"]


def test_no_pod_starts_a_reclaim_pool_unless_the_operator_turned_reclaim_on():
    pod = claim("encode", annotations={"numaledger/qos": "reclaimed"})
    assert kinds(admit(EMPTY, pod, place)) == ["reclaim", "allocate"]
    assert kinds(admit(EMPTY, pod, without_reclaim(place))) == ["allocate"]


def test_a_resize_of_one_container_leaves_the_other_s_cpus_alone():
    def sized(cpus):
        return claim("db", containers=[container(cpu=cpus), container("side", 2)])

    state = EMPTY.after(*admit(EMPTY, sized(2), place))
    side = state.cpus_of("db", "side")
    for cpus in (4, 1):
        state = state.after(*follow_resize(state, sized(cpus)))
        assert (len(state.cpus_of("db", "main")), state.cpus_of("db", "side")) == (cpus, side)


def test_a_size_that_the_kubelet_has_not_accepted_is_not_followed():
    status = {"containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "2"}}]}
    assert [claim("db", cpu, status=status).resizing for cpu in (2, 4)] == [False, True]
