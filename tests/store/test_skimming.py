"""Passing over the pods that came and went gives the state that applying every event does."""

import pytest

from numaledger import Ledger, Observe, Refuse, Release
from numaledger.store import log, skimming
from numaledger.store.records import to_json
from tests.audit.records import Clock, random_history
from tests.builders import D16, request
from tests.store.steps import give


def assert_replay_is_exact(ledger):
    """Down to the order of the pods, which an export's signed state depends on."""
    assert to_json(ledger.replay()._accounts.snapshot()) == to_json(
        ledger.state._accounts.snapshot()
    )


@pytest.mark.parametrize("seed", range(6))
def test_replay_is_exact_however_few_lines_are_held(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(log, "CHUNK", 7)
    monkeypatch.setattr(skimming, "MOST_LINES_HELD", 4**seed)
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
