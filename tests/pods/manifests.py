"""Builders of Pod manifests, for the tests of their translation."""

import json
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples" / "pods"
GIB = 2**30


def container(name="app", cpu=None, memory="1Gi", **fields):
    """Guaranteed if it is given `cpu`, else with no resources but those in `fields`."""
    limits = {"resources": {"limits": {"cpu": cpu, "memory": memory}}} if cpu else {}
    return {"name": name, **limits, **fields}


def pod(*containers, annotations=None, labels=None, **spec):
    """shop/db, by default with one Guaranteed container of 4 CPUs. Annotations may be objects."""
    written = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in (annotations or {}).items()
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "shop", "name": "db", "labels": labels, "annotations": written},
        "spec": {"containers": list(containers) or [container(cpu=4)], **spec},
    }


def fields_of(request, expected):
    return {name: getattr(request, name) for name in expected}
