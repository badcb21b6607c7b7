"""A ledger whose clock the test sets, and the command line."""

import pytest

from numaledger import CpuSet, Ledger, Observe, Release
from tests.audit.records import Clock, at, lines_of, x, y
from tests.builders import D16
from tests.cli.conftest import cli
from tests.store.steps import give

__all__ = ["cli"]


@pytest.fixture
def ledger(tmp_path):
    """D16 with its first core reserved, made at minute 0."""
    with Ledger.create(tmp_path / "node.db", D16, CpuSet("0,8"), clock=Clock()) as ledger:
        yield ledger


@pytest.fixture
def lines(ledger):
    """The opening line, events 1 to 5 on lines 2 to 6, and the closing line."""
    for cpu, name in enumerate("abc", 1):
        at(ledger, cpu, give(name, [cpu]))
    at(ledger, 4, Release("a", reason="done\u2028\n"))
    return lines_of(ledger)


@pytest.fixture
def watched(ledger):
    """From minute 1 an agent watches, and from minute 2 the tenants are on cores of their own."""
    ledger.configure(mode="enforce")
    at(ledger, 1, Observe(code="started"))
    at(ledger, 2, x("1,9"), y("2,10"), give("other", "3"))
    return ledger


@pytest.fixture
def stranger(tmp_path):
    with Ledger.create(tmp_path / "stranger.db", D16) as stranger:
        yield stranger
