"""Separation is held, violated or unknown, and usage adds up."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from numaledger import Container, CpuSet, Invalid, Ledger, Move, Observe, Pod, Reclaim, Release
from numaledger.audit import Evidence
from numaledger.audit.separation import separation
from numaledger.audit.stretch import stretch_of
from numaledger.audit.tenants import Tenant
from numaledger.audit.usage import usage
from numaledger.kube.heartbeat import Heartbeat, beat
from tests.api.calls import client_of, problem
from tests.audit.records import Clock, at, lines_of, minute, random_history, x, y
from tests.builders import S8
from tests.store.steps import give, pooled


def audit(ledger, level="core", since=None, until=None, **options):
    return separation(stretch_of(ledger, since), "x", "y", level, since, until, **options)


def decided(ledger, *question):
    return audit(ledger, *question, decisions_only=True)


def test_cores_are_siblings_and_not_equal_ids(ledger):
    at(ledger, 1, x("1"), y("5"))
    assert decided(ledger).verdict == "held"
    at(ledger, 2, Move("y", CpuSet("9")))
    at(ledger, 3, Release("y"))
    (found,) = decided(ledger).violations
    assert (found.since, found.until, found.cpus) == (minute(2), minute(3), {1, 9})
    assert [(one.pod.uid, one.cpus) for one in found.pods] == [("x", {1}), ("y", {9})]
    assert [event.kind for event in found.events] == ["move", "release"]
    assert decided(ledger, "cpu").verdict == "held"
    assert not decided(ledger, "core", minute(3)).violations
    assert audit(ledger).verdict == "violated"


def test_a_loan_shows_across_a_restart_until_the_borrowers_leave(tmp_path):
    with Ledger.create(tmp_path / "db", S8, CpuSet("0,4"), clock=Clock()) as ledger:
        at(ledger, 1, x("1,2,5,6", lend=True), pooled("y", 1, "reclaimed", namespace="y"))
        at(ledger, 2, Reclaim(0, CpuSet("2,6")))
    with Ledger.open(tmp_path / "db", clock=Clock()) as ledger:
        at(ledger, 7, Reclaim(0, CpuSet()))
        (found,) = decided(ledger, "cpu").violations
    assert (found.since, found.until, found.lent) == (minute(2), minute(7), {2, 6})
    assert [(one.pod.uid, one.qos) for one in found.pods] == [
        ("x", "dedicated"),
        ("y", "reclaimed"),
    ]


def test_a_dedicated_pods_shared_container_counts(ledger):
    containers = (Container("app", 2), Container("proxy", 0.5, shared=True))
    at(ledger, 1, x("1,9", containers=containers), pooled("y", namespace="y"))
    assert decided(ledger, "cpu").violations[0].cpus == ledger.state.shared


def shared_by_brute_force(state, level):
    topology = state.topology
    groups = {
        "cpu": [{cpu} for cpu in topology.online],
        "core": topology.cores,
        "l3": topology.l3,
        "numa": [node.cpus for node in topology.numa_nodes],
    }[level]
    shared = set()
    for group in map(set, groups):
        there = {
            h.pod.namespace for u, h in state.allocations.items() if group & {*state.cpus_of(u)}
        }
        shared |= group if {"a", "b"} <= there else set()
    return shared


@pytest.mark.parametrize("seed", range(20))
def test_separation_agrees_with_a_look_at_every_state(ledger, seed):
    random_history(ledger, seed)
    states = [ledger.state_at(event.seq) for event in ledger.events() if not event.more]
    ends = [state.time for state in states[1:]] + [minute(999)]
    since, until = minute(seed), min(minute(2.5 * seed + 9), ledger.state.time)
    evidence = lines_of(ledger)
    for level in "cpu", "core", "l3", "numa":
        expected, absent = [], {"a", "b"}
        for state, end in zip(states, ends, strict=True):
            if state.time <= until and (end > since or state.time >= since):
                absent -= {held.pod.namespace for held in state.allocations.values()}
                shared, going_on = (
                    shared_by_brute_force(state, level),
                    expected and not expected[-1][1],
                )
                if shared and going_on:
                    expected[-1][2] |= shared
                elif shared:
                    expected.append([max(since, state.time), None, shared])
                elif going_on:
                    expected[-1][1] = state.time
        for stretch in stretch_of(ledger, since), Evidence(evidence).stretch():
            found = separation(stretch, "a", "b", level, since, until, decisions_only=True)
            assert [[v.since, v.until, v.cpus] for v in found.violations] == expected
            assert found.absent == sorted(absent)
            assert found.verdict == ("violated" if expected else "unknown" if absent else "held")


def gaps(ledger, *period):
    found = audit(ledger, "core", *period)
    assert found.verdict == ("unknown" if found.gaps else "held")
    return [(gap.cause, gap.since, gap.until) for gap in found.gaps]


def test_a_node_that_nobody_watched_is_unknown(ledger):
    at(ledger, 1, x("1"), y("5"))
    assert gaps(ledger) == [("unwatched", minute(0), None)]


def test_only_the_time_that_an_agent_watched_is_held(watched):
    at(watched, 5, Observe(code="stopped"))
    at(watched, 6, Observe(code="started"))
    at(watched, 9, Observe(code="downtime", since=minute(8)))
    assert gaps(watched) == [
        ("unwatched", minute(5), minute(6)),
        ("downtime", minute(8), minute(9)),
    ]
    assert gaps(watched, minute(1), minute(4)) == gaps(watched, minute(6), minute(7)) == []


@pytest.mark.parametrize("code", ["drift", "unpinned", "pending", "failed"])
def test_a_tenants_stray_pod_casts_doubt_back_to_when_it_was_last_good(watched, code):
    at(watched, 4, Observe("other", CpuSet("0-15"), code))
    at(watched, 7, Observe("x", CpuSet("0-15"), code, since=minute(5)))
    at(watched, 8, Observe("x", CpuSet("1,9")))
    assert gaps(watched, None, minute(6)) == gaps(watched) == [(code, minute(5), minute(8))]
    assert gaps(watched, minute(7.5), minute(7.6)) == [(code, minute(7), minute(8))]
    assert gaps(watched, None, minute(4)) == gaps(watched, minute(8)) == []


def test_a_container_that_is_held_elsewhere_casts_doubt_and_a_degraded_pod_does_not(watched):
    at(watched, 3, Observe("y", None, "degraded"))
    at(watched, 5, Observe("x", CpuSet("4-7"), "degraded", "main"))
    at(watched, 8, Observe("x", CpuSet("1,9"), container="main"))
    assert gaps(watched) == [("degraded", minute(5), minute(8))]


def test_a_change_under_way_matters_only_if_old_cpus_meet_new_ones(watched):
    at(watched, 3, Move("x", CpuSet("4,12")))
    at(watched, 4, Observe(code="applied", since=minute(3)))
    assert gaps(watched) == []
    at(watched, 5, Move("x", CpuSet("2,10")), Move("y", CpuSet("4,12")))
    at(watched, 6, Observe(code="applied", since=minute(5)))
    assert gaps(watched) == [("applied", minute(5), minute(6))]


def test_an_agent_that_has_not_been_heard_from_may_be_dead(watched):
    at(watched, 5, Release("other"), actor="an-operator")
    assert gaps(watched) == [("silent", minute(2), None)]
    for until in None, minute(4):
        for heard, verdict in (minute(5), "held"), (minute(3), "unknown"):
            evidence = Evidence(lines_of(watched, None, until, heard=heard))
            assert separation(evidence.stretch(), "x", "y", until=minute(4)).verdict == verdict
    at(watched, 6, give("later", "3"))
    assert gaps(watched) == []


def test_an_idle_agents_heartbeat_vouches_for_the_time_since_its_last_event(watched, cli, tmp_path):
    beat(watched.path, Heartbeat())
    ask = ("audit", "separation", "x", "y", "--until", "2025-06-30")
    cli("export", "-o", tmp_path / "out")
    cli(*ask)
    cli(*ask, tmp_path / "out")
    beat(watched.path, Heartbeat(unrecorded_since=minute(9)))
    assert "00:09:00Z onwards: the agent has given no sign" in cli(*ask, status=3).stdout


def test_a_period_beyond_an_export_is_unknown(watched):
    at(watched, 5, Release("other"))
    at(watched, 9, Release("x"))
    for period in (minute(1), minute(5)), (minute(3), minute(6)):
        stretch = Evidence(lines_of(watched, minute(3), minute(5))).stretch()
        found = separation(stretch, "x", "y", "core", *period, decisions_only=True)
        assert (found.verdict, [gap.cause for gap in found.gaps]) == ("unknown", ["unrecorded"])


@pytest.mark.parametrize(
    ("text", "has"),
    [
        ("shop", True), ("bank, shop", True), ("team", False), ("team=pay", True),
        ("team == pay, tier", True), ("team!=pay", False), ("zone!=a", True), ("!team", False),
        ("tier in (web, db),team notin (ads)", True), ("tier in (web)", False),
    ],
)  # fmt: skip
def test_a_tenant_is_namespaces_or_a_selector(text, has):
    assert Tenant(text).has(Pod("u", "shop", "db", {"team": "pay", "tier": "db"})) == has


@pytest.mark.parametrize("text", ["", "a b", "team=pay,", "=pay", "tier in (web", "shop/db"])
def test_an_unreadable_tenant_is_refused(text):
    with pytest.raises(Invalid, match="not a tenant"):
        Tenant(text)


def test_each_verdict_has_its_exit_code_and_a_failure_has_none_of_them(
    watched, cli, tmp_path, monkeypatch
):
    tomorrow = datetime.now(UTC) + timedelta(days=1)  # A real beat is stale in 15 seconds.
    monkeypatch.setattr(
        "numaledger.api.evidence.last_heartbeat", lambda _: Heartbeat(time=tomorrow)
    )
    ask = ("audit", "separation", "x", "y")
    assert cli(*ask).stdout.startswith("Held: x and y never shared a core")
    assert "x/x (dedicated) on 1,9" in cli(*ask, "--level", "numa", status=1).stdout
    assert "no agent watched" in cli(*ask, "--since", "2025-01-01", status=3).stdout
    assert "both tenants" in cli("audit", "separation", "x", "x,y", status=4).stderr
    cli(*ask, "--level", "die", status=2)
    cli(*ask, "--db", tmp_path / "missing.db", status=4)
    (out := tmp_path / "out").write_bytes(b"".join(lines_of(watched)))
    ask += ("--until", minute(2).isoformat())
    assert cli(*ask, out, "--json").stdout == cli(*ask, "--json").stdout
    out.write_bytes(b"".join(lines_of(watched)[:-1]))
    assert not cli(*ask, out, "--level", "numa", status=4).stdout


def test_the_audits_are_served(watched):
    with client_of(watched) as api:
        found = api.get("/v1/audit/separation?a=x&b=y&level=l3").json()
        assert (found["verdict"], found["violations"][0]["cpus"]) == ("violated", "0-3,8-11")
        assert problem(api.get("/v1/audit/separation?a=x")) == (422, "invalid")
        watched.clock.now = minute(32)
        assert api.get("/v1/audit/usage").json()["cpu_hours"] == {"shop": 0.5, "x": 1, "y": 1}


def test_usage_counts_dedicated_cpus_for_their_time_in_the_period(ledger, cli):
    at(ledger, 0, x("1,2", labels={"team": "pay"}), pooled("web", 4))
    at(ledger, 60, Move("x", CpuSet("4,5")), y("1-3"))
    at(ledger, 90, Release("y"))
    ledger.clock.now += timedelta(minutes=90)
    assert usage(stretch_of(ledger)).cpu_hours == {"x": 6, "y": 1.5}
    period = minute(70), minute(100)
    for stretch in stretch_of(ledger, *period), Evidence(lines_of(ledger)).stretch():
        assert usage(stretch, "team", *period).cpu_hours == {"": 1, "pay": 1}
    shown = cli("audit", "usage", "--until", minute(120).isoformat(), "--json").stdout
    assert json.loads(shown)["cpu_hours"] == {"x": 4, "y": 1.5}
