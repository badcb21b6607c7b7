"""Requests that are written as such, with no Kubernetes around them."""

import json

import pytest

from numaledger.pods import to_request
from numaledger.store.errors import Invalid
from numaledger.store.records import to_json
from numaledger.store.request import Container
from tests.pods.manifests import GIB, container, fields_of, pod

DB = {"pod": {"namespace": "shop", "name": "db"}, "cpus": 2}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"cpus": 2, "qos": "dedicated", "memory": None, "numa": "prefer"}),
        ({"cpus": "2000m"}, {"cpus": 2}),
        ({"cpus": "500m", "qos": "shared"}, {"cpus": 0.5}),
        ({"memory": "8Gi"}, {"memory": 8 * GIB}),
        ({"memory": 4096}, {"memory": 4096}),
        ({"numa": {"0": 2}}, {"numa": {0: 2}}),
        ({"lend": "yes", "movable": False}, {"lend": True, "movable": False}),
        (
            {"containers": [{"name": "log", "cpus": "100m", "shared": True}]},
            {"containers": (Container("log", 0.1, shared=True),)},
        ),
    ],
)
def test_fields_take_the_spellings_that_people_use(given, expected):
    assert fields_of(to_request(DB | given), expected) == expected


def test_a_missing_uid_depends_only_on_namespace_and_name():
    def uid(**identity):
        return to_request({"pod": identity, "cpus": 1}).pod.uid

    assert uid(name="a") == uid(name="a", namespace="default")
    assert uid(name="a") == "4d000b12-d4ac-5b5b-b366-9affb77ede92"
    assert uid(name="a") != uid(name="a", namespace="shop")
    assert uid(name="db", namespace="shop") == to_request(pod()).pod.uid
    assert uid(name="a", uid="u1") == "u1"


def test_a_stored_request_can_be_sent_again():
    request = to_request(pod(container(cpu=4), container("log", cpu="100m"), labels={"a": "b"}))
    assert to_request(json.loads(to_json(request))) == request


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([DB], "must be a mapping"),
        ({"cpus": 2}, r"pod\.name is required"),
        ({"pod": DB["pod"]}, "missing required field `cpus`"),
        (DB | {"numma": "single"}, "'numma'; did you mean numa"),
        (DB | {"colour": "red"}, "no field 'colour'; it takes pod, cpus"),
        (DB | {"pod": {"name": "db", "namspace": "shop"}}, "did you mean namespace"),
        (DB | {"pod": {"name": "a\nb"}}, "does not print"),
        (DB | {"pod": {"name": "db", "labels": {"v": 1.1}}}, r"labels\['v'\] must be a string"),
        (DB | {"cpus": 1.5}, "1.5 dedicated CPUs"),
        (DB | {"cpus": "1.9999"}, "1.9999 dedicated CPUs"),
        (DB | {"cpus": True}, "cpus must be a quantity"),
        (DB | {"cpus": 10**6}, "<= 8192 - at `cpus`"),
        (DB | {"memory": "8GB"}, "memory must be a quantity"),
        (DB | {"memory": "512m"}, "thousandths of a byte"),
        (DB | {"numa": "one"}, "at `numa`"),
        (DB | {"numa": {"0": 1}}, "must add up"),
        (DB | {"lend": "maybe"}, "lend must be one of true, false"),
        (DB | {"containers": [{"name": "a", "cpu": 1}]}, "unknown field `cpu`"),
        (DB | {"affinity": [{"matchLabels": {"a": "b"}}]}, "unknown field `matchLabels`"),
    ],
)
def test_a_bad_request_is_refused_with_its_field(document, message):
    with pytest.raises(Invalid, match=message):
        to_request(document)
