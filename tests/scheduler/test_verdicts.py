"""Which nodes are filtered, and how the others score."""

import gc
import weakref

import pytest

from numaledger.kube.claims import read_claim
from numaledger.kube.report_state import Settings
from numaledger.kube.scheduler.verdicts import BEST, DEGRADED, UNKNOWN
from numaledger.pods.translate import MAX_CONDITIONS, MAX_VALUES
from numaledger.store.errors import Invalid
from tests.scheduler.boards import Board, node_with
from tests.scheduler.pods import fussy, known, pod

FULL = node_with(pod("first", 6, numa={0: 6}), pod("second", 6, numa={1: 6}))
HALVED = node_with(pod("both", 6, numa={0: 2, 1: 4}))


@pytest.mark.parametrize(
    "document",
    [
        pod("best-effort"),
        pod("shared", 0.5),
        pod("only-guaranteed", 4),
        pod("malformed", 4, numa="sngle"),
        pod("critical", 4, numa="single", spec={"priority": 2_000_000_000}),
    ],
    ids=lambda document: document["metadata"]["name"],
)
def test_a_pod_that_the_agent_would_start_anyway_passes_a_full_node(document):
    assert Board(one=FULL).refusal(document) == ""


def test_a_whole_fit_beats_a_split_then_an_unknown_node_then_the_shared_pool():
    board = Board(empty=node_with(), halved=HALVED, full=FULL)
    whole, split, *rest = board.scores(pod("db", 6), "empty", "halved", "unknown", "full")
    assert BEST == whole > split > UNKNOWN
    assert rest == [UNKNOWN, DEGRADED]


def test_a_preferred_term_that_would_give_way_costs_a_point():
    near = [{"match_labels": {"app": "db"}, "required": False}]
    board = Board(alone=node_with(), beside=node_with(pod("db", 2, labels={"app": "db"})))
    assert board.scores(pod("web", 2, affinity=near), "alone", "beside") == [BEST - 1, BEST]


def test_an_ordinary_pod_is_steered_neither_to_nor_from_numaledgers_nodes():
    assert Board(one=FULL).scores(pod("web", 0.5), "one", "unknown") == [BEST, BEST]


def test_a_score_follows_a_report_that_came_after_the_filter():
    board, db = Board(one=node_with()), pod("db", 4, numa="single")
    assert (board.refusal(db), board.scores(db, "one")) == ("", [BEST])
    board.report("one", FULL)
    assert board.scores(db, "one") == [DEGRADED]


def test_each_node_grants_privilege_by_its_own_settings():
    board, whole = Board(one=node_with()), pod("whole", 2, numa="exclusive")
    board.report("two", node_with(), Settings(privileged=["shop"]))
    assert "--privileged-namespace shop" in board.refusal(whole, "one")
    assert board.refusal(whole, "two") == ""


def test_victims_are_spared_where_their_going_would_not_help():
    board = Board(one=FULL, two=FULL)
    victims = {
        node: {"Pods": [{"UID": uid}], "NumPDBViolations": 1}
        for node, uid in {"one": "first", "two": "second", "unknown": "any"}.items()
    }
    asked = {"Pod": known(pod("db", 8, numa="single")), "NodeNameToMetaVictims": victims}
    answer = board.extender.preempt(asked)["NodeNameToMetaVictims"]
    assert answer == {node: victims[node] for node in ("two", "unknown")}


def test_a_scheduler_that_sends_whole_nodes_is_told_what_to_set():
    with pytest.raises(Invalid, match="nodeCacheCapable"):
        Board().extender.filter({"Pod": known(pod("db")), "Nodes": {}, "NodeNames": None})


def test_no_victim_is_evicted_where_a_degraded_pod_would_get_its_cpus():
    pods = pod("victim", 8, numa="single"), pod("other", 6, numa="single"), pod("degraded", 2)
    victims = {"one": {"Pods": [{"UID": "victim"}]}}
    asked = {"Pod": known(pod("db", 8, numa="single")), "NodeNameToMetaVictims": victims}
    assert Board(one=node_with(*pods)).extender.preempt(asked) == {"NodeNameToMetaVictims": {}}


@pytest.mark.parametrize(
    ("within", "more", "limit"),
    [
        (fussy(MAX_CONDITIONS), {"match_labels": {"a": "b"}}, MAX_CONDITIONS),
        (fussy(1, MAX_VALUES), fussy(1)[0], MAX_VALUES),
        (fussy(1, MAX_VALUES), {"match_labels": {"a": "b"}, "namespaces": ["c"]}, MAX_VALUES),
    ],
    ids=["conditions", "values", "namespaces"],
)
def test_terms_past_the_limit_are_malformed_to_agent_and_extender_alike(within, more, limit):
    board, asks = Board(one=FULL), {"numa": "single", "anti_affinity": within}
    assert board.refusal(pod("db", 4, **asks))
    past = pod("db", 4, affinity=[more], **asks)
    assert f"the limit is {limit}" in str(read_claim(known(past)).fault)
    assert (board.refusal(past), board.scores(past, "one")) == ("", [DEGRADED])
    held = node_with(past).allocations["db"]
    assert (held.qos, held.request.anti_affinity) == ("shared", ())


@pytest.mark.parametrize("numa", ["sngle", "exclusive"], ids=["malformed", "unprivileged"])
def test_a_faulty_pod_is_freed_without_the_collector_that_the_service_freezes(numa):
    board, faulty = Board(one=node_with()), known(pod("faulty", 2, numa=numa), "one")
    gc.disable()
    try:
        board.view.see_pod(faulty)
        newcomer = weakref.ref(board.view._facts["one"].unreported["faulty"].newcomer)
        fault = weakref.ref(newcomer().limited.fault)
        board.view.see_pod(faulty, deleted=True)
        assert (newcomer(), fault()) == (None, None)
    finally:
        gc.enable()
