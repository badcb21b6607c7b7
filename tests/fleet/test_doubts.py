"""An answer says what it may lack, and an audit is not held while it may lack anything."""

from datetime import UTC, datetime, timedelta

import pytest

from numaledger import Allocate, CpuSet, Ledger
from numaledger.audit.retention import prune
from numaledger.fleet import visit
from numaledger.store import recovery
from tests.builders import request
from tests.fleet.tenants import apart

AUDIT = "audit", "separation", "shop", "bank", "--decisions-only"


def ago(minutes):
    return lambda: datetime.now(UTC) - timedelta(minutes=minutes)


def share(node):
    for namespace, cpu in ("shop", 1), ("bank", 9):
        node.ledger.append(Allocate(request(namespace, 1, namespace=namespace), CpuSet([cpu])))
    return node


def last_visited(fleet, minutes, which="true"):
    fleet.sql(f"UPDATE numaledger.sources SET due = now() - interval '{minutes} min' WHERE {which}")


def causes(answer):
    return [doubt["cause"] for doubt in answer["doubts"]]


def exports_stop_after(node, count):
    honest, left = node.app, iter(range(count))

    def app(environ, start_response):
        if environ["PATH_INFO"] == "/v1/export" and next(left, None) is None:
            start_response("502 Bad Gateway", [])
            return [b""]
        return honest(environ, start_response)

    node.app = app


@pytest.mark.parametrize("cause", ["failing", "behind", "fault"])
def test_every_answer_tells_of_a_doubt_and_no_doubt_lapses(fleet, node, nodes, tmp_path, cause):
    fleet.collect(f"a={node.url}", nodes("b"))
    pod = fleet.json("history", "--kind", "release")["events"][0]["pod"]["uid"]
    exports_stop_after(share(node), 0)
    if cause == "failing":
        node.vanish()
    url = nodes("x").url if cause == "fault" else node.url
    fleet.collect(f"a={url}", status=4 if cause == "fault" else 3)
    for unvisited in "false", "name = 'a'", "true":
        last_visited(fleet, 11, unvisited)
        assert cause in causes(fleet.json(*AUDIT, status=3))
    for question in ["history"], ["where", pod], ["export", "-o", tmp_path / "a.jsonl"]:
        assert cause in causes(fleet.json(*question, "--node", "a"))
        assert "events may be missing: a" in fleet(*question, "--node", "a").stderr
    assert not fleet("history", "--node", "b").stderr
    said = fleet(*AUDIT, status=3).stdout
    assert "known up to 2" in said
    assert "Held only as far as collected" in said


def test_a_first_visit_that_is_cut_short_leaves_a_doubt(fleet, node, monkeypatch):
    monkeypatch.setattr(visit, "BATCH_EVENTS", 3)
    exports_stop_after(share(node), 1)
    fleet.collect(node, status=3), last_visited(fleet, 11)
    assert causes(fleet.json(*AUDIT, status=3)) == ["behind"]


def test_a_node_cannot_take_back_events_that_it_announced(fleet, node):
    fleet.collect(node)
    earlier = node.copy()
    exports_stop_after(share(node), 0)
    fleet.collect(node, status=3), node.use(earlier), fleet.collect(node, status=4)
    assert fleet.faults() == ["rollback"]


def test_a_node_that_is_damaged_at_first_sight_is_a_doubt(fleet, node):
    node.alter(2), fleet.collect(f"a={node.url}", status=4)
    assert "fault" in causes(fleet.json("history"))
    assert "fault" in causes(fleet.json(*AUDIT, "--node", "a", "--until", "1h", status=3))


def test_no_variable_narrows_a_question_and_the_verdict_names_its_scope(fleet, nodes):
    fleet.collect(share(nodes("a")), apart(nodes("b")))
    variables = {f"NUMALEDGER_{name}": "2" for name in ("NODE", "LOG", "PART", "ACTOR", "SINCE")}
    assert "over 2 logs of all nodes" in fleet(*AUDIT, status=1, **variables).stdout
    assert fleet("history", **variables).stdout == fleet("history").stdout
    assert "as far as collected, over 1 log of node 'b'" in fleet(*AUDIT, "--node", "b").stdout


def test_accepting_a_rollback_leaves_its_time_unknown_and_both_pasts_marked(fleet, nodes):
    node = apart(nodes("a", clock=ago(60)))
    earlier = node.copy()
    node.churn(1).use(Ledger.open(node.copy(), clock=ago(30)))
    fleet.collect(node)
    share(node).use(earlier)
    fleet.collect(node, status=4), fleet("accept", 1), fleet.collect(node)
    fleet.collect(node.churn(1))
    assert causes(fleet.json(*AUDIT, status=3)) == ["accepted"]
    assert causes(fleet.json(*AUDIT, "--part", 2, status=3)) == ["accepted"]
    fleet(*AUDIT, "--until", "45m")
    assert " as admin at 2" in fleet("logs").stdout
    places = [(event["part"], event["seq"]) for event in fleet.json("history")["events"]]
    assert places[3:] == [(1, 4), (1, 5), (2, 4), (2, 5)]
    told = fleet("history")
    assert "two different pasts" in told.stderr
    assert "a, part 2" in told.stdout
    fleet("history", "--node", "a", "--after", 4, status=1)


def test_a_source_that_never_answered_is_a_doubt_from_first_sight_until_accepted(fleet, nodes):
    node = apart(nodes("a", clock=ago(60)))
    (typo := nodes("typo")).vanish()  # Last, so that no other node gets its port.
    node.use(node.copy()), fleet.collect(node, typo, status=3)
    last_visited(fleet, 3000, "part IS NULL")
    assert f"Failing: {typo.url}" in fleet("logs").stdout
    assert causes(fleet.json(*AUDIT, status=3)) == ["never_collected"]
    fleet(*AUDIT, "--until", "30m")
    fleet("accept", "--source", node.url, status=1), fleet("accept", "--source", typo.url)
    fleet(*AUDIT)
    assert fleet.json("logs")["failing"] == []
    fleet.collect(typo, status=3), fleet(*AUDIT, status=3)


def test_a_clock_that_is_ahead_vouches_for_no_future_and_loses_no_event(fleet, node):
    fleet.collect(node)
    node.use(Ledger.open(path := node.copy(), clock=ago(-1440)))
    fleet.collect(node, status=4)
    assert fleet.faults() == ["clock"]
    assert fleet.sql("SELECT signed <= now() FROM numaledger.logs") == [(True,)]
    fleet("accept", 1)
    [log] = fleet.json(*AUDIT, "--until", f"{ago(-60)():%FT%TZ}", status=3)["logs"]
    assert [gap["cause"] for gap in log["audit"]["gaps"]] == ["uncollected"]
    node.use(path), fleet.collect(node.churn(1))
    node.use(Ledger.open(node.copy(), clock=ago(-1440)))
    fleet.collect(node.churn(1), status=4)
    assert (fleet.lines(), fleet.faults()) == (node.lines(), ["clock"])


@pytest.mark.parametrize(("unheard", "status"), [(1, 0), (60, 3)])
def test_a_replaced_log_is_judged_alike_with_and_without_until(fleet, nodes, unheard, status):
    old, new = nodes("a", clock=ago(300)).churn(1), apart(nodes("a", clock=ago(300 - unheard)))
    new.use(new.copy())
    fleet.collect(f"a={old.url}"), fleet.collect(f"a={new.url}")
    for until in [], ["--until", "1h"]:
        found = fleet.json(*AUDIT, *until, status=status)
        assert causes(found) == ["unheard"] * bool(status)
        assert [log["part"] for log in found["ended"]] == [1]
        assert "Left out: a, part 1: known up to" in fleet(*AUDIT, "--since", "3h", *until).stdout


def test_a_log_ends_at_its_last_visit_only_if_the_collectors_went_on(fleet, nodes):
    a, b = nodes("a", clock=ago(120)).churn(1), apart(nodes("b", clock=ago(120)))
    b.use(b.copy()), fleet.collect(f"a={a.url}"), fleet.collect(b)
    last_visited(fleet, 119)
    fleet(*AUDIT, "--until", "1h", status=3)
    fleet.collect(b)
    assert "Ended: a, part 1: known up to" in fleet(*AUDIT, "--until", "1h").stdout


def test_a_visit_that_fails_as_a_node_is_removed_leaves_just_that_time_unknown(fleet, nodes):
    a, b = nodes("a", clock=ago(180)).churn(1), apart(nodes("b", clock=ago(180)))
    a.use(Ledger.open(a.copy(), clock=ago(120))), b.use(b.copy()), fleet.collect(a)
    share(a).vanish()  # What it decided last is a violation that nobody will see.
    fleet.collect(a, status=3), last_visited(fleet, 118), fleet.collect(b)
    assert causes(fleet.json(*AUDIT, status=3)) == ["failing"]
    fleet(*AUDIT, "--until", "130m"), fleet(*AUDIT, "--since", "110m")
    fleet("accept", "--source", a.url, status=1)


def test_a_backup_that_is_restored_elsewhere_hides_no_failing_node(fleet, node, nodes, tmp_path):
    recovery.backup(node.ledger, backup := tmp_path / "backup.db")
    recovery.restore_backup(backup, path := node.new_path())
    (other := nodes("other")).use(path)
    fleet.collect(node), fleet.collect(other), node.vanish(), fleet.collect(node, status=3)
    assert causes(fleet.json("history")) == ["failing"]


def test_a_gap_points_to_the_nodes_archive(fleet, node, tmp_path):
    prune(node.ledger, 3, tmp_path / "archive"), fleet.collect(node)
    said = fleet(*AUDIT, status=3).stdout
    assert "pruned before they were collected; audit the node's archive" in said
    assert "narrow" not in said


def test_after_is_refused_across_logs(fleet, node, nodes):
    fleet.collect(node, nodes("b"))
    assert "within one log" in fleet("history", "--after", 4, status=1).stderr
