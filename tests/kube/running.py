"""The real agent in a sandbox, with only the rights in deploy/, and ways to ask about it."""

from contextlib import ExitStack
from itertools import count

from numaledger import Ledger
from numaledger.kube.heartbeat import last_heartbeat
from tests.api.calls import client_of
from tests.cluster.waiting import eventually

_numbers = count()


class RunningAgent(ExitStack):
    def __init__(self, sandbox, *options, kubeconfig=None):
        super().__init__()
        self.sandbox, self.options = sandbox, options
        self.db = sandbox.folder / f"node-{next(_numbers)}.db"
        self.kubeconfig = kubeconfig or sandbox.deploy("enforce" if self.enforces else "record")

    def __enter__(self):
        self.start()
        self.callback(self.stop)
        self.ledger = self.enter_context(Ledger.open(self.db, actor="operator"))
        self.api = self.enter_context(client_of(self.ledger))
        return self

    def __exit__(self, kind, *details):
        if kind:
            print(self.output)
        return super().__exit__(kind, *details)

    @property
    def enforces(self):
        return "--enforce" in self.options

    @property
    def output(self):
        return self.sandbox.output(self.process)

    def start(self, *options):
        """Until its first heartbeat. Given options take the place of the earlier ones."""
        self.options, before = options or self.options, last_heartbeat(self.db)
        command = ("numaledger", "agent", "--db", self.db, "--node", "node1", *self.options)
        self.process = self.sandbox.start(*command, KUBECONFIG=self.kubeconfig)

        def has_beaten():
            assert self.process.poll() is None, self.output
            return (now := last_heartbeat(self.db)) != before and now.alive

        eventually(has_beaten, "the agent to start")

    def stop(self):
        self.process.terminate()
        return self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def healthy(self):
        eventually(lambda: not self.enforcement["problems"], "the agent to have no problem")

    @property
    def enforcement(self):
        return self.api.get("/v1/assignment").json()["enforcement"]

    def allocation(self, name):
        """The API's answer about a UID, or a pod of the default namespace, once it has one."""

        def answer():
            got = (self.api.get(f"/v1/allocations/{pod}") for pod in (f"default/{name}", name))
            return next((one.json() for one in got if one.is_success), None)

        return eventually(answer, f"{name} to be allocated")

    def shows(self, name, status, cpus=None):
        def matching():
            found = self.allocation(name)
            right = found["actual"]["status"] == status and (not cpus or found["cpus"] == str(cpus))
            return right and found

        return eventually(matching, f"{name} to be {status} on {cpus or 'its CPUs'}")

    def released(self, name):
        def last():
            events = self.events(name, kind=("allocate", "release"))
            return events[-1].kind == "release" and events[-1]

        return eventually(last, f"{name} to be released")

    def events(self, name=None, **filters):
        return list(self.ledger.events(name=name, **filters))

    def codes(self, name=None, **filters):
        """A pod's observations, or with no name the node's."""
        return [e.code for e in self.events(name, kind="observe", **filters) if name or not e.uid]


def quotas(node, name):
    """The CFS quotas of a container and of its pod."""
    cgroup = node.cgroup(name, "cpu")
    file = "cpu.max" if (cgroup / "cpu.max").exists() else "cpu.cfs_quota_us"
    texts = [(folder / file).read_text().split()[0] for folder in (cgroup, cgroup.parent)]
    return [int(text) if text.isdecimal() else None for text in texts]
