"""Allocating, reading, resizing and releasing over REST."""

import json
import sys

import pytest

from numaledger import Allocate, CpuSet, Refuse, Refused, Release
from tests.api.calls import allocate, body, client_of, cpus_by_pod, problem
from tests.programs import ROOT

MANIFEST = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "db", "uid": "u1", "annotations": {"note": "hunter2"}},
    "spec": {
        "containers": [
            {
                "name": "postgres",
                "env": [{"name": "PASSWORD", "value": "hunter2"}],
                "resources": {"limits": {"cpu": "2000m", "memory": "1Gi"}},
            },
            {"name": "logs", "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}}},
        ]
    },
}


def test_a_request_gets_its_cpus_and_a_place_to_read_them(api):
    response = api.post("/v1/allocations", json=body("db", 4, numa="single", memory="8Gi"))
    allocation = response.json()
    assert response.status_code == 201
    assert (allocation["qos"], allocation["cpus"]) == ("dedicated", "1-2,9-10")
    assert (allocation["numa_nodes"], allocation["memory"]) == ([0], {"0": 8 * 2**30})
    assert api.get(response.headers["Location"]).json() == allocation
    assert api.get("/v1/allocations/shop/db").json() == allocation


def test_a_guaranteed_pod_has_only_its_whole_containers_dedicated(api):
    allocation = api.post("/v1/allocations", json=MANIFEST).json()
    assert allocation["containers"] == {"postgres": "1,9", "logs": "0,2-8,10-15"}


def test_a_pods_secrets_are_never_stored(api):
    api.post("/v1/allocations", json=MANIFEST)
    assert "postgres" in api.get("/v1/export").text
    assert "hunter2" not in api.get("/v1/export").text


@pytest.mark.parametrize("kind", ["application/json", "application/x-www-form-urlencoded"])
def test_a_body_saved_on_windows_is_read_however_it_is_labelled(api, kind):
    text = json.dumps(MANIFEST, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    response = api.post("/v1/allocations", content=text, headers={"Content-Type": kind})
    assert response.json()["cpus"] == "1,9"


def test_a_list_of_one_pod_is_that_pod(api):
    listing = {"apiVersion": "v1", "kind": "List", "items": [MANIFEST]}
    assert api.post("/v1/allocations", json=listing).json()["cpus"] == "1,9"


def test_the_uid_of_a_pod_that_is_gone_does_not_reach_another_of_that_name(api):
    api.post("/v1/allocations", json={"pod": {"uid": "second", "name": "db"}, "cpus": 2})
    assert problem(api.delete("/v1/allocations/db")) == (404, "unknown_pod")


def test_usage_may_be_given_by_name(api):
    allocate(api, "db", 4, lend=True)
    api.post("/v1/reclaim", json={"usage": {"shop/db": "500m"}})
    assert len(CpuSet(api.get("/v1/allocations/db").json()["lent"])) == 3


def test_a_yaml_body_holds_one_pod(api):
    both = (ROOT / "examples/pods/shop.yaml").read_bytes()
    assert problem(api.post("/v1/allocations", content=both)) == (422, "invalid")
    assert api.post("/v1/allocations", content=both.partition(b"---")[0]).status_code == 201


def test_a_shared_pod_shows_the_pool_as_it_is_now(api):
    assert allocate(api, "web", 0.5, qos="shared")["cpus"] == "0-15"
    allocate(api, "db")
    assert cpus_by_pod(api)["web"] == "0,2-8,10-15"


def test_a_repeat_writes_nothing_and_another_request_under_its_uid_is_a_conflict(api, ledger):
    first = allocate(api, "db")
    repeat = api.post("/v1/allocations", json=body("db"))
    assert (repeat.status_code, repeat.json()) == (200, first)
    assert problem(api.post("/v1/allocations", json=body("db", 4))) == (409, "already_allocated")
    assert ledger.state.seq == 2


def test_a_refusal_gives_its_numbers_and_is_recorded_once(api):
    for _ in range(5):
        response = api.post("/v1/allocations", json=body("big", 10, numa="single"))
        assert problem(response)[0] == 409
    assert response.json()["numbers"]["free"] == {"0": 6, "1": 8}
    (event,) = api.get("/v1/events?kind=refuse").json()["events"]
    assert (event["request"]["cpus"], event["code"]) == (10, response.json()["code"])


def test_a_dry_run_answers_as_the_real_call_would_and_writes_nothing(api, ledger):
    allocate(api, "db")
    dry = {"dry_run": "true"}
    assert api.post("/v1/allocations", params=dry, json=body("new")).json()["cpus"] == "2,10"
    assert api.post("/v1/allocations", params=dry, json=body("big", 99)).status_code == 409
    assert api.patch("/v1/allocations/db", params=dry, json={"cpus": 1}).json()["cpus"] == "1"
    assert api.delete("/v1/allocations/db", params=dry).json()["events"][0]["cpus"] == "1,9"
    assert api.post("/v1/reclaim", params=dry).json()["headroom"] == 10
    assert ledger.state.seq == 2


def test_a_resize_keeps_the_cpus_that_the_pod_has(api):
    allocate(api, "db")
    assert api.patch("/v1/allocations/db", json={"cpus": 4}).json()["cpus"] == "1-2,9-10"
    assert api.patch("/v1/allocations/db", json={"cpus": 99}).status_code == 409
    assert api.patch("/v1/allocations/db", json={"cpus": 2.5}).status_code == 422
    assert api.patch("/v1/allocations/db", json={"cpus": "2000m"}).json()["cpus"] == "1,9"


def test_a_release_frees_the_cpus_and_keeps_the_reason(api):
    allocate(api, "db")
    (event,) = api.delete("/v1/allocations/db?reason=finished").json()["events"]
    assert (event["kind"], event["cpus"], event["reason"]) == ("release", "1,9", "finished")
    assert problem(api.delete("/v1/allocations/db")) == (404, "unknown_pod")
    assert problem(api.get("/v1/allocations/db")) == (404, "unknown_pod")


def test_a_setting_that_is_not_supported_is_named_in_the_answer(api):
    annotations = {"katalyst.kubewharf.io/cpu_enhancement": '{"cpuset_pool": "flink"}'}
    manifest = {**MANIFEST, "metadata": {"name": "db", "annotations": annotations}}
    (warning,) = api.post("/v1/allocations", json=manifest).json()["warnings"]
    assert "cpuset_pool" in warning


def test_the_reclaim_pools_report_their_headroom(api):
    allocate(api, "db", 4, numa={"1": 4})
    pools = api.post("/v1/reclaim", json={"usage": {}}).json()
    assert [node["headroom"] for node in pools["numa_nodes"]] == [6, 2]
    assert allocate(api, "job", 1, qos="reclaimed")["cpus"] == pools["reclaim"]
    assert api.post("/v1/reclaim", json={}).json()["events"] == []


def test_a_retry_under_one_key_gets_the_first_answer_even_after_the_pod_is_gone(api, ledger):
    key = {"Idempotency-Key": "k1"}
    first = api.post("/v1/allocations", json=body("db"), headers=key)
    for _ in range(2):
        assert api.delete("/v1/allocations/db", headers={"Idempotency-Key": "k2"}).is_success
    retry = api.post("/v1/allocations", json=body("db"), headers=key)
    assert (retry.status_code, retry.json()) == (201, first.json())
    other = api.post("/v1/allocations", json=body("web"), headers=key)
    assert problem(other) == (422, "key_reused")
    assert ledger.state.seq == 3


@pytest.mark.parametrize(
    ("content", "status", "named"),
    [
        (json.dumps(body("db", 1.5)), 422, "1.5"),
        (json.dumps(body("db", True)), 422, "cpus"),
        (json.dumps(body("db", -1)), 422, "cpus"),
        (json.dumps(body("db", numaa="single")), 422, "numaa"),
        (json.dumps(body("db", numa="singel")), 422, "singel"),
        (json.dumps(body("db", actor="root")), 422, "actor"),
        (json.dumps(body("a\x1b[2Jb")), 422, "does not print"),
        (json.dumps(body("\ud800")), 422, ""),
        ('{"pod": {"name": "db"}, "cpus": NaN}', 422, "cpus"),
        ('{"pod": {"name": "db"}, "cpus": 2, "cpus": 4}', 422, "twice"),
        ('{"pod": ', 422, "not valid JSON"),
        ("", 422, "not valid JSON"),
        pytest.param("[" * 100_000, 422, "not valid JSON", id="deep"),
        pytest.param(" " * (2**20 + 1), 413, "1 MiB", id="oversized"),
    ],
)
def test_a_bad_body_is_named_and_writes_nothing(api, ledger, content, status, named):
    headers = {"Content-Type": "application/json"}
    response = api.post("/v1/allocations", content=content, headers=headers)
    assert problem(response)[0] == status
    assert named in response.json()["detail"]
    assert ledger.state.seq == 1


def raising(state, request):
    raise ZeroDivisionError("oops")


def undecided(state, request):
    return [Allocate(request, CpuSet("1,9")), Refuse(request, "closed")]


def declining(state, request):
    raise Refused("not today", "closed")


@pytest.mark.parametrize(
    ("policy", "outcome", "kinds"),
    [
        (raising, (500, "policy_failed"), []),
        (lambda state, request: [], (500, "policy_failed"), []),
        (lambda state, request: [Allocate(request, CpuSet("0,1"))], (409, "reserved"), []),
        (lambda state, request: [Allocate(request, 3)], (500, "policy_failed"), []),
        (lambda state, request: [Release("ghost")], (500, "policy_failed"), []),
        (lambda state, request: sys.exit(), (500, "policy_failed"), []),
        (undecided, (409, "closed"), ["refuse"]),
        (declining, (409, "closed"), ["refuse"]),
    ],
)
def test_a_third_partys_policy_cannot_harm_the_node(ledger, policy, outcome, kinds):
    with client_of(ledger, policy=policy) as api:
        assert problem(api.post("/v1/allocations", json=body("db"))) == outcome
    assert [event.kind for event in ledger.events(after=1)] == kinds
