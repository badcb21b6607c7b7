"""What a dedicated pod gets in each mode, and what its event says about that."""

from itertools import permutations

import pytest
from msgspec.structs import replace

from numaledger import Container, CpuSet, Invalid, Move, NumaNode, Release, Unsafe
from numaledger.pods import read_manifests, to_request
from numaledger.policies import place
from numaledger.store.shapes import SHAPES, grid
from tests.builders import D16, S8, request
from tests.machines import without
from tests.pods.manifests import EXAMPLES
from tests.policies.boards import GIB, answer, cpus_of, empty, holding, placed, small

# D16's numbering, with an L3 group for each pair of cores.
FOUR_L3 = grid(sockets=2, l3_per_node=2, cores_per_l3=2)
# Two cores of two threads, and two of one.
HYBRID = without(S8, [6, 7])


@pytest.mark.parametrize(
    ("cpus", "fields", "expected"),
    [
        (1, {}, "1"),
        (2, {}, "1,9"),
        (3, {}, "2-3,10"),
        (4, {}, "2-3,10-11"),
        (6, {}, "1-3,9-11"),
        (7, {}, "4-7,12-14"),
        (10, {}, "1-5,9-13"),
        (8, {"numa": "single"}, "4-7,12-15"),
        (10, {"numa": "restricted"}, "1-5,9-13"),
        (2, {"numa": "exclusive"}, "1-3,9-11"),
        (7, {"numa": "exclusive"}, "4-7,12-15"),
        (9, {"numa": "exclusive"}, "1-7,9-15"),
        (4, {"numa": "spread"}, "1,4,9,12"),
        (5, {"numa": "spread"}, "1,4-5,9,12"),
        (6, {"numa": "spread", "cores": "whole"}, "1,4-5,9,12-13"),
        (6, {"numa": {0: 2, 1: 4}}, "1,4-5,9,12-13"),
        (2, {"numa": {0: 0, 1: 2}}, "4,12"),
        (3, {"numa": {1: 3}, "cores": "spread"}, "4-6"),
        (2, {"cores": "spread"}, "2-3"),
        (4, {"cores": "whole"}, "2-3,10-11"),
        (3, {"cores": "isolate"}, "2-3,10"),
    ],
)
def test_each_mode_gives_its_shape(cpus, fields, expected):
    event = answer(empty(FOUR_L3), request("db", cpus, **fields))
    assert (str(event.cpus), event.unmet) == (expected, ())


def test_a_pod_that_fits_one_node_is_not_split():
    state = placed(empty(FOUR_L3), request("a", 4), request("b", 6))
    assert cpus_of(state, "b") == "4-6,12-14"


def test_fewer_l3_groups_come_before_the_fuller_node():
    state = holding(empty(FOUR_L3), "a", "2,10")
    assert str(answer(state, request("db", 4)).cpus) == "4-5,12-13"


def test_fewer_cores_come_before_the_fuller_node():
    assert str(answer(holding(empty(), "a", "1-3"), request("db", 2)).cpus) == "4,12"


def test_an_odd_thread_goes_beside_a_used_one():
    state = placed(small(), request("a", 3), request("b", 1))
    assert (cpus_of(state, "a"), cpus_of(state, "b")) == ("1-2,5", "6")


def test_a_split_pod_takes_the_nearest_nodes():
    four = grid(sockets=2, nodes_per_socket=2, cores_per_l3=2)
    assert answer(empty(four, "0-1,8"), request("db", 6)).numa_nodes == (2, 3)


def test_where_distances_are_unknown_one_socket_is_nearest():
    four = grid(sockets=2, nodes_per_socket=2, cores_per_l3=2)
    flat = replace(four, l3=(), numa_nodes=tuple(NumaNode(n.id, n.cpus) for n in four.numa_nodes))
    assert answer(empty(flat, "0,8,1,9,2,10"), request("db", 6)).numa_nodes == (2, 3)


def test_spread_threads_prefer_idle_cores():
    state = placed(empty(), request("a", 3, cores="spread"), request("b", 3, cores="spread"))
    assert (cpus_of(state, "a"), cpus_of(state, "b")) == ("1-3", "4-6")


@pytest.mark.parametrize(("cpus", "expected"), [(1, "2"), (2, "1,5"), (3, "1-2,5"), (4, "1-3,5")])
def test_whole_cores_of_mixed_sizes_add_up_exactly(cpus, expected):
    assert str(answer(empty(HYBRID, "0,4"), request("db", cpus, cores="whole")).cpus) == expected


def test_an_isolated_cores_sibling_goes_to_nobody():
    state = placed(
        small(), request("x", 1, cores="isolate"), request("y", 1), request("web", 1, qos="shared")
    )
    assert [cpus_of(state, name) for name in ("x", "y", "web")] == ["1", "2", "0,3-4,6-7"]
    assert state.allocations["x"].withheld == {5}


def test_kernel_isolated_cpus_go_only_to_those_who_ask():
    state = empty(replace(S8, isolated=CpuSet("1,5")), "0,4")
    state = placed(state, request("plain"), request("realtime", isolated=True))
    assert (cpus_of(state, "plain"), cpus_of(state, "realtime")) == ("2,6", "1,5")


def test_nodes_are_chosen_by_cpus_and_memory_together():
    state = placed(empty(), request("cache", 1, memory=60 * GIB))
    event = answer(state, request("db", memory=8 * GIB))
    assert (event.numa_nodes, event.memory) == ((1,), {1: 8 * GIB})
    assert event.ruled_out == {0: "only 3.75 GiB of memory free"}


def test_memory_beyond_one_node_comes_from_the_next_and_the_pod_is_told():
    event = answer(empty(), request("db", memory=100 * GIB))
    assert (str(event.cpus), event.memory) == ("1,9", {0: 63.75 * GIB, 1: 36.25 * GIB})
    assert event.unmet == ("some memory is on node 1, away from its CPUs",)


@pytest.mark.parametrize("order", list(permutations((8, 255, 0))))
def test_a_node_with_no_memory_takes_it_from_the_nearest_in_any_listing_order(order):
    nodes = {
        8: NumaNode(8, CpuSet("4-7,12-15"), 0, {0: 12, 8: 10, 255: 80}),
        255: NumaNode(255, CpuSet(), 256 * GIB, {0: 80, 8: 80, 255: 10}),
        0: NumaNode(0, CpuSet("0-3,8-11"), 64 * GIB, {0: 10, 8: 12, 255: 80}),
    }
    state = empty(replace(D16, numa_nodes=tuple(map(nodes.get, order))))
    event = answer(state, request("db", numa={8: 2}, memory=GIB))
    assert (str(event.cpus), event.numa_nodes, event.memory) == ("4,12", (8,), {0: GIB})


def test_shared_pods_bound_to_a_node_keep_their_cpus_there():
    state = placed(empty(), request("web", 5, qos="shared", numa={0: 5}))
    event = answer(state, request("db", 4))
    assert event.numa_nodes == (1,)
    assert event.ruled_out == {0: "shared pods bound there can spare only 3"}
    assert str(answer(state, request("big", 11)).cpus) == "1-2,4-7,9,12-15"


def test_init_containers_reuse_the_apps_cpus_and_the_surplus_is_an_explicit_hold():
    def pod(name, init, app):
        containers = (Container("init", init, "init"), Container("app", app))
        return request(name, max(init, app), containers=containers)

    state = placed(small(), pod("one", 1, 2))
    assert (len(state.dedicated), state.allocations["one"].held_for_init) == (2, CpuSet())
    state = placed(state.after(Release("one")), pod("two", 4, 2), request("other", 2))
    two = state.allocations["two"]
    assert two.containers == {"init": CpuSet("1-2,5-6"), "app": CpuSet("1,5")}
    assert (str(two.held_for_init), cpus_of(state, "other")) == ("2,6", "3,7")
    assert state.after(Release("two"), Release("other")).free == small().free


def test_a_sidecars_cpus_are_not_reused():
    containers = (
        Container("proxy", 1, "sidecar"),
        Container("init", 3, "init"),
        Container("app", 2),
    )
    slices = answer(small(), request("db", 4, containers=containers)).containers
    assert not slices["proxy"] & (slices["init"] | slices["app"])
    assert slices["app"] < slices["init"]


def test_an_event_says_what_was_chosen_and_what_was_ruled_out():
    event = answer(empty(), request("db", 8, memory=GIB))
    assert event.reason == "CPUs 4-7,12-15 on node 1: 4 cores in 1 L3 group, with 1 GiB on node 1"
    assert event.ruled_out == {0: "only 6 free"}


@pytest.mark.parametrize(
    ("taken", "cpus", "fields", "unmet"),
    [
        ("1,4-5,9,12-13", 6, {}, "split over 2 NUMA nodes, where 1 would do on an empty machine"),
        ("2,4-7,10,12-15", 4, {}, "split over 2 L3 groups, where 1 would do"),
        ("1-7", 2, {}, "split over 2 cores, where 1 would do"),
        ("1-7", 2, {"cores": "whole", "cores_required": False}, "not in whole cores"),
        ("2-7,10-15", 2, {"cores": "spread", "cores_required": False}, "not one thread a core"),
        ("4-7,12-15", 2, {"numa": "spread"}, "not spread evenly over every NUMA node"),
    ],
)
def test_an_event_names_the_preference_that_was_not_met(taken, cpus, fields, unmet):
    state = holding(empty(FOUR_L3), "a", taken)
    assert answer(state, request("db", cpus, **fields)).unmet == (unmet,)


def test_a_repeat_decides_nothing_and_a_different_request_is_an_error():
    state = placed(empty(), request("db"))
    assert place(state, request("db", 2.0)) == []
    with pytest.raises(Unsafe, match="already has an allocation"):
        place(state, request("db", 4))


def test_a_malformed_request_is_invalid_and_no_refusal():
    with pytest.raises(Invalid, match="whole number"):
        place(empty(), request("db", 1.5))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shop", {"db": "1-2,17-18", "web": "0,3-16,19-31"}),
        ("katalyst", {"parameter-server": "1-2,17-18", "preprocess": "4-15,20-31"}),
        ("koordinator", {"ranker": "1-2,17-18", "reindex": "4-15,20-31"}),
        ("numaledger", {"matcher": "1-2,17-18", "prices": "3,19"}),
        ("vci", {"transcode": "1-2,8-9"}),
    ],
)
def test_the_example_manifests_are_placed_as_they_ask(name, expected):
    manifests = read_manifests((EXAMPLES / f"{name}.yaml").read_bytes())
    state = placed(empty(SHAPES["2s-32"](), "0,16"), *map(to_request, manifests))
    pods = state.allocations.items()
    assert {held.pod.name: cpus_of(state, uid) for uid, held in pods} == expected
    assert not any(held.unmet for _, held in pods)


def test_one_thread_a_core_uses_every_idle_core_before_a_busy_one_and_says_so():
    threads = {"cores": "spread", "numa": {1: 3}}
    second = answer(placed(empty(), request("a", 3, **threads)), request("b", 3, **threads))
    assert str(second.cpus) == "7,12-13"
    assert second.unmet == ("other pods have CPUs 4-5, on the same cores",)


def test_pods_that_would_rather_have_whole_cores_keep_off_each_others():
    apart = {"cores": "whole", "cores_required": False}
    state = placed(empty(), request("a", 1, **apart), request("b", 1, **apart))
    assert str(state.dedicated) == "1-2"


def test_a_slice_stays_on_one_node_if_it_can():
    slices = (Container("small", 4), Container("large", 6))
    pod = request("pod", 10, containers=slices, numa={0: 4, 1: 6})
    state = placed(empty(grid(sockets=2, l3_per_node=2, cores_per_l3=2)), pod)
    assert len(state.topology.nodes_of(state.cpus_of("pod", "large"))) == 1


def test_a_pod_that_a_plan_has_isolated_may_still_repeat_its_request():
    state = placed(empty(), request("db", 1)).after(Move("db", CpuSet("1"), "isolate"))
    assert place(state, request("db", 1)) == []
