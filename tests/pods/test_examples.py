"""The manifests in examples/pods mean what their comments say."""

import pytest

from numaledger.pods import read_manifests, to_request
from numaledger.store.request import Container
from tests.pods.manifests import EXAMPLES, GIB, fields_of

EXPECTED = {
    "shop.yaml": {
        "shop/db": {
            "cpus": 4,
            "containers": (Container("exporter", 0.25, "sidecar", True), Container("postgres", 4)),
        },
        "shop/web": {"qos": "shared", "cpus": 0.5},
    },
    "katalyst.yaml": {
        "training/parameter-server": {"cpus": 4, "numa": "single", "memory": 8 * GIB},
        "training/preprocess": {"qos": "reclaimed", "cpus": 2},
    },
    "koordinator.yaml": {
        "search/ranker": {"cpus": 4, "numa": "single", "cores": "whole", "lend": True},
        "search/reindex": {"qos": "reclaimed", "cpus": 1.5},
    },
    "vci.yaml": {"media/transcode": {"cpus": 4, "numa": {0: 2, 1: 2}, "cores": "spread"}},
    "numaledger.yaml": {
        "trading/matcher": {
            "cpus": 4,
            "movable": False,
            "containers": (Container("engine", 2), Container("gateway"), Container("journal")),
        },
        "trading/prices": {"cpus": 2, "memory": GIB},
    },
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_an_example_makes_the_requests_that_it_describes(path):
    requests = [to_request(document) for document in read_manifests(path.read_bytes())]
    expected = EXPECTED[path.name]
    assert {str(one.pod): fields_of(one, expected[str(one.pod)]) for one in requests} == expected
    assert not any(one.unsupported for one in requests)
