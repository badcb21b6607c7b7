"""A real PostgreSQL, an empty database in it for each test, and nodes to collect from."""

import os
import re
from contextlib import ExitStack

import pytest

from tests.cluster.fixtures import node as kubernetes  # noqa: F401
from tests.fleet.postgres import MISSING, Postgres, programs
from tests.fleet.rig import Fleet, Node
from tests.programs import ROOT


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        (pytest.fail if os.environ.get("CLUSTER_TESTS") == "required" else pytest.skip)(MISSING)
    with Postgres() as server:
        yield server


@pytest.fixture
def fleet(postgres):
    return Fleet(postgres)


@pytest.fixture
def nodes(tmp_path):
    """Starts a node of a name, with some pods' events."""
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(Node(tmp_path, name, **options))


@pytest.fixture
def node(nodes):
    return nodes("a").churn(3)


@pytest.fixture
def documented():
    """The SQL in docs/fleet.md that starts with these words, up to a blank line."""
    page = (ROOT / "docs/fleet.md").read_text()
    return lambda start: re.search(rf"^{start}.*?;(?=\n\n|\n```)", page, re.M | re.S)[0]
