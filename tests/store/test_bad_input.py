"""Bad input gets a clear error and writes nothing. Whatever is written can be read back."""

from datetime import datetime
from functools import reduce
from itertools import repeat

import pytest
from msgspec.structs import replace

from numaledger import (
    Allocate,
    Configure,
    Container,
    CpuSet,
    Expression,
    Invalid,
    Ledger,
    Move,
    Pod,
    Reclaim,
    Refuse,
    Release,
    Request,
    Term,
)
from numaledger.store.shapes import grid
from tests.builders import D16, request
from tests.store.steps import give, pooled, rejected


class MyMove(Move, frozen=True):
    pass


def nested(depth):
    return reduce(lambda inner, _: {"in": inner}, range(depth), 1)


BAD_REQUESTS = {
    "whole number from 1": request("a", 1.5),
    "asks for 0 dedicated": request("a", 0),
    "got `null`": request("a", float("nan")),
    "got `bool`": request("a", True),
    "<= 8192": request("a", 10**30),
    "'tight'": request("a", numa="tight"),
    "add up to the 2 CPUs": request("a", numa={0: 1}),
    "lend is for dedicated": request("a", qos="shared", lend=True),
    "names no node": request("a", qos="shared", numa={}),
    "length <= 253": request("a" * 254),
    "does not print": request("a\x1b[2J"),
    "surrogates": request("\ud800"),
    "labels": request("a", labels={"replicas": 3}),
    "needs match_labels": request("a", affinity=[Term()]),
    "needs values": request("a", affinity=[Term(match_expressions=[Expression("app", "In")])]),
    "same name": request("a", containers=[Container("app"), Container("app")]),
    "mark it shared": request("a", containers=[Container("app", 0.5)]),
    "need 3 CPUs at once": request("a", containers=[Container("app", 2), Container("log")]),
    "`request.pod`": Request("shop/a", 2),
}
BAD_DECISIONS = {
    **{cause: Allocate(asked, CpuSet("1-2")) for cause, asked in BAD_REQUESTS.items()},
    "list is not a decision": [Release("held")],
    "MyMove is not a decision": MyMove("held", CpuSet("5")),
    "Expected a CpuSet": Move("held", 5),
    "no CPU 99999999999": Move("held", "0-99999999999"),
    "at most 65536 characters": Move("held", "5," * 40_000 + "5"),
    "length <= 2000": Release("held", reason="x" * 2001),
    "no NUMA node 2": Reclaim(2, CpuSet()),
    "no NUMA node 3": pooled("a", nodes=[3]),
    "cannot be stored": Refuse(request("a"), "no", {"what": object()}),
    "over 4 MiB": Refuse(request("a"), "no", {"text": "x" * 2**22}),
    "at most 8 deep": Refuse(request("a"), "no", nested(9)),
    "nested at most": Reclaim(0, CpuSet("1"), numbers=nested(500)),
    "nested": Refuse(request("a"), "no", nested(100_000)),
    "exactly one core": Configure(replace(D16, cores=D16.cores[1:])),
}


def test_a_malformed_decision_is_invalid_and_its_cause_is_named(ledger):
    ledger.append(give("held", "4"))
    for cause, decision in BAD_DECISIONS.items():
        assert cause in rejected(ledger, "invalid", decision, error=Invalid)


BAD_CALLS = {
    "an actor is": lambda ledger: ledger.append(give("a", "1"), actor="two\nlines"),
    "idempotency key is": lambda ledger: ledger.append(give("a", "1"), idempotency_key="k" * 256),
    "takes plain data": lambda ledger: ledger.decide(
        lambda state, table: give("a", "1"), {(1, 2): 3}, idempotency_key="k"
    ),
    "expect_seq is a whole": lambda ledger: ledger.append(give("a", "1"), expect_seq="1"),
    "is not a decision": lambda ledger: ledger.decide(lambda state: 0),
    "at most 10000 decisions": lambda ledger: ledger.decide(lambda state: repeat(Release("a"))),
    "no setting 'reservd'": lambda ledger: ledger.configure(reservd="0"),
    "no setting 'log_id'": lambda ledger: ledger.configure(log_id="other"),
    "unknown field `pods`": lambda ledger: ledger.events(pods="a"),
    "no event has the kind": lambda ledger: ledger.events(kind="alloc"),
    "`limit`": lambda ledger: ledger.events(limit=-1),
    "timezone": lambda ledger: ledger.events(since=datetime(2027, 1, 31)),
    "later than until": lambda ledger: ledger.events(
        since="2027-01-02T00:00:00Z", until="2027-01-01T00:00:00Z"
    ),
    "no time zone": lambda ledger: ledger.state_at(datetime(2027, 1, 31)),
    "outside the years": lambda ledger: ledger.state_at(datetime.fromisoformat("0001-01-01T00+01")),
    "neither a seq nor": lambda ledger: ledger.state_at("1"),
    "no NUMA node 9": lambda ledger: ledger.state.share_memory([9], 1),
    "not -1": lambda ledger: Ledger.open(ledger.path, timeout=-1),
    "not inf": lambda ledger: Ledger.open(ledger.path, timeout=float("inf")),
    "not None": lambda ledger: Ledger.open(ledger.path, timeout=None),
    "not a path": lambda ledger: Ledger.open("a\0b"),
}


def test_a_malformed_call_is_invalid_and_its_cause_is_named(ledger):
    for cause, call in BAD_CALLS.items():
        with pytest.raises(Invalid, match=cause):
            call(ledger)
    assert ledger.state.seq == 1


@pytest.mark.parametrize(
    "given",
    [{"topology": None}, {"reserved": "99"}, {"node": ""}, {"nod": "a"}, {"timeout": -1}],
    ids=str,
)
def test_a_ledger_that_cannot_be_made_leaves_no_file(tmp_path, given):
    with pytest.raises(Invalid):
        Ledger.create(tmp_path / "node.db", **{"topology": D16, **given})
    assert not list(tmp_path.iterdir())


def test_loosely_typed_input_is_held_as_it_will_be_read_back(ledger):
    labels = {"app": "db"}
    loose = Request(Pod("a", "shop", "a", labels), 2.0, containers=[Container("app", 1)])
    state = ledger.append(Allocate(loose, "9,1")).state
    labels["app"] = "web"
    held = state.allocations["a"]
    assert (repr(held.request.cpus), held.cpus, held.pod.labels) == ("2", {1, 9}, {"app": "db"})
    assert state == ledger.replay()


def test_events_that_the_store_completes_at_the_limits_can_be_read_back(tmp_path):
    name = '"\\é' * 84 + "x"
    containers = [Container(f"{n:0253}", 1) for n in range(256)]
    largest = request(name, 256, namespace=name, containers=containers, memory=2**60)
    with Ledger.create(tmp_path / "node.db", grid(64, memory=None)) as ledger:
        events = ledger.append(
            Reclaim(0, CpuSet("0"), numbers=nested(8)),
            Allocate(largest, CpuSet("0-255"), reason="\0" * 2000),
            Move(name, CpuSet("256-511")),
            Refuse(largest, name, {"big": 10**40, "endless": float("inf"), "cpus": CpuSet("1")}),
            Release(name),
        ).events
        assert list(ledger.events(after=1)) == events
        assert ledger.replay() == ledger.state
