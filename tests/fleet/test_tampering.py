"""A node that lies is flagged, and nothing that was collected changes."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from numaledger import Ledger
from numaledger.audit.retention import prune
from numaledger.policies import place
from numaledger.store import chain
from tests.builders import request
from tests.cluster.waiting import eventually
from tests.fleet.rig import metrics_of
from tests.fleet.tenants import apart


def rolled_back(node, earlier):
    node.use(earlier)


def rewritten(node, earlier):
    node.use(earlier), node.churn(2)


def rewritten_and_longer(node, earlier):
    node.use(earlier), node.churn(5)


def rekeyed(node, earlier):
    Path(f"{node.churn(1).ledger.path}.key").unlink()


def backdated(node, earlier):
    node.use(Ledger.open(node.copy(), clock=lambda: datetime.now(UTC) - timedelta(minutes=30)))
    node.churn(1)


BREAKS = {
    rolled_back: "rollback",
    rewritten: "fork",
    rewritten_and_longer: "fork",
    rekeyed: "key_changed",
    backdated: "backdated",
}


@pytest.mark.parametrize("tamper", BREAKS)
def test_a_tampered_node_is_flagged_and_goes_on_only_once_accepted(fleet, nodes, tamper, tmp_path):
    node = nodes("a", clock=lambda: datetime.now(UTC) - timedelta(hours=1)).churn(3)
    earlier = node.copy()
    node.churn(2).use(node.copy())
    fleet.collect(node, honest := nodes("b"))
    before, [(part,)] = node.lines(), fleet.sql("SELECT part FROM numaledger.logs WHERE node = 'a'")
    tamper(node, earlier)
    for _ in range(2):
        fleet.collect(node, honest.churn(1), status=4)
    assert (fleet.lines("a"), fleet.lines("b")) == (before, honest.lines())
    assert fleet.states() == [("a", "flagged"), ("b", "current")]
    assert fleet.faults() == [BREAKS[tamper]]
    fleet("audit", "separation", "shop", "bank", "--decisions-only", status=3)

    fleet("accept", 1), fleet.collect(node)
    assert fleet.lines("a") == [*dict.fromkeys(before + node.lines())]
    assert fleet.verified(tmp_path, "--part", part)["head"] == json.loads(before[-1])["hash"]
    assert fleet.verified(tmp_path, "--part", 3)["head"] == node.ledger.state.head


def test_a_fault_outlasts_the_nodes_return_and_its_acceptance_does_not(fleet, node):
    earlier = node.copy()
    fleet.collect(node.churn(1))
    true = node.copy()
    node.use(earlier), fleet.collect(node, status=4)
    node.use(true), fleet.collect(node.churn(1), status=4)
    assert (fleet.lines(), fleet.faults()) == (node.lines(), ["rollback"])
    fleet("accept", 1), fleet.collect(node)
    node.use(earlier), fleet.collect(node, status=4)
    assert "no fault 1 is open" in fleet("accept", 1, status=1).stderr


def test_accepting_one_key_accepts_no_other(fleet, node):
    fleet.collect(node)
    rekeyed(node, None), fleet.collect(node, status=4), fleet("accept", 1)
    rekeyed(node, None), fleet.collect(node, status=4)
    assert fleet.faults() == ["key_changed"]


def test_an_edited_event_is_flagged(fleet, node):
    fleet.collect(node)
    before = node.lines()
    node.churn(3).alter(10)
    fleet.collect(node, status=4)
    assert (fleet.lines(), fleet.states(), fleet.faults()) == (
        before,
        [("a", "flagged")],
        ["damaged"],
    )


def test_what_precedes_the_damage_is_kept_if_the_node_can_sign_it(fleet, node):
    sound = node.churn(520).lines()[:5]  # A snapshot follows the damage, so the node has a head.
    node.alter(6)
    fleet.collect(node, status=4)
    assert (fleet.lines(), fleet.faults()) == (sound, ["damaged"])
    with fleet.collecting("--metrics=:0", "--server", node.url) as collector:
        read = metrics_of(collector)
        assert eventually(lambda: read()[f'lag_events{{source="{node.url}"}}']) == 1042
        assert read()[f'faults{{source="{node.url}"}}'] == 1


def test_a_decision_that_breaks_the_rules_is_flagged_though_it_is_signed(fleet, node):
    [first] = node.ledger.decide(place, request("first")).events
    sound, state = node.lines(), node.ledger.state
    second = replace(first, request=request("second"))
    node.ledger._log.append(chain.seal([second], 8, state.head, state.time, "root"))
    fleet.collect(node, status=4)
    assert fleet.lines() == sound
    assert "breaks a rule" in fleet("logs").stdout


def lying(node, path, change):
    honest = node.app

    def app(environ, start_response):
        if environ["PATH_INFO"] != path:
            return honest(environ, start_response)
        answer = honest(environ, lambda *_: None)
        body = b"".join(answer)
        getattr(answer, "close", int)()
        start_response("200 OK", [])
        return [change(body)]

    node.app = app


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("/v1/head", lambda body: body.replace(b'"seq":', b'"seq":1')),
        ("/v1/export", lambda body: body.replace(b'"signature":"', b'"signature":"00')),
        ("/v1/export", lambda body: body[: body.rindex(b'{"export":')]),
        ("/v1/export", lambda body: b"[" * 100_000),
    ],
)
def test_nothing_is_stored_without_a_signature(fleet, node, path, change):
    lying(node, path, change)
    fleet.collect(node, status=4)
    assert (fleet.lines(), fleet.states(), fleet.faults()) == ([], [], ["damaged"])


def test_an_export_that_fails_once_is_no_fault(fleet, node):
    lengths = iter([100])
    lying(node, "/v1/export", lambda body: body[: next(lengths, None)])
    fleet.collect(node)
    assert (fleet.lines(), fleet.faults()) == (node.lines(), [])


def test_a_node_cannot_take_anothers_name(fleet, nodes):
    fleet.collect(f"b={nodes('a').url}", status=4)
    assert (fleet.states(), fleet.faults()) == ([], ["wrong_node"])


def test_a_name_that_nobody_vouches_for_is_kept_apart_with_a_warning(fleet, node, nodes, caplog):
    fleet.collect(node), fleet.collect(namesake := nodes("a"))
    assert f"{namesake.url} calls itself 'a', as {node.url} did" in caplog.text
    refusal = fleet("export", "--node", "a", status=1).stderr
    assert all(
        said in refusal for said in ("different nodes with one name", node.url, namesake.url)
    )


def test_a_copy_at_another_url_is_flagged_and_the_sound_node_is_not(fleet, node, nodes):
    fleet.collect(apart(node))
    (copy := nodes("copy")).use(node.copy())
    fleet.collect(copy.churn(2), status=4), fleet.collect(node.churn(1))
    assert (fleet.states(), fleet.faults()) == ([("a", "current")], ["claimed"])
    fleet("audit", "separation", "shop", "bank", "--decisions-only", "--node", "a")
    with fleet.collecting("--metrics=:0", "--server", node.url) as collector:
        assert metrics_of(collector)()[f'faults{{source="{copy.url}"}}'] == 1


def test_a_node_cannot_take_anothers_log_nor_hold_it_up(fleet, node, nodes):
    fleet.collect(f"a={node.url}")
    (thief := nodes("b")).use(node.copy())  # Even with its key.
    thief.churn(5).ledger.configure(node="b")
    fleet.collect(f"a={node.churn(1).url}", f"b={thief.url}", status=4)
    assert fleet.lines() == node.lines()
    assert (fleet.states(), fleet.faults()) == ([("a", "current")], ["claimed"])


def test_a_rewrite_that_is_hidden_by_a_prune_shows_as_a_gap(fleet, node, tmp_path):
    earlier = node.copy()
    fleet.collect(node.churn(1))
    node.use(Ledger.open(earlier))
    prune(node.churn(3).ledger, 11, tmp_path / "archive")
    fleet.collect(node)
    assert [log["gap"] for log in fleet.json("logs")["logs"]] == [False, True]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE numaledger.events SET body = 'x' || body WHERE seq = 7",
        "DELETE FROM numaledger.events WHERE seq = 7",
    ],
)
def test_an_edit_in_the_database_gives_no_export_and_is_not_audited(fleet, node, tmp_path, edit):
    fleet.collect(node), fleet.sql(edit)
    failure = fleet("export", "--node", "a", "-o", out := tmp_path / "a.csv", status=1).stderr
    assert "event 7 was changed or removed in the database" in failure
    assert not out.exists()
    audit = fleet("audit", "separation", "shop", "bank", "--decisions-only", status=3)
    assert "Not audited: a, part 1: not sound" in audit.stdout
