"""The Deployment's pod on a real node, beside an agent that pins what it binds."""

from numaledger.kube.reporting import REPORTS
from tests.cluster.reports import install_crd
from tests.cluster.templates import run_template
from tests.cluster.waiting import eventually
from tests.kube.running import RunningAgent
from tests.programs import ROOT
from tests.scheduler.pods import pod
from tests.scheduler.replica import DEPLOYMENT
from tests.scheduler.scene import unschedulable


def test_the_pod_starts_its_extender_first_and_schedules_with_only_what_its_manifest_gives(node):
    install_crd(node)
    with RunningAgent(node, "--enforce", "--reserved=0") as agent:
        node.kubectl("apply", "--kustomize", ROOT / "deploy/scheduler")
        agent.healthy()
        eventually(lambda: node.api.get(f"{REPORTS}/{node.name}"), "the node's report")
        run_template(node, DEPLOYMENT, {})
        node.create_pod(pod("nowhere", 1, numa={999: 1}))
        reason = eventually(lambda: unschedulable(node.pod("nowhere")), "a reason")
        assert "numaledger: default/nowhere asks for node 999" in reason
        node.run_pod(pod("db", 1, numa="single"))
        assert str(node.first_saw("db").cpus) == agent.allocation("db")["cpus"]
        status = node.pod("numaledger-scheduler", "numaledger")["status"]
        [extender] = status["initContainerStatuses"]
        assert (extender["name"], extender["started"]) == ("extender", True)
        [sidecar] = node.api.get(DEPLOYMENT)["spec"]["template"]["spec"]["initContainers"]
        assert sidecar["startupProbe"]["httpGet"]["path"] == "/startupz"
