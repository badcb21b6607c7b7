"""What an agent tells the log: where the kernel differs, and what the kubelet has decided."""

from numaledger import Allocate, CpuSet, Invalid, Move, Observe, Release, Resize
from numaledger.store.allocation import Finding
from tests.builders import request
from tests.store.steps import NOON, give, pooled, rejected


def test_drift_is_remembered_until_it_ends_and_changes_no_assignment(small):
    small.append(give("a", "1,5"))
    (event,), state, _ = small.append(Observe("a", CpuSet("0-7"), since=NOON))
    assert (event.code, event.wanted, event.since) == ("drift", {1, 5}, NOON)
    assert state.observed == {"a": {"": Finding("drift", CpuSet("0-7"), "as it was found")}}
    assert state.cpus_of("a") == {1, 5}
    (event,), state, _ = small.append(Observe("a", CpuSet("1,5")))
    assert (event.code, state.observed) == ("agreed", {})
    assert small.append(Observe("a", None), Release("a")).state.observed == {}


def test_each_container_differs_and_agrees_by_itself(small):
    small.append(give("a", "1,5"), Observe("a", None, "failed", "app", reason="no answer"))
    small.append(Observe("a", None, "unpinned", "log"), Observe("a", None, "agreed", "log"))
    assert small.state.observed == {"a": {"app": Finding("failed", None, "no answer")}}
    assert small.replay() == small.state


def test_a_pod_that_was_put_on_the_shared_pool_is_degraded(small):
    small.append(pooled("a"), Observe("a", None, "degraded", reason="no room"))
    assert small.state.degraded == {"a": ("shop/a runs on the shared pool for now: no room",)}


def test_a_node_is_watched_from_a_start_to_a_stop(small):
    codes = ["downtime", "started", "applied", "downtime", "stopped"]
    watched = [small.append(Observe(code=code)).state.watched for code in codes]
    assert watched == [False, True, True, True, False]
    assert small.state.changed_seq == 1


def test_an_observation_is_about_a_pod_or_about_the_node(small):
    small.append(give("a", "1"))
    for wrong in (Observe(), Observe(code="drift"), Observe("a", code="started")):
        rejected(small, "invalid", wrong, error=Invalid)


def test_a_node_that_only_records_changes_pods_only_as_facts(small):
    small.append(give("a", "1", movable=False), give("b", "2"))
    small.configure(mode="record")
    assert "--enforce" in rejected(small, "recording", Move("b", CpuSet("3")))
    rejected(small, "recording", Resize(request("b", 2), CpuSet("2-3")))
    small.append(Move("a", CpuSet("0"), fact=True))
    small.append(Resize(request("b", 2), CpuSet("0,2"), fact=True))
    assert (small.state.cpus_of("b"), small.state.degraded.keys()) == ({0, 2}, {"a", "b"})


def test_a_pod_stays_managed_when_it_moves(small):
    small.append(Allocate(request("a", 1), CpuSet("1"), managed=True), Move("a", CpuSet("2")))
    assert small.state.allocations["a"].managed
