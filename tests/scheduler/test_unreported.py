"""Pods between their binding and their node's report, and between their end and that report."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from numaledger.kube.scheduler.nodes import OVERDUE_SECONDS
from numaledger.kube.scheduler.view import TOO_SOON, UNCONFIRMED_SECONDS
from numaledger.pods.pod import MIRROR
from tests.scheduler.boards import Board, as_the_agent, node_with
from tests.scheduler.chance import any_pod
from tests.scheduler.pods import known, loner, pod

FIRST, SECOND = pod("first", 8, numa="single"), pod("second", 8, numa="single")  # One fits.


@pytest.fixture
def board():
    return Board(one=node_with())


def test_a_pod_counts_once_from_its_binding_until_a_report_lacks_it_again(board):
    small = pod("small", 4, numa="single")
    steps = [
        lambda: board.reserve(FIRST),
        lambda: board.view.see_pod(known(FIRST, "one")),
        lambda: board.report("one", node_with()),
        lambda: board.view.see_pod(known(FIRST, "one", "Running")),
        lambda: board.report("one", node_with(FIRST)),
        lambda: board.view.see_pod(known(FIRST, "one", "Running")),
    ]
    for step in steps:
        step()
        assert board.refusal(SECOND)
        assert not board.refusal(small)
    board.report("one", node_with())
    assert not board.refusal(SECOND)


def test_a_pod_bound_before_its_node_first_reports_counts():
    board = Board()
    board.view.see_pod(known(FIRST, "one"))
    board.report("one", node_with())
    assert board.refusal(SECOND)


@pytest.mark.parametrize(
    "end",
    [
        lambda view: view.see_pod(known(FIRST, "one"), deleted=True),
        lambda view: view.see_pod(known(FIRST, "one", "Failed")),
        lambda view: view.keep_pods(set()),
    ],
    ids=["deleted", "failed", "missing from a list"],
)
def test_a_pod_that_ends_before_it_is_reported_stops_counting(board, end):
    board.view.see_pod(known(FIRST, "one"))
    assert board.refusal(SECOND)
    end(board.view)
    assert not board.refusal(SECOND)


@pytest.mark.parametrize("seen", [False, True])
def test_a_binding_lapses_unless_the_api_server_confirms_it(board, seen):
    board.reserve(FIRST)
    board.view.keep_pods(set())  # A list may be older than the binding.
    assert board.refusal(SECOND)
    if seen:
        board.view.see_pod(known(FIRST, "one"))
    board.now += UNCONFIRMED_SECONDS
    board.view.expire()
    assert bool(board.refusal(SECOND)) == seen


def test_a_pod_is_not_in_its_own_way_when_its_binding_is_tried_again(board):
    assert [board.reserve(FIRST), board.refusal(FIRST), board.reserve(FIRST)] == ["", "", ""]
    board.view.cancel("one", "first")
    assert not board.refusal(SECOND)


def test_a_finished_pod_gives_way_at_once_and_one_deleted_by_force_when_its_node_says_so():
    board = Board(one=node_with(FIRST))
    board.view.see_pod(known(FIRST, "one", "Running"), deleted=True)
    assert board.refusal(SECOND)
    board.view.see_pod(known(FIRST, "one", "Succeeded"))
    assert not board.refusal(SECOND)


def test_a_pod_is_not_turned_down_for_one_whose_end_is_just_arriving(monkeypatch):
    board, ended = Board(one=node_with(FIRST)), known(FIRST, "one", "Succeeded")
    monkeypatch.setattr("time.sleep", lambda _: board.view.see_pod(ended))
    assert not board.refusal(SECOND)


def test_a_finished_pods_cpus_are_not_promised_while_a_degraded_pod_waits_for_them():
    board = Board(one=node_with(FIRST, pod("degraded", 7)))
    board.view.see_pod(known(FIRST, "one", "Succeeded"))
    assert board.refusal(pod("small", 2, numa={1: 2}))


def test_a_node_that_leaves_a_pod_unreported_is_no_longer_judged(board):
    board.view.see_pod(known(FIRST, "one"))
    board.now += OVERDUE_SECONDS - 1
    board.view.see_pod(known(pod("another"), "one"))
    assert board.refusal(SECOND)
    board.now += 1
    assert not board.refusal(SECOND)


def test_pods_that_a_node_refuses_neither_make_it_stale_nor_keep_others_out():
    board = Board(one=node_with(FIRST))
    for cpus in range(7, 20):
        board.view.see_pod(known(pod(f"stuck-{cpus}", cpus, numa="single"), "one"))
    board.now += 2 * OVERDUE_SECONDS
    assert board.refusal(SECOND)
    assert board.reserve(pod("small", 2, numa="single")) == ""
    board.view.see_pod(known(FIRST, "one", "Succeeded"))
    assert board.refusal(SECOND)  # One of those that wait is next.


def test_a_pod_waits_for_the_report_of_the_partner_that_it_requires(board):
    db = pod("db", 2, labels={"app": "db"})
    web = pod("web", 2, affinity=[{"match_labels": {"app": "db"}}])
    assert (board.reserve(db), board.refusal(web)) == ("", "")
    assert TOO_SOON in board.reserve(web)
    board.report("one", node_with(db))
    assert board.reserve(web) == ""


def test_a_pod_that_requires_nothing_may_not_take_the_place_of_one_that_does(board):
    assert board.reserve(FIRST) == ""
    assert TOO_SOON in board.reserve(pod("greedy", 7))


def test_replicas_need_not_wait_for_each_other(board):
    pods = [pod(f"db-{n}", 1, numa="single", labels={"index": str(n)}) for n in range(12)]
    pods += [pod(f"web-{n}", 0.05) for n in range(6)]
    assert [board.reserve(one) for one in pods] == [""] * 18


def test_pods_that_were_let_through_fit_in_every_order():
    delayed = 0
    for seed in range(50):
        chance, board, bound = random.Random(seed), Board(one=node_with()), []
        for document in (any_pod(chance, f"pod-{number}") for number in range(7)):
            if len(bound) < 4:
                refusal = board.reserve(document)
                bound += [] if refusal else [document]
                delayed += TOO_SOON in refusal
        for order in permutations(bound):
            state = node_with()
            for document in order:
                state = state.after(*as_the_agent(state, document))
            assert len(state.allocations) == len(bound), seed
    assert delayed > 10


def test_calls_at_once_give_out_each_place_once_and_change_no_snapshot(board):
    before, interval = board.view.snapshot(["one"])["one"], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(16) as threads:
            pods = [loner(f"loner-{number}") for number in range(64)]
            refusals = list(threads.map(lambda one: board.refusal(one) or board.reserve(one), pods))
    finally:
        sys.setswitchinterval(interval)
    assert refusals.count("") == 2
    assert (before.claims, dict(before.state.allocations)) == ((), {})


def test_a_pod_waits_if_trying_every_order_would_take_too_long(board, monkeypatch):
    monkeypatch.setattr("numaledger.kube.scheduler.orders.MAX_CPU_SECONDS", -1)
    assert board.reserve(pod("a", 1, numa="single")) == ""
    assert TOO_SOON in board.reserve(pod("b", 1, numa="single"))


def mirror_of(uid, document, phase="Pending"):
    mirror = known(document, "one", phase)
    mirror["metadata"]["annotations"] = mirror["metadata"]["annotations"] | {MIRROR: uid}
    return mirror


@pytest.mark.parametrize("stage", ["reserved", "bound", "reported"])
def test_a_mirror_pod_cannot_end_replace_or_drop_the_pod_that_it_names(board, stage):
    board.reserve(FIRST)
    if stage == "bound":
        board.view.see_pod(known(FIRST, "one"))
    if stage == "reported":
        board.report("one", node_with(FIRST))
    for phase, deleted in (("Pending", False), ("Failed", False), ("Pending", True)):
        board.view.see_pod(mirror_of("first", pod("impostor"), phase), deleted)
        assert board.refusal(SECOND)


def test_a_mirror_pod_lets_no_pod_past_bind_unchecked():
    board = Board(one=node_with(FIRST))
    board.view.see_pod(mirror_of("second", pod("impostor")))
    assert board.reserve(SECOND)


def test_a_static_pod_counts_once_until_it_is_reported_under_the_kubelets_uid(board):
    mirror = mirror_of("hash", pod("static", 8))
    board.view.see_pod(mirror)
    board.view.keep_pods({"static"})
    assert board.refusal(SECOND)
    board.report("one", node_with(mirror))
    board.view.see_pod(mirror)
    assert board.view.census()["unreported"] == 0
