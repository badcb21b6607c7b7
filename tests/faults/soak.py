"""How long the seeded tests run, and what happens to one that cannot run here."""

import os

import pytest

SOAK = int(os.environ.get("SOAK") or 1)
seeded = pytest.mark.parametrize("seed", range(SOAK))


def cannot_run(reason):
    (pytest.fail if os.environ.get("CLUSTER_TESTS") == "required" else pytest.skip)(reason)
