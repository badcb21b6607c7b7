"""The placement benchmark counts what it says it counts. Its times are never judged here."""

import pytest

from benchmarks import kubelet
from benchmarks.placement import __main__ as placement
from benchmarks.placement.quality import POLICIES, cells, churn
from benchmarks.placement.setting import MODES
from benchmarks.placement.speed import crowded
from numaledger import Allocate, CpuSet, Invalid, Refused, State
from numaledger.store.shapes import SHAPES, grid
from tests.builders import D16, request
from tests.machines import without, write_sysfs

TWO_FREE_ON_EACH_NODE = State.empty(D16, CpuSet.parse("0,8")).after(
    Allocate(request("a", 4), CpuSet.parse("1-2,9-10")),
    Allocate(request("b", 6), CpuSet.parse("4-6,12-14")),
)


def test_the_kubelet_refuses_to_cross_nodes_only_for_single():
    assert str(kubelet.place(TWO_FREE_ON_EACH_NODE, request("c", 4)).cpus) == "3,7,11,15"
    with pytest.raises(Refused, match="single-numa-node"):
        kubelet.place(TWO_FREE_ON_EACH_NODE, request("c", 4, numa="single"))


def test_the_kubelet_has_its_l3_option_on():
    state = State.empty(grid(l3_per_node=2), CpuSet.parse("0-1,8-9"))
    assert str(kubelet.place(state, request("a", 6)).cpus) == "4-6,12-14"


def test_the_kubelet_does_not_guess_at_modes_that_it_lacks():
    with pytest.raises(Invalid, match="no rule for numa: spread"):
        kubelet.place(State.empty(D16), request("a", numa="spread"))


def test_single_never_splits_a_pod_and_prefer_refuses_only_when_full():
    single, prefer = (churn(SHAPES["2s-32"](), numa, 2, 150) for numa in MODES)
    for name in POLICIES:
        assert single[name]["numa_splits"] == 0 < single[name]["avoidable"]
        assert prefer[name]["avoidable"] == 0 < prefer[name]["numa_splits"]
    assert prefer["kubelet"]["refused"] == prefer["numaledger"]["refused"] > 0


def test_times_are_taken_on_256_cpus_with_200_pods():
    sizes = [(len(s.topology.online), len(s.allocations)) for s in crowded().values()]
    assert sizes == [(256, 200), (256, 200)]


def test_without_captures_it_runs_on_the_built_in_shapes(monkeypatch, tmp_path):
    monkeypatch.setattr(placement, "SHARED_DATA", tmp_path)
    assert [*placement.machines([])] == [*SHAPES]


def test_it_prints_counts_and_targets_and_names_the_machines_left_out(tmp_path, capsys):
    machine = SHAPES["2s-32"]()
    even = write_sysfs(tmp_path / "even", machine)
    uneven = write_sysfs(tmp_path / "uneven", without(machine, [31]))
    placement.main([str(even), str(uneven), "--seeds", "1", "--arrivals", "40"])
    lines = capsys.readouterr().out.splitlines()

    assert lines[0].startswith(f"Left out {uneven}: its cores or sockets differ in size")
    counts = cells(churn(machine, "single", 1, 40))
    assert f"| {even} * | 32 | single | {' | '.join(counts)} |" in lines
    assert sum(line.startswith("| 2048 | 64 |") for line in lines) == 1
    assert sum(line.startswith(("- Met: ", "- MISSED: ")) for line in lines) == 8
