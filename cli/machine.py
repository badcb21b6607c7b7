"""`numaledger topology`: a machine's shape."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..store.records import conform, to_json
from ..store.topology import Topology
from ..store.words import count, in_bytes
from .options import on_node, sysfs_option
from .output import print_json, print_table, say

if TYPE_CHECKING:
    from ..api.client import Client


@click.command()
@sysfs_option
@on_node(required=False)
def topology(client: "Client | None", sysfs: Path | None, as_json: bool) -> None:
    """Show this machine's cores, caches and NUMA nodes, or a ledger's."""
    if client:
        machine = conform(client.get("/v1/topology"), Topology)
    else:
        machine = Topology.from_sysfs(sysfs or "/sys")
    if as_json:
        print_json(json.loads(to_json(machine)))
        return
    levels = {
        "CPU": machine.online,
        "core": machine.cores,
        "L3 group": machine.l3,
        "NUMA node": machine.numa_nodes,
        "socket": machine.sockets,
    }
    say(", ".join(count(len(members), level) for level, members in levels.items()), bold=True)
    if machine.isolated:
        say(f"Kernel-isolated: {machine.isolated}")
    print_table(
        ["NODE", "CPUS", "MEMORY", "L3 GROUPS", "DISTANCES"],
        (
            [
                node.id,
                node.cpus or "-",
                "unknown" if node.memory is None else in_bytes(node.memory),
                sum(bool(group & node.cpus) for group in machine.l3),
                " ".join(map(str, node.distances.values())) or "unknown",
            ]
            for node in machine.numa_nodes
        ),
    )
