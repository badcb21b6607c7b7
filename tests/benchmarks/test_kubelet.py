"""The baseline decides as the kubelet does, faults included."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.kubelet import POLICIES, admit, hint, packed, under_hint
from numaledger.store.cpuset import CpuSet
from numaledger.store.shapes import grid
from tests.machines import placement_cases, without

ONE_NODE = grid()  # CPU n pairs with n+4.
TWO_NODES = grid(sockets=2)  # Node 0 is 0-3,8-11 and node 1 is 4-7,12-15.
TWO_CACHES = grid(l3_per_node=2, threads=1)  # 0-3 and 4-7.
EIGHT_NODES = grid(sockets=2, nodes_per_socket=4, l3_per_node=2, cores_per_l3=2)

seeded = settings(derandomize=True, database=None, deadline=None)
pools = st.integers(0, EIGHT_NODES.online.mask).map(CpuSet.from_mask)


def given_to(topology, available, count, policy="none", **options):
    cpus = admit(topology, CpuSet(available), count, policy=policy, **options)
    return None if cpus is None else str(cpus)


@pytest.mark.parametrize("mode", ["packed", "prefer-l3", "full-cores", "admit"])
def test_the_kubelets_own_cases_come_out_the_same(mode):
    cases = placement_cases("kubelet", mode)
    assert cases
    for topology, case in cases:
        cpus = given_to(
            topology,
            case["available"],
            case["count"],
            case.get("policy", "none"),
            prefer_l3=mode == "prefer-l3",
            full_cores=mode == "full-cores",
            reserved=CpuSet(case.get("reserved", "")),
        )
        assert cpus == case["expected"], case["id"]


def test_the_kubelets_own_hinted_cases_come_out_the_same():
    cases = placement_cases("kubelet", "hinted")
    assert cases
    for topology, case in cases:
        cpus = under_hint(
            topology,
            CpuSet(case["available"]),
            case["count"],
            case["numa_hint"],
            prefer_l3=False,
            align_by_socket=case["align_by_socket"],
        )
        assert str(cpus) == case["expected"], case["id"]


def test_whole_cores_go_first_and_an_odd_cpu_fills_a_half_used_core():
    assert given_to(ONE_NODE, "0-6", 3, prefer_l3=False) == "0,3-4"


def test_a_free_node_is_taken_whole_before_a_fuller_one_is_touched():
    assert given_to(TWO_NODES, "1-7,9-15", 10) == "1,4-7,9,12-15"


def test_without_a_hint_a_request_spills_over_although_one_node_could_hold_it():
    assert given_to(TWO_NODES, "3-7,11-15", 4, prefer_l3=False) == "3-4,11-12"
    assert given_to(TWO_NODES, "3-7,11-15", 4, "best-effort", prefer_l3=False) == "4-5,12-13"


def test_the_l3_option_keeps_a_request_inside_one_cache():
    assert given_to(TWO_CACHES, "2-7", 3, prefer_l3=False) == "2-4"
    assert given_to(TWO_CACHES, "2-7", 3) == "4-6"


def test_the_l3_option_takes_whole_caches_before_the_rest():
    assert given_to(TWO_CACHES, "1-7", 5) == "1,4-7"


def test_the_hint_is_the_first_node_that_fits_and_not_the_tightest():
    assert given_to(TWO_NODES, "0-4,8-12", 2, "single-numa-node") == "0,8"


@pytest.mark.parametrize(
    ("policy", "fragmented", "larger_than_a_node"),
    [
        ("none", "3-4,11-12", "0-4,8-12"),
        ("best-effort", "3-4,11-12", "0-4,8-12"),
        ("restricted", None, "0-4,8-12"),
        ("single-numa-node", None, None),
    ],
)
def test_each_policy_has_its_own_limit_on_spanning_nodes(policy, fragmented, larger_than_a_node):
    assert given_to(TWO_NODES, "3-4,11-12", 4, policy) == fragmented
    assert given_to(TWO_NODES, "0-15", 10, policy) == larger_than_a_node


def test_a_shortfall_under_a_hint_comes_from_the_rest_of_the_machine():
    assert under_hint(TWO_NODES, CpuSet("0-4,8-12"), 4, [1]) == CpuSet("0,4,8,12")


def test_full_cores_refuses_an_odd_count_and_the_siblings_of_reserved_cpus():
    options = {"full_cores": True, "reserved": CpuSet("0-1")}
    assert given_to(ONE_NODE, "2-7", 4, **options) == "2-3,6-7"
    assert given_to(ONE_NODE, "2-7", 3, **options) is None
    assert given_to(ONE_NODE, "2-7", 6, **options) is None


def test_on_uneven_cores_a_busy_thread_is_handed_out_as_the_kubelet_would():
    uneven = without(ONE_NODE, "7")
    assert packed(uneven, CpuSet("1-4"), 2, prefer_l3=False) == CpuSet("0,4")


def test_an_unknown_policy_is_not_mistaken_for_another():
    with pytest.raises(ValueError, match="single-numa-node"):
        given_to(ONE_NODE, "0-7", 2, "single")


@seeded
@given(pools, st.integers(1, 40))
def test_the_hint_is_the_one_that_trying_every_set_of_nodes_finds(available, count):
    candidates = [
        list(nodes)
        for size in range(1, 9)
        for nodes in combinations(range(8), size)
        if len(EIGHT_NODES.cpus_on(nodes) & available) >= count
    ]
    winner = min(candidates, key=lambda nodes: (len(nodes), CpuSet(nodes).mask), default=None)
    assert hint(EIGHT_NODES, available, count) == winner


@seeded
@given(pools, st.integers(0, 40), st.sampled_from(POLICIES), st.booleans())
def test_on_an_even_machine_an_answer_is_that_many_available_cpus(available, count, policy, l3):
    cpus = admit(EIGHT_NODES, available, count, policy=policy, prefer_l3=l3)
    if cpus is None:
        assert count > len(available) or policy in ("restricted", "single-numa-node")
    else:
        assert len(cpus) == count
        assert cpus <= available
