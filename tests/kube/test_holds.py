"""No container enters CPUs that a dedicated one has yet to leave, and the log tells it truly."""

import pytest

from numaledger import CpuSet, Move, Refused, Release
from tests.builders import D16, S8
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.rig import Rig
from tests.store.steps import give

A, B, NEW = CpuSet("1,9"), CpuSet("2,10"), CpuSet("4,12")
SINGLE = {"numaledger/numa": "single"}


@pytest.fixture
def rig():
    with Rig(D16, hurried=True) as rig:
        yield rig


@pytest.fixture
def pair(rig):
    """Pods a and b run on A and B. Only b required its placement."""
    rig.run_pod("a", 2)
    assert rig.run_pod("b", 2, annotations=SINGLE)["cpus"] == str(B)
    return rig


def on(rig, name):
    return CpuSet(rig.runtime.setting(name))


def why(rig, name):
    return "".join(rig.agent.allocation(name)["degraded"])


def test_a_move_that_failed_is_not_called_applied_and_holds_up_word_of_no_other(pair):
    pair.runtime.stuck.add("a")
    (move,) = pair.agent.ledger.append(Move("a", NEW)).events
    eventually(lambda: pair.agent.codes("a") == ["failed"], "the failure")
    pair.sweep()
    assert pair.agent.codes(after=move.seq) == []
    pair.agent.ledger.append(Move("b", CpuSet("5,13")))
    eventually(lambda: pair.agent.codes(after=move.seq), "word of b")
    pair.runtime.stuck.clear()
    eventually(lambda: pair.agent.codes(after=move.seq) == ["applied"] * 2, "word of a")
    of_b, of_a = [e for e in pair.agent.events(kind="observe") if e.code == "applied"]
    assert ("except" in of_b.reason, "except" in of_a.reason) == (True, False)
    assert of_a.since <= move.time < of_b.since


def test_a_restart_keeps_a_newcomer_off_cpus_that_are_still_in_use(rig):
    rig.run_pod("a", 2)
    rig.runtime.stuck.add("a")
    rig.agent.ledger.append(Move("a", NEW))
    assert rig.schedule("b", 2)["cpus"] == str(A)
    rig.runtime.start("b")
    eventually(lambda: why(rig, "b"), "b to be degraded")
    rig.agent.kill()
    rig.restart()
    rig.sweep()
    assert (on(rig, "b") & A, rig.agent.codes("b")) == (set(), ["degraded"])
    assert not any("gave it" in event.reason for event in rig.agent.events("a", kind="observe"))


def test_a_running_pod_waits_on_its_own_cpus_and_its_containers_are_never_refused(pair):
    pair.runtime.stuck.add("a")
    pair.agent.ledger.append(Move("a", NEW), Move("b", A))
    assert eventually(lambda: why(pair, "b")) == (
        "default/b is kept off CPUs for now: default/a has yet to leave 1,9, so main is on 2,10"
    )
    assert "b" not in pair.runtime.written
    pair.runtime.stop("b")  # The API server still has it as pending.
    assert not CpuSet(pair.runtime.start("b")) & A
    pair.runtime.stuck.clear()
    assert pair.agent.shows("b", "applied", A)["actual"]["containers"] == {"main": str(A)}


def test_pods_that_swap_cpus_do_not_wait_for_each_other(pair):
    pair.agent.ledger.append(Move("a", B), Move("b", A))
    eventually(lambda: (on(pair, "a"), on(pair, "b")) == (B, A), "the swap")
    assert sorted(pair.runtime.written) == ["a", "b"]


def test_when_half_of_a_swap_fails_the_other_half_steps_aside_until_it_follows(pair):
    pair.runtime.stuck.add("a")
    pair.agent.ledger.append(Move("a", B), Move("b", A))
    assert "default/a has yet to leave 1,9" in eventually(lambda: why(pair, "b"), "b to give way")
    pair.sweep()
    assert (on(pair, "a"), on(pair, "b")) == (A, pair.agent.ledger.state.shared)
    assert pair.runtime.written.count("b") == 2
    pair.runtime.stuck.clear()
    eventually(lambda: (on(pair, "a"), on(pair, "b")) == (B, A), "the swap")


def test_a_chain_of_moves_is_made_from_its_free_end(pair):
    pair.agent.ledger.append(Move("a", B), Move("b", NEW))
    eventually(lambda: (on(pair, "a"), on(pair, "b")) == (B, NEW), "the moves")
    assert pair.runtime.written == ["b", "a"]


def test_why_a_container_is_held_names_no_pod_that_has_left(pair):
    pair.runtime.stuck |= {"a", "b"}
    pair.agent.ledger.append(Move("a", NEW), Move("b", CpuSet("5,13")))
    pair.schedule("web")
    pair.runtime.start("web")
    eventually(lambda: "default/a has yet" in why(pair, "web"), "a to be named")
    pair.runtime.stuck.remove("a")
    eventually(lambda: "default/b has yet" in why(pair, "web"), "b to be named")
    assert on(pair, "web") & (A | B) == A


def test_a_pod_that_is_demoted_holds_the_cpus_that_it_is_still_on(rig):
    four = {"numaledger/numa": '{"0": 4}'}
    old = rig.run_pod("a", 4, annotations=four)["cpus"]
    rig.runtime.stuck.add("a")
    rig.api.tell("MODIFIED", rig.api.add(manifest("a", 1, annotations=four)))
    eventually(lambda: rig.agent.allocation("a")["qos"] == "shared", "the demotion")
    assert rig.schedule("b", 4)["cpus"] == old
    assert not CpuSet(rig.runtime.start("b")) & CpuSet(old)


def test_cpus_are_held_though_they_are_now_the_whole_pool():
    with Rig(S8, "--reserved", "") as rig:
        rig.run_pod("filler", 2)
        old = CpuSet(rig.run_pod("a", 3)["cpus"])
        rig.runtime.stuck.add("a")
        assert rig.agent.ledger.append(Move("a", rig.agent.ledger.state.free)).state.shared == old
        rig.schedule("b", 2, annotations=SINGLE)
        with pytest.raises(Refused, match="default/a has yet to leave"):
            rig.runtime.start("b")


def test_a_pod_that_is_still_on_the_pool_keeps_nobody_off_it():
    with Rig(D16, "--reserved", "") as rig:
        rig.agent.ledger.append(give("squatter", "0-11"))
        rig.run_pod("promoted", 4)
        rig.runtime.stuck.add("promoted")
        rig.agent.ledger.append(Release("squatter"))
        eventually(lambda: rig.agent.allocation("promoted")["qos"] == "dedicated", "its CPUs")
        pool = rig.schedule("web")["cpus"]
        assert rig.runtime.start("web") == pool
