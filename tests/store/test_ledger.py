"""The terms of a write, and the state that it gives."""

import copy
import pickle
from contextlib import suppress
from types import MappingProxyType

import pytest

import numaledger
from numaledger import (
    Allocate,
    CpuSet,
    Invalid,
    Ledger,
    LedgerError,
    NotFound,
    Observe,
    Pod,
    Reclaim,
    Refuse,
    Refused,
    Release,
    Request,
    Stale,
    State,
    Term,
    Topology,
    Unsafe,
)
from numaledger.policies import place
from numaledger.store import accounts
from numaledger.store.ledger import local_user
from numaledger.store.shapes import SHAPES
from tests.builders import D16, request
from tests.machines import write_sysfs
from tests.store.steps import give


def test_the_library_runs_from_sysfs_to_replay(tmp_path):
    topology = Topology.from_sysfs(write_sysfs(tmp_path / "sys", SHAPES["2s-32"]()))
    with Ledger.create(tmp_path / "node.db", topology, reserved=CpuSet.parse("0,16")) as ledger:
        checkout = Request(Pod(uid="u1", namespace="shop", name="checkout"), cpus=4, numa="single")
        ledger.decide(place, checkout)
        assert str(ledger.state.allocations["u1"].cpus) == "1-2,17-18"
        assert str(ledger.state.free) == "3-15,19-31"

        state = ledger.state
        encode = Request(Pod(uid="u2", namespace="batch", name="encode"), cpus=2)
        choice = Allocate(encode, CpuSet.parse("8,24"), reason="my choice")
        ledger.append(choice, expect_seq=state.seq)
        ledger.append(Release("u1", reason="finished"), Release("u2", reason="finished"))

        assert ledger.state_at(2) == state
        history = [(event.seq, event.kind) for event in ledger.events(pod="shop/checkout")]
        assert history == [(2, "allocate"), (4, "release")]
        assert ledger.replay() == ledger.state
    with Ledger.open(tmp_path / "node.db", actor="my-policy") as ledger:
        assert (ledger.state.seq, ledger.state.allocations) == (5, {})


def test_the_store_stamps_and_completes_its_own_copy_of_a_decision(ledger):
    ledger.append(give("a", "4", labels={"app": "db"}))
    forged = Release("a", CpuSet("7"), seq=99, actor="somebody", more=3, hash="f" * 64)
    (event,) = ledger.append(forged).events
    assert (event.seq, event.actor, event.more) == (3, local_user(), 0)
    assert (event.cpus, event.numa_nodes, event.pod) == ({4}, (1,), Pod("a", "shop", "a"))
    assert (event.reason, event.hash) == ("no reason given", ledger.state.head)
    assert (list(ledger.events(after=2)), forged.seq) == ([event], 99)


@pytest.mark.parametrize(
    "change",
    [
        "state.seq = 9",
        "del state._accounts",
        "state.allocations['b'] = held",
        "state.observed['a'] = None",
        "state.degraded['a'] = ()",
        "state.config.node = 'other'",
        "state.topology.online = held.cpus",
        "state.topology.numa_nodes[0].distances.clear()",
        "state.topology.round_trips[0][1] = 0",
        "held.cpus = state.free",
        "held.cpus.mask = 0",
        "held.memory[0] = 1",
        "held.containers['app'] = held.cpus",
        "held.pod.labels.update(app='web')",
        "held.request.numa.pop(0)",
        "held.request.anti_affinity[0].match_labels.clear()",
    ],
)
def test_a_state_cannot_be_changed(change):
    fields = {"labels": {"app": "db"}, "anti_affinity": [Term({"a": "b"})], "numa": {0: 1}}
    state = State.empty(D16).after(give("a", "1", memory=5, **fields))
    with pytest.raises((AttributeError, TypeError), match=r"immutable|be changed|not support"):
        exec(change, {"state": state, "held": state.allocations["a"]})


def test_a_state_that_is_held_stays_as_it_was(ledger):
    state = ledger.append(give("a", "1"), Reclaim(0, CpuSet("3"))).state
    frozen = copy.deepcopy(state)
    state.after(Release("a"))
    ledger.append(Observe("a", None), give("b", "3"), Refuse(request("c"), "no"), Release("a"))
    ledger.configure(cordoned="7")
    assert state == frozen == ledger.state_at(3) == pickle.loads(pickle.dumps(state))
    assert (state.free, state.reclaim) == (D16.online - {0, 1, 8}, {3})


def test_a_dry_run_is_judged_like_a_commit_and_writes_nothing(ledger):
    events, state, _ = ledger.append(give("a", "1"), dry_run=True, idempotency_key="k")
    assert ([event.seq for event in events], state.dedicated) == ([2], {1})
    with pytest.raises(Unsafe):
        ledger.append(give("a", "0"), dry_run=True)
    with pytest.raises(Refused):
        ledger.decide(refuse, request("a"), dry_run=True)
    assert ledger.state.seq == 1


def test_a_policy_may_return_one_decision_several_or_none(ledger):
    assert ledger.decide(lambda state: None).events == []
    assert len(ledger.decide(lambda state: give("a", "1")).events) == 1
    assert len(ledger.decide(lambda state: (give(name, name) for name in "23")).events) == 2


def test_a_decision_made_on_an_older_assignment_is_stale(ledger):
    with Ledger.open(ledger.path) as other:
        other.append(give("a", "1"))
    for seq in (1, 3):
        with pytest.raises(Stale) as raised:
            ledger.append(give("b", "2"), expect_seq=seq)
        assert raised.value.numbers == {"expect_seq": seq, "seq": 2}
    assert ledger.append(give("b", "2"), expect_seq=2).state.seq == 3


def test_refusals_and_observations_make_nothing_stale(ledger):
    ledger.append(give("a", "1"), Observe("a", None), Refuse(request("b"), "no"))
    assert ledger.append(Release("a"), expect_seq=2).state.seq == 5


def refuse(state, asked):
    raise Refused("there is no room", "no_room", {"free": len(state.free)})


def refusals_after(ledger, *requests):
    for asked in requests:
        with suppress(Refused):
            ledger.decide(refuse, asked)
    return len(list(ledger.events(kind="refuse")))


def test_a_refusal_is_recorded_and_then_raised(ledger):
    with pytest.raises(Refused, match="there is no room") as raised:
        ledger.decide(refuse, request("a"))
    (event,) = ledger.events(kind="refuse")
    assert (event.request, event.reason) == (request("a"), "there is no room")
    assert (event.code, event.numbers) == ("no_room", {"free": 14})
    assert (raised.value.code, raised.value.numbers) == ("no_room", {"free": 14})


def test_a_repeated_refusal_is_raised_again_but_recorded_only_if_something_differs(ledger):
    assert refusals_after(ledger, request("a"), request("b"), request("a")) == 2
    with Ledger.open(ledger.path) as other, pytest.raises(Refused):
        other.decide(refuse, request("a"))
    assert refusals_after(ledger, request("a", 3)) == 3
    ledger.append(give("c", "1"))
    assert refusals_after(ledger, request("a", 3), request("a", 3)) == 4
    ledger.append(give("a", "2"), Release("a"))
    assert refusals_after(ledger, request("a", 3)) == 5


def test_only_the_latest_refusals_are_remembered(ledger, monkeypatch):
    monkeypatch.setattr(accounts, "REFUSALS_REMEMBERED", 2)
    assert refusals_after(ledger, *map(request, "abcbca")) == 4


def test_a_retry_with_the_same_key_gets_the_first_answer_from_any_handle(ledger):
    call = give("a", "1"), give("b", "2")
    first = ledger.append(*call, idempotency_key="k", expect_seq=1)
    ledger.append(Release("a"))
    with Ledger.open(ledger.path) as other:
        again = other.append(*call, idempotency_key="k", expect_seq=1)
    assert (again.events, again.state, ledger.state.seq) == (first.events, first.state, 4)


def test_a_key_matches_the_same_call_however_its_mappings_are_written(ledger):
    first = give("a", "1,4", numa={0: 1, 1: 1}, labels={"x": "1", "y": "2"})
    same = give("a", "1,4", numa={1: 1, 0: 1}, labels=MappingProxyType({"y": "2", "x": "1"}))
    events = ledger.append(first, idempotency_key="k").events
    assert ledger.append(same, idempotency_key="k").events == events


def test_a_key_serves_one_call_of_one_actor(ledger):
    ledger.append(give("a", "1"), idempotency_key="k")
    with pytest.raises(Invalid, match="different call, at seq 2") as raised:
        ledger.append(give("a", "2"), idempotency_key="k")
    assert raised.value.code == "key_reused"
    assert ledger.append(give("b", "2"), idempotency_key="k", actor="ana").state.seq == 3


def test_a_key_remembers_a_refusal_but_not_a_rejected_commit(ledger):
    with pytest.raises(NotFound):
        ledger.append(Release("a"), idempotency_key="k")
    for name in "12":
        with pytest.raises(Refused) as raised:
            ledger.decide(refuse, request("a"), idempotency_key="k")
        assert raised.value.numbers == {"free": 14}
        ledger.append(give(name, name))


def test_each_error_has_its_own_code_and_survives_a_trip_between_processes():
    kinds = [kind for kind in LedgerError.__subclasses__() if kind.__name__ in numaledger.__all__]
    assert len({kind.code for kind in kinds}) == len(kinds) == 11
    for kind in kinds:
        error = pickle.loads(pickle.dumps(kind("why", "cause", {"n": 1})))
        assert (type(error), str(error)) == (kind, "why")
        assert (error.code, error.numbers) == ("cause", {"n": 1})


def test_decisions_beside_a_refusal_are_committed_with_it(ledger):
    with pytest.raises(Refused, match="no_room"):
        ledger.decide(lambda state: [give("a", "1"), Refuse(request("b"), "no_room")])
    assert [event.kind for event in ledger.events(after=1)] == ["allocate", "refuse"]
