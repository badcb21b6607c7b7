"""A pod grows beside the CPUs that it has, and gives back the latest first."""

import pytest

from numaledger import (
    Allocate,
    Configure,
    Container,
    CpuSet,
    Invalid,
    NotFound,
    Refused,
    Release,
    Term,
)
from numaledger.policies import place, resize
from numaledger.store.shapes import grid
from tests.builders import S8, request
from tests.machines import without
from tests.policies.boards import GIB, cpus_of, decided, empty, holding, placed, small

FOUR_L3 = grid(sockets=2, l3_per_node=2, cores_per_l3=2)


def resized(state, *sizes):
    for cpus in sizes:
        state = decided(state, resize, "db", cpus)
    return state


def test_a_pod_grows_shrinks_back_and_keeps_its_cpus_when_refused(small):
    small.decide(place, request("a"))
    (grown,) = small.decide(resize, "a", 4).events
    assert (str(grown.cpus), grown.reason) == ("1-2,5-6", "from 2 to 4 CPUs, adding CPUs 2,6")
    small.decide(resize, "a", 2)
    assert cpus_of(small.state, "a") == "1,5"
    with pytest.raises(Refused, match="shop/a keeps CPUs 1,5, and cannot go from 2 to 8 CPUs"):
        small.decide(resize, "a", 8)
    assert cpus_of(small.state, "a") == "1,5"
    assert small.replay() == small.state


@pytest.mark.parametrize(
    ("start", "fields", "sizes", "expected"),
    [
        ("3", {}, [2], "3,11"),
        ("3", {}, [4], "2-3,10-11"),
        ("3", {}, [6], "1-3,9-11"),
        ("3", {}, [8], "1-4,9-12"),
        ("3", {}, [2, 4, 6, 3], "2-3,11"),
        ("3", {}, [2, 4, 6, 1], "3"),
        ("1,4-5,9,12-13", {}, [4], "4-5,12-13"),
        ("3,11", {"cores": "whole"}, [4], "2-3,10-11"),
        ("3,11", {"cores": "whole", "cores_required": False}, [3], "2-3,11"),
        ("2-3,10-11", {"cores": "whole"}, [2], "2,10"),
        ("3", {"cores": "spread"}, [3], "1-3"),
        ("3", {"cores": "isolate"}, [2], "3,11"),
        ("3", {"cores": "isolate"}, [3], "2-3,11"),
        ("3,7", {"numa": "spread"}, [4], "3,7,11,15"),
        ("3,7,11,15", {"numa": "spread"}, [2], "3,7"),
        ("4-7,12-15", {"numa": "exclusive"}, [2, 8], "4-7,12-15"),
    ],
)
def test_a_resize_keeps_the_pod_compact_and_in_shape(start, fields, sizes, expected):
    state = holding(empty(FOUR_L3), "db", start, **fields)
    assert cpus_of(resized(state, *sizes), "db") == expected


def test_counts_by_node_follow_a_resize_and_memory_stays():
    state = resized(placed(empty(), request("db", 2, numa={0: 1, 1: 1}, memory=2 * GIB)), 6)
    held = state.allocations["db"]
    assert (held.request.numa, held.memory) == ({0: 3, 1: 3}, {0: GIB, 1: GIB})


def test_a_pods_one_app_container_follows_and_its_sidecar_stays():
    containers = (Container("proxy", 1, "sidecar"), Container("app", 2))
    state = placed(small(), request("db", 3, containers=containers))
    before = state.allocations["db"].containers
    for size in (5, 2):
        slices = resized(state, size).allocations["db"].containers
        assert (slices["proxy"], len(slices["app"])) == (before["proxy"], size - 1)


def test_growth_onto_another_node_is_named_as_a_split():
    state = holding(holding(empty(), "db", "1,9"), "other", "2-3,10-11")
    (unmet,) = resized(state, 4).allocations["db"].unmet
    assert unmet.startswith("split over 2 NUMA nodes")


@pytest.mark.parametrize(
    ("fields", "cpus", "code", "words"),
    [
        ({}, 13, "insufficient_cpus", "4 CPUs free on node 0 and 6 on node 1"),
        ({"numa": "single"}, 8, "fragmented", "it must stay on node 0, with 4 CPUs free"),
        ({"cores": "whole"}, 3, "cores", "with cores: whole"),
        ({"cores": "whole"}, 1, "cores", "its whole cores do not add up to 1"),
        ({"anti_affinity": (Term({"app": "web"}),)}, 8, "anti_affinity", "apart from shop/web"),
        ({}, 12, "shared_pool", "shared pods requested"),
    ],
)
def test_a_refused_resize_names_its_cause(fields, cpus, code, words):
    state = holding(placed(empty(), request("api", 3, qos="shared")), "db", "1,9", **fields)
    (refusal,) = resize(holding(state, "web", "4,12", labels={"app": "web"}), "db", cpus)
    assert refusal.code == code
    assert words in refusal.reason


def test_a_shrinking_pod_stays_beside_those_that_require_it():
    state = resized(holding(empty(), "db", "1-3,9-11", labels={"app": "db"}), 8)
    state = placed(state, request("cache", affinity=(Term({"app": "db"}),)))
    assert resized(state, 4).allocations["db"].numa_nodes == (0, 1)
    assert cpus_of(resized(state.after(Release("cache")), 4), "db") == "1-2,9-10"


def test_a_resize_replaces_cpus_that_facts_have_spoilt():
    state = holding(small(), "db", "1,5")
    offline = state.after(Configure(without(S8, [5]), state.reserved))
    assert cpus_of(resized(offline, 3), "db") == "1-2,6"
    adopted = small().after(Allocate(request("db"), CpuSet("0-1"), fact=True))
    assert cpus_of(resized(adopted, 1), "db") == "1"


def test_a_pooled_pod_changes_only_its_request():
    state = resized(placed(empty(), request("db", 0.5, qos="shared", numa="single")), 100)
    assert (state.allocations["db"].request.cpus, state.allocations["db"].numa_nodes) == (100, (0,))


def test_the_same_size_decides_nothing():
    assert resize(placed(empty(), request("db")), "db", 2) == []


@pytest.mark.parametrize("cpus", [0, -1, 2.5, float("nan"), 10**9, "4"])
def test_a_dedicated_size_is_a_whole_number(cpus):
    with pytest.raises(Invalid):
        resize(placed(empty(), request("db", numa={0: 2})), "db", cpus)


def test_an_unknown_pod_cannot_be_resized():
    with pytest.raises(NotFound):
        resize(empty(), "db", 2)


def test_growth_that_no_container_can_use_is_named():
    state = placed(empty(), request("pod", 4, containers=(Container("a", 2), Container("b", 2))))
    (change,) = resize(state, "pod", 6)
    assert change.unmet == ("no container can use 2 CPUs, as each has a fixed slice",)
