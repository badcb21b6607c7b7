"""Three real agents, the real kube-scheduler and the extender, run as deploy/ has them."""

import json
import signal
from contextlib import ExitStack, contextmanager

import httpx
import yaml

from numaledger import Ledger
from numaledger.kube.report_state import STATE, read_state
from numaledger.kube.reporting import REPORTS
from numaledger.kube.scheduler.vetoes import VETOES
from tests.builders import D16
from tests.cluster.reports import install_crd
from tests.cluster.waiting import eventually
from tests.machines import write_sysfs
from tests.programs import ROOT

NODES = ("one", "two", "three")
DEPLOYMENT = "/apis/apps/v1/namespaces/numaledger/deployments/numaledger-scheduler"


class Scene(ExitStack):
    """Each node has 6 CPUs to give on one NUMA node, and 8 on the other. No container runs."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.agents, self.ledgers = cluster, {}, {}

    def boot(self):
        cluster, strictly = self.cluster, ("--validate=strict", "--warnings-as-errors")
        install_crd(cluster)
        cluster.deploy("enforce")
        cluster.kubectl("apply", *strictly, "--kustomize", ROOT / "deploy/scheduler")
        self.spec = cluster.api.get(DEPLOYMENT)["spec"]["template"]["spec"]
        token = cluster.token("numaledger", self.spec["serviceAccountName"])
        self.kubeconfig, self.port = cluster.kubeconfig(token), cluster.open_port()
        write_sysfs(cluster.folder / "sys", D16)
        for name in NODES:
            cluster.add_node(name, cpu=64)  # So that only NUMA stands in a pod's way.
            self.start_agent(name)
        self.start_extender()
        self._start_scheduler()
        self.settle()
        for name in NODES:
            self.ledgers[name] = self.enter_context(Ledger.open(cluster.folder / f"{name}.db"))

    def start_agent(self, name, *options):
        cluster, node = self.cluster, {"apiVersion": "v1", "kind": "Node", "name": name}
        token = cluster.token("numaledger", "numaledger", boundObjectRef=node)
        self.agents[name] = cluster.start(
            *("numaledger", "agent", "--enforce", f"--node={name}", f"--db={name}.db"),
            *("--sysfs=sys", "--kubelet-dir=.", "--cgroup-root=none", "--nri-socket=none"),
            *options,
            KUBECONFIG=cluster.kubeconfig(token),
        )

    def start_extender(self):
        arguments = [
            one.replace("8642", str(self.port)) for one in self.spec["initContainers"][0]["args"]
        ]
        self.extender = self.cluster.start(
            "numaledger", *arguments, KUBECONFIG=self.kubeconfig, NUMALEDGER_LISTEN="0.0.0.0:8640"
        )  # The image sets that variable.
        eventually(lambda: self.status("/readyz") == "ok\n", "the extender to be ready")

    def stop_extender(self):
        self.extender.terminate()
        self.extender.wait()

    def _start_scheduler(self):
        maps = "/api/v1/namespaces/numaledger/configmaps"
        [volume], file = self.spec["volumes"], self.cluster.folder / "config.yaml"
        text = self.cluster.api.get(f"{maps}/{volume['configMap']['name']}")["data"][file.name]
        connection = {"clientConnection": {"kubeconfig": str(self.kubeconfig)}}
        file.write_text(json.dumps(yaml.safe_load(text) | connection))
        command = self.spec["containers"][0]["command"]
        self.scheduler = self.cluster.start(
            *(word.replace("/etc/numaledger/", "") for word in command),
            *(
                f"--{part}-kubeconfig={self.kubeconfig}"
                for part in ("authentication", "authorization")
            ),
        )

    def status(self, path):
        try:
            return httpx.get(f"http://127.0.0.1:{self.port}{path}", trust_env=False).text
        except httpx.TransportError:
            return ""

    def metric(self, name):
        lines = (line.rpartition(" ") for line in self.status("/metrics").splitlines())
        return next((float(n) for key, _, n in lines if key == f"numaledger_scheduler_{name}"), 0)

    def uids(self):
        return {one["metadata"]["uid"] for one in self.cluster.pods()}

    def vetoes(self):
        """Of the pods that now exist. One that is deleted leaves its veto to a later sweep."""
        stored = self.cluster.api.get(VETOES)["vetoes"]
        return {uid: stored[uid] for uid in self.uids() & stored.keys()}

    def submit(self, manifest):
        return self.cluster.create_pod(manifest)

    def put(self, node, manifest):
        """Bind a pod without any scheduler."""
        return self.submit(manifest | {"spec": manifest["spec"] | {"nodeName": node}})

    def node_of(self, name):
        return eventually(lambda: self.cluster.pod(name)["spec"]["nodeName"], f"{name} to be bound")

    def reason(self, name):
        """Why a pod is Pending, once kube-scheduler has found no node for it."""
        return eventually(
            lambda: unschedulable(self.cluster.pod(name)), f"{name} to be turned down"
        )

    def allocation(self, name):
        ledger, uid = self.ledgers[self.node_of(name)], self.cluster.pod(name)["metadata"]["uid"]
        return eventually(lambda: ledger.state.allocations[uid], f"{name} to be placed")

    def refusals(self):
        """Of the pods that now exist, by any agent, at any time."""
        uids = self.uids()
        events = (e for ledger in self.ledgers.values() for e in ledger.events(kind="refuse"))
        return [event.reason for event in events if event.pod.uid in uids]

    def published(self, node):
        return self.cluster.api.get(f"{REPORTS}/{node}")["metadata"]["annotations"][STATE]

    def settle(self):
        """Until the reports hold just the pods that are bound, and the extender has seen them."""

        def is_settled():
            bound = {
                one["metadata"]["uid"] for one in self.cluster.pods() if one["spec"].get("nodeName")
            }
            states = [read_state(self.published(name)).state for name in NODES]
            return (
                bound == {uid for state in states for uid in state.allocations}
                and self.metric('nodes{status="judged"}') == len(NODES)
                and not self.metric("unreported_pods")
            )

        eventually(is_settled, "the reports")

    def clear(self):
        path = "/api/v1/namespaces/default/pods"
        self.cluster.api.call("DELETE", path, query={"gracePeriodSeconds": 0})
        self.settle()

    @contextmanager
    def agents_paused(self):
        """So that no pod is placed or reported."""
        for agent in self.agents.values():
            agent.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for agent in self.agents.values():
                agent.send_signal(signal.SIGCONT)


def unschedulable(document):
    conditions = document["status"].get("conditions", ())
    return next((one["message"] for one in conditions if one.get("reason") == "Unschedulable"), "")
