"""Required affinity and anti-affinity hold in both directions, for allocations and moves."""

import pytest

from numaledger import Allocate, CpuSet, Expression, Ledger, Move, Release, Resize, Term
from numaledger.store.shapes import grid
from tests.builders import request
from tests.store.steps import give, pooled, rejected

DB = {"app": "db"}
ABOUT_DB = (Term(DB),)


def test_a_pod_keeps_away_from_those_it_avoids(ledger):
    ledger.append(give("db", "1", labels=DB))
    message = rejected(ledger, "anti_affinity", give("a", "2", anti_affinity=ABOUT_DB))
    assert "shop/a wants to be apart from shop/db (app=db)" in message
    rejected(ledger, "anti_affinity", give("a", "2,4", anti_affinity=ABOUT_DB))
    ledger.append(give("a", "4", anti_affinity=ABOUT_DB))


def test_a_pod_keeps_away_from_those_that_avoid_it(ledger):
    ledger.append(give("a", "1", anti_affinity=ABOUT_DB))
    rejected(ledger, "anti_affinity", give("db", "2", labels=DB))
    rejected(ledger, "anti_affinity", pooled("db", nodes=[0], labels=DB))
    ledger.append(give("db", "4", labels=DB))


def test_neither_of_two_pods_kept_apart_may_join_the_other_but_they_may_swap(ledger):
    ledger.append(give("a", "1", anti_affinity=ABOUT_DB), give("db", "4", labels=DB))
    rejected(ledger, "anti_affinity", Move("a", CpuSet("5")))
    rejected(ledger, "anti_affinity", Move("db", CpuSet("2")))
    rejected(ledger, "anti_affinity", Resize(request("db", 2, labels=DB), CpuSet("2,4")))
    assert not ledger.append(Move("a", CpuSet("4")), Move("db", CpuSet("1"))).state.degraded


def test_a_pod_goes_where_its_partner_is(ledger):
    rejected(ledger, "affinity", give("a", "1", affinity=ABOUT_DB))
    ledger.append(give("db", "4", labels=DB))
    rejected(ledger, "affinity", give("a", "1", affinity=ABOUT_DB))
    ledger.append(give("a", "5", affinity=ABOUT_DB))


def test_neither_partner_may_leave_the_other_but_they_may_go_together(ledger):
    ledger.append(give("db", "4", labels=DB), give("a", "5", affinity=ABOUT_DB))
    rejected(ledger, "affinity", Move("a", CpuSet("1")))
    rejected(ledger, "affinity", Move("db", CpuSet("1")))
    rejected(ledger, "affinity", Resize(request("db", 1), CpuSet("4")))
    ledger.append(Move("db", CpuSet("1")), Move("a", CpuSet("2")))


def test_a_partner_may_finish_and_the_pod_left_behind_stops_nothing(ledger):
    ledger.append(give("db", "4", labels=DB), give("a", "5", affinity=ABOUT_DB), give("b", "1"))
    assert not ledger.append(Release("db")).state.degraded
    ledger.append(Move("b", CpuSet("2")), Move("a", CpuSet("6")))


def test_the_first_of_a_group_starts_anywhere_and_the_rest_follow(ledger):
    ledger.append(give("one", "4", labels=DB, affinity=ABOUT_DB))
    rejected(ledger, "affinity", give("two", "1", labels=DB, affinity=ABOUT_DB))


def test_preferences_stop_nothing(ledger):
    wish = (Term(DB, required=False),)
    ledger.append(give("db", "1", labels=DB))
    ledger.append(give("a", "2", anti_affinity=wish), give("b", "4", affinity=wish))


def test_a_pod_that_floats_over_a_pool_is_on_every_node(ledger):
    ledger.append(pooled("db", labels=DB), give("b", "4", affinity=ABOUT_DB))
    rejected(ledger, "anti_affinity", give("a", "1", anti_affinity=ABOUT_DB))
    ledger.append(Move("db", numa_nodes=(1,)), give("a", "1", anti_affinity=ABOUT_DB))
    rejected(ledger, "anti_affinity", pooled("db2", labels=DB))
    rejected(ledger, "anti_affinity", Move("db", numa_nodes=(0,)))


def test_a_socket_term_spans_the_sockets_nodes(tmp_path):
    apart = (Term(DB, zone="socket"),)
    with Ledger.create(tmp_path / "node.db", grid(sockets=2, nodes_per_socket=2)) as ledger:
        ledger.append(give("db", "0", labels=DB))
        rejected(ledger, "anti_affinity", give("a", "4", anti_affinity=apart))
        ledger.append(give("a", "8", anti_affinity=apart))
        rejected(ledger, "anti_affinity", Move("db", CpuSet("12")))


def test_a_node_taken_whole_admits_nobody_else(ledger):
    whole = Allocate(request("whole", 2, numa="exclusive"), CpuSet("4-6"))
    ledger.append(pooled("web", nodes=[1]))
    rejected(ledger, "exclusive", whole)
    ledger.append(Release("web"), whole)
    rejected(ledger, "exclusive", give("a", "7"))


@pytest.mark.parametrize(
    ("term", "selects"),
    [
        (Term(DB), False),
        (Term(DB, namespaces=("data",)), True),
        (Term(DB, namespaces=("*",)), True),
        (Term({**DB, "tier": "1"}, namespaces=("*",)), False),
        *[
            (Term(match_expressions=(Expression(*condition),), namespaces=("*",)), selects)
            for condition, selects in [
                (("app", "In", ("db", "web")), True),
                (("app", "NotIn", ("db",)), False),
                (("tier", "In", ("1",)), False),
                (("tier", "NotIn", ("1",)), True),
                (("app", "Exists"), True),
                (("app", "DoesNotExist"), False),
            ]
        ],
    ],
    ids=str,
)
def test_terms_select_as_in_kubernetes(term, selects):
    assert term.selects(request("db", namespace="data", labels=DB).pod, request("a").pod) is selects
