"""The reclaim pools get what other work leaves idle, and give it back at once."""

import pytest

from numaledger import Container, CpuSet, Invalid, Ledger, Refused, Release
from numaledger.policies import place, reclaim, resize
from numaledger.policies.pools import budgets
from numaledger.store.shapes import SHAPES, grid
from tests.builders import request
from tests.policies import boards
from tests.policies.boards import decided, empty, holding, placed

DB = request("db", 24, numa="single")
BATCH = request("batch", 4, qos="reclaimed")


@pytest.fixture
def m96():
    """Katalyst's test machine: two nodes of 48 CPUs, with one reserved on each."""
    return empty(SHAPES["2s-96"](), "0,24")


def sizes(state):
    return [len(state.reclaim & node.cpus) for node in state.topology.cpu_nodes]


def web(cpus, **fields):
    return request("web", cpus, qos="shared", **fields)


@pytest.mark.parametrize("order", [(DB, BATCH), (BATCH, DB), (DB,)])
def test_a_dedicated_pod_of_24_leaves_pools_of_21_and_47(m96, order):
    state = placed(m96, *order)
    if BATCH not in order:
        state = decided(state, reclaim)
    assert sizes(state) == [21, 47]
    assert state.allocations["db"].cpus == placed(m96, DB).allocations["db"].cpus
    assert not state.reclaim & state.allocations["db"].cpus
    assert reclaim(state) == []


def test_the_margin_is_4_cpus_a_machine_and_only_on_busy_nodes(m96):
    assert sizes(placed(m96, BATCH)) == [47, 47]
    assert sizes(placed(m96, BATCH, DB, request("other", 24))) == [21, 21]
    eight = empty(grid(sockets=2, nodes_per_socket=4), "0,32")
    assert [one.margin for one in budgets(placed(eight, request("db"))).values()] == [1] + [0] * 7
    assert [one.margin for one in budgets(placed(eight, web(1))).values()] == [1] * 8


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        (web(10), [40, 40]),
        (web(0), [45, 44]),
        (web(9.5, numa={1: 1}), [47, 35]),
        (
            request("db", 2, containers=(Container("a", 2), Container("b", 1, shared=True))),
            [43, 44],
        ),
        (request("db", 3, cores="isolate"), [41, 47]),
        (request("agent", 1, qos="system"), [47, 47]),
    ],
)
def test_other_work_takes_its_request_and_a_margin(m96, pod, expected):
    assert sizes(placed(m96, pod, BATCH)) == expected
    assert sizes(decided(placed(m96, BATCH, pod), reclaim)) == expected


@pytest.mark.parametrize(
    ("pod", "expected"), [(web(10), [40, 40]), (web(9, numa={1: 9}), [47, 36])]
)
def test_a_shared_arrival_takes_cpus_back_in_the_same_commit(m96, pod, expected):
    assert sizes(placed(m96, BATCH, pod)) == expected


@pytest.mark.parametrize(("used", "expected"), [(2, [40, 40]), (8, [40, 40]), (16, [35, 35])])
def test_shared_pods_need_the_larger_of_their_requests_and_their_estimate(m96, used, expected):
    assert sizes(decided(placed(m96, web(10)), reclaim, {"web": used})) == expected


def test_pools_shrink_at_once_grow_slowly_and_keep_their_cpus(m96):
    full = placed(m96, web(10), BATCH)
    state = decided(full, reclaim, {"web": 32})
    assert (sizes(state), state.reclaim < full.reclaim) == ([25, 25], True)
    for expected in (30, 35, 40, 40):
        before, state = state, decided(state, reclaim, {"web": 1})
        assert (sizes(state), before.reclaim <= state.reclaim) == ([expected] * 2, True)
    assert reclaim(state, {"web": 1}) == []


def test_a_sizing_shows_its_sum(m96):
    first, _ = reclaim(placed(m96, DB, web(4)))
    assert first.reason == "23 free, less 2 for shared pods and a margin of 2, plus 0 lent"
    assert first.numbers == {"free": 23, "shared": 2, "margin": 2, "lent": 0, "target": 19}


def test_a_pool_stays_off_the_cores_of_other_work_where_it_can(m96):
    state = placed(m96, BATCH, request("db", 3))
    assert not state.reclaim & state.topology.siblings(state.dedicated)


def test_the_shared_pool_keeps_one_cpu_under_strict_reservation():
    state = placed(empty(strict_reservation=True), BATCH)
    assert (len(state.shared), len(state.reclaim)) == (1, 13)


def test_a_growing_pod_takes_cpus_back(m96):
    assert sizes(decided(placed(m96, DB, BATCH), resize, "db", 30)) == [15, 47]


def test_the_pools_dissolve_with_their_last_pod(m96):
    assert not placed(m96, BATCH).after(Release("batch")).reclaim


def test_a_loan_is_no_free_cpu_survives_a_restart_and_is_recalled_by_usage(small):
    small.decide(place, request("a", 4, lend=True))
    small.decide(place, BATCH)
    small.decide(reclaim, {"a": 1.5})
    assert small.state.cpus_of("batch") == CpuSet("2,6")
    with pytest.raises(Refused, match="2 CPUs free"):
        small.decide(place, request("b", 4))
    with Ledger.open(small.path) as restarted:
        assert restarted.state.reclaim == CpuSet("2,6")
        (recall,) = restarted.decide(reclaim, {"a": 3.5}).events
        assert (recall.previous, recall.cpus) == (CpuSet("2,6"), CpuSet())
        assert restarted.state.cpus_of("a") == CpuSet("1-2,5-6")
        assert not restarted.state.cpus_of("batch") & restarted.state.cpus_of("a")


@pytest.fixture
def lending():
    return decided(holding(boards.small(), "a", "1-2,5-6", lend=True), reclaim, {"a": 1})


def test_only_a_pod_that_opts_in_lends():
    assert reclaim(holding(boards.small(), "a", "1-2,5-6"), {"a": 0}) == []


def test_a_loan_outlasts_arrivals_but_not_a_sizing_with_no_figure_or_a_resize(lending):
    assert placed(lending, request("b"), BATCH).reclaim == CpuSet("2,6")
    assert not decided(lending, reclaim).reclaim
    assert not decided(lending, resize, "a", 3).reclaim


def test_an_isolated_pod_never_lends_a_sibling_of_a_thread_that_it_keeps():
    state = holding(boards.small(), "a", "1-2,5-6", lend=True, cores="isolate")
    assert decided(state, reclaim, {"a": 0}).reclaim == CpuSet("2,6")


def test_an_isolated_pods_loan_settles_in_one_sizing():
    state = holding(
        empty(grid(threads=4), "0,4,8,12"), "a", "1-2,5-6,9,13", lend=True, cores="isolate"
    )
    for used in (0, 2, 4, 0):
        state = decided(state, reclaim, {"a": used})
        assert reclaim(state, {"a": used}) == []


@pytest.mark.parametrize("used", [-1, float("nan"), float("inf"), "2", None, True])
def test_usage_must_be_a_number_of_cpus(m96, used):
    with pytest.raises(Invalid, match="usage of 'db'"):
        reclaim(m96, {"db": used})


def test_the_usage_of_a_pod_that_has_left_is_ignored(m96):
    assert reclaim(m96, {"gone": 50}) == reclaim(m96)


def test_a_reclaimed_pod_starts_no_pool_on_a_node_that_only_records():
    state = placed(empty(mode="record"), BATCH)
    assert (state.reclaim, state.cpus_of(BATCH.pod.uid)) == (set(), state.shared)
