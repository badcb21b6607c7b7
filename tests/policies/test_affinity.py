"""Pods are placed near or apart as their terms say, by NUMA node or by socket."""

import pytest
from msgspec.structs import replace

from numaledger import CpuSet, Expression, Refuse, Term
from numaledger.store.shapes import grid
from tests.builders import request
from tests.policies.boards import answer, empty, holding, placed, small

# Sockets of nodes 0-1 and 2-3. Node n has CPUs 4n to 4n+3, and their siblings from 16 up.
FOUR_NODES = grid(sockets=2, nodes_per_socket=2)


def app(name, **fields):
    return Term({"app": name}, **fields)


@pytest.fixture
def neighbours():
    """Katalyst's example: a parameter server on node 0, a cache on 2, and node 3 taken whole."""
    state = empty(FOUR_NODES, "0,16")
    shy = (app("worker", zone="socket"),)
    state = holding(state, "a", "1,17", labels={"app": "ps"}, anti_affinity=shy)
    state = holding(state, "b", "8,24", labels={"app": "cache", "tier": "x"})
    return holding(state, "c", "12-15,28-31", numa="exclusive")


@pytest.mark.parametrize(
    ("fields", "allowed"),
    [
        ({"labels": {"app": "worker"}}, {2}),
        ({"affinity": (app("ps"),)}, {0}),
        ({"affinity": (app("ps", zone="socket"),)}, {0, 1}),
        ({"anti_affinity": (Term({"app": "cache", "tier": "y"}),)}, {0, 1, 2}),
        ({"affinity": (app("ps"), app("cache"))}, set()),
        ({"labels": {"app": "db"}, "affinity": (app("db"),)}, {0, 1, 2}),
        ({"anti_affinity": (Term(match_expressions=(Expression("tier", "Exists"),)),)}, {0, 1}),
        ({"namespace": "other", "labels": {"app": "worker"}}, {0, 1, 2}),
        ({"namespace": "other", "affinity": (app("ps"),)}, set()),
        ({"namespace": "other", "affinity": (app("ps", namespaces=("shop",)),)}, {0}),
    ],
)
@pytest.mark.parametrize("qos", ["dedicated", "shared"])
def test_terms_follow_kubernetes_rules(neighbours, fields, allowed, qos):
    def nodes(numa):
        event = answer(neighbours, request("new", qos=qos, numa=numa, **fields))
        return set() if isinstance(event, Refuse) else set(event.numa_nodes)

    assert set().union(*(nodes({node: 2}) for node in range(4))) == allowed
    assert nodes("single") <= allowed
    assert bool(nodes("single")) == bool(allowed)


def test_an_exclusive_pod_is_held_to_its_neighbours_terms(neighbours):
    assert answer(neighbours, request("new", numa="exclusive")).numa_nodes == (1,)
    worker = request("new", numa="exclusive", labels={"app": "worker"})
    assert isinstance(answer(neighbours, worker), Refuse)


def test_a_group_starts_anywhere_and_then_stays_together():
    def member(name, cpus):
        return request(name, cpus, labels={"app": "db"}, affinity=(app("db"),))

    state = placed(empty(), member("first", 7), member("second", 1))
    assert state.allocations["second"].numa_nodes == (1,)
    assert answer(state, member("third", 1)).code == "affinity"


def test_a_preferred_term_outranks_a_snug_fit_and_the_event_says_so():
    state = placed(empty(), request("db", labels={"app": "db"}))
    event = answer(state, request("web", anti_affinity=(app("db", required=False),)))
    assert (event.numa_nodes, event.unmet) == ((1,), ())
    assert event.ruled_out == {0: "shop/web wants to be apart from shop/db (app=db)"}


def test_a_neighbours_preference_counts_too():
    state = holding(empty(), "db", "4", affinity=(app("cache", required=False),))
    assert answer(state, request("cache", labels={"app": "cache"})).numa_nodes == (1,)


def test_a_preferred_term_gives_way_before_a_pod_is_split_or_refused():
    state = holding(empty(), "db", "4", labels={"app": "db"})
    event = answer(state, request("web", 7, anti_affinity=(app("db", required=False),)))
    assert event.numa_nodes == (1,)
    assert event.unmet == ("shop/web wants to be apart from shop/db (app=db)",)


WEB = request("web", qos="shared", labels={"app": "web"})


def test_a_floating_pod_is_bound_away_from_a_pod_that_requires_it_in_either_order():
    db = request("db", anti_affinity=(app("web"),))
    for state in placed(empty(), WEB, db), placed(empty(), db, WEB):
        assert (state.cpus_of("db"), state.cpus_of("web")) == (CpuSet("1,9"), CpuSet("4-7,12-15"))


def test_a_pod_is_refused_if_the_floating_pod_that_it_must_avoid_cannot_be_bound_elsewhere():
    db = request("db", anti_affinity=(app("web"),))
    for state in placed(small(), WEB), placed(empty(), replace(WEB, movable=False)):
        assert answer(state, db).code == "anti_affinity"


def test_a_floating_pod_is_near_every_pod_and_one_that_would_rather_avoid_it_is_told():
    state = placed(empty(), WEB, request("cache", affinity=(app("web"),)))
    (unmet,) = answer(state, request("db", anti_affinity=(app("web", required=False),))).unmet
    assert unmet.endswith("apart from shop/web (app=web), which is on every node")


def test_the_first_pod_of_a_group_must_itself_match_all_that_it_requires():
    state = placed(empty(), request("x", labels={"tier": "x"}))
    db = request("db", labels={"app": "db"}, affinity=(app("db"), Term({"tier": "x"})))
    assert answer(state, db).code == "affinity"


def test_bound_reclaimed_pods_and_exclusive_pods_share_a_node_in_either_order():
    job, big = request("job", qos="reclaimed", numa={1: 2}), request("big", 8, numa="exclusive")
    for state in placed(empty(), job, big), placed(empty(), big, job):
        assert [held.numa_nodes for held in state.allocations.values()] == [(1,), (1,)]


def test_a_very_long_term_still_fits_in_an_event():
    labels = {f"label-{n}": "x" * 60 for n in range(100)}
    state = placed(empty(), request("db", labels=labels))
    assert answer(state, request("web", anti_affinity=(Term(labels),))).numa_nodes == (1,)
