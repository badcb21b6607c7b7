"""Shared, reclaimed and system pods run on a pool, or on some nodes' part of it."""

import pytest

from numaledger import Term
from tests.builders import request
from tests.policies.boards import GIB, answer, cpus_of, empty, holding, placed


def shared(name, cpus=1, **fields):
    return request(name, cpus, qos="shared", **fields)


@pytest.mark.parametrize(
    ("qos", "cpus"), [("shared", "0,2-8,10-15"), ("system", "0,8"), ("reclaimed", "2,4-7,10,12-15")]
)
def test_each_class_floats_over_its_pool(qos, cpus):
    state = placed(empty(), request("db"), request("pod", 0.5, qos=qos))
    assert (cpus_of(state, "pod"), state.allocations["pod"].numa_nodes) == (cpus, ())


@pytest.mark.parametrize("numa", ["prefer", "single", "restricted", "spread", {1: 1}])
def test_a_shared_pod_is_never_refused_for_capacity(numa):
    state = holding(empty(), "db", "4-7,12-15")
    assert answer(state, shared("web", 500, numa=numa)).kind == "allocate"


def test_a_shared_pod_bound_to_a_full_node_is_told_so():
    event = answer(holding(empty(), "db", "4-7,12-15"), shared("web", numa={1: 1}))
    assert event.unmet == ("the shared pool has no CPU there, so it runs elsewhere for now",)


def test_bound_pods_go_to_the_least_loaded_node():
    state = placed(empty(), *(shared(name, 9, numa="single") for name in "abcd"))
    assert [held.numa_nodes for held in state.allocations.values()] == [(0,), (1,), (0,), (1,)]
    assert cpus_of(state, "b") == "4-7,12-15"


@pytest.mark.parametrize(
    ("cpus", "memory", "nodes"), [(1, GIB, (0,)), (12, GIB, (0, 1)), (1, 100 * GIB, (0, 1))]
)
def test_a_pod_that_binds_memory_takes_as_few_nodes_as_hold_it(cpus, memory, nodes):
    event = answer(empty(), shared("web", cpus, memory=memory))
    assert (event.numa_nodes, sum(event.memory.values())) == (nodes, memory)


def test_a_system_pod_is_bound_where_the_reserved_cpus_are():
    state = placed(empty(reserved="4,12"), request("agent", 1, qos="system", numa="single"))
    assert (cpus_of(state, "agent"), state.allocations["agent"].numa_nodes) == ("4,12", (1,))


def test_the_first_reclaimed_pod_is_bound_to_the_largest_new_pool():
    state = placed(empty(), request("batch", 1, qos="reclaimed", numa="single"))
    assert cpus_of(state, "batch") == "4-7,12-15"


def test_a_neighbours_required_term_keeps_a_floating_pod_off_its_node():
    state = placed(empty(), request("db", anti_affinity=(Term({"app": "web"}),)))
    event = answer(state, shared("web", labels={"app": "web"}))
    assert event.numa_nodes == (1,)
    assert event.ruled_out == {0: "shop/db wants to be apart from shop/web (app=web)"}
