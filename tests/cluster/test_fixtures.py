"""The sandbox keeps the host as it was, and the node in it is a real one."""

import subprocess
import sys
from pathlib import Path

import pytest

from numaledger import CpuSet
from tests.cluster import programs
from tests.cluster.sandbox import Sandbox
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.programs import ROOT

ABANDON = """
import os, tests.cluster.sandbox as sandbox
box = sandbox.Sandbox()
print(box.folder, f"/proc/{box.start('sleep', 1000).pid}/cwd", (box.folder / "cgroups").read_text())
os.kill(os.getpid(), 9)
"""


def test_sandboxes_have_only_loopback_and_share_nothing():
    with Sandbox() as one, Sandbox() as other:
        assert one.run("ls", "/sys/class/net").stdout.split().count("lo") == 1
        assert one.run("ip", "route").stdout == ""
        one.run("touch", "/var/lib/sandbox-mark")
        assert one.path("/var/lib/sandbox-mark").exists()
        assert not other.path("/var/lib/sandbox-mark").exists()
        assert not Path("/var/lib/sandbox-mark").exists()
        sleeper = one.start("sleep", 1000)
    assert sleeper.returncode == -9
    assert not one.folder.exists()


def test_a_killed_test_run_leaves_nothing_behind():
    programs.require_programs()
    command = [sys.executable, "-uc", ABANDON]
    paths = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout.split()
    assert len(paths) >= 3
    eventually(lambda: not any(Path(path).exists() for path in paths), "the sandbox to go")


@pytest.mark.parametrize(("setting", "outcome"), [("", pytest.skip), ("required", pytest.fail)])
def test_missing_programs_skip_unless_they_are_required(setting, outcome, monkeypatch, tmp_path):
    monkeypatch.setattr(programs, "PROGRAMS", tmp_path)
    monkeypatch.setenv("CLUSTER_TESTS", setting)
    with pytest.raises(outcome.Exception, match="cluster-programs"):
        Sandbox()


def test_the_static_policy_pins_a_pod_which_outlasts_containerd(static_node):
    static_node.run_pod(manifest("db", cpu=1))
    cpus = static_node.first_saw("db").cpus
    assert (len(cpus), 0 in cpus) == (1, False)
    static_node.restart_containerd()
    assert static_node.allowed_now("db").cpus == cpus
    assert CpuSet.parse((static_node.cgroup("db") / "cpuset.cpus").read_text().strip()) == cpus
    assert static_node.path("/run/nri/nri.sock").is_socket()
    static_node.delete_pod("db")
