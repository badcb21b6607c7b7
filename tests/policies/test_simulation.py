"""Traces hold demand, and a simulation scores policies on it."""

import tracemalloc
from datetime import UTC, datetime, timedelta
from itertools import accumulate, count

import pytest
from msgspec.structs import replace

from numaledger import (
    Allocate,
    Configure,
    CpuSet,
    Invalid,
    Move,
    Refuse,
    Refused,
    Release,
    Resize,
    State,
)
from numaledger.policies import place, resize
from numaledger.policies.simulation import simulate
from numaledger.policies.splits import splits
from numaledger.policies.traces import Ask, Leave, recorded, synthetic
from numaledger.store.shapes import SHAPES
from tests.builders import D16, request
from tests.machines import without

EMPTY = State.empty(D16, CpuSet.parse("0,8"))
# Node 0 is 0-7,16-23, with L3 groups 0-3,16-19 and 4-7,20-23. CPU n pairs with n+16.
D32 = SHAPES["2s-32"]()


def lowest(state, asked):
    if len(state.free) < asked.cpus:
        raise Refused("full")
    return Allocate(asked, CpuSet([*state.free][: asked.cpus]), reason="the lowest ids")


def giving(**cpus):
    return lambda state, asked: Allocate(asked, CpuSet.parse(cpus[asked.pod.uid]), reason="told to")


def ask(name, cpus=2, **fields):
    return Ask(request(name, cpus, **fields))


def score(trace, policy=place, start=EMPTY):
    return simulate(start, trace, {"policy": policy}).scores["policy"]


def log(*timed):
    """Events from (minute, decision)."""
    start = datetime(2026, 1, 1, tzinfo=UTC)
    return [replace(event, time=start + timedelta(minutes=minute)) for minute, event in timed]


def refusal(name, cpus=2):
    return Refuse(request(name, cpus), "insufficient_cpus")


def story(events):
    return [
        f"-{step.uid}"
        if isinstance(step, Leave)
        else f"{'~' if step.resize else '+'}{step.request.pod.uid}{' again' * step.retry}"
        for step in recorded(events)
    ]


def test_a_seed_fixes_the_trace():
    one, same, other = ([*synthetic(EMPTY, seed=seed, arrivals=50)] for seed in (1, 1, 2))
    assert one == same != other
    assert sum(isinstance(step, Ask) for step in one) == 50


@pytest.mark.parametrize("load", [0.3, 0.8, 1.5])
def test_a_synthetic_trace_offers_the_load_asked_for(load):
    start, sizes, offered = State.empty(SHAPES["2s-256"]()), {}, []
    for step in synthetic(start, arrivals=10_000, load=load):
        if isinstance(step, Leave):
            del sizes[step.uid]
        else:
            offered.append(sum(sizes.values()))
            sizes[step.request.pod.uid] = step.request.cpus
    assert sum(offered) / len(offered) / 256 == pytest.approx(load, rel=0.05)


def test_synthetic_pods_fit_in_a_node_and_in_half_the_machine():
    asks = [step.request for step in synthetic(EMPTY, numa="single") if isinstance(step, Ask)]
    assert {(one.cpus, one.numa) for one in asks} == {(n, "single") for n in (1, 2, 3, 4, 6)}


@pytest.mark.parametrize("load", [0, -1, float("nan"), float("inf")])
def test_a_load_is_a_positive_number(load):
    with pytest.raises(Invalid, match=r"such as 0\.8"):
        next(synthetic(EMPTY, load=load))


def test_a_record_keeps_demand_and_drops_answers():
    decisions = Allocate(request("a")), Move("a"), Resize(request("a", 4)), refusal("a", 99)
    events = log(*enumerate([*decisions, refusal("a", 99), Release("a")]))
    assert story(events) == ["+a", "~a", "~a", "~a again", "-a"]


def test_a_refused_pod_stays_as_long_as_others_did_from_its_last_try():
    events = log(
        (0, Allocate(request("a"))),
        (1, refusal("b")),
        (8, refusal("b")),
        (10, Release("a")),
        (18, Allocate(request("c"))),
        (19, Allocate(request("d"))),
    )
    assert story(events) == ["+a", "+b", "+b again", "-a", "+c", "-b", "+d"]


def test_a_refused_pod_that_asks_for_something_else_arrives_anew():
    assert story(log((0, refusal("a", 8)), (1, Allocate(request("a", 4))))) == ["+a", "-a", "+a"]


def test_only_the_latest_refused_pods_are_remembered():
    steps = story(log(*((0, refusal(f"p{n}")) for n in range(1026))))
    assert [step for step in steps if step.startswith("-")] == ["-p0", "-p1"]


def test_retries_count_once_whether_the_policy_admits_or_refuses():
    events = log((0, refusal("a", 9)), (1, refusal("a", 9)), (2, refusal("a", 9)))
    admitting = score(recorded(events))
    refusing = score(recorded(events), lambda _, asked: Refuse(asked, "never"))
    assert (admitting.arrivals, admitting.placed, admitting.refused) == (1, 1, 0)
    assert (refusing.arrivals, refusing.placed, refusing.refused) == (1, 0, 1)


def test_a_log_run_through_the_policy_that_wrote_it_gets_the_same_answers(ledger):
    big = request("big", 8, numa="single")
    ledger.decide(place, request("a", 8))
    ledger.decide(place, request("b", 2))
    with pytest.raises(Refused):
        ledger.decide(place, big)
    with pytest.raises(Refused):
        ledger.decide(resize, "b", 12)
    ledger.append(Release("a"))
    ledger.decide(place, big)
    ledger.decide(resize, "b", 4)
    ledger.configure(cordoned=ledger.state.free)
    ledger.decide(place, request("web", 0.5, qos="shared"))
    seen = []

    def watched(state, asked):
        seen.append({uid: held.cpus for uid, held in state.allocations.items()})
        return place(state, asked)

    result = score(recorded(ledger.events()), watched, State.empty(D16))
    assert (result.arrivals, result.placed, result.refused, result.resizes_refused) == (4, 4, 1, 1)
    assert seen[-1] == {uid: ledger.state.allocations[uid].cpus for uid in ("b", "big")}


def test_new_settings_hold_even_where_a_simulated_pod_is_in_their_way():
    config = Configure(without(D16, [7, 15]), reserved=CpuSet.parse("0-1,8"))
    trace = [ask("a"), config, ask("b", 10), Leave("a"), ask("c", 12), ask("d", 1)]
    report = simulate(EMPTY, trace, {"lowest": lowest, "fixed": giving(a="1-2", d="1")})
    assert str(report.differences[0].free) == "3-6,9-14"
    assert (report.scores["lowest"].placed, report.scores["lowest"].refused) == (3, 1)
    assert report.scores["fixed"].rejected == 1


def test_a_refusal_is_avoidable_only_if_enough_cpus_were_free():
    result = score([ask("a", 4), ask("b", 6), ask("c", 4, numa="single"), ask("d", 5)])
    assert (result.arrivals, result.placed, result.refused, result.avoidable) == (4, 2, 2, 1)


def test_cpus_that_the_shared_pool_needs_make_no_refusal_avoidable():
    result = score([ask("web", 12, qos="shared"), ask("a", 6)])
    assert (result.refused, result.avoidable) == (1, 0)


@pytest.mark.parametrize(
    ("cpus", "fields", "levels"),
    [
        ("1-2,17-18", {}, set()),
        ("1-4,17-20", {}, {"l3"}),
        ("1-5,17-21", {}, set()),
        ("1-2", {}, {"core"}),
        ("1-2", {"cores": "spread"}, set()),
        ("4-7,1", {"cores": "spread"}, set()),
        ("7-8,23-24", {}, {"numa", "l3"}),
        ("7-8", {"numa": "spread"}, set()),
        ("7-8,23-24", {"memory": 100 * 2**30}, set()),
        ("7-15,23-31", {}, set()),
    ],
)
def test_a_split_is_more_groups_than_the_empty_machine_would_need(cpus, fields, levels):
    empty, cpus = State.empty(D32, CpuSet.parse("0,16")), CpuSet.parse(cpus)
    held = empty.after(Allocate(request("a", len(cpus), **fields), cpus)).allocations["a"]
    assert splits(empty, held) == levels


def test_reserved_cpus_can_leave_no_way_to_avoid_a_split():
    start = State.empty(D16, CpuSet.parse("0,4,8,12"))
    assert score([ask("a", 8)], start=start).numa_splits == 0


def test_moves_before_an_allocation_are_applied_counted_and_judged():
    def shuffling(state, asked):
        if asked.pod.uid == "a":
            return Allocate(asked, CpuSet.parse("1,9"))
        elsewhere, mine = {"b": ("2,4", "1,9"), "c": ("3,5", "2,10")}[asked.pod.uid]
        return [Move("a", CpuSet.parse(elsewhere)), Allocate(asked, CpuSet.parse(mine))]

    policies = {"still": giving(a="1,9", b="2,10", c="3,11"), "shuffling": shuffling}
    report = simulate(EMPTY, [ask("a"), ask("b"), ask("c")], policies)
    result = report.scores["shuffling"]
    assert (result.placed, result.moves, result.numa_splits, result.core_splits) == (3, 2, 1, 1)
    assert report.differences[0].answers["shuffling"].moves == {"shop/a": CpuSet.parse("2,4")}


@pytest.mark.parametrize(
    ("policy", "outcome", "reason"),
    [
        (giving(a="0,8", b="0,8"), "rejected", "shop/a cannot have CPUs 0,8: reserved"),
        (lambda *_: ["1,9"], "rejected", "a value of type str is not a decision"),
        (lambda *_: None, "rejected", "the policy neither allocated nor refused shop/a"),
        (lambda *_: 1 / 0, "raised", "ZeroDivisionError: division by zero"),
        (lambda *_: 7, "rejected", "a value of type int is not a decision"),
    ],
)
def test_a_faulty_policy_is_counted_and_shown_and_the_run_goes_on(policy, outcome, reason):
    result = score([ask("a"), Leave("a"), ask("b")], policy)
    assert (getattr(result, outcome), result.placed, result.refused) == (2, 0, 0)
    answer = result.first_fault.answers["policy"]
    assert (result.first_fault.number, answer.outcome, answer.reason) == (1, outcome, reason)


def test_the_first_difference_has_both_answers_and_their_reasons():
    policies = {"lowest": lowest, "same": lowest, "told": giving(a="1-2", b="4,12", c="5,13")}
    (case,) = simulate(EMPTY, [ask("a"), ask("b"), ask("c")], policies).differences
    assert (case.number, case.request.pod.uid, str(case.free)) == (2, "b", "3-7,9-15")
    assert {name: (str(one.cpus), one.reason) for name, one in case.answers.items()} == {
        "lowest": ("3-4", "the lowest ids"),
        "told": ("4,12", "told to"),
    }


def test_decision_time_is_the_policys_alone():
    readings = accumulate(ns for took in (1_000, 90_000, 2_000) for ns in (10**9, took))
    trace = [ask("a"), ask("b"), ask("c")]
    result = simulate(EMPTY, trace, {"place": place}, lambda: next(readings)).scores["place"]
    assert (result.median_us, result.p99_us) == (2.0, pytest.approx(90, rel=0.02))


def test_memory_does_not_grow_with_the_trace():
    def peak(arrivals):
        tracemalloc.start()
        trace = synthetic(EMPTY, arrivals=arrivals, load=0.1, sizes=[1])
        simulate(EMPTY, trace, {"lowest": lowest}, count().__next__)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(2000)  # Fills the caches.
    assert peak(2000) < peak(200) + 50_000
