"""Fixtures that start real Kubernetes programs. Any folder's conftest.py can import them:

    from tests.cluster.fixtures import cluster, node, static_node  # noqa: F401

    def test_the_agent_pins(node):
        port, db = node.open_port(), node.folder / "node.db"
        agent = node.start("numaledger", "agent", "--db", db, ..., KUBECONFIG=node.deploy())
        node.run_pod(manifest("db", cpu=1))  # from tests.cluster.workloads
        assert node.first_saw("db").cpus == CpuSet.parse("1")
        eventually(lambda: "pinned" in node.output(agent))  # from tests.cluster.waiting

Each lasts for a module, whose tests remove their own pods and stop their own programs.
`with booted(Node, policy="none", ...)` gives a fresh one, with any kubelet settings.
The same fixtures work in the VM, where `make test-vm` runs tests/kube/vm_job.py with pytest.
"""

from contextlib import contextmanager

import pytest

from tests.cluster.control_plane import Cluster
from tests.cluster.node import Node


@contextmanager
def booted(kind, **settings):
    with kind() as sandbox:
        try:
            sandbox.boot(**settings)
            yield sandbox
        finally:
            print(sandbox.last_words())  # pytest shows it only beside a failure.


@pytest.fixture(scope="module")
def cluster():
    with booted(Cluster) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def node():
    with booted(Node, policy="none") as node:
        yield node


@pytest.fixture(scope="module")
def static_node():
    with booted(Node, policy="static") as node:
        yield node
