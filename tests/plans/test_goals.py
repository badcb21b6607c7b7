"""What `consolidate`, `isolate`, `evacuate` and `undo` do."""

import pytest
from msgspec.structs import replace

from benchmarks.placement import plans as benchmark
from numaledger import CpuSet, Invalid, Move, Refused, Release, Term
from numaledger.policies import Relocation, rebalance
from numaledger.policies.plans import consolidate, evacuate, isolate, search, undo
from numaledger.store.shapes import SHAPES
from tests.builders import D16, request
from tests.machines import without
from tests.plans.scenes import admits, applied, assignment, commit_of, moves_of
from tests.policies.boards import GIB, cpus_of, empty, holding, placed, small


def test_split_pods_are_each_brought_onto_one_node_unless_they_asked_to_be_split():
    state = holding(holding(empty(), "a", "1,4"), "b", "2,5,13")
    state = holding(state, "wide", "3,7", numa="spread")
    plan = consolidate(state)
    assert plan.summary == "Moving 2 pods (5 CPUs) brings shop/a and shop/b together."
    assert (plan.before.numa_splits, plan.after.numa_splits) == (3, 1)
    assert [*moves_of(consolidate(state, "wide"))] == ["wide"]
    assert not consolidate(applied(state, plan)).moves


def test_a_pod_on_one_node_is_brought_into_one_l3_group_and_splits_no_other():
    state = empty(SHAPES["2s-32"](), "0,16,8-15,24-31")
    state = holding(holding(state, "db", "1-2,4,17-18,20"), "web", "3,19")
    state = holding(state, "fixed", "5-6,21-22", movable=False)
    assert moves_of(consolidate(state, "db")) == {"db": "1-3,17-19", "web": "4,20"}


def test_a_split_pod_that_must_not_move_is_named():
    state = holding(holding(empty(), "a", "1,4", movable=False), "b", "2,5")
    assert consolidate(state).blockers == [
        "shop/a must not be moved from CPUs 1,4 (movable: false)"
    ]
    with pytest.raises(Refused, match="no plan brings shop/a together: shop/a must not be moved"):
        consolidate(state, "a")


def test_isolating_moves_the_smaller_neighbour_and_keeps_the_siblings_clear():
    state = holding(holding(small(), "checkout", "1-2,5"), "noisy", "6")
    plan = isolate(state, "checkout")
    after = applied(state, plan)
    assert moves_of(plan) == {"checkout": "1-2,5", "noisy": "3"}
    assert (str(after.withheld), str(after.free), str(after.shared)) == ("6", "7", "0,4,7")
    assert (plan.before.sharing_cores, plan.after.sharing_cores) == (2, 0)
    assert not isolate(after, "checkout").moves


@pytest.mark.parametrize(
    ("state", "cpus"),
    [
        (holding(holding(holding(empty(), "db", "1-2"), "x", "9"), "y", "10"), "3,11"),
        (holding(holding(small(), "db", "1"), "fixed", "5", movable=False), "2"),
        (holding(empty(reserved="0"), "db", "8"), "1"),
        (holding(holding(empty(), "db", "1-2", cores="spread"), "x", "9", movable=False), "2-3"),
    ],
)
def test_the_pod_itself_moves_if_that_is_less_or_the_only_way(state, cpus):
    assert moves_of(isolate(state, "db")) == {"db": cpus}


def test_a_pod_that_cannot_be_isolated_is_told_why():
    state = holding(holding(small(), "db", "1", movable=False), "x", "5", movable=False)
    with pytest.raises(Refused, match="shop/x is on its cores, and must not be moved"):
        isolate(state, "db")
    with pytest.raises(Invalid, match="only a dedicated pod"):
        isolate(placed(state, request("web", 1, qos="shared")), "web")


def test_evacuating_a_node_moves_what_may_move_names_the_rest_and_keeps_new_pods_away():
    state = holding(holding(empty(), "a", "1,9", memory=8 * GIB), "b", "2,10", movable=False)
    plan = evacuate(state, numa_node=0)
    assert (moves_of(plan), str(plan.cordoned)) == ({"a": "4,12"}, "0-1,3,8-9,11")
    assert plan.summary.endswith("; CPUs 2,10 cannot be emptied of shop/b.")
    assert plan.blockers == ["shop/b must not be moved from CPUs 2,10 (movable: false)"]
    assert plan.warnings == [
        "shop/a: up to 8 GiB of pages migrate from node 0, which stalls it",
        "Held CPUs cannot be cordoned, which leaves CPUs 2,10 open to new pods: "
        "evacuate again once shop/b has gone",
        "Cordoned CPUs stay in the shared pool, so its pods still run on CPUs 0-1,3,8-9,11",
    ]
    after = applied(state, plan)
    assert cpus_of(placed(after, request("new")), "new") == "5,13"
    assert not admits(after, request("new", numa={0: 2}))
    with pytest.raises(Refused, match=r"no more of CPUs 0-3,8-11 can be emptied: shop/b must not"):
        evacuate(after, numa_node=0)


def test_an_evacuated_pod_stays_on_its_node_and_keeps_the_cores_that_it_can():
    plan = evacuate(holding(empty(), "db", "4-5,12-13"), CpuSet("4,12"))
    assert moves_of(plan) == {"db": "5-6,13-14"}


def test_when_not_all_can_leave_the_one_with_room_does():
    state = holding(holding(empty(), "a", "1,9"), "b", "2,4")
    state = holding(state, "fixed", "5-7,13-15", movable=False)
    assert moves_of(evacuate(state, numa_node=0)) == {"b": "4,12"}


def test_a_shared_pod_with_no_cpu_left_is_repaired_by_moving_a_pod_that_may_move():
    state = placed(empty(), request("web", 1, qos="shared", numa={1: 1}, movable=False))
    state = holding(holding(state, "big", "4-6,12-14"), "small", "7")
    plan = evacuate(state.after(replace(state.config, topology=without(D16, [15]))))
    assert (moves_of(plan), plan.after.degraded) == ({"small": "1"}, 0)


def test_a_pod_takes_along_the_one_that_must_be_near_it():
    state = holding(empty(), "db", "1-3,9-10", labels={"app": "db"}, numa="single")
    state = holding(state, "cache", "11", affinity=(Term({"app": "db"}),))
    after = applied(state, evacuate(state, CpuSet("1")))
    assert [held.numa_nodes for held in after.allocations.values()] == [(1,), (1,)]


def test_a_pod_that_lost_a_cpu_is_repaired_even_if_it_asked_to_stay():
    state = holding(empty(), "db", "1,9", movable=False)
    plan = evacuate(state.after(replace(state.config, topology=without(D16, [9]))))
    assert (moves_of(plan), plan.before.degraded, plan.after.degraded) == ({"db": "2,10"}, 1, 0)
    assert plan.warnings[0] == "shop/db: it asked not to be moved, but it is degraded where it is"
    assert (evacuate(state).moves, evacuate(state).cordoned) == ([], None)


def test_an_evacuation_that_runs_out_of_steps_still_moves_what_it_can(monkeypatch):
    monkeypatch.setattr(search, "MOST_STEPS", 5)
    plan = evacuate(holding(holding(empty(), "a", "1,9"), "b", "2,10"), numa_node=0)
    assert (moves_of(plan), plan.exhaustive) == ({"a": "4,12", "b": "5,13"}, False)


@pytest.fixture
def evacuated():
    """The state before an evacuation of node 0, its events, and the state after."""
    state = holding(holding(empty(), "a", "1,9"), "b", "2,10")
    return state, *commit_of(state, evacuate(state, numa_node=0))


def test_undo_lifts_the_cordon_and_moves_back_but_keeps_later_cordons(evacuated):
    earlier, events, state = evacuated
    assert assignment(applied(state, undo(state, events, earlier))) == assignment(earlier)
    state = applied(state, evacuate(state, CpuSet("7"))).after(Release("b"))
    plan = undo(state, events, earlier)
    assert (moves_of(plan), str(plan.cordoned)) == ({"a": "1,9"}, "7")
    assert plan.warnings[-1] == "shop/b is no longer running, so it is not moved back"


def test_undo_names_all_that_has_since_got_in_the_way(evacuated):
    earlier, events, state = evacuated
    state = state.after(replace(state.config, cordoned=CpuSet()), Move("b", CpuSet("7,15")))
    with pytest.raises(Refused) as refused:
        undo(holding(state, "new", "1"), events, earlier)
    assert refused.value.numbers["blockers"] == [
        "shop/b has since been moved or resized, and is on CPUs 7,15",
        "shop/new now holds CPU 1, which shop/a had",
    ]


def test_undo_lets_a_shared_pod_float_again_and_then_has_nothing_to_do():
    earlier = placed(empty(), request("web", 1, qos="shared"))
    events, state = earlier.preview(rebalance(earlier, [Relocation("web", numa_node=1)], "a test"))
    state = applied(state, undo(state, events, earlier))
    assert assignment(state) == assignment(earlier)
    assert not undo(state, events, earlier).moves


def test_the_benchmarks_nodes_have_256_cpus_and_200_pods():
    sizes = {(len(s.topology.online), len(s.allocations)) for s in benchmark.nodes().values()}
    assert sizes == {(256, 200)}
