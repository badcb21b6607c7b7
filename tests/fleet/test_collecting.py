"""What a collector stores of honest nodes, through their whole lives."""

import json
import shutil
from pathlib import Path

import pytest

from numaledger import Ledger, Release
from numaledger.audit.retention import prune
from numaledger.fleet import peer, visit
from numaledger.policies import place
from numaledger.store import recovery
from tests.builders import request
from tests.fleet.rig import command
from tests.programs import run, serving


def test_the_original_bytes_arrive_once_and_only_what_is_new_is_asked_for(fleet, nodes):
    a, b = nodes("a").churn(3), nodes("b").churn(1)
    assert "New events: 10" in fleet.collect(a, b).stdout
    a.churn(2), b.calls.clear()
    assert "New events: 4" in fleet.collect(a, b).stdout
    assert (fleet.lines("a"), fleet.lines("b")) == (a.lines(), b.lines())
    assert b.calls == ["/v1/head"]
    assert fleet.states() == [("a", "current"), ("b", "current")]


def test_a_vanished_nodes_history_still_verifies(fleet, tmp_path):
    (folder := tmp_path / "node").mkdir()
    with serving("--db", folder / "node.db", "--node", "gone", command="demo") as server:
        fleet.collect(server.url)
        (head := tmp_path / "head.json").write_text(run("head", "--db", folder / "node.db").stdout)
    shutil.rmtree(folder)
    fleet.collect(server.url, status=3)
    out = tmp_path / "gone.jsonl.gz"
    assert "its last visit failed" in fleet("export", "--node", "gone", "-o", out).stderr
    assert "Sound: events 1 to" in command("verify", out, "--head", head).stdout
    assert fleet.states() == [("gone", "failing")]


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_an_export_has_what_the_nodes_own_has(fleet, node, tmp_path, ending):
    fleet.collect(node), fleet.collect(node.churn(2))
    fleet("export", "--node", "a", "-o", ours := tmp_path / f"ours.{ending}")
    command("export", "--db", node.ledger.path, "-o", own := tmp_path / f"own.{ending}")
    if ending == "parquet":
        from pyarrow.parquet import read_table

        assert read_table(ours).to_pylist() == read_table(own).to_pylist()
    else:
        timeless = slice(1, -1) if ending == "jsonl" else slice(None)
        assert ours.read_bytes().splitlines()[timeless] == own.read_bytes().splitlines()[timeless]


def test_an_idle_nodes_head_is_renewed(fleet, node):
    def signed():
        fleet.collect(node)
        return fleet.sql("SELECT signed FROM numaledger.logs")

    assert signed() < signed()


def test_a_batch_ends_with_a_whole_commit(fleet, node, monkeypatch, tmp_path):
    monkeypatch.setattr(visit, "BATCH_EVENTS", 2)
    for name in "xyz":
        node.ledger.decide(place, request(name))
    node.ledger.append(*map(Release, "xyz"))
    fleet.collect(node)
    assert fleet.lines() == node.lines()
    assert fleet.verified(tmp_path, "--node", "a")["last"] == 13


def test_a_batch_that_is_too_long_is_asked_for_in_pieces(fleet, node, monkeypatch):
    monkeypatch.setattr(peer, "MAX_EXPORT_BYTES", 9000)
    fleet.collect(node.churn(20))
    assert fleet.lines() == node.lines()


def test_a_replaced_node_is_a_new_log_and_its_name_alone_exports_neither(fleet, nodes, tmp_path):
    old, new = nodes("a").churn(2), nodes("a").churn(1)
    fleet.collect(f"a={old.url}"), fleet.collect(f"a={new.url}")
    assert fleet.states() == [("a", "ended"), ("a", "current")]
    assert len(fleet.json("history", "--node", "a")["events"]) == 8
    refusal = fleet("export", "--node", "a", "-o", tmp_path / "a.jsonl", status=1).stderr
    for each in old, new:
        assert (log_id := each.ledger.state.config.log_id) in refusal
        assert fleet.verified(tmp_path, "--log", log_id)["head"] == each.ledger.state.head


def test_a_prune_behind_the_cursor_loses_nothing(fleet, node, tmp_path):
    fleet.collect(node)
    prune(node.ledger, 7, tmp_path / "archive.jsonl")
    fleet.collect(node.churn(1))
    assert [fleet.verified(tmp_path, "--node", "a")[end] for end in ("first", "last")] == [1, 9]


@pytest.mark.parametrize("cut", [3, 7])
def test_a_prune_before_first_sight_is_a_gap(fleet, node, tmp_path, cut, caplog):
    prune(node.ledger, cut, tmp_path / "archive.jsonl")
    fleet.collect(node), fleet.collect(node.churn(1))
    assert f"a gap: the events before {cut + 1} were pruned" in caplog.text
    assert f"a gap before event {cut + 1}" in fleet("logs").stdout
    assert fleet.verified(tmp_path, "--node", "a")["first"] == cut + 1


def test_a_prune_past_the_cursor_is_a_gap_that_every_answer_tells_of(fleet, node, tmp_path):
    fleet.collect(node)
    prune(node.churn(3).ledger, 11, tmp_path / "archive.jsonl")
    fleet.collect(node)
    logs = [(log["first"], log["last"], log["gap"]) for log in fleet.json("logs")["logs"]]
    assert logs == [(1, 7, False), (12, 13, True)]
    assert "events may be missing" in fleet("history").stderr
    assert "2 pieces" in fleet("export", "--node", "a", status=1).stderr
    fleet("audit", "separation", "shop", "bank", "--decisions-only", status=3)
    for part in 1, 2:
        fleet("export", "--part", part, "-o", tmp_path / f"part{part}.jsonl")
    assert "events 1 to 13" in command("verify", *tmp_path.glob("*.jsonl")).stdout


@pytest.mark.parametrize("keeps_key", [True, False])
def test_a_restore_that_lost_nothing_goes_on_with_no_event_twice(fleet, node, tmp_path, keeps_key):
    fleet.collect(node)
    recovery.backup(node.churn(1).ledger, backup := tmp_path / "backup.db")
    recovery.restore_backup(backup, path := node.new_path())
    if keeps_key:
        node.copy_key(path)
    node.use(path)
    fleet.collect(node.churn(1))
    assert fleet.lines() == node.lines()
    assert fleet.states() == [("a", "ended"), ("a", "current")]
    verified = fleet.verified(tmp_path, "--node", "a")
    assert (verified["first"], verified["head"]) == (1, node.ledger.state.head)


def test_a_salvage_that_lost_events_is_flagged_and_both_pasts_are_kept(fleet, node, tmp_path):
    fleet.collect(node)
    before = node.lines()
    node.alter(6)
    node.ledger.close()
    recovery.salvage(node.ledger.path)
    node.use(node.ledger.path)
    fleet.collect(node.churn(1), status=4), fleet.collect(node, status=4)
    assert fleet.lines() == before + node.lines()[5:]
    assert "without events 6 to 7" in fleet("logs").stdout
    heads = [fleet.verified(tmp_path, "--part", part)["head"] for part in (1, 2)]
    assert heads == [json.loads(before[-1])["hash"], node.ledger.state.head]


def test_a_new_key_on_a_pruned_log_gives_exports_that_join(fleet, node, tmp_path):
    prune(node.ledger, 3, tmp_path / "archive")
    fleet.collect(node)
    Path(f"{node.ledger.path}.key").unlink()
    fleet.collect(node.churn(1), status=4), fleet("accept", 1), fleet.collect(node)
    for part in 1, 2:
        fleet("export", "--part", part, "-o", tmp_path / f"part{part}.jsonl")
    assert "events 4 to 9" in command("verify", *tmp_path.glob("*.jsonl")).stdout


def test_a_log_keeps_the_name_that_it_had_at_first_sight(fleet, node, tmp_path):
    fleet.collect(node)
    node.ledger.configure(node="b")
    fleet.collect(node)
    assert fleet.states() == [("a", "current")]
    assert fleet.verified(tmp_path, "--node", "a")["node"] == "b"


def test_one_log_at_two_urls_is_stored_once(fleet, node, nodes):
    (twin := nodes("twin")).use(Ledger.open(node.churn(20).ledger.path))
    fleet.collect(node, twin, status=4)
    assert fleet.lines() == node.lines()
