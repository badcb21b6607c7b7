"""Passing over the pods that came and went gives the state that applying every event does."""

from hashlib import sha256

import pytest

from numaledger import Ledger, NewerVersion, Observe, Refuse, Release
from numaledger.store import folding, log, replay
from numaledger.store.records import to_json
from tests.audit.records import Clock, random_history
from tests.builders import D16, request
from tests.store.steps import give, run_sql


@pytest.fixture(autouse=True)
def _always_skim(monkeypatch):
    monkeypatch.setattr(replay, "SKIM_FROM", 0)


def assert_replay_is_exact(ledger):
    """Down to the order of the pods, which an export's signed state depends on."""
    assert to_json(ledger.replay()._accounts.snapshot()) == to_json(
        ledger.state._accounts.snapshot()
    )


@pytest.mark.parametrize("seed", range(6))
def test_replay_is_exact_however_few_lines_are_held(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(log, "CHUNK", 7)
    monkeypatch.setattr(folding, "MOST_LINES_HELD", 4**seed)
    with Ledger.create(tmp_path / "node.db", D16, clock=Clock()) as ledger:
        random_history(ledger, seed, 200)
        assert_replay_is_exact(ledger)


def test_a_pod_that_came_and_went_still_ends_its_refusal(ledger):
    refusal = Refuse(request("a", 1), "no_room")
    ledger.append(refusal, give("a", "1"), Release("a"))
    assert_replay_is_exact(ledger)
    with Ledger.open(ledger.path) as other:
        assert other.append(refusal).events


def test_a_pod_that_came_and_went_still_makes_an_older_seq_stale(ledger):
    ledger.append(give("a", "1"), Release("a"), Observe(code="started"))
    assert ledger.replay().changed_seq == 3


@pytest.mark.parametrize(
    "fields",
    [
        b'"kind":"hibernate","uid":"a"',
        b'"kind":"move","uid":"a","by":"train"',
        b'"kind":"move","uid":"a","pod":{"uid":"a","namespace":"shop","name":7}',
    ],
)
def test_an_event_that_cannot_be_read_is_not_passed_over(ledger, fields):
    digits = ledger.append(give("a", "1")).state.head.encode()
    for seq, body in (3, fields), (4, b'"kind":"release","uid":"a"'):
        hashed = b'{%b,"seq":%d,"hash":"' % (body, seq)
        digits = sha256(digits + hashed).hexdigest().encode()
        run_sql(ledger.path, "INSERT INTO events VALUES (?, ?)", seq, hashed + digits + b'"}')
    with pytest.raises(NewerVersion):
        ledger.replay()
