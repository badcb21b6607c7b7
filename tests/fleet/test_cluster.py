"""Discovery, sign-in and TLS on a real node, with only the rights that deploy/ gives."""

import pytest

from numaledger.api.credentials import self_signed
from numaledger.fleet import sources
from numaledger.kube.client import ClusterError
from tests.cluster.test_daemonset import DAEMON_SET, roll_out
from tests.cluster.waiting import eventually
from tests.programs import ROOT

COLLECTOR = "/apis/apps/v1/namespaces/numaledger/deployments/numaledger-fleet"
PODS = "/api/v1/namespaces/numaledger/pods"


@pytest.fixture(scope="module")
def kubeconfig(postgres, kubernetes):
    roll_out(kubernetes, "record", kubernetes.open_port())
    strictly = "--validate=strict", "--warnings-as-errors"
    kubernetes.kubectl("apply", *strictly, "--kustomize", ROOT / "deploy/fleet")
    kubeconfig = kubernetes.kubeconfig(kubernetes.token("numaledger", "numaledger-fleet"))
    api = kubernetes.client(kubeconfig)
    eventually(lambda: api.get(PODS), "the role to take effect")
    return kubeconfig


def collect(kubernetes, kubeconfig, fleet):
    """The Deployment's own arguments, and a token such as its volume asks for."""
    spec = kubernetes.api.get(COLLECTOR)["spec"]["template"]["spec"]
    audience = spec["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["audience"]
    token = kubernetes.token("numaledger", spec["serviceAccountName"], audiences=[audience])
    (file := kubernetes.folder / "token").write_text(token)
    line = "numaledger", *spec["containers"][0]["args"], f"--token-file={file}", "--once"
    return kubernetes.run(*line, check=False, KUBECONFIG=kubeconfig, NUMALEDGER_DATABASE=fleet.url)


def add_server(kubernetes, node, pem):
    """A pod on a node with no kubelet, whose status gives the real server's address."""
    real = kubernetes.pod("numaledger", "numaledger")
    metadata = {"name": node, "labels": real["metadata"]["labels"]}
    kubernetes.api.call(
        "POST", PODS, {"metadata": metadata, "spec": real["spec"] | {"nodeName": node}}
    )
    steps = real["status"]["initContainerStatuses"]
    if pem:
        steps[-1]["state"]["terminated"]["message"] = pem
    status = {"podIP": real["status"]["podIP"], "initContainerStatuses": steps}
    if pem != "":
        kubernetes.api.call("PATCH", f"{PODS}/{node}/status", {"status": status})


def test_the_collector_finds_verifies_and_signs_in_to_a_node(
    kubernetes, kubeconfig, fleet, tmp_path, monkeypatch
):
    template = kubernetes.api.get(DAEMON_SET)
    labels = {"metadata": {"labels": template["spec"]["template"]["metadata"]["labels"]}}
    kubernetes.api.call("PATCH", f"{PODS}/numaledger", labels)
    result = collect(kubernetes, kubeconfig, fleet)
    assert result.returncode == 0, result.stderr
    assert fleet.verified(tmp_path, "--node", kubernetes.name)["first"] == 1

    address = kubernetes.pod("numaledger", "numaledger")["status"]["podIP"]
    add_server(kubernetes, "starting", "")
    add_server(kubernetes, "posing", None)
    add_server(kubernetes, "intercepted", self_signed(tmp_path / "x", [address])[0].read_text())
    add_server(kubernetes, "garbled", "no certificate é")
    result = collect(kubernetes, kubeconfig, fleet)
    assert result.returncode == 4
    assert "starting: its pod has no address and certificate yet" in result.stderr
    assert "posing: flagged, claimed" in result.stderr
    assert "intercepted: no answer: [SSL: CERTIFICATE_VERIFY_FAILED]" in result.stderr
    assert "garbled: cannot use its certificate" in result.stderr
    assert fleet.states() == [(kubernetes.name, "current")]
    monkeypatch.setattr(sources, "PODS_PER_PAGE", 2)
    assert len(sources.discovered(kubernetes.client(kubeconfig), "numaledger", None)) == 5


def test_the_collector_may_only_audit_and_list_its_namespaces_pods(kubernetes, kubeconfig):
    def may(verb, resource, group="", namespace="numaledger"):
        action = {"verb": verb, "resource": resource, "group": group, "namespace": namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return api.call("POST", path, {"spec": {"resourceAttributes": action}})["status"]["allowed"]

    api = kubernetes.client(kubeconfig)
    assert may("audit", "ledgers", "numaledger", "")
    assert not may("operate", "ledgers", "numaledger", "")
    assert not may("get", "secrets")
    assert not may("list", "pods", "", "default")


def test_no_agent_can_publish_a_certificate(kubernetes, kubeconfig):
    agent = kubernetes.client(kubernetes.deploy("enforce"))
    with pytest.raises(ClusterError, match="403"):
        agent.call("PATCH", f"{PODS}/numaledger/status", {"status": {"message": "mine"}})
