"""The benchmark tells forced L3 splits from those that a policy could have avoided."""

from benchmarks.placement.quality import churn, must_split_l3
from numaledger.store.shapes import SHAPES, grid
from tests.builders import request
from tests.policies.boards import empty, holding


def test_a_split_is_forced_only_if_no_l3_group_has_the_room_that_one_had_when_empty():
    start = empty(grid(l3_per_node=2), "")
    state = holding(holding(start, "a", "0-1,8-9"), "b", "4-5,12-13")
    assert [must_split_l3(start, state, request("c", n)) for n in (4, 5)] == [False, True]
    assert not must_split_l3(start, start, request("c", 12))


def test_forced_splits_are_some_of_the_splits():
    for counts in churn(SHAPES["2s-32"](), "single", 1, 150).values():
        assert 0 < counts["l3_forced"] <= counts["l3_splits"]
