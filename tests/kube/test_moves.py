"""Moves of running pods: what is written to whom, and who may start while one is in flight."""

import re
import time

import pytest

from numaledger import CpuSet, Move, Refused
from numaledger.kube.plugin import RECONNECT_SECONDS
from tests.builders import D16
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig

OLD, NEW = "1,9", "4,12"
ON_NODE_0 = {"numaledger/numa": '{"0": 2}'}


@pytest.fixture
def rig():
    with Rig(D16) as rig:
        yield rig


@pytest.fixture(params=["running", "restarted"])
def stuck(rig, request):
    """Pod a has been moved, and the runtime fails every update."""
    assert rig.run_pod("a", 2)["cpus"] == OLD
    rig.runtime.applies = False
    rig.agent.ledger.append(Move("a", CpuSet(NEW)))
    if request.param == "restarted":
        rig.agent.kill()
        rig.restart()
    return rig


def test_a_move_reaches_the_container_and_the_log_has_the_time_that_it_took(rig):
    rig.run_pod("a", 2)
    rig.run_pod("web")
    (move,) = rig.agent.ledger.append(Move("a", CpuSet(NEW))).events
    (applied,) = eventually(lambda: rig.agent.events(kind="observe", after=move.seq))
    assert (applied.code, applied.since <= move.time < applied.time) == ("applied", True)
    assert (rig.runtime.setting("a"), CpuSet(rig.runtime.setting("web")) & CpuSet(NEW)) == (
        NEW,
        set(),
    )
    eventually(lambda: rig.runtime.setting("web") == "0-3,5-11,13-15", "the pool to grow")
    assert rig.runtime.written == ["web", "a", "web"]  # It gains the old CPUs once a has left.


def test_a_resize_by_another_process_reaches_the_running_container(rig):
    rig.run_pod("a", 2)
    for cpus in (4, 2):
        resized = rig.agent.api.patch("/v1/allocations/a", json={"cpus": cpus}).json()["cpus"]
        rig.agent.shows("a", "applied", resized)
        assert (rig.runtime.setting("a"), len(CpuSet(resized))) == (resized, cpus)
    assert (resized, rig.runtime.written) == (OLD, ["a", "a"])


def test_a_pod_that_requires_the_old_cpus_waits_for_the_move(stuck):
    assert stuck.schedule("b", 2, annotations=ON_NODE_0)["cpus"] == OLD
    with pytest.raises(Refused, match="default/b must wait: default/a has yet to leave 1,9"):
        stuck.runtime.start("b")
    stuck.runtime.applies = True
    stuck.agent.shows("a", "applied", NEW)
    assert stuck.runtime.start("b") == OLD


@pytest.mark.parametrize("cpu", [None, 2], ids=["shared", "dedicated"])
def test_any_other_starts_elsewhere_and_is_degraded_until_the_move_is_done(stuck, cpu):
    stuck.schedule("filler", 2, annotations={"numaledger/numa": '{"1": 2}'})
    decided = CpuSet(stuck.schedule("b", cpu)["cpus"])
    if cpu:
        decided = stuck.agent.ledger.append(Move("b", CpuSet(OLD))).state.cpus_of("b")
    assert decided >= CpuSet(OLD)
    assert CpuSet(stuck.runtime.start("b")) == stuck.agent.ledger.state.shared - CpuSet(OLD)
    (why,) = eventually(lambda: stuck.agent.allocation("b")["degraded"], "b to be degraded")
    assert "default/a has yet to leave 1,9" in why
    assert "b" not in stuck.runtime.written
    stuck.runtime.applies = True
    eventually(lambda: stuck.agent.codes("b") == ["degraded", "agreed"], "b to have its CPUs")
    assert [stuck.runtime.setting(name) for name in "ab"] == [NEW, str(decided)]
    assert stuck.agent.shows("b", "applied")["degraded"] == []


def test_a_pod_that_is_already_running_is_never_kept_from_restarting(stuck):
    pod = stuck.api.add(manifest("b", 2, annotations=ON_NODE_0) | {"status": {"phase": "Running"}})
    stuck.api.tell("ADDED", pod)
    assert stuck.agent.allocation("b")["cpus"] == OLD
    assert not CpuSet(stuck.runtime.start("b")) & CpuSet(OLD)


def test_a_pod_that_must_not_move_is_never_written_to_and_a_plan_names_all_that_are(rig):
    rig.run_pod("a", 2, annotations={"numaledger/movable": "false", **ON_NODE_0})
    rig.run_pod("web")
    cgroup = rig.runtime.cgroups / "kubepods/poda"
    (cgroup / "cpu.max").write_text("max 100000")
    written = {file: file.stat().st_mtime_ns for file in cgroup.rglob("*")}
    for number in range(100):  # Each arrival takes a reconcile of its own.
        rig.api.tell("ADDED", rig.api.add(manifest(f"job-{number}")))
        while f"job-{number}" not in rig.agent.ledger.state.allocations:
            assert rig.agent.process.poll() is None
            time.sleep(0.005)
        rig.api.tell("DELETED", rig.api.pods.pop(f"job-{number}"))
    rig.agent.released("job-99")
    for name, cpus, place in (("b", 2, "2,10"), ("c", 4, "4-5,12-13"), ("d", 2, "6,14")):
        rig.run_pod(name, cpus)
        if rig.agent.ledger.state.cpus_of(name) != CpuSet(place):
            rig.agent.ledger.append(Move(name, CpuSet(place)))
        rig.agent.shows(name, "applied", place)
    rig.agent.shows("web", "applied")
    rig.agent.stop()
    rig.restart()

    earlier = len(rig.runtime.written)
    large = {"pod": {"uid": "e", "namespace": "default", "name": "e"}, "cpus": 4, "numa": "single"}
    plan = rig.agent.api.post("/v1/rebalance/plan", json={"goal": "fit", "request": large}).json()
    assert rig.agent.api.post("/v1/rebalance", json=plan | {"reason": "to fit e"}).is_success
    for name in rig.runtime.containers:
        rig.agent.shows(name, "applied")
    named = [re.search(r"default/(\w+)", line)[1] for line in plan["touched"]]
    assert sorted({*rig.runtime.written[earlier:]}) == sorted(named)
    assert {"web"} < set(named)
    rig.run_pod("e", 4, annotations={"numaledger/numa": "single"})
    assert "a" not in rig.runtime.written
    assert written == {file: file.stat().st_mtime_ns for file in cgroup.rglob("*")}


def test_a_runtime_that_turns_updates_away_is_not_asked_again_for_every_event(rig):
    rig.run_pod("a", 2)
    tries = []
    rig.runtime._welcome = lambda _: tries.append(time.monotonic())
    rig.agent.ledger.append(Move("a", CpuSet(NEW)))
    eventually(lambda: rig.api.tell("MODIFIED", rig.api.pods["a"]) or tries[3:], "four tries")
    assert tries[3] - tries[0] >= 3 * RECONNECT_SECONDS
