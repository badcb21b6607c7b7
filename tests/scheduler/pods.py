"""Unbound pods for the scheduler named numaledger."""

import json

from tests.cluster.workloads import manifest


def pod(name, cpu=None, *, labels=None, spec=None, resources=None, **asks):
    """Each keyword is a `numaledger/` annotation."""
    annotations = {
        f"numaledger/{field}": value if isinstance(value, str) else json.dumps(value)
        for field, value in asks.items()
    }
    spec = {"nodeName": None, "schedulerName": "numaledger", **(spec or {})}
    return manifest(name, cpu, resources=resources, labels=labels, annotations=annotations, **spec)


def known(document, node=None, phase="Pending", namespace="shop"):
    """As the API server has it. Its UID is its name."""
    metadata = document["metadata"] | {"uid": document["metadata"]["name"], "namespace": namespace}
    spec = document["spec"] | {"nodeName": node}
    return document | {"metadata": metadata, "spec": spec, "status": {"phase": phase}}


def fussy(terms, values=1, required=False):
    """Terms that select every pod, each by an expression of its own."""
    listed = [f"{number:x}" for number in range(values)]
    expressions = ({"key": f"k{n}", "operator": "NotIn", "values": listed} for n in range(terms))
    return [{"match_expressions": [one], "required": required} for one in expressions]


def loner(name, cpu=2, **fields):
    """One of a group that must not share a NUMA node."""
    group = {"app": "loner"}
    return pod(name, cpu, labels=group, anti_affinity=[{"match_labels": group}], **fields)
