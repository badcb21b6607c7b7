"""Pruning moves events into archives that chain onto the live log, and loses none."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from numaledger import Damaged, Invalid, Ledger, NotFound, Release
from numaledger.audit import Evidence, export, signed_head, verify
from numaledger.audit.retention import prune
from tests.api.calls import client_of, problem
from tests.audit.records import at, churn, lines_of, minute
from tests.builders import D16
from tests.programs import ROOT
from tests.store.steps import give, run_sql


@pytest.fixture
def old(ledger):
    """A pod from minute 1, 1,200 events of churn at minute 2, and 100 more at minute 3."""
    at(ledger, 1, give("db", "1,9"), idempotency_key="first")
    for minutes, events in (2, 1200), (3, 100):
        ledger.clock.now = minute(minutes)
        churn(ledger, events)
    return ledger


def stored(path):
    return run_sql(path, "SELECT count(*) FROM events")[0][0]


def test_archives_chain_onto_each_other_and_onto_the_live_log(old, tmp_path):
    everything, state, kept = list(old.lines()), old.state, signed_head(old)
    assert prune(old, 250, tmp_path / "one").last == 302
    assert prune(old, minute(2.5), tmp_path / "two").first == 303
    assert (old.first, stored(old.path)) == (1203, 100)
    evidence = Evidence(tmp_path / "two", lines_of(old), tmp_path / "one", kept=kept)
    assert list(evidence.lines()) == everything
    with Ledger.open(old.path) as again:
        assert again.state == again.replay() == state
        assert again.state_at(minute(2.5)).seq == again.state_at(1202).seq == 1202
        assert [event.seq for event in again.events(cpu=3, order="desc")][-1] == 1203


def test_a_log_pruned_to_nothing_goes_on_in_every_process_that_has_it_open(old, tmp_path):
    with Ledger.open(old.path) as behind:
        assert behind.state.seq == 1302
        old.append(give("late", "2"), give("later", "4"))
        prune(old, old.seq, tmp_path / "all")
        assert (stored(old.path), list(old.events()), verify(lines_of(old)).last) == (0, [], 1304)
        assert behind.append(Release("late")).state == old.state == old.replay()
    assert verify(tmp_path / "all", lines_of(old)).last == 1305


def test_what_was_pruned_is_gone_and_not_missing(old, cli, tmp_path):
    prune(old, minute(2), tmp_path / "archive")
    before = "2025-01-01T00:01:30Z"
    with client_of(old) as api:
        for call in (
            "events?after=0", "events?after=1201", "events?order=desc&after=900", "assignment?at=5",
            f"events?since={before}", f"assignment?at={before}", "events/stream?after=0",
            "export?since=1202", "export?until=9", "why?seq=7", f"holders?cpu=1&since={before}",
            f"audit/usage?since={before}", f"audit/separation?a=a&b=b&until={before}",
            "diff?since=1", "why?pod=db",
        ):  # fmt: skip
            response = api.get(f"/v1/{call}")
            assert problem(response) == (410, "pruned"), call
            assert response.json()["numbers"] == {"first": 1203}
        for call in "events?after=1202", "why?seq=1203", "holders?cpu=1", "neighbours?pod=db":
            assert api.get(f"/v1/{call}").status_code == 200, call
        assert api.get("/v1/events").json()["events"][0]["seq"] == 1203
        (life,) = api.get("/v1/story?pod=db").json()["lives"]
        assert (life["status"], life["events"]) == ("running", [])
        assert "were pruned" in cli("story", "db").stdout
        api.delete("/v1/allocations/db")
        assert api.get("/v1/story?pod=db").json()["complete"] is False
    with pytest.raises(NotFound, match="pruned"):
        old.append(give("db", "1,9"), idempotency_key="first")


def test_nothing_is_deleted_without_a_sound_archive_of_its_own(old, tmp_path):
    (tmp_path / "taken").write_text("last year's")
    for name in "taken", "node.db.key", "no/folder":
        with pytest.raises(Invalid):
            prune(old, 500, tmp_path / name)
    run_sql(old.path, "UPDATE events SET body = replace(body, 'shop', 'ship') WHERE seq = 60")
    with pytest.raises(Damaged, match="event 60"):
        prune(old, 500, tmp_path / "archive")
    assert (old.first, stored(old.path), (tmp_path / "archive").exists()) == (1, 1302, False)
    assert (tmp_path / "taken").read_text() == "last year's"


def test_a_prune_killed_at_any_step_loses_nothing_and_can_be_finished(tmp_path):
    with Ledger.create(tmp_path / "node" / "node.db", D16) as ledger:
        ledger.append(give("db", "1,9"))
        churn(ledger, 300)
        everything, state, kept = list(ledger.lines()), ledger.state, signed_head(ledger)
    command = [sys.executable, "-m", "tests.audit.killed", tmp_path / "node", "202"]
    subprocess.run(command, cwd=ROOT, check=True, timeout=120)
    seen = set()
    for folder in tmp_path.glob("node-*"):
        with Ledger.open(folder / "node.db") as ledger:
            archive = folder / "archive"
            seen.add((archive.exists(), ledger.first, stored(ledger.path)))
            for _ in range(2):
                parts = [archive] * (ledger.first > 1) + [lines_of(ledger)]
                assert list(Evidence(*parts, kept=kept).lines()) == everything
                assert ledger.replay() == state
                assert (prune(ledger, 202, archive).last, stored(ledger.path)) == (202, 100)
    swept = {(True, 203, events) for events in (302, 202, 102, 100)}
    assert seen == {(False, 1, 302), (True, 1, 302), *swept}


def test_an_export_that_a_prune_overtakes_says_so_and_one_ahead_of_it_is_whole(old, tmp_path):
    overtaken, ahead = export(old), export(old, 1203)
    read = [next(overtaken), next(overtaken)], [next(ahead)]
    prune(old, 1202, tmp_path / "archive")
    with pytest.raises(Damaged, match=r"failed here: event 1025 was pruned"):
        verify(b"".join([*read[0], *overtaken]).splitlines())
    assert verify(tmp_path / "archive", b"".join([*read[1], *ahead]).splitlines()).last == 1302


def test_a_stream_goes_on_through_a_prune_or_ends_with_the_reason(old, tmp_path):
    def messages(response):
        return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))

    with (
        client_of(old) as api,
        api.stream("GET", "/v1/events/stream?after=1300") as abreast,
        api.stream("GET", "/v1/events/stream?after=0") as behind,
    ):
        abreast, behind = messages(abreast), messages(behind)
        assert (next(abreast)["seq"], next(behind)["seq"]) == (1301, 1)
        prune(old, 1302, tmp_path / "archive")
        old.append(Release("db"))
        assert [next(abreast)["seq"] for _ in range(2)] == [1302, 1303]
        *events, last = behind
        assert ([e["seq"] for e in events], last["code"]) == ([*range(2, 257)], "pruned")


def test_writers_and_readers_carry_on_beside_prunes(old, tmp_path):
    def work():
        for _ in range(40):
            with Ledger.open(old.path, timeout=600) as own:
                churn(own, 20)
                assert "db" in own.state.allocations

    archives = [tmp_path / f"archive-{number}" for number in range(20)]
    with ThreadPoolExecutor() as pool, Ledger.open(old.path, timeout=600) as pruner:
        working = [pool.submit(work) for _ in range(2)]
        for archive in archives:
            pruner.append(give("mine", "5"), Release("mine"))
            prune(pruner, pruner.seq, archive)
        assert [future.result() for future in working] == [None, None]
    found = verify(*archives, lines_of(old))
    assert (found.first, found.last) == (1, 1302 + 1600 + 2 * len(archives))


def test_a_pruned_logs_export_is_simulated_with_the_pods_that_it_opens_with(old, cli, tmp_path):
    assert "events 1 to 1202" in cli("prune", "--until", 1202, "-o", tmp_path / "archive").stdout
    cli("export", "-o", tmp_path / "rest")
    (score,) = json.loads(cli("simulate", tmp_path / "rest", "--json").stdout)["scores"].values()
    assert (score["arrivals"], score["placed"]) == (51, 51)


def test_a_scheduled_prune_that_finds_nothing_old_enough_succeeds(old, cli, tmp_path):
    for until in ("2020-01-01", minute(2), minute(1), minute(2)):
        done = cli("prune", "--until", until, "-o", archive := tmp_path / "archive")
        assert archive.exists() == (done.stdout.startswith("Moved events 1 to"))
        archive.unlink(missing_ok=True)
    assert done.stdout.startswith("No event in the log is that old")
