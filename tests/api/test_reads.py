"""The topology, the assignment and history over REST."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta, timezone

import pytest

from numaledger import Release
from numaledger.policies import place
from tests.api.calls import allocate, cpus_by_pod, problem
from tests.builders import request


def seqs(api, **query):
    return [event["seq"] for event in api.get("/v1/events", params=query).json()["events"]]


@pytest.fixture
def history(api, ledger):
    """Seqs 2 to 5: db on node 0, encode on node 1, db released, and a refusal."""
    allocate(api, "db")
    ledger.decide(place, request("encode", namespace="batch", numa={1: 2}), actor="agent")
    ledger.append(Release("db"), actor="agent")
    api.post("/v1/allocations", json={"pod": {"name": "big"}, "cpus": 99})


def test_the_topology_has_cpu_sets_as_strings_and_distances_by_node(api):
    topology = api.get("/v1/topology").json()
    assert (topology["online"], topology["isolated"], topology["cores"][1]) == ("0-15", "", "1,9")
    assert topology["l3"] == topology["sockets"] == ["0-3,8-11", "4-7,12-15"]
    assert topology["numa_nodes"][1] == {
        "id": 1,
        "cpus": "4-7,12-15",
        "memory": 64 * 2**30,
        "huge_pages": 0,
        "distances": {"0": 32, "1": 10},
    }


def test_the_assignment_shows_each_pool_in_all_and_by_node(api):
    allocate(api, "db")
    now = api.get("/v1/assignment").json()
    assert (now["seq"], now["reserved"], now["reclaim"]) == (2, "0,8", "")
    assert (now["free"], now["shared"]) == ("2-7,10-15", "0,2-8,10-15")
    assert [node["free"] for node in now["numa_nodes"]] == ["2-3,10-11", "4-7,12-15"]


def test_the_past_is_read_by_seq_or_by_time(api, ledger, history):
    then = ledger.state_at(3).time.astimezone(timezone(timedelta(hours=5, minutes=30)))
    both = {"db": "1,9", "encode": "4,12"}
    assert cpus_by_pod(api, at=3) == cpus_by_pod(api, at=then.isoformat(" ")) == both
    assert api.get(f"/v1/assignment?at={then.isoformat()}").json()["seq"] == 3  # A bare `+`.
    assert cpus_by_pod(api) == {"encode": "4,12"}
    for missing in ("0", "6", "2001-01-01"):
        assert problem(api.get(f"/v1/assignment?at={missing}")) == (404, "unknown_moment")


@pytest.mark.parametrize("path", ["/v1/assignment", "/v1/topology", "/v1/allocations/db"])
def test_an_etag_holds_until_the_log_grows(api, path):
    allocate(api, "db")
    known = {"If-None-Match": api.get(path).headers["ETag"]}
    assert api.get(path, headers=known).status_code == 304
    allocate(api, "web")
    assert api.get(path, headers=known).status_code == 200


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"order": "desc", "after": 4}, [3, 2, 1]),
        ({"kind": "allocate"}, [2, 3]),
        ({"kind": "release,refuse"}, [4, 5]),
        ({"kind": ["release", "refuse"]}, [4, 5]),
        ({"pod": "db"}, [2, 4]),
        ({"pod": "batch/encode"}, [3]),
        ({"namespace": "default"}, [5]),
        ({"cpu": 9}, [2, 4]),
        ({"numa": 1}, [3]),
        ({"actor": "operator"}, [2, 5]),
        ({"actor": "agent", "pod": "shop/db"}, [4]),
        ({"since": "15m"}, [1, 2, 3, 4, 5]),
        ({"until": "15m"}, []),
        ({"until": "9999-12-31"}, [1, 2, 3, 4, 5]),
        ({"name": "encode"}, [3]),
        ({"pod": "' OR 1=1 --"}, []),
    ],
)
def test_history_is_filtered(api, history, query, expected):
    assert seqs(api, **query) == expected


@pytest.mark.parametrize(
    ("order", "pages"), [("asc", [[1, 2], [3, 4], [5]]), ("desc", [[5, 4], [3, 2], [1]])]
)
def test_the_cursor_walks_every_event_once(api, history, order, pages):
    query = {"order": order, "limit": 2}
    for expected in pages:
        assert seqs(api, **query) == expected
        query["after"] = api.get("/v1/events", params=query).json()["next"]
    assert query["after"] is None
    assert api.get("/v1/events?limit=5").json()["next"] is None


def test_the_stored_bytes_are_the_ones_served_and_exported(api, ledger, history):
    stored = list(ledger.lines())
    assert b",".join(stored) in api.get("/v1/events").content
    assert api.get("/v1/export?format=jsonl").content.splitlines()[1:-1] == stored


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/v1/events?namepsace=shop", "namepsace: Unknown field"),
        ("/v1/events?kind=alocate", "allocate"),
        ("/v1/events?pod=a&pod=b", "pod: given 2 times"),
        ("/v1/events?limit=1001", "limit"),
        ("/v1/events?cpu=1.5", "cpu"),
        ("/v1/events?after=99999999999999999999", "after"),
        ("/v1/events?since=01/02/2027", "day or the month"),
        ("/v1/events?since=2027-01-02T03:00:00", "no time zone"),
        ("/v1/events?since=1m&until=2m", "later than"),
        ("/v1/assignment?at=yesterday", "not a time"),
        ("/v1/assignment?seq=1", "This call takes at"),
        ("/v1/export?format=xml", "jsonl"),
    ],
)
def test_a_bad_query_is_named(api, path, named):
    assert problem(api.get(path)) == (422, "invalid")
    assert named in api.get(path).json()["detail"]


def test_several_faults_are_told_in_one_sentence_each_with_its_place(api):
    answer = api.post("/v1/rebalance", json={"moves": [{"pod": "a", "node": 1}]})
    assert answer.json()["detail"] == (
        "moves[0].node: Unknown field; reason: Missing data for required field"
    )


def test_a_wrong_method_names_the_right_ones(api):
    answer = api.get("/v1/allocations")
    assert problem(answer) == (405, "wrong_method")
    assert "takes only POST;" in answer.json()["detail"]


def test_events_before_a_damaged_one_are_served_and_then_it_is_named(api, ledger, history):
    with closing(sqlite3.connect(ledger.path)) as raw, raw:
        raw.execute("UPDATE events SET body = replace(body, 'agent', 'other') WHERE seq = 4")
    page = api.get("/v1/events").json()
    assert ([event["seq"] for event in page["events"]], page["next"]) == ([1, 2, 3], 3)
    assert problem(api.get("/v1/events?after=3")) == (500, "damaged")
    *_, sound, last = map(json.loads, api.get("/v1/export").iter_lines())
    assert (sound["seq"], last["export"]) == (3, "failed")
    assert "event 4" in last["detail"]
    assert json.loads(api.get("/v1/export?until=3").text.splitlines()[-1])["export"] == "end"
