"""The API, metrics and status say whether the node is enforced, and what each pod really has."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from numaledger import CpuSet, Move, Observe
from numaledger.kube.heartbeat import Heartbeat, beat
from tests.api.calls import problem
from tests.programs import run
from tests.store.steps import give


@pytest.fixture
def enforced(ledger):
    """A pod called a runs on its CPUs, and the API server answered a minute ago."""
    ledger.configure(mode="enforce")
    ledger.append(Observe(code="started"), give("a", "1,9"), give("unstarted", "2"))
    contact = datetime.now(UTC) - timedelta(minutes=1)
    beat(ledger.path, Heartbeat({"a": {"main": CpuSet("1,9")}}, contact=contact))
    return ledger


def statuses(api, **query):
    allocations = api.get("/v1/assignment", params=query).json()["allocations"]
    return {one["pod"]["uid"]: one["actual"]["status"] for one in allocations}


def test_a_ledger_with_no_agent_claims_nothing_about_the_kernel(api, ledger):
    ledger.append(give("a", "1"))
    body = api.get("/v1/assignment").json()
    assert (body["enforcement"]["mode"], body["allocations"][0]["actual"]) == ("", None)
    assert "numaledger_enforced 0.0" in api.get("/metrics").text


def test_a_pod_is_applied_only_while_its_cgroup_was_read_to_match(api, enforced):
    assert statuses(api) == {"a": "applied", "unstarted": "pending"}
    assert 60 <= api.get("/v1/assignment").json()["enforcement"]["api_contact_age_seconds"] < 120
    enforced.append(Move("a", CpuSet("4,12")))
    assert statuses(api)["a"] == "pending"
    enforced.append(Observe("a", CpuSet("1,9"), "drift", "main", reason="someone wrote it"))
    assert statuses(api, at=enforced.seq) == {"a": "drifted", "unstarted": "unknown"}
    metrics = api.get("/metrics").text
    assert 'numaledger_actual_pods{status="drifted"} 1.0' in metrics
    assert "numaledger_enforced 1.0" in metrics
    shown = run("status", "--db", enforced.path)
    assert ("Enforced" in shown.stdout, "DRIFTED on 1,9" in shown.stdout) == (True, True)
    assert "shop/a: someone wrote it" in shown.stderr


def test_a_silent_agent_vouches_for_nothing_and_the_server_stays_ready(api, enforced):
    tag = api.get("/v1/assignment").headers["ETag"]
    assert api.get("/v1/assignment", headers={"If-None-Match": tag}).status_code == 304
    os.utime(f"{enforced.path}.agent", (0, 0))
    answer = api.get("/v1/assignment", headers={"If-None-Match": tag})
    assert (answer.json()["enforcement"]["alive"], statuses(api)["a"]) == (False, "unknown")
    assert api.get("/readyz").status_code == 200
    assert "NOT WATCHED" in run("status", "--db", enforced.path).stdout
    assert api.delete("/v1/allocations/a", headers={"If-Match": tag}).status_code == 200


def test_a_running_pod_cannot_be_released(api, enforced):
    assert problem(api.delete("/v1/allocations/a")) == (409, "running")
    assert api.delete("/v1/allocations/unstarted").status_code == 200


def test_a_moved_pod_is_answered_for_as_a_read_of_it_would_be(api, enforced):
    move = {"moves": [{"pod": "a", "cpus": "4,12"}], "reason": "noisy"}
    (moved,) = api.post("/v1/rebalance", json=move).json()["allocations"]
    assert moved["actual"]["status"] == "pending"
    assert moved == api.get("/v1/allocations/a").json()
