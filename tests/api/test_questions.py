"""What happened, asked by name."""

from datetime import UTC, datetime, timedelta

import pytest

from numaledger import CpuSet, Ledger, Pod, Refused, Release, Request, Term
from numaledger.policies import Relocation, place, rebalance, reclaim
from numaledger.store.shapes import grid
from tests.api.calls import client_of, problem
from tests.builders import request
from tests.machines import without

MACHINE = grid(sockets=2, l3_per_node=2, cores_per_l3=2)  # As D16, with two L3 groups a node.
DAWN = (datetime.now(UTC) - timedelta(hours=5)).replace(microsecond=0)


def minute(number):
    return f"{DAWN + timedelta(minutes=number):%Y-%m-%dT%H:%M:%SZ}"


@pytest.fixture
def ledger(tmp_path):
    """Event n is written at minute n."""
    minutes = iter(range(1, 99))
    with Ledger.create(
        tmp_path / "node.db",
        MACHINE,
        CpuSet("0,8"),
        clock=lambda: DAWN + timedelta(minutes=next(minutes)),
    ) as ledger:
        ledger.decide(place, request("db", 1, labels={"app": "db"}))  # 2: CPU 1
        ledger.decide(place, request("web", 0.5, qos="shared"))  # 3
        ledger.decide(place, request("noisy", 1, namespace="batch"))  # 4: CPU 9
        ledger.decide(place, request("far", anti_affinity=[Term({"app": "db"})]))  # 5: 4,12
        ledger.decide(place, request("near", numa={0: 2}))  # 6: 2,10
        ledger.decide(rebalance, [Relocation("noisy", CpuSet("7"))], "too loud", actor="ops")  # 7
        ledger.append(Release("noisy", reason="finished"))  # 8
        yield ledger


def names(neighbours):
    return [(one["pod"]["name"], one["cpus"]) for one in neighbours]


@pytest.mark.parametrize("name", ["noisy", "batch/noisy"])
def test_a_pods_story_is_told_after_it_is_gone(api, name):
    (life,) = api.get("/v1/story", params={"pod": name}).json()["lives"]
    assert life["status"] == "released"
    assert [event["kind"] for event in life["events"]] == ["allocate", "move", "release"]


def test_each_pod_that_bore_a_name_has_its_own_life(api, ledger):
    ledger.decide(place, Request(Pod("second", "batch", "noisy"), 1))
    with pytest.raises(Refused):
        ledger.decide(place, Request(Pod("third", "batch", "noisy"), 99))
    lives = api.get("/v1/story?pod=batch/noisy").json()["lives"]
    assert [life["status"] for life in lives] == ["released", "running", "refused"]


def test_a_name_in_two_namespaces_is_ambiguous(api, ledger):
    for uid, namespace in ("1", "shop"), ("2", "test"):
        ledger.decide(place, Request(Pod(uid, namespace, "cache"), 1))
    for path in ("story", "neighbours", "why"):
        response = api.get(f"/v1/{path}?pod=cache")
        assert problem(response) == (422, "invalid")
        assert "shop/cache" in response.text
        assert problem(api.get(f"/v1/{path}?pod=nobody")) == (404, "unknown_pod")
    assert api.get("/v1/story?pod=test/cache").json()["lives"][0]["pod"]["uid"] == "2"


def test_a_story_has_the_loans_and_machine_changes_that_befell_the_pod(api, ledger):
    lender = ledger.decide(place, request("lender", 4, numa={1: 4}, lend=True)).state
    ledger.decide(reclaim, {"lender": 0.5})
    ledger.configure(topology=without(MACHINE, [3]))
    ledger.append(Release("lender"))
    ledger.configure(topology=MACHINE)
    (life,) = api.get("/v1/story?pod=lender").json()["lives"]
    assert [e["kind"] for e in life["events"]] == ["allocate", "reclaim", "configure", "release"]
    assert len(CpuSet(life["events"][1]["cpus"]) & lender.allocations["lender"].cpus) == 3


def test_neighbours_are_listed_by_the_nearest_thing_that_they_share(api):
    then = api.get("/v1/neighbours", params={"pod": "db", "at": minute(6.5)}).json()
    assert (then["cpus"], then["cpu"], names(then["core"])) == ("1", [], [("noisy", "9")])
    assert (names(then["l3"]), names(then["numa"])) == ([("web", "0,8")], [("near", "2,10")])
    assert names(api.get("/v1/neighbours?pod=db").json()["core"]) == [("web", "9")]


def test_asking_for_the_neighbours_of_a_pod_that_is_gone_says_when_it_left(api):
    assert minute(8) in api.get("/v1/neighbours?pod=noisy").json()["detail"]


def test_a_cpus_holders_are_told_in_order_with_their_periods(api):
    def spells(**period):
        found = api.get("/v1/holders", params={"cpu": 9, **period}).json()["spells"]
        return [(s["use"], [p["name"] for p in s["pods"]], s["since"], s["until"]) for s in found]

    assert spells() == [
        ("shared", [], minute(1), minute(4)),
        ("dedicated", ["noisy"], minute(4), minute(7)),
        ("shared", [], minute(7), None),
    ]
    assert spells(since=minute(5), until=minute(6)) == [("dedicated", ["noisy"], minute(5), None)]
    assert spells(since=4, until=6) == [("dedicated", ["noisy"], minute(4), None)]
    assert problem(api.get("/v1/holders?cpu=9&since=9999-01-01")) == (422, "invalid")
    assert problem(api.get("/v1/holders?cpu=99")) == (422, "invalid")


def test_withheld_lent_and_offline_cpus_have_spells_too(api, ledger):
    alone = ledger.decide(place, request("alone", 1, cores="isolate", numa={0: 1})).state
    (cpu,) = alone.allocations["alone"].withheld
    ledger.append(Release("alone"))
    ledger.decide(place, request("lender", numa={0: 2}, lend=True))
    ledger.decide(reclaim, {"lender": 0.1})
    ledger.append(Release("lender"))
    ledger.configure(topology=without(MACHINE, [cpu]))
    uses = [spell["use"] for spell in api.get(f"/v1/holders?cpu={cpu}").json()["spells"]]
    assert uses == ["shared", "withheld", "shared", "dedicated", "lent", "reclaim", "offline"]


def test_a_difference_has_who_came_who_moved_and_who_came_and_went(api):
    def changes(since, until):
        found = api.get("/v1/diff", params={"since": since, "until": until}).json()
        return found, [(one["pod"]["name"], one["before"], one["after"]) for one in found["pods"]]

    assert changes(minute(5), 7)[1] == [("noisy", "9", "7"), ("near", None, "2,10")]
    assert changes(7, "now")[1] == [("noisy", "7", None)]
    assert changes("9d", 2)[1] == changes(0, 2)[1] == [("db", None, "1")]
    found, pods = changes(3, 8)
    assert [name for name, *_ in pods] == ["far", "near"]
    assert [event["seq"] for event in found["visitors"]] == [4]
    assert found["sets"]["free"] == {"before": "2-7,9-15", "after": "3,5-7,9,11,13-15"}
    assert problem(api.get("/v1/diff?since=8&until=3")) == (422, "invalid")


def test_why_gives_the_request_what_was_free_and_what_was_ruled_out(api):
    found = api.get("/v1/why?pod=far").json()
    assert found == api.get("/v1/why?seq=5").json()
    assert found["free"] == {"0": "2-3,10-11", "1": "4-7,12-15"}
    told = " ".join(found["explanation"])
    assert "shop/far asked for 2 dedicated CPUs" in told
    assert "Node 0 was ruled out: shop/far wants to be apart from shop/db" in told


def test_why_a_pod_was_where_it_was_depends_on_when(api):
    assert "ops decided to move: too loud" in api.get("/v1/why?pod=noisy").json()["explanation"]
    assert api.get("/v1/why?pod=noisy&at=6").json()["event"]["seq"] == 4
    assert "before seq 2" in api.get("/v1/why?pod=noisy&at=1").json()["detail"]


def test_why_shows_the_rest_of_a_commit_and_answers_for_every_event(ledger):
    swap = [Relocation("far", CpuSet("5,13")), Relocation("near", CpuSet("4,12"))]
    ledger.decide(rebalance, swap, "together")
    with client_of(ledger) as api:
        found = [api.get(f"/v1/why?seq={seq}").json() for seq in range(1, 11)]
    assert [[e["seq"] for e in one["with_it"]] for one in found] == [[]] * 8 + [[10], [9]]
    assert found[8]["free"] == found[9]["free"]
