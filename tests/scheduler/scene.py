"""Three real agents, the real kube-scheduler and the extender, run as deploy/ has them."""

import signal
from contextlib import ExitStack, contextmanager

from numaledger import Ledger
from numaledger.kube.client import ClusterError
from numaledger.kube.report_state import STATE, read_state
from numaledger.kube.reporting import REPORTS
from numaledger.kube.scheduler.vetoes import VETOES
from numaledger.pods import is_finished
from tests.builders import D16
from tests.cluster.reports import install_crd
from tests.cluster.waiting import eventually
from tests.machines import write_sysfs
from tests.programs import ROOT
from tests.scheduler.boards import Board
from tests.scheduler.pods import known, pod
from tests.scheduler.replica import DEPLOYMENT, Replica

NODES = ("one", "two", "three")
PODS = "/api/v1/namespaces/default/pods"
# The reasons for turning these down tell each node's free CPUs, and whether it gives privileges.
PROBES = [pod("probe", 99, numa=numa) for numa in ("single", "exclusive")]


class Scene(ExitStack):
    """Each node has 6 CPUs to give on one NUMA node, and 8 on the other. No container runs."""

    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.agents, self.ledgers, self.replicas = cluster, {}, {}, []

    def boot(self):
        cluster, strictly = self.cluster, ("--validate=strict", "--warnings-as-errors")
        install_crd(cluster)
        cluster.deploy("enforce")
        cluster.kubectl("apply", *strictly, "--kustomize", ROOT / "deploy/scheduler")
        account = cluster.api.get(DEPLOYMENT)["spec"]["template"]["spec"]["serviceAccountName"]
        self.kubeconfig = cluster.kubeconfig(cluster.token("numaledger", account))
        self.as_scheduler = cluster.client(self.kubeconfig)
        write_sysfs(cluster.folder / "sys", D16)
        for name in NODES:
            cluster.add_node(name, cpu=64)  # So that only NUMA stands in a pod's way.
            self.start_agent(name)
        self.leader = self.start_replica()
        self.settle()
        for name in NODES:
            self.ledgers[name] = self.enter_context(Ledger.open(cluster.folder / f"{name}.db"))

    def start_replica(self):
        self.replicas.append(Replica(self.cluster, self.kubeconfig))
        return self.replicas[-1]

    def start_agent(self, name, *options):
        cluster, node = self.cluster, {"apiVersion": "v1", "kind": "Node", "name": name}
        token = cluster.token("numaledger", "numaledger", boundObjectRef=node)
        self.agents[name] = cluster.start(
            *("numaledger", "agent", "--enforce", f"--node={name}", f"--db={name}.db"),
            *("--sysfs=sys", "--kubelet-dir=.", "--cgroup-root=none", "--nri-socket=none"),
            *options,
            KUBECONFIG=cluster.kubeconfig(token),
        )

    def restart_agent(self, name, *options):
        before = self.published(name)
        self.agents[name].terminate()
        self.agents[name].wait()
        self.start_agent(name, *options)
        eventually(lambda: self.published(name) != before, "the new settings")
        self.settle()

    def uids(self):
        return {one["metadata"]["uid"] for one in self.cluster.pods()}

    def vetoes(self):
        """Of the pods that now exist. One that is deleted leaves its veto to a later sweep."""
        stored = self.cluster.api.get(VETOES)["vetoes"]
        return {uid: stored[uid] for uid in self.uids() & stored.keys()}

    def is_vetoed(self, name, node):
        """By what the API server enforces now, which follows the VetoSet a moment later."""
        metadata = {"name": name, "uid": self.cluster.pod(name)["metadata"]["uid"]}
        binding, path = {"metadata": metadata, "target": {"name": node}}, f"{PODS}/{name}/binding"
        try:
            self.as_scheduler.call("POST", path, binding, query={"dryRun": "All"})
        except ClusterError as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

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

    def told(self, name, words):
        """Until an event has these words. Those of an earlier pod of that name do not count."""
        own = f"involvedObject.uid={self.cluster.pod(name)['metadata']['uid']}"

        def messages():
            events = self.cluster.api.get("/api/v1/namespaces/default/events", fieldSelector=own)
            return [event["message"] for event in events["items"] if words in event["message"]]

        return eventually(messages, f"{name} to be told {words!r}")[0]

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

    def reported(self):
        """What an extender knows that has the reports as they are now, and nothing else."""
        return Board(**{name: self.published(name) for name in NODES}).extender

    def settle(self):
        """Until the reports hold just the pods that are bound, and the extender has seen them."""

        def is_settled():
            running = (one for one in self.cluster.pods() if not is_finished(one))
            bound = {one["metadata"]["uid"] for one in running if one["spec"].get("nodeName")}
            states = [read_state(self.published(name)).state for name in NODES]
            asked = [{"Pod": known(one, namespace="default"), "NodeNames": NODES} for one in PROBES]
            return (
                bound == {uid for state in states for uid in state.allocations}
                and [*map(self.leader.filter, asked)] == [*map(self.reported().filter, asked)]
                and not self.leader.metric("unreported_pods")
            )

        eventually(is_settled, "the reports")

    def clear(self):
        """The waiting pods go first, or they would take the room and be placed after their end."""
        at_once = {"gracePeriodSeconds": 0}
        self.cluster.api.call("DELETE", PODS, query=at_once | {"fieldSelector": "spec.nodeName="})
        try:
            self.settle()
        finally:
            self.cluster.api.call("DELETE", PODS, query=at_once)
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
