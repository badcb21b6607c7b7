"""The published state leads to the agent's own decisions, and gives away little."""

import random
import zlib
from base64 import b64decode, b64encode

import pytest

from numaledger import CpuSet
from numaledger.kube import report_state
from numaledger.kube.report_state import FORMAT, Settings, state_text
from numaledger.kube.scheduler.nodes import STALE_SECONDS, Newcomer, admitted
from numaledger.policies import place
from numaledger.store.shapes import grid
from tests.builders import D16
from tests.scheduler.boards import Board, as_the_agent, node_with
from tests.scheduler.chance import any_pod
from tests.scheduler.pods import fussy, known, loner, pod

FULL = node_with(pod("first", 6, numa={0: 6}), pod("second", 6, numa={1: 6}))
DB = pod("db", 4, numa="single")


def layout(state):
    pods = {uid: (one.cpus, one.numa_nodes, one.memory) for uid, one in state.allocations.items()}
    return pods, state.owned, state.reclaim, state.spare(), state.spare_by_node()


@pytest.mark.parametrize("topology", [D16, grid(sockets=2, nodes_per_socket=2)], ids=["2", "4"])
def test_the_extender_refuses_and_places_exactly_as_the_agent_does(topology, monkeypatch):
    monkeypatch.setattr("numaledger.kube.scheduler.extender.SECOND_LOOK_SECONDS", 0)
    outcomes = []
    for seed in range(40):
        chance = random.Random(seed)
        settings = Settings(place, seed % 2 == 0, ["shop"] if seed % 3 == 0 else [])
        config = {"strict_reservation": seed % 5 == 0, "cordoned": CpuSet([7] * (seed % 4 == 0))}
        state, board = node_with(topology=topology, **config), Board()
        for number in range(14):
            document = any_pod(chance, f"pod-{number}")
            board.report("one", state, settings)
            node = board.view.snapshot(["one"])["one"]
            claim = Newcomer(known(document)).claim_on(node.published)
            expected = node.state.after(*admitted(node.state, claim, node.published))
            state = state.after(*as_the_agent(state, document, settings))
            refused = claim.pod.uid not in state.allocations
            assert bool(board.refusal(document)) == refused, (seed, number)
            assert layout(expected) == layout(state), (seed, number)
            outcomes.append(refused)
    assert 100 < sum(outcomes) < len(outcomes) - 200


def test_no_label_and_no_shared_pods_name_is_published():
    secret = {"customer": "acme"}
    web = pod("web", 0.5, labels=secret)
    web["metadata"]["name"] = "storefront-of-acme"
    db = pod("db", 2, labels=secret, anti_affinity=[{"match_labels": {"rival": "globex"}}])
    plain = zlib.decompress(b64decode(state_text(node_with(web, db), Settings())[len(FORMAT) :]))
    words = (b"customer", b"rival", b"globex", b'"acme', b'"name":"storefront-', b'"name":"db"')
    assert [word for word in words if word in plain] == [b'"name":"db"']


def test_a_reason_spells_out_only_the_labels_that_the_pod_itself_has():
    term = {"match_expressions": [{"key": "app", "operator": "In", "values": ["web", "secret"]}]}
    board = Board(one=node_with(pod("db", 4, numa={0: 2, 1: 2}, anti_affinity=[term])))
    refusal = board.refusal(pod("web", 2, numa="single", labels={"app": "web"}))
    assert "shop/db wants to be apart from shop/web (app In (web, #" in refusal
    assert "secret" not in refusal


def packed(plain):
    return FORMAT + b64encode(zlib.compress(plain)).decode()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2" + state_text(FULL, Settings())[1:],
        state_text(FULL, Settings())[:-40],
        FORMAT + "not base64",
        packed(b'{"machine": {}, "decisions": []}'),
        packed(b'{"from": "a later version"}'),
        packed(b" " * 2**24),
        state_text(node_with(mode="record"), Settings()),
        state_text(FULL, Settings(policy=lambda state, request: [])),
    ],
    ids=["none", "newer", "cut", "garbled", "no machine", "field", "huge", "recording", "policy"],
)
def test_a_node_that_cannot_be_judged_passes_whatever_it_said_before(text):
    board = Board(one=FULL)
    assert board.refusal(DB)
    board.report("one", text)
    assert not board.refusal(pod("db", 40, numa="single"))


def test_a_large_state_loses_its_preferred_terms_before_it_is_left_out(monkeypatch):
    state = node_with(loner("a"), loner("b"), pod("fussy", affinity=fussy(16, 8)))
    monkeypatch.setattr(report_state, "MAX_TEXT_BYTES", len(state_text(state, Settings())) - 1)
    assert "wants to be apart" in Board(one=state).refusal(loner("c"))
    monkeypatch.setattr(report_state, "MAX_TEXT_BYTES", 100)
    assert state_text(state, Settings()) == "too large"


@pytest.mark.parametrize(("text", "status"), [("too large", "too_large"), ("9:", "unreadable")])
def test_a_node_whose_checks_are_off_is_counted_and_warned_of_once(text, status, caplog):
    board = Board(one=text, two=text, three=text)
    board.report("one", text)
    assert (board.view.census()[status], caplog.text.count("passes on one")) == (3, 1)
    board.report("two", FULL)
    board.view.keep_reports({"one", "two"})
    assert board.view.census()[status] == 1


def test_a_report_that_is_not_renewed_stops_counting():
    board = Board(one=node_with(loner("a"), loner("b")))
    board.now += STALE_SECONDS - 1
    assert board.refusal(loner("c"))
    board.now += 2
    assert (board.refusal(loner("c")), board.view.census()["stale"]) == ("", 1)
