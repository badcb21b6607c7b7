"""A refusal names its true cause, with the numbers and a way out."""

import pytest

from numaledger import CpuSet, Refused, Term
from numaledger.policies import place
from numaledger.store.shapes import grid
from tests.builders import request
from tests.policies.boards import GIB, answer, empty, holding, placed, small

DB = (Term({"app": "db"}),)


@pytest.fixture
def fragmented(ledger):
    for name, cpus, node in [("a", 4, 0), ("b", 4, 1), ("c", 2, 1)]:
        ledger.decide(place, request(name, cpus, numa={node: cpus}))
    return ledger


def test_a_refused_pod_leaves_nothing_behind(fragmented):
    free = fragmented.state.free
    with pytest.raises(Refused, match="2 CPUs free on node 0 and 2 on node 1"):
        fragmented.decide(place, request("db", cpus=4, numa="single"))
    assert fragmented.state.free == free


def test_retries_of_a_refusal_are_recorded_once_with_its_numbers(fragmented):
    for _ in range(5):
        with pytest.raises(Refused):
            fragmented.decide(place, request("db", cpus=4, numa="single"))
    (event,) = fragmented.events(kind="refuse")
    assert (event.code, event.numbers) == ("fragmented", {"needed": 4, "free": {"0": 2, "1": 2}})


def test_a_lack_of_whole_cores_names_who_holds_the_siblings():
    state = holding(holding(holding(small(), "a", "1"), "b", "2"), "c", "3")
    event = answer(state, request("d", cores="whole"))
    assert (event.code, event.reason) == (
        "cores",
        "shop/d needs 2 CPUs in whole cores, but there are 3 threads free and no whole core; "
        "the siblings are held by shop/a (1), shop/b (2) and shop/c (3). "
        "Move or release a pod, or use cores: pack. "
        "To plan moves that make room: numaledger rebalance fit shop/d",
    )


@pytest.fixture
def busy():
    """Node 0 has 4 CPUs and 3.75 GiB free, beside the database. Node 1 has 6 CPUs."""
    state = holding(empty(), "db", "1,9", labels={"app": "db"}, memory=60 * GIB)
    return holding(state, "cache", "4,12")


@pytest.mark.parametrize(
    ("cpus", "fields", "code", "words"),
    [
        (11, {}, "insufficient_cpus", "11 CPUs, but the machine has 4 CPUs free on node 0 and 6"),
        (1, {"isolated": True}, "insufficient_cpus", "boot it with isolcpus"),
        (7, {"numa": "single"}, "fragmented", "7 CPUs on one NUMA node, but"),
        (7, {"numa": "restricted"}, "fragmented", "7 CPUs on one NUMA node, but"),
        (5, {"numa": {0: 5}}, "fragmented", "5 CPUs on node 0, but"),
        (6, {"numa": {0: 5, 1: 1}}, "fragmented", "6 CPUs (5 on node 0 and 1 on node 1), but"),
        (
            2,
            {"numa": {7: 2}},
            "unknown_node",
            "node 7, but this machine has CPUs only on nodes 0-1",
        ),
        (2, {"numa": {7: 2}, "qos": "shared"}, "unknown_node", "asks for node 7"),
        (3, {"cores": "whole"}, "cores", "Ask for a multiple of 2"),
        (
            6,
            {"cores": "spread"},
            "cores",
            "cores with a free thread are 2 on node 0 and 3 on node 1",
        ),
        (2, {"memory": 70 * GIB}, "insufficient_memory", "3.75 GiB on node 0 (with 4 CPUs)"),
        (
            2,
            {"memory": 70 * GIB, "qos": "shared"},
            "insufficient_memory",
            "63.75 GiB on node 1 and",
        ),
        (5, {"affinity": DB}, "affinity", "cannot go on node 1 (shop/new wants to be near a pod"),
        (7, {"anti_affinity": DB}, "anti_affinity", "cannot go on node 0 (shop/new wants to be"),
        (2, {"numa": "exclusive"}, "exclusive", "shop/cache is there"),
        (2, {"affinity": DB, "memory": 8 * GIB}, "affinity", "does not fit elsewhere"),
        (5, {"affinity": DB, "memory": 70 * GIB}, "insufficient_memory", "with 70 GiB of memory"),
        (7, {"affinity": DB, "memory": 70 * GIB, "numa": "single"}, "fragmented", "one NUMA node"),
    ],
)
def test_a_refusal_blames_the_demand_that_is_in_the_way(busy, cpus, fields, code, words):
    event = answer(busy, request("new", cpus, **fields))
    assert event.code == code
    assert words in event.reason


def test_the_shared_pool_keeps_what_its_pods_requested():
    event = answer(placed(small(), request("web", 4.5, qos="shared")), request("db", 4))
    assert (event.code, event.numbers["spare"]) == ("shared_pool", 3)
    assert "the shared pool can spare 3: it keeps what shared pods requested" in event.reason


def test_the_node_that_bound_shared_pods_need_is_named():
    state = placed(empty(), request("web", 5, qos="shared", numa={1: 5}))
    reason = answer(state, request("db", 7, numa="single", cores="isolate")).reason
    assert "8 in all, but the shared pool can spare 3 on node 1: shared pods bound there" in reason


def test_the_shared_pool_is_never_emptied():
    assert answer(empty(reserved=""), request("db", 16)).code == "shared_pool"


def test_a_cordon_is_named_where_it_is_in_the_way():
    event = answer(empty(cordoned=CpuSet("4-7,12-15")), request("db", 8))
    assert event.reason.endswith("or lift the cordon on CPUs 4-7,12-15")


def test_of_many_nodes_the_roomiest_are_named():
    state = empty(grid(sockets=8, nodes_per_socket=8), range(1, 250))
    reason = answer(state, request("db", 9, numa="single")).reason
    assert "8 on node 63 and no more than that on 56 other nodes" in reason
