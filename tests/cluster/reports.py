"""Reading topology reports, and the CRD that they need."""

import json

from numaledger.kube.reporting import REPORTS
from tests.cluster.waiting import eventually
from tests.machines import SHARED_DATA

UPSTREAM_CRD = SHARED_DATA / "crds/noderesourcetopologies.yaml"
ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
MINIMAL_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "noderesourcetopologies.topology.node.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
    },
    "spec": {
        "group": "topology.node.k8s.io",
        "scope": "Cluster",
        "names": {"kind": "NodeResourceTopology", "plural": "noderesourcetopologies"},
        "versions": [{"name": "v1alpha2", "served": True, "storage": True, "schema": ANYTHING}],
    },
}


def install_crd(cluster):
    """The upstream definition where there is a copy, which also checks the report's schema."""
    crd = UPSTREAM_CRD.read_text() if UPSTREAM_CRD.exists() else json.dumps(MINIMAL_CRD)
    cluster.kubectl("apply", "--filename=-", input=crd)
    eventually(lambda: cluster.api.get(REPORTS), "the CRD to be served")


def attributes(report):
    return {each["name"]: each["value"] for each in report["attributes"]}


def amounts(report, resource="cpu", field="available"):
    """By zone, in order."""
    resources = (each for zone in report["zones"] for each in zone.get("resources", []))
    return [int(each[field]) for each in resources if each["name"] == resource]


def annotation(report, name):
    return json.loads(report["metadata"]["annotations"][f"node.koordinator.sh/{name}"])
