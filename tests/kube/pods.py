"""Pods as the agent reads them."""

from numaledger.kube.claims import read_claim
from tests.cluster.workloads import manifest


def claim(name, cpu=None, *, status=None, privileged=(), **fields):
    """Its UID is its name."""
    document = manifest(name, cpu, **fields) | {"status": status}
    document["metadata"] |= {"uid": name, "namespace": "shop"}
    return read_claim(document, privileged)
