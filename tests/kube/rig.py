"""The real agent between stand-ins, on a machine of any shape."""

import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.running import RunningAgent
from tests.kube.stand_ins import Api, Runtime
from tests.machines import write_sysfs
from tests.programs import ROOT, environment

RETIMED = """
from datetime import timedelta
from numaledger.cli.main import main
from numaledger.kube import agent, plugin, tracks
if {hurried}:
    agent.SWEEP_SECONDS, tracks.GRACE = 0.3, timedelta(seconds=1)
agent.FETCH_SECONDS *= {patience}
plugin.MAX_WAIT_SECONDS *= {patience}
main()
"""


class Rig(ExitStack):
    """A `hurried` agent sweeps, and gives up on an update, sooner.

    `patience` multiplies how long it lets a container wait, so that a stall does not use that up.
    """

    def __init__(self, topology, *options, hurried=False, patience=1):
        super().__init__()
        self._topology, self._options = topology, options
        self._hurried, self._patience = hurried, patience

    def __enter__(self):
        self.folder = folder = Path(self.enter_context(TemporaryDirectory()))
        self.api = self.enter_context(closing(Api()))
        self.runtime = self.enter_context(closing(Runtime(folder, self._topology.online)))
        (folder / "cpu_manager_state").write_text('{"policyName": "none"}')
        options = (
            *("--enforce", "--sysfs", write_sysfs(folder / "sys", self._topology)),
            *("--kubelet-dir", folder, "--cgroup-root", self.runtime.cgroups),
            *("--nri-socket", self.runtime.socket, *self._options),
        )
        kubeconfig = self.api.write_kubeconfig(folder / "kubeconfig")
        self.agent = self.enter_context(RunningAgent(self, *options, kubeconfig=kubeconfig))
        self.agent.healthy()
        eventually(lambda: self.api.watches, "a watch")
        return self

    def restart(self):
        """Start an agent that has ended again, and wait until it follows pods and containers."""
        watches = len(self.api.watches)
        self.agent.start()
        self.agent.healthy()
        eventually(lambda: self.api.watches[watches:], "a watch")

    def sweep(self):
        """Wait for two sweeps, each of which shows by what it makes of the kubelet's file."""
        (self.folder / "cpu_manager_state").write_text("{")
        eventually(lambda: "cannot read" in str(self.agent.enforcement["problems"]), "a sweep")
        (self.folder / "cpu_manager_state").write_text('{"policyName": "none"}')
        self.agent.healthy()

    def schedule(self, name, cpu=None, **fields):
        """Tell the agent of a pod, and wait for its allocation."""
        self.api.tell("ADDED", self.api.add(manifest(name, cpu, **fields)))
        return self.agent.allocation(name)

    def run_pod(self, name, cpu=None, **fields):
        self.schedule(name, cpu, **fields)
        self.runtime.start(name)
        return self.agent.shows(name, "applied")

    def start(self, *command, **variables):
        if self._hurried or self._patience != 1:
            program = RETIMED.format(hurried=self._hurried, patience=self._patience)
            command = (sys.executable, "-c", program, *command[1:])
        with (self.folder / "agent.log").open("a") as log:
            options = {"env": environment(**variables), "cwd": ROOT, "stdout": log, "stderr": log}
            return subprocess.Popen([*map(str, command)], **options)

    def output(self, _):
        return (self.folder / "agent.log").read_text()
