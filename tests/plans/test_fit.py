"""`fit` makes room with the fewest moves, or says what is in the way."""

import pytest
from msgspec.structs import replace

from numaledger import Refused, Term, Unsafe
from numaledger.policies import Relocation, rebalance, resize
from numaledger.policies.plans import fit, search
from numaledger.store.shapes import grid
from tests.builders import request
from tests.plans.scenes import admits, applied, moves_of
from tests.policies.boards import GIB, answer, empty, holding, placed

DB = request("db", 4, numa="single")
WEB = (Term({"app": "web"}),)


def fragmented(a=None, b=None, c=None):
    """Each node has 2 CPUs free. `a` has 4 on node 0; `b` has 4 and `c` has 2 on node 1."""
    state = empty()
    for name, cpus, fields in [("a", "1-2,9-10", a), ("b", "4-5,12-13", b), ("c", "6,14", c)]:
        state = holding(state, name, cpus, **{"numa": "single", **(fields or {})})
    return state


def test_a_refusal_for_fragmentation_offers_the_move_that_fit_then_plans():
    state = fragmented()
    assert answer(state, DB).reason.endswith(
        "2 CPUs free on node 0 and 2 on node 1. "
        "Moving shop/c to node 0 would make room: numaledger rebalance fit shop/db"
    )
    plan = fit(state, DB)
    assert plan.summary == "Moving shop/c to node 0 makes room for shop/db."
    assert (moves_of(plan), plan.exhaustive) == ({"c": "3,11"}, True)
    assert (plan.before.largest_free, plan.after.largest_free) == (2, 4)
    assert admits(applied(state, plan), DB)


@pytest.mark.parametrize("c", [{"movable": False}, {"anti_affinity": WEB}])
def test_a_refusal_offers_no_move_that_the_store_would_reject(c):
    state = fragmented(a={"labels": {"app": "web"}}, c=c)
    assert answer(state, DB).reason.endswith("that make room: numaledger rebalance fit shop/db")


def test_a_manual_move_that_does_not_fit_is_not_pointed_to_fit():
    with pytest.raises(Refused, match=r"2 CPUs free on node 0 and 6 on node 1$"):
        rebalance(fragmented(), [Relocation("b", numa_node=0)], "a test")


def test_a_pod_that_fits_or_runs_needs_no_move():
    assert fit(empty(), DB).summary == "shop/db fits as things are."
    assert fit(placed(empty(), DB), DB).summary == "shop/db is running already."


def test_one_large_move_beats_two_small_ones_and_then_the_fewest_cpus_win():
    state = empty(grid(sockets=2, cores_per_l3=8, threads=1), "0")
    state = holding(holding(state, "fixed", "1-3", movable=False), "one", "8")
    state = holding(holding(holding(state, "other", "9"), "three", "10-12"), "two", "13-14")
    assert moves_of(fit(state, request("db", 3, numa={1: 3}))) == {"two": "4-5"}
    assert moves_of(fit(state, request("db", 4, numa={1: 4}))) == {"three": "4-6"}


def test_two_pods_swap_when_neither_could_move_alone():
    state = holding(empty(), "four", "1-2,9-10", numa="single")
    state = holding(holding(state, "five", "4-6,12-13", numa="single"), "pin", "7", movable=False)
    plan = fit(state, request("db", 3, numa="single"))
    assert moves_of(plan) == {"five": "1-3,9-10", "four": "5-6,13-14"}
    with pytest.raises(Refused, match="no plan of at most 1 move makes room for shop/db"):
        fit(state, request("db", 3, numa="single"), max_moves=1)


def test_a_pod_is_split_only_if_it_allows_that_and_nothing_as_cheap_avoids_it():
    state = fragmented(b={"numa": "prefer"}, c={"movable": False})
    plan = fit(state, DB)
    assert applied(state, plan).allocations["b"].numa_nodes == (0, 1)
    assert any("split over 2 NUMA nodes" in warning for warning in plan.warnings)


def test_a_pod_that_asked_for_a_node_is_moved_with_a_warning():
    assert fit(fragmented(c={"numa": {1: 2}, "memory": GIB}), DB).warnings == [
        "shop/c: up to 1 GiB of pages migrate from node 1, which stalls it",
        "shop/c: it asked for node 1, and will be on node 0",
    ]


def test_a_plan_lists_every_container_that_it_touches_and_no_other():
    state = placed(fragmented(a={"movable": False}), request("web", 1, qos="shared"))
    assert fit(state, DB).touched == [
        "shop/c (dedicated) goes from CPUs 6,14 to 3,11",
        "shop/web (shared) goes from CPUs 0,3,7-8,11,15 to 0,6-8,14-15",
    ]


def test_memory_and_terms_are_made_room_for_too():
    state = holding(empty(), "web", "1", labels={"app": "web"}, memory=40 * GIB)
    for fields in ({"memory": 40 * GIB}, {"anti_affinity": WEB}):
        assert moves_of(fit(state, request("db", 2, numa={0: 2}, **fields))) == {"web": "4"}


@pytest.mark.parametrize(
    ("c", "blocker"),
    [
        (
            {"movable": False},
            "node 1 has 2 CPUs too few for shop/db, because of shop/c (movable: f",
        ),
        ({"anti_affinity": WEB}, "node 1 has 2 CPUs too few for shop/db, because of shop/b and sh"),
    ],
)
def test_with_no_plan_the_blockers_are_named(c, blocker):
    with pytest.raises(Refused) as refused:
        fit(fragmented(a={"labels": {"app": "web"}, "movable": False}, c=c), DB, max_moves=3)
    assert blocker in str(refused.value)
    assert (refused.value.code, refused.value.numbers["exhaustive"]) == ("no_plan", True)


def test_moves_make_no_cpus():
    with pytest.raises(Refused, match="no moves would help: shop/db needs 5 CPUs, but"):
        fit(fragmented(), request("db", 5))


def test_a_search_that_runs_out_of_steps_says_so(monkeypatch):
    monkeypatch.setattr(search, "MOST_STEPS", 5)
    with pytest.raises(Refused, match="The search was cut short") as refused:
        fit(fragmented(), DB)
    assert not refused.value.numbers["exhaustive"]


def test_a_node_that_only_records_has_no_plans():
    state = fragmented()
    with pytest.raises(Unsafe, match="only records"):
        fit(state.after(replace(state.config, mode="record")), DB)


def refused_growth(state):
    (refusal,) = resize(state, "a", 6)
    assert refusal.reason.endswith("numaledger rebalance fit shop/a")
    return refusal.request


def test_a_refused_resize_gets_room_where_the_pod_is_or_else_on_another_node():
    start = holding(empty(), "a", "1-2,9-10", numa="single")
    crowded = holding(holding(start, "x", "3,11"), "b", "4-6,12-14")
    pinned = holding(start, "x", "3,11", movable=False)
    for state, moves in [(crowded, {"x": "7,15"}), (pinned, {"a": "4-5,12-13"})]:
        plan = fit(state, refused_growth(state))
        assert moves_of(plan) == moves
        assert resize(applied(state, plan), "a", 6)[-1].kind == "resize"


def test_a_resize_that_no_plan_helps_names_the_pods_in_the_way_and_the_manual_move():
    state = holding(holding(empty(), "a", "1-2,9-10", numa="single"), "b", "4-6,12-14")
    state = holding(state, "x", "3,11", movable=False)
    with pytest.raises(Refused, match=r"because of shop/x \(movable: false\); .*rebalance move"):
        fit(state, refused_growth(state))


def test_a_refusal_for_whole_cores_points_to_fit_if_moves_could_cure_it():
    state = holding(empty(), "full", "4-7,12-15", movable=False)
    for cpu in "123":
        state = holding(state, cpu, cpu)
    whole = request("db", 2, cores="whole")
    assert answer(state, whole).reason.endswith("numaledger rebalance fit shop/db")
    assert admits(applied(state, fit(state, whole)), whole)
    assert "rebalance" not in answer(state, request("db", 3, cores="whole")).reason
