"""An operator's moves take effect together, or not at all."""

import pytest

from numaledger import CpuSet, Invalid, NotFound, Refused, Term, Unsafe
from numaledger.policies import Relocation, place, rebalance
from tests.builders import request
from tests.policies.boards import GIB, cpus_of, decided, empty, holding, placed


def moved(state, **targets):
    moves = [
        Relocation(pod, numa_node=to) if isinstance(to, int) else Relocation(pod, CpuSet(to))
        for pod, to in targets.items()
    ]
    return decided(state, rebalance, moves, "maintenance")


def test_one_move_makes_room_for_a_refused_pod(ledger):
    for name, cpus, node in [("a", 4, 0), ("b", 4, 1), ("c", 2, 1)]:
        ledger.decide(place, request(name, cpus, numa={node: cpus}))
    (move,) = ledger.decide(rebalance, [Relocation("shop/c", numa_node=0)], "make room").events
    assert (str(move.previous), str(move.cpus), move.reason) == ("6,14", "3,11", "make room")
    assert move.unmet == ("not split as 2 on node 1",)
    ledger.decide(place, request("d", 4, numa="single"))
    assert cpus_of(ledger.state, "d") == "6-7,14-15"


@pytest.mark.parametrize("targets", [{"a": "4-6,12-14", "b": "1-3,9-11"}, {"a": 1, "b": 0}])
def test_pods_swap_cpus_and_memory_though_neither_fits_beside_the_other(targets):
    state = placed(empty(), request("a", 6, memory=60 * GIB), request("b", 6, memory=50 * GIB))
    state = moved(state, **targets)
    assert (cpus_of(state, "a"), cpus_of(state, "b")) == ("4-6,12-14", "1-3,9-11")
    assert [state.allocations[pod].memory for pod in "ab"] == [{1: 60 * GIB}, {0: 50 * GIB}]


def test_a_pod_sent_to_a_node_leaves_the_cpus_named_for_another():
    state = moved(placed(empty(), request("a", 4), request("b")), a=1, b="4,12")
    assert (cpus_of(state, "a"), cpus_of(state, "b")) == ("5-6,13-14", "4,12")


def test_a_shared_pod_moves_to_a_nodes_part_of_the_pool():
    assert (
        cpus_of(moved(placed(empty(), request("web", qos="shared")), web=1), "web") == "4-7,12-15"
    )


def test_an_exclusive_pod_takes_the_whole_of_its_new_node():
    assert cpus_of(moved(placed(empty(), request("a", numa="exclusive")), a=1), "a") == "4-7,12-15"


def test_a_move_that_changes_nothing_is_left_out():
    state = placed(empty(), request("a"), request("b"))
    moves = [Relocation("a", CpuSet("1,9")), Relocation("b", numa_node=0)]
    assert rebalance(state, moves, "again") == []


@pytest.mark.parametrize(
    ("fields", "to", "error", "code"),
    [
        ({}, "4,12", Unsafe, "owned"),
        ({}, "0,8", Unsafe, "reserved"),
        ({}, "5", Unsafe, "size"),
        ({}, "", Unsafe, "size"),
        ({}, "5,99", Unsafe, "offline"),
        ({"movable": False}, 0, Unsafe, "immovable"),
        ({"anti_affinity": (Term({"app": "db"}),)}, 1, Unsafe, "anti_affinity"),
        ({"memory": 8 * GIB}, 1, Refused, "insufficient_memory"),
        ({"memory": 8 * GIB, "qos": "shared"}, 1, Refused, "insufficient_memory"),
        ({"memory": 8 * GIB}, "5,13", Unsafe, "memory"),
        ({"numa": "single"}, "3,5", Refused, "shape"),
        ({"numa": "restricted"}, "3,5", Refused, "shape"),
        ({"numa": "exclusive"}, "1,9", Refused, "shape"),
        ({"cores": "whole"}, "5-6", Refused, "shape"),
        ({"cores": "spread"}, "5,13", Refused, "shape"),
        ({"cpus": 6}, 1, Refused, "fragmented"),
    ],
)
def test_a_move_that_would_break_a_promise_is_turned_down(fields, to, error, code):
    state = holding(empty(), "db", "4,7,12", labels={"app": "db"}, memory=60 * GIB)
    state = placed(state, request("a", **fields))
    with pytest.raises(error) as raised:
        moved(state, a=to)
    assert raised.value.code == code


def test_partners_move_together_or_not_at_all():
    db = request("db", labels={"app": "db"})
    state = placed(empty(), db, request("cache", affinity=(Term({"app": "db"}),)))
    for alone in ("db", "cache"):
        with pytest.raises(Unsafe, match="shop/cache wants to be near"):
            moved(state, **{alone: 1})
    together = moved(state, cache=1, db=1).allocations.values()
    assert [(held.numa_nodes, held.unmet) for held in together] == [((1,), ())] * 2


@pytest.mark.parametrize(
    ("moves", "reason", "error", "words"),
    [
        ([Relocation("a", numa_node=1)], " ", Invalid, "needs a reason"),
        ([Relocation("a")], "why", Invalid, "either cpus or a numa_node"),
        ([Relocation("a", CpuSet("4,12"), 1)], "why", Invalid, "either cpus or a numa_node"),
        ([Relocation("a", numa_node=1), Relocation("shop/a", numa_node=0)], "why", Invalid, "two"),
        ([Relocation("a", numa_node=5)], "why", Invalid, "no NUMA node 5"),
        ([Relocation("web", CpuSet("4"))], "why", Invalid, "owns no CPUs"),
        ([Relocation("nobody", numa_node=1)], "why", NotFound, "nobody"),
    ],
)
def test_a_malformed_rebalance_says_what_is_wrong(moves, reason, error, words):
    with pytest.raises(error, match=words):
        rebalance(placed(empty(), request("a"), request("web", qos="shared")), moves, reason)
