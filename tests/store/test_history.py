"""Any past state can be had by seq or time, and any filter finds exactly its events."""

import json
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import combinations, count

import pytest

from numaledger import (
    Allocate,
    CpuSet,
    Damaged,
    Invalid,
    Ledger,
    LedgerError,
    Move,
    NotFound,
    Observe,
    Pod,
    Reclaim,
    Refuse,
    Release,
    Request,
    Resize,
)
from numaledger.store import index, log, recovery, replay, summaries
from numaledger.store.decisions import KINDS
from numaledger.store.times import parse_moment, parse_time
from tests.builders import D16, request
from tests.store.steps import churn, give, minute, run_sql


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(index, "BLOCK", 8)
    monkeypatch.setattr(summaries, "MOST_BLOCKS_READ", 3)
    monkeypatch.setattr(log, "CHUNK", 5)
    monkeypatch.setattr(replay, "SNAPSHOT_EVERY", 16)


def test_every_past_state_can_be_had_by_seq(ledger):
    states = [ledger.state]
    for seq in range(2, 50):
        churn(ledger, seq)
        states.append(ledger.state)
    assert [ledger.state_at(seq) for seq in range(1, 50)] == states
    for seq in (-1, 0, 50, 10**30):
        with pytest.raises(NotFound, match="the log runs 1 to 49"):
            ledger.state_at(seq)


def test_times_never_decrease_and_each_finds_the_state_in_force(tmp_path):
    east = timezone(timedelta(hours=2))
    clock = (minute(n).astimezone(east) for n in (0, 10, 5, 20))
    with Ledger.create(tmp_path / "node.db", D16, clock=clock.__next__) as ledger:
        churn(ledger, 4)
        times = [json.loads(line)["time"] for line in ledger.lines()]
        assert times == [f"2027-01-31T12:{n:02}:00Z" for n in (0, 10, 10, 20)]
        assert [ledger.state_at(minute(n)).seq for n in (0, 9, 10, 19, 20, 99)] == [
            1,
            1,
            3,
            3,
            4,
            4,
        ]
        with pytest.raises(NotFound, match="the log starts at 2027-01-31T12:00:00Z"):
            ledger.state_at(minute(-1))


def test_a_listing_ends_where_the_log_did_when_it_was_asked_for(ledger):
    churn(ledger, 20)
    listings = ledger.events(), ledger.events(kind=KINDS), ledger.events(order="desc")
    churn(ledger, 40)
    assert [len(list(events)) for events in listings] == [20, 20, 20]


def any_decision(rng):
    name, cpus = rng.choice("abcdef"), CpuSet([rng.randrange(16)])
    fields = {"namespace": "shop" if name < "e" else "batch"}
    return rng.choice(
        [
            give(name, cpus, cores=rng.choice(["pack", "isolate"]), **fields),
            Release(name),
            Move(name, cpus),
            Resize(request(name, 1, **fields), cpus),
            Reclaim(rng.randrange(2), cpus),
            Refuse(request(name, **fields), "no", {"n": rng.random()}),
            Observe(name, rng.choice([cpus, None])),
        ]
    )


@pytest.fixture
def busy(tmp_path):
    """Some 150 events of every kind, from two handles that take turns."""
    rng, clock = random.Random(1), map(minute, count()).__next__
    with (
        Ledger.create(tmp_path / "node.db", D16, actor="ana", clock=clock) as ledger,
        Ledger.open(ledger.path, actor="ben", clock=clock) as other,
    ):
        while ledger.state.seq < 150:
            with suppress(LedgerError):
                decisions = [any_decision(rng) for _ in range(rng.randint(1, 3))]
                (other if rng.random() < 0.1 else ledger).append(*decisions)
        assert {event.kind for event in ledger.events()} == set(KINDS)
        yield ledger


def passes(event, name, value):
    """A filter, read straight off the stored JSON."""
    pod = event.get("request", event).get("pod")
    cpus = ("cpus", "withheld", "previous", "wanted")
    nodes = [*event.get("numa_nodes", ()), *event.get("previous_nodes", ()), event.get("numa_node")]
    return {
        "kind": lambda: event["kind"] in value,
        "pod": lambda: pod and value in (pod["uid"], f"{pod['namespace']}/{pod['name']}"),
        "namespace": lambda: pod and pod["namespace"] == value,
        "name": lambda: pod and pod["name"] == value,
        "cpu": lambda: any(value in CpuSet(event.get(field) or "") for field in cpus),
        "numa": lambda: value in nodes,
        "actor": lambda: event["actor"] == value,
        "since": lambda: datetime.fromisoformat(event["time"]) >= value,
        "until": lambda: datetime.fromisoformat(event["time"]) <= value,
    }[name]()


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("summaries", ["kept", "lost"])
def test_every_filter_finds_what_reading_every_event_would(busy, order, summaries):
    if summaries == "lost":
        run_sql(busy.path, "DELETE FROM summaries")
    stored = [json.loads(body) for (body,) in run_sql(busy.path, "SELECT body FROM events")]
    early, late = (datetime.fromisoformat(stored[n]["time"]) for n in (30, 120))
    pairs = {"kind": ("move", "release"), "pod": "a", "namespace": "shop", "cpu": 3, "numa": 0}
    pairs |= {"actor": "ana", "since": early, "until": late}
    for filters in [
        {},
        *({"kind": kind} for kind in KINDS),
        *({"cpu": cpu} for cpu in range(17)),
        *({"pod": pod} for pod in ("a", "batch/e", "shop/e", "")),
        *({"namespace": "batch"}, {"name": "e"}, {"numa": 0}, {"numa": 1}, {"actor": "ben"}),
        *({name: time} for name in ("since", "until") for time in (early, minute(-1))),
        *map(dict, combinations(pairs.items(), 2)),
    ]:
        wanted = [e["seq"] for e in stored if all(passes(e, *one) for one in filters.items())]
        wanted.sort(reverse=order == "desc")
        assert [event.seq for event in busy.events(order=order, **filters)] == wanted, filters

        paged, after = [], None
        while page := [e.seq for e in busy.events(order=order, after=after, limit=7, **filters)]:
            assert page == wanted[len(paged) :][:7], filters
            paged, after = paged + page, page[-1]
        assert paged == wanted, filters
        assert not list(busy.events(order=order, limit=0, **filters))


def test_a_search_reads_only_the_blocks_that_may_hold_its_events(ledger):
    churn(ledger, 40)
    ledger.append(give("rare", "7"))
    churn(ledger, 60)
    run_sql(ledger.path, "UPDATE events SET body = x'00' WHERE seq BETWEEN 9 AND 32")
    for filters in ({"pod": "rare"}, {"cpu": 7}, {"numa": 1}):
        assert [event.seq for event in ledger.events(**filters)] == [41]


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31T12:00:00Z",
        "2027-01-31t12:00:00.000000000z",
        "2027-01-31 12:00:00Z",
        " 2027-01-31T12:00Z\n",
        "2027-01-31 12:00:00 UTC",
        "2027-01-31T14:00:00+02:00",
        "2027-01-31 14:00:00 +0200",
        "2027-01-31T14:00:00 02:00",
        "2027-01-31T06:30:00-05:30",
    ],
)
def test_a_time_is_read_with_any_offset_and_separator(text):
    assert (parse_time(text), parse_time(text).tzinfo) == (minute(0), UTC)


def test_a_date_alone_is_midnight_in_utc():
    assert parse_time("2027-01-31") == minute(-720)


def test_a_period_that_ends_on_a_date_includes_that_day():
    assert parse_time("2027-01-31", end=True) == minute(720) - timedelta(microseconds=1)


@pytest.mark.parametrize("zone", ["12:00:00.000000001 +0000 UTC", "13:00:00 +0100 CET"])
def test_a_time_as_kubectl_prints_it_is_read(zone):
    assert parse_time(f"2027-01-31 {zone}") == minute(0)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("now", 0), ("15m", 15), ("-15m", 15), ("1h30m", 90), ("1.5h ago", 90), ("2d", 2880)],
)
def test_a_span_counts_back_from_now(text, minutes):
    before, then, after = datetime.now(UTC), parse_time(text), datetime.now(UTC)
    assert before <= then + timedelta(minutes=minutes) <= after


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2027-01-31T12:00:00", "no time zone"),
        ("2027-01-31 12:00", "no time zone"),
        ("01/02/2027", "the day or the month"),
        ("02:41", "no date"),
        ("15", "no unit"),
        ("2027-02-30", "day .*range"),
        ("999999999w", "not a time"),
        ("0001-01-01T00:00:00+01:00", "outside the years"),
        ("yesterday", "not a time"),
        ("", "not a time"),
    ],
)
def test_an_ambiguous_or_impossible_time_names_its_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse_time(text)


def test_a_moment_is_a_seq_or_a_time():
    assert (parse_moment("15"), parse_moment("2027-01-31T12:00Z")) == (15, minute(0))


def test_a_pod_is_found_whatever_slashes_its_uid_and_names_hold(ledger):
    pod = Pod("u/1", "a/b", "c/d")
    ledger.append(Allocate(Request(pod, 1, "shared")))
    churn(ledger, 20)
    for filters in ({"pod": "u/1"}, {"pod": "a/b/c/d"}, {"name": "c/d"}, {"namespace": "a/b"}):
        assert [event.pod for event in ledger.events(**filters)] == [pod]
    assert not [*ledger.events(pod="1"), *ledger.events(name="d")]


def test_a_search_names_the_damaged_event_and_not_the_one_after_it(ledger):
    churn(ledger, 11)
    ledger.append(give("rare", "7"))
    churn(ledger, 20)
    run_sql(ledger.path, "UPDATE events SET body = x'00' WHERE seq = 11")
    with pytest.raises(Damaged, match="event 11 is damaged"):
        list(ledger.events(pod="rare"))


def test_a_search_for_a_pod_passes_over_its_namesakes_elsewhere(ledger):
    ledger.append(give("db", "2"), Release("db"))
    churn(ledger, 8)
    ledger.append(*[give("db", "2", namespace="other"), Release("db")] * 8)
    run_sql(ledger.path, "UPDATE events SET body = x'00' WHERE seq BETWEEN 9 AND 24")
    assert [event.seq for event in ledger.events(pod="shop/db")] == [2, 3]


def test_nothing_comes_before_the_first_event(ledger):
    assert list(ledger.events(order="desc", after=0)) == []


def test_a_restored_log_has_its_summaries_from_the_start(ledger, tmp_path):
    churn(ledger, 20)
    recovery.restore(tmp_path / "new.db", None, ledger.lines(), "copied")
    every_row = "SELECT * FROM summaries"
    assert run_sql(tmp_path / "new.db", every_row) == run_sql(ledger.path, every_row) != []


def test_a_name_is_found_whether_it_is_common_in_its_block_or_rare(ledger, monkeypatch):
    monkeypatch.setattr(index, "BLOCK", 256)
    for number in range(1, 41):
        ledger.append(*[give(f'p"{number}', "1"), Release(f'p"{number}')] * number)
    for number in range(1, 41):
        first = 2 + number * (number - 1)
        found = [event.seq for event in ledger.events(name=f'p"{number}')]
        assert found == list(range(first, first + 2 * number))
