"""`numaledger agent`, and the commands that go with it on a Kubernetes node."""

import gc
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from ..kube.heartbeat import Heartbeat, last_heartbeat, sole_agent
from ..store.cpuset import CpuSet
from ..store.errors import LedgerError
from ..store.words import count
from .loading import BUILT_IN, load_policy
from .logs import log_to_stderr
from .options import FILE, Command, cpus_option, sysfs_option
from .output import say

ACTOR = "numaledger-agent"
LOCK_SECONDS = 0.4  # A container may be waiting, so a busy ledger is tried again later.
PATH = click.Path(path_type=Path)
db_option = click.option("--db", type=FILE, required=True, help="The node's ledger.")


def host_options(command: Command) -> Command:
    for name, default, described in (
        ("--nri-socket", "/var/run/nri/nri.sock", "The container runtime's NRI socket."),
        ("--cgroup-root", "/sys/fs/cgroup", "Where the node's cgroups are mounted."),
        ("--kubelet-dir", "/var/lib/kubelet", "The folder with the kubelet's cpu_manager_state."),
    ):
        add = click.option(name, type=PATH, default=default, show_default=True, help=described)
        command = add(command)
    return command


@click.command()
@db_option
@click.option("--node", required=True, help="This node's name in the cluster.")
@sysfs_option
@cpus_option("--reserved", "The system's CPUs; '' for none. At first, the first core.")
@click.option("--enforce", is_flag=True, help="Pin containers. Without it, the agent only records.")
@click.option(
    "--reclaim", is_flag=True, help="Lend idle CPUs to best-effort pods. Needs --enforce."
)
@click.option("--policy", default=BUILT_IN, metavar="MODULE:FUNCTION", help="Place pods with it.")
@click.option(
    "--privileged-namespace",
    multiple=True,
    help="Its pods' annotations may ask for more than their resources do.",
)
@host_options
def agent(db: Path, sysfs: Path | None, reserved: CpuSet | None, policy: str, **given: Any) -> None:
    """Follow a Kubernetes node's pods: record their CPUs, or pin them. Honours KUBECONFIG."""
    from ..kube.agent import Agent, Options
    from ..kube.checkpoint import check_not_static
    from ..kube.client import connect
    from ..store.ledger import Ledger
    from .startup import prepare

    options = Options(reserved=reserved, policy=load_policy(policy), **given)
    if options.reclaim and not options.enforce:
        raise click.UsageError("--reclaim needs --enforce: nothing else keeps pods on their pools")
    if options.enforce:
        check_not_static(options.kubelet_dir)
    settings = {"node": options.node, "mode": "enforce" if options.enforce else "record"}
    log_to_stderr()
    with closing(connect()) as api, sole_agent(db):
        prepare(db, sysfs, settings if reserved is None else {**settings, "reserved": reserved})
        with Ledger.open(db, actor=ACTOR, timeout=LOCK_SECONDS) as ledger:
            running = Agent(ledger, api, options)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: running.stop())
            # The runtime waits for our answers, so neither a collection nor a thread may hog.
            gc.freeze()
            sys.setswitchinterval(0.0005)
            say(f"{'Enforcing' if options.enforce else 'Recording'} {options.node} in {db}")
            running.run()


@click.command()
@db_option
@host_options
def unpin(db: Path, nri_socket: Path, cgroup_root: Path, kubelet_dir: Path) -> None:
    """Give every running container all CPUs again. Stop the enforcing agent first."""
    from ..kube.cgroups import Cgroups
    from ..kube.checkpoint import manages_memory, read_checkpoint
    from ..kube.unpinning import restore_pod_quotas, unpin_all, withdraw
    from ..store.ledger import Ledger

    if read_checkpoint(kubelet_dir).policy != "none":
        raise LedgerError("the pins on this node are the kubelet's, so they are left as they are")
    with sole_agent(db):
        cgroups, limits = Cgroups(cgroup_root), (last_heartbeat(db) or Heartbeat()).limits
        changed = unpin_all(nri_socket, cgroups, not manages_memory(kubelet_dir), limits)
        restore_pod_quotas(cgroups, limits)
        say(f"Unpinned {count(changed, 'container')}")
        with Ledger.open(db) as ledger:
            ledger.decide(withdraw)


@click.command("agent-alive")
@db_option
def agent_alive(db: Path) -> None:
    """Exit with 0 if this ledger's agent is alive, and with 1 if not."""
    if not (heartbeat := last_heartbeat(db)) or not heartbeat.alive:
        raise LedgerError(f"no agent is alive on {db}")
    say("; ".join(["alive", *heartbeat.problems]))
