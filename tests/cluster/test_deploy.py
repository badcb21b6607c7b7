"""What deploy/ asks of a cluster, as a real API server understands it."""

import pytest

from numaledger.kube.client import ClusterError
from tests.cluster.waiting import eventually
from tests.programs import ROOT

DAEMON_SET = "/apis/apps/v1/namespaces/numaledger/daemonsets/numaledger"
RIGHTS = {
    "list pods": True,
    "create tokenreviews": True,
    "delete pods": False,
    "get secrets": False,
    "patch nodes": False,
}


def deployed(cluster, variant):
    options = ("--validate=strict", "--warnings-as-errors")
    cluster.kubectl("apply", *options, "--kustomize", ROOT / "deploy" / variant)
    return cluster.api.get(DAEMON_SET)["spec"]["template"]["spec"]


def mounting(spec, volume):
    mounts = {each["name"]: each["volumeMounts"] for each in spec["containers"]}
    return [name for name in mounts if any(each["name"] == volume for each in mounts[name])]


def test_recording_can_change_neither_the_node_nor_its_pods(cluster):
    spec = deployed(cluster, "record")
    assert spec["containers"][0]["args"] == ["agent"]
    assert "nri" not in [volume["name"] for volume in spec["volumes"]]
    kubeconfig = cluster.deploy("record")
    assert {action: cluster.may(kubeconfig, action) for action in RIGHTS} == RIGHTS
    assert not cluster.may(kubeconfig, "patch nodes --subresource=status")


def test_enforcing_gives_the_socket_to_the_agent_alone_and_privileges_to_nobody(cluster):
    spec = deployed(cluster, "enforce")
    assert spec["containers"][0]["args"] == ["agent", "--enforce"]
    assert mounting(spec, "nri") == mounting(spec, "kubelet") == ["agent"]
    for container in spec["initContainers"] + spec["containers"]:
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert "privileged" not in container["securityContext"]
        assert "memory" in container["resources"]["limits"]
    assert all("livenessProbe" in container for container in spec["containers"])


def test_an_agent_may_write_only_about_its_own_node(cluster):
    cluster.deploy("enforce")
    for name in ("here", "there"):
        cluster.add_node(name)
    here = {"apiVersion": "v1", "kind": "Node", "name": "here"}
    token = cluster.token("numaledger", "numaledger", boundObjectRef=here)
    api = cluster.client(cluster.kubeconfig(token))

    def refusal(node):
        try:
            api.call("PATCH", f"/api/v1/nodes/{node}/status", {"status": {"phase": "Running"}})
        except ClusterError as error:
            return str(error)
        return ""

    eventually(lambda: "only about its own node" in refusal("there"), "the policy to take effect")
    assert refusal("here") == ""


@pytest.mark.parametrize("variant", ["unpin", "record"])
def test_each_step_back_applies_over_the_last(cluster, variant):
    deployed(cluster, "enforce")
    spec = deployed(cluster, variant)
    assert spec["containers"][0]["args"] == ["agent"]
    assert ("unpin" in [each["name"] for each in spec["initContainers"]]) == (variant == "unpin")
