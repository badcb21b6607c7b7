"""`numaledger agent`, and the commands that go with it on a Kubernetes node."""

from pathlib import Path
from typing import Any

import click

from .loading import BUILT_IN
from .options import CPUS, FILE, Command, option, sysfs_option

PATH = click.Path(path_type=Path)
db_option = option("--db", type=FILE, required=True, help="The node's ledger.")


def host_options(command: Command) -> Command:
    for name, default, described in (
        ("--nri-socket", "/var/run/nri/nri.sock", "The container runtime's NRI socket."),
        ("--cgroup-root", "/sys/fs/cgroup", "Where the node's cgroups are mounted."),
        ("--kubelet-dir", "/var/lib/kubelet", "The folder with the kubelet's cpu_manager_state."),
    ):
        add = option(name, type=PATH, default=default, show_default=True, help=described)
        command = add(command)
    return command


@click.command()
@db_option
@option("--node", required=True, help="This node's name in the cluster.")
@sysfs_option
@option("--reserved", type=CPUS, help="The system's CPUs; '' for none. At first, the first core.")
@option("--enforce", is_flag=True, help="Pin containers. Without it, the agent only records.")
@option("--reclaim", is_flag=True, help="Lend idle CPUs to best-effort pods. Needs --enforce.")
@option("--policy", default=BUILT_IN, metavar="MODULE:FUNCTION", help="Place pods with it.")
@option(
    "--privileged-namespace",
    multiple=True,
    help="Its pods' annotations may ask for more than their resources do.",
)
@host_options
def agent(**options: Any) -> None:
    """Follow a Kubernetes node's pods: record their CPUs, or pin them. Honours KUBECONFIG."""


@click.command()
@db_option
@host_options
def unpin(**options: Any) -> None:
    """Give every running container all CPUs again. Stop the enforcing agent first."""


@click.command("agent-alive")
@db_option
def agent_alive(db: Path) -> None:
    """Exit with 0 if this ledger's agent is alive, and with 1 if not."""
