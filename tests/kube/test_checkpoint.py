"""The kubelet's checkpoint is read in each version, and adopted as it is."""

import json

import pytest

from numaledger import CpuSet, Invalid, State
from numaledger.kube.adoption import keep, record, reservation
from numaledger.kube.checkpoint import Checkpoint, manages_memory, read_checkpoint
from tests.builders import S8
from tests.cluster.workloads import container
from tests.kube.pods import claim
from tests.machines import shared_file

EMPTY = State.empty(S8, CpuSet("0,4"))
V2 = {"policyName": "static", "defaultCpuSet": "0,2-4,6-7", "entries": {"db": {"main": "1,5"}}}


def static(**pods):
    entries = {uid: {n: CpuSet(cpus) for n, cpus in own.items()} for uid, own in pods.items()}
    return Checkpoint("static", containers=entries)


def read(folder, fields):
    (folder / "cpu_manager_state").write_text(json.dumps(fields))
    return read_checkpoint(folder)


@pytest.mark.parametrize(
    "fields",
    [
        V2,
        {
            "policyName": "static",
            "defaultCPUSet": "0,2-4,6-7",
            "podEntries": {"db": {"cpuSet": "1,5"}},
        },
        {"policyName": "none", "defaultCpuSet": "", "data": json.dumps(V2 | {"baselines": {}})},
    ],
    ids=["v2", "v3", "v4"],
)
def test_each_version_gives_the_same_cpus(tmp_path, fields):
    found = read(tmp_path, fields)
    assert (found.policy, str(found.shared), found.cpus_of("db")) == ("static", "0,2-4,6-7", {1, 5})


def test_published_checkpoints_are_read_unless_they_name_no_pods(tmp_path):
    unread = []
    for sample in sorted(shared_file("checkpoints/kubelet").iterdir()):
        try:
            found = read(tmp_path, json.loads(sample.read_text()))
            assert found.shared or found.policy == "none", sample.name
        except Invalid:
            unread.append(sample.name[:2])
    assert set(unread) == {"v1"}


@pytest.mark.parametrize("fields", [[], {}, V2 | {"entries": {"id": "1"}}, V2 | {"data": "{"}])
def test_a_file_that_is_too_old_or_malformed_is_named(tmp_path, fields):
    with pytest.raises(Invalid, match="cpu_manager_state"):
        read(tmp_path, fields)


def test_no_file_means_no_manager(tmp_path):
    assert (read_checkpoint(tmp_path).policy, manages_memory(tmp_path)) == ("none", False)


def test_cpus_in_no_set_are_strictly_reserved(tmp_path):
    strict = read(tmp_path, V2 | {"defaultCpuSet": "2-3,6"})
    assert reservation(EMPTY, strict) == {"strict_reservation": True, "reserved": {0, 4, 7}}
    assert not reservation(EMPTY, read(tmp_path, V2))["strict_reservation"]


def test_a_guaranteed_pod_waits_for_the_static_policy_and_for_no_other():
    assert record(EMPTY, claim("db", 2), static()) == []
    (adopted,) = record(EMPTY, claim("db", 2), Checkpoint())
    assert (adopted.request.qos, adopted.request.cpus, adopted.fact) == ("shared", 2, True)


def test_slices_are_kept_as_found_and_what_the_kubelet_changes_is_a_fact():
    containers = [container(cpu=2), container("log", "100m")]
    pod = claim("db", containers=containers, initContainers=[container("setup", 2)])
    state, kinds = EMPTY, []
    for main in ("0-1", "0-1", "1,3", "1,3,7"):
        decisions = record(state, pod, static(db={"setup": "1,5", "main": main}))
        state = state.after(*decisions)
        kinds += [decision.kind for decision in decisions if decision.fact]
        assert state.cpus_of("db", "main") == CpuSet(main)
        assert state.cpus_of("db", "log") == S8.online - CpuSet(main) - {5}
    assert kinds == ["allocate", "move", "resize"]


def test_containers_that_share_the_rest_of_a_pod_s_set_get_no_slice():
    pod = claim("db", containers=[container(cpu=2), container("a"), container("b")])
    checkpoint = static(db={"main": "1,5", "a": "2,6", "b": "2,6"})
    state = EMPTY.after(*record(EMPTY, pod, checkpoint))
    assert [str(state.cpus_of("db", name)) for name in ("main", "a")] == ["1,5", "2,6"]
    assert (state.degraded, record(state, pod, checkpoint)) == ({}, [])


@pytest.mark.parametrize(("found", "kept"), [("3,7", True), ("0-7", False), ("0,4", False)])
def test_a_running_pod_keeps_cpus_that_are_its_own(found, kept):
    decisions = keep(EMPTY, claim("db", 2), {"main": CpuSet(found)})
    assert [str(one.cpus) for one in decisions] == [found] * kept


def test_the_operator_s_reservation_wins_over_the_checkpoint(tmp_path):
    strict = read(tmp_path, V2 | {"defaultCpuSet": "2-3,6"})
    assert reservation(EMPTY, strict, CpuSet("0"))["reserved"] == {0}
