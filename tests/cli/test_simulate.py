"""`numaledger simulate`, as its users run it."""

import json
import sys

import pytest
from click.testing import CliRunner

from numaledger import CpuSet, Refused, Release, Topology
from numaledger.audit.exporting import export
from numaledger.cli.main import main
from numaledger.policies import place
from numaledger.store.shapes import grid
from tests.builders import D16, request
from tests.machines import write_sysfs

BUILT_IN = "numaledger.policies:place"
POLICIES = r"""
from numaledger import Allocate, CpuSet
from numaledger.policies import place as same

def highest(state, request):
    print("thinking aloud")
    return Allocate(request, CpuSet([*state.free][-request.cpus:]), reason="the \x1b[2Jhighest")

def broken(state, request):
    raise SystemExit("gave up")
"""


def run(*arguments, **environment):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], env=environment)


def report(*arguments, **environment):
    result = run(*arguments, "--json", **environment)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def counts(*arguments, **environment):
    score = report(*arguments, **environment)["scores"][BUILT_IN]
    return score["arrivals"], score["placed"], score["refused"], score["avoidable"]


@pytest.fixture(autouse=True)
def own_policies(tmp_path, monkeypatch):
    (tmp_path / "trial.py").write_text(POLICIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    yield
    sys.modules.pop("trial", None)


@pytest.fixture
def record(ledger, tmp_path):
    """Two pods leave two CPUs on each node, and a third that needs four on one is refused."""
    ledger.decide(place, request("a", 4))
    ledger.decide(place, request("b", 6))
    with pytest.raises(Refused):
        ledger.decide(place, request("c", 4, numa="single"))
    ledger.append(Release("a"))
    file = tmp_path / "node.jsonl"
    file.write_bytes(b"".join(export(ledger)))
    return file


def test_an_export_runs_on_its_own_machine_whatever_the_environment(record):
    assert counts(record, NUMALEDGER_SHAPE="2s-96", NUMALEDGER_RESERVED="") == (3, 2, 1, 1)


def test_an_export_runs_on_another_machine_or_with_other_cpus_reserved(record, tmp_path):
    assert counts(record, "--shape", "2s-96") == (3, 3, 0, 0)
    assert counts(record, "--sysfs", write_sysfs(tmp_path / "sys", grid())) == (3, 1, 2, 0)
    assert counts(record, "--reserved", "") == (3, 3, 0, 0)


def test_the_table_has_a_row_for_each_policy(record):
    lines = run(record, "--policy", BUILT_IN, "--policy", "trial:same").stdout.splitlines()
    assert lines[0] == f"3 arrivals ({record}) on 16 CPUs in 2 NUMA nodes, reserving 0,8"
    assert lines[1].split()[:6] == ["POLICY", "PLACED", "REFUSED", "AVOIDABLE", "NUMA", "SPLITS"]
    assert lines[3].split()[:7] == ["trial:same", "2", "1", "1", "0", "0", "0"]
    assert lines[-1] == f"trial:same gave the same answers as {BUILT_IN}."


def test_the_first_difference_is_shown_with_reasons_that_stay_text(record):
    lines = run(record, "--policy", BUILT_IN, "--policy", "trial:highest").stdout.splitlines()
    assert lines[5:8] == [
        "First difference, at request 1 (seq 2)",
        "shop/a asks for 4 dedicated CPUs, numa: prefer. Free: 1-7,9-15",
        f"  {BUILT_IN}: CPUs 1-2,9-10 on node 0",
    ]
    assert lines[-2:] == ["  trial:highest: CPUs 12-15 on node 1", r"    the \x1b[2Jhighest"]


def test_what_a_policy_prints_stays_out_of_the_json(record):
    (case,) = report(record, "--policy", BUILT_IN, "--policy", "trial:highest")["differences"]
    assert (case["seq"], case["answers"]["trial:highest"]["cpus"]) == (2, "12-15")


def test_a_policy_that_fails_is_a_result_and_not_a_crash(record):
    result = run(record, "--policy", "trial:broken")
    lines = result.stdout.splitlines()
    assert result.exit_code == 0
    assert (lines[1].split()[4], lines[2].split()[4]) == ("RAISED", "3")
    assert lines[-2:] == ["  trial:broken: raised", "    SystemExit: gave up"]


def test_a_synthetic_run_follows_its_options():
    churn = "--shape", "2s-32", "--arrivals", 200, "--numa", "single"
    assert counts(*churn) == counts(*churn) != counts(*churn, NUMALEDGER_SEED="1")
    assert counts(*churn, "--load", 0.01) == (200, 200, 0, 0)
    assert report(*churn)["demand"] == {"seed": 0, "arrivals": 200, "load": 0.8, "numa": "single"}


def test_the_default_machine_is_this_one_if_it_has_cpus_to_give(monkeypatch):
    monkeypatch.setattr(Topology, "from_sysfs", lambda root: D16)
    assert CpuSet(report("--arrivals", 5)["reserved"]) == {0, 8}
    monkeypatch.setattr(Topology, "from_sysfs", lambda root: grid(cores_per_l3=2))
    assert "only 2 CPUs to give; pass an export, --sysfs DIR, or a shape" in run().stderr


def test_a_changed_export_gives_no_report(record):
    record.write_bytes(record.read_bytes().replace(b'"name":"b"', b'"name":"x"'))
    result = run(record)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "event 3 does not match its hash" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("node.jsonl --seed 3", "an export has its own demand; leave out --seed"),
        ("missing.jsonl", "cannot read missing.jsonl"),
        ("--shape 1s-8 --sysfs .", "only one of --sysfs and --shape"),
        ("--shape 1s-8 --reserved 0-7", "no CPU to give"),
        ("--shape 1s-8 --reserved 99", "not CPU 99"),
        ("--shape 1s-8 --load nan", "such as 0.8"),
        ("--shape 1s-8 --policy trial:missing", "cannot load the policy trial:missing"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    result = run(*arguments.split())
    assert result.exit_code != 0
    assert message in result.stderr
