"""Small machines and short requests, for tests."""

from numaledger import Pod, Request
from numaledger.store.shapes import grid

# One NUMA node of four cores. CPU n pairs with n+4.
S8 = grid()
# Two sockets of 64 GiB: node 0 is 0-3,8-11 and node 1 is 4-7,12-15. CPU n pairs with n+8.
D16 = grid(sockets=2)


def request(name, cpus=2, *, namespace="shop", labels=None, **fields):
    """A request whose pod's UID is its name."""
    pod = Pod(uid=name, namespace=namespace, name=name, labels=labels or {})
    return Request(pod, cpus=cpus, **fields)
