"""The example policy works, as a function and as a script."""

import ast
import runpy
from pathlib import Path

import pytest

import numaledger
from examples import emptiest_node
from numaledger import Refused, Term, Topology
from tests.builders import D16, request

SCRIPT = Path(emptiest_node.__file__)


def nodes_given(ledger, *requests):
    for one in requests:
        ledger.decide(emptiest_node.place, one)
    return [ledger.state.allocations[one.pod.uid].numa_nodes for one in requests]


def test_each_pod_goes_to_the_emptiest_node(ledger):
    assert nodes_given(ledger, request("a", 4), request("b", 4), request("c")) == [(1,), (0,), (1,)]


def test_the_example_keeps_required_affinity(ledger):
    db = request("db", 4, labels={"app": "db"})
    cache = request("cache", affinity=(Term({"app": "db"}),))
    assert nodes_given(ledger, db, cache) == [(1,), (1,)]


def test_the_example_leaves_shared_pods_on_their_pool(ledger):
    assert nodes_given(ledger, request("web", 0.5, qos="shared")) == [()]


@pytest.mark.parametrize(
    ("wanted", "code"),
    [(request("db", 9), "no_room"), (request("db", cores="whole"), "unsupported")],
)
def test_the_examples_refusals_are_recorded(ledger, wanted, code):
    with pytest.raises(Refused):
        ledger.decide(emptiest_node.place, wanted)
    assert [event.code for event in ledger.events(kind="refuse")] == [code]


def test_the_example_runs_as_a_script(monkeypatch, capsys):
    monkeypatch.setattr(Topology, "from_sysfs", lambda root: D16)
    runpy.run_path(str(SCRIPT), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "shop/cart has CPUs 0",
        "shop/search has CPUs 4,12",
        "shop/giant needs 4096 CPUs on one node, and at most 7 fit",
        "The log holds: configure, allocate, allocate, refuse",
    ]


def test_the_example_imports_only_public_names():
    imports = [n for n in ast.walk(ast.parse(SCRIPT.read_text())) if isinstance(n, ast.ImportFrom)]
    (ours,) = [node for node in imports if node.module.startswith("numaledger")]
    assert ours.module == "numaledger"
    assert {name.name for name in ours.names} <= set(numaledger.__all__)
