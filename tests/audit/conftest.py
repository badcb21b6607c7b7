"""A ledger whose clock the test sets, and the command line."""

import pytest

from numaledger import CpuSet, Ledger
from tests.audit.records import Clock
from tests.builders import D16
from tests.cli.conftest import cli

__all__ = ["cli"]


@pytest.fixture
def ledger(tmp_path):
    """D16 with its first core reserved, made at minute 0."""
    with Ledger.create(tmp_path / "node.db", D16, CpuSet("0,8"), clock=Clock()) as ledger:
        yield ledger
