"""Plans over REST: made by reading alone, and applied as they are."""

import pytest

from numaledger import CpuSet, Term
from numaledger.policies import place
from tests.api.calls import allocate, body, cpus_by_pod, problem
from tests.builders import request

BEFORE = {"a": "1-2,9-10", "b": "4-5,12-13", "c": "6,14"}
DB = body("db", 4, numa="single")
RESOURCES = {"limits": {"cpu": "4", "memory": "1Gi"}}
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "db", "namespace": "shop", "uid": "db"},
    "spec": {"containers": [{"name": "app", "resources": RESOURCES}]},
}


@pytest.fixture(autouse=True)
def fragmented(api):
    for name, cpus, node in [("a", 4, "0"), ("b", 4, "1"), ("c", 2, "1")]:
        allocate(api, name, cpus, numa={node: cpus})
    assert problem(api.post("/v1/allocations", json=DB)) == (409, "fragmented")


def ask(api, goal, **fields):
    return api.post("/v1/rebalance/plan", json={"goal": goal, **fields})


def apply(api, plan):
    return api.post("/v1/rebalance", json={**plan, "reason": "as planned"})


def carry_out(api, goal, **fields):
    response = apply(api, ask(api, goal, **fields).json())
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("which", [{"pod": "db"}, {"pod": "shop/db"}, {"request": DB}])
def test_a_plan_writes_nothing_and_once_applied_lets_the_refused_pod_in(api, ledger, which):
    plan = ask(api, "fit", **which).json()
    assert plan["moves"] == [{"pod": "c", "name": "shop/c", "previous": "6,14", "cpus": "3,11"}]
    assert (plan["cordoned"], plan["expect_seq"], ledger.seq) == (None, 5, 5)
    assert plan["before"].keys() == plan["after"].keys()
    assert apply(api, plan).status_code == 200
    assert api.post("/v1/allocations", json=DB).json()["cpus"] == "6-7,14-15"


def test_a_plan_with_no_moves_applies_and_writes_nothing(api):
    assert carry_out(api, "fit", request=POD)["events"] == []
    assert carry_out(api, "fit", pod="a")["events"] == []


def test_a_plan_goes_stale_when_the_node_changes(api):
    plan = ask(api, "fit", pod="db").json()
    allocate(api, "new", 1)
    assert problem(apply(api, plan)) == (409, "stale")


def test_a_plan_does_not_wait_for_a_writer(api, ledger):
    statuses = []
    ledger.decide(lambda state: statuses.append(ask(api, "fit", pod="db").status_code))
    assert statuses == [200]


def test_no_plan_is_a_conflict_that_names_the_blockers(api):
    response = ask(api, "fit", pod="db", max_moves=0)
    assert problem(response) == (409, "no_plan")
    assert "because of shop/b and shop/c" in response.json()["detail"]


def test_the_cordon_follows_the_moves_in_one_commit_and_any_of_its_events_undoes_it(api, ledger):
    events = carry_out(api, "evacuate", cpus="6,14")["events"]
    assert [(event["kind"], event.get("more", 0)) for event in events] == [
        ("move", 1),
        ("configure", 0),
    ]
    plans = [ask(api, "undo", **which).json() for which in ({}, {"seq": 6}, {"seq": 7})]
    assert plans[0] == plans[1] == plans[2]
    apply(api, plans[0])
    assert (cpus_by_pod(api), ledger.state.cordoned) == (BEFORE, CpuSet())


def test_undo_finds_a_rebalance_that_only_cordoned_and_passes_over_other_changes(api, ledger):
    assert problem(ask(api, "undo")) == (404, "unknown_moment")
    carry_out(api, "fit", pod="db")
    carry_out(api, "evacuate", cpus="7")
    ledger.configure(memory_reserve=0)
    ledger.decide(place, request("web", 1, qos="shared", labels={"app": "web"}))
    apart = request("quiet", 1, anti_affinity=(Term({"app": "web"}),))
    assert ledger.decide(place, apart).events[0].kind == "move"
    assert ask(api, "undo").json()["summary"] == "Undoing the rebalance at seq 7 uncordons CPU 7."


def test_undo_gives_back_the_slices_and_memory_that_a_pod_had(api):
    slices = [{"name": "app", "cpus": 2}, {"name": "log", "cpus": 1}]
    before = allocate(api, "wide", 3, memory="3Gi", containers=slices)
    carry_out(api, "consolidate", pod="wide")
    assert len(api.get("/v1/allocations/wide").json()["memory"]) == 1
    carry_out(api, "undo")
    assert api.get("/v1/allocations/wide").json() == before


@pytest.mark.parametrize(
    ("goal", "fields", "status"),
    [
        ("tidy", {}, 422),
        ("fit", {}, 422),
        ("fit", {"pod": "db", "request": DB}, 422),
        ("fit", {"pod": "db", "max_move": 1}, 422),
        ("fit", {"pod": "db", "max_moves": -1}, 422),
        ("fit", {"request": {"cpus": 2}}, 422),
        ("fit", {"request": body("a", 6)}, 409),
        ("fit", {"pod": "nobody"}, 404),
        ("isolate", {}, 422),
        ("isolate", {"pod": "db"}, 404),
        ("consolidate", {"cpus": "1"}, 422),
        ("evacuate", {"cpus": "1", "numa_node": 0}, 422),
        ("evacuate", {"cpus": ""}, 422),
        ("evacuate", {"cpus": "99"}, 422),
        ("evacuate", {"numa_node": 7}, 422),
        ("undo", {"seq": 1}, 422),
        ("undo", {"seq": 3}, 422),
        ("undo", {"seq": 99}, 404),
    ],
)
def test_a_goal_that_makes_no_sense_is_an_error(api, goal, fields, status):
    assert problem(ask(api, goal, **fields))[0] == status


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({"cordonned": "7"}, (422, "invalid")),
        ({"cordoned": "99"}, (422, "invalid")),
        ({"cordoned": "1"}, (409, "settings")),
        ({"moves": [{"pod": "c", "cpus": "3,11", "core": "isolate"}]}, (422, "invalid")),
        ({"moves": [{"pod": "c", "numa_nodes": [0]}]}, (422, "invalid")),
        ({"moves": [{"pod": "c", "cpus": "3,11", "memory": {"9": 1}}]}, (409, "size")),
        ({"moves": [{"pod": "c", "cpus": "3,11", "containers": {"x": "1"}}]}, (409, "slices")),
    ],
)
def test_a_plan_that_was_altered_badly_changes_nothing(api, change, outcome):
    assert problem(apply(api, ask(api, "fit", pod="db").json() | change)) == outcome
    assert cpus_by_pod(api) == BEFORE


def test_fit_plans_for_a_refused_resize_and_then_has_nothing_to_do(api):
    assert api.patch("/v1/allocations/b", json={"cpus": 8}).status_code == 409
    assert [event["uid"] for event in carry_out(api, "fit", pod="b")["events"]] == ["c"]
    assert api.patch("/v1/allocations/b", json={"cpus": 7}).status_code == 200
    assert ask(api, "fit", pod="b").json()["summary"] == "shop/b is running already."


def test_max_moves_bounds_an_evacuation_and_an_undo(api):
    assert ask(api, "evacuate", cpus="6", max_moves=0).status_code == 409
    carry_out(api, "evacuate", cpus="6", max_moves=1)
    assert problem(ask(api, "undo", max_moves=0)) == (409, "no_plan")
