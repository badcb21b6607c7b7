"""The real programs, for this folder's tests."""

from tests.cluster.fixtures import cluster, node  # noqa: F401
