"""Tenants for an audit to be about."""

from tests.store.steps import give


def apart(node):
    """From now on, `shop` and `bank` each have a pod, on cores of their own."""
    node.ledger.append(give("till", "6", namespace="shop"), give("vault", "7", namespace="bank"))
    return node
