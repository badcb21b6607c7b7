"""The rules on CPUs, pools and memory hold whichever policy writes."""

import pytest
from msgspec.structs import replace

from numaledger import (
    Allocate,
    Container,
    CpuSet,
    Invalid,
    Ledger,
    Move,
    NotFound,
    Reclaim,
    Release,
    Resize,
)
from numaledger.store.shapes import GIB, grid
from tests.builders import D16, S8, request
from tests.store.steps import NODE_MEMORY, give, pooled, rejected


def test_no_cpu_has_two_owners(ledger):
    ledger.append(give("a", "1,9"))
    assert "CPU 9: held by shop/a" in rejected(ledger, "owned", give("b", "2,9"))
    assert ledger.append(Release("a"), give("b", "2,9")).state.dedicated == CpuSet("2,9")


def test_a_commit_is_rejected_whole(ledger):
    rejected(ledger, "owned", give("a", "1"), give("b", "2"), give("c", "1"))


def test_a_later_decision_cannot_excuse_an_earlier_one(ledger):
    ledger.append(give("a", "1"))
    rejected(ledger, "owned", give("b", "1"), Release("a"))


def test_a_uid_has_one_allocation_though_a_name_may_have_two(ledger):
    first = give("a", "1")
    twin = replace(first.request, pod=replace(first.pod, uid="twin"))
    ledger.append(first, Allocate(twin, CpuSet("2")))
    rejected(ledger, "already_allocated", give("a", "3"))
    with pytest.raises(Invalid, match=r"UID.*twin"):
        ledger.state.allocation("shop/a")
    assert ledger.append(Release("a")).state.allocation("shop/a").cpus == CpuSet("2")


@pytest.mark.parametrize("cpus", ["", "1", "1-3"])
def test_a_pod_gets_as_many_cpus_as_it_asks_for(ledger, cpus):
    rejected(ledger, "size", Allocate(request("a", 2), CpuSet(cpus)))


@pytest.mark.parametrize("fact", [False, True])
def test_a_pod_on_a_pool_owns_no_cpus(ledger, fact):
    rejected(ledger, "size", Allocate(request("a", 1, qos="shared"), CpuSet("1"), fact=fact))


def sliced(**slices):
    containers = (Container("log", 1, "sidecar"), Container("init", 2, "init"), Container("app", 2))
    given = {name: CpuSet(cpus) for name, cpus in slices.items()}
    return Allocate(request("a", 3, containers=containers), CpuSet("1-3"), containers=given)


def test_containers_overlap_only_where_they_never_run_together(ledger):
    assert "'app'" in rejected(ledger, "slices", sliced(log="1", init="2-3", app="1-2"))
    assert "'init'" in rejected(ledger, "slices", sliced(log="1", init="1-2", app="2-3"))
    state = ledger.append(sliced(log="1", init="2-3", app="2-3")).state
    assert state.cpus_of("a", "init") == state.cpus_of("a", "app") == CpuSet("2-3")


def test_slices_are_the_ones_asked_for_and_inside_the_pod(ledger):
    rejected(ledger, "slices", sliced(log="1", app="2-3"))
    rejected(ledger, "slices", sliced(log="4", init="2-3", app="2-3"))


def test_the_store_cuts_slices_that_a_policy_leaves_out(ledger):
    containers = (
        Container("init", 3, "init"),
        Container("app", 2),
        Container("proxy", 0.1, shared=True),
    )
    state = ledger.append(give("a", "1-2,9", containers=containers)).state
    assert state.cpus_of("a", "app") == CpuSet("1,9")
    assert state.cpus_of("a", "proxy") == state.shared
    assert state.allocations["a"].held_for_init == CpuSet("2")


@pytest.mark.parametrize(
    ("code", "cpus"), [("offline", "16"), ("reserved", "8"), ("cordoned", "7")]
)
def test_dedicated_cpus_are_online_and_neither_reserved_nor_cordoned(ledger, code, cpus):
    ledger.configure(cordoned=CpuSet("7"))
    ledger.append(give("a", "1"))
    rejected(ledger, code, give("b", cpus))
    rejected(ledger, code, Move("a", CpuSet(cpus)))
    rejected(ledger, code, Resize(request("a", 2), CpuSet(f"1,{cpus}")))


def test_kernel_isolated_cpus_go_only_to_pods_that_ask_and_never_to_a_pool(small):
    state = small.configure(topology=replace(S8, isolated=CpuSet("3,7"))).state
    assert (state.free, state.shared) == (CpuSet("1-2,5-6"), CpuSet("0-2,4-6"))
    rejected(small, "isolated", give("a", "3"))
    rejected(small, "isolated", give("a", "2-3", isolated=True))
    small.append(give("a", "3", isolated=True, lend=True))
    rejected(small, "reclaim", Reclaim(0, CpuSet("3")))
    rejected(small, "reclaim", Reclaim(0, CpuSet("7")))


def test_withheld_siblings_go_to_nobody(small):
    state = small.append(give("x", "1", cores="isolate")).state
    assert (state.withheld, state.shared) == (CpuSet("5"), CpuSet("0,2-4,6-7"))
    rejected(small, "owned", give("y", "5"))
    rejected(small, "reclaim", Reclaim(0, CpuSet("5")))
    small.append(give("y", "2"))
    rejected(small, "owned", give("z", "6", cores="isolate"))
    assert small.append(Release("x")).state.free == CpuSet("1,3,5-7")


def test_the_shared_pool_is_what_is_left(ledger):
    ledger.configure(cordoned=CpuSet("7"))
    state = ledger.append(give("a", "1,9"), Reclaim(0, CpuSet("2,10"))).state
    assert state.shared == CpuSet("0,3-8,11-15")
    assert state.free == CpuSet("2-6,10-15")
    assert ledger.configure(strict_reservation=True).state.shared == CpuSet("3-7,11-15")


def test_each_class_runs_on_its_pool(ledger):
    state = ledger.append(
        pooled("web"),
        pooled("bound", nodes=[1]),
        pooled("batch", qos="reclaimed"),
        pooled("agent", qos="system"),
        give("db", "4,12"),
        Reclaim(0, CpuSet("3,11")),
    ).state
    assert {uid: str(state.cpus_of(uid)) for uid in state.allocations} == {
        "web": "0-2,5-10,13-15",
        "bound": "5-7,13-15",
        "batch": "3,11",
        "agent": "0,8",
        "db": "4,12",
    }


def test_the_shared_pool_is_never_empty(small):
    small.configure(strict_reservation=True)
    rejected(small, "shared_pool", give("a", "1-3,5-7"))
    rejected(small, "shared_pool", Reclaim(0, CpuSet("1-3,5-7")))
    assert small.append(give("a", "1-3,5-6")).state.shared == CpuSet("7")


def test_the_shared_pool_keeps_what_its_pods_requested(small):
    small.append(pooled("web", 4.5), give("a", "1-3"))
    assert "4 CPUs, and it needs 5 for shop/web" in rejected(small, "shared_pool", give("b", "5"))
    rejected(small, "shared_pool", Reclaim(0, CpuSet("5")))
    rejected(small, "shared_pool", Resize(request("a", 4), CpuSet("1-3,5")))


def test_a_nodes_part_of_the_shared_pool_keeps_what_is_bound_to_it(ledger):
    ledger.append(pooled("web", 6, nodes=[1]), give("a", "4,12"), give("b", "1"))
    assert "on node 1" in rejected(ledger, "shared_pool", Move("b", CpuSet("5")))
    assert (ledger.state.spare(), ledger.state.spare_by_node()) == (7, {1: 0})


def test_a_shared_pod_is_never_refused_for_capacity_and_stops_no_move(small):
    small.append(give("a", "1,5"), pooled("web", 100))
    assert small.append(Move("a", CpuSet("2,6"))).state.cpus_of("web") == CpuSet("0-1,3-5,7")


def test_the_reclaim_pool_holds_only_its_nodes_unowned_and_lent_cpus(ledger):
    ledger.append(give("keeps", "1,9"), give("lends", "2,10", lend=True))
    for cpus in ("0", "1", "4", "99"):
        rejected(ledger, "reclaim", Reclaim(0, CpuSet(cpus)))
    state = ledger.append(Reclaim(0, CpuSet("2-3"))).state
    assert (state.reclaim, state.cpus_of("lends")) == (CpuSet("2-3"), CpuSet("2,10"))
    rejected(ledger, "owned", give("b", "2"))


def test_a_pool_that_does_not_change_writes_nothing(small):
    small.append(Reclaim(0, CpuSet("3")))
    assert small.append(Reclaim(0, CpuSet("3"))).events == []


@pytest.mark.parametrize(
    ("arrival", "left"),
    [
        (give("b", "2,6"), "3,7"),
        (give("b", "2", cores="isolate"), "3,7"),
        (give("b", "2", lend=True), "3,6-7"),
        (Move("a", CpuSet("2")), "3,6-7"),
        (Resize(request("a", 2), CpuSet("1-2")), "3,6-7"),
        (pooled("web", 5), "3,7"),
        (pooled("web", 50), ""),
    ],
)
def test_arrivals_take_cpus_back_first_and_in_the_same_commit(small, arrival, left):
    small.append(give("a", "1"), Reclaim(0, CpuSet("2-3,6-7")))
    back, event = small.append(arrival).events
    assert (back.kind, back.more, event.kind) == ("reclaim", 1, arrival.kind)
    assert (back.previous, back.cpus) == (CpuSet("2-3,6-7"), CpuSet(left))
    assert small.state.reclaim == CpuSet(left)


def test_a_loan_ends_when_its_owner_stops_lending(small):
    small.append(give("a", "1,5", lend=True), Reclaim(0, CpuSet("2,5")))
    assert small.append(Resize(request("a", 2), CpuSet("1,5"))).state.reclaim == CpuSet("2")


def test_a_lender_that_leaves_refills_a_short_shared_pool_first(small):
    small.append(give("a", "1-2,5-6", lend=True), Reclaim(0, CpuSet("1-2,5-6")), pooled("web", 6))
    state = small.append(Release("a")).state
    assert (len(state.shared), len(state.reclaim)) == (6, 2)


def test_the_pools_dissolve_with_their_last_pod(ledger):
    ledger.append(pooled("a", qos="reclaimed"), pooled("b", qos="reclaimed"))
    assert ledger.state.cpus_of("a") == ledger.state.shared
    ledger.append(Reclaim(0, CpuSet("3")), Reclaim(1, CpuSet("7")))
    assert ledger.append(Release("a")).state.reclaim == CpuSet("3,7")
    events, state, _ = ledger.append(Release("b"))
    assert [event.kind for event in events] == ["release", "reclaim", "reclaim"]
    assert (state.reclaim, state.shared) == (CpuSet(), D16.online)


def test_a_pods_cpus_change_only_by_an_event_that_names_it(ledger):
    held = ledger.append(give("a", "1,9", lend=True)).state.allocations["a"]
    ledger.append(pooled("web", 100), give("b", "2", fact=True), Reclaim(0, CpuSet("9")))
    ledger.configure(topology=grid(sockets=2, threads=1))
    assert ledger.state.allocations["a"] == held


def test_pods_swap_in_one_commit_with_no_state_between(ledger):
    ledger.append(give("a", "1,9", memory=60 * GIB), give("b", "4,12", memory=60 * GIB))
    rejected(ledger, "owned", Move("a", CpuSet("4,12")))
    events, state, _ = ledger.append(Move("a", CpuSet("4,12")), Move("b", CpuSet("1,9")))
    assert [(str(e.previous), str(e.cpus), dict(e.memory)) for e in events] == [
        ("1,9", "4,12", {1: 60 * GIB}),
        ("4,12", "1,9", {0: 60 * GIB}),
    ]
    assert ledger.state_at(events[0].seq) == state


def test_a_move_names_a_movable_pod_once(ledger):
    ledger.append(give("a", "1"), give("fixed", "2", movable=False))
    rejected(ledger, "immovable", Move("fixed", CpuSet("3")))
    rejected(ledger, "invalid", Move("a", CpuSet("3")), Move("a", CpuSet("4")), error=Invalid)
    rejected(ledger, "unknown_pod", Move("nobody", CpuSet("3")), error=NotFound)


def test_a_resize_keeps_the_class_and_remembers_what_it_added(ledger):
    since = ledger.append(give("a", "1")).state.time
    ledger.append(Resize(request("a", 2), CpuSet("1,9")))
    held = ledger.append(Resize(request("a", 3), CpuSet("1-2,9"))).state.allocations["a"]
    assert (held.grown, held.since) == ((CpuSet("9"), CpuSet("2")), since)
    rejected(ledger, "size", Resize(request("a", qos="shared")))


def test_bound_memory_never_exceeds_a_nodes(ledger):
    ledger.append(give("a", "1", memory=NODE_MEMORY - 1), give("far", "4", memory=2))
    assert "1 B short" in rejected(ledger, "memory", give("b", "2", memory=2))
    rejected(ledger, "memory", Move("far", CpuSet("2")))
    assert ledger.append(give("b", "2", memory=1)).state.memory_free(0) == 0


def test_memory_is_bound_in_full_and_as_evenly_as_fits(ledger):
    rejected(ledger, "size", Allocate(request("a", 1, memory=GIB), CpuSet("1"), memory={0: 1}))
    ledger.append(give("a", "1", memory=NODE_MEMORY - GIB), give("b", "2,4", memory=8 * GIB))
    assert ledger.state.allocations["b"].memory == {0: GIB, 1: 7 * GIB}


def test_huge_pages_cannot_be_bound(small):
    node = replace(S8.numa_nodes[0], huge_pages=60 * GIB)
    small.configure(topology=replace(S8, numa_nodes=(node,)))
    rejected(small, "memory", give("a", "1", memory=4 * GIB))


def test_memory_of_unknown_size_has_no_limit(tmp_path):
    with Ledger.create(tmp_path / "node.db", grid(memory=None)) as ledger:
        assert ledger.append(give("a", "1", memory=2**60)).state.memory_free(0) is None
