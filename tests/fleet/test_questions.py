"""Answers across nodes are those that each node would give."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numaledger import Allocate, CpuSet, Ledger, Pod, Refused, Release, Request
from numaledger.audit.retention import prune
from numaledger.cli.fleet import fleet as group
from numaledger.cli.sample import write_sample
from numaledger.fleet.tables import original, stored
from numaledger.policies import place
from tests.builders import request
from tests.fleet.rig import Fleet, Node, command
from tests.fleet.tenants import apart
from tests.programs import ROOT

ODD = "a\0b\\0\\u0000\t\n'\"%_\x1b[31m\U0001f600\u2028\\"


@pytest.fixture(scope="module")
def samples(postgres, tmp_path_factory):
    """Two sample nodes' ledgers, and a fleet that has them both."""
    fleet, folder = Fleet(postgres), tmp_path_factory.mktemp("samples")
    for name in "ab":
        with Node(folder, name) as node:
            write_sample(folder / name, name), node.use(folder / name), fleet.collect(node)
    return fleet, folder


@pytest.mark.parametrize(
    "filters",
    [
        "",
        "--pod payments/fraud-model",
        "--pod fraud-model",
        "--namespace batch --kind allocate --kind release",
        "--cpu 2",
        "--numa 0 --kind move",
        "--numa 1",
        "--actor operator",
        "--since 12h --until 3h15m",
        "--after 40",
        "--after 9 --order desc",
        "--limit 3",
        "--last 4 --namespace search",
    ],
)
def test_a_filter_chooses_what_it_does_on_the_node(samples, filters):
    fleet, folder = samples
    own = command("history", "--db", folder / "b", "--json", *filters.split())
    expected = [(event["seq"], event["hash"]) for event in json.loads(own.stdout)["events"]]
    found = fleet.json("history", "--node", "b", *filters.split())["events"]
    assert [(event["seq"], event["hash"]) for event in found] == expected != []


def test_nodes_are_interleaved_by_time(samples):
    fleet, _ = samples
    events = fleet.json("history", "--pod", "batch/report-0")["events"]
    assert [(event["node"], event["kind"]) for event in events] == [
        (node, kind) for kind in ("allocate", "release") for node in "ab"
    ]
    assert fleet("history", "-n", 1).stdout.startswith("b ")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("history --kind alocate", "no event has the kind"),
        ("history --since 1h --until 2h", "is later than"),
        ("history --cpu 99999999999", "invalid filter"),
        ("history --node c", "nothing was collected of node 'c'"),
        ("logs --node c", "nothing was collected of node 'c'"),
        ("export --log \udc80", "nothing was collected of log"),
        ("where nobody", "no event that was collected names"),
        ("where \udc80", "invalid filter"),
    ],
)
def test_a_bad_question_is_an_error_and_not_an_empty_answer(samples, arguments, complaint):
    assert complaint in samples[0].json(*arguments.split(), status=1)["detail"]


def test_where_follows_a_name_from_node_to_node(fleet, nodes):
    a, b, c = map(nodes, "abc")
    (
        a.ledger.decide(place, Request(Pod("first", "shop", "db"), 2)),
        a.ledger.append(Release("first")),
    )
    with pytest.raises(Refused):
        b.ledger.decide(place, Request(Pod("second", "shop", "db"), 99))
    c.ledger.append(Allocate(Request(Pod("third", "shop", "db"), 2), CpuSet.parse("4,12")))
    fleet.collect(a, b, c)
    stays = [(stay["node"], stay["status"]) for stay in fleet.json("where", "shop/db")["stays"]]
    assert stays == [("a", "released"), ("b", "refused"), ("c", "running")]
    [row] = fleet("where", "third").stdout.splitlines()[1:]
    assert row.split()[:4] == ["c", "shop/db", "third", "4,12"]


def test_a_pod_that_arrived_in_a_gap_has_no_known_start(fleet, node, tmp_path):
    node.ledger.decide(place, request("db")), prune(node.ledger, 8, tmp_path / "archive")
    node.ledger.append(Release("db")), fleet.collect(node)
    [stay] = fleet.json("where", "db")["stays"]
    assert (stay["status"], stay["since"]) == ("released", None)


def test_the_audit_of_each_log_is_the_nodes_own(samples):
    fleet, folder = samples
    question = "audit", "separation", "payments", "batch", "--until", f"{ago(0.5):%FT%TZ}"
    found = fleet.json(*question, status=1)
    for name, log in zip("ab", found["logs"], strict=True):
        own = command(*question, "--db", folder / name, "--json", status=1)
        assert (log["node"], log["audit"]) == (name, json.loads(own.stdout))


def ago(hours):
    return datetime.now(UTC) - timedelta(hours=hours)


def test_one_node_that_shared_decides_the_verdict_for_its_period(fleet, nodes):
    old, new = nodes("a", clock=lambda: ago(48)), apart(nodes("a", clock=lambda: ago(2)))
    for namespace, cpu in ("shop", 1), ("bank", 9):
        old.ledger.append(Allocate(request(namespace, 1, namespace=namespace), CpuSet([cpu])))
    new.use(new.copy())  # Its clock is right from here on.
    fleet.collect(f"a={old.url}"), fleet.collect(f"a={new.url}")
    question = "audit", "separation", "shop", "bank", "--decisions-only"
    assert (
        "Violated, over 2 logs of all nodes: 1 held, 1 violated"
        in fleet(*question, status=1).stdout
    )
    fleet(*question, "--level", "cpu", status=3), fleet(*question, "--part", 2)
    fleet(*question, "--since", "1h")
    assert len(fleet.json(*question, "--until", "24h", status=1)["logs"]) == 1
    fleet(*question, "--until", "1w", status=4)


def test_a_node_that_has_stopped_answering_is_held_only_as_far_as_it_was_heard(fleet, nodes):
    node = apart(nodes("a", clock=lambda: ago(2)))
    node.use(Ledger.open(node.copy(), clock=lambda: ago(1)))
    fleet.collect(node), node.vanish(), fleet.collect(node, status=3)
    question = "audit", "separation", "shop", "bank", "--decisions-only"
    fleet(*question, status=3), fleet(*question, "--since", "5m", status=3)
    assert fleet(*question, "--until", "90m").stdout.startswith("Held")


def test_any_text_is_stored_found_and_shown_safely(fleet, nodes):
    node, name = nodes(ODD), "".join(filter(str.isprintable, ODD))
    for uid in name, name.replace("\\", "\\\\"):
        pod = Request(Pod(uid, uid, uid, {ODD: ODD}), 1)
        node.ledger.decide(place, pod, actor="é\\"), node.ledger.append(Release(uid, reason=ODD))
    fleet.collect(node)
    assert fleet.lines() == node.lines()
    assert fleet.states() == [(ODD, "current")]
    for filters in ("--pod", name), ("--pod", f"{name}/{name}"), ("--namespace", name):
        events = fleet.json("history", "--node", ODD, *filters)["events"]
        assert [(event["node"], event["seq"]) for event in events] == [(ODD, 2), (ODD, 3)]
    assert len(fleet.json("history", "--actor", "é\\")["events"]) == 2
    assert fleet.json("history", "--pod", ODD)["events"] == []
    for question in ["logs"], ["history"], ["where", name]:
        assert "\\x1b[31m" in fleet(*question).stdout
    reasons = fleet.sql("SELECT reason, event::jsonb FROM numaledger.history WHERE seq = 3")
    assert reasons[0][0] == ODD.replace("\0", "\ufffd")


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_an_export_cannot_act_on_a_terminal(fleet, node, file_format):
    node.ledger.decide(place, request("db"))
    node.ledger.append(Release("db", reason="\x1b]0;title\x07\x9b")), fleet.collect(node)
    own = "export", "--db", node.ledger.path
    for export in own, ("fleet", "export", "--database", fleet.url, "--node", "a"):
        screen, terminal = os.openpty()
        with ThreadPoolExecutor(1) as pool:
            shown = pool.submit(drained, screen)
            try:
                command(*export, "--format", file_format, "-o", os.ttyname(terminal))
            finally:
                os.close(terminal)
        assert "title" in shown.result()
        assert not {*"\x1b\x07\x9b"} & {*shown.result()}


def drained(screen):
    shown = b""
    with suppress(OSError):  # That is how a terminal ends.
        while more := os.read(screen, 65536):
            shown += more
    os.close(screen)
    return shown.decode()


@given(st.text("\\\0" + "0a"))
def test_stored_text_has_no_nul_and_can_be_read_back(text):
    assert "\0" not in stored(text)
    assert original(stored(text)) == text


@pytest.mark.parametrize("start", ["-- Who", "-- Refusals", "-- Logs"])
def test_the_documented_queries_answer(samples, documented, start):
    fleet, _ = samples
    query = documented(start).replace("'node-7'", "'a'")
    assert bool(fleet.sql(query)) == (start != "-- Logs")


def test_every_command_and_option_is_documented():
    page = (ROOT / "docs/fleet.md").read_text()
    for name in group.commands:
        assert f"fleet {name}" in page
    for option in group.commands["collect"].params:
        assert option.opts[0] in page or option.name == "more"
