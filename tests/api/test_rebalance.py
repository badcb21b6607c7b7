"""Moving pods by hand over REST."""

import json

import pytest

from tests.api.calls import allocate, body, cpus_by_pod, problem

BEFORE = {"db": "1,9", "web": "4,12"}
SWAP = [{"pod": "db", "cpus": "4,12"}, {"pod": "web", "cpus": "1,9"}]


@pytest.fixture(autouse=True)
def two_pods(api):
    allocate(api, "db", numa="single", memory="1Gi")
    allocate(api, "web", numa={"1": 2})


def rebalance(api, moves, query="", headers=None, **fields):
    content = {"moves": moves, "reason": "noisy neighbour", **fields}
    return api.post(f"/v1/rebalance{query}", json=content, headers=headers)


def test_two_pods_swap_in_one_commit_with_who_and_why(api):
    result = rebalance(api, SWAP, expect_seq=3).json()
    assert cpus_by_pod(api) == {"db": "4,12", "web": "1,9"}
    assert [(e["kind"], e["previous"], e["actor"], e["reason"]) for e in result["events"]] == [
        ("move", "1,9", "operator", "noisy neighbour"),
        ("move", "4,12", "operator", "noisy neighbour"),
    ]
    assert cpus_by_pod(api, at=4) == cpus_by_pod(api)  # There was no moment in between.


def test_a_move_between_nodes_says_what_becomes_of_memory(api):
    migrates, stays = rebalance(api, SWAP).json()["warnings"]
    assert "1 GiB of pages migrate" in migrates
    assert "stay remote" in stays
    assert api.get("/v1/allocations/db").json()["memory"] == {"1": 2**30}


def test_a_move_to_a_node_takes_its_best_cpus(api):
    (moved,) = rebalance(api, [{"pod": "shop/db", "numa_node": 1}]).json()["allocations"]
    assert moved["cpus"] == "5,13"


def test_a_dry_run_shows_the_outcome_and_moves_nothing(api):
    result = rebalance(api, SWAP, "?dry_run=true").json()
    assert [one["cpus"] for one in result["allocations"]] == ["4,12", "1,9"]
    assert cpus_by_pod(api) == BEFORE


@pytest.mark.parametrize(
    ("move", "outcome"),
    [
        ({"pod": "web", "cpus": "0,8"}, (409, "reserved")),
        ({"pod": "web", "cpus": "2,10"}, (409, "owned")),
        ({"pod": "web", "cpus": "98-99"}, (409, "offline")),
        ({"pod": "web", "cpus": "5"}, (409, "size")),
        ({"pod": "nobody", "cpus": "5"}, (404, "unknown_pod")),
        ({"pod": "db", "cpus": "3,11"}, (422, "invalid")),
        ({"pod": "web"}, (422, "invalid")),
        ({"pod": "web", "cpus": "5,13", "numa_node": 1}, (422, "invalid")),
        ({"pod": "web", "numa_node": 7}, (422, "invalid")),
        ({"pod": "web", "numa_node": 0.5}, (422, "invalid")),
        ({"pod": "web", "cpus": "0-99999999999"}, (422, "invalid")),
        ({"pod": "web", "cpu": "5,13"}, (422, "invalid")),
    ],
)
def test_one_bad_move_stops_them_all(api, move, outcome):
    assert problem(rebalance(api, [{"pod": "db", "cpus": "2,10"}, move])) == outcome
    assert cpus_by_pod(api) == BEFORE


@pytest.mark.parametrize("reason", [{}, {"reason": ""}, {"reason": "  "}, {"reason": "\ud800"}])
def test_a_reason_is_required(api, reason):
    content = json.dumps({"moves": SWAP, **reason})
    assert problem(api.post("/v1/rebalance", content=content)) == (422, "invalid")


def test_a_plan_made_before_a_change_is_stale_but_not_after_a_refusal(api):
    tag = {"If-Match": api.get("/v1/assignment").headers["ETag"]}
    api.post("/v1/allocations", json=body("big", 99))
    assert rebalance(api, SWAP, "?dry_run=1", headers=tag, expect_seq=3).status_code == 200
    allocate(api, "new")
    assert problem(rebalance(api, SWAP, expect_seq=3)) == (409, "stale")
    for match in tag, {"If-Match": '""'}, {"If-Match": '"3-other"'}:
        assert problem(rebalance(api, SWAP, headers=match)) == (412, "stale")


def test_a_retried_rebalance_is_neither_stale_nor_made_twice(api, ledger):
    first, retry = (rebalance(api, SWAP, "", {"Idempotency-Key": "k"}, expect_seq=3) for _ in "12")
    assert (retry.status_code, retry.json(), ledger.state.seq) == (200, first.json(), 5)
