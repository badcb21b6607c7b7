"""What a plan warns of, what it does for pods on pools, and how `max_moves` bounds it."""

import pytest

from numaledger import Allocate, CpuSet, Refused, Release, Term
from numaledger.policies import Relocation, rebalance
from numaledger.policies.moves import memory_warning
from numaledger.policies.plans import consolidate, evacuate, isolate, undo
from numaledger.store.shapes import grid
from tests.builders import request
from tests.plans.scenes import applied, commit_of, moves_of
from tests.policies.boards import GIB, empty, holding, placed


def warning(state, move):
    return memory_warning(state.preview(rebalance(state, [move], "a test"))[0][-1])


def test_a_pod_that_gains_a_node_is_warned_about_its_memory():
    wider = Relocation("a", CpuSet("1,4-5,12"))
    bound, unbound = (holding(empty(), "a", "1-2,9-10", memory=m) for m in (8 * GIB, None))
    assert "now bound as 4 GiB on node 0 and 4 GiB on node 1" in warning(bound, wider)
    assert warning(unbound, wider).endswith("pages on node 0 are remote from its CPUs on node 1")
    assert warning(bound, Relocation("a", CpuSet("1,3,9,11"))) is None
    full = holding(bound, "b", "4-6,12-14", movable=False)
    assert "now bound as" in evacuate(full, CpuSet("1-2,9")).warnings[0]


def test_a_floating_pod_that_is_bound_is_warned_about_its_memory():
    state = placed(empty(), request("web", 1, qos="shared"))
    assert warning(state, Relocation("web", numa_node=1)).endswith("outside node 1 stay remote")


def test_evacuating_a_node_moves_or_names_the_pool_pods_bound_to_it():
    web, fixed = (
        request(name, 1, qos="shared", numa={0: 1}, movable=name == "web")
        for name in ("web", "fixed")
    )
    state = placed(empty(), web, fixed)
    plan = evacuate(state, numa_node=0)
    assert (moves_of(plan), str(plan.cordoned)) == ({"web": "(1,)"}, "0-3,8-11")
    assert plan.blockers == ["shop/fixed must not be moved (movable: false)"]
    assert not evacuate(state, CpuSet("1,9")).moves


@pytest.mark.parametrize("fields", [{"numa": "single"}, {"numa": "spread", "memory": GIB}])
def test_a_new_pool_pod_avoids_an_evacuated_node_while_another_will_do(fields):
    state = holding(holding(empty(), "b", "2,10", movable=False), "c", "4-6,12-14")
    state = applied(state, evacuate(state, numa_node=0))
    for board in (state, state.after(Release("b"))):
        after = placed(board, request("web", 1, qos="shared", **fields))
        assert after.allocations["web"].numa_nodes == (1,)
    after = placed(state, request("big", 4, qos="shared", numa="single"))
    assert after.allocations["big"].numa_nodes == (0,)


def test_a_plan_that_starts_below_a_pool_floor_warns_that_it_cannot_be_undone():
    state = holding(holding(empty(), "a", "1,4-6,12-14"), "z", "7")
    assert evacuate(state, CpuSet("7,15")).undoable
    plan = evacuate(placed(state, request("s", 4, qos="shared", numa={1: 4})), CpuSet("7,15"))
    assert not plan.undoable
    assert plan.warnings[-1].startswith("This cannot be undone: that would leave the shared pool")


def test_max_moves_bounds_every_goal():
    state = holding(holding(empty(), "a", "1,4"), "b", "2,5")
    for plan in (consolidate(state, max_moves=1), evacuate(state, numa_node=0, max_moves=1)):
        assert len(plan.moves) == len(plan.blockers) == 1
    assert plan.blockers[0].endswith("cannot be moved within max_moves (1)")
    assert isolate(state, "a", max_moves=0).summary.startswith("With no move")
    with pytest.raises(Refused, match="no plan of at most 0 moves gives shop/a"):
        isolate(holding(state, "c", "9"), "a", max_moves=0)
    clash = state.after(Allocate(request("c", 1), CpuSet("1"), fact=True))
    with pytest.raises(Refused, match="no plan of at most 0 moves repairs"):
        evacuate(clash, max_moves=0)
    events, after = commit_of(state, consolidate(state))
    with pytest.raises(Refused, match="it takes 2 moves, and max_moves is 1"):
        undo(after, events, state, max_moves=1)


@pytest.mark.parametrize(("zone", "degraded"), [("numa", set()), ("socket", {"db", "web"})])
def test_a_socket_term_degrades_both_pods_though_they_share_no_node(zone, degraded):
    state = holding(empty(grid(nodes_per_socket=2), ""), "web", "1", labels={"app": "web"})
    db = request("db", 1, anti_affinity=(Term({"app": "web"}, zone=zone),))
    assert state.after(Allocate(db, CpuSet("5"), fact=True)).degraded.keys() == degraded
