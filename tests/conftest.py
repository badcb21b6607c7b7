"""Fixtures for every test, and Hypothesis settings that make each run the same."""

import pytest
from hypothesis import HealthCheck, settings

from numaledger import CpuSet, Ledger
from tests.builders import D16, S8

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def ledger(tmp_path):
    """D16, with its first core reserved."""
    with Ledger.create(tmp_path / "node.db", D16, reserved=CpuSet.parse("0,8")) as ledger:
        yield ledger


@pytest.fixture
def small(tmp_path):
    """S8, with its first core reserved."""
    with Ledger.create(tmp_path / "small.db", S8, reserved=CpuSet.parse("0,4")) as ledger:
        yield ledger
