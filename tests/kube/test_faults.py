"""What the real programs cannot be made to do on cue, or on a machine with two CPUs."""

import json
import resource
import time

import pytest

from numaledger import CpuSet, Move, Reclaim, Refused, Release
from numaledger.kube import messages
from numaledger.kube.heartbeat import last_heartbeat
from tests.builders import D16
from tests.cluster.waiting import LIMIT_SECONDS, eventually
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig
from tests.store.steps import give

PATIENCE = 5
FETCH_SECONDS, NRI_LIMIT_SECONDS = 0.5 * PATIENCE, 2 * PATIENCE


@pytest.fixture
def rig():
    with Rig(D16, patience=PATIENCE) as rig:
        yield rig


def hanging(state, request):
    time.sleep(1000)


def test_an_update_that_does_not_take_is_shown_with_its_error_and_retried(rig):
    rig.run_pod("a", 2)
    rig.runtime.applies = False
    rig.agent.ledger.append(Move("a", CpuSet("4,12")))
    assert rig.agent.allocation("a")["actual"]["status"] == "pending"
    eventually(lambda: rig.agent.codes("a") == ["failed"], "the failure")
    assert rig.agent.allocation("a")["actual"] == {
        "status": "pending",
        "containers": {"main": "1,9"},
        "error": "the runtime was sent cpus 4,12, and the cgroup has not changed",
    }
    rig.runtime.applies = True
    rig.agent.shows("a", "applied", "4,12")
    assert rig.agent.codes("a") == ["failed", "agreed"]


def test_cpus_that_the_kernel_would_refuse_are_left_out_and_no_empty_set_is_sent(rig):
    (rig.runtime.cgroups / "kubepods/cpuset.cpus.effective").write_text("0-3,8")
    rig.schedule("a", 2)
    assert rig.runtime.start("a") == "1"
    rig.agent.ledger.append(Move("a", CpuSet("4,12")))
    eventually(lambda: "does not allow CPUs 4,12" in rig.agent.allocation("a")["actual"]["error"])
    assert (rig.runtime.setting("a"), rig.runtime.written) == ("1", [])


def test_a_container_with_none_of_its_cpus_allowed_starts_on_the_pool_with_its_quota(rig):
    (rig.runtime.cgroups / "kubepods/cpuset.cpus.effective").write_text("0,2-8,10-15")
    assert rig.schedule("a", 2)["cpus"] == "1,9"
    assert (rig.runtime.start("a"), rig.runtime.adjusted.quota.value) == ("0,2-8,10-15", 0)


def test_a_pod_that_is_fetched_does_not_overtake_one_that_is_degraded():
    with Rig(D16, hurried=True, patience=PATIENCE) as rig:
        rig.agent.ledger.append(give("squatter", "1-7,9-15"))
        rig.run_pod("waiting", 8)
        rig.sweep()  # Only an agent with nothing else to do takes the short way.
        rig.api.add(manifest("new", 8))
        rig.agent.ledger.append(Release("squatter"))
        rig.runtime.start("new")
        classes = [rig.agent.allocation(name)["qos"] for name in ("waiting", "new")]
        assert classes == ["dedicated", "shared"]


def test_a_stream_of_arrivals_does_not_keep_the_agent_from_sweeping():
    with Rig(D16, hurried=True) as rig:
        (rig.folder / "cpu_manager_state").write_text("{")
        for number in range(2000):
            rig.api.add(manifest(f"job-{number}"))
            rig.runtime.start(f"job-{number}")
            if last_heartbeat(rig.agent.db).problems:
                break
        assert "cannot read" in last_heartbeat(rig.agent.db).problems[0]


def test_a_pod_that_is_fetched_waits_for_releases_that_are_due(rig):
    rig.run_pod("old", 14)
    rig.api.tell("DELETED", rig.api.pods.pop("old"))
    rig.api.add(manifest("new", 14, annotations={"numaledger/qos": "dedicated"}))
    rig.schedule("marker")
    with pytest.raises(Refused, match=r"default/old \(UID old\) is gone"):
        rig.runtime.start("new")
    rig.runtime.stop("old")
    assert rig.runtime.start("new") == "1-7,9-15"


def test_a_late_event_about_an_old_container_costs_its_pod_nothing(rig):
    own = rig.run_pod("a", 2)["cpus"]
    rig.runtime.stop("a")
    assert not CpuSet(rig.run_pod("b", 2)["cpus"]) & CpuSet(own)
    assert rig.runtime.start("a", "again") == own
    rig.runtime.call("StateChange", messages.StateChange(event=11, container={"id": "a"}))
    assert rig.agent.shows("a", "applied")["actual"]["containers"] == {"main": own}


def test_memory_nodes_are_set_only_for_bound_memory_and_not_beside_the_kubelet_s_manager(rig):
    bound = {"annotations": {"numaledger/numa": '{"1": 1}'}}
    rig.run_pod("floating", 1)
    rig.run_pod("bound", 1, **bound)
    rig.agent.stop()
    (rig.folder / "memory_manager_state").write_text(json.dumps({"policyName": "Static"}))
    rig.restart()
    rig.run_pod("managed", 1, **bound)
    mems = [rig.runtime.setting(name, "cpuset.mems.effective") for name in rig.runtime.containers]
    assert mems == ["0-1", "1", "0-1"]


def test_a_pod_that_the_watch_has_yet_to_tell_of_is_fetched(rig):
    rig.api.add(manifest("db", 2))
    assert rig.runtime.start("db") == "1,9"


def test_a_pod_is_fetched_and_placed_as_soon_as_its_sandbox_is_made(rig):
    for _ in range(100):  # So no list tells of it.
        rig.api.lists.put(None)
    rig.api.add(manifest("db", 2))
    rig.api.answers_gets.clear()
    rig.runtime.make_sandbox("db")  # Had this waited for the fetch, that would have failed.
    rig.api.answers_gets.set()
    assert rig.agent.allocation("db")["cpus"] == "1,9"


def test_a_pod_that_cannot_be_fetched_starts_on_the_shared_pool_and_is_pinned_later(rig):
    rig.run_pod("x", 2)
    pod = rig.api.add(manifest("db", 2, annotations={"numaledger/numa": "single"}))
    rig.api.answers_gets.clear()
    began = time.monotonic()
    assert rig.runtime.start("db") == "0,2-8,10-15"
    assert FETCH_SECONDS <= time.monotonic() - began < NRI_LIMIT_SECONDS
    assert "could not be fetched" in rig.agent.allocation("db")["degraded"][0]
    rig.api.tell("ADDED", pod)
    assert rig.agent.shows("db", "applied", "2,10")["degraded"] == []


def test_a_pod_that_meets_a_full_disk_starts_on_the_shared_pool_and_is_pinned_later(rig):
    rig.run_pod("x", 2)
    limits = resource.prlimit(pid := rig.agent.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    rig.api.add(manifest("db", 2, annotations={"numaledger/numa": "single"}))
    assert rig.runtime.start("db") == "0,2-8,10-15"
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    rig.agent.shows("db", "applied", "2,10")
    assert "downtime" in rig.agent.codes()


def test_the_runtime_is_answered_in_time_though_the_policy_hangs():
    policy = f"tests.kube.test_faults:{hanging.__name__}"
    with Rig(D16, "--policy", policy, patience=PATIENCE) as rig:
        rig.callback(rig.agent.kill)
        rig.api.add(manifest("db", 2))
        began = time.monotonic()
        assert rig.runtime.start("db") == "0-15"
        assert time.monotonic() - began < NRI_LIMIT_SECONDS


def test_a_method_from_a_newer_runtime_is_unimplemented_and_a_bad_message_stops_nothing(rig):
    assert rig.runtime.call("PostStartContainer", messages.Change()).status.code == 12
    garbled = rig.runtime.call("CreateContainer", messages.Register(name="\x07"))
    assert (garbled.status.code, garbled.payload) == (0, b"")
    assert rig.run_pod("db", 2)["cpus"] == "1,9"


def test_an_idle_agent_writes_no_event_and_stops_enforcing_if_the_kubelet_starts_to(rig):
    rig.run_pod("db", 2)
    seq = rig.agent.ledger.seq
    (rig.folder / "cpu_manager_state").write_text(json.dumps({"policyName": "static"}))
    assert rig.agent.process.wait(LIMIT_SECONDS) == 1
    assert [event.code for event in rig.agent.events(after=seq)] == ["stopped"]
    assert "declining to enforce" in rig.agent.output


def test_only_a_complete_list_after_an_expired_watch_releases_pods(rig):
    for name in "ab":
        rig.schedule(name, 2)
    seq, api = rig.agent.ledger.seq, rig.api
    api.answers_gets.clear()
    api.pods.clear()
    api.add(manifest("b", 2), uid="new-b")
    for page in (None, {"metadata": {"continue": "more"}, "items": []}, None):
        api.lists.put(page)
    api.lists.put({"metadata": {"resourceVersion": "9"}})
    asked = api.whole_lists
    api.tell("BOOKMARK", {"metadata": {"resourceVersion": "2"}})
    api.tell("ERROR", {"code": 410, "message": "too old"})
    eventually(lambda: api.whole_lists > asked, "the list after those that fail")
    assert rig.agent.events(after=seq) == []
    api.answers_gets.set()
    rig.agent.allocation("new-b")
    events = [(event.kind, event.pod.uid) for event in rig.agent.events(after=seq)]
    assert events == [("release", "a"), ("release", "b"), ("allocate", "new-b")]


def test_a_missing_or_unreadable_checkpoint_is_a_problem_and_ends_no_enforcer(rig):
    rig.agent.stop()
    (rig.folder / "cpu_manager_state").unlink()
    watches = len(rig.api.watches)
    rig.agent.start()
    assert "see --kubelet-dir" in rig.agent.output
    (rig.folder / "cpu_manager_state").write_text("{")

    def is_the_only_problem():
        return ["cannot read" in one for one in rig.agent.enforcement["problems"]] == [True]

    eventually(is_the_only_problem)
    eventually(lambda: rig.api.watches[watches:], "a watch")
    assert rig.run_pod("db", 2)["cpus"] == "1,9"


def test_a_recorder_dissolves_pools_and_releases_pods_though_the_checkpoint_is_unreadable(rig):
    rig.schedule("db", 2)
    rig.agent.ledger.append(Reclaim(1, CpuSet("7")))
    rig.agent.stop()
    (rig.folder / "cpu_manager_state").write_text("{")
    rig.api.pods.clear()
    rig.agent.start(*(option for option in rig.agent.options if option != "--enforce"))
    rig.agent.released("db")
    eventually(lambda: not rig.agent.ledger.state.reclaim, "the pool to be dissolved")
