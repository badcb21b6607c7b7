"""Each command, on a ledger file."""

import json
import re
import shlex
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from numaledger import Release
from numaledger.cli.main import COMMANDS
from numaledger.pods import read_manifests, to_request
from numaledger.policies import place
from numaledger.store.ledger import local_user
from tests.builders import D16, request
from tests.machines import write_sysfs
from tests.programs import ROOT, TOKEN, run, serving

SHOP = ROOT / "examples/pods/shop.yaml"


def test_manifests_are_allocated_as_the_systems_user_and_again_with_no_change(cli, ledger):
    for _ in range(2):
        assert "shop/db: dedicated, CPUs 1-2,9-10 on node 0" in cli("allocate", "-f", SHOP).stdout
    assert [(e.pod.name, e.actor) for e in ledger.events(after=1)] == [
        ("db", local_user()),
        ("web", local_user()),
    ]


@pytest.mark.parametrize("file", sorted(SHOP.parent.glob("*.yaml")), ids=lambda file: file.name)
def test_a_request_reaches_the_node_as_it_was_read(cli, file):
    answers = json.loads(cli("allocate", "-f", file, "--dry-run", "--json").stdout)
    expected = [to_request(document) for document in read_manifests(file.read_bytes())]
    assert [to_request(answer["request"]) for answer in answers] == expected


def test_a_file_with_one_bad_pod_writes_nothing(cli, ledger):
    text = SHOP.read_text() + "---\npod: {name: bad}\ncpus: 1.5\n"
    assert "1.5" in cli("allocate", "-f", "-", stdin=text, status=1).stderr
    assert ledger.state.seq == 1


def test_a_refusal_fails_the_command_but_not_the_pods_after_it(cli, ledger):
    text = "pod: {name: big}\ncpus: 99\n---\npod: {name: small}\ncpus: 2\n"
    result = cli("allocate", "-f", "-", "--json", stdin=text, status=1)
    refused, placed = json.loads(result.stdout)
    assert (refused["code"], placed["cpus"]) == ("insufficient_cpus", "1,9")
    assert "default/big needs 99 CPUs" in result.stderr


def test_status_maps_each_cpu_to_its_owner_by_node_and_core(cli, ledger):
    ledger.decide(place, request("db", 3, cores="isolate"))
    lines = cli("status").stdout.splitlines()
    assert lines[2].startswith("NUMA node 0: 2 of 8 CPUs free")
    assert lines[3:5] == [" |  0#  1A  2A  3.", " |  8#  9A 10- 11."]
    assert lines[-1].split()[:5] == ["A", "shop/db", "dedicated", "3", "1-2,9"]
    assert "\x1b[38;5;" in cli("status", colour=True).stdout
    assert "shop/db" not in cli("status", "--at", 1).stdout


def test_a_pod_is_moved_resized_and_released_by_name(cli, ledger):
    cli("allocate", "-f", SHOP)
    move = "rebalance", "move", "shop/db=node:1", "--reason", "noisy"
    assert "dry run" in cli(*move, "--dry-run").stdout
    assert "last changed at seq 3" in cli(*move, "--expect-seq", 2, status=1).stderr
    assert "shop/db 1-2,9-10 -> 4-5,12-13" in cli(*move).stdout
    assert "CPUs 4-6,12-14" in cli("resize", "shop/db", 6).stdout
    assert "Headroom: 3 CPUs" in cli("reclaim", "--usage", "shop/web=500m").stdout
    assert "shop/db 4-6,12-14" in cli("release", "shop/db", "--reason", "done").stdout
    assert "shop/db" in cli("release", "shop/db", status=1).stderr


@pytest.mark.parametrize("name", ["a b", "50%41", "what?", "x#y", "..", "é", "a/b"])
def test_any_uid_can_be_released(cli, ledger, name):
    ledger.decide(place, request(name))
    cli("release", name)
    assert not ledger.state.allocations


def test_a_bare_name_finds_a_pods_history_but_does_not_release_it(cli):
    cli("allocate", "-f", SHOP)
    assert "allocate" in cli("history", "--pod", "db").stdout
    assert json.loads(cli("release", "db", "--json", status=1).stdout)["code"] == "unknown_pod"


def test_a_time_of_day_is_the_last_such_time(cli):
    soon = datetime.now(UTC) + timedelta(minutes=5)
    result = cli("history", "--since", f"{soon:%H:%M}Z")
    assert f"taken as {soon - timedelta(days=1):%Y-%m-%dT%H:%M}:00Z" in result.stderr
    assert "configure" in result.stdout


def test_any_option_can_come_from_the_environment(cli):
    cli("allocate", NUMALEDGER_FILE=str(SHOP))
    assert len(cli("history", NUMALEDGER_LIMIT="2").stdout.splitlines()) == 2


def test_a_pod_given_twice_with_different_sizes_writes_nothing(cli, ledger):
    text = "pod: {name: db}\ncpus: 2\n---\npod: {name: db}\ncpus: 4\n"
    assert "twice" in cli("allocate", "-f", "-", stdin=text, status=1).stderr
    assert ledger.state.seq == 1


def test_an_export_replaces_no_other_ledger_nor_a_copy_of_one(cli, small, tmp_path):
    cli("backup", "-o", tmp_path / "copy")
    for target in small.path, f"{small.path}-wal", tmp_path / "copy":
        assert "own files" in cli("export", "-o", target, status=1).stderr


def test_history_pages_through_a_long_log(cli, ledger):
    (allocate,) = place(ledger.state, request("db"))
    ledger.append(*[allocate, Release("db")] * 1100)

    def seqs(*options):
        return [e["seq"] for e in json.loads(cli("history", "--json", *options).stdout)["events"]]

    assert seqs() == list(range(1, 2202))
    assert seqs("--last", 2, "--kind", "allocate") == [2198, 2200]
    assert seqs("--limit", 1500, "--after", 1)[-1] == 1501
    assert seqs("--until", "15m") == []
    assert "day or the month" in cli("history", "--since", "01/02/2027", status=1).stderr


def test_a_reason_cannot_act_on_the_terminal(cli, ledger):
    ledger.decide(place, request("[red]db"))
    ledger.append(Release("[red]db", reason="\x1b]0;owned\x07\n\u202e"))
    output = cli("history", "--last", 1, colour=True).stdout
    assert "shop/[red]db" in output
    assert r"\x1b]0;owned\x07\n\u202e" in output


def test_the_topology_command_needs_no_ledger_and_agrees_with_one(cli, tmp_path):
    sysfs = write_sysfs(tmp_path / "sys", D16)
    assert cli("topology", "--sysfs", sysfs, "--json").stdout == cli("topology", "--json").stdout
    assert cli("topology").stdout.startswith("16 CPUs, 8 cores, 2 L3 groups, 2 NUMA nodes")


def test_an_export_verifies_until_it_is_cut(cli, tmp_path):
    out = tmp_path / "out.jsonl"
    cli("allocate", "-f", SHOP)
    assert "events 1 to 3" in cli("export", "-o", out).stdout
    assert cli("export").stdout_bytes.splitlines()[1:-1] == out.read_bytes().splitlines()[1:-1]
    assert json.loads(cli("verify", out, "--json").stdout)["last"] == 3
    assert cli("verify").stdout == cli("verify", "-", stdin=out.read_bytes()).stdout
    out.write_bytes(b"".join(out.read_bytes().splitlines(keepends=True)[:-1]))
    assert "cut short" in cli("verify", out, status=1).stderr


def test_an_export_replaces_neither_the_ledger_nor_a_good_file_with_a_bad(cli, ledger, tmp_path):
    assert "own files" in cli("export", "-o", ledger.path, status=1).stderr
    (allocate,) = place(ledger.state, request("db"))
    ledger.append(*[allocate, Release("db")] * 600)
    (out := tmp_path / "out").write_text("yesterday's")
    with closing(sqlite3.connect(ledger.path)) as raw, raw:
        raw.execute("UPDATE events SET body = replace(body, 'shop', 'ship') WHERE seq = 60")
    assert "event 60" in cli("export", "-o", out, status=1).stderr
    assert "event 60" in cli("verify", status=1).stderr
    assert out.read_text() == "yesterday's"
    assert len(cli("history", status=1).stdout.splitlines()) == 59


@pytest.mark.parametrize("content", [None, b"", b"apiVersion: v1\n" * 100])
def test_a_file_that_is_not_a_ledger_is_named_and_left_alone(cli, tmp_path, content):
    (folder := tmp_path / "other").mkdir()
    if content is not None:
        (folder / "file").write_bytes(content)
    assert "ledger" in cli("allocate", "-f", SHOP, "--db", folder / "file", status=1).stderr
    assert [file.read_bytes() for file in folder.iterdir()] == [content] * (content is not None)


def test_a_token_is_not_sent_in_the_clear_beyond_loopback(cli, monkeypatch):
    monkeypatch.setattr("httpx.Client", None)  # Were the guard to fail, nothing would be sent.
    result = cli("status", "--server", "http://node.invalid", status=1, NUMALEDGER_TOKEN="t")
    assert "in the clear" in result.stderr


def test_what_the_demo_suggests_works(tmp_path):
    with serving(command="demo") as server:
        lines = []
        while "Ctrl-C" not in (line := server.process.stdout.readline()):
            lines.append(line)
        commands = [
            shlex.split(part) for part in re.findall(r"numaledger ([^&\n]+)", "".join(lines))
        ]
        assert len(commands) >= 5
        for command in commands:
            result = run(
                *command, cwd=tmp_path, NUMALEDGER_SERVER=server.url, NUMALEDGER_TOKEN=TOKEN
            )
            assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_is_in_the_manual(cli, command):
    assert "Usage:" in cli(command, "--help").stdout
    assert f"numaledger {command}" in (ROOT / "docs/cli.md").read_text()
