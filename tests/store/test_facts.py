"""Facts are recorded whatever they break. Settings that would break something are refused."""

import pytest
from msgspec.structs import replace

from numaledger import (
    Allocate,
    CpuSet,
    Invalid,
    Ledger,
    Move,
    Reclaim,
    Release,
    Term,
    Unsafe,
)
from numaledger.store.shapes import GIB
from tests.builders import D16, S8, request
from tests.machines import without
from tests.store.steps import give, pooled, rejected


def with_memory(*sizes):
    pairs = zip(D16.numa_nodes, sizes, strict=True)
    return replace(D16, numa_nodes=tuple(replace(node, memory=size) for node, size in pairs))


def test_memory_that_shifts_over_a_reboot_is_recorded_and_hurts_only_if_too_little(ledger):
    ledger.append(give("a", "1,9", memory=8 * GIB))
    ledger.close()
    with Ledger.open(ledger.path) as rebooted:
        shifted = with_memory(64 * GIB - 40 * 2**20, 64 * GIB + 40 * 2**20)
        (event,), state, _ = rebooted.configure(topology=shifted, boot_id="second")
        assert (event.fact, event.reason) == (True, "topology, boot_id changed")
        assert (state.topology, state.degraded) == (shifted, {})

        state = rebooted.configure(topology=with_memory(4 * GIB, 64 * GIB)).state
        assert state.degraded == {
            "a": ("shop/a binds 8 GiB to node 0, which leaves that node 4.25 GiB short",)
        }
        assert rebooted.replay() == state
        assert not rebooted.append(Move("a", CpuSet("4,12"))).state.degraded


def test_cpus_that_go_offline_are_given_to_nobody_until_they_return(small):
    small.append(give("a", "1,5"), pooled("web"), pooled("agent", qos="system"))
    for offline, free in [("5", "2-3,6-7"), ("4-7", "2-3")]:
        (event,), state, _ = small.configure(topology=without(S8, CpuSet(offline)))
        assert event.fact
        assert state.degraded == {"a": ("shop/a cannot have CPU 5: not online",)}
        assert (state.cpus_of("a"), state.free) == (CpuSet("1"), CpuSet(free))
        assert CpuSet("1") in state.topology.cores
        assert all(state.cpus_of(uid) <= state.topology.online for uid in state.allocations)
        rejected(small, "offline", give("b", "5"))
    state = small.configure(topology=S8).state
    assert (state.degraded, state.cpus_of("a"), state.reserved) == ({}, {1, 5}, {0, 4})
    assert small.replay() == state


def test_a_hurt_pod_runs_somewhere_and_can_be_repaired_even_if_immovable(small):
    small.append(give("a", "1,5", movable=False))
    state = small.configure(topology=without(S8, [1, 5])).state
    assert state.cpus_of("a") == state.shared == CpuSet("0,2-4,6-7")
    assert not small.append(Move("a", CpuSet("2,6"))).state.degraded


def test_a_sibling_that_comes_online_is_withheld_again(small):
    small.configure(topology=without(S8, [5]))
    assert not small.append(give("x", "1", cores="isolate")).state.withheld
    assert small.configure(topology=S8).state.withheld == CpuSet("5")


def test_the_reclaim_pool_loses_cpus_that_go_offline_or_are_set_aside(small):
    small.append(Reclaim(0, CpuSet("1-3,7")))
    changes = {"topology": without(S8, [7]), "reserved": CpuSet("0-1,4"), "cordoned": CpuSet("2")}
    events, state, _ = small.configure(**changes)
    assert ([event.kind for event in events], state.reclaim) == (["reclaim", "configure"], {3})


def test_an_adopted_pod_is_recorded_as_found_and_both_owners_are_degraded(small):
    state = small.append(give("a", "1,5"), give("found", "0-1", fact=True)).state
    assert state.degraded == {
        "a": ("shop/a cannot have CPU 1: held by shop/found",),
        "found": (
            "shop/found cannot have CPU 0: reserved",
            "shop/found cannot have CPU 1: held by shop/a",
        ),
    }
    state = small.append(give("b", "2"), Release("found")).state
    assert (state.degraded, state.free) == ({}, CpuSet("3,6-7"))


def test_an_adopted_pod_that_lacks_what_it_asks_for_is_degraded(small):
    state = small.append(Allocate(request("a", 2), CpuSet("1"), fact=True)).state
    assert state.degraded == {"a": ("shop/a asks for 2 CPUs and was given 1",)}


def test_an_adopted_pod_degrades_one_that_avoids_it(small):
    small.append(give("a", "1", anti_affinity=(Term({"app": "db"}),)))
    state = small.append(give("db", "2", fact=True, labels={"app": "db"})).state
    assert state.degraded.keys() == {"a", "db"}


def test_shared_pods_still_run_when_a_fact_takes_their_whole_pool(small):
    state = small.append(pooled("web"), give("found", "0-7", fact=True)).state
    assert state.cpus_of("web") == S8.online
    assert state.degraded["web"] == ("the shared pool has no CPU left for shop/web",)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"reserved": CpuSet("0-2")}, "shop/a cannot have CPU 1: reserved; shop/b"),
        ({"cordoned": CpuSet("2")}, "shop/b cannot have CPU 2: cordoned"),
        ({"memory_reserve": 60 * GIB}, "shop/a binds 8 GiB"),
        ({"strict_reservation": True}, "needs 5 for shop/web"),
        ({"reserved": CpuSet("0-1"), "boot_id": "second"}, "shop/a"),
    ],
)
def test_settings_that_would_hurt_pods_are_refused_naming_them(small, settings, named):
    before = small.append(give("a", "1", memory=8 * GIB), give("b", "2"), pooled("web", 5)).state
    with pytest.raises(Unsafe, match=named):
        small.configure(**settings)
    assert small.state == before


def test_settings_may_ease_a_fault_without_curing_it_but_not_deepen_it(small):
    small.append(give("found", "0-1,4", fact=True, memory=65 * GIB))
    small.configure(reserved=CpuSet("0"), memory_reserve=0)
    for worse in ({"reserved": CpuSet("0-1")}, {"memory_reserve": 1 * GIB}):
        with pytest.raises(Unsafe, match="shop/found"):
            small.configure(**worse)


def test_only_online_cpus_can_be_set_aside(small):
    with pytest.raises(Invalid, match="0-7 online, not CPU 8"):
        small.configure(cordoned=CpuSet("8"))


def test_settings_that_change_nothing_write_nothing(small):
    assert small.configure(topology=S8, reserved="4,0").events == []


def test_a_change_of_settings_is_a_call_like_any_other(small):
    assert small.configure(cordoned="3", dry_run=True).state.cordoned == {3}
    (event,) = small.configure(cordoned="3", actor="ana", reason="fan", expect_seq=1).events
    assert (event.seq, event.actor, event.reason, event.fact) == (2, "ana", "fan", False)
    assert event.log_id == small.state_at(1).config.log_id != ""
