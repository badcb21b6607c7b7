"""Beside the real kubelet's static policy, the agent records and changes nothing."""

from contextlib import contextmanager

import pytest

from numaledger import CpuSet
from tests.cluster.fixtures import booted
from tests.cluster.node import Node
from tests.cluster.waiting import eventually
from tests.cluster.workloads import manifest
from tests.kube.running import RunningAgent


@contextmanager
def recording(node):
    with RunningAgent(node, "--reserved", "0") as agent:
        node.run_pod(manifest("web"))
        node.run_pod(manifest("db", cpu=1))
        agent.shows("db", "applied")
        yield agent


@pytest.fixture(scope="module")
def agent(static_node):
    with recording(static_node) as agent:
        yield agent


@pytest.fixture
def spare():
    """A node and its agent, for a test that changes them for good."""
    with booted(Node, policy="static") as node, recording(node) as agent:
        yield node, agent


def test_the_static_policy_s_decisions_are_recorded_as_facts(static_node, agent):
    own = static_node.first_saw("db").cpus
    assert agent.shows("db", "applied")["containers"] == {"main": str(own)}
    (event,) = agent.events("db", kind=("allocate", "resize", "move", "release"))
    assert (event.cpus, event.fact, event.actor) == (own, True, "numaledger-agent")
    pool = agent.shows("web", "applied", agent.ledger.state.topology.online - own)["cpus"]
    assert static_node.allowed_now("web").cpus == CpuSet(pool)
    assert (agent.enforcement["mode"], agent.enforcement["alive"]) == ("record", True)


def test_drift_is_recorded_and_left_as_it_is(static_node, agent):
    own, everything = static_node.allowed_now("db").cpus, agent.ledger.state.topology.online
    file = static_node.cgroup("db") / "cpuset.cpus"
    file.write_text(str(everything))
    assert agent.shows("db", "drifted")["actual"]["containers"] == {"main": str(everything)}
    assert static_node.allowed_now("db").cpus == everything
    file.write_text(str(own))
    eventually(lambda: agent.codes("db") == ["drift", "agreed"], "the end of the drift")


def test_a_rebalance_is_refused_with_the_reason(agent):
    move = {"pod": agent.allocation("web")["pod"]["uid"], "numa_node": 0}
    answer = agent.api.post("/v1/rebalance", json={"moves": [move], "reason": "why not"})
    assert (answer.status_code, answer.json()["code"]) == (409, "recording")
    assert "only records what the kubelet decides" in answer.json()["detail"]


def test_the_agent_declines_to_enforce_and_offers_to_record(static_node):
    db = static_node.folder / "other.db"
    command = ("numaledger", "agent", "--db", db, "--node", "node1", "--enforce")
    declined = static_node.run(*command, check=False)
    assert (declined.returncode, db.exists()) == (1, False)
    assert "policy is static" in declined.stderr
    assert "without --enforce to observe and record" in declined.stderr


def test_running_pods_keep_their_cpus_when_enforcing_starts(spare):
    static_node, agent = spare
    own = static_node.allowed_now("db").cpus
    agent.stop()
    static_node.kubelet.terminate()
    static_node.kubelet.wait()
    static_node.path("/var/lib/kubelet/cpu_manager_state").unlink()
    static_node.start_kubelet(cpuManagerPolicy="none")
    with RunningAgent(static_node, "--enforce", "--reserved", "0") as fresh:
        fresh.shows("db", "applied", own)
        assert fresh.events("db")[0].reason == "it was running on these CPUs already"
    agent.start("--enforce")
    agent.healthy()
    agent.shows("db", "applied", own)
    assert len(agent.events("db", kind=("allocate", "move", "resize"))) == 1
    static_node.delete_pod("db")
    eventually(lambda: own <= static_node.allowed_now("web").cpus, "the pool to grow")
