"""A plan is shown first, and applied only on a yes."""

import json
import os
import pty
import subprocess
import sys

import pytest

from numaledger import Allocate, CpuSet
from tests.builders import request

ISOLATE = "rebalance", "isolate", "checkout"


@pytest.fixture(autouse=True)
def neighbours(ledger):
    ledger.append(
        Allocate(request("checkout", 3), CpuSet("1-2,9")),
        Allocate(request("noisy", 1), CpuSet("10")),
    )


def test_a_plan_is_shown_applied_with_its_reason_and_undone(cli, ledger):
    lines = [" ".join(line.split()) for line in cli(*ISOLATE, "--yes").stdout.splitlines()]
    assert {"shop/noisy 10 3", "shop/checkout 1-2,9 stays, cores: isolate"} < {*lines}
    assert "pods sharing a core 2 0" in lines
    assert lines[-1] == "Applied, up to seq 5. To reverse it: numaledger rebalance undo 5"
    cli("rebalance", "undo", 5, "--yes", "--reason", "no better")
    reasons = [event.reason for event in ledger.events(kind="move")]
    assert reasons[0].startswith("isolate: Moving shop/noisy to CPU 3 gives shop/checkout")
    assert (reasons[-1], str(ledger.state.dedicated)) == ("no better", "1-2,9-10")


def test_with_no_terminal_not_even_a_piped_yes_applies_a_plan(cli, ledger):
    result = cli(*ISOLATE, stdin="y\n", status=1, NUMALEDGER_YES="1")
    assert ("give --yes" in result.stderr, "shop/noisy" in result.stdout) == (True, True)
    assert ledger.seq == 3


@pytest.mark.parametrize(("typed", "status", "seq"), [("y\n", 0, 5), ("\n", 1, 3)])
def test_on_a_terminal_it_asks_and_the_default_is_no(ledger, typed, status, seq):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    command = [sys.executable, "-c", "from numaledger.cli.main import main; main()", *ISOLATE]
    result = subprocess.run(
        [*command, "--db", ledger.path], stdin=terminal, capture_output=True, timeout=60
    )
    os.close(keyboard)
    os.close(terminal)
    assert (result.returncode, ledger.seq) == (status, seq)
    assert b"Apply this plan? [y/N]" in result.stderr


def test_a_dry_run_wins_over_yes_and_json_is_one_document(cli, ledger):
    plan = json.loads(cli(*ISOLATE, "--yes", "--dry-run", "--json").stdout)
    assert (len(plan["moves"]), "applied" in plan, ledger.seq) == (2, False, 3)
    assert json.loads(cli(*ISOLATE, "--yes", "--json").stdout)["applied"]["seq"] == 5


def test_there_is_nothing_to_ask_if_nothing_is_needed(cli):
    assert cli("rebalance", "consolidate").stdout == "No pod is more split than it has to be.\n"


def test_fit_takes_a_file_and_a_limit(cli):
    wanted = "{pod: {uid: db, namespace: shop, name: db}, cpus: 6, numa: {0: 6}}"
    fit = "rebalance", "fit", "-f", "-", "--dry-run"
    assert "Moving 2 pods (4 CPUs) makes room for shop/db." in cli(*fit, stdin=wanted).stdout
    assert "at most 1 move" in cli(*fit, "--max-moves", 1, stdin=wanted, status=1).stderr
    cli("rebalance", "fit", status=2)


def test_an_evacuated_node_is_uncordoned_in_part_or_whole(cli, ledger):
    assert "stay remote" in cli("rebalance", "evacuate", "node:0", "--yes").stderr
    assert cli("rebalance", "uncordon", "0-3").stdout == "Uncordoned: 0-3. Still cordoned: 8-11.\n"
    assert "nothing to uncordon" in cli("rebalance", "uncordon", "node:1").stdout
    cli("rebalance", "uncordon", "--dry-run")
    assert str(ledger.state.cordoned) == "8-11"
    cli("rebalance", "uncordon")
    assert (str(ledger.state.cordoned), ledger.state.allocations["noisy"].numa_nodes) == ("", (1,))


def test_undo_is_not_offered_for_a_plan_that_cannot_be_undone(cli, ledger):
    ledger.append(Allocate(request("web", 6, qos="shared", numa={0: 6}), numa_nodes=(0,)))
    result = cli("rebalance", "evacuate", "3,10-11", "--yes", "--max-moves", 1)
    assert ("cannot be undone" in result.stderr, "undo " in result.stdout) == (True, False)
